"""A matrix of temperatures as text, the way vendors' programs and spreadsheets export it.

Commas, semicolons, tabs, bars or spaces separate the cells, and the decimal mark is a point or a comma.
Titles, parameter blocks, a line with the size, closing remarks, and row and column numbers are passed over.
Labels such as "Frame 2" start another frame. Empty cells and marks such as NaN are unknown pixels.

The unit is the one named in the cells or the titles, or else `unit`, or else °C. A workbook's first sheet
is read like text.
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
from thermojax.files.tables import WORKBOOK, read_text
from thermojax.files.units import DEGREE, known_unit, units_in_title
from thermojax.imaging.formats import Options
from thermojax.imaging.formats.units import IntegerScale, all_whole, to_celsius
from thermojax.imaging.thermogram import Thermogram, check_size

MAX_LINES = 500_000
MANY = 8  # cells or rows: a pattern in fewer may be chance
MOSTLY = 0.75  # the fraction of a run of row or column numbers that must count up by one
MOST_WHOLE_DEGREES = 150  # whole numbers above this are more often grey levels or tenths of a degree

_SIGNS = str.maketrans({"℃": "°C", "℉": "°F"})
_CELL_UNIT = re.compile(rf"(?<=\d)[ \xa0\u202f]?(?:(?i:{DEGREE})?([CFK])\b|°)")
FRAME = re.compile(r"frame[ _#:]*\d+\b.*", re.IGNORECASE)
INDEX = re.compile(r"(?:(?:[xyrcv]|row|col|column|line)[ _.=]?)?(\d{1,6})", re.IGNORECASE)


class _Line(NamedTuple):
    number: int
    text: str
    first: str  # the first cell, which may be a label
    values: np.ndarray  # up to the last cell that is not empty, with NaN for all but numbers
    words: tuple[int, ...]  # the columns with neither a number nor a mark for a missing one
    width: int  # with the empty cells at the end


class _Sheet:
    """The lines of a file that are not empty, as numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path)
        if text.count("\n") > MAX_LINES:
            raise InputError(f"{path}: has more than {MAX_LINES:,} lines; save long recordings as .npy")
        texts = text.split("\n")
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

    def _parse(self, number: int, text: str) -> _Line:
        cells = self.cells(text)
        width = len(cells)
        while cells and not cells[-1].strip():
            cells.pop()
        first = cells[0].strip() if cells else ""
        commas = self.mark == ","
        if "_" not in text and not (commas and "." in text):  # Python would read 1_0 as 10
            plain = "\n".join(cells).replace(",", ".").split("\n") if commas and cells else cells
            with suppress(ValueError):
                return _Line(number, text, first, np.array(plain, float), (), width)
        numbers = list(map(self._number, cells))
        words = tuple(column for column, value in enumerate(numbers) if value is None)
        return _Line(number, text, first, np.array(numbers, float), words, width)

    def _read_cell(self, cell: str) -> float | None:
        cell = _CELL_UNIT.sub("", cell.translate(_SIGNS)).strip()
        if is_missing(cell) or cell.lower() in ("inf", "-inf"):
            return math.nan
        try:
            return to_number(cell, self.mark)
        except ValueError:
            return None

    def is_row(self, line: _Line) -> bool:
        """Whether a line is meant as a row of the matrix, even a faulty one."""
        if line.first.startswith("# ") or (len(line.values) == 1 and line.words):
            return False
        if not line.words or (line.words == (0,) and _is_label(line.first)):
            return bool(np.isfinite(line.values).any()) or 2 * len(line.values) > self.typical
        numbers = np.isfinite(line.values).sum()
        return bool(2 * len(line.values) > self.typical and numbers > len(line.words))

    def unit(self, given: str | None) -> str | None:
        """The unit in the cells, or else in a title. A title that may mean °F needs `given`."""
        in_cells: set[str] = set()
        in_titles: set[str] = set()
        ambiguous = None
        for line in self.lines:
            if not self.is_row(line):
                clear, unclear = units_in_title(line.text)
                in_titles |= clear
                ambiguous = ambiguous or (line if unclear else None)
            elif not line.text.isascii() or any(letter in line.text for letter in "CFK"):
                in_cells.update(filter(None, _CELL_UNIT.findall(line.text.translate(_SIGNS))))
        units = sorted({known_unit(name, "°C").symbol for name in in_cells or in_titles})
        if len(units) > 1 and (in_cells or not given):
            fix = "" if in_cells else "; give --unit to say which the matrix is in"
            raise InputError(f"{self.path}: names both {units[0]} and {units[1]}{fix}")
        if ambiguous and not units and not given:
            raise InputError(
                f"{self.path}, line {ambiguous.number}: {ambiguous.text.strip()[:60]!r} may or may not mean "
                "that the matrix is in °F; give --unit F or --unit C"
            )
        return units[0] if len(units) == 1 else None


