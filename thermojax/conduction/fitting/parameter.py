"""A number that a fit may move, and the coordinate that it moves in."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Parameter:
    """A stated `value` between `low` and `high`: an unknown's first guess, or a constant with a `spread`.

    Its coordinate is 0 at `value`. Without a `scale` it is the logarithm of a ratio, in which conduction's
    trade-offs are straight lines. With one, it is a difference in units of that scale, which should be
    about the largest error that leaves the number of any use. `spread` is its standard deviation.
    """

    name: str
    value: float
    low: float
    high: float
    scale: float | None = None
    spread: float | None = None
    unit: str = ""

    @property
    def is_unknown(self) -> bool:
        return self.spread is None

    @property
    def limits(self) -> tuple[float, float]:
        return self.coordinate(self.low), self.coordinate(self.high)

    def coordinate(self, value: float) -> float:
        return math.log(value / self.value) if self.scale is None else (value - self.value) / self.scale

    def at(self, coordinate: float) -> float:
        """The value at a coordinate, kept within the limits."""
        z = np.clip(coordinate, *self.limits)
        value = self.value * math.exp(z) if self.scale is None else self.value + self.scale * z
        return float(np.clip(value, self.low, self.high))

    def slope(self, coordinate: float) -> float:
        """The value's derivative by its coordinate."""
        return self.at(coordinate) if self.scale is None else self.scale
