"""Which radiometric settings are possible, and which are likely."""

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.radiometry import transmission
from thermojax.imaging.thermogram import Calibration, Settings

# Least, most and unit.
_POSSIBLE = Settings(
    emissivity=(0.001, 1, ""),
    distance=(0, 100_000, " m"),
    reflected=(-273.15, 3000, " °C"),
    air=(-273.15, 1000, " °C"),
    humidity=(0, 1, ""),
    window_temperature=(-273.15, 3000, " °C"),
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
        f"The file's {name} setting, {getattr(settings, name):.4g}{getattr(_POSSIBLE, name)[2]}, is "
        "implausible. It was used as it stands; correct it if it is wrong."
        for name, (least, most) in _LIKELY.items()
        if not least <= getattr(settings, name) <= most
        and (name != "window_temperature" or settings.window_transmission < 1)
    )


def _extremes(value: float | np.ndarray) -> tuple[float, ...]:
    return (value.min(), value.max()) if isinstance(value, np.ndarray) and value.ndim else (float(value),)
