"""Between a frame of any size and the network's square."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.imaging.resampling import from_nearest, resized

SIDE = 256
_BOARD = 70  # the percentile taken for the board: above a cool bench around it, and below its hot spots
_WILDEST = 1e4  # K from the board; it keeps a fill value such as 1e30 from overflowing


def rise_of(temperature: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Kelvin above the board, and which pixels were measured. Others take the nearest value."""
    values = np.asarray(temperature)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "iuf":
        raise InputError(f"temperature: {values.dtype} of shape {values.shape} is not a 2-D array of numbers")
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(values.shape, np.float32), known
    if not known.all():
        values = from_nearest(values, known)
    sample = values[:: max(len(values) // 64, 1), :: max(values.shape[1] // 64, 1)]
    rise = np.subtract(values, np.percentile(sample, _BOARD), dtype=np.float32)
    return np.clip(rise, -_WILDEST, _WILDEST, out=rise), known


def squared(rise: np.ndarray) -> np.ndarray:
    """[2, SIDE, SIDE]: the mean and the highest of what each pixel covers, so that no tiny spot is lost."""
    mean = resized(rise, (SIDE, SIDE))
    if max(rise.shape) <= SIDE:
        return np.stack([mean, mean])
    return np.stack([mean, np.maximum(mean, _highest(_highest(rise).T).T)])


def _highest(values: np.ndarray) -> np.ndarray:
    """Over the rows that each of SIDE rows covers."""
    edges = np.arange(SIDE + 1) * len(values) // SIDE
    first, last = edges[:-1], np.maximum(edges[1:] - 1, edges[:-1])
    values = np.ascontiguousarray(values)
    top = values[first]
    for step in range(1, (last - first).max() + 1):
        np.maximum(top, values[np.minimum(first + step, last)], out=top)
    return top


def sampled(values: np.ndarray) -> np.ndarray:
    """The frame's own pixel under the centre of each of the square's."""
    return values[np.ix_(*((2 * np.arange(SIDE) + 1) * side // (2 * SIDE) for side in values.shape))]


@lru_cache(16)
def interpolation(old: int, new: int) -> np.ndarray:
    """The matrix [new, old] that resizes one axis linearly."""
    centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
    return np.maximum(1 - np.abs(centres[:, None] - np.arange(old)), 0).astype(np.float32)
