"""How large the residuals are, and how much less they tell for being correlated."""

from typing import NamedTuple

import numpy as np
from scipy import fft

FLOOR = 1e-3  # K: the solvers' own tolerance, below which a residual means nothing


class Noise(NamedTuple):
    """`rms` is the residuals' size in K, and `white` that of their part that is new in each reading.

    It takes `inflation` readings to tell as much as one independent reading would.
    """

    rms: float
    white: float
    inflation: float

    @property
    def effective(self) -> float:
        """The independent noise, in K, that would leave a fit as uncertain."""
        return self.rms * self.inflation**0.5


def noise_of(residuals: np.ndarray, fitted: float) -> Noise:
    """From `residuals[t, sensor]`, with NaN for gaps, left by a fit of so many numbers."""
    known = np.isfinite(residuals)
    count, squares = int(known.sum()), float(np.nansum(residuals**2))
    rms = (squares / max(count - fitted, 1)) ** 0.5
    if rms <= FLOOR:
        return Noise(FLOOR, FLOOR, 1.0)
    series = [column[np.isfinite(column)] for column in residuals.T]
    bends = np.concatenate([np.diff(column, 2) for column in series])
    white = float(np.sqrt(np.mean(bends**2) / 6)) if bends.size else rms
    inflation = sum(_correlation_time(column, fitted) * (column @ column) for column in series) / squares
    # Sensors that err together count as fewer.
    together = np.nansum(residuals, axis=1)[known.any(axis=1)]
    inflation = max(inflation, _correlation_time(together, fitted) * (together @ together) / squares)
    return Noise(rms, max(white, FLOOR), float(np.clip(inflation, 1, count)))


def _correlation_time(series: np.ndarray, fitted: float) -> float:
    """The sum of the autocorrelations at all lags, or 1 where chance explains them."""
    count = len(series)
    if count < 8 or not series.any():
        return 1.0
    covariance = fft.irfft(abs(fft.rfft(series, 2 * count)) ** 2)[:count]
    correlation = covariance / covariance[0]
    if max(correlation[1], correlation[1:5].sum() / 2) < 2 / count**0.5:
        return 1.0
    # A fit absorbs the slowest part of the errors, so that its residuals look less correlated than they are.
    first = min(correlation[1] + (fitted + 1) * (1 + 2 * correlation[1]) / count, 1 - 1 / count)
    # The first sum is exact for errors that fade geometrically; the second sees a drift under white noise.
    positive = correlation[1 : 1 + np.argmax(np.r_[correlation[1:], 0] <= 0)]
    return float(max((1 + first) / (1 - first), 1 + 2 * positive.sum()))
