"""Voltage-induced heating in unseen simulated scenes: our diagnosis beside the paper's, as published."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measure import Row, timed
from tests.substation.rectangles import rectangles
from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.model import FALSE_ALARMS, METHODS, NOT_JUDGED, NormalModel, gather, learn_normal
from thermojax.substation.scenes import simulate_scene
from thermojax.substation.sheds import CANDIDATE_CONFIDENCE

FIRST_SEED = 900_000  # apart from the detector's scenes, and from those the diagnosis was designed on
Source = Callable[[int, bool], tuple[np.ndarray, Labels, bool]]  # also whether a defect is in view


def labelled(seed: int, defect: bool) -> tuple[np.ndarray, Labels, bool]:
    scene = simulate_scene(seed, defect=defect)
    return scene.temperature, scene.labels, bool(scene.fault and scene.fault.in_view)


def plain(seed: int, defect: bool) -> tuple[np.ndarray, Labels, bool]:
    temperature, labels = rectangles(seed, ("phase", "band", "band")[seed % 3] if defect else None)
    return temperature, labels, defect


def detected() -> Source:
    from thermojax.substation.detection import Detector

    detector = Detector.load()

    def source(seed: int, defect: bool) -> tuple[np.ndarray, Labels, bool]:
        temperature, _, in_view = labelled(seed, defect)
        return temperature, detector.detect(temperature, CANDIDATE_CONFIDENCE), in_view

    return source


def compare(
    task: str,
    source: Source,
    lessons: tuple[int, ...],
    normals: int,
    defects: int,
    rate: float = FALSE_ALARMS,
) -> list[Row]:
    """Learn from each number of images in `lessons`, and test on the same others."""
    first = max(lessons)
    faulty, in_view = np.arange(normals + defects) >= normals, []
    evidence: dict[str, list] = {method: [] for method in METHODS}
    seconds = dict.fromkeys(METHODS, 0.0)
    for number, defect in enumerate([False] * first + faulty.tolist()):
        temperature, labels, seen = source(FIRST_SEED + number, defect)
        in_view.append(seen)
        for method in METHODS:
            one, took = timed(lambda t=temperature, b=labels, m=method: gather(t, b, m))  # type: ignore[misc]
            evidence[method].append(one)
            seconds[method] += took / (first + len(faulty))
    rows = []
    for count in lessons:
        for method, images in evidence.items():
            if not count and method == "paper":
                continue
            fit = partial(learn_normal, images[:count], false_alarms=rate) if count else NormalModel.assumed
            model, learning = timed(fit)
            found, took = timed(lambda m=model, rest=images[first:]: [*map(m.classify, rest)])  # type: ignore[misc]
            alarms = np.array([one.defect for one in found])
            scores = np.array([one.score or 0 for one in found])
            figures = {
                "recall": alarms[faulty].mean(),
                "recall_in_view": alarms[in_view[first:]].mean(),
                "false_alarms": alarms[~faulty].mean(),
                # The paper's threshold is not tuned, so each method also gets the best one in hindsight.
                "recall_at_0.5%": np.mean(scores[faulty] > np.quantile(scores[~faulty], 0.995)),
                "not_judged": np.mean([one.verdict == NOT_JUDGED for one in found]),
                "learn_s": learning,
                "image_ms": 1e3 * (seconds[method] + took / len(found)),
            }
            tool = "thermojax" if method == "default" else "the paper's method"
            rows.append(Row(f"{task}, {count:,} learnt", tool, {k: float(v) for k, v in figures.items()}))
    return rows


def run(quick: bool) -> list[Row]:
    if quick:
        return compare("labelled scenes", labelled, (20,), 10, 10)
    return [
        *compare("labelled scenes", labelled, (0, 20, 100, 300, 1000), 2000, 600),
        *compare("rectangles", plain, (0, 300), 1000, 300),
        *compare("detected parts", detected(), (0, 500), 2000, 600, 0.005),
    ]
