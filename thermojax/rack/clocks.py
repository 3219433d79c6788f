"""Times from tables, cameras and file names, as seconds on one clock."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from thermojax.constants import SECONDS
from thermojax.errors import InputError
from thermojax.files.cells import is_number, is_value
from thermojax.files.tables import Table

_NAMES = ("timestamp", "datetime", "time", "date", "ts", "time_utc", "timestamp_utc", "time_s", "unix_time")
_YEAR_2001, _YEAR_2100 = 1e9, 4.1e9  # Unix time
_SERIAL_2000, _SERIAL_2060 = 36526, 58441  # a spreadsheet's days
_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_.T ]?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
    r"(?:[.,](\d{1,6})|(\d{3}))?(?!\d)(Z|\+\d\d:?\d\d)?"
)


class Times(NamedTuple):
    """Seconds since 1970: in UTC if `zoned`, and otherwise on a clock of unknown zone."""

    seconds: np.ndarray
    zoned: bool


def time_column(table: Table, name: str | None = None) -> str | tuple[str, str] | None:
    """The column of times, or the pair of date and time of day."""
    if name:
        return table.columns[table.index(name)]
    date, clock = table.find("date"), table.find("time")
    if date and clock and len(table.text(date)[0]) < 19 and ":" not in table.text(date)[0]:
        return date, clock
    dated = (
        column
        for column, cell in zip(table.columns, table.rows[0], strict=True)
        if is_value(cell) and not is_number(cell)
    )
    return table.find(*_NAMES) or next(dated, None)


def read_times(
    table: Table, column: str | tuple[str, str], zone: tzinfo | None, day_first: bool | None = None
) -> Times:
    """Dates, Unix times from seconds to nanoseconds, or seconds from any start."""
    if isinstance(column, str):
        if "utc" in column.lower():
            zone = UTC
        first = table.rows[0][table.index(column)]
        if is_number(first) and not re.fullmatch(r"20\d{12}", first):
            numbers = table.numbers(column)
            for per_second in (1, 1e3, 1e6, 1e9):
                if _YEAR_2001 < np.median(numbers) / per_second < _YEAR_2100:
                    return Times(numbers / per_second, True)
            if np.abs(numbers).max() > _YEAR_2100:
                raise InputError(f"{table.where(0, column)}: {first!r} is neither a date nor Unix time")
            unit = table.unit(column).lower().strip("-")
            if unit and unit not in SECONDS:
                raise InputError(f"{table.path}: time is in {unit!r}; give it in s")
            unit = unit or re.split(r"[\s_]+", column.lower())[-1]
            if (
                unit not in SECONDS
                and (numbers % 1).any()
                and _SERIAL_2000 < numbers.min() <= numbers.max() < _SERIAL_2060
            ):
                raise InputError(
                    f"{table.where(0, column)}: {first!r} could be a spreadsheet's day number or seconds; "
                    "format the column as dates, or name it 'time (s)'"
                )
            return Times(numbers * SECONDS.get(unit, 1), False)
    times = table.times(column, zone, day_first)
    return Times(times.as_unit("us").asi8 / 1e6, times.tz is not None)


def instant(time: datetime, zone: tzinfo | None) -> tuple[float, bool]:
    """One of `Times`. A time with no zone of its own is on the clock of `zone`."""
    return time.replace(tzinfo=time.tzinfo or zone or UTC).timestamp(), bool(time.tzinfo or zone)


def time_in_name(name: str) -> datetime | None:
    """A date with the year first and a time to the second, or Unix time.

    >>> str(time_in_name("rack7_2025-03-01_14-30-05")), time_in_name("FLIR0042")
    ('2025-03-01 14:30:05', None)
    """
    if found := _IN_NAME.search(name):
        *parts, fraction, milliseconds, zone = found.groups("")
        with suppress(ValueError):
            text = "{}-{}-{}T{}:{}:{}".format(*parts) + f".{fraction or milliseconds or 0}{zone}"
            return datetime.fromisoformat(text)
    if found := re.search(r"(?<!\d)(1\d{9})\.?(\d{3})?(?!\d)", name):
        return datetime.fromtimestamp(float(".".join(found.groups("0"))), UTC)
    return None


def spelt(seconds: float, zoned: bool) -> str:
    """ISO 8601, or nothing for an unknown time."""
    if np.isnan(seconds):
        return ""
    text = (datetime(1970, 1, 1) + timedelta(seconds=round(seconds, 3))).isoformat()
    return text[:23] + "Z" * zoned
