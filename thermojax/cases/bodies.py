"""Solve and sweep the case of a body."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from thermojax.cases import concrete, grid, names
from thermojax.cases.case import BodyCase
from thermojax.cases.grid import Extremes
from thermojax.cases.members import Columns
from thermojax.cases.solve import solve_on_grid
from thermojax.cases.stored import CHECKS, StoredSolution, Sweep
from thermojax.conduction.finite_element import BodySolution, FiniteElement
from thermojax.conduction.finite_element.time_grid import time_grid
from thermojax.conduction.pytree import check
from thermojax.conduction.solution import Status
from thermojax.conduction.water import YEAR
from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import ComputationError, InputError, naming
from thermojax.progress import Progress, silent
from thermojax.workflow.journal import Journal

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

_FRAMES, _MOST_FRAMES = 24, 120


@dataclass(frozen=True, eq=False)
class SolvedBody:
    """A solved case with `[[regions]]`.

    Attributes:
        case: What was solved.
        solution: Its `times` are the output times, and then those of every time step and picture.
        stored: The probes at the output times. Without probes, every node at the times of `frames`.
        times: The output times, in s.
        probes: The probes' temperatures in °C at all the solution's times, as [t, point].
        seconds: That solving took.
    """

    case: BodyCase
    solution: BodySolution
    stored: StoredSolution
    times: np.ndarray
    probes: np.ndarray
    seconds: float

    def to_xarray(self) -> "xr.Dataset":
        """That of `stored`."""
        return self.stored.to_xarray()

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """That of `solution`.

        Args:
            ax: Where to draw. By default, in a new figure.
            **options: For its plot.
        """
        return self.solution.plot(ax, **options)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.case.title!r}: {self.solution}>"

    @property
    def frames(self) -> np.ndarray:
        """The times of the field for ParaView: the output times, thinned if they are many."""
        return _frames(self.solution, self.times)

    @property
    def seasons(self) -> np.ndarray:
        """The times of the report's pictures."""
        return _nearest(self.solution.field_times, _seasons(self.case.body.end))

    @cached_property
    def findings(self) -> dict[str, Any]:
        """Of hydration and frost, where the case has them."""
        return (
            concrete.findings(concrete.of_body(self.solution), self.case.table.limits)
            if self.case.body.laws
            else {}
        )

    def extremes(self) -> list[Extremes]:
        """Of each probe, over all time steps."""
        times, found = self.solution.times, []
        for own in self.probes.T:
            warmest, coolest = (
                np.nan_to_num(own, nan=-np.inf).argmax(),
                np.nan_to_num(own, nan=np.inf).argmin(),
            )
            when = np.where(np.isnan(own), np.nan, times)
            found.append(Extremes(own[warmest], when[warmest], own[coolest], when[coolest]))
        return found

    def across(self) -> dict[str, np.ndarray]:
        """The lines' means and gradients at the output times, by their headings."""
        if not self.case.table.output.lines:
            return {}
        mean, gradient = self.solution.across(t=self.times)
        columns = (("mean_c", mean), ("gradient_k_per_m", gradient))
        return {
            f"line{line}_{name}": values[:, line] for line in range(mean.shape[1]) for name, values in columns
        }

    def results(self) -> dict[str, Any]:
        """The contents of results.json."""
        case, body, end = self.case, self.case.body, self.solution.times.argmax()
        per_metre = "" if body.dimensions == 3 or body.axisymmetric else "_per_m"
        probes = zip(case.probes.items(), self.extremes(), self.probes[end], strict=True)
        return {
            "case": case.source,
            "title": case.title,
            "method": self.solution.method,
            "seconds": self.seconds,
            "start": case.start,
            "duration_s": body.duration,
            "grid": {"points": len(self.stored.x), "times": len(self.stored.t)},
            "probes": [
                {"name": name, "point": point, **extremes._asdict(), "final_c": final}
                for (name, point), extremes, final in probes
            ],
            "lines": case.table.output.lines or [],
            f"final_heat_flow_w{per_metre}": self.solution.heat_flow(body.end),
            f"heat_j{per_metre}": None if body.is_steady else self.solution.heat(body.end),
            "statistics": self.solution.statistics,
            **self.findings,
        }


def _seasons(end: float) -> np.ndarray:
    """Through the last year of a run, or all of a shorter one."""
    return np.linspace(end, max(end - YEAR, 0), _FRAMES, endpoint=False)


