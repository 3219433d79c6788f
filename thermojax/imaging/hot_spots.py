"""Find the places that are hotter than what they are part of.

Lower a level from a peak, and the patch above that level grows. The level at which it spreads beyond the
size of a spot is the peak's background. So a clamp is compared with its conductor and not with the sky,
while equipment that is evenly warm spreads at once and has no rise.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.morphology import diameter_opening

from thermojax.errors import InputError
from thermojax.imaging.measuring import out_of_range
from thermojax.imaging.regions import Box
from thermojax.imaging.thermogram import Thermogram

NOISE_MULTIPLE = 6  # standard deviations by which a spot must stand out
CELLS = 80  # along the longer side of the grid that backgrounds are found on
TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True)
class HotSpot:
    """The hottest pixel (x, y), its `peak` and `background` in °C, and the `rise` between them in K.

    `area` counts the pixels above half the rise, and `box` holds them. If `clipped`, the peak is beyond the
    camera's range, so `peak` and `rise` are lower bounds.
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
) -> list[HotSpot]:
    """At most `most` hot spots: those beyond the camera's range first, then by falling rise.

    A spot rises by `min_rise` K, by six times the frame's noise, and by `min_share` of the frame's spread
    (1st to 99th percentile). For sensor counts, set `min_rise=0` and give a share. A warm patch longer than
    `max_size` pixels, by default half the frame's shorter side, is a background and not a spot.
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
    frame = _filled(thermogram.temperature, known)
    noise = _noise(thermogram.temperature)
    dead = _mend_dead_pixels(frame, noise)
    over = out_of_range(thermogram)[1] & ~dead
    spread = float(np.ptp(np.percentile(frame[::2, ::2], [1, 99]))) if min_share else 0
    least_rise = max(min_rise, NOISE_MULTIPLE * noise, min_share * spread, 1e-3)

    background = _background(frame, size)
    rise = frame - background
    candidates = ((rise >= least_rise) | over) & known & (frame == _dilated(frame))
    ys, xs = np.nonzero(candidates)
    order = np.lexsort((-rise[ys, xs], ~over[ys, xs]))
    claimed = np.zeros(frame.shape, bool)
    spots: list[HotSpot] = []
    for y, x in zip(ys[order].tolist(), xs[order].tolist(), strict=True):
        if len(spots) == most:
            break
        if not claimed[y, x] and (spot := _spot(frame, y, x, background, over, claimed, least_rise, size)):
            spots.append(spot)
    return spots


def _spot(
    frame: np.ndarray,
    y: int,
    x: int,
    background: np.ndarray,
    over: np.ndarray,
    claimed: np.ndarray,
    least_rise: float,
    size: float,
) -> HotSpot | None:
    """The spot with this peak, unless it is a ripple on a hotter one or the top of a slope."""
    peak, base, clipped = float(frame[y, x]), float(background[y, x]), bool(over[y, x])
    window, summit = _patch(frame, y, x, peak - least_rise, over if clipped else None)
    values = frame[window]
    taken = claimed[window][summit & (values >= peak)].any()
    claimed[window] |= summit & (values <= peak)
    if taken or (values[summit].max() > peak and not clipped):
        return None
    level = (peak + base) / 2
    window, patch = _patch(frame, y, x, level)
    while (
        frame[window][patch].max() > peak and level < peak - least_rise
    ):  # shrink clear of a hotter neighbour
        level = min(level + (peak - base) / 8, peak - least_rise)
        window, patch = _patch(frame, y, x, level)
    rows, columns = np.nonzero(patch)
    rows, columns = rows + window[0].start, columns + window[1].start
    box = Box(int(columns.min()), int(rows.min()), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1)
    # A flat top is reported at its middle.
    top = np.flatnonzero(frame[rows, columns] == peak)
    middle = top[np.hypot(rows[top] - rows[top].mean(), columns[top] - columns[top].mean()).argmin()]
    return HotSpot(int(columns[middle]), int(rows[middle]), peak, base, peak - base, rows.size, box, clipped)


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


def _background(frame: np.ndarray, size: float) -> np.ndarray:
    """For each pixel, the highest level at which the patch that holds it is `size` pixels long."""
    step = max(1, min(math.ceil(max(frame.shape) / CELLS), int(size // 8)))
    # Each cell takes its hottest pixel, so that a thin conductor stays in one piece.
    cells = frame
    for axis in (0, 1):
        cells = np.maximum.reduceat(cells, np.arange(0, frame.shape[axis], step), axis)
    padded = np.pad(cells, 1, constant_values=cells.min())  # the max-tree needs three cells a side
    opened = diameter_opening(padded, math.ceil(size / step), connectivity=2)[1:-1, 1:-1]
    return opened.repeat(step, 0).repeat(step, 1)[: frame.shape[0], : frame.shape[1]]


def _filled(temperature: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A copy in which unknown pixels take the nearest known value, so that a logo cuts nothing in two."""
    if known.all():
        return temperature.copy()
    return temperature[
        tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))
    ]


def _noise(temperature: np.ndarray) -> float:
    """The standard deviation, from second differences three pixels apart, as cameras smooth their noise."""
    rows = temperature[:: max(1, len(temperature) // 60)]
    with np.errstate(invalid="ignore"):
        bends = np.abs(rows[:, :-6] - 2 * rows[:, 3:-3] + rows[:, 6:])
    bends = bends[np.isfinite(bends)]
    return float(np.median(bends)) * 1.4826 / math.sqrt(6) if bends.size else 0.0


def _dilated(frame: np.ndarray) -> np.ndarray:
    """The hottest of each pixel's eight neighbours and itself."""
    return np.maximum(frame, _hottest_neighbour(frame))


def _hottest_neighbour(frame: np.ndarray) -> np.ndarray:
    # Shifted slices are ten times as fast as SciPy's general maximum filter.
    padded = np.pad(frame, 1, constant_values=-np.inf)
    beside = np.maximum(padded[:, :-2], padded[:, 2:])
    across = np.maximum(beside, padded[:, 1:-1])
    return np.maximum(np.maximum(across[:-2], across[2:]), beside[1:-1])


def _mend_dead_pixels(frame: np.ndarray, noise: float) -> np.ndarray:
    """Level and mark the pixels that are hot alone. A lens spreads any real source over its neighbours."""
    dead = np.zeros(frame.shape, bool)
    if min(frame.shape) < 3:
        return dead
    neighbour = _hottest_neighbour(frame)
    y, x = np.nonzero(frame - neighbour > 3 * noise)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(frame, 2, "reflect"), (5, 5))[y, x]
    ring = np.abs(np.mgrid[-2:3, -2:3]).max(0)
    glow = np.median(around[:, ring == 1], 1) - np.median(around[:, ring == 2], 1)
    alone = glow < 0.05 * (frame[y, x] - neighbour[y, x]) + 2 * noise
    dead[y[alone], x[alone]] = True
    frame[dead] = neighbour[dead]
    return dead
