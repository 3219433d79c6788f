"""Loss weighting: how much each residual counts in the loss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from thermojax import programs
from thermojax.conduction.pytree import Number, as_float, between, enforce, non_negative
from thermojax.errors import InputError
from thermojax.pinn.checks import check_counts
from thermojax.pinn.domain import pick
from thermojax.pinn.problem import Parameters, PinnLoss, Points, Term


class Weighting(Protocol):
    def update(self, objective: PinnLoss, parameters: Parameters) -> dict[str, Number]:
        """The next `objective.balance`, asked for before each round."""


ROUNDING = 1e-12  # of the total: a term this small is met by construction, as a pinned start is


@dataclass(frozen=True, init=False)
class Fixed:
    """Constant loss weights by the terms' names, as in `Fixed(interface=10)`.

    Args:
        weights: Dimensionless and not negative. A term that is not named has weight 1.
    """

    weights: dict[str, float]

    def __init__(self, /, **weights: float) -> None:
        object.__setattr__(self, "weights", {name: as_float(value, name) for name, value in weights.items()})
        enforce(non_negative(name, value) for name, value in self.weights.items())

    def update(self, objective: PinnLoss, parameters: Parameters) -> dict[str, Number]:
        ones = _unweighted(objective).balance
        if unknown := [name for name in self.weights if name not in ones]:
            raise InputError(f"no residual is called {', '.join(unknown)}: there are {', '.join(ones)}")
        return ones | self.weights


@dataclass(frozen=True)
class _AdaptiveWeighting:
    """Moves each weight towards Σ sizes / its own size, as a moving average."""

    memory: float = 0.9
    limit: float = 1e3

    def __post_init__(self) -> None:
        enforce([between("memory", self.memory, 0, 1), between("limit", self.limit, 1, np.inf)])

    def sizes(self, objective: PinnLoss, parameters: Parameters) -> dict[str, jax.Array]:
        raise NotImplementedError

    def update(self, objective: PinnLoss, parameters: Parameters) -> dict[str, Number]:
        sizes = {name: float(size) for name, size in self.sizes(_unweighted(objective), parameters).items()}
        total, balance = sum(sizes.values()), {name: float(old) for name, old in objective.balance.items()}
        for name, size in sizes.items():
            if size > ROUNDING * total:
                balance[name] += (1 - self.memory) * (min(total / size, self.limit) - balance[name])
        return balance


class GradientNorm(_AdaptiveWeighting):
    """Weights that give every term's gradient the same norm (Wang, Sankaran, Wang and Perdikaris, 2023).

    Attributes:
        memory: The fraction of the old weight that is kept at each round, from 0 to 1.
        limit: The largest weight, at least 1.
    """

    def sizes(self, objective: PinnLoss, parameters: Parameters) -> dict[str, jax.Array]:
        return _gradient_norms(objective, parameters)


class NTK(_AdaptiveWeighting):
    """Weights that give every term's neural tangent kernel the same trace (Wang, Yu and Perdikaris, 2022).

    Like the loss, a trace is averaged over the points and summed over the members.

    Attributes:
        memory: The fraction of the old weight that is kept at each round, from 0 to 1.
        limit: The largest weight, at least 1.
    """

    def sizes(self, objective: PinnLoss, parameters: Parameters) -> dict[str, jax.Array]:
        return _kernel_traces(objective, parameters)


@dataclass(frozen=True)
class Causal:
    """Causal training: later times count once earlier ones are solved (Wang, Sankaran and Perdikaris, 2024).

    Attributes:
        epsilon: The causality parameter. A slice's weight is exp(-epsilon × the losses of earlier slices).
        slices: The number of equal slices of time, the last axis.
    """

    epsilon: float = 10.0
    slices: int = 16

    def __post_init__(self) -> None:
        check_counts(slices=self.slices)
        enforce([non_negative("epsilon", self.epsilon)])

    def update(self, objective: PinnLoss, parameters: Parameters) -> dict[str, Number]:
        return jax.device_get(_causal(_unweighted(objective), parameters, self.epsilon, self.slices))


def _unweighted(objective: PinnLoss) -> PinnLoss:
    return objective.replace(balance=dict.fromkeys(objective.balance, 1.0))


def _sum_of_squares(tree: Any) -> jax.Array:
    return sum(((leaf**2).sum() for leaf in jax.tree.leaves(tree)), jnp.zeros(()))


@programs.jit
def _gradient_norms(objective: PinnLoss, parameters: Parameters) -> dict[str, jax.Array]:
    # One backward pass for each term alone: a Jacobian of all the losses would take each through them all.
    def norm(term: Term) -> jax.Array:
        return jnp.sqrt(_sum_of_squares(jax.grad(partial(objective.term_loss, term))(parameters)))

    return {term.name: norm(term) for term in objective.problem.terms()}


@programs.jit
def _kernel_traces(objective: PinnLoss, parameters: Parameters) -> dict[str, jax.Array]:
    def diagonal(residual: Callable) -> Callable:
        return lambda local: _sum_of_squares(jax.jacrev(residual)(local))

    terms = objective.problem.terms()
    return {term.name: objective.at_sites(term, parameters, diagonal).mean(axis=1).sum() for term in terms}


@partial(programs.jit, static_argnums=(3,))
def _causal(objective: PinnLoss, parameters: Parameters, epsilon: float, slices: int) -> dict[str, jax.Array]:
    time, residuals = objective.model(parameters).boxes.axes[-1], objective.residuals(parameters)
    first, last = time.low.min(), time.high.max()
    totals = jax.vmap(partial(jax.ops.segment_sum, num_segments=slices))
    losses, indices = jnp.zeros(slices), {}
    for name, _, owners, where in objective.problem.terms():
        if isinstance(where, Points):
            t = jnp.asarray(where.coordinates)[..., -1]
        else:
            t = pick(time, np.array(owners)[:, :1]).at(objective.positions[name][..., -1])
        indices[name] = index = jnp.clip((t - first) / (last - first) * slices, 0, slices - 1).astype(int)
        counts = totals(jnp.ones(index.shape), index)
        losses += (totals((residuals[name] ** 2).sum(-1), index) / jnp.maximum(counts, 1)).sum(0)
    weights = jnp.exp(-epsilon * jnp.cumulative_sum(losses, include_initial=True))
    return {name: weights[index] for name, index in indices.items()}
