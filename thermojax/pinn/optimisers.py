"""Optimisers: gradient descent through optax, and least-squares (Gauss-Newton) methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from thermojax import programs
from thermojax.conduction.compiling import compiled
from thermojax.conduction.pytree import Number
from thermojax.errors import InputError
from thermojax.pinn.checks import check_counts, has_method
from thermojax.pinn.least_squares import block_widths, factor, push_forward, solve_damped
from thermojax.pinn.networks import Polynomials, Sines
from thermojax.pinn.problem import Parameters, PinnLoss, loss_of


class Round(NamedTuple):
    """The outcome of one round: the steps that an optimiser takes between two returns to the host.

    Attributes:
        parameters: The new weights and unknowns.
        state: The optimiser's state, which its next round gets.
        steps: The number of steps taken.
        loss: The loss at the new parameters, dimensionless.
        finished: Whether this optimiser is done.
    """

    parameters: Parameters
    state: Any
    steps: int
    loss: float
    finished: bool


class Optimiser(Protocol):
    def start(self, objective: PinnLoss, parameters: Parameters) -> Any:
        """The first state: any pytree of arrays and numbers."""

    def advance(self, objective: PinnLoss, parameters: Parameters, state: Any) -> Round:
        """Take one round: as many steps as are worth a return to the host."""


@dataclass(frozen=True)
class Descent:
    """Gradient descent with any optax transformation.

    Attributes:
        transformation: The optax optimiser. It sees each network's own arrays, kernels as matrices and biases
            as vectors, as Muon needs.
        steps: The total number of steps.
        per_round: The number of steps in one compiled loop, between two callbacks.
    """

    transformation: Any
    steps: int = 10_000
    per_round: int = 200

    def __post_init__(self) -> None:
        check_counts(steps=self.steps, per_round=self.per_round)

    def start(self, objective: PinnLoss, parameters: Parameters) -> Any:
        # Through the host, so that no leaf is weakly typed and the second round needs no compilation.
        return {"steps": 0, "optax": jax.device_get(self.transformation.init(_unstacked(parameters)))}

    def advance(self, objective: PinnLoss, parameters: Parameters, state: Any) -> Round:
        steps = min(self.per_round, self.steps - int(state["steps"]))
        parameters, inner = _descend(self.transformation, objective, parameters, state["optax"], steps)
        state = {"steps": int(state["steps"]) + steps, "optax": inner}
        return Round(parameters, state, steps, loss_of(objective, parameters), state["steps"] >= self.steps)


def lbfgs(steps: int = 5_000, memory: int = 50) -> Descent:
    """L-BFGS with a line search, from optax.

    Args:
        steps: The total number of steps.
        memory: The number of past updates that approximate the inverse Hessian.
    """
    return Descent(_lbfgs(memory), steps, per_round=100)


_lbfgs = cache(lambda memory: optax.lbfgs(memory_size=memory))


def as_stages(optimiser: Any) -> list[Optimiser]:
    """An `Optimiser`, an optax transformation, or a list of those to be run in turn."""
    if isinstance(optimiser, optax.GradientTransformation):
        return [Descent(optimiser)]
    if has_method(optimiser, "advance"):
        return [optimiser]
    if isinstance(optimiser, Sequence) and not isinstance(optimiser, str) and optimiser:
        return [stage for item in optimiser for stage in as_stages(item)]
    raise InputError(
        f"optimiser must be an optax transformation, one such as GaussNewton(), or a list, not {optimiser!r}"
    )


def _unstacked(parameters: Parameters) -> Parameters:
    return parameters._replace(weights=[list(stacked) for stacked in parameters.weights])


def _stacked(parameters: Parameters) -> Parameters:
    return parameters._replace(weights=[jnp.stack(arrays) for arrays in parameters.weights])


@partial(programs.jit, static_argnums=(0,))
def _descend(
    transformation: Any, objective: PinnLoss, parameters: Parameters, state: Any, steps: int
) -> tuple[Parameters, Any]:
    update = optax.with_extra_args_support(transformation).update
    # A line search leaves the next value and gradient in its state. They are stale after a change of
    # points or weights, and an infinite value marks them so.
    searches = all(optax.tree.get(state, name) is not None for name in ("value", "grad"))
    if searches:
        state = optax.tree.set(state, value=jnp.full((), jnp.inf))

    def loss(parameters: Parameters) -> jax.Array:
        return objective.loss(_stacked(parameters))

    def step(_: int, carry: tuple[Parameters, Any]) -> tuple[Parameters, Any]:
        parameters, state = carry
        if searches:
            value, gradient = optax.value_and_grad_from_state(loss)(parameters, state=state)
        else:
            value, gradient = jax.value_and_grad(loss)(parameters)
        change, state = update(gradient, state, parameters, value=value, grad=gradient, value_fn=loss)
        return optax.apply_updates(parameters, change), state

    parameters, state = jax.lax.fori_loop(0, steps, step, (_unstacked(parameters), state))
    return _stacked(parameters), state


FLOOR = 1e-11  # the least damping, as a singular value: below it, float64 resolves nothing
CORRECTIONS = 16  # the most for one step
ENOUGH = 0.85  # of the predicted decrease, at which a step needs no more corrections
HALVINGS = 8
FROZEN = 1e30  # a damping under which nothing moves


@dataclass(frozen=True)
class LastLayer:
    """Fit the output layers by least squares: one solve for linear residuals, otherwise Newton's method.

    The output layer is the `nnx.Linear` with one output. A network that has none is left as it is.

    Attributes:
        steps: The largest number of Newton steps.
        damping: The Tikhonov regularisation, as a singular value of the Jacobian.
    """

    steps: int = 12
    damping: float = FLOOR

    def start(self, objective: PinnLoss, parameters: Parameters) -> Any:
        return 0

    def advance(self, objective: PinnLoss, parameters: Parameters, state: Any) -> Round:
        if not any(objective.networks.architecture.is_output):
            return Round(parameters, state, 0, loss_of(objective, parameters), finished=True)
        for step in range(1, self.steps + 1):
            moved, before, predicted = jax.device_get(
                _fit_outputs(objective, parameters, self.damping, FROZEN)
            )
            if _is_affine(objective):
                return Round(moved, state, step, float(predicted), finished=True)
            after = loss_of(objective, moved)
            for _ in range(HALVINGS):
                if after <= before:
                    break
                moved = jax.tree.map(lambda old, new: (old + new) / 2, parameters, moved)
                after = loss_of(objective, moved)
            else:
                return Round(parameters, state, step, float(before), finished=True)
            parameters = moved
            if not after > 1.5 * predicted:
                break
        return Round(parameters, state, step, after, finished=True)


@dataclass(frozen=True)
class VariableProjection:
    """Gauss-Newton on a problem's unknowns, with the output layers fitted anew after every step.

    Attributes:
        steps: The largest number of steps.
        stride: The largest change of an unknown in one step, in its scaled unit.
        settled: It ends when no unknown changes by more than this, in the same unit.
    """

    steps: int = 40
    stride: float = 0.7
    settled: float = 1e-4

    def start(self, objective: PinnLoss, parameters: Parameters) -> Any:
        return {"steps": 0, "loss": np.inf}

    def advance(self, objective: PinnLoss, parameters: Parameters, state: Any) -> Round:
        steps, loss, length = int(state["steps"]), float(state["loss"]), np.inf
        if not steps:
            parameters, _, _, loss, _ = LastLayer().advance(objective, parameters, None)
        else:
            moved, *_ = jax.device_get(_fit_outputs(objective, parameters, FLOOR, 1e-3 * loss**0.5))
            change = {name: moved.unknowns[name] - value for name, value in parameters.unknowns.items()}
            full = max(map(abs, change.values()))
            length = min(full, self.stride)
            while length > self.settled:
                unknowns = {name: parameters.unknowns[name] + change[name] * length / full for name in change}
                trial = LastLayer().advance(objective, parameters._replace(unknowns=unknowns), None)
                if trial.loss < loss:
                    parameters, loss = trial.parameters, trial.loss
                    break
                length /= 4
        finished = not length > self.settled or steps >= self.steps
        return Round(parameters, {"steps": steps + 1, "loss": loss}, 1, loss, finished)


@dataclass(frozen=True)
class GaussNewton:
    """Levenberg-Marquardt on every weight.

    Each step is corrected for the curvature of the residuals by reusing its factorisation: geodesic
    acceleration (Transtrum and Sethna, 2012), repeated with Anderson mixing until the loss falls as
    predicted. With many more weights than residuals, the step is solved in the space of the residuals, at a
    cost linear in the weights.

    Attributes:
        steps: The largest number of steps.
        damping: The initial damping, as a singular value of the Jacobian. It adapts after each step.
    """

    steps: int = 1000
    damping: float = 0.1

    def start(self, objective: PinnLoss, parameters: Parameters) -> Any:
        return {"steps": 0, "damping": self.damping}

    def advance(self, objective: PinnLoss, parameters: Parameters, state: Any) -> Round:
        damping, steps = float(state["damping"]), int(state["steps"]) + 1
        moved, *figures = _geodesic_step(objective, parameters, damping)
        before, after, corrections = map(float, figures)
        if after < before:
            # The damping settles where a step takes most of the corrections allowed.
            damping *= 2 ** (1.2 * corrections / CORRECTIONS - 1)
        else:
            moved, after, damping = parameters, before, damping * 2
        state = {"steps": steps, "damping": max(damping, FLOOR)}
        return Round(moved, state, 1, after, finished=steps >= self.steps or damping > 1e6)


def _is_affine(objective: PinnLoss) -> bool:
    """Whether the residuals are known to equal their linearisation, which saves compiling the loss.

    A user's network may be nonlinear in its output layer, and a user's problem may only claim to be linear.
    """
    problem, network = objective.problem, objective.networks.architecture.kind
    return (
        problem.is_linear
        and type(problem).__module__.startswith("thermojax.")
        and network in (Sines, Polynomials)
    )


@compiled(shared=True)
def _fit_outputs(
    objective: PinnLoss, parameters: Parameters, damping: float, on_unknowns: float
) -> tuple[Any, ...]:
    """The parameters after one step, the loss before it, and that of the linearised residuals after it."""
    free = objective.networks.architecture.is_output
    rows = objective.linearise(parameters, free)
    diagonals = [jnp.full(width, damping) for width in block_widths(rows)]
    if parameters.unknowns:
        diagonals[-1] = jnp.full_like(diagonals[-1], on_unknowns)
    step = factor(rows, diagonals).step()
    before = [part.values for part in rows]
    after = jax.tree.map(jnp.add, before, push_forward(rows, step))
    return _moved(parameters, free, step), _squares(before), _squares(after)


@compiled(shared=True)
def _geodesic_step(objective: PinnLoss, parameters: Parameters, damping: float) -> tuple[Any, ...]:
    """All parameters after one step, the loss before and after it, and the number of its corrections."""
    free = (True,) * len(parameters.weights)
    rows = objective.linearise(parameters, free)
    solution, before = solve_damped(rows, damping), _squares([part.values for part in rows])
    first, unravel = ravel_pytree(solution.step)
    goal = before - ENOUGH * (before - solution.minimum)

    def correct(search: _Search) -> _Search:
        count, step = search.count, search.step
        residuals = objective.residuals(_moved(parameters, free, unravel(step)))
        values = [r.ravel() for name, term in residuals.items() for r in objective.weigh(name, term)]
        loss, (image, _) = _squares(values), ravel_pytree(solution.correct(unravel(step), values))
        images, changes = search.images.at[count].set(image), search.changes.at[count].set(image - step)
        return _Search(
            count + 1,
            _anderson(images, changes, count),
            images,
            changes,
            jnp.where(loss < search.least, step, search.best),
            jnp.fmin(loss, search.least),
            (count < CORRECTIONS) & (loss + damping**2 * step @ step > goal),
        )

    history = jnp.zeros((CORRECTIONS + 1, len(first)))
    search = _Search(0, first, history, history, first, jnp.inf, True)
    search = jax.lax.while_loop(lambda search: search.goes_on, correct, search)
    return _moved(parameters, free, unravel(search.best)), before, search.least, search.count - 1


class _Search(NamedTuple):
    """The fixed-point iteration that corrects one step."""

    count: Number
    step: jax.Array  # the next to try
    images: jax.Array  # [trial, weight]: each step that was tried, corrected
    changes: jax.Array  # by how much
    best: jax.Array
    least: Number  # its loss
    goes_on: Number


def _anderson(images: jax.Array, changes: jax.Array, last: Number) -> jax.Array:
    """The affine combination of the images up to `last` whose changes combine to the least norm."""
    earlier = jnp.arange(len(images)) < last
    differences = earlier[:, None] * (changes[last] - changes)
    gram = differences @ differences.T
    ridge = jnp.where(gram.diagonal() > 0, 1e-13 * gram.diagonal(), 1)
    mixing = jnp.linalg.solve(gram + jnp.diag(ridge), differences @ changes[last])
    return images[last] + mixing @ (images - images[last])


def _squares(values: list[jax.Array]) -> jax.Array:
    return (jnp.concatenate(values) ** 2).sum()


def _moved(parameters: Parameters, free: tuple[bool, ...], steps: list[jax.Array]) -> Parameters:
    """Add steps in the column order of `PinnLoss.linearise`."""
    weights, start = list(parameters.weights), 0
    stacked = jnp.stack(steps[: len(weights[0])])
    for index in np.flatnonzero(free):
        size = weights[index][0].size
        weights[index] = weights[index] + stacked[:, start : start + size].reshape(weights[index].shape)
        start += size
    unknowns = {
        name: value + steps[-1][i] for i, (name, value) in enumerate(sorted(parameters.unknowns.items()))
    }
    return Parameters(weights, unknowns)
