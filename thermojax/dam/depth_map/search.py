"""Take the sound wall out of a series, and outline what then behaves like a void."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from thermojax.dam.depth_map.series import Series
from thermojax.dam.depth_map.signatures import Signatures

SIGNIFICANT = 6.0  # standard deviations
_LEAST_NOISE = 0.01  # K; no model is truer than this
_SMOOTHING = 0.02  # m
_LEAST_CELLS = 7
_NORMAL_MAD = 1.4826
_CHUNK = 65536


class Field(NamedTuple):
    """`contrast[row, column, component]` against sound wall, and the `noise` in K left after smoothing."""

    contrast: np.ndarray
    smooth: np.ndarray
    noise: float


class Outline(NamedTuple):
    """Where, within `box`, contrast @ `weights` is above half of its peak."""

    box: tuple[slice, slice]
    mask: np.ndarray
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
        return max(_NORMAL_MAD * float(np.median(abs(last))), _LEAST_NOISE)

    # Voids all score above sound wall, so the sound cells are found from below, even if they are few.
    whitener = signatures.whitener(noise_of(smooth - bent @ fitted(smooth, known), known))
    score = smooth @ whitener @ (signatures.contrast[2, 4, 4, 0] @ whitener)
    sound = known
    for share in (0.6, 0.4, 0.3, 0.2, 0.2, 0.2):
        above = score - bent @ fitted(score, sound)
        sound = known & (above <= np.quantile(above[known], share))
    for _ in range(3):
        rest = smooth - bent @ fitted(smooth, sound)
        noise = noise_of(rest, sound)
        odd = (np.square(rest @ signatures.whitener(noise)).sum(1) > 2 * flat.shape[1] + 10).reshape(shape)
        if (calm := known & ~ndimage.binary_dilation(odd, iterations=2).ravel()).sum() > 0.1 * known.sum():
            sound = calm
    level = fitted(smooth, sound)
    return Field(
        (flat - plane @ level).reshape(*shape, -1), (smooth - bent @ level).reshape(*shape, -1), noise
    )


def outlines(field: Field, signatures: Signatures) -> list[Outline]:
    """Matched filters find the peaks, and each is outlined through the filter that suits it best."""
    whitener = signatures.whitener(field.noise)
    courses = signatures.contrast[2::2, 1::2, :, 0].reshape(-1, len(whitener)) @ whitener
    strength = np.linalg.norm(courses, axis=1)
    filters = whitener @ (courses / strength[:, None])[strength > SIGNIFICANT].T
    flat = field.smooth.reshape(-1, len(whitener))
    scores = [(flat[at : at + _CHUNK] @ filters).max(1) for at in range(0, len(flat), _CHUNK)]
    score = np.concatenate(scores).reshape(field.smooth.shape[:2])
    if score.max() < SIGNIFICANT:
        return []
    # A peak is its own void if a valley a quarter lower, and deeper than noise, parts it from higher ones.
    height = np.log(score.clip(min=0) + 2 * SIGNIFICANT)
    peaks = h_maxima(height, 0.22).astype(bool) & (score > SIGNIFICANT)
    basins = watershed(-score, ndimage.label(peaks, np.ones((3, 3)))[0], mask=score > SIGNIFICANT / 4)
    found = []
    for label, box in enumerate(ndimage.find_objects(basins), 1):
        basin, smooth = basins[box] == label, field.smooth[box]
        top = basin & (score[box] >= 0.9 * score[box][basin].max())
        weights = filters[:, (smooth[top].mean(0) @ filters).argmax()]
        level = smooth @ weights
        parts = ndimage.label(basin & (level >= level[top].mean() / 2))[0]
        mask = ndimage.binary_fill_holes(np.isin(parts, parts[top]) & (parts > 0)) & basin
        if mask.sum() >= _LEAST_CELLS:
            found.append(Outline(box, mask, weights))
    return found
