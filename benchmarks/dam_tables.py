"""The dam paper's Tables 1-3, on simulated scenes only, and the speed of its Algorithm 1.

We have no real dam images with masks. Cluttered scenes stand in for the paper's real set: a camera bias of up
to 2 K, a 1 K gradient and 0.25 K of texture, on a wall whose constants are up to 10% off. Both test sets have
local, global and sound scenes, and none of their seeds is learned from. Scores are means over images; the
area error is over those with hollowing. Times are medians for a local frame, with the wall already solved.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from skimage.filters import threshold_otsu
from skimage.morphology import closing, opening

from benchmarks.measure import Row, best_of, timed
from thermojax.dam import Detector, algorithm1, scenario, scores, simulate_scene
from thermojax.dam.scenes import CLEAN, FIELD
from thermojax.errors import ComputationError
from thermojax.imaging import Thermogram, thresholds

TIMES = ("13:00", "15:00")
BASELINES = {
    "mean": thresholds.mean,
    "bimodal": thresholds.bimodal,
    "maximum entropy": thresholds.maximum_entropy,
    "Otsu": thresholds.otsu,
}


class Picture(NamedTuple):
    thermogram: Thermogram
    when: str
    mask: np.ndarray
    kind: str
    pixel_size: float


Method = Callable[[Picture], np.ndarray]


def pictures(seed: int, counts: tuple[int, int, int], quick: bool, **recipe: Any) -> list[Picture]:
    """So many local, global and sound scenes, in frames from 1.9 to 3.2 m wide."""
    shrink = 4 if quick else 1
    recipe |= {"shape": (512 // shrink, 640 // shrink), "pixel_size": (0.003 * shrink, 0.005 * shrink)}
    made = []
    for index, kind in enumerate(np.repeat(["local", "global", "sound"], counts).tolist()):
        when = TIMES[0 if quick else index % len(TIMES)]
        scene = simulate_scene(None, when, (seed, index), kind=kind, **recipe)
        made.append(Picture(scene.thermogram, when, scene.mask, kind, scene.pixel_size))
    return made


def above(threshold: Callable[[np.ndarray], float], picture: Picture) -> np.ndarray:
    temperature = picture.thermogram.temperature
    try:
        return temperature > threshold(temperature)
    except ComputationError:  # one peak: nothing stands out
        return np.zeros(temperature.shape, bool)


def paper(tuning: algorithm1.Tuning) -> Method:
    priors = dict(zip(TIMES, algorithm1.priors_at(None, TIMES, tuning), strict=True))
    return lambda picture: algorithm1.segment(picture.thermogram, priors[picture.when]).mask


def figures(method: Method, tests: list[Picture]) -> dict[str, float]:
    masks, seconds = zip(*(timed(partial(method, picture)) for picture in tests), strict=True)

    def percent(score: Callable[..., float], *kinds: str) -> float:
        pairs = zip(masks, tests, strict=True)
        return 100 * float(np.mean([score(mask, test.mask) for mask, test in pairs if test.kind in kinds]))

    kinds = "local", "global", "sound"
    return {
        "pa_pct": percent(scores.pixel_accuracy, *kinds),
        "iou_pct": percent(scores.iou, *kinds),
        "miou_pct": percent(scores.mean_iou, *kinds),
        "area_error_pct": percent(scores.area_error, "local", "global"),
        **{f"{kind}_iou_pct": percent(scores.iou, kind) for kind in kinds},
        "time_ms": 1e3 * float(np.median(np.compress([test.kind == "local" for test in tests], seconds))),
    }


def speed(picture: Picture, tuning: algorithm1.Tuning) -> list[Row]:
    """The peer starts from 8-bit grey, and takes the faster of a whole and a separated square."""
    frame, prior = picture.thermogram, algorithm1.prior_at(None, picture.when, tuning)
    if algorithm1.segment(frame, prior).verdict != "local":
        raise ComputationError("the timed frame must go through every step")
    grey = np.uint8(255 * (frame.temperature - frame.temperature.min()) / np.ptp(frame.temperature))
    squares = np.ones((3, 3), bool), ((np.ones((3, 1), bool), 1), (np.ones((1, 3), bool), 1))

    def peer(square: Any) -> np.ndarray:
        return closing(opening(grey > threshold_otsu(grey), square), square)

    seconds = {
        "Algorithm 1": best_of(partial(algorithm1.segment, frame, prior), 20),
        "scikit-image": min(best_of(partial(peer, square), 10) for square in squares),
    }
    task = "Otsu, opening, closing on {1} x {0}".format(*frame.shape)
    return [Row(task, tool, {"time_ms": 1e3 * value}) for tool, value in seconds.items()]


def run(quick: bool) -> list[Row]:
    clean, cluttered = {"clutter": CLEAN}, {"clutter": FIELD, "mismatch": (0, 0.1)}
    synthetic = pictures(1, (1, 1, 1) if quick else (10, 5, 5), quick, **clean)
    few = pictures(2, (1, 1, 1) if quick else (4, 2, 4), quick, **cluttered)
    counts = (1, 1, 1) if quick else (24, 4, 4)
    tables = {
        "Table 1: clean, simulated": pictures(203, counts, quick, **clean),
        "Tables 2-3: cluttered, simulated": pictures(204, counts, quick, **cluttered),
    }
    labelled = [[picture[:3] for picture in group] for group in (synthetic, few)]
    joint, seconds = timed(partial(algorithm1.learn, *labelled))
    detector = Detector(scenario("B"))
    methods: dict[str, Method] = {name: partial(above, threshold) for name, threshold in BASELINES.items()}
    methods |= {
        "Algorithm 1, untrained": paper(algorithm1.Tuning()),
        "Algorithm 1, synthetic only": paper(algorithm1.learn(labelled[0])),
        "Algorithm 1, joint": paper(joint),
    }
    if not quick:
        methods["default detector"] = lambda test: detector(test.thermogram, test.when, test.pixel_size).mask
    rows = [
        Row(task, name, figures(method, tests))
        for task, tests in tables.items()
        for name, method in methods.items()
    ]
    learned = {"threshold_share": joint.threshold, "bias_share": joint.bias, "warm_s": seconds}
    rows.append(Row(f"learning from {len(synthetic)} + {len(few)} pictures", "Algorithm 1", learned))
    return rows + speed(synthetic[0], algorithm1.Tuning())
