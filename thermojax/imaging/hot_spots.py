"""Find the places that are hotter than what they are part of.

Lower a level from a peak, and the patch above that level grows. The level at which it spreads beyond the
size of a spot is the peak's background. So a clamp is compared with its conductor and not with the sky,
while equipment that is evenly warm spreads at once and has no rise.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from thermojax.constants import NORMAL_MAD
from thermojax.errors import InputError
from thermojax.imaging.measuring import out_of_range
from thermojax.imaging.opening import diameter_opening
from thermojax.imaging.regions import Box
from thermojax.imaging.resampling import from_nearest
from thermojax.imaging.thermogram import Thermogram

NOISE_MULTIPLE = 6  # standard deviations by which a spot must stand out
CELLS = 80  # along the longer side of the grid that backgrounds are found on
DIP = 0.25  # share of its rise by which a peak must stand clear of a hotter one
WARMEST_SKY = 5.0  # °C
SKY_CONTRAST = 10.0  # K
TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True)
class HotSpot:
    """The hottest pixel (x, y), its `peak` and `background` in °C, and the `rise` between them in K.

    `area` counts the pixels above half the rise (only the summit, beside a hotter spot), and `box` holds
    them. If `clipped`, the peak is beyond the camera's range, so `peak` and `rise` are lower bounds.
    """

    x: int
    y: int
    peak: float
    background: float
    rise: float
    area: int
    box: Box
    clipped: bool


def hot_spots(
    thermogram: Thermogram,
    min_rise: float = 3.0,
    most: int | None = 10,
    *,
    min_share: float = 0.0,
    max_size: float | None = None,
    sky: bool | None = None,
) -> list[HotSpot]:
    """At most `most` hot spots: those beyond the camera's range first, then by falling rise.

    A spot rises by `min_rise` K, by six times the frame's noise, and by `min_share` of the frame's spread
    (1st to 99th percentile). For sensor counts, set `min_rise=0` and give a share. A warm patch longer than
    `max_size` pixels, by default half the frame's shorter side, is a background and not a spot.

    `sky` says whether the cold part of the frame is sky, which is then never a background. By default it is
    taken for sky if it is below 5 °C and at least 10 K colder than the rest.
    """
    size = max(min(thermogram.shape) / 2, 8) if max_size is None else max_size
    for name, value, least in [
        ("min_rise", min_rise, 0),
        ("min_share", min_share, 0),
        ("max_size", size, 2),
        ("most", 1 if most is None else most, 1),
    ]:
        if not least <= value < math.inf:
            raise InputError(f"{name} must be a finite number of at least {least}, not {value}")
    known = np.isfinite(thermogram.temperature)
    if not known.any():
        raise InputError(f"{thermogram.name}: no pixel has a temperature")
    frame = from_nearest(thermogram.temperature, known)  # so that a masked logo cuts no conductor in two
    noise = _noise(thermogram.temperature)
    spread = float(np.ptp(np.percentile(frame[::2, ::2], [1, 99]))) if min_share else 0
    least_rise = max(min_rise, NOISE_MULTIPLE * noise, min_share * spread, 1e-3)
    dead = _mend_dead_pixels(frame, noise, least_rise / 2)
    over = out_of_range(thermogram)[1] & ~dead
    background = _background(frame, size, sky)
    if over.any() and not over.all():  # however large, a patch out of range is not its own background
        background[over & (background >= frame[over].min())] = np.median(frame[~over])

    rise = frame - background
    ys, xs = np.nonzero(over | ((rise >= least_rise) & known & (frame >= _hottest_neighbour(frame))))
    order = np.lexsort((-rise[ys, xs], ~over[ys, xs]))
    claimed = np.zeros(frame.shape, bool)
    spots: list[HotSpot] = []
    for y, x in zip(ys[order].tolist(), xs[order].tolist(), strict=True):
        if len(spots) == most:
            break
        if claimed[y, x]:
            continue
        peak, base, clipped = float(frame[y, x]), float(background[y, x]), bool(over[y, x])
        dip = max(least_rise, DIP * (peak - base))
        window, summit = _patch(frame, y, x, peak - dip, over if clipped else None)
        # A patch out of range is reported once, even if something within the range reads higher.
        ripple = (claimed[window] & over[window] if clipped else frame[window] > peak)[summit].any()
        claimed[window] |= summit & (frame[window] <= peak)
        if ripple:
            continue
        half_window, half = _patch(frame, y, x, min((peak + base) / 2, peak))
        if frame[half_window][half].max() <= peak:  # or it would take in a hotter neighbour
            window, summit = half_window, half
        rows, columns = np.nonzero(summit)
        spot = _described(
            frame, known, rows + window[0].start, columns + window[1].start, peak, base, clipped
        )
        if clipped or not _slopes_out_of_frame(spot, frame.shape, size):
            spots.append(spot)
    return spots


def _described(
    frame: np.ndarray,
    known: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    peak: float,
    base: float,
    clipped: bool,
) -> HotSpot:
    box = Box(int(columns.min()), int(rows.min()), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1)
    # A flat top is reported at its middle, and never on a pixel that was filled in.
    top = np.flatnonzero((frame[rows, columns] == peak) & known[rows, columns])
    middle = top[np.hypot(rows[top] - rows[top].mean(), columns[top] - columns[top].mean()).argmin()]
    return HotSpot(int(columns[middle]), int(rows[middle]), peak, base, peak - base, rows.size, box, clipped)


def _slopes_out_of_frame(spot: HotSpot, shape: tuple[int, ...], size: float) -> bool:
    """Whether a broad patch is still rising at the frame's edge, as a gradient does in its corner."""
    margin = min(spot.x, spot.y, shape[1] - 1 - spot.x, shape[0] - 1 - spot.y)
    return margin <= size / 20 and max(spot.box.width, spot.box.height) > size / 3


