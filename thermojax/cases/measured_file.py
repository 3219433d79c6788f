"""Measured temperatures, from a table as people save it."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from thermojax.cases.series import METRES
from thermojax.conduction.fitting.forward import Measured
from thermojax.constants import ABSOLUTE_ZERO, SECONDS
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.cells import is_number, is_value
from thermojax.files.marks import stray_marks
from thermojax.files.tables import Table, read_table

_TIME = re.compile(rf"(time|elapsed|clock|date|stamp).*|(t|{'|'.join(SECONDS)})", re.IGNORECASE)
_DEPTH = re.compile(
    rf"(\d*[.,]?\d+)[\s_]*({'|'.join(METRES)})(?![a-z])|(?:^|[xz]\s*=\s*)(0|0?[.,]\d+)(?![\w.,])"
)
_SURFACE = re.compile(r"surf|front", re.IGNORECASE)
_OTHER = re.compile(
    r"air|amb|dew|sky|wind|humid|rain|solar|radia|flux|cloud|batt|index|record", re.IGNORECASE
)
# With its unit in the cell, which must be reported: passing over the column would lose a sensor.
_READING = re.compile(r"[+−-]?\d+([.,]\d+)?\s*([°º℃\ufffd]|deg|[a-z]{1,2}$)", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


def read_measured(
    path: PathLike,
    columns: Sequence[str] = (),
    *,
    start: datetime | None = None,
    timezone: str | float | None = None,
    time_unit: str | None = None,
) -> Measured:
    """Read a table of time and temperatures. `columns` chooses among those, each as NAME or NAME=DEPTH.

    Clock stamps count from `start`. Those without a UTC offset are on its clock, or on that of `timezone`.
    """
    table = read_table(path)
    if not table.has_header and not any(map(is_value, table.rows[0][:1])):
        table = read_table(path, header=True)  # depths as headings look like data
    table = table.without_notes()
    clocks = _time_columns(table)
    sensors = [_chosen(table, text) for text in columns] or _sensors(table, clocks)
    temperature = np.column_stack([_celsius(table, column) for column, _ in sensors])
    counted = [column for column in clocks if is_number(table.rows[0][column])]
    times = _elapsed(table, counted[0], time_unit) if counted else _since(start, table, clocks, timezone)
    # Files joined end to end repeat rows, which would count as more evidence.
    _, rows = np.unique(np.column_stack([times, np.nan_to_num(temperature, nan=np.inf)]), True, axis=0)
    return Measured(times[rows], temperature[rows], [depth for _, depth in sensors], str(path))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower()) or [""]


def _time_columns(table: Table) -> list[int]:
    def is_time(index: int) -> bool:
        cell, words = table.rows[0][index], _words(table.columns[index])
        if is_value(cell) and not is_number(cell):
            return True
        # A bare T is a temperature unless it comes first or has a unit of time.
        if words[0] == "t":
            return words[1:] in ([unit] for unit in SECONDS) or (index == 0 and len(words) == 1)
        return bool(_TIME.fullmatch(words[0])) and (len(words[0]) > 3 or index == 0)

    found = [index for index in range(len(table.columns)) if is_time(index)] or [0]
    stamped = [index for index in found if not is_number(table.rows[0][index])]
    # Beside stamps, a column such as "hour" or "day" is a part of the date.
    return [i for i in found if not stamped or i in stamped or _words(table.columns[i])[0] not in SECONDS]


def _elapsed(table: Table, column: int, stated: str | None) -> np.ndarray:
    last = _words(table.columns[column])[-1]
    written = table.unit(column).lower().strip("-") or (last if last in SECONDS else "")
    if (unit := (stated or written or "s").lower()) not in SECONDS:
        raise InputError(f"{table.path}: time is in {unit!r}; the units are ms, s, min, h and d")
    if SECONDS.get(written, SECONDS[unit]) != SECONDS[unit]:
        raise InputError(f"{table.path}: the header gives time in {written}, not {unit}")
    times = table.numbers(column)
    # A spreadsheet counts its dates in days since 1900.
    if not (stated or written) and 30_000 < times.min() < 60_000 and np.ptp(times) < 1000:
        raise InputError(
            f"{table.where(0, column)}: {table.text(column)[0]} may be a spreadsheet's number for a date; "
            "format the column as dates, or give --time-unit s"
        )
    return times * SECONDS[unit]


def _since(start: datetime | None, table: Table, clocks: list[int], zone: str | float | None) -> np.ndarray:
    hours = [column for column in clocks if re.match(r"\d+:", table.rows[0][column])]
    dates = [column for column in clocks if column not in hours]
    if not dates:
        return _times_of_day(start, table, hours[0])
    if not is_value(table.rows[0][dates[0]]):
        table.numbers(dates[0])  # names the cell
    if start is None:
        raise InputError(
            f"{table.path}: clock stamps need the case's start, its clock at t = 0, "
            "such as start = 2023-07-15T07:00:00"
        )
    import pandas as pd

    from thermojax.files.stamps import as_timezone

    split = hours and ":" not in table.rows[0][dates[0]]
    stamps = table.times((dates[0], hours[0]) if split else dates[0], start.tzinfo if zone is None else zone)
    if start.tzinfo is None and zone is not None:
        start = start.replace(tzinfo=as_timezone(zone))
    if start.tzinfo is None and stamps.tz is not None:
        raise InputError(
            f"{table.path}: the stamps have a UTC offset and the case's start has none; "
            f"write it with the site's, such as start = {start:%Y-%m-%dT%H:%M:%S}+01:00"
        )
    return np.asarray((stamps - pd.Timestamp(start)).total_seconds())


def _times_of_day(start: datetime | None, table: Table, column: int) -> np.ndarray:
    """Hours and minutes on the day of `start` and through the following midnights; or else from 0:00."""
    seconds = []
    for row, cell in enumerate(table.text(column)):
        if not (parts := _TIME_OF_DAY.fullmatch(cell)):
            raise InputError(f"{table.where(row, column)}: {cell[:60]!r} is not a time such as 14:30:00")
        seconds.append(np.dot([float(part) for part in parts.groups("0")], [3600, 60, 1]))
    times = np.array(seconds) + 86400 * np.cumsum(np.diff(seconds, prepend=0) < -43200)
    if start is None and times.min() > 0:
        raise InputError(f"{table.path}: times of day need the case's start, its clock at t = 0")
    return times - (0 if start is None else 3600 * start.hour + 60 * start.minute + start.second)


def _depth(text: str) -> float | None:
    if found := _DEPTH.search(text.lower()):
        return float((found[1] or found[3]).replace(",", ".")) * METRES[found[2] or "m"]
    return 0.0 if _SURFACE.search(text) else None


def _chosen(table: Table, text: str) -> tuple[int, float]:
    name, equals, place = text.rpartition("=")
    if not equals or table.find(text):
        column = table.index(int(text) - 1 if text.isdigit() and not table.find(text) else text)
        return column, _depth(table.columns[column]) or 0.0
    depth = float(place) if re.fullmatch(r"\s*\d*\.?\d+\s*", place) else _depth(place)
    if depth is None or "-" in place:
        raise InputError(f"'{text}' must be NAME=DEPTH, with a depth such as 0.05 or 5cm")
    return _chosen(table, name.strip())[0], depth


def _sensors(table: Table, clocks: list[int]) -> list[tuple[int, float]]:
    """The columns whose headings give a depth, or else the only one that may be the wall's temperature."""
    names = {
        index: name
        for index, name in enumerate(table.columns)
        if index not in clocks and any(_READING.match(cell) or is_number(cell) for cell in table.text(index))
    }
    if not names:
        raise InputError(f"{table.path}: needs a column of time and one of temperatures")
    if len(names) > 1:
        names = {index: name for index, name in names.items() if not _OTHER.search(name)} or names
    warm = [index for index, name in names.items() if re.search(r"temp|°|^t(?![a-z])|^tc", name.lower())]
    placed = {index: depth for index, name in names.items() if (depth := _depth(name)) is not None}
    if placed and placed.keys() >= set(warm):
        return sorted(placed.items(), key=lambda sensor: sensor[1])
    if len(names) == 1 or (len(warm) == 1 and not placed):
        return [((warm or list(names))[0], 0.0)]
    raise InputError(
        f"{table.path}: which of {', '.join(list(names.values())[:30])} to fit, and at what depths? "
        "Choose with --column NAME for the surface, or --column NAME=5cm"
    )


def _celsius(table: Table, column: int) -> np.ndarray:
    values, words = table.numbers(column, allow_missing=True), _words(table.columns[column])
    values[stray_marks(values)] = np.nan
    if np.isnan(values).all():
        raise InputError(f"{table.path}: {table.columns[column]} has no readings")
    if words[-1] in ("f", "degf", "ºf", "fahrenheit"):
        values = (values - 32) / 1.8
    elif words[-1] in ("k", "degk", "kelvin"):
        values = values + ABSOLUTE_ZERO
    if (cold := np.flatnonzero(values < ABSOLUTE_ZERO)).size:
        place, cell = table.where(cold[0], column), table.text(column)[cold[0]]
        raise InputError(f"{place}: {cell} is below absolute zero; leave a missing reading empty")
    return values
