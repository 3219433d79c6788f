"""Which part of a thermogram is sky. It reads far colder than the air, so nothing is compared with it."""

import numpy as np
from scipy import ndimage

from thermojax.imaging.thermogram import Thermogram

# °C. Little but sky is below the first, few rooms are below the second, and few skies are above the third.
CLEAR_SKY, COLDEST_ROOM, WARMEST_SKY = -15.0, 15.0, 25.0
COLDEST_STORE, WARMEST_CLOUD = -30.0, 30.0  # °C: of a freezer's walls, and of a low tropical overcast
WARMEST_AIR = 40.0  # °C
HOTTEST_WALL, HOTTEST_ROOF = 65.0, 85.0  # °C that sun alone can give

_USUAL_ROOM = 20.0  # °C
_EDGE = 2.0  # K by which both sides of a sharp edge differ from a threshold between them
_LEAST_SLOPE = 3.0  # K from the frame's top to its foot
_BROKEN = 5.0  # K by which clouds stand out from the sky between them
# Of an outline's step, the part within a cell of it: more than a warmed wall leaves, and than a cloud has.
_SHARP, _CRISP = 0.72, 0.85
_BLURRED = 0.45  # what a poor focus leaves of a skyline's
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
    if (split := _backdrop(celsius, contrast, WARMEST_SKY)) is None:
        return None
    cold = celsius <= split
    level = np.median(celsius[cold])
    # What stands before sky is held up from outside the frame.
    floating = cold[[0, -1]].all() and cold[:, [0, -1]].all()
    skyline = level < _USUAL_ROOM and _skyline(cold)
    if level > COLDEST_ROOM and not skyline and (floating or not _colder_upwards(celsius, cold)):
        return None
    return split


def overcast_limit(celsius: np.ndarray, contrast: float) -> float | None:
    """As `sky_limit`, for a background that may be an even sky as well as a plain wall."""
    if (split := _backdrop(celsius, contrast, WARMEST_CLOUD)) is None:
        return None
    return (
        split if _sharpness(celsius, split) > (_BLURRED if _skyline(celsius <= split) else _SHARP) else None
    )


def _skyline(cold: np.ndarray) -> bool:
    return bool(cold[0].mean() > 0.5 and cold[-1].mean() < 0.1)


def like_sky(celsius: np.ndarray, split: float) -> bool:
    """Whether what is below `split` is colder than any store, or cold and graded or broken, as sky is."""
    cold = celsius <= split
    low, level, high = np.percentile(celsius[cold], (10, 50, 75))
    airy = _colder_upwards(celsius, cold) or high - low > _BROKEN
    outdoors = level <= COLDEST_ROOM and airy  # a room's wall can be uneven too
    return bool(level < COLDEST_STORE or (outdoors and _sharpness(celsius, split) > _SHARP))


def surely_wall(celsius: np.ndarray, split: float) -> bool:
    """Whether nothing holds up what is above `split`, so that the even background itself must."""
    cold = celsius <= split
    return not (
        held_patches(~cold).any() or np.median(celsius[cold]) < CLEAR_SKY or _colder_upwards(celsius, cold)
    )


def featureless(celsius: np.ndarray, split: float) -> bool:
    """Whether what is below `split` shows none of a room's things, nor any warmth from what is above."""
    free = ~ndimage.maximum_filter(celsius > split, 7)
    return bool(free.any() and np.ptp(np.percentile(celsius[free], (0.5, 99.5))) < _EDGE / 2)


def wall_spots(celsius: np.ndarray, split: float) -> np.ndarray:
    """True on patches that are rounded by conduction, and that a featureless background alone holds up."""
    warm = celsius > split
    labels, count = ndimage.label(warm & ~held_patches(warm) & featureless(celsius, split))
    middle, top = (of(celsius - split, labels, range(count + 1)) for of in (ndimage.median, ndimage.maximum))
    return ndimage.maximum_filter((labels > 0) & np.less(middle, 0.6 * np.array(top))[labels], 3)


