"""One solve at a fixed resolution, checked against another with half the cells and half the steps."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import compiler_options
from thermojax.conduction.finite_volume.field import History, cell_of, interpolate, step_of
from thermojax.conduction.finite_volume.march import Plan, Progress, Tally, march, record
from thermojax.conduction.finite_volume.mesh import graded_nodes, mesh_on
from thermojax.conduction.finite_volume.modal import march_in_modes, pays
from thermojax.conduction.finite_volume.rounding import Rounding
from thermojax.conduction.finite_volume.scales import scales_of, start_temperature
from thermojax.conduction.finite_volume.scheme import Scheme
from thermojax.conduction.finite_volume.start import initial_state
from thermojax.conduction.finite_volume.steps import graded_times
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Settled, Slab
from thermojax.devices import floats

# At fourth order the two runs differ by 15 times the finer one's error. The rest is a margin.
_DIFFERENCE_PER_ERROR = 8


class Checks(NamedTuple):
    error_estimate: Number  # K
    energy_imbalance: Number
    unconverged: Number  # K
    least_conductivity: Number  # W/mK

    def converged(self, tolerance: float) -> Number:
        settled = self.unconverged <= 10 * newton_tolerance(tolerance)
        return settled & (self.least_conductivity > 0) & (self.energy_imbalance < math.inf)


class Ran(NamedTuple):
    history: History  # of the finer run
    checks: jax.Array  # `Checks`, as one array
    asked: jax.Array | None  # see `StoredField`


def newton_tolerance(tolerance: Number) -> Number:
    return tolerance / 200


def _history(
    marcher: Callable[..., Progress],
    slab: Slab,
    nodes: Number,
    grid: Number,
    cells: Number | None,
    times: Number | None,
    tolerance: Number,
    differentiable: bool = False,
) -> tuple[History, Number, Tally]:
    """March, keeping `cells` in the steps that hold `times`; None is all. Also gives the energy imbalance."""
    scheme = Scheme(slab, mesh_on(slab, nodes), start_temperature(slab, 0.0), differentiable)
    steps = size = len(grid) - 1
    step_slots, cell_slots = jnp.arange(steps), jnp.arange(len(nodes) - 1)
    if times is not None and len(times) < steps:
        size = len(times)
        step_slots = jnp.full(steps, size).at[step_of(grid, times)].min(jnp.arange(size))
    if cells is not None:
        cell_slots = cell_slots.at[cells].set(jnp.arange(len(cells)))
    kept, tolerance = slice(None) if cells is None else cells, newton_tolerance(tolerance)
    first, left = initial_state(scheme, tolerance)
    # The last slot takes the steps that are not kept.
    records = jnp.zeros((size + 1, 4, *record(first, kept).shape))
    tally = Tally(jnp.zeros(()), jnp.zeros(()), left, scheme.least_conductivity(first))
    plan = Plan.through(scheme, grid, step_slots)
    last, records, tally = marcher(scheme, Progress(first, records, tally), plan, kept, tolerance)
    stored = jax.lax.stop_gradient(scheme.capacity * (last.mean - first.mean))
    moved = jnp.maximum(tally.exchanged + abs(stored).sum(), 1e-6 * scheme.capacity.sum())
    imbalance = abs(stored.sum() - tally.supplied) / moved
    return History(scheme.mesh, grid, scheme.reference, records, step_slots, cell_slots), imbalance, tally


def _errors(slab: Slab, fine: History, coarse: History, pairs: Number, t: Number, step: Number) -> Number:
    """The finer run's error at each time, from the edges and middles of both halves of some coarse cells."""
    half, across = np.repeat([[0, 0, 0, 1, 1], [0, 0.5, 1, 0.5, 1]], len(pairs), 1)
    whole = jnp.tile(pairs, 5)
    meet = fine.mesh.width[2 * whole] / coarse.mesh.width[whole]
    across_whole = jnp.where(half > 0, meet + across * (1 - meet), across * meet)
    ours, _ = fine.inside(slab, fine.cells_at(t, step), 2 * whole + half.astype(int), across)
    theirs, _ = coarse.inside(slab, coarse.cells_at(t, step // 2), whole, across_whole)
    # A step as long as all the time before it is too coarse to gain the full order.
    haste = jnp.diff(fine.times)[step] / jnp.maximum(fine.times[step + 1] - slab.begin, 1e-12)
    error = abs(ours - theirs).max(1) * (1 + 5 * haste) / _DIFFERENCE_PER_ERROR
    return error + 2 * floats().eps * abs(ours).max(1)


def _run(
    traced: bool,
    slab: Slab,
    times: Number | None,
    depths: Number | None,
    tolerance: Number,
    rounding: Rounding | None,
    cells: int,
    steps: int,
) -> Ran:
    if traced:
        # XLA would spend many seconds folding a year of closed-over weather into constants.
        slab, times = jax.lax.optimization_barrier((slab, times))
    scales = scales_of(slab, times)
    nodes, grid = graded_nodes(slab, scales, cells), graded_times(slab, scales, steps)
    marcher = march_in_modes if not traced and pays(slab, cells, steps) else march
    few = depths is not None and len(depths) < cells // 2
    pairs = cell_of(nodes, depths) // 2 if few else jnp.arange(cells // 2)
    halves = jnp.concatenate([2 * pairs, 2 * pairs + 1])
    history, imbalance, tally = _history(
        marcher, slab, nodes, grid, halves if few else None, times, tolerance, differentiable=traced
    )

    slab, nodes, grid, times, fine = jax.lax.stop_gradient((slab, nodes, grid, times, history))
    coarse, _, _ = _history(marcher, slab, nodes[::2], grid[::2], pairs if few else None, times, tolerance)
    if times is None:
        # A cubic through the stages strays most at these parts of a coarse step's two halves.
        t, step = grid[:-1] + jnp.diff(grid) * np.resize([0.8, 0.7], steps), jnp.arange(steps)
        judged = (t >= slab.begin + scales.first / 2) & (grid[1:] >= 0)
    else:
        t, step = times, step_of(grid, times)
        judged = (t > slab.begin) | isinstance(slab.initial_temperature, Settled)
    errors = _errors(slab, fine, coarse, pairs, t, step)
    if rounding is not None:  # both runs share it, so their difference cannot show it
        errors += fine.pace(step) * jnp.minimum(rounding.forcing, floats().eps / 2 * abs(t))
    estimate = jnp.where(judged, errors, 0).max()
    checks = Checks(estimate, imbalance, tally.unconverged, tally.least_conductivity)
    asked = None
    if not (traced or times is None or depths is None):  # which saves starting a second program
        asked = interpolate(
            slab, history, depths, times, rounding.times if rounding else 0.0, None, None, False
        )
    return Ran(history, jax.lax.stop_gradient(jnp.stack(checks)), asked)


@cache
def compiled_run(traced: bool) -> Callable[..., Ran]:
    options = compiler_options(traced)
    return jax.jit(partial(_run, traced), static_argnames=("cells", "steps"), compiler_options=options)
