"""The temperature that the board would have at a part without that part, from rings around it.

Opposite points of a ring are averaged, which cancels a slope such as a hotter neighbour's, and the median
over the directions ignores other parts. The ring widens until it has left the part's own halo.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from thermojax.pcb.descriptors import MaskRegion

_PAIRS = 12  # of opposite points on a ring
_DIRECTIONS = np.exp(1j * np.pi * (np.arange(2 * _PAIRS) + 0.5) / _PAIRS)
_RADII = 2 ** (np.arange(11) / 3)  # in units of the first
_FLAT = 0.04  # a ring lies on the surroundings if the next two add under this fraction to the rise
MISFIT = 0.15  # of the rise: the most by which three quarters of a ring may differ from its plane


class Surroundings(NamedTuple):
    """For each part, a plane through the board around it. Points and slopes are column + i row."""

    level: np.ndarray  # at the part's centre
    slope: np.ndarray  # K/px
    radius: np.ndarray  # px, of the ring
    stepped: np.ndarray  # whether the ring crosses a step, such as the board's edge; its slope is then 0
    misfit: np.ndarray  # K, by which a quarter of the ring differs from the plane


def surroundings(
    frame: np.ndarray, mask: np.ndarray, centres: np.ndarray, radii: np.ndarray, peaks: np.ndarray
) -> Surroundings:
    """Those of the parts at `centres` that reach `peaks`, on rings of at least `radii` pixels.

    The frame has no NaN. Beyond its edge a ring takes the edge's value, and in `mask` the opposite point's.
    """
    rays = radii[:, None, None] * (_RADII[:, None] * _DIRECTIONS)
    points = centres[:, None, None] + (0.5 + 0.5j) + rays
    rows, columns = points.imag.clip(0, len(frame) - 1), points.real.clip(0, frame.shape[1] - 1)
    at = rows.astype(int) * frame.shape[1] + columns.astype(int)
    values = frame.take(at)
    values = np.where(mask.take(at), np.minimum(values, np.roll(values, _PAIRS, -1)), values)
    levels = np.sort(values[..., :_PAIRS] + values[..., _PAIRS:])[..., _PAIRS // 2 - 1] / 2
    rises = peaks[:, None] - levels
    flat = np.ones(rises.shape, bool)
    flat[:, :-2] = np.maximum(rises[:, 1:-1], rises[:, 2:]) < (1 + _FLAT) * rises[:, :-2]
    # Where the fall slows and then steepens again, the ring is about to leave the board or meet a cold part.
    falls = np.diff(rises)
    flat[:, 1:-2] |= falls[:, 1:-1] < np.minimum(
        np.minimum(falls[:, :-2], falls[:, 2:] / 1.5), 0.08 * rises[:, 1:-2]
    )
    part, ring = np.arange(len(centres)), flat.argmax(1)
    level, rise, values, rays = (each[part, ring] for each in (levels, rises, values, rays))
    # Four points at right angles give one estimate of the slope.
    slopes = (values / (2 * rays.conj())).reshape(len(part), 4, _PAIRS // 2).sum(1)
    slope = np.sort([slopes.real, slopes.imag])[..., _PAIRS // 4 - 1 : _PAIRS // 4 + 1].mean(2).T @ [1, 1j]
    misfit = np.sort(abs(values - level[:, None] - (slope.conj()[:, None] * rays).real))[:, -_PAIRS // 2]
    # A plane through a step would make a part of its warm side.
    stepped = misfit > MISFIT * rise
    low, middle, high = np.sort(values)[:, [4, _PAIRS, -5]].T
    over_bench = stepped & (middle - low > high - middle)
    level = np.where(over_bench, np.maximum(level, middle), level)
    return Surroundings(level, np.where(stepped, 0, slope), radii * _RADII[ring], stepped, misfit)


def of_regions(frame: np.ndarray, mask: np.ndarray, regions: Sequence[MaskRegion]) -> Surroundings:
    """The surroundings of each of the mask's regions, about its centroid."""
    radii = [0.8 * np.count_nonzero(region.pixels) ** 0.5 + 1 for region in regions]
    peaks = [frame[region.row, region.column] for region in regions]
    return surroundings(frame, mask, *map(np.array, ([region.centroid for region in regions], radii, peaks)))


