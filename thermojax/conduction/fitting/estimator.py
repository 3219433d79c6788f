"""Least squares with priors on the constants, whose uncertainty the confidence intervals carry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtrit

from thermojax.conduction.fitting import diagnosis
from thermojax.conduction.fitting.diagnosis import FLOOR, FLUX_FLOOR, Estimate, Finding, Noise, noise_of
from thermojax.conduction.fitting.objective import MOST_EVALUATIONS, Model, Objective, Parameter, Point
from thermojax.errors import ComputationError, InputError

# The chance that noise alone makes a fit give up constants that were right.
_FALSE_ALARM = 1e-3

# A positive quantity as a function of the parameters' values by name, and its unit.
Derived = tuple[Callable[[dict[str, float]], float], str]


@dataclass(frozen=True, eq=False)
class Estimation:
    """The fitted unknowns and constants, with the residuals and warnings.

    Args:
        unknowns: By name.
        constants: By name. They keep their stated values unless the data contradict those.
        adjusted: Whether the data did, and the constants were fitted too.
        correlation: Among the `unknowns`, in their order.
        residuals: [t, sensor]: data less fit, in K.
        noise: The residuals' size in K, and their autocorrelation.
        findings: The warnings.
        flux_residuals: [t, plate]: data less fit, in W/m².
        flux_noise: Their size in W/m², and their autocorrelation. A kind without readings has NaN.
        derived: Quantities that follow from the parameters, such as "total resistance", by name.
    """

    unknowns: dict[str, Estimate]
    constants: dict[str, Estimate]
    adjusted: bool
    correlation: np.ndarray
    residuals: np.ndarray
    noise: Noise
    findings: list[Finding]
    flux_residuals: np.ndarray
    flux_noise: Noise
    derived: dict[str, Estimate]

    @property
    def values(self) -> dict[str, float]:
        """Of every parameter."""
        return {name: estimate.value for name, estimate in (self.unknowns | self.constants).items()}

    @property
    def rmse(self) -> float:
        """Of the temperatures, in K."""
        return _rms(self.residuals)

    @property
    def flux_rmse(self) -> float:
        """Of the heat fluxes, in W/m²."""
        return _rms(self.flux_residuals)


def _rms(residuals: np.ndarray) -> float:
    return np.nan if np.isnan(residuals).all() else float(np.sqrt(np.nanmean(residuals**2)))


def estimate(
    model: Model,
    parameters: Sequence[Parameter],
    observed: np.ndarray,
    *,
    search: bool = True,
    given: Mapping[str, float] | None = None,
    fluxes: int = 0,
    derived: Mapping[str, Derived] | None = None,
) -> Estimation:
    """Fit the parameters by least squares, with 95% confidence intervals.

    Args:
        model: From the parameters' values to temperatures and their derivatives, as `linearised` gives.
        parameters: The unknowns and the uncertain constants.
        observed: [t, sensor], in °C. NaN is a gap.
        search: Whether to try other starts than the first guess.
        given: Another method's values for the unknowns, to report with the intervals found from there.
        fluxes: How many of the last columns are heat fluxes in W/m². Each kind is weighted by its own noise.
        derived: Positive functions of the values by name, each with its unit, to report with intervals.
    """
    objective = Objective(model, parameters, observed, fluxes, FLOOR / FLUX_FLOOR)
    unknown, count = objective.unknown, int(objective.known.sum())
    if count < unknown.sum() + 3:
        raise InputError(f"{count} readings are too few: this fit needs at least {unknown.sum() + 3}")
    if objective.known[:, objective.is_flux].any() and objective.known[:, ~objective.is_flux].any():
        objective = _balanced(objective, search)
    if given is None:
        starts = objective.starts(search)
    else:
        starts = [objective.at(np.array([p.coordinate(given.get(p.name, p.value)) for p in parameters]))]
    white = _pooled(objective, starts[0], 0).white
    minima = objective.minima(starts, white)
    constrained = min(minima, key=lambda point: objective.cost(point, white))
    joint, noise, fitted = _with_constants_free(objective, constrained)
    if not joint.converged:
        reached = ", ".join(f"{p.name} = {p.at(z):.4g}" for p, z in zip(parameters, joint.z, strict=True))
        raise ComputationError(
            f"the fit did not converge in {MOST_EVALUATIONS} steps; give a better first guess or fewer "
            f"unknowns. It had reached {reached}"
        )

    # Freeing constants that were right only adds noise to the unknowns, so that needs the data's evidence.
    gain = objective.cost(constrained, noise.effective) - objective.cost(joint, noise.effective)
    contradicted = bool(gain > chdtri(max(fitted - unknown.sum(), 1), _FALSE_ALARM))
    adjusted = contradicted and given is None
    best = starts[0] if given is not None else joint if adjusted else constrained

    covariance = objective.covariance(joint, noise.effective)
    half = _half_widths(joint, noise, covariance, fitted, np.eye(len(parameters)))
    rivals = [
        point.z
        for point in minima
        if objective.cost(point, noise.effective)
        < objective.cost(constrained, noise.effective) + chdtri(1, 0.05)
        and (abs(point.z - constrained.z) > half).any()
    ]
    covered = np.array([joint.z - half, joint.z + half, best.z, *rivals])
    estimates = {
        p.name: Estimate(p.at(z), p.at(ends.min()), p.at(ends.max()), p.value, p.unit)
        for p, z, ends in zip(parameters, best.z, covered.T, strict=True)
    }
    names, among = [p.name for p in parameters if p.is_unknown], covariance[np.ix_(unknown, unknown)]
    follows = {}
    for name, (function, unit) in (derived or {}).items():
        peak, slopes = _log_slopes(function, parameters, joint.z)
        factor = np.exp(min(_half_widths(joint, noise, covariance, fitted, slopes[:, None])[0], 100))
        stated, *found = (function(_values(parameters, z)) for z in (0 * best.z, best.z, *rivals))
        low, high = min(peak / factor, *found), max(peak * factor, *found)
        follows[name] = Estimate(found[0], float(low), float(high), stated, unit)
    is_flux, residuals = objective.is_flux, objective.on_grid(best) / objective.weights
    noise, flux_noise = _noise_by_kind(objective, joint, fitted)
    findings = [
        *diagnosis.reversed_plates(observed[:, is_flux], residuals[:, is_flux]),
        *diagnosis.misfit(noise, observed[:, ~is_flux]),
        *diagnosis.misfit(flux_noise, observed[:, is_flux], "W/m²"),
        *diagnosis.identifiability(names, among),
        *diagnosis.extremes(parameters, best.z),
    ]
    if contradicted and not adjusted:
        message = "The data contradict the stated constants, which this method holds: use the default method."
        findings.append(Finding("misfit", (), message))
    if rivals:
        other = ", ".join(
            f"{p.name} = {p.at(z):.4g}" for p, z in zip(parameters, rivals[0], strict=True) if p.is_unknown
        )
        findings.append(Finding("ambiguous", tuple(names), f"The data are fitted as well by {other}."))
    unknowns = {name: estimates.pop(name) for name in names}
    correlation = diagnosis.correlation_of(among)
    of_flux = residuals[:, is_flux], flux_noise
    return Estimation(
        unknowns, estimates, adjusted, correlation, residuals[:, ~is_flux], noise, findings, *of_flux, follows
    )


def _values(parameters: Sequence[Parameter], z: np.ndarray) -> dict[str, float]:
    return {p.name: p.at(coordinate) for p, coordinate in zip(parameters, z, strict=True)}


def _log_slopes(
    function: Callable[[dict[str, float]], float], parameters: Sequence[Parameter], z: np.ndarray
) -> tuple[float, np.ndarray]:
    """A function's value, and the derivatives of its logarithm by the coordinates."""
    values, step = _values(parameters, z), 1e-6
    moved = [
        function(values | {p.name: values[p.name] + step * p.slope(coordinate)})
        for p, coordinate in zip(parameters, z, strict=True)
    ]
    return function(values), np.log(np.array(moved) / function(values)) / step


