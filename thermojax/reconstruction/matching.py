"""Which palette a picture is in, and where it lies on its true temperatures."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.pictures.palettes import PALETTES
from thermojax.imaging.resampling import resized
from thermojax.imaging.thermogram import Thermogram
from thermojax.reconstruction.alignment import MOST_UNEXPLAINED, align
from thermojax.reconstruction.limits import Limits, estimated_limits
from thermojax.reconstruction.resizing import frame_of

_FOLLOWS = 0.98  # the correlation with the truth of colours that were read with the right palette


def levels_of(rgb: np.ndarray, matrix: np.ndarray) -> tuple[Thermogram | None, str | None]:
    """Each pixel's place along the scale, from 0 to 1, and our palette that gave it if there is no bar."""
    by_bar, under = None, resized(matrix, frame_of(rgb).shape)
    with suppress(InputError):
        by_bar = imaging.invert(rgb, (0, 1), scale="linear")
    # A strip of the scene can pass for a bar, so one that reads little, or badly, has to beat the palettes.
    fit, share = correlation(by_bar, under), by_bar.valid.mean() if by_bar else 0
    if fit < _FOLLOWS or share < 0.7:
        for palette in PALETTES:
            with suppress(InputError):
                levels = imaging.invert(rgb, (0, 1), palette=palette)
                own_fit, own_share = correlation(levels, under), levels.valid.mean()
                if (
                    own_fit > _FOLLOWS
                    and own_share > 0.3
                    and (own_fit > fit + 0.01 or own_share > share + 0.2)
                ):
                    return levels, palette
    return by_bar, None


def correlation(levels: Thermogram | None, temperature: np.ndarray) -> float:
    if levels is None or (known := np.isfinite(levels.temperature + temperature)).sum() < 2:
        return 0.0
    from scipy.stats import rankdata  # slow to import, and predicting does without

    values = np.array([levels.temperature[known], temperature[known]])[:, :: 1 + known.sum() // 10_000]
    # Stray edges spoil the plain correlation of a flat scene, and a flat background that of the ranks.
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num([np.corrcoef(v)[0, 1] for v in (values, rankdata(values, axis=1))]).max())


def registered(
    path: Path,
    scene: np.ndarray,
    matrix: np.ndarray,
    levels: Thermogram | None,
    what: str,
    limits: Limits | None,
    *,
    may_zoom: bool,
) -> tuple[np.ndarray, str]:
    """The temperatures on the pixels of `scene`, and a note if they were moved."""
    (rows, columns), (height, width) = matrix.shape, scene.shape[:2]
    if abs(np.log(rows * width / (columns * height))) > 0.03:
        raise InputError(
            f"{path}: the picture is {width} x {height} pixels, but {what} are {columns} x {rows}; "
            "a pair must have the same proportions"
        )
    visible = np.isfinite(levels.temperature) if levels else np.ones((height, width), bool)
    found = align(scene, visible, clipped(matrix, limits, levels), may_zoom=may_zoom)
    if not np.ptp(scene, axis=(0, 1)).any():
        raise InputError(f"{path}: the picture is all of one colour, so it cannot be matched with {what}")
    if found.unexplained > MOST_UNEXPLAINED:
        raise InputError(
            f"{path}: the picture does not match {what}: its colours explain only "
            f"{max(1 - found.unexplained, 0):.0%} of their variance. Is it a photograph, a blend with one, "
            "or of another frame?"
        )
    move = f"{found.right:z.1f} pixels right and {found.down:z.1f} down, enlarged {found.zoom:.2f} times"
    note = f"The true temperatures were moved onto the picture: {move}." if found.moved else ""
    return found.apply(matrix, scene.shape), note


def clipped(matrix: np.ndarray, limits: Limits | None, levels: Thermogram | None) -> np.ndarray:
    """Beyond its limits a scale has no more colours, so the variance there is no fault of the pair."""
    if limits is None and levels:
        under = resized(matrix, levels.shape)
        if (shown := levels.valid & np.isfinite(under)).any():
            limits = estimated_limits(levels.temperature[shown], under[shown])
    if limits is None or np.mean((limits[0] < matrix) & (matrix < limits[1])) < 0.05:
        return matrix  # such limits are wrong, which a later check says more clearly
    return np.clip(matrix, *limits)
