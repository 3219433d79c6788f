"""Depth and resistance within one outline, by weighing its course against a table of round voids."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal
from scipy.interpolate import CubicSpline

from thermojax.dam.depth_map.search import Field, Outline, above
from thermojax.dam.depth_map.signatures import RADII, RESISTANCES, Signatures
from thermojax.imaging.resampling import from_nearest

WALL_ERROR = 0.06  # of depth: about what constants known to 10% leave

_FINE = 13, 48, 64  # resistances, radii and depths
_CORE = 0.6  # the fit uses cells within this share of the way from the middle to the outline
_PATCH, _MOST_PATCHES = 0.2, 40  # m
# What a disc cannot know of the real void and wall: its strength, its course and its size.
_STRENGTH_ERROR, _COURSE_ERROR, _SIZE_ERROR = 0.1, 0.004, 0.06
_LATTICE_SUM = 9.0336  # of 1/r³ over all other points of a square lattice


class Sizing(NamedTuple):
    """Maps over an outline's box of depth and its standard deviation in m, and figures for the whole void.

    `mask` is the outline corrected for lateral diffusion, and `radius` that of the uncorrected one.
    `misfit` is the share of the course, stains aside, that the best void leaves unexplained.
    """

    mask: np.ndarray
    radius: float
    depth: np.ndarray
    spread: np.ndarray
    resistance: float
    misfit: float
    course: np.ndarray
    fitted: np.ndarray


class _Estimate(NamedTuple):
    log_depth: float
    spread: float
    log_resistance: float
    edge: float
    misfit: float
    course: np.ndarray
    fitted: np.ndarray


def size_void(outline: Outline, field: Field, signatures: Signatures, cell: float) -> Sizing:
    """Fit patches of the void's core one by one. Its rim, blurred by lateral diffusion, takes the nearest."""
    reach = cell * clearance(outline, field.contrast.shape[:2])
    radius = reach.max()
    # In a disc, clearance falls as 1 - 0.8 (r / radius)².
    outward = (1 - reach / radius) / (0.8 * _CORE**2)
    core = outline.mask & (outward <= 1)
    half_radii, edges, middle, ring = _candidates(signatures, outline.weights)
    seen = min(radius, float(half_radii.max(1).min()))
    size_cost = np.square((half_radii - seen) / (_SIZE_ERROR * seen + cell / 2)).ravel()
    likely = size_cost < size_cost.min() + 25
    grids = np.meshgrid(*_fine_axes(signatures), indexing="ij")
    log_resistances, _, log_depths = (grid.ravel()[likely] for grid in grids)
    edges, middle, ring = (table.reshape(len(likely), -1)[likely] for table in (edges, middle, ring))

    steady = signatures.stains[0] / np.linalg.norm(signatures.stains[0])

    def estimate(cells: np.ndarray) -> _Estimate:
        course = field.contrast[outline.box][cells].mean(0)
        models = middle + outward[cells].mean() * (ring - middle)
        varying = np.linalg.norm(course - (course @ steady) * steady)
        noise = np.hypot(field.noise * min(1, 0.1 / cell / np.sqrt(cells.sum())), _COURSE_ERROR * varying)
        whitener = signatures.whitener(noise, _STRENGTH_ERROR * course)
        cost = np.square((models - course) @ whitener).sum(1) + size_cost[likely]
        # A course that no void matches widens the estimate, as larger errors would.
        weights = np.exp((cost.min() - cost) / (2 * max(1, cost.min() / len(course))))
        weights /= weights.sum()
        mean, fitted = weights @ log_depths, models[cost.argmin()]
        plain = signatures.whitener(noise)
        left = np.sqrt(max(cost.min() - len(course), 0)) / np.linalg.norm(course @ plain)
        spread = np.sqrt(weights @ np.square(log_depths - mean))
        return _Estimate(mean, spread, weights @ log_resistances, weights @ edges[:, 0], left, course, fitted)

    patches = _patches(core, cell)
    estimates = [estimate(patches == label) for label in range(1, patches.max() + 1)]
    owner = from_nearest(patches, patches != 0) - 1
    log_depth, spread, log_resistance, edge, misfit, course, fitted = map(
        np.array, zip(*estimates, strict=True)
    )
    share = np.bincount(owner[outline.mask], minlength=len(estimates)) / outline.mask.sum()
    depth = np.exp(ndimage.gaussian_filter(log_depth[owner], _PATCH / 4 / cell))
    relative = np.hypot(spread, WALL_ERROR)[owner]
    resistance = float(np.exp(share @ log_resistance))
    mask = above(outline.level, np.clip(share @ edge, 0.3, 0.85))
    return Sizing(
        mask,
        radius,
        depth,
        depth * relative,
        resistance,
        float(share @ misfit),
        share @ course,
        share @ fitted,
    )