def _patch(
    frame: np.ndarray, y: int, x: int, level: float, also: np.ndarray | None = None
) -> tuple[tuple[slice, slice], np.ndarray]:
    """A window of the frame, and in it the pixels at or above `level` that are connected to (x, y)."""
    reach = 16
    while True:
        top, left = max(y - reach, 0), max(x - reach, 0)
        window = slice(top, y + reach + 1), slice(left, x + reach + 1)
        above = frame[window] >= level
        labels = ndimage.label(above if also is None else above | also[window], TOUCHING)[0]
        patch = labels == labels[y - top, x - left]
        cut = (
            (top > 0 and patch[0].any())
            or (left > 0 and patch[:, 0].any())
            or (window[0].stop < frame.shape[0] and patch[-1].any())
            or (window[1].stop < frame.shape[1] and patch[:, -1].any())
        )
        if not cut:
            return window, patch
        reach *= 3


def _background(frame: np.ndarray, size: float, sky: bool | None) -> np.ndarray:
    """For each pixel, the highest level at which the patch that holds it is `size` pixels long."""
    step = max(1, min(math.ceil(max(frame.shape) / CELLS), int(size // 8)))
    # Each cell takes its hottest pixel, so that a thin conductor stays in one piece.
    cells = frame
    for axis in (0, 1):
        cells = np.maximum.reduceat(cells, np.arange(0, frame.shape[axis], step), axis)
    opened = diameter_opening(cells, math.ceil(size / step))
    if sky is not False:
        opened = _without_sky(opened, sky)
    return opened.repeat(step, 0).repeat(step, 1)[: frame.shape[0], : frame.shape[1]]


def _without_sky(levels: np.ndarray, sky: bool | None) -> np.ndarray:
    """Backgrounds, with those of the sky and thin wires raised to that of the nearest solid structure.

    A wire thinner than a pixel reads mostly sky, so a sound fitting on it would seem hot beside it.
    """
    broad = ndimage.minimum_filter(levels, 3)
    split = threshold_otsu(broad.ravel().astype(float))
    solid = broad > (split if sky else min(split, WARMEST_SKY))
    if solid.all() or not solid.any():
        return levels
    if not sky and np.median(broad[solid]) - np.median(broad[~solid]) < SKY_CONTRAST:
        return levels
    return np.maximum(levels, from_nearest(ndimage.maximum_filter(broad, 3), solid))


def _noise(temperature: np.ndarray) -> float:
    """The standard deviation, from second differences three pixels apart, as cameras smooth their noise."""
    rows = temperature[:: max(1, len(temperature) // 60)]
    with np.errstate(invalid="ignore"):
        bends = np.abs(rows[:, :-6] - 2 * rows[:, 3:-3] + rows[:, 6:])
    bends = bends[np.isfinite(bends)]
    return float(np.median(bends)) * NORMAL_MAD / math.sqrt(6) if bends.size else 0.0


def _hottest_neighbour(frame: np.ndarray) -> np.ndarray:
    padded = np.pad(frame, 1, constant_values=-np.inf)
    beside = np.maximum(padded[:, :-2], padded[:, 2:])
    across = np.maximum(beside, padded[:, 1:-1])
    return np.maximum(np.maximum(across[:-2], across[2:]), beside[1:-1])


def _mend_dead_pixels(frame: np.ndarray, noise: float, least_excess: float) -> np.ndarray:
    """Level and mark the pixels that are hot alone. A lens spreads any real source over its neighbours."""
    dead = np.zeros(frame.shape, bool)
    if min(frame.shape) < 3:
        return dead
    neighbour = _hottest_neighbour(frame)
    y, x = np.nonzero(frame - neighbour > least_excess)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(frame, 2, "reflect"), (5, 5))[y, x]
    ring = np.abs(np.mgrid[-2:3, -2:3]).max(0)
    glow = np.median(around[:, ring == 1], 1) - np.median(around[:, ring == 2], 1)
    alone = glow < 0.05 * (frame[y, x] - neighbour[y, x]) + 2 * noise
    dead[y[alone], x[alone]] = True
    frame[dead] = neighbour[dead]
    return dead
