"""The classical solution that a PINN is scored against. It says when to stop, and nothing else."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from thermojax.conduction.exact import Exact
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution
from thermojax.conduction.solve import solve
from thermojax.pinn.core.model import Model

EVEN = 41  # evenly spaced depths in each layer


def reference_solution(slab: Slab, times: Number, depths: Number, tolerance: float = 1e-4) -> Solution:
    """The exact solution where there is one, else finite volumes within `tolerance` kelvin."""
    with jax.enable_x64():
        solver = Exact() if Exact.applies(slab) else FiniteVolume(tolerance=tolerance)
        return solve(slab, solver, times=times, depths=depths)


class Misfit(NamedTuple):
    squares: float  # of the error over the rise, summed over the times
    times: int
    worst: float  # K

    @property
    def relative(self) -> float:
        return float(np.sqrt(self.squares / self.times)) if self.times else np.nan

    def plus(self, other: "Misfit") -> "Misfit":
        return Misfit(
            self.squares + other.squares, self.times + other.times, np.maximum(self.worst, other.worst)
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
        depths[:, 0] = edges[:-1] * (1 + 1e-12) + 1e-14  # past any contact in front of the layer
        times = np.linspace(0, slab.duration, count + 1)
        solution = reference_solution(slab, times, depths.ravel(), tolerance)
        truth = np.asarray(solution.temperature()).T.reshape(*depths.shape, -1)
        even = truth[:, :EVEN]
        # A wall that hardly changes is judged against the differences within it.
        rise = max(np.sqrt(np.mean((even - even[..., :1]) ** 2)), 0.1 * even.std(), 1e-6)
        method = "exact" if solution.method == "exact" else "finite volume"
        return cls(method, depths, times[1:], truth[..., 1:], float(rise))

    def misfit(self, model: Model, start: float, end: float) -> Misfit:
        """The error of one window's networks at the times within it."""
        inside = slice(*np.searchsorted(self.times, [start, end], side="right"))
        times = self.times[inside]
        if not len(times):
            return NO_MISFIT
        error = model.evaluate(self.depths[:, :, None], times) - self.truth[..., inside]
        squares = np.mean((error[:, :EVEN] / self.rise) ** 2) * len(times)
        return Misfit(float(squares), len(times), float(abs(error).max()))
