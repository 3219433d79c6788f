"""Hot spots on real substation frames, against the boxes of their authors (net7971/imagenes_termicas).

The frames are sensor counts, so each threshold is a share of the frame's own spread, from its 1st to its
99th percentile. Each tool takes the share with the best F1 on every second frame; the rest are held out.
A box is found if a reported peak lies in it, and any other peak is a false alarm. Frames without boxes are
only probably normal, and the authors boxed only faults, so some false alarms are truly warm.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu

from benchmarks.measure import Row, cold_and_warm, real_data
from thermojax.imaging import Thermogram, hot_spots

MOST = 10
Frame = tuple[np.ndarray, np.ndarray]  # counts, and boxes as rows of left, top, right, bottom
Peaks = list[tuple[int, int]]
Detector = Callable[[np.ndarray, float], Peaks]


def load(path: Path) -> Frame:
    counts = np.asarray(Image.open(path), np.float32) - 32768
    labels = path.parent.parent / "labels" / f"{path.stem}.txt"
    yolo = np.loadtxt(labels, ndmin=2) if labels.exists() else np.zeros((0, 5))
    centre, half = yolo[:, 1:3], yolo[:, 3:5] / 2
    return counts, np.hstack([centre - half, centre + half]) * np.tile(counts.shape[::-1], 2) - 0.5


def ours(counts: np.ndarray, share: float) -> Peaks:
    return [(spot.x, spot.y) for spot in hot_spots(Thermogram(counts), 0, MOST, min_share=share, sky=True)]


def peaks_above(counts: np.ndarray, level: float) -> Peaks:
    """The hottest pixel of each of the hottest patches, lone pixels apart."""
    labels, _ = ndimage.label(counts > level, np.ones((3, 3)))
    y, x = np.nonzero((labels > 0) & (np.bincount(labels.ravel()) > 1)[labels])
    order = np.argsort(-counts[y, x], kind="stable")
    first = order[np.sort(np.unique(labels[y, x][order], return_index=True)[1])[:MOST]]
    return list(zip(x[first], y[first], strict=True))


def threshold(counts: np.ndarray, share: float) -> Peaks:
    low, high = np.percentile(counts, [1, 99])
    return peaks_above(counts, low + (0.8 + share) * (high - low))


def otsu(counts: np.ndarray, _: float) -> Peaks:
    return peaks_above(counts, threshold_otsu(counts))


def score(detector: Detector, share: float, frames: list[Frame]) -> dict[str, float]:
    found = boxes_in_all = false = first_right = faulty = flagged = 0
    for counts, boxes in frames:
        peaks = np.reshape(detector(counts, share), (-1, 1, 2))
        inside = ((peaks >= boxes[:, :2]) & (peaks <= boxes[:, 2:])).all(-1)
        found += inside.any(0).sum()
        boxes_in_all += len(boxes)
        false += (~inside.any(1)).sum()
        first_right += inside[:1].any()
        faulty += len(boxes) > 0
        flagged += len(peaks) > 0 and not len(boxes)
    return {
        "share": share,
        "recall": float(found / boxes_in_all),
        "false_per_frame": float(false / len(frames)),
        "f1": float(2 * found / (found + boxes_in_all + false)),
        "first_in_a_box": float(first_right / faulty),
        "unboxed_flagged": flagged / (len(frames) - faulty),
    }


def run(quick: bool) -> list[Row]:
    y, x = np.mgrid[:480, :640]
    scene = 20 + np.random.default_rng(0).normal(0, 0.05, x.shape)
    for column in range(100, 600, 100):
        scene += column / 20 * np.exp(-((x - column) ** 2 + (y - 200) ** 2) / 100)
    times = cold_and_warm(partial(hot_spots, Thermogram(scene)))[1]
    rows = [Row("five spots in 640x480, simulated", "thermojax", times)]
    if quick or (folder := real_data("substation-counts")) is None:
        return rows
    frames = [load(path) for path in sorted((folder / "substation-counts" / "raw").glob("*.png"))]
    tuning, held_out = frames[::2], frames[1::2]
    shares = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0]
    for name, detector, tried in [
        ("thermojax", ours, shares),
        ("threshold", threshold, shares),
        ("Otsu", otsu, [0]),
    ]:
        best = max((score(detector, share, tuning) for share in tried), key=lambda figures: figures["f1"])
        rows.append(Row(f"substations, {len(tuning)} tuning frames", name, best))
        task = f"substations, {len(held_out)} held-out frames"
        rows.append(Row(task, name, score(detector, best["share"], held_out)))
        if len(tried) > 1:
            rows.append(Row(task, f"{name}, most sensitive", score(detector, tried[0], held_out)))
    return rows
