"""Taguchi's signal-to-noise ratios."""

from typing import Any

import numpy as np

from thermojax.errors import InputError

GOALS = ("larger", "smaller", "nominal")


def signal_to_noise(responses: Any, goal: str, target: float | None = None) -> float:
    """The ratio in dB of one run's repeats, higher being better. NaN where it has no meaning.

    larger: -10 log mean(1/y²), for y > 0. smaller: -10 log mean(y²), for y ≥ 0.
    nominal: 10 log(ȳ²/s²) for y of one sign, or with a target -10 log mean((y - target)²).

    >>> round(signal_to_noise([0.91, 0.92], "larger"), 3)
    -0.772
    """
    check_goal(goal, target)
    y = np.asarray(responses, float).ravel()
    if goal == "larger":
        loss = np.mean(y**-2) if y.min() > 0 else 0
    elif goal == "smaller":
        loss = np.mean(y**2) if y.min() >= 0 else 0
    elif target is not None:
        loss = np.mean((y - target) ** 2)
    else:
        loss = y.var(ddof=1) / y.mean() ** 2 if np.ptp(y) > 0 and y.min() * y.max() >= 0 else 0
    return float(-10 * np.log10(loss)) if loss > 0 else np.nan


def check_goal(goal: str, target: float | None) -> None:
    if goal not in GOALS:
        raise InputError(f"the goal must be one of {', '.join(GOALS)}, not {goal!r}")
    if target is not None and (goal != "nominal" or not np.isfinite(target)):
        raise InputError(f"a target is a finite number for the goal nominal; got {target} for {goal}")
