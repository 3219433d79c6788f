"""`thermojax fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from thermojax.cli import terminal
from thermojax.cli.options import RESULTS, CaseFile, Out, Seed
from thermojax.cli.solve import Method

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
    measured: Annotated[Path, typer.Option(metavar="FILE", help="A table of time and temperatures.")],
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
        typer.Option(metavar="NAME[=DEPTH]...", help="The columns to fit, such as surface or T2=5cm."),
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
    """Recover numbers of a case from measured temperatures, with 95% intervals.

    Writes fitted.toml, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.cases import fit_case
        from thermojax.cases.unknowns import parse_uncertainties

        fitted = fit_case(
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
    from thermojax.cases.fit_report import headlines

    for finding in fitted.fit.findings:
        terminal.warn(finding.message)
    terminal.summarise(fitted.case.title, headlines(fitted), out)
