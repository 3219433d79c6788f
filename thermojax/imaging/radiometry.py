"""The radiometric model: the signal of a camera that views a surface through air and a window.

The functions run on NumPy, and on JAX if any argument is a JAX array. They do not import JAX.
"""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.thermogram import Calibration, Settings

# For files that give temperatures but no constants: Planck's law at 10 µm, and the atmosphere that
# FLIR's long-wave cameras assume. The scale r1 / r2 cancels.
LONG_WAVE = Calibration(1e6, 1.0, 1430.0, 1.0, 0.0, 0.006569, 0.01262, -0.002276, -0.00667, 1.9)


def counts_to_celsius(counts: Any, calibration: Calibration, settings: Settings) -> Any:
    """The surface temperature in °C that gives a sensor signal, or NaN if none does.

    Args:
        counts: The raw signal, a number or an array. All arguments broadcast.
        calibration: The camera's constants.
        settings: The emissivity, distance and surroundings.

    References:
        FLIR's measurement equation, which docs/camera-files.md gives in full.
    """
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
    """The sensor signal in counts, not rounded, that a surface temperature gives.

    Args:
        celsius: The surface temperature in °C, a number or an array. All arguments broadcast.
        calibration: The camera's constants.
        settings: The emissivity, distance and surroundings.

    References:
        FLIR's measurement equation, which docs/camera-files.md gives in full.
    """
    xp = array_namespace(celsius, *calibration, *settings)
    with np.errstate(all="ignore"):
        gain, background = _path(xp, calibration, settings)
        return gain * _radiance(xp, celsius, calibration) + background - calibration.o


def transmission(calibration: Calibration, settings: Settings) -> Any:
    """The atmospheric transmittance between the surface and the camera, from 0 to 1."""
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
    """`jax.numpy` if any value is a JAX array, and otherwise `numpy`."""
    jax = sys.modules.get("jax")
    return jax.numpy if jax and any(isinstance(value, jax.Array) for value in values) else np


# Least, most and unit.
_POSSIBLE = Settings(
    emissivity=(0.001, 1, ""),
    distance=(0, 100_000, " m"),
    reflected=(ABSOLUTE_ZERO, 10_000, " °C"),
    air=(ABSOLUTE_ZERO, 1000, " °C"),
    humidity=(0, 1, ""),
    window_temperature=(ABSOLUTE_ZERO, 10_000, " °C"),
    window_transmission=(0.001, 1, ""),
)
_PLAUSIBLE = {
    "emissivity": (0.099, 1),
    "distance": (0, 2000),
    "reflected": (-70, 100),
    "air": (-60, 70),
    "window_temperature": (-60, 150),
    "window_transmission": (0.099, 1),
}
_IMPLAUSIBLE = "The file's {} setting,"
_OFF_CURVE = "pixels have no temperature: with these settings, their signal is off the calibration curve."


def check_settings(source: object, settings: Settings, calibration: Calibration) -> None:
    """Refuse settings that no scene can have."""
    for name, value, (least, most, unit) in zip(Settings._fields, settings, _POSSIBLE, strict=True):
        for extreme in _extremes(value):
            if not least <= extreme <= most:
                raise InputError(f"{source}: {name} is {extreme:g}, but must be {least} to {most}{unit}")
    if not all(0 < tau < 2 for tau in _extremes(transmission(calibration, settings))):
        raise InputError(
            f"{source}: the camera's model of the atmosphere does not hold for a distance of "
            f"{np.max(settings.distance):g} m through air at {np.max(settings.air):g} °C"
        )


def implausible_settings(settings: Settings) -> tuple[str, ...]:
    """A note for each of a file's own settings that is possible, but more likely a mistake."""
    return tuple(
        f"{_IMPLAUSIBLE.format(name)} {getattr(settings, name):.4g}{getattr(_POSSIBLE, name)[2]}, is "
        "implausible. It was used as it stands; correct it if it is wrong."
        for name, (least, most) in _PLAUSIBLE.items()
        if not least <= getattr(settings, name) <= most
        and (name != "window_temperature" or settings.window_transmission < 1)
    )


def within_range(temperature: np.ndarray, low: float, high: float) -> tuple[np.ndarray, tuple[str, ...]]:
    """Which pixels are within a camera's range in °C, and notes on the others."""
    valid = (temperature >= low) & (temperature <= high)
    if valid.all():
        return valid, ()
    causes = {
        f"above the camera's limit of {high:.0f} °C, and may be hotter than shown": temperature > high,
        f"below the camera's limit of {low:.0f} °C": temperature < low,
    }
    counts = {cause: np.count_nonzero(pixels) for cause, pixels in causes.items()}
    notes = tuple(f"{n:,} of {valid.size:,} pixels are {cause}." for cause, n in counts.items() if n)
    return valid, notes + off_curve_note(np.isnan(temperature))


def off_curve_note(lost: np.ndarray) -> tuple[str, ...]:
    """A note on the pixels whose signal no temperature can give, if there are any."""
    return (f"{lost.sum():,} of {lost.size:,} {_OFF_CURVE}",) if lost.any() else ()


def remaining_notes(notes: tuple[str, ...], replaced: Iterable[str]) -> tuple[str, ...]:
    """The notes that outlast a new conversion, in which the settings named were replaced everywhere."""
    outdated = tuple(map(_IMPLAUSIBLE.format, replaced))
    return tuple(note for note in notes if not (note.startswith(outdated) or note.endswith(_OFF_CURVE)))


def _extremes(value: float | np.ndarray) -> tuple[float, ...]:
    return (value.min(), value.max()) if isinstance(value, np.ndarray) and value.ndim else (float(value),)