def clearance(outline: Outline, shape: tuple[int, ...]) -> np.ndarray:
    """The harmonic mean, over all directions, of each cell's distance to the outline, in cells.

    In the middle of a disc it is the radius, and for a strip π/2 times the half-width, which is the radius
    of the disc that holds back as much steady heat. A void is taken to go on beyond the frame's edge.
    """
    mask = outline.mask
    pads = [
        (size * (side.start == 0), size * (side.stop == limit))
        for side, size, limit in zip(outline.box, mask.shape, shape, strict=True)
    ]
    whole = np.pad(mask, pads, "symmetric").astype(float)
    distance = np.hypot(*np.meshgrid(*(np.arange(1.0 - size, size) for size in whole.shape), indexing="ij"))
    inside = signal.fftconvolve(whole, np.where(distance > 0, distance, np.inf) ** -3, "same")
    own = tuple(slice(before, before + size) for (before, _), size in zip(pads, mask.shape, strict=True))
    return mask * 2 * np.pi / (_LATTICE_SUM - inside[own]).clip(min=1e-4)


def _patches(core: np.ndarray, cell: float) -> np.ndarray:
    """Labels from 1 for the parts of the core in a grid of squares, less the slivers."""
    rows, columns = np.nonzero(core)
    side = max(_PATCH / cell, np.sqrt(len(rows) / _MOST_PATCHES), 3)
    down, across = (
        (at - at.min()) * max(int((np.ptp(at) + 1) / side), 1) // (np.ptp(at) + 1) for at in (rows, columns)
    )
    _, square, sizes = np.unique(down * core.shape[1] + across, return_inverse=True, return_counts=True)
    kept = sizes >= sizes.max() / 4
    patches = np.zeros(core.shape, int)
    patches[rows, columns] = (kept * kept.cumsum())[square]
    return patches


def _fine_axes(signatures: Signatures) -> list[np.ndarray]:
    nodes = RESISTANCES, RADII, signatures.depths
    return [np.log(np.geomspace(axis[0], axis[-1], count)) for axis, count in zip(nodes, _FINE, strict=True)]


def _candidates(signatures: Signatures, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """For a fine table of voids: the outline's radius, the level at the edge, and two courses of the core."""
    contrast, r = signatures.contrast, signatures.r
    level = contrast @ weights
    level /= np.where(level[..., :1] == 0, 1, level[..., :1])
    half_radii = _where_below(level, 0.5, r[..., None])
    ring = _where_below(-r, -_CORE * half_radii, contrast)
    edges = _where_below(-r, -RADII[:, None, None], level[..., None])
    # Strength spans decades, so it is interpolated apart from the course's shape.
    strength = np.linalg.norm(contrast[..., 0, :], axis=-1, keepdims=True) + 1e-9
    table = np.concatenate(
        [np.log(half_radii), np.log(strength), edges, contrast[..., 0, :] / strength, ring / strength], -1
    )
    for axis, fine in enumerate(_fine_axes(signatures)):
        table = CubicSpline(np.linspace(fine[0], fine[-1], table.shape[axis]), table, axis)(fine)
    middle, ring = np.split(table[..., 3:] * np.exp(table[..., 1:2]), 2, -1)
    return np.exp(table[..., 0]), table[..., 2], middle, ring


def _where_below(profile: np.ndarray, level: float | np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values[..., n, :]` where each `profile[..., n]` first falls below a level."""
    over = profile - level
    after = (over < 0).argmax(-1, keepdims=True).clip(min=1)
    high, low = (np.take_along_axis(over, at, -1) for at in (after - 1, after))
    near, far = (np.take_along_axis(values, at[..., None], -2)[..., 0, :] for at in (after - 1, after))
    return near + (high / (high - low).clip(min=1e-12)).clip(0, 1) * (far - near)
