"""The palettes, where a temperature lies along one, and the entry nearest to a pixel's colour."""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import ndimage

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.radiometry import LONG_WAVE

Range = Sequence[float]
Scale = Literal["radiance", "linear"]
SCALES: tuple[Scale, ...] = ("radiance", "linear")

# Evenly spaced from cold to hot. No palette comes back near itself, so that JPEG damage stays a small error.
ANCHORS = {
    "iron": "000010 280878 781098 c02878 e86028 f8a800 ffe050 fffff0",
    "rainbow": "080848 0840d8 00b0e0 10c050 b8e010 ffa800 f03018 ff8890 fff0f0",
    "grey": "000000 ffffff",
}
PALETTES = tuple(ANCHORS)
"""The names of the palettes."""
INVALID = (255, 0, 255)  # far from every palette


@functools.cache
def colours(palette: str) -> np.ndarray:
    """The uint8 RGB table of a palette, from cold to hot."""
    name = palette.lower().replace("gray", "grey")
    if name not in ANCHORS:
        raise InputError(f"palette must be one of {', '.join(PALETTES)}, not {palette!r}")
    anchors = np.frombuffer(bytes.fromhex(ANCHORS[name]), np.uint8).reshape(-1, 3)
    table = resample(anchors, 256 if name == "grey" else 512).round().astype(np.uint8)
    table.flags.writeable = False
    return table


def resample(table: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced colours from the first of a table to its last."""
    places = np.linspace(0, len(table) - 1, count)
    return np.stack([np.interp(places, np.arange(len(table)), channel) for channel in table.T], axis=1)


def check_range(range: Range | None, source: str = "picture") -> tuple[float, float]:
    """The two limits of a scale in °C, or the reason why they are none."""
    if range is None:
        raise InputError(
            f"{source}: colours are not temperatures without a range; "
            "give the limits printed on the scale bar, in °C (--range LO HI)"
        )
    try:
        low, high = np.asarray(range, float).tolist()
    except (TypeError, ValueError):
        raise InputError(f"{source}: range must be two temperatures in °C, not {range!r}") from None
    if not np.isfinite([low, high]).all() or low <= ABSOLUTE_ZERO:
        raise InputError(f"{source}: range must be finite and above absolute zero, not {low} to {high} °C")
    if low >= high:
        raise InputError(f"{source}: range must run from low to high, not from {low:g} to {high:g} °C")
    return low, high


def to_level(temperature: np.ndarray, limits: Range, scale: Scale) -> np.ndarray:
    """The place of each temperature along the scale, from 0 to 1."""
    low, high = to_signal(np.array(limits), scale)
    return (to_signal(np.clip(temperature, limits[0], limits[1]), scale) - low) / (high - low)


def from_level(level: np.ndarray, limits: Range, scale: Scale) -> np.ndarray:
    """The temperature at each place along the scale."""
    low, high = to_signal(np.array(limits), scale)
    return from_signal(low + level * (high - low), scale)


def from_signal(signal: np.ndarray, scale: Scale) -> np.ndarray:
    return signal if scale == "linear" else LONG_WAVE.b / np.log1p(1 / signal) + ABSOLUTE_ZERO


def to_signal(temperature: np.ndarray, scale: Scale) -> np.ndarray:
    """The quantity in which the scale is linear."""
    if scale not in SCALES:
        raise InputError(f"the bar's scale must be 'radiance' or 'linear', not {scale!r}")
    return temperature if scale == "linear" else 1 / np.expm1(LONG_WAVE.b / (temperature - ABSOLUTE_ZERO))


# JPEG's luma and chroma. Chroma counts half, since JPEG keeps it at half the resolution and more coarsely.
_AXES = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
_AXES[1:] *= 0.5
_CHUNK = 1024  # colours whose distances fit in the cache
_SEARCHED = 30_000  # pixels: up to here, searching is quicker than the page faults of a table
_JUMP = 0.07  # of the palette: a pixel may differ from its neighbours by this much without a penalty
_PULL = 2.0  # the cost of each further jump, in multiples of the distance to the nearest colour
_PASSES = 3
_ALIKE = 16  # JPEG can turn colours this close into each other
_AROUND = np.array([[-1, -1, -1, 0, 0, 1, 1, 1], [-1, 0, 1, -1, 1, -1, 0, 1]])


def luma_chroma(rgb: np.ndarray) -> np.ndarray:
    """Colours in the space where their distances are measured. The first axis is brightness, 0 to 255."""
    return (np.asarray(rgb, np.float32).reshape(-1, 3) @ _AXES.T).reshape(np.shape(rgb))


def match(rgb: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For uint8 pixels, the index of the nearest colour of `table`, and the distance to it."""
    packed = rgb[..., 0].astype(np.uint32) << 16 | rgb[..., 1].astype(np.uint32) << 8 | rgb[..., 2]
    ordered = np.sort(packed, axis=None)  # each distinct colour is matched once
    distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]]]
    points = luma_chroma(np.stack([distinct >> 16, distinct >> 8 & 255, distinct & 255], axis=1))
    targets = luma_chroma(table)
    # |p - t|² less |p|², as one product
    left = np.c_[points, np.ones(len(points), np.float32)]
    right = np.r_[-2 * targets.T, (targets**2).sum(axis=1)[None]]
    nearest = np.concatenate([(left[i : i + _CHUNK] @ right).argmin(1) for i in range(0, len(left), _CHUNK)])
    distance = np.linalg.norm(points - targets[nearest], axis=1)
    if packed.size <= _SEARCHED:
        slot = distinct.searchsorted(packed)
    else:
        slots = np.empty(1 << 24, np.uint32)  # only the pages that are written take memory
        slots[distinct] = np.arange(len(distinct))
        slot = slots.take(packed)
    return nearest.take(slot), distance.take(slot)


