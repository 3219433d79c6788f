"""Subtract the sound wall from a series, and outline the voids by matched filters in time."""

from collections.abc import Iterator
from itertools import product, starmap
from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from thermojax.conduction.faces import Robin
from thermojax.conduction.materials import STILL_AIR
from thermojax.conduction.slab import Slab
from thermojax.conduction.weather.face import WeatherFace
from thermojax.constants import NORMAL_MAD
from thermojax.dam.depth.series import FrameSeries
from thermojax.dam.voids import OPEN_GAP, WATER, depth_nodes, tabulate
from thermojax.dam.walls import sunshine
from thermojax.devices import float64
from thermojax.progress import Progress

# From a hairline crack, through an open cavity, to one filled with foam or still air: m²K/W, and m.
RESISTANCES = np.geomspace(0.02, 1.62, 5)
_THICKNESSES = (0.0006, 0.002, 0.035, OPEN_GAP, OPEN_GAP)
_WATER = 0.012, 0.1, 3  # m: the thinnest and the thickest layer of it, and how many
RADII = np.geomspace(0.04, 1.6, 7)
_DEPTHS = 0.012, 0.4, 10

_COMPONENTS = 14
# Stains' standard deviations: a fixed offset in K, and fractions of the daily swing and the sun.
_OFFSET, _GAIN, _SUN = 10.0, 0.03, 0.08


class ContrastCurves(NamedTuple):
    """The contrast-time curves of voids and stains, reduced to their principal components.

    Attributes:
        depths: The cover over the voids, in m.
        resistances: Of each filling, in m²K/W: the dry `RESISTANCES`, and then layers of water.
        r: Distances [filling, depth, radius, n] from a void's axis, in m, by `RADII`.
        contrast: The curves [filling, depth, radius, n, component] at `r`, in K.
        stains: A row for each kind of stain, with the curve that it typically adds.
        sunlit: The sun, and the wall's response to it. Another absorptance adds a mixture of the two.
        basis: The orthonormal components [t, component], the strongest first.
        sound: The temperature of sound wall at each time, in °C.
        clutter: The rows of `ContrastField.clutter`, once those are known.
    """

    depths: np.ndarray
    resistances: np.ndarray
    r: np.ndarray
    contrast: np.ndarray
    stains: np.ndarray
    sunlit: np.ndarray
    basis: np.ndarray
    sound: np.ndarray
    clutter: tuple[np.ndarray, ...] = ()

    def whitener(self, noise: float, *errors: np.ndarray) -> np.ndarray:
        """The whitening matrix for `noise` in K, stains, clutter, and further `errors` of known curve."""
        curves = np.array([*self.stains, *self.clutter, *errors])
        values, vectors = np.linalg.eigh(curves.T @ curves)
        return vectors / np.sqrt(values.clip(min=0) + noise**2)


_latest: dict[tuple[object, ...], ContrastCurves] = {}


def contrast_curves(slab: Slab, times: np.ndarray, progress: Progress) -> ContrastCurves:
    """The curves at `times` in s. The latest are cached, since views of one wall often share their times."""
    leaves, structure = jax.tree.flatten((slab, times))
    key = structure, *(np.asarray(leaf).tobytes() for leaf in leaves)
    if (table := _latest.get(key)) is None:
        with float64():
            table = _solved(slab, times, progress)
        _latest.clear()
        _latest[key] = table
    return table


