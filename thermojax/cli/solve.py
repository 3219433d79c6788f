"""`thermojax solve`."""

from enum import StrEnum
from typing import Annotated

import typer

from thermojax.cli import terminal
from thermojax.cli.options import RESULTS, CaseFile, Out, Seed

Method = StrEnum("Method", "auto exact fv pinn")


def solve(
    case: CaseFile = None,
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="auto is exact where that applies, and else fv.")
    ] = Method.auto,
    out: Out = RESULTS / "solve",
    seed: Seed = 0,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="REL", help="Train the PINN to this relative L2 error, or fail with status 1."),
    ] = None,
) -> None:
    """Solve heat conduction through a layered wall.

    Writes solution.h5, surface.csv, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.cases import solve_case

        solved = solve_case(case, method.value, out=out, seed=seed, tolerance=tolerance, progress=progress)
    from thermojax.cases.solve_report import headlines

    terminal.summarise(solved.case.title, headlines(solved), out)
