"""Hot-spot detection by a morphological top-hat: the frame less its diameter opening.

As a threshold is lowered from a peak, the connected patch above it grows. The threshold at which the patch
exceeds the size of a spot is the peak's background. So a clamp is compared with its conductor and not with
the sky, while equipment that is evenly warm has no rise.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from skimage.filters import threshold_otsu

from thermojax.constants import NORMAL_MAD
from thermojax.errors import InputError
from thermojax.imaging.measuring import out_of_range
from thermojax.imaging.pictures.pixels import from_nearest
from thermojax.imaging.regions import Box
from thermojax.imaging.sky import CLEAR_SKY, HOTTEST_WALL, WARMEST_AIR, looks_down, sky_limit, small_bodies
from thermojax.imaging.thermogram import Thermogram

NOISE_MULTIPLE = 6  # standard deviations by which a spot must stand out
CELLS = 80  # along the longer side of the grid that backgrounds are found on
DIP = 0.25  # fraction of its rise by which a peak must stand clear of a hotter one
SKY_CONTRAST, WIRE_CONTRAST = 10.0, 1.0  # K
TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True)
class HotSpot:
    """A local maximum of temperature that stands above its background.

    Attributes:
        x: The hottest pixel's column.
        y: Its row.
        peak: Its temperature, in °C.
        background: The temperature of what the spot is part of, in °C.
        rise: `peak` less `background`, in K.
        area: The number of pixels above half the rise. Beside a hotter spot, only those of its own summit.
        box: The bounding box of those pixels.
        clipped: Whether the peak is beyond the camera's range, or hidden in a picture, so that `peak` and
            `rise` are lower bounds.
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
    """Find a frame's hot spots: those beyond the camera's range first, then by falling rise.

    Args:
        thermogram: The frame.
        min_rise: The smallest rise in K. Six times the frame's noise and its `ripple` are always required.
        most: The largest number of spots to give, or None for all.
        min_share: The smallest rise as a fraction of the frame's spread, from its 1st to its 99th percentile.
            For sensor counts, give this and `min_rise=0`.
        max_size: The length in pixels from which a warm patch is background. By default, half the frame's
            shorter side.
        sky: Whether the cold part of the frame is sky, which is then never a background. By default that
            is judged from its temperature, its place in the frame and the gimbal's pitch.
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
    dead = _replace_dead_pixels(frame, noise, least_rise / 2)
    over = out_of_range(thermogram)[1] & ~dead
    background = _background(frame, size, False if sky is None and looks_down(thermogram) else sky)
    if over.any() and not over.all():  # however large, a patch out of range is not its own background
        background[over & (background >= frame[over].min())] = np.median(frame[~over])

    rise = frame - background
    peaks = over | ((rise >= least_rise) & known & (frame >= _hottest_neighbour(frame)))
    ripple = thermogram.ripple
    if ripple is not None:  # the very top of a true spot may be an artefact too
        peaks &= ndimage.maximum_filter(np.where(known, frame - ripple, -np.inf), 3) >= background
    ys, xs = np.nonzero(peaks)
    order = np.lexsort((-rise[ys, xs], ~over[ys, xs]))
    claimed = np.zeros(frame.shape, bool)
    spots: list[HotSpot] = []
    for y, x in zip(ys[order].tolist(), xs[order].tolist(), strict=True):
        if len(spots) == most:
            break
        if claimed[y, x]:
            continue
        peak, base, clipped = float(frame[y, x]), float(background[y, x]), bool(over[y, x])
        dip = max(
            least_rise, DIP * (peak - base), 0 if ripple is None else min(ripple[y, x], (peak - base) / 2)
        )
        window, summit = _patch(frame, y, x, peak - dip, over if clipped else None)
        # A patch out of range is reported once, even if something within the range reads higher.
        lesser = (claimed[window] & over[window] if clipped else frame[window] > peak)[summit].any()
        claimed[window] |= summit & (frame[window] <= peak)
        if lesser:
            continue
        half_window, half = _patch(frame, y, x, min((peak + base) / 2, peak))
        if frame[half_window][half].max() <= peak:  # or it would take in a hotter neighbour
            window, summit = half_window, half
        rows, columns = np.nonzero(summit)
        # A picture's marker or text often covers the very peak.
        covered = ripple is not None and not known[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].all()
        rows, columns = rows + window[0].start, columns + window[1].start
        spot = _hot_spot(frame, known, rows, columns, peak, base, clipped or covered)
        new = all((spot.x, spot.y) != (one.x, one.y) for one in spots)
        if new and (clipped or not _slopes_out_of_frame(spot, frame.shape, size)):
            spots.append(spot)
    return spots


def without_dead_pixels(thermogram: Thermogram) -> np.ndarray:
    """The temperatures, with -inf for isolated hot pixels and unknown ones."""
    known = np.isfinite(thermogram.temperature)
    frame = from_nearest(thermogram.temperature, known)
    noise = _noise(thermogram.temperature)
    dead = _replace_dead_pixels(frame, noise, max(NOISE_MULTIPLE * noise, 1))
    return np.where(known & ~dead, frame, -np.inf)


def _hot_spot(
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
    if sky is None:
        fine = frame[:: -(-step // 2), :: -(-step // 2)]
        opened = _without_likely_sky(cells, opened, math.ceil(size / step), sky_limit(fine, SKY_CONTRAST))
    elif sky:
        opened = _without_sky(opened)
    return opened.repeat(step, 0).repeat(step, 1)[: frame.shape[0], : frame.shape[1]]


def _without_sky(levels: np.ndarray) -> np.ndarray:
    """Backgrounds, with those of the sky and thin wires raised to that of the nearest solid structure.

    A wire thinner than a pixel reads mostly sky, so a sound fitting on it would seem hot beside it.
    """
    broad = ndimage.minimum_filter(levels, 3)
    solid = broad > threshold_otsu(broad.ravel().astype(float))
    if not solid.any():
        return levels
    return np.maximum(levels, from_nearest(ndimage.maximum_filter(broad, 3), solid))


def _without_likely_sky(cells: np.ndarray, levels: np.ndarray, size: int, fine: float | None) -> np.ndarray:
    """The same for `cells` in °C, whose cold part may be sky, a cold wall or frozen ground.

    `fine` is the sky's limit on a finer grid, which shows small things, and the soft rims of clouds.
    """
    broad, floor = ndimage.minimum_filter(levels, 3), ndimage.grey_opening(levels, size)
    if (split := sky_limit(broad, SKY_CONTRAST)) is None:
        split = sky_limit(levels, SKY_CONTRAST)  # nothing may be broad
    solid = np.zeros(levels.shape, bool)
    if split is not None:
        split = split if fine is None else max(split, fine)
        # A fitting's background is its wire, which makes a short patch that is no structure.
        solid = np.isin(*long_patches(broad > split, size / 2))
    coldest, middle, warmest = np.percentile(broad[~solid], (10, 50, 90))
    wire, clear = levels - floor > WIRE_CONTRAST, middle < CLEAR_SKY
    own, body = ndimage.maximum_filter(broad, 3), np.zeros_like(solid)
    if fine is not None and not solid.any():
        own = small_bodies(cells, fine)
        solid = body = np.isfinite(own) & (levels < fine)
    cloud = split is not None and (levels < split) & (cells < min(split, warmest + 2) + SKY_CONTRAST / 2)
    if solid.any():
        nearest = from_nearest(own, solid)
        nearest[nearest > HOTTEST_WALL] = WARMEST_AIR  # hot equipment is no standard for its neighbours
        broken = warmest - coldest > SKY_CONTRAST  # no wall is as uneven as clouds in a clear sky
        outdoors = body | wire | clear | broken | cloud  # the rest is on a wall
        return np.where(outdoors, np.maximum(levels, nearest), levels)
    # There may be only wires, before a sky that is far smoother than frozen ground.
    smooth = np.median(broad - ndimage.grey_opening(broad, 5)) < 0.1 and (broad - floor < 1).mean() > 0.9
    faint = wire & (levels - floor < SKY_CONTRAST)  # one that fills its pixels is a background
    return np.where(faint & clear & smooth | cloud, np.maximum(levels, WARMEST_AIR), levels)


def long_patches(mask: np.ndarray, length: float) -> tuple[np.ndarray, list[int]]:
    """The numbered patches of a mask, and the numbers of those that are `length` pixels wide or high."""
    labels = ndimage.label(mask, TOUCHING)[0]
    sides = (max(side.stop - side.start for side in box) for box in ndimage.find_objects(labels))
    return labels, [number for number, side in enumerate(sides, 1) if side >= length]


def _noise(temperature: np.ndarray) -> float:
    """The standard deviation, from second differences three pixels apart, as cameras smooth their noise."""
    rows = temperature[:: max(1, len(temperature) // 60)]
    with np.errstate(invalid="ignore"):
        differences = np.abs(rows[:, :-6] - 2 * rows[:, 3:-3] + rows[:, 6:])
    differences = differences[np.isfinite(differences)]
    return float(np.median(differences)) * NORMAL_MAD / math.sqrt(6) if differences.size else 0.0


def _hottest_neighbour(frame: np.ndarray) -> np.ndarray:
    padded = np.pad(frame, 1, constant_values=-np.inf)
    beside = np.maximum(padded[:, :-2], padded[:, 2:])
    across = np.maximum(beside, padded[:, 1:-1])
    return np.maximum(np.maximum(across[:-2], across[2:]), beside[1:-1])


def _replace_dead_pixels(frame: np.ndarray, noise: float, least_excess: float) -> np.ndarray:
    """Replace and mark isolated hot pixels. A lens spreads any real source over its neighbours."""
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


def diameter_opening(image: np.ndarray, diameter: int) -> np.ndarray:
    """For each pixel, the highest level at which its 8-connected patch is `diameter` pixels wide or high.

    Where no patch grows so large, that is the image's lowest level. This equals scikit-image's
    `diameter_opening`, which calls NumPy for each pixel and takes 4 times as long.
    """
    if diameter <= 1:
        return image.copy()
    count, opened = image.size, np.full(image.size, image.min())
    top, left = (axis.ravel().tolist() for axis in np.indices(image.shape))
    bottom, right, patch = top.copy(), left.copy(), list(range(count))
    # The pixels of each patch that is still too small. One that is large enough has none.
    waiting: list[list[int]] = [[pixel] for pixel in range(count)]
    for one, other, level in zip(*_joins(image), strict=True):
        one, other = patch[one], patch[other]
        if len(waiting[one]) < len(waiting[other]):
            one, other = other, one
        pixels = waiting[one]
        if joining := waiting[other]:
            pixels += joining
            for pixel in joining:
                patch[pixel] = one
            top[one], bottom[one] = min(top[one], top[other]), max(bottom[one], bottom[other])
            left[one], right[one] = min(left[one], left[other]), max(right[one], right[other])
            if max(bottom[one] - top[one], right[one] - left[one]) + 1 < diameter:
                continue
        for pixel in pixels:
            opened[pixel] = level
        pixels.clear()
    return opened.reshape(image.shape)


def _joins(image: np.ndarray) -> tuple[list[int], list[int], list[float]]:
    """The neighbours that join two connected components as the threshold falls, in order, and its values."""
    order = np.argsort(-image, axis=None)
    rank = np.empty(image.shape, int)
    rank.flat[order] = np.arange(image.size)
    pairs = (
        (rank[:, :-1], rank[:, 1:]),
        (rank[:-1], rank[1:]),
        (rank[:-1, :-1], rank[1:, 1:]),
        (rank[:-1, 1:], rank[1:, :-1]),
    )
    one, other = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
    lower, higher = np.maximum(one, other), np.minimum(one, other)
    tree = minimum_spanning_tree(sparse.csr_array((lower, (lower, higher)), (image.size,) * 2)).tocoo()
    joined = np.argsort(tree.data, kind="stable")
    ends = (order[end[joined]].tolist() for end in (tree.row, tree.col))
    return next(ends), next(ends), image.flat[order[tree.data[joined].astype(int)]].tolist()
