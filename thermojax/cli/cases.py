"""`thermojax solve`, `sweep` and `fit`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import RESULTS, CaseFile, Out, Seed
from thermojax.errors import InputError

Method = StrEnum("Method", "auto exact fv pinn fe")


@spreads
def solve(
    case: CaseFile = None,
    method: Annotated[
        Method,
        typer.Option(
            case_sensitive=False, help="auto is exact where that applies, else fv, and for a body fe."
        ),
    ] = Method.auto,
    out: Out = RESULTS / "solve",
    seed: Seed = 0,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="ERROR",
            help="The PINN's relative L2 error, or a body's error in K. Missing it gives status 1.",
        ),
    ] = None,
    ensemble: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Train N seeds of the PINN, and give their mean and spread."),
    ] = None,
) -> None:
    """Solve heat conduction through a layered wall, a section or a 3-D mesh.

    Writes solution.h5, results.json and report.html; for a wall surface.csv, and for a body probes.csv,
    heat_flow.csv and field.xdmf. After an interrupt, the same command continues a PINN's training.
    """
    with terminal.progress() as progress:
        from thermojax import cases, programs

        with programs.in_command():
            solved = cases.solve_case(
                case,
                method.value,
                out=out,
                seed=seed,
                tolerance=tolerance,
                ensemble=ensemble,
                progress=progress,
            )
    terminal.show(cases.report.solve_result(solved), out)


Classical = StrEnum("Classical", "auto exact fv fe")


@spreads
def sweep(
    case: CaseFile = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="A list (front.h=5,10,20) or FIRST:LAST:COUNT (layers.0.thickness=0.03:0.3:28). "
            "Repeat it for every combination.",
        ),
    ] = None,
    paired: Annotated[bool, typer.Option("--zip", help="Pair the values of --vary in order.")] = False,
    table: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Members, one a row, under a header of names.")
    ] = None,
    method: Annotated[Classical, typer.Option(case_sensitive=False, help="As for solve.")] = Classical.auto,
    out: Out = RESULTS / "sweep",
) -> None:
    """Solve a case for many values of its numbers.

    Writes sweep.h5, sweep.csv, curves.csv, results.json and report.html. After an interrupt, the same
    command continues.
    """
    with terminal.progress() as progress:
        from thermojax import cases
        from thermojax.cases import members

        wall = cases.read_case(case)
        if not vary and table is None:
            raise InputError(
                f"give --vary NAME=VALUES or --table CSV; the names are {', '.join(wall.numbers())}"
            )
        values = members.parse_assignments(vary or [])
        rows = members.read_members(table) if table else {}
        if paired and table:
            raise InputError("give --zip or --table, not both")
        columns = members.zipped(values) if paired else members.combinations(values, rows)
        result = cases.sweep_case(wall, columns, method.value, out=out, source=table, progress=progress)
    terminal.show(cases.report.sweep_result(wall, result), out)


_LISTS = ("--unknown", "--uncertain", "--column")


class FitCommand(TyperCommand):
    """Reads `--unknown a b` as `--unknown a --unknown b`. The case file may still come last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-") or word.lower().endswith(".toml"):
                option = word.partition("=")[0]
            elif option in _LISTS and spelt[-1] != option:
                spelt.append(option)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def fit(
    measured: Annotated[
        Path, typer.Option(metavar="FILE", help="A table of time, temperatures and heat fluxes.")
    ],
    unknown: Annotated[
        list[str],
        typer.Option(
            metavar="NAME...",
            help="depth, resistance, k, h, absorptance, or a dotted name such as layers.0.density. "
            "The case gives the first guess.",
        ),
    ],
    case: CaseFile = None,
    uncertain: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=AMOUNT...",
            help="A constant's standard deviation, such as h=20%. Each h, k and rho_c has 10% by default.",
        ),
    ] = None,
    known_constants: Annotated[
        bool, typer.Option("--known-constants", help="Take as exact all that --uncertain does not name.")
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=DEPTH]...",
            help="The columns to fit, such as surface, T2=5cm, Q=back or, in a body, T2=1.5,80. "
            "Heat flux is positive from front to back; otherwise write Q=back,reversed.",
        ),
    ] = None,
    time_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="ms, s, min, h or d, where the header gives none.")
    ] = None,
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="As for solve; pinn trains an inverse PINN.")
    ] = Method.auto,
    out: Out = RESULTS / "fit",
    seed: Seed = 0,
) -> None:
    """Recover numbers of a case from measured temperatures or heat fluxes, with 95% confidence intervals.

    Writes fitted.toml, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax import cases
        from thermojax.cases.unknowns import parse_uncertainties

        fitted = cases.fit_case(
            case,
            measured,
            [name for names in unknown for name in names.replace(",", " ").split()],
            method.value,
            out=out,
            columns=column or (),
            time_unit=time_unit,
            uncertain=parse_uncertainties(uncertain or ()),
            known_constants=known_constants,
            seed=seed,
            progress=progress,
        )
    terminal.show(cases.report.fit_result(fitted, out), out)
