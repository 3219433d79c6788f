"""Fit one void's outline, contrast and edge width to a frame, and so undo lateral diffusion.

The model blurs the footprint with exp(-r/w), w being the edge width at the void's depth, and maps the
result through the curve that makes it exact for the solved disc of like size. Gauss-Newton steps move the
outline's points, with each wavelength weighted by how little of it the frame's clutter holds.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg, special

from thermojax.dam.detection import outlines
from thermojax.dam.detection.grid import Grid
from thermojax.dam.detection.signatures import Signatures

_CELLS = 56, 140  # along a window's side: as a rule, and at most
_COARSEST = 0.06  # m: larger cells would hide an edge's width
_BLUR = 0.8  # pixels: the standard deviation of a typical camera's optics
_SHARPEST = 0.002  # m: the depth that stands for a mark on the surface
_WIDEST = 10.0  # edge widths of radius, past which a disc's middle no longer feels its edge
_BEND, _BEND_WEIGHT = 0.02, 1.0  # rad: a change of turn between points that is still smooth
_TILT = 0.7  # K across a window: what may be left of the background's slope
_MISFIT = 0.01  # of the contrast: how well the model can follow a real void
_RADIAL = np.linspace(0, 24, 121)  # edge widths
_WAVES = np.arange(0.025, 25, 0.05)  # rad an edge width


@dataclass(frozen=True, eq=False)
class Footprint:
    """`contrast` is in K, positive for the sign that voids have. `depth` is what the edge's width suggests.

    `radius` is that of the disc with the same peak, and the errors are relative standard deviations.
    """

    rings: list[np.ndarray]
    contrast: float
    depth: float = 0.06
    radius: float = 0.0
    contrast_error: float = 0.0
    depth_error: float = 0.0


class _Image(NamedTuple):
    shape: np.ndarray  # the contrast, as a share of its peak
    slope: np.ndarray  # of `shape`, by the blurred footprint
    transfer: np.ndarray
    radius: float
    top: int  # the flat index of the peak
    rising: bool  # whether a larger footprint would have a higher peak


def contrast_on(grid: Grid, void: Footprint, table: Signatures) -> np.ndarray:
    """What a void adds to each cell, in K."""
    return (
        void.contrast * _image(_spectrum(outlines.covered(void.rings, grid)), grid, void.depth, table).shape
    )


def fit(void: Footprint, frame: Grid, table: Signatures, pixel_size: float, steps: int) -> Footprint:
    """Improve a footprint. `frame` holds this void and a background that is about level near it."""
    points = np.concatenate(void.rings)
    margin = max(0.45, 4 * table.edge_width(void.depth), 6 * frame.cell)
    grid = frame.window(points.min(0) - margin, points.max(0) + margin)
    side = np.sqrt(grid.size.prod())
    cell = np.clip(_COARSEST, side / _CELLS[1], side / _CELLS[0])
    grid = grid.coarser(max(1, min(round(cell / grid.cell), min(grid.values.shape) // 4)))
    optics = np.exp(-0.5 * (_BLUR * pixel_size * grid.wavenumber) ** 2)
    for _ in range(steps):
        void = _step(void, grid, frame, table, optics)
    return void


def _step(void: Footprint, grid: Grid, frame: Grid, table: Signatures, optics: np.ndarray) -> Footprint:
    share = _spectrum(outlines.covered(void.rings, grid))
    image = _image(share, grid, void.depth, table)
    by_depth = (_image(share, grid, void.depth * np.exp(-0.05), table).shape - image.shape) / -0.05
    seen = fft.idctn(_spectrum(image.shape) * optics, norm="ortho")
    linear = np.concatenate([grid.plane, seen[None]]) * grid.valid
    basis = linear.reshape(4, -1)
    level = np.linalg.solve(
        basis @ basis.T + basis.shape[1] * np.diag([1e-9, 0.03, 0.03, 1e-9]), basis @ grid.values.ravel()
    )
    contrast = max(level[3], 0.05)
    residual = _spectrum(grid.values - np.tensordot([*level[:3], contrast], linear, 1))

    points = np.concatenate(void.rings)
    normals = np.concatenate([outlines.outwards(ring) for ring in void.rings])
    lengths = np.maximum(np.hypot(*normals.T), 1e-9)
    spread = _blurred_points(points, lengths, grid, image.transfer)
    # A move also raises the blurred footprint's peak, against which the whole shape is measured.
    by_peak = (image.shape - _image(share, grid, void.depth, table, lift=0.002).shape) / -0.002
    by_move = spread * np.float32(image.slope)
    if image.rising:
        by_move += spread.reshape(len(points), -1)[:, image.top, None, None] * np.float32(by_peak)
    by_move *= np.float32(contrast)
    columns = np.concatenate([by_move, linear, contrast * by_depth[None]], dtype=np.float32) * grid.valid
    weight = _clutter(residual, grid, _MISFIT * contrast, table.edge_width(void.depth)) ** -0.5
    jacobian = (_spectrum(columns) * np.float32(weight * optics)).reshape(len(columns), -1)
    normal = (jacobian @ jacobian.T).astype(float)
    gradient = jacobian @ (weight * residual).ravel()

    count, reach = len(points), max(table.edge_width(void.depth), grid.cell)
    stiffness, pull = zip(*(_smoothness(ring, frame) for ring in void.rings), strict=True)
    normal[:count, :count] += linalg.block_diag(*stiffness)
    gradient[:count] -= np.concatenate(pull)
    damping = np.append(np.full(count, 1 / reach**2), [1e-4, _TILT**-2, _TILT**-2, 1e-4, 1.0])
    gradient[count + 1 : count + 3] -= level[1:3] / _TILT**2
    covariance = np.linalg.inv(normal + np.diag(damping + 1e-6 * normal.diagonal()))
    change = covariance @ gradient
    change *= min(1, reach / max(np.quantile(np.abs(change[:count]), 0.9), 1e-9))

    moved = points + normals * (change[:count].clip(-reach, reach) / lengths)[:, None]
    rings = np.split(moved, np.cumsum([len(ring) for ring in void.rings])[:-1])
    depth = np.clip(void.depth * np.exp(np.clip(change[-1], -0.9, 0.5)), _SHARPEST, table.depths[-1])
    return replace(
        void,
        rings=[_tidied(ring) for ring in rings],
        contrast=float(max(contrast + change[-2], 0)),
        depth=float(depth),
        radius=image.radius,
        contrast_error=float(np.sqrt(abs(covariance[-2, -2])) / contrast),
        depth_error=float(np.sqrt(abs(covariance[-1, -1]))),
    )


def _image(share: np.ndarray, grid: Grid, depth: float, table: Signatures, lift: float = 0.0) -> _Image:
    width = table.edge_width(depth)
    transfer = (1 + (width * grid.wavenumber) ** 2) ** -1.5
    blurred = fft.idctn(share * transfer, norm="ortho")
    sizes = np.geomspace(0.1, _WIDEST, 80)
    size = float(np.interp(blurred.max() + lift, 1 - (1 + sizes) * np.exp(-sizes), sizes))
    disc = np.minimum.accumulate(_hankel() @ (size * special.j1(size * _WAVES)))
    shape = table.shape(depth, size * width, (_RADIAL - size) * width)
    # Far inside and outside, the disc is too level to say where a point lies.
    steep = (disc > 0.003 * disc[0]) & (disc < 0.997 * disc[0])
    levels, shape = np.r_[0, disc[steep][::-1], disc[0]], np.r_[0, shape[steep][::-1], 1]
    slope = np.clip(np.diff(shape) / np.maximum(np.diff(levels), 1e-9), 0, 3 / disc[0])
    middles = (levels[1:] + levels[:-1]) / 2
    shape, slope = np.interp(blurred, levels, shape), np.interp(blurred, middles, slope)
    return _Image(shape, slope, transfer, size * width, int(blurred.argmax()), blurred.max() < 0.98)


@cache
def _hankel() -> np.ndarray:
    """Turns a disc's spectrum into its blurred profile on `_RADIAL`."""
    return special.j0(np.outer(_RADIAL, _WAVES)) * (1 + _WAVES**2) ** -1.5 * (_WAVES[1] - _WAVES[0])


