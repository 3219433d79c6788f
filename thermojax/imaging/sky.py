"""Which part of a thermogram is sky. It reads far colder than the air, so nothing is compared with it."""

import numpy as np
from scipy import ndimage

from thermojax.imaging.thermogram import Thermogram

# °C. Little but sky is below the first, few rooms are below the second, and no sky is above the third.
CLEAR_SKY, COLDEST_ROOM, WARMEST_SKY = -15.0, 15.0, 25.0
WARMEST_AIR = 40.0  # °C
HOTTEST_WALL, HOTTEST_ROOF = 65.0, 85.0  # °C that sun alone can give

_EDGE = 2.0  # K by which both sides of a sharp edge differ from a threshold between them
_LEAST_SLOPE = 3.0  # K from the frame's top to its foot
_BELOW_HORIZON = -40.0  # degrees of pitch


def looks_down(thermogram: Thermogram) -> bool:
    """Whether it is a map, or its gimbal points too low to see the horizon."""
    pitch = thermogram.pose and thermogram.pose.pitch
    return thermogram.georeference is not None or (pitch is not None and pitch < _BELOW_HORIZON)


def sky_limit(celsius: np.ndarray, contrast: float) -> float | None:
    """The temperature that parts the sky from what stands before it, if a frame shows both.

    Clouds and the glow of the horizon are gradual, so it is the threshold with the most sharp edges. What is
    colder must be so by `contrast`, and lie where sky does. As warm as a room, it must also grow colder
    upwards, which a room does not.

    Args:
        celsius: A coarse copy of the frame, with no unknown pixels.
        contrast: The least difference between the two classes' medians, in K.
    """
    rows = len(celsius)
    # Two cells apart, since a lens blurs edges.
    pairs = np.hstack([[c[:-2].ravel(), c[2:].ravel()] for c in (celsius, celsius.T)])
    low, high = np.sort(pairs[:, np.abs(pairs[0] - pairs[1]) > 2 * _EDGE], axis=0)
    splits = np.arange(-100, WARMEST_SKY + 2 * _EDGE, 0.25)
    edges = np.searchsorted(np.sort(low), splits - _EDGE) - np.searchsorted(np.sort(high), splits + _EDGE)
    if not edges.any():
        return None
    split = splits[np.argmax(edges >= 0.98 * edges.max())]
    cold = celsius <= split
    if cold.all() or not cold.any():
        return None
    level = np.median(celsius[cold])
    if level > WARMEST_SKY or np.median(celsius[~cold]) - level < contrast:
        return None
    upper_edge = np.r_[cold[0], cold[: rows // 2, 0], cold[: rows // 2, -1]]
    if level > CLEAR_SKY and upper_edge.mean() < 0.05:
        return None
    # What stands before sky is held up from outside the frame.
    floating = cold[[0, -1]].all() and cold[:, [0, -1]].all()
    if level > COLDEST_ROOM and (floating or not _colder_upwards(celsius, cold)):
        return None
    return float(split)


def _colder_upwards(celsius: np.ndarray, cold: np.ndarray) -> bool:
    """Whether most of the cold part is, clear of what is warm, whose glow has a slope too."""
    free = np.where(ndimage.maximum_filter(~cold, 7), np.nan, celsius)
    lag = max(int(np.isfinite(free).any(1).sum()) // 3, 1)
    slopes = (free[lag:] - free[:-lag]) * len(free) / lag
    return bool(np.sum(slopes >= _LEAST_SLOPE) > np.sum(slopes < _LEAST_SLOPE))
