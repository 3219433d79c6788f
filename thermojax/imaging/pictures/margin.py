"""The margin that holds the scale bar of our own pictures: drawing it, and knowing it again."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from thermojax.imaging.pictures.matching import luma_chroma, match
from thermojax.imaging.pictures.palettes import PALETTES, colours, resample

MARGIN = (16, 72, 64)  # in no palette, which is how the frame's end is known
MIN_HEIGHT = 96  # room for a bar between two labels


def add_margin(frame: np.ndarray, palette: str, limits: tuple[float, float]) -> np.ndarray:
    """The frame with a labelled bar to its right."""
    rows, columns = frame.shape[:2]
    height = max(rows, MIN_HEIGHT)
    size = max(11, height // 32)
    font = ImageFont.load_default(size)
    low, high = (f"{limit:.7g} °C" for limit in limits)
    width = int(max(font.getlength(low), font.getlength(high))) + size
    canvas = Image.new("RGB", (columns + width, height), MARGIN)
    draw, middle = ImageDraw.Draw(canvas), columns + width // 2
    draw.text((middle, size), high, "white", font, anchor="mm")
    draw.text((middle, height - size), low, "white", font, anchor="mm")
    picture = np.array(canvas)
    picture[:rows, :columns] = frame
    ramp = resample(colours(palette)[::-1], height - 4 * size).round()
    picture[2 * size : -2 * size, middle - size // 2 : middle + size // 2 + 1] = ramp[:, None]
    return picture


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
