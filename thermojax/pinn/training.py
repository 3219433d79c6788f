"""The training loop of every PINN, with its history, callbacks, divergence check and checkpoints."""

import importlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from thermojax.conduction.geometry.simplices import place
from thermojax.conduction.pytree import Number
from thermojax.devices import float64
from thermojax.errors import ComputationError, InputError
from thermojax.files import checkpoints
from thermojax.files.fingerprint import settings_fingerprint
from thermojax.pinn.checks import check_counts, check_parts
from thermojax.pinn.domain import pick, stack
from thermojax.pinn.model import Network, Networks, PiecewiseModel, initialise, network_signature
from thermojax.pinn.optimisers import Optimiser, as_stages
from thermojax.pinn.problem import Parameters, PinnLoss, Problem, loss_of, losses_of
from thermojax.pinn.samplers import Chebyshev, Sampler, collocate
from thermojax.pinn.weighting import Weighting
from thermojax.pinn.windows import Window


class TrainingSetup(NamedTuple):
    """How one problem is trained: the optimisers in turn, the loss weighting and the sampler."""

    stages: Sequence[Optimiser]
    weighting: Weighting | None
    sampler: Sampler


class Progress(NamedTuple):
    """What a callback gets after each round. By returning True it ends the time window's training.

    Attributes:
        window: The index of the time window, from 0.
        windows: The number of time windows.
        step: The number of optimiser steps so far, over all windows.
        seconds: The training time so far, in s.
        loss: The loss with every weight at 1, dimensionless.
        relative_error: The relative L2 error in this window, or NaN without a reference solution.
        model: The current networks on their subdomains.
        unknowns: The current values of the problem's unknowns.
    """

    window: int
    windows: int
    step: int
    seconds: float
    loss: float
    relative_error: float  # in this window; NaN without a reference solution
    model: Any  # a `PiecewiseModel`, or the field of `Subnetworks`
    unknowns: dict[str, Number]


Callback = Callable[[Progress], object]


KIND, VERSION = "thermojax pinn checkpoint", 1
OTHER_SETTINGS = "another problem or other settings; give a new path"
SAVE_EVERY = 10.0  # s
FORMULATION = 2  # increment when the same settings give other time windows or subdomains
DIVERGENCE = 1e12  # times the best loss so far, or times 1 if that is less
HISTORY = ("window", "step", "seconds", "loss", "relative_error")


class TrainingError(ComputationError):
    """Training diverged or missed its tolerance.

    Attributes:
        run: The best result that was reached, of the type that the call returns, or a `Run`. It may be None.
    """

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


class FitResult(NamedTuple):
    """One trained problem. If it diverged, `failure` says how, and the rest is its best state."""

    model: PiecewiseModel
    unknowns: dict[str, Number]
    failure: str = ""


class _LoopState(NamedTuple):
    """All that the next round depends on."""

    stage: int
    rounds: int
    parameters: Parameters
    positions: dict[str, Number]
    balance: dict[str, Number]
    best: Parameters
    best_loss: float
    optimiser: Any  # None between stages


@contextmanager
def training_scope() -> Iterator[None]:
    """Float64, outside any trace, with LAPACK on one thread.

    The factorisations are too small to gain from more, and on a busy machine they lose fifty-fold.
    """
    with float64(), jax.core.eval_context(), _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # whose LAPACK is the one that JAX calls
    return ThreadpoolController()