def rematch(
    rgb: np.ndarray, table: np.ndarray, index: np.ndarray, distance: np.ndarray, overlays: np.ndarray
) -> np.ndarray:
    """`index`, with the colours that lie between two stretches of the palette resolved by their neighbours.

    At a steep edge JPEG blends the hues of both sides, and the blend can be nearest to a far part of the
    palette: yellow with red and blue gives the pale pink of a rainbow's hot end. The worse a pixel's own
    match, the less it counts against its neighbours', so a small spot in a true colour stays.
    """
    targets, places = luma_chroma(table), np.arange(len(table), dtype=np.float32)
    jump = _JUMP * len(table)
    nearest, index = index, index.astype(np.int16)
    steep = np.zeros(index.shape, bool)
    for values, marks in ((index, steep), (index.T, steep.T)):
        steps = np.abs(values[2:] - values[:-2]) > 2 * jump
        marks[2:] |= steps
        marks[1:-1] |= steps
        marks[:-2] |= steps
    ambiguous = np.flatnonzero(steep & (distance > 3) & ~overlays)
    for start in range(0, len(ambiguous), 16 * _CHUNK):
        y, x = np.divmod(ambiguous[start : start + 16 * _CHUNK], index.shape[1])
        around = (
            np.clip(y[:, None] + _AROUND[0], 0, index.shape[0] - 1),
            np.clip(x[:, None] + _AROUND[1], 0, index.shape[1] - 1),
        )
        weights = np.where(overlays[around], 1e-6, 1)
        for _ in range(_PASSES):  # blends come in runs, which give way from their ends
            expected = np.average(index[around], axis=1, weights=weights).astype(np.float32)
            odd = np.abs(index[y, x] - expected) > jump
            at = y[odd], x[odd]
            misfit = np.linalg.norm(luma_chroma(rgb[at])[:, None] - targets, axis=2) / distance[at][:, None]
            excess = np.maximum(np.abs(places - expected[odd, None]) / jump - 1, 0)
            chosen, first = (misfit + _PULL * excess).argmin(axis=1), nearest[at]
            # Another stretch lies beyond colours that match worse. To slide along one would flatten a peak.
            between = (places - chosen[:, None]) * (places - first[:, None]) <= 0
            ridge = misfit.max(axis=1, where=between, initial=0) > misfit[np.arange(len(chosen)), chosen]
            index[at] = np.where(ridge, chosen, first)
    return index


def resolve_ends(table: np.ndarray, index: np.ndarray, overlays: np.ndarray) -> np.ndarray:
    """`index`, where a palette's two ends look alike, with each area of that colour at the end of its rim."""
    points, last = luma_chroma(table), len(table) - 1
    if np.linalg.norm(points[0] - points[last]) > _ALIKE:
        return index
    alike = np.linalg.norm(points[:, None] - points[[0, last]], axis=2).min(axis=1) < _ALIKE
    patches, count = ndimage.label(alike.take(index) & ~overlays)
    rims = np.where((patches > 0) | overlays, 0, ndimage.maximum_filter(patches, 5))
    votes = np.bincount(rims.ravel(), np.sign(index - last / 2).ravel(), count + 1)[patches]
    wrong = (patches > 0) & (votes * (index - last / 2) < 0)
    return np.where(wrong, np.where(votes > 0, last, 0), index)
