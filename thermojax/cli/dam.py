"""`thermojax dam`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import (
    PIXEL_HELP,
    RESULTS,
    WALL_HELP,
    FilesOrDemonstration,
    Flight,
    NumPySeed,
    Out,
    Pictures,
    Size,
    Wall,
    option,
)
from thermojax.cli.reading import with_reading
from thermojax.constants import HOUR
from thermojax.errors import InputError

if TYPE_CHECKING:
    from thermojax.imaging.reading import Reading

Clutter = StrEnum("Clutter", "clean field weathered site")
Sign = StrEnum("Sign", "warm cool")
Range = tuple[float, float] | None
Names = list[str] | None

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Find hollowing (voids and delamination) in dams."
)


@app.command()
def plan(
    case: Annotated[Path | None, typer.Argument(metavar="[WALL]", help=WALL_HELP)] = None,
    out: Out = RESULTS / "dam-plan",
    netd: Annotated[float, typer.Option(metavar="K", help="The camera's noise.")] = 0.05,
    clutter: Annotated[float, typer.Option(metavar="K", help="The sound wall's standard deviation.")] = 0.25,
    pixel_size: Annotated[
        float | None, typer.Option(metavar="M", help=f"{PIXEL_HELP} By default, 0.01.")
    ] = None,
    height: Annotated[
        float | None,
        typer.Option(metavar="M", help="The camera's distance from the wall, m, in place of --pixel-size."),
    ] = None,
    field_of_view: Annotated[float, option("DEG", "The horizontal field of view, for --height.")] = 45,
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

        pixel_size = pixel_size_at(height, field_of_view, columns)
    with terminal.progress() as progress:
        from thermojax.dam import commands, report
        from thermojax.dam.planning import WIDTHS, Sensor

        sensor = Sensor(netd, clutter, Sensor.pixel_size if pixel_size is None else pixel_size)
        done = commands.plan_survey(
            case, sensor, widths=width or WIDTHS, drying=drying * HOUR, out=out, progress=progress
        )
    terminal.show(report.plan_result(done), out)


@app.command()
@spreads
@with_reading
def simulate(
    *,
    case: Wall = None,
    count: Annotated[int, option("N", "How many frames.", min=1)] = 12,
    seed: NumPySeed = 0,
    out: Out = RESULTS / "dam-simulate",
    scenario: Annotated[Names, option("A|B", "The built-in wall's scenario; B by default.")] = None,
    kind: Annotated[Names, option("NAME", "local, global or sound; by default 7 : 1 : 2.")] = None,
    time: Annotated[Names, option("HH:MM", "When frames are taken; by default by day and night.")] = None,
    outline: Annotated[Names, option("NAME", "ellipse, polygon, blob or disc.")] = None,
    fill: Annotated[Names, option("NAME", "air_gap, water or still_air; by default 5 : 1 : 0.")] = None,
    voids: Annotated[tuple[int, int] | None, option("LO HI", "Voids in a local scene; 1 to 3.")] = None,
    depth: Annotated[Range, option("LO HI", "The depth of a void's front, m; 0.03 to 0.2.")] = None,
    width: Annotated[Range, option("LO HI", "Its narrowest width, m; 0.3 to 2.")] = None,
    gap: Annotated[Range, option("LO HI", "Its thickness, m; 0.01 to 0.2.")] = None,
    large: Annotated[
        float | None,
        option("FRACTION", "Local scenes with a void over most of the frame; 0.1; 0 with --width or --onto."),
    ] = None,
    thin: Annotated[
        float | None,
        option("FRACTION", "Local scenes with small delaminations; 0, or 0.5 with --clutter site."),
    ] = None,
    contrast: Annotated[Range, option("LO HI", "Scale each local void's peak to this, K.")] = None,
    height: Annotated[Range, option("LO HI", "The camera's distance from the wall, m; 3 to 20.")] = None,
    field_of_view: Annotated[float | None, option("DEG", "The horizontal field of view; 45.")] = None,
    pixel_size: Annotated[float | None, option("M", f"{PIXEL_HELP} In place of --height.")] = None,
    size: Size = None,
    clutter: Annotated[
        Clutter,
        typer.Option(
            case_sensitive=False,
            help="To field, weathered adds stains and uneven sun; site adds sky, water and more, and a tilt.",
        ),
    ] = Clutter.field,
    mismatch: Annotated[float, option("FRACTION", "How far the wall's constants are off the case's.")] = 0.0,
    onto: Annotated[
        list[Path] | None,
        option("FILE", "Real frames of sound wall to add voids to: a file or a folder. Repeat it for more."),
    ] = None,
    reading: "Reading",
) -> None:
    """Simulate labelled frames of a dam's face, by default of 640 by 512 pixels.

    Writes images/, masks/, labels.csv, voids.csv, the wall's case file, results.json and report.html. Repeat
    an option that takes a name or a time to mix several. The options after --onto say how to read its files.
    """
    if pixel_size is not None and (height or field_of_view is not None):
        raise InputError("give --pixel-size, or --height and --field-of-view, not both")
    if onto and size:
        raise InputError("--size cannot go with --onto, whose frames have their own size")
    if not onto and (unused := _given(**vars(reading) | {"ocr": None})):
        raise InputError(
            f"--{next(iter(unused)).replace('_', '-')} says how to read a file, and needs --onto"
        )
    with terminal.progress() as progress:
        from thermojax.dam.commands import simulate_set
        from thermojax.dam.simulate.scene import CLUTTERS
        from thermojax.dam.simulate.sets import Survey

        names: dict[str, Any] = {
            key: tuple(map(str.lower, given))
            for key, given in _given(kind=kind, outline=outline, fill=fill).items()
        }
        ranges = _given(
            voids=voids, depth=depth, width=width, gap=gap, contrast=contrast, shape=size and size[::-1]
        )
        recipe = replace(Survey().recipe, clutter=CLUTTERS[clutter], mismatch=mismatch, **names, **ranges)
        large = 0.0 if large is None and (width or onto) else large
        thin = 0.5 if thin is None and clutter == Clutter.site and not (width or depth or gap) else thin
        flight = _given(
            height=height, field_of_view=field_of_view, pixel_size=pixel_size, large=large, thin=thin
        )
        result = simulate_set(
            case,
            out=out,
            count=count,
            seed=seed,
            survey=Survey(recipe=recipe, times=tuple(time or ()), **flight),
            scenarios=scenario or (),
            onto=onto or None,
            reading=reading,
            progress=progress,
        )
    terminal.show(result, out)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@app.command()
@spreads
@with_reading
def detect(
    reading: "Reading",
    images: FilesOrDemonstration = None,
    expect: Annotated[
        Sign | None,
        typer.Option(
            case_sensitive=False, help="How voids look. By default the time tells, or both are listed."
        ),
    ] = None,
    region: Annotated[
        Path | None, option("FILE", "Where to look: a mask picture, or polygons in JSON.")
    ] = None,
    case: Annotated[Path | None, option("WALL", "A case file of the sound wall, which adds depths.")] = None,
    time: Annotated[
        str | None, typer.Option(metavar="WHEN", help="15:00 or 2023-07-15T15:00. By default, each file's.")
    ] = None,
    pixel_size: Annotated[
        float | None,
        typer.Option(metavar="M", help=f"{PIXEL_HELP} By default, each file's."),
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A frame of sound wall: same camera, same hour.")
    ] = None,
    camera_error: Annotated[
        float, typer.Option(metavar="K", help="The camera's largest systematic error.")
    ] = 2.0,
    flight: Flight = None,
    out: Out = RESULTS / "dam-detect",
    pictures: Pictures = 40,
) -> None:
    """Find voids and wet streaks and, given a case, estimate the voids' depth.

    Writes STEM.mask.png for each image, findings.geojson, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.dam.commands import detect_example, detect_files

        options: dict[str, Any] = {"case": case, "time": time, "pixel_size": pixel_size, "pictures": pictures}
        options |= {
            "expect": expect and expect.value,
            "region": region,
            "flight": flight,
            "reference": reference,
            "camera_error": camera_error,
            "reading": reading,
            "progress": progress,
        }
        result = detect_files(images, out, **options) if images else detect_example(out, **options)
    terminal.show(result, out)


@app.command()
@with_reading
def depth(
    frames: Annotated[
        list[Path], typer.Argument(metavar="FILES...", help="Frames of one view: files, a folder or a stack.")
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
    aligned: Annotated[
        bool, typer.Option("--aligned", help="The camera did not move: do not align the frames.")
    ] = False,
    out: Out = RESULTS / "dam-depth",
) -> None:
    """Map the depth of voids from a series of frames.

    Writes depth.tiff, uncertainty.tiff, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.dam import commands, report

        done = commands.map_depth(
            frames,
            case,
            pixel_size=pixel_size,
            times=times,
            aligned=aligned,
            reading=reading,
            out=out,
            progress=progress,
        )
    terminal.show(report.depth_result(done), out)
