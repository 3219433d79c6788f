"""A matrix of temperatures as text, the way vendors' programs and spreadsheets export it.

Commas, semicolons, tabs, bars or spaces separate the cells, and the decimal mark is a point or a comma.
Titles, parameter blocks, closing remarks, row and column numbers and trailing separators are passed over.
Labels such as "Frame 2" start another frame. Empty cells and marks such as NaN are unknown pixels.

The unit is the one named in the cells or the titles, or else `unit`, or else °C. The text must be UTF-8 or
a Windows code page, and at most 128 MB.
"""

import codecs
import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermojax.errors import InputError
from thermojax.files.cells import decimal_mark, is_missing, to_number
from thermojax.files.layout import find_separator
from thermojax.files.tables import read_text
from thermojax.imaging.formats import Options
from thermojax.imaging.formats.titles import units_in
from thermojax.imaging.formats.units import IntegerScale, all_whole, to_celsius, unit_named
from thermojax.imaging.thermogram import Thermogram, check_size

MAX_LINES = 500_000
MANY = 8  # cells or rows: a pattern in fewer may be chance
MOSTLY = 0.75
MOST_WHOLE_DEGREES = 150  # whole numbers above this are more often grey levels or tenths of a degree

_DEGREE = r"(?:[°º˚\ufffd]+ ?|\bdeg(?:rees?)?\.? ?)"
_SIGNS = str.maketrans({"℃": "°C", "℉": "°F"})
_CELL_UNIT = re.compile(rf"(?<=\d)[ \xa0\u202f]?(?:{_DEGREE}?([CFK])\b|°)")
_FRAME = re.compile(r"frame[ _#:]*\d+\b.*", re.IGNORECASE)
_INDEX = re.compile(r"(?:(?:[xyrcv]|row|col|column|line)[ _.=]?)?(\d{1,6})", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    text: str
    first: str  # the first cell, which may be a label
    values: np.ndarray  # up to the last cell that is not empty, with NaN for all but numbers
    words: tuple[int, ...]  # the columns with neither a number nor a mark for a missing one
    width: int  # with the empty cells at the end


def recognise(path: Path, head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True  # so that `frames` says how to save it
    return not re.search(rb"[\0-\x08\x0e-\x19]", head) and bool(
        re.search(rb"(?:\d|nan)[^\n]{0,8}[,;|\t ][^\n]{0,3}(?:\d|nan)", head, re.IGNORECASE)
    )


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    sheet = Sheet(path)
    blocks: list[list[Line]] = [[]]
    for line in sheet.lines:
        if _FRAME.fullmatch(line.first):
            blocks.append([])
        blocks[-1].append(line)
    matrices = [sheet.matrix(block) for block in blocks if any(map(sheet.is_row, block))]
    if not matrices:
        raise InputError(f"{path}: there is no matrix of temperatures in this text")
    if len(blocks) > 2 and not any(map(sheet.is_row, blocks[-1])):
        raise InputError(
            f"{path}, line {blocks[-1][0].number}: the frame has no rows; is the file cut short?"
        )
    sheet.check_ending()
    passed_over = isinstance(options.scale, IntegerScale) and not all(map(all_whole, matrices))
    given = None if passed_over else options.unit
    stated = sheet.unit(given)
    thermograms = []
    for number, values in enumerate(matrices, 1):
        if values.shape != matrices[0].shape:
            raise InputError(
                f"{path}: frame {number} has {values.shape} rows and columns, but the first has "
                f"{matrices[0].shape}; is the file cut short?"
            )
        if sheet.separator == "," and not options.unit:
            _check_not_split(path, values)
        celsius, notes = to_celsius(path, values, options, stated)
        if not (stated or given):
            notes += ("The file names no unit for its matrix, so °C was assumed.",)
            if options.scale is None:
                _check_not_levels(path, celsius)
        if unknown := np.isnan(celsius).sum():
            notes += (f"{unknown:,} of the cells hold no temperature",)
        thermograms.append(Thermogram(celsius, source=str(path), format="CSV", notes=notes))
    return thermograms


class Sheet:
    """The lines of a file that are not empty, as numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path)
        if text.count("\n") > MAX_LINES:
            raise InputError(f"{path}: has more than {MAX_LINES:,} lines; save long recordings as .npy")
        texts = text.split("\n")
        self.unfinished = len(texts) if texts[-1].strip() else None
        # The lines with the most digits are the matrix's.
        starts = (_CELL_UNIT.sub("", line.translate(_SIGNS)) for line in _sample(texts))
        sample = sorted(starts, key=lambda line: sum(map(str.isdigit, line)))[-5:]
        self.separator = find_separator("\n".join(sample))
        self.mark = decimal_mark(cell for line in sample for cell in self.cells(line))
        if self.mark is None and self.separator != "," and "," in "".join(sample):
            self.mark = ","  # as thousands, 21,345 would be no temperature
        self._number = lru_cache(2**16)(self._read_cell)
        parsed = (self._parse(number, line) for number, line in enumerate(texts, 1))
        self.lines = [line for line in parsed if len(line.values)]
        weights: Counter[int] = Counter()
        for line in self.lines:
            weights[len(line.values)] += len(line.values) - len(line.words)
        self.typical = max(weights, key=weights.__getitem__, default=0)

    def cells(self, text: str) -> list[str]:
        if '"' in text:
            with suppress(csv.Error):
                return next(csv.reader([text.strip(" ")], delimiter=self.separator, skipinitialspace=True))
        return text.split(None if self.separator == " " else self.separator)

    def _parse(self, number: int, text: str) -> Line:
        cells = self.cells(text)
        width = len(cells)
        while cells and not cells[-1].strip():
            cells.pop()
        first = cells[0].strip() if cells else ""
        commas = self.mark == ","
        if "_" not in text and not (commas and "." in text):  # Python would read 1_0 as 10
            plain = "\n".join(cells).replace(",", ".").split("\n") if commas and cells else cells
            with suppress(ValueError):
                return Line(number, text, first, np.array(plain, float), (), width)
        numbers = list(map(self._number, cells))
        words = tuple(column for column, value in enumerate(numbers) if value is None)
        return Line(number, text, first, np.array(numbers, float), words, width)

    def _read_cell(self, cell: str) -> float | None:
        cell = _CELL_UNIT.sub("", cell.translate(_SIGNS)).strip()
        if is_missing(cell) or cell.lower() in ("inf", "-inf"):
            return math.nan
        try:
            return to_number(cell, self.mark)
        except ValueError:
            return None

    def is_row(self, line: Line) -> bool:
        """Whether a line is meant as a row of the matrix, even a faulty one."""
        if line.first.startswith("# ") or (len(line.values) == 1 and line.words):
            return False
        if not line.words or (line.words == (0,) and _is_label(line.first)):
            return bool(np.isfinite(line.values).any()) or 2 * len(line.values) > self.typical
        numbers = np.isfinite(line.values).sum()
        return bool(2 * len(line.values) > self.typical and numbers > len(line.words))

    def matrix(self, block: list[Line]) -> np.ndarray:
        """The numbers of one frame, without those of its rows and columns."""
        inside = [index for index, line in enumerate(block) if self.is_row(line)]
        start, stop = inside[0], inside[-1] + 1
        rows = block[start:stop]
        header = self._column_numbers(rows[0], rows[1:])
        if header:
            rows = rows[1:]
        else:
            header = self._column_names(block[start - 1], rows[0]) if start else 0
        if stop < len(block) and len(block[stop].values) == self.typical >= MANY:
            rows.append(block[stop])  # as wide as a row, so no closing remark
        values = self._rectangle(rows)
        numbered = self._row_numbers(rows, values, 0 < header < values.shape[1])
        # A block pasted into a spreadsheet, or set beside a label, has empty columns to its left.
        margin = int(numbered)
        while margin < values.shape[1] and not any(self._holds(line, margin) for line in rows):
            margin += 1
        values = values[:, margin:]
        if min(values.shape) < 2:
            raise InputError(f"{self.path}: a matrix needs two rows and two columns, not {values.shape}")
        if header and header not in (values.shape[1], values.shape[1] + numbered):
            raise InputError(
                f"{self.path}, line {rows[0].number}: {values.shape[1]} values under {header} column numbers"
            )
        self._check_not_stacked(rows)
        return values

    def _holds(self, line: Line, column: int) -> bool:
        cell = "".join(self.cells(line.text)[column : column + 1]).strip()
        return bool(cell) and not _FRAME.fullmatch(cell)

    def _column_numbers(self, line: Line, below: list[Line]) -> int:
        """How many columns a line numbers: none if it holds temperatures."""
        cells = [cell.strip() for cell in self.cells(line.text)[: len(line.values)]]
        corner = not _INDEX.fullmatch(cells[0]) and not np.isfinite(line.values[0])
        # After an empty corner, a long run is enough, however it is spelled and even with a slip in it.
        run = line.values[1:]
        if not cells[0] and len(run) >= MANY and (np.diff(run) == 1).mean() >= MOSTLY:
            return len(run) - int(np.isfinite(run).argmax()) * (not below or not below[0].first)
        indices = _indices([cell for cell in cells[corner:] if cell])
        if not below or len(indices) < 2 or (np.diff(indices) != 1).any():
            return 0
        unlike = corner or bool(line.words) or _unlike_temperatures(indices, below[0].values[1:])
        return len(indices) * unlike

    def _column_names(self, line: Line, row: Line) -> int:
        """As `_column_numbers`, for a line of text such as V1, V2. A table of named columns is refused."""
        if count := self._column_numbers(line, [row]):
            return count
        names = [cell.strip() for cell in self.cells(line.text) if cell.strip()]
        named = len(set(names)) == len(line.words) == len(row.values) > 1 and not names[0].endswith(":")
        sentence = self.separator == " " and line.number + 1 < row.number
        if named and not sentence and names[:2] != ["A", "B"]:
            raise InputError(
                f"{self.path}, line {line.number}: a table of named columns ({', '.join(names[:3])[:60]}), "
                "not a matrix of temperatures"
            )
        return 0

    def _rectangle(self, rows: list[Line]) -> np.ndarray:
        width = Counter(line.width for line in rows).most_common(1)[0][0] if rows else 0
        columns = max((len(line.values) for line in rows if line.width == width), default=0)
        for line in rows:
            place = f"{self.path}, line {line.number}"
            for column in line.words:
                if column or not _is_label(line.first):
                    cell = self.cells(line.text)[column].strip()
                    raise InputError(f"{place}, column {column + 1}: {cell[:60]!r} is not a number")
            if line.width != width and len(line.values) != columns:
                raise InputError(
                    f"{place}: {len(line.values)} cells where other rows have {columns}; "
                    "is the file cut short, or a separator missing?"
                )
        check_size(self.path, len(rows) or 1, columns or 1)
        values = np.full((len(rows), columns), np.nan)
        for row, line in zip(values, rows, strict=True):
            row[: len(line.values)] = line.values
        return values

    def _row_numbers(self, rows: list[Line], values: np.ndarray, headed: bool) -> bool:
        """Whether the first column numbers the rows. It is `headed` if the column numbers leave it out."""
        indices = _indices([line.first for line in rows])
        if headed and not indices and (values[:, 0] % 1 == 0).all():
            indices = [int(value) for value in values[:, 0]]
        steps = np.diff(indices)
        labelled = [line for line in rows if line.words and not _FRAME.fullmatch(line.first)]
        if not steps.size or values.shape[1] < 2 or (steps == 1).mean() < MOSTLY:
            numbered = False
        else:
            numbered = headed or bool(labelled) or _unlike_temperatures(indices, values[:, 1])
        if labelled and not numbered:
            line = labelled[0]
            raise InputError(f"{self.path}, line {line.number}, column 1: {line.first!r} is not a number")
        if numbered and (steps != 1).any():
            gap = int(np.argmax(steps != 1))
            raise InputError(
                f"{self.path}, line {rows[gap + 1].number}: row {indices[gap + 1]} follows row {indices[gap]}"
            )
        return numbered

    def _check_not_stacked(self, rows: list[Line]) -> None:
        breaks = [index + 1 for index, (a, b) in enumerate(pairwise(rows)) if b.number > a.number + 1]
        if breaks and breaks[0] >= 2 * MANY and len(set(np.diff([0, *breaks, len(rows)]))) == 1:
            raise InputError(
                f"{self.path}, line {rows[breaks[0]].number}: empty lines part it into equal blocks; "
                "if they are frames, put a line such as 'Frame 2' above each, and if not, remove them"
            )

    def check_ending(self) -> None:
        """A file cut inside its last number has the right shape, but too few decimals there."""
        if self.lines[-1].number != self.unfinished or not self.is_row(self.lines[-1]):
            return
        cells = [cell for line in self.lines[-3:] for cell in self.cells(line.text)[1:]]
        *others, last = (len(re.sub(r"^[^.,]*", "", cell.strip())) for cell in cells or [""])
        fewer_decimals = len(others) >= MANY and last < min(others) == max(others)
        if (fewer_decimals or self._ends_astray(cells)) and not cells[-1].strip().isalpha():
            raise InputError(
                f"{self.path}, line {self.unfinished}: ends in {cells[-1]!r}, as if cut short; "
                "if the file is whole, end the line"
            )

    def _ends_astray(self, cells: list[str]) -> bool:
        """Where trailing zeros are dropped, a short cell is suspect only if it is unlike its neighbours."""
        if len(self.lines) < 2 or len(cells) < MANY:
            return False
        above, line = self.lines[-2:]
        if not line.width == above.width == len(above.values) > 2:
            return False
        if len(cells[-1].strip()) >= np.median([len(cell.strip()) for cell in cells]):
            return False
        if len(line.values) < line.width or np.isnan(line.values[-1]):
            return bool(np.isfinite(above.values[-1]))
        steps = np.abs(np.diff(above.values[-2 * MANY :]))
        if not (steps := steps[np.isfinite(steps)]).size:
            return False
        gap = np.fmin(abs(line.values[-1] - line.values[-2]), abs(line.values[-1] - above.values[-1]))
        return bool(gap > max(4 * np.median(steps), 0.2))

    def unit(self, given: str | None) -> str | None:
        """The unit in the cells, or else in a title. A title that may mean °F needs the user's word."""
        in_cells: set[str] = set()
        in_titles: set[str] = set()
        doubtful = None
        for line in self.lines:
            if not self.is_row(line):
                clear, doubt = units_in(line.text.translate(_SIGNS))
                in_titles |= clear
                doubtful = doubtful or (line if doubt else None)
            elif not line.text.isascii() or any(letter in line.text for letter in "CFK"):
                in_cells.update(filter(None, _CELL_UNIT.findall(line.text.translate(_SIGNS))))
        units = sorted(set(map(unit_named, in_cells or in_titles)))
        if len(units) > 1 and (in_cells or not given):
            fix = "" if in_cells else "; give --unit to say which the matrix is in"
            raise InputError(f"{self.path}: names both {units[0]} and {units[1]}{fix}")
        if doubtful and not units and not given:
            raise InputError(
                f"{self.path}, line {doubtful.number}: {doubtful.text.strip()[:60]!r} may or may not mean "
                "that the matrix is in °F; give --unit F or --unit C"
            )
        return units[0] if len(units) == 1 else None


def _sample(texts: list[str]) -> list[str]:
    """The starts of some lines from all over a file."""
    filled = [text for text in texts if text.strip(" \t,;|")]
    return [text[:200] for text in filled[:: len(filled) // 16 + 1]]


def _is_label(cell: str) -> bool:
    return bool(_FRAME.fullmatch(cell) or _INDEX.fullmatch(cell))


def _indices(cells: list[str]) -> list[int]:
    """The row or column numbers in these cells: none unless all are such."""
    found = [_INDEX.fullmatch(cell) for cell in cells]
    return [int(match[1]) for match in found if match] if all(found) else []


def _unlike_temperatures(indices: list[int], beside: np.ndarray) -> bool:
    """Whether a run of whole numbers differs too much from the line beside it to be pixels."""
    from_start, long = indices[0] <= 1, len(indices) >= MANY
    beside = beside[np.isfinite(beside)]
    if (beside != beside.round()).any():
        return from_start or long
    return from_start and long and bool((np.diff(beside) != 1).any())


def _check_not_levels(path: Path, celsius: np.ndarray) -> None:
    low, high = np.nanmin(celsius), np.nanmax(celsius)
    if high > MOST_WHOLE_DEGREES and all_whole(celsius):
        raise InputError(
            f"{path}: holds only whole numbers, from {low:g} to {high:g}, which may be a picture's grey "
            "levels or tenths of a degree; give --unit if they are whole degrees, or else --scale"
        )


def _check_not_split(path: Path, values: np.ndarray) -> None:
    """Some programs write 21,5,21,7 for 21.5 and 21.7, which reads as twice as many whole numbers."""
    degrees, decimals = values[:, ::2], values[:, 1::2]
    if values.shape[1] % 2 or values.shape[1] < MANY or (values != values.round()).any():
        return
    if decimals.min() >= 0 and np.abs(degrees - decimals).mean() > 3 * np.abs(np.diff(degrees)).mean() + 1:
        raise InputError(
            f"{path}: commas seem to be both separator and decimal mark; export it with semicolons, "
            "or give --unit if these are whole degrees"
        )
