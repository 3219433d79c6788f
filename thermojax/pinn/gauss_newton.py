"""The second-order trainer."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.pinn.core.least_squares import solve_blocks
from thermojax.pinn.core.objective import Objective, Parameters
from thermojax.pinn.core.training import Round, loss_of

FLOOR = 1e-11  # the least damping, as a singular value: below it, float64 resolves nothing


@dataclass(frozen=True)
class LastLayer:
    """Fit the output layers by least squares: one solve for a linear problem, Newton's method otherwise.

    The output layer is the `nnx.Linear` with one output. A network that has none is left as it is.
    """

    steps: int = 12
    damping: float = FLOOR

    def start(self, objective: Objective, parameters: Parameters) -> Any:
        return {"steps": 0}

    def advance(self, objective: Objective, parameters: Parameters, state: Any) -> Round:
        free = objective.networks.architecture.is_output
        if not any(free):
            return Round(parameters, state, 0, loss_of(objective, parameters), finished=True)
        moved, before, predicted = _step(objective, parameters, free, self.damping, self.damping)
        steps = state["steps"] + 1
        if objective.problem.is_linear:
            return Round(moved, state, 1, float(predicted), finished=True)
        for _ in range(8):
            if (after := loss_of(objective, moved)) <= float(before):
                settled = after <= 2 * float(predicted)
                return Round(moved, {"steps": steps}, 1, after, finished=settled or steps >= self.steps)
            moved = jax.tree.map(lambda old, new: (np.asarray(old) + np.asarray(new)) / 2, parameters, moved)
        return Round(parameters, state, 1, float(before), finished=True)


@dataclass(frozen=True)
class GaussNewton:
    """Levenberg-Marquardt on every weight, for at most `steps` steps."""

    steps: int = 300

    def start(self, objective: Objective, parameters: Parameters) -> Any:
        return {"steps": 0, "damping": 0.1}

    def advance(self, objective: Objective, parameters: Parameters, state: Any) -> Round:
        free = (True,) * len(parameters.weights)
        damping, steps = float(state["damping"]), int(state["steps"]) + 1
        moved, before, predicted = _step(objective, parameters, free, damping, damping)
        after, before = loss_of(objective, moved), float(before)
        gain = (before - after) / max(before - float(predicted), 1e-300)
        if gain > 0:
            damping *= max(1 / 3, 1 - (2 * min(gain, 1) - 1) ** 3) ** 0.5
        else:
            moved, after, damping = parameters, before, damping * 2
        state = {"steps": steps, "damping": max(damping, FLOOR)}
        return Round(moved, state, 1, after, finished=steps >= self.steps or damping > 1e8)


@partial(jax.jit, static_argnums=2)
def _step(
    objective: Objective,
    parameters: Parameters,
    free: tuple[bool, ...],
    damping: float,
    output_damping: float,
) -> tuple[Parameters, jax.Array, jax.Array]:
    """The parameters after one damped step, the loss before it, and the linear model's loss after it."""
    rows = objective.linearise(parameters, free)
    chosen = [index for index, keep in enumerate(free) if keep]
    sizes = [parameters.weights[index][0].size for index in chosen]
    is_output = np.repeat([objective.networks.architecture.is_output[index] for index in chosen], sizes)
    count = len(parameters.weights[0])
    diagonals = [jnp.where(is_output, output_damping, damping)] * count
    diagonals += [jnp.full(len(parameters.unknowns), output_damping)] * bool(parameters.unknowns)
    steps, predicted = solve_blocks(rows, diagonals)

    weights, unknowns = list(parameters.weights), dict(parameters.unknowns)
    for index, change in zip(
        chosen, jnp.split(jnp.stack(steps[:count]), np.cumsum(sizes)[:-1], 1), strict=True
    ):
        weights[index] = weights[index] + change.reshape(weights[index].shape)
    for index, name in enumerate(sorted(unknowns)):
        unknowns[name] = unknowns[name] + steps[-1][index]
    return (
        Parameters(weights, unknowns),
        sum(((part.values**2).sum() for part in rows), jnp.zeros(())),
        predicted,
    )
