"""`thermojax solve`."""

from enum import StrEnum
from typing import Annotated

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import RESULTS, CaseFile, Out, Seed
from thermojax.errors import ComputationError

Method = StrEnum("Method", "auto exact fv pinn")


@spreads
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
    ensemble: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Train N seeds of the PINN, and give their mean and spread."),
    ] = None,
) -> None:
    """Solve heat conduction through a layered wall.

    Writes solution.h5, surface.csv, results.json and report.html. After an interrupt, the same command
    continues a PINN's training.
    """
    with terminal.progress() as progress:
        from thermojax.cases import solve_case

        solved = solve_case(
            case, method.value, out=out, seed=seed, tolerance=tolerance, ensemble=ensemble, progress=progress
        )
    from thermojax.cases.solve_report import headlines

    terminal.summarise(solved.case.title, headlines(solved), out)
    if solved.members and (failed := solved.members.failures()):
        raise ComputationError(
            "\n  ".join([f"{len(failed):,} seeds are left out of the mean:", *failed[:10]])
        )
