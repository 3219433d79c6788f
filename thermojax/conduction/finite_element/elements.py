"""Lagrange elements on simplices: their unknowns, integrals and values at any point."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import permutations, product
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array
from scipy.special import roots_jacobi

from thermojax.conduction.finite_element.sparse import Pattern
from thermojax.conduction.geometry.simplices import Geometry, components
from thermojax.conduction.pytree import Number


@cache
def quadrature(dimensions: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Stroud's conical product rule: barycentric points, and weights that sum to 1.

    It has `count` points along each axis, and is exact to the degree 2 `count` - 1.
    """
    if not dimensions:
        return np.ones((1, 1)), np.ones(1)
    roots, weights = roots_jacobi(count, dimensions - 1, 0)
    base, base_weights = quadrature(dimensions - 1, count)
    points = [[*(1 - height) * point, height] for height in (roots + 1) / 2 for point in base]
    return np.array(points), np.outer(weights / weights.sum(), base_weights).ravel()


@cache
def lattice(dimensions: int, order: int) -> np.ndarray:
    """[node, vertex]: an element's nodes, in barycentric coordinates times the order."""
    return np.array([node for node in product(range(order + 1), repeat=dimensions + 1) if sum(node) == order])


def shape_functions(order: int, barycentric: np.ndarray) -> np.ndarray:
    """[node, point] at coordinates [point, vertex], by Silvester's product formula."""
    factors = [np.ones_like(barycentric)] + [(order * barycentric - i) / (i + 1) for i in range(order)]
    vertices = np.arange(barycentric.shape[1])
    return np.cumprod(factors, axis=0)[lattice(len(vertices) - 1, order), :, vertices].prod(1)


class Probes(NamedTuple):
    """Values at points, as weighted sums of unknowns. Both arrays are [node, point]."""

    dofs: Number
    weights: Number

    def __call__(self, field: Number) -> Number:
        return sum(field[..., dofs] * weights for dofs, weights in zip(*self, strict=True))

    def spread(self, values: Number, count: int) -> Number:
        """The transpose: from the points to `count` unknowns."""
        return jnp.zeros(count, values.dtype).at[self.dofs].add(self.weights * values)

    def matrix(self, count: int) -> csr_array:
        rows = np.broadcast_to(np.arange(self.dofs.shape[1]), self.dofs.shape)
        return csr_array((self.weights.ravel(), (rows.ravel(), self.dofs.ravel())), (rows.shape[1], count))


class Facets(NamedTuple):
    """Facets as their cells see them, with a quadrature rule."""

    mesh: Geometry
    cell: np.ndarray
    opposite: np.ndarray  # the cell's vertex that is not on the facet
    rule_size: int  # the number of the rule's points along each axis

    def corners(self) -> np.ndarray:
        """[facet, vertex, axis], in m."""
        others = np.arange(self.mesh.dimensions) + (np.arange(self.mesh.dimensions) >= self.opposite[:, None])
        return self.mesh.points[self.mesh.cells[self.cell[:, None], others]]

    def points(self) -> np.ndarray:
        """[point, facet, axis], in m."""
        return np.einsum("qv,fva->qfa", self.rule[0], self.corners())

    @property
    def rule(self) -> tuple[np.ndarray, np.ndarray]:
        return quadrature(self.mesh.dimensions - 1, self.rule_size)

    def normals(self) -> np.ndarray:
        """Unit vectors that point out of the cells."""
        return -self.mesh.gradients[self.cell, self.opposite] * self.depths()[:, None]

    def depths(self) -> np.ndarray:
        """Of the cells, across these facets, in m."""
        return 1 / np.linalg.norm(self.mesh.gradients[self.cell, self.opposite], axis=1)

    def areas(self, axisymmetric: bool) -> np.ndarray:
        """[point, facet], in m²."""
        whole = self.mesh.dimensions * self.mesh.volumes[self.cell] / self.depths()
        return self.rule[1][:, None] * whole * (2 * math.pi * self.points()[..., 0] if axisymmetric else 1)


class Integrals(NamedTuple):
    """Over the unit simplex, with each vertex's barycentric coordinate as a weight if axisymmetric."""

    mass: np.ndarray  # [weight, node, node]
    stiffness: np.ndarray  # [node, node, weight, reference axis, reference axis]


