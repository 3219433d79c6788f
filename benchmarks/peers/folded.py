"""The dam's wall as the neural peers see it, and the clock that scores them.

Their libraries have no interface condition in one dimension. So each layer is mapped to ξ in [0, 1] and the
void is mirrored, which puts both sides of an interface at one ξ: a boundary. The unknowns are the three
layers' rises, each over its scale.
"""

import time
from dataclasses import dataclass, field

import numpy as np

from benchmarks import dam

SCALES = (dam.AMPLITUDE, dam.AMPLITUDE, 2.0)  # K
BACKING_SCALE = SCALES[2] / SCALES[1]


class Wall:
    """The coefficients and residuals of `dam.slab` with the same arguments."""

    def __init__(self, depth=0.05, void=0.05, h=dam.H):
        thickness = np.array([depth, void, dam.THICKNESS.sum() - depth - void])
        self.fourier = (dam.CONDUCTIVITY / dam.HEAT_CAPACITY * dam.DURATION / thickness**2).tolist()
        self.biot = (dam.CONDUCTIVITY / thickness / h).tolist()
        self.weights = [0.25, 1 / self.fourier[1], 1.0]

    def heat(self, rate, curvature, pace=1.0):
        """Each layer's residual. `pace` is the derivative of t / duration by the time input."""
        terms = zip(self.weights, self.fourier, rate, curvature, strict=True)
        return [weight * (u_t - pace * fourier * u_xx) for weight, fourier, u_t, u_xx in terms]

    def at_zero(self, u, slope):
        """The front face, which should equal the air's scaled rise; the void's jumps against the backing."""
        return [
            u[0] - self.biot[0] * slope[0],
            u[1] - BACKING_SCALE * u[2],
            slope[1] + BACKING_SCALE * self.biot[2] / self.biot[1] * slope[2],
        ]

    def at_one(self, u, slope):
        """The jumps of temperature and flux between the cover and the void."""
        return [u[0] - u[1], self.biot[0] * slope[0] + self.biot[1] * slope[1]]


def air(fraction, library=np):
    """The air's scaled rise at a fraction of the duration."""
    return library.sin(2 * np.pi * dam.DURATION / dam.PERIOD * fraction)


def scored_points() -> tuple[np.ndarray, np.ndarray]:
    """t / duration and ξ at each point of the known answer's grid, flat."""
    fraction, xi = np.meshgrid(dam.TIMES / dam.DURATION, np.linspace(0, 1, 41), indexing="ij")
    return fraction.ravel(), xi.ravel()


def unfold(outputs) -> np.ndarray:
    """Temperatures [t, x] from the unknowns [layer, point] at `scored_points`."""
    cover, void, backing = (
        scale * np.reshape(u, (len(dam.TIMES), -1)) for scale, u in zip(SCALES, outputs, strict=True)
    )
    return dam.INITIAL + np.hstack([cover, void[:, ::-1], backing])


@dataclass
class Trace:
    """Pairs of seconds and relative L2 error on the dam. The clock stands still during scoring."""

    budget_s: float
    target: float
    began: float = field(default_factory=time.perf_counter)
    points: list[list[float]] = field(default_factory=list)

    def record(self, predict) -> bool:
        """Score `predict()`, the unknowns at `scored_points`, and say whether to stop."""
        paused = time.perf_counter()
        self.points.append([paused - self.began, dam.score(unfold(predict()))["relative_l2"]])
        self.began += time.perf_counter() - paused
        return self.finished

    @property
    def finished(self) -> bool:
        return any(seconds >= self.budget_s or error <= self.target for seconds, error in self.points[-1:])
