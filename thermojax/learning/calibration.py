"""Turning a predicted spread into intervals that hold what they claim."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError


def spread_scale(errors: ArrayLike, std: ArrayLike, coverage: float = 0.9) -> float:
    """The split-conformal factor for which |error| ≤ z · factor · std holds with probability `coverage`.

    z is the two-sided normal quantile, 1.645 at 0.9. Give held-out errors; NaN in either array is left out.
    """
    z, ratios = _quantile(coverage, "coverage"), _ratios(errors, std)
    rank = math.ceil(round((ratios.size + 1) * coverage, 9))
    if rank > ratios.size:
        raise InputError(f"errors: {ratios.size} values are too few to calibrate a coverage of {coverage}")
    ratio = float(np.partition(ratios, rank - 1)[rank - 1])
    if math.isinf(ratio):
        raise InputError(f"std: zero at too many errors for any factor to reach a coverage of {coverage}")
    return ratio / z


def coverage(errors: ArrayLike, std: ArrayLike, level: float = 0.9) -> float:
    """The share of errors inside the normal interval of that `level`. NaN in either array is left out."""
    return float(np.mean(_ratios(errors, std) <= _quantile(level, "level")))


def _quantile(level: float, name: str) -> float:
    if not 0 < level < 1:
        raise InputError(f"{name}: {level} is not between 0 and 1")
    return NormalDist().inv_cdf((1 + level) / 2)


def _ratios(errors: ArrayLike, std: ArrayLike) -> np.ndarray:
    """|error| / std where both are known."""
    size, spread = np.abs(np.asarray(errors, float)), np.asarray(std, float)
    if spread.ndim and spread.shape != size.shape:
        raise InputError(f"std: shape {spread.shape} differs from that of the errors, {size.shape}")
    if (spread < 0).any():
        raise InputError("std: has negative values")
    known = ~np.isnan(size) & ~np.isnan(spread)
    if not known.any():
        raise InputError("errors: no value is known")
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(size == 0, 0.0, size / spread)[known]
