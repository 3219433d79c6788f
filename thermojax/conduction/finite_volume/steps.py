"""Time steps that land on every kink of the forcing, and start small after each."""

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.finite_volume.grading import crowding, subdivide
from thermojax.conduction.finite_volume.scales import Scales
from thermojax.conduction.forcing import Sampled, Sinusoid
from thermojax.conduction.pytree import Number, is_traced
from thermojax.conduction.slab import Slab

_POWER = 2.5


def kink_count(slab: Slab) -> int:
    """The number of distinct sample times inside the run, or a guess where they are traced."""
    tables = list({id(table.times): table.times for table in slab.signals(Sampled)}.values())
    if not tables:
        return 0
    if is_traced(tables):
        # Tables mostly share their times. If these do not, a third of the total still leaves enough steps.
        sizes = [np.shape(table)[-1] for table in tables]
        return max(*sizes, sum(sizes) // 3)
    if all(np.array_equal(table, tables[0]) for table in tables[1:]):
        knots = np.asarray(tables[0])
    else:
        knots = np.unique(np.concatenate(tables))
    if is_traced(slab.duration, slab.spin_up):
        return len(knots)
    return int(np.count_nonzero((knots > float(slab.begin)) & (knots < float(slab.duration))))


def cycle_count(slab: Slab) -> float | None:
    """Periods of the quickest sinusoid in the run, or None where that is traced."""
    periods = [wave.period for wave in slab.signals(Sinusoid)]
    if not periods:
        return 0.0
    if is_traced(periods, slab.duration, slab.spin_up):
        return None
    return (float(slab.duration) + float(slab.spin_up)) / min(map(float, periods))


def graded_times(slab: Slab, scales: Scales, steps: int) -> jax.Array:
    """The times between an even number of steps. Every other one is on each kink too."""
    breaks = _breaks(slab, steps // 2)
    lengths = jnp.diff(breaks)[:, None]
    fractions = np.concatenate([[0], np.geomspace(1e-10, 1e-2, 16)[:-1], np.geomspace(1e-2, 1, 12)])
    since_kink = lengths * fractions
    elapsed = breaks[:-1, None] - slab.begin + since_kink
    need = 0.7 * crowding(elapsed, scales.forcing / 4, _POWER)
    need += scales.jumps.max() * crowding(elapsed, scales.first / 4, _POWER)
    if waves := slab.signals(Sinusoid):
        need += 2 * np.pi * since_kink / jnp.asarray([wave.period for wave in waves]).min()
    if tables := slab.signals(Sampled):
        need += _after_kinks(tables, breaks, since_kink)
    return subdivide(breaks, fractions, need, steps)


def _breaks(slab: Slab, most: int) -> Number:
    """The start, the distinct sample times and the end, which is repeated to fill a fixed length."""
    begin, end = jnp.asarray(slab.begin, float), jnp.asarray(slab.duration, float)
    tables = [table.times for table in slab.signals(Sampled)]
    if not tables:
        return jnp.stack([begin, end])
    knots = jnp.sort(jnp.concatenate(tables))
    counted = (jnp.diff(knots, prepend=-jnp.inf) > 0) & (knots > begin) & (knots < end)
    size = min(len(knots), most - 1)
    place = jnp.where(counted, jnp.cumsum(counted) - 1, size)
    inside = jnp.full(size, end).at[place].set(knots, mode="drop")
    return jnp.concatenate([begin[None], inside, end[None]])


def _after_kinks(tables: list[Sampled], breaks: Number, since_kink: Number) -> Number:
    """The need for steps after each break, by how much of its range a table bends or moves there."""
    lengths = jnp.maximum(jnp.diff(breaks), 1e-12)
    shorter = jnp.minimum(lengths, jnp.append(lengths[:1], lengths[:-1]))
    values = jnp.stack([table(breaks) for table in tables])
    change = jnp.diff(values) / jnp.maximum(jnp.ptp(values, axis=1, keepdims=True), 1e-12)
    bend = (abs(jnp.diff(change / lengths, prepend=0)) * shorter).max(0) ** 0.25
    move = abs(change).max(0) ** 0.25
    return (
        bend[:, None] * crowding(since_kink, shorter[:, None] / 4, _POWER)
        + (move / lengths)[:, None] * since_kink
    )
