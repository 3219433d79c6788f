"""Pictures with their true temperatures, read from files and checked against each other."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.pictures.loading import load_picture
from thermojax.imaging.pictures.margin import add_margin
from thermojax.imaging.pictures.palettes import check_range, from_level
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.workflows.batch import Failure, each_file, for_batch, named
from thermojax.imaging.workflows.options import Reading
from thermojax.imaging.workflows.pairing import partners
from thermojax.progress import Progress
from thermojax.reconstruction.fields import Pair
from thermojax.reconstruction.folders import files_in, is_picture, matrices_in
from thermojax.reconstruction.grouping import grouped
from thermojax.reconstruction.limits import Limits, estimated_limits, listed_limits, recorded_limits
from thermojax.reconstruction.matching import clipped, correlation, levels_of, registered
from thermojax.reconstruction.resizing import cropped, frame_of, padded

MOST_PIXELS = 1_000_000_000  # of all pictures: 3,000 frames of 640 x 480, and 7 GB in memory
_MOST_OFFSET = 0.2  # of the scale: colours that are typically further off have the wrong limits or unit
_MISREAD = 0.7  # the correlation with the truth below which colours were read with the wrong palette


class CheckedPair(NamedTuple):
    """`has_bar` says whether inversion, and so the default model, can read the picture.

    `move` is the note on how the temperatures were moved onto the picture, if they were. `estimated`
    says that the limits come from the pair itself.
    """

    pair: Pair
    notes: tuple[str, ...]
    has_bar: bool
    move: str
    estimated: bool


@dataclass(frozen=True)
class PairFolder:
    """The pairs of a folder, in order of name, and the files that were left out."""

    checked: tuple[CheckedPair, ...]
    failures: tuple[Failure, ...]

    @property
    def pairs(self) -> list[Pair]:
        return [one.pair for one in self.checked]


def read_pairs(
    folder: PathLike,
    *,
    reading: Reading | None = None,
    table: PathLike | None = None,
    skip: PathLike | None = None,
    progress: Progress | None = None,
) -> PairFolder:
    """Each radiometric JPEG of a folder, and each picture with a matrix of the same stem.

    Limits come from `table` or a limits.csv, else from the camera's record, else from `reading.range`, and
    else are estimated from the pair. `reading` also says how to read matrices, and gives the `bar` or
    `bar_palette` of pictures whose bar is not found. `skip` is a folder to ignore.
    """
    reading = for_batch(reading or Reading(), [Path(folder)])
    if reading.range is not None:
        check_range(reading.range, "--range")
    files = [
        file for file in files_in(folder, skip) if table is None or file.resolve() != Path(table).resolve()
    ]
    pictures, matrices = list(filter(is_picture, files)), matrices_in(files)
    if not pictures:
        raise InputError(
            f"{folder}: the folder has no pictures. It should hold radiometric JPEGs, or pictures with a "
            "temperature matrix of the same stem, such as a.png and a.csv"
        )
    listed, partner = listed_limits(table, files), partners(pictures, matrices)

    def read(picture: Path) -> CheckedPair:
        return read_pair(picture, only(picture, partner[picture]), limits=listed(picture), reading=reading)

    checked, failures, pixels = [], [], 0
    for result in each_file(read, pictures, progress):
        if isinstance(result, Failure):
            failures.append(result)
            continue
        checked.append(result)
        if (pixels := pixels + result.pair.temperature.size) > MOST_PIXELS:
            raise InputError(f"{folder}: the pictures have over {MOST_PIXELS:,} pixels in all; use fewer")
    used = {matrix for found in partner.values() for matrix in found}
    failures += [Failure(m, f"{m}: there is no picture of the same stem") for m in matrices if m not in used]
    if not checked:
        raise InputError(f"{folder}: no usable pair of picture and temperatures. {named(failures)}")
    pairs = grouped([one.pair for one in checked])
    return PairFolder(
        tuple(one._replace(pair=pair) for one, pair in zip(checked, pairs, strict=True)), tuple(failures)
    )


def only(picture: Path, matrices: Sequence[Path]) -> Path | None:
    if len(matrices) > 1:
        raise InputError(f"{picture}: {' and '.join(map(str, matrices))} could each be its temperatures")
    return matrices[0] if matrices else None


def own_frame(picture: Path) -> Thermogram | None:
    """The radiometric data in a picture's file, if there is any that can be read."""
    with suppress(InputError):
        return imaging.read(picture)
    return None


