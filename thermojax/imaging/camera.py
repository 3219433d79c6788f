"""What stands between a surface's temperatures and a frame of them: marks on it, optics and the sensor."""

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
    """A model for simulated frames. Every effect is off by default, and in K unless another unit is given.

    - `blur`: the standard deviation of the optics' Gaussian spread, in pixels.
    - `noise`: the standard deviation of each pixel's own error (the NETD).
    - `bias`: one offset for the whole frame, drawn evenly between minus and plus this.
    - `gradient`: the rise from one side of the frame to the other, in a random direction.
    - `texture`: the standard deviation of the surface's mottling, smoothed over `texture_size` in m.
    - `stains`: the most that each of `stain_count` sharp-edged streaks reads too warm or too cool.
    - `uneven_sun`: the difference between the sunniest and the most shaded of a few broad patches.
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
        return dataclasses.replace(self, **changes)

    def observe(
        self, temperature: np.ndarray, seed: Seed, pixel_size: float = 0.01, surface_seed: Seed | None = None
    ) -> np.ndarray:
        """A float32 frame of `temperature[row, column]` in °C, whose pixels are `pixel_size` m wide.

        Frames with the same `surface_seed` show the same texture, stains and patches of sun.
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
            frame += self.texture * _mottling(frame.shape, self.texture_size / pixel_size, texture)
        for _ in range(self.stain_count if self.stains else 0):
            frame += self.stains * _streak(frame.shape, stains)
        if self.uneven_sun:
            frame += self.uneven_sun * _unit_span(_mottling(frame.shape, max(frame.shape) / 6, sun))
        frame = self.blurred(frame)
        frame += self.bias * offsets.uniform(-1, 1)
        if self.gradient:
            frame += self.gradient * _unit_span(_along(frame.shape, offsets.uniform(0, 2 * math.pi)))
        if self.noise:
            frame += self.noise * noise.standard_normal(frame.shape, np.float32)
        return frame

    def blurred(self, temperature: np.ndarray) -> np.ndarray:
        """The effect of the optics alone."""
        return ndimage.gaussian_filter(temperature, self.blur, mode="nearest") if self.blur else temperature


def generator(seed: int) -> np.random.Generator:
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
    """The m that a pixel covers on a surface seen square on, for a horizontal field of view in degrees."""
    if not 0 < field_of_view < 180:
        raise InputError(f"the field of view must be between 0 and 180 degrees, not {field_of_view}")
    return 2 * distance * math.tan(math.radians(field_of_view) / 2) / columns


def _mottling(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> np.ndarray:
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
    """A mark such as running water leaves: it starts sharply, wanders down the frame and fades."""
    rows, columns = (np.arange(count, dtype=np.float32) for count in shape)
    top, length = rng.uniform(-0.1, 0.8) * shape[0], rng.uniform(0.1, 0.5) * shape[0]
    half_width = rng.uniform(0.005, 0.03) * shape[1]
    wander = _mottling((shape[0], 1), shape[0] / 15, rng)
    middle = rng.uniform(0, shape[1]) + 0.4 * half_width * wander
    strength = special.expit(rows - top) * special.expit(8 * (top + length - rows) / length)
    size = float(rng.choice([-1, 1])) * rng.uniform(0.4, 1)
    return size * strength[:, None] * np.clip(half_width - abs(columns - middle) + 0.5, 0, 1)


def _along(shape: tuple[int, ...], angle: float) -> np.ndarray:
    rows, columns = (np.arange(count, dtype=np.float32) for count in shape)
    return rows[:, None] * math.sin(angle) + columns * math.cos(angle)


def _unit_span(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / (np.ptp(field) or 1.0)
