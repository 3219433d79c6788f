"""Read a weather file of any format into a checked `Weather`."""

import re
import warnings
from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
from pvlib import atmosphere

from thermojax.conduction.weather import formats
from thermojax.conduction.weather.quantities import REQUIRED, SUNSHINE
from thermojax.conduction.weather.record import Weather, in_typical_year, usual_step
from thermojax.conduction.weather.timing import fit_sun_offset, in_other_hemisphere, sun_height
from thermojax.constants import DAY, HOUR
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.stamps import Zone, as_timezone
from thermojax.files.tables import read_text

# Where a row's sunshine is centred, in steps after its stamp.
STAMPS = {"instant": 0.0, "end": -0.5, "start": 0.5}
LONGEST_STEP = 3 * HOUR
# How far sunshine may lie from every reading of the stamps before the clock is suspect, and surely wrong.
SUSPECT_CLOCK, WRONG_CLOCK = 0.75 * HOUR, 1.75 * HOUR
# An offset within this many seconds of a usual one is taken to be it.
PRECISION = 300.0
SAME_SITE = 5.0  # degrees

# The first two lines of each format, which are sought among a file's first `_HEAD` characters.
_EPW = re.compile(r'^"?LOCATION"?(?P<separator>[,;\t]).*\n"?DESIGN CONDITIONS', re.I | re.M)
_TMY3 = re.compile(r'^.*\n"?Date \(MM/DD/YYYY\)[" ]*(?P<separator>[,;\t])[" ]*Time \(HH:MM\)', re.M)
_HEAD = 4096


def read_weather(
    path: PathLike,
    *,
    latitude: float | None = None,
    longitude: float | None = None,
    timezone: Zone | None = None,
    columns: Mapping[str, str] | None = None,
    stamps: str | None = None,
    day_first: bool | None = None,
) -> Weather:
    """Read an EPW, TMY3 or CSV file, told apart by content.

    A CSV needs `latitude` and `longitude` in degrees north and east, and `timezone` if its stamps carry no
    offset; `columns` maps standard names to its own. For the others, `timezone` sets only the site's clock.
    `stamps` says whether a stamp is the "end" or "start" of the interval that its sunshine is a mean over,
    or an "instant". By default that is found from the sun.
    """
    if stamps is not None and stamps not in STAMPS:
        raise InputError(f"stamps must be 'end', 'start' or 'instant', not {stamps!r}")
    zone = None if timezone is None else as_timezone(timezone)
    rows = _read_rows(path, zone, columns or {}, day_first)
    stated = rows.site or (None, None)
    site = (
        _degrees(path, "latitude", stated[0] if latitude is None else latitude, 90),
        _degrees(path, "longitude", stated[1] if longitude is None else longitude, 180),
    )
    if rows.site and not np.allclose(site, rows.site, rtol=0, atol=SAME_SITE):
        raise InputError(
            f"{path} is from latitude {rows.site[0]:g}, longitude {rows.site[1]:g}, far from the "
            f"{site[0]:g}, {site[1]:g} given; leave those out (south and west are negative)"
        )
    data = _completed(path, _in_order(path, rows), site)
    step = usual_step(data.index)
    if step > LONGEST_STEP:
        raise InputError(f"{path}: rows are {step / HOUR:g} h apart; the course of a day needs 3 h or less")
    if rows.site is None and in_other_hemisphere(data, *site, step):
        raise InputError(
            f"{path}: its sunshine fits latitude {-site[0]:g}, not {site[0]:g} (south is negative)"
        )
    if stamps is not None:
        offset = STAMPS[stamps] * step
    elif rows.site is None:
        offset = _csv_offset(path, data, site, step)
    else:
        data, offset = _aligned(data, site, step, rows.typical)
    # Loggers keep UTC wherever they stand, so it is the site's clock only near Greenwich.
    utc = zone is None and not rows.clock_changes and not data.index[0].utcoffset()
    clock = None if utc and abs(site[1]) > 25 else zone or data.index.tz
    return Weather(str(path), data, *site, clock, rows.typical, offset, rows.clock_changes)


