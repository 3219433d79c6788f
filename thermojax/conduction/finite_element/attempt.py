"""The runs at one resolution, whose differences estimate the error in time and in space."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from thermojax.conduction.body import Body
from thermojax.conduction.finite_element import discretisation
from thermojax.conduction.finite_element.discretisation import Resolution
from thermojax.conduction.finite_element.solution import BodySolution, History, Outputs
from thermojax.conduction.finite_element.surface import loads_on
from thermojax.conduction.finite_element.system import dot
from thermojax.conduction.finite_element.time_stepping import rows_at
from thermojax.conduction.pytree import Number, constant, is_traced, namespace
from thermojax.conduction.solution import Status
from thermojax.programs import is_staging

_STORED_VALUES = 30_000_000
# Two runs differ by at least so many times the finer one's error. Smooth fields give 3 in time, and more in
# space.
_TIME_RATIO, _SPACE_RATIO = 2.5, 2.0


class Attempt:
    """What an `earlier` attempt on the same mesh has made is used again.

    Attributes:
        times: Those that are stored.
        checked: Which of them the tolerance holds at.
        dense: Whether they are those of every stage, between which any other can be interpolated.
    """

    def __init__(
        self,
        solver: Any,
        resolution: Resolution,
        outputs: Outputs,
        times: Number | None,
        unchecked: Any = (),
        earlier: "Attempt | None" = None,
    ) -> None:
        self.solver, self.resolution, self.outputs = solver, resolution, outputs
        grid, self.dense = resolution.grid, times is None and resolution.grid is not None
        self.checked: Any = slice(None)
        if grid is None:
            times = np.zeros(1)
        elif times is None:
            times = grid.halved(resolution.halvings).times
            times = times[times >= 0]
            # No mesh resolves the first instants after a jump. They are checked if they are asked for.
            since = times - grid.jumps[np.searchsorted(grid.jumps, times, "right") - 1]
            self.checked = (since >= min(grid.onset, since.max())) | (not math.isfinite(grid.onset))
        elif len(unchecked):
            self.checked, times = slice(len(times)), np.r_[times, np.setdiff1d(unchecked, times)]
        self.times: Number = times
        self._made: dict[Any, Any] = {} if earlier is None else earlier._made

    @property
    def settings(self) -> list[tuple[int, int]]:
        """Each run's space, and its halvings of the steps. The last is the answer's."""
        high, fine = len(self.resolution.spaces) - 1, self.resolution.halvings
        if self.solver.tolerance == math.inf:
            return [(high, fine)]
        if self.resolution.grid is None:
            return [(0, fine), (high, fine)]
        # In a reduced basis the order costs nothing, so the longer steps serve for two of the runs.
        return [(0, fine - 1), (high, fine - 1) if self.resolution.bases else (0, fine), (high, fine)]

    @property
    def stored(self) -> np.ndarray:
        """The indices of the times at which the whole field is kept."""
        count, now = len(self.times), self.resolution
        most = max(_STORED_VALUES // (now.bases[-1].shape[1] if now.bases else now.spaces[-1].count), 16)
        if count <= most or now.mesh.dimensions == 1 or is_traced(self.times):
            return np.arange(count)
        return np.sort(np.argsort(self.times)[np.linspace(0, count - 1, most).round().astype(int)])

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _prepare(self, body: Body) -> None:
        """Samples the loads and, if they are known, checks them and finds the reduced bases."""
        now, traced = self.resolution, is_traced(body, self.times) or is_staging()
        loads = loads_on(body, now.facets)
        samples = discretisation.sampled(body, loads, now.grid) if now.bases or not traced else None
        self._made |= {"loads": loads, "samples": samples, "traced": traced}
        if samples is None or traced:
            return
        if body.start != "uniform":
            discretisation.check_anchored(body, now, samples)
        if now is not self.solver.resolution:
            self.solver.progress("Reducing the basis", None)
            found = discretisation.reduced_bases(
                body, now, loads, samples, self.outputs, self.solver.tolerance
            )
            self.resolution = replace(now, **found)

    def _run(self, body: Body, index: int, halvings: int) -> History:
        now, stored, places = self.resolution, self.stored, len(self.outputs.places)
        loads, samples, traced = (self._made[key] for key in ("loads", "samples", "traced"))
        system, modes = self._once(
            index, partial(discretisation.discretised, body, now, index, loads, samples, traced)
        )
        width, space = len(system.unit), now.spaces[index]
        read = self.outputs.reader(space, modes) if places else lambda rows: rows[:, :0]
        grid = None if now.grid is None else now.grid.halved(halvings)
        steps = "" if grid is None else f" and {len(grid.edges) - 1:,} steps"
        advanced = partial(self.solver.progress, f"Solving with {space.count:,} unknowns{steps}")
        advanced(None)
        found = rows_at(
            body, system, loads, grid, self.times, min(self.solver.tolerance, 0.05) / 200, advanced
        )
        if traced:
            ((_, rows),) = found
            outputs = self.outputs.as_built(body, space, read(rows[:, :width]), self.times)
            return History(rows[stored, :width], outputs, rows[:, width:], modes)
        shapes = (len(stored), width), (len(self.times), places), (len(self.times), 2 * len(body.names) + 3)
        fields, outputs, ledger = map(np.empty, shapes)
        for chosen, rows in found:
            kept = np.isin(chosen, stored)
            fields[np.searchsorted(stored, chosen[kept])] = rows[kept, :width]
            outputs[chosen], ledger[chosen] = read(rows[:, :width]), rows[:, width:]
        return History(fields, self.outputs.as_built(body, space, outputs, self.times), ledger, modes)

    def runs(self, body: Body, give_up: bool = False) -> list[History]:
        """One for each of `settings`.

        It may `give_up` before the last, if the others show that it would miss.
        """
        if not self._made:
            self._prepare(body)
        runs: list[History] = []
        for setting in self.settings:
            if give_up and len(runs) == 2:
                in_time, in_space = self.errors(runs)
                if not (in_time / 0.7 + in_space).max() <= self.solver.tolerance:
                    break
            runs.append(self._once((*setting, len(self.times)), partial(self._run, body, *setting)))
        return runs

    def parts(self, values: list[Number]) -> tuple[Number, Number]:
        """The error in time and in space, from the same values of each run so far."""
        in_time = in_space = 0 * values[0]
        for first, second, (space, _), (next_space, _) in zip(
            values, values[1:], self.settings, self.settings[1:], strict=False
        ):
            if space == next_space:
                in_time = abs(second - first) / _TIME_RATIO
            else:
                in_space = abs(second - first) / (_SPACE_RATIO + (self.resolution.spaces[space].order == 1))
        # Where nothing is placed yet there is no error. A run that fails shows in its heat balance.
        xp = namespace(values)
        return xp.nan_to_num(in_time), xp.nan_to_num(in_space)

    def errors(self, runs: list[History]) -> tuple[Number, Number]:
        """In time and in space, as [time, output]. With no outputs, three times the `field_errors`."""
        if len(self.outputs.places):
            return self.parts([run.outputs[self.checked] for run in runs])
        in_time, in_space = self.field_errors(runs)
        return 3 * in_time, 3 * in_space

    def field_errors(self, runs: list[History]) -> tuple[Number, Number]:
        """The root mean squares over the cells, as [time, 1]."""
        mesh, values = self.resolution.mesh, []
        cells = np.arange(len(mesh.cells))[:: 1 + len(mesh.cells) // 5000]
        centres = np.full((len(cells), mesh.dimensions + 1), 1 / (mesh.dimensions + 1))
        rows = np.flatnonzero(np.isin(self.stored, np.arange(len(self.times))[self.checked]))
        rows = rows[:: -1 - len(rows) // 200] if len(rows) else np.array([-1])
        there = self.times[self.stored[rows], None] > self.resolution.placed[mesh.region[cells]]
        for run, (index, _) in zip(runs, self.settings, strict=False):
            probes, fields = self.resolution.spaces[index].probes(cells, centres), run.fields[rows]
            values.append(there * (probes(fields) if run.modes is None else dot(fields, probes(run.modes.T))))
        in_time, in_space = ((part**2).mean(1, keepdims=True) ** 0.5 for part in self.parts(values))
        return in_time, in_space

    def solution(self, body: Body, plain: BodySolution | None = None) -> BodySolution:
        """`plain` is the solution without derivatives, if there is one. Only its answer is then run again."""
        if plain is not None:
            self._prepare(body)
        runs = self.runs(body) if plain is None else [*plain.runs[:-1], self._run(body, *self.settings[-1])]
        now, fixed, self._made = self.resolution, constant(runs), {}
        count, ledger = len(body.names) + 1, fixed[-1].ledger
        gained, stored = (ledger[:, :count], 0) if body.is_steady else (ledger[:, count:-1], ledger[:, -1])
        error, field_error = (
            (namespace(fixed).add(*estimate(fixed))).max() for estimate in (self.errors, self.field_errors)
        )
        statistics = {
            "error_estimate": error if len(runs) > 1 else math.nan,
            "rms_error_estimate": field_error if len(runs) > 1 else math.nan,
            "energy_imbalance": abs(gained.sum(1) - stored).max() / (abs(gained).sum(1).max() + 1e-6),
            "cells": len(now.mesh.cells),
            "unknowns": now.spaces[-1].count,
            "modes": now.bases[-1].shape[1] if now.bases else 0,
            "steps": now.steps,
        }
        xp = namespace(fixed)
        status = xp.where(error <= self.solver.tolerance, int(Status.OK), int(Status.INACCURATE))
        status = xp.where(xp.isfinite(ledger).all(), status, int(Status.NOT_CONVERGED))
        status = status if isinstance(status, jax.Array) else int(status)
        return BodySolution(body, status, statistics, self.times, tuple(runs), self)
