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
_MISFIT = 0.15  # of the rise: the most by which three quarters of a ring may differ from its plane


class Surroundings(NamedTuple):
    """For each part, a plane through the board around it. Points and slopes are column + i row."""

    level: np.ndarray  # at the part's centre
    slope: np.ndarray  # K/px
    radius: np.ndarray  # px, of the ring
    stepped: np.ndarray  # whether the ring crosses a step, such as the board's edge; its slope is then 0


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
    misfit = abs(values - level[:, None] - (slope.conj()[:, None] * rays).real)
    # A plane through a step would make a part of its warm side.
    stepped = np.sort(misfit)[:, -_PAIRS // 2] > _MISFIT * rise
    low, middle, high = np.sort(values)[:, [4, _PAIRS, -5]].T
    over_bench = stepped & (middle - low > high - middle)
    level = np.where(over_bench, np.maximum(level, middle), level)
    return Surroundings(level, np.where(stepped, 0, slope), radii * _RADII[ring], stepped)


def of_regions(frame: np.ndarray, mask: np.ndarray, regions: Sequence[MaskRegion]) -> Surroundings:
    """The surroundings of each of the mask's regions, about its centroid."""
    radii = [0.8 * np.count_nonzero(region.pixels) ** 0.5 + 1 for region in regions]
    peaks = [frame[region.row, region.column] for region in regions]
    return surroundings(frame, mask, *map(np.array, ([region.centroid for region in regions], radii, peaks)))


def local_rises(
    frame: np.ndarray, mask: np.ndarray, regions: Sequence[MaskRegion]
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's highest rise in K above the plane through its surroundings, and whether that fits."""
    rises, around = [], of_regions(frame, mask, regions)
    for region, level, slope, *_ in zip(regions, *around, strict=True):
        (top, left, bottom, right), centre = region.box, region.centroid
        down, across = np.arange(top, bottom) - centre.imag, np.arange(left, right) - centre.real
        plane = (level + slope.imag * down)[:, None] + slope.real * across
        rises.append(float((frame[region.window] - plane)[region.pixels].max(initial=0)))
    return np.array(rises), ~around.stepped


def halo(frame: np.ndarray, mask: np.ndarray, source: MaskRegion, cells: int) -> np.ndarray:
    """What `source` adds, as a function of the distance from it, found on at most `cells` cells a side."""
    cell = -(-max(frame.shape) // cells) | 1  # odd, so that a pixel lies at its centre
    coarse, outside = np.s_[cell // 2 :: cell, cell // 2 :: cell], np.ones(frame.shape, np.uint8)
    outside[source.window] = ~source.pixels
    if outside[coarse].all() or not (free := ~mask[coarse]).any():
        return np.zeros_like(frame)
    distance = cv2.distanceTransform(outside[coarse], cv2.DIST_L2, 5)
    rings, values = np.rint(distance[free]).astype(int), frame[coarse][free]
    filled = np.flatnonzero(counts := np.bincount(rings))
    # A low quantile of each ring, since other parts only add to it.
    ranked = values[np.argsort(rings * (np.ptp(values) + 1.0) + values)]
    added = np.interp(distance, filled, ranked[(counts.cumsum() - counts + counts // 3)[filled]])
    enlarge = np.array([[cell, 0, cell // 2], [0, cell, cell // 2]], float)
    return cv2.warpAffine(
        added.astype(np.float32), enlarge, frame.shape[::-1], borderMode=cv2.BORDER_REPLICATE
    )
