"""Solve a case: its temperatures on the output grid, their error, and the mean of a PINN ensemble."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from thermojax.cases import grid
from thermojax.cases.case import Case
from thermojax.cases.grid import Extremes, peak_search
from thermojax.cases.stored import StoredSolution
from thermojax.conduction.exact import Exact
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution, Solver, Status
from thermojax.conduction.solve import best_solver, solve
from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import ComputationError, InputError, naming
from thermojax.progress import Progress

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

if TYPE_CHECKING:
    from thermojax.pinn.ensemble import Ensemble


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class MeanField:
    ensemble: "Ensemble"

    def temperature(self, x: Number, t: Number) -> Number:
        return self.ensemble.mean(x, t)

    def flux(self, x: Number, t: Number) -> Number:
        return self.ensemble.flux(x, t)[self.ensemble.ok].mean(0)


@dataclass(frozen=True, eq=False)
class Members:
    """`spread[t, x]` is the standard deviation in K of those that met their tolerance."""

    ensemble: "Ensemble"
    spread: np.ndarray

    def record(self) -> dict[str, Any]:
        """As results.json holds it."""
        each = zip(self.ensemble.seeds, self.ensemble.relative_error, self.ensemble.failures, strict=True)
        return {
            "max_spread_k": float(self.spread.max()),
            "members": [{"seed": s, "relative_l2": float(e), "failure": f or None} for s, e, f in each],
        }

    def failures(self) -> list[str]:
        return [f"seed {one['seed']}: {one['failure']}" for one in self.record()["members"] if one["failure"]]


def _ensemble_mean(
    slab: Slab, solver: Any, count: int, times: np.ndarray, depths: np.ndarray, progress: Progress
) -> tuple[Solution, np.ndarray, Members]:
    """The solution, its temperatures [t, x], and the members behind it."""
    from thermojax.pinn.ensemble import train_ensemble
    from thermojax.pinn.slab.field import StaticText
    from thermojax.pinn.slab.reference import reference_name

    ensemble = train_ensemble(slab, count, solver, times=times, depths=depths, progress=progress)
    mean, spread = ensemble.moments(depths, times)
    # By the triangle inequality, the members' mean errors bound those of their mean.
    statistics = {
        "relative_error": float(ensemble.relative_error[ensemble.ok].mean()),
        "max_error": float(ensemble.max_error[ensemble.ok].mean()),
        "reference": StaticText(reference_name(slab)),
    }
    solution = Solution(slab, MeanField(ensemble), "pinn", int(Status.OK), statistics, times, depths)
    return solution, mean, Members(ensemble, spread)


# Up to this many values, the default grid is solved beside the chosen one, for the report's sake.
_AFFORDABLE = 20_000_000


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Error against a reference solver: relative L2 of the rise, the worst in K, and `field[t, x]` in K."""

    reference: str
    relative_l2: float
    max_k: float
    field: np.ndarray


@dataclass(frozen=True, eq=False)
class SolvedCase:
    """`stored` is on the output grid. `overview`, for pictures, spans the slab and the run.

    With an ensemble these are its mean, and `members.spread` is on the grid of `overview`.
    """

    case: Case
    solution: Solution
    stored: StoredSolution
    surface: np.ndarray
    overview: StoredSolution
    accuracy: Accuracy | None
    seconds: float
    extremes: Extremes
    members: Members | None = None

    def to_xarray(self) -> "xr.Dataset":
        """That of `stored`."""
        return self.stored.to_xarray()

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """That of `overview`.

        Args:
            ax: Where to draw. By default, in a new figure.
            **options: For its plot.
        """
        return self.overview.plot(ax, **options)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.case.title!r}: {self.solution}>"

    @cached_property
    def findings(self) -> dict[str, Any]:
        """Of hydration and frost, where the case has them."""
        if self.solution.method != "fe":
            return {}
        from thermojax.cases import concrete

        depths = np.union1d(self.overview.x, grid.default_depths(self.case.slab))
        return concrete.findings(
            concrete.of_slab(self.solution, depths, self.overview.t), self.case.table.limits
        )

    def results(self) -> dict[str, Any]:
        """The contents of results.json."""
        error = self.accuracy and {key: value for key, value in vars(self.accuracy).items() if key != "field"}
        return {
            "case": self.case.source,
            "title": self.case.title,
            "method": self.solution.method,
            "seconds": self.seconds,
            "start": self.case.start,
            "duration_s": self.case.slab.duration,
            "thickness_m": self.case.slab.thickness,
            "grid": {"depths": len(self.stored.x), "times": len(self.stored.t)},
            "surface": self.extremes._asdict() | {"final_c": float(self.overview.temperature[-1, 0])},
            "error": error,
            "statistics": self.solution.statistics,
            **self.findings,
        } | ({"ensemble": self.members.record()} if self.members else {})