def _sample(texts: list[str]) -> list[str]:
    """The starts of some lines from all over a file."""
    filled = [text for text in texts if text.strip(" \t,;|")]
    return [text[:200] for text in filled[:: len(filled) // 16 + 1]]


def _is_label(cell: str) -> bool:
    return bool(FRAME.fullmatch(cell) or INDEX.fullmatch(cell))


def _matrix_in(sheet: _Sheet, block: list[_Line]) -> np.ndarray:
    """The numbers of one frame, without those of its rows and columns."""
    inside = [index for index, line in enumerate(block) if sheet.is_row(line)]
    size, last = sorted(block[inside[0]].values.tolist()), block[inside[-1]]
    sizes = [sorted([len(inside) - 1, columns]) for columns in (len(last.values), last.width)]
    # Optris writes the width and height first.
    start, stop = inside[len(last.values) > 2 and size in sizes], inside[-1] + 1
    rows = block[start:stop]
    header = _column_numbers(sheet, rows[0], rows[1:])
    if header:
        rows = rows[1:]
    else:
        header = _column_names(sheet, block[start - 1], rows[0]) if start else 0
    if stop < len(block) and len(block[stop].values) == sheet.typical >= MANY:
        rows.append(block[stop])  # as wide as a row, so no closing remark
    values = _rectangle(sheet, rows)
    numbered = _row_numbers(sheet, rows, values, 0 < header < values.shape[1])
    # A block pasted into a spreadsheet, or set beside a label, has empty columns to its left.
    margin = int(numbered)
    while margin < values.shape[1] and not any(_holds(sheet, line, margin) for line in rows):
        margin += 1
    values = values[:, margin:]
    if min(values.shape) < 2:
        raise InputError(f"{sheet.path}: a matrix needs two rows and two columns, not {values.shape}")
    if header and header not in (values.shape[1], values.shape[1] + numbered):
        raise InputError(
            f"{sheet.path}, line {rows[0].number}: {values.shape[1]} values under {header} column numbers"
        )
    _check_not_stacked(sheet, rows)
    return values


def _holds(sheet: _Sheet, line: _Line, column: int) -> bool:
    cell = "".join(sheet.cells(line.text)[column : column + 1]).strip()
    return bool(cell) and not FRAME.fullmatch(cell)


def _column_numbers(sheet: _Sheet, line: _Line, below: list[_Line]) -> int:
    """How many columns a line numbers: none if it holds temperatures."""
    cells = [cell.strip() for cell in sheet.cells(line.text)[: len(line.values)]]
    corner = not INDEX.fullmatch(cells[0]) and not np.isfinite(line.values[0])
    # After an empty corner, a long run is enough, however it is spelled and even with a typing error in it.
    run = line.values[1:]
    if not cells[0] and len(run) >= MANY and (np.diff(run) == 1).mean() >= MOSTLY:
        return len(run) - int(np.isfinite(run).argmax()) * (not below or not below[0].first)
    indices = _indices([cell for cell in cells[corner:] if cell])
    if not below or len(indices) < 2 or (np.diff(indices) != 1).any():
        return 0
    unlike = corner or bool(line.words) or _unlike_temperatures(indices, below[0].values[1:])
    return len(indices) * unlike


def _column_names(sheet: _Sheet, line: _Line, row: _Line) -> int:
    """As `_column_numbers`, for a line of text such as V1, V2. A table of named columns is refused."""
    if count := _column_numbers(sheet, line, [row]):
        return count
    names = [cell.strip() for cell in sheet.cells(line.text) if cell.strip()]
    named = len(set(names)) == len(line.words) == len(row.values) > 1 and not names[0].endswith(":")
    sentence = sheet.separator == " " and line.number + 1 < row.number
    if named and not sentence and names[:2] != ["A", "B"]:
        raise InputError(
            f"{sheet.path}, line {line.number}: a table of named columns ({', '.join(names[:3])[:60]}), "
            "not a matrix of temperatures"
        )
    return 0


def _rectangle(sheet: _Sheet, rows: list[_Line]) -> np.ndarray:
    width = Counter(line.width for line in rows).most_common(1)[0][0] if rows else 0
    columns = max((len(line.values) for line in rows if line.width == width), default=0)
    for line in rows:
        place = f"{sheet.path}, line {line.number}"
        for column in line.words:
            if column or not _is_label(line.first):
                cell = sheet.cells(line.text)[column].strip()
                raise InputError(f"{place}, column {column + 1}: {cell[:60]!r} is not a number")
        if line.width != width and len(line.values) != columns:
            raise InputError(
                f"{place}: {len(line.values)} cells where other rows have {columns}; "
                "is the file truncated, or a separator missing?"
            )
    check_size(sheet.path, len(rows) or 1, columns or 1)
    values = np.full((len(rows), columns), np.nan)
    for row, line in zip(values, rows, strict=True):
        row[: len(line.values)] = line.values
    return values


def _row_numbers(sheet: _Sheet, rows: list[_Line], values: np.ndarray, headed: bool) -> bool:
    """Whether the first column numbers the rows. It is `headed` if the column numbers leave it out."""
    indices = _indices([line.first for line in rows])
    if headed and not indices and (values[:, 0] % 1 == 0).all():
        indices = [int(value) for value in values[:, 0]]
    steps = np.diff(indices)
    labelled = [line for line in rows if line.words and not FRAME.fullmatch(line.first)]
    if not steps.size or values.shape[1] < 2 or (steps == 1).mean() < MOSTLY:
        numbered = False
    else:
        numbered = headed or bool(labelled) or _unlike_temperatures(indices, values[:, 1])
    if labelled and not numbered:
        line = labelled[0]
        raise InputError(f"{sheet.path}, line {line.number}, column 1: {line.first!r} is not a number")
    if numbered and (steps != 1).any():
        gap = int(np.argmax(steps != 1))
        raise InputError(
            f"{sheet.path}, line {rows[gap + 1].number}: row {indices[gap + 1]} follows row {indices[gap]}"
        )
    return numbered


def _check_not_stacked(sheet: _Sheet, rows: list[_Line]) -> None:
    breaks = [index + 1 for index, (a, b) in enumerate(pairwise(rows)) if b.number > a.number + 1]
    if breaks and breaks[0] >= 2 * MANY and len(set(np.diff([0, *breaks, len(rows)]))) == 1:
        raise InputError(
            f"{sheet.path}, line {rows[breaks[0]].number}: empty lines divide it into equal blocks; "
            "if they are frames, put a line such as 'Frame 2' above each, and if not, remove them"
        )


def _indices(cells: list[str]) -> list[int]:
    """The row or column numbers in these cells: none unless all are such."""
    found = [INDEX.fullmatch(cell) for cell in cells]
    return [int(match[1]) for match in found if match] if all(found) else []


def _unlike_temperatures(indices: list[int], beside: np.ndarray) -> bool:
    """Whether a run of whole numbers differs too much from the line beside it to be pixels."""
    from_start, long = indices[0] <= 1, len(indices) >= MANY
    beside = beside[np.isfinite(beside)]
    if (beside != beside.round()).any():
        return from_start or long
    return from_start and long and bool((np.diff(beside) != 1).any())


def recognise(path: Path, head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or (
        head.startswith(WORKBOOK) and b"xl/" in head
    ):
        return True
    return not re.search(rb"[\0-\x08\x0e-\x19]", head) and bool(
        re.search(rb"(?:\d|nan)[^\n]{0,8}[,;|\t ][^\n]{0,3}(?:\d|nan)", head, re.IGNORECASE)
    )


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    sheet = _Sheet(path)
    blocks: list[list[_Line]] = [[]]
    for line in sheet.lines:
        if FRAME.fullmatch(line.first):
            blocks.append([])
        blocks[-1].append(line)
    matrices = [_matrix_in(sheet, block) for block in blocks if any(map(sheet.is_row, block))]
    if not matrices:
        raise InputError(f"{path}: there is no matrix of temperatures in this text")
    if len(blocks) > 2 and not any(map(sheet.is_row, blocks[-1])):
        raise InputError(
            f"{path}, line {blocks[-1][0].number}: the frame has no rows; is the file truncated?"
        )
    passed_over = isinstance(options.scale, IntegerScale) and not all(map(all_whole, matrices))
    given = None if passed_over else options.unit
    stated = sheet.unit(given)
    thermograms = []
    for number, values in enumerate(matrices, 1):
        if values.shape != matrices[0].shape:
            raise InputError(
                f"{path}: frame {number} has {values.shape} rows and columns, but the first has "
                f"{matrices[0].shape}; is the file truncated?"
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
