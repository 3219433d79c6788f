"""The commands `image report` and `image convert`."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike, atomic_write
from thermojax.imaging.folders import Inputs, distinct_stems, find_files, for_batch, is_batch, listed
from thermojax.imaging.formats import tiff
from thermojax.imaging.rasters import Raster, is_large, open_raster
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.writing import write, write_npy_stack, write_raster
from thermojax.progress import Progress
from thermojax.workflow.batch import Batch, Done, each_file, run_batch
from thermojax.workflow.result import Result

if TYPE_CHECKING:
    from thermojax.imaging.grading import Criteria, SurveyResult
    from thermojax.imaging.presentation import Layout

_FORMATS = ("csv", "tiff", "tif", "npy", "png")
_ANY_NAME = re.compile(r"\*+|\{(stem|name)?\}|^(?=\.[a-z]+$)", re.IGNORECASE)
_STACKS = {".npy": write_npy_stack, ".tiff": tiff.save_stack, ".tif": tiff.save_stack}
_MOST_NOTES, _MOST_LINES = 5, 10
_FINDINGS = "findings.csv"


def inspect_files(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    criteria: "Criteria | None" = None,
    reading: Reading | None = None,
    layout: "Layout | None" = None,
    flight: bool | None = None,
    progress: Progress | None = None,
) -> "SurveyResult":
    """Find the hot spots in camera files, and rank them by severity.

    Every frame of a sequence is read, and the hottest is graded. What several frames of a flight show is
    counted once, and a mosaic is searched by windows.

    Args:
        inputs: Files, folders or glob patterns.
        out: The folder for report.html, findings.csv, findings.geojson and results.json. With None nothing is
            written.
        criteria: What hot spots are compared with. Without an ambient temperature, `reading.air` serves.
        reading: How the files are read.
        layout: The report's title, notes and pictures.
        flight: Whether the files are overlapping frames of one survey. By default that is tried for all but
            those of handheld cameras.
        progress: Is told what is being done, and the finished fraction.

    Returns:
        A result whose `images` come worst first, each with its `findings`. Bad files are in `failures`.

    Raises:
        InputError: If no file can be read. Nothing is then written.
    """
    from thermojax.imaging import report
    from thermojax.imaging.grading import LEAST_MOSAIC, Criteria, GradedImage, grade_file, grade_mosaic
    from thermojax.imaging.presentation import Layout
    from thermojax.imaging.surveys import GEOJSON, find_groups

    given = listed(inputs)
    criteria, reading, layout = (
        criteria or Criteria(),
        for_batch(reading or Reading(), given),
        layout or Layout(),
    )
    if criteria.ambient is None and reading.air is not None:
        criteria = replace(criteria, ambient=reading.air)
    files = find_files(given, skip=out)
    if out is not None:
        own = {
            name: (Path(out) / name).resolve() for name in ("report.html", "results.json", _FINDINGS, GEOJSON)
        }
        if not (
            files := [file for file in files if file.name not in own or file.resolve() != own[file.name]]
        ):
            raise InputError(f"{out}: the only input is the report's own output")
    # A small batch is drawn as it is read. Of a large one, only the worst are drawn, from a second reading.
    drawn = len(files) if out is not None and len(files) <= layout.pictures else 0

    def process(file: Path, _: Path | None) -> Done:
        if is_large(file, LEAST_MOSAIC):
            image = grade_mosaic(file, criteria, raster := open_raster(file, reading))
        else:
            image, thermogram = grade_file(file, criteria, reading)
            raster = Raster.of(thermogram)
        return Done(image.record(), report.pictures(image, raster, layout) if drawn else None)

    def summarise(batch: Batch) -> "SurveyResult":
        images = list(map(GradedImage.from_record, batch.records))

        def draw(worst: Sequence[GradedImage]) -> "dict[Path, report.Pictures]":
            shown = {image.file: image for image in worst[: layout.pictures]}
            done = {file: made.get(file) for file in shown}
            left = [file for file in shown if not done[file]]

            def again(file: Path) -> report.Pictures:
                raster = open_raster(file, replace(reading, frame=shown[file].image["frame"]))
                return report.pictures(shown[file], raster, layout)

            done |= dict(zip(left, each_file(again, left, progress, "Drawing"), strict=True))
            return {file: one for file, one in done.items() if isinstance(one, report.Pictures)}

        made = {Path(record[0]["file"]): pictures for record, pictures in batch.shown()}
        seen = any(image.findings for image in images)
        groups = find_groups([i.image for i in images], reading, flight, progress) if seen else []
        return report.summary(images, groups, criteria, layout, draw)

    return run_batch(
        "image report",
        files,
        out,
        process,
        summarise,
        settings=(criteria, reading),
        pictures=drawn,
        claims=[_FINDINGS, GEOJSON],
        doing="Inspecting",
        progress=progress,
    )


class Converted(NamedTuple):
    """The `outputs` that hold the `frames` converted from one file, and the reader's warnings about it."""

    file: Path
    outputs: list[Path]
    frames: int
    notes: list[str]

    @property
    def destination(self) -> str:
        written = " to ".join(map(str, dict.fromkeys([self.outputs[0], self.outputs[-1]])))
        how = "a file each" if len(self.outputs) > 1 else "as one stack"
        return f"-> {written}" + (f" ({self.frames:,} frames, {how})" if self.frames > 1 else "")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Conversion(Result):
    """What `convert_files` wrote, for each good file in the order given."""

    converted: list[Converted]


