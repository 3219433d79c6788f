"""`thermojax substation`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import (
    LABELS_HELP,
    RESULTS,
    START_HELP,
    Epochs,
    FilesOrDemonstration,
    Model,
    Out,
    Pictures,
    Seed,
    Size,
    Weights,
    option,
)
from thermojax.cli.reading import with_reading
from thermojax.errors import InputError

if TYPE_CHECKING:
    from thermojax.imaging.reading import Reading

_SHIPPED = "shipped"

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Find substation parts, and voltage-induced heating."
)

Images = Annotated[
    list[Path], typer.Argument(metavar="FILES...", help="Camera files or plain pictures, or folders of them.")
]
Parts = Annotated[Path | None, option("DIR", LABELS_HELP)]
DetectorFile = Annotated[
    str | None,
    typer.Option(
        metavar="[FILE]", help="Find the parts with what train wrote, or with the shipped detector."
    ),
]


class DetectorCommand(TyperCommand):
    """Lets `--detector` stand without a file, which typer cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = zip(args, [*args[1:], "-"], strict=False)
        bare = f"--detector={_SHIPPED}"
        return super().parse_args(
            ctx,
            [bare if word == "--detector" and not _is_value(after) else word for word, after in following],
        )


def _is_value(word: str) -> bool:
    from thermojax.imaging.folders import SUFFIXES

    return not (word.startswith("-") or word.lower().endswith(SUFFIXES) or Path(word).is_dir())


def _sources(parts: Path | None, detector: str | None) -> dict[str, Any]:
    return {"parts": parts, "detector": detector == _SHIPPED or detector}


@app.command()
@spreads
@with_reading
def detect(
    images: Images,
    reading: "Reading",
    out: Out = RESULTS / "substation-detect",
    model: Model = None,
    threshold: Annotated[float, typer.Option(metavar="SCORE", help="The least score of a part.")] = 0.5,
    format: Annotated[str, typer.Option(metavar="dota|yolo|labelme", help="The label format.")] = "dota",
    pictures: Pictures = 12,
) -> None:
    """Find equipment parts as oriented boxes.

    Writes a label file for each image, which diagnose --parts reads, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.substation.commands import detect_files

        options: dict[str, Any] = {"threshold": threshold, "format": format, "pictures": pictures}
        result = detect_files(images, out, model=model, reading=reading, progress=progress, **options)
    terminal.show(result, out)


@app.command()
@spreads
@with_reading
def train(
    images: Images,
    labels: Annotated[Path, option("DIR", LABELS_HELP)],
    reading: "Reading",
    out: Out = RESULTS / "substation-train",
    start: Annotated[Path | None, option("DIR|FILE", START_HELP, "--model")] = None,
    configuration: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Train a new model instead: small, resnet18, resnet50 or swin_t."),
    ] = None,
    weights: Weights = None,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX", help=r"The part of a file's name that identifies its view, such as 'bay\d+'."
        ),
    ] = None,
    epochs: Epochs = None,
    seed: Seed = 0,
) -> None:
    """Train the part detector on your own labels, and score it on views that are held out.

    Writes model.h5, results.json and report.html. After an interrupt, the same command continues.
    """
    with terminal.progress() as progress:
        from thermojax.substation.commands import train_files

        options: dict[str, Any] = {"configuration": configuration, "weights": weights, "start": start}
        options |= {"group_by": group_by, "epochs": epochs, "seed": seed}
        result = train_files(images, labels, out, reading=reading, progress=progress, **options)
    terminal.show(result, out)


@app.command()
@spreads
def simulate(
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many scenes.")] = 100,
    defects: Annotated[
        float, typer.Option(metavar="FRACTION", help="The fraction with a defect, 0 to 1.")
    ] = 0.0,
    seed: Seed = 0,
    out: Out = RESULTS / "substation-simulate",
    size: Size = None,
) -> None:
    """Simulate labelled scenes of substation equipment.

    Writes a TIFF in °C and labels/STEM.txt for each, truth.csv, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.substation.commands import simulate_folder

        result = simulate_folder(out, count, seed, defects, progress, size=size and size[::-1])
    terminal.show(result, out)


@app.command(cls=DetectorCommand)
@with_reading
def learn_normal(
    images: Annotated[
        list[Path], typer.Argument(metavar="FILES...", help="Camera files of sound equipment, or folders.")
    ],
    reading: "Reading",
    parts: Parts = None,
    detector: DetectorFile = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model's file.")] = (
        RESULTS / "substation-normal.h5"
    ),
    false_alarms: Annotated[
        str, typer.Option(metavar="RATE", help="The fraction of normal images that may fail: 0.2% or 0.002.")
    ] = "0.2%",
    method: Annotated[
        str, typer.Option(metavar="default|paper", help="paper: the two SVMs alone, as published.")
    ] = "default",
) -> None:
    """Learn what normal bushings and arc chambers look like, from at least 20 images."""
    try:
        rate = float(false_alarms.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        raise InputError(
            f"--false-alarms must be a rate such as 0.2% or 0.002, not {false_alarms!r}"
        ) from None
    rate /= 100 if "%" in false_alarms else 1
    with terminal.progress() as progress:
        from thermojax.substation.commands import learn_files

        options: dict[str, Any] = _sources(parts, detector) | {"false_alarms": rate, "method": method}
        result = learn_files(images, out, reading=reading, progress=progress, **options)
    terminal.show(result)


@app.command(cls=DetectorCommand)
@spreads
@with_reading
def diagnose(
    reading: "Reading",
    images: FilesOrDemonstration = None,
    model: Annotated[
        Path | None, option("FILE", "What learn-normal wrote. Without it, fixed limits apply.")
    ] = None,
    parts: Parts = None,
    detector: DetectorFile = None,
    out: Out = RESULTS / "substation-diagnose",
    pictures: Pictures = 12,
) -> None:
    """Find voltage-induced heating of bushings and arc chambers.

    Writes results.json and report.html.
    """
    if not (images or model or parts or detector):
        return demo(out)
    if not images:
        raise InputError("give the FILES to diagnose")
    with terminal.progress() as progress:
        from thermojax.substation.commands import diagnose_files

        options: dict[str, Any] = _sources(parts, detector) | {"model": model, "pictures": pictures}
        result = diagnose_files(images, out, reading=reading, progress=progress, **options)
    return terminal.show(result, out)


@app.command()
def demo(out: Out = RESULTS / "substation-demo") -> None:
    """Learn from simulated normal scenes, and diagnose a few others."""
    with terminal.progress() as progress:
        from thermojax.substation.commands import demonstrate

        result = demonstrate(out, progress=progress)
    terminal.show(result, out)
