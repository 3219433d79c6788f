"""Each frame's drift and the camera's vignetting, from the differences where frames overlap.

A frame reads the surface, plus an offset, plus the vignetting: a polynomial that all frames share. As the
housing warms that pattern changes, so each frame also has a slope and a bowl of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from thermojax.imaging.mosaics.alignment import Alignment
from thermojax.imaging.mosaics.least_squares import NormalEquations
from thermojax.imaging.mosaics.matching import Pair
from thermojax.imaging.mosaics.views import View, distorted, project, to_pixels, undistorted

_POWERS = [(i, degree - i) for degree in range(1, 5) for i in range(degree + 1)]
# Prior standard deviations in K at a frame's side, of the vignetting's terms beyond its slopes.
_SHARED = np.array([*[0.3] * (len(_POWERS) - 2), 3, 1, 0.3])
_BEND = np.array([1, -2, 1])
_SAMPLES, _BLOCK = 24, 128
_INDEPENDENT = 20  # an overlap's errors are smooth, so its samples count as this many


class Drift(NamedTuple):
    """Coefficients in K: `own[frame]` of the offset, two slopes and the bowl, and the vignetting's."""

    own: np.ndarray
    shared: np.ndarray

    def vignetting(self, points: np.ndarray) -> np.ndarray:
        return _shared_terms(points) @ self.shared

    def error(self, frame: int, shape: tuple[int, int]) -> np.ndarray:
        """By how many K each pixel of a frame reads too warm."""
        rows, columns = ((np.linspace(0, count - 1, 33) - (count - 1) / 2) / max(shape) for count in shape)
        points = np.stack(np.meshgrid(columns, rows), -1)
        coarse = (_own_terms(points) @ self.own[frame] + self.vignetting(points)).astype(np.float32)
        enlarge = np.array([[32 / (shape[1] - 1), 0, 0], [0, 32 / (shape[0] - 1), 0]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(coarse, enlarge, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def solve_drift(
    views: Sequence[View], alignment: Alignment, pairs: Sequence[Pair]
) -> tuple[Drift, float, float]:
    """The drift, and the median difference between overlapping frames in K, before and after it is removed.

    Overlaps cannot tell the level of the whole. The middle of the median frame is taken to be right.
    """
    ends = np.array(pairs)
    points, gaps, steps = map(
        np.array, zip(*(_samples(views, alignment, *pair) for pair in pairs), strict=True)
    )
    own = np.arange(4 * len(views)).reshape(-1, 4)
    shared = np.tile(own.size + np.arange(2 + len(_SHARED)), (len(ends), 1))
    unknowns = np.hstack([*own[ends.T], shared])
    solution = np.zeros(own.size + 2 + len(_SHARED))
    if not (known := np.isfinite(gaps + steps)).any():
        return Drift(solution[own], solution[own.size :]), 0.0, 0.0
    gaps, steps = np.where(known, gaps, 0), np.where(known, steps, 0)
    counts = np.maximum(known.sum(1, keepdims=True), 1)
    left = gaps - gaps.sum(1, keepdims=True) / counts
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(ends), _BLOCK)]
    times = [view.header.time and view.header.time.replace(tzinfo=None) for view in views]
    order = np.argsort(np.array(times), kind="stable") if all(times) else np.arange(len(views))
    triples = np.column_stack([order[:-2], order[1:-1], order[2:]])

    def terms(block: slice) -> np.ndarray:
        here, there = points[block, 0], points[block, 1]
        return np.concatenate(
            [_own_terms(here), -_own_terms(there), _shared_terms(here) - _shared_terms(there)], -1
        )

    for attempt in range(5):
        noise = 1.5 * np.median(abs(left[known])) + 1e-3
        # A Cauchy loss, and less trust at edges, where a slight misalignment reads as a difference.
        variance = noise**2 + (left / 2) ** 2 + (steps / 4) ** 2
        weights = known * np.sqrt(_INDEPENDENT / _SAMPLES**2 / variance)
        equations = NormalEquations(len(solution))
        for block in blocks:
            equations.add(terms(block) * weights[block, :, None], (gaps * weights)[block], unknowns[block])
        # Only a camera whose frames disagree is suspected of a pattern that changes, or that has a slope.
        spread, pattern = np.r_[100, [min(noise, 0.2)] * 3], np.r_[noise, noise, _SHARED]
        if attempt:
            # Overlaps cannot tell such a slope from drift, but drift is bounded and mostly steady.
            offsets = solution[own[:, 0]]
            spread[0] = max(2 * offsets.std(), 2)
            # Terms that the frames do not need fade out, or their noise would add up across the mosaic.
            spread[1:] = np.clip(1.5 * solution[own[:, 1:]].std(0), 1e-4, spread[1:])
            bends = offsets[triples] @ _BEND
            steady = 1 / np.hypot(1.5 * np.median(abs(bends)) + 0.05, bends) if len(bends) > 3 else 0 * bends
            equations.add(steady[:, None, None] * _BEND, np.zeros((len(bends), 1)), own[triples, 0])
        solution = equations.solve(np.r_[np.tile(spread, len(views)), pattern] ** -2)
        left = gaps - np.concatenate([(terms(b) @ solution[unknowns[b], None])[..., 0] for b in blocks])
    solution[own[:, 0]] -= np.median(solution[own[np.unique(ends), 0]])
    before, after = (float(np.median(abs(values[known]))) for values in (gaps, left))
    return Drift(solution[own], solution[own.size :]), before, after


def _own_terms(points: np.ndarray) -> np.ndarray:
    x, y = 2 * points[..., 0], 2 * points[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x + y * y], -1)


def _shared_terms(points: np.ndarray) -> np.ndarray:
    x, y = ([1, u, u * u, u * u * u, (u * u) ** 2] for u in (2 * points[..., 0], 2 * points[..., 1]))
    r2 = x[2] + y[2]
    return np.stack([*(x[i] * y[j] for i, j in _POWERS), r2, r2 * r2, r2 * r2 * r2], -1)


def _samples(views: Sequence[View], alignment: Alignment, first: int, second: int) -> tuple[np.ndarray, ...]:
    """Points in both frames, the difference there, and the change in K from one sample pixel to the next."""
    here = 0.97 * views[first].grid(_SAMPLES)
    there = project(alignment.between(first, second), undistorted(here, alignment.distortion))
    there = distorted(there, alignment.distortion)
    there[~(shared := views[second].holds(there))] = 0
    values = []
    for view, points in (views[first], here), (views[second], there):
        thumbnail = view.header.temperature
        places = project(to_pixels(thumbnail.shape), points) + np.array([[[0, 0]], [[0.5, 0]], [[0, 0.5]]])
        values.append(
            cv2.remap(thumbnail, places.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=np.nan)
        )
    steps = np.sum([abs(value[1:] - value[0]) for value in values], (0, 1))
    return np.array([here, there], np.float32), np.where(shared, values[0][0] - values[1][0], np.nan), steps