def convert_files(
    inputs: Inputs,
    out: PathLike,
    *,
    format: str | None = None,
    reading: Reading | None = None,
    palette: str = "iron",
    progress: Progress | None = None,
) -> Conversion:
    """Convert camera files to temperatures in °C as CSV, TIFF or NPY, or to PNG pictures.

    A sequence becomes one stack in TIFF and NPY, and a numbered file for each frame in CSV and PNG. Only
    earlier conversions are overwritten.

    Args:
        inputs: Files, folders or glob patterns.
        out: A file, a folder, or a pattern such as "DIR/*.csv", in which * stands for each input's stem.
        format: For a folder: "csv", "tiff" (the default), "npy" or "png".
        reading: How the files are read. Its `range` also sets the colour scale of a PNG.
        palette: For a PNG, one of `PALETTES`.
        progress: Is told what is being done, and the finished fraction.

    Returns:
        A result that lists the outputs in `converted`, and the bad files in `failures`.

    Raises:
        InputError: If no file can be converted.
    """
    given = listed(inputs)
    reading = for_batch(reading or Reading(), given)
    pattern = _output_pattern(out, format, batch=is_batch(given))
    files = find_files(given, skip=pattern.parent)
    names = (pattern.name.replace("*", stem) for stem in distinct_stems(files))
    targets = dict(zip(files, map(pattern.with_name, names), strict=True))
    picture = {"palette": palette, "range": reading.range} if pattern.suffix.lower() == ".png" else {}
    if picture:
        from thermojax.imaging.pictures.palettes import colours

        colours(palette)  # an unknown palette is no fault of any one file
    planned = {target.name.casefold() for target in targets.values()}

    def process(item: PathLike, folder: Any) -> Done:
        file, watched = Path(item), progress if len(files) == 1 else None
        return Done(_convert(file, targets[file], folder, reading, picture, planned, watched))

    def summarise(batch: Batch) -> Conversion:
        converted = [
            Converted(Path(file), list(map(pattern.with_name, outputs)), frames, notes)
            for file, (outputs, frames, notes) in zip(batch.items, batch.records, strict=True)
        ]
        few = len(converted) <= _MOST_LINES
        return Conversion(
            f"Converted to {pattern.suffix[1:].upper()}",
            {"Files": f"{len(converted):,}" + ("" if few else f" -> {pattern.parent}")},
            {"images": [{"file": str(one.file), "outputs": one.outputs} for one in converted]},
            remarks={str(one.file): one.destination for one in converted if few or one.frames > 1},
            file_notes=[(str(one.file), note) for one in converted for note in one.notes],
            converted=converted,
        )

    # Folder searches pass over the outputs of a Path item, but should find one that the user named.
    items = files if "*" in pattern.name else list(map(str, files))
    return run_batch(
        "image convert",
        items,
        pattern.parent,
        process,
        summarise,
        settings=(files, pattern.name, reading, picture),
        report=False,
        doing="Converting",
        progress=progress,
    )


