"""The numbers that loggers write in place of a missing value, such as 9999 and -999."""

import numpy as np

_MARKS = (99, 99.9, 99.99, 999, 999.9, 999.99, 6999, 7999, 9900, 9999, 9999.9, 99999, 999999, 32767, 32768)
_LEAST_LEAP = 50.0  # K, or W/m²


def is_mark(values: np.ndarray) -> np.ndarray:
    """Where a value is spelt like a mark. It is one only if it cannot be real: 999 W/m² is sunshine."""
    return np.isin(abs(values), _MARKS)


def stray_marks(values: np.ndarray) -> np.ndarray:
    """The marks in a series with no known bounds: those further from its other values than these spread.

    Among a few typed steps, such as 20 and then 99, a value below 100 is meant.
    """
    marked = is_mark(values)
    others = values[~marked & ~np.isnan(values)]
    if not (marked.any() and others.size):
        return np.zeros_like(marked)
    leap = max(np.ptp(others), _LEAST_LEAP)
    far = (values > others.max() + leap) | (values < others.min() - leap)
    return marked & far & ((abs(values) > 100) | (len(np.unique(others)) > 3))
