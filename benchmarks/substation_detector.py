"""Oriented parts: precision on unseen simulated scenes, and recall on unseen views of real bushings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.model_selection import GroupKFold

from benchmarks.measure import Row, best_of, real_data, timed
from thermojax.devices import on_accelerator
from thermojax.imaging.boxes import Labels, average_precision, paired_iou, read_labels
from thermojax.substation.detection import Detector, fit
from thermojax.substation.scenes import simulate_scene

FIRST_SEED = 700_000  # apart from those of the recipe
FOLDS = 4
FAINTEST = 0.05  # the lowest score that counts towards average precision


def simulated(detector: Detector, count: int, size: tuple[int, int] | None = None) -> Row:
    scenes = [simulate_scene(FIRST_SEED + number, size=size) for number in range(count)]
    frame = scenes[0].temperature
    first = timed(lambda: detector.detect(frame))[1]
    found = [detector.detect(scene.temperature, FAINTEST) for scene in scenes]
    scores = average_precision([scene.labels for scene in scenes], found)
    figures = {"map50": scores["map"]} | {name: one["ap"] for name, one in scores["classes"].items()}
    figures |= {"first_s": first, "warm_s": best_of(lambda: detector.detect(frame))}
    return Row(f"{count} simulated scenes of {frame.shape[1]}×{len(frame)}", "thermojax", figures)


def bushings(folder: Path) -> tuple[list[np.ndarray], list[Labels], list[tuple[np.ndarray, np.ndarray]]]:
    """The pictures, their labels, and folds that never divide a view."""
    paths = sorted((folder / "images").iterdir())
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    labels = [
        read_labels(folder / "labels" / f"{path.stem}.txt", picture.shape[:2])
        for path, picture in zip(paths, pictures, strict=True)
    ]
    return (
        pictures,
        labels,
        list(GroupKFold(FOLDS).split(paths, groups=[p.stem.split("_")[1] for p in paths])),
    )


def held_out(folder: Path, fold: int, **options: Any) -> dict[int, Labels]:
    """What is found in one fold's pictures after `fit` on the others."""
    pictures, labels, folds = bushings(folder)
    seen, unseen = folds[fold]
    detector = fit([pictures[i] for i in seen], [labels[i] for i in seen], classes=["bushing"], **options)[0]
    return {int(i): detector.detect(pictures[i], FAINTEST) for i in unseen}


def recalls(labels: Sequence[Labels], found: Sequence[Labels]) -> dict[str, float]:
    """Only one bushing a picture is labelled, so further boxes need not be wrong, and `ap50` is a floor."""
    rows = []
    for truth, own in zip(labels, found, strict=True):
        assert own.scores is not None
        named = np.array([name == "bushing" for name in own.names], bool)
        hits, sure = paired_iou(own.boxes[named], truth.boxes[0]) >= 0.5, own.scores[named] >= 0.5
        rows.append([hits[sure].any(), hits[:1].any(), hits.any(), sure.sum()])
    names = ("recall", "recall_of_surest", "recall_of_faintest", "boxes_per_picture")
    precision = average_precision(labels, found)["classes"]["bushing"]["ap"]
    return dict(zip(names, np.mean(rows, 0).tolist(), strict=True)) | {"ap50": precision}


def real(detector: Detector, folder: Path) -> list[Row]:
    pictures, labels, _ = bushings(folder)
    task = f"{len(pictures)} real bushings, unseen views"
    rows = [Row(task, "as shipped", recalls(labels, [detector.detect(one, FAINTEST) for one in pictures]))]
    if on_accelerator():  # the eight trainings take hours without one
        starts: dict[str, Any] = {"shipped": {"start": detector}, "resnet18": {"configuration": "resnet18"}}
        for name, options in starts.items():
            found = {i: own for fold in range(FOLDS) for i, own in held_out(folder, fold, **options).items()}
            rows.append(Row(task, f"trained from {name}", recalls(labels, [found[i] for i in sorted(found)])))
    return rows


def run(quick: bool) -> list[Row]:
    detector = Detector.load()
    if quick:
        return [simulated(detector, 10)]
    rows, folder = [simulated(detector, 500), simulated(detector, 200, (480, 640))], real_data()
    return rows + (real(detector, folder / "bushings") if folder else [])
