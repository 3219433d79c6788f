"""Outlines in a frame. A point is x + iy, in widths of a 4:3 frame of the same area."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
_CIRCLE = np.exp(2j * np.pi * np.arange(16) / 16) / 2


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


@dataclass(frozen=True)
class Grid:
    """The frame's pixels, or the plate's cells."""

    shape: tuple[int, int]

    @cached_property
    def scale(self) -> float:
        """Pixels in a unit of length."""
        return float(np.sqrt(self.shape[0] * self.shape[1] * 4 / 3))

    @cached_property
    def points(self) -> np.ndarray:
        y, x = ((np.arange(count, dtype=np.float32) + 0.5) / self.scale for count in self.shape)
        return x + 1j * y[:, None]

    def point(self, across: float, down: float) -> complex:
        """The point at these shares of the width and the height."""
        return complex(across * self.shape[1], down * self.shape[0]) / self.scale

    def index(self, point: complex) -> tuple[int, int]:
        row, column = int(point.imag * self.scale), int(point.real * self.scale)
        return min(max(row, 0), self.shape[0] - 1), min(max(column, 0), self.shape[1] - 1)

    def painted(self, ground: float | np.ndarray, shapes: list[tuple[np.ndarray, float]]) -> np.ndarray:
        """`ground` with each outline filled with its value, later ones on top."""
        image = Image.fromarray(np.full(self.shape, ground, np.float32)).copy()
        pen = ImageDraw.Draw(image)
        for outline, value in shapes:
            pen.polygon((outline * self.scale).view(float).tolist(), fill=float(value))
        return np.array(image)

    def enlarged(self, coarse: np.ndarray) -> np.ndarray:
        image = Image.fromarray(coarse.astype(np.float32))
        return np.array(image.resize(self.shape[::-1], Image.Resampling.BICUBIC))


@dataclass(frozen=True)
class View:
    """How the board is turned and tilted before the camera."""

    turn: complex
    tilt: complex

    def outline(self, centre: complex, width: float, height: float, *, oval: bool = False) -> np.ndarray:
        unit = _CIRCLE if oval else _SQUARE
        flat = (unit.real * width + 1j * unit.imag * height) * self.turn
        lean = centre - (0.5 + 0.375j)
        depth = np.maximum(1 + (flat * self.tilt.conjugate()).real, 0.5)
        return centre + (flat + lean) / depth - lean
