"""`thermojax substation detect`: label files, results and a report for files and folders."""

import json
import os
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.errors import InputError, check_count
from thermojax.files.atomic import PathLike, atomic_folder, write_json
from thermojax.imaging.boxes import text_formats
from thermojax.imaging.boxes.labels import Labels, known_format, write_labels
from thermojax.imaging.workflows import ledger
from thermojax.imaging.workflows.batch import (
    Failure,
    Inputs,
    distinct_stems,
    each_file,
    for_batch,
    listed,
    named,
)
from thermojax.imaging.workflows.options import Reading
from thermojax.progress import Progress, silent
from thermojax.report.plots import spread
from thermojax.substation.box_views import Boxed
from thermojax.substation.detection import Detector
from thermojax.substation.detection_report import detection_page
from thermojax.substation.pictures import find_images, read_image

_SUFFIXES = {"dota": ".txt", "yolo": ".txt", "labelme": ".json"}
_RESERVED = (Path("results.json"), Path(text_formats.CLASS_LIST))


@dataclass(frozen=True)
class Detections:
    """`results` is what results.json holds."""

    labels: dict[Path, Labels]
    results: dict[str, Any]
    failures: tuple[Failure, ...]


def detect_files(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    threshold: float = 0.5,
    format: str = "dota",
    reading: Reading | None = None,
    pictures: int = 12,
    progress: Progress = silent,
) -> Detections:
    """Find the parts in files and folders, and write a label file for each, results.json and report.html.

    Label files in `out` are replaced only if they are unchanged from an earlier call. A bad image is listed
    in `failures`; if there is no good one, `InputError` is raised and nothing is written.
    """
    format = known_format(format)
    if not 0 < threshold < 1:
        raise InputError(f"threshold must be a score above 0 and below 1, not {threshold}")
    check_count("pictures", pictures, 0)
    files, chosen = find_images(given := listed(inputs), skip=out), for_batch(reading or Reading(), given)
    stems = dict(zip(files, distinct_stems([*files, *_RESERVED]), strict=False))
    earlier = {} if out is None else _earlier_labels(Path(out), stems)
    progress("Loading the detector", None)
    detector = Detector.load(model)

    labels, failures, shown = {}, [], []
    images: list[dict[str, Any]] = []
    drawn = {files[index] for index in spread(len(files), pictures)}
    with nullcontext() if out is None else atomic_folder(out) as folder:
        read = each_file(lambda file: read_image(file, chosen), files, progress, "Finding parts in")
        for file, image in zip(files, read, strict=True):
            if isinstance(image, Failure):
                failures.append(image)
                images.append({"file": str(file), "error": image.error})
                continue
            labels[file] = found = detector.detect(image, threshold)
            images.append(_record(file, image, found))
            if folder:
                images[-1]["labels"] = name = stems[file] + _SUFFIXES[format]
                _write(folder / name, file, found, image.shape[:2], format, detector.classes)
                shown += [Boxed(stems[file], image, found)] * (file in drawn)
        if not labels:
            raise InputError(named(failures))
        counts = Counter(name for found in labels.values() for name in found.names)
        results = {
            "model": str(model or "shipped"),
            "trained_on": str(detector.about.get("trained_on", "data that its file does not name")),
            "threshold": threshold,
            "counts": {name: counts[name] for name in detector.classes},
            "images": images,
            "failed": len(failures),
        }
        if folder:
            write_json(folder / "results.json", results)
            detection_page(results, shown).write(folder / "report.html")
    if out is not None:
        _enter(Path(out), {stems[file] + _SUFFIXES[format]: file for file in labels}, earlier)
    return Detections(labels, results, tuple(failures))


def _earlier_labels(out: Path, stems: dict[Path, str]) -> dict[Path, list[Path]]:
    """The label files that each image already has in `out`, all of which must be the detector's own."""
    own, earlier = ledger.own_outputs(out), {}
    for file, stem in stems.items():
        earlier[file] = [path for end in (".txt", ".json") if os.path.lexists(path := out / f"{stem}{end}")]
        if others := [path for path in earlier[file] if path.name not in own]:
            raise InputError(f"{others[0]}: is your own or was edited, so it stays; choose another --out")
    return earlier


def _enter(out: Path, written: dict[str, Path], earlier: dict[Path, list[Path]]) -> None:
    """Note which label files are the detector's, and drop those that they replace in another format."""
    for name, file in written.items():
        for path in earlier[file]:
            if path.name != name:
                path.unlink()
    ledger.record(out, written)


def _write(
    path: Path, file: Path, found: Labels, shape: tuple[int, ...], format: str, classes: tuple[str, ...]
) -> None:
    """`path` is in the staging folder, one below where it will lie."""
    final = path.parents[1] / path.name
    # A class list that other labels already go by keeps its numbers.
    numbered = format == "yolo" and text_formats.listed_classes(final)
    write_labels(path, found, shape, format, numbered or classes)
    if format == "labelme":  # which opens the picture that its file names
        picture = os.path.relpath(file.resolve(), final.parent.resolve())
        write_json(path, json.loads(path.read_bytes()) | {"imagePath": picture})


def _record(file: Path, image: np.ndarray, found: Labels) -> dict[str, Any]:
    scores = np.ones(len(found)) if found.scores is None else found.scores
    return {
        "file": str(file),
        "read_as": "temperatures" if image.ndim == 2 else "picture",
        "width": image.shape[1],
        "height": image.shape[0],
        "parts": [
            {"class": name, "score": round(float(score), 4), "box": box.round(4).tolist()}
            for name, score, box in zip(found.names, scores, found.boxes, strict=True)
        ],
    }
