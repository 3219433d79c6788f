"""Which radiometric settings are possible, and the notes that a user gets about doubtful ones."""

from collections.abc import Iterable

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.radiometry import transmission
from thermojax.imaging.thermogram import Calibration, Settings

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
_LIKELY = {
    "emissivity": (0.099, 1),
    "distance": (0, 2000),
    "reflected": (-70, 100),
    "air": (-60, 70),
    "window_temperature": (-60, 150),
    "window_transmission": (0.099, 1),
}
_DOUBT = "The file's {} setting,"
_OFF_CURVE = "pixels have no temperature: with these settings, their signal is off the calibration curve."


def check(source: object, settings: Settings, calibration: Calibration) -> None:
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


def doubts(settings: Settings) -> tuple[str, ...]:
    """A note for each of a file's own settings that is more likely a slip than a fact."""
    return tuple(
        f"{_DOUBT.format(name)} {getattr(settings, name):.4g}{getattr(_POSSIBLE, name)[2]}, is "
        "implausible. It was used as it stands; correct it if it is wrong."
        for name, (least, most) in _LIKELY.items()
        if not least <= getattr(settings, name) <= most
        and (name != "window_temperature" or settings.window_transmission < 1)
    )


def off_curve(lost: np.ndarray) -> tuple[str, ...]:
    return (f"{lost.sum():,} of {lost.size:,} {_OFF_CURVE}",) if lost.any() else ()


def still_true(notes: tuple[str, ...], replaced: Iterable[str]) -> tuple[str, ...]:
    """The notes that outlast a new conversion, in which the settings named were replaced everywhere."""
    doubted = tuple(map(_DOUBT.format, replaced))
    return tuple(note for note in notes if not (note.startswith(doubted) or note.endswith(_OFF_CURVE)))


def _extremes(value: float | np.ndarray) -> tuple[float, ...]:
    return (value.min(), value.max()) if isinstance(value, np.ndarray) and value.ndim else (float(value),)