def _spectrum(values: np.ndarray) -> np.ndarray:
    """The cosine transform, under which a void that meets the frame's side goes on beyond it."""
    return fft.dctn(values, axes=(-2, -1), norm="ortho")


def _blurred_points(points: np.ndarray, lengths: np.ndarray, grid: Grid, transfer: np.ndarray) -> np.ndarray:
    """[point, row, column]: the blurred footprint's change as each point moves outwards by 1 m."""
    places = points - grid.origin
    inside = ((places > 0) & (places < grid.size)).all(1)
    down, across = (
        (np.cos(np.outer(place, waves)) * np.sqrt(np.where(waves, 2, 1) / len(waves))).astype(np.float32)
        for place, waves in zip(places.T, grid.waves, strict=True)
    )
    down = down * (inside * lengths / grid.cell**2).astype(np.float32)[:, None]
    return fft.idctn(down[:, :, None] * across[:, None] * np.float32(transfer), axes=(1, 2), norm="ortho")


def _clutter(residual: np.ndarray, grid: Grid, misfit: float, width: float) -> np.ndarray:
    """The power that clutter has at each wavenumber, from what the model leaves."""
    band = (2 * np.log2(np.maximum(grid.wavenumber * grid.size.max() / np.pi, 3) / 3)).astype(int)
    power = np.bincount(band.ravel(), residual.ravel() ** 2) / np.bincount(band.ravel()).clip(1)
    # The fit has taken up some of the longest waves, so these count for no less than shorter ones.
    power = np.maximum.accumulate(power[::-1])[::-1]
    model = (misfit * width / grid.cell) ** 2 * 2 * np.pi * (1 + (width * grid.wavenumber) ** 2) ** -1.5
    return power[band] + model + 1e-6


def _smoothness(ring: np.ndarray, frame: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The curvature and gradient of a prior that favours arcs and straight sides, yet lets corners be."""
    turn, by_move = outlines.bending(ring)
    free = np.abs(ring - frame.size / 2) < frame.size / 2 + outlines.overhang(frame) * 0.6
    counted = np.all([np.roll(free.all(1), shift) for shift in (-1, 0, 1)], axis=0)
    change, by_change = turn - np.roll(turn, 1), by_move - np.roll(by_move, 1, axis=0)
    weighted = by_change.T * (_BEND_WEIGHT * (counted & np.roll(counted, 1)) / (_BEND**2 + change**2))
    return weighted @ by_change, weighted @ change


def _tidied(ring: np.ndarray) -> np.ndarray:
    sides = np.hypot(*outlines.edges(ring).T)
    return outlines.respaced(ring, len(ring)) if sides.min() < 0.4 * sides.mean() else ring
