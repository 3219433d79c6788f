"""Fit numbers of a slab to measured temperatures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from thermojax.cases.methods import choose_solver
from thermojax.cases.quantities import SENSOR_DEPTH
from thermojax.cases.unknowns import Plan, Uncertain, plan_fit
from thermojax.conduction.exact import Exact
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.fitting import Estimation, Measured, estimate, linearised
from thermojax.conduction.fitting.forward import Model
from thermojax.conduction.pytree import check, enforce
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solver, within
from thermojax.devices import float64
from thermojax.errors import InputError
from thermojax.progress import Progress, silent

MAX_READINGS = 2_000_000


@dataclass(frozen=True, eq=False)
class Fit(Estimation):
    """An `Estimation`, with the fitted `slab` and the readings that were used."""

    slab: Slab
    measured: Measured
    method: str

    @property
    def predicted(self) -> np.ndarray:
        """°C as [t, sensor], with the gaps of the data."""
        return self.measured.temperature - self.residuals


def fit_slab(
    slab: Slab,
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

    Each h, k and ρc that is not fitted has a standard deviation of 10%, or none with `known_constants`.
    `uncertain` states others, such as {"h": "20%", "back.temperature": 2}.
    """
    with float64():
        measured = usable(measured, slab)
        if (end := float(measured.times[-1])) > slab.duration:
            slab = slab.replace(duration=end)
        words = [unknown] if isinstance(unknown, str) else unknown
        plan = plan_fit(slab, measured.depths, words, uncertain or {}, known_constants)
        by_pinn = method == "pinn"
        chosen = choose_solver("auto" if by_pinn else method, slab)
        if not isinstance(chosen, Exact | FiniteVolume):
            raise InputError("a fit takes Exact, FiniteVolume or 'pinn' as its method")
        given = _inverse_pinn(plan, measured, seed, progress) if by_pinn else None
        progress("Compiling", None)
        solver = _fixed(chosen, plan, given or {}, measured)
        for _ in range(3):
            model = _model(plan, solver, measured, progress)
            found = estimate(model, plan.parameters, measured.temperature, given=given)
            # The mesh was chosen for the first guess, and the answer may need a finer one.
            if (needed := _fixed(chosen, plan, found.values, measured, solver)) == solver:
                break
            solver = needed
        fitted, depths = plan.build(found.values)
        check(fitted)
    name = "pinn" if by_pinn else "exact" if isinstance(solver, Exact) else "fv"
    return Fit(**vars(found), slab=fitted, measured=replace(measured, depths=depths), method=name)


def usable(measured: Measured, slab: Slab) -> Measured:
    """The rows from t = 0 on that hold a reading."""
    times, source = measured.times, measured.source
    if measured.temperature.size > MAX_READINGS:
        raise InputError(f"{source}: over {MAX_READINGS:,} readings are too many; average them in blocks")
    rows = (times >= 0) & np.isfinite(measured.temperature).any(axis=1)
    if not (times[rows] <= slab.duration).any():
        raise InputError(
            f"{source}: no reading lies in the run, from 0 to {slab.duration:g} s; its times are from "
            f"{times[0]:g} to {times[-1]:g} s. Check their unit, and the case's start and duration"
        )
    enforce([within("a sensor's depth", measured.depths, slab.thickness, "m")], f"{source}: ")
    return replace(measured, times=times[rows], temperature=measured.temperature[rows])


def _fixed(
    solver: Exact | FiniteVolume,
    plan: Plan,
    values: dict[str, float],
    measured: Measured,
    at_least: Solver | None = None,
) -> Solver:
    """Counts that suit these values. They accept any error, as the search passes through far worse walls."""
    if isinstance(solver, Exact):
        return solver
    if not (solver.cells and solver.steps):
        slab, depths = plan.build(values)
        solver = solver.resolved(slab, measured.times, depths)
    if isinstance(at_least, FiniteVolume):
        counts = np.maximum(
            [solver.cells or 0, solver.steps or 0], [at_least.cells or 0, at_least.steps or 0]
        )
        return FiniteVolume(math.inf, *counts.tolist())
    return replace(solver, tolerance=math.inf)


def _model(plan: Plan, solver: Solver, measured: Measured, progress: Progress) -> Model:
    model = linearised(plan.change, plan.slab, solver, measured.times, measured.depths)
    units, solves = plan.units, count(1)

    def in_own_units(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        temperature, jacobian = model(values / units)
        progress(f"Fitting: solve {next(solves)}", None)
        return temperature, jacobian / units

    return in_own_units


def _inverse_pinn(plan: Plan, measured: Measured, seed: int, progress: Progress) -> dict[str, float]:
    from thermojax.pinn import Measurements
    from thermojax.pinn.inverse import invert

    unknowns = [parameter for parameter in plan.parameters if parameter.is_unknown]
    if any(action.kind == "sensor" for action in plan.change.actions[: len(unknowns)]):
        raise InputError(f"the inverse PINN cannot fit {SENSOR_DEPTH}; leave the method at auto")
    values = invert(
        lambda values: plan.build(values)[0],
        {parameter.name: parameter.value for parameter in unknowns},
        Measurements(measured.depths, measured.times, measured.temperature),
        seed=seed,
        callbacks=(lambda state: progress(f"Training: step {state.step}, loss {state.loss:.1e}", None),),
    ).values
    return {p.name: p.at(p.coordinate(values[p.name])) for p in unknowns}
