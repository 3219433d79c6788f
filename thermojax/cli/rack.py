"""`thermojax rack`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.bundles import bundle
from thermojax.cli.joining import spreads
from thermojax.cli.options import RESULTS, Epochs, Model, Out, Rate, Seed, Start, Weights, option
from thermojax.cli.reading import with_reading

if TYPE_CHECKING:
    from thermojax.imaging.reading import Reading
    from thermojax.rack.data.folder import Sources

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="The state of devices in a rack.")

_SOURCES = {
    "layout": Annotated[Path | None, option("TOML", "The layout. By default, DIR/layout.toml.")],
    "telemetry": Annotated[list[Path] | None, option("DIR|FILE", "The telemetry, if elsewhere; repeatable.")],
    "time_column": Annotated[str | None, option("NAME", "The telemetry's column of times.")],
    "device_column": Annotated[str | None, option("NAME", "Its column of device names.")],
    "power_column": Annotated[str | None, option("NAME", "Its column of power.")],
    "power_unit": Annotated[str | None, option("W|kW", "The unit, if the header has none.")],
    "timezone": Annotated[str | None, option("ZONE", "Of times that state none: Europe/Rome or -06:00.")],
    "day_first": Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read dates such as 01/02/2025.")
    ],
    "rate": Rate,
    "clock_shift": Annotated[
        float | None, option("SECONDS", "Add to the telemetry's times. By default, found.")
    ],
}


def _sources(
    layout: Path | None,
    telemetry: list[Path] | None,
    rate: float | None,
    clock_shift: float | None,
    **columns: Any,
) -> "Sources":
    from thermojax.rack.data.folder import Sources
    from thermojax.rack.data.telemetry import Columns

    columns["unit"] = columns.pop("power_unit")
    named = {name.removesuffix("_column"): value for name, value in columns.items()}
    return Sources(
        layout=layout, telemetry=telemetry, rate=rate, clock_shift=clock_shift, columns=Columns(**named)
    )


_with_sources = bundle("sources", _SOURCES, _sources)


@app.command()
@spreads
@with_reading
@_with_sources
def classify(
    sources: "Sources",
    reading: "Reading",
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Frames, telemetry or both. Without it, a demonstration."),
    ] = None,
    out: Out = RESULTS / "rack-classify",
    model: Model = None,
    weights: Weights = None,
) -> None:
    """Classify each device as Normal, Warning or Critical, and name its fault.

    Writes predictions.csv, results.json and report.html.
    """
    sources = replace(sources, reading=reading)
    with terminal.progress() as progress:
        from thermojax.rack.commands import classify_folder

        done = classify_folder(folder, out, model=model, weights=weights, sources=sources, progress=progress)
    terminal.show(done, out)


@app.command()
@spreads
@with_reading
@_with_sources
def train(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="A rack with labels.csv, or a folder of images for each class."),
    ],
    sources: "Sources",
    reading: "Reading",
    out: Out = RESULTS / "rack-train",
    model: Start = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For class folders: resnet18 (default), resnet50, inception_v3, vgg16, swin_t.",
        ),
    ] = None,
    weights: Weights = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="Train the whole backbone, not only its head.")
    ] = False,
    epochs: Epochs = None,
    seed: Seed = 0,
) -> None:
    """Fine-tune on your own rack, or train on class folders, and score on a part that is held out.

    Writes model.h5, results.json and report.html. After an interrupt, the same command continues.
    """
    sources = replace(sources, reading=reading)
    with terminal.progress() as progress:
        from thermojax.rack.commands import train_folder

        options: dict[str, Any] = {"start": model, "backbone": backbone, "weights": weights, "seed": seed}
        options |= {"fine_tune": fine_tune, "epochs": epochs, "sources": sources}
        done = train_folder(folder, out, progress=progress, **options)
    terminal.show(replace(done, remarks={"To use it": f"thermojax rack classify DIR --model {out}"}), out)


@app.command()
@spreads
def simulate(
    count: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many observations, each one device in one frame.")
    ] = 900,
    seed: Seed = 0,
    out: Out = RESULTS / "rack-simulate",
    frames: Annotated[
        int, typer.Option(min=1, metavar="N", help="Frames of each episode, five minutes apart.")
    ] = 1,
) -> None:
    """Simulate a rack of nine devices, in the folder that classify and train read.

    Writes layout.toml, frames/, frames.csv, telemetry.csv, labels.csv, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.rack.commands import simulate_folder

        done = simulate_folder(out, count, seed=seed, frames=frames, progress=progress)
    terminal.show(done, out)
