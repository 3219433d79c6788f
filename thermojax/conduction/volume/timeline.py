"""The steps that a void's effect is marched through: fine in the run, and ever longer into the past."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.finite_volume.scales import quickest_change
from thermojax.conduction.finite_volume.steps import kink_count
from thermojax.conduction.forcing import Decay, Sampled, Signal, Sinusoid
from thermojax.conduction.pytree import Number, is_traced
from thermojax.conduction.slab import Settled, Slab
from thermojax.constants import DAY

BLOCK = 8  # every count of steps is a multiple of this

_STEPS_PER_CYCLE = 128
_LEAD_CYCLES = 3
_LEAD_STEPS = 72
_PAST_STEPS = 24
_PAST_SAMPLES = 48
_JUMPS, _PARTS = 8, 16  # the most jumps that steps crowd around, and the parts of a step they are sought in
# What a run is given steps for, where its duration is traced.
_UNKNOWN_DURATION = DAY


class Counts(NamedTuple):
    """Steps in each phase."""

    past: int  # driven by the sound wall's average over each
    lead: int  # the last cycles before the run
    run: int


class Timeline(NamedTuple):
    times: Number  # the start, and the end of every step
    samples: Number  # [past step, sample]: the times that each is averaged over


def is_periodic(slab: Slab) -> bool:
    return isinstance(slab.initial_temperature, Settled) and slab.initial_temperature.periodic


def _needed_steps(slab: Slab) -> int:
    """Steps in the run, on a ladder so coarse that a change of values seldom compiles anew."""
    periods = [DAY if is_traced(wave.period) else float(wave.period) for wave in slab.signals(Sinusoid)]
    if any(not isinstance(signal, Sinusoid | Sampled | Decay) for signal in slab.signals(Signal)):
        periods.append(DAY)
    for_samples: float = 4 * kink_count(slab)
    duration = _UNKNOWN_DURATION
    if not is_traced(slab.duration, slab.spin_up):
        for_samples *= float(slab.duration / (slab.duration + slab.spin_up))
    if not is_traced(slab.duration):
        duration = float(slab.duration)
        for table in slab.signals(Sampled):
            if not is_traced(table):
                for_samples = max(for_samples, 4 * duration / quickest_change(table, 0.0, duration))
        # A cover smooths a record that is sampled more often than a day's steps, unless the run is short.
        for_samples = min(for_samples, max(192, _STEPS_PER_CYCLE * duration / DAY))
    wanted = max(64, _STEPS_PER_CYCLE * duration / min(periods, default=math.inf), for_samples)
    spacing = 2 ** (math.floor(math.log2(wanted)) - 1)
    return math.ceil(wanted / spacing - 1e-6) * spacing


def counts_of(slab: Slab, steps: int | None) -> Counts:
    """With `steps` in the run, or else as many as the forcing needs."""
    steps = steps or _needed_steps(slab)
    spun = is_traced(slab.spin_up) or slab.spin_up > 0
    settled = isinstance(slab.initial_temperature, Settled)
    lead = _LEAD_STEPS if spun or is_periodic(slab) else 0
    return Counts(_PAST_STEPS if spun or settled else 0, lead, math.ceil(steps / BLOCK) * BLOCK)


def follows_waves(slab: Slab, end: Number, counts: Counts) -> Number:
    """Whether the run has enough steps for its sinusoids, which a guess at traced values may not give."""
    quickest = jnp.array([wave.period for wave in slab.signals(Sinusoid)], float).min(initial=jnp.inf)
    return 2 * counts.run >= 0.999 * _STEPS_PER_CYCLE * end / quickest


def cycle_of(slab: Slab) -> Number:
    """The time in which the forcing comes round. Of several, the nearest to a day."""
    periods = [wave.period for wave in slab.signals(Sinusoid)]
    if not periods or len(slab.signals(Signal)) > len(periods):
        periods.append(DAY)
    cycles = jax.lax.stop_gradient(jnp.array(periods, float))
    return cycles[abs(jnp.log(cycles / DAY)).argmin()]


def memory_of(slab: Slab) -> Number:
    """A time after which the wall has forgotten its start."""
    resistance = sum(solid.thickness / solid.conductivity() for solid in slab.solids) + sum(slab.contacts)
    capacity = sum(solid.thickness * solid.material.heat_capacity for solid in slab.solids)
    # A void and a sheltered face may add about 1 m²K/W.
    return jax.lax.stop_gradient(2 * (resistance + 1) * capacity + 2 * _LEAD_CYCLES * cycle_of(slab))


def timeline_of(slab: Slab, end: Number, counts: Counts) -> Timeline:
    """Steps up to `end`. Before a steady start they reach further back, for the voids to settle too."""
    along = np.linspace(0, 1, counts.run + 1)
    lead: Number = 0.0
    if not counts.lead:
        # A start is seldom in balance with the faces, so the first steps are short.
        times = _around_jumps(slab, end * (1.1 * along**2 / (along + 0.1)))
    else:
        lead = jnp.minimum(slab.spin_up, _LEAD_CYCLES * cycle_of(slab))
        back = np.linspace(1, 0, counts.lead + 1)[:-1]
        # Shortest at both ends: after what may be the start, and on the way into the run.
        times = jnp.append(
            -lead * (back - 0.7 * np.sin(2 * np.pi * back) / (2 * np.pi)), _around_jumps(slab, end * along)
        )
    if not counts.past:
        return Timeline(times, jnp.zeros((0, _PAST_SAMPLES)))
    age = slab.spin_up - lead
    if isinstance(slab.initial_temperature, Settled) and not is_periodic(slab):
        age += memory_of(slab)
    past, samples = _past(slab, age, counts.past)
    return Timeline(jnp.append(past[:-1] - lead, times), samples - lead)


def _around_jumps(slab: Slab, times: Number) -> Number:
    """The same number of steps, crowded about the moments when a table changes faster than they follow."""
    if not (tables := jax.lax.stop_gradient(slab.signals(Sampled))):
        return times
    steps = len(times) - 1
    even = np.linspace(0, steps, _PARTS * steps + 1)
    fine = jnp.append(times[:-1, None] + jnp.diff(times)[:, None] * even[:_PARTS], times[-1])
    moved = [abs(jnp.diff(table(fine))) / jnp.maximum(jnp.ptp(table.values), 1e-12) for table in tables]
    share, part = jax.lax.top_k(jnp.stack(moved).max(0), _JUMPS)
    # Steps grow geometrically on both sides of a jump, and all the jumps together take at most half of them.
    weight = 5 * jnp.sqrt(jnp.maximum(share - 0.5 / _PARTS, 0))
    extra = (weight * jnp.arcsinh(np.arange(len(fine))[:, None] - (part + 0.5))).sum(1)
    need = even + (extra - extra[0]) * steps / jnp.maximum(extra[-1] - extra[0], steps)
    crowded = jnp.interp(need[-1] * np.linspace(0, 1, steps + 1), need, fine)
    return jnp.where(weight.any(), crowded.at[-1].set(times[-1]), times)


def _past(slab: Slab, age: Number, steps: int) -> tuple[Number, Number]:
    """Ever shorter steps from `-age` to 0, and the samples of each."""
    cycle = cycle_of(slab)
    scale = jnp.minimum(cycle, memory_of(slab) / 100) / 8
    ago = scale * jnp.expm1(jnp.log1p(age / scale) * np.linspace(1, 0, steps + 1)[1:])
    # Long steps are whole cycles, sampled evenly round the clock, or a thick wall would remember stray days.
    ago = jnp.where(ago > 6 * cycle, jnp.minimum(jnp.round(ago / cycle) * cycle, age), ago)
    times = -jnp.append(age, ago)
    cycles, order = jnp.diff(times)[:, None] / cycle, np.arange(_PAST_SAMPLES)
    evenly = (order + 0.5) / _PAST_SAMPLES
    # 17 shares no factor with the count of samples, so each hour is taken once.
    by_clock = jnp.floor(jnp.floor(cycles + 0.01) * evenly) + evenly[17 * order % _PAST_SAMPLES]
    return times, times[:-1, None] + cycle * jnp.where(cycles > 8, by_clock, cycles * evenly)