class TrainingSession:
    """Trains problems one after another, as time windows are. It needs `training_scope`.

    With a checkpoint `path`, it replays what that file holds and goes on from there. `settings` is all
    that the result depends on, so that another training's file is refused.
    """

    def __init__(
        self, seed: int, callbacks: Sequence[Callback], path: str | Path | None, settings: Any
    ) -> None:
        self.seed, self.callbacks, self.path = seed, callbacks, None if path is None else Path(path)
        self._fingerprint = settings_fingerprint(settings) if self.path else ""
        self._stored = _read_checkpoint(self.path, self._fingerprint) if self.path else {}
        self._rows = [tuple(row) for row in self._stored.get("history", [[]])[0]]
        self._finished: list[Parameters] = []
        self.has_trained = False  # as opposed to only replaying the checkpoint
        self._saved_at = time.perf_counter()
        self._began = self._saved_at - (self._rows[-1][2] if self._rows else 0)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def is_migrating(self) -> bool:
        """Whether the checkpoint is of another `FORMULATION`."""
        return bool(self._stored) and self._stored.get("formulation") != [FORMULATION]

    @property
    def steps(self) -> int:
        return int(self._rows[-1][1]) if self._rows else 0

    @property
    def history(self) -> dict[str, np.ndarray]:
        """One entry for each round."""
        columns = dict(zip(HISTORY, np.reshape(self._rows, (-1, len(HISTORY))).T, strict=True))
        return columns | {name: columns[name].astype(int) for name in ("window", "step")}

    def fit(
        self,
        problem: Problem,
        networks: Networks,
        setup: TrainingSetup,
        error: Callable[[PiecewiseModel], float] = lambda model: math.nan,
        target: float = 0.0,
        window: tuple[int, int] = (0, 1),
    ) -> FitResult:
        """Run all optimisers, or stop once `error`, or without one the RMS residual, is within `target`."""
        names = [term.name for term in problem.terms()]
        if len(set(names)) < len(names):
            raise InputError(f"each residual needs a name of its own, and these are {', '.join(names)}")
        objective = PinnLoss(problem, stack(problem.boxes()), networks, {}, dict.fromkeys(names, 1.0))
        parameters, failure = Parameters(networks.weights, problem.unknowns()), ""
        if self.is_migrating and not self._weights_match(objective, setup, window[0]):
            self._stored = {}
        if stored := self._stored.get(f"fit {len(self._finished)}"):
            parameters = _unflatten(parameters, stored)
        else:
            self.has_trained = True
            parameters, failure = self._train(objective, parameters, setup, error, target, window)
        if not failure:
            self._finished.append(parameters)
        if not failure and window[0] + 1 == window[1] and not stored:
            self._save(None)
        return FitResult(objective.model(parameters), parameters.unknowns, failure)

    def _weights_match(self, objective: PinnLoss, setup: TrainingSetup, window: int) -> bool:
        """Whether the next weights, stored under another `FORMULATION`, still have their recorded loss."""
        template = Parameters(objective.networks.weights, objective.problem.unknowns())
        finished, shapes = self._stored.get(f"fit {len(self._finished)}"), jax.tree.leaves(template)
        leaves = finished or self._stored.get("state", [])[2 : 2 + len(shapes)]
        if list(map(np.shape, leaves)) != list(map(np.shape, shapes)):
            return False
        runs = groupby(self._rows, key=lambda row: row[0] == window)
        recorded = [(min if finished else max)(row[3] for row in rows) for own, rows in runs if own]
        positions = collocate(objective, template, setup.sampler, self._random(0))
        loss = loss_of(objective.replace(positions=positions), _unflatten(template, leaves))
        return loss <= 10 * max(recorded, default=0) + 1e-18

    def _train(
        self,
        objective: PinnLoss,
        parameters: Parameters,
        setup: TrainingSetup,
        error: Callable[[PiecewiseModel], float],
        target: float,
        window: tuple[int, int],
    ) -> tuple[Parameters, str]:
        state = self._first_state(objective, parameters, setup)
        try:
            while state.stage < len(setup.stages):
                after, steps, loss = self._round(objective, state, setup)
                if not loss <= DIVERGENCE * max(state.best_loss, 1.0) or math.isinf(loss):
                    self._save(state)
                    name, cause = type(setup.stages[state.stage]).__name__, _cause(objective, after)
                    return state.best, f"{name} diverged by step {self.steps + steps}: {cause}"
                model = objective.model(after.parameters)
                found = error(model)
                row = (window[0], self.steps + steps, self.seconds, loss, found)
                if (abs(loss) ** 0.5 if math.isnan(found) else found) <= target:
                    after = after._replace(stage=len(setup.stages), best=after.parameters, optimiser=None)
                state = after
                self._rows.append(row)
                progress = Progress(row[0], window[1], *row[1:], model, state.parameters.unknowns)
                if True in [callback(progress) for callback in self.callbacks]:
                    break
                if time.perf_counter() - self._saved_at > SAVE_EVERY:
                    self._save(state)
        except BaseException:
            self._save(state)
            raise
        return state.best, ""

    def _first_state(self, objective: PinnLoss, parameters: Parameters, setup: TrainingSetup) -> _LoopState:
        positions = collocate(objective, parameters, setup.sampler, self._random(0))
        state = _LoopState(0, 0, parameters, positions, objective.balance, parameters, math.inf, None)
        if not (stored := self._stored.pop("state", None)):
            return state
        count = len(jax.tree.leaves(state))
        state = _unflatten(state, stored[:count])
        state = state._replace(
            stage=int(state.stage), rounds=int(state.rounds), best_loss=float(state.best_loss)
        )
        if rest := stored[count:]:
            fresh = setup.stages[state.stage].start(_at(objective, state), state.parameters)
            return state._replace(optimiser=_unflatten_optimiser(fresh, rest, len(parameters.weights[0])))
        return state

    def _round(
        self, plain: PinnLoss, state: _LoopState, setup: TrainingSetup
    ) -> tuple[_LoopState, int, float]:
        """The next state, the steps taken, and the loss with every term weighted alike."""
        stage, every = setup.stages[state.stage], setup.sampler.every
        if every and state.rounds and state.rounds % every == 0:
            random = self._random(state.rounds)
            state = state._replace(positions=collocate(plain, state.parameters, setup.sampler, random))
        if setup.weighting is not None:
            state = state._replace(balance=setup.weighting.update(_at(plain, state), state.parameters))
        objective = _at(plain, state)
        inner = stage.start(objective, state.parameters) if state.optimiser is None else state.optimiser
        parameters, inner, steps, loss, finished = stage.advance(objective, state.parameters, inner)
        parameters = jax.device_get(parameters)
        if setup.weighting is not None:
            loss = sum(losses_of(plain.replace(positions=state.positions), parameters).values())
        if loss <= state.best_loss:
            state = state._replace(best=parameters, best_loss=loss)
        state = state._replace(rounds=state.rounds + 1, parameters=parameters)
        return (
            state._replace(stage=state.stage + finished, optimiser=None if finished else inner),
            steps,
            loss,
        )

    def _random(self, rounds: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(self._finished), rounds])

    def _save(self, state: _LoopState | None) -> None:
        if self.path:
            fits = {f"fit {index}": parameters for index, parameters in enumerate(self._finished)}
            history = np.reshape(self._rows, (-1, len(HISTORY)))
            _write_checkpoint(
                self.path,
                self._fingerprint,
                fits | {"history": history, "state": state, "formulation": FORMULATION},
            )
            self._saved_at = time.perf_counter()


