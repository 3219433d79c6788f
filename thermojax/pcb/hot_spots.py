"""The hot spots that a mask marks on a board, each with its descriptors and class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thermojax.pcb.classifier import Classifier, features_of
from thermojax.pcb.kinds import CLASSES, UNIFORM
from thermojax.pcb.measuring import measure_spots


@dataclass(frozen=True)
class HotSpot:
    """One region of a mask, measured and classified."""

    row: int  # of the peak
    column: int
    peak_c: float
    rise_k: float  # over the board around it
    area_px: int
    box: tuple[int, int, int, int]  # top, left, and one past the bottom and the right
    descriptors: dict[str, float]
    kind: str
    confidence: float


@dataclass(frozen=True)
class Verdict:
    hotspots: tuple[HotSpot, ...]  # hottest first
    kind: str  # that of the hottest spot; uniform heating if there is none
    confidence: float
    probabilities: dict[str, float]  # of each class


def classify(temperature: ArrayLike, mask: ArrayLike, classifier: Classifier | None = None) -> Verdict:
    """Describe and classify each connected region of `mask` on a frame in °C, and so the frame.

    A frame with no region is uniform heating; the confidence then says how well its warmest area agrees.
    """
    regions, described = measure_spots(temperature, mask)
    features = np.array([features_of(each, np.shape(temperature)) for each in described])
    chances = (classifier or Classifier.load()).probabilities(features, hot=bool(regions))
    spots = tuple(
        HotSpot(
            region.row,
            region.column,
            region.peak,
            descriptors["delta_t"],
            int(np.count_nonzero(region.pixels)),
            region.box,
            descriptors,
            CLASSES[chance.argmax()],
            float(chance.max()),
        )
        for region, descriptors, chance in zip(regions, described, chances, strict=False)
    )
    kind, probabilities = (
        spots[0].kind if spots else UNIFORM,
        dict(zip(CLASSES, chances[0].tolist(), strict=True)),
    )
    return Verdict(spots, kind, probabilities[kind], probabilities)
