"""From a frame and its mask to the descriptors of each hot spot."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.pcb.descriptors import describe
from thermojax.pcb.regions import Region, find_regions

_FILL_REACH = 2  # px


def measure_spots(temperature: ArrayLike, mask: ArrayLike) -> tuple[list[Region], list[dict[str, float]]]:
    """The mask's regions, hottest first, and the descriptors of each.

    With no region, the one set of descriptors is that of the frame's warmest area.
    """
    frame, marked = np.asarray(temperature), np.asarray(mask).astype(bool, copy=False)
    if frame.ndim != 2 or frame.dtype.kind not in "iuf":
        raise InputError(
            f"temperature must be numbers [row, column], not {frame.dtype} of shape {frame.shape}"
        )
    if marked.shape != frame.shape:
        raise InputError(f"the mask has shape {marked.shape}, and the temperature {frame.shape}")
    regions = find_regions(frame, marked)
    known = np.isfinite(frame)
    if not known.any():
        raise InputError("temperature holds no finite value")
    stride = max(round(frame.size**0.5 / 64), 1)
    sample = frame[::stride, ::stride][known[::stride, ::stride]]
    background = float(np.median(sample if sample.size else frame[known]))
    if not known.all():
        frame = _filled(frame, known, background)
    if regions:
        return regions, [describe(frame, region, background, marked) for region in regions]
    return [], [describe(frame, _warmest_area(frame, background, stride), background)]


def _filled(frame: np.ndarray, known: np.ndarray, background: float) -> np.ndarray:
    """Dead pixels take the mean of those around them, and wider gaps the background."""
    rise = np.where(known, frame - background, 0).astype(np.float32)
    total, share = (ndimage.uniform_filter(v, 2 * _FILL_REACH + 1) for v in (rise, known.astype(np.float32)))
    return np.where(known, frame, background + total / np.maximum(share, 0.01))


def _warmest_area(frame: np.ndarray, background: float, stride: int) -> Region:
    coarse = frame[::stride, ::stride]
    peak = float(coarse.max())
    small = find_regions(coarse, coarse >= min((peak + background) / 2, peak))[0]
    top, left = small.box[0] * stride, small.box[1] * stride
    pixels = small.pixels.repeat(stride, 0).repeat(stride, 1)[: frame.shape[0] - top, : frame.shape[1] - left]
    box = top, left, top + pixels.shape[0], left + pixels.shape[1]
    return Region(box, pixels, small.row * stride, small.column * stride, peak)