def _at(objective: PinnLoss, state: _LoopState) -> PinnLoss:
    return objective.replace(positions=state.positions, balance=state.balance)


def _cause(objective: PinnLoss, diverged: _LoopState) -> str:
    overflowed = not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(diverged.parameters))
    parameters = diverged.best if overflowed else diverged.parameters
    losses = losses_of(objective.replace(positions=diverged.positions), parameters)
    name = max(losses, key=lambda name: np.nan_to_num(losses[name], nan=math.inf))
    if not math.isfinite(losses[name]):
        return f"the residual '{name}' is not finite"
    if overflowed:
        return "the weights are not finite; try a smaller step, and check that every residual has a gradient"
    return f"the loss of the residual '{name}' grew to {losses[name]:.3g}; try a smaller step"


@dataclass(frozen=True)
class Trained:
    """The result of `train`. Called on points [point, axis], it gives the field there.

    Attributes:
        model: `model.evaluate(*coordinates)` gives each subdomain's field, window after window.
        unknowns: The fitted values of the problem's unknowns.
        history: The arrays `window`, `step`, `seconds`, `loss` and `relative_error`, one entry for each
            round.
        problem: The problem, with its unknowns at those values.
    """

    model: PiecewiseModel
    unknowns: dict[str, float]
    history: dict[str, np.ndarray]
    problem: Problem

    @property
    def steps(self) -> int:
        return int(self.history["step"].max(initial=0))

    @property
    def parameters(self) -> int:
        """The number of trainable weights in one time window."""
        return sum(weight[0].size for weight in self.model.networks.weights) * len(self.problem.boxes())

    def __call__(self, points: Any) -> np.ndarray:
        """An array [point], or with several outputs [point, output]."""
        points, axes = np.asarray(points, float), self.model.boxes.axes
        if points.shape[1:] != (len(axes),) or not points.size:
            raise InputError(f"points must be an array [point, {len(axes)}], not of shape {points.shape}")
        with float64():
            count = len(self.problem.boxes())
            window = np.searchsorted(axes[-1].high[:-count:count], points[:, -1])
            owners, values = window * count + self.problem.locate(points), []
        for owner in np.unique(owners):
            own = points[owners == owner]
            if not (inside := pick(self.model.boxes, owner).excess(own) < 1e-4).all():
                raise InputError(f"the point {place(own[inside.argmin()])} is outside what was trained")
            values.append(pick(self.model, np.array([owner])).evaluate(*own.T[:, None])[0])
        return np.concatenate(values)[np.argsort(np.argsort(owners, kind="stable"))]


