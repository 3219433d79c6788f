"""`FiniteVolume`: a run, an error estimate from another at half the resolution, and refinement."""

import dataclasses
import math
from collections.abc import Callable
from contextlib import nullcontext
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import Packed, compiled, widened
from thermojax.conduction.finite_volume.field import StoredField, Trajectory, cell_of, interpolate
from thermojax.conduction.finite_volume.grading import (
    TimeGrid,
    breaks_of,
    corner_count,
    first_counts,
    graded_nodes,
    graded_times,
    kink_count,
    refusal,
    scales_of,
    start_temperature,
)
from thermojax.conduction.finite_volume.modal import pays, take_steps_in_modes
from thermojax.conduction.finite_volume.scheme import Scheme, mesh_on
from thermojax.conduction.finite_volume.time_stepping import (
    RunState,
    StepPlan,
    Tally,
    initial_state,
    record,
    take_steps,
)
from thermojax.conduction.piecewise import as_seconds, instants
from thermojax.conduction.pytree import Number, check, is_traced, require_count
from thermojax.conduction.slab import Settled, Slab
from thermojax.conduction.solution import Solution, Status, as_axis
from thermojax.devices import floats, on_host
from thermojax.errors import ComputationError, InputError
from thermojax.programs import is_staging

# At fourth order the two runs differ by 15 times the finer one's error. The rest is a margin.
_DIFFERENCE_PER_ERROR = 8
_EARLY_MARGIN = 8  # in the first instants after a jump, the two runs may be all but equally wrong


class Checks(NamedTuple):
    error_estimate: Number  # K
    energy_imbalance: Number
    unconverged: Number  # K
    least_conductivity: Number  # W/mK

    def converged(self, tolerance: float) -> Number:
        settled = self.unconverged <= 10 * newton_tolerance(tolerance)
        return settled & (self.least_conductivity > 0) & (self.energy_imbalance < math.inf)


class RunResult(NamedTuple):
    history: Trajectory  # of the finer run
    checks: jax.Array  # `Checks`, as one array
    asked: jax.Array | None  # see `StoredField`


def newton_tolerance(tolerance: Number) -> Number:
    return tolerance / 200


def _history(
    stepper: Callable[..., RunState],
    slab: Slab,
    nodes: Number,
    grid: TimeGrid,
    cells: Number | None,
    asked: Number | None,
    tolerance: Number,
    differentiable: bool = False,
) -> tuple[Trajectory, Number, Tally]:
    """Run, keeping `cells` in the `asked` steps; None is all. Also gives the energy imbalance."""
    scheme = Scheme(slab, mesh_on(slab, nodes), start_temperature(slab, 0.0), differentiable)
    steps = size = len(grid.part) - 1
    step_slots, cell_slots = jnp.arange(steps), jnp.arange(len(nodes) - 1)
    if asked is not None and len(asked) < steps:
        size = len(asked)
        step_slots = jnp.full(steps, size).at[asked].min(jnp.arange(size))
    if cells is not None:
        cell_slots = cell_slots.at[cells].set(jnp.arange(len(cells)))
    kept, tolerance = slice(None) if cells is None else cells, newton_tolerance(tolerance)
    first, left = initial_state(scheme, tolerance)
    # The last slot takes the steps that are not kept.
    records = jnp.zeros((size + 1, 4, *record(first, kept).shape))
    tally = Tally(jnp.zeros(()), jnp.zeros(()), left, scheme.least_conductivity(first))
    plan = StepPlan.through(scheme, grid, step_slots)
    last, records, tally = stepper(scheme, RunState(first, records, tally), plan, kept, tolerance)
    stored = jax.lax.stop_gradient(scheme.capacity * (last.mean - first.mean))
    moved = jnp.maximum(tally.exchanged + abs(stored).sum(), 1e-6 * scheme.capacity.sum())
    imbalance = abs(stored.sum() - tally.supplied) / moved
    return Trajectory(scheme.mesh, grid, scheme.reference, records, step_slots, cell_slots), imbalance, tally


