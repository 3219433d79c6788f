"""Which directions of the sky a body hides from points of its own surface, by casting rays."""

from typing import NamedTuple

import numpy as np
import scipy
import shapely

from thermojax.conduction.geometry.simplices import SAME

_MOST_VIEWS = 128
_ALIKE = 0.004  # views that differ by this fraction of all that a surface sees count as one
_SECTORS = 48  # of a surface of revolution
_ALBEDO = 0.2  # only to weigh the ground against the sky in that


class Views(NamedTuple):
    """What shaded points see. Those that see much the same share a view."""

    directions: np.ndarray  # [direction, axis]: unit vectors
    hidden: np.ndarray  # [view, direction], 0 to 1
    normals: np.ndarray  # [view, axis]
    of_points: np.ndarray  # each point's view, or -1 where nothing is in its way

    def seen(self, bearing: np.ndarray, elevation: np.ndarray) -> np.ndarray:
        """[view, ...]: how far other directions, as for `unit_vectors`, are clear."""
        wanted = unit_vectors(bearing, elevation)[..., :: 4 - self.normals.shape[1]]
        return 1 - self.hidden[:, scipy.spatial.KDTree(self.directions).query(wanted)[1]]


def unit_vectors(bearing: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    """[..., axis] from degrees. Bearings run clockwise from +x, seen from above."""
    turn, rise = np.broadcast_arrays(-np.radians(bearing), np.radians(elevation))
    return np.stack([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)], -1)


def sky_directions(dimensions: int) -> np.ndarray:
    """Evenly spread. A few lie just below level, by which a soffit is told from the roof of a gallery."""
    if dimensions == 2:
        return unit_vectors(np.zeros(1), np.arange(-0.5, 181))[:, ::2]
    heights = np.arange(-0.02, 1, 1 / 500)
    return unit_vectors(180 * (3 - 5**0.5) * np.arange(len(heights)), np.degrees(np.arcsin(heights)))


def views_from(
    points: np.ndarray, normals: np.ndarray, seen_at: np.ndarray, facets: np.ndarray, built_at: np.ndarray
) -> Views:
    """The views from `points` [point, axis] on a surface of `facets` [facet, vertex, axis], in m.

    A facet is in a point's way only if it is `built_at` a time before that point is `seen_at`.
    """
    directions = sky_directions(points.shape[1])
    cosines = (normals @ directions.T).clip(min=0)
    starts = points + SAME * np.ptp(facets, axis=(0, 1)).max() * normals
    hidden = np.zeros(cosines.shape, bool)
    for column, direction in enumerate(directions):
        (facing,) = np.nonzero(cosines[:, column])
        point, facet = _hits(starts[facing], direction, facets)
        hidden[facing[point[built_at[facet] <= seen_at[facing[point]]]], column] = True
    # What lies behind a surface lights the ground before it, so far as the surface is in the open.
    enclosed = hidden.sum(1, keepdims=True) / np.count_nonzero(cosines, axis=1, keepdims=True).clip(min=1)
    from_sky = (cosines * hidden)[:, directions[:, -1] > 0] / (len(directions) / 2)
    view = _grouped(np.hstack([from_sky, _ALBEDO * enclosed * (1 - normals[:, -1:]) / 2]).astype(np.float32))
    hidden = np.where(cosines > 0, hidden, enclosed)
    members = view == np.unique(view[view >= 0])[:, None]
    means = members / members.sum(1, keepdims=True)
    return Views(directions, means @ hidden, means @ normals, np.arange(1, len(means) + 1) @ members - 1)


def revolved(edges: np.ndarray, built_at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The triangles that a section's `edges` [edge, end, axis] sweep about x = 0, and when each is built."""
    turns, triangles, times = np.exp(2j * np.pi * np.arange(_SECTORS) / _SECTORS), [], []
    for time in np.unique(built_at):
        # The mesh divides straight sides, and rays take time for each triangle.
        lines = shapely.line_merge(shapely.multilinestrings(edges[built_at == time]))
        for line in shapely.get_parts(shapely.simplify(lines, SAME * np.ptp(edges), preserve_topology=False)):
            radius, height = shapely.get_coordinates(line).T[..., None]
            grid = np.stack(np.broadcast_arrays(radius * turns.real, radius * turns.imag, height), -1)
            ahead = np.roll(grid, -1, 1)
            for third in (grid[1:], ahead[:-1]):
                triangles.append(np.stack([grid[:-1], ahead[1:], third], 2).reshape(-1, 3, 3))
                times.append(np.full(len(triangles[-1]), time))
    return np.concatenate(triangles), np.concatenate(times)


def _hits(starts: np.ndarray, direction: np.ndarray, facets: np.ndarray) -> np.ndarray:
    """[2, hit]: the rays and the facets that they meet."""
    across = scipy.linalg.null_space(direction[None])
    across = np.pad(across, ((0, 0), (0, 2 - across.shape[1])))
    outlines = facets @ across
    boxes = shapely.box(*outlines.min(1).T, *outlines.max(1).T)
    ray, facet = shapely.STRtree(boxes).query(shapely.points(starts @ across))
    # The ray reaches the first corner plus a weighted sum of the edges from there.
    sides = np.swapaxes(facets[facet] - facets[facet, :1], 1, 2)
    sides[..., 0] = -direction
    (crossing,) = np.nonzero(np.linalg.det(sides))
    ray, facet = ray[crossing], facet[crossing]
    found = np.linalg.solve(sides[crossing], (starts[ray] - facets[facet, 0])[..., None])[..., 0]
    return np.stack([ray, facet])[:, (found >= -1e-9).all(1) & (found[:, 1:].sum(1) <= 1 + 1e-9)]


def _grouped(lost: np.ndarray) -> np.ndarray:
    """Each row's group, or -1 where it is near zero. The row furthest from all groups starts the next."""
    group, distance = np.full(len(lost), -1), lost.sum(1)
    for number in range(_MOST_VIEWS):
        if distance.max() < _ALIKE:
            break
        own = abs(lost - lost[distance.argmax()]).sum(1)
        group[own < distance], distance = number, np.minimum(own, distance)
    return group
