"""The job's files: images, their label files, and the simulator's table of ground truth."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.errors import InputError, existing_folder
from thermojax.files.atomic import PathLike, write_json
from thermojax.imaging.boxes.label_formats import CLASS_LIST, listed_classes
from thermojax.imaging.boxes.labels import Labels, read_labels, write_labels
from thermojax.imaging.folders import Inputs, find_files, for_batch, listed
from thermojax.imaging.formats.picture import OnlyColoursError
from thermojax.imaging.pictures.pixels import load_picture
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram

PARTS = ("bushing", "bellows", "grading_ring", "bushing_coupler", "flange", "arc_extinguishing_chamber")
"""The classes of part that the shipped detector finds."""
DIAGNOSED = ("bushing", "arc_extinguishing_chamber")
"""The classes of part that are checked for voltage-induced heating."""

TRUTH_TABLE = "truth.csv"
_SCENE_COLUMNS = ("file", "equipment", "phases", "defect")
_FAULT_COLUMNS = ("kind", "rise_k", "part", "class", "position", "x", "y", "in_view")
_LABEL_SUFFIXES = (".txt", ".json", ".TXT", ".JSON")


def find_images(
    inputs: Inputs, reading: Reading | None, skip: PathLike | None = None
) -> tuple[list[Path], Reading]:
    """The image files, without the table that `simulate` leaves among them, and the options to read them."""
    given = listed(inputs)
    if not (files := [file for file in find_files(given, skip) if file.name != TRUTH_TABLE]):
        raise InputError(f"{given[0]}: there is only the table {TRUTH_TABLE}, and no image")
    return files, for_batch(reading or Reading(), given)


def read_image(file: Path, reading: Reading) -> np.ndarray:
    """The detector's input: a camera file's temperatures in float32 °C, or a plain picture in uint8 RGB."""
    try:
        frame = replace(reading, ocr=reading.ocr and reading.range is not None).one(file)
    except OnlyColoursError:
        return load_picture(file, str(file))
    if not np.isfinite(frame.temperature).any():
        raise InputError(f"{file}: no pixel has a temperature")
    return np.asarray(frame.temperature, np.float32)


def read_frame(file: Path, reading: Reading) -> Thermogram:
    """The diagnosis's input. A recording gives its first frame with a note, unless `reading` chooses one."""
    count, frames = reading.frames(file)
    frame = next(frames)[1]
    if count > 1 and reading.frame is None:
        return frame.replace(notes=(*frame.notes, "only the first of its frames was used; see --frame"))
    return frame


def label_file(image_path: PathLike, label_dir: PathLike) -> Path:
    """`STEM.txt` or `STEM.json` in `label_dir`.

    Images with the same stem are told apart by a subfolder named like their own, or by the longer names that
    `detect` gives them: `FOLDER_STEM` and `STEM_SUFFIX`.
    """
    image, folder = Path(image_path), existing_folder(label_dir)
    parent, stem = image.absolute().parent.name, image.stem
    for name in (Path(parent, stem), f"{stem}_{image.suffix[1:]}", f"{parent}_{stem}", stem):
        if found := [path for suffix in _LABEL_SUFFIXES if (path := folder / f"{name}{suffix}").is_file()]:
            break
    if not found:
        raise InputError(f"{image}: has no labels: {folder} holds no {stem}.txt or {stem}.json")
    if others := [path for path in found if not path.samefile(found[0])]:
        raise InputError(f"{image}: has two label files, {found[0]} and {others[0].name}. Keep one")
    return found[0]


def labels_for(
    image_path: PathLike, label_dir: PathLike, shape: tuple[int, int], classes: Sequence[str] | None = None
) -> Labels:
    """Find and read an image's label file.

    Args:
        image_path: The image's file, which is not opened.
        label_dir: The folder that holds `STEM.txt` (DOTA, YOLO-OBB) or `STEM.json` (labelme).
        shape: The image's (rows, columns) in pixels.
        classes: If given, any other class is an error.
    """
    return read_labels(label_file(image_path, label_dir), shape, classes)


def assign_label(owners: dict[Path, Path], label: Path, image: Path) -> None:
    """Record a label file's image in `owners`. Images of one name in two folders cannot both have it."""
    if (owner := owners.setdefault(label, image)).parent != image.parent:
        raise InputError(
            f"{label}: could belong to {owner} or to {image}. "
            "Put the labels in subfolders named like those of their images"
        )


def label_reader(
    label_dir: PathLike, files: Sequence[Path]
) -> tuple[Callable[[Path, Thermogram], Labels], list[Path]]:
    """A function that reads the labels of any of these images, and the paths that it depends on."""
    folder = existing_folder(label_dir)
    owners: dict[Path, Path] = {}
    for file in files:  # in advance, since threads, hosts and a resumed run take the files in other orders
        with suppress(InputError):
            assign_label(owners, label_file(file, folder), file)

    def read(file: Path, frame: Thermogram) -> Labels:
        assign_label(owners, path := label_file(file, folder), file)
        return read_labels(path, frame.shape, PARTS)

    class_lists = {parent / CLASS_LIST for label in owners for parent in label.parents[:2]}
    return read, [*owners, *sorted(class_lists)]


def write_detections(
    path: Path, out: Path, file: Path, found: Labels, image: np.ndarray, format: str, classes: Sequence[str]
) -> None:
    """Write the label file of the image `file` at `path`, from where it will be moved into `out`."""
    # A class list that other labels already use keeps its numbers.
    numbering = format == "yolo" and listed_classes(out / path.name)
    write_labels(path, found, image.shape[:2], format, numbering or classes)
    if numbering:
        path.with_name(CLASS_LIST).unlink()
    if format == "labelme":  # which opens the picture that its file names
        picture = os.path.relpath(file.resolve(), out.resolve())
        write_json(path, json.loads(path.read_bytes()) | {"imagePath": picture})


def confidences(labels: Labels) -> np.ndarray:
    """Each box's confidence score, which is 1 where the labels have none."""
    return np.ones(len(labels)) if labels.scores is None else np.asarray(labels.scores)


def detection_record(file: Path, image: np.ndarray, found: Labels) -> dict[str, Any]:
    """An image's entry in the results.json of `detect`."""
    return {
        "file": str(file),
        "read_as": "temperatures" if image.ndim == 2 else "picture",
        "width": image.shape[1],
        "height": image.shape[0],
        "parts": [
            {"class": name, "score": round(float(score), 4), "box": box.round(4).tolist()}
            for name, score, box in zip(found.names, confidences(found), found.boxes, strict=True)
        ],
    }


def truth_columns(scenes: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The columns of truth.csv, from the scenes' entries in results.json."""
    columns = {key: [scene[key] for scene in scenes] for key in _SCENE_COLUMNS}
    return columns | {key: [(scene["fault"] or {}).get(key) for scene in scenes] for key in _FAULT_COLUMNS}
