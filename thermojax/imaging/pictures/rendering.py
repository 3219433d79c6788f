"""Temperatures as a picture.

The scale bar stands in a margin to the right of the frame. It hides no pixel, and row and column are the
same in the picture and in the thermogram.
"""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from thermojax.imaging.pictures.palettes import (
    INVALID,
    PALETTES,
    Range,
    Scale,
    check_range,
    colours,
    luma_chroma,
    match,
    resample,
    to_level,
)
from thermojax.imaging.pictures.scale_bar import BarBox
from thermojax.imaging.thermogram import Thermogram

MARGIN = (16, 72, 64)  # in no palette, which is how the frame's end is known
MIN_HEIGHT = 96  # room for a bar between two labels


def colourise(
    temperature: ArrayLike, palette: str = "iron", range: Range | None = None, scale: Scale = "linear"
) -> np.ndarray:
    """The uint8 RGB colours of temperatures. NaN is magenta, and values out of range have the end colours.

    Args:
        temperature: In °C, an array of any shape.
        palette: One of `PALETTES`.
        range: The °C at the two ends of the palette. By default, `full_range`.
        scale: Whether the palette is "linear" in °C, or linear in "radiance".
    """
    temperature = np.asarray(temperature, float)
    limits = full_range(temperature) if range is None else check_range(range)
    table = colours(palette)
    index = np.rint(to_level(temperature, limits, scale) * (len(table) - 1))
    index = np.where(np.isfinite(temperature), index, len(table)).astype(np.intp)
    return np.vstack([table, np.array(INVALID, np.uint8)]).take(index, axis=0)


def full_range(temperature: np.ndarray) -> tuple[float, float]:
    """The default limits of a colour scale in °C: whole tenths, just outside all finite values.

    Args:
        temperature: In °C, an array of any shape.
    """
    finite = temperature[np.isfinite(temperature)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    spare = max(high - low, 1) / 250  # one colour, since the end colours mean "this or beyond"
    return float(np.floor(10 * (low - spare)) / 10), float(np.ceil(10 * (high + spare)) / 10)


def render(
    thermogram: Thermogram, palette: str = "iron", range: Range | None = None, bar: bool = True
) -> np.ndarray:
    """A frame as a uint8 RGB picture, linear in °C, with unknown pixels in magenta.

    Args:
        thermogram: The frame, which goes at the picture's top left.
        palette: One of `PALETTES`.
        range: The °C at the two ends of the scale. By default it is `full_range` of the valid pixels, and
            those out of the camera's range have the end colours.
        bar: Whether a labelled scale bar is added in a margin to the right.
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


def add_margin(frame: np.ndarray, palette: str, limits: tuple[float, float]) -> np.ndarray:
    """The frame with a labelled bar to its right."""
    rows, columns = frame.shape[:2]
    height = max(rows, MIN_HEIGHT)
    size = _type_size(height)
    font = ImageFont.load_default(size)
    low, high = (f"{limit:.7g} °C" for limit in limits)
    width = int(max(font.getlength(low), font.getlength(high))) + size
    canvas = Image.new("RGB", (columns + width, height), MARGIN)
    draw, middle = ImageDraw.Draw(canvas), columns + width // 2
    draw.text((middle, size), high, "white", font, anchor="mm")
    draw.text((middle, height - size), low, "white", font, anchor="mm")
    picture = np.array(canvas)
    picture[:rows, :columns] = frame
    bar = margin_bar(picture.shape, frame.shape)
    picture[bar.slices()] = resample(colours(palette)[::-1], bar.bottom - bar.top).round()[:, None]
    return picture


def _type_size(height: int) -> int:
    return max(11, height // 32)


def margin_bar(picture: tuple[int, ...], frame: tuple[int, ...]) -> BarBox:
    """Where the bar stands in the margin, from the shapes of the picture and of its frame."""
    size, middle = _type_size(picture[0]), (frame[1] + picture[1]) // 2
    return BarBox(middle - size // 2, 2 * size, middle + size // 2 + 1, picture[0] - 2 * size)


def split_margin(rgb: np.ndarray) -> tuple[np.ndarray, str] | None:
    """The frame and the palette's name, if `add_margin` made this picture. It may have been a JPEG since."""
    last = _from_margin(rgb[:, -1])
    if np.median(last) > 6:
        return None
    exact = not last.any()
    away = _from_margin(rgb)
    columns = _frame_end(away, exact)
    if not columns:
        return None
    bar = rgb[len(rgb) // 4 : 3 * len(rgb) // 4 + 1, (columns + rgb.shape[1]) // 2]
    misfit, palette = min((match(bar, colours(name))[1].mean(), name) for name in PALETTES)
    if misfit > 8:
        return None
    return rgb[: _frame_end(away[:, :columns].T, exact), :columns], palette


def _from_margin(rgb: np.ndarray) -> np.ndarray:
    difference = np.abs(luma_chroma(rgb - np.array(MARGIN, np.float32)))
    return difference[..., 0] + difference[..., 1] + difference[..., 2]


def _frame_end(away: np.ndarray, exact: bool) -> int | None:
    """The first column that is all margin."""
    mean = away.mean(axis=0)
    clear = np.flatnonzero(mean <= (0 if exact else 8))
    if not clear.size:
        return None
    end = int(clear[0])
    if not exact and end > 8:  # JPEG smears the frame into the margin: the border is the steepest fall
        end -= int(np.diff(mean[end - 8 : end + 1])[::-1].argmin())
    return end
