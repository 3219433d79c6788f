"""Where collocation points go."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thermojax.conduction.pytree import enforce, non_negative
from thermojax.pinn.options import check_counts


def chebyshev_nodes(count: int) -> np.ndarray:
    """Points between 0 and 1, denser towards both ends."""
    return (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2


@dataclass(frozen=True)
class Chebyshev:
    """A fixed grid, denser towards the sides, where a least-squares fit would otherwise stray."""

    every = None

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, residual: Callable) -> np.ndarray:
        axes = [chebyshev_nodes(count) for count in shape]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(shape))


@dataclass(frozen=True)
class QuasiRandom:
    """A scrambled Halton sequence, kept throughout or drawn anew after `every` rounds."""

    every: int | None = None

    def __post_init__(self) -> None:
        if self.every is not None:
            check_counts(every=self.every)

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, residual: Callable) -> np.ndarray:
        from scipy.stats import qmc  # slow to import, and the default sampler does without

        return qmc.Halton(len(shape), seed=random.integers(2**63)).random(math.prod(shape))


@dataclass(frozen=True)
class ResidualAdaptive:
    """Points drawn after `every` rounds with a density ∝ |r|^power / mean(|r|^power) + floor.

    This is RAD (Wu et al., 2023), whose k and c are `power` and `floor`. It chooses among `candidates`
    times as many uniform points, and none twice.
    """

    every: int = 5
    power: float = 1.0
    floor: float = 1.0
    candidates: int = 10

    def __post_init__(self) -> None:
        check_counts(every=self.every, candidates=self.candidates)
        enforce([non_negative("power", self.power), non_negative("floor", self.floor)])

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, residual: Callable) -> np.ndarray:
        count = math.prod(shape)
        pool = random.random((count * self.candidates, len(shape)))
        sizes = residual(pool)
        if not 0 < sizes.max() < math.inf:  # nothing to adapt to; training reports what is not finite
            return pool[:count]
        emphasis = (sizes / sizes.max()) ** self.power
        # Never quite zero, so that there are always enough points to choose from.
        density = emphasis / emphasis.mean() + max(self.floor, 1e-12)
        return random.choice(pool, count, replace=False, p=density / density.sum())