def possible_clouds(celsius: np.ndarray) -> np.ndarray:
    """True on what may be cloud, in an uneven frame that shows little else: cloud has no straight edges."""
    low, high, top = np.percentile(celsius, (10, 90, 99))
    if low > WARMEST_SKY or min(celsius.shape) < 16 or (high - low < _EDGE and low > CLEAR_SKY):
        return np.zeros(celsius.shape, bool)
    inner = np.pad(celsius[1:-1, 1:-1], 1, "edge")  # a sensor's outer pixels can be a line of their own
    smooth = ndimage.gaussian_filter(inner, 1.5)
    # Squared as complex numbers, the gradients of an edge add up, and those of all directions cancel.
    fine, coarse = (
        (np.gradient(a, axis=1) + 1j * np.gradient(a, axis=0)) ** 2
        for a in (ndimage.gaussian_filter(inner, 0.7) - smooth, smooth)
    )
    aligned, total, slope = (
        abs(ndimage.gaussian_filter(a, 5, mode="constant")) for a in (fine, abs(fine), abs(coarse))
    )
    solid = (aligned > 0.7 * total) & (total > 0.12 * slope + 1e-4)
    split = _backdrop(celsius, _BROKEN, WARMEST_CLOUD)
    outlined = split is not None and _sharpness(celsius, split) > _CRISP and (celsius > split).mean() > 0.01
    # A cloud is no warmer than its base, so it has no peak that stands far above the rest.
    solid |= celsius > min(top + _BROKEN / 2, WARMEST_CLOUD)
    solid = ndimage.maximum_filter(solid, 9)
    return ~solid & (solid.mean() < 0.2 and not outlined)


def held_patches(warm: np.ndarray) -> np.ndarray:
    """The patches that reach the frame's edge."""
    labels = ndimage.label(warm, np.ones((3, 3)))[0]
    return warm & np.isin(labels, np.r_[labels[[0, -1]].ravel(), labels[:, [0, -1]].ravel()])


def _sharpness(celsius: np.ndarray, split: float) -> float:
    """From 0 to 1, that of the outline of what reaches in from the frame's edge.

    What rests on a wall or a bench warms it, and fades into it.
    """
    if not (held := held_patches(celsius > split)).any():
        return 0
    capped = np.minimum(celsius, np.median(celsius[held]))
    near, far = (ndimage.morphological_gradient(capped, size) for size in (3, 11))
    rim = held & ~ndimage.minimum_filter(held, 3)
    return float(np.percentile(near[rim] / far[rim], 75))


def _backdrop(celsius: np.ndarray, contrast: float, warmest: float) -> float | None:
    """The threshold with the most sharp edges, if what is below is cold enough, and lies where sky does."""
    # Two cells apart, since a lens blurs edges. A cloud's rim goes on rising beyond them.
    padded = (np.pad(c, ((2, 2), (0, 0)), "edge") for c in (celsius, celsius.T))
    pairs = np.hstack([[a.ravel() for a in (c[2:-4], c[4:-2], c[:-6], c[6:])] for c in padded])
    neighbours, pairs = pairs[:2], pairs[:, abs(pairs[0] - pairs[1]) > 2 * _EDGE]
    (low, high), wide = np.sort(pairs[:2], axis=0), abs(pairs[2] - pairs[3])
    sharpness = ((high - low) / np.maximum(wide, high - low)) ** 4
    splits = np.arange(-100, warmest + 2 * _EDGE, 0.25)
    opened, closed = (
        np.bincount(np.searchsorted(splits, ends, "right"), sharpness, len(splits) + 1)[:-1]
        for ends in (low + _EDGE, high - _EDGE)
    )
    if (edges := np.cumsum(opened - closed)).max() < 1e-6:
        return None
    # Of those that part the same edges, the lowest that does not also cut through the sky's own slope.
    splits = splits[edges >= 0.98 * edges.max()]
    low, high = np.sort(np.minimum(*neighbours)), np.sort(np.maximum(*neighbours))
    outline = np.searchsorted(low, splits, "right") - np.searchsorted(high, splits, "right")
    split = splits[np.argmax(outline <= 1.2 * outline.min())]
    cold = celsius <= split
    if cold.all() or not cold.any():
        return None
    level = np.median(celsius[cold])
    if level > warmest or np.median(celsius[~cold]) - level < contrast:
        return None
    return float(split) if level <= CLEAR_SKY or overhead(cold) else None


def overhead(mask: np.ndarray) -> bool:
    """Whether it reaches the frame's top or an upper side."""
    rows = len(mask) // 2
    return bool(np.r_[mask[0], mask[:rows, 0], mask[:rows, -1]].mean() >= 0.05)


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
    held = set(labels[held_patches(~cold)].tolist())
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
