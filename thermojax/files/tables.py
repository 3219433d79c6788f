"""Read tables as people type and spreadsheets save them, and write ones that are safe to open."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike, atomic_write
from thermojax.files.cells import AmbiguousNumber, decimal_mark, is_missing, to_number
from thermojax.files.layout import find_layout

if TYPE_CHECKING:
    import pandas as pd

    from thermojax.files.stamps import Stamps, Zone

MAX_BYTES = 128 * 2**20

Column: TypeAlias = str | int

_BRACKETS = re.compile(r"\s*[(\[（]([^()\[\]（）]*)[)\]）]$")
_NOTES = re.compile(r"(note|comment|remark|label|name|description)s?", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Cells as text, `rows[i]` being on line `lines[i]` of the file. Columns go by name or index.

    Without a header, `columns` is "column 1", "column 2" and so on. `titles` are the rows above the table.
    """

    path: Path
    columns: tuple[str, ...]
    has_header: bool
    rows: list[list[str]]
    lines: list[int]
    titles: list[list[str]]
    separator: str

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, ignoring case, spacing and a unit in brackets."""
        for name in names:
            for spelling in (str, _key, lambda text: _key(_BRACKETS.sub("", text))):
                wanted = name if spelling is str else _key(name)
                found = [column for column in self.columns if spelling(column) == wanted]
                if len(found) > 1:
                    raise InputError(f"{self.path}: {len(found)} columns are named {name!r}; keep one")
                if found:
                    return found[0]
        return None

    def index(self, column: Column) -> int:
        """The position of a column that must be there."""
        if isinstance(column, str):
            if (name := self.find(column)) is not None:
                return self.columns.index(name)
        elif -len(self.columns) <= column < len(self.columns):
            return column % len(self.columns)
        wanted = repr(column) if isinstance(column, str) else column + 1
        present = ", ".join(self.columns[:30]) if self.has_header else f"{len(self.columns)} and no header"
        raise InputError(f"{self.path}: no column {wanted}; it has {present}")

    def unit(self, column: Column) -> str:
        """What the header says in brackets after the column's name, or a row of units says below it."""
        bracketed = _BRACKETS.search(self.columns[self.index(column)])
        return bracketed[1].strip() if bracketed else ""

    def where(self, row: int, column: Column) -> str:
        """File, line and column of a cell, to start a message with."""
        return f"{self.path}, line {self.lines[row]}, {self.columns[self.index(column)]}"

    def without_notes(self) -> Self:
        """The table less the columns whose headings say that they are for people."""
        kept = [index for index, name in enumerate(self.columns) if not _NOTES.fullmatch(name)]
        if len(kept) == len(self.columns):
            return self
        rows = [[row[index] for index in kept] for row in self.rows]
        return replace(self, columns=tuple(self.columns[index] for index in kept), rows=rows)

    def text(self, column: Column) -> list[str]:
        index = self.index(column)
        return [row[index] for row in self.rows]

    def numbers(self, column: Column, allow_missing: bool = False) -> np.ndarray:
        """Finite floats. With `allow_missing`, empty cells and marks such as NA become NaN."""
        cells = self.text(column)
        mark = decimal_mark(cells) or self._decimal_mark
        if mark != "," and "_" not in "".join(cells):  # Python would read 1_0 as 10
            with suppress(ValueError):
                values = np.array(cells, dtype=float)
                if np.isfinite(values).all():
                    return values
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if allow_missing and is_missing(cell):
                continue
            try:
                values[row] = to_number(cell, mark)
                if math.isfinite(values[row]):
                    continue
                problem = f"{cell!r} is too large"
            except AmbiguousNumber:
                problem = f"{cell!r} could be a decimal or thousands; write it with a point or no comma"
            except ValueError:
                problem = f"{cell[:60]!r} is not a number" if cell else "the value is missing"
            raise InputError(f"{self.where(row, column)}: {problem}")
        return values

    def stamps(self, column: Column | tuple[Column, Column], day_first: bool | None = None) -> "Stamps":
        """Clock readings and UTC offsets as written, from one column or a (date, time of day) pair."""
        from thermojax.files.stamps import parse_stamps

        with self._naming_bad_stamps(column):
            return parse_stamps(self._stamp_cells(column), day_first)

    def times(
        self,
        column: Column | tuple[Column, Column],
        timezone: "Zone | None" = None,
        day_first: bool | None = None,
    ) -> "pd.DatetimeIndex":
        """Times in the file's order: aware if the stamps carry offsets or `timezone` is given, else naive."""
        from thermojax.files.stamps import as_timezone, to_instants

        zone = None if timezone is None else as_timezone(timezone)
        with self._naming_bad_stamps(column):
            return to_instants(self.stamps(column, day_first), zone)

    def _stamp_cells(self, column: Column | tuple[Column, Column]) -> list[str]:
        if isinstance(column, tuple):
            return [" ".join(parts) for parts in zip(*map(self.text, column), strict=True)]
        return self.text(column)

    @contextmanager
    def _naming_bad_stamps(self, column: Column | tuple[Column, Column]) -> Iterator[None]:
        from thermojax.files.stamps import BadStamp

        try:
            yield
        except BadStamp as error:
            row, problem = error.args
            place = self.where(row, column[0] if isinstance(column, tuple) else column)
            raise InputError(f"{place}: {self._stamp_cells(column)[row][:60]!r} {problem}") from None

    @cached_property
    def _decimal_mark(self) -> str | None:
        mark = decimal_mark(cell for row in self.rows[:1000] for cell in row)
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        if mark is None and self.separator == ";" and any("," in "".join(row) for row in self.rows):
            return ","
        return mark


