"""Temperature fields: what a model learns from and what it predicts, with their statistics and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from thermojax import imaging, learning
from thermojax.files.atomic import PathLike
from thermojax.imaging.pictures.pixels import Picture
from thermojax.imaging.pictures.rendering import split_margin
from thermojax.learning.calibration import coverage

KIND = "thermojax reconstruction model"  # the `format` of both models' files
HOT_FRACTION = 0.1  # the paper does not state it, but the three means in its Table 2 imply it
_BORDER = 0.02  # of each side, left out of the background


@dataclass(frozen=True)
class Pair:
    """A picture and its ground truth, on the same pixels.

    Attributes:
        name: The picture's file, or another name for messages.
        picture: uint8 [row, column, RGB].
        temperature: The ground truth in °C, float32 [row, column]. NaN where it is not known.
        limits: The °C at the two ends of the picture's scale.
        group: Pairs of one group stay in one part of a split.
        bar: The scale bar's (left, top, right, bottom) in pixels, if it is not found automatically.
    """

    name: str
    picture: np.ndarray
    temperature: np.ndarray
    limits: tuple[float, float]
    group: str
    bar: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Field:
    """A predicted temperature field with its calibrated standard deviation.

    It covers the picture, without any margin that `imaging.render` added.

    Attributes:
        temperature: °C, float32 [row, column]. NaN on a page or a photograph around the scene, and on a
            broad area below the scale.
        std: The standard deviation in K. Within the scale, the 90% interval is temperature ± 1.645 std.
        source: The source term in K per pixel², from a paper model with a source head.
        notes: What the user should know about this picture.
        limits: The °C at the two ends of the picture's scale, from the default model.
        beyond: int8, -1 below the scale, 1 above it and 0 within. There `temperature` is only a guess.
        bounds: The °C that what is below the scale is under, and that what is above it is over.
    """

    temperature: np.ndarray
    std: np.ndarray
    source: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    beyond: np.ndarray | None = None
    bounds: tuple[float, float] | None = None

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The two ends of the 90% prediction interval in °C. Beyond the scale it is open on that side."""
        low, high = self.temperature - 1.645 * self.std, self.temperature + 1.645 * self.std
        if self.beyond is None or self.bounds is None:
            return low, high
        sides = [self.beyond < 0, self.beyond > 0]
        lowest, highest = np.fmin(low, self.bounds[1]), np.fmax(high, self.bounds[0])
        return np.select(sides, [-np.inf, lowest], low), np.select(sides, [highest, np.inf], high)


class Model(Protocol):
    """The interface of the default model and the paper's: `predict` and `save`."""

    def predict(
        self,
        picture: Picture,
        limits: tuple[float, float],
        *,
        bar: Sequence[int] | None = None,
        palette: str | None = None,
        passes: int | None = None,
        seed: int = 0,
    ) -> Field:
        """The temperature field that a picture shows.

        Args:
            picture: A file, or uint8 [row, column, RGB].
            limits: The °C at the two ends of its scale.
            bar: The scale bar's (left, top, right, bottom) in pixels, if it is not found automatically.
            palette: The palette's name, for a picture with no bar.
            passes: The number of MC dropout passes. By default the model's.
            seed: The random seed of those passes.
        """
        ...

    def save(self, path: PathLike) -> None:
        """Write the file that `load_model` reads."""
        ...


def frame_of(picture: np.ndarray) -> np.ndarray:
    """The picture without the margin that `imaging.render` adds, if it has one."""
    return ours[0] if (ours := split_margin(picture)) else picture


def cropped(values: np.ndarray, frame: tuple[int, ...]) -> np.ndarray:
    return values[: frame[0], : frame[1]]


def padded(values: np.ndarray, picture: tuple[int, ...]) -> np.ndarray:
    """A frame's values on its whole picture, with NaN over the margin."""
    rest = [(0, whole - part) for whole, part in zip(picture[:2], values.shape, strict=True)]
    return np.pad(values, rest, constant_values=np.nan)


def inverted(
    picture: np.ndarray, limits: tuple[float, float], bar: Sequence[int] | None = None
) -> np.ndarray:
    """°C by scale-bar inversion with the overlays inpainted."""
    return imaging.inpaint(imaging.invert(picture, limits, bar=bar)).temperature


def region_statistics(field: Field) -> dict[str, Any]:
    """Mean temperature and uncertainty of the whole field, the hot spot and the background.

    These are the regions of the paper's Table 2. The hot spot is the hottest tenth of the pixels, and the
    background is the rest without a border of 2%.

    Args:
        field: A model's prediction.

    Returns:
        `min_c`, `max_c`, the `hottest` pixel's `x`, `y` and `std_k`, and for each of `whole`, `hot_spot` and
        `background` its `mean_c` in °C and `mean_std_k` in K. `below_scale` and `above_scale` are fractions
        of the picture; where one is not 0, the extreme and the means on that side are only bounds.
    """
    temperature, known = field.temperature, np.isfinite(field.temperature)
    hot = temperature >= np.quantile(temperature[known], 1 - HOT_FRACTION)
    rows, columns = (int(_BORDER * side) for side in temperature.shape)
    inside = np.pad(np.ones(np.subtract(hot.shape, (2 * rows, 2 * columns)), bool), ((rows,), (columns,)))
    y, x = np.unravel_index(np.nanargmax(temperature), temperature.shape)
    statistics: dict[str, Any] = {
        "min_c": float(np.nanmin(temperature)),
        "max_c": float(temperature[y, x]),
        "hottest": {"x": int(x), "y": int(y), "std_k": float(field.std[y, x])},
    }
    for name, side in (("below_scale", -1), ("above_scale", 1)):
        statistics[name] = 0.0 if field.beyond is None else float(np.mean(field.beyond == side))
    for name, region in {"whole": known, "hot_spot": hot, "background": known & ~hot & inside}.items():
        statistics[name] = {
            key: float(values[region].mean(dtype=float)) if region.any() else np.nan
            for key, values in {"mean_c": temperature, "mean_std_k": field.std}.items()
        }
    return statistics


def errors(truth: np.ndarray, temperature: np.ndarray, std: np.ndarray | None = None) -> dict[str, float]:
    """Scores over the pixels known in both. With `std`, also the coverage of the 90% prediction intervals."""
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
