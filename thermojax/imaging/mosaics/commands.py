"""The command `image mosaic`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thermojax.files.atomic import PathLike
from thermojax.imaging.folders import Inputs, find_files, for_batch, listed
from thermojax.imaging.mosaics.blending import Mosaic, join
from thermojax.imaging.mosaics.placing import check_frames
from thermojax.imaging.mosaics.views import View
from thermojax.imaging.pictures.palettes import colours
from thermojax.imaging.presentation import rounded
from thermojax.imaging.reading import Reading
from thermojax.imaging.writing import write
from thermojax.progress import Progress
from thermojax.workflow.batch import Batch, Done, run_batch
from thermojax.workflow.result import Record, Result

_TIFF = "mosaic.tiff"
_MOST_NAMED = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MosaicResult(Result):
    """What `mosaic_files` made. The lists of `mosaic` follow the frames of the files that could be read."""

    mosaic: Mosaic


def mosaic_files(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    reading: Reading | None = None,
    palette: str = "iron",
    progress: Progress | None = None,
) -> MosaicResult:
    """Join overlapping frames of a roughly flat face into one thermogram.

    Args:
        inputs: Files, folders or glob patterns, with up to 3,000 frames. Every frame of a sequence is used.
        out: The folder for mosaic.tiff, report.html and results.json. With None nothing is written.
        reading: How the files are read.
        palette: For the report, one of `PALETTES`.
        progress: Is told what is being done, and the finished fraction.

    Returns:
        A result with the `mosaic`. Its `notes` name frames that overlap nothing, and `failures` bad files.

    Raises:
        InputError: If no two frames overlap. Nothing is then written.
    """
    colours(palette)  # an unknown palette is no fault of any one file
    given = listed(inputs)
    chosen, files = for_batch(reading or Reading(), given), find_files(given, skip=out)
    check_frames(len(files))

    def process(file: Path, _: Path | None) -> Done:
        count, frames = chosen.frames(file)
        check_frames(count if chosen.frame is None else 1)
        return Done({"file": str(file)}, {number: View.of(frame) for number, frame in frames})

    def summarise(batch: Batch) -> MosaicResult:
        frames = [
            (record | {"frame": n}, view) for record, views in batch.shown() for n, view in views.items()
        ]
        check_frames(len(frames))
        images, views = zip(*frames, strict=True)
        joined = join(
            dict(enumerate(views)), lambda n: chosen.one(images[n]["file"], images[n]["frame"]), progress
        )
        return _summary(joined, images, views, palette)

    return run_batch(
        "image mosaic",
        files,
        out,
        process,
        summarise,
        settings=chosen,
        pictures=len(files),
        claims=[_TIFF],
        progress=progress,
    )


def _summary(mosaic: Mosaic, frames: Sequence[Record], views: Sequence[View], palette: str) -> MosaicResult:
    picture = mosaic.thermogram
    (rows, columns), size, place = picture.shape, picture.pixel_size, picture.georeference
    images: list[Record] = [
        frame
        | {"width": view.shape[1], "height": view.shape[0], "placed": homography is not None}
        | {"homography": homography, "offset_k": rounded(offset), "reason": mosaic.left_out.get(n)}
        for n, (frame, view, homography, offset) in enumerate(
            zip(frames, views, mosaic.homographies, mosaic.offsets, strict=True)
        )
    ]
    placed = len(images) - len(mosaic.left_out)
    figures = {
        "Frames placed": f"{placed:,} of {len(images):,}",
        "Size": f"{columns:,} x {rows:,} pixels" + (f" of {100 * size:.3g} cm" if size else ""),
        "Overlaps differ by": f"{mosaic.difference_after:.2f} K, from {mosaic.difference_before:.2f} K",
    }
    results = {
        "mosaic": _TIFF,
        "width": columns,
        "height": rows,
        "pixel_size_m": size,
        "georeference": place and {"crs": place.crs, "transform": list(place.transform)},
        "placed": placed,
        "misfit_pixels": rounded(mosaic.group.misfit),
        "difference_before_k": rounded(mosaic.difference_before),
        "difference_after_k": rounded(mosaic.difference_after),
        "vignetting_k": rounded(mosaic.vignetting),
        "distortion": rounded(mosaic.distortion),
        "images": images,
        "failed": 0,
    }

    def sections(page: Any) -> None:
        from thermojax.imaging.mosaics import report

        report.sections(page, mosaic, images, palette)

    read = [
        (image["file"], note) for image, view in zip(images, views, strict=True) for note in view.header.notes
    ]
    return MosaicResult(
        "Thermal mosaic",
        figures,
        results,
        notes=[*picture.notes, *_left_out(images)],
        file_notes=list(dict.fromkeys(read)),
        sections=sections,
        files={_TIFF: lambda path: write(picture, path)},
        mosaic=mosaic,
    )


def _left_out(images: Sequence[Record]) -> list[str]:
    sequences = {image["file"] for image in images if image["frame"]}
    lines = [
        image["file"] + f", frame {image['frame']}" * (image["file"] in sequences) + f": {image['reason']}"
        for image in images
        if not image["placed"]
    ]
    more = len(lines) - _MOST_NAMED
    return lines[:_MOST_NAMED] + [f"{more:,} more frames are left out; results.json names them"] * (more > 0)
