"""Fit numbers of a slab or a body to measured temperatures and, in a slab, heat fluxes."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from datetime import datetime
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from thermojax.cases import names
from thermojax.cases.build import choose_solver
from thermojax.cases.case import Case
from thermojax.cases.schema import CAVITY_KEYS, as_document
from thermojax.cases.unknowns import SENSOR_DEPTH, FitProblem, Uncertain, faces_of, fit_problem
from thermojax.conduction.exact import Exact
from thermojax.conduction.faces import Robin
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.fitting import Estimation, Measured, estimate, linearised
from thermojax.conduction.fitting.estimator import Derived
from thermojax.conduction.fitting.objective import Model, placed
from thermojax.conduction.forcing import Sampled, evaluate, start_of, terms
from thermojax.conduction.pytree import check, enforce
from thermojax.conduction.slab import Contact, Slab
from thermojax.conduction.solution import Solver, within
from thermojax.conduction.solve import solve
from thermojax.devices import float64
from thermojax.errors import ComputationError, InputError
from thermojax.progress import Progress, silent
from thermojax.report import datasets

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

MAX_READINGS = 2_000_000
TOTAL_RESISTANCE = "total resistance"


@dataclass(frozen=True, eq=False)
class Fit(Estimation):
    """An `Estimation`, with the fitted `slab` and the readings that were used.

    Attributes:
        slab: The wall or the body, with the fitted values.
        measured: The readings from t = 0 on.
        method: "exact", "fv", "fe" or "pinn".
    """

    slab: Any
    measured: Measured
    method: str

    @property
    def predicted(self) -> np.ndarray:
        """°C as [t, sensor], with the gaps of the data."""
        return self.measured.temperature - self.residuals

    @property
    def predicted_flux(self) -> np.ndarray:
        """W/m² as [t, plate], with the gaps of the data."""
        return self.measured.flux - self.flux_residuals

    @property
    def readings(self) -> int:
        """How many were used, of both kinds."""
        return int(np.isfinite(self.measured.readings).sum())

    def to_xarray(self, start: datetime | str | None = None) -> "xr.Dataset":
        """The measured `temperature` and `flux`, the `fitted` ones, and each `estimate` with its interval.

        Args:
            start: The site's clock at t = 0, such as "2023-07-15 07:00".
        """
        dims, axes = datasets.axes_of(self.measured.times, self.measured.depths)
        variables: dict[str, Any] = {
            "temperature": (dims, self.measured.temperature),
            "fitted": (dims, self.predicted),
        }
        if self.measured.flux.size:
            axes["plate"], plates = self.measured.flux_depths, ("time", "plate")
            variables |= {"flux": (plates, self.measured.flux), "fitted_flux": (plates, self.predicted_flux)}
        value, low, high, _, unit = zip(*map(astuple, self.unknowns.values()), strict=True)
        variables |= {"estimate": ("unknown", value), "low": ("unknown", low), "high": ("unknown", high)}
        axes |= {"unknown": list(self.unknowns), "unit": ("unknown", list(unit))}
        return datasets.dataset(variables, axes, start or start_of(self.slab), method=self.method)

    def plot(self, ax: "Axes | None" = None, start: datetime | str | None = None) -> "Axes":
        """The readings as dots, and the fit as curves.

        Args:
            ax: Where to draw. By default, in a new figure.
            start: As for `to_xarray`.
        """
        data = self.to_xarray(start)
        measured, fitted = (
            (data.temperature, data.fitted) if data.fitted.size else (data.flux, data.fitted_flux)
        )
        measured, fitted = (one.rename({one.dims[1]: "sensor"}) for one in (measured, fitted))
        ax = datasets.plot(fitted, ax)
        return datasets.plot(
            measured, ax, color="grey", marker=".", markersize=3, linestyle="", add_legend=False, zorder=1
        )

    def __repr__(self) -> str:
        found = (
            f"{name} = {one.value:.4g} ({one.low:.4g} to {one.high:.4g}) {one.unit}"
            for name, one in self.unknowns.items()
        )
        quality = f"RMSE {self.rmse:.2g} K, {len(self.findings)} warnings"
        return f"<Fit to {self.readings:,} readings: {', '.join(found)}; {quality}>"


def fit_slab(
    slab: Any,
    measured: Measured,
    unknown: str | Sequence[str],
    method: str | Solver = "auto",
    *,
    uncertain: Uncertain | None = None,
    known_constants: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Fit:
    """Fit the `unknown` numbers in float64, starting from the slab's own. Readings before t = 0 are left out.

    Args:
        slab: The wall or the body, with the first guess of each unknown.
        measured: The temperatures to match and, in a slab, the heat fluxes.
        unknown: "depth", "resistance", "k", "h" (the heat transfer coefficient), "absorptance", or dotted
            names such as "layers.0.density".
        method: "auto", "exact", "fv", "pinn" or a classical solver.
        uncertain: Standard deviations of constants, in percent or in their own units, such as
            {"h": "20%", "back.temperature": 2}. Each other h, k and ρc that is not fitted has 10%.
        known_constants: Take as exact all that `uncertain` does not name.
        seed: The inverse PINN's random seed.
        progress: Is told what is being done.
    """
    with float64():
        measured = usable(measured, slab)
        if (end := float(measured.times[-1])) > (slab.duration or end):
            slab = slab.replace(duration=end)
        words = [unknown] if isinstance(unknown, str) else unknown
        problem = fit_problem(slab, measured.depths, words, uncertain or {}, known_constants)
        by_pinn = method == "pinn"
        chosen = choose_solver("auto" if by_pinn else method, slab)
        if not isinstance(slab, Slab):
            if not hasattr(chosen, "solve_slab"):
                raise InputError("a body's fit takes FiniteElement or 'pinn' as its method")
            given = _inverse_pinn(problem, measured, seed, progress) if by_pinn else None
            return _fit_body(problem, measured, chosen, given, progress)
        if hasattr(chosen, "solve_slab"):
            if by_pinn:
                raise InputError(
                    "the inverse PINN cannot solve hydration, freezing or pipes: leave the method at auto"
                )
            return _fit_by_differences(problem, measured, chosen, progress)
        if not isinstance(chosen, Exact | FiniteVolume):
            raise InputError("a fit takes Exact, FiniteVolume or 'pinn' as its method")
        given = _inverse_pinn(problem, measured, seed, progress) if by_pinn else None
        progress("Compiling", None)
        solver = _fixed(chosen, problem, given or {}, measured)
        for _ in range(3):
            model = _model(problem, solver, measured, progress)
            found = estimate(
                model,
                problem.parameters,
                measured.readings,
                given=given,
                fluxes=len(measured.flux_depths),
                derived=_total_resistance(problem),
            )
            # The mesh was chosen for the first guess, and the answer may need a finer one.
            if (needed := _fixed(chosen, problem, found.values, measured, solver)) == solver:
                break
            solver = needed
        fitted, depths = problem.build(found.values)
        check(fitted)
    name = "pinn" if by_pinn else "exact" if isinstance(solver, Exact) else "fv"
    measured = replace(
        measured, depths=placed(depths, fitted), flux_depths=placed(measured.flux_depths, fitted)
    )
    return Fit(**vars(found), slab=fitted, measured=measured, method=name)


def _total_resistance(problem: FitProblem) -> dict[str, Derived]:
    """From face to face and at 20 °C, if a resistance or a conductivity is among the unknowns."""

    def total(values: dict[str, float]) -> float:
        layers = problem.build(values)[0].layers
        return float(
            sum(
                one.resistance if isinstance(one, Contact) else one.thickness / one.conductivity()
                for one in layers
            )
        )

    pairs = zip(problem.parameters, problem.change.actions, strict=True)
    targets = [target for parameter, action in pairs if parameter.is_unknown for target in action.targets]
    wanted = any(target.endswith(("resistance", "conductivity", "conductivity.value")) for target in targets)
    return {TOTAL_RESISTANCE: (total, "m²K/W")} if wanted else {}


def _fit_body(
    problem: FitProblem, measured: Measured, chosen: Any, given: dict[str, float] | None, progress: Progress
) -> Fit:
    """On the mesh and the basis that suit the first guess, and again on the answer's if that differs."""

    def checked(values: dict[str, float]) -> Any:
        progress("Meshing", None)
        return solve(problem.build(values)[0], chosen, times=measured.times, points=measured.depths)

    solution = checked(given or {})
    for _ in range(3):
        model = _model(
            problem, replace(chosen, tolerance=math.inf, resolution=solution.resolution), measured, progress
        )
        found = estimate(model, problem.parameters, measured.temperature, search=False, given=given)
        solution = checked(found.values)
        if (
            np.nanmax(abs(measured.temperature - solution.temperature() - found.residuals))
            <= chosen.tolerance
        ):
            break
    if (
        problem.slab.duration is None and found.noise.rms <= 2 * found.noise.white
    ):  # readings vary only by noise
        found = replace(found, findings=[one for one in found.findings if one.kind != "misfit"])
    return Fit(**vars(found), slab=solution.body, measured=measured, method="pinn" if given else "fe")


