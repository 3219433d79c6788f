"""The outline of each kind of piece, and what a thermal camera reads from its surface."""

from dataclasses import dataclass

import numpy as np

from thermojax.substation.scenes.canvas import Shader
from thermojax.substation.scenes.equipment import (
    BELLOWS,
    BUSHING,
    CHAMBER,
    COUPLER,
    FLANGE,
    RING,
    TANK,
    Piece,
)
from thermojax.substation.scenes.heating import SHARES


@dataclass(frozen=True)
class Weather:
    air_c: float
    sky: float  # K over the air, so negative
    sun: float  # K that a surface facing it gains; 0 at night and under cloud
    bearing: float  # of the sun around an upright piece, in radians from the camera

    def reading(self, rise: np.ndarray | float, side: np.ndarray, shine: float) -> np.ndarray:
        """A cylinder at `side`, from -1 to 1 between its limbs, in K over the air.

        The camera is set to porcelain's emissivity. `shine` is the share by which the surface falls short
        of that, which grows at grazing angles and is made up by the reflection of sky and ground.
        """
        square = np.minimum(side * side, 1)
        facing = np.sqrt(1 - square) * float(np.cos(self.bearing)) + side * float(np.sin(self.bearing))
        surface = rise + self.sun * np.clip(facing, 0, 1)
        reflected = shine + 0.16 * (1 - shine) * square * square * square
        return surface + reflected * (0.4 * self.sky - 1 - surface)


@dataclass(frozen=True)
class Make:
    """What the phases of one piece of equipment have in common."""

    pitch: float  # of the sheds, in diameters
    overhang: float  # of the sheds, as a share of the radius
    ripple: float  # K between the roots of the sheds and their cooler rims
    taper: float
    shine: float  # of the metal
    tube: float  # a grading ring's radius, as a share of its width


def draw_weather(rng: np.random.Generator) -> Weather:
    sky = -rng.uniform(15, 40) if rng.random() < 0.6 else -rng.uniform(3, 12)
    sun = rng.uniform(0.5, 3.5) * (sky < -12 and rng.random() < 0.6)
    return Weather(rng.uniform(-15, 40), sky, sun, float(rng.choice((-1, 1)) * rng.uniform(0.7, 1.9)))


def draw_make(rng: np.random.Generator) -> Make:
    taper = rng.uniform(0, 0.25) * (rng.random() < 0.4)
    pitch, overhang, ripple = rng.uniform((0.2, 0.12, 0.3), (0.34, 0.34, 1.0)).tolist()
    return Make(pitch, overhang, ripple, taper, rng.uniform(0.1, 0.4), rng.uniform(0.04, 0.065))


def shader(piece: Piece, rise: np.ndarray, make: Make, weather: Weather) -> Shader:
    """How to paint a piece whose rise over the air is `rise` at `SHARES`."""
    length, radius = float(piece.place.length), float(piece.place.width) / 2

    def turned(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outline, texture, shine = _turned(piece.name, along / length, across / radius, length / radius, make)
        edge = outline * radius
        own = np.interp(along / length + 0.5, SHARES, rise).astype(np.float32) + texture
        return edge - np.abs(across), weather.reading(own, across / edge, shine)

    def ring(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tube = 2 * radius * make.tube
        a, b = length / 2 - tube, radius - tube
        size = np.hypot(along / a, across / b) + 1e-6
        off = (size - 1) * size / (np.hypot(along / a**2, across / b**2) + 1e-9)  # from the ellipse, in px
        behind = (along < 0) & (np.abs(across) < 0.36 * radius)  # the far side passes behind the bushing
        spokes = np.where((size < 1) & (np.abs(across) > 0.36 * radius), 0.3 * tube - np.abs(along), -1)
        depth = np.where(behind, -1, np.maximum(tube - np.abs(off), spokes))
        return depth, weather.reading(float(rise[0]) - 0.8, np.clip(off / tube, -1, 1) * 0.8, make.shine)

    return ring if piece.name == RING else turned


def _turned(
    name: str, x: np.ndarray, y: np.ndarray, slender: float, make: Make
) -> tuple[np.ndarray | float, np.ndarray | float, float]:
    """A solid of revolution's relative radius, its texture in K and its shine, at x in ±1/2 and y in ±1."""
    if name in (BUSHING, CHAMBER):
        pitch = make.pitch * (2 if name == BUSHING else 1.4)
        rim = np.cos((2 * np.pi / pitch) * (x * slender + 0.12 * y * y))  # seen from below, sheds curve
        body = (
            1 - make.taper * np.clip(x + 0.5, 0, 1) if name == BUSHING else 1 - np.minimum(1.3 * x * x, 0.4)
        )
        overhang = make.overhang * (1 if name == BUSHING else 0.5)
        return body * (1 - overhang * (1 - rim) / 2), -make.ripple / 2 * rim, 0.0
    if name == BELLOWS:  # bare steel, whose grooves trap radiation and so read nearer the truth
        fold = np.cos(2 * np.pi * 4 * x)
        cap = np.clip(5 * x - 1.8, 0, 1)
        return (0.92 - 0.08 * fold) * (1 - 0.4 * cap * cap), 0.9 * fold - 0.6, make.shine + 0.15
    if name == FLANGE:  # a plate, and a row of bolts on its collar
        plate = np.clip(0.5 - 8 * x, 0, 1)
        bolts = (1 - plate) * np.maximum(np.cos(3.2 * np.pi * y), 0)
        return 0.84 + 0.16 * plate, -1.3 * bolts, 0.6 * make.shine
    if name == COUPLER:  # two collars that meet in a bolted rim
        rim = np.clip(2 - 9 * np.abs(x), 0, 1)
        return 0.74 + 0.26 * rim, 0.5 - 1.5 * rim, make.shine
    if name == TANK:
        return 1 - 0.25 * np.clip(6 * np.abs(x) - 2, 0, 1) ** 2, 0.0, 0.3 * make.shine
    return 1.0, 0.0, 0.4 * make.shine
