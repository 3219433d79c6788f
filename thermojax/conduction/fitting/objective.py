"""The misfit to the data plus the priors, and its minima."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from thermojax.conduction.fitting.forward import Model
from thermojax.conduction.fitting.parameter import Parameter
from thermojax.errors import ComputationError

# An unknown's prior: too wide to pull on anything the data can see, but it makes every minimum a point.
VAGUE = 30.0
MOST_EVALUATIONS = 300
_SEARCH_RANGE = np.log(30)


class Point(NamedTuple):
    """Coordinates, with the residuals and the predictions' derivatives at the readings that exist."""

    z: np.ndarray
    residuals: np.ndarray
    jacobian: np.ndarray
    converged: bool = True

    @property
    def squares(self) -> float:
        return float(np.nan_to_num(self.residuals @ self.residuals, nan=np.inf))


class Objective:
    def __init__(self, model: Model, parameters: Sequence[Parameter], observed: np.ndarray) -> None:
        self.model, self.parameters, self.observed = model, parameters, observed
        self.known = np.isfinite(observed)
        self.unknown = np.array([parameter.is_unknown for parameter in parameters])
        self.spread = np.array([parameter.spread or VAGUE for parameter in parameters])
        self.low, self.high = np.array([parameter.limits for parameter in parameters]).T
        self._latest: Point | None = None

    def at(self, z: np.ndarray) -> Point:
        if self._latest is None or not np.array_equal(self._latest.z, z):
            values, slopes = np.array(
                [(p.at(c), p.slope(c)) for p, c in zip(self.parameters, z, strict=True)]
            ).T
            predicted, jacobian = self.model(values)
            residuals, jacobian = (self.observed - predicted)[self.known], jacobian[self.known] * slopes
            self._latest = Point(
                z, residuals if np.isfinite(jacobian).all() else residuals * np.nan, jacobian
            )
        return self._latest

    def on_grid(self, point: Point) -> np.ndarray:
        """The residuals as [t, sensor]."""
        residuals = np.full(self.observed.shape, np.nan)
        residuals[self.known] = point.residuals
        return residuals

    def cost(self, point: Point, noise: float) -> float:
        """Minus twice the logarithm of the posterior."""
        return point.squares / noise**2 + float(np.sum((point.z / self.spread) ** 2))

    def covariance(self, point: Point, noise: float) -> np.ndarray:
        """Of the coordinates, in the Gaussian that touches the posterior at a minimum."""
        _, singular, axes = np.linalg.svd(self._stacked(point, noise), full_matrices=False)
        return (axes.T / singular**2) @ axes

    def minimise(self, start: Point, free: np.ndarray, noise: float, most: int | None = None) -> Point:
        # SciPy's first step is as long as its starting vector, so that is given a length of 1.
        origin = np.full(free.sum(), free.sum() ** -0.5)
        shift, self._latest = start.z[free] - origin, start

        def point(x: np.ndarray) -> Point:
            z = start.z.copy()
            z[free] += x - origin
            return self.at(z)

        def misfits(x: np.ndarray) -> np.ndarray:
            return np.r_[-point(x).residuals / noise, point(x).z / self.spread]

        result = least_squares(
            misfits,
            origin,
            lambda x: self._stacked(point(x), noise)[:, free],
            (np.minimum(self.low[free] - shift, origin), np.maximum(self.high[free] - shift, origin)),
            ftol=min(1e-5, 1e-2 / len(start.residuals)),
            xtol=1e-7,
            max_nfev=min(most or MOST_EVALUATIONS, MOST_EVALUATIONS),
        )
        return point(result.x)._replace(converged=result.success)

    def starts(self, search: bool) -> list[Point]:
        """The best of the first guess and of a spread of others, up to 30 times larger and smaller."""
        scaled = self.unknown & np.array([parameter.scale is None for parameter in self.parameters])
        tries = np.zeros((1, len(scaled)))
        if search and scaled.any():
            shares = _spread(int(scaled.sum()))
            low, high = np.maximum(self.low, -_SEARCH_RANGE), np.minimum(self.high, _SEARCH_RANGE)
            tries = np.zeros((1 + len(shares), len(scaled)))
            tries[1:, scaled] = low[scaled] + (shares + 0.5 / len(shares)) * (high - low)[scaled]
        best: list[Point] = []
        for z in tries:
            if (point := self.at(z)).squares < np.inf:
                best = sorted([*best, point], key=lambda point: point.squares)[:3]
        if not best:
            raise ComputationError("the fit cannot start: the solver fails at the first guess")
        return best

    def _stacked(self, point: Point, noise: float) -> np.ndarray:
        return np.vstack([point.jacobian / noise, np.diag(1 / self.spread)])


def _spread(dimensions: int) -> np.ndarray:
    """Points that fill the unit cube evenly, from 0."""
    if dimensions == 1:
        return np.arange(16)[:, None] / 16
    from scipy.stats import qmc  # its import takes longer than most fits

    return qmc.Sobol(dimensions, scramble=False).random(32)