def solve_on_grid(case: Case, solver: Solver, ensemble: int | None, progress: Progress) -> SolvedCase:
    """The solution on the case's output grid, with its extremes and its error."""
    slab = case.slab
    wide_x = grid.default_depths(slab)
    x = wide_x if case.depths is None else case.depths
    t = grid.default_times(slab) if case.times is None else case.times
    peaks = peak_search(slab, t)
    all_x, all_t = np.union1d(x, wide_x), peaks.times
    if len(all_x) * len(all_t) > _AFFORDABLE:
        all_x = np.union1d(x, [0.0, slab.thickness])
        all_t = all_t if len(all_x) * len(all_t) <= max(_AFFORDABLE, 2 * len(x) * len(t)) else t
    progress("Solving", None)
    with naming(case.source):
        grid.check_size("ask for fewer under [output]", times=len(t), depths=len(x))
        if ensemble:
            grid.check_size("ask for fewer members", members=ensemble, times=len(all_t), depths=len(all_x))
        began = time.perf_counter()
        if hasattr(solver, "solve_slab"):
            solution, field, members = *_by_elements(case, solver, t, x, all_t, all_x), None
        elif ensemble:
            solution, field, members = _ensemble_mean(slab, solver, ensemble, all_t, all_x, progress)
        else:
            solution, members = solve(slab, solver, times=all_t, depths=all_x), None
            field = np.asarray(solution.temperature())
        seconds = time.perf_counter() - began
    if not np.isfinite(field).all():
        raise ComputationError(f"{case.source}: the temperatures are not finite; check the values' units")
    if field.min() < ABSOLUTE_ZERO:
        raise InputError(
            f"{case.source}: the wall would cool to {field.min():.0f} °C, below absolute zero; "
            "check the sign and units of each flux and source"
        )

    overview = StoredSolution(all_x, all_t, field, solution.method, case.start)
    rows, columns = np.searchsorted(all_t, t), np.searchsorted(all_x, x)
    chosen = field if field.shape == (len(t), len(x)) else field[np.ix_(rows, columns)]
    stored = StoredSolution(x, t, chosen, solution.method, case.start)
    progress("Checking", None)
    surface = field[:, 0]
    if all_t is not peaks.times:
        surface = np.asarray(solve(slab, best_solver(slab), times=peaks.times, depths=0.0).temperature())[
            :, 0
        ]
    accuracy, extremes = _accuracy(solution, overview), Extremes(*map(float, peaks.extremes(surface)))
    return SolvedCase(case, solution, stored, field[rows, 0], overview, accuracy, seconds, extremes, members)


def _by_elements(
    case: Case, solver: Any, t: np.ndarray, x: np.ndarray, all_t: np.ndarray, all_x: np.ndarray
) -> tuple[Solution, np.ndarray]:
    """The tolerance holds on the output grid.

    The overview, with its instants after each jump, is as it comes.
    """
    solution = solver.solve_slab(case.slab, t, x, all_t)
    return solution, solution.field.unchecked(all_x, all_t)


def _accuracy(solution: Solution, overview: StoredSolution) -> Accuracy | None:
    slab, statistics = solution.slab, solution.statistics
    if "reference" in statistics:
        from thermojax.pinn.slab.reference import reference_solution

        reference = reference_solution(slab, np.union1d(overview.t, 0.0), overview.x)
    elif solution.method == "exact" or solution.method == "fe" or not Exact.applies(slab):
        return None
    else:
        reference = solve(slab, Exact())
    truth = np.asarray(reference.temperature(overview.x, overview.t))
    if "reference" in statistics:  # a PINN has been checked already
        error = overview.temperature - truth
        # That was on other points than these, and the worse of the two is reported.
        worst = float(max(statistics["max_error"], np.abs(error).max()))
        return Accuracy(statistics["reference"], float(statistics["relative_error"]), worst, error)
    initial = truth[0] if overview.t[0] == 0 else np.asarray(reference.temperature(overview.x, 0.0))
    error, rise = overview.temperature - truth, np.linalg.norm(truth - initial)
    # A wall that stays as it is has no rise to compare with.
    relative = float(np.linalg.norm(error) / rise) if rise > 1e-6 * np.sqrt(error.size) else np.nan
    name = "exact" if reference.method == "exact" else "finite volume"
    return Accuracy(name, relative, float(np.abs(error).max()), error)
