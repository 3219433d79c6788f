"""Weather on a body, where each part of the surface has the sun and sky of its own orientation and view."""

from collections.abc import Callable, Iterable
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
_DARK = 1e-3  # W/m², which keeps a ratio of irradiances finite at night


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

    def on(self, normals: np.ndarray, views: "Views", revolved: bool = False) -> "OrientedWeather":
        """The condition on facets with these outward unit normals [facet, axis], and their points' views.

        Facets that are `revolved` about the vertical have the mean irradiance round their circumference.
        """
        angles = self._angles(normals)
        corners, weights = angles[None], np.ones((1, len(angles)))
        if len(np.unique(angles, axis=0)) > _MOST_ORIENTATIONS:
            cell, within = np.divmod(angles / _GRID, 1)
            offsets = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, None]
            corners = (_GRID * (cell + offsets)).clip(max=[180, 360])
            weights = np.where(offsets, within, 1 - within).prod(-1)
        shaded = self._angles(views.normals)
        distinct, row = np.unique(np.r_[corners.reshape(-1, 2), shaded], axis=0, return_inverse=True)
        series = [self.irradiance(*angle, revolved=revolved) for angle in distinct]
        if len(shaded):
            from thermojax.conduction.weather.sun import SKY  # pvlib is slow to import

            for angle, seen in zip(shaded, views.seen(SKY[0] - self.azimuth, SKY[1]), strict=True):
                series.append(self.irradiance(*angle, seen, revolved=revolved))
        sun, longwave = (SampledRows(self.temp_air.times, values) for values in np.stack(series, axis=1))
        own, bare = np.split(row.ravel(), [weights.size])
        # The last pair, of one row with itself, is for the points that nothing shades.
        pairs = np.c_[[len(distinct) + np.arange(len(shaded)), bare], [0, 0]]
        view = views.of_points.reshape(-1, len(normals)) % pairs.shape[1]
        return OrientedWeather(self.dark, sun, longwave, own.reshape(weights.shape), weights, pairs, view)


class OrientedWeather(Face):
    """`OpenAir` on given facets. Each takes a weighted sum of some rows of the irradiances."""

    face: WeatherFace
    sun: SampledRows
    longwave: SampledRows
    rows: Number
    weights: Number
    pairs: Number  # [2, view]: the rows of each view with the body's shadow, and without
    view: Number  # [point, facet]

    def irradiances(self, t: Number) -> list[Number]:
        """The sun and the long-wave irradiance [point, facet], in W/m².

        Facets that share a view may differ in orientation, so each keeps a fraction of its own irradiance. To
        subtract what the view loses could leave less than nothing.
        """
        found = []
        for rows in (self.sun(t), self.longwave(t)):
            shaded, bare = rows[self.pairs] + _DARK
            found.append((rows[self.rows] * self.weights).sum(0) * (shaded / bare)[self.view])
        return found

    def heat_flux(self, surface_temperature: Number, t: Number) -> Number:
        sun, longwave = self.irradiances(t)
        absorbed = self.face.absorptance * sun + self.face.emissivity * longwave
        return self.face.heat_flux(surface_temperature, t) + absorbed
