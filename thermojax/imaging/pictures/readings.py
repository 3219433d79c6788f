"""The temperatures that a camera prints for places in the scene, and the colours at those places."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from thermojax.imaging.pictures.labels import NUMBER, celsius
from thermojax.imaging.pictures.text import SURE, Line

_SPOT = re.compile(rf"(?:spot|punkt|cen\w*|[^-\w\s]{{1,2}})?[\s:]*({NUMBER})\s*[°o\s]*[CF]?", re.IGNORECASE)
_MAXIMUM = re.compile(rf"max[\s:=]*({NUMBER})", re.IGNORECASE)
_NOT_SPOT = re.compile(r"max|min|avg|[a-z]{1,2}\d\b", re.IGNORECASE)  # of an area, or of a numbered spot


class Spot(NamedTuple):
    """A printed temperature in °C, the level from 0 to 1 of its colour, and that level's uncertainty."""

    celsius: float
    level: float
    spread: float
    marker: tuple[float, float] | None = None  # the (x, y) of a maximum


def maxima(lines: Sequence[Line], unit: str | None) -> list[tuple[float, Line]]:
    """Each temperature in °C that is printed as the maximum of the frame or of an area."""
    found = [(_MAXIMUM.search(line.text), line) for line in lines if line.confidence >= SURE]
    return [(float(celsius(float(m[1].replace(",", ".")), unit)), line) for m, line in found if m]


def find_spots(
    rgb: np.ndarray, level: np.ndarray, overlays: np.ndarray, lines: Sequence[Line], unit: str | None
) -> list[Spot]:
    """The reading of a cross at the picture's centre, and maxima that are printed beside their markers.

    `level` is each pixel's place along the bar, and NaN where its colour is not the palette's.
    """
    rows, columns = level.shape
    size = max(1, round(min(rows, columns) / 240))
    scene, spots = np.where(overlays, np.nan, level), []
    if (value := corner_reading(lines, rows, columns)) is not None and _has_cross(rgb, size):
        # Most crosses leave their middle open, though it is masked with them. Ink there is uneven.
        middle = _around(level, columns / 2, rows / 2, 2 * size, 2 * size)
        around = _around(scene, columns / 2, rows / 2, 3 * size, 14 * size)
        own = middle if middle.size and _spread(middle) < 0.08 else around
        if own.size:
            # The meter may be a few pixels or a frame away from the cross, which matters on an uneven scene.
            wide = _around(scene, columns / 2, rows / 2, 6 * size, 20 * size)
            spread = np.hypot(_spread(own) * (0.5 if own is middle else 2), 0.8 * _spread(wide))
            spots.append(Spot(float(celsius(value, unit)), float(np.median(own)), float(spread)))
    printed = maxima(lines, unit)
    markers = _markers(rgb, level, size) if printed else []
    for value, line in printed:
        # An area's maximum is printed on its border, and the marker that is nearest to it is its own.
        x, y = min(markers, key=lambda marker: line.distance(*marker), default=(np.inf, np.inf))
        if (
            line.distance(x, y) > 4 * line.height
            or line is not min(printed, key=lambda p: p[1].distance(x, y))[1]
        ):
            continue
        if (around := _around(scene, x, y, 6 * size, 10 * size)).size:
            usual, top = np.percentile(around, [80, 98])
            spots.append(Spot(value, float(top), max(float(top - usual) / 2, 0.08), (x, y)))
    return spots


def _spread(levels: np.ndarray) -> float:
    return float(np.ptp(np.percentile(levels, [16, 84]))) / 2 if levels.size else 0.0


def corner_reading(lines: Sequence[Line], rows: int, columns: int) -> float | None:
    """The number in the top left corner, unless its row says that it is not the centre's."""
    corner = [line for line in lines if line.centre[1] < 0.13 * rows and line.left < 0.3 * columns]
    numbers = [
        (line, m[1]) for line in corner if line.confidence >= SURE and (m := _SPOT.fullmatch(line.text))
    ]
    if len(numbers) != 1:
        return None
    ((own, number),) = numbers
    named = any(_NOT_SPOT.match(line.text) and line.left < own.left for line in corner)
    return None if named else float(number.replace(",", "."))


def _has_cross(rgb: np.ndarray, size: int) -> bool:
    """Whether a thin line runs from the centre in each of the four directions."""
    row, column, reach = len(rgb) // 2, rgb.shape[1] // 2, 20 * size
    if min(row, column) < reach:
        return False
    middle = rgb[row - reach : row + reach, column - reach : column + reach].mean(axis=2)
    for turn in range(4):
        arm = np.rot90(middle, turn)[reach - 4 * size : reach + 4 * size, reach + 2 * size :]
        ridge = np.abs(arm[2 * size : -2 * size] - (arm[0] + arm[-1]) / 2) - np.abs(arm[0] - arm[-1]) / 2
        if ndimage.minimum_filter1d(ridge, 3 * size, axis=1).max() < 35:
            return False
    return True


def _markers(rgb: np.ndarray, level: np.ndarray, size: int) -> list[tuple[float, float]]:
    """The (x, y) of small red shapes that stand out from the scene around them."""
    redness = rgb[..., 0].astype(np.int16) - rgb[..., 1:].max(axis=2)
    relief = ndimage.white_tophat(redness, 3 * size + 1)
    patches, _ = ndimage.label(ndimage.binary_dilation((redness > 120) & (relief > 50), iterations=size))
    return [
        ((columns.start + columns.stop) / 2, (rows.start + rows.stop) / 2)
        for rows, columns in ndimage.find_objects(patches)
        if all(4 * size <= side <= 14 * size for side in level[rows, columns].shape)
    ]


def _around(level: np.ndarray, x: float, y: float, least: int, most: int) -> np.ndarray:
    """The levels nearest to a point: within `least` pixels of it, or up to `most` if those are hidden."""
    for reach in range(least, most + 1):
        top, left = max(round(y) - reach, 0), max(round(x) - reach, 0)
        near = level[top : round(y) + reach, left : round(x) + reach]
        if np.isfinite(near).sum() >= 2 * least**2:
            return near[np.isfinite(near)]
    return np.empty(0)
