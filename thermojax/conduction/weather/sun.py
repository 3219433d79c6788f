"""Where the sun is, what the skyline hides, and the sunshine on a tilted face.

Times are in seconds since 1970, UTC, and angles in degrees.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pvlib import atmosphere, clearsky, irradiance, solarposition

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.tables import read_table

# Nearer the horizon, the direction of diffuse light is lost in the models' divisions by cos(zenith).
LOW_SUN_ZENITH = 85.0

# The sun moves a little over a degree in this many seconds.
_SUN_STEP = 300.0
_BEARINGS = np.arange(0.125, 360, 0.25)
SKY = np.arange(0.5, 360), np.arange(0.5, 90)[:, None]  # the azimuths and elevations of cells 1° wide


class Sun(NamedTuple):
    """Angles in degrees, and in W/m² the beam above the atmosphere and a clear sky's global irradiance."""

    zenith: np.ndarray
    azimuth: np.ndarray
    day_of_year: np.ndarray
    dni_extra: np.ndarray
    clear_ghi: np.ndarray


class Shade(NamedTuple):
    """What hills and a body leave: of the beam at each time, and of the sky of a face and of the ground."""

    beam: np.ndarray
    sky: np.ndarray
    level_sky: np.ndarray | float


def locate_sun(times: np.ndarray, latitude: float, longitude: float, interval: float = 0.0) -> Sun:
    """The sun at each time, or in the middle of the sunlit part of an interval centred there."""

    def position(seconds: np.ndarray) -> pd.DataFrame:
        return solarposition.ephemeris(
            pd.to_datetime(seconds.round(), unit="s", utc=True), latitude, longitude
        )

    sunlit = np.ones(len(times))
    if interval:
        first, last = (position(times + side * interval / 2)["elevation"].to_numpy() for side in (-1, 1))
        crosses = first * last < 0
        sunlit[crosses] = np.maximum(first, last)[crosses] / abs(last - first)[crosses]
        times = times + np.sign(last - first) * (1 - sunlit) * interval / 2
    sun = position(times)
    return Sun(
        zenith=sun["apparent_zenith"].to_numpy(),
        azimuth=sun["azimuth"].to_numpy(),
        day_of_year=sun.index.day_of_year.to_numpy(),
        dni_extra=np.asarray(irradiance.get_extra_radiation(sun.index)),
        clear_ghi=sunlit * clearsky.haurwitz(sun["apparent_zenith"])["ghi"].to_numpy(),
    )