def _fit_by_differences(problem: FitProblem, measured: Measured, chosen: Any, progress: Progress) -> Fit:
    """A slab with laws. Its mesh follows its thicknesses, so those cannot be traced."""
    count_of = len(measured.depths)

    def solved(values: dict[str, float], solver: Any) -> tuple[Any, np.ndarray]:
        slab, depths = problem.build(values)
        solution = solve(
            slab, solver, times=measured.times, depths=placed(np.r_[depths, measured.flux_depths], slab)
        )
        fluxes = [solution.flux()[:, count_of:]] if len(measured.flux_depths) else []
        return solution, np.hstack([solution.temperature()[:, :count_of], *fluxes])

    def model(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        progress(f"Fitting: solve {next(solves)}", None)
        named = {parameter.name: value for parameter, value in zip(problem.parameters, values, strict=True)}
        steps = {one.name: 0.003 * one.slope(one.coordinate(named[one.name])) for one in problem.parameters}
        steps = {
            one.name: steps[one.name] * (-1 if named[one.name] + steps[one.name] > one.high else 1)
            for one in problem.parameters
        }
        try:
            readings = solved(named, fixed)[1]
            slopes = [
                (solved(named | {name: named[name] + step}, fixed)[1] - readings) / step
                for name, step in steps.items()
            ]
        except ComputationError:  # the search then steps back
            return measured.readings * np.nan, np.zeros((*measured.readings.shape, len(values)))
        return readings, np.stack(slopes, -1)

    solves, resolution = count(1), solved({}, chosen)[0].field.solution.resolution
    moving = any(
        target.endswith("thickness") for action in problem.change.actions for target in action.targets
    )
    fixed = chosen if moving else replace(chosen, tolerance=math.inf, resolution=resolution)
    options: dict[str, Any] = {"fluxes": len(measured.flux_depths), "derived": _total_resistance(problem)}
    found = estimate(model, problem.parameters, measured.readings, search=False, **options)
    solution = solved(found.values, chosen)[0]
    places = {"depths": solution.depths[:count_of], "flux_depths": solution.depths[count_of:]}
    return Fit(**vars(found), slab=solution.slab, measured=replace(measured, **places), method="fe")


def usable(measured: Measured, slab: Any) -> Measured:
    """The rows from t = 0 on that hold a reading."""
    times, source = measured.times, measured.source
    if measured.flux.size and not isinstance(slab, Slab):
        raise InputError(f"{source}: heat flux can be fitted only in a slab; give a body temperatures")
    if measured.readings.size > MAX_READINGS:
        raise InputError(f"{source}: over {MAX_READINGS:,} readings are too many; average them in blocks")
    rows = (times >= 0) & np.isfinite(measured.readings).any(axis=1)
    if not (times[rows] <= (slab.duration or np.inf)).any():
        raise InputError(
            f"{source}: no reading lies in the run, from 0 to {slab.duration or 0:g} s; its times are from "
            f"{times[0]:g} to {times[-1]:g} s. Check their unit, and the case's start and duration"
        )
    if isinstance(slab, Slab) != (measured.depths.ndim == 1):
        raise InputError(f"{source}: sensors have depths in a slab, and points in a body")
    if isinstance(slab, Slab):
        depths = placed(np.r_[measured.depths, measured.flux_depths], slab)
        enforce([within("a sensor's depth", depths, slab.thickness, "m")], f"{source}: ")
    return replace(
        measured, times=times[rows], temperature=measured.temperature[rows], flux=measured.flux[rows]
    )


def _fixed(
    solver: Exact | FiniteVolume,
    problem: FitProblem,
    values: dict[str, float],
    measured: Measured,
    at_least: Solver | None = None,
) -> Solver:
    """Counts that suit these values. They accept any error, as the search passes through far worse walls."""
    if isinstance(solver, Exact):
        return solver
    if not (solver.cells and solver.steps):
        slab, depths = problem.build(values)
        # A flux is a gradient, so the whole profile must be right.
        solver = solver.resolved(slab, measured.times, None if measured.flux.size else placed(depths, slab))
    if isinstance(at_least, FiniteVolume):
        counts = np.maximum(
            [solver.cells or 0, solver.steps or 0], [at_least.cells or 0, at_least.steps or 0]
        )
        return FiniteVolume(math.inf, *counts.tolist())
    return replace(solver, tolerance=math.inf)


def _model(problem: FitProblem, solver: Solver, measured: Measured, progress: Progress) -> Model:
    model = linearised(
        problem.change, problem.slab, solver, measured.times, measured.depths, measured.flux_depths
    )
    units, solves = problem.units, count(1)

    def in_own_units(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        temperature, jacobian = model(values / units)
        progress(f"Fitting: solve {next(solves)}", None)
        return temperature, jacobian / units

    return in_own_units


def _inverse_pinn(problem: FitProblem, measured: Measured, seed: int, progress: Progress) -> dict[str, float]:
    from thermojax.pinn import Measurements
    from thermojax.pinn.inverse import invert

    unknowns = [parameter for parameter in problem.parameters if parameter.is_unknown]
    if any(action.kind == "sensor" for action in problem.change.actions[: len(unknowns)]):
        raise InputError(f"the inverse PINN cannot fit {SENSOR_DEPTH}; leave the method at auto")
    if measured.flux.size:
        raise InputError("the inverse PINN cannot fit heat flux; leave the method at auto")
    places = placed(measured.depths, problem.slab) if measured.depths.ndim == 1 else measured.depths
    values = invert(
        lambda values: problem.build(values)[0],
        {parameter.name: parameter.value for parameter in unknowns},
        Measurements(places, measured.times, measured.temperature),
        seed=seed,
        callbacks=(lambda state: progress(f"Training: step {state.step}, loss {state.loss:.1e}", None),),
    ).values
    return {p.name: p.at(p.coordinate(values[p.name])) for p in unknowns}


@dataclass(frozen=True, eq=False)
class FittedCase:
    """`case` holds the fitted values. `skipped` counts the readings before t = 0."""

    case: Any
    fit: Fit
    skipped: int
    seconds: float

    def to_xarray(self) -> "xr.Dataset":
        """That of `fit`, on the case's clock."""
        return self.fit.to_xarray(self.case.start)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """That of `fit`, on the case's clock.

        Args:
            ax: Where to draw. By default, in a new figure.
        """
        return self.fit.plot(ax, self.case.start)

    def __repr__(self) -> str:
        return f"<FittedCase {self.case.title!r}: {self.fit}>"

    def results(self) -> dict[str, Any]:
        """The contents of results.json."""
        fit = self.fit
        results = {
            "case": self.case.source,
            "title": self.case.title,
            "measured": fit.measured.source,
            "method": fit.method,
            "seconds": self.seconds,
            "confidence": 0.95,
            "unknowns": {name: vars(estimate) for name, estimate in fit.unknowns.items()},
            "constants": {name: vars(estimate) for name, estimate in fit.constants.items()},
            "constants_adjusted": fit.adjusted,
            "correlation": fit.correlation,
            "sensor_depths_m" if fit.measured.depths.ndim == 1 else "sensor_points_m": fit.measured.depths,
            "readings": fit.readings,
            "readings_before_start": self.skipped,
            "rmse_k": fit.rmse,
            "white_noise_k": fit.noise.white,
            "variance_inflation": fit.noise.inflation,
            "warnings": [finding._asdict() for finding in fit.findings],
        }
        if TOTAL_RESISTANCE in fit.derived:
            results["total_resistance"] = vars(fit.derived[TOTAL_RESISTANCE])
        if fit.measured.flux.size:
            results |= {
                "flux_depths_m": fit.measured.flux_depths,
                "flux_rmse_w_m2": fit.flux_rmse,
                "flux_white_noise_w_m2": fit.flux_noise.white,
                "flux_variance_inflation": fit.flux_noise.inflation,
            }
        return results


def with_slab(case: Any, slab: Any) -> Any:
    """The case that describes a fitted slab."""
    document, before, after = as_document(case.table), names.numbers(case.problem), names.numbers(slab)
    for index, layer in enumerate(document.get("layers", ())):
        if f"layers.{index}.conductivity" in after.keys() - before.keys():  # an air gap, now a solid
            kept = {key: value for key, value in layer.items() if key not in CAVITY_KEYS}
            document["layers"][index] = kept | {"material": "still_air"}
    for (side, face), first in zip(faces_of(slab).items(), faces_of(case.problem).values(), strict=True):
        if isinstance(face, Robin):
            kind, _, number = side.partition(".")
            table = document[kind][int(number)] if number else document[kind]
            stated = table["h"]
            written = stated if isinstance(stated, list) else [stated]
            for index, (old, new) in enumerate(zip(terms(first.h), terms(face.h), strict=True)):
                if isinstance(new, Sampled) and not np.allclose(
                    evaluate(old, new.times), new.values, rtol=1e-9
                ):
                    written[index] = {"times": new.times.tolist(), "values": new.values.tolist()}
            table["h"] = written if isinstance(stated, list) else written[0]
    if document != as_document(case.table):
        case = Case.from_dict(document, source=case.source)
    # Twelve digits hide the rounding of quantities that were divided out and multiplied back.
    rounded = {name: float(f"{value:.12g}") for name, value in after.items()}
    stated = case.numbers()
    return case.with_numbers(
        {name: value for name, value in rounded.items() if stated[name] not in (value, after[name])}
    )
