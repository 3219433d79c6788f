"""The paper's regions of interest and normalisation (section II-B)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.imaging.resampling import resized
from thermojax.rack.layout import Box


def crop(frame: ArrayLike, boxes: Sequence[Box] = (), size: int = 224) -> np.ndarray:
    """The rectangle around all `boxes`, or the whole frame without any, resampled to `size` pixels square.

    The paper's region of interest is `crop(frame, layout.region_boxes(device))`: heat sinks and supply.
    """
    values = np.asarray(frame, np.float32)
    if values.ndim != 2 or not values.size:
        raise InputError(f"a frame must have shape [row, column], not {values.shape}")
    height, width = values.shape
    edges = np.array(boxes if len(boxes) else [(0, 0, width, height)], float)
    for left, top, right, bottom in edges:
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise InputError(
                f"the region from ({left:g}, {top:g}) to ({right:g}, {bottom:g}) is empty or "
                f"outside the frame of {width} × {height} pixels"
            )
    (left, top), (right, bottom) = np.floor(edges[:, :2].min(0)), np.ceil(edges[:, 2:].max(0))
    # Cut first: a filter given only the box would still reach the pixels around it.
    return resized(values[int(top) : int(bottom), int(left) : int(right)].copy(), (size, size))


def unit_centred(images: ArrayLike) -> np.ndarray:
    """Each image [..., row, column] scaled to [0, 1], less its own mean. An even image becomes zeros."""
    values = np.asarray(images, np.float32)
    values = values - values.min((-2, -1), keepdims=True)
    span = values.max((-2, -1), keepdims=True)
    values /= np.where(span > 0, span, 1)
    return values - values.mean((-2, -1), keepdims=True)


def normal_statistics(values: np.ndarray, normal: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[group, 2]: the mean and standard deviation of all values in each group's `normal` rows."""
    parts = [values[normal & (group == number)] for number in range(group.max() + 1)]
    return np.array([(part.mean(dtype=float), part.std(dtype=float) or 1) for part in parts], np.float32)


def z_scores(values: np.ndarray, statistics: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Each row of `values` in the units of its group's `normal_statistics`."""
    mean, deviation = statistics[group].T.reshape(2, -1, *[1] * (values.ndim - 1))
    return (values - mean) / deviation
