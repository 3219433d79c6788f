"""The apparent temperatures of equipment and its surroundings, painted into a frame."""

from cmath import rect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thermojax.substation.simulate.equipment import (
    BELLOWS,
    BUSHING,
    CHAMBER,
    COUPLER,
    FLANGE,
    FRACTIONS,
    RING,
    TANK,
    OrientedRectangle,
    Piece,
)

# (pixels along the axis, pixels across it), from the centre -> (pixels inside the outline, K over the air)
Shader = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
NO_PART = -1


class Canvas:
    """The apparent temperature in K over the air, and which part is visible, at each pixel."""

    def __init__(self, backdrop: np.ndarray) -> None:
        self.reading = np.ascontiguousarray(backdrop, np.float32)
        self.owner = np.full(backdrop.shape, NO_PART, np.int16)
        self.shape: tuple[int, int] = backdrop.shape[0], backdrop.shape[1]

    def paint(self, place: OrientedRectangle, shader: Shader, owner: int = NO_PART) -> None:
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

    def _strip(self, place: OrientedRectangle) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Only the pixels near the rectangle: the upright box around a slanted wire is the whole frame."""
        centre, axis = complex(place.centre), complex(place.axis)
        (rows, columns), strides, handed = self.shape, (1, self.shape[1]), 1
        if abs(axis.imag) > abs(axis.real):  # transpose, so as to step along the nearer axis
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


@dataclass(frozen=True)
class SceneWeather:
    air_c: float
    sky: float  # K over the air, so negative
    sun: float  # K that a surface facing it gains; 0 at night and under cloud
    bearing: float  # of the sun around an upright piece, in radians from the camera

    def reading(self, rise: np.ndarray | float, side: np.ndarray, reflectance: float) -> np.ndarray:
        """The apparent temperature in K over the air of a cylinder at `side`, from -1 to 1 between its limbs.

        The camera is set to porcelain's emissivity. `reflectance` is the fraction by which the surface's is
        lower. It grows at grazing angles, and what is reflected is sky and ground.
        """
        square = np.minimum(side * side, 1)
        facing = np.sqrt(1 - square) * float(np.cos(self.bearing)) + side * float(np.sin(self.bearing))
        surface = rise + self.sun * np.clip(facing, 0, 1)
        reflected = reflectance + 0.16 * (1 - reflectance) * square * square * square
        return surface + reflected * (0.4 * self.sky - 1 - surface)


@dataclass(frozen=True)
class EquipmentDesign:
    """What the phases of one piece of equipment have in common."""

    pitch: float  # of the sheds, in diameters
    overhang: float  # of the sheds, as a fraction of the radius
    ripple: float  # K between the roots of the sheds and their cooler rims
    taper: float
    reflectance: float  # of the metal
    tube: float  # a grading ring's radius, as a fraction of its width
    bow: float = 0.12  # how far a shed's rim curves along the axis, in radii: more from a steeper view
    skew: float = 0.0  # 0 for rounded sheds; towards 1, each is a cone with a flat underside
    alternation: float = 0.0  # the fraction by which every other shed is smaller


def draw_weather(rng: np.random.Generator) -> SceneWeather:
    sky = -rng.uniform(15, 40) if rng.random() < 0.6 else -rng.uniform(3, 12)
    sun = rng.uniform(0.5, 3.5) * (sky < -12 and rng.random() < 0.6)
    return SceneWeather(rng.uniform(-15, 40), sky, sun, float(rng.choice((-1, 1)) * rng.uniform(0.7, 1.9)))


def draw_design(rng: np.random.Generator) -> EquipmentDesign:
    taper = rng.uniform(0, 0.25) * (rng.random() < 0.4)
    pitch, overhang, ripple = rng.uniform((0.2, 0.12, 0.3), (0.34, 0.34, 1.0)).tolist()
    return EquipmentDesign(pitch, overhang, ripple, taper, rng.uniform(0.1, 0.4), rng.uniform(0.04, 0.065))


def shader(piece: Piece, rise: np.ndarray, design: EquipmentDesign, weather: SceneWeather) -> Shader:
    """How to paint a piece whose rise over the air is `rise` at `FRACTIONS`."""
    length, radius = float(piece.place.length), float(piece.place.width) / 2

    def revolved(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outline, texture, reflectance = _revolved(
            piece.name, along / length, across / radius, length / radius, design
        )
        edge = outline * radius
        own = np.interp(along / length + 0.5, FRACTIONS, rise).astype(np.float32) + texture
        return edge - np.abs(across), weather.reading(own, across / edge, reflectance)

    def ring(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tube = 2 * radius * design.tube
        a, b = length / 2 - tube, radius - tube
        size = np.hypot(along / a, across / b) + 1e-6
        off = (size - 1) * size / (np.hypot(along / a**2, across / b**2) + 1e-9)  # from the ellipse, in px
        behind = (along < 0) & (np.abs(across) < 0.36 * radius)  # the far side passes behind the bushing
        spokes = np.where((size < 1) & (np.abs(across) > 0.36 * radius), 0.3 * tube - np.abs(along), -1)
        depth = np.where(behind, -1, np.maximum(tube - np.abs(off), spokes))
        return depth, weather.reading(
            float(rise[0]) - 0.8, np.clip(off / tube, -1, 1) * 0.8, design.reflectance
        )

    return ring if piece.name == RING else revolved


def _revolved(
    name: str, x: np.ndarray, y: np.ndarray, slender: float, design: EquipmentDesign
) -> tuple[np.ndarray | float, np.ndarray | float, float]:
    """A solid of revolution's relative radius, texture in K and reflectance, at x in ±1/2 and y in ±1."""
    if name in (BUSHING, CHAMBER):
        pitch = design.pitch * (2 if name == BUSHING else 1.4)
        turn = (2 * np.pi / pitch) * (x * slender + design.bow * y * y)
        rim = np.cos(turn + design.skew * np.cos(turn))
        rim -= design.alternation * (1 + rim) * (np.cos(turn / 2) < 0)
        body = (
            1 - design.taper * np.clip(x + 0.5, 0, 1) if name == BUSHING else 1 - np.minimum(1.3 * x * x, 0.4)
        )
        overhang = design.overhang * (1 if name == BUSHING else 0.5)
        return body * (1 - overhang * (1 - rim) / 2), -design.ripple / 2 * rim, 0.0
    if name == BELLOWS:  # bare steel, whose grooves trap radiation and so read nearer the truth
        fold = np.cos(2 * np.pi * 4 * x)
        cap = np.clip(5 * x - 1.8, 0, 1)
        return (0.92 - 0.08 * fold) * (1 - 0.4 * cap * cap), 0.9 * fold - 0.6, design.reflectance + 0.15
    if name == FLANGE:  # a plate, and a row of bolts on its collar
        plate = np.clip(0.5 - 8 * x, 0, 1)
        bolts = (1 - plate) * np.maximum(np.cos(3.2 * np.pi * y), 0)
        return 0.84 + 0.16 * plate, -1.3 * bolts, 0.6 * design.reflectance
    if name == COUPLER:  # two collars that meet in a bolted rim
        rim = np.clip(2 - 9 * np.abs(x), 0, 1)
        return 0.74 + 0.26 * rim, 0.5 - 1.5 * rim, design.reflectance
    if name == TANK:
        return 1 - 0.25 * np.clip(6 * np.abs(x) - 2, 0, 1) ** 2, 0.0, 0.3 * design.reflectance
    return 1.0, 0.0, 0.4 * design.reflectance


