"""Apparent temperature of boards, electrical equipment and buildings, in arbitrary units."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import fft

from thermojax.imaging.resampling import resized

Size = tuple[int, int]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def texture(rng: Generator, size: Size) -> np.ndarray:
    """Noise of about unit spread, stronger at large scales."""
    total, fall = np.zeros(size, np.float32), rng.uniform(0.4, 1)
    for cells in (3, 8, 22, 60):
        noise = rng.standard_normal((cells, round(cells * log_uniform(rng, 0.6, 2.5))))
        total += (3 / cells) ** fall * resized(noise.astype(np.float32), size, Image.Resampling.BICUBIC)
    return total


def diffused(source: np.ndarray, length: float) -> np.ndarray:
    """The steady rise of a cooled plate with insulated edges: T - length² ∇²T = source, length in pixels."""
    rows, columns = (2 - 2 * np.cos(np.pi * np.arange(n, dtype=np.float32) / n) for n in source.shape)
    return fft.idctn(fft.dctn(source) / (1 + np.float32(length**2) * (rows[:, None] + columns)))


class Sketch:
    """Shapes painted over each other into layers. Lengths are shares of the frame, which is seen askew."""

    def __init__(self, rng: Generator, size: Size, layers: int) -> None:
        self._images = [Image.new("F", size[::-1]) for _ in range(layers)]
        self._pens = [ImageDraw.Draw(image) for image in self._images]
        angle = rng.normal(0, rng.choice([0.03, 0.15, 0.8]))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        self._view = (turn + rng.normal(0, 0.05, (2, 2))) * np.mean(size)
        self._middle, self._tilt = np.array(size[::-1]) / 2, rng.normal(0, 0.2, 2)

    def shape(self, x: float, y: float, width: float, height: float, *values: float, sides: int = 4) -> None:
        """A rectangle, or a polygon within an ellipse, with one value for each layer."""
        angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
        outline = np.c_[np.cos(angles), np.sin(angles)] * (0.707 if sides == 4 else 0.5)
        points = outline * (width, height) + (x - 0.5, y - 0.5)
        points = points / np.maximum(1 + points @ self._tilt, 0.3)[:, None] @ self._view + self._middle
        for pen, value in zip(self._pens, values, strict=True):
            pen.polygon(points.ravel().tolist(), float(value))

    def layers(self) -> list[np.ndarray]:
        return [np.asarray(image) for image in self._images]


def board(rng: Generator, size: Size) -> np.ndarray:
    """Parts that heat a plate and stand above its temperature, with bare metal that mirrors the room."""
    sketch, zoom = Sketch(rng, size, 3), log_uniform(rng, 0.6, 2.5)
    if rng.random() < 0.5:  # the bench shows around the board
        sketch.shape(0.5, 0.5, 3, 3, 0, 0, rng.uniform(0.5, 1))
        sketch.shape(*rng.uniform(0.3, 0.7, 2), *rng.uniform(0.6, 1.3, 2), 0, 0, 0)
    for _ in range(int(rng.integers(20, 90) / zoom)):
        (x, y), width = rng.uniform(-0.1, 1.1, 2), zoom * log_uniform(rng, 0.015, 0.14)
        height, kind = width * log_uniform(rng, 0.5, 2), rng.random()
        if kind < 0.3:
            heat = log_uniform(rng, 0.1, 1)
            sketch.shape(x, y, width, height, heat, heat * rng.random(), 0, sides=rng.choice([4, 4, 16]))
        elif kind < 0.65:
            sketch.shape(x, y, width, height, 0, 0, rng.uniform(0, 0.8), sides=rng.choice([4, 16]))
        elif kind < 0.8:  # a track or a lead
            sketch.shape(x, y, *rng.permutation([4 * width, width / 6]), 0, rng.uniform(0, 0.15), kind - 0.6)
        else:  # pins or fins
            step, shine = rng.permutation([width / 2, 0]), rng.uniform(0.1, 0.7)
            for i in range(rng.integers(2, 9)):
                sketch.shape(*((x, y) + i * step), *np.where(step, width / 4, height), 0, 0, shine)
    power, own, mirror = sketch.layers()
    plate = diffused(power, min(size) * log_uniform(rng, 0.03, 0.3))
    rise = plate / (plate.max() + 1e-6) + diffused(own, min(size) * log_uniform(rng, 0.002, 0.02))
    return (rise + rng.uniform(0.03, 0.3)) * (1 - mirror)


def equipment(rng: Generator, size: Size) -> np.ndarray:
    """Tanks, radiators, bushings, wires and hot joints before a cold sky."""
    sketch = Sketch(rng, size, 3)
    sketch.shape(0.5, rng.uniform(1.1, 1.6), 3, 1.4, rng.uniform(0.1, 0.4), 0, 1)
    for _ in range(rng.integers(3, 12)):
        sketch.shape(*rng.random(2), *rng.permutation([1.2, log_uniform(rng, 0.004, 0.04)]), 0.25, 0, 1)
    for _ in range(rng.integers(2, 9)):
        (x, y), (width, height), warmth = rng.random(2), rng.uniform(0.1, 0.5, 2), rng.uniform(0.3, 0.9)
        sketch.shape(x, y, width, height, warmth, 0, 1, sides=rng.choice([4, 4, 5, 20]))
        fins = rng.integers(0, 12)
        for place in np.linspace(-0.4, 0.4, fins):
            sketch.shape(x + place * width, y, 0.4 * width / fins, height, warmth * rng.uniform(0.7, 1), 0, 1)
        for place in rng.uniform(-0.5, 0.5, rng.integers(0, 4)):
            top = x + place * width, y - height / 2
            for shed in range(5):
                sketch.shape(top[0], top[1] - 0.025 * shed, 0.04, 0.03, 0.6 * warmth, 0, 1, sides=8)
            sketch.shape(*top, *rng.uniform(0.01, 0.05, 2), warmth, rng.exponential(0.5), 1, sides=8)
    surfaces, power, solid = sketch.layers()
    up = np.linspace(0.5, -0.5, size[0], dtype=np.float32)[:, None]
    body = surfaces * (1 + rng.uniform(0, 1) * up + 0.1 * texture(rng, size))
    joints = diffused(power, min(size) * log_uniform(rng, 0.005, 0.04))
    return diffused(body, rng.uniform(0.2, 2)) + solid * joints - (1 - solid) * rng.uniform(0, 0.3) * up


def building(rng: Generator, size: Size) -> np.ndarray:
    """A wall with studs, rows of windows and leaks."""
    sketch, pitch = Sketch(rng, size, 2), log_uniform(rng, 0.12, 0.5)
    for x in np.arange(-0.2, 1.2, pitch * rng.uniform(0.4, 1)):
        sketch.shape(x, 0.5, pitch / 10, 1.6, 0, 0.4)
    pane, glass = pitch * rng.uniform(0.3, 0.8, 2), rng.uniform(-0.3, 0.6)
    for x in np.arange(-rng.random() * pitch, 1.2, pitch):
        for y in np.arange(-rng.random() * pitch, 1.2, 1.3 * pitch):
            sketch.shape(x, y, *pane, glass + 0.2, rng.exponential(0.2))
            sketch.shape(x, y, *0.8 * pane, glass + rng.normal(0, 0.1), 0)
    for _ in range(rng.integers(0, 6)):
        sketch.shape(*rng.random(2), *rng.uniform(0.02, 0.3, 2), 0, rng.normal(0.5, 1), sides=7)
    if rng.random() < 0.5:
        sketch.shape(rng.random(), -0.3, 3, rng.uniform(0.8, 1.3), -rng.uniform(0.3, 1.5), 0)
    surface, leaks = sketch.layers()
    return surface + diffused(leaks, min(size) * log_uniform(rng, 0.01, 0.08))


def heated_plate(rng: Generator, size: Size) -> np.ndarray:
    """A few broad, smooth sources, as on a test bench."""
    sketch = Sketch(rng, size, 1)
    for _ in range(rng.integers(1, 6)):
        sketch.shape(*rng.uniform(0.1, 0.9, 2), *rng.uniform(0.05, 0.3, 2), rng.uniform(0.3, 1), sides=16)
    length = min(size) * log_uniform(rng, 0.015, 0.15)
    return diffused(diffused(sketch.layers()[0], length), length / 2)


def surface(rng: Generator, size: Size) -> np.ndarray:
    """One scene of any kind, from 0 at its coldest to 1 at its hottest."""
    kinds = (board, equipment, building, heated_plate)
    field = kinds[rng.choice(len(kinds), p=[0.45, 0.3, 0.15, 0.1])](rng, size)
    field = field + (np.ptp(field) + 1e-3) * log_uniform(rng, 0.002, 0.04) * texture(rng, size)
    return ((field - field.min()) / np.ptp(field)).astype(np.float32)