def train(
    problem: Problem,
    network: Network,
    optimiser: Any,
    *,
    weighting: Weighting | None = None,
    sampler: Sampler | None = None,
    seed: int = 0,
    error: Callable[[PiecewiseModel], float] = lambda model: math.nan,
    tolerance: float = 0.0,
    callbacks: Sequence[Callback] = (),
    checkpoint: str | Path | None = None,
    windows: int = 1,
) -> Trained:
    """Train one network for each subdomain of any `Problem`, in any number of dimensions.

    Args:
        problem: The subdomains and residuals.
        network: `network(rngs)` returns an `nnx.Module` from a scaled point to shape (outputs,). If it has
            parameters called `inputs` and `outputs`, they get the problem's counts.
        optimiser: An optax transformation, an optimiser such as `GaussNewton()`, or a list to run in turn.
        weighting: The rule for the loss weights, such as `NTK()`. By default all are 1.
        sampler: The source of collocation points, by default `Chebyshev()`.
        seed: Draws the initial weights and the points.
        error: A function of the model, in the unit of `tolerance`. By default the root of the loss is used,
            which means nothing for an `Energy`.
        tolerance: Training stops once the error is within this.
        callbacks: Functions that get a `Progress` after each round.
        checkpoint: A file that training is saved to, and resumed from if it exists.
        windows: The number of equal parts of the last axis, time, that are trained one after another.

    Raises:
        TrainingError: If training diverges. Its `run` is the best state.
    """
    with training_scope():
        setup = TrainingSetup(as_stages(optimiser), weighting, sampler or Chebyshev())
        check_parts(weighting, sampler, callbacks)
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a pinn.Problem, not {type(problem).__name__}")
        check_counts(windows=windows, outputs=problem.outputs)
        boxes = problem.boxes()
        if len(set(map(jax.tree.structure, boxes))) != 1:
            raise InputError(
                "a problem needs boxes of one kind, with the same kinds of axes and one constraint"
            )
        sizes = len(boxes[0].axes), problem.outputs
        probe = checkpoint and network_signature(network, seed, *sizes)
        settings = (problem, probe, setup, seed, tolerance) + (windows,) * (windows > 1)
        session = TrainingSession(seed, callbacks, checkpoint, settings)
        model, models = PiecewiseModel(initialise(network, len(boxes), seed, *sizes), stack(boxes)), []
        for index in range(windows):
            part = Window.of(problem, index, windows, model) if windows > 1 else problem
            model, unknowns, failure = session.fit(
                part, model.networks, setup, error, tolerance, (index, windows)
            )
            models.append(model)
            if failure:
                break
        model = jax.tree.map(lambda *leaves: np.concatenate(leaves), *models)
        unknowns = {name: float(value) for name, value in unknowns.items()}
        trained = Trained(model, unknowns, session.history, problem.given(unknowns) if unknowns else problem)
    if failure:
        raise TrainingError(failure, trained)
    return trained


@dataclass(frozen=True)
class Recipe:
    """The arguments of `train` but for the problem, as a variant for `compare`.

    Attributes:
        network: `network(rngs)` returns an `nnx.Module`.
        optimiser: An optax transformation, an optimiser such as `GaussNewton()`, or a list to run in turn.
        weighting: The rule for the loss weights.
        sampler: The source of collocation points.
        seed: Draws the initial weights and the points.
        windows: The number of time windows.
        callbacks: Functions that get a `Progress` after each round.
    """

    network: Network
    optimiser: Any
    weighting: Weighting | None = None
    sampler: Sampler | None = None
    seed: int = 0
    windows: int = 1
    callbacks: Sequence[Callback] = ()

    def solve(self, problem: Problem) -> Trained:
        return train(problem, **vars(self))


def _write_checkpoint(path: Path, fingerprint: str, sections: dict[str, Any]) -> None:
    """Write the leaves of some named pytrees."""
    with checkpoints.create(path, KIND, VERSION, fingerprint) as file:
        for name, tree in sections.items():
            checkpoints.write_arrays(file.create_group(name), map(np.asarray, jax.tree.leaves(tree)))


def _read_checkpoint(path: Path, fingerprint: str) -> dict[str, list[np.ndarray]]:
    """The leaves that `_write_checkpoint` wrote, or none if there is no file yet."""
    if not path.exists():
        return {}
    with checkpoints.open_own(path, KIND, VERSION, fingerprint, OTHER_SETTINGS) as file:
        return {name: checkpoints.read_arrays(group) for name, group in file.items()}


def _unflatten(template: Any, leaves: list[np.ndarray]) -> Any:
    """A pytree like `template`, from loaded leaves."""
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _unflatten_optimiser(fresh: Any, leaves: list[np.ndarray], networks: int) -> Any:
    """`_unflatten` for an optimiser's state, which a file may hold stacked over the `networks`.

    A state that does not fit even when taken apart starts `fresh`.
    """
    shapes, parts = [np.shape(leaf) for leaf in jax.tree.leaves(fresh)], list[np.ndarray]()
    for leaf in leaves:
        wanted = shapes[min(len(parts), len(shapes) - 1)]
        axes = [i for i in range(leaf.ndim) if leaf.shape == (*wanted[:i], networks, *wanted[i:])]
        parts += list(np.moveaxis(leaf, axes[0], 0)) if axes else [leaf]
    return _unflatten(fresh, parts) if [part.shape for part in parts] == shapes else fresh
