"""Pictures with their ground truth: finding them, checking each against the other, and splitting them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.folders import Inputs, find_files, for_batch, listed, partners
from thermojax.imaging.folders import files_in as _files_in
from thermojax.imaging.pictures.palettes import check_range, from_level
from thermojax.imaging.pictures.pixels import load_picture
from thermojax.imaging.pictures.rendering import add_margin
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.learning.splits import PARTS, near_duplicate_groups, split_scenes
from thermojax.progress import Progress
from thermojax.reconstruction.fields import Pair, cropped, frame_of, padded
from thermojax.reconstruction.limits import (
    Limits,
    estimated_limits,
    is_limit_table,
    listed_limits,
    recorded_limits,
)
from thermojax.reconstruction.registration import clipped, correlation, levels_of, registered
from thermojax.workflow.batch import each_file
from thermojax.workflow.result import Failure, failure_message

OUTPUTS = (".temperature.tiff", ".std.tiff", ".source.tiff")
MOST_PIXELS = 1_000_000_000  # of all pictures: 3,000 frames of 640 x 480, and 7 GB in memory
_MOST_OFFSET = 0.2  # of the scale: a larger median error means that the limits or the unit are wrong
_MISREAD = 0.7  # the correlation with the ground truth below which the palette is taken to be wrong
_NO_BAR = (
    "no scale bar was found that explains its colours, and they are of none of our palettes. The default "
    "model needs one or the other, so give --bar; --model paper does not"
)


def files_in(folder: PathLike, skip: PathLike | None = None) -> list[Path]:
    """The camera files in and below a folder, except earlier predictions."""
    return _files_in(folder, skip, OUTPUTS)


def is_picture(file: Path) -> bool:
    """Whether a file holds colours. A PNG or TIFF may hold numbers instead."""
    if file.suffix.lower() not in (".png", ".tif", ".tiff"):
        return file.suffix.lower() in (".jpg", ".jpeg", ".bmp")
    try:
        with Image.open(file) as image:
            return image.mode[0] not in "IF"
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return file.suffix.lower() == ".png"  # reading it will name the cause


def matrices_in(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if not is_picture(file) and not is_limit_table(file)]


def find_pictures(inputs: Inputs, out: PathLike) -> tuple[list[Path], list[Path]]:
    """The pictures, and all the files of the folders among `inputs`."""
    chosen, beside = [], []
    for path in listed(inputs):
        if not path.is_dir():
            chosen.append(path)
            continue
        beside += (inside := files_in(path, out))
        if not (found := list(filter(is_picture, inside))):
            raise InputError(f"{path}: the folder has no pictures: JPEG, PNG, BMP or 8-bit TIFF")
        chosen += found
    return find_files(chosen), beside


def find_truths(files: Sequence[Path], truth: PathLike | None, out: PathLike) -> dict[Path, list[Path]]:
    """The matrices in `truth` that could be each picture's ground truth."""
    if truth is None:
        return {}
    if not Path(truth).exists():
        raise InputError(f"{truth}: no such file or folder of true temperatures")
    if Path(truth).is_dir():
        found = partners(files, matrices_in(files_in(truth, out)))
        if not any(found.values()):
            raise InputError(f"{truth}: no matrix there has the stem of one of the pictures")
        return found
    if len(files) > 1:
        raise InputError(
            f"{truth}: for several pictures, the ground truth must be a folder of matrices with their stems"
        )
    return {files[0]: [Path(truth)]}


