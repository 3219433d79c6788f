"""The multi-subnet PINN as a `Solver`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thermojax.conduction.pytree import Number, check, is_traced
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution, Status
from thermojax.errors import InputError
from thermojax.pinn.checks import check_counts, check_parts
from thermojax.pinn.model import Network, Networks, PiecewiseModel, initialise, network_signature
from thermojax.pinn.networks import MLP, Sines
from thermojax.pinn.optimisers import GaussNewton, LastLayer, Optimiser, as_stages
from thermojax.pinn.samplers import Chebyshev, Sampler
from thermojax.pinn.slab.field import NetworkField, Run, fit_windows, temperatures
from thermojax.pinn.slab.formulation import SlabAnalysis, analyse, in_numpy
from thermojax.pinn.slab.reference import ErrorNorms, ReferenceSolution
from thermojax.pinn.slab.residuals import ExtraResidual, WallProblem
from thermojax.pinn.slab.transients import Subdomains
from thermojax.pinn.slab.windows import TimeWindow, equal_windows, plan_windows
from thermojax.pinn.training import (
    Callback,
    FitResult,
    TrainingError,
    TrainingSession,
    TrainingSetup,
    training_scope,
)
from thermojax.pinn.weighting import Weighting

if TYPE_CHECKING:
    from thermojax.conduction.body import Body
    from thermojax.pinn.bodies import BodyField

TOLERANCE = 1e-4  # the relative error that the default guarantees
TARGET = 1e-6  # the relative error that it aims for where that is cheap
SHORT = 16  # time windows: the most in a run that counts as cheap
MARGIN = 2  # for the error on another grid than the reference's
POINTS = 48, 16  # along depth and time, for the default network


# `TrainingSession.fit`, needing only a problem, its networks and `error=`.
FitProblem = Callable[..., FitResult]


class _Attempt(NamedTuple):
    network: Network
    stages: Sequence[Optimiser]
    points: tuple[int, int]
    parts: int = 1  # of each time window


class _AttemptResult(NamedTuple):
    errors: ErrorNorms
    field: NetworkField
    reference: ReferenceSolution
    failure: str

    @property
    def tolerance_met(self) -> float:
        """The smallest tolerance that both errors meet."""
        return float(np.maximum(self.errors.relative, self.reference.peak(self.errors)))


@dataclass(frozen=True)
class MSPINN:
    """The multi-subnet PINN: one network per layer, trained on the heat equation and all its conditions.

    The residuals are those of the heat equation and of the initial, boundary and interface conditions. By
    default each network is random sines whose output layer is fitted by least squares.

    Attributes:
        tolerance: The relative L2 error of the temperature rise to reach. The maximum error at any depth and
            time must also be within ten times this fraction of the largest temperature change. The default
            guarantees 1e-4, and with the default network and optimiser goes on to 1e-6 on short linear runs.
            For a body, it is the error in K at the points asked for, under 1 and by default 0.05.
        seed: Draws the initial weights and the collocation points.
        network: `network(rngs)` returns an `nnx.Module` from a scaled point (depth, time) to shape (1,).
        optimiser: An optax transformation, an optimiser such as `GaussNewton()`, or a list to run in turn.
        weighting: The rule for the loss weights, such as `NTK()`. By default all are 1.
        sampler: The source of collocation points, by default `Chebyshev()`.
        residuals: Further terms of the loss: `Measurements` and `Residual`s.
        points: The number of each layer's collocation points along depth and along time.
        windows: The number of time windows, which are then of equal length. By default they adapt.
        callbacks: Functions that get a `Progress` after each round.
        checkpoint: A file that training is saved to, and resumed from if it exists.
    """

    tolerance: float | None = None
    seed: int = 0
    network: Network | None = None
    optimiser: Any = None
    weighting: Weighting | None = None
    sampler: Sampler | None = None
    residuals: Sequence[ExtraResidual] = ()
    points: tuple[int, int] | None = None
    windows: int | None = None
    callbacks: Sequence[Callback] = ()
    checkpoint: str | Path | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and 0 < self.tolerance < 1):
            raise InputError(
                f"tolerance must be between 0 and 1 (relative, or in K for a body), not {self.tolerance!r}"
            )
        check_parts(self.weighting, self.sampler, self.callbacks, self.residuals)
        if self.windows is not None:
            check_counts(windows=self.windows)
        if self.points is not None and not (np.shape(self.points) == (2,) and min(self.points) >= 2):
            raise InputError(f"points must be two counts of at least 2, (depth, time), not {self.points!r}")

    def solve(self, slab: Slab, times: Number | None = None, depths: Number | None = None) -> Solution:
        """As `train`, but return a `Solution`, and raise `TrainingError` if the tolerance is missed."""
        run = self.train(slab, times, depths)
        if run.failure:
            raise TrainingError(run.failure, run)
        return Solution(slab, run.field, "pinn", int(Status.OK), run.statistics, times, depths)

    def solve_body(
        self,
        body: "Body",
        times: Number | None = None,
        points: Any = None,
        lines: Any = None,
        unchecked: Any = (),
    ) -> "BodyField":
        """As `FiniteElement.solve`, by `Subnetworks`. The tolerance is then in K, by default 0.05."""
        from thermojax.pinn.bodies import BodySolver
        from thermojax.pinn.weak.solver import Subnetworks

        if is_traced(body, times):
            raise InputError("MSPINN trains on the host: under jit, vmap or grad, use FiniteElement")
        for name, value in vars(self).items():
            if value not in (None, (), []) and name not in ("tolerance", "seed", "callbacks"):
                raise InputError(f"{name} is for a slab; for parts of your own on a shape, use pinn.train")
        networks = Subnetworks(seed=self.seed, callbacks=self.callbacks)
        return BodySolver(self.tolerance or 0.05, networks).solve(body, times, points, lines, unchecked)

    def train(self, slab: Slab, times: Number | None = None, depths: Number | None = None) -> Run:
        """Train, and return the result even if it misses the tolerance: the call for comparing variants.

        Args:
            slab: The wall.
            times: Further times at which the error is checked, in s.
            depths: Further depths at which the error is checked, in m.
        """
        if is_traced(slab, times, depths):
            raise InputError("MSPINN trains on the host: under jit, vmap or grad, use Exact or FiniteVolume")
        tolerance = self.tolerance or TOLERANCE
        with training_scope(), ThreadPoolExecutor(1) as background:
            check(slab)
            slab = in_numpy(slab)
            probe = self.checkpoint and network_signature(next(self._attempts()).network, self.seed, 2)
            settings = slab, probe, replace(self, network=None, callbacks=(), checkpoint=None)
            session, analysis = (
                TrainingSession(self.seed, self.callbacks, self.checkpoint, settings),
                analyse(slab),
            )
            whole = Subdomains.whole(analysis.slab)
            cut = len(analysis.subdomains(tolerance).layers) > len(whole.layers)
            short = not cut and len(analysis.windows(1.0, tolerance)) <= SHORT
            cheap = slab.is_linear and short and self.network is None and self.optimiser is None
            target = self.tolerance or (TARGET if cheap else TOLERANCE)
            count = max(48, 5 * len(plan_windows(slab, analysis.smoothness, 1.0)) + 1)
            kelvin = min(target * min(analysis.rise, 10 * analysis.transients.swing) / 50, 1e-3)
            outcomes, fraction = list[_AttemptResult](), tolerance
            for attempt in self._attempts():
                windows = probed = analysis.windows(target, fraction, attempt.parts)
                subdomains = whole if self.windows else analysis.subdomains(fraction)
                if self.windows:
                    windows = equal_windows(slab, self.windows * attempt.parts)
                    probed = probed + windows
                # The reference compiles while the networks do.
                reference = background.submit(
                    ReferenceSolution.of, slab, count, kelvin, probed, (times, depths)
                ).result
                outcomes.append(
                    last := self._fit(analysis, subdomains, windows, attempt, reference, target, session)
                )
                goal = (tolerance if outcomes[1:] else target) / (MARGIN if short else 1)
                if last.reference.peak(last.errors) > tolerance:
                    fraction /= 10
                elif last.errors.relative <= goal:
                    break
                stalled = outcomes[1:] and not last.tolerance_met <= min(
                    300 * tolerance, outcomes[-2].tolerance_met / 2
                )
                if last.failure or stalled:
                    break
        best = min(
            outcomes, key=lambda one: (bool(one.failure), one.tolerance_met > tolerance, one.errors.relative)
        )
        errors, field, failure = best.errors, best.field, best.failure
        if not failure and (missed := best.reference.failure(errors, tolerance)):
            failure = f"the {missed}"
        sizes = len(field.models), field.models[0].networks.size, session.steps, session.seconds
        return Run(
            field, errors.relative, errors.worst, best.reference.method, *sizes, session.history, failure
        )

    def fit_window(
        self, fit: FitProblem, wall: WallProblem, networks: Networks, error: Callable[[PiecewiseModel], float]
    ) -> FitResult:
        """Train one time window. A subclass can reformulate it, and return a network for each layer."""
        return fit(wall, networks, error=error)

    def _attempts(self) -> Iterator[_Attempt]:
        """The ways to train, cheapest first. Only the default network and optimiser have more than one."""
        if self.network is not None or self.optimiser is not None:
            stages = as_stages(GaussNewton() if self.optimiser is None else self.optimiser)
            # Sines need a least-squares fit: gradient descent gets nowhere with them.
            network = self.network or (Sines if isinstance(stages[0], LastLayer) else MLP)
            sines = getattr(network, "func", network) is Sines
            yield _Attempt(
                network,
                [LastLayer(), *stages] if sines and not self.optimiser else stages,
                # Gauss-Newton fits so closely that the error between too few times would show.
                POINTS if sines else (24, 24 if isinstance(stages[-1], GaussNewton) else 16),
            )
            return
        # Weights and points that adapt to the residual need more than one fit to see it.
        fits = [LastLayer()] * (4 if self.weighting or self.sampler else 1)
        wide = partial(Sines, width=512, bandwidth=(30.0, 6.0))
        yield _Attempt(Sines, fits, POINTS)
        yield _Attempt(wide, fits, (80, 18), parts=2)
        yield _Attempt(wide, [*fits, GaussNewton(steps=2, damping=1e-7)], (80, 18), parts=4)

    def _fit(
        self,
        analysis: SlabAnalysis,
        subdomains: Subdomains,
        windows: list[TimeWindow],
        attempt: _Attempt,
        reference: Callable[[], ReferenceSolution],
        target: float,
        session: TrainingSession,
    ) -> _AttemptResult:
        networks = initialise(attempt.network, len(subdomains.layers), self.seed)
        setup = TrainingSetup(attempt.stages, self.weighting, self.sampler or Chebyshev())
        points = attempt.points if self.points is None else (int(self.points[0]), int(self.points[1]))

        def error(window: TimeWindow, model: PiecewiseModel) -> float:
            """The relative L2 error or, if only the maximum error misses its tolerance, that one."""
            found = partial(temperatures, subdomains.slab, model), window.start, window.end
            relative = reference().relative_error(*found)
            if relative <= target / MARGIN and list(attempt.stages) != [LastLayer()]:
                peak = reference().peak(reference().errors(*found))
                return peak if peak > (self.tolerance or TOLERANCE) else relative
            return relative

        def fit(index: int, wall: WallProblem) -> FitResult:
            train = partial(session.fit, setup=setup, target=target / MARGIN, window=(index, len(windows)))
            return self.fit_window(train, wall, networks, partial(error, windows[index]))

        field, failure = fit_windows(analysis, subdomains, windows, points, fit, self.residuals)
        return _AttemptResult(field.errors(reference()), field, reference(), failure)
