"""Which part of a thermogram is sky. It reads far colder than the air, so nothing is compared with it."""

import numpy as np
from scipy import ndimage

from thermojax.imaging.thermogram import Thermogram

# °C. Little but sky is below the first, few rooms are below the second, and no sky is above the third.
CLEAR_SKY, COLDEST_ROOM, WARMEST_SKY = -15.0, 15.0, 25.0
WARMEST_AIR = 40.0  # °C
HOTTEST_WALL, HOTTEST_ROOF = 65.0, 85.0  # °C that sun alone can give

_USUAL_ROOM = 20.0  # °C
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
    upwards, which a room does not, or lie above a skyline.

    Args:
        celsius: A coarse copy of the frame, with no unknown pixels.
        contrast: The least difference between the two classes' medians, in K.
    """
    rows = len(celsius)
    # Two cells apart, since a lens blurs edges. A cloud's rim goes on rising beyond them.
    padded = (np.pad(c, ((2, 2), (0, 0)), "edge") for c in (celsius, celsius.T))
    pairs = np.hstack([[a.ravel() for a in (c[2:-4], c[4:-2], c[:-6], c[6:])] for c in padded])
    pairs = pairs[:, abs(pairs[0] - pairs[1]) > 2 * _EDGE]
    (low, high), wide = np.sort(pairs[:2], axis=0), abs(pairs[2] - pairs[3])
    sharpness = ((high - low) / np.maximum(wide, high - low)) ** 4
    splits = np.arange(-100, WARMEST_SKY + 2 * _EDGE, 0.25)
    opened, closed = (
        np.bincount(np.searchsorted(splits, ends, "right"), sharpness, len(splits) + 1)[:-1]
        for ends in (low + _EDGE, high - _EDGE)
    )
    if (edges := np.cumsum(opened - closed)).max() < 1e-6:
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
    skyline = level < _USUAL_ROOM and cold[0].mean() > 0.5 and cold[-1].mean() < 0.1
    if level > COLDEST_ROOM and not skyline and (floating or not _colder_upwards(celsius, cold)):
        return None
    return float(split)


def small_bodies(celsius: np.ndarray, split: float) -> np.ndarray:
    """The sound temperature of even things, such as a pole's top, before a sky below `split`. NaN elsewhere.

    A spot on a cold wall is rounded by conduction. A window in one is even too, so a body must also be held
    from the frame's edge, unless the sky is unmistakable. One that floats is a fitting, and as cool as air.
    """
    sound = np.full(celsius.shape, np.nan)
    if not (cold := celsius <= split).any():
        return sound
    level, labels = np.median(celsius[cold]), ndimage.label(~cold)[0]
    cores = labels * ndimage.binary_erosion(~cold, border_value=1)
    held = {*labels[[0, -1]].flat, *labels[:, [0, -1]].flat}
    plain = level < CLEAR_SKY or _colder_upwards(celsius, cold)
    for n in np.flatnonzero(np.bincount(cores.ravel())[1:] >= 6) + 1:
        low, middle, high = np.percentile(celsius[cores == n], (25, 50, 75))
        if (plain or n in held) and low - level > 0.9 * (high - level):
            sound[labels == n] = middle if n in held else min(middle, WARMEST_AIR)
    return sound


def _colder_upwards(celsius: np.ndarray, cold: np.ndarray) -> bool:
    """Whether most of the cold part is, clear of what is warm, whose glow has a slope too."""
    free = np.where(ndimage.maximum_filter(~cold, 7), np.nan, celsius)
    lag = max(int(np.isfinite(free).any(1).sum()) // 3, 1)
    slopes = (free[lag:] - free[:-lag]) * len(free) / lag
    return bool(np.sum(slopes >= _LEAST_SLOPE) > np.sum(slopes < _LEAST_SLOPE))
