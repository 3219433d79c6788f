"""`thermojax substation detect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import RESULTS, Model, Out, Pictures
from thermojax.cli.reading import with_reading

if TYPE_CHECKING:
    from thermojax.imaging.workflows.options import Reading

Images = Annotated[
    list[Path],
    typer.Argument(metavar="FILES...", help="Camera files or plain pictures, or folders of them."),
]


@spreads
@with_reading
def detect(
    images: Images,
    reading: "Reading",
    out: Out = RESULTS / "substation-detect",
    model: Model = None,
    threshold: Annotated[float, typer.Option(metavar="SCORE", help="The least score of a part.")] = 0.5,
    format: Annotated[str, typer.Option(metavar="dota|yolo|labelme", help="The label files' kind.")] = "dota",
    pictures: Pictures = 12,
) -> None:
    """Find equipment parts as oriented boxes.

    Writes a label file for each image, which diagnose --parts reads, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.substation.detecting import detect_files
        from thermojax.substation.detection_report import SIMULATED_ONLY, TITLE, detection_headlines

        options: dict[str, Any] = {"threshold": threshold, "format": format, "pictures": pictures}
        done = detect_files(images, out, model=model, reading=reading, progress=progress, **options)
    if model is None:
        terminal.warn(SIMULATED_ONLY)
    figures = detection_headlines(done.results)
    if counts := [f"{count:,} {name}" for name, count in done.results["counts"].items() if count]:
        figures["Parts"] += f" ({', '.join(counts)})"
    terminal.finish(TITLE, figures | {"Model trained on": done.results["trained_on"]}, out, done.failures)
