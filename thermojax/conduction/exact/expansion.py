"""A slab's forcing as a sum of exponentials in time, to each of which the wall responds in closed form."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from thermojax.conduction.exact.contour import SHORTEST, Contour, exponential_tail, reciprocal
from thermojax.conduction.exact.transfer import Load, conditions
from thermojax.conduction.forcing import Decay, Sampled, Sinusoid, average, terms
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Profile, Settled, Slab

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


def datum(slab: Slab, x: Number) -> Number:
    """The temperature from which the transformed rise is measured."""
    start = slab.initial_temperature
    if isinstance(start, Profile):
        return start(x)
    return jnp.zeros(jnp.shape(x)) + (0.0 if isinstance(start, Settled) else start)


def expand(slab: Slab, t: jax.Array, contour: Contour) -> tuple[Load, list[jax.Array]]:
    """A load and a basis [t, s] such that the rise is Re(basis @ response to the load).

    The basis comes in blocks of columns, so that under `vmap` the largest need not be batched.
    """
    faces = conditions(slab)
    inputs = [face.drives for face in faces] + [((1.0, layer.source),) for layer in slab.solids]
    drives = [
        _Drive(channel, gain, term)
        for channel, forcings in enumerate(inputs)
        for gain, forcing in forcings
        for term in terms(forcing)
    ]
    start, modes = slab.initial_temperature, []
    held: dict[int, Number] = defaultdict(float)  # what each channel stood at before the run
    if isinstance(start, Settled):
        for channel, gain, term in drives:
            held[channel] += gain * average(term, slab.begin, slab.duration)
        modes.append(_Modes(jnp.full(1, STEADY), jnp.ones((len(t), 1)), held))
    else:
        for channel, depth in enumerate((0.0, slab.thickness)):
            held[channel] = faces[channel].on_temperature * datum(slab, depth)
    if isinstance(start, Settled) and start.periodic:
        modes += [_harmonic(drive, t, 0.0) for drive in drives if isinstance(drive.term, Sinusoid)]
    else:
        started = t[:, None] > slab.begin
        modes += [m._replace(basis=m.basis * started) for m in _transient(slab, drives, held, t, contour)]

    def joined(parts: Iterable[Number]) -> jax.Array:
        return jnp.concatenate([part + jnp.zeros_like(m.s) for part, m in zip(parts, modes, strict=True)])

    channels = [joined(m.channels.get(channel, 0.0) for m in modes) for channel in range(len(inputs))]
    load = Load(joined(m.s for m in modes), channels, joined(m.profile for m in modes))
    return load, [m.basis for m in modes]


def _harmonic(drive: _Drive, t: jax.Array, transient: Number) -> _Modes:
    """The periodic response to a sinusoid, which is Re(-i amplitude exp(i angle))."""
    channel, gain, wave = drive
    basis = jnp.exp(1j * wave.angle(t)) - transient
    return _Modes(
        jnp.full(1, 2j * jnp.pi / wave.period), basis[:, None], {channel: -1j * wave.amplitude * gain}
    )


def _transient(
    slab: Slab, drives: list[_Drive], held: dict[int, Number], t: jax.Array, contour: Contour
) -> list[_Modes]:
    """The response to the forcing's departure from `held`, from the start of the run."""
    elapsed = t - slab.begin
    latest = jnp.maximum(elapsed.max(), SHORTEST)
    s, weights = contour.quadrature(latest)
    # An instant earlier than the contour resolves is taken as the first that it does.
    basis = weights * jnp.exp(s * jnp.maximum(elapsed, 0.99 * latest / contour.span)[:, None])
    modes = []
    step = defaultdict(float, {channel: -level for channel, level in held.items()})
    smooth: dict[int, Number] = defaultdict(float)
    for drive in drives:
        channel, gain, term = drive
        if isinstance(term, Sinusoid):
            step[channel] += gain * term.mean
            pole, turn = 2j * jnp.pi / term.period, jnp.exp(1j * term.angle(slab.begin))
            upper, lower = turn * reciprocal(s - pole), turn.conj() * reciprocal(s + pole)
            smooth[channel] += gain * (term.amplitude * (upper - lower) * -0.5j)
            # The poles ±iω may lie on either side of the contour, or beside it. Whatever share of them
            # the quadrature picks up is taken back from the periodic response.
            above, below = (jnp.matmul(basis, part, precision="highest") for part in (upper, lower))
            modes.append(_harmonic(drive, t, (above + below.conj()) / 2))
        elif isinstance(term, Decay):
            smooth[channel] += gain * (term.amplitude * reciprocal(s + 1 / term.time_constant))
        elif isinstance(term, Sampled):
            step[channel] += gain * term(slab.begin)
            modes.append(_Modes(s, weights * _filter(term, s, slab.begin, t), {channel: gain}))
        else:
            step[channel] += gain * term
    channels = {
        channel: step[channel] * reciprocal(s) + smooth[channel] for channel in sorted({*step, *smooth})
    }
    return [_Modes(s, basis, channels, reciprocal(s)), *modes]


def _filter(signal: Sampled, s: jax.Array, begin: Number, t: jax.Array) -> jax.Array:
    """∫ exp(s (t - τ)) f(τ) dτ as an array [t, s], for the signal's change f since `begin`.

    That integral falls only as 1/s, too slowly to invert. So (d/dt + b)² f is filtered instead, and the
    result divided by (s + b)²: it falls as 1/s³, and the difference inverts to zero. The cost is linear
    in the number of samples, and no large ramps cancel.
    """
    knots = jnp.clip(signal.times, begin, t.max())
    values = signal(knots) - signal(begin)
    slopes = jnp.diff(signal.values) / jnp.diff(signal.times)
    bends = jnp.diff(slopes, prepend=0.0)
    b = jax.lax.stop_gradient(len(slopes) / (signal.times[-1] - signal.times[0]))
    segments = (bends, b * b * values[:-1] + 2 * b * slopes, b * b * slopes)

    def advance(state: jax.Array, segment: tuple[Number, ...], dt: Number) -> jax.Array:
        bend, level, slope = segment
        z = s * dt
        small = z.real**2 + z.imag**2 < 0.25
        large = jnp.where(small, 1.0, z)
        series = exponential_tail(jnp.where(small, z, 0.0), 2)
        first = jnp.where(small, 1 + z * series, (jnp.exp(large) - 1) * reciprocal(large))
        second = jnp.where(small, series, (first - 1) * reciprocal(large))
        state = state + bend
        change = dt * (level * first + slope * dt * second)
        return jnp.where(small, state + (state * z * first + change), state * jnp.exp(large) + change)

    # Only the states that some output time starts from are kept; the others go to a spare row.
    owner = jnp.clip(jnp.searchsorted(signal.times, t) - 1, 0, len(slopes) - 1)
    rows = jnp.full(len(slopes), len(t)).at[owner].min(jnp.arange(len(t)))

    def march(carry: tuple[jax.Array, jax.Array], item: tuple) -> tuple[tuple[jax.Array, jax.Array], None]:
        (state, kept), (row, segment, dt) = carry, item
        kept = jax.lax.dynamic_update_index_in_dim(kept, state, row, 0)
        return (jax.checkpoint(advance)(state, segment, dt), kept), None

    empty = jnp.zeros((len(t) + 1, len(s)), s.dtype)
    (_, kept), _ = jax.lax.scan(march, (empty[0], empty), (rows, segments, jnp.diff(knots)))
    last = tuple(part[owner] for part in segments)
    return jax.vmap(advance)(kept[rows[owner]], last, t - knots[owner]) * reciprocal(s + b) ** 2
