"""Shapes with tagged boundaries, their differences and unions, and the fewest simplices that fill them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import jax.numpy as jnp
import numpy as np
import shapely
from scipy.spatial import ConvexHull, Delaunay, KDTree

from thermojax.conduction.geometry.mesh_file import MeshFile, from_mesh
from thermojax.conduction.geometry.polygons import as_corners, from_polygons
from thermojax.conduction.geometry.simplices import SAME, Geometry, faces_of, keys, place
from thermojax.conduction.pytree import Number
from thermojax.errors import InputError
from thermojax.pinn.checks import positive_number
from thermojax.pinn.domain import Axis, Patch

DISC_SIDES, BALL_VERTICES = 256, 150
ROUNDNESS = 0.03  # of its radius: how far a ball may lie from its polyhedron
MOST_SIDES = 64  # in one product of their equations


class Shape:
    """A domain whose outer boundary has named parts, its tags.

    `a - b` cuts out a shape or a list of them. `a + b` joins shapes that touch, as separate regions.
    """

    @property
    def mesh(self) -> Geometry:
        """Few and often thin cells, for quadrature and sampling. Its `label` indexes `tags`."""
        return _meshed(self)[0]

    @property
    def tags(self) -> tuple[str, ...]:
        """The names on the outer boundary."""
        return _meshed(self)[1]

    def labels(self, *tags: str) -> list[int]:
        """The indices of some `tags`."""
        if unknown := [tag for tag in tags if tag not in self.tags]:
            raise InputError(f"no boundary is tagged {unknown[0]!r}; the tags are {', '.join(self.tags)}")
        return [self.tags.index(tag) for tag in tags]

    def axes(self, region: int | None = None) -> tuple[Axis, ...]:
        """The axes of a `Box` around the shape, or around one of its regions."""
        corners = self.inside(1, region).simplices
        low, high = corners.min((0, 1)), corners.max((0, 1))
        margin = ROUNDNESS / 2 * (high - low) * any(isinstance(part, Ball) for part in self._primitives())
        return tuple(map(Axis, (low - margin).tolist(), (high + margin).tolist()))

    def inside(self, count: int, region: int | None = None, time: str | None = None) -> Patch:
        """The interior, as a `Term`'s `where`.

        Args:
            count: The number of collocation points.
            region: The index of a region, or None for all.
            time: For a box with a further axis: "low" for its start, "high" for its end, None for all.
        """
        corners = self.mesh.points[self.mesh.cells[self._cells(region)]]
        return Patch(corners, np.zeros_like(corners[:, 0]), count, time)

    def boundary(
        self, tags: str | Sequence[str], count: int, region: int | None = None, time: str | None = None
    ) -> Patch:
        """The outer boundary with one tag or several, where `site.normal` points out. See `inside`."""
        mesh, labels = self.mesh, self.labels(*[tags] if isinstance(tags, str) else tags)
        chosen = np.isin(mesh.label, labels) & self._cells(region)[mesh.owners()[0]]
        if not chosen.any():
            raise InputError(f"region {region} has no boundary tagged {tags!r}")
        return Patch(mesh.points[mesh.facets[chosen]], mesh.normals()[chosen], count, time, self._rounded)

    def interface(self, first: int, second: int, count: int) -> Patch:
        """Where two regions touch, as a `Term`'s `where`. `site.normal` points into the second."""
        mesh = self.mesh
        chosen = self._cells(first)[:, None] & (mesh.beyond == second)
        if first == second or second < 0 or not chosen.any():
            raise InputError(f"the regions {first} and {second} have no interface")
        inward = mesh.gradients[chosen]
        normals = -inward / np.linalg.norm(inward, axis=1, keepdims=True)
        return Patch(mesh.points[faces_of(mesh.cells)[chosen]], normals, count, None, self._rounded)

    def locate(self, points: np.ndarray) -> np.ndarray:
        """The region that holds each point [point, axis], or else a near one. Further axes are ignored."""
        mesh = self.mesh
        if not mesh.region.any():
            return np.zeros(len(points), int)
        points = np.asarray(points, float)[:, : mesh.dimensions]
        if isinstance(self, Mesh):
            return mesh.region[mesh.locate(points)[0]]
        # Every cell is tried, since a point on a ball may lie well outside the mesh.
        inward = mesh.gradients / np.linalg.norm(mesh.gradients, axis=2, keepdims=True)
        planes = (inward * mesh.points[np.roll(mesh.cells, 1, 1)]).sum(2).T[:, None]
        blocks = np.array_split(points, len(points) * len(mesh.cells) // 10**5 + 1)
        cells = [(block @ inward.transpose(1, 2, 0) - planes).min(0).argmax(1) for block in blocks]
        return mesh.region[np.concatenate(cells)]

    def vanishing(self, *tags: str) -> Callable[..., Number]:
        """A smooth JAX function of the coordinates that is 0 on these boundaries only, for hard constraints.

        It is the product of the equations of their lines, planes, circles and spheres, scaled to reach about
        1. So none of those may run on through the shape, as at a re-entrant corner.
        """
        mesh, patch = self.mesh, self.boundary(tags, 1)
        centres = patch.simplices.mean(1)
        nearest = self._rounds(centres)
        rounds, flat = list(dict.fromkeys(filter(None, nearest))), ~nearest.astype(bool)
        left, planes = np.c_[-patch.normals, (patch.normals * centres).sum(1) / mesh.size][flat], list[Any]()
        while len(left) and len(planes) <= MOST_SIDES:
            planes.append(left[0])
            left = left[abs(left - left[0]).max(1) > SAME]

        def factors(points: Number, xp: Any = np) -> Number:
            squares = [((points - np.array(one.center)) ** 2).sum(-1) / one.radius**2 for one in rounds]
            flats = [(points * plane[:-1]).sum(-1) / mesh.size + plane[-1] for plane in planes]
            return xp.stack(flats + [(square - 1) / (square + 1) for square in squares])

        at_vertices = factors(mesh.points)
        crossing = np.minimum(at_vertices.max(1), -at_vertices.min(1))
        others = mesh.points[mesh.facets[~np.isin(mesh.label, self.labels(*tags))]].mean(1)
        allowed = np.r_[[SAME] * len(planes), [ROUNDNESS] * len(rounds)]
        if len(allowed) > MOST_SIDES or (crossing > allowed).any() or (abs(factors(others)) < SAME).any():
            raise InputError(
                f"the sides tagged {', '.join(tags)} are over {MOST_SIDES}, or would run on through the "
                "shape or along its other sides: impose the condition by a term"
            )
        whole = self.inside(1)
        values = factors(whole.place(np.random.default_rng(0).random((256, whole.freedom)))[0]).prod(0)
        peak = values[abs(values).argmax()]
        return lambda *point: math.prod(factors(jnp.stack(point[: mesh.dimensions], -1), jnp)) / peak

    def _cells(self, region: int | None) -> np.ndarray:
        regions = self.mesh.region
        if region is not None and region not in range(regions.max() + 1):
            raise InputError(f"region must be an index from 0 to {regions.max()}, not {region!r}")
        return (regions == region) | (region is None)

    def _rounds(self, points: np.ndarray) -> np.ndarray:
        """For each point on a facet, the disc or ball that the facet stands for, or None."""
        primitives = self._primitives()
        if not any(isinstance(primitive, _Round) for primitive in primitives):
            return np.full(len(points), None)
        sides = [one if isinstance(one, _Round) else None for one in primitives for _ in one.tag]
        return np.array(sides)[np.hstack([one._distances(points) for one in primitives]).argmin(1)]

    def _rounded(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points on facets and their normals, moved to the true circles and spheres."""
        nearest = self._rounds(points)
        for one in set(filter(None, nearest)):
            radial = points[on := nearest == one] - one.center
            radial /= np.linalg.norm(radial, axis=1, keepdims=True)
            points[on] = one.center + one.radius * radial
            normals[on] = radial * np.sign((radial * normals[on]).sum(1, keepdims=True))
        return points, normals

    def __sub__(self, holes: "Shape | Sequence[Shape]") -> "Shape":
        return _Difference(self, _shapes(holes))

    def __add__(self, others: "Shape | Sequence[Shape]") -> "Shape":
        return Union([self, *_shapes(others)])

    def _primitives(self) -> list[Any]:
        """The shapes that this one is built from. Each has `_distances` from points to its tagged sides."""
        return [self]

    def _regions(self, solid: Any) -> list[Any]:
        """Each region as a set with `-`, given that `solid(primitive)` is one."""
        return [solid(self)]

    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)


@dataclass(frozen=True)
class Polygon(Shape):
    """A polygon.

    Args:
        corners: Points [x, y] in m, in order around it.
        tag: The name of its boundary, or one name for the side that starts at each corner.
    """

    corners: Any
    tag: str | Sequence[str] = "outside"
    _dimensions = 2

    def __post_init__(self) -> None:
        corners = as_corners(self.corners, "corners", 3)
        self._set(corners=corners, tag=_tags(self.tag, len(corners)))
        if not self._outline().is_valid:
            raise InputError(
                f"the polygon's sides cross or touch: {shapely.is_valid_reason(self._outline())}"
            )

    def _outline(self) -> Any:
        return shapely.Polygon(self.corners)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        sides = shapely.linestrings(np.stack([self.corners, np.roll(self.corners, -1, 0)], 1))
        return shapely.distance(shapely.points(points)[:, None], sides)


@dataclass(frozen=True)
class Rectangle(Shape):
    """A rectangle along the axes, or with three coordinates a cuboid, or with one an interval.

    Args:
        low: The least coordinates, in m.
        high: The greatest coordinates, in m.
        tag: The name of its boundary, or one name for each side: low x, high x, low y, high y and so on.
    """

    low: Any
    high: Any
    tag: str | Sequence[str] = "outside"

    def __post_init__(self) -> None:
        low = _point(self.low, "low", 1, 2, 3)
        self._set(low=low, high=_point(self.high, "high", len(low)), tag=_tags(self.tag, 2 * len(low)))
        if not np.less(low, self.high).all():
            raise InputError(f"low must be below high on every axis, not {place(low)} and {place(self.high)}")

    @property
    def _dimensions(self) -> int:
        return len(self.low)

    def _outline(self) -> Any:
        return shapely.box(*self.low, *self.high)

    def _contains(self, points: np.ndarray) -> np.ndarray:
        return ((points > self.low) & (points < self.high)).all(1)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        nearest = np.repeat(points.clip(self.low, self.high)[:, None], len(self.tag), 1)
        sides = np.arange(len(self.tag))
        nearest[:, sides, sides // 2] = np.ravel([self.low, self.high], "F")
        return np.linalg.norm(nearest - points[:, None], axis=2)


@dataclass(frozen=True)
class _Round(Shape):
    center: Any
    radius: float
    tag: str | Sequence[str] = "holes"
    _dimensions = 0

    def __post_init__(self) -> None:
        center, radius = _point(self.center, "center", self._dimensions), self.radius
        self._set(center=center, radius=positive_number(radius, "radius"), tag=_tags(self.tag, 1))

    def _distances(self, points: np.ndarray) -> np.ndarray:
        return abs(np.linalg.norm(points - self.center, axis=1, keepdims=True) - self.radius)


class Disc(_Round):
    """A disc, meshed as a polygon of equal area with 256 sides.

    Args:
        center: [x, y] in m.
        radius: In m.
        tag: The name of its rim.
    """

    _dimensions = 2

    def _outline(self) -> Any:
        step = 2 * np.pi / DISC_SIDES
        around = self.radius * math.sqrt(step / math.sin(step)) * np.exp(1j * step * np.arange(DISC_SIDES))
        return shapely.Polygon(np.c_[around.real, around.imag] + self.center)


class Ball(_Round):
    """A ball, meshed as a polyhedron of equal volume with 150 vertices.

    Args:
        center: [x, y, z] in m.
        radius: In m.
        tag: The name of its surface.
    """

    _dimensions = 3

    def _hull(self) -> ConvexHull:
        index = np.arange(BALL_VERTICES)  # on a Fibonacci spiral
        height = (2 * index + 1) / BALL_VERTICES - 1
        around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (3 - 5**0.5) * index)
        unit = np.c_[around.real, around.imag, height]
        return ConvexHull(self.center + self.radius * np.cbrt(4 / 3 * np.pi / ConvexHull(unit).volume) * unit)

    def _contains(self, points: np.ndarray) -> np.ndarray:
        planes = self._hull().equations
        return (points @ planes[:, :3].T + planes[:, 3] < 0).all(1)


@dataclass(frozen=True)
class Union(Shape):
    """Shapes that touch but do not overlap. Each stays a region, so that the mesh follows the interfaces.

    Args:
        parts: The shapes, in the order of their regions.
    """

    parts: Sequence[Shape]

    def __post_init__(self) -> None:
        self._set(parts=_shapes(self.parts))
        if not self.parts:
            raise InputError("a union needs at least one shape")

    def _primitives(self) -> list[Any]:
        return [primitive for part in self.parts for primitive in part._primitives()]

    def _regions(self, solid: Any) -> list[Any]:
        return [region for part in self.parts for region in part._regions(solid)]


@dataclass(frozen=True)
class _Difference(Shape):
    whole: Shape
    holes: tuple[Shape, ...]

    def _primitives(self) -> list[Any]:
        return [primitive for part in (self.whole, *self.holes) for primitive in part._primitives()]

    def _regions(self, solid: Any) -> list[Any]:
        regions = self.whole._regions(solid)
        for hole in (region for shape in self.holes for region in shape._regions(solid)):
            regions = [region - hole for region in regions]
        return regions


@dataclass(frozen=True)
class Mesh(Shape):
    """A mesh of two or three dimensions. Its groups of cells are the regions, and those of facets the tags.

    Outer facets in no group are tagged "outside". Where groups overlap, the smallest counts.

    Args:
        source: A file that meshio reads, or a `meshio.Mesh`, in m.
    """

    source: Any

    def __post_init__(self) -> None:
        try:
            self._set(source=replace(MeshFile.of(self.source), path=None))
        except InputError as error:
            raise InputError(f"the mesh: {error}") from None


def _shapes(shapes: Any) -> tuple[Shape, ...]:
    shapes = tuple(shapes) if isinstance(shapes, list | tuple) else (shapes,)
    if wrong := [shape for shape in shapes if not isinstance(shape, Shape)]:
        raise InputError(f"a shape combines with shapes or lists of them, not with {wrong[0]!r}")
    return shapes


def _point(value: Any, name: str, *sizes: int) -> tuple[float, ...]:
    try:
        point = np.array(value, float, ndmin=1)
    except (TypeError, ValueError):
        point = np.zeros(0)
    if point.ndim > 1 or len(point) not in sizes or not np.isfinite(point).all():
        raise InputError(f"{name} must be {' or '.join(map(str, sizes))} coordinates in m, not {value!r}")
    return tuple(point.tolist())


def _tags(tag: Any, sides: int) -> tuple[str, ...]:
    tags = tuple(tag) if isinstance(tag, list | tuple) else (tag,) * sides
    if len(tags) != sides or not all(isinstance(name, str) for name in tags):
        raise InputError(f"tag must be one name, or one for each of the {sides} sides, not {tag!r}")
    return tags


@lru_cache(32)
def _meshed(shape: Shape) -> tuple[Geometry, tuple[str, ...]]:
    if isinstance(shape, Mesh):
        return _from_groups(shape.source)
    primitives = shape._primitives()
    if any(isinstance(primitive, Mesh) for primitive in primitives):
        raise InputError("a Mesh cannot be cut or joined: do that in the program that made it")
    if len(dimensions := {primitive._dimensions for primitive in primitives}) > 1:
        raise InputError(f"shapes of {min(dimensions)} and {max(dimensions)} dimensions cannot be combined")
    points, cells, region = (_triangles if dimensions == {2} else _tetrahedra)(shape)
    used, cells = np.unique(cells, return_inverse=True)
    mesh = Geometry(points[used], np.sort(cells.reshape(len(region), -1)), region, region[:0], region[:0])
    facets = np.delete(faces_of(mesh.cells).reshape(-1, mesh.dimensions), mesh.pairs.ravel(), axis=0)
    distances = np.hstack([primitive._distances(mesh.points[facets].mean(1)) for primitive in primitives])
    names = [name for primitive in primitives for name in primitive.tag]
    return _labelled(replace(mesh, facets=facets), names, distances.argmin(1))


def _labelled(mesh: Geometry, names: list[str], index: np.ndarray) -> tuple[Geometry, tuple[str, ...]]:
    """With `names[index]` on the outer facets, as distinct tags that all occur."""
    tags = tuple(dict.fromkeys(names[one] for one in np.unique(index)))
    return replace(mesh, label=np.array([tags.index(names[one]) for one in index])), tags


def _from_groups(file: MeshFile) -> tuple[Geometry, tuple[str, ...]]:
    mesh = from_mesh(replace(file, groups={}), [""])[0]
    names, facets = list(file.groups), keys(mesh.facets, len(mesh.points))
    region, label = np.full(len(mesh.cells), len(names)), np.full(len(facets), len(names))
    for index, members in sorted(enumerate(file.groups.values()), key=lambda group: -len(group[1])):
        if members.ndim == 1:
            region[members] = index
        else:
            label[np.isin(facets, keys(members, len(mesh.points)))] = index
    region = np.unique(region, return_inverse=True)[1]
    return _labelled(replace(mesh, region=region), [*names, "outside"], label)


def _triangles(shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, cells and regions of a section."""
    regions = shape._regions(lambda primitive: primitive._outline())
    _check_filled([region.area for region in regions])
    pieces = tuple(
        (str(index), piece.exterior.coords[:-1], [hole.coords[:-1] for hole in piece.interiors])
        for index, region in enumerate(regions)
        for piece in shapely.get_parts(region)
    )
    # Its edges are cut at every neighbour's corner, so that the triangles of two regions match.
    outline = from_polygons(pieces, ())[0]
    edges = outline.points[np.vstack([outline.facets, np.asarray(outline.inner)])]
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(edges)))
    face, owner = shapely.STRtree(regions).query(shapely.point_on_surface(faces), "within")
    cells, parent = shapely.get_parts(shapely.constrained_delaunay_triangles(faces[face]), return_index=True)
    corners = shapely.get_coordinates(cells).reshape(-1, 4, 2)[:, :3]
    return outline.points, KDTree(outline.points).query(corners)[1], owner[parent]


