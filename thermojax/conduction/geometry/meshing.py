"""Meshes graded to corners, to the waterline, and to the depth that each forcing reaches."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import Delaunay, KDTree

from thermojax.conduction.geometry.simplices import MOST_CELLS, Geometry, edges_of, keys, place
from thermojax.errors import InputError

SizeFunction = Callable[[np.ndarray], np.ndarray]

_GROWTH = 0.6  # of the cells' size with the distance from a feature
_LAYER_RATIO = 2.6  # of the depths of successive boundary layers
_SHARP = np.cos(np.radians(20))


class Grading(NamedTuple):
    """What a mesh must resolve. The sequences have one entry for each boundary."""

    skins: Sequence[float]  # m: the depth that its quickest forcing reaches, or inf
    waterlines: Sequence[tuple[float, float] | None]  # m: the lowest and highest level
    inner_skin: float  # m: the same depth beside edges between regions
    spots: Sequence[Sequence[float]] = ()  # each a point, and the size of the cells wanted there
    front: float = 1.0  # the largest cell of a slab, as a fraction of it, which a freezing front keeps small


def graded(geometry: Geometry, grading: Grading, refinement: float) -> Geometry:
    """A mesh of about isotropic cells, whose sizes fall as 1 / `refinement`."""
    sources = [
        _waterlines(geometry, grading, refinement),
        np.reshape(grading.spots, (-1, geometry.dimensions + 1)),
    ]
    if geometry.polygons:
        sources.append(_corners(geometry, grading, refinement))
    size = _size_function(
        np.concatenate(sources), geometry.size / 5 / refinement if geometry.polygons else np.inf
    )
    return _triangulated(geometry, size) if geometry.polygons else _bisected(geometry, size, refinement)


def graded_line(layers: Geometry, grading: Grading, refinement: float) -> Geometry:
    """Of one dimension, growing from both ends of each layer."""
    ends, skin = layers.points[:, 0], min(*grading.skins, grading.inner_skin)
    parts = []
    for start, stop in pairwise(ends):
        most = min((stop - start) / 4, grading.front * layers.size) / refinement
        sizes = np.minimum(min(skin / refinement, most) * (1 + 0.3 / refinement) ** np.arange(1000), most)
        sizes = np.r_[sizes, np.full(int((stop - start) / most), most)]
        half = np.cumsum(sizes[: np.searchsorted(np.cumsum(sizes), (stop - start) / 2) + 1])
        half *= (stop - start) / 2 / half[-1]
        parts.append(np.r_[start + half, stop - half[-2::-1], stop])
    points, region = (
        np.r_[ends[0], np.concatenate(parts)],
        np.arange(len(parts)).repeat(list(map(len, parts))),
    )
    cells = np.arange(len(region))[:, None] + [0, 1]
    return Geometry(points[:, None], cells, region, np.array([[0], [len(region)]]), np.arange(2))


def _size_function(sources: np.ndarray, largest: float) -> SizeFunction:
    """From rows of a point and the size wanted there, to the size anywhere."""
    octaves = np.floor(2 * np.log2(sources[:, -1]))
    groups = [(KDTree(own[:, :-1]), own[:, -1]) for own in (sources[octaves == one] for one in set(octaves))]

    def size(points: np.ndarray) -> np.ndarray:
        least = np.full(len(points), largest)
        for tree, sizes in groups:
            distance, nearest = tree.query(points)
            least = np.minimum(least, sizes[nearest] + _GROWTH * (distance - sizes[nearest] / 2).clip(0))
        return least

    return size


def _waterlines(geometry: Geometry, grading: Grading, refinement: float) -> np.ndarray:
    """Points all over the part of the boundary that the level passes."""
    sources = [np.zeros((0, geometry.dimensions + 1))]
    for index, levels in enumerate(grading.waterlines):
        if levels is None:
            continue
        size = (
            max(min(3 * grading.skins[index], geometry.size / 200), (levels[1] - levels[0]) / 8) / refinement
        )
        size /= 1 if levels[1] - levels[0] > size else 4 * refinement  # a still level is a singular corner
        corners = geometry.points[geometry.facets[geometry.label == index]]
        while len(corners):
            corners = corners[(corners[..., -1].max(1) >= levels[0]) & (corners[..., -1].min(1) <= levels[1])]
            _check_count(len(corners))
            spans = np.linalg.norm(np.roll(corners, -1, 1) - corners, axis=2)
            small = spans.max(1, initial=0) <= size
            sources.append(np.c_[corners[small].mean(1), np.full(small.sum(), size)])
            # Each of the others is halved across its longest edge, which is first turned to the front.
            turn = (spans[~small].argmax(1)[:, None] + np.arange(corners.shape[1])) % corners.shape[1]
            halves = np.stack([np.take_along_axis(corners[~small], turn[..., None], 1)] * 2)
            halves[0, :, 0] = halves[1, :, 1] = halves[0, :, :2].mean(1)
            corners = halves.reshape(-1, *corners.shape[1:])
    return np.concatenate(sources)


def _corners(outline: Geometry, grading: Grading, refinement: float) -> np.ndarray:
    """A size at each corner: that of the nearest feature, and less where the temperature is singular."""
    assert outline.inner is not None
    points, edges = outline.points, np.concatenate([outline.facets, outline.inner])
    labels = np.r_[outline.label, np.full(len(outline.inner), -1)]
    spans = points[edges[:, 1]] - points[edges[:, 0]]
    lengths, ends = np.linalg.norm(spans, axis=1), edges.T.ravel()

    def least(values: np.ndarray) -> np.ndarray:
        found = np.full(len(points), np.inf)
        np.minimum.at(found, ends, np.tile(values, 2))
        return found

    feature = least(lengths)
    used = np.isfinite(feature)
    lines, dots = shapely.linestrings(points[edges]), shapely.points(points)
    dot, line = shapely.STRtree(lines).query(dots, "dwithin", np.where(used, feature, 0))
    apart = (edges[line] != dot[:, None]).all(1)
    np.minimum.at(feature, dot[apart], shapely.distance(dots[dot[apart]], lines[line[apart]]))

    pull = np.zeros_like(points)
    np.add.at(pull, ends, np.concatenate([spans, -spans]) / np.tile(lengths, 2)[:, None])
    bent = (pull**2).sum(1) > 2 - 2 * _SHARP
    joint = (np.bincount(ends, minlength=len(points)) != 2) | (least(labels) != -least(-labels))
    skin = least(np.r_[grading.skins, grading.inner_skin][labels])
    sharp = np.minimum(feature / 4 / refinement**3, 2 * skin / refinement)
    return np.c_[points, np.where(bent | joint, sharp, 1.5 * feature)][used]


def _triangulated(outline: Geometry, size: SizeFunction) -> Geometry:
    """A Delaunay triangulation of the edges, cut to size, and of the centres of a quadtree between them."""
    assert outline.inner is not None
    points, edges = outline.points, np.concatenate([outline.facets, outline.inner])
    label = np.r_[outline.label, np.full(len(outline.inner), -1)]
    lines = shapely.STRtree(shapely.linestrings(points[edges]))

    def cut(chosen: np.ndarray) -> None:
        nonlocal points, edges, label
        (start, stop), new = edges[chosen].T, len(points) + np.arange(chosen.sum())
        # Beside a corner, at a power of two from it: cuts on both sides of a sharp one then match.
        length = np.linalg.norm(points[stop] - points[start], axis=1)
        at_corner = (start < len(outline.points)) & (stop >= len(outline.points))
        fraction = np.where(at_corner, 2 ** np.round(np.log2(length / 2)) / length, 0.5)[:, None]
        points = np.r_[points, points[start] + fraction * (points[stop] - points[start])]
        edges = np.r_[edges[~chosen], np.c_[start, new], np.c_[stop, new]]
        label = np.r_[label[~chosen], label[chosen], label[chosen]]
        _check_count(len(edges))

    while (long := _lengths(points, edges) > 1.3 * size(points[edges].mean(1))).any():
        cut(long)

    middle, side = (points.min(0) + points.max(0)) / 2, outline.size
    compass, whole = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]), shapely.MultiPolygon(outline.polygons)
    centres, inside = middle[None], [points]
    while len(centres):
        _check_count(len(centres))
        dots = shapely.points(centres)
        clear = lines.query_nearest(dots, return_distance=True, all_matches=False)[1]
        within = np.any([shapely.contains_xy(polygon, *centres.T) for polygon in whole.geoms], axis=0)
        split = side > 1.4 * size(centres)
        inside.append(centres[within & ~split & (clear > 0.5 * side)])
        centres = (centres[split & (within | (clear < side)), None] + compass * side / 4).reshape(-1, 2)
        side /= 2
    points = np.concatenate([*inside, middle + 3 * outline.size * compass])

    for _ in range(60):
        cells = np.sort(Delaunay(points - middle).simplices, axis=1)
        if not (lost := ~np.isin(keys(edges, len(points)), keys(edges_of(cells), len(points)))).any():
            break
        cut(lost)
    else:
        raise InputError(
            f"the section cannot be meshed at {place(points[edges[lost][0, 0]])}: it is too fine there"
        )
    region, centroids = np.full(len(cells), -1), points[cells].mean(1).T
    for index, polygon in enumerate(outline.polygons):
        region[shapely.contains_xy(polygon, *centroids)] = index
    return Geometry(points, cells[region >= 0], region[region >= 0], edges[label >= 0], label[label >= 0])


def _bisected(mesh: Geometry, size: SizeFunction, refinement: float) -> Geometry:
    """A given mesh, with its edges halved until they meet `size` and its own sizes over `refinement`."""
    edges, own = _edges(mesh), np.zeros(len(mesh.points))
    np.maximum.at(own, edges, _lengths(mesh.points, edges)[:, None] / refinement)
    while True:
        wanted = np.minimum(1.001 * own[edges].mean(1), 1.5 * size(mesh.points[edges].mean(1)))
        if not len(long := edges[_lengths(mesh.points, edges) > wanted]):
            return mesh
        mesh, own = split_edges(mesh, long, 0.5), np.r_[own, own[long].mean(1)]
        edges = _edges(mesh)


def layered(mesh: Geometry, grading: Grading, refinement: float) -> Geometry:
    """The mesh with thin cells along each boundary, down to the depth that its forcing reaches.

    Heat flows mostly along the normal there, so the cells can be far longer than they are deep.
    """
    between = mesh.interfaces()
    skins = np.r_[np.asarray(grading.skins)[mesh.label], np.full(len(between), grading.inner_skin)]
    facets, skins = np.r_[mesh.facets, between][np.isfinite(skins)], skins[np.isfinite(skins)] / refinement
    if not len(facets):
        return mesh
    skin, count = np.full(len(mesh.points), np.inf), len(mesh.points)
    np.minimum.at(skin, facets, skins[:, None])
    # An edge from one such boundary to another needs a vertex in between for the layers to end on.
    edges, along = _edges(mesh), keys(edges_of(facets), count)
    across = np.isfinite(skin[edges]).all(1) & ~np.isin(keys(edges, count), along)
    mesh = split_edges(mesh, edges[across & (_lengths(mesh.points, edges) > 2 * skin[edges].min(1))], 0.5)
    # The mean of n nᵀ, from which an edge's depth follows even at a corner.
    spans = np.diff(mesh.points[facets], axis=1)
    normals = np.linalg.svd(spans)[2][:, -1]
    projection = np.zeros((count, mesh.dimensions, mesh.dimensions))
    np.add.at(projection, facets, (normals[:, :, None] * normals[:, None])[:, None])
    projection /= np.trace(projection, axis1=1, axis2=2).clip(1)[:, None, None]

    ratio = _LAYER_RATIO ** (1 / refinement**0.5)
    longest = _lengths(mesh.points, edges).max()
    for level in range(int(np.log(max(longest / skin.min(), 1)) / np.log(ratio)), -1, -1):
        edges = _edges(mesh)
        on = np.isfinite(np.r_[skin, np.inf][edges.clip(max=count)])
        edges = np.where(on[:, :1], edges, edges[:, ::-1])[on.sum(1) == 1]
        span = mesh.points[edges[:, 1]] - mesh.points[edges[:, 0]]
        depth = np.sqrt(np.einsum("ea,eab,eb->e", span, projection[edges[:, 0]], span).clip(1e-300))
        fraction = skin[edges[:, 0]] * ratio**level / depth
        mesh = split_edges(mesh, edges[fraction < 0.55], fraction[fraction < 0.55])
    return mesh


def split_edges(mesh: Geometry, edges: np.ndarray, fraction: np.ndarray | float) -> Geometry:
    """The mesh with a new vertex on each edge, that fraction of the way from its first end.

    Every simplex cuts its edges in one order, the longest first, and so the mesh stays conforming.
    """
    if not len(edges):
        return mesh
    start, stop = mesh.points[edges.T]
    points = np.r_[mesh.points, start + np.reshape(fraction, (-1, 1)) * (stop - start)]
    names = keys(np.sort(edges, axis=1), len(points))
    order = np.argsort(names)
    priority = np.argsort(np.argsort(_lengths(mesh.points, edges), kind="stable"))

    def split(simplices: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if simplices.shape[1] == 1:  # the facets of a line are points, which have no edges
            return simplices, tags
        ends, done = np.array(list(combinations(range(simplices.shape[1]), 2))), []
        while len(simplices):
            own = keys(edges_of(simplices), len(points))
            found = order[np.searchsorted(names, own, sorter=order).clip(max=len(order) - 1)]
            rank = np.where(names[found] == own, priority[found], -1)
            whole = rank.max(1) < 0
            done.append(np.c_[simplices[whole], tags[whole]])
            best, rows = rank[~whole].argmax(1), np.arange((~whole).sum())
            halves = np.stack([simplices[~whole]] * 2)
            halves[[[0], [1]], rows, ends[best].T] = len(mesh.points) + found[~whole][rows, best]
            simplices, tags = np.sort(np.concatenate(halves), axis=1), np.tile(tags[~whole], 2)
            _check_count(len(simplices) + sum(map(len, done)))
        joined = np.concatenate(done)
        return joined[:, :-1], joined[:, -1]

    (cells, region), (facets, label) = split(mesh.cells, mesh.region), split(mesh.facets, mesh.label)
    return replace(mesh, points=points, cells=cells, region=region, facets=facets, label=label)


def _edges(mesh: Geometry) -> np.ndarray:
    count = len(mesh.points)
    return np.stack(np.divmod(np.unique(keys(edges_of(mesh.cells), count)), count)[::-1], axis=1)


def _lengths(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[edges[:, 1]] - points[edges[:, 0]], axis=1)


def _check_count(count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(f"the mesh would have more than {MOST_CELLS:,} cells, which take 16 GB")
