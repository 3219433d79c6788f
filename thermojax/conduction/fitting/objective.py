"""The parameters, the readings and the forward model; their misfit plus the priors, and its minima."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import least_squares

from thermojax.conduction.compiling import Packed, compiled
from thermojax.conduction.exact import Exact
from thermojax.conduction.forcing import Sampled
from thermojax.conduction.pytree import Number, as_float, celsius, enforce, finite, is_traced
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solver, as_axis
from thermojax.conduction.solve import solve
from thermojax.errors import ComputationError, InputError

# From a slab, its sensors' depths and the parameters' values to the slab and depths that have those values.
Change = Callable[[Slab, Number, Number], tuple[Slab, Number]]
# From the parameters' values to readings [t, sensor] and their derivatives [t, sensor, parameter].
Model = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# An unknown's prior: too wide to pull on anything the data can see, but it makes every minimum a point.
VAGUE = 30.0
MOST_EVALUATIONS = 300
# As depths. The back face has no number of its own, since a fit may change the thickness.
FACES = {"front": 0.0, "back": math.inf}
_SEARCH_RANGE = np.log(30)


@dataclass(frozen=True)
class Parameter:
    """An unknown, or a constant with a `spread`.

    Its coordinate is 0 at `value`. Without a `scale` it is the logarithm of a ratio, in which conduction's
    trade-offs are straight lines. With one, it is a difference in units of that scale.

    Args:
        name: As reported.
        value: An unknown's first guess or a constant's stated value, in `unit`.
        low: The lower bound, in `unit`.
        high: The upper bound.
        scale: About the largest error that leaves the number of any use, in `unit`.
        spread: The standard deviation of a constant's coordinate.
        unit: Such as "m".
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
        low, high = self.limits
        z = min(max(coordinate, low), high)
        value = self.value * math.exp(z) if self.scale is None else self.value + self.scale * z
        return float(min(max(value, self.low), self.high))

    def slope(self, coordinate: float) -> float:
        """The value's derivative by its coordinate."""
        return self.at(coordinate) if self.scale is None else self.scale


@dataclass(frozen=True, eq=False)
class Measured:
    """Readings to fit. The rows are put in order of time.

    Args:
        times: In s.
        temperature: [t, sensor] in °C, or a flat list for one sensor. NaN is a gap.
        depths: Of the sensors, in m, or "front" or "back"; in a body, their points [sensor, axis].
        source: What messages call the readings.
        flux: [t, plate] in W/m², positive from front to back at every depth, as in `Solution.flux`.
        flux_depths: Of the heat flux plates, in m, or "front" or "back".
    """

    times: Any
    temperature: Any = None
    depths: Any = 0.0
    source: str = "measurements"
    flux: Any = None
    flux_depths: Any = 0.0

    def __post_init__(self) -> None:
        times = as_axis(self.times, "times")
        values, depths = _columns(len(times), self.temperature, self.depths, "temperature", "depths")
        flux, plates = _columns(len(times), self.flux, self.flux_depths, "flux", "flux_depths")
        if not values.size + flux.size:
            raise InputError("give temperature, flux or both")
        if plates.ndim != 1:
            raise InputError("flux_depths must be depths in a slab: heat flux cannot be fitted in a body")
        enforce([finite("times", times), celsius("temperature", values[~np.isnan(values)])])
        enforce([finite("flux", flux[~np.isnan(flux)])])
        order = np.argsort(times, kind="stable")
        self.__dict__.update(times=times[order], depths=depths, temperature=values[order])
        self.__dict__.update(flux=flux[order], flux_depths=plates)

    @property
    def readings(self) -> np.ndarray:
        """The columns of temperature, and then those of flux."""
        return np.hstack([self.temperature, self.flux])


