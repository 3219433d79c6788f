"""`thermojax dam plan`."""

from pathlib import Path
from typing import Annotated

import typer

from thermojax.cli import terminal
from thermojax.cli.options import PIXEL_HELP, RESULTS, WALL_HELP, Out
from thermojax.constants import HOUR
from thermojax.errors import InputError


def plan(
    case: Annotated[Path | None, typer.Argument(metavar="[WALL]", help=WALL_HELP)] = None,
    out: Out = RESULTS / "dam-plan",
    netd: Annotated[float, typer.Option(metavar="K", help="The camera's noise.")] = 0.05,
    clutter: Annotated[float, typer.Option(metavar="K", help="The spread of sound wall's texture.")] = 0.25,
    pixel_size: Annotated[
        float | None, typer.Option(metavar="M", help=f"{PIXEL_HELP} By default, 0.01.")
    ] = None,
    height: Annotated[
        float | None,
        typer.Option(metavar="M", help="The camera's distance from the wall, m, in place of --pixel-size."),
    ] = None,
    fov: Annotated[
        float,
        typer.Option(
            "--field-of-view", "--fov", metavar="DEG", help="The horizontal field of view, for --height."
        ),
    ] = 45,
    columns: Annotated[int, typer.Option(min=1, metavar="N", help="Pixels across, for --height.")] = 640,
    width: Annotated[
        list[float] | None,
        typer.Option(metavar="M", help="A void's width; repeatable. By default, 0.1 to 1.6."),
    ] = None,
    drying: Annotated[float, typer.Option(metavar="HOURS", help="How long the wall is wet after rain.")] = 24,
) -> None:
    """Find the best hours to survey, and the deepest void of each size that would show.

    Writes plan.csv, results.json and report.html.
    """
    if height is not None:
        if pixel_size is not None:
            raise InputError("give --pixel-size or --height, not both")
        if not height > 0:
            raise InputError(f"--height must be a positive distance in m, not {height:g}")
        from thermojax.imaging.camera import pixel_size_at

        pixel_size = pixel_size_at(height, fov, columns)
    with terminal.progress() as progress:
        from thermojax.dam.plan_report import headlines
        from thermojax.dam.planning import WIDTHS, Sensor, plan_survey

        sensor = Sensor(netd, clutter, Sensor.pixel_size if pixel_size is None else pixel_size)
        done = plan_survey(
            case, sensor, widths=width or WIDTHS, drying=drying * HOUR, out=out, progress=progress
        )
    terminal.warn(*done.notes)
    terminal.summarise(done.case.title, headlines(done), out)
