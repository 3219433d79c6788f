"""A slab's forcing as a sum of exponentials in time, to each of which the wall responds in closed form."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from thermojax.conduction.exact.contour import SHORTEST, Contour, decayed, phi_functions, product, reciprocal
from thermojax.conduction.exact.transfer import Load, conditions, datum
from thermojax.conduction.forcing import Decay, Sampled, Sinusoid, average, terms
from thermojax.conduction.piecewise import as_seconds, clipped, instants, segment_of, shifted, widths
from thermojax.conduction.pytree import Number, constant, namespace
from thermojax.conduction.slab import Settled, Slab

STEADY = 1e-20 + 0j  # stands for s = 0, where the transfer functions are 0/0


class _Drive(NamedTuple):
    """One term of a forcing, and the factor with which it enters its entry of `Load.channels`."""

    channel: int
    gain: Number
    term: Number


class _Modes(NamedTuple):
    s: jax.Array
    basis: jax.Array  # [t, s]
    channels: dict[int, Number]
    profile: Number = 0.0


def expand(slab: Slab, t: jax.Array, contour: Contour) -> tuple[Load, list[jax.Array]]:
    """A load and a basis [t, s] such that the rise is Re(basis @ response to the load), at instants `t`.

    The basis comes in blocks of columns, so that under `vmap` the largest need not be batched.
    """
    faces, xp = conditions(slab), namespace(t)
    inputs = [face.drives for face in faces] + [((1.0, layer.source),) for layer in slab.solids]
    drives = [
        _Drive(channel, gain, term)
        for channel, forcings in enumerate(inputs)
        for gain, forcing in forcings
        for term in terms(forcing)
    ]
    start, modes = slab.initial_temperature, []
    baseline: dict[int, Number] = defaultdict(float)  # what each channel stood at before the run
    if isinstance(start, Settled):
        for channel, gain, term in drives:
            baseline[channel] += gain * average(term, slab.begin, slab.duration)
        modes.append(_Modes(xp.full(1, STEADY), xp.ones((len(t), 1)), baseline))
    else:
        for channel, face in enumerate(faces):
            baseline[channel] = face.on_temperature * datum(slab)
    if isinstance(start, Settled) and start.periodic:
        modes += [_harmonic(drive, t, 0.0) for drive in drives if isinstance(drive.term, Sinusoid)]
    else:
        started = as_seconds(t - slab.begin)[:, None] > 0
        modes += [m._replace(basis=m.basis * started) for m in _transient(slab, drives, baseline, t, contour)]

    def joined(parts: Iterable[Number]) -> jax.Array:
        return xp.concatenate([part + xp.zeros_like(m.s) for part, m in zip(parts, modes, strict=True)])

    channels = [joined(m.channels.get(channel, 0.0) for m in modes) for channel in range(len(inputs))]
    load = Load(joined(m.s for m in modes), channels, joined(m.profile for m in modes))
    return load, [m.basis for m in modes]


def _harmonic(drive: _Drive, t: jax.Array, transient: Number) -> _Modes:
    """The periodic response to a sinusoid, which is Re(-i amplitude exp(i angle))."""
    (channel, gain, wave), xp = drive, namespace(t)
    basis = xp.exp(1j * wave.angle(t)) - transient
    return _Modes(
        xp.full(1, 2j * xp.pi / wave.period), basis[:, None], {channel: -1j * wave.amplitude * gain}
    )


def _transient(
    slab: Slab, drives: list[_Drive], baseline: dict[int, Number], t: jax.Array, contour: Contour
) -> list[_Modes]:
    """The response to the forcing's departure from `baseline`, from the start of the run."""
    elapsed, xp = as_seconds(t - slab.begin), namespace(t)
    latest = xp.maximum(elapsed.max(), SHORTEST)
    s, weights = contour.quadrature(latest)
    # An instant earlier than the contour resolves is taken as the first that it does.
    earliest = constant(0.99 * latest / contour.span)
    basis = weights * decayed(s * xp.maximum(elapsed, earliest)[:, None])
    modes = []
    step = defaultdict(float, {channel: -level for channel, level in baseline.items()})
    smooth: dict[int, Number] = defaultdict(float)
    for drive in drives:
        channel, gain, term = drive
        if isinstance(term, Sinusoid):
            step[channel] += gain * term.mean
            pole, turn = 2j * xp.pi / term.period, xp.exp(1j * term.angle(slab.begin))
            upper, lower = turn * reciprocal(s - pole), turn.conj() * reciprocal(s + pole)
            smooth[channel] += gain * (term.amplitude * (upper - lower) * -0.5j)
            # The poles ±iω may lie on either side of the contour, or beside it. Whatever part of them
            # the quadrature picks up is taken back from the periodic response.
            above, below = (product(basis, part) for part in (upper, lower))
            modes.append(_harmonic(drive, t, (above + below.conj()) / 2))
        elif isinstance(term, Decay):
            smooth[channel] += gain * (term.amplitude * reciprocal(s + 1 / term.time_constant))
        elif isinstance(term, Sampled):
            change = term.values - (start := term(instants(slab.begin)))
            step[channel] += gain * start
            filtered = _filter(term.instants, change, s, slab.begin, t, earliest, latest)
            modes.append(_Modes(s, weights * filtered, {channel: gain}))
        else:
            step[channel] += gain * term
    channels = {
        channel: step[channel] * reciprocal(s) + smooth[channel] for channel in sorted({*step, *smooth})
    }
    return [_Modes(s, basis, channels, 1.0), *modes]


