"""Samplers of collocation points, and the mapping of their points to each term's region."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, cast

import jax
import jax.numpy as jnp
import numpy as np

from thermojax import programs
from thermojax.conduction.pytree import enforce, non_negative
from thermojax.errors import InputError
from thermojax.pinn.checks import check_counts
from thermojax.pinn.domain import Box, Patch
from thermojax.pinn.problem import Energy, Parameters, PinnLoss, Points, Region, Term


class Sampler(Protocol):
    @property
    def every(self) -> int | None:
        """The rounds between two draws, or None to keep the first."""

    def draw(
        self,
        shape: tuple[int, ...],
        random: np.random.Generator,
        residual: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """prod(shape) points [point, len(shape)] in the unit cube, for one member of one term.

        `residual(points)` gives the size of that member's residual at any such points.
        """


def chebyshev_nodes(count: int) -> np.ndarray:
    """Points between 0 and 1, denser towards both ends."""
    return (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2


@dataclass(frozen=True)
class Chebyshev:
    """A fixed grid of Chebyshev nodes, which keeps a least-squares fit accurate near the boundaries.

    A shape has no such grid, and gets fixed `QuasiRandom` points.
    """

    every = None

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, residual: Callable) -> np.ndarray:
        axes = [chebyshev_nodes(count) for count in shape]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(shape))


@dataclass(frozen=True)
class QuasiRandom:
    """A scrambled Halton sequence.

    Attributes:
        every: The number of rounds between two draws, or None to keep the first.
    """

    every: int | None = None

    def __post_init__(self) -> None:
        if self.every is not None:
            check_counts(every=self.every)

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, residual: Callable) -> np.ndarray:
        from scipy.stats import qmc  # slow to import, and the default sampler does without

        return qmc.Halton(len(shape), seed=random.integers(2**63)).random(math.prod(shape))


@dataclass(frozen=True)
class ResidualAdaptive:
    """Residual-based adaptive distribution, RAD (Wu et al., 2023).

    Points are drawn without replacement, with a density ∝ |r|^power / mean(|r|^power) + floor.

    Attributes:
        every: The number of rounds between two draws.
        power: The exponent of the residual r: the paper's k.
        floor: The uniform part of the density: the paper's c.
        candidates: The number of uniform candidates for each point that is drawn.
    """

    every: int = 5
    power: float = 1.0
    floor: float = 1.0
    candidates: int = 10

    def __post_init__(self) -> None:
        check_counts(every=self.every, candidates=self.candidates)
        enforce([non_negative("power", self.power), non_negative("floor", self.floor)])

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, residual: Callable) -> np.ndarray:
        count = math.prod(shape)
        pool = random.random((count * self.candidates, len(shape)))
        sizes = residual(pool)
        if not 0 < sizes.max() < math.inf:  # nothing to adapt to; training reports what is not finite
            return pool[:count]
        emphasis = (sizes / sizes.max()) ** self.power
        # Never quite zero, so that there are always enough points to choose from.
        density = emphasis / emphasis.mean() + max(self.floor, 1e-12)
        return random.choice(pool, count, replace=False, p=density / density.sum())


def collocate(
    objective: PinnLoss, parameters: Parameters, sampler: Sampler, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """New points for every term that has a region, as `PinnLoss.positions`."""
    boxes, positions = objective.problem.boxes(), {}

    def draw(term: Term, member: int) -> np.ndarray:
        box, source = boxes[term.owners[member][0]], sampler
        if term.patches:
            shape, place = _on_patch(box, term.patches[member])
            # An integral needs evenly spread points.
            if isinstance(sampler, Chebyshev) or isinstance(term, Energy):
                source = QuasiRandom()
        else:
            shape = tuple(count for count in cast(Region, term.where) if not isinstance(count, str))
            place = partial(_place, box, cast(Region, term.where))

        def residual(unit: np.ndarray) -> np.ndarray:
            return np.asarray(_sizes(objective, parameters, term.name, place(unit)))[member]

        # A region with no free axis, such as a side in 1-D, is one point.
        unit = np.asarray(source.draw(shape, random, residual)) if shape else np.zeros((1, 0))
        if unit.ndim != 2 or unit.shape[1] != len(shape) or not ((unit >= 0) & (unit <= 1)).all():
            raise InputError(f"a sampler must draw an array [point, {len(shape)}] in the unit cube")
        return place(unit)

    for term in objective.problem.terms():
        if isinstance(term, Energy) and not term.patches:
            raise InputError(f"the energy '{term.name}' needs a part of a shape, such as shape.inside(1000)")
        if not isinstance(term.where, Points):
            positions[term.name] = np.stack([draw(term, member) for member in range(len(term.owners))])
    return positions


def _on_patch(box: Box, patch: Patch) -> tuple[tuple[int, ...], Callable[[np.ndarray], np.ndarray]]:
    """What to ask a sampler for, and the map from its points to normals and positions."""
    dimensions = patch.normals.shape[1]
    space, further = box.axes[:dimensions], len(box.axes) - dimensions
    if further < bool(patch.time):
        needed = f"the shape's {dimensions} axes" + " and then time" * bool(patch.time)
        raise InputError(f"a box needs {needed}, and this one has {len(box.axes)}")
    rest = cast(Region, (1,) * (further - 1) + (patch.time or 1,) * bool(further))
    low, high = np.transpose([(axis.low, axis.high) for axis in space])

    def place(unit: np.ndarray) -> np.ndarray:
        points, normals = patch.place(unit[:, : patch.freedom])
        later = [_place(Box(box.axes[dimensions:]), rest, unit[:, patch.freedom :])] if rest else []
        return np.hstack([normals, (points - low) / (high - low), *later])

    return (patch.count,) + (1,) * (patch.freedom - 1 + rest.count(1)), place


def _place(box: Box, region: Region, unit: np.ndarray) -> np.ndarray:
    free = iter(unit.T)
    columns = [
        np.full(len(unit), float(entry == "high")) if isinstance(entry, str) else axis.place(next(free))
        for axis, entry in zip(box.axes, region, strict=True)
    ]
    return np.stack(columns, -1)


@partial(programs.jit, static_argnums=(2,))
def _sizes(objective: PinnLoss, parameters: Parameters, name: str, positions: jax.Array) -> jax.Array:
    (term,) = (term for term in objective.problem.terms() if term.name == name)
    probe = objective.replace(
        positions={name: jnp.broadcast_to(positions, (len(term.owners), *positions.shape))}
    )
    return jnp.linalg.norm(probe.at_sites(term, parameters, lambda residual: residual), axis=-1)