def draw_backdrop(
    rng: np.random.Generator, shape: tuple[int, int], up: complex, weather: SceneWeather, *, walled: bool
) -> Canvas:
    """Sky over ground, and perhaps a wall before them; `walled` makes the wall certain."""
    rows, columns = shape
    y = (np.arange(rows, dtype=np.float32)[:, None] - rows / 2) / rows
    x = (np.arange(columns, dtype=np.float32) - columns / 2) / rows
    height, side = x * up.real + y * up.imag, y * up.real - x * up.imag
    patches = patchy(rng, shape)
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


def add_clutter(rng: np.random.Generator, canvas: Canvas, up: complex, weather: SceneWeather) -> None:
    """Lattice towers and gantries, plain pipes and conductors, all behind the equipment."""
    (rows, columns), unit = canvas.shape, min(canvas.shape) / 256
    for count, thinnest, thickest, paint in (
        (3, 14, 44, paint_lattice),
        (4, 4, 18, paint_pipe),
        (5, 0.7, 2.5, paint_pipe),
    ):
        for _ in range(rng.integers(count)):
            turn = rng.normal(0, 0.04) if thickest > 3 and rng.random() < 0.6 else rng.normal(np.pi / 2, 0.35)
            centre = complex(rng.uniform(0, columns), rng.uniform(0, rows))
            length, width = rng.uniform(0.8, 2.5) * columns, unit * rng.uniform(thinnest, thickest)
            paint(rng, canvas, OrientedRectangle(centre, up * rect(1, turn), length, width), weather)


def add_conductor(
    rng: np.random.Generator,
    canvas: Canvas,
    through: complex,
    direction: complex,
    weather: SceneWeather,
    *,
    ends: bool,
) -> None:
    """A conductor along `direction` that passes through a point, or `ends` there."""
    reach, width = direction * sum(canvas.shape), rng.uniform(1.2, 3.2) * min(canvas.shape) / 256
    paint_pipe(
        rng, canvas, OrientedRectangle.between(through - reach * (not ends), through + reach, width), weather
    )


def paint_pipe(
    rng: np.random.Generator, canvas: Canvas, place: OrientedRectangle, weather: SceneWeather
) -> None:
    rise, reflectance, radius = rng.uniform(-1, 3), rng.uniform(0, 0.25), place.width / 2
    canvas.paint(
        place, lambda _, v: (radius - np.abs(v), weather.reading(rise, v / (radius + 0.5), reflectance))
    )


def paint_lattice(
    rng: np.random.Generator, canvas: Canvas, place: OrientedRectangle, weather: SceneWeather
) -> None:
    bar, bay = place.width * rng.uniform(0.025, 0.06), place.width * rng.uniform(0.7, 1.4)
    rise, half = rng.uniform(-2, 1.5) + 0.5 * weather.sun + 0.05 * weather.sky, place.width / 2 - bar

    def shade(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        out, bays = np.abs(across), along / bay
        braces = 0.7 * (bar - np.abs(out - 2 * half * np.abs(bays - np.rint(bays))))
        return np.maximum(braces, bar - np.abs(out - half)), rise + 0.3 * across / half

    canvas.paint(place, shade)


def patchy(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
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
