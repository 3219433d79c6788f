"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

RESULTS = Path("thermojax-out")  # each command has its own folder in here, so that none replaces another's

CaseFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="CASE", help="A TOML case file. Without one, the dam paper's case.", show_default=False
    ),
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="The random seed.")]
