"""Everything that is not equipment: sky, walls and ground, steelwork, pipes and conductors."""

from cmath import rect

import numpy as np

from thermojax.substation.scenes.canvas import Canvas, Rectangle
from thermojax.substation.scenes.surfaces import Weather


def draw_backdrop(
    rng: np.random.Generator, shape: tuple[int, int], up: complex, weather: Weather, *, walled: bool
) -> Canvas:
    """Sky over ground, and perhaps a wall before them; `walled` makes the wall certain."""
    rows, columns = shape
    y = (np.arange(rows, dtype=np.float32)[:, None] - rows / 2) / rows
    x = (np.arange(columns, dtype=np.float32) - columns / 2) / rows
    height, side = x * up.real + y * up.imag, y * up.real - x * up.imag
    patches = _patches(rng, shape)
    over = height - rng.uniform(-0.9, 0.1)
    reading = weather.sky * (0.55 + 0.35 * over) + patches * rng.uniform(0, 0.06 * -weather.sky)
    ground = rng.uniform(-3, 2) + weather.sun * rng.uniform(0, 2.5) + patches * rng.uniform(0.2, 1)
    skyline = over + rng.uniform(0, 0.04) * patches  # trees and distant roofs
    reading += np.clip(0.5 - skyline * (rows / 3), 0, 1) * (ground - reading)
    if walled or rng.random() < 0.45:
        wall = float(rng.choice((-1, 1))) * rng.uniform(1.5, 5) + 1 + patches * rng.uniform(0.1, 0.5)
        seams = np.maximum(np.cos(side * rng.uniform(30, 120)) - 0.8, 0) * rng.uniform(-4, 4)
        roof = rng.uniform(0.3 if walled else -0.1, 1) - height + side * rng.uniform(-0.4, 0.4)
        corner = rng.uniform(0.4 if walled else -0.2, 1.2) + side * float(rng.choice((-1, 1)))
        reading += np.clip(np.minimum(roof, corner) * rows, 0, 1) * (wall + seams - reading)
    return Canvas(reading)


def add_clutter(rng: np.random.Generator, canvas: Canvas, up: complex, weather: Weather) -> None:
    """Lattice towers and gantries, plain pipes and conductors, all behind the equipment."""
    (rows, columns), unit = canvas.shape, min(canvas.shape) / 256
    for count, thinnest, thickest, paint in ((3, 14, 44, _lattice), (4, 4, 18, _pipe), (5, 0.7, 2.5, _pipe)):
        for _ in range(rng.integers(count)):
            turn = rng.normal(0, 0.04) if thickest > 3 and rng.random() < 0.6 else rng.normal(np.pi / 2, 0.35)
            centre = complex(rng.uniform(0, columns), rng.uniform(0, rows))
            length, width = rng.uniform(0.8, 2.5) * columns, unit * rng.uniform(thinnest, thickest)
            paint(rng, canvas, Rectangle(centre, up * rect(1, turn), length, width), weather)


def add_conductor(
    rng: np.random.Generator, canvas: Canvas, through: complex, way: complex, weather: Weather, *, ends: bool
) -> None:
    """A conductor along `way` that passes through a point, or `ends` there."""
    reach, width = way * sum(canvas.shape), rng.uniform(1.2, 3.2) * min(canvas.shape) / 256
    _pipe(rng, canvas, Rectangle.between(through - reach * (not ends), through + reach, width), weather)


def _pipe(rng: np.random.Generator, canvas: Canvas, place: Rectangle, weather: Weather) -> None:
    rise, shine, radius = rng.uniform(-1, 3), rng.uniform(0, 0.25), place.width / 2
    canvas.paint(place, lambda _, v: (radius - np.abs(v), weather.reading(rise, v / (radius + 0.5), shine)))


def _lattice(rng: np.random.Generator, canvas: Canvas, place: Rectangle, weather: Weather) -> None:
    bar, bay = place.width * rng.uniform(0.025, 0.06), place.width * rng.uniform(0.7, 1.4)
    rise, half = rng.uniform(-2, 1.5) + 0.5 * weather.sun + 0.05 * weather.sky, place.width / 2 - bar

    def shade(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        out, bays = np.abs(across), along / bay
        braces = 0.7 * (bar - np.abs(out - 2 * half * np.abs(bays - np.rint(bays))))
        return np.maximum(braces, bar - np.abs(out - half)), rise + 0.3 * across / half

    canvas.paint(place, shade)


def _patches(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """A smooth random field of about unit spread: cloud, stains, uneven ground."""
    waves = np.arange(1, 13, dtype=np.float32)
    down, along = (
        np.cos(np.outer(np.linspace(0, 4, size), waves) + rng.uniform(0, 2 * np.pi, 12)).astype(np.float32)
        for size in shape
    )
    return (
        down
        @ (2 * rng.standard_normal((12, 12), np.float32) / np.hypot(waves, waves[:, None]) ** 1.3)
        @ along.T
    )
