"""The limits of a scale, from the numbers printed at the ends of its bar or at its ticks."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.imaging.pictures.palettes import SCALES, from_signal, to_signal
from thermojax.imaging.pictures.scale_bar import BarBox, find_ticks
from thermojax.imaging.pictures.text import SURE, Line, find_text_in

NUMBER = r"[-+]?\d{1,4}(?:[.,]\d{1,3})?"
_LABEL = re.compile(rf"(?:[^-\d\s.,]\s*)?({NUMBER})\s*[°o\s]*[CFK]?")  # it may follow an icon
_UNIT = re.compile(r"°\s*([CF])|^[oO0]([CF])$|\d\s?o?([CF])$|[(\[/]\s?([CFK])(?:[)\]]|$)|\d\d\.\d+\s?(K)$")
_MULTIPLIER = re.compile(r"\de[-+]?\d|[x×]10")  # plotting programs put it above their ticks
_VIEWS = (
    (40, 1.0),
    (56, 1.3),
    (30, 1.6),
    (72, 1.0),
    (48, 0.85),
)  # a line's height in pixels, and its widening
_TICK_ERROR = 0.012  # of the bar's length: how far a label's middle may be from its tick


class UnreadError(Exception):
    """Why the printed numbers give no certain scale."""


class Labels(NamedTuple):
    """What is printed along a bar.

    Attributes:
        temperatures: °C at even steps from the cold end to the hot: just those two, unless it has ticks.
        step: In K, how coarsely the limits are known.
        unit: "C", "F" or "K" as printed, or None if none is and °C was taken.
        inverted: Whether the hot end is at the bottom or the left.
    """

    temperatures: np.ndarray
    step: float
    unit: str | None
    inverted: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        return round(float(self.temperatures[0]), 3), round(float(self.temperatures[-1]), 3)


def celsius(value: float | np.ndarray, unit: str | None) -> np.ndarray:
    return np.asarray((value - 32) / 1.8 if unit == "F" else value + ABSOLUTE_ZERO if unit == "K" else value)


def read_labels(rgb: np.ndarray, bar: BarBox, lines: Sequence[Line], *, check: bool = True) -> Labels:
    """The scale of `bar`, given the picture's `lines`, or `UnreadError`. `check` reads its ends again."""
    unit = _unit(rgb, bar, lines)
    if any(_MULTIPLIER.search(line.text) and _place(bar, line)[1] < 3 for line in lines):
        raise UnreadError("its numbers have a multiplier or an offset")
    side, marks = find_ticks(rgb, bar)
    if marks.size:  # the numbers on its other side are those of an axis
        lines = [line for line in lines if _side(bar, line) == side]
    levels, values = _ticks(bar, lines, marks)
    if len(levels) >= 3:
        # Rising numbers seem to fall too, if their marks are read as minus signs.
        inverted = bool((np.diff(values) < 0).all() and values.min() >= 0)
        levels, values = (1 - levels[::-1], values[::-1]) if inverted else (levels, values)
        labels = Labels(_through_ticks(levels, celsius(values, unit), bar.length), 0.0, unit, inverted)
    elif marks.size and max(marks[0], 1 - marks[-1]) > _TICK_ERROR:
        raise UnreadError("too few of the numbers at its ticks are legible")
    else:
        ends = [_end_label(rgb, bar, lines, end, check) for end in (0, 1)]
        ends_at, decimals = np.array(ends, float), [len(text.partition(".")[2]) for text in ends]
        # Cameras print a fixed number of decimals or of digits. Anything else has lost its point.
        digits = [sum(map(str.isdigit, text)) for text in ends]
        if ends_at[0] >= ends_at[1] or (
            decimals[0] != decimals[1] and min(digits[np.argmin(decimals)], 3) < 3
        ):
            raise UnreadError(f"they seem to be {ends[0]} and {ends[1]}, which make no scale")
        step = 10.0 ** -min(decimals) / (1.8 if unit == "F" else 1)
        labels = Labels(celsius(ends_at, unit), step, unit)
    low, high = labels.limits
    if not (-100 < low < high < 3000):
        raise UnreadError(f"they seem to be {low:g} and {high:g} °C, which no camera measures")
    if unit is None and low > 200:
        raise UnreadError(f"they have no unit, and {low:g} to {high:g} could be kelvin")
    return labels


def _number(line: Line) -> str | None:
    match = _LABEL.fullmatch(line.text)
    return match[1].replace(",", ".") if match else None


