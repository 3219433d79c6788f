"""The training loop, and the protocols of the parts that it calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from thermojax.pinn.core.model import Model, Networks
from thermojax.pinn.core.objective import Objective, Parameters
from thermojax.pinn.core.problem import Points, Problem


class Round(NamedTuple):
    """The outcome of some steps of an optimiser."""

    parameters: Parameters
    state: Any
    steps: int
    loss: float
    finished: bool


class Optimiser(Protocol):
    def start(self, objective: Objective, parameters: Parameters) -> Any:
        """The first state: any pytree of arrays and numbers."""

    def advance(self, objective: Objective, parameters: Parameters, state: Any) -> Round:
        """Take as many steps as are worth one return to the host."""


class Sampler(Protocol):
    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        """prod(shape) points in the unit cube, as an array [point, len(shape)]."""


_loss = jax.jit(Objective.loss)


def loss_of(objective: Objective, parameters: Parameters) -> float:
    return float(_loss(objective, parameters))


def collocate(problem: Problem, sampler: Sampler, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Points for every term that has a region, as `Objective.shares`."""
    boxes, shares = problem.boxes(), {}
    for term in problem.terms():
        if isinstance(term.where, Points):
            continue
        unit = sampler.draw(tuple(count for count in term.where if not isinstance(count, str)), random)
        members = []
        for first, *_ in term.owners:
            free = iter(unit.T)
            columns = [
                np.full(len(unit), float(entry == "high"))
                if isinstance(entry, str)
                else axis.place(next(free))
                for axis, entry in zip(boxes[first].axes, term.where, strict=True)
            ]
            members.append(np.stack(columns, -1))
        shares[term.name] = np.stack(members)
    return shares


def train(
    problem: Problem,
    networks: Networks,
    stages: Sequence[Optimiser],
    sampler: Sampler,
    random: np.random.Generator,
    watch: Callable[[Model, int, float], bool],
) -> Model:
    """Run each stage to its end, or until `watch(model, steps just taken, loss)` says to stop."""
    balance = {term.name: 1.0 for term in problem.terms()}
    objective = Objective(problem, networks, collocate(problem, sampler, random), balance)
    parameters = Parameters(networks.weights, problem.unknowns())
    for stage in stages:
        state, finished = stage.start(objective, parameters), False
        while not finished:
            parameters, state, steps, loss, finished = stage.advance(objective, parameters, state)
            parameters = jax.device_get(parameters)
            if watch(objective.model(parameters), steps, loss):
                return objective.model(parameters)
    return objective.model(parameters)
