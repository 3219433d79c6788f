"""A table of runs, from a file or from memory, as a response and columns of coded levels."""

import math
import numbers
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from thermojax.doe.designs import MAX_ROWS
from thermojax.errors import InputError
from thermojax.files.tables import Table, read_table

MAX_COLUMNS = 200
BLANK = ""


@dataclass(frozen=True, eq=False)
class Column:
    """Row `i` has the level `levels[codes[i]]`. Numbers rise, and text follows in alphabetical order."""

    name: str
    levels: list[Any]
    codes: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes)

    def at(self, row: int) -> Any:
        return self.levels[self.codes[row]]


@dataclass(frozen=True, eq=False)
class Sheet:
    """`columns` are all but the response. `row_word` is what messages call a row."""

    table: Table
    response: str
    y: np.ndarray
    columns: dict[str, Column]
    row_word: str

    def names(self, given: Iterable[str]) -> list[str]:
        """The table's own spelling of columns other than the response."""
        given = [given] if isinstance(given, str) else given
        names = list(dict.fromkeys(self.table.columns[self.table.index(name)] for name in given))
        if self.response in names:
            raise InputError(f"{self.table.path}: {self.response} is the response, so it is not a factor")
        return names

    def rows(self, rows: Iterable[int]) -> str:
        """Such as "lines 4, 5"."""
        lines = [str(self.table.lines[row]) for row in rows]
        return (
            f"{self.row_word}{'s' * (len(lines) > 1)} {', '.join(lines[:8])}{' and more' * (len(lines) > 8)}"
        )

    def fault(self, rows: Iterable[int], problem: str) -> InputError:
        return InputError(f"{self.table.path}, {self.rows(rows)}: {problem}")


def read_sheet(source: Any, response: str) -> Sheet:
    """From the path of a delimited file, a DataFrame, or a mapping of names to columns."""
    from_file = isinstance(source, str | os.PathLike)
    table = read_table(source, header=True) if from_file else _as_table(source)
    if len(table) > MAX_ROWS or len(table.columns) > MAX_COLUMNS:
        raise InputError(f"{table.path}: above the limit of {MAX_ROWS} rows and {MAX_COLUMNS} columns")
    if twice := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise InputError(f"{table.path}: two columns are named {twice[0]!r}; rename one")
    response = table.columns[table.index(response)]
    if from_file:
        _fill_merged_cells(table, response)
        y = table.numbers(response)
        cells = {name: _typed(table, name) for name in table.columns if name != response}
    else:
        cells = {str(name): [_plain(cell) for cell in source[name]] for name in source}
        y = np.array([_number(cell, line, response) for line, cell in enumerate(cells.pop(response), 1)])
    columns = {name: _coded(name, column) for name, column in cells.items()}
    return Sheet(table, response, y, columns, "line" if from_file else "row")


def _as_table(source: Any) -> Table:
    """The names and the rows' numbers alone."""
    sizes = {len(source[name]) for name in source}
    if len(sizes) != 1 or not (size := sizes.pop()):
        raise InputError("table: its columns must have one length, and at least one row")
    return Table(Path("table"), tuple(map(str, source)), True, [[]] * size, list(range(1, size + 1)), [], ",")


def _number(cell: Any, row: int, name: str) -> float:
    try:
        if math.isfinite(value := float(cell)):
            return value
    except (TypeError, ValueError):
        pass
    problem = "the value is missing" if cell in (BLANK, None) else f"{cell!r} is not a number"
    raise InputError(f"table, row {row}, {name}: {problem}")


def _plain(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return BLANK if str(cell) in ("nan", "<NA>", "NaT") else cell


def _fill_merged_cells(table: Table, response: str) -> None:
    """A column written only on the first of each run's repeats, all the way down, holds for the others."""
    for index, name in enumerate(table.columns):
        if all(column := table.text(index)):
            continue
        written = [row for row, cell in enumerate(column) if cell]
        step = len(table) // max(len(written), 1)
        if name != response and len(written) > 2 and written == list(range(0, len(table), step)):
            for row, cells in enumerate(table.rows):
                cells[index] = table.rows[row - row % step][index]


def _typed(table: Table, name: str) -> list[Any]:
    try:
        values = table.numbers(name)
    except InputError:
        return table.text(name)
    whole = not (values % 1).any() and np.abs(values).max() < 1e15
    return (values.astype(np.int64) if whole else values).tolist()


def _coded(name: str, cells: Sequence[Any]) -> Column:
    # Levels in memory need not be hashable, so all but plain numbers and text go by their spelling.
    cell_keys = [cell if type(cell) in (int, float, str) else str(cell) for cell in cells]
    distinct = dict(zip(cell_keys, cells, strict=True))
    level_keys = {
        key: (0, cell, "")
        if isinstance(cell, numbers.Real)
        else (1, 0, " ".join(normalize("NFKC", str(cell)).casefold().split()))
        for key, cell in distinct.items()
    }
    spelling = {level_keys[key]: cell for key, cell in reversed(distinct.items())}  # the first one met
    order = {key: code for code, key in enumerate(sorted(spelling))}
    code = {key: order[level] for key, level in level_keys.items()}
    return Column(name, [spelling[key] for key in order], np.array([code[key] for key in cell_keys]))
