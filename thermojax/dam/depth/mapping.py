"""Depth and thermal resistance of each outlined void, by fitting a table of round voids to its contrast."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, signal
from scipy.interpolate import CubicSpline

from thermojax.cases.case import Case
from thermojax.constants import HOUR
from thermojax.dam.depth.matched_filters import (
    RADII,
    RESISTANCES,
    SIGNIFICANT,
    ContrastCurves,
    ContrastField,
    VoidOutline,
    above,
    contrast_curves,
    contrast_field,
    outlines,
)
from thermojax.dam.depth.series import FrameSeries
from thermojax.dam.model.frame import APART, Frame
from thermojax.dam.model.surface import survey
from thermojax.errors import InputError, naming
from thermojax.imaging.pictures.pixels import from_nearest
from thermojax.progress import Progress

_Z90 = 1.645
_POOR_FIT, _NO_FIT = 0.1, 0.4  # fractions of a curve left unexplained
_LEAST_REACH = 0.05  # m
_ON_SURFACE = "an object, a stain or shade explains the contrast as well as a void does"
_UNEXPLAINED = "the contrast changes unlike any void's"


@dataclass(frozen=True, eq=False)
class MappedVoid:
    """One void of a depth map.

    Attributes:
        area: Its area, in m².
        row: The row of its centroid, in pixels.
        column: The column of its centroid.
        depth: The median cover over it, in m.
        interval: A 90% confidence interval for that depth.
        resistance: Its thermal resistance, in m²K/W.
        misfit: The fraction of its contrast-time curve that the fit leaves unexplained.
        measured: The contrast of its core at the map's times, in K.
        fitted: The modelled contrast at those times.
        wet: The probability that it is full of water.
    """

    area: float
    row: float
    column: float
    depth: float
    interval: tuple[float, float]
    resistance: float
    misfit: float
    measured: np.ndarray = field(repr=False)
    fitted: np.ndarray = field(repr=False)
    wet: float = 0.0


@dataclass(frozen=True, eq=False)
class DepthMap:
    """The depth of voids at each pixel, and each void's summary.

    Attributes:
        case: The sound wall.
        depth: The cover [row, column] over voids, in m. NaN where none is seen.
        uncertainty: Its standard deviation, in m.
        regions: The voids, the largest first.
        pixel_size: A pixel's side on the wall, in m.
        frames: The number of frames.
        times: The seconds into the wall's run, after frames close in time have been averaged.
        reach: The detection limit for an open cavity, in m.
        reach_width: That cavity's diameter, in m.
        notes: Warnings about the map.
    """

    case: Case
    depth: np.ndarray = field(repr=False)
    uncertainty: np.ndarray = field(repr=False)
    regions: list[MappedVoid]
    pixel_size: float
    frames: int
    times: np.ndarray = field(repr=False)
    reach: float
    reach_width: float
    notes: list[str]

    def results(self) -> dict[str, Any]:
        """The contents of results.json."""
        return {
            "case": self.case.source,
            "title": self.case.title,
            "frames": self.frames,
            "span_s": np.ptp(self.times),
            "pixel_size_m": self.pixel_size,
            "seen_to": {"depth_m": self.reach, "width_m": self.reach_width},
            "area_m2": sum(region.area for region in self.regions),
            "regions": [
                {
                    "area_m2": region.area,
                    "row": region.row,
                    "column": region.column,
                    "depth_m": region.depth,
                    "depth_interval_m": region.interval,
                    "resistance_m2k_w": region.resistance,
                    "water_probability": region.wet,
                    "contrast_k": region.fitted[abs(region.fitted).argmax()],
                    "misfit": region.misfit,
                }
                for region in self.regions
            ],
            "notes": self.notes,
        }


class VoidSizing(NamedTuple):
    """Maps over an outline's box of depth and its standard deviation in m, and figures for the whole void.

    `mask` is the outline corrected for lateral diffusion, and `radius` that of the uncorrected one.
    `misfit` is the fraction of the curve, stains aside, that the best void leaves unexplained.
    `on_surface` is whether another absorptance or an object explains its history and its edge as well.
    """

    mask: np.ndarray
    radius: float
    depth: np.ndarray
    spread: np.ndarray
    resistance: float
    wet: float
    misfit: float
    on_surface: bool
    curve: np.ndarray
    fitted: np.ndarray


class _PatchEstimate(NamedTuple):
    log_depth: float
    spread: float
    log_resistance: float
    wet: float
    edge: float
    misfit: float
    on_surface: bool
    curve: np.ndarray
    fitted: np.ndarray


def map_series(case: Case, series: FrameSeries, pixel_size: float, progress: Progress) -> DepthMap:
    """Outline and size the voids in a `series` of the sound wall `case`, whose `pixel_size` is in m."""
    with naming(case.source):
        table = contrast_curves(series.slab, series.times, progress)
    progress("Fitting", None)
    cell = series.block * pixel_size
    measured, other = series.known, _not_wall(series, table)
    if other.any():
        known = measured & ~other
        series = series._replace(stack=from_nearest(series.stack, known), known=known)
    contrast = contrast_field(series, table, cell)
    table = table._replace(clutter=tuple(contrast.clutter))
    reach = _reach(contrast, table)
    if reach < _LEAST_REACH:
        raise InputError(
            f"the series is too short or noisy to tell depth: in its {np.ptp(series.times) / HOUR:.2g} h, "
            "a void under 5 cm of cover looks like a stain. Film for longer, while the wall warms or cools"
        )
    maps = np.full((2, *series.known.shape), np.nan, np.float32)
    regions, unlike = list[MappedVoid](), list[tuple[str, MappedVoid]]()
    for outline in outlines(contrast, table, cell):
        sizing = size_void(outline, contrast, table, cell, pixel_size)
        if (seen := sizing.mask & series.known[outline.box]).sum() <= other[outline.box][sizing.mask].sum():
            continue
        # Even a point's contrast spreads over about its own depth.
        too_sharp = sizing.radius < 0.7 * np.median(sizing.depth[seen])
        region = _region(outline._replace(mask=seen), sizing, table, series.block, cell)
        if sizing.on_surface or too_sharp or sizing.misfit > _NO_FIT:
            unlike.append((_ON_SURFACE if sizing.on_surface or too_sharp else _UNEXPLAINED, region))
            continue
        maps[:, *outline.box][:, seen] = sizing.depth[seen], sizing.spread[seen]
        regions.append(region)
    regions.sort(key=lambda region: -region.area)

    notes = []
    if poor := [str(number) for number, region in enumerate(regions, 1) if region.misfit > _POOR_FIT]:
        notes.append(f"No void fits region {', '.join(poor)} well: check the case, times and alignment.")
    for cause in _ON_SURFACE, _UNEXPLAINED:
        if own := sorted((one for why, one in unlike if why == cause), key=lambda one: -one.area):
            places = [f"{one.area:.2g} m² at row {one.row:.0f}, column {one.column:.0f}" for one in own]
            notes.append(f"No depth is given where {cause}: {_first(places, '; ')}.")
    if series.moved:
        notes.append(f"Frames were moved by up to {series.moved:.2f} m. The map has the earliest one's view.")
    if series.unplaced:
        notes.append(f"Left out, as they cannot be aligned: {_first(series.unplaced, ', ')}.")
    if not measured.all():
        notes.append(
            f"{1 - measured.mean():.1%} of the view is not measured in every frame, and is left out."
        )
    if other.any():
        notes.append(f"{other.mean():.1%} of the view is left out as sky, water, shade, plants or objects.")
    rows, columns = (np.arange(count) // series.block for count in series.shape)
    depth, spread = maps[:, rows[:, None], columns]
    return DepthMap(
        case, depth, spread, regions, pixel_size, series.frames, series.times, reach, 2 * RADII[3], notes
    )


def _first(names: list[str], separator: str) -> str:
    return separator.join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)


def _not_wall(series: FrameSeries, table: ContrastCurves) -> np.ndarray:
    """Sky, and the surfaces that differ from the wall as no void does, at the time when voids show best."""
    curve = table.basis @ table.contrast[2, 3, 4, 0]
    sign = np.sign(curve[best := abs(curve).argmax()])
    frame = Frame(series.stack[best], series.known)
    surface, signed = survey(frame), sign * frame.smoothed(1)[0]
    plain = surface.wall & ~surface.colder
    for patch in surface.patches:
        plain[patch.pixels(plain.shape, 2 * patch.edge)] = False
    if not plain.any():
        return plain
    wet, level = np.any([np.zeros_like(plain), *surface.streaks], 0), np.quantile(signed[plain], 0.7)
    labels = ndimage.label(series.known & (signed < level - np.where(wet | ~surface.wall, 1, APART)))[0]
    # What was taken for wall may be one large void, with sound wall, as predicted, at the side of the view.
    rim, excess = ~ndimage.minimum_filter(series.known, 3, mode="constant"), level - sign * table.sound[best]
    for label in np.unique(labels[rim]):
        if label and excess > (level - np.quantile(signed[labels == label], 0.3)) / 3:
            labels[labels == label] = 0
    other = ndimage.maximum_filter((labels > 0) | surface.sky & (sign < 0), 5) & series.known
    return other & ((series.known & ~other).mean() > 0.05)


def _reach(contrast: ContrastField, table: ContrastCurves) -> float:
    """The depth to which an open cavity of middling width stands out."""
    strength = np.linalg.norm(table.contrast[2, :, 3, 0] @ table.whitener(contrast.noise), axis=-1)
    falling = np.minimum.accumulate(strength) + 1e-12
    return float(np.interp(-np.log(SIGNIFICANT), -np.log(falling), table.depths, left=0))


def _region(
    outline: VoidOutline, sizing: VoidSizing, table: ContrastCurves, block: int, cell: float
) -> MappedVoid:
    depth = float(np.median(sizing.depth[outline.mask]))
    factor = float(np.exp(_Z90 * np.median((sizing.spread / sizing.depth)[outline.mask])))
    row, column = (
        float((at.mean() + side.start + 0.5) * block - 0.5)
        for at, side in zip(np.nonzero(outline.mask), outline.box, strict=True)
    )
    curves = table.basis @ sizing.curve, table.basis @ sizing.fitted
    area = float(outline.mask.sum() * cell**2)
    return MappedVoid(
        area,
        row,
        column,
        depth,
        (depth / factor, depth * factor),
        sizing.resistance,
        sizing.misfit,
        *curves,
        sizing.wet,
    )


WALL_ERROR = 0.06  # of depth: about what constants known to 10% leave

_FINE = 13, 7, 64, 48  # dry and wet fillings, depths and radii
_WET_ODDS = 0.5  # before the frames are seen
_CORE = 0.6  # the fit uses cells within this fraction of the way from the middle to the outline
_PATCH, _MOST_PATCHES = 0.2, 40  # m
# Relative errors of the disc model: in the contrast's amplitude, in its curve and in the void's size.
_AMPLITUDE_ERROR, _CURVE_ERROR, _SIZE_ERROR = 0.1, 0.004, 0.06
# And in its edge's width: a void that thins out at its rim has a softer one, but none has a sharper.
_EDGE_ERROR, _TAPER = 0.1, 0.25
_SHARPENING = 1.08  # how much narrower than the table's an edge is measured, on simulated voids
_SKIN = 0.02  # m: so thin a cover has the history of a thin object
_TIE = 2.0  # in χ²
_LATTICE_SUM = 9.0336  # of 1/r³ over all other points of a square lattice


def size_void(
    outline: VoidOutline, field: ContrastField, table: ContrastCurves, cell: float, pixel_size: float
) -> VoidSizing:
    """Fit each patch of the void's core. Its rim, blurred by lateral diffusion, takes the nearest's depth."""
    reach = cell * clearance(outline, field.contrast.shape[:2])
    radius = reach.max()
    # In a disc, clearance falls as 1 - 0.8 (r / radius)².
    outward = (1 - reach / radius) / (0.8 * _CORE**2)
    core = outline.mask & (outward <= 1)
    half_radii, widths, edges, middle, ring = _candidates(table, outline.weights)
    seen = min(radius, float(half_radii.max(2).min()))
    size_cost = np.square((half_radii - seen) / (_SIZE_ERROR * seen + cell / 2)).ravel()
    likely = size_cost < size_cost.min() + 25
    # Water has the history of a thin gap that lies deeper, but not its soft edge.
    width = _edge_width(outline, field, cell)
    sharp = width < np.hypot(2 * pixel_size, 1.5 * cell)  # as the optics and the cells blur a step
    softer = np.log(np.hypot(widths.ravel() / _SHARPENING, cell / 2) / width)
    size_cost += np.square(softer / np.where(softer > 0, _EDGE_ERROR, _TAPER))
    dry, water, *others = _fine_axes(table)
    grids = np.meshgrid(np.r_[dry, water], *others, indexing="ij")
    log_resistances, log_depths, _ = (grid.ravel()[likely] for grid in grids)
    is_wet = np.flatnonzero(likely) >= grids[0][: len(dry)].size
    prior = np.where(is_wet, _WET_ODDS / len(water), 1 / len(dry))
    edges, middle, ring = (part.reshape(len(likely), -1)[likely] for part in (edges, middle, ring))

    steady = table.stains[0] / np.linalg.norm(table.stains[0])

    def estimate(cells: np.ndarray) -> _PatchEstimate:
        curve = field.contrast[outline.box][cells].mean(0)
        models = middle + outward[cells].mean() * (ring - middle)
        varying = np.linalg.norm(curve - (curve @ steady) * steady)
        noise = np.hypot(field.noise * min(1, 0.1 / cell / np.sqrt(cells.sum())), _CURVE_ERROR * varying)
        whitener = table.whitener(noise, _AMPLITUDE_ERROR * curve)
        cost = np.square((models - curve) @ whitener).sum(1) + size_cost[likely]
        # A curve that no void matches widens the estimate, as larger errors would.
        weights = prior * np.exp((cost.min() - cost) / (2 * max(1, cost.min() / len(curve))))
        weights /= weights.sum()
        mean, fitted = weights @ log_depths, models[cost.argmin()]
        plain = table.whitener(noise)
        left = np.sqrt(max(cost.min() - len(curve), 0)) / np.linalg.norm(curve @ plain)
        sunlit = np.linalg.lstsq((table.sunlit @ plain).T, curve @ plain)[0] @ table.sunlit
        surface = np.square((sunlit - curve) @ plain).sum() - _TIE
        if sharp:  # it may be an object, of any history, unless a void fits it well
            surface = min(surface, 2 * len(curve) * (mean > np.log(_SKIN)))
        spread = np.sqrt(weights @ np.square(log_depths - mean))
        return _PatchEstimate(
            mean,
            spread,
            weights @ log_resistances,
            weights @ is_wet,
            weights @ edges[:, 0],
            left,
            cost.min() >= surface,
            curve,
            fitted,
        )

    patches = _patches(core, cell)
    estimates = [estimate(patches == label) for label in range(1, patches.max() + 1)]
    owner = from_nearest(patches, patches != 0) - 1
    log_depth, spread, log_resistance, wet, edge, misfit, on_surface, curve, fitted = map(
        np.array, zip(*estimates, strict=True)
    )
    weight = np.bincount(owner[outline.mask], minlength=len(estimates)) / outline.mask.sum()
    depth = np.exp(ndimage.gaussian_filter(log_depth[owner], _PATCH / 4 / cell))
    relative = np.hypot(spread, WALL_ERROR)[owner]
    resistance = float(np.exp(weight @ log_resistance))
    mask = above(outline.level, np.clip(weight @ edge, 0.3, 0.85))
    return VoidSizing(
        mask,
        radius,
        depth,
        depth * relative,
        resistance,
        float(weight @ wet),
        float(weight @ misfit),
        bool(weight @ on_surface >= 0.5),
        weight @ curve,
        weight @ fitted,
    )


def _edge_width(outline: VoidOutline, field: ContrastField, cell: float) -> float:
    """The distance in m over which the contrast falls from three quarters of its peak to a quarter."""
    level, mask = field.contrast[outline.box] @ outline.weights, outline.mask
    level *= outline.level[mask].sum() / level[mask].sum()
    outwards = ndimage.distance_transform_edt(~mask) - ndimage.distance_transform_edt(mask) + mask
    own = (outline.level != 0) | (outwards < 3)
    rings = np.round(outwards[own])
    profile, at = (ndimage.mean(values[own], rings, np.unique(rings)) for values in (level, outwards))
    rising = np.maximum.accumulate(profile[::-1])
    return cell * max(float(np.ptp(np.interp([0.25, 0.75], rising, at[::-1]))), 1)


def clearance(outline: VoidOutline, shape: tuple[int, ...]) -> np.ndarray:
    """The harmonic mean, over all directions, of each cell's distance to the outline, in cells.

    In the middle of a disc it is the radius, and for a strip π/2 times the half-width, which is the radius
    of the disc with the same steady contrast. A void is taken to go on beyond the frame's edge.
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


