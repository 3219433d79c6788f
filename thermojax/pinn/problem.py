"""A PINN problem: subdomains and named residuals, and their loss and Jacobian at collocation points."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from thermojax import programs
from thermojax.conduction.pytree import Node, Number
from thermojax.errors import InputError
from thermojax.pinn.domain import Box, Patch, pick, stack
from thermojax.pinn.least_squares import BlockRows
from thermojax.pinn.model import Networks, PiecewiseModel


class Site(NamedTuple):
    """Where a residual is evaluated."""

    member: Number  # the index into the term's `owners`
    point: tuple[Number, ...]  # physical coordinates
    data: Any  # this point's part of `Points.data`
    normal: Number = None  # on a shape's boundary or interface, the unit vector out of the (first) region


class Points(NamedTuple):
    """Fixed points at which a residual is evaluated, such as those of measurements.

    Attributes:
        coordinates: An array [member, point, axis], in the axes' own units.
        data: A pytree of arrays [member, point, ...]. The residual gets its point's entries as `site.data`.
    """

    coordinates: Number
    data: Any = None


# For each axis of a box, a number of collocation points or the side at which that coordinate is fixed.
Region = tuple[int | Literal["low", "high"], ...]


class Term(NamedTuple):
    """A residual that should vanish, whose mean square is a term of the loss.

    Attributes:
        name: Unique within the problem. Loss weights and messages refer to it.
        residual: `residual(site, *fields)` gets one field for each subdomain of a member. It returns a
            dimensionless number or vector, scaled so that 1 is a large error.
        owners: The members, each a tuple of the subdomains that it involves: [(0,), (1,)] for an equation in
            two subdomains, [(0, 1)] for their interface. Each member adds its own mean square to the loss.
        where: For each axis of a member's first box, a number of collocation points or the side "low" or
            "high"; or fixed `Points`; or a part of a shape, such as `shape.boundary("holes", 200)`, or a list
            with one such part for each member.
    """

    name: str
    residual: Callable[..., Number]
    owners: Sequence[tuple[int, ...]]
    where: Region | Points | Patch | Sequence[Patch]

    @property
    def patches(self) -> list[Patch]:
        """Each member's part of a shape, or none if `where` is of another kind."""
        parts = [self.where] * len(self.owners) if isinstance(self.where, Patch) else self.where
        patches = [part for part in parts if isinstance(part, Patch)]
        if patches and (len(patches) != len(self.owners) or len({(p.count, p.time) for p in patches}) > 1):
            raise InputError(f"the term '{self.name}' needs a part for each member, of one count and time")
        return patches


class Energy(Term):
    """A term that adds the integral of `residual` over a part of a shape to the loss: the Deep Ritz method.

    The integrand is an energy density, such as k |∇u|²/2 − q u. It takes first derivatives only, and needs no
    conditions between materials or on insulated boundaries. It is no sum of squares, so it is trained by
    gradients: an optax transformation or `lbfgs`.
    """


class Problem(Node):
    """Subdomains, and the residuals that should vanish on them.

    Subclass this with the problem's numbers as fields, so that changing one does not recompile.
    """

    def boxes(self) -> list[Box]:
        """The subdomains, all with the same kinds of axes. Each gets a network of its own."""
        raise NotImplementedError

    def terms(self) -> list[Term]:
        """The residuals of the equations and of the initial, boundary and interface conditions."""
        raise NotImplementedError

    @property
    def is_linear(self) -> bool:
        """Whether every residual is linear in the fields, so that one solve fits the output layers."""
        return False

    @property
    def outputs(self) -> int:
        """The number of values that each network gives. With more than one, a field is a vector."""
        return 1

    def locate(self, points: np.ndarray) -> np.ndarray:
        """The subdomain of each point [point, axis]: by default the first box that holds it."""
        return np.argmin([box.excess(points) for box in self.boxes()], axis=0)

    def unknowns(self) -> dict[str, Number]:
        """First guesses of numbers to train beside the networks, each scaled to vary by about 1."""
        return {}

    def given(self, unknowns: dict[str, Number]) -> Self:
        """The problem with its unknowns at these values."""
        return self


class Parameters(NamedTuple):
    """What is trained: the networks' stacked weights, and the problem's unknowns."""

    weights: list[Number]
    unknowns: dict[str, Number]


