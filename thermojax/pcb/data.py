"""The job's files: frames, their masks, and the table of classes and groups."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.tables import read_table
from thermojax.imaging import masks
from thermojax.imaging.folders import (
    distinct_stems,
    files_in,
    find_files,
    for_batch,
    partners,
    path_endings,
    typed_path,
)
from thermojax.imaging.grading import highest
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.writing import MASK
from thermojax.pcb.descriptors import CLASSES, UNIFORM
from thermojax.pcb.model import as_thermogram
from thermojax.progress import Progress, silent
from thermojax.workflow.batch import each_file
from thermojax.workflow.result import Failure

TAG, FRAME_TABLE, CLASS_TABLE = ".mask", ".frames.csv", "classes.csv"


def is_frame(file: Path) -> bool:
    """Whether a file can be a thermogram: not one of this job's masks or tables."""
    name = file.name.casefold()
    return not (f".{name}".endswith((MASK, FRAME_TABLE)) or name == CLASS_TABLE)


def hottest_frame(file: PathLike, reading: Reading) -> Thermogram:
    """The frame that represents a file: the one chosen by `reading`, or else the hottest."""
    return as_thermogram(max((frame for _, frame in reading.frames(file)[1]), key=highest))


def read_mask(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """A mask of hot spots."""
    mask = masks.read_mask(path, shape)
    if mask.mean() > 0.75:
        raise InputError(f"{path}: {mask.mean():.0%} of the mask is marked; paint hot spots white on black")
    return mask


MOST_FRAMES, MOST_PIXELS = 10_000, 10**9


class LabelledFrame(NamedTuple):
    """A frame in °C with its ground-truth mask, and its class and group if the table gives them."""

    file: Path
    temperature: np.ndarray
    mask: np.ndarray
    kind: str | None = None
    group: str | None = None


class FrameLabel(NamedTuple):
    """A row of the class table. `where` names its file and line."""

    kind: str | None
    group: str | None
    where: str


def read_labelled(
    folder: PathLike,
    *,
    masks: PathLike | None = None,
    classes: PathLike | None = None,
    reading: Reading | None = None,
    skip: PathLike | None = None,
    progress: Progress = silent,
) -> tuple[list[LabelledFrame], list[Failure]]:
    """Read a folder of frames with their ground-truth masks.

    Args:
        folder: Thermograms, each with its mask: STEM.mask.png, or STEM.png in a subfolder called masks.
        masks: The folder of the masks, if they are elsewhere.
        classes: A table of `file`, and `class` or `group`. By default, the folder's classes.csv.
        reading: How the camera files are read.
        skip: A subfolder to leave out, such as that of the results.
        progress: Is told what is being done, and the finished fraction.

    Returns:
        The frames, each with `file`, `temperature` (°C), `mask`, `kind` and `group`, and the failures, each
        with `file` and `error`.
    """
    frames, mask_files = _files(Path(folder), masks, classes, skip)
    table = classes or next((f for f in Path(folder).iterdir() if f.name.casefold() == CLASS_TABLE), None)
    labels = _labels_of(frames, read_classes(table)) if table else {}
    found, reading = partners(frames, mask_files, TAG), for_batch(reading or Reading(), [Path(folder)])
    # `inspect` lengthens a stem that two frames share.
    renamed = {f: f.with_stem(stem) for f, stem in zip(frames, distinct_stems(frames), strict=True)}
    longer = partners(list(renamed.values()), mask_files, TAG)

    def read(file: Path) -> LabelledFrame:
        if len(choices := longer[renamed[file]] or found[file]) != 1:
            either = f"{' and '.join(map(str, choices))} could each be its mask"
            raise InputError(f"{file}: {either if choices else f'there is no mask {file.stem}{MASK}'}")
        temperature = hottest_frame(file, reading).temperature
        mask = read_mask(choices[0], temperature.shape)
        kind, group, where = labels.get(file, (None, None, ""))
        if kind and (kind == UNIFORM) == mask.any():
            raise InputError(
                f"{file}: is {kind} ({where}), but its mask has {'a' if mask.any() else 'no'} hot spot"
            )
        return LabelledFrame(file, temperature, mask, kind, group)

    usable, failures, pixels = [], [], 0
    for one in each_file(read, frames, progress):
        if isinstance(one, Failure):
            failures.append(one)
        elif (pixels := pixels + one.mask.size) > MOST_PIXELS:
            raise InputError(
                f"{folder}: the frames have over {MOST_PIXELS:,} pixels in all, which is the limit"
            )
        else:
            usable.append(one)
    return usable, failures


def _files(
    folder: Path, masks: PathLike | None, classes: PathLike | None, skip: PathLike | None
) -> tuple[list[Path], list[Path]]:
    inside = files_in(folder, skip)
    if masks is None:
        in_mask_folders = {
            f for f in inside if {"masks", "mask"} & {*str(f.parent.relative_to(folder)).lower().split("/")}
        }
        found = [file for file in inside if file in in_mask_folders or file.name.casefold().endswith(MASK)]
    else:
        found = [file for file in files_in(masks) if file.suffix.lower() in (".png", ".bmp", ".tif", ".tiff")]
        found = [file for file in found if file.stem.casefold().endswith(TAG)] or found
    others = {Path(file).resolve() for file in [*found, *([classes] if classes else [])]}
    frames = [file for file in find_files(folder, skip) if is_frame(file) and file.resolve() not in others]
    if not found or not frames:
        missing = f"no masks; name them STEM{MASK} or give --masks" if frames else "masks but no thermograms"
        raise InputError(f"{masks if masks and frames else folder}: there are {missing}")
    if len(frames) > MOST_FRAMES:
        raise InputError(f"{folder}: has {len(frames):,} frames; the limit is {MOST_FRAMES:,}")
    return frames, found


def read_classes(path: PathLike) -> dict[tuple[str, ...], FrameLabel]:
    """A table with the columns `file`, and `class` or `group` or both, by each file's `typed_path`."""
    table = read_table(path)
    files = table.find("file", "filename", "image", "name", "stem") or "file"
    kinds, groups = table.find("class", "kind", "label"), table.find("group", "board")
    labels: dict[tuple[str, ...], FrameLabel] = {}
    columns = [table.text(files), *(table.text(c) if c else [""] * len(table) for c in (kinds, groups))]
    if not kinds and not groups:
        table.index("class")  # raises an error that lists the columns
    for row, (name, kind, group) in enumerate(zip(*columns, strict=True)):
        if not (key := typed_path(name)):
            raise InputError(f"{table.where(row, files)}: the frame's name is missing")
        known = _kind(kind, table.where(row, kinds)) if kinds and kind else None
        label = FrameLabel(known, group.casefold() or None, f"{path}, line {table.lines[row]}")
        if labels.setdefault(key, label)[:2] != label[:2]:
            raise InputError(f"{label.where}: {name} has a different label on an earlier line")
    return labels


def _kind(text: str, where: str) -> str:
    """The class that `text` names, in any case and spacing, in full or by its first word."""
    letters = re.sub(r"[\W_]", "", text.casefold()).replace("localised", "localized")
    for kind in CLASSES:
        if letters in (kind.replace("_", ""), kind.partition("_")[0]):
            return kind
    raise InputError(f"{where}: {text!r} is not one of {', '.join(CLASSES)}")


def _labels_of(frames: Sequence[Path], labels: dict[tuple[str, ...], FrameLabel]) -> dict[Path, FrameLabel]:
    keys = {file: next((end for end in path_endings(file) if end in labels), None) for file in frames}
    used = set(keys.values())
    for key, label in labels.items():
        if key not in used:
            raise InputError(f"{label.where}: there is no frame {'/'.join(key)}")
    return {file: labels[key] for file, key in keys.items() if key}
