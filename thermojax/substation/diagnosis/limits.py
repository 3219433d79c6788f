"""Alarm limits for a stated false-alarm rate, from the scores of held-out normal images."""

import math
from collections.abc import Callable

import numpy as np

LEAST_IMAGES = 20
_TAIL, _LEAST_TAIL = 0.1, 8  # the share, and the least number, of scores that the tail is fitted to
_LEAST_SCALE = 0.1  # of the score where the tail starts; a steeper one is a wall that new images overrun
_GROSS = 2.0  # times a limit: no longer part of the tail


def limits_for(scores: np.ndarray, rate: float) -> np.ndarray:
    """A limit for each test of `scores[image, test]`, which is NaN where a test does not apply.

    The tests share the rate equally. Limits are then raised until no more than that share of these images
    fails any test. One gross outlier may fail regardless: it is likelier a defect or a wrong box than normal,
    and passing it would pass every lesser defect.
    """
    share = rate / scores.shape[1]
    rough = np.array([_tail_limit(one, share, _robust_mean) for one in scores.T])
    gross = scores > _GROSS * rough
    limits = np.array([_tail_limit(one, share, np.mean) for one in np.where(gross, np.nan, scores).T])
    failing = max(math.floor(rate * (len(scores) + 1) - 1 + 1e-9), int(gross.any()))
    passing = np.argsort(np.nanmax(scores / limits, axis=1))[: len(scores) - failing]
    return np.maximum(limits, np.nan_to_num(scores[passing]).max(axis=0))


def _tail_limit(scores: np.ndarray, rate: float, mean: Callable[[np.ndarray], float]) -> float:
    """The score that a share `rate` exceeds, if the highest scores fall off exponentially.

    The tail's scale is raised by one standard error, so fewer images give a more careful limit.
    """
    ordered = np.sort(scores[np.isfinite(scores)])[::-1]
    count = max(round(_TAIL * len(ordered)), _LEAST_TAIL)
    start, share = max(ordered[count], 1e-6), (count + 1) / (len(ordered) + 1)
    scale = max(mean(ordered[:count] - start) * (1 + 1 / math.sqrt(count)), _LEAST_SCALE * start)
    return float(start + scale * max(math.log(share / rate), 0))


def _robust_mean(exponential: np.ndarray) -> float:
    return float(np.median(exponential)) / math.log(2)
