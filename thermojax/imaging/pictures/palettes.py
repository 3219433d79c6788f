"""Our palettes, and where a temperature lies along one."""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.radiometry import LONG_WAVE

Range = Sequence[float]
Scale = Literal["radiance", "linear"]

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
    low, high = _signal(np.array(limits), scale)
    return (_signal(np.clip(temperature, limits[0], limits[1]), scale) - low) / (high - low)


def from_level(level: np.ndarray, limits: Range, scale: Scale) -> np.ndarray:
    """The temperature at each place along the scale."""
    low, high = _signal(np.array(limits), scale)
    signal = low + level * (high - low)
    return signal if scale == "linear" else LONG_WAVE.b / np.log1p(1 / signal) + ABSOLUTE_ZERO


def _signal(temperature: np.ndarray, scale: Scale) -> np.ndarray:
    if scale not in ("radiance", "linear"):
        raise InputError(f"the bar's scale must be 'radiance' or 'linear', not {scale!r}")
    return temperature if scale == "linear" else 1 / np.expm1(LONG_WAVE.b / (temperature - ABSOLUTE_ZERO))
