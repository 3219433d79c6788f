"""Warm bands, sought by matched filters against the shapes that normal curves take.

Normal curves are taken as Gaussian, with a learnt mean and covariance and any level. A band's height is then
a generalised least-squares estimate, and its significance is that height over its standard error. So a
gradient or a warm end that is common among normal parts counts for little, and a rare shape for much.
"""

from typing import NamedTuple

import numpy as np

from thermojax.substation.diagnosis.profiles import PLACES
from thermojax.substation.diagnosis.strips import bridged, known_mean

BINS = 64
_MIDDLES = PLACES.reshape(BINS, -1).mean(axis=1)
_NOISE = 0.08  # K in each bin, so that no shape is taken as impossible
_ANY_LEVEL = 1e4  # K²
_ROUGH = 3.0  # how much of a curve's own roughness, over neighbouring bins, is added to that noise

# The full widths at half height, as shares of the length; rounded bands, and flat ones.
_CENTRES, _WIDTHS, _POWERS = (
    grid.ravel() for grid in np.meshgrid(_MIDDLES, [0.07, 0.1, 0.14, 0.2, 0.28, 0.4], [2, 8])
)
_SHAPES = 0.5 ** np.abs(2 * (_MIDDLES[:, None] - _CENTRES) / _WIDTHS) ** _POWERS


class Band(NamedTuple):
    """`start` and `end` are shares of the length, at half of the height `kelvin`."""

    significance: float
    kelvin: float
    start: float
    end: float


class Shapes(NamedTuple):
    """The mean and covariance of normal curves, over `BINS` places. Both read the same from either end."""

    mean: np.ndarray
    covariance: np.ndarray

    def band(self, curve: np.ndarray) -> Band:
        """The warm band that best explains a curve."""
        values = _binned(curve)
        known = np.isfinite(values)
        residual = values[known] - self.mean[known]
        residual -= residual.mean()
        noise = _NOISE**2 + (_ROUGH * np.median(np.abs(np.diff(residual, 2)))) ** 2
        covariance = self.covariance[np.ix_(known, known)] + noise * np.eye(known.sum()) + _ANY_LEVEL
        shapes = _SHAPES[known]
        filters = np.linalg.inv(covariance) @ shapes
        precision = np.maximum((filters * shapes).sum(axis=0), 1e-12)
        heights = residual @ filters / precision
        # A band's top must be in view, or a slope at the edge of a gap would be read as the foot of a peak.
        significance = np.where(shapes.max(axis=0) > 0.9, heights * np.sqrt(precision), -np.inf)
        best = significance.argmax()
        start, end = np.clip(_CENTRES[best] + np.array([-0.5, 0.5]) * _WIDTHS[best], 0, 1)
        return Band(float(significance[best]), float(heights[best]), float(start), float(end))

    def normal_range(self, curve: np.ndarray, band: Band | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Three standard deviations below and above a normal curve with the level and slope of this one."""
        line = np.vander(_MIDDLES, 2)
        detrend = np.eye(BINS) - line @ np.linalg.pinv(line)
        spread = np.sqrt(np.diag(detrend @ self.covariance @ detrend) + _NOISE**2)
        mean, reach = (np.interp(PLACES, _MIDDLES, values) for values in (self.mean, 3 * spread))
        known = np.isfinite(curve)
        if band:
            clear = known & (np.abs(PLACES - (band.start + band.end) / 2) > 0.8 * (band.end - band.start))
            known = clear if clear.sum() > known.sum() / 4 else known
        middle = mean + np.polyval(np.polyfit(PLACES[known], (curve - mean)[known], 1), PLACES)
        return middle - reach, middle + reach


def fit_shapes(curves: list[np.ndarray], *, signed: bool) -> Shapes:
    """`signed` curves are differences, which are as likely upside down."""
    rows = np.array([bridged(_binned(curve)) for curve in curves])
    rows = np.concatenate([rows, rows[:, ::-1]])
    rows -= rows.mean(axis=1, keepdims=True)
    mean = np.zeros(BINS) if signed else rows.mean(axis=0)
    return Shapes(mean, (rows - mean).T @ (rows - mean) / len(rows))


def _binned(curve: np.ndarray) -> np.ndarray:
    return known_mean(curve.reshape(BINS, -1))
