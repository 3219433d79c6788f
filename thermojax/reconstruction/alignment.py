"""Whether a picture shows a matrix of temperatures, and where.

In a true pair, temperature is a function of colour, whatever the palette. A photograph, another frame, a zoom
or a shift all leave some of its variance unexplained.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize

from thermojax.imaging.resampling import resized

MOST_UNEXPLAINED = 0.2
_SAMPLES = 8000
_WORTHWHILE = 0.8  # a move must bring the unexplained share down to this much of what it was
_SETTLED = 0.002  # and with less than this unexplained, none is looked for


class Alignment(NamedTuple):
    """The picture shows the matrix enlarged by `zoom` about its middle, then moved by these many pixels."""

    unexplained: float
    zoom: float = 1.0
    down: float = 0.0
    right: float = 0.0

    @property
    def moved(self) -> bool:
        return self[1:] != (1, 0, 0)

    def apply(self, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The matrix on the picture's pixels; NaN where the picture shows what lies beyond it."""
        if not self.moved:
            return resized(matrix, shape)
        places = _places(np.indices(shape[:2], np.float32).reshape(2, -1), shape, matrix.shape, self[1:])
        values = ndimage.map_coordinates(matrix, places, order=1, mode="nearest")
        beyond = ((places < -1) | (places > np.array(matrix.shape)[:, None])).any(axis=0)
        return np.where(beyond, np.float32(np.nan), values).reshape(shape[:2])


def align(picture: np.ndarray, scene: np.ndarray, matrix: np.ndarray, *, may_zoom: bool) -> Alignment:
    """The best place for `matrix` under the pixels that `scene` marks.

    Only a camera's own picture `may_zoom`. With that freedom, another frame could be made to fit.
    """
    shape = picture.shape[:2]
    candidates = np.flatnonzero(scene)
    chosen = np.random.default_rng(0).choice(candidates, min(_SAMPLES, len(candidates)), replace=False)
    pixels = np.array(np.unravel_index(chosen, shape))
    colours = np.unique((picture[*pixels] >> 3) @ np.array([1024, 32, 1]), return_inverse=True)[1]

    def unexplained(move: Sequence[float]) -> float:
        places = _places(pixels, shape, matrix.shape, move)
        return _unexplained(colours, ndimage.map_coordinates(matrix, places, float, order=1, mode="nearest"))

    still = Alignment(unexplained((1, 0, 0)))
    if still.unexplained < _SETTLED:
        return still
    zooms, reach = (0.8, 8.5) if may_zoom else (1.0, 1.0), (0.1 if may_zoom else 0.02) * max(shape)
    zoom = min((1, 1.25, 1.5, 2, 3, 4, 8) if may_zoom else (1,), key=lambda zoom: unexplained((zoom, 0, 0)))
    start = np.array([zoom, 0, 0])
    best = optimize.minimize(
        unexplained,
        start,
        method="Nelder-Mead",
        bounds=[zooms, (-reach, reach), (-reach, reach)],
        options={
            "initial_simplex": [start, *(start + np.diag([0.03 * zoom, *[0.008 * max(shape)] * 2]))],
            "maxfev": 90,
            "xatol": 0.05,
        },
    )
    # A lone smooth spot fits a little better at some other size, so a zoom needs stronger evidence.
    needed = _WORTHWHILE if abs(best.x[0] - 1) < 0.02 else _WORTHWHILE / 2
    return Alignment(float(best.fun), *best.x.tolist()) if best.fun < needed * still.unexplained else still


def _places(
    pixels: np.ndarray, picture: tuple[int, ...], matrix: tuple[int, ...], move: Sequence[float]
) -> np.ndarray:
    """Where the picture's `pixels` [2, n] lie in the matrix."""
    outer, inner = np.array(picture[:2])[:, None], np.array(matrix)[:, None]
    return (pixels - np.array(move[1:])[:, None] - (outer - 1) / 2) * inner / outer / move[0] + (
        inner - 1
    ) / 2


def _unexplained(colours: np.ndarray, values: np.ndarray) -> float:
    """The share of the variance left when each value is guessed from the other pixels of its colour."""
    known = np.isfinite(values)
    colours, values = colours[known], values[known]
    counts, sums = np.bincount(colours)[colours], np.bincount(colours, values)[colours]
    shared = counts > 1
    if shared.sum() < 16 or not values[shared].var():
        return 1.0
    guesses = (sums - values)[shared] / (counts[shared] - 1)
    return float(np.mean((values[shared] - guesses) ** 2) / values[shared].var())