def read_pair(
    picture: PathLike,
    matrix: PathLike | None = None,
    *,
    limits: Limits | None = None,
    reading: Reading | None = None,
) -> CheckedPair:
    """A picture, with the temperatures of `matrix` or else of its own radiometric data moved onto its pixels.

    Raises `InputError` if the picture does not show those temperatures.
    """
    path, reading = Path(picture), reading or Reading()
    rgb, own = load_picture(path, str(path)), own_frame(path)
    if matrix is None and own is None:
        raise InputError(
            f"{path}: has no radiometric data that can be read, and no matrix of the same stem, "
            f"such as {path.stem}.csv"
        )
    frame = replace(reading, range=None, bar=None, bar_palette=None).one(matrix or path)
    limits = limits or recorded_limits(path, own) or reading.range
    what = f"the temperatures of {matrix}" if matrix else "its own radiometric data"
    values = np.where(frame.valid, frame.temperature, np.float32(np.nan))
    if values.shape == rgb.shape[:2]:  # as `predict_files` writes them, over any margin of ours too
        values = cropped(values, frame_of(rgb).shape)
    if np.isnan(values).all():
        raise InputError(f"{path}: {what} has no known value")
    # A picture of ours names its palette in its margin.
    bar, palette = (reading.bar, reading.bar_palette) if frame_of(rgb) is rgb else (None, None)
    levels: Thermogram | None
    if bar or palette:
        levels = imaging.invert(rgb, (0, 1), str(path), bar=bar, palette=palette, scale="linear")
    else:
        levels, palette = levels_of(rgb, values)
    temperature, move = registered(path, frame_of(rgb), values, levels, what, limits, may_zoom=matrix is None)
    notes = [move] if move else []
    if correlation(levels, clipped(temperature, limits, levels)) < _MISREAD:
        levels = None
    shown = levels.valid & np.isfinite(temperature) if levels else np.isfinite(temperature)
    if not shown.any():
        raise InputError(f"{path}: no pixel has both a colour within the scale and a known temperature")
    if estimated := limits is None:
        if levels:
            limits = estimated_limits(levels.temperature[shown], temperature[shown])
        else:
            limits = imaging.full_range(temperature)
        notes.append(f"The limits were estimated from the pair: {limits[0]:.1f} to {limits[1]:.1f} °C.")
    low, high = limits = check_range(limits, str(path))
    truth = temperature[shown]
    read = from_level(levels.temperature[shown], limits, "radiance") if levels else np.clip(truth, low, high)
    if (offset := np.median(np.abs(read - truth))) > _MOST_OFFSET * (high - low):
        raise InputError(
            f"{path}: on a scale from {low:g} to {high:g} °C its colours are typically {offset:.1f} K from "
            f"{what}, which run from {truth.min():.1f} to {truth.max():.1f} °C; check the limits and the unit"
        )
    if offset > _MOST_OFFSET / 4 * (high - low):
        notes.append(f"Read with these limits, its colours are typically {offset:.1f} K from the truth.")
    if palette:
        rgb = add_margin(frame_of(rgb), palette, limits)  # a pair carries its palette in its picture
    pair = Pair(str(path), rgb, padded(temperature, rgb.shape), limits, str(path.parent), bar)
    return CheckedPair(pair, tuple(notes), levels is not None, move, estimated)
