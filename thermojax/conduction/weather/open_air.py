"""Weather on a body, where each part of the surface has the sun and sky of its own orientation and view."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.faces import Face
from thermojax.conduction.forcing import Sampled
from thermojax.conduction.piecewise import interpolate
from thermojax.conduction.pytree import Number, ValueRule, static
from thermojax.conduction.weather.face import Convection, WeatherFace
from thermojax.errors import InputError

if TYPE_CHECKING:
    from thermojax.conduction.geometry.shadows import Views

_MOST_ORIENTATIONS = 100  # of a curved surface's more, the irradiances are interpolated on a grid
_GRID = 7.5  # degrees


class SampledRows(Sampled):
    """Several series at the same times. `values` is [row, time], and the value at one time a vector."""

    def _limit(self, t: Number, side: Any) -> Number:
        knots = self.instants if jnp.iscomplexobj(t) else self.times
        return jax.vmap(lambda row: interpolate(knots, row, jnp.asarray(t), side), out_axes=-1)(self.values)


class OpenAir(Face):
    """A body's surface in the weather. `weather_face` makes one when it is given no tilt.

    Args:
        temp_air: In °C.
        wind_speed: At the surface, in m/s.
        absorptance: For sunshine, 0 to 1.
        emissivity: 0 to 1.
        convection: The heat transfer coefficient h as a function of the wind.
        azimuth: Of the +x axis, in degrees clockwise from north.
        irradiance: From a tilt, an azimuth and the sky that is seen to the sun and the long-wave irradiance.
    """

    temp_air: Sampled
    wind_speed: Sampled
    absorptance: Number
    emissivity: Number
    convection: Convection
    azimuth: float = static()
    irradiance: Callable[..., tuple[np.ndarray, ...]] = static()

    def converted(self) -> dict[str, Any]:
        return self.floats("absorptance", "emissivity")

    def rules(self) -> Iterable[ValueRule]:
        return self.dark.rules()

    @property
    def dark(self) -> WeatherFace:
        """With no sun and no long-wave irradiance."""
        return WeatherFace(
            self.temp_air, self.wind_speed, 0.0, 0.0, self.absorptance, self.emissivity, self.convection
        )

    def heat_flux(self, surface_temperature: Number, t: Number) -> Number:
        raise InputError("the weather on a slab's face needs a tilt")

    def _angles(self, normals: np.ndarray) -> np.ndarray:
        """[normal, 2]: the tilts and azimuths."""
        across = normals[:, 1] if normals.shape[1] == 3 else 0.0
        tilt = np.degrees(
            np.arccos((normals[:, -1] / np.linalg.norm(normals, axis=1).clip(1e-9)).clip(-1, 1))
        )
        turn = np.where(tilt % 180 > 0, np.degrees(np.arctan2(across, normals[:, 0])), 0)
        return np.c_[tilt, (self.azimuth - turn) % 360].round(3)

    def on(self, normals: np.ndarray, views: "Views") -> "OrientedWeather":
        """The condition on facets with these outward unit normals [facet, axis], and their points' views."""
        angles = self._angles(normals)
        corners, weights = angles[None], np.ones((1, len(angles)))
        if len(np.unique(angles, axis=0)) > _MOST_ORIENTATIONS:
            cell, within = np.divmod(angles / _GRID, 1)
            offsets = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, None]
            corners = (_GRID * (cell + offsets)).clip(max=[180, 360])
            weights = np.where(offsets, within, 1 - within).prod(-1)
        distinct, row = np.unique(corners.reshape(-1, 2), axis=0, return_inverse=True)
        in_the_open = cache(self.irradiance)
        series = [in_the_open(*angle) for angle in distinct]
        # A shaded point adds what its view changes, and any other a row of zeros.
        series.append(tuple(np.zeros_like(series[0])))
        if len(views.hidden):
            from thermojax.conduction.weather.sun import SKY  # pvlib is slow to import

            skies = views.seen(SKY[0] - self.azimuth, SKY[1])
            for angle, seen in zip(self._angles(views.normals), skies, strict=True):
                series.append(tuple(np.subtract(self.irradiance(*angle, seen), in_the_open(*angle))))
        sun, longwave = (SampledRows(self.temp_air.times, values) for values in np.stack(series, axis=1))
        shaded = len(distinct) + 1 + views.of_points.reshape(-1, len(normals))
        return OrientedWeather(self.dark, sun, longwave, row.reshape(weights.shape), weights, shaded)


class OrientedWeather(Face):
    """`OpenAir` on given facets. Each takes a weighted sum of some rows of the irradiances."""

    face: WeatherFace
    sun: SampledRows
    longwave: SampledRows
    rows: Number
    weights: Number
    shaded: Number  # [point, facet]: the row that the body's shadow adds

    def heat_flux(self, surface_temperature: Number, t: Number) -> Number:
        absorbed = self.face.absorptance * self.sun(t) + self.face.emissivity * self.longwave(t)
        own = (absorbed[self.rows] * self.weights).sum(0) + absorbed[self.shaded]
        return self.face.heat_flux(surface_temperature, t) + own
