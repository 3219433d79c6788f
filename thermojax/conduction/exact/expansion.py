"""A slab's forcing as a sum of exponentials in time, to each of which the wall responds in closed form."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp

from thermojax.conduction.exact.contour import Contour, exponential_tail
from thermojax.conduction.exact.transfer import Load, conditions
from thermojax.conduction.forcing import Decay, Sampled, Sinusoid, average, terms
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Profile, Settled, Slab

STEADY = 1e-20 + 0j  # stands for s = 0, where the transfer functions are 0/0


class _Drive(NamedTuple):
    """One term of a forcing. `gain` routes it to its row of `Load.channels`."""

    gain: jax.Array
    term: Number


class _Modes(NamedTuple):
    load: Load
    basis: jax.Array  # [t, s]


def datum(slab: Slab, x: Number) -> Number:
    """The temperature from which the transformed rise is measured."""
    start = slab.initial_temperature
    if isinstance(start, Profile):
        return start(x)
    return jnp.zeros(jnp.shape(x)) + (0.0 if isinstance(start, Settled) else start)


def expand(slab: Slab, t: jax.Array, contour: Contour) -> _Modes:
    """A load and a basis such that the rise is Re(basis @ response to the load)."""
    drives = list(_drives(slab))
    start = slab.initial_temperature
    front, back = conditions(slab)
    modes = []
    if isinstance(start, Settled):
        held = sum(gain * average(term, slab.begin, slab.duration) for gain, term in drives)
        modes.append(_single(STEADY, held, jnp.ones_like(t)))
    else:
        faces = front.on_temperature * datum(slab, 0.0), back.on_temperature * datum(slab, slab.thickness)
        held = jnp.array([*faces] + [0.0] * len(slab.solids))[:, None]
    if isinstance(start, Settled) and start.periodic:
        modes += [_harmonic(gain, term, t, 0.0) for gain, term in drives if isinstance(term, Sinusoid)]
    else:
        started = t > slab.begin
        modes += [
            mode._replace(basis=mode.basis * started[:, None])
            for mode in _transient(slab, drives, held, t, contour)
        ]
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-1), *modes)


def _drives(slab: Slab) -> Iterator[_Drive]:
    channels = [face.drives for face in conditions(slab)] + [((1.0, layer.source),) for layer in slab.solids]
    for row, channel in zip(jnp.eye(len(channels)), channels, strict=True):
        for gain, forcing in channel:
            yield from (_Drive(gain * row[:, None], term) for term in terms(forcing))


def _single(s: Number, channels: Number, basis: jax.Array) -> _Modes:
    return _Modes(Load(jnp.full(1, s), channels + 0j, jnp.zeros(1, complex)), basis[:, None] + 0j)


def _harmonic(gain: jax.Array, wave: Sinusoid, t: jax.Array, transient: Number) -> _Modes:
    """The periodic response to a sinusoid, which is Re(-i amplitude exp(i angle))."""
    basis = jnp.exp(1j * wave.angle(t)) - transient
    return _single(2j * jnp.pi / wave.period, -1j * wave.amplitude * gain, basis)


def _transient(slab: Slab, drives: list[_Drive], held: Number, t: jax.Array, contour: Contour) -> list[_Modes]:
    """The response to the forcing's departure from `held`, from the start of the run."""
    elapsed = t - slab.begin
    s, weights = contour.quadrature(jnp.where(elapsed.max() > 0, elapsed.max(), 1.0))
    basis = weights * jnp.exp(s * elapsed[:, None])
    modes, step, smooth = [], -held, 0.0
    for gain, term in drives:
        if isinstance(term, Sinusoid):
            step += gain * term.mean
            pole, turn = 2j * jnp.pi / term.period, jnp.exp(1j * term.angle(slab.begin))
            upper, lower = turn / (s - pole), turn.conj() / (s + pole)
            smooth += gain * term.amplitude * (upper - lower) * -0.5j
            # The poles ±iω may lie on either side of the contour, or beside it. Whatever share of them
            # the quadrature picks up is taken back from the periodic response.
            share = (jnp.dot(basis, upper, precision="highest") + jnp.dot(basis, lower, precision="highest").conj()) / 2
            modes.append(_harmonic(gain, term, t, share))
        elif isinstance(term, Decay):
            smooth += gain * term.amplitude / (s + 1 / term.time_constant)
        elif isinstance(term, Sampled):
            step += gain * term(slab.begin)
            filtered = weights * _filter(term, s, slab.begin, t)
            modes.append(_Modes(Load(s, gain + 0 * s, 0 * s), filtered))
        else:
            step += gain * term
    return [_Modes(Load(s, step * (1 / s) + smooth, 1 / s), basis), *modes]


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
        small = abs(z) < 0.5
        large = jnp.where(small, 1.0, z)
        series = exponential_tail(jnp.where(small, z, 0.0), 2)
        first = jnp.where(small, 1 + z * series, (jnp.exp(large) - 1) / large)
        second = jnp.where(small, series, (first - 1) / large)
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
    return jax.vmap(advance)(kept[rows[owner]], last, t - knots[owner]) / (s + b) ** 2
