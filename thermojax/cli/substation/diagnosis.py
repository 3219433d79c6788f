"""`thermojax substation learn-normal`, `diagnose` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import LABELS_HELP, RESULTS, FilesOrDemonstration, Out, Pictures, option
from thermojax.cli.reading import with_reading
from thermojax.errors import InputError

if TYPE_CHECKING:
    from thermojax.imaging.workflows.options import Reading
    from thermojax.substation.diagnosis.workflows import Survey

_SHIPPED = "shipped"
_MOST_NAMED = 10

Parts = Annotated[Path | None, option("DIR", LABELS_HELP, "--parts", "--labels")]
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
    from thermojax.imaging.workflows.batch import SUFFIXES

    return not (word.startswith("-") or word.lower().endswith(SUFFIXES) or Path(word).is_dir())


def _sources(parts: Path | None, detector: str | None) -> dict[str, Any]:
    return {"parts": parts, "detector": detector == _SHIPPED or detector}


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
        str, typer.Option(metavar="RATE", help="The share of normal images that may fail: 0.2% or 0.002.")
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
        from thermojax.substation.diagnosis.summaries import model_cautions, model_headlines
        from thermojax.substation.diagnosis.workflows import learn_files

        options: dict[str, Any] = _sources(parts, detector) | {"false_alarms": rate, "method": method}
        done = learn_files(images, out, reading=reading, progress=progress, **options)
    terminal.warn(*model_cautions(done.model))
    figures = model_headlines(done.model) | {
        "To use it": f"thermojax substation diagnose FILES --model {out}"
    }
    terminal.finish("Learnt from normal images", figures, None, done.failures)


@spreads
@with_reading
def diagnose(
    reading: "Reading",
    images: FilesOrDemonstration = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="What learn-normal wrote.")] = None,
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
    if model is None:
        raise InputError("give --model FILE, which `thermojax substation learn-normal` writes")
    with terminal.progress() as progress:
        from thermojax.substation.diagnosis.workflows import diagnose_files

        options: dict[str, Any] = _sources(parts, detector) | {"model": model, "pictures": pictures}
        done = diagnose_files(images, out, reading=reading, progress=progress, **options)
    return _finish(done, out)


def demo(out: Out = RESULTS / "substation-demo") -> None:
    """Learn from simulated normal scenes, and diagnose a few others."""
    with terminal.progress() as progress:
        from thermojax.substation.diagnosis.demonstration import demonstrate

        done = demonstrate(out, progress=progress)
    _finish(done, out)


def _finish(done: "Survey", out: Path) -> None:
    from thermojax.substation.diagnosis.summaries import TITLE, headlines, main_finding, ranked

    images = ranked(done.results)
    terminal.warn(*done.results["notes"])
    terminal.warn_of_files((image["file"], note) for image in images for note in image["notes"])
    worst = {image["file"]: main_finding(image) for image in images[:_MOST_NAMED] if image["defect"]}
    for file, finding in worst.items():
        terminal.say(f"{file}: {finding}")
    terminal.finish(TITLE, headlines(done.results), out, done.failures)
