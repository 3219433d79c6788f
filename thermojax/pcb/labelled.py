"""A folder of frames with their masks and, if a table gives them, their classes and groups."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.tables import read_table
from thermojax.imaging.workflows.batch import Failure, distinct_stems, each_file, find_files, for_batch
from thermojax.imaging.workflows.options import Reading
from thermojax.imaging.workflows.pairing import files_in, partners, path_endings, typed_path
from thermojax.pcb.inspecting import hottest_frame
from thermojax.pcb.kinds import CLASSES, UNIFORM
from thermojax.pcb.masks import CLASS_TABLE, MASK, TAG, is_frame, read_mask
from thermojax.progress import Progress, silent

MOST_FRAMES, MOST_PIXELS = 10_000, 10**9


class Labelled(NamedTuple):
    """`group` is what the table calls the board, if it does."""

    file: Path
    temperature: np.ndarray
    mask: np.ndarray
    kind: str | None = None
    group: str | None = None


class Label(NamedTuple):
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
) -> tuple[list[Labelled], list[Failure]]:
    """Read a folder of frames with masks.

    Each frame's mask is STEM.mask.png, or STEM.png in a folder called masks or in `masks`. `classes` is by
    default the folder's classes.csv. Frames that cannot be used are the failures.
    """
    frames, mask_files = _files(Path(folder), masks, classes, skip)
    table = classes or next((f for f in Path(folder).iterdir() if f.name.casefold() == CLASS_TABLE), None)
    labels = _labels_of(frames, read_classes(table)) if table else {}
    found, reading = partners(frames, mask_files, TAG), for_batch(reading or Reading(), [Path(folder)])
    # `inspect` lengthens a stem that two frames share.
    renamed = {f: f.with_stem(stem) for f, stem in zip(frames, distinct_stems(frames), strict=True)}
    longer = partners(list(renamed.values()), mask_files, TAG)

    def read(file: Path) -> Labelled:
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
        return Labelled(file, temperature, mask, kind, group)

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
        kept_apart = {
            f for f in inside if {"masks", "mask"} & {*str(f.parent.relative_to(folder)).lower().split("/")}
        }
        found = [file for file in inside if file in kept_apart or file.name.casefold().endswith(MASK)]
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


def read_classes(path: PathLike) -> dict[tuple[str, ...], Label]:
    """A table with the columns `file`, and `class` or `group` or both, by each file's `typed_path`."""
    table = read_table(path)
    files = table.find("file", "filename", "image", "name", "stem") or "file"
    kinds, groups = table.find("class", "kind", "label"), table.find("group", "board")
    labels: dict[tuple[str, ...], Label] = {}
    columns = [table.text(files), *(table.text(c) if c else [""] * len(table) for c in (kinds, groups))]
    if not kinds and not groups:
        table.index("class")  # says which columns there are
    for row, (name, kind, group) in enumerate(zip(*columns, strict=True)):
        if not (key := typed_path(name)):
            raise InputError(f"{table.where(row, files)}: the frame's name is missing")
        known = _kind(kind, table.where(row, kinds)) if kinds and kind else None
        label = Label(known, group.casefold() or None, f"{path}, line {table.lines[row]}")
        if labels.setdefault(key, label)[:2] != label[:2]:
            raise InputError(f"{label.where}: {name} is labelled otherwise on an earlier line")
    return labels


def _kind(text: str, where: str) -> str:
    """In any case and spacing, whole or by its first word."""
    letters = re.sub(r"[\W_]", "", text.casefold()).replace("localised", "localized")
    for kind in CLASSES:
        if letters in (kind.replace("_", ""), kind.partition("_")[0]):
            return kind
    raise InputError(f"{where}: {text!r} is not one of {', '.join(CLASSES)}")


def _labels_of(frames: Sequence[Path], labels: dict[tuple[str, ...], Label]) -> dict[Path, Label]:
    keys = {file: next((end for end in path_endings(file) if end in labels), None) for file in frames}
    used = set(keys.values())
    for key, label in labels.items():
        if key not in used:
            raise InputError(f"{label.where}: there is no frame {'/'.join(key)}")
    return {file: labels[key] for file, key in keys.items() if key}
