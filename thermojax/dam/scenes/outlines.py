"""The shapes of voids, and their places in a frame. Points are x + iy in m from its top left corner."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

OUTLINES = ("ellipse", "polygon", "blob", "disc")
# m of sound wall between two voids' circles, over which each has little effect on the other.
CLEARANCE = 0.3

_ANGLES = np.linspace(-np.pi, np.pi, 721)
_RAYS = np.exp(1j * _ANGLES)


@dataclass(frozen=True, eq=False)
class Outline:
    """A closed curve that lies `radii` away from `centre`, at evenly spaced angles from -π to π."""

    name: str
    radii: np.ndarray
    centre: complex = 0j

    @property
    def points(self) -> np.ndarray:
        return self.centre + self.radii * _RAYS

    @property
    def width(self) -> float:
        """The narrowest slot that it would pass through."""
        return float(np.ptp((self.points[:, None] * _RAYS[:360:4]).real, axis=0).min())

    @property
    def bounds(self) -> tuple[complex, complex]:
        """The top left and bottom right corners of the box around it."""
        x, y = self.points.real, self.points.imag
        return complex(x.min(), y.min()), complex(x.max(), y.max())

    def scaled(self, factor: float) -> Self:
        return replace(self, radii=self.radii * factor)

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For increasing `x` and `y`, whether each point [y, x] is inside."""
        low, high = self.bounds
        rows, columns = (
            slice(*y.searchsorted([low.imag, high.imag])),
            slice(*x.searchsorted([low.real, high.real])),
        )
        across, down = x[columns] - self.centre.real, y[rows, None] - self.centre.imag
        inside = np.zeros((len(y), len(x)), bool)
        inside[rows, columns] = (
            across**2 + down**2 < np.interp(np.arctan2(down, across), _ANGLES, self.radii) ** 2
        )
        return inside


def draw(name: str, width: float, rng: np.random.Generator) -> Outline:
    """A random outline of one of `OUTLINES`. All but a disc are up to 1.6 times as long as they are wide."""
    points = _RAYS[:-1]
    if name == "polygon":
        count = rng.integers(4, 8)
        corners = np.exp(2j * np.pi * (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count)
        points = np.interp(np.arange(count * 120) / 120, np.arange(count), corners, period=count)
    elif name == "blob":
        lobes = np.arange(2, 6)[:, None]
        waves = rng.uniform(0.15, 0.45, lobes.shape) / lobes
        points = points * np.exp(
            (waves * np.cos(lobes * _ANGLES[:-1] + rng.uniform(0, 7, lobes.shape))).sum(0)
        )
    if name != "disc":
        points = (rng.uniform(1, 1.6) * points.real + 1j * points.imag) * np.exp(2j * np.pi * rng.random())
    outline = Outline(name, np.interp(_ANGLES, np.angle(points), abs(points), period=2 * np.pi))
    return outline.scaled(width / outline.width)


def place(
    outline: Outline, frame: complex, others: list[Outline], rng: np.random.Generator
) -> Outline | None:
    """The outline somewhere in a frame with this far corner, clear of the others, or None if none fits."""
    low, high = outline.bounds
    room = frame - (high - low)
    # It keeps a little away from the frame's edges. If it is too long for that, it is cut at both.
    across, down = (
        rng.uniform(0.1, 0.9, 200) if free > 0 else np.full(200, 0.5) for free in (room.real, room.imag)
    )
    centres = across * room.real + 1j * down * room.imag - low
    for other in others:
        centres = centres[abs(centres - other.centre) > outline.radii.max() + other.radii.max() + CLEARANCE]
    return replace(outline, centre=complex(centres[0])) if centres.size else None


def cover(outline: Outline, frame: complex, share: float, rng: np.random.Generator) -> Outline:
    """The outline near the middle of the frame, grown until it covers that share of it."""
    x, y = ((np.arange(64) + 0.5) / 64 * side for side in (frame.real, frame.imag))
    centre = complex(frame.real * rng.uniform(0.4, 0.6), frame.imag * rng.uniform(0.4, 0.6))
    away = x + 1j * y[:, None] - centre
    needed = abs(away) / np.interp(np.angle(away), _ANGLES, outline.radii)
    return replace(outline, centre=centre).scaled(float(np.quantile(needed, share)))