def _convert(
    file: Path,
    target: Path,
    folder: Path,
    reading: Reading,
    picture: dict[str, Any],
    planned: set[str],
    progress: Progress | None,
) -> tuple[list[str], int, list[str]]:
    """The names of the outputs, the number of frames, and the notes."""
    if is_large(file):
        return [target.name], 1, write_raster(open_raster(file, reading), folder / target.name, **picture)
    count, numbered = reading.frames(file)
    count = count if reading.frame is None else 1
    notes: dict[str, None] = {}

    def frames() -> Iterator[Thermogram]:
        for number, frame in numbered:
            if progress and count > 1:
                progress(f"Converting frame {number:,} of {count:,}", number / count)
            notes.update(dict.fromkeys(frame.notes))
            yield frame

    stack = _STACKS.get(target.suffix.lower()) if count > 1 else None
    outputs = [target]
    if count > 1 and not stack:
        digits = max(4, len(str(count - 1)))
        outputs = [target.with_stem(f"{target.stem}_frame{number:0{digits}}") for number in range(count)]
        _check_no_other_frames(file, target, outputs)
        if taken := next((output for output in outputs if output.name.casefold() in planned), None):
            raise InputError(f"{file}: one of its frames would overwrite {taken}; convert it on its own")
    if stack:
        with atomic_write(folder / target.name) as temporary:
            stack(frames(), count, temporary)
    else:
        for frame, output in zip(frames(), outputs, strict=True):
            write(frame, folder / output.name, **picture)
    return [output.name for output in outputs], count, list(notes)[:_MOST_NOTES]


def _check_no_other_frames(file: Path, target: Path, outputs: list[Path]) -> None:
    """Frames that these outputs would not replace would pass for the end of this recording."""
    start = f"{target.stem}_frame"
    alike = target.parent.glob(f"{glob.escape(start)}*{target.suffix}")
    numbered = {path for path in alike if re.fullmatch(r"\d{4,}", path.stem.removeprefix(start))}
    if others := sorted(numbered - set(outputs)):
        raise InputError(
            f"{file}: its {len(outputs):,} frames would be mixed with {len(others):,} of another recording, "
            f"from {others[0]} on; remove those or choose another --out"
        )


def _output_pattern(out: PathLike, format: str | None, batch: bool) -> Path:
    """`out` as a path that ends in a format, where * in the name stands for each input's."""
    path, wanted = Path(out), format and format.lower().lstrip("*.")
    if wanted and wanted not in _FORMATS:
        raise InputError(f"--format {format}: the formats are csv, tiff, npy and png")
    ending = path.name.rpartition(".")[2].lower() if "." in path.name else ""
    named = ending in _FORMATS
    if os.path.isdir(path) or os.fspath(out).endswith(("/", os.sep)):  # noqa: PTH112
        return path / f"*.{wanted or (ending if named else 'tiff')}"
    if not named:
        if ending.isalpha() and not path.name.startswith("."):
            raise InputError(
                f"{out}: cannot write .{ending} files: use .csv, .tiff, .npy or .png, or end a folder with /"
            )
        return path.with_name(f"*.{wanted or 'tiff'}") if path.name == "*" else path / f"*.{wanted or 'tiff'}"
    if wanted and wanted[:3] != ending[:3]:
        raise InputError(f"{out}: the name asks for {ending}, but --format for {wanted}")
    if _ANY_NAME.search(path.name):
        return path.with_name(_ANY_NAME.sub("*", path.name, count=1))
    if not batch:
        return path
    if os.path.exists(path):  # noqa: PTH110
        raise InputError(
            f"{out}: is one file, but there are several inputs. Give a folder, or quote a pattern so that "
            f"the shell leaves it alone: '{path.with_name(f'*.{ending}')}'"
        )
    return path.with_suffix("") / f"*.{ending}"
