"""Which moment a row's sunshine belongs to, found by comparing the rows with the sun's path."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pvlib import solarposition

from thermojax.conduction.weather.record import seconds
from thermojax.constants import HOUR

# Enough rows to settle the question, so that a long file costs no more than a short one.
SAMPLE_ROWS = 1500
# Sensors and twilight blur irradiance below this, in W/m².
DIM = 10.0


class Fit(NamedTuple):
    """Seconds from a stamp to the middle of its sunshine. `exact` is false if clouds may have biased it."""

    offset: float
    exact: bool


def sun_height(times: pd.DatetimeIndex, latitude: float, longitude: float, offsets: np.ndarray) -> np.ndarray:
    """cos(zenith) as an array [offset, time], and 0 at night."""
    utc = times.tz_convert("UTC")
    day, hours = utc.day_of_year.to_numpy(), (seconds(utc) % (24 * HOUR) + offsets[:, None]) / HOUR
    hour_angle = 15 * (hours - 12) + longitude + solarposition.equation_of_time_spencer71(day) / 4
    zenith = solarposition.solar_zenith_analytical(
        np.radians(latitude), np.radians(hour_angle), solarposition.declination_spencer71(day)
    )
    return np.maximum(np.cos(zenith), 0)


def fit_sun_offset(data: pd.DataFrame, latitude: float, longitude: float) -> Fit | None:
    """The offset at which the sunshine agrees best with the sun, or None if the rows do not show it."""
    if {"dni", "dhi"} <= set(data):
        offset = _by_components(data[["ghi", "dni", "dhi"]].dropna(), latitude, longitude)
        if offset is not None:
            return Fit(offset, exact=True)
    offset = _by_daylight(data["ghi"].dropna(), latitude, longitude)
    return None if offset is None else Fit(offset, exact=False)


def in_other_hemisphere(data: pd.DataFrame, latitude: float, longitude: float, step: float) -> bool:
    """Whether the sunshine is impossible at this latitude, and right at its mirror image."""
    ghi = data["ghi"].dropna()
    ghi = ghi.iloc[_sample(len(ghi))]

    def surplus(latitude: float) -> float:
        """What exceeds the sunshine outside the atmosphere."""
        height = sun_height(ghi.index, latitude, longitude, np.array([-step, 0, step])).max(axis=0)
        return float(np.maximum(ghi - 1400 * height - 5 * DIM, 0).sum())

    if surplus(latitude) > 0.02 * ghi.sum() + 5 * surplus(-latitude):
        return True
    if not {"dni", "dhi"} <= set(data):
        return False
    parts = data[["ghi", "dni", "dhi"]].dropna()
    return _by_components(parts, latitude, longitude) is None and (
        _by_components(parts, -latitude, longitude) is not None
    )


def _by_components(data: pd.DataFrame, latitude: float, longitude: float) -> float | None:
    """ghi = dni cos(zenith) + dhi holds under any cloud, but only with the sun where it really was."""
    data = data[data["dni"] > 100]
    data = data.iloc[_sample(len(data))]
    if len(data) < 6:
        return None
    beam, dni = (data["ghi"] - data["dhi"]).to_numpy(), data["dni"].to_numpy()

    def misfit(offsets: np.ndarray) -> np.ndarray:
        return abs(dni * sun_height(data.index, latitude, longitude, offsets) - beam).mean(axis=1)

    coarse = np.arange(-12 * HOUR, 12 * HOUR, HOUR / 2)
    fine = coarse[misfit(coarse).argmin()] + np.arange(-30, 31) * 60.0
    misfits = misfit(fine)
    sharp = 2 * misfits.min() < min(misfits[0], misfits[-1])
    return float(fine[misfits.argmin()]) if sharp and misfits.min() < 0.1 * beam.mean() else None


def _by_daylight(ghi: pd.Series, latitude: float, longitude: float) -> float | None:
    """With a wrong offset, the ratio to a clear sky jumps at every dawn and dusk.

    The jumps are what is scored, since the ratio itself would mistake cloudy mornings for a late sun.
    """
    ghi = ghi[~pd.Index(seconds(ghi.index) // (HOUR / 2)).duplicated()]
    if len(ghi) < 8 or ghi.max() < 5 * DIM or ghi.min() > ghi.max() / 2:
        return None
    pairs = _sample(len(ghi) - 1)
    offsets = np.arange(-12 * HOUR, 12 * HOUR, HOUR / 12)

    def log_ratio(rows: pd.Series) -> np.ndarray:
        clear = 1100 * sun_height(rows.index, latitude, longitude, offsets) ** 1.15
        return np.log((rows.to_numpy() + DIM) / (ghi.max() / max(clear.max(), DIM) * clear + DIM))

    misfits = ((log_ratio(ghi.iloc[pairs + 1]) - log_ratio(ghi.iloc[pairs])) ** 2).mean(axis=1)
    return float(offsets[misfits.argmin()]) if 2 * misfits.min() < np.median(misfits) else None


def _sample(count: int) -> np.ndarray:
    """Rows drawn at random, as a fixed stride could land on the same hour every day."""
    return np.random.default_rng(0).choice(count, min(count, SAMPLE_ROWS), replace=False)
