"""The classical solution that a PINN is scored against. It says when to stop, and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thermojax.conduction.exact import Exact
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution
from thermojax.conduction.solve import solve
from thermojax.devices import float64

EVEN = 41  # evenly spaced depths in each layer


def reference_solution(slab: Slab, times: Number, depths: Number, tolerance: float = 1e-4) -> Solution:
    """The exact solution where there is one, else finite volumes within `tolerance` kelvin."""
    with float64():
        solver = Exact() if Exact.applies(slab) else FiniteVolume(tolerance=min(tolerance, 1e-3))
        return solve(slab, solver, times=times, depths=depths)


def past_contacts(depths: np.ndarray) -> np.ndarray:
    """Depths [layer, point], with each layer's least moved just inside, past any contact in front of it."""
    return np.maximum(depths, depths.min(axis=1, keepdims=True) * (1 + 1e-12) + 1e-14)


class Misfit(NamedTuple):
    squares: float  # of the error over the rise, summed over the times
    times: int
    worst: float  # K

    @property
    def relative(self) -> float:
        return float(np.sqrt(self.squares / self.times)) if self.times else np.nan

    def plus(self, other: "Misfit") -> "Misfit":
        return Misfit(
            self.squares + other.squares, self.times + other.times, float(np.maximum(self.worst, other.worst))
        )


NO_MISFIT = Misfit(0.0, 0, 0.0)


@dataclass(frozen=True)
class Judge:
    """The relative error is the L2 norm of the error over that of the rise, on even depths and times.

    The worst error also looks close to the sides of each layer, where an even grid sees little.
    """

    method: str
    depths: np.ndarray  # [layer, point]
    times: np.ndarray
    truth: np.ndarray  # [layer, point, time]
    rise: float  # K, root mean square

    @classmethod
    def of(cls, slab: Slab, count: int, tolerance: float) -> "Judge":
        """A judge of `count` times. `tolerance` in kelvin is for a reference that is not exact."""
        near = np.array([1e-3, 4e-3, 1.2e-2])
        shares = np.r_[np.linspace(0, 1, EVEN), near, 1 - near]
        edges = np.array(slab.edges)
        depths = edges[:-1, None] + np.diff(edges)[:, None] * shares
        times = np.linspace(0, slab.duration, count + 1)
        with float64():
            solution = reference_solution(slab, times, past_contacts(depths).ravel(), tolerance)
            truth = np.asarray(solution.temperature()).T.reshape(*depths.shape, -1)
        even = truth[:, :EVEN]
        # A wall that hardly changes is judged against the differences within it.
        rise = max(np.sqrt(np.mean((even - even[..., :1]) ** 2)), 0.1 * even.std(), 1e-6)
        method = "exact" if solution.method == "exact" else "finite volume"
        return cls(method, depths, times[1:], truth[..., 1:], float(rise))

    def misfit(
        self, temperature: Callable[[np.ndarray, np.ndarray], np.ndarray], start: float, end: float
    ) -> Misfit:
        """The error in a span of time of a function from depths [layer, point, 1] and times."""
        inside = slice(*np.searchsorted(self.times, [start, end], side="right"))
        times = self.times[inside]
        if not len(times):
            return NO_MISFIT
        error = temperature(self.depths[:, :, None], times) - self.truth[..., inside]
        squares = np.mean((error[:, :EVEN] / self.rise) ** 2) * len(times)
        return Misfit(float(squares), len(times), float(abs(error).max()))
