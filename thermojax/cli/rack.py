"""`thermojax rack`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.options import RESULTS, Out, Seed
from thermojax.cli.reading import with_reading

if TYPE_CHECKING:
    from thermojax.imaging.workflows.options import Reading
    from thermojax.rack.folder import Sources
    from thermojax.rack.outcome import Outcome

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="The state of devices in a rack.")


LayoutFile = Annotated[
    Path | None, typer.Option(metavar="TOML", help="The layout. By default, DIR/layout.toml.")
]
Tables = Annotated[
    list[Path] | None, typer.Option(metavar="FILE|DIR", help="The telemetry, if elsewhere. May be repeated.")
]
TimeColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The telemetry's column of times.")]
DeviceColumn = Annotated[str | None, typer.Option(metavar="NAME", help="Its column of device names.")]
PowerColumn = Annotated[str | None, typer.Option(metavar="NAME", help="Its column of power.")]
PowerUnit = Annotated[str | None, typer.Option(metavar="W|kW", help="The unit, if the header has none.")]
Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Of times that state none: Europe/Rome or -06:00.")
]
DayFirst = Annotated[
    bool | None, typer.Option("--day-first/--month-first", help="How to read dates such as 01/02/2025.")
]
Rate = Annotated[
    float | None, typer.Option(metavar="HZ", help="Frames a second, for a sequence that has no times.")
]
Model = Annotated[
    Path | None, typer.Option(metavar="DIR|FILE", help="What train wrote. By default, the shipped model.")
]
Weights = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="A backbone's weights, in place of a download.")
]


def _sources(given: dict[str, Any]) -> "Sources":
    from thermojax.rack.folder import Sources
    from thermojax.rack.telemetry import Columns

    named = {name: given[f"{name}_column"] for name in ("time", "device", "power")}
    columns = Columns(
        **named, unit=given["power_unit"], timezone=given["timezone"], day_first=given["day_first"]
    )
    return Sources(
        columns=columns, **{name: given[name] for name in ("layout", "telemetry", "reading", "rate")}
    )


def _finish(done: "Outcome", out: Path, **more: str) -> None:
    for note in done.results["notes"]:
        terminal.warn(note)
    terminal.finish(done.title, {**done.headlines, **more}, out, done.failures)


@app.command()
@with_reading
def classify(
    reading: "Reading",
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="Frames, telemetry or both. Without it, a demonstration."),
    ] = None,
    out: Out = RESULTS / "rack-classify",
    model: Model = None,
    weights: Weights = None,
    layout: LayoutFile = None,
    telemetry: Tables = None,
    time_column: TimeColumn = None,
    device_column: DeviceColumn = None,
    power_column: PowerColumn = None,
    power_unit: PowerUnit = None,
    timezone: Timezone = None,
    day_first: DayFirst = None,
    rate: Rate = None,
) -> None:
    """Find each device Normal, Warning or Critical, and name its fault.

    Writes predictions.csv, results.json and report.html.
    """
    sources = _sources(locals())
    with terminal.progress() as progress:
        from thermojax.rack.classifying import classify_folder

        done = classify_folder(folder, out, model=model, weights=weights, sources=sources, progress=progress)
    _finish(done, out)


@app.command()
@with_reading
def train(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="A rack with labels.csv, or a folder of images for each class."),
    ],
    reading: "Reading",
    out: Out = RESULTS / "rack-train",
    model: Model = None,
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
    epochs: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most epochs.")] = None,
    seed: Seed = 0,
    layout: LayoutFile = None,
    telemetry: Tables = None,
    time_column: TimeColumn = None,
    device_column: DeviceColumn = None,
    power_column: PowerColumn = None,
    power_unit: PowerUnit = None,
    timezone: Timezone = None,
    day_first: DayFirst = None,
    rate: Rate = None,
) -> None:
    """Fine-tune on your own rack, or train on class folders, and score on a part that is held out.

    Writes model.h5, results.json and report.html. After an interrupt, the same command continues.
    """
    sources = _sources(locals())
    with terminal.progress() as progress:
        from thermojax.rack.training import train_folder

        options: dict[str, Any] = {"start": model, "backbone": backbone, "weights": weights, "seed": seed}
        options |= {"fine_tune": fine_tune, "epochs": epochs, "sources": sources}
        done = train_folder(folder, out, progress=progress, **options)
    _finish(done, out, **{"To use it": f"thermojax rack classify DIR --model {out}"})


@app.command()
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
        from thermojax.rack.simulated_folder import TITLE, set_headlines, simulate_folder

        results = simulate_folder(out, count, seed=seed, frames=frames, progress=progress)
    terminal.summarise(TITLE, set_headlines(results), out)