class PinnLoss(Node):
    """The loss: the sum over terms and members of mean(balance × residual²).

    `positions` holds each term's collocation points [member, point, axis], from 0 to 1 along the box's axes,
    so that they move with a box whose size is unknown. On a shape, the normal's components come before them.
    `balance` holds each term's weight, a number or an array [member, point].
    """

    problem: Problem
    boxes: Box  # the problem's, stacked on the host: to stack them in each trace would double its time
    networks: Networks
    positions: dict[str, Number]
    balance: dict[str, Number]

    def model(self, parameters: Parameters) -> PiecewiseModel:
        boxes = stack(self.problem.given(parameters.unknowns).boxes()) if parameters.unknowns else self.boxes
        return PiecewiseModel(self.networks.replace(weights=parameters.weights), boxes)

    def residuals(self, parameters: Parameters) -> dict[str, jax.Array]:
        """Each term's residuals [member, point, component], before balancing."""
        return {term.name: self.at_sites(term, parameters, lambda f: f) for term in self.problem.terms()}

    def losses(self, parameters: Parameters) -> dict[str, jax.Array]:
        """Each term's contribution to the loss."""
        return {term.name: self.term_loss(term, parameters) for term in self.problem.terms()}

    def term_loss(self, term: Term, parameters: Parameters) -> jax.Array:
        values = self.at_sites(term, parameters, lambda f: f)
        if not isinstance(term, Energy):
            return (self.weigh(term.name, values) ** 2).sum()
        sizes = np.array([patch.sizes.sum() for patch in term.patches])
        return (sizes * (self.balance[term.name] * values.sum(-1)).mean(1)).sum()

    def loss(self, parameters: Parameters) -> jax.Array:
        return sum(self.losses(parameters).values(), jnp.zeros(()))

    def weigh(self, name: str, values: jax.Array) -> jax.Array:
        """Scale an array [member, point, ...] of a term's residuals so that its squares sum to the loss."""
        if any(isinstance(term, Energy) and term.name == name for term in self.problem.terms()):
            raise InputError(f"the energy '{name}' is no sum of squares: train it by optax or pinn.lbfgs()")
        factor = jnp.sqrt(jnp.broadcast_to(self.balance[name], values.shape[:2]) / values.shape[1])
        return values * jnp.expand_dims(factor, range(2, values.ndim))

    def at_sites(self, term: Term, parameters: Parameters, transform: Callable[[Callable], Callable]) -> Any:
        """Map `transform(f)(local)` over a term's members and points.

        `f` is the residual at one site as a function of `local`: the unknowns, and a list of the weights
        of just the subdomains that the member involves.
        """
        owners = np.array(term.owners)
        fixed = isinstance(term.where, Points)
        coordinates, data = (
            term.where if isinstance(term.where, Points) else (self.positions[term.name], None)
        )
        normals = term.patches[0].normals.shape[1] if term.patches else 0
        position = [other.name for other in self.problem.terms()].index(term.name)
        function = self.networks.architecture.function

        def member(index: Number, owned: Number, arrays: list[Any], coordinates: Number, data: Any) -> Any:
            def site(point: Number, datum: Any) -> Any:
                def residual(local: Parameters) -> jax.Array:
                    equation, boxes = term.residual, [box for _, _, box in arrays]
                    if local.unknowns:
                        problem = self.problem.given(local.unknowns)
                        equation, stacked = problem.terms()[position].residual, stack(problem.boxes())
                        boxes = [pick(stacked, owner) for owner in owned]
                    fields = [
                        box.field(function(weights, buffers))
                        for box, weights, (_, buffers, _) in zip(boxes, local.weights, arrays, strict=True)
                    ]
                    axes, own = boxes[0].axes, point[normals:]
                    where = point if fixed else [a.at(x) for a, x in zip(axes, own, strict=True)]
                    normal = point[:normals] if normals else None
                    return jnp.ravel(equation(Site(index, tuple(where), datum, normal), *fields))

                return transform(residual)(Parameters([own[0] for own in arrays], parameters.unknowns))

            return jax.vmap(site)(coordinates, data)

        everything = parameters.weights, self.networks.buffers, self.boxes
        arrays = [_rows(everything, column) for column in owners.T]
        return jax.vmap(member)(np.arange(len(owners)), owners, arrays, coordinates, data)

    def linearise(self, parameters: Parameters, free: tuple[bool, ...]) -> list[BlockRows]:
        """The weighted residuals, and their Jacobian in the weights marked `free` and the unknowns.

        A site depends on one or two subdomains only, so the Jacobian is kept as blocks. They are keyed by
        subdomain, with the unknowns as one more after the last.
        """

        def differentiate(residual: Callable) -> Callable:
            def columns(local: Parameters) -> tuple[jax.Array, list[jax.Array]]:
                def of_free(chosen: Parameters) -> tuple[jax.Array, jax.Array]:
                    weights = [
                        [next(new) if keep else old for old, keep in zip(own, free, strict=True)]
                        for own, new in zip(local.weights, map(iter, chosen.weights), strict=True)
                    ]
                    return (residual(Parameters(weights, chosen.unknowns)),) * 2

                chosen = local._replace(weights=[list(compress(own, free)) for own in local.weights])
                (groups, unknowns), value = jax.jacrev(of_free, has_aux=True)(chosen)
                groups += [jax.tree.leaves(unknowns)] * bool(local.unknowns)
                return value, [jnp.hstack([w.reshape(len(value), -1) for w in group]) for group in groups]

            return columns

        rows, shared = [], (len(parameters.weights[0]),) * bool(parameters.unknowns)
        for term in self.problem.terms():
            raw = self.at_sites(term, parameters, differentiate)
            values, blocks = jax.tree.map(lambda array, name=term.name: self.weigh(name, array), raw)
            for index, owners in enumerate(term.owners):
                matrices = [block[index].reshape(-1, block.shape[-1]) for block in blocks]
                rows.append(
                    BlockRows(dict(zip((*owners, *shared), matrices, strict=True)), values[index].ravel())
                )
        return rows


_losses = programs.jit(PinnLoss.losses)


def losses_of(objective: PinnLoss, parameters: Parameters) -> dict[str, float]:
    """`objective.losses`, compiled once and brought to the host."""
    return {name: float(loss) for name, loss in _losses(objective, parameters).items()}


def loss_of(objective: PinnLoss, parameters: Parameters) -> float:
    return sum(losses_of(objective, parameters).values())


def _rows(tree: Any, indices: np.ndarray) -> Any:
    """`pick`, as a slice where it can be one: the gradient of a gather is a slow scatter."""
    if (np.diff(indices) == 1).all():
        return jax.tree.map(lambda leaf: leaf[indices[0] : indices[-1] + 1], tree)
    return pick(tree, indices)
