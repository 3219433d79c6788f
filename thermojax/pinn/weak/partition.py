"""Subdomains: the regions of a mesh, cut by planes."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product

import numpy as np

from thermojax.conduction.finite_element.elements import Facets, quadrature
from thermojax.conduction.geometry.meshing import split_edges
from thermojax.conduction.geometry.simplices import Geometry, keys

_ON_PLANE = 1e-7  # of a subdomain's width


def grouped(labels: np.ndarray) -> dict[int, np.ndarray]:
    """The indices at which each label stands."""
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts[1:]), strict=False))


@dataclass(frozen=True, eq=False)
class Partition:
    """Subdomains, each of which is a set of cells within one region.

    Attributes:
        mesh: Its `region` is each cell's subdomain.
        region: Of each subdomain. The first subdomains have their region's index.
        frames: [subdomain, own axis, axis]: the unit vectors along which it is scaled and cut.
        cuts: In order: each subdomain's plane [normal, offset], and the subdomain that lies beyond it.
    """

    mesh: Geometry
    region: np.ndarray
    frames: np.ndarray
    cuts: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    @classmethod
    def of(cls, mesh: Geometry) -> "Partition":
        count = mesh.region.max() + 1
        return cls(mesh, np.arange(count), np.tile(np.eye(mesh.dimensions), (count, 1, 1)))._aligned()

    def __len__(self) -> int:
        return len(self.region)

    @cached_property
    def cells(self) -> dict[int, np.ndarray]:
        return grouped(self.mesh.region)

    @cached_property
    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres and half widths [subdomain, own axis] of the bounding boxes, in their frames."""
        own = self.mesh.points[self.mesh.cells] @ self.frames[self.mesh.region].mT
        low, high = np.full((2, len(self), self.mesh.dimensions), np.inf)
        np.minimum.at(low, self.mesh.region, own.min(1))
        np.minimum.at(high, self.mesh.region, -own.max(1))
        return (low - high) / 2, -(high + low) / 2

    def locate(self, points: np.ndarray, region: np.ndarray) -> np.ndarray:
        """The subdomains of points whose regions are known."""
        for planes, beyond in self.cuts:
            region = np.where(_heights(planes[region], points) > 0, beyond[region], region)
        return region

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From each subdomain's box to the nearest of some points."""
        centres, halves = self.boxes
        outside = abs(points @ self.frames.mT - centres[:, None]) - halves[:, None]
        return np.linalg.norm(outside.clip(0), axis=2).min(1)

    def halved(self, chosen: np.ndarray) -> "Partition":
        """With the subdomains halved along their axes that are `chosen` [subdomain, own axis]."""
        for axis in np.flatnonzero(chosen.any(0)):
            planes = np.c_[self.frames[:, axis], self.boxes[0][:, axis]]
            self = self.cut(planes * chosen[:, axis, None])
            planes, beyond = self.cuts[-1]
            chosen = np.r_[chosen, chosen[beyond != np.arange(len(beyond))]]
        return self._aligned()

    def cut(self, planes: np.ndarray) -> "Partition":
        """With each subdomain cut in two by its plane [normal, offset], if that passes through it."""
        mesh, ends = self.mesh, np.array(list(combinations(range(self.mesh.dimensions + 1), 2)))
        margins = _ON_PLANE * self.boxes[1].min(1)
        while True:  # again for an edge that the planes of two subdomains cross
            heights = _heights(planes[mesh.region, None], mesh.points[mesh.cells])
            heights *= abs(heights) > margins[mesh.region, None]
            cell, edge = np.nonzero(heights[:, ends].prod(2) < 0)
            if not len(cell):
                break
            edges, across = mesh.cells[cell[:, None], ends[edge]], heights[cell[:, None], ends[edge]]
            first = np.unique(keys(edges, len(mesh.points)), return_index=True)[1]
            mesh = split_edges(mesh, edges[first], (across[:, 0] / (across[:, 0] - across[:, 1]))[first])
        above, beyond = heights.sum(1) > 0, np.arange(len(self))
        both = np.intersect1d(mesh.region[above], mesh.region[~above])
        beyond[both] = len(self) + np.arange(len(both))
        return Partition(
            replace(mesh, region=np.where(above, beyond[mesh.region], mesh.region)),
            np.r_[self.region, self.region[both]],
            np.r_[self.frames, self.frames[both]],
            (*self.cuts, (planes, beyond)),
        )

    def _aligned(self) -> "Partition":
        """Each frame turned to a flat boundary, so that thin subdomains can follow a sloping face."""
        facets = Facets(self.mesh, *self.mesh.owners(), 1)
        normals, moments = facets.normals(), np.zeros_like(self.frames)
        outer = facets.areas(False)[0, :, None, None] * normals[:, :, None] * normals[:, None]
        np.add.at(moments, self.mesh.region[facets.cell], outer)
        sizes, axes = np.linalg.eigh(moments)
        oblique = abs(self.frames @ axes[..., -1:]).max((1, 2)) < 1 - 1e-9
        turn = oblique & (sizes[:, -1] > 0.999 * sizes.sum(1))
        turned = replace(self, frames=np.where(turn[:, None, None], axes.mT, self.frames))
        turn &= turned.boxes[1].prod(1) < 2.1 * self.boxes[1].prod(1)
        return replace(self, frames=np.where(turn[:, None, None], axes.mT, self.frames))

    def rule(self, index: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Quadrature points and weights of a subdomain, as exact as `size` Gauss points along each axis."""
        mesh, cells, (centre, half) = self.mesh, self.cells[index], (one[index] for one in self.boxes)
        corners, volumes = mesh.points[mesh.cells[cells]], mesh.volumes[cells]
        if volumes.sum() > (1 - 1e-9) * np.prod(2 * half):
            nodes, weights = (
                np.array(list(product(one, repeat=mesh.dimensions)))
                for one in np.polynomial.legendre.leggauss(size)
            )
            return (centre + half * nodes) @ self.frames[index], (half * weights).prod(1)
        return self.on_simplices([index], corners, volumes, size)[:2]

    def on_simplices(
        self, owners: list[int], corners: np.ndarray, measures: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `rule`, on cells or facets of some subdomains, with each point's simplex."""
        _, vertices, dimensions = corners.shape
        spans = np.max(
            [np.ptp(corners @ self.frames[i].T, axis=1) / (2 * self.boxes[1][i]) for i in owners], (0, 2)
        )
        if dimensions == 3:  # a solid has many slivers, which hardly count
            spans = np.minimum(spans, (measures / measures.sum()) ** (1 / (vertices - 1)))
        parts = []
        for own, rows in grouped(np.ceil(size * np.sqrt(spans)).clip(1, size).astype(int)).items():
            nodes, weights = quadrature(vertices - 1, own)
            points = (nodes @ corners[rows]).reshape(-1, dimensions)
            parts.append((points, np.outer(measures[rows], weights).ravel(), rows.repeat(len(weights))))
        points, weights, simplex = map(np.concatenate, zip(*parts, strict=True))
        return points, weights, simplex


def _heights(planes: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (planes[..., :-1] * points).sum(-1) - planes[..., -1]
