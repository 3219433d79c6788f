"""EPW, TMY3 and CSV files, each brought to the same rows."""

import io
from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd
from pvlib import iotools

from thermojax.conduction.weather.quantities import QUANTITIES, REQUIRED, standardise
from thermojax.conduction.weather.record import in_typical_year
from thermojax.constants import HOUR
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.stamps import as_timezone
from thermojax.files.tables import Column, Table, read_table


class Rows(NamedTuple):
    """A file's rows in its own order, with their `lines`, and what it says of the site."""

    data: pd.DataFrame
    lines: np.ndarray
    typical: bool
    site: tuple[float, float] | None = None
    clock_changes: tuple[tuple[datetime, tzinfo], ...] = ()


# Standard names, with pvlib's name for the column and its unit where that is not ours.
_SHARED = {name: (name, "") for name in (*REQUIRED, "temp_dew", "dni", "dhi")}
_EPW = _SHARED | {
    "ghi_infrared": ("ghi_infrared", ""),
    "cloud_cover": ("opaque_sky_cover", "tenths"),
    "rain": ("liquid_precipitation_depth", ""),
}
_TMY3 = _SHARED | {"cloud_cover": ("OpqCld (tenths)", "tenths"), "rain": ("Lprecip depth (mm)", "")}


def read_epw(path: PathLike, text: str) -> Rows:
    frame, site = iotools.read_epw(io.StringIO(text), coerce_year=2000)  # a leap year, so every date exists
    frame["year"] = pd.read_csv(io.StringIO(text), skiprows=8, header=None, usecols=[0])[0].to_numpy()
    per_hour = int(text.splitlines()[7].split(",")[2])
    # pvlib labels an hour by its start, but a row holds at its end.
    minutes = 60 * frame["hour"] + (frame["minute"].replace(0, 60) - 60 if per_hour > 1 else 0)
    days = pd.DatetimeIndex(pd.to_datetime(frame[["year", "month", "day"]], errors="coerce"))
    return _from_pvlib(path, frame, _EPW, site, days, minutes.to_numpy(), first_line=9)


def read_tmy3(path: PathLike, text: str) -> Rows:
    frame, site = iotools.read_tmy3(io.StringIO(text), map_variables=True)
    days = pd.DatetimeIndex(pd.to_datetime(frame["Date (MM/DD/YYYY)"], format="%m/%d/%Y"))
    clock = frame["Time (HH:MM)"].str.split(":", expand=True)[[0, 1]].astype(int)  # Excel writes 24:00:00
    # A depth gathered over several hours would otherwise count as that of one.
    rain = frame["Lprecip depth (mm)"].where(frame["Lprecip quantity (hr)"] == 1)
    # Some files hold tenths of a mm, whatever the header says: a gauge's step of 0.01 in shows as 3.
    in_tenths = (rain == 3).sum() > 10 * (1 + rain.isin([1, 2]).sum())
    frame["Lprecip depth (mm)"] = rain / 10 if in_tenths else rain
    return _from_pvlib(path, frame, _TMY3, site, days, (60 * clock[0] + clock[1]).to_numpy(), first_line=3)


def _from_pvlib(
    path: PathLike,
    frame: pd.DataFrame,
    names: Mapping[str, tuple[str, str]],
    site: Mapping[str, float],
    days: pd.DatetimeIndex,
    minutes: np.ndarray,
    first_line: int,
) -> Rows:
    lines = first_line + np.arange(len(frame))

    def where(name: str) -> Callable[[int], str]:
        return lambda row: f"{path}, line {lines[row]}, {name}"

    columns = {}
    for name, (theirs, unit) in names.items():
        values = pd.to_numeric(frame[theirs], errors="coerce")
        if (garbled := (values.isna() & frame[theirs].notna()).to_numpy()).any():
            row = int(garbled.argmax())
            raise InputError(f"{where(name)(row)}: {frame[theirs].iloc[row]!r} is not a number")
        numbers = values.to_numpy(float)
        if name in ("rain", "ghi_infrared"):  # files in the wild fill these with anything
            numbers = np.where(
                (numbers < QUANTITIES[name].low) | (numbers > QUANTITIES[name].high), np.nan, numbers
            )
        columns[name] = standardise(name, numbers, unit, where(name))
    clock = days + pd.to_timedelta(minutes, unit="min")
    # Only an unbroken record with a leap day, or of several years, is tied to its own dates.
    unbroken = (np.diff(clock.values) <= np.timedelta64(1, "h")).all() and clock.is_monotonic_increasing
    typical = not (unbroken and (days.nunique() > 365 or ((days.month == 2) & (days.day == 29)).any()))
    stamps = (in_typical_year(clock) if typical else clock).tz_localize(as_timezone(site["TZ"]))
    return Rows(pd.DataFrame(columns, stamps), lines, typical, (site["latitude"], site["longitude"]))