def _unit(rgb: np.ndarray, bar: BarBox, lines: Sequence[Line]) -> str | None:
    def units(lines: Sequence[Line]) -> set[str]:
        return {"".join(found) for line in lines for found in _UNIT.findall(line.text)}

    found = units([line for line in lines if _number(line)]) or units(lines)
    if not found:  # a unit is often in small type after a reading, or written upwards beside the bar
        readings = [line for line in lines if re.search(r"\d\.\d$", line.text)][:2]
        for line in dict.fromkeys(filter(None, [*readings, _nearest(bar, lines, 1)])):
            size = line.height
            box = (line.left - size, line.top - 2 * size, line.right + 2 * size, line.bottom + size)
            found |= units(find_text_in(rgb, box, 48 / size))
    if not found and bar.upright and rgb.shape[1] - bar.right > 0.08 * len(rgb):
        side = np.rot90(rgb[bar.top : bar.bottom, bar.right : bar.right + len(rgb) // 3], -1)
        found = units(find_text_in(side, (0, 0, side.shape[1], len(side)), 640 / side.shape[1]))
    if len(found) > 1:
        raise UnreadError(f"the picture shows more than one unit: {' and '.join(sorted(found))}")
    return found.pop() if found else None


def _end(bar: BarBox, end: int) -> tuple[float, float]:
    """The (x, y) of the cold end, 0, or the hot end, 1."""
    if bar.upright:
        return (bar.left + bar.right) / 2, (bar.bottom, bar.top)[end]
    return (bar.left, bar.right)[end], (bar.top + bar.bottom) / 2


def _place(bar: BarBox, line: Line) -> tuple[float, float]:
    """A line's level along the bar, from 0 to 1, and its distance from the bar's sides in its own heights."""
    x, y = line.centre
    if bar.upright:
        level, gap = (bar.bottom - y) / bar.length, max(bar.left - line.right, line.left - bar.right)
    else:
        level, gap = (x - bar.left) / bar.length, max(bar.top - line.bottom, line.top - bar.bottom)
    return level, max(gap, 0) / line.height


def _nearest(bar: BarBox, lines: Sequence[Line], end: int) -> Line | None:
    """The number that labels an end: beyond it, or beside it."""
    near = []
    for line in filter(_number, lines):
        level, gap = _place(bar, line)
        size = line.height if bar.upright else line.right - line.left
        beyond = (level - 1 if end else -level) * bar.length / size
        if (
            gap < (1.8 if beyond > 0.3 else 1)
            and beyond > -0.6
            and line.distance(*_end(bar, end)) < 2.5 * line.height
        ):
            near.append(line)
    return min(near, key=lambda line: line.distance(*_end(bar, end)), default=None)


def _end_label(rgb: np.ndarray, bar: BarBox, lines: Sequence[Line], end: int, check: bool) -> str:
    """The number at an end, if readings at several sizes agree on it."""
    first, name = _nearest(bar, lines, end), ("cold", "hot")[end]
    votes = Counter([str(_number(first))] if first and first.confidence >= SURE else [])
    x, y = first.centre if first else _end(bar, end)
    size = first.height if first else min(rgb.shape[:2]) / 16
    across, along = (3, 1.1) if first else (4.5, 2.5)
    box = (x - across * size, y - along * size, x + across * size, y + along * size)
    for stretch, (height, widening) in itertools.product([False, True], _VIEWS) if check else ():
        if stretch and max(votes.values(), default=0) >= 2 and len(votes) == 1:
            break
        line = _nearest(bar, find_text_in(rgb, box, height / size, widening, stretch), end)
        votes.update([str(_number(line))] if line and line.confidence >= SURE else [])
        if max(votes.values(), default=0) >= 3:
            break
    (number, count), *others = votes.most_common() or [("", 0)]
    # A sign, a point or what follows it is easily missed, and hardly ever imagined.
    parts = {number.replace("-", ""), number.replace(".", ""), number.partition(".")[0]}
    if others and (count < 3 or any(other not in parts for other, _ in others)):
        raise UnreadError(f"the number at its {name} end could be {' or '.join(votes)}")
    if count < 1 + check:
        raise UnreadError(f"no legible number is at its {name} end")
    return number


def _side(bar: BarBox, line: Line) -> int:
    """1 for a line to the right of the bar or below it, else 0."""
    axis = int(not bar.upright)
    return int(line.centre[axis] > _end(bar, 0)[axis])


def _ticks(bar: BarBox, lines: Sequence[Line], marks: np.ndarray) -> np.ndarray:
    """The levels and the values of the numbers along one side of the bar, each on its mark if it has one."""
    sides: tuple[list, list] = ([], [])
    for line in lines:
        level, gap = _place(bar, line)
        if (number := _number(line)) and gap < 1.2 and -0.03 < level < 1.03 and line.confidence >= SURE:
            near = marks[np.abs(marks - level) * bar.length < 0.3 * line.height]
            sides[_side(bar, line)].append((near[0] if len(near) == 1 else level, float(number)))
    if min(map(len, sides)) > 2:
        raise UnreadError("it has numbers along both its sides")
    return np.reshape(sorted(sides[len(sides[1]) > len(sides[0])]), (-1, 2)).T


def _through_ticks(levels: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
    """°C at 256 levels: linear in °C or in radiance if the ticks are, else interpolated between them."""
    grid, ticks = np.linspace(0, 1, 256), len(levels)
    fits = []
    for scale in SCALES if values.min() > ABSOLUTE_ZERO + 20 else ():
        signal = to_signal(values, scale)
        for pair in map(list, itertools.combinations(range(ticks), 2)):
            if np.diff(signal[pair]) > 0 and np.diff(levels[pair]) > 0.1:
                misfit = np.polyval(np.polyfit(signal[pair], levels[pair], 1), signal) - levels
                agree = np.abs(misfit) < max(_TICK_ERROR, 1.5 / length)
                line = np.polyfit(levels[agree], signal[agree], 1)
                if scale == "linear" or line[1] > 0:
                    # Over a narrow range both fit, and the rounder reading of even ticks is the linear one.
                    fits.append((agree.sum(), scale == "linear", from_signal(np.polyval(line, grid), scale)))
    count, _, curve = max(fits, key=lambda fit: fit[:2], default=(0, False, grid))
    rising = (np.diff(values) > 0).all() and (np.diff(levels) > 0).all()
    if count == ticks or (count >= max(4, 0.7 * ticks) and not rising):  # one may be misread
        return curve
    if not rising or ticks < 4 or levels[0] > 0.05 or levels[-1] < 0.95:
        raise UnreadError("its ticks are uneven, and do not fix its ends")
    return interpolated(levels, values)


def interpolated(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """At 256 levels, a rising curve through ticks that goes on straight beyond the outer ones."""
    grid = np.linspace(0, 1, 256)
    inside = grid.clip(levels[0], levels[-1])
    slopes = np.where(grid < levels[0], *(np.diff(values) / np.diff(levels))[[0, -1]])
    return PchipInterpolator(levels, values)(inside) + slopes * (grid - inside)
