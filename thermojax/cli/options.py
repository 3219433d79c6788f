"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_OUT = Path("thermojax-out")

CaseFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="CASE", help="A TOML case file. Without one, the dam paper's case.", show_default=False
    ),
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
