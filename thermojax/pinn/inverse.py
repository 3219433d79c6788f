"""The inverse PINN: the parameters of a wall or body are fitted to measured temperatures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, least_squares

from thermojax.conduction.pytree import Number, check
from thermojax.conduction.slab import Slab
from thermojax.conduction.solve import solve
from thermojax.errors import ComputationError, InputError
from thermojax.pinn.model import initialise
from thermojax.pinn.mspinn import MSPINN, POINTS, TOLERANCE
from thermojax.pinn.networks import Sines
from thermojax.pinn.optimisers import LastLayer
from thermojax.pinn.samplers import Chebyshev
from thermojax.pinn.slab.field import NetworkField, fit_windows
from thermojax.pinn.slab.formulation import analyse, in_numpy
from thermojax.pinn.slab.reference import ReferenceSolution
from thermojax.pinn.slab.residuals import Measurements
from thermojax.pinn.training import Callback, TrainingError, TrainingSession, TrainingSetup, training_scope

Build = Callable[[dict[str, Number]], Any]

STEP = 1e-3  # of an unknown, for its derivative: well above the networks' rounding
STEP_TOLERANCE, MAX_STEPS = 1e-5, 60
STRIDES = -6, -4, -2, -1, 1, 2, 4, 6  # e-folds from the guess, which are scanned for a restart
INSENSITIVE = 1e-6  # of the largest change of temperature: a sensitivity below the networks' error


@dataclass(frozen=True)
class Inversion:
    """The parameters that an inverse PINN found, and its temperature field.

    Attributes:
        values: The fitted parameters, with the names and units of the guess.
        field: `field.temperature(x, t)` gives °C at depths in m, or the points of a body, and times in s.
        relative_error: The field's relative L2 error against a reference solution at `values`.
        history: As `Run.history`, over every fit of a slab's networks.
        max_error: A bound on the field's error against that solution, in K.
    """

    values: dict[str, float]
    field: Any
    relative_error: float
    history: dict[str, np.ndarray]
    max_error: float


def invert(
    build: Build,
    guess: Mapping[str, float],
    measurements: Measurements,
    *,
    tolerance: float | None = None,
    seed: int = 0,
    callbacks: Sequence[Callback] = (),
) -> Inversion:
    """Find the parameters for which the slab or body `build(values)` gives the measured temperatures.

    Gauss-Newton steps on the parameters alternate with fits of the networks to the heat equation. The two
    losses are kept apart: in their sum, the parameters would move to wherever the equation is easiest to fit.
    If the misfit ends above the noise, it restarts from the best point of a coarse scan along each parameter.

    Args:
        build: From parameters by name to a `Slab` or a `Body`.
        guess: The initial parameters by name, in the units that `build` takes. A positive one stays positive.
        measurements: The measured temperatures.
        tolerance: That the final field must meet, as for `MSPINN`: by default a relative error of 0.01 in a
            slab, and 0.05 K at the sensors of a body.
        seed: Draws the networks.
        callbacks: Functions that get a `Progress` after each time window.

    Raises:
        TrainingError: If the parameters do not converge, the measurements do not depend on one of them, or
            the field misses the tolerance.
    """
    if not guess:
        raise InputError("guess must name at least one unknown")
    first, known = np.array(list(guess.values()), float), np.isfinite(measurements.temperature)
    if not known.any():
        raise InputError("measurements must hold at least one temperature")
    is_body = not isinstance(build(dict(guess)), Slab)
    networks = (_OnBody if is_body else _OnSlab)(measurements, tolerance, seed, callbacks)

    def values_at(point: Number) -> dict[str, float]:
        """The guess is at 1. A positive one changes by a factor, to stay positive; any other by a sum."""
        change = np.subtract(point, 1)
        values = np.where(first > 0, first * np.exp(change), first + (10 - first) * change)
        return dict(zip(guess, values.tolist(), strict=True))

    @lru_cache(2)
    def readings_at(*point: float) -> np.ndarray:
        check(problem := build(values_at(point)))
        return networks.readings(problem)

    def misfits(point: np.ndarray) -> np.ndarray:
        try:
            return (readings_at(*point) - measurements.temperature)[known]
        except (InputError, ComputationError):  # no such problem: the search takes a shorter step
            return np.full(known.sum(), np.nan)

    def jacobian(point: np.ndarray) -> np.ndarray:
        here, columns = misfits(point), []
        for step in STEP * np.eye(len(point)):
            ahead = misfits(point + step) - here
            columns.append(ahead if np.isfinite(ahead).all() else here - misfits(point - step))
        return np.nan_to_num(np.transpose(columns) / STEP)

    def descend(point: np.ndarray) -> OptimizeResult:
        with np.errstate(divide="ignore", invalid="ignore"):  # on a plateau, the Jacobian is zero
            return least_squares(
                misfits, point, jacobian, xtol=STEP_TOLERANCE, ftol=1e-7, gtol=1e-15, max_nfev=MAX_STEPS
            )

    with training_scope():
        readings_at(*(start := np.ones(len(first))))  # so that a bad guess raises
        search = descend(start)
        if not _is_noise(search.fun, known, networks.target * np.ptp(measurements.temperature[known])):
            # That may be a local minimum, or a plateau.
            others = [start + stride * axis for axis in np.eye(len(start)) for stride in STRIDES]
            costs = np.array([np.sum(misfits(point) ** 2) for point in others])
            if np.isfinite(costs).any():
                search = min(search, descend(others[np.nanargmin(costs)]), key=lambda one: one.cost)
        answer = build(values := values_at(search.x))
        for _ in range(3):
            if not networks.refined(answer):
                break
            readings_at.cache_clear()
            search = descend(search.x)
            answer = build(values := values_at(search.x))
        inversion, swing, failure = networks.checked(answer, values)
    if not search.success:
        raise TrainingError(
            f"the inverse PINN's values were still changing after {MAX_STEPS} steps", inversion
        )
    for name, column in zip(guess, search.jac.T, strict=True):
        if abs(column).max() < INSENSITIVE * swing:
            raise TrainingError(
                f"the measurements do not depend on {name} near {values[name]:.3g}: try another guess",
                inversion,
            )
    if failure:
        raise TrainingError(f"the inverse {failure}: fit through a classical solver", inversion)
    return inversion


class _OnSlab:
    """The networks of each trial, and the check of the last."""

    def __init__(
        self, sensors: Measurements, tolerance: float | None, seed: int, callbacks: Sequence[Callback]
    ):
        self.sensors, self.tolerance = sensors, tolerance or 1e-2
        self.target, self.session = (
            min(self.tolerance, TOLERANCE),
            TrainingSession(seed, callbacks, None, None),
        )
        self.networks = lru_cache(lambda count: initialise(Sines, count, seed))

    def field(self, slab: Slab) -> NetworkField:
        self.sensors.check(slab)
        analysis, setup = analyse(in_numpy(slab)), TrainingSetup([LastLayer()], None, Chebyshev())
        subdomains, windows = analysis.subdomains(self.target), analysis.windows(self.target, self.target)
        start = self.networks(len(subdomains.layers))
        field, failure = fit_windows(
            analysis,
            subdomains,
            windows,
            POINTS,
            lambda i, wall: self.session.fit(wall, start, setup, window=(i, len(windows))),
        )
        if failure:
            raise TrainingError(failure)
        return field

    def readings(self, slab: Slab) -> np.ndarray:
        return self.field(slab).temperature(self.sensors.x, self.sensors.t)

    def refined(self, slab: Slab) -> bool:
        return False

    def checked(self, slab: Slab, values: dict[str, float]) -> tuple[Inversion, float, str | None]:
        """The result, the largest change of temperature in K, and how the tolerance is missed if it is."""
        field, requested = self.field(slab), (self.sensors.t, self.sensors.x)
        reference = ReferenceSolution.of(in_numpy(slab), 48, 1e-3, field.windows, requested)
        errors = field.errors(reference)
        inversion = Inversion(values, field, errors.relative, self.session.history, errors.worst)
        return inversion, reference.swing, reference.failure(errors, self.tolerance)


class _OnBody:
    """As `_OnSlab`. Trials share their subdomains, so that the misfit is smooth."""

    target = TOLERANCE

    def __init__(
        self, sensors: Measurements, tolerance: float | None, seed: int, callbacks: Sequence[Callback]
    ):
        self.sensors, self.solver = sensors, MSPINN(tolerance, seed, callbacks=callbacks)
        self.solved: Any = None

    def readings(self, body: Any) -> np.ndarray:
        if not self._suits(body):
            self.solved = solve(body, self.solver, times=self.sensors.t, points=self.sensors.x)
        return np.broadcast_to(self.solved.refitted(body).probes, self.sensors.temperature.shape)

    def refined(self, body: Any) -> bool:
        """Whether the subdomains had to be cut further for these values."""
        start = self.solved.networks if self._suits(body) else None
        self.solved = self.solved.solver.solve(body, self.solved.times, self.sensors.x, start=start)
        return self.solved.networks.steps > 1

    def _suits(self, body: Any) -> bool:
        """By content, since a mesh file is read anew for each trial."""
        return self.solved is not None and all(
            np.array_equal(getattr(body.geometry, name), getattr(self.solved.body.geometry, name))
            for name in ("points", "cells", "region", "label")
        )

    def checked(self, body: Any, values: dict[str, float]) -> tuple[Inversion, float, str | None]:
        if body is not self.solved.body:
            self.refined(body)
        field = self.solved
        found, truth = field.probes - body.reference, field.reference.probes - body.reference
        relative = float(np.linalg.norm(found - truth) / (np.linalg.norm(truth) or 1))
        return Inversion(values, field, relative, {}, field.networks.error), float(abs(truth).max()), None


def _is_noise(misfits: np.ndarray, known: np.ndarray, negligible: float) -> bool:
    """Whether the misfits at the `known` readings [t, x] are under twice their scatter in time."""
    table = np.full(known.shape, np.nan)
    table[known] = misfits
    changes = np.diff(table, axis=0)[known[1:] & known[:-1]]
    scatter = np.median(abs(changes)) if len(changes) else 0.0  # about the standard deviation of white noise
    return bool(np.sqrt(np.mean(misfits**2)) <= max(2 * scatter, negligible))
