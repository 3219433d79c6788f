"""Take a frame apart into a plane background, patches that stand out from it, and clutter."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from thermojax.constants import NORMAL_MAD
from thermojax.dam.detection import footprint, outlines
from thermojax.dam.detection.footprint import Footprint
from thermojax.dam.detection.grid import Grid
from thermojax.dam.detection.signatures import Signatures

MOST_PATCHES = 64
_SMOOTHING = 0.03  # m: less than any void's edge, and enough to quiet the sensor
_EDGE_LEVEL = 0.42  # of the peak: about where the true edge lies, to start from
_PLAIN = 1.1  # K: what a bare concrete face's own texture can reach
FAINTEST = 0.3  # K: what a camera's shading can reach
_STEEPEST = 1.5  # K across a frame, for a background that is too little seen to say
_ROUGH = 0.25  # K: texture that is taken for granted until the voids are out of the way


class Found(NamedTuple):
    """`level` is the background's mean, and `lowest` the deepest dip below it, in K.

    `threshold` is the least contrast that stands out from the clutter.
    """

    patches: list[Footprint]
    level: float
    lowest: float
    threshold: float


def search(frame: Grid, table: Signatures, pixel_size: float) -> Found:
    """`frame` has the sign that makes voids positive. The strongest patch is fitted and removed first."""
    patches: list[Footprint] = []
    images: list[np.ndarray] = []
    tried = ~frame.valid
    rest, plane, clutter = _flattened(frame)
    raw = rest
    # A void only adds to the wall, so what falls below the whole frame when one is removed is its misfit.
    low = float((rest + np.tensordot(plane, frame.plane, 1))[frame.valid].min())
    while len(patches) < MOST_PATCHES:
        known = sum(images, np.zeros(frame.values.shape))
        # What is left over or beside a fitted void is its misfit, not another.
        open_ = np.where(tried | (rest < 0.5 * known), -np.inf, rest)
        top = np.unravel_index(open_.argmax(), rest.shape)
        if open_[top] < 0.85 * _threshold(min(clutter, _ROUGH)):
            break
        labels, _ = ndimage.label(rest > _EDGE_LEVEL * rest[top])
        region = labels == labels[top]
        tried = tried | region
        if patches and np.median(raw[region]) < FAINTEST:  # sound wall, left proud by a sunken floor
            continue
        patch = Footprint(outlines.trace(region, frame), rest[top])
        patches.append(
            footprint.fit(
                patch, frame.less(known + np.tensordot(plane, frame.plane, 1)), table, pixel_size, steps=8
            )
        )
        images.append(footprint.contrast_on(frame, patches[-1], table).astype(np.float32))
        rest, plane, clutter = _flattened(frame.less(known + images[-1]), low)
        if patches[-1].contrast < 0.6 * _threshold(clutter):
            break
    if len(patches) > 1:  # each was fitted with the weaker ones still in the frame
        known = sum(images, np.zeros(frame.values.shape))
        for index, patch in enumerate(patches):
            others = known - images[index]
            patches[index] = footprint.fit(
                patch, frame.less(others + np.tensordot(plane, frame.plane, 1)), table, pixel_size, steps=4
            )
            known = others + footprint.contrast_on(frame, patches[index], table)
        rest, plane, clutter = _flattened(frame.less(known), low)
    return Found(patches, float(plane[0]), float(rest[frame.valid].min()), _threshold(clutter))


def _threshold(clutter: float) -> float:
    """Five deviations; more for faint clutter, whose few broad blotches can hide how large it is."""
    return max(5 * clutter, min(12 * clutter, _PLAIN), FAINTEST)


def _flattened(frame: Grid, low: float = -np.inf) -> tuple[np.ndarray, np.ndarray, float]:
    """The smoothed frame less its plane, that plane's terms, and the deviation of the background about it.

    The plane rises from below and ignores what is well above it, so a void may fill most of the frame.
    Values under `low` count as clutter, but do not lower the plane.
    """
    smooth = frame.smoothed(max(_SMOOTHING, 0.7 * frame.cell))
    stride = int(frame.valid.sum()) // 3000 | 1
    values, basis = smooth[frame.valid][::stride], frame.plane[:, frame.valid][:, ::stride]
    held = values.clip(low)
    plane, support = _floor(held, basis, np.inf)
    if support < 0.6:  # a free plane may have climbed the edge of a large void
        plane, _ = _floor(held, basis, _STEEPEST)
    above = held - plane @ basis
    off = values - plane @ basis
    clutter = NORMAL_MAD * float(np.median(np.abs(off - np.median(off))))
    plane[0] += min(np.median(above[above <= 3 * clutter + above.min().clip(0)]), 1.0)
    return smooth.clip(low) - np.tensordot(plane, frame.plane, 1), plane, clutter


def _floor(values: np.ndarray, basis: np.ndarray, steepest: float) -> tuple[np.ndarray, float]:
    """A plane through the lowest values, and the share of them that it explains."""
    plane = np.array([np.quantile(values, 0.05), 0, 0])
    for _ in range(12):
        above = values - plane @ basis
        weights = 1 / (1 + (above / np.where(above > 0, 0.6, 2.0)) ** 4) ** 2
        weighted = basis * weights
        plane = np.linalg.solve(weighted @ basis.T + 1e-3 * np.eye(3), weighted @ values + 1e-3 * plane)
        plane[1:] = plane[1:].clip(-steepest, steepest)
        plane[0] = np.average(values - plane[1:] @ basis[1:], weights=weights)
    return plane, float(weights.mean())