@cache
def integrals(dimensions: int, order: int, axisymmetric: bool) -> Integrals:
    points, weights = quadrature(dimensions, order + 1)
    weights = weights * (points.T if axisymmetric else np.ones((1, 1)))
    values, axes = shape_functions(order, points), np.eye(dimensions + 1)
    # The complex step gives a polynomial's derivative to rounding.
    slopes = (
        np.array([shape_functions(order, points + 1e-30j * (axis - axes[0])).imag for axis in axes[1:]])
        * 1e30
    )
    mass = np.einsum("vq,aq,bq->vab", weights, values, values)
    return Integrals(mass, np.einsum("vq,iaq,jbq->abvij", weights, slopes, slopes))


@dataclass(frozen=True, eq=False)
class Space:
    """Piecewise polynomials of one order, continuous except across the `contacts`: pairs of regions."""

    mesh: Geometry
    order: int
    contacts: tuple[tuple[int, int], ...]
    rank: np.ndarray | None = None  # of the regions, for a point that is in several

    @property
    def lattice(self) -> np.ndarray:
        return lattice(self.mesh.dimensions, self.order)

    @cached_property
    def dofs(self) -> np.ndarray:
        """[cell, node]: the index of each unknown."""
        mesh = self.mesh
        # A node is known by its cell's vertices, each repeated as often as it weighs in it.
        vertices = np.array([np.repeat(np.arange(len(row)), row) for row in self.lattice])
        dofs: Number = np.zeros(mesh.cells[:, vertices].shape[:2], np.int64)
        for column in vertices.T:
            dofs = np.unique(dofs * len(mesh.points) + mesh.cells[:, column], return_inverse=True)[1]
        dofs = dofs.reshape(len(mesh.cells), -1).astype(np.int32)
        if not self.contacts:
            return dofs
        slots = np.arange(dofs.size).reshape(dofs.shape)
        joined = mesh.pairs[:, ~np.any([mesh.between(pair) for pair in self.contacts], axis=0)]
        first, second = (self.on_facets(slots, *np.divmod(side, mesh.dimensions + 1)) for side in joined)
        return components(dofs.size, first, second).reshape(dofs.shape)

    @cached_property
    def count(self) -> int:
        return int(self.dofs.max()) + 1

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern.of(self.dofs.T)

    @cached_property
    def nodes(self) -> np.ndarray:
        """[unknown, axis], in m."""
        nodes = np.empty((self.count, self.mesh.dimensions))
        nodes[self.dofs] = self.lattice / self.order @ self.mesh.points[self.mesh.cells]
        return nodes

    @cached_property
    def simplices(self) -> np.ndarray:
        """[simplex, vertex]: the cells cut at their nodes (Freudenthal's subdivision), for drawing."""
        nodes, axes = self.lattice.tolist(), np.eye(self.mesh.dimensions + 1, dtype=int)
        chains = [
            np.cumsum([node, *moves], axis=0).tolist()
            for node in nodes
            for moves in permutations(np.diff(axes, axis=0))
        ]
        local = [list(map(nodes.index, chain)) for chain in chains if np.min(chain) >= 0]
        simplices = self.dofs[:, local].reshape(-1, len(axes))
        turned = np.linalg.det(np.diff(self.nodes[simplices], axis=1)) < 0
        simplices[turned, :2] = simplices[turned, 1::-1]
        return simplices

    @cached_property
    def _facet_nodes(self) -> np.ndarray:
        """[opposite vertex, node]."""
        return np.array([np.flatnonzero(column == 0) for column in self.lattice.T])

    def on_facets(self, values: np.ndarray, cell: np.ndarray, opposite: np.ndarray) -> np.ndarray:
        return values[cell[:, None], self._facet_nodes[opposite]].T

    def trace_slots(self, parts: list[Facets]) -> np.ndarray:
        """[node, node, point]: the places in the `pattern` of the entries that the points of `trace` add."""
        slots = []
        for facets in parts:
            nodes = self._facet_nodes[facets.opposite].T
            slots.append(np.tile(self.pattern.slots[nodes[:, None], nodes, facets.cell], len(facets.rule[1])))
        return np.concatenate(slots, -1)

    def trace(self, parts: list[Facets]) -> Probes:
        """The values at the quadrature points of several sets of facets, flattened and joined."""
        dofs, weights = [], []
        for facets in parts:
            values = shape_functions(self.order, facets.rule[0])
            dofs.append(np.tile(self.on_facets(self.dofs, facets.cell, facets.opposite), values.shape[1]))
            weights.append(np.repeat(values, len(facets.cell), axis=1))
        return Probes(np.hstack(dofs), np.hstack(weights))

    def probes(self, cell: np.ndarray, barycentric: np.ndarray) -> Probes:
        """The values at points that `Geometry.locate` has found."""
        return Probes(self.dofs[cell].T, shape_functions(self.order, barycentric))
