"""Doubt about the settings, carried into kelvin by the derivatives of the radiometric model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.correction import per_pixel, signal
from thermojax.imaging.radiometry import counts_to_celsius
from thermojax.imaging.thermogram import Calibration, Settings, Thermogram


def uncertainty(
    thermogram: Thermogram,
    *,
    emissivity: Any = 0.02,
    distance: Any = 0.5,
    reflected: Any = 2.0,
    air: Any = 2.0,
    humidity: Any = 0.1,
    window_temperature: Any = 2.0,
    window_transmission: Any = 0.0,
) -> np.ndarray:
    """Each pixel's standard uncertainty in K, given those of the settings in K, m or fractions of 1.

    The settings' errors are taken as independent and small. The camera's own accuracy is not included. Pixels
    that are not valid give NaN.
    """
    given = Settings(emissivity, distance, reflected, air, humidity, window_temperature, window_transmission)
    spreads = Settings(*(per_pixel(thermogram, name, value) for name, value in given._asdict().items()))
    for name, spread in spreads._asdict().items():
        if not np.all(np.isfinite(spread) & (spread >= 0)):
            raise InputError(f"{thermogram.name}: the uncertainty of {name} must be finite and not negative")
    counts, calibration, settings = signal(thermogram)
    # The model has the roots of these two. At a quarter of a step, a root's slope is that of the step from 0.
    settings = settings._replace(
        distance=np.maximum(settings.distance, spreads.distance / 4),
        humidity=np.maximum(settings.humidity, spreads.humidity / 4),
    )
    kelvin = _root_sum_square(counts, calibration, settings, spreads)
    return np.where(thermogram.valid, kelvin, np.nan).astype(np.float32)


@jax.jit
def _root_sum_square(
    counts: Any, calibration: Calibration, settings: Settings, spreads: Settings
) -> jax.Array:
    def temperature(steps: jax.Array) -> jax.Array:
        moved = (value + step * spread for value, step, spread in zip(settings, steps, spreads, strict=True))
        return counts_to_celsius(counts, calibration, Settings(*moved))

    return jnp.linalg.norm(jax.jacfwd(temperature)(jnp.zeros(len(settings))), axis=-1)
