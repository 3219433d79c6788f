"""`thermojax dam depth`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thermojax.cli import terminal
from thermojax.cli.options import PIXEL_HELP, RESULTS, Out, Wall
from thermojax.cli.reading import with_reading

if TYPE_CHECKING:
    from thermojax.imaging.workflows.options import Reading


@with_reading
def depth(
    frames: Annotated[
        list[Path], typer.Argument(metavar="FILES...", help="Aligned frames: files, a folder or a stack.")
    ],
    reading: "Reading",
    pixel_size: Annotated[float, typer.Option(metavar="M", help=PIXEL_HELP)],
    case: Wall = None,
    times: Annotated[
        str | None,
        typer.Option(
            metavar="T,T,...|FILE",
            help="Each frame's time, in place of its stamp: 09:00, 2023-07-15T09:00 or seconds from start.",
        ),
    ] = None,
    out: Out = RESULTS / "dam-depth",
) -> None:
    """Map the depth of voids from a series of aligned frames.

    Writes depth.tiff, uncertainty.tiff, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.dam.depth_map.mapping import map_depth
        from thermojax.dam.depth_map.report import headlines

        done = map_depth(
            frames, case, pixel_size=pixel_size, times=times, reading=reading, out=out, progress=progress
        )
    terminal.warn(*done.notes)
    terminal.summarise(done.case.title, headlines(done), out)
