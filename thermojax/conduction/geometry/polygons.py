"""Sections from polygons with holes, joined along their edges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from thermojax.conduction.geometry.simplices import (
    SAME,
    Geometry,
    components,
    place,
)
from thermojax.errors import InputError
from thermojax.quantities import magnitude

MOST_CORNERS = 50_000
CIRCLE_SIDES = 64  # of equal area, so the rim is 0.04% too long
_NEAR = 1e-4  # of the body's size: a gap this narrow is taken for a slip

Corners = tuple[tuple[float, ...], ...]


def as_corners(points: Any, name: str, least: int) -> Corners:
    """As tuples, since geometry is structure to JAX: changing it meshes and compiles anew."""
    try:
        array = np.asarray(magnitude(points, "points"), float)
    except (TypeError, ValueError):
        array = np.zeros(0)
    if array.ndim != 2 or array.shape[1] != 2 or len(array) < least or not np.isfinite(array).all():
        raise InputError(f"{name} must be a list of at least {least} points [x, y] in m, none of them traced")
    return tuple(map(tuple, array.tolist()))


@dataclass(frozen=True)
class Circle:
    """A round hole, or its rim.

    Args:
        center: [x, y] in m.
        radius: In m.
    """

    center: tuple[float, ...]
    radius: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "center", as_corners([self.center], "center", 1)[0])
        if not 0 < self.radius < np.inf:
            raise InputError(f"radius must be positive and finite, not {self.radius}")


Shape = tuple[str, Corners | None, Sequence[Corners | Circle]]


def _ring(outline: Corners | Circle) -> np.ndarray:
    if not isinstance(outline, Circle):
        return np.array(outline)
    step = 2 * np.pi / CIRCLE_SIDES
    around = outline.radius * math.sqrt(step / math.sin(step)) * np.exp(1j * step * np.arange(CIRCLE_SIDES))
    return np.c_[around.real, around.imag] + outline.center


def from_polygons(regions: tuple[Shape, ...], paths: Sequence[Any]) -> tuple[Geometry, set[Any]]:
    """The edges, cut wherever a corner or the end of a path lies on them, and the regions that touch."""
    rings = [[_ring(outline) for outline in (polygon or (), *holes)] for _, polygon, holes in regions]
    corners = np.concatenate([ring for own in rings for ring in own])
    if len(corners) > MOST_CORNERS:
        raise InputError(f"the regions have {len(corners):,} corners, over the limit of {MOST_CORNERS:,}")
    size = np.ptp(corners, axis=0).max()
    polygons = [shapely.Polygon(own[0], own[1:]) for own in rings]
    for (name, _, _), polygon in zip(regions, polygons, strict=True):
        if not polygon.is_valid:
            cause, _, where = shapely.is_valid_reason(polygon).rstrip("]").partition("[")
            cause = (
                "its edges cross or touch"
                if "intersection" in cause
                else cause.lower().replace("shell", "it")
            )
            raise InputError(f"region '{name}': {cause} at {place(where.split())}")
    for first, second in shapely.STRtree(polygons).query(polygons, "intersects").T:
        if (
            first < second
            and not (both := (polygons[first] & polygons[second]).buffer(-SAME * size)).is_empty
        ):
            where = place(both.representative_point().coords[0])
            raise InputError(f"regions '{regions[first][0]}' and '{regions[second][0]}' overlap at {where}")

    # A path's points are typed by eye, so each is put on the nearest edge.
    ends = shapely.points(
        [point for path in paths if isinstance(path, tuple) for point in path] or np.zeros((0, 2))
    )
    ends = ends[
        shapely.distance(ends, shapely.multipoints(corners)) > _slack(size, shapely.MultiPolygon(polygons))
    ]
    links = shapely.shortest_line(ends, shapely.MultiPolygon(polygons).boundary)
    cuts = shapely.get_coordinates(links)[1::2][shapely.length(links) < _NEAR * size]
    points = np.concatenate([corners, cuts])
    tree = shapely.STRtree(shapely.points(points))
    same = components(len(points), *tree.query(tree.geometries, "dwithin", SAME * size))
    first_of = np.unique(same, return_index=True)[1]
    starts, stops = corners, np.concatenate([np.roll(ring, -1, 0) for own in rings for ring in own])
    owner = np.concatenate([np.full(len(ring), index) for index, own in enumerate(rings) for ring in own])
    edge, point = tree.query(shapely.linestrings(np.stack([starts, stops], 1)), "dwithin", SAME * size)
    order = np.lexsort((((points[point] - starts[edge]) * (stops - starts)[edge]).sum(1), edge))
    edge, vertex = edge[order], same[point[order]]
    (piece,) = np.nonzero((np.diff(edge) == 0) & (np.diff(vertex) != 0))
    edges, owner = np.sort(np.c_[vertex[piece], vertex[piece + 1]], axis=1), owner[edge[piece]]
    unique, which, count = np.unique(edges, axis=0, return_inverse=True, return_counts=True)
    outer, points = count[which.ravel()] == 1, points[first_of]

    free = shapely.linestrings(points[edges[outer]])
    for first, second in shapely.STRtree(free).query(free, "dwithin", _NEAR * size).T:
        one, other = owner[outer][[first, second]]
        if (
            one < other
            and (along := free[first] & free[second].buffer(_NEAR * size)).length > 50 * _NEAR * size
        ):
            raise InputError(
                f"regions '{regions[one][0]}' and '{regions[other][0]}' almost touch at "
                f"{place(along.centroid.coords[0])}: give both the same corners there"
            )
    by_edge = owner[~outer][np.argsort(which.ravel()[~outer], kind="stable")]
    touching = set(zip(by_edge[::2].tolist(), by_edge[1::2].tolist(), strict=False))
    none = np.zeros(0, int)
    return Geometry(
        points, none.reshape(0, 3), none, edges[outer], none, polygons, unique[count > 1]
    ), touching


def _slack(size: float, shape: Any) -> float:
    """How far a typed path may be from an edge: well within any thin feature."""
    return min(_NEAR * size, max(shapely.minimum_clearance(shape) / 4, SAME * size))


def on_path(geometry: Geometry, path: Corners | Circle) -> np.ndarray:
    if geometry.dimensions == 3:
        raise InputError("in three dimensions a boundary goes by the name of a group")
    ends = geometry.points[geometry.facets]
    if isinstance(path, Circle):
        radii = np.linalg.norm(ends - path.center, axis=2) / path.radius
        if not (on := (abs(radii - 1) < 2e-3).all(1)).any():
            raise InputError(
                f"no outer edge lies on the circle of radius {path.radius:g} about {place(path.center)}"
            )
        return on
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    slack = _slack(geometry.size, shapely.multilinestrings(ends))
    near = np.zeros(len(ends), bool)
    for start, stop in pairwise(path):
        on = shapely.dwithin(shapely.points(ends), shapely.LineString([start, stop]), slack).all(1)
        if start != stop and not lengths[on].any():
            raise InputError(f"the path from {place(start)} to {place(stop)} lies on no outer edge")
        near |= on
    return near
