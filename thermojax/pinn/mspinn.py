"""The multi-subnet PINN as a `Solver`."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.pytree import Number, is_traced
from thermojax.conduction.slab import Profile, Settled, Slab
from thermojax.conduction.solution import Solution, Status
from thermojax.errors import ComputationError, InputError
from thermojax.pinn.core.model import Model, Network, initialise
from thermojax.pinn.core.training import Optimiser, train
from thermojax.pinn.gauss_newton import GaussNewton, LastLayer
from thermojax.pinn.judge import NO_MISFIT, Judge, Misfit, reference_solution
from thermojax.pinn.networks import Sines
from thermojax.pinn.samplers import Chebyshev
from thermojax.pinn.slab.field import NetworkField
from thermojax.pinn.slab.posing import Outline, Snapshot, outline, pose
from thermojax.pinn.slab.windows import Window, plan_windows

TOLERANCE = 1e-4  # what the default promises
AIM = 1e-6  # what it tries for where that is cheap


class Progress(NamedTuple):
    """What a callback is told after each round of steps."""

    window: int
    windows: int
    step: int
    seconds: float
    loss: float
    relative_error: float  # of this window; NaN if it holds none of the judged times


class _Attempt(NamedTuple):
    network: Network
    stages: Sequence[Optimiser]
    resolution: tuple[int, int]
    parts: int


@dataclass(frozen=True)
class MSPINN:
    """One network per layer, trained on the residuals of the heat equation, the faces and the interfaces.

    It trains until the relative L2 error of the rise is within `tolerance`, and raises if it cannot. The
    default promises 1e-4, and goes on to 1e-6 on short linear runs.
    """

    tolerance: float | None = None
    seed: int = 0
    callbacks: Sequence[Callable[[Progress], object]] = ()

    def __post_init__(self) -> None:
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise InputError(f"tolerance must be a relative error between 0 and 1, not {self.tolerance}")

    def solve(self, slab: Slab, times: Number | None, depths: Number | None) -> Solution:
        if is_traced(slab):
            raise InputError("MSPINN trains on the host: under jit, vmap or grad, use Exact or FiniteVolume")
        tolerance = self.tolerance or TOLERANCE
        with jax.enable_x64(), jax.core.eval_context():
            log = _Log(self.callbacks)
            initial = _initial(slab)
            run = outline(slab, initial)
            count = len(plan_windows(slab, run.smoothness, 1.0))
            aim = self.tolerance or (AIM if slab.is_linear and count <= 16 else TOLERANCE)
            judge = Judge.of(slab, max(48, 5 * count + 1), min(1e-3, aim * run.rise / 50))
            results = []
            for attempt in _attempts():
                windows = plan_windows(slab, run.smoothness, aim, attempt.parts)
                models, misfit = self._march(slab, run, initial, windows, attempt, judge, aim, log)
                results.append((misfit, windows, models))
                if misfit.relative <= (aim / 2 if attempt.parts == 1 else tolerance):
                    break
        misfit, windows, models = min(results, key=lambda result: result[0].relative)
        if not misfit.relative <= tolerance:
            raise ComputationError(
                f"the PINN reached a relative error of {misfit.relative:.2g} (worst {misfit.worst:.2g} K), "
                f"which misses the tolerance of {tolerance:g}"
            )
        statistics = {
            "relative_error": misfit.relative,
            "max_error": float(misfit.worst),
            "reference": judge.method,
            "windows": len(windows),
            "parameters": models[0].networks.size,
            "steps": log.steps,
            "seconds": time.perf_counter() - log.began,
            "history": {
                name: np.array(column) for name, *column in zip(Progress._fields, *log.rounds, strict=True)
            },
        }
        field = NetworkField(slab, np.array([window.end for window in windows]), models)
        return Solution(slab, field, "pinn", int(Status.OK), statistics, times, depths)

    def _march(self, slab, run, previous, windows, attempt, judge, aim, log):
        networks = initialise(attempt.network, len(slab.solids), self.seed)
        random = np.random.default_rng(self.seed)
        models, total, latest = [], NO_MISFIT, NO_MISFIT
        for index, window in enumerate(windows):

            def watch(model: Model, steps: int, loss: float) -> bool:
                nonlocal latest
                latest = judge.misfit(model, window.start, window.end)
                log.record(index, len(windows), steps, loss, latest.relative)
                return (latest.relative if latest.times else loss**0.5) <= aim / 10

            problem = pose(slab, run, window, previous, attempt.resolution)
            models.append(train(problem, networks, attempt.stages, Chebyshev(), random, watch))
            previous, total = lambda x, m=models[-1], t=window.end: m.evaluate(x, t), total.plus(latest)
        return models, total


def _attempts() -> Iterator[_Attempt]:
    yield _Attempt(Sines, [LastLayer()], (48, 16), 1)
    wide = partial(Sines, width=512, bandwidth=(30.0, 6.0))
    yield _Attempt(wide, [LastLayer()], (80, 18), 2)


@dataclass
class _Log:
    callbacks: Sequence[Callable[[Progress], object]]
    began: float = field(default_factory=time.perf_counter)
    steps: int = 0
    rounds: list[Progress] = field(default_factory=list)

    def record(self, window: int, windows: int, steps: int, loss: float, error: float) -> None:
        self.steps += steps
        self.rounds.append(
            Progress(window, windows, self.steps, time.perf_counter() - self.began, loss, error)
        )
        for callback in self.callbacks:
            callback(self.rounds[-1])


def _initial(slab: Slab) -> Snapshot:
    start = slab.initial_temperature
    if isinstance(start, Profile):
        return lambda x: np.interp(x, start.depths, start.temperatures)
    if not isinstance(start, Settled):
        return lambda x: np.full(x.shape, start)
    field = reference_solution(slab, None, None).field
    return lambda x: np.asarray(field.temperature(x.ravel(), np.array([slab.begin]))).reshape(x.shape)