def _solved(slab: Slab, times: np.ndarray, progress: Progress) -> ContrastCurves:
    depths, tables = depth_nodes(slab, *_DEPTHS), []
    wet = np.geomspace(*_WATER) * min(1, 0.99 * (float(slab.thickness) - depths[-1]) / _WATER[1])
    resistances = np.r_[RESISTANCES, wet / WATER.conductivity]
    for index, (resistance, thickness) in enumerate(zip(resistances, [*_THICKNESSES, *wet], strict=True)):
        progress("Solving", index / len(resistances))
        filling = (STILL_AIR if index < len(RESISTANCES) else WATER).replace(
            conductivity=thickness / resistance
        )
        tables.append(tabulate(slab, times, thickness, depths, RADII, filling))
    sound = tables[0].sound
    stains = [np.full(len(times), _OFFSET), _GAIN * (sound - sound.mean())]
    if (shaded := _in_shade(slab)) is not None:
        stains.append(_SUN * (sound - tabulate(shaded, times, OPEN_GAP, depths, RADII[:1], filling).sound))

    contrast = np.concatenate([table.contrast for table in tables]).swapaxes(-1, -2)
    middles = contrast[..., 0, :].reshape(-1, len(times))
    # Weighted so that the stains come first, and a faint void counts nearly as much as a strong one.
    curves = np.vstack([100 * _unit(np.array(stains)), _unit(middles)])
    basis = np.linalg.svd(curves, full_matrices=False)[2][:_COMPONENTS].T
    r = np.concatenate([table.r for table in tables])
    sunlit = np.array([sunshine(slab, times), stains[-1]]) @ basis
    return ContrastCurves(depths, resistances, r, contrast @ basis, stains @ basis, sunlit, basis, sound)


def _in_shade(slab: Slab) -> Slab | None:
    front = slab.front
    if isinstance(front, WeatherFace):
        return slab.replace(front=front.replace(absorptance=0.0))
    if isinstance(front, Robin) and not (isinstance(front.absorbed_flux, float) and front.absorbed_flux == 0):
        return slab.replace(front=front.replace(absorbed_flux=0.0))
    return None


def _unit(curves: np.ndarray) -> np.ndarray:
    return curves / (np.linalg.norm(curves, axis=-1, keepdims=True) + 0.01)


SIGNIFICANT = 6.0  # standard deviations
_LEAST_NOISE = 0.025  # K; the model's own error
_SMOOTHING = 0.02  # m
_LEAST_CELLS = 7
_HALO = np.array([0.06, 0.13])  # m, over which the contrast beside a void falls by e
_FLAT = 2.0  # per m; the contrast around a void fades at least twice as fast
_LEAST_PLATEAU = 0.02  # m²


class ContrastField(NamedTuple):
    """A series with the sound wall subtracted.

    Attributes:
        contrast: Each cell's curve [row, column, component], in K.
        smooth: The same after spatial smoothing.
        noise: The standard deviation of the noise in `smooth`, in K.
        clutter: A row for each curve by which the sound wall varies, as when vignetting drifts.
    """

    contrast: np.ndarray
    smooth: np.ndarray
    noise: float
    clutter: np.ndarray


class VoidOutline(NamedTuple):
    """One void, within the slices `box`.

    `level` is the response of the matched filter `weights` as a fraction of its peak, and `mask` is where
    that is above half.
    """

    box: tuple[slice, slice]
    mask: np.ndarray
    level: np.ndarray
    weights: np.ndarray


