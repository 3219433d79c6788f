"""`thermojax solve`, `sweep` and `fit`, as Python calls. Each loads only the solvers that it needs."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from thermojax import cases
from thermojax.cases.build import choose_solver
from thermojax.cases.case import BodyCase, CaseFile, any_case
from thermojax.cases.measured_file import read_measured
from thermojax.cases.solve import SolvedCase, solve_on_grid
from thermojax.cases.stored import Sweep
from thermojax.conduction.solution import Solver
from thermojax.devices import float64
from thermojax.errors import InputError, naming
from thermojax.files.atomic import PathLike
from thermojax.progress import Progress, silent
from thermojax.workflow.journal import Journal, run_once

if TYPE_CHECKING:
    from thermojax.cases.fit import FittedCase
    from thermojax.conduction.fitting.objective import Measured


def solve_case(
    case: CaseFile | PathLike | None = None,
    method: str | Solver = "auto",
    *,
    out: PathLike | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    ensemble: int | None = None,
    progress: Progress = silent,
) -> Any:
    """Solve a case or case file in float64, for a `SolvedCase` or a `SolvedBody`.

    Args:
        case: By default, the dam paper's scenario B.
        method: "auto", "exact", "fv", "pinn", "fe" or a solver.
        out: A folder that gets all of solution.h5, surface.csv, results.json and report.html, or none. A
            PINN that was killed trains on from its checkpoint there if the call is repeated. A body has
            probes.csv, heat_flow.csv, field.xdmf and field.h5 in place of surface.csv.
        seed: The PINN's random seed.
        tolerance: The PINN's relative L2 error, or in K that of finite elements or of a body.
        ensemble: The number of seeds whose PINNs are averaged.
        progress: Is told what is being done, and the finished fraction.
    """
    if ensemble is not None and (method != "pinn" or ensemble < 2):
        raise InputError("an ensemble needs the method pinn, and two or more members")
    with float64():
        wall = any_case(case)
        solver = choose_solver(method, wall.problem, seed, silent if ensemble else progress, tolerance)
        if isinstance(wall, BodyCase):
            from thermojax.cases.bodies import solve_body

            if ensemble:
                raise InputError(f"{wall.source}: an ensemble is for a wall, and this case is a body")
            return run_once(
                "solve",
                out,
                lambda _: solve_body(wall, solver),
                cases.report.solve_result,
                settings=(),
                claims=["solution.h5", "probes.csv", "heat_flow.csv", "field.xdmf", "field.h5"],
                inputs=wall.files,
                progress=progress,
            )

        def compute(job: Journal) -> SolvedCase:
            resumable = replace(solver, checkpoint=job.checkpoint) if method == "pinn" else solver
            with ThreadPoolExecutor(1) as background:
                if out is not None:  # Matplotlib loads while XLA works, which leaves Python idle
                    background.submit(import_module, "thermojax.report.plots")
                return solve_on_grid(wall, resumable, ensemble, progress)

        return run_once(
            "solve",
            out,
            compute,
            lambda solved: cases.report.solve_result(solved),
            settings=(wall.slab, wall.times, wall.depths, seed, tolerance, ensemble)
            if method == "pinn"
            else (),
            claims=["solution.h5", "surface.csv"],
            inputs=wall.files,
            progress=progress,
        )


def sweep_case(
    case: CaseFile | PathLike | None,
    values: Mapping[str, Any],
    method: str | Solver = "auto",
    *,
    out: PathLike | None = None,
    source: PathLike | None = None,
    progress: Progress = silent,
) -> Sweep:
    """`sweep_slab` for a case or case file, in float64.

    Members that fail are marked in `status`. If all do, `ComputationError` is raised.

    Args:
        case: None is the dam paper's scenario B.
        values: Lists of one length, by the names of `Case.numbers`, in SI units and °C.
        method: "auto", "exact", "fv" or a classical solver.
        out: A folder that gets all of sweep.h5, sweep.csv, curves.csv, results.json and report.html, or
            none. A call that was killed goes on where it stopped if it is repeated.
        source: The file that `values` were read from, which is then never replaced.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.cases.sweep import named_columns, solve_members

    with float64():
        wall = any_case(case)
        solver = choose_solver(method, wall.problem)
        solve: Any = solve_members
        settings: Any = wall, solver
        if hasattr(solver, "solve_slab"):
            from thermojax.cases.bodies import sweep_by_elements

            solve = sweep_by_elements
            settings = wall.table, solver.tolerance, solver.order, solver.step
        with naming(wall.source):
            columns = named_columns(values, wall.numbers())
        return run_once(
            "sweep",
            out,
            lambda job: replace(solve(wall, columns, solver, job, progress), start=wall.start),
            lambda sweep: cases.report.sweep_result(wall, sweep),
            settings=(settings, columns),
            claims=["sweep.h5", "sweep.csv", "curves.csv"],
            inputs=[*wall.files, source],
            progress=progress,
        )


def fit_case(
    case: CaseFile | PathLike | None,
    measured: "Measured | PathLike",
    unknown: str | Sequence[str],
    method: str | Solver = "auto",
    *,
    out: PathLike | None = None,
    columns: Sequence[str] = (),
    time_unit: str | None = None,
    uncertain: Mapping[str, str | float] | None = None,
    known_constants: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> "FittedCase":
    """`fit_slab` for a case and a file of measured temperatures, heat fluxes or both.

    Args:
        case: Gives the first guess. None is the dam paper's scenario B.
        measured: The readings, or the table that holds them.
        unknown: As for `fit_slab`, like `method`, `uncertain`, `known_constants` and `seed`.
        out: A folder that gets all of fitted.toml, results.json and report.html, or none.
        columns: As for `read_measured`, like `time_unit`.
        progress: Is told what is being done.
    """
    from thermojax.cases.fit import FittedCase, fit_slab, usable, with_slab
    from thermojax.conduction.fitting.objective import Measured

    with float64():
        wall = any_case(case)
        if not isinstance(measured, Measured):
            zones = [getattr(face, "timezone", None) for face in wall.table.faces.values()]
            zone = next((zone for zone in zones if zone is not None), None)
            measured = read_measured(
                measured,
                columns,
                start=wall.start,
                timezone=zone,
                time_unit=time_unit,
                probes=wall.probes if isinstance(wall, BodyCase) else None,
                steady=wall.table.duration is None,
            )
        if (end := float(usable(measured, wall.problem).times[-1])) > (wall.table.duration or end):
            with naming(f"{measured.source} runs to {end:g} s, past the case's duration"):
                wall = wall.with_numbers({"duration": end})

        def compute(_: Journal) -> FittedCase:
            began = time.perf_counter()
            options: dict[str, Any] = {
                "uncertain": uncertain,
                "known_constants": known_constants,
                "seed": seed,
            }
            fit = fit_slab(wall.problem, measured, unknown, method, progress=progress, **options)
            skipped = int(np.isfinite(measured.readings[measured.times < 0]).sum())
            return FittedCase(with_slab(wall, fit.slab), fit, skipped, time.perf_counter() - began)

        return run_once(
            "fit",
            out,
            compute,
            lambda fitted: cases.report.fit_result(fitted, out or "."),
            claims=["fitted.toml"],
            inputs=[*wall.files, measured.source],
            progress=progress,
        )