def _columns(count: int, values: Any, depths: Any, name: str, axis: str) -> tuple[np.ndarray, np.ndarray]:
    if values is None or (np.ndim(values) == 2 and not np.shape(values)[1]):
        return np.empty((count, 0)), np.empty(0)
    if isinstance(depths, str | list | tuple):
        places = [depths] if isinstance(depths, str) else depths
        depths = [FACES.get(place, place) if isinstance(place, str) else place for place in places]
    depths = (as_float if np.ndim(depths) == 2 else as_axis)(depths, axis)
    values = np.asarray(as_float(values, name))
    values, shape = values[:, None] if values.ndim == 1 else values, (count, len(depths))
    if values.shape != shape:
        raise InputError(f"{name} must have the shape [times, {axis}], {shape}, not {values.shape}")
    return values, depths


def placed(depths: Number, slab: Slab) -> Number:
    """The depths in m, with the slab's thickness for its back face."""
    where: Any = jnp.where if is_traced(depths, slab) else np.where
    return where(depths == FACES["back"], slab.thickness, depths)


def linearised(
    change: Change,
    slab: Slab,
    solver: Solver,
    times: np.ndarray,
    depths: np.ndarray,
    flux_depths: Sequence[float] | np.ndarray = (),
) -> Model:
    """The model of one record. Equal `change`s and solvers share a compilation among slabs of one shape.

    Args:
        change: From a slab, its sensors' depths and the parameters' values to the slab and depths that have
            those values.
        slab: The problem as stated.
        solver: One that can be differentiated.
        times: Of the readings, in s.
        depths: Of the sensors, in m.
        flux_depths: Of heat flux plates, in m. Their columns, in W/m², follow those of temperature.
    """
    if isinstance(solver, Exact):
        solver = solver.resolved(slab, times)
    # Known while compiling, a sensor on the surface halves the work. A body's points and times must be known.
    fixed = None if isinstance(slab, Slab) else (tuple(times.tolist()), tuple(map(tuple, depths.tolist())))
    plates = np.asarray(flux_depths, float) if len(flux_depths) else None
    arguments = Packed.of((slab, times, None if np.array_equal(depths, [0]) else depths, plates))
    if not isinstance(slab, Slab) or slab.signals(Sampled):  # which are too large to send with every call
        arguments = jax.device_put(arguments)

    def model(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        jacobian, temperature = _linearise(change, solver, fixed, arguments, values)
        return np.asarray(temperature), np.asarray(jacobian)

    return model


@compiled(0, 1, 2)
def _linearise(
    change: Change, solver: Solver, fixed: Any, arguments: Packed, values: Number
) -> tuple[jax.Array, jax.Array]:
    slab, times, depths, plates = arguments.unpacked()

    def predict(values: Number) -> tuple[jax.Array, jax.Array]:
        changed, sensors = change(slab, np.zeros(1) if depths is None else depths, values)
        if fixed is None and depths is not None:
            sensors = placed(sensors, changed)
        if plates is not None:
            count, every = len(sensors), jnp.concatenate([sensors, placed(plates, changed)])
            solution = solve(changed, solver, times=times, depths=every)
            readings = jnp.hstack([solution.temperature()[:, :count], solution.flux()[:, count:]])
            return readings, readings
        where: Any = (
            {"times": times, "depths": sensors} if fixed is None else {"times": fixed[0], "points": fixed[1]}
        )
        temperature = jnp.asarray(solve(changed, solver, **where).temperature())
        temperature = jnp.broadcast_to(temperature, (len(times), len(sensors)))  # a steady body has one time
        return temperature, temperature

    return jax.jacfwd(predict, has_aux=True)(values)


class Point(NamedTuple):
    """Coordinates, with the residuals and the predictions' derivatives at the readings that exist."""

    z: np.ndarray
    residuals: np.ndarray
    jacobian: np.ndarray
    converged: bool = True

    @property
    def squares(self) -> float:
        total = float(np.square(self.residuals).sum())  # a dot product would wake BLAS's threads
        return math.inf if math.isnan(total) else total


class Objective:
    """The last `fluxes` columns are heat fluxes, which `weight`, in K per W/m², turns into K."""

    def __init__(
        self,
        model: Model,
        parameters: Sequence[Parameter],
        observed: np.ndarray,
        fluxes: int = 0,
        weight: float = 1.0,
    ) -> None:
        self.model, self.parameters, self.observed = model, parameters, observed
        self.known = np.isfinite(observed)
        self.is_flux = np.arange(observed.shape[1]) >= observed.shape[1] - fluxes
        self.weights = np.where(self.is_flux, weight, 1.0)
        self.unknown = np.array([parameter.is_unknown for parameter in parameters])
        self.spread = np.array([parameter.spread or VAGUE for parameter in parameters])
        self.low, self.high = np.array([parameter.limits for parameter in parameters]).T
        self._latest: Point | None = None

    def at(self, z: np.ndarray) -> Point:
        if self._latest is None or self._latest.z.tolist() != z.tolist():
            values, slopes = np.array(
                [(p.at(c), p.slope(c)) for p, c in zip(self.parameters, z, strict=True)]
            ).T
            predicted, jacobian = self.model(values)
            residuals = ((self.observed - predicted) * self.weights)[self.known]
            jacobian = (jacobian * self.weights[:, None])[self.known] * slopes
            self._latest = Point(
                z, residuals if np.isfinite(jacobian).all() else residuals * np.nan, jacobian
            )
        return self._latest

    def on_grid(self, point: Point) -> np.ndarray:
        """The weighted residuals as [t, sensor]."""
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

    def _newton(self, point: Point, free: np.ndarray, noise: float) -> tuple[np.ndarray, float]:
        """Where a Gauss-Newton step leads, and by how much it would lower the cost."""
        stacked, z = self._stacked(point, noise)[:, free], point.z.copy()
        step = np.linalg.lstsq(stacked, -self._misfits(point, noise))[0]
        z[free] += step
        return z, float(np.sum((stacked @ step) ** 2))

    def minima(self, starts: list[Point], noise: float) -> list[Point]:
        """In the unknowns. A start whose first step leads to a minimum that is known is not followed."""
        found: list[Point] = []
        for start in starts:
            ahead = self._newton(start, self.unknown, noise)[0]
            if not any(math.dist(ahead, one.z) < 0.25 * math.dist(start.z, one.z) for one in found):
                found.append(self.minimise(start, self.unknown, noise))
        return found

    def minimise(self, start: Point, free: np.ndarray, noise: float, most: int | None = None) -> Point:
        if self._newton(start, free, noise)[1] < 1e-4:  # within a hundredth of a standard deviation
            return start._replace(converged=True)
        # SciPy's first step is as long as its starting vector, so that is given a length of 1.
        origin = np.full(free.sum(), free.sum() ** -0.5)
        shift, self._latest = start.z[free] - origin, start

        def point(x: np.ndarray) -> Point:
            z = start.z.copy()
            z[free] += x - origin
            return self.at(z)

        result = least_squares(
            lambda x: self._misfits(point(x), noise),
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
            fractions = _spread(int(scaled.sum()))
            low, high = np.maximum(self.low, -_SEARCH_RANGE), np.minimum(self.high, _SEARCH_RANGE)
            tries = np.zeros((1 + len(fractions), len(scaled)))
            tries[1:, scaled] = low[scaled] + (fractions + 0.5 / len(fractions)) * (high - low)[scaled]
        best: list[Point] = []
        for z in tries:
            if (point := self.at(z)).squares < np.inf:
                best = sorted([*best, point], key=lambda point: point.squares)[:3]
        if not best:
            raise ComputationError("the fit cannot start: the solver fails at the first guess")
        return best

    def _misfits(self, point: Point, noise: float) -> np.ndarray:
        return np.concatenate([-point.residuals / noise, point.z / self.spread])

    def _stacked(self, point: Point, noise: float) -> np.ndarray:
        return np.vstack([point.jacobian / noise, np.diag(1 / self.spread)])


def _spread(dimensions: int) -> np.ndarray:
    """Points that fill the unit cube evenly, from 0."""
    if dimensions == 1:
        return np.arange(16)[:, None] / 16
    from scipy.stats import qmc  # its import takes longer than most fits

    return qmc.Sobol(dimensions, scramble=False).random(32)
