"""The confirmation run: does the response at the best levels agree with the prediction?"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thermojax.doe.analysis import Analysis
from thermojax.doe.designs import Trial
from thermojax.doe.study import Experiment, carry_out
from thermojax.errors import InputError


class Confirmation(NamedTuple):
    """Confirmation runs beside their prediction.

    If main effects add, the `mean` of the `observed` responses should lie from `low` to `high`.
    """

    levels: dict[str, Any]
    observed: tuple[float, ...]
    mean: float
    predicted: float
    low: float
    high: float
    confirmed: bool


def confirm(
    analysis: Analysis,
    observed: float | Sequence[float] | Experiment,
    *,
    repeats: int = 1,
    levels: Mapping[str, Any] | None = None,
) -> Confirmation:
    """Check responses measured at the best levels, or at `levels`. A function is run `repeats` times."""
    levels = dict(analysis.best_levels if levels is None else levels)
    prediction = analysis.predict(levels)
    if callable(observed):
        results = [carry_out(observed, Trial(0, n, levels), None) for n in range(1, repeats + 1)]
        observed = [result.get(analysis.response, result.get("response", np.nan)) for result in results]
    y = np.asarray(observed, float).ravel()
    if not y.size or not np.isfinite(y).all():
        raise InputError(f"a confirmation needs one or more finite values of {analysis.response}")
    margin = analysis.anova.margin(prediction.leverage + 1 / y.size, analysis.confidence)
    mean, predicted = float(y.mean()), prediction.mean
    agrees = bool(np.isclose(mean, predicted, rtol=1e-12, atol=margin))
    return Confirmation(
        levels, tuple(y.tolist()), mean, predicted, predicted - margin, predicted + margin, agrees
    )
