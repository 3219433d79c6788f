"""The outlines of simulated voids, and the surface contrast that each gives, solved in 3-D.

Points are complex numbers x + iy, in m from the frame's top left corner.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline

from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.slab import Slab
from thermojax.conduction.solve import solve
from thermojax.conduction.volume import Void, solve_volume
from thermojax.constants import DAY

OUTLINES = ("ellipse", "polygon", "blob", "disc")
# m of sound wall between two voids' circles, over which each has little effect on the other.
CLEARANCE = 0.3

_ANGLES = np.linspace(-np.pi, np.pi, 721)
_RAYS = np.exp(1j * _ANGLES)


@dataclass(frozen=True, eq=False)
class PolarOutline:
    """A closed curve that lies `radii` away from `centre`, at evenly spaced angles from -π to π."""

    name: str
    radii: np.ndarray
    centre: complex = 0j

    @property
    def points(self) -> np.ndarray:
        return self.centre + self.radii * _RAYS

    @property
    def width(self) -> float:
        """The minimum caliper width, in m."""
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


def draw(name: str, width: float, rng: np.random.Generator) -> PolarOutline:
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
    outline = PolarOutline(name, np.interp(_ANGLES, np.angle(points), abs(points), period=2 * np.pi))
    return outline.scaled(width / outline.width)


def place(
    outline: PolarOutline,
    frame: complex,
    others: list[PolarOutline],
    rng: np.random.Generator,
    wall: np.ndarray | None = None,
) -> PolarOutline | None:
    """The outline somewhere in a frame with this far corner, clear of the others, or None if none fits.

    `wall[row, column]` spans the frame, and is True where it may lie.
    """
    low, high = outline.bounds
    room = frame - (high - low)
    # It keeps a little away from the frame's edges. If it is too long for that, it is cut at both.
    across, down = (
        rng.uniform(0.1, 0.9, 200) if free > 0 else np.full(200, 0.5) for free in (room.real, room.imag)
    )
    centres = across * room.real + 1j * down * room.imag - low
    for other in others:
        centres = centres[abs(centres - other.centre) > outline.radii.max() + other.radii.max() + CLEARANCE]
    if wall is not None:
        inside = np.outer(np.linspace(0, 1, 12), outline.points[::10]).ravel()
        pixels = (centres[:, None] + inside) * wall.shape[1] / frame.real
        at = np.ravel_multi_index((pixels.imag.astype(int), pixels.real.astype(int)), wall.shape, "clip")
        centres = centres[wall.flat[at].mean(1) > 0.98]
    return replace(outline, centre=complex(centres[0])) if centres.size else None


def cover(outline: PolarOutline, frame: complex, fraction: float, rng: np.random.Generator) -> PolarOutline:
    """The outline near the middle of the frame, grown until it covers that fraction of it."""
    x, y = ((np.arange(64) + 0.5) / 64 * side for side in (frame.real, frame.imag))
    centre = complex(frame.real * rng.uniform(0.4, 0.6), frame.imag * rng.uniform(0.4, 0.6))
    away = x + 1j * y[:, None] - centre
    needed = abs(away) / np.interp(np.angle(away), _ANGLES, outline.radii)
    return replace(outline, centre=centre).scaled(float(np.quantile(needed, fraction)))


CELLS = 96  # along each side of the square around a void, whatever its size, so that one compilation serves
_SAMPLES = 6  # along each side of a cell, to find the fraction of it that the void covers
_TOLERANCE = 0.1  # K; the error is usually below a third of its estimate


class ContrastPatch(NamedTuple):
    """`contrast[t, row, column]` in K on square cells of side `cell`, from the top left `corner`, in m."""

    contrast: np.ndarray
    corner: complex
    cell: float

    def on_pixels(self, index: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The contrast at one of its times, at the points [y, x]."""
        down, across = (_spline(at / self.cell) for at in (y - self.corner.imag, x - self.corner.real))
        return down @ self.contrast[index] @ across.T


def surface(slab: Slab, seconds: np.ndarray) -> np.ndarray:
    """The front face's temperature in °C at `seconds`, solved in 1-D."""
    return np.asarray(solve(slab, times=seconds, depths=0.0).temperature(), float)[:, 0]


def solve_patch(
    slab: Slab,
    outline: PolarOutline,
    depth: float,
    gap: float,
    material: Material | AirGap,
    seconds: np.ndarray,
) -> ContrastPatch:
    """The contrast over one void and around it, also where that is outside the frame."""
    low, high = outline.bounds
    side = max((high - low).real, (high - low).imag) + 2 * (depth + 2.5 * _penetration_depth(slab))
    corner = (low + high) / 2 - side / 2 * (1 + 1j)
    along = (np.arange(CELLS * _SAMPLES) + 0.5) * side / (CELLS * _SAMPLES)
    inside = outline.contains(corner.real + along, corner.imag + along)
    footprint = inside.reshape(CELLS, _SAMPLES, CELLS, _SAMPLES).mean((1, 3))
    void = Void(footprint, depth, gap, material)
    solution = solve_volume(slab, void, side / CELLS, seconds, tolerance=_TOLERANCE)
    return ContrastPatch(np.asarray(solution.contrast, np.float32), corner, side / CELLS)


def _penetration_depth(slab: Slab) -> float:
    """The penetration depth in m of the daily wave, in the most diffusive layer near the surface."""
    near = [layer for layer, front in zip(slab.solids, slab.edges, strict=False) if front < 0.3]
    diffusivity = max(float(layer.conductivity()) / layer.material.heat_capacity for layer in near)
    return math.sqrt(diffusivity * DAY / math.pi)


_CARDINAL = CubicSpline(np.arange(CELLS) + 0.5, np.eye(CELLS), bc_type="clamped")


def _spline(at: np.ndarray) -> np.ndarray:
    """The weights [point, cell] of points given in cells. They fade out at the sides, to leave no step."""
    fade = np.sin(np.pi / 2 * np.clip(np.minimum(at, CELLS - at) / 3, 0, 1)) ** 2
    return (_CARDINAL(at.clip(0, CELLS)) * fade[:, None]).astype(np.float32)
