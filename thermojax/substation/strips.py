"""A box's own coordinates, the temperatures sampled in them, and statistics that skip masked samples."""

import numpy as np
from scipy.ndimage import map_coordinates


def axes_of(box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors along the box and across it."""
    cos, sin = np.cos(box[4]), np.sin(box[4])
    return np.array([cos, sin]), np.array([-sin, cos])


def points_of(box: np.ndarray, along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """`[along, across, (x, y)]` for offsets in pixels from the box's centre."""
    axis, normal = axes_of(box)
    return box[:2] + along[:, None, None] * axis + across[None, :, None] * normal


def offsets_in(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The inverse of `points_of`: `[..., (along, across)]`."""
    return (points - box[:2]) @ np.stack(axes_of(box), axis=1)


def inside(box: np.ndarray, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    return (np.abs(offsets_in(box, points)) <= box[2:4] / 2 + margin).all(axis=-1)


def sample(temperature: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear values, and NaN outside the frame."""
    rows_columns = np.moveaxis(points[..., ::-1], -1, 0) - 0.5
    return map_coordinates(temperature, rows_columns, output=float, order=1, cval=np.nan)


def finite_mean(values: np.ndarray, axis: int = -1, least: float = 0.5) -> np.ndarray:
    """The mean of the finite values, or NaN where they are less than the fraction `least`."""
    known = np.isfinite(values)
    mean = np.where(known, values, 0).sum(axis) / np.maximum(known.sum(axis), 1)
    return np.where(known.mean(axis) >= least, mean, np.nan)


def finite_median(values: np.ndarray, least: float = 0.5) -> np.ndarray:
    """Likewise the median over the last axis. `np.nanmedian` is slow on short rows, and warns."""
    ordered, count = np.sort(values), np.isfinite(values).sum(-1, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], -1), -1)
    return np.where(count[..., 0] >= least * values.shape[-1], middle.mean(-1), np.nan)


def fill_gaps(values: np.ndarray) -> np.ndarray:
    """A curve interpolated linearly across its NaNs, and constant beyond its finite ends."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known])
