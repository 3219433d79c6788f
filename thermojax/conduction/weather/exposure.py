"""A face in a site's weather, sampled on evenly spaced knots with short gaps interpolated.

Knots are in seconds since 1970.
"""

from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import PchipInterpolator

from thermojax.conduction.forcing import Sampled
from thermojax.conduction.pytree import Number, as_float, between, enforce, is_traced, positive
from thermojax.conduction.weather.face import (
    FACE_HEIGHT,
    TERRAINS,
    WATMUFF,
    Convection,
    WeatherFace,
    black_body,
    clear_sky_idso_jackson,
    clear_sky_prata,
    cloud_cover_crawford_duchon,
    cloudy_sky_unsworth_monteith,
    longwave_on_tilted_face,
    wind_ratio,
)
from thermojax.conduction.weather.open_air import OpenAir
from thermojax.conduction.weather.record import DIM, REQUIRED, SUNSHINE, Weather, seconds, usual_step
from thermojax.conduction.weather.sun import (
    Sun,
    as_horizon,
    locate_sun,
    split_global,
    sun_track,
    sunshine_on_tilted_face,
)
from thermojax.constants import DAY, HOUR
from thermojax.errors import InputError, check_choice

MAX_KNOTS = 2_000_000
# Below this clear-sky irradiance, in W/m², the sunshine says little about cloud.
BRIGHT = 200.0

_TURN = 10  # degrees between the meridians of an axisymmetric body, over which the sun is averaged

LONGEST_RUN = 100 * 366 * DAY


class Samples(NamedTuple):
    """Complete weather at `knots`. `sky` is the long-wave irradiance on level ground."""

    knots: np.ndarray
    sun: Sun
    temp_air: np.ndarray
    wind_speed: np.ndarray
    ghi: np.ndarray
    dni: np.ndarray
    dhi: np.ndarray
    sky: np.ndarray


def sample(weather: Weather, begin: float, end: float, max_gap: float) -> Samples:
    """Weather from the last knot at or before `begin` to the first at or after `end`.

    Knots lie where the rows' sunshine is centred, so the file's solar energy is kept exactly. Air and wind,
    which change more slowly, are interpolated to them.
    """
    # The margin holds the far ends of gaps, and the daylight that tells of cloud in the first and last night.
    margin = DAY + max_gap
    data = weather.between(*pd.to_datetime([round(begin - margin), round(end + margin)], unit="s", utc=True))
    times = seconds(data.index)
    step = usual_step(data.index if len(data) > 2 else weather.data.index)
    step = min(step, max(usual_step(weather.data.index), HOUR))
    averaged = abs(weather.sun_offset) > 0.4 * step
    for name in REQUIRED:
        _require(weather, name, times[data[name].notna()], begin, end, max_gap, step if averaged else 0.0)
    centres = times + weather.sun_offset
    knots = _knots(centres, step, begin, end)

    def column(name: str, gap: float = max_gap, reach: float = 2 * step) -> np.ndarray:
        at = centres if name in (*SUNSHINE, *weather.means) else times
        values = data[name].to_numpy() if name in data else np.full(len(data), np.nan)
        return _bridged(at, values, knots, gap, reach)

    site = weather.latitude, weather.longitude, step if averaged else 0.0
    sun, clear = locate_sun(knots, *site), locate_sun(centres, *site).clear_ghi
    # What is bridged is the sky's clearness, so that a gap over noon keeps its peak.
    measured = data["ghi"].to_numpy()
    clearness = _bridged(centres, (measured + DIM) / (clear + DIM), knots, np.inf, np.inf)
    ghi = np.maximum(clearness * (sun.clear_ghi + DIM) - DIM, 0).round(9)
    dni, dhi = split_global(sun, ghi, *(column(name, 1.5 * step, 0.0) for name in ("dni", "dhi")))

    temp_air, wind_speed = (column(name, reach=np.inf) for name in ("temp_air", "wind_speed"))
    bright = clear > BRIGHT
    seen = cloud_cover_crawford_duchon(measured[bright], clear[bright])
    # With no daylight to go by, half a sky of cloud is the guess that can be least wrong.
    cloud = _first_known(column("cloud_cover"), _bridged(centres[bright], seen, knots, DAY, DAY), 0.5)
    clear_sky = _first_known(
        clear_sky_prata(temp_air, np.minimum(column("temp_dew"), temp_air)),
        clear_sky_idso_jackson(temp_air),
    )
    modelled = cloudy_sky_unsworth_monteith(clear_sky, cloud) * black_body(temp_air)
    sky = _first_known(column("ghi_infrared"), modelled)
    return Samples(knots, sun, temp_air, np.maximum(wind_speed, 0), ghi, dni, dhi, sky)


