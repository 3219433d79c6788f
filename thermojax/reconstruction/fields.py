"""What a model learns from, what it answers, and what every model can do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from thermojax.files.atomic import PathLike
from thermojax.imaging.pictures.loading import Picture


@dataclass(frozen=True)
class Pair:
    """A picture and the temperatures it shows, on the same pixels."""

    name: str
    picture: np.ndarray  # uint8 [row, column, 3]
    temperature: np.ndarray  # °C, float32 [row, column]; NaN where it is not known
    limits: tuple[float, float]  # °C at the two ends of the picture's scale
    group: str  # pairs of one group stay on one side of a split
    bar: tuple[int, int, int, int] | None = None  # left, top, right, bottom, if it is not found unaided


@dataclass(frozen=True)
class Field:
    """Temperatures and their calibrated standard deviation, on the picture less any margin of ours."""

    temperature: np.ndarray  # °C, float32 [row, column]
    std: np.ndarray  # K; the truth lies within 1.645 of these at 90% of pixels
    source: np.ndarray | None = None  # the source head's map, if the model has one
    notes: tuple[str, ...] = field(default=())  # what the user should know of this picture


class Model(Protocol):
    """What the default model and the paper's both do."""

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
        """`bar` is the scale bar's (left, top, right, bottom). `palette` is for a picture with no bar.

        `passes` of MC dropout default to the model's.
        """
        ...

    def save(self, path: PathLike) -> None: ...
