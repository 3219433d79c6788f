"""`thermojax image`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thermojax.cli import terminal
from thermojax.cli.joining import spreads
from thermojax.cli.options import RESULTS, Files, Flight, Out, Pictures
from thermojax.cli.reading import with_reading

if TYPE_CHECKING:
    from thermojax.imaging.reading import Reading

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Read, convert and report on camera files."
)

Palette = Annotated[str, typer.Option(metavar="NAME", help="iron, rainbow or grey.")]


@app.command()
@with_reading
def info(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A camera file.")],
    reading: "Reading",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a file's camera, time, position, settings and temperatures."""
    from thermojax.imaging.presentation import describe_file, facts

    image = describe_file(file, reading)
    if as_json:
        print(json.dumps(image, indent=2))
    else:
        notes = {f"Note {n}": note for n, note in enumerate(image["notes"], 1)}
        terminal.summarise(str(file), facts(image) | notes)


@app.command()
@spreads
@with_reading
def convert(
    files: Files,
    out: Annotated[
        str,
        typer.Option(
            "--out",
            metavar="OUT",
            help="A file ending in .csv, .tiff, .npy or .png, a folder, or 'DIR/*.csv'.",
        ),
    ],
    reading: "Reading",
    format: Annotated[
        str | None, typer.Option(metavar="KIND", help="csv, tiff (the default), npy or png, for a folder.")
    ] = None,
    palette: Palette = "iron",
) -> None:
    """Write temperatures in °C as CSV, TIFF or NPY, or a picture as PNG.

    A sequence becomes one stack in TIFF and NPY, and one numbered file a frame in CSV and PNG. --range also
    sets the colours of a PNG, and never alters radiometric values.
    """
    with terminal.progress() as progress:
        from thermojax.imaging.commands import convert_files

        result = convert_files(files, out, format=format, reading=reading, palette=palette, progress=progress)
    terminal.show(result)


@app.command()
@spreads
@with_reading
def report(
    files: Files,
    reading: "Reading",
    out: Out = RESULTS / "image",
    ambient: Annotated[
        float | None, typer.Option(metavar="C", help="The measured air temperature, °C. By default, --air.")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|X,Y,W,H|C",
            help="A similar component under similar load: an aligned frame, a box in each frame, or °C.",
        ),
    ] = None,
    bands: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Bands in place of NETA's: from, name, action.")
    ] = None,
    min_rise: Annotated[
        float, typer.Option(metavar="K", help="The smallest temperature rise of a hot spot.")
    ] = 3.0,
    most: Annotated[int, typer.Option(min=1, metavar="N", help="The most hot spots in an image.")] = 10,
    title: Annotated[str, typer.Option(metavar="TEXT", help="The report's title.")] = "Thermal inspection",
    notes: Annotated[str, typer.Option(metavar="TEXT", help="Site, load, weather and the like.")] = "",
    palette: Palette = "iron",
    pictures: Pictures = 100,
    flight: Flight = None,
) -> None:
    """Find hot spots, and rank them by severity.

    Writes report.html, findings.csv, findings.geojson and results.json.
    """
    with terminal.progress() as progress:
        from thermojax import imaging
        from thermojax.imaging.folders import for_batch
        from thermojax.imaging.grading import parse_reference

        criteria = imaging.Criteria(
            ambient=ambient,
            reference=None if reference is None else parse_reference(reference, for_batch(reading, files)),
            bands=imaging.read_bands(bands) if bands else None,
            min_rise=min_rise,
            most=most,
        )
        layout = imaging.Layout(title=title, notes=notes, palette=palette, pictures=pictures)
        result = imaging.inspect_files(
            files, out, criteria=criteria, reading=reading, layout=layout, flight=flight, progress=progress
        )
    terminal.show(result, out)


@app.command()
@with_reading
def mosaic(
    files: Files, reading: "Reading", out: Out = RESULTS / "mosaic", palette: Palette = "iron"
) -> None:
    """Join overlapping frames of a roughly flat face, without their drift and vignetting.

    Writes mosaic.tiff in °C, report.html and results.json. Frames that overlap nothing are named.
    """
    with terminal.progress() as progress:
        from thermojax.imaging.mosaics.commands import mosaic_files

        result = mosaic_files(files, out, reading=reading, palette=palette, progress=progress)
    terminal.show(result, out)