def read_csv(path: PathLike, zone: tzinfo | None, columns: Mapping[str, str], day_first: bool | None) -> Rows:
    table = read_table(path)
    if unknown := set(columns) - {"time", *QUANTITIES}:
        raise InputError(f"columns: {min(unknown)!r} is not one of time, {', '.join(QUANTITIES)}")
    values = {}
    for name, quantity in QUANTITIES.items():
        column = columns.get(name) or table.find(name, *quantity.aliases)
        if column is not None:
            values[name] = _standard_column(table, name, column)
        elif name in REQUIRED:
            raise _no_column(table, name)
    time = _time_column(table, columns)
    stamps = table.times(time, zone, day_first)
    if stamps.tz is None:
        raise InputError(f"{path}: the stamps carry no UTC offset, so give a timezone such as 'Europe/Rome'")
    if _is_typical(stamps):
        standard = as_timezone(min(stamp.utcoffset() for stamp in stamps[::500]).total_seconds() / HOUR)
        stamps = in_typical_year(stamps.tz_convert(standard).tz_localize(None)).tz_localize(standard)
        return Rows(pd.DataFrame(values, stamps), np.array(table.lines), typical=True)
    changes: tuple[tuple[datetime, tzinfo], ...] = ()
    if zone is None and not stamps[0].utcoffset():  # offsets that differ have been brought to UTC
        clock, offsets = (part[stamps.argsort()] for part in table.stamps(time, day_first))
        zones = {row: as_timezone(offsets[row] / HOUR) for row in [0, *np.flatnonzero(np.diff(offsets)) + 1]}
        stamps = stamps.tz_convert(zones.pop(0))
        changes = tuple((clock[row].to_pydatetime(), later) for row, later in zones.items())
    return Rows(pd.DataFrame(values, stamps), np.array(table.lines), typical=False, clock_changes=changes)


def _standard_column(table: Table, name: str, column: str) -> np.ndarray:
    numbers = table.numbers(column, allow_missing=True)
    return standardise(name, numbers, table.unit(column), lambda row: table.where(row, column))


def _time_column(table: Table, columns: Mapping[str, str]) -> Column | tuple[Column, Column]:
    time = columns.get("time") or table.find("time", "timestamp", "datetime", "date/time", "date")
    if time is None and table.columns[0] == "column 1":  # pandas leaves its index unnamed
        return 0
    if time is None:
        raise _no_column(table, "time")
    day = table.find("date")
    if day is not None and ":" in table.text(time)[0][:3]:
        return day, time
    return time


def _no_column(table: Table, name: str) -> InputError:
    if not table.has_header:
        return InputError(
            f"{table.path}: not an EPW or TMY3 file, nor a table with a header naming its columns"
        )
    return InputError(
        f"{table.path}: no column {name!r} among {', '.join(table.columns[:30])}; "
        f'name it with columns = {{ {name} = "..." }}'
    )


def _is_typical(stamps: pd.DatetimeIndex) -> bool:
    """Whether the rows fill one calendar with months taken from different years."""
    if stamps.year.nunique() < 4:
        return False
    moved = in_typical_year(stamps.tz_convert("UTC").tz_localize(None)).dropna()
    return moved.is_unique and moved.day_of_year.nunique() == 365