def _knots(centres: np.ndarray, step: float, begin: float, end: float) -> np.ndarray:
    phases, counts = np.unique(centres % step, return_counts=True)
    phase = phases[counts.argmax()]
    first, last = np.floor((begin - phase) / step), np.ceil((end - phase) / step)
    if last - first > MAX_KNOTS:
        raise InputError(f"the run spans {last - first:.0f} rows of weather; the limit is {MAX_KNOTS}")
    return phase + step * np.arange(first, max(last, first + 1) + 1)


def _require(
    weather: Weather, name: str, times: np.ndarray, begin: float, end: float, max_gap: float, interval: float
) -> None:
    """Refuse a run that reaches past the file's rows, or into a long gap in one column."""
    # A mean covers its whole interval, which lies to one side of its stamp.
    early, late = (interval, 0.0) if weather.sun_offset < 0 else (0.0, interval)
    edges = np.concatenate([[-np.inf], times, [np.inf]])
    gaps = (np.diff(edges) > max_gap) & (edges[:-1] + late < end) & (edges[1:] - early > begin)
    if not gaps.any():
        return
    run = f"the run, with any spin-up, needs {weather.clock(begin)} to {weather.clock(end)}"
    known = weather.data[name].dropna()
    if weather.typical:
        known = weather.between(*pd.to_datetime([begin - 366 * DAY, end + 366 * DAY], unit="s", utc=True))[
            name
        ]
    every = seconds(known.dropna().index)
    inside = max(edges[gaps.argmax()], begin - early)
    before, after = every[every <= inside], every[every > inside]
    if not before.size or not after.size:
        span = f"{weather.clock(every[0])} to {weather.clock(every[-1])}"
        raise InputError(f"{weather.source}: {name} is given from {span}, but {run}")
    raise InputError(
        f"{weather.source}: {name} has a gap of {(after[0] - before[-1]) / HOUR:.4g} h from "
        f"{weather.clock(before[-1])} to {weather.clock(after[0])}, and at most {max_gap / HOUR:g} h is "
        f"bridged; {run}"
    )


def _bridged(
    times: np.ndarray, values: np.ndarray, knots: np.ndarray, max_gap: float, reach: float
) -> np.ndarray:
    """Interpolate without overshoot. Beside longer gaps the nearest value holds for `reach`; then NaN."""
    known = ~np.isnan(values)
    times, values = times[known], values[known]
    if not times.size:
        return np.full(len(knots), np.nan)
    after = np.searchsorted(times, knots).clip(max=len(times) - 1)
    before = (after - 1).clip(min=0)
    nearest = np.where(knots - times[before] < times[after] - knots, before, after)
    result = np.where(abs(knots - times[nearest]) <= reach, values[nearest], np.nan)
    inside = (times[before] < knots) & (knots < times[after]) & (times[after] - times[before] <= max_gap)
    if inside.any():
        result[inside] = PchipInterpolator(times, values)(knots[inside])
    return result


def _first_known(*choices: np.ndarray | float) -> np.ndarray:
    """At each knot, the first choice that is not NaN."""
    return np.select([~np.isnan(choice) for choice in choices], list(choices), np.nan)


