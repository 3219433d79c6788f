"""The radiometric model: what a camera counts when it looks at a surface through air and a window.

The functions run on NumPy, and on JAX if any argument is a JAX array. They do not import JAX.
"""

import sys
from typing import Any

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.imaging.thermogram import Calibration, Settings

# For files that give temperatures but no constants: Planck's law at 10 µm, and the atmosphere that
# FLIR's long-wave cameras assume. The scale r1 / r2 cancels.
LONG_WAVE = Calibration(1e6, 1.0, 1430.0, 1.0, 0.0, 0.006569, 0.01262, -0.002276, -0.00667, 1.9)


def counts_to_celsius(counts: Any, calibration: Calibration, settings: Settings) -> Any:
    """The surface temperature that gives `counts`, or NaN if none does."""
    xp = array_namespace(counts, *calibration, *settings)
    c = calibration
    with np.errstate(all="ignore"):
        gain, background = _path(xp, c, settings)
        radiance = (xp.asarray(counts, dtype=float) + c.o - background) / gain
        # The inner choices keep NaN out of the gradients of the other pixels.
        positive = radiance > 0
        exponential = c.r1 / (c.r2 * xp.where(positive, radiance, 1.0)) + c.f
        on_curve = positive & (exponential > 1)
        kelvin = c.b / xp.log(xp.where(on_curve, exponential, 2.0))
        return xp.where(on_curve, kelvin + ABSOLUTE_ZERO, xp.nan)


def celsius_to_counts(celsius: Any, calibration: Calibration, settings: Settings) -> Any:
    """The counts, not rounded, that a surface at `celsius` gives."""
    xp = array_namespace(celsius, *calibration, *settings)
    with np.errstate(all="ignore"):
        gain, background = _path(xp, calibration, settings)
        return gain * _radiance(xp, celsius, calibration) + background - calibration.o


def transmission(calibration: Calibration, settings: Settings) -> Any:
    """The fraction of radiation that crosses the air between surface and camera."""
    xp = array_namespace(*calibration, *settings)
    c, t = calibration, settings.air
    with np.errstate(all="ignore"):
        water = settings.humidity * xp.exp(1.5587 + t * (0.06939 + t * (-2.7816e-4 + t * 6.8455e-7)))
        length, vapour = _root(xp, settings.distance), _root(xp, water)
        first = xp.exp(-length * (c.alpha1 + c.beta1 * vapour))
        second = xp.exp(-length * (c.alpha2 + c.beta2 * vapour))
        return c.x * first + (1 - c.x) * second


def _path(xp: Any, calibration: Calibration, settings: Settings) -> tuple[Any, Any]:
    """The camera receives gain * (a black body's radiance) + background."""
    e, w, tau = settings.emissivity, settings.window_transmission, transmission(calibration, settings)
    reflected = tau * (1 - e) * _radiance(xp, settings.reflected, calibration)
    air = (1 - tau) * _radiance(xp, settings.air, calibration)
    window = (1 - w) * _radiance(xp, settings.window_temperature, calibration)
    return w * tau * e, w * (reflected + air) + window


def _radiance(xp: Any, celsius: Any, c: Calibration) -> Any:
    """A black body's counts, without the camera's offset."""
    # With the exponent negative, nothing overflows towards absolute zero.
    decay = xp.exp(-c.b / xp.maximum(xp.asarray(celsius, dtype=float) - ABSOLUTE_ZERO, 1.0))
    # A curve with f > 1 has a pole far above the camera's range, past which it would turn negative.
    return c.r1 / c.r2 * decay / xp.maximum(1 - c.f * decay, 1e-6)


def _root(xp: Any, value: Any) -> Any:
    """A square root whose slope at 0 is 0, since an infinite one turns other derivatives into NaN."""
    zero = value == 0
    return xp.where(zero, 0.0, xp.sqrt(xp.where(zero, 1.0, value)))


def array_namespace(*values: Any) -> Any:
    jax = sys.modules.get("jax")
    return jax.numpy if jax and any(isinstance(value, jax.Array) for value in values) else np
