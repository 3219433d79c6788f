"""Take the sound wall out of a series, and outline what then behaves like a void."""

from collections.abc import Iterator
from itertools import product, starmap
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from thermojax.constants import NORMAL_MAD
from thermojax.dam.depth_map.series import Series
from thermojax.dam.depth_map.signatures import Signatures

SIGNIFICANT = 6.0  # standard deviations
_LEAST_NOISE = 0.025  # K; no model is truer than this
_SMOOTHING = 0.02  # m
_LEAST_CELLS = 7
_SKIRTS = np.array([0.06, 0.13])  # m, over which the contrast beside a void falls by e
_FLAT = 2.0  # per m; the contrast around a void fades at least twice as fast
_LEAST_TERRACE = 0.02  # m²


class Field(NamedTuple):
    """`contrast[row, column, component]` against sound wall, and the `noise` in K left after smoothing.

    Each row of `clutter` is a course that the sound wall was found to vary by, as when vignetting drifts.
    """

    contrast: np.ndarray
    smooth: np.ndarray
    noise: float
    clutter: np.ndarray


class Outline(NamedTuple):
    """Within `box`, `level` is contrast @ `weights` as a share of its peak, and above half in `mask`."""

    box: tuple[slice, slice]
    mask: np.ndarray
    level: np.ndarray
    weights: np.ndarray