def read_text(path: PathLike) -> str:
    """A UTF-8 file of at most `MAX_BYTES`. Other bytes, such as an old degree sign, are replaced."""
    try:
        if (size := Path(path).stat().st_size) > MAX_BYTES:
            raise InputError(f"{path}: {size / 2**20:.0f} MB is above the limit of {MAX_BYTES // 2**20} MB")
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save it with the encoding UTF-8")
    return text


def read_table(path: PathLike, header: bool | None = None) -> Table:
    """Read a delimited text file. Pass `header=True` if the columns' names may be numbers."""
    try:
        separator, titles, head, units, body = find_layout(read_text(path), header)
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); is a quotation mark left open?") from error
    if not body:
        raise InputError(f"{path}: there are no rows of data")
    names = head.cells if head else []
    width = len(names) or max(len(row.cells) for row in body)
    if width * len(body) > MAX_BYTES:
        raise InputError(f"{path}: {len(body)} rows of up to {width} cells are too many for a table")
    for line, cells in body:
        if len(cells) > width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {width}; "
                "is a name missing, or does a value contain the separator?"
            )
        cells += [""] * (width - len(cells))
    columns = [name or f"column {index + 1}" for index, name in enumerate(names or [""] * width)]
    for index, unit in enumerate(units[:width]):
        if unit:
            columns[index] += f" ({unit.strip('()[]')})"
    return Table(
        path=Path(path),
        columns=tuple(columns),
        has_header=head is not None,
        rows=[row.cells for row in body],
        lines=[row.line for row in body],
        titles=[row.cells for row in titles],
        separator=separator,
    )


def write_table(path: PathLike, columns: Mapping[str, Iterable[Any]]) -> None:
    """Write columns of equal length as CSV, atomically. Numbers keep every digit; NaN is left empty."""
    cells = [
        [_written(cell) for cell in (name, *(column.tolist() if hasattr(column, "tolist") else column))]
        for name, column in columns.items()
    ]
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(zip(*cells, strict=True))


def _written(cell: Any) -> Any:
    if isinstance(cell, int | float | np.number):
        return "" if math.isnan(cell) else cell
    text = "" if cell is None else str(cell)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        with suppress(ValueError):
            to_number(text, ".")
            return text
        return "'" + text  # a spreadsheet would run it as a formula
    return text


def _key(name: str) -> str:
    return re.sub(r"[\s_.\u200b\ufeff-]+", "", name).casefold()