def _errors(
    slab: Slab, fine: Trajectory, coarse: Trajectory, pairs: Number, step: Number, along: Number, age: Number
) -> Number:
    """The finer run's error [step, pair], from the edges and middles of both halves of some coarse cells.

    `age` is the time since the last jump when each step begins.
    """
    half, across = np.repeat([[0, 0, 0, 1, 1], [0, 0.5, 1, 0.5, 1]], len(pairs), 1)
    whole = jnp.tile(pairs, 5)
    meet = fine.mesh.width[2 * whole] / coarse.mesh.width[whole]
    across_whole = jnp.where(half > 0, meet + across * (1 - meet), across * meet)
    lengths = fine.grid.lengths.reshape(-1, 2)[step // 2]
    length = jnp.where(step % 2, lengths[:, 1], lengths[:, 0])
    along_whole = (step % 2 * lengths[:, 0] + along * length) / jnp.maximum(lengths.sum(1), 1e-18)
    ours, _ = fine.inside(slab, fine.cells_at(step, along), 2 * whole + half.astype(int), across)
    theirs, _ = coarse.inside(slab, coarse.cells_at(step // 2, along_whole), whole, across_whole)
    # A step as long as all the time before it is too coarse to gain the full order.
    haste = length / jnp.maximum(age + length, 1e-18)
    error = abs(ours - theirs) * (1 + 5 * haste[:, None]) / _DIFFERENCE_PER_ERROR
    error += 2 * floats().eps * abs(ours)
    return error.reshape(len(step), 5, -1).max(1)


def _is_brief(traced: bool, problem: Packed, cells: int, steps: int, _: np.dtype) -> bool:
    return cells * steps + sum(map(np.size, problem.others)) < 20_000


@compiled(0, 2, 3, 4, brief=_is_brief)
def _run(traced: bool, problem: Packed, cells: int, steps: int, dtype: np.dtype) -> RunResult:
    slab, times, depths, tolerance = problem.unpacked()
    if traced:
        # XLA would spend many seconds folding a year of closed-over weather into constants.
        slab, times = jax.lax.optimization_barrier((slab, times))
    breaks = breaks_of(slab, steps // 2)
    scales = scales_of(slab, breaks, times)
    nodes, grid = graded_nodes(slab, scales, cells), graded_times(slab, breaks, scales, steps)
    stepper = take_steps_in_modes if not traced and pays(slab, cells, steps) else take_steps
    cell = None if depths is None else cell_of(slab, nodes, depths)
    step = None if times is None else grid.step_of(times)
    few = cell is not None and len(cell) < cells // 2
    pairs = cell // 2 if cell is not None and few else jnp.arange(cells // 2)
    halves = jnp.concatenate([2 * pairs, 2 * pairs + 1])
    history, imbalance, tally = _history(
        stepper, slab, nodes, grid, halves if few else None, step, tolerance, differentiable=traced
    )
    history = history._replace(kept_steps=step, kept_cells=cell)

    slab, nodes, grid, times, fine = jax.lax.stop_gradient((slab, nodes, grid, times, history))
    asked_steps = None if step is None else step // 2
    coarse, _, _ = _history(
        stepper, slab, nodes[::2], grid.coarser(), pairs if few else None, asked_steps, tolerance
    )
    ages = jax.lax.stop_gradient(breaks.since_jump[grid.part[:-1]] + grid.offset[:-1])
    if step is None:
        # A cubic through the stages strays most at these parts of a coarse step's two halves.
        step, along = jnp.arange(steps), jnp.asarray(np.resize([0.8, 0.7], steps))
        assessed = (ages + grid.lengths >= scales.first) & (grid.times[1:] >= 0)
    else:
        along = grid.along(times, step).clip(0, 1)
        assessed = (as_seconds(times - slab.begin) > 0) | isinstance(slab.initial_temperature, Settled)
    errors = _errors(slab, fine, coarse, pairs, step, along, ages[step])
    if cell is not None and not few:
        errors = jnp.where(jnp.zeros(len(pairs), bool).at[cell // 2].set(True), errors, 0)
    errors = errors.max(1)
    if times is None:
        history = history._replace(errors=jnp.where(assessed, errors, _EARLY_MARGIN * errors))
    estimate = jnp.where(breaks.complete, jnp.where(assessed, errors, 0).max(), jnp.nan)
    checks = Checks(estimate, imbalance, tally.unconverged, tally.least_conductivity)
    asked = None
    if not (traced or times is None or depths is None):  # which saves starting a second program
        asked = interpolate(slab, history, depths, times, cell, step, False, dtype)[0]
    return RunResult(history, jax.lax.stop_gradient(jnp.stack(checks)), asked)


@dataclasses.dataclass(frozen=True)
class FiniteVolume:
    """Conservative finite volumes on a graded mesh, to a `tolerance` in K.

    Args:
        tolerance: The largest error estimate accepted, in K. `math.inf` accepts any.
        cells: An even number of cells; by default refined until the tolerance is met.
        steps: An even number of time steps, likewise.
    """

    tolerance: float = 1e-3
    cells: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, Real) and self.tolerance > 0):
            raise InputError(f"tolerance must be a positive number of kelvin, not {self.tolerance!r}")
        require_count("cells", self.cells, 4)
        require_count("steps", self.steps, 4)

    def solve(self, slab: Slab, times: Number | None = None, depths: Number | None = None) -> Solution:
        dtype = floats().dtype
        with widened(slab, times, depths):
            return self._solve(slab, times, depths, dtype)

    def _solve(self, slab: Slab, times: Number | None, depths: Number | None, dtype: np.dtype) -> Solution:
        traced = is_traced(slab, times, depths) or is_staging()
        cells, steps = self._first_counts(slab, traced)
        if reason := refusal(slab, cells, steps, times, depths):
            raise InputError(reason)
        previous, moments = None, None if times is None else instants(times)
        while True:
            with nullcontext() if traced else on_host():
                ran = _run(traced, Packed.of((slab, moments, depths, self._aim)), cells, steps, dtype)
            checks = Checks(*(ran.checks if traced else np.asarray(ran.checks).tolist()))
            status = self._status(checks)
            if traced or status == Status.OK:
                break
            factor = 4 if checks.error_estimate > 16 * self.tolerance and status == Status.INACCURATE else 2
            finer = self.cells or factor * cells, self.steps or factor * steps
            # A NaN estimate counts as no gain.
            stalled = previous is not None and not checks.error_estimate < previous.error_estimate / 1.5
            hopeless = previous is not None and status == Status.NOT_CONVERGED
            if finer == (cells, steps) or stalled or hopeless or refusal(slab, *finer, times, depths):
                raise ComputationError(self._failure(checks, cells, steps))
            (cells, steps), previous = finer, checks
        statistics = {
            "error_estimate": checks.error_estimate,
            "energy_imbalance": checks.energy_imbalance,
            "cells": cells,
            "steps": steps,
        }
        field = StoredField(
            slab, ran.history, times, depths, ran.asked, self.tolerance, FiniteVolume(self.tolerance)
        )
        return Solution(slab, field, "fv", status, statistics, times, depths)

    def resolved(
        self, slab: Slab, times: Number | None = None, depths: Number | None = None
    ) -> "FiniteVolume":
        """This solver with counts fixed that meet half its tolerance on a concrete slab.

        The margin is for the slabs around it, in a sweep or fit under `jit` or `vmap`.

        Args:
            slab: A typical problem.
            times: Where the tolerance must hold, in s; by default everywhere.
            depths: In m, likewise.
        """
        if is_traced(slab, times, depths) or is_staging():
            raise InputError("resolved needs a concrete slab: call it outside jit, vmap and grad")
        check(slab)
        times = None if times is None else as_axis(times, "times")
        depths = None if depths is None else as_axis(depths, "depths")
        counts = dataclasses.replace(self, tolerance=self.tolerance / 2).solve(slab, times, depths).statistics
        return dataclasses.replace(self, cells=counts["cells"], steps=counts["steps"])

    def refined(self) -> "FiniteVolume":
        """A solver 16 times as accurate: twice the fixed counts, or else a sixteenth of the tolerance."""
        if self.cells is None and self.steps is None:
            return dataclasses.replace(self, tolerance=self.tolerance / 16)
        return dataclasses.replace(
            self, cells=self.cells and 2 * self.cells, steps=self.steps and 2 * self.steps
        )

    def _first_counts(self, slab: Slab, traced: bool) -> tuple[int, int]:
        if self.cells is not None and self.cells < (least := 2 * (len(slab.solids) + corner_count(slab))):
            raise InputError(
                f"cells must be at least {least} for these layers and this start, not {self.cells}"
            )
        if self.steps is not None and not traced and self.steps < (least := 2 * (kink_count(slab) + 1)):
            raise InputError(f"steps must be at least {least}, two between samples, not {self.steps}")
        cells, steps = first_counts(slab, self.tolerance, traced)
        return int(self.cells or cells), int(self.steps or steps)

    @property
    def _aim(self) -> float:
        """The tolerance that iterations within a step are scaled to."""
        return min(float(self.tolerance), 1e-3)

    def _status(self, checks: Checks) -> Number:
        where: Any = jnp.where if is_traced(checks) else lambda holds, then, other: then if holds else other
        accuracy = where(checks.error_estimate <= self.tolerance, int(Status.OK), int(Status.INACCURATE))
        return where(checks.converged(self._aim), accuracy, int(Status.NOT_CONVERGED))

    def _failure(self, checks: Checks, cells: int, steps: int) -> str:
        if not checks.converged(self._aim):
            cause = "check that each face's heat flux is finite and continuous"
            if checks.least_conductivity < math.inf:
                cause = (
                    f"k(T) must stay positive at every temperature that the wall reaches, and the least "
                    f"conductivity met was {checks.least_conductivity:.3g} W/mK; if that is right, {cause}"
                )
            return f"finite volumes did not converge with {cells} cells and {steps} steps: {cause}"
        advice = "raise the tolerance, or pass the times= and depths= that matter"
        if self.cells or self.steps:
            advice = "raise the tolerance, or the fixed cells and steps"
        return (
            f"finite volumes reached {checks.error_estimate:.2g} K with {cells} cells and {steps} steps, "
            f"not the tolerance of {self.tolerance:.2g} K: {advice}"
        )