def contrast_field(series: Series, signatures: Signatures, cell: float) -> Field:
    """Each frame less its own plane through the sound cells, which holds the camera's bias and gradient."""
    count, *shape = series.stack.shape
    sigma = min(_SMOOTHING / cell, 1.5)
    centred = series.stack - series.stack.mean((1, 2), keepdims=True)
    flat = centred.reshape(count, -1).T @ signatures.basis.astype(np.float32)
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

    def lowest(course: np.ndarray, tilting: bool) -> np.ndarray:
        """Voids like this one score above sound wall, which is so found from below even if it is scarce."""
        score, sound = smooth @ gentle @ (course @ gentle), known
        for share in (0.6, 0.4, 0.3, 0.2, 0.2, 0.2):
            excess = score - tilting * bent @ fitted(score, sound)
            sound = known & (excess <= np.quantile(excess[known], share))
        return sound

    def oddness(sound: np.ndarray) -> float:
        """How much of the view then differs from sound wall, and above all in a way that no void does."""
        level = fitted(smooth, sound)
        rest = (smooth - bent @ level)[known][:: known.sum() // 5000 + 1]
        energy = np.square(rest @ strict).sum(1)
        unexplained = energy - (rest @ filters).max(1).clip(min=0) ** 2
        # Of two readings that explain as much, the likelier asks for less gradient of the camera.
        tilt = np.log1p(np.linalg.norm(level[1:] @ gentle))
        return float(np.mean(unexplained.clip(max=200) + 0.3 * energy.clip(max=200)) + 40 * tilt)

    noise = noise_of(smooth - bent @ fitted(smooth, known), known)
    strict, gentle = signatures.whitener(noise), signatures.whitener(_tolerated(signatures, noise))
    filters = _filters(_courses(signatures), strict)
    # A void along one side of the view looks much like a gradient, so level references compete too.
    rivals = product(signatures.contrast[2, 4, 1::3, 0], (True, False))
    sound = min(starmap(lowest, rivals), key=oddness)
    for _ in range(3):
        rest = smooth - bent @ fitted(smooth, sound)
        noise = noise_of(rest, sound)
        odd = (np.square(rest @ signatures.whitener(noise)).sum(1) > 2 * flat.shape[1] + 10).reshape(shape)
        if (calm := known & ~ndimage.binary_dilation(odd, iterations=2).ravel()).sum() > 0.1 * known.sum():
            sound = calm
    level = fitted(smooth, sound)
    strength = np.linalg.norm((smooth - bent @ level) @ gentle, axis=1)
    strong = (strength > max(np.quantile(strength[known], 0.99) / 2, 2.0)).reshape(shape)
    if (design := _beside_voids(bent, sound, strong, cell)) is not None:
        terms, used = design
        level = np.linalg.lstsq(terms[used], smooth[used], rcond=1e-4)[0][:3]
    rest = smooth - bent @ level
    energy = np.square(rest @ strict).sum(1)
    explained = _best_match(rest.reshape(*shape, -1), filters).ravel() ** 2
    # Strong voids and their skirts are never clutter, however poorly they fit.
    skirts = ndimage.maximum_filter(strong, 2 * round(2 * _SKIRTS[1] / cell) + 1).ravel()
    clutter = _main_courses(rest[known & ~skirts & (explained < 0.9 * energy)], noise)
    return Field((flat - plane @ level).reshape(*shape, -1), rest.reshape(*shape, -1), noise, clutter)


def _main_courses(rest: np.ndarray, noise: float) -> np.ndarray:
    """The principal components of these cells that stand well above noise, each at twice its spread."""
    variances, courses = np.linalg.eigh(rest.T @ rest / max(len(rest), 1))
    return (2 * np.sqrt(variances.clip(min=0)) * courses).T[variances > 4 * noise**2]


def _beside_voids(
    plane: np.ndarray, sound: np.ndarray, strong: np.ndarray, cell: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Terms and cells that fit the plane untilted by the faint skirts of voids, if there is room for it."""
    away, inside = (cell * ndimage.distance_transform_edt(side).ravel() for side in (~strong, strong))
    beside = sound & (away > _SKIRTS[0])
    if not strong.any() or beside.mean() < 0.1 or np.ptp(away[beside]) < 2 * _SKIRTS[1]:
        return None
    terms = np.column_stack([plane, beside[:, None] * np.exp(-away[:, None] / _SKIRTS)])
    # A strip of sound wall cannot carry the plane far. The void's own interior then tells the tilt.
    interior = inside > 3 * _SKIRTS[1]
    if interior.any():
        middle = plane[interior].mean(0)
        leverage = middle @ np.linalg.pinv(plane[beside].T @ plane[beside] / beside.sum()) @ middle
        if leverage > 10:
            return np.column_stack([terms, interior]), beside | interior
    return terms, beside


def outlines(field: Field, signatures: Signatures, cell: float) -> list[Outline]:
    """Peaks of void-like contrast that no stain could give, each with the filter that suits it best."""
    courses = _courses(signatures)
    strict = signatures.whitener(field.noise)
    courses = courses[np.linalg.norm(courses @ strict, axis=1) > SIGNIFICANT]
    significance = _best_match(field.smooth, _filters(courses, strict))
    if significance.max() < SIGNIFICANT:
        return []
    # A filter that is blind to stains answers mostly to timing, which changes across a void's rim and
    # would cut it into rings. Shapes are therefore drawn by one that only tones stains down.
    tolerated = _tolerated(signatures, field.noise)
    filters = tolerated * _filters(courses, signatures.whitener(tolerated))
    score = _best_match(field.smooth, filters) / field.noise
    # A peak is its own void if a valley a fifth lower, and deeper than noise, parts it from higher ones.
    peaks = h_maxima(np.log(score.clip(min=0) + 2 * SIGNIFICANT), 0.22)
    basins = watershed(-score, ndimage.label(peaks, np.ones((3, 3)))[0], mask=score > 1)
    slope = ndimage.gaussian_gradient_magnitude(np.log(score.clip(min=1)), max(0.03 / cell, 1)) / cell
    flat = (slope < _FLAT) & (significance > 2 * SIGNIFICANT)
    found = []
    for label, box in enumerate(ndimage.find_objects(basins), 1):
        smooth = field.smooth[box]
        for part, high in _terraces(score[box] * (basins[box] == label), flat[box], cell):
            if np.median(significance[box][high]) < SIGNIFICANT:
                continue
            weights = filters[:, (smooth[high].mean(0) @ filters).argmax()]
            level = part * (smooth @ weights)
            level /= np.quantile(level[high], 0.85)
            if (mask := above(level, 0.5)).sum() >= _LEAST_CELLS:
                found.append(Outline(box, mask, level, weights))
    return found


def _terraces(score: np.ndarray, flat: np.ndarray, cell: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The land of a peak, and of each terrace on its flank, where the void steps deeper; and their tops."""
    summit = score >= 0.7 * score.max()
    patches = ndimage.label(flat & (score > 0.15 * score.max()) & ~summit)[0]
    wide = np.flatnonzero(np.bincount(patches.ravel())[1:] * cell**2 >= _LEAST_TERRACE) + 1
    tops = [summit, *(patches == label for label in wide)]
    owner = np.argmin([ndimage.distance_transform_edt(~top) for top in tops], 0) if len(wide) else 0
    for index, top in enumerate(tops):
        yield (score > 0) & (owner == index), top


def above(level: np.ndarray, share: float) -> np.ndarray:
    """The patch around the peak in which the level is at least this."""
    parts = ndimage.label(level >= share)[0]
    return ndimage.binary_fill_holes(parts == parts.flat[level.argmax()]) & (level > 0)


def _courses(signatures: Signatures) -> np.ndarray:
    """Enough of the table's voids to match any of them."""
    return signatures.contrast[::2, 1::2, :, 0].reshape(-1, signatures.basis.shape[1])


def _tolerated(signatures: Signatures, noise: float) -> float:
    """The noise at which a filter halves its answer to a stain, and no more."""
    return max(float(np.linalg.norm(signatures.stains[1:])), noise)


def _filters(courses: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    whitened = courses @ whitener
    return whitener @ (whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-12)).T


def _best_match(contrast: np.ndarray, filters: np.ndarray) -> np.ndarray:
    return np.array([(row @ filters).max(1, initial=0) for row in contrast])
