"""Where collocation points go."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chebyshev:
    """A fixed grid, denser towards the sides, where a least-squares fit would otherwise stray."""

    every = None

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, residual: Callable) -> np.ndarray:
        axes = [(1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2 for count in shape]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(shape))
