"""The figures that describe a predicted field, and the inversion it is compared with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thermojax import imaging, learning
from thermojax.learning.calibration import coverage
from thermojax.reconstruction.fields import Field
from thermojax.reconstruction.resizing import cropped

HOT_SHARE = 0.1  # the paper gives none, but its three means in Table 2 imply this
_BORDER = 0.02  # of each side, left out of the background


def inverted(
    picture: np.ndarray, limits: tuple[float, float], bar: Sequence[int] | None = None
) -> np.ndarray:
    """°C by scale-bar inversion with the overlays inpainted."""
    return imaging.inpaint(imaging.invert(picture, limits, bar=bar)).temperature


def region_statistics(field: Field) -> dict[str, Any]:
    """The paper's Table 2: the spread over all, the hottest tenth, and the rest less the border."""
    temperature, known = field.temperature, np.isfinite(field.temperature)
    hot = temperature >= np.quantile(temperature[known], 1 - HOT_SHARE)
    rows, columns = (int(_BORDER * side) for side in temperature.shape)
    inside = np.pad(np.ones(np.subtract(hot.shape, (2 * rows, 2 * columns)), bool), ((rows,), (columns,)))
    y, x = np.unravel_index(np.nanargmax(temperature), temperature.shape)
    statistics: dict[str, Any] = {
        "min_c": float(np.nanmin(temperature)),
        "max_c": float(temperature[y, x]),
        "hottest": {"x": int(x), "y": int(y), "std_k": float(field.std[y, x])},
    }
    for name, region in {"whole": known, "hot_spot": hot, "background": known & ~hot & inside}.items():
        statistics[name] = {
            key: float(values[region].mean(dtype=float)) if region.any() else np.nan
            for key, values in {"mean_c": temperature, "mean_std_k": field.std}.items()
        }
    return statistics


def errors(truth: np.ndarray, temperature: np.ndarray, std: np.ndarray | None = None) -> dict[str, float]:
    """Scores over the pixels known in both. With `std`, also the share inside the 90% intervals."""
    truth = cropped(truth, temperature.shape)
    known = np.isfinite(truth) & np.isfinite(temperature)
    error = temperature[known] - truth[known]
    scores = learning.regression_scores(truth[known], temperature[known])
    found = {"rmse_k": scores["rmse"], "mae_k": scores["mae"], "r2": scores["r2"], "bias_k": error.mean()}
    if std is not None:
        found["coverage_90"] = coverage(error, std[known])
    return {key: float(value) for key, value in found.items()}


def mean_errors(each: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each score over pictures, and their number."""
    return {key: float(np.mean([one[key] for one in each])) for key in each[0]} | {"pictures": len(each)}
