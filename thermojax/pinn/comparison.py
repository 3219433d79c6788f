"""Score variants on the same problems, and plot their error against time."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from thermojax.conduction.pytree import as_float, enforce, finite, positive
from thermojax.conduction.slab import Slab
from thermojax.conduction.solve import solve
from thermojax.devices import float64
from thermojax.errors import ComputationError, InputError
from thermojax.files.atomic import PathLike, atomic_write
from thermojax.pinn.mspinn import MSPINN
from thermojax.pinn.slab.reference import ReferenceSolution
from thermojax.pinn.training import Progress, Recipe, TrainingError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEAST = 1e-10  # where the plot puts a smaller error, such as that of the reference itself


@dataclass(frozen=True, eq=False)
class Reference:
    """A problem with a known answer, for `compare`.

    Attributes:
        problem: What each variant's `solve` gets, such as a `HeatEquation` or a `Problem` of your own.
        points: An array [point, axis], with time last if there is one.
        values: The answer there: an array [point], or with several outputs [point, output].
    """

    problem: Any
    points: Any
    values: Any

    def __post_init__(self) -> None:
        points, values = as_float(self.points, "points"), as_float(self.values, "values")
        if np.ndim(points) != 2 or np.shape(values)[:1] != points.shape[:1]:
            raise InputError(
                "points must be an array [point, axis] and values one [point], "
                f"not of shapes {np.shape(points)} and {np.shape(values)}"
            )
        enforce([finite("points", points), finite("values", values)])
        if not values.any():
            raise InputError("values must not all be zero, since errors are relative to them")
        self.__dict__.update(points=points, values=values)

    def relative_error(self, field: Callable[[np.ndarray], Any]) -> float:
        """The L2 norm of the error of `field(points)` over that of the values."""
        found = np.asarray(field(self.points))
        if found.shape != self.values.shape:
            raise InputError(f"the solution has shape {found.shape}, and the values {self.values.shape}")
        return float(np.linalg.norm(found - self.values) / np.linalg.norm(self.values))


@dataclass(frozen=True)
class Trial:
    """The result of one variant on one problem.

    Attributes:
        problem: The problem's name.
        variant: The variant's name.
        curve: Pairs of time in s and relative L2 error, the final result last. The error is NaN without one.
        steps: The number of optimiser steps.
        parameters: The number of trainable weights in one time window.
        failure: Why the variant missed its own tolerance, or empty.
    """

    problem: str
    variant: str
    curve: Any
    steps: int = 0
    parameters: int = 0
    failure: str = ""

    @property
    def seconds(self) -> float:
        return float(self.curve[-1][0])

    @property
    def relative_error(self) -> float:
        return float(self.curve[-1][1])


@dataclass(frozen=True)
class Comparison:
    """Every variant's trial on every problem, which prints as a table.

    Attributes:
        trials: Also indexed as `comparison[variant, problem]`. Append to it to show other tools.
    """

    trials: list[Trial]

    def __getitem__(self, variant_and_problem: tuple[str, str]) -> Trial:
        return {(trial.variant, trial.problem): trial for trial in self.trials}[variant_and_problem]

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(trial.problem for trial in self.trials))

    def __str__(self) -> str:
        width, lines = max(len(name) for t in self.trials for name in (t.variant, t.problem)) + 2, []
        for problem in self.problems:
            lines.append(f"{problem:<{width + 2}}{'error':>8}{'seconds':>9}{'steps':>8}{'weights':>9}")
            ranked = sorted(self._on(problem), key=lambda t: np.nan_to_num(t.relative_error, nan=math.inf))
            for trial in ranked:
                figures = (
                    f"{trial.relative_error:8.1e}{trial.seconds:9.2f}{trial.steps:8}{trial.parameters:9}"
                )
                note = "" if "misses the tolerance" in trial.failure else trial.failure
                lines.append(f"  {trial.variant:<{width}}{figures}  {note}".rstrip())
        return "\n".join(lines)

    def figure(self, problem: str) -> "Figure":
        """Error against time on one problem. A dot marks each result."""
        from thermojax.report.plots import COLOURS, DASHES, canvas

        trials, variants = self._on(problem), list(dict.fromkeys(trial.variant for trial in self.trials))
        figure, axes = canvas("Time (s)", "Relative error", height=max(3.4, 0.8 + 0.22 * len(trials)))
        for trial in trials:
            style, colour = divmod(variants.index(trial.variant), len(COLOURS))
            seconds, errors = np.transpose(trial.curve)
            look = {"color": COLOURS[colour], "linestyle": DASHES[style % 3], "marker": "os^"[style % 3]}
            axes.loglog(seconds, np.maximum(errors, LEAST), markevery=[-1], linewidth=1.2, **look)
        axes.grid(alpha=0.25)
        box = axes.get_position()
        axes.set_position((box.x0, box.y0, 0.6, box.height))
        labels = [trial.variant for trial in trials]
        legend = figure.legend(
            axes.lines, labels, title=problem, loc="upper right", frameon=False, fontsize=9
        )
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
        return figure

    def plot(self, path: PathLike, problem: str | None = None) -> None:
        """Save the `figure` of one problem, by default the first."""
        figure = self.figure(self.problems[0] if problem is None else problem)
        with atomic_write(path) as temporary:
            figure.savefig(temporary)

    def _on(self, problem: str) -> list[Trial]:
        if problem not in self.problems:
            raise InputError(f"no problem is called {problem!r}: there are {', '.join(self.problems)}")
        return [trial for trial in self.trials if trial.problem == problem]


def compare(
    variants: Mapping[str, Any],
    problems: Mapping[str, Slab | Reference] | Slab | Reference,
    seconds: float | Mapping[str, float] = 30.0,
    cold: bool = True,
) -> Comparison:
    """Run each named variant on each named problem, and record its error against time.

    Args:
        variants: Solvers by name. A slab takes an `MSPINN` or a classical solver. A `Reference` takes a
            `Recipe`, or anything whose `solve(problem)` returns a function of points [point, axis].
        problems: One slab or `Reference`, or several by name.
        seconds: The time budget in s, compilation included, or one for each problem by name. An `MSPINN` or
            a `Recipe` stops with the first round that ends after this. Other variants run to their end.
        cold: Whether JAX's caches are cleared before each variant, so that none gains from those before it.
    """
    if isinstance(problems, Slab | Reference):
        problems = {"slab" if isinstance(problems, Slab) else "problem": problems}
    for name, named in (("variants", variants), ("problems", problems)):
        if not (isinstance(named, Mapping) and named):
            raise InputError(f"{name} must be a dict with at least one entry, by name")
    for name, variant in variants.items():
        if isinstance(variant, type) or not hasattr(variant, "solve"):
            raise InputError(
                f"variant {name!r} must be a solver, such as MSPINN(network=...), not {variant!r}"
            )
        for problem, case in problems.items():
            if not isinstance(case, Slab | Reference):
                raise InputError(
                    f"problem {problem!r} must be a Slab or a Reference(problem, points, values)"
                )
            if isinstance(variant, Recipe if isinstance(case, Slab) else MSPINN):
                raise InputError(
                    f"variant {name!r} cannot solve {problem!r}: a Slab takes an MSPINN, a Reference a Recipe"
                )
    slabs = {name: case for name, case in problems.items() if isinstance(case, Slab)}
    budgets = seconds if isinstance(seconds, Mapping) else dict.fromkeys(problems, seconds)
    enforce(positive(f"seconds for {name!r}", budgets.get(name, math.nan)) for name in problems)

    with float64():
        classical = not all(isinstance(variant, MSPINN) for variant in variants.values())
        references = {
            problem: ReferenceSolution.of(slab, 48, 1e-5) for problem, slab in slabs.items() if classical
        }
    trials = []
    for name, variant in variants.items():
        if cold:
            jax.clear_caches()
        for problem, case in problems.items():
            if isinstance(case, Reference):
                outcome = _score(variant, case, budgets[problem])
            elif isinstance(variant, MSPINN):
                outcome = _train(variant, case, budgets[problem])
            else:
                outcome = _solve(variant, case, references[problem])
            trials.append(Trial(problem, name, *outcome))
    return Comparison(trials)


def _out_of_time(seconds: float) -> Callable[[Progress], bool]:
    return lambda progress: progress.seconds >= seconds * (progress.window + 1) / progress.windows


def _score(variant: Any, reference: Reference, seconds: float) -> tuple[Any, ...]:
    """Any variant on a `Reference`. Scoring comes afterwards, so that it is not timed."""
    rounds: list[Progress] = []

    def keep(progress: Progress) -> None:
        if progress.windows == 1 and (not rounds or progress.seconds > 1.1 * rounds[-1].seconds):
            rounds.append(progress)

    if isinstance(variant, Recipe):
        variant = replace(variant, callbacks=[*variant.callbacks, keep, _out_of_time(seconds)])
    began, failure = time.perf_counter(), ""
    try:
        result = variant.solve(reference.problem)
    except ComputationError as error:
        result, failure = error.run if isinstance(error, TrainingError) else None, str(error)
    seconds = time.perf_counter() - began
    if not (failure or callable(result)):
        raise InputError(f"{type(variant).__name__}.solve must return a function of points [point, axis]")
    curve = [(one.seconds, reference.relative_error(replace(result, model=one.model))) for one in rounds]
    try:
        curve.append((seconds, reference.relative_error(result) if callable(result) else math.nan))
    except InputError:
        if not failure:
            raise
        curve.append((seconds, math.nan))  # it failed before the last time window
    return np.array(curve), getattr(result, "steps", 0), getattr(result, "parameters", 0), failure


def _train(variant: MSPINN, slab: Slab, seconds: float) -> tuple[Any, ...]:
    run: Any = replace(variant, callbacks=[*variant.callbacks, _out_of_time(seconds)]).train(slab)
    history, reached_the_end = run.history, run.field.ends[-1] >= slab.duration * (1 - 1e-9)
    curve = [(run.seconds, run.relative_error if reached_the_end else math.nan)]
    # With several windows, the history's errors are of parts of the run.
    if reached_the_end and not history["window"].any():
        curve = [*zip(history["seconds"], history["relative_error"], strict=True), *curve]
    return np.array(curve), run.steps, run.parameters, run.failure


def _solve(solver: Any, slab: Slab, reference: ReferenceSolution) -> tuple[Any, ...]:
    """A classical solver, timed and scored on the points that check a PINN."""
    depths, times, began = reference.depths[reference.even[0]], reference.times[1:], time.perf_counter()
    try:
        with float64():
            values = np.asarray(solve(slab, solver, times=times, depths=depths).temperature())
    except ComputationError as error:
        return np.array([(time.perf_counter() - began, math.nan)]), 0, 0, str(error)
    seconds = time.perf_counter() - began
    return (np.array([(seconds, reference.relative_error(lambda *_: values, 0, slab.duration))]),)
