"""How fast and how hard a wall is driven, which decides where its cells and steps crowd."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from thermojax.conduction.finite_volume.boundary import linearised
from thermojax.conduction.forcing import Decay, Sampled, Sinusoid
from thermojax.conduction.pytree import Node, Number, namespace
from thermojax.conduction.slab import Profile, Settled, Slab

# A disturbance of this many kelvin has a weight of one.
TYPICAL_RISE = 20.0


class Scales(NamedTuple):
    """Times are in s after the start."""

    first: Number  # accuracy is kept from here on
    forcing: Number  # the quickest change of any forcing
    memory: Number  # the longest that heat has had to spread
    jumps: Number  # the weight of the start's mismatch with the front and with the back face


def weight(kelvin: Number) -> Number:
    """The relative density of nodes that a disturbance needs from a scheme of fourth order."""
    return (abs(kelvin) / TYPICAL_RISE) ** 0.25


def start_temperature(slab: Slab, x: Number) -> Number:
    """The initial temperature, or a guess at it where it has yet to be solved for."""
    start = slab.initial_temperature
    if isinstance(start, Profile):
        return start(x)
    return jnp.full(jnp.shape(x), 20.0 if isinstance(start, Node) else start)


def scales_of(slab: Slab, times: Number | None) -> Scales:
    span = slab.duration + slab.spin_up
    first = jnp.minimum(1.0, 1e-3 * span)
    if times is not None:
        first = jnp.where(times > 0, times, span).min().clip(1e-7 * span, 1e-2 * span)
    first = jnp.maximum(first, 1e-2 * slab.spin_up)
    periods = [wave.period for wave in slab.signals(Sinusoid)]
    start = slab.initial_temperature
    memory = jnp.asarray([span, *periods]).max() if isinstance(start, Settled) and start.periodic else span
    quick = [memory, *(period / 4 for period in periods), *(one.time_constant for one in slab.signals(Decay))]
    for table in slab.signals(Sampled):
        quick.append(quickest_change(table, slab.begin, slab.duration))
    jumps = jnp.stack([_jump(slab, side, 100 * first) for side in (0, -1)])
    return jax.lax.stop_gradient(Scales(first, jnp.asarray(quick).min(), memory, weight(jumps)))


def quickest_change(table: Sampled, begin: Number, end: Number) -> Number:
    """The time in which a table would cross its range, at its steepest slope between two times."""
    xp = namespace(table, begin, end)
    low, high = table.bounds()
    inside = (table.times[1:] > begin) & (table.times[:-1] < end)
    slope = xp.where(inside, abs(xp.diff(table.values)) / xp.diff(table.times), 0).max()
    return xp.where(slope > 0, (high - low) / xp.where(slope > 0, slope, 1), xp.inf)


def _jump(slab: Slab, side: int, after: Number) -> Number:
    """Roughly how many kelvin a face moves soon after the start, for being out of balance with it."""
    start = slab.initial_temperature
    if isinstance(start, Settled):
        return jnp.asarray(0.0 if start.periodic else TYPICAL_RISE / 4)
    layer, temperature = slab.solids[side], start_temperature(slab, slab.edges[side])
    face = (slab.front, slab.back)[side]
    mismatch, on_temperature, on_flux = linearised(face, temperature, 0.0, slab.begin)
    capacity = layer.material.heat_capacity
    admittance = jnp.minimum(
        jnp.sqrt(abs(layer.conductivity(temperature)) * capacity / after), capacity * layer.thickness / after
    )
    return abs(mismatch) / (on_temperature + on_flux * admittance) + 2.0 * isinstance(start, Profile)
