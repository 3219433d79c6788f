"""A PINN problem: subdomains, and named residuals inside them, on their sides and between them."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

from thermojax.conduction.pytree import Node, Number
from thermojax.pinn.core.domain import Box


class Site(NamedTuple):
    """Where a residual is evaluated."""

    member: Number  # the index into the term's `owners`
    point: tuple[Number, ...]  # physical coordinates
    data: Any  # this point's part of `Points.data`


class Points(NamedTuple):
    """Fixed sites: `coordinates` is [member, point, axis], and each array in `data` [member, point, ...]."""

    coordinates: Number
    data: Any = None


# For each axis of a box, a number of collocation points or the side at which that coordinate is held.
Region = tuple[int | Literal["low", "high"], ...]


class Term(NamedTuple):
    """A residual that should vanish. Its mean square is added to the loss once for each member.

    `owners` lists the members, each as the subdomains it involves: [(0,), (1,)] for an equation in two
    subdomains, [(0, 1)] for their interface. `residual(site, *fields)` gets those subdomains' fields and
    returns a number or a vector, scaled so that 1 is a large error. A region is of a member's first box.
    """

    name: str
    residual: Callable[..., Number]
    owners: Sequence[tuple[int, ...]]
    where: Region | Points


class Problem(Node):
    """Subdomains, and the residuals that should vanish on them.

    Subclass this with the problem's numbers as fields, so that changing one does not recompile.
    """

    def boxes(self) -> list[Box]:
        """The subdomains, all with the same kinds of axes. Each gets a network of its own."""
        raise NotImplementedError

    def terms(self) -> list[Term]:
        raise NotImplementedError

    @property
    def is_linear(self) -> bool:
        """Whether every residual is linear in the fields, so that one solve fits the output layers."""
        return False

    def unknowns(self) -> dict[str, Number]:
        """First guesses of numbers to train beside the networks, each scaled to vary by about 1."""
        return {}

    def given(self, unknowns: dict[str, Number]) -> Self:
        """The problem with its unknowns at these values."""
        return self