class CheckedPair(NamedTuple):
    """A pair, with what its checks found.

    Attributes:
        pair: The picture and its ground truth.
        notes: What the user should know about it.
        has_bar: Whether scale-bar inversion, and so the default model, can read the picture.
        move: The note on how the ground truth was registered with the picture. Empty if it was not moved.
        estimated: Whether the limits were estimated from the pair itself.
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
    else are estimated from the pair.

    Args:
        folder: It is searched with its subfolders.
        reading: How to read the matrices, and the `bar` or `bar_palette` of pictures whose bar is not found.
        table: A CSV file with each picture's limits in °C, in the columns `file`, `low` and `high`.
        skip: A subfolder to ignore.
        progress: Is told what is being done, and the finished fraction.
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
    limits_of, partner = listed_limits(table, files), partners(pictures, matrices)

    def read(picture: Path) -> CheckedPair:
        return read_pair(picture, only(picture, partner[picture]), limits=limits_of(picture), reading=reading)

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
        raise InputError(f"{folder}: no usable pair of picture and temperatures. {failure_message(failures)}")
    pairs = grouped([one.pair for one in checked])
    return PairFolder(
        tuple(one._replace(pair=pair) for one, pair in zip(checked, pairs, strict=True)), tuple(failures)
    )


def for_training(found: PairFolder, folder: PathLike, *, needs_bar: bool) -> PairFolder:
    """The pairs that a model can train on. Raises `InputError` if they are too few to split."""
    if needs_bar:
        bare = [Path(one.pair.name) for one in found.checked if not one.has_bar]
        failures = (*found.failures, *(Failure(file, f"{file}: {_NO_BAR}") for file in bare))
        found = PairFolder(tuple(one for one in found.checked if one.has_bar), failures)
    if (count := len(found.checked)) < len(PARTS):
        raise InputError(
            f"{folder}: training needs at least 3 pairs, to learn, validate and test on, but found {count}. "
            f"{failure_message(found.failures)}".strip()
        )
    return found


def only(picture: Path, matrices: Sequence[Path]) -> Path | None:
    """The picture's one matrix, if it has any."""
    if len(matrices) > 1:
        raise InputError(f"{picture}: {' and '.join(map(str, matrices))} could each be its temperatures")
    return matrices[0] if matrices else None


def own_frame(picture: Path) -> Thermogram | None:
    """The radiometric data in a picture's file, if there is any that can be read."""
    with suppress(InputError):
        return imaging.read(picture, ocr=False)
    return None


def read_pair(
    picture: PathLike,
    matrix: PathLike | None = None,
    *,
    limits: Limits | None = None,
    reading: Reading | None = None,
) -> CheckedPair:
    """A picture and its ground truth, checked against each other and registered on the picture's pixels.

    Raises `InputError` if the picture does not show those temperatures.

    Args:
        picture: The picture's file.
        matrix: A file of its temperatures. By default the picture's own radiometric data.
        limits: The °C at the ends of the scale. By default the camera's record, else `reading.range`, else
            an estimate from the pair.
        reading: How to read the matrix, and the `bar` or `bar_palette` if the bar is not found.
    """
    path, reading = Path(picture), reading or Reading()
    rgb, own = load_picture(path, str(path)), own_frame(path)
    if matrix is None and own is None:
        raise InputError(
            f"{path}: has no radiometric data that can be read, and no matrix of the same stem, "
            f"such as {path.stem}.csv"
        )
    frame = replace(reading, range=None, bar=None, bar_palette=None, ocr=False).one(matrix or path)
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
        notes.append(f"With these limits, its colours are typically {offset:.1f} K from the ground truth.")
    if palette:
        rgb = add_margin(frame_of(rgb), palette, limits)  # a pair carries its palette in its picture
    pair = Pair(str(path), rgb, padded(temperature, rgb.shape), limits, str(path.parent), bar)
    return CheckedPair(pair, tuple(notes), levels is not None, move, estimated)


class PairSplit(NamedTuple):
    """`independent` is false if there were too few groups, so that similar frames are in several parts."""

    training: list[Pair]
    validation: list[Pair]
    test: list[Pair]
    independent: bool


def grouped(pairs: Sequence[Pair]) -> list[Pair]:
    """Near-duplicates joined into one group, named after its first pair.

    The pairs' own groups, which are their folders, are kept if they still leave enough for a split.
    """
    leaders = near_duplicate_groups([pair.temperature for pair in pairs], [pair.group for pair in pairs])
    return [replace(pair, group=pairs[leader].name) for pair, leader in zip(pairs, leaders, strict=True)]


def split(pairs: Sequence[Pair], seed: int = 0) -> PairSplit:
    """Training, validation and test pairs: about 70, 15 and 15%, with each group in one part.

    With under three groups, runs of neighbouring pairs take their place.

    Args:
        pairs: At least three, as `read_pairs` gives them.
        seed: The random seed of the split.
    """
    if len(pairs) < len(PARTS):
        raise InputError(f"training needs at least 3 pairs, to learn, validate and test on, not {len(pairs)}")
    parts, independent = split_scenes([pair.group for pair in pairs], seed)
    training, validation, test = ([pairs[i] for i in part] for part in parts)
    return PairSplit(training, validation, test, independent)
