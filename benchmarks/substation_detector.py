"""Oriented parts: precision on unseen simulated scenes, and recall on real bushings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import Row, cold_and_warm, real_data
from thermojax.imaging.boxes import Labels, average_precision, paired_iou, read_labels
from thermojax.substation.detection import Detector
from thermojax.substation.scenes import simulate_scene

FIRST_SEED = 700_000  # apart from those of the recipe
FAINTEST = 0.05  # the lowest score that counts towards average precision


def simulated(detector: Detector, count: int, size: tuple[int, int] | None = None) -> Row:
    scenes = [simulate_scene(FIRST_SEED + number, size=size) for number in range(count)]
    frame = scenes[0].temperature
    times = cold_and_warm(lambda: detector.detect(frame))[1]
    found = [detector.detect(scene.temperature, FAINTEST) for scene in scenes]
    scores = average_precision([scene.labels for scene in scenes], found)
    figures = {"map50": scores["map"]} | {name: one["ap"] for name, one in scores["classes"].items()}
    figures |= times | {"least_ap50": float(np.nanmin([one["ap"] for one in scores["classes"].values()]))}
    return Row(f"{count} simulated scenes of {frame.shape[1]}×{len(frame)}", "thermojax", figures)


def bushings(folder: Path) -> tuple[list[np.ndarray], list[Labels], list[str]]:
    """The pictures, their labels, and the view that each shows."""
    paths = sorted((folder / "images").iterdir())
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    labels = [
        read_labels(folder / "labels" / f"{path.stem}.txt", picture.shape[:2])
        for path, picture in zip(paths, pictures, strict=True)
    ]
    return pictures, labels, [path.stem.split("_")[1] for path in paths]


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


def real(detector: Detector, folder: Path) -> Row:
    pictures, labels, _ = bushings(folder)
    found = [detector.detect(picture, FAINTEST) for picture in pictures]
    return Row(f"{len(pictures)} real bushings", "as shipped", recalls(labels, found))


def run(quick: bool) -> list[Row]:
    detector = Detector.load()
    if quick:
        return [simulated(detector, 5)]
    rows, data = [simulated(detector, 500), simulated(detector, 200, (480, 640))], real_data("bushings")
    return [*rows, real(detector, data / "bushings")] if data else rows
