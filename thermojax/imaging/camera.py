"""The camera model for simulated frames: surface clutter, optical blur, and the sensor's offset and noise."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import ndimage, special

from thermojax.errors import InputError

Seed: TypeAlias = int | tuple[int, ...] | np.random.Generator


@dataclass(frozen=True)
class Camera:
    """A model of an infrared camera and of surface clutter, for simulated frames.

    Every effect is off by default.

    Attributes:
        blur: The standard deviation of the Gaussian point spread function, in pixels.
        noise: The standard deviation of each pixel's noise in K: the noise-equivalent temperature difference
            (NETD).
        bias: The largest offset of a whole frame in K. It is drawn uniformly between minus and plus this.
        gradient: The rise in K from one side of the frame to the other, in a random direction.
        texture: The standard deviation of the surface's texture, in K.
        stains: The largest contrast of a stain, a sharp-edged streak that reads too warm or too cool, in K.
        uneven_sun: The difference in K between the sunniest and the most shaded of a few broad patches.
        texture_size: The standard deviation of the Gaussian that smooths the texture, in m.
        stain_count: The number of stains.
    """

    blur: float = 0.0
    noise: float = 0.0
    bias: float = 0.0
    gradient: float = 0.0
    texture: float = 0.0
    stains: float = 0.0
    uneven_sun: float = 0.0
    texture_size: float = 0.03
    stain_count: int = 4

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 100:
                raise InputError(f"the camera's {name} must be between 0 and 100, not {value}")

    def replace(self, **changes: Any) -> Self:
        """A copy with these attributes changed."""
        return dataclasses.replace(self, **changes)

    def observe(
        self, temperature: np.ndarray, seed: Seed, pixel_size: float = 0.01, surface_seed: Seed | None = None
    ) -> np.ndarray:
        """The float32 frame in °C that the camera records of a surface.

        Args:
            temperature: The true surface temperature in °C, `[row, column]`.
            seed: For the random effects.
            pixel_size: A pixel's width on the surface, in m.
            surface_seed: Frames with the same one show the same texture, stains and patches of sun.
        """
        frame = np.array(temperature, np.float32)
        if frame.ndim != 2 or not frame.size:
            raise InputError(f"temperature must be a matrix, not of shape {frame.shape}")
        if not 0 < pixel_size < math.inf:
            raise InputError(f"pixel_size must be a positive length in m, not {pixel_size}")
        # Each effect has its own stream, so that turning one off leaves the others as they were.
        rng = np.random.default_rng(seed)
        noise, offsets = rng.spawn(2)
        texture, stains, sun = (rng if surface_seed is None else np.random.default_rng(surface_seed)).spawn(3)
        if self.texture:
            frame += self.texture * mottling(frame.shape, self.texture_size / pixel_size, texture)
        for _ in range(self.stain_count if self.stains else 0):
            frame += self.stains * _streak(frame.shape, stains)
        if self.uneven_sun:
            frame += self.uneven_sun * _unit_span(mottling(frame.shape, max(frame.shape) / 6, sun))
        frame = self.blurred(frame)
        frame += self.bias * offsets.uniform(-1, 1)
        if self.gradient:
            frame += self.gradient * _unit_span(_along(frame.shape, offsets.uniform(0, 2 * math.pi)))
        if self.noise:
            frame += self.noise * noise.standard_normal(frame.shape, np.float32)
        return frame

    def blurred(self, temperature: np.ndarray) -> np.ndarray:
        """A field convolved with the point spread function, with no other effect.

        Args:
            temperature: [row, column], in °C.
        """
        return ndimage.gaussian_filter(temperature, self.blur, mode="nearest") if self.blur else temperature


def generator(seed: int) -> np.random.Generator:
    """NumPy's random generator for a seed that a user gave."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}")
    return np.random.default_rng(seed)


def frame_shape(size: tuple[int, int], sides: tuple[int, int]) -> tuple[int, int]:
    """A simulated frame's (rows, columns), each within `sides`."""
    if np.shape(size) != (2,):
        raise InputError(f"size must be (rows, columns), not {size!r}")
    if min(size) < sides[0] or max(size) > min(sides[1], 3 * min(size)):
        raise InputError(
            f"size must be {sides[0]} to {sides[1]} pixels a side, neither over three times the other, "
            f"not {size[1]} wide and {size[0]} high"
        )
    return int(size[0]), int(size[1])


def pixel_size_at(distance: float, field_of_view: float, columns: int) -> float:
    """A pixel's width in m on a surface that faces the camera at `distance` m.

    `field_of_view` is the horizontal one in degrees, across `columns` pixels.
    """
    if not 0 < field_of_view < 180:
        raise InputError(f"the field of view must be between 0 and 180 degrees, not {field_of_view}")
    return 2 * distance * math.tan(math.radians(field_of_view) / 2) / columns


def mottling(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> np.ndarray:
    """White noise smoothed by a Gaussian of `size` pixels, with unit variance at every pixel."""

    def smoothing(count: int) -> np.ndarray:
        # Noise finer than the smoothing would leave no trace, so it is drawn only this far apart.
        knots = np.arange(-3 * size, count + 3 * size, max(size, 1.0))
        away = (np.arange(count)[:, None] - knots) / max(size, 0.2)
        weights = np.exp(-(away**2) / 2) * (abs(away) < 5)
        return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)

    down, across = map(smoothing, shape)
    return down @ rng.standard_normal((down.shape[1], across.shape[1]), np.float32) @ across.T


def _streak(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A stain like that of running water: it starts sharply, wanders down the frame and fades."""
    rows, columns = (np.arange(count, dtype=np.float32) for count in shape)
    top, length = rng.uniform(-0.1, 0.8) * shape[0], rng.uniform(0.1, 0.5) * shape[0]
    half_width = rng.uniform(0.005, 0.03) * shape[1]
    wander = mottling((shape[0], 1), shape[0] / 15, rng)
    middle = rng.uniform(0, shape[1]) + 0.4 * half_width * wander
    strength = special.expit(rows - top) * special.expit(8 * (top + length - rows) / length)
    size = float(rng.choice([-1, 1])) * rng.uniform(0.4, 1)
    return size * strength[:, None] * np.clip(half_width - abs(columns - middle) + 0.5, 0, 1)


def _along(shape: tuple[int, ...], angle: float) -> np.ndarray:
    rows, columns = (np.arange(count, dtype=np.float32) for count in shape)
    return rows[:, None] * math.sin(angle) + columns * math.cos(angle)


def _unit_span(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / (np.ptp(field) or 1.0)
