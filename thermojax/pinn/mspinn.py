"""The multi-subnet PINN as a `Solver`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thermojax.conduction.pytree import Number, check, is_traced
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution, Status
from thermojax.errors import InputError
from thermojax.pinn.core.model import Model, Network, Networks, behaviour, initialise
from thermojax.pinn.core.parts import Callback, Optimiser, Recipe, Sampler, Weighting
from thermojax.pinn.core.session import Fit, Session, TrainingError, training_scope
from thermojax.pinn.descent import as_stages
from thermojax.pinn.gauss_newton import GaussNewton, LastLayer
from thermojax.pinn.judge import NO_MISFIT, Judge, Misfit
from thermojax.pinn.networks import MLP, Sines
from thermojax.pinn.options import check_counts, check_parts
from thermojax.pinn.samplers import Chebyshev
from thermojax.pinn.slab.field import NetworkField
from thermojax.pinn.slab.posing import Outline, in_numpy, outline, pose
from thermojax.pinn.slab.residuals import Extra, WallProblem
from thermojax.pinn.slab.run import Run
from thermojax.pinn.slab.windows import Window, equal_windows, plan_windows

TOLERANCE = 1e-4  # what the default promises
AIM = 1e-6  # what it goes on to where that is cheap
SHORT = 16  # windows
MARGIN = 2  # for the error on another grid than the judge's


# `Session.fit`, needing only a problem, its networks and `error=`.
FitProblem = Callable[..., Fit]


class _Attempt(NamedTuple):
    network: Network
    stages: Sequence[Optimiser]
    points: tuple[int, int]
    parts: int = 1  # of each time window


class _Outcome(NamedTuple):
    misfit: Misfit
    field: NetworkField
    failure: str


@dataclass(frozen=True)
class MSPINN:
    """One network per layer, trained on the residuals of the heat equation, the faces and the interfaces.

    It trains until the relative L2 error of the rise is within `tolerance`. The default promises 1e-4,
    and with the default parts goes on to 1e-6 on short linear runs.

    - `network(rngs)` returns an `nnx.Module` from a scaled point (depth, time) to shape (1,).
    - `optimiser` is an optax transformation, an `Optimiser`, or a list of those to run in turn.
    - `residuals` are further terms of the loss, such as `Measurements`.
    - `points` counts each layer's collocation points along depth and along time.
    - `windows` fixes the number of time windows, which are then of equal length.
    - `checkpoint` is a file that training is saved to, and resumed from if it exists.
    """

    tolerance: float | None = None
    seed: int = 0
    network: Network | None = None
    optimiser: Any = None
    weighting: Weighting | None = None
    sampler: Sampler | None = None
    residuals: Sequence[Extra] = ()
    points: tuple[int, int] | None = None
    windows: int | None = None
    callbacks: Sequence[Callback] = ()
    checkpoint: str | Path | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and 0 < self.tolerance < 1):
            raise InputError(f"tolerance must be a relative error between 0 and 1, not {self.tolerance!r}")
        check_parts(self.weighting, self.sampler, self.callbacks, self.residuals)
        if self.windows is not None:
            check_counts(windows=self.windows)
        if self.points is not None and not (np.shape(self.points) == (2,) and min(self.points) >= 2):
            raise InputError(f"points must be two counts of at least 2, (depth, time), not {self.points!r}")

    def solve(self, slab: Slab, times: Number | None = None, depths: Number | None = None) -> Solution:
        """Train, and raise `TrainingError` if the tolerance is missed."""
        run = self.train(slab)
        if run.failure:
            raise TrainingError(run.failure, run)
        return Solution(slab, run.field, "pinn", int(Status.OK), run.statistics, times, depths)

    def train(self, slab: Slab) -> Run:
        """Train, and return whatever came of it: the call for comparing variants."""
        if is_traced(slab):
            raise InputError("MSPINN trains on the host: under jit, vmap or grad, use Exact or FiniteVolume")
        tolerance = self.tolerance or TOLERANCE
        with training_scope(), ThreadPoolExecutor(1) as background:
            check(slab)
            slab = in_numpy(slab)
            probe = self.checkpoint and behaviour(next(self._attempts()).network, self.seed, 2)
            settings = slab, probe, replace(self, network=None, callbacks=(), checkpoint=None)
            session = Session(self.seed, self.callbacks, self.checkpoint, settings)
            sketch = outline(slab)
            count = len(plan_windows(slab, sketch.smoothness, 1.0))
            cheap = slab.is_linear and count <= SHORT and self.network is None and self.optimiser is None
            aim = self.tolerance or (AIM if cheap else TOLERANCE)
            # The reference compiles while the networks do.
            judge = background.submit(Judge.of, slab, max(48, 5 * count + 1), aim * sketch.rise / 50).result
            outcomes = []
            for attempt in self._attempts():
                outcomes.append(self._march(slab, sketch, attempt, judge, aim, session))
                error, goal = outcomes[-1].misfit.relative, tolerance if outcomes[1:] else aim
                hopeless = len(outcomes) > 1 and error > 300 * tolerance
                if outcomes[-1].failure or hopeless or error <= goal / (MARGIN if count <= SHORT else 1):
                    break
        misfit, field, failure = min(
            outcomes, key=lambda outcome: (bool(outcome.failure), outcome.misfit.relative)
        )
        if not (failure or misfit.relative <= tolerance):
            failure = (
                f"the PINN reached a relative error of {misfit.relative:.2g} (up to {misfit.worst:.2g} K), "
                f"which misses the tolerance of {tolerance:g}"
            )
        sizes = len(field.models), field.models[0].networks.size, session.steps, session.seconds
        return Run(field, misfit.relative, misfit.worst, judge().method, *sizes, session.history, failure)

    def fit_window(
        self, fit: FitProblem, wall: WallProblem, networks: Networks, error: Callable[[Model], float]
    ) -> Fit:
        """Train one time window. A subclass can pose it another way, and return a network for each layer."""
        return fit(wall, networks, error=error)

    def _attempts(self) -> Iterator[_Attempt]:
        """Ever dearer ways to train. Only the default parts have more than one."""
        if self.network is not None or self.optimiser is not None:
            stages = as_stages(GaussNewton() if self.optimiser is None else self.optimiser)
            # Sines need a least-squares fit: gradient descent gets nowhere with them.
            network = self.network or (Sines if isinstance(stages[0], LastLayer) else MLP)
            sines = getattr(network, "func", network) is Sines
            yield _Attempt(
                network,
                [LastLayer(), *stages] if sines and not self.optimiser else stages,
                (48, 16) if sines else (24, 16),
            )
            return
        # Weights and points that adapt to the residual need more than one fit to see it.
        fits = [LastLayer()] * (4 if self.weighting or self.sampler else 1)
        wide = partial(Sines, width=512, bandwidth=(30.0, 6.0))
        yield _Attempt(Sines, fits, (48, 16))
        yield _Attempt(wide, fits, (80, 18), parts=2)
        yield _Attempt(wide, [*fits, GaussNewton(steps=2, damping=1e-7)], (80, 18), parts=4)

    def _march(
        self,
        slab: Slab,
        sketch: Outline,
        attempt: _Attempt,
        judge: Callable[[], Judge],
        aim: float,
        session: Session,
    ) -> _Outcome:
        """Train window after window, each from the temperatures that the last one ended with."""
        windows = (
            equal_windows(slab, self.windows * attempt.parts)
            if self.windows
            else plan_windows(slab, sketch.smoothness, aim, attempt.parts)
        )
        networks = initialise(attempt.network, len(slab.solids), self.seed)
        recipe = Recipe(attempt.stages, self.weighting, self.sampler or Chebyshev())
        points = attempt.points if self.points is None else (int(self.points[0]), int(self.points[1]))
        previous, models, total = sketch.initial, [], NO_MISFIT
        for index, window in enumerate(windows):
            problem = pose(slab, sketch, window, previous, points, self.residuals)
            error = _Scorer(judge, window)
            fit = partial(session.fit, recipe=recipe, aim=aim / MARGIN, window=(index, len(windows)))
            model, _, failure = self.fit_window(fit, problem, networks, error)
            models.append(model)
            previous, total = partial(model.at_time, window.end), total.plus(error.misfit(model))
            if failure:
                break
        ends = np.array([window.end for window in windows[: len(models)]])
        return _Outcome(total, NetworkField(slab, ends, models), failure)


@dataclass
class _Scorer:
    """One window's relative error. It keeps the last score, which is mostly the final state's."""

    judge: Callable[[], Judge]
    window: Window
    _last: tuple[Any, Misfit] = (None, NO_MISFIT)

    def misfit(self, model: Model) -> Misfit:
        if self._last[0] is not model.networks.weights:
            self._last = model.networks.weights, self.judge().misfit(model.evaluate, *self.window[1:])
        return self._last[1]

    def __call__(self, model: Model) -> float:
        return self.misfit(model).relative