def local_rises(
    frame: np.ndarray, mask: np.ndarray, regions: Sequence[MaskRegion]
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's highest rise in K above the plane through its surroundings, and that plane's misfit."""
    rises, around = [], of_regions(frame, mask, regions)
    for region, level, slope, *_ in zip(regions, *around, strict=True):
        (top, left, bottom, right), centre = region.box, region.centroid
        down, across = np.arange(top, bottom) - centre.imag, np.arange(left, right) - centre.real
        plane = (level + slope.imag * down)[:, None] + slope.real * across
        rises.append(float((frame[region.window] - plane)[region.pixels].max(initial=0)))
    return np.array(rises), around.misfit


def halos(frame: np.ndarray, mask: np.ndarray, sources: Sequence[MaskRegion], cell: int) -> np.ndarray:
    """What each source adds around itself, [source, row, column], in the middle of each odd `cell`.

    Each is a function of the better of two distances, fitted in turns to the frame less the others.
    """
    coarse = np.s_[cell // 2 :: cell, cell // 2 :: cell]
    rest, free = frame[coarse].copy(), ~mask[coarse]
    added = np.zeros((len(sources), *rest.shape), np.float32)
    choices = [_distances(frame, source, cell) for source in sources if free.any()]
    for own, distances in [*zip(added, choices, strict=False)] * min(len(sources), 2):
        rest += own
        fits = [_profile(rest, free, distance) for distance in distances]
        near = free & (distances[0] < 2 * np.count_nonzero(distances[0] == 0) ** 0.5)
        own[:] = min(fits, key=lambda fit: np.sqrt(abs(rest - fit)[near]).sum())
        rest -= own
    return added


def enlarged(cells: np.ndarray, cell: int, shape: tuple[int, ...]) -> np.ndarray:
    """One of the `halos` at the frame's size."""
    scale = np.array([[cell, 0, cell // 2], [0, cell, cell // 2]], float)
    return cv2.warpAffine(cells, scale, shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def _distances(frame: np.ndarray, source: MaskRegion, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """In cells from its outline, as heat spreads around a package, and along ellipses of its own shape."""
    outside = np.ones(frame.shape, np.uint8)
    outside[source.window] = ~source.pixels
    from_outline = cv2.distanceTransform(outside[cell // 2 :: cell, cell // 2 :: cell], cv2.DIST_L2, 5)
    values = frame[source.window][source.pixels]
    points, weights = np.argwhere(source.pixels) + source.box[:2], values - values.min() + 1e-3
    centre = np.average(points, 0, weights)
    moments = ((points - centre).T * weights) @ (points - centre) / weights.sum() + np.eye(2) / 12
    (yy, xy), (_, xx) = np.linalg.inv(moments) * np.linalg.det(moments) ** 0.5 / cell**2
    y, x = (np.arange(cell // 2, side, cell) - at for side, at in zip(frame.shape, centre, strict=True))
    elliptic = np.sqrt(abs((yy * y**2)[:, None] + np.outer(2 * xy * y, x) + xx * x**2))
    return from_outline.clip(max=sum(frame.shape)), elliptic  # a source between cells is endlessly far


def _profile(values: np.ndarray, free: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """A low quantile of the `free` values in each ring, since other parts only add to them."""
    away, values = distance[free], values[free].astype(float)
    rings, span = np.rint(away).astype(int), 2 * abs(values).max() + 1
    filled = np.flatnonzero(counts := np.bincount(rings))
    low = np.sort(rings * span + values)[(counts.cumsum() - counts + counts // 3)[filled]] - filled * span
    # On a falling profile that quantile lies a sixth of a ring beyond the middle.
    return np.interp(distance, np.bincount(rings, away)[filled] / counts[filled] + 1 / 6, low)
