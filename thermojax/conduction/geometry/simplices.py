"""Triangles and tetrahedra, and how they join."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import scipy  # which loads its parts on first use: a PINN on boxes needs none

from thermojax.errors import InputError

MOST_CELLS = 2_000_000
SAME = 1e-6  # of the body's size: points this near are one


def place(point: Any) -> str:
    """A point, for a message."""
    return "[" + ", ".join(f"{round(float(value), 9) + 0:.9g}" for value in point) + "]"


@dataclass(frozen=True, eq=False)
class Geometry:
    """Simplices with their vertices in increasing order. A section from polygons has no cells until meshed.

    Attributes:
        points: [vertex, axis], in m.
        cells: [cell, vertex]: triangles or tetrahedra.
        region: Each cell's index among the regions.
        facets: [facet, vertex]: the outer edges or faces.
        label: Each facet's index among the boundaries, or their count if it is in none.
        polygons: Of the regions, in a section from polygons.
        inner: The edges between those.
        touching: The pairs of regions that touch.
    """

    points: np.ndarray
    cells: np.ndarray
    region: np.ndarray
    facets: np.ndarray
    label: np.ndarray
    polygons: Sequence[Any] = ()
    inner: np.ndarray | None = None
    touching: Collection[tuple[int, int]] = ()

    @property
    def dimensions(self) -> int:
        return self.points.shape[1]

    @cached_property
    def size(self) -> float:
        """The longest side of the bounding box, in m."""
        return float(np.ptp(self.points, axis=0).max())

    @cached_property
    def sides(self) -> np.ndarray:
        """[cell, vertex]: a key of the facet opposite each vertex, equal in the two cells that have it."""
        return keys(faces_of(self.cells), len(self.points))

    @cached_property
    def pairs(self) -> np.ndarray:
        """[2, inner facet]: its two places in the flattened `sides`."""
        order = np.argsort(self.sides, axis=None)
        (first,) = np.nonzero(np.diff(self.sides.ravel()[order]) == 0)
        return order[[first, first + 1]]

    @cached_property
    def gradients(self) -> np.ndarray:
        """[cell, vertex, axis]: of the barycentric coordinates, in 1/m."""
        corners = self.points[self.cells]
        inverse = np.linalg.inv(np.swapaxes(corners[:, 1:] - corners[:, :1], 1, 2))
        return np.concatenate([-inverse.sum(1, keepdims=True), inverse], axis=1)

    @cached_property
    def volumes(self) -> np.ndarray:
        """Of the cells, in m³, or in a section m²."""
        return 1 / abs(np.linalg.det(self.gradients[:, 1:])) / math.factorial(self.dimensions)

    @cached_property
    def beyond(self) -> np.ndarray:
        """[cell, vertex]: the region across the facet opposite each vertex, or -1 outside."""
        regions = np.full(self.cells.size, -1)
        regions[self.pairs] = self.region[self.pairs[::-1] // (self.dimensions + 1)]
        return regions.reshape(self.cells.shape)

    def interfaces(self) -> np.ndarray:
        """[facet, vertex]: those between two regions."""
        first, second = self.region[self.pairs // (self.dimensions + 1)]
        return faces_of(self.cells).reshape(-1, self.dimensions)[self.pairs[0, first != second]]

    def between(self, regions: tuple[int, int]) -> np.ndarray:
        """Which of `pairs` lie between two regions."""
        sides = np.sort(self.region[self.pairs // (self.dimensions + 1)], axis=0)
        return (np.sort(regions) == sides.T).all(1)

    @cached_property
    def _search(self) -> list[tuple[Any, np.ndarray, float]]:
        """The cells' centres in classes of size, each with its cells and their greatest radius."""
        corners = self.points[self.cells]
        centres = corners.mean(1)
        radii = np.linalg.norm(corners - centres[:, None], axis=2).max(1)
        classes = np.ceil(np.log2(radii))
        members = [np.flatnonzero(classes == one) for one in np.unique(classes)]
        return [(scipy.spatial.KDTree(centres[cells]), cells, radii[cells].max()) for cells in members]

    def locate(
        self, points: np.ndarray, rank: np.ndarray | None = None, margin: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's cell, and its barycentric coordinates there.

        Between regions, the first by `rank` has it. It may lie outside by `margin` of the body's size.
        """
        tree, (point, cell) = scipy.spatial.KDTree(points), np.zeros((2, 0), int)
        for centres, cells, radius in self._search:
            near = tree.sparse_distance_matrix(
                centres, 1.05 * radius + 1e-4 * self.size, output_type="ndarray"
            )
            point, cell = np.r_[point, near["i"]], np.r_[cell, cells[near["j"]]]
        local = np.einsum(
            "pva,pa->pv", self.gradients[cell], points[point] - self.points[self.cells[cell, 0]]
        )
        local[:, 0] += 1
        slopes = np.linalg.norm(self.gradients[cell], axis=2)
        outside = (-local / slopes).max(1)  # in m
        # A point of a round rim may lie beyond its polygon by a fiftieth of a side.
        allowed = np.minimum(0.02 / slopes.min(1), 1e-3 * self.size) + (SAME + margin) * self.size
        order = np.lexsort(
            (
                self.region[cell] if rank is None else rank[self.region[cell]],
                outside.clip(1e-12 * self.size),
                outside > allowed,
                point,
            )
        )
        best = order[np.unique(point[order], return_index=True)[1]]
        if (lost := np.setdiff1d(np.arange(len(points)), point[best[(outside <= allowed)[best]]])).size:
            raise InputError(f"the point {place(points[lost[0]])} is outside the body")
        inside = local[best].clip(0)
        return cell[best], inside / inside.sum(1, keepdims=True)

    def owners(self) -> tuple[np.ndarray, np.ndarray]:
        """Each outer facet's cell, and that cell's vertex opposite it."""
        flat = self.sides.ravel()
        order = np.argsort(flat)
        found = order[np.searchsorted(flat[order], keys(self.facets, len(self.points)))]
        return np.divmod(found, self.dimensions + 1)

    def normals(self) -> np.ndarray:
        """Of the outer facets: unit vectors that point out."""
        inward = self.gradients[self.owners()]
        return -inward / np.linalg.norm(inward, axis=1, keepdims=True)


def faces_of(cells: np.ndarray) -> np.ndarray:
    """[cell, opposite vertex, vertex]."""
    count = cells.shape[1]
    return cells[:, [np.delete(np.arange(count), opposite) for opposite in range(count)]]


def keys(simplices: np.ndarray, count: int) -> np.ndarray:
    """One integer for each row of up to three vertices, of `count` in all."""
    return simplices.astype(np.int64) @ count ** np.arange(simplices.shape[-1], dtype=np.int64)


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` items, the number of its group once these pairs are joined."""
    links = scipy.sparse.coo_array((np.ones(first.size), (first.ravel(), second.ravel())), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def edges_of(simplices: np.ndarray) -> np.ndarray:
    """[simplex, edge, vertex]."""
    return simplices[:, list(combinations(range(simplices.shape[1]), 2))]
