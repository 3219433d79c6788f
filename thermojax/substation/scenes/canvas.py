"""Oriented rectangles, and the frame they are painted into. A point is x + iy in pixels, y down."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

# (pixels along the axis, pixels across it), from the centre -> (pixels inside the outline, K over the air)
Shader = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
NO_PART = -1


@dataclass(frozen=True)
class Rectangle:
    centre: complex
    axis: complex  # of length 1, from the base to the top
    length: float
    width: float

    @classmethod
    def between(cls, start: complex, end: complex, width: float) -> "Rectangle":
        return cls((start + end) / 2, (end - start) / abs(end - start), abs(end - start), width)

    def at(self, share: float) -> complex:
        """The point of the centreline that lies `share` of the way from the base to the top."""
        return self.centre + self.axis * self.length * (share - 0.5)

    def corners(self) -> list[complex]:
        side = 0.5j * self.axis * self.width
        return [self.at(0) - side, self.at(1) - side, self.at(1) + side, self.at(0) + side]

    def moved(self, factor: complex, shift: complex) -> "Rectangle":
        """Turned and scaled about the origin by `factor`, then shifted."""
        scale = abs(factor)
        axis = self.axis * factor / scale
        return Rectangle(self.centre * factor + shift, axis, self.length * scale, self.width * scale)

    def clipped(self, shape: tuple[int, int]) -> "Rectangle | None":
        """The smallest rectangle with this axis around what lies in the frame; itself if all of it does."""
        whole = points = self.corners()
        for inward, offset in ((1, 0), (-1, shape[1]), (1j, 0), (-1j, shape[0])):
            depths = [(point / inward).real + offset for point in points]
            kept = []
            for i, (point, depth) in enumerate(zip(points, depths, strict=True)):
                if (depth >= 0) != (depths[i - 1] >= 0):
                    kept.append(point + (points[i - 1] - point) * depth / (depth - depths[i - 1]))
                if depth >= 0:
                    kept.append(point)
            points = kept
        if points == whole or not points:
            return self if points else None
        middle, extent = bounds([point / self.axis for point in points])
        return replace(self, centre=middle * self.axis, length=extent.real, width=extent.imag)


def bounds(points: list[complex]) -> tuple[complex, complex]:
    """The middle and the extent of the upright box around the points."""
    x, y = [point.real for point in points], [point.imag for point in points]
    low, high = complex(min(x), min(y)), complex(max(x), max(y))
    return (low + high) / 2, high - low


class Canvas:
    """What the camera would read, in K over the air, and which part shows at each pixel."""

    def __init__(self, backdrop: np.ndarray) -> None:
        self.reading = np.ascontiguousarray(backdrop, np.float32)
        self.owner = np.full(backdrop.shape, NO_PART, np.int16)
        self.shape: tuple[int, int] = backdrop.shape[0], backdrop.shape[1]

    def paint(self, place: Rectangle, shader: Shader, owner: int = NO_PART) -> None:
        """Lay a surface over what is there, with soft edges."""
        pixels, along, across = self._strip(place)
        if pixels.size:
            depth, reading = shader(along, across)
            cover = np.minimum(depth, place.length / 2 - np.abs(along)) + 0.5
            cover = np.minimum(np.maximum(cover, 0), 1)
            flat = self.reading.reshape(-1)
            behind = flat[pixels]
            flat[pixels] = behind + cover * (reading - behind)
            self.owner.reshape(-1)[pixels[cover > 0.5]] = owner

    def owners(self, points: np.ndarray) -> np.ndarray:
        """The part that shows at each point; none outside the frame."""
        rows, columns = np.floor(points.imag).astype(int), np.floor(points.real).astype(int)
        inside = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        return np.where(inside, self.owner[rows * inside, columns * inside], NO_PART)

    def _strip(self, place: Rectangle) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Only the pixels near the rectangle: the upright box around a slanted wire is the whole frame."""
        centre, axis = complex(place.centre), complex(place.axis)
        (rows, columns), strides, handed = self.shape, (1, self.shape[1]), 1
        if abs(axis.imag) > abs(axis.real):  # transpose, so as to step along the nearer direction
            centre, axis = 1j * centre.conjugate(), 1j * axis.conjugate()
            rows, columns, strides, handed = columns, rows, strides[::-1], -1
        reach = (place.length * abs(axis.real) + place.width * abs(axis.imag)) / 2 + 1
        half = int((place.width / 2 + 0.5) / abs(axis.real)) + 1
        first, last = max(int(centre.real - reach), 0), min(int(centre.real + reach) + 1, columns)
        x = np.arange(first, last)[:, None]
        dx = x + (0.5 - centre.real)
        y = np.floor(centre.imag + dx * (axis.imag / axis.real)).astype(int) + np.arange(-half, half + 1)
        inside = (y >= 0) & (y < rows)
        dx, dy = dx.astype(np.float32), y.astype(np.float32) + (0.5 - centre.imag)
        along, across = dx * axis.real + dy * axis.imag, dy * (handed * axis.real) - dx * (handed * axis.imag)
        return (x * strides[0] + y * strides[1])[inside], along[inside], across[inside]
