"""`thermojax dam detect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import PIXEL_HELP, RESULTS, FilesOrDemonstration, Out, Pictures, Wall
from thermojax.cli.reading import with_reading

if TYPE_CHECKING:
    from thermojax.imaging.workflows.options import Reading


@spreads
@with_reading
def detect(
    reading: "Reading",
    images: FilesOrDemonstration = None,
    case: Wall = None,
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
        float, typer.Option(metavar="K", help="The most the camera's level is off.")
    ] = 2.0,
    out: Out = RESULTS / "dam-detect",
    pictures: Pictures = 40,
) -> None:
    """Find voids, outline them and estimate their depth.

    Writes STEM.mask.png for each image, results.json and report.html.
    """
    with terminal.progress() as progress:
        from thermojax.dam.detection.survey import detect_example, detect_files

        options: dict[str, Any] = {"case": case, "time": time, "pixel_size": pixel_size, "pictures": pictures}
        options |= {
            "reference": reference,
            "camera_error": camera_error,
            "reading": reading,
            "progress": progress,
        }
        survey = detect_files(images, out, **options) if images else detect_example(out, **options)
    judged = survey.ranked()
    reason = {"Why": judged[0]["reason"]} if len(judged) == 1 else {}
    title = "Hollowing survey" if images else "Hollowing survey of a simulated scene"
    terminal.warn_of_files((image["file"], note) for image in judged for note in image["notes"])
    terminal.finish(title, survey.headlines() | reason | {"Compared with": survey.wall}, out, survey.failures)
