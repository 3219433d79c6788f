"""The steps that work on a picture: 1-2 and 4-9."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.thresholds import otsu

SOUND_BELOW, GLOBAL_ABOVE = 0.01, 0.99  # shares of anomalous pixels
LEAST_CONTRAST = 0.5  # K; below it, a wall's own texture passes for hollowing

Verdict = Literal["sound", "local", "global", "inconclusive"]


@dataclass(frozen=True)
class Prior:
    """The paper's T_threshold in °C and T_bias in K, at one time.

    `contrast` is how much warmer than sound wall the reference void is then, in K, if that is known.
    """

    threshold: float
    bias: float
    contrast: float = math.inf

    def __post_init__(self) -> None:
        if not math.isfinite(self.threshold):
            raise InputError(f"threshold must be a temperature in °C, not {self.threshold}")
        if not 0 <= self.bias < math.inf:
            raise InputError(f"bias must be 0 K or more, not {self.bias}")

    @property
    def is_usable(self) -> bool:
        """Whether voids are warm enough to see. At night they are cold, which the paper leaves out."""
        return self.contrast >= LEAST_CONTRAST


class Segmentation(NamedTuple):
    """What Algorithm 1 makes of one frame. `mask[row, column]` is true over hollowing."""

    mask: np.ndarray
    verdict: Verdict


def from_grey(picture: ArrayLike, low: float, high: float) -> Thermogram:
    """Steps 1-2: a grey picture whose darkest pixel is at `low` and whose brightest is at `high`, in °C."""
    grey = np.asarray(picture, float)
    if grey.ndim != 2 or not grey.size or not np.isfinite(grey).all():
        raise InputError(
            f"picture (of shape {grey.shape}) must be a matrix of finite grey levels; "
            "for colours, use imaging.invert"
        )
    if not ABSOLUTE_ZERO <= low <= high < math.inf:
        raise InputError(f"low and high must be temperatures in °C, in that order, not {low} and {high}")
    levels = np.ptp(grey)
    if not levels and low < high:
        raise InputError(f"picture has one grey level, so it cannot span {low} to {high} °C")
    return Thermogram(low + (grey - grey.min()) / (levels or 1) * (high - low))


def segment(thermogram: Thermogram, prior: Prior) -> Segmentation:
    """Steps 4-9: the verdict on a frame, and the mask of its hollowing.

    Pixels that are not valid count nowhere, and are never marked.
    """
    values = measurements(thermogram)
    nothing = np.zeros(thermogram.shape, bool)
    if not (prior.is_usable and values.size):
        return Segmentation(nothing, "inconclusive")
    verdict = classify(values, prior.threshold + prior.bias)
    if verdict == "local":
        return Segmentation(outline(thermogram, prior.threshold - 2 * prior.bias), verdict)
    return Segmentation(thermogram.valid.copy() if verdict == "global" else nothing, verdict)


def measurements(thermogram: Thermogram) -> np.ndarray:
    """The valid temperatures, flat."""
    if not isinstance(thermogram, Thermogram):
        raise InputError(f"expected a Thermogram, not {type(thermogram).__name__}: see from_grey")
    temperature, valid = thermogram.temperature, thermogram.valid
    return temperature.ravel() if valid.all() else temperature[valid]


def classify(values: np.ndarray, level: float) -> Verdict:
    """Steps 4-5: the verdict, from the share of temperatures above `level`."""
    proportion = np.count_nonzero(values > float(level)) / values.size
    return "global" if proportion > GLOBAL_ABOVE else "sound" if proportion < SOUND_BELOW else "local"


def outline(thermogram: Thermogram, floor: float) -> np.ndarray:
    """Steps 6-9: raise what is colder than `floor` to it, split 256 grey levels by Otsu, open and close."""
    values = measurements(thermogram)
    low, high = float(values.min()), float(values.max())
    grey = np.maximum(values, min(float(floor), high))
    grey -= low
    grey *= 255 / (high - low or 1)
    grey = np.rint(grey, out=grey).astype(np.uint8)
    warm = grey > int(otsu(grey))
    if warm.size == thermogram.valid.size:
        return open_and_close(warm.reshape(thermogram.shape))
    mask = np.zeros(thermogram.shape, bool)
    mask[thermogram.valid] = warm
    return open_and_close(mask) & thermogram.valid


def open_and_close(mask: np.ndarray) -> np.ndarray:
    """Step 9, with a 3 x 3 square. It gives scikit-image's result many times faster, by shifting slices."""
    erode, dilate = np.logical_and, np.logical_or
    for combine in (erode, dilate, dilate, erode):
        mask = _with_neighbours(_with_neighbours(mask, combine).T, combine).T
    return mask


def _with_neighbours(mask: np.ndarray, combine: Callable[..., np.ndarray]) -> np.ndarray:
    """Each row combined with the one above and the one below, where there is one."""
    result = mask.copy(order="K")
    combine(result[1:], mask[:-1], out=result[1:])
    combine(result[:-1], mask[1:], out=result[:-1])
    return result
