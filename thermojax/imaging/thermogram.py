"""One frame of temperatures, and what is known of how it was taken."""

import dataclasses
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError

MAX_PIXELS = 64_000_000  # twenty times the largest sensors, which leaves room for stitched mosaics


class Settings(NamedTuple):
    """The scene as the radiometric model sees it, in °C, m and fractions. Any field may vary by pixel."""

    emissivity: Any = 1.0
    distance: Any = 0.0
    reflected: Any = 20.0
    air: Any = 20.0
    humidity: Any = 0.5
    window_temperature: Any = 20.0
    window_transmission: Any = 1.0


class Calibration(NamedTuple):
    """A camera's constants. A black body at T kelvin gives r1 / (r2 (exp(b/T) - f)) - o counts."""

    r1: float
    r2: float
    b: float
    f: float
    o: float
    # The atmosphere's transmission is a mix, x to 1 - x, of two bands.
    alpha1: float
    alpha2: float
    beta1: float
    beta2: float
    x: float
    # °C: a reading outside these is out of the camera's range.
    low: float = ABSOLUTE_ZERO
    high: float = np.inf


class Position(NamedTuple):
    """Degrees north and east, and metres above sea level."""

    latitude: float
    longitude: float
    altitude: float | None = None


@dataclass(frozen=True, eq=False)
class Thermogram:
    """One frame of temperatures, with what its file says about it.

    `temperature` is float32 °C, as an array [row, column] from the top left. `valid` is false where a pixel
    is not a measurement: out of the camera's range, where its value is kept, or unknown, where it is NaN. By
    default it marks the finite pixels.

    `settings` are those that `temperature` was computed with. `counts` and `calibration` are there if the
    file holds the sensor's signal. `notes` are things that the user should be told about this frame.
    """

    temperature: np.ndarray = field(repr=False)
    valid: np.ndarray = field(default=None, repr=False)  # type: ignore[arg-type]
    source: str = ""
    format: str = ""
    camera: str = ""
    time: datetime | None = None
    position: Position | None = None
    settings: Settings | None = None
    calibration: Calibration | None = field(default=None, repr=False)
    counts: np.ndarray | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    pixel_size: float | None = None  # m on the surface, where the file states it

    def __post_init__(self) -> None:
        temperature = np.asarray(self.temperature, np.float32)
        if temperature.ndim != 2 or not temperature.size:
            raise InputError(f"{self.name}: temperatures must be a matrix, not of shape {temperature.shape}")
        valid = np.isfinite(temperature)
        if self.valid is not None:
            if np.shape(self.valid) != valid.shape:
                raise InputError(f"{self.name}: valid must have the shape {valid.shape}")
            valid &= np.asarray(self.valid, bool)
        self.__dict__.update(temperature=temperature, valid=valid)

    @property
    def name(self) -> str:
        """What messages call this frame."""
        return self.source or "thermogram"

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.temperature.shape

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


def check_size(source: object, rows: int, columns: int) -> None:
    """Refuse the size that a header claims, before anything of that size is allocated."""
    if min(rows, columns) < 1 or rows * columns > MAX_PIXELS:
        raise InputError(f"{source}: claims {columns} x {rows} pixels; the limit is {MAX_PIXELS:,} in all")
