"""`thermojax substation train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import LABELS_HELP, RESULTS, START_HELP, Epochs, Out, Seed, Weights, option
from thermojax.cli.reading import with_reading
from thermojax.cli.substation.detect import Images

if TYPE_CHECKING:
    from thermojax.imaging.workflows.options import Reading


@spreads
@with_reading
def train(
    images: Images,
    labels: Annotated[Path, option("DIR", LABELS_HELP)],
    reading: "Reading",
    out: Out = RESULTS / "substation-train",
    start: Annotated[Path | None, option("DIR|FILE", START_HELP, "--model", "--start")] = None,
    configuration: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Train a new model instead: small, resnet18, resnet50 or swin_t."),
    ] = None,
    weights: Weights = None,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX", help=r"The part of a file's name that tells its view, such as 'bay\d+'."
        ),
    ] = None,
    epochs: Epochs = None,
    seed: Seed = 0,
) -> None:
    """Train the part detector on your own labels, and score it on views that are held out.

    Writes model.h5, results.json and report.html. After an interrupt, the same command continues.
    """
    with terminal.progress() as progress:
        from thermojax.substation.training import train_files
        from thermojax.substation.training_report import TITLE, training_headlines

        options: dict[str, Any] = {"configuration": configuration, "weights": weights, "start": start}
        options |= {"group_by": group_by, "epochs": epochs, "seed": seed}
        done = train_files(images, labels, out, reading=reading, progress=progress, **options)
    terminal.warn(*done.results["notes"])
    figures = training_headlines(done.results)
    for name, scores in done.results["scores"]["classes"].items():
        figures[f"Test, {name}"] = f"AP {scores['ap']:.3f}, recall {scores['recall']:.0%}"
    figures["Trained on"] = done.results["trained_on"]
    figures["To use it"] = f"thermojax substation detect FILES --model {out}"
    terminal.finish(TITLE, figures, out, done.failures)
