"""When each frame of a series was taken, as a person lists it."""

import os
import re
from collections.abc import Sequence
from datetime import datetime, time
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from thermojax.cases.build import naming
from thermojax.cases.case import Case
from thermojax.conduction.slab import Slab
from thermojax.constants import DAY, SECONDS
from thermojax.dam.walls import When, at_time, at_times, parse_time
from thermojax.errors import InputError
from thermojax.files.cells import is_number
from thermojax.files.tables import Table, read_table

Moment: TypeAlias = datetime | time | float

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_DATED = re.compile(r"\d[-/.]\d\d?[-/.]\d|\d{8}|[A-Za-z]{3}")
_FILE = re.compile(r".+\.[a-z]\w{2,3}", re.IGNORECASE)
_SHORTEST_SERIES = 60.0  # s; nothing inside a wall shows sooner
_LONGEST_PAUSE = DAY / 4  # between times of day that are taken to follow each other


class Times(NamedTuple):
    """A moment for each frame, and the name of the file of each if the list gives those."""

    moments: list[Moment]
    files: list[str] | None = None


def as_times(times: str | os.PathLike[str] | Sequence[When]) -> Times:
    """Times from a sequence, from text with commas between, or from a table. Numbers are seconds."""
    if isinstance(times, os.PathLike) or (isinstance(times, str) and os.path.lexists(times)):
        return _read(Path(times))
    if not isinstance(times, str):
        return Times([parse_time(when) for when in times])
    words = [word for part in re.split(r"[,;\n]", times) if (word := part.strip())]
    if len(words) == 1:
        words = words[0].split()
    if len(words) < 2:
        raise InputError(f"times must be a file, or a list such as 09:00,10:00,11:00; {times!r} is neither")
    return Times([parse_time(float(word) if _NUMBER.fullmatch(word) else word) for word in words])


def _read(path: Path) -> Times:
    table = read_table(path)
    by_content = (name for name in table.columns if all(map(_FILE.fullmatch, table.text(name))))
    names = table.find("file", "filename", "image") or next(by_content, None) or table.find("name")
    others = [name for name in table.without_notes().columns if name != names]
    column = table.find("time", "timestamp", "datetime", "date/time", "clock", "time_s", "seconds")
    if column is None:
        if len(others) != 1:
            raise InputError(f"{path}: needs one column of times, or a header with time and optionally file")
        column = others[0]
    cells, files, date = table.text(column), table.text(names) if names else None, table.find("date")
    if all(map(is_number, cells)):
        whens: Sequence[When] = list(_seconds(table, column))
    elif any(map(_DATED.search, cells)):
        whens = list(table.times(column).to_pydatetime())
    else:
        whens = list(table.times((date, column)).to_pydatetime()) if date and date != column else cells
    with naming(path):
        return Times([parse_time(when) for when in whens], files)


def _seconds(table: Table, column: str) -> np.ndarray:
    numbers, stated = table.numbers(column), table.unit(column).lower().strip("-")
    if (unit := stated or re.split(r"[\s_]+", column.lower())[-1]) in SECONDS:
        return numbers * SECONDS[unit]
    if stated:
        raise InputError(f"{table.path}: time is in {unit!r}; give it in s")
    if np.ptp(numbers) < _SHORTEST_SERIES:
        raise InputError(
            f"{table.where(0, column)}: {table.text(column)[0]} may be hours, or a spreadsheet's number for "
            "a date or time; write times such as 09:30, or head the column 'time (h)' or 'time (s)'"
        )
    return numbers


def reading_of(moment: Moment) -> float:
    """Seconds on a scale that is only good for telling how far apart moments of one kind are."""
    if isinstance(moment, datetime):
        return (moment.replace(tzinfo=None) - datetime(2000, 1, 1)).total_seconds()
    return 3600 * moment.hour + 60 * moment.minute + moment.second if isinstance(moment, time) else moment


def unwrapped(case: Case, moments: list[Moment]) -> list[Moment]:
    """Times of day that follow each other run on through midnight. Others lie in the case's first day."""
    if not all(isinstance(moment, time) for moment in moments):
        return moments
    readings = np.array([reading_of(moment) for moment in moments])
    steps = np.diff(readings) % DAY
    if (steps <= _LONGEST_PAUSE).all():
        return list(at_time(case, moments[0])[1] + np.cumsum([0.0, *steps]))
    if len(set(readings)) < len(readings):
        raise InputError("times: a time of day is repeated, so its day is unclear; give dates too")
    return moments


def in_run(case: Case, moments: list[Moment]) -> tuple[Slab, np.ndarray]:
    """A slab whose run holds all the moments, and their seconds in it."""
    if len({isinstance(moment, datetime) for moment in moments}) > 1:
        raise InputError("times: some have a date and some have none; write them all alike")
    return at_times(case, moments)