def _nearest(available: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.unique([available[abs(available - one).argmin()] for one in wanted])


def _frames(solution: BodySolution, times: np.ndarray) -> np.ndarray:
    return _nearest(solution.field_times, np.sort(times)[:: -1 - (len(times) - 1) // _MOST_FRAMES])


def _output_times(case: Any) -> np.ndarray:
    if case.table.duration is None:
        return np.zeros(1)
    return grid.default_times(case.problem) if case.times is None else case.times


def solve_body(case: BodyCase, solver: Any) -> SolvedBody:
    body, output, times = case.body, case.table.output, _output_times(case)
    with naming(case.source):
        steps = (
            np.zeros(0)
            if body.is_steady
            else time_grid(body, times, getattr(solver, "step", None)).edges.clip(0)
        )
        grid.check_size(
            "ask for fewer under [output]", times=len(times) + len(steps), points=len(case.probes)
        )
        began = time.perf_counter()
        solution = getattr(solver, "solve_body", solver.solve)(
            body, times, output.points, output.lines, np.r_[steps, _seasons(body.end)]
        )
        seconds = time.perf_counter() - began
        probes = solution.probes
        if case.probes:
            x, t, temperature = np.array(output.points), times, probes[: len(times)]
        else:
            x, t = solution.nodes, _frames(solution, times)
            temperature = solution.field(t)
        if np.nan_to_num(temperature).min() < ABSOLUTE_ZERO:
            raise InputError(
                f"the body would cool to {np.nanmin(temperature):.0f} °C, below absolute zero; "
                "check the sign and units of each flux and source"
            )
    return SolvedBody(
        case, solution, StoredSolution(x, t, temperature, solution.method, case.start), times, probes, seconds
    )


def sweep_by_elements(case: Any, columns: Columns, solver: Any, job: Journal, progress: Progress) -> Sweep:
    """Of a body, or a slab with laws.

    Each member that `job` lacks is solved on the mesh and steps that it needs.
    """
    from thermojax.cases.sweep import SolvedMembers

    count, is_body = len(next(iter(columns.values()))), isinstance(case, BodyCase)
    times = _output_times(case)
    places = (
        np.array(list(case.probes.values()))
        if is_body
        else np.zeros(1)
        if case.depths is None
        else case.depths
    )
    traced = {name: column for name, column in columns.items() if case.is_traceable(name)}
    with naming(case.source):
        if not len(places):
            raise InputError("a sweep of a body needs points under [output]")
        grid.check_size(
            "vary fewer values, or ask for fewer times", members=count, times=len(times), places=len(places)
        )
        check(names.with_numbers(case.problem, traced))
        if times.max() > np.min(columns.get("duration", np.inf)):
            raise InputError("give [output] times that lie within the shortest duration")
    for extreme in (np.min, np.max):  # so that a bad end of a range is not found after minutes of work
        case.with_numbers({name: extreme(column) for name, column in columns.items() if name not in traced})
    temperature, extremes, checks = (
        np.full((count, *shape), np.nan) for shape in ((len(times), len(places)), (4,), (5,))
    )
    sweep = Sweep(
        columns,
        places,
        times,
        temperature,
        np.full(count, Status.INACCURATE, np.int8),
        "fe" if isinstance(solver, FiniteElement) else "pinn",
        extremes,
        None,
        checks,
    )
    records, cause = SolvedMembers(job, sweep), ""
    for row in np.flatnonzero(records.tries == 0):
        progress("Sweeping", row / count)
        member = replace(
            case.with_numbers({name: column[row] for name, column in columns.items()}), times=times
        )
        try:
            solved: Any = (
                solve_body(member, solver)
                if is_body
                else solve_on_grid(replace(member, depths=places), solver, None, silent)
            )
        except ComputationError as error:
            cause = f": {error}"
        else:
            temperature[row], sweep.status[row] = solved.stored.temperature, Status.OK
            extremes[row] = solved.extremes()[0] if is_body else solved.extremes
            checks[row] = [solved.findings.get(kind, {}).get(key, np.nan) for kind, key in CHECKS.values()]
        records.tries[row] += 1
        records.note(np.array([row]))
    if not sweep.ok.any():
        raise ComputationError(f"{case.source}: no member was solved{cause}")
    return sweep