def _read_rows(
    path: PathLike, zone: Zone | None, columns: Mapping[str, str], day_first: bool | None
) -> formats.Rows:
    text = read_text(path).lstrip()
    if heading := _EPW.search(text, 0, _HEAD):
        kind, reader = "EPW", formats.read_epw
    elif heading := _TMY3.search(text, 0, _HEAD):
        kind, reader = "TMY3", formats.read_tmy3
    else:
        return formats.read_csv(path, None if zone is None else as_timezone(zone), columns, day_first)
    if columns:
        raise InputError(f"{path}: columns applies to CSV files, but this is {kind}")
    try:
        return reader(path, _as_published(text[heading.start() :], heading["separator"]))
    except InputError:
        raise
    except (ValueError, KeyError, IndexError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        cause = cause.removesuffix(" You might want to try:")
        raise InputError(f"{path}: a damaged {kind} file ({cause}); keep the published layout") from error


def _as_published(text: str, separator: str) -> str:
    """Undo a spreadsheet's saving: its separator and decimal mark, its quotes and its padding of rows."""
    if separator != ",":
        text = text.replace(",", ".").replace(separator, ",")
    site, names, rest = [*text.replace('"', "").split("\n", 2), ""][:3]
    lines = [site, ",".join(map(str.strip, names.split(","))), *rest.split("\n")]
    return "\n".join(line.rstrip(", ") for line in lines)


def _degrees(path: PathLike, name: str, value: float | None, limit: float) -> float:
    if value is None:
        raise InputError(f"{path}: a CSV does not say where it is from, so give {name}")
    if not isinstance(value, Real) or not abs(float(value)) <= limit:
        raise InputError(f"{path}: {name} must be between -{limit} and {limit} degrees, not {value!r}")
    return float(value)


def _in_order(path: PathLike, rows: formats.Rows) -> pd.DataFrame:
    """One row for each stamp, oldest first. Rows that share a stamp must agree."""
    dated = rows.data.index.notna()
    data, lines = rows.data[dated], rows.lines[dated]
    if not data.index.is_unique:
        groups = data.groupby(level=0)
        disagree = (groups.max() > groups.min()).any(axis=1)
        if disagree.any():
            clash = ", ".join(map(str, lines[data.index == disagree.idxmax()][:5]))
            raise InputError(
                f"{path}, lines {clash}: the same time has different values; keep one row or, if the "
                "clocks went back then, give a timezone such as 'Europe/Rome'"
            )
        data = groups.first()
    if len(data) < 2:
        raise InputError(f"{path}: weather needs at least two rows")
    return data.sort_index()


def _completed(path: PathLike, data: pd.DataFrame, site: tuple[float, float]) -> pd.DataFrame:
    """Mend what only the sun or another column can show, and drop empty columns."""
    heights = sun_height(data.index, *site, np.array([-HOUR, 0, HOUR]))
    night = heights.max(axis=0) == 0
    for name in data.columns.intersection(SUNSHINE):
        if (data[name][night] == 999).any():
            data[name] = data[name].mask(data[name] == 999)
    if 0 < data["ghi"].max() < 5 and (heights.min(axis=0) > 0.3).any():
        raise InputError(f"{path}: ghi never exceeds {data['ghi'].max():g}; it must be in W/m²")
    if "relative_humidity" in data:
        humidity = 100 * data.pop("relative_humidity").clip(0.01, 1)
        dew = atmosphere.tdew_from_rh(data["temp_air"], humidity)
        data["temp_dew"] = data["temp_dew"].fillna(dew) if "temp_dew" in data else dew
    data = data.dropna(axis=1, how="all")
    for name in REQUIRED:
        if name not in data:
            raise InputError(f"{path}: {name} is missing in every row")
    data.loc[night & data["ghi"].isna(), "ghi"] = 0.0  # many loggers leave the night empty
    return data


def _csv_offset(path: PathLike, data: pd.DataFrame, site: tuple[float, float], step: float) -> float:
    fit = fit_sun_offset(data, *site)
    if fit is None:
        return 0.0
    usual = min((share * step for share in STAMPS.values()), key=lambda offset: abs(offset - fit.offset))
    error = abs(fit.offset - usual)
    # A dull day or a hill's shadow can mislead the fit, but cannot put sunshine into the night.
    dark = sun_height(data.index, *site, usual + np.array([-step / 2, step / 2])).max(axis=0) == 0
    certain = fit.exact or data["ghi"][dark].sum() > 0.05 * data["ghi"].sum()
    if error > SUSPECT_CLOCK and (certain or data["ghi"].count() * step >= 3 * DAY):
        complaint = (
            f"{path}: the sunshine is stamped {abs(fit.offset) / HOUR:.1f} h too "
            f"{'early' if fit.offset > 0 else 'late'} for longitude {site[1]:g}; check timezone and "
            "longitude (west is negative), or set stamps to take the file as it is"
        )
        if certain and error > WRONG_CLOCK:
            raise InputError(complaint)
        warnings.warn(complaint, stacklevel=3)
    return fit.offset if fit.exact and error > PRECISION else usual


def _aligned(
    data: pd.DataFrame, site: tuple[float, float], step: float, typical: bool
) -> tuple[pd.DataFrame, float]:
    """EPW and TMY3 stamps should end their interval, but some files are in UTC or hold instants."""
    fit = fit_sun_offset(data, *site)
    if fit is None or not fit.exact or abs(fit.offset + step / 2) <= PRECISION:
        return data, -step / 2
    hours = round(fit.offset / HOUR + 0.25) if abs(fit.offset) > SUSPECT_CLOCK else 0
    stamps = data.index + pd.Timedelta(hours=hours)
    if typical:
        stamps = in_typical_year(stamps.tz_localize(None)).tz_localize(stamps.tz)
    return data.set_axis(stamps).sort_index(), fit.offset - hours * HOUR
