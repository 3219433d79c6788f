"""Alarm limits for a stated false-alarm rate, from the scores of held-out normal images."""

import math

import numpy as np

LEAST_IMAGES = 20
_TAIL, _LEAST_TAIL = 0.1, 8  # the share, and the least number, of scores that the tail is fitted to
_LEAST_SCALE = 0.1  # of the score where the tail starts; a steeper one is a wall that new images overrun


def tail_limit(scores: np.ndarray, rate: float) -> float:
    """The score that a share `rate` exceeds, if the highest scores fall off exponentially.

    The tail's scale is raised by one standard error, so fewer images give a more careful limit.
    """
    ordered = np.sort(scores)[::-1]
    count = max(round(_TAIL * len(scores)), _LEAST_TAIL)
    share = (count + 1) / (len(scores) + 1)
    if rate >= share:
        return float(np.quantile(scores, 1 - rate, method="higher"))
    scale = (ordered[:count] - ordered[count]).mean() * (1 + 1 / math.sqrt(count))
    scale = max(scale, _LEAST_SCALE * ordered[count])
    return float(ordered[count] + scale * math.log(share / rate))


def limits_for(scores: np.ndarray, rate: float) -> np.ndarray:
    """A limit for each test of `scores[image, test]`, which is NaN where a test does not apply.

    The tests share the rate equally. Limits are then raised until no more than that share of these images
    fails any test.
    """
    limits = np.array([tail_limit(one[np.isfinite(one)], rate / scores.shape[1]) for one in scores.T])
    limits = np.maximum(limits, 1e-6)
    worst = np.nanmax(scores / limits, axis=1)
    passing = np.argsort(worst)[: len(scores) - math.floor(rate * (len(scores) + 1) - 1 + 1e-9)]
    return np.maximum(limits, np.nan_to_num(scores[passing]).max(axis=0))