def _filter(
    knots: Number, values: Number, s: jax.Array, begin: Number, t: jax.Array, earliest: Number, latest: Number
) -> jax.Array:
    """∫ exp(s (t - τ)) f(τ) dτ from `begin` as an array [t, s], for a table f, in one pass over it.

    That integral tends to -f(t)/s - f'(t)/s², too slowly to invert. So terms in β = b/(s + b) are added that
    cancel this tail, and themselves invert to zero. With 1/b the length of the segment that holds t, nothing
    is larger than the response itself, however steep or brief a pulse is.
    """
    # Only what overflows is cut off, well after the last time, so that it has no part in any derivative.
    ends, first, last = clipped(
        knots, values, begin, jax.lax.stop_gradient(begin + 2 * latest + abs(begin) / 1e6)
    )
    lengths = widths(ends)
    # A time within the contour's resolution after a knot is on it, and so before any step there.
    owner = segment_of(ends, shifted(t, -earliest), "left")

    def advance(state: jax.Array, first: Number, last: Number, dt: Number) -> jax.Array:
        z = s * dt
        exponential, phi1, phi2 = phi_functions(z)
        change = dt * (first * phi1 + (last - first) * phi2)
        # Rounding exp(z) near 1 would add up over a long table.
        return jnp.where(
            abs(s.imag) * dt < 0.5, state + (state * z * phi1 + change), state * exponential + change
        )

    # Only the states that some output time starts from are kept; the others go to a spare row.
    rows = jnp.full(len(lengths), len(t)).at[owner].min(jnp.arange(len(t)))

    def scan(carry: tuple[jax.Array, jax.Array], item: tuple) -> tuple[tuple[jax.Array, jax.Array], None]:
        (state, kept), (row, *segment) = carry, item
        kept = jax.lax.dynamic_update_index_in_dim(kept, state, row, 0)
        return (jax.checkpoint(advance)(state, *segment), kept), None

    empty = jnp.zeros((len(t) + 1, len(s)), s.dtype)
    (_, kept), _ = jax.lax.scan(scan, (empty[0], empty), (rows, first, last, lengths))

    def at(state: jax.Array, first: Number, last: Number, length: Number, age: Number) -> jax.Array:
        age = jnp.maximum(age, earliest)
        length = jnp.where(length > jnp.minimum(age, 1e3 * earliest), length, age)
        rise = (last - first) * (age / length)
        scale = jax.lax.stop_gradient(jnp.maximum(length, 1e3 * earliest))
        beta, slope = reciprocal(s * scale + 1), (last - first) * (scale / length)
        tail = scale * beta * ((first + rise) * (1 + beta * (1 + beta)) + slope * beta * (1 + 2 * beta))
        # The same sum, with the tail cancelled on paper.
        large = abs(s.imag) * age > 0.5
        inverse = reciprocal(jnp.where(large, s * scale, 1))
        fading = (state + scale * inverse * (first + slope * inverse)) * decayed(s * age)
        rest = scale * inverse * beta**2 * ((first + rise) * beta + slope * inverse * (3 - 2 * beta))
        return jnp.where(large, fading - rest, advance(state, first, first + rise, age) + tail)

    return jax.vmap(at)(
        kept[rows[owner]], first[owner], last[owner], lengths[owner], as_seconds(t - ends[owner])
    )
