"""`thermojax reconstruction`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.options import RESULTS, Out, Seed
from thermojax.errors import InputError

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Temperatures from pictures, with their uncertainty."
)

Range = Annotated[
    tuple[float, float] | None,
    typer.Option("--range", metavar="LO HI", help="The °C at the ends of the pictures' scale."),
]
Table = Annotated[
    Path | None, typer.Option("--limits", metavar="CSV", help="Each picture's own range: file, low, high.")
]
Palette = Annotated[
    str | None,
    typer.Option(
        "--palette", "--bar-palette", metavar="NAME", help="For pictures with no bar: iron, rainbow or grey."
    ),
]
Scale = Annotated[float | None, typer.Option(metavar="S", help="Matrices of integers: degrees a count.")]
Offset = Annotated[float | None, typer.Option(metavar="T0", help="The temperature of count 0.")]
Unit = Annotated[str | None, typer.Option(metavar="C|F|K", help="The unit of matrices that state none.")]
Pictures = Annotated[int, typer.Option(min=0, metavar="N", help="Draw the N worst or hottest pictures.")]


@app.command()
def predict(
    files: Annotated[list[Path], typer.Argument(metavar="PICTURES...", help="Pictures, or folders of them.")],
    range: Range = None,
    table: Table = None,
    out: Out = RESULTS / "reconstruction-predict",
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A model.h5 from train. By default, the shipped model."),
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE|DIR", help="True temperatures, by stem, to score against.")
    ] = None,
    bar: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="L T R B", help="The bar's left, top, right and bottom pixels, if not found."),
    ] = None,
    palette: Palette = None,
    passes: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Passes of MC dropout. By default, the model's.")
    ] = None,
    seed: Seed = 0,
    scale: Scale = None,
    offset: Offset = None,
    unit: Unit = None,
    pictures: Pictures = 6,
) -> None:
    """Estimate temperatures from the colours of pictures.

    Writes STEM.temperature.tiff (°C) and STEM.std.tiff (K) for each, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.imaging.workflows.options import Reading
        from thermojax.reconstruction.predicting import predict_files
        from thermojax.reconstruction.reports import prediction_headlines

        options: dict[str, Any] = {"range": range, "table": table, "model": model, "truth": truth}
        options |= {"bar": bar, "palette": palette, "passes": passes, "seed": seed, "pictures": pictures}
        reading = Reading(scale=scale, offset=offset, unit=unit)
        done = predict_files(files, out, reading=reading, progress=progress, **options)
    _warn_of_pictures(done.results["images"])
    terminal.finish("Temperatures from pictures", prediction_headlines(done.results), out, done.failures)


@app.command()
def train(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", help="Radiometric JPEGs, or pictures with matrices of the same stem."
        ),
    ],
    out: Out = RESULTS / "reconstruction-train",
    model: Annotated[
        str,
        typer.Option(metavar="default|paper|FILE", help="The model to fine-tune, or the paper's to train."),
    ] = "default",
    range: Range = None,
    table: Table = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most epochs. By default, the model's.")
    ] = None,
    seed: Seed = 0,
    physics_weight: Annotated[
        float | None, typer.Option(metavar="λ", help="Paper: the weight of the Laplacian term. [default: 1]")
    ] = None,
    learn_alpha: Annotated[bool, typer.Option("--learn-alpha", help="Paper: learn the diffusivity.")] = False,
    source_head: Annotated[bool, typer.Option("--source-head", help="Paper: predict a source map.")] = False,
    with_limits: Annotated[bool, typer.Option("--with-limits", help="Paper: give it the limits.")] = False,
    size: Annotated[
        int | None, typer.Option(metavar="N", help="Paper: resize to N pixels square. [default: 256]")
    ] = None,
    scale: Scale = None,
    offset: Offset = None,
    unit: Unit = None,
    pictures: Pictures = 3,
) -> None:
    """Train a model on your own pairs, and score it on some that are held out.

    Writes model.h5, results.json and report.html. After an interrupt, the same command continues.
    """
    chosen: dict[str, Any] = {"physics_weight": physics_weight, "size": size}
    chosen |= {"learn_alpha": learn_alpha, "source_head": source_head, "with_limits": with_limits}
    chosen = {name: value for name, value in chosen.items() if value is not None and value is not False}
    is_paper, is_file = model.lower() == "paper", model.lower() not in ("default", "paper")
    if chosen and not is_paper:
        raise InputError(f"--{next(iter(chosen)).replace('_', '-')} needs --model paper")
    if is_file and not Path(model).exists():
        raise InputError(f"--model must be default, paper or a model's file, and there is no file {model}")
    with terminal.progress() as progress:
        from thermojax.imaging.workflows.options import Reading
        from thermojax.reconstruction.paper_settings import PaperSettings
        from thermojax.reconstruction.reports import training_headlines
        from thermojax.reconstruction.training import train_folder

        done = train_folder(
            folder,
            out,
            paper=PaperSettings(**chosen) if is_paper else None,
            start=model if is_file else None,
            reading=Reading(range=range, scale=scale, offset=offset, unit=unit),
            table=table,
            epochs=epochs,
            seed=seed,
            pictures=pictures,
            progress=progress,
        )
    for note in done.results["notes"]:
        terminal.warn(note)
    figures = training_headlines(done.results) | {"Model": str(out / "model.h5")}
    terminal.finish(f"Trained on {folder}", figures, out, done.failures)


def _warn_of_pictures(images: list[dict[str, Any]]) -> None:
    """The notes that hold for every picture, and the commonest warnings."""
    for note in images[0]["notes"]:
        if all(note in image["notes"] for image in images):
            terminal.warn(note)
    terminal.warn_of_files((image["file"], warning) for image in images for warning in image["warnings"])
