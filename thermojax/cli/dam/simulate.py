"""`thermojax dam simulate`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import PIXEL_HELP, RESULTS, NumPySeed, Out, Size, Wall, option
from thermojax.cli.reading import with_reading
from thermojax.errors import InputError

if TYPE_CHECKING:
    from thermojax.imaging.workflows.options import Reading

Clutter = StrEnum("Clutter", "clean field weathered")
Range = tuple[float, float] | None
Names = list[str] | None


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
        option("SHARE", "Local scenes with a void over most of the frame; 0.1, or 0 with --width."),
    ] = None,
    height: Annotated[Range, option("LO HI", "The camera's distance from the wall, m; 3 to 20.")] = None,
    field_of_view: Annotated[
        float | None, option("DEG", "The horizontal field of view; 45.", "--field-of-view", "--fov")
    ] = None,
    pixel_size: Annotated[float | None, option("M", f"{PIXEL_HELP} In place of --height.")] = None,
    size: Size = None,
    clutter: Annotated[
        Clutter, typer.Option(case_sensitive=False, help="weathered adds stains and uneven sun to field.")
    ] = Clutter.field,
    mismatch: Annotated[float, option("SHARE", "How far the wall's constants are off the case's.")] = 0.0,
    onto: Annotated[Path | None, option("FILE", "A real frame of sound wall to add voids to.")] = None,
    reading: "Reading",
) -> None:
    """Simulate labelled frames of a dam's face, by default of 640 by 512 pixels.

    Writes images/, masks/, labels.csv, voids.csv, the wall's case file, results.json and report.html. Repeat
    an option that takes a name or a time to mix several. The options after --onto say how to read its file.
    """
    if pixel_size is not None and (height or field_of_view is not None):
        raise InputError("give --pixel-size, or --height and --field-of-view, not both")
    if onto and size:
        raise InputError("--size cannot go with --onto, whose frame has its own size")
    if not onto and (unused := _given(**vars(reading))):
        raise InputError(
            f"--{next(iter(unused)).replace('_', '-')} says how to read a file, and needs --onto"
        )
    with terminal.progress() as progress:
        from thermojax.dam.scenes import Survey, report, simulate_set
        from thermojax.dam.scenes.recipe import CLUTTERS

        names: dict[str, Any] = {
            key: tuple(map(str.lower, given))
            for key, given in _given(kind=kind, outline=outline, fill=fill).items()
        }
        ranges = _given(voids=voids, depth=depth, width=width, gap=gap, shape=size and size[::-1])
        recipe = replace(Survey().recipe, clutter=CLUTTERS[clutter], mismatch=mismatch, **names, **ranges)
        large = 0.0 if large is None and width else large
        flight = _given(height=height, field_of_view=field_of_view, pixel_size=pixel_size, large=large)
        made = simulate_set(
            case,
            out=out,
            count=count,
            seed=seed,
            survey=Survey(recipe=recipe, times=tuple(time or ()), **flight),
            scenarios=scenario or (),
            onto=reading.one(onto) if onto else None,
            progress=progress,
        )
    terminal.summarise(report.TITLE, report.headlines(made), out)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