def contrast_field(series: FrameSeries, table: ContrastCurves, cell: float) -> ContrastField:
    """Each frame less its own plane through the sound cells, which holds the camera's bias and gradient."""
    count, *shape = series.stack.shape
    sigma = min(_SMOOTHING / cell, 1.5)
    centred = series.stack - series.stack.mean((1, 2), keepdims=True)
    flat = centred.reshape(count, -1).T @ table.basis.astype(np.float32)
    smooth = ndimage.gaussian_filter(flat.reshape(*shape, -1), (sigma, sigma, 0)).reshape(flat.shape)
    rows, columns = np.indices(shape).reshape(2, -1) / max(shape)
    plane = np.column_stack([np.ones_like(rows), rows, columns])
    known = series.known.ravel()
    # Smoothing bends a plane at the frame's edges, so the plane is smoothed alike.
    bent = ndimage.gaussian_filter(plane.reshape(*shape, 3), (sigma, sigma, 0)).reshape(plane.shape)

    def fitted(values: np.ndarray, sound: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(bent[sound].T @ bent[sound], bent[sound].T @ values[sound], rcond=None)[0]

    def noise_of(rest: np.ndarray, sound: np.ndarray) -> float:
        # Voids and stains leave next to nothing in the last components.
        last = rest[sound, -max(flat.shape[1] // 3, 1) :]
        return max(NORMAL_MAD * float(np.median(abs(last))), _LEAST_NOISE)

    def lowest(curve: np.ndarray, tilting: bool) -> np.ndarray:
        """The cells that respond least to a void's curve. They are sound wall, even if that is scarce."""
        score, sound = smooth @ gentle @ (curve @ gentle), known
        for fraction in (0.6, 0.4, 0.3, 0.2, 0.2, 0.2):
            excess = score - tilting * bent @ fitted(score, sound)
            sound = known & (excess <= np.quantile(excess[known], fraction))
        return sound

    def cost(sound: np.ndarray) -> float:
        """The cost of taking these cells as sound: the contrast that is left, above all that of no void."""
        level = fitted(smooth, sound)
        rest = (smooth - bent @ level)[known][:: known.sum() // 5000 + 1]
        energy = np.square(rest @ strict).sum(1)
        unexplained = energy - (rest @ filters).max(1).clip(min=0) ** 2
        # Of two fits that explain as much, the one with the smaller camera gradient is likelier.
        tilt = np.log1p(np.linalg.norm(level[1:] @ gentle))
        return float(np.mean(unexplained.clip(max=200) + 0.3 * energy.clip(max=200)) + 40 * tilt)

    noise = noise_of(smooth - bent @ fitted(smooth, known), known)
    strict, gentle = table.whitener(noise), table.whitener(_tolerated(table, noise))
    filters = _filters(_curves(table), strict)
    # A void along one side of the view looks much like a gradient, so untilted planes are tried too.
    candidates = product(table.contrast[2, 1::3, 4, 0], (True, False))
    sound = min(starmap(lowest, candidates), key=cost)
    for _ in range(3):
        rest = smooth - bent @ fitted(smooth, sound)
        noise = noise_of(rest, sound)
        anomalous = (np.square(rest @ table.whitener(noise)).sum(1) > 2 * flat.shape[1] + 10).reshape(shape)
        if (
            quiet := known & ~ndimage.binary_dilation(anomalous, iterations=2).ravel()
        ).sum() > 0.1 * known.sum():
            sound = quiet
    level = fitted(smooth, sound)
    strength = np.linalg.norm((smooth - bent @ level) @ gentle, axis=1)
    strong = (strength > max(np.quantile(strength[known], 0.99) / 2, 2.0)).reshape(shape)
    if (design := _beside_voids(bent, sound, strong, cell)) is not None:
        terms, used = design
        level = np.linalg.lstsq(terms[used], smooth[used], rcond=1e-4)[0][:3]
    rest = smooth - bent @ level
    energy = np.square(rest @ strict).sum(1)
    explained = _best_match(rest.reshape(*shape, -1), filters).ravel() ** 2
    # Strong voids and their halos are never clutter, however poorly they fit.
    halos = ndimage.maximum_filter(strong, 2 * round(2 * _HALO[1] / cell) + 1).ravel()
    clutter = _main_curves(rest[known & ~halos & (explained < 0.9 * energy)], noise)
    return ContrastField((flat - plane @ level).reshape(*shape, -1), rest.reshape(*shape, -1), noise, clutter)


def _main_curves(rest: np.ndarray, noise: float) -> np.ndarray:
    """The principal components of these cells that stand well above noise, at two standard deviations."""
    variances, curves = np.linalg.eigh(rest.T @ rest / max(len(rest), 1))
    return (2 * np.sqrt(variances.clip(min=0)) * curves).T[variances > 4 * noise**2]


def _beside_voids(
    plane: np.ndarray, sound: np.ndarray, strong: np.ndarray, cell: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The design matrix and cells for a plane that voids' halos do not tilt; None if there is no room."""
    away, inside = (cell * ndimage.distance_transform_edt(side).ravel() for side in (~strong, strong))
    beside = sound & (away > _HALO[0])
    if not strong.any() or beside.mean() < 0.1 or np.ptp(away[beside]) < 2 * _HALO[1]:
        return None
    terms = np.column_stack([plane, beside[:, None] * np.exp(-away[:, None] / _HALO)])
    # A strip of sound wall cannot fix the plane's tilt, so the void's interior is used too.
    interior = inside > 3 * _HALO[1]
    if interior.any():
        middle = plane[interior].mean(0)
        leverage = middle @ np.linalg.pinv(plane[beside].T @ plane[beside] / beside.sum()) @ middle
        if leverage > 10:
            return np.column_stack([terms, interior]), beside | interior
    return terms, beside


def outlines(field: ContrastField, table: ContrastCurves, cell: float) -> list[VoidOutline]:
    """Outline each peak of the matched filters' response that no stain could give."""
    curves = _curves(table)
    strict = table.whitener(field.noise)
    curves = curves[np.linalg.norm(curves @ strict, axis=1) > SIGNIFICANT]
    significance = _best_match(field.smooth, _filters(curves, strict))
    if significance.max() < SIGNIFICANT / 2:
        return []
    # A filter that is blind to stains responds mostly to timing, which changes across a void's rim and
    # would cut it into rings. Shapes are therefore drawn by one that only attenuates stains.
    tolerated = _tolerated(table, field.noise)
    filters = tolerated * _filters(curves, table.whitener(tolerated))
    score = _best_match(field.smooth, filters) / field.noise
    # A peak is its own void if a valley a fifth lower, and deeper than noise, separates it from higher ones.
    peaks = h_maxima(np.log(score.clip(min=0) + 2 * SIGNIFICANT), 0.22)
    basins = watershed(-score, ndimage.label(peaks, np.ones((3, 3)))[0], mask=score > 1)
    slope = ndimage.gaussian_gradient_magnitude(np.log(score.clip(min=1)), max(0.03 / cell, 1)) / cell
    flat = (slope < _FLAT) & (significance > 2 * SIGNIFICANT)
    found = []
    for label, box in enumerate(ndimage.find_objects(basins), 1):
        smooth = field.smooth[box]
        for part, high in _plateaus(score[box] * (basins[box] == label), flat[box], cell):
            # Water can be so like a stain that only the fit, which pools its cells, tells them apart.
            strong = np.median(score[box][high]) > 3 * SIGNIFICANT
            if np.median(significance[box][high]) < SIGNIFICANT / (1 + strong):
                continue
            weights = filters[:, (smooth[high].mean(0) @ filters).argmax()]
            level = part * (smooth @ weights)
            level /= np.quantile(level[high], 0.85)
            if (mask := above(level, 0.5)).sum() >= _LEAST_CELLS:
                found.append(VoidOutline(box, mask, level, weights))
    return found


def _plateaus(score: np.ndarray, flat: np.ndarray, cell: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The cells and the top of a peak, and of each plateau on its flank, where the void steps deeper."""
    summit = score >= 0.7 * score.max()
    patches = ndimage.label(flat & (score > 0.15 * score.max()) & ~summit)[0]
    wide = np.flatnonzero(np.bincount(patches.ravel())[1:] * cell**2 >= _LEAST_PLATEAU) + 1
    tops = [summit, *(patches == label for label in wide)]
    owner = np.argmin([ndimage.distance_transform_edt(~top) for top in tops], 0) if len(wide) else 0
    for index, top in enumerate(tops):
        yield (score > 0) & (owner == index), top


def above(level: np.ndarray, fraction: float) -> np.ndarray:
    """The patch around the peak in which the level is at least this."""
    parts = ndimage.label(level >= fraction)[0]
    return ndimage.binary_fill_holes(parts == parts.flat[level.argmax()]) & (level > 0)


def _curves(table: ContrastCurves) -> np.ndarray:
    """A subset of the table's curves that is dense enough to match any void."""
    return table.contrast[::2, :, 1::2, 0].reshape(-1, table.basis.shape[1])


def _tolerated(table: ContrastCurves, noise: float) -> float:
    """The noise level at which a filter's response to a stain is halved."""
    return max(float(np.linalg.norm(table.stains[1:])), noise)


def _filters(curves: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """The matched filters [component, curve], scaled to a unit response to noise."""
    whitened = curves @ whitener
    return whitener @ (whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-12)).T


def _best_match(contrast: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Each cell's largest response to any of the filters."""
    return np.array([(row @ filters).max(1, initial=0) for row in contrast])