def _fine_axes(table: ContrastCurves) -> list[np.ndarray]:
    nodes = *np.split(table.resistances, [len(RESISTANCES)]), table.depths, RADII
    return [np.log(np.geomspace(axis[0], axis[-1], count)) for axis, count in zip(nodes, _FINE, strict=True)]


def _candidates(table: ContrastCurves, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """For a finer grid of voids: the half-peak radius, the edge's width and level, and two core curves."""
    contrast, r = table.contrast, table.r
    level = contrast @ weights
    level /= np.where(level[..., :1] == 0, 1, level[..., :1])
    half_radii = _where_below(level, 0.5, r[..., None])
    widths = _where_below(level, 0.25, r[..., None]) - _where_below(level, 0.75, r[..., None])
    ring = _where_below(-r, -_CORE * half_radii, contrast)
    edges = _where_below(-r, -RADII[:, None], level[..., None])
    # The amplitude spans decades, so it is interpolated apart from the curve's shape.
    strength = np.linalg.norm(contrast[..., 0, :], axis=-1, keepdims=True) + 1e-9
    grid = np.concatenate(
        [
            np.log(half_radii),
            np.log(strength),
            edges,
            np.log(widths.clip(1e-3)),
            contrast[..., 0, :] / strength,
            ring / strength,
        ],
        -1,
    )

    def finer(values: np.ndarray, axis: int, count: int) -> np.ndarray:
        return CubicSpline(np.linspace(0, 1, values.shape[axis]), values, axis)(np.linspace(0, 1, count))

    dry, wet = np.split(grid, [len(RESISTANCES)])
    grid = finer(finer(np.r_[finer(dry, 0, _FINE[0]), finer(wet, 0, _FINE[1])], 1, _FINE[2]), 2, _FINE[3])
    middle, ring = np.split(grid[..., 4:] * np.exp(grid[..., 1:2]), 2, -1)
    return np.exp(grid[..., 0]), np.exp(grid[..., 3]), grid[..., 2], middle, ring


def _where_below(profile: np.ndarray, level: float | np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values[..., n, :]` where each `profile[..., n]` first falls below a level."""
    over = profile - level
    after = (over < 0).argmax(-1, keepdims=True).clip(min=1)
    high, low = (np.take_along_axis(over, at, -1) for at in (after - 1, after))
    near, far = (np.take_along_axis(values, at[..., None], -2)[..., 0, :] for at in (after - 1, after))
    return near + (high / (high - low).clip(min=1e-12)).clip(0, 1) * (far - near)
