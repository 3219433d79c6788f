"""One frame of temperatures, and what is known of how it was taken."""

import dataclasses
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.maps import Georeference
from thermojax.quantities import magnitude
from thermojax.report import datasets

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

MAX_PIXELS = 64_000_000  # twenty times the largest sensors, which leaves room for stitched mosaics


class Settings(NamedTuple):
    """The object parameters of the radiometric model. Each is a number, or a matrix with a value per pixel.

    Attributes:
        emissivity: The surface's emissivity, above 0 and up to 1.
        distance: From the camera to the surface, in m.
        reflected: The reflected apparent temperature, in °C.
        air: The air temperature, in °C.
        humidity: The relative humidity, from 0 to 1.
        window_temperature: The temperature of an infrared window at the camera, in °C.
        window_transmission: That window's transmittance, above 0 and up to 1, which means no window.
    """

    emissivity: Any = 1.0
    distance: Any = 0.0
    reflected: Any = 20.0
    air: Any = 20.0
    humidity: Any = 0.5
    window_temperature: Any = 20.0
    window_transmission: Any = 1.0


class Calibration(NamedTuple):
    """A camera's calibration constants, in FLIR's notation.

    A black body at T kelvin gives r1 / (r2 (exp(b/T) - f)) - o counts. The atmosphere's transmittance is a
    weighted sum over two bands of exp(-√d (alpha + beta √h)), for a distance d in m and water vapour h in
    g/m³.

    Attributes:
        r1: Planck R1. The gain r1 / r2 is in counts.
        r2: Planck R2.
        b: Planck B, in K: the second radiation constant over the effective wavelength.
        f: Planck F, about 1.
        o: Planck O, the offset in counts.
        alpha1: The first band's attenuation by dry air, in 1/√m.
        alpha2: The second band's.
        beta1: The first band's attenuation by water vapour, in m/√g.
        beta2: The second band's.
        x: The first band's weight. The second has 1 - x.
        low: The lower limit of the camera's range, in °C.
        high: Its upper limit, in °C.
    """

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
    """Where a frame was taken.

    Attributes:
        latitude: Degrees north.
        longitude: Degrees east.
        altitude: Height above sea level in m, if known.
    """

    latitude: float
    longitude: float
    altitude: float | None = None


class Pose(NamedTuple):
    """How the camera was aimed, and its lens. What the file does not state is None.

    Attributes:
        yaw: The gimbal's heading, in degrees clockwise from north.
        pitch: Degrees above the horizon: -90 looks straight down.
        roll: Degrees clockwise about the line of sight, as seen from behind.
        height: Above the take-off point, in m.
        distance: To the surface at the frame's centre, by rangefinder, in m.
        focal_length: In pixels of this frame.
    """

    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    height: float | None = None
    distance: float | None = None
    focal_length: float | None = None

    @property
    def rotation(self) -> np.ndarray | None:
        """The matrix from the camera's (right, down, forward) to (east, north, up)."""
        if self.yaw is None or self.pitch is None:
            return None
        angles = np.radians([self.yaw, self.pitch, self.roll or 0])
        (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
        right, forward = np.array([cy, -sy, 0]), np.array([sy * cp, cy * cp, sp])
        down = np.cross(forward, right)
        return np.column_stack([cr * right + sr * down, cr * down - sr * right, forward])


@dataclass(frozen=True, eq=False)
class Thermogram:
    """One frame of temperatures, with its file's metadata.

    Attributes:
        temperature: float32 °C, `[row, column]` from the top left.
        valid: False where a pixel is not a measurement: out of the camera's range, where its value is kept,
            or unknown, where it is NaN. By default it marks the finite pixels.
        source: The file's path.
        format: The kind of file, such as "FLIR JPEG".
        camera: The camera's model.
        time: The camera's clock, with its UTC offset if that is stored.
        position: Where the frame was taken.
        settings: The emissivity and other parameters that `temperature` was computed with.
        calibration: The camera's constants, if the file holds the sensor's signal.
        counts: That signal, `[row, column]`.
        notes: Warnings about this frame, for the user.
        pixel_size: A pixel's true width on the surface in m, where the file states it. If pixels are not
            square, it is the side of a square of their area.
        pose: The gimbal's angles, the rangefinder's distance and the lens.
        georeference: Where an orthomosaic lies on the map.
        ripple: In a frame read from a picture, the rise in K that its damage alone could give each pixel.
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
    pixel_size: float | None = None
    pose: Pose | None = None
    georeference: Georeference | None = None
    ripple: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        temperature = np.asarray(magnitude(self.temperature, "temperature"), np.float32)
        if temperature.ndim != 2 or not temperature.size:
            raise InputError(f"{self.name}: temperatures must be a matrix, not of shape {temperature.shape}")
        valid = np.isfinite(temperature)
        if self.valid is not None:
            if np.shape(self.valid) != valid.shape:
                raise InputError(f"{self.name}: valid must have the shape {valid.shape}")
            valid &= np.asarray(self.valid, bool)
        ripple = self.ripple if np.shape(self.ripple) == valid.shape else None  # type: ignore[arg-type]
        self.__dict__.update(temperature=temperature, valid=valid, ripple=ripple)

    @property
    def name(self) -> str:
        """What messages call this frame."""
        return self.source or "thermogram"

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.temperature.shape

    def to_xarray(self) -> "xr.Dataset":
        """`temperature` and `valid` by `row` and `column`, with any `time`, and on a map `x` and `y`."""
        dims, axes = ("row", "column"), {"row": np.arange(self.shape[0]), "column": np.arange(self.shape[1])}
        about = {
            "source": self.source,
            "camera": self.camera,
            "pixel_size_m": self.pixel_size,
            "crs": self.georeference and self.georeference.crs,
        }
        variables = {"temperature": (dims, self.temperature), "valid": (dims, self.valid)}
        data = datasets.dataset(
            variables, axes, None, **{name: value for name, value in about.items() if value}
        )
        if self.georeference:
            x, y = self.georeference.coordinates(axes["column"], axes["row"][:, None])
            data = data.assign_coords(x=(dims, x), y=(dims, y))
        return (
            data.assign_coords(time=np.datetime64(self.time.replace(tzinfo=None), "ns"))
            if self.time
            else data
        )

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The frame in colour, with its scale.

        Args:
            ax: Where to draw. By default, in a new figure.
            **options: For xarray's plot.
        """
        return datasets.plot(self.to_xarray().temperature, ax, **options)

    def __repr__(self) -> str:
        facts = (
            self.source,
            self.camera,
            "{1} x {0}".format(*self.shape),
            datasets.span(self.temperature, "°C"),
        )
        return f"<Thermogram: {', '.join(filter(None, facts))}>"

    def replace(self, **changes: Any) -> Self:
        """A copy with these attributes changed."""
        return dataclasses.replace(self, **changes)


def check_size(source: object, rows: int, columns: int, limit: int = MAX_PIXELS) -> None:
    """Refuse the size that a header claims, before anything of that size is allocated."""
    if min(rows, columns) < 1 or rows * columns > limit:
        raise InputError(f"{source}: claims {columns} x {rows} pixels; the limit is {limit:,} in all")
