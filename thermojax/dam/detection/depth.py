"""A void's depth from one frame: from its contrast, its size and the width of its edge."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator, make_interp_spline

from thermojax.dam.detection.signatures import GAPS, OPEN, Signatures, at_radius

_CONTRAST_ERROR = 0.036  # relative: set on simulated walls whose constants are up to 10% off
_WIDTH_ERROR = 0.08  # relative, in the depth that an edge suggests
_DEPTH_ERROR = 0.008  # relative: for an unknown diffusivity, which scales every length
_THICKNESSES = np.geomspace(GAPS[0], GAPS[-1], 16)
_OPEN = _THICKNESSES >= 0.02


def estimate(
    table: Signatures,
    radius: float,
    contrast: float,
    contrast_error: float,
    edge_depth: float = 0.1,
    edge_error: float = np.inf,
) -> tuple[float, tuple[float, float]]:
    """The depth of an open cavity, and a 90% interval for a gap of any thickness from 2 mm.

    `contrast` is positive for the sign that voids have, `edge_depth` is the depth of the open cavity whose
    edge is as wide, and both errors are relative.
    """
    depths = np.geomspace(table.depths[0], table.depths[-1], 200)

    def spread(values: np.ndarray) -> np.ndarray:
        values = make_interp_spline(np.log(table.depths), values, k=1, axis=1)(np.log(depths))
        return PchipInterpolator(np.log(GAPS), values)(np.log(_THICKNESSES))

    peak = np.maximum(table.sign * spread(at_radius(table.peak, radius)), 1e-3)
    width = spread(at_radius(table.width, radius))
    looks = np.interp(width, width[np.abs(_THICKNESSES - GAPS[OPEN]).argmin()], depths)
    misfit = np.log(peak / contrast) ** 2 / (_CONTRAST_ERROR**2 + contrast_error**2)
    misfit += np.log(looks / edge_depth) ** 2 / (_WIDTH_ERROR**2 + edge_error**2)
    (depth,) = _quantiles(depths, misfit[_OPEN], [0.5])
    low, high = _quantiles(depths, misfit, [0.05, 0.95])
    return depth, (min(low, depth), max(high, depth))


def _quantiles(depths: np.ndarray, misfit: np.ndarray, shares: list[float]) -> list[float]:
    likelihood = np.exp(-0.5 * (misfit - misfit.min())).sum(0)
    likelihood = ndimage.gaussian_filter1d(likelihood, _DEPTH_ERROR / np.log(depths[1] / depths[0]))
    below = (likelihood.cumsum() - likelihood / 2) / likelihood.sum()
    return np.interp(shares, below, depths).tolist()