def weather_face(
    weather: Weather,
    *,
    start: datetime,
    duration: float,
    tilt: float | None = None,
    azimuth: float,
    absorptance: Number,
    emissivity: Number,
    spin_up: float = 0.0,
    albedo: float = 0.2,
    convection: Convection = WATMUFF,
    max_gap: float = 6 * HOUR,
    horizon: Any = None,
    height: float = FACE_HEIGHT,
    terrain: str = "suburbs",
) -> Any:
    """The boundary condition of a face that stands in a site's weather.

    Args:
        weather: From `read_weather`.
        start: The time of t = 0. A naive one is on the site's clock.
        duration: The slab's, in s.
        tilt: In degrees from level; 90 is a wall. Without one, the face is for a `Body`, on which each edge
            has its own.
        azimuth: Where the face looks, or a body's +x axis, in degrees clockwise from north.
        absorptance: For sunshine, 0 to 1.
        emissivity: 0 to 1.
        spin_up: The slab's, in s.
        albedo: The ground's, 0 to 1.
        convection: The heat transfer coefficient as a function of the wind.
        max_gap: In s. Gaps between values up to this long are interpolated, and longer ones refused.
        horizon: The skyline, which shades the sun and hides part of the sky: one elevation in degrees, pairs
            of azimuth and elevation, or the path of a table of those.
        height: The face's above the ground, in m. The wind is brought there from the weather's `wind_height`.
        terrain: "water", open "country", "suburbs" (also woods and rough country) or "city".
    """
    if not isinstance(weather, Weather):
        raise InputError(f"weather must come from read_weather, not be {weather!r}")
    duration = _fixed("duration", duration, 0, LONGEST_RUN)
    enforce([positive("duration", duration)])
    spin_up, max_gap = _fixed("spin_up", spin_up, 0, LONGEST_RUN), _fixed("max_gap", max_gap, 0, 31 * DAY)
    tilt = None if tilt is None else _fixed("tilt", tilt, 0, 180)
    azimuth, albedo = _fixed("azimuth", azimuth, -360, 360), _fixed("albedo", albedo, 0, 1)
    height = _fixed("height", height, 0.01, 1000)
    check_choice("terrain", terrain, TERRAINS)
    hills = None if horizon is None else as_horizon(horizon)
    instant = weather.instant(start)
    enforce([between("the year of start", instant.year, 1800, 2150)])
    zero = instant.timestamp()

    at = sample(weather, zero - spin_up, zero + duration, max_gap)
    times = at.knots - zero
    track = at.knots[0], at.knots[1] - at.knots[0], len(times), weather.latitude, weather.longitude
    shading = cache(lambda: (hills or as_horizon(0)).shading(sun_track(*track)))

    def irradiance(
        tilt: float, azimuth: float, seen: np.ndarray | None = None, *, revolved: bool = False
    ) -> tuple[np.ndarray, ...]:
        turns = np.arange(0, 360, _TURN if revolved else 360)
        shade = None if hills is None and seen is None else shading()(tilt, azimuth, turns, seen)
        azimuths = azimuth + turns[:, None]
        return (
            sunshine_on_tilted_face(at.sun, at.ghi, at.dni, at.dhi, tilt, azimuths, albedo, shade).mean(0),
            longwave_on_tilted_face(at.sky, at.temp_air, tilt, shade.sky.mean() if shade else 1.0),
        )

    air = Sampled(times, at.temp_air)
    wind = Sampled(times, at.wind_speed * wind_ratio(height, terrain, weather.wind_height))
    if tilt is None:
        return OpenAir(air, wind, absorptance, emissivity, convection, azimuth, irradiance)
    sun, longwave = (Sampled(times, values) for values in irradiance(tilt, azimuth))
    return WeatherFace(air, wind, sun, longwave, absorptance, emissivity, convection)


def _fixed(name: str, value: Number, low: float, high: float) -> float:
    """A number that shapes the sampled weather, and so must be known on the host."""
    if is_traced(value) or np.ndim(value):
        raise InputError(
            f"{name} must be one plain number: build a face for each value, outside jit and vmap"
        )
    number = as_float(value, name)
    enforce([between(name, number, low, high)])
    return number