def _noise_by_kind(objective: Objective, point: Point, fitted: float) -> tuple[Noise, Noise]:
    """Of the temperatures in K, and of the heat fluxes in W/m²."""
    residuals, is_flux = objective.on_grid(point) / objective.weights, objective.is_flux
    return noise_of(residuals[:, ~is_flux], fitted), noise_of(residuals[:, is_flux], fitted, FLUX_FLOOR)


def _pooled(objective: Objective, point: Point, fitted: float) -> Noise:
    """Of the weighted residuals. A kind that only repeats a boundary condition would dilute the other's."""
    residuals = objective.on_grid(point)
    if objective.is_flux.any():
        temperature, flux = _noise_by_kind(objective, point, fitted)
        if (noisy := np.where(objective.is_flux, flux.rms > FLUX_FLOOR, temperature.rms > FLOOR)).any():
            residuals = residuals[:, noisy]
    return noise_of(residuals, fitted)


def _balanced(objective: Objective, search: bool) -> Objective:
    """Reweighted until temperatures and fluxes leave the same effective noise."""
    point, fluxes = objective.starts(search)[0], int(objective.is_flux.sum())
    temperature, flux = _noise_by_kind(objective, point, 0)
    weight = temperature.white / flux.white
    for _ in range(8):
        objective = Objective(objective.model, objective.parameters, objective.observed, fluxes, weight)
        point, _noise, fitted = _with_constants_free(objective, objective.at(point.z))
        temperature, flux = _noise_by_kind(objective, point, fitted)
        before, weight = weight, temperature.effective / flux.effective
        if abs(weight / before - 1) < 0.1:
            break
    return objective


def _with_constants_free(objective: Objective, point: Point) -> tuple[Point, Noise, float]:
    """The posterior's peak, the noise about it, and how many numbers the data rather than the priors set."""
    # The weight of the data depends on the noise that is left. Starting from the least that it can be keeps
    # the misfit of wrong constants from passing for noise.
    level, everything = _pooled(objective, point, 0).white, np.ones(len(point.z), bool)
    for attempt in range(7):
        # The first attempt only has to show how much noise is left.
        point = objective.minimise(point, everything, level, most=None if attempt else 6)
        fitted = float(np.sum(1 - np.diag(objective.covariance(point, level)) / objective.spread**2))
        noise = _pooled(objective, point, fitted)
        if abs(noise.effective / level - 1) < 0.15 and (attempt or point.converged):
            break
        level = noise.effective
    return point, noise, fitted


def _half_widths(
    point: Point, noise: Noise, covariance: np.ndarray, fitted: float, directions: np.ndarray
) -> np.ndarray:
    """Of 95% confidence intervals along each column: Student's t, since the noise is itself estimated."""
    variance = np.diag(directions.T @ covariance @ directions)
    from_noise = np.sum((point.jacobian @ covariance @ directions / noise.effective) ** 2, axis=0) / variance
    freedom = max((len(point.residuals) - fitted) / noise.inflation, 2)
    return stdtrit(freedom / np.maximum(from_noise, 1e-3) ** 2, 0.975) * np.sqrt(variance)