def _tetrahedra(shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, cells and regions of a solid or a line: the cuboids' planes cut it into convex blocks."""
    primitives = list(dict.fromkeys(shape._primitives()))
    cuboids = [primitive for primitive in primitives if isinstance(primitive, Rectangle)]
    balls = {ball: ball._hull() for ball in primitives if isinstance(ball, Ball)}
    clouds = [np.vstack([hull.points, ball.center]) for ball, hull in balls.items()]
    blocks = [] if cuboids else [np.vstack(clouds)]
    if cuboids:
        ends = np.sort([end for cuboid in cuboids for end in (cuboid.low, cuboid.high)], axis=0)
        planes = [axis[np.diff(axis, prepend=-np.inf) > SAME * np.ptp(ends, axis=0).max()] for axis in ends.T]
        for spans in product(*map(pairwise, planes)):
            within = [cloud for cloud in clouds if Rectangle(*np.transpose(spans))._contains(cloud).all()]
            blocks.append(np.vstack([list(product(*spans)), *within]))
    corners = np.concatenate([_delaunay(np.unique(block, axis=0)) for block in blocks])
    centres, spans = corners.mean(1), corners[:, 1:] - corners[:, :1]
    for ball, hull in balls.items():
        if not math.isclose(abs(np.linalg.det(spans[ball._contains(centres)])).sum() / 6, hull.volume):
            raise InputError(
                f"the ball at {place(ball.center)} cuts or nearly touches another ball or the plane of a "
                "cuboid's side; mesh such a solid in another program, and give it as a Mesh"
            )
    regions = shape._regions(lambda primitive: set(np.flatnonzero(primitive._contains(centres)).tolist()))
    _check_filled(list(map(len, regions)))
    chosen = np.concatenate([sorted(region) for region in regions])
    if (count := np.bincount(chosen)).max() > 1:
        raise InputError(f"two regions overlap at {place(centres[count.argmax()])}")
    points, cells = np.unique(corners[chosen].reshape(-1, centres.shape[1]), axis=0, return_inverse=True)
    return points, cells, np.repeat(np.arange(len(regions)), list(map(len, regions)))


def _delaunay(points: np.ndarray) -> np.ndarray:
    """[cell, vertex, axis]. A slight shear picks the same diagonal on both sides of a rectangular face."""
    if points.shape[1] == 1:
        return points[None]
    centred = points - points.mean(0)
    corners = points[Delaunay(centred - 1e-4 * centred.sum(1, keepdims=True)).simplices]
    return corners[
        abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) > 1e-16 * np.ptp(points, axis=0).prod()
    ]


def _check_filled(sizes: list[float]) -> None:
    if not all(sizes):
        raise InputError(f"nothing is left of region {sizes.index(0)} once its holes are cut out")
