"""Where the sun is, and what it puts on a tilted face. Times are in seconds since 1970, UTC."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pvlib import atmosphere, clearsky, irradiance, solarposition

# Nearer the horizon, the direction of diffuse light is lost in the models' divisions by cos(zenith).
LOW_SUN_ZENITH = 85.0


class Sun(NamedTuple):
    """Angles in degrees, and in W/m² the beam above the atmosphere and a clear sky's global irradiance."""

    zenith: np.ndarray
    azimuth: np.ndarray
    day_of_year: np.ndarray
    dni_extra: np.ndarray
    clear_ghi: np.ndarray


class Shade(NamedTuple):
    """The shares that hills leave: of the beam at each time, and of the sky of a face and of the ground."""

    beam: np.ndarray
    sky: float
    level_sky: float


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


def on_tilted_face(
    sun: Sun,
    ghi: np.ndarray,
    dni: np.ndarray,
    dhi: np.ndarray,
    tilt: float,
    azimuth: float,
    albedo: float,
    shade: Shade | None = None,
) -> np.ndarray:
    """Beam, sky and ground-reflected sunshine on a face, in W/m².

    The sky is that of Perez et al. (1990), "Modeling daylight availability and irradiance components from
    direct and global irradiance".
    """
    sky = irradiance.isotropic(tilt, dhi)
    lit = (sun.zenith < LOW_SUN_ZENITH) & (dhi > 0)
    zenith = sun.zenith[lit]
    airmass = atmosphere.get_relative_airmass(zenith)
    perez = tilt, azimuth, dhi[lit], dni[lit], sun.dni_extra[lit], zenith, sun.azimuth[lit], airmass
    sky[lit] = irradiance.perez(*perez)
    beam = irradiance.beam_component(tilt, azimuth, sun.zenith, sun.azimuth, dni)
    if shade is None:
        return beam + sky + np.asarray(irradiance.get_ground_diffuse(tilt, ghi, albedo))

    # The bright sky around the sun sets with it.
    parts = irradiance.perez(*perez, return_components=True)
    halo = np.zeros_like(sky)
    halo[lit] = next(part for name, part in parts.items() if name.endswith("circumsolar"))
    halo = np.minimum(halo, sky)
    on_ground = shade.beam * (ghi - dhi).clip(min=0) + shade.level_sky * np.minimum(dhi, ghi)
    ground_view = 1 - shade.sky * (1 + np.cos(np.radians(tilt))) / 2
    return shade.beam * (beam + halo) + shade.sky * (sky - halo) + ground_view * albedo * on_ground
