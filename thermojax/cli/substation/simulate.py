"""`thermojax substation simulate`."""

from typing import Annotated

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import RESULTS, Out, Seed, Size


@spreads
def simulate(
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many scenes.")] = 100,
    defects: Annotated[float, typer.Option(metavar="SHARE", help="The share with a defect, 0 to 1.")] = 0.0,
    seed: Seed = 0,
    out: Out = RESULTS / "substation-simulate",
    size: Size = None,
) -> None:
    """Simulate labelled scenes of substation equipment.

    Writes a TIFF in °C and labels/STEM.txt for each, truth.csv, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.substation.scenes import TITLE, set_headlines, simulate_folder

        results = simulate_folder(out, count, seed, defects, progress, size=size and size[::-1])
    terminal.summarise(TITLE, set_headlines(results), out)