def split_global(
    sun: Sun, ghi: np.ndarray, dni: np.ndarray, dhi: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Direct normal and diffuse irradiance that add up to `ghi`. Where both are NaN, Erbs's split serves.

    Erbs, Klein and Duffie (1982), "Estimation of the diffuse radiation fraction for hourly, daily and
    monthly-average global radiation".
    """
    up = sun.zenith < 90
    cos_zenith = np.where(up, np.cos(np.radians(sun.zenith)), 1.0)
    from_diffuse = np.where(sun.zenith < 87, (ghi - dhi) / cos_zenith, 0.0)

    estimated = irradiance.erbs(ghi, sun.zenith, sun.day_of_year)["dni"]
    dni = np.where(np.isnan(dni), np.where(np.isnan(dhi), estimated, from_diffuse), dni)
    dni = up * np.clip(dni, 0, np.minimum(ghi / cos_zenith, sun.dni_extra))
    return dni, np.maximum(ghi - dni * cos_zenith, 0)


def sunshine_on_tilted_face(
    sun: Sun,
    ghi: np.ndarray,
    dni: np.ndarray,
    dhi: np.ndarray,
    tilt: float,
    azimuth: np.ndarray | float,
    albedo: float,
    shade: Shade | None = None,
) -> np.ndarray:
    """Beam, sky and reflected sunshine on a face in W/m², with a row for each of a column of azimuths.

    The sky is that of Perez et al. (1990), "Modeling daylight availability and irradiance components from
    direct and global irradiance".
    """
    beam = irradiance.beam_component(tilt, azimuth, sun.zenith, sun.azimuth, dni)
    sky, halo = irradiance.isotropic(tilt, dhi) + np.zeros_like(beam), np.zeros_like(beam)
    lit = (sun.zenith < LOW_SUN_ZENITH) & (dhi > 0)
    zenith = sun.zenith[lit]
    airmass = atmosphere.get_relative_airmass(zenith)
    perez = tilt, azimuth, dhi[lit], dni[lit], sun.dni_extra[lit], zenith, sun.azimuth[lit], airmass
    sky[..., lit] = irradiance.perez(*perez)
    if shade is None:
        return beam + sky + np.asarray(irradiance.get_ground_diffuse(tilt, ghi, albedo))

    # The bright sky around the sun sets with it.
    parts = irradiance.perez(*perez, return_components=True)
    halo[..., lit] = next(part for name, part in parts.items() if name.endswith("circumsolar"))
    halo = np.minimum(halo, sky)
    on_ground = shade.beam * (ghi - dhi).clip(min=0) + shade.level_sky * np.minimum(dhi, ghi)
    ground_view = 1 - shade.sky * (1 + np.cos(np.radians(tilt))) / 2
    return shade.beam * (beam + halo) + shade.sky * (sky - halo) + ground_view * albedo * on_ground


class Horizon(NamedTuple):
    """A skyline, linear between its points, all round.

    Args:
        azimuths: In degrees clockwise from north, increasing.
        elevations: In degrees above level.
    """

    azimuths: np.ndarray
    elevations: np.ndarray

    def elevation(self, azimuth: np.ndarray) -> np.ndarray:
        """A skyline below level hides nothing: the ground fills that part of the view anyway."""
        around = np.concatenate([self.azimuths + turn for turn in (-360, 0, 360)])
        return np.interp(azimuth % 360, around, np.tile(self.elevations, 3)).clip(min=0)

    def sky_fraction(self, tilt: float, azimuth: float) -> float:
        """The fraction of a face's view of the sky that is left, each direction weighted by its cosine."""
        up, out = np.cos(np.radians(tilt)), np.sin(np.radians(tilt)) * np.cos(np.radians(_BEARINGS - azimuth))
        # Along each bearing the face sees the elevations e at which up sin(e) + out cos(e) is positive.
        grazing = np.arctan2(abs(out), abs(up))
        low = np.where(out < 0, grazing, 0.0)
        high = np.full_like(low, np.pi / 2) if up >= 0 else np.where(out > 0, grazing, low)

        def below(e: np.ndarray) -> float:
            return float(np.sum(up * np.sin(e) ** 2 / 2 + out * (e / 2 + np.sin(2 * e) / 4)))

        skyline = np.clip(np.radians(self.elevation(_BEARINGS)), low, high)
        whole = below(high) - below(low)
        return (below(high) - below(skyline)) / whole if whole > 1e-9 else 1.0

    def sunlit(self, track: np.ndarray) -> np.ndarray:
        """[look, knot]: on a `sun_track`, each look's fraction of its knot's daylight if the sun is clear."""
        skyline, elevation = self.elevation(track[0]), track[1]
        day = (elevation > 0).sum(0)
        fractions = (elevation > skyline) / day.clip(min=1)
        # With the sun up for less than one look, it is too low to clear anything but a level skyline.
        fractions[-1] += (day == 0) & (skyline[-1] == 0)
        return fractions

    def shading(self, track: np.ndarray) -> Callable[..., Shade]:
        """The function that gives the `Shade` of a face, with all that faces share worked out once.

        It takes the tilt, the azimuth, the whole degrees by which the face is turned from there, and how much
        of each of the `SKY`'s cells it sees past the body that turns with it, or None for all.
        """
        sunlit, level = self.sunlit(track), self.sky_fraction(0, 0)
        clear, (look, knot) = sunlit.sum(0), np.nonzero(sunlit)
        row, column = track[1, look, knot].clip(0, 89).astype(int), track[0, look, knot].astype(int)
        weights, areas = sunlit[look, knot], np.cos(np.radians(SKY[1])) * (SKY[1] > self.elevation(SKY[0]))

        def shade(tilt: float, azimuth: float, turns: np.ndarray, seen: np.ndarray | None) -> Shade:
            sky = np.array([[self.sky_fraction(tilt, azimuth + turn)] for turn in turns])
            if seen is None:
                return Shade(clear, sky, level)
            # [turn, cell]: the sky above the hills, as the body sees it.
            above = np.stack([np.roll(areas, -turn, 1).ravel() for turn in turns])

            def left(tilt: float) -> np.ndarray:
                cosines = irradiance.aoi_projection(tilt, azimuth, 90 - SKY[1], SKY[0]).clip(min=1e-12)
                part, whole = (above @ each.reshape(-1, 1) for each in (cosines * seen, cosines))
                return np.asarray(part / whole.clip(min=1e-300))

            beam = [
                np.bincount(knot, weights * seen[row, (column - turn) % 360], len(clear)) for turn in turns
            ]
            return Shade(np.array(beam), sky * left(tilt), level * left(0))

        return shade


@lru_cache(1)  # a body's boundaries share it
def sun_track(first: float, step: float, count: int, latitude: float, longitude: float) -> np.ndarray:
    """The sun's azimuth and elevation [2, look, knot], in the interval around each of `count` knots."""
    knots, each = first + step * np.arange(count), int(np.ceil(step / _SUN_STEP))
    shifts = ((np.arange(each) + 0.5) / each - 0.5) * step
    looks = (locate_sun(knots + shift, latitude, longitude) for shift in shifts)
    return np.stack([(sun.azimuth, 90 - sun.zenith) for sun in looks], 1)


def as_horizon(horizon: Any) -> Horizon:
    """A horizon from one elevation, pairs of azimuth and elevation, or the path of a table of those."""
    if isinstance(horizon, Horizon):
        return horizon
    if isinstance(horizon, str | os.PathLike):
        return read_horizon(horizon)
    try:
        points = np.asarray(horizon, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim == 0:
        points = np.array([[0.0, points]])
    if points.ndim != 2 or points.shape[1] != 2 or not points.size:
        raise InputError("horizon must be one elevation in degrees, a list of [azimuth, elevation], or a CSV")
    return _checked(points[:, 0], points[:, 1], "horizon")


def read_horizon(path: PathLike) -> Horizon:
    """Read a skyline.

    Args:
        path: A table with the columns azimuth and elevation in degrees, or with just two in that order.
    """
    table = read_table(path).without_notes()
    table = replace(table, rows=[[cell.rstrip("°º ") for cell in row] for row in table.rows])
    azimuth = table.find("azimuth", "horizon_azimuth", "azimuth_deg", "bearing", "az")
    elevation = table.find("elevation", "horizon_elevation", "elevation_deg", "horizon", "altitude", "el")
    if not (azimuth and elevation):
        if len(table.columns) != 2:
            raise InputError(f"{path}: needs azimuth and elevation, but has {', '.join(table.columns[:8])}")
        swapped = azimuth == table.columns[1] or elevation == table.columns[0]
        azimuth, elevation = table.columns[::-1] if swapped else table.columns
    return _checked(table.numbers(azimuth, unit="°"), table.numbers(elevation, unit="°"), path)


def _checked(azimuths: np.ndarray, elevations: np.ndarray, source: object) -> Horizon:
    for name, values, low, high, meaning in (
        ("azimuth", azimuths, 0, 360, "clockwise from north"),
        ("elevation", elevations, -90, 90, "above level"),
    ):
        if (wrong := values[~((values >= low) & (values <= high))]).size:
            raise InputError(f"{source}: {name} must be {low} to {high} degrees {meaning}, not {wrong[0]:g}")
    azimuths, elevations = np.unique([azimuths, elevations], axis=1)
    if (twice := azimuths[1:][np.diff(azimuths) == 0]).size:
        raise InputError(
            f"{source}: azimuth {twice[0]:g} has two elevations; for a cliff, part them by 0.1 degrees"
        )
    return Horizon(azimuths, elevations)
