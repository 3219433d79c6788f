"""Temperatures as a picture.

The scale bar stands in a margin to the right of the frame. It hides no pixel, and row and column are the
same in the picture and in the thermogram.
"""

import numpy as np
from numpy.typing import ArrayLike

from thermojax.imaging.pictures.margin import add_margin
from thermojax.imaging.pictures.palettes import INVALID, Range, Scale, check_range, colours, to_level
from thermojax.imaging.thermogram import Thermogram


def colourise(
    temperature: ArrayLike, palette: str = "iron", range: Range | None = None, scale: Scale = "linear"
) -> np.ndarray:
    """uint8 RGB for an array of °C of any shape. NaN is magenta; beyond the range are the end colours."""
    temperature = np.asarray(temperature, float)
    limits = full_range(temperature) if range is None else check_range(range)
    table = colours(palette)
    index = np.rint(to_level(temperature, limits, scale) * (len(table) - 1))
    index = np.where(np.isfinite(temperature), index, len(table)).astype(np.intp)
    return np.vstack([table, np.array(INVALID, np.uint8)]).take(index, axis=0)


def full_range(temperature: np.ndarray) -> tuple[float, float]:
    """Limits in whole tenths of a degree, so that they print exactly, just outside all finite values."""
    finite = temperature[np.isfinite(temperature)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    spare = max(high - low, 1) / 250  # one colour, since the end colours mean "this or beyond"
    return float(np.floor(10 * (low - spare)) / 10), float(np.ceil(10 * (high + spare)) / 10)


def render(
    thermogram: Thermogram, palette: str = "iron", range: Range | None = None, bar: bool = True
) -> np.ndarray:
    """A uint8 RGB picture, linear in °C, with the frame at its top left and unknown pixels in magenta.

    `range` defaults to `full_range` of the valid pixels, and those out of the camera's range then have the
    end colours. Without `bar` the picture is the frame alone.
    """
    temperature = thermogram.temperature
    measured = temperature[thermogram.valid] if thermogram.valid.any() else temperature
    limits = full_range(measured) if range is None else check_range(range, thermogram.name)
    if range is None:  # a wider range that was asked for would overstate these pixels
        beyond = [
            temperature < np.nanmin(measured, initial=np.inf),
            temperature > np.nanmax(measured, initial=-np.inf),
        ]
        temperature = np.select(beyond, list(limits), temperature)
    frame = colourise(temperature, palette, limits)
    return add_margin(frame, palette, limits) if bar else frame
