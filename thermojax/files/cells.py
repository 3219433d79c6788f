"""What one cell of a table holds: a number in any common spelling, a date, text or nothing."""

import re
from collections.abc import Iterable
from functools import lru_cache

MISSING = frozenset(["", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none"])

_TYPOGRAPHY = str.maketrans("−–－．\xa0\u202f\u2009’", "---.   '")
_PLAIN = re.compile(r"[+-]?(\d+\.?|\d*[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., '])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d*)?")
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{8}}(?=[T: ])|\d\d?[-. ]+{_MONTH}[-, ]+\d+|{_MONTH} \d\d?,? \d+"
)
_CLOCK = r"\d\d?(:?\d\d){1,2}(\.\d+)?\s*([ap]m)?\s*(z|utc|gmt)?([+-]\d\d?(:?\d\d)?)?"
_STAMP = re.compile(rf"([a-z]{{3,9}},? )?({_DAY})(,?[T:_ ]+{_CLOCK})?|(?=\d\d?:){_CLOCK}", re.IGNORECASE)


class AmbiguousNumber(ValueError):
    """A cell such as 1,234, with nothing to tell a decimal comma from a thousands separator."""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    cell = cell.translate(_TYPOGRAPHY)
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


@lru_cache(1024)  # finding a table's layout asks about each cell several times
def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a time of day."""
    return is_number(cell) or bool(_STAMP.fullmatch(cell.translate(_TYPOGRAPHY)))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if "." not in cell and "," not in cell:
            continue
        cell = cell.translate(_TYPOGRAPHY)
        if _TWO_READINGS.fullmatch(cell):
            continue
        if (grouped := _GROUPED.fullmatch(cell)) and grouped["group"] in ".,":
            return "," if grouped["group"] == "." else "."
        if grouped or _PLAIN.fullmatch(cell):
            return "," if "," in cell else "."
    return None


def to_number(cell: str, mark: str | None) -> float:
    """The cell's number, or `ValueError`. The decimal `mark` settles cells such as 1,234 and 1.234."""
    cell = cell.translate(_TYPOGRAPHY)
    if unclear := _TWO_READINGS.fullmatch(cell):
        if mark is None and unclear[1] == ",":
            raise AmbiguousNumber(cell)
        if mark not in (None, unclear[1]):
            cell = cell.replace(unclear[1], "")
    elif grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped["group"], "")
    elif not _PLAIN.fullmatch(cell):
        raise ValueError(cell)
    return float(cell.replace(",", "."))
