"""The default detector of hollowing, on simulated scenes. None of these seeds was used to tune it."""

import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure
from skimage.filters import threshold_otsu

from benchmarks.measure import Row, in_fresh_process, peak_memory_mb, timed
from thermojax import dam
from thermojax.dam.scenes import CLEAN, FIELD, WEATHERED
from thermojax.imaging.camera import Camera

CHART = Path(__file__).with_name("results") / "dam-detection.png"
TIME = "15:00"
SEED = 9000
SMALL: dict[str, Any] = {"shape": (128, 160), "pixel_size": 0.02}
DEPTHS, WIDTHS, HOURS = (0.05, 0.10, 0.15, 0.20, 0.25, 0.30), (0.2, 0.4, 0.8, 1.4), ("15:00", "18:00")


def run(quick: bool) -> list[Row]:
    detector = dam.Detector()
    rows = [
        Row(
            "solve the wall at one time", "thermojax", {"cold_s": timed(lambda: detector.signatures(TIME))[1]}
        )
    ]
    rows += outlines(detector, 2 if quick else 16) + sound(detector, 2 if quick else 12)
    if quick:
        return rows
    figures = in_fresh_process(__name__, "batch", 1000)
    return [*rows, *depths(detector), *chart(detector), Row("1,000 files, 320x256", "thermojax", figures)]


def outlines(detector: dam.Detector, count: int) -> list[Row]:
    """640x512 frames with one void, 0.4-1.5 m wide and 3-10 cm deep."""
    scenes = [dam.simulate_scene(None, TIME, (SEED, 0, n)) for n in range(count)]
    tools = {
        "thermojax": lambda frame: detector(frame, TIME, 0.01).mask,
        "Otsu": lambda frame: frame.temperature > threshold_otsu(frame.temperature),
    }
    scores = {"pa": dam.pixel_accuracy, "iou": dam.iou, "miou": dam.mean_iou, "area_error": dam.area_error}
    rows = []
    for name, camera in (("clean", CLEAN), ("field", FIELD), ("weathered", WEATHERED)):
        for tool, find in tools.items():
            found = [(*timed(partial(find, scene.observe(0, camera))), scene.mask) for scene in scenes]
            figures = {
                f"{key}_percent": 100 * float(np.mean([score(mask, truth) for mask, _, truth in found]))
                for key, score in scores.items()
            }
            rows.append(
                Row(f"{name} scenes", tool, figures | {"warm_s": float(np.median([f[1] for f in found]))})
            )
    return rows


def sound(detector: dam.Detector, walls: int) -> list[Row]:
    """Each of the wall's constants is 10% off, and the texture is 1 to 30 cm across."""
    verdicts = []
    for n in range(walls):
        scene = dam.simulate_scene(None, TIME, (SEED, 1, n), kind="sound", mismatch=0.1, **SMALL)
        for view, size in enumerate(np.geomspace(0.01, 0.3, 40)):
            frame = scene.observe(view, FIELD.replace(texture_size=size))
            verdicts.append(detector(frame, TIME, scene.pixel_size).verdict)
    figures = {
        "flagged_percent": 100 * np.isin(verdicts, ["local", "global"]).mean(),
        "inconclusive_percent": 100 * np.isin(verdicts, ["inconclusive"]).mean(),
    }
    return [Row(f"{len(verdicts)} sound frames", "thermojax", figures)]


def depths(detector: dam.Detector, seed: int = SEED + 1, count: int = 100) -> list[Row]:
    """Voids 3-10 cm deep, with the wall's constants up to 10% off. Gaps are even in their logarithm."""
    rng, found = np.random.default_rng(seed), []
    for n, gap in enumerate(np.exp(rng.uniform(np.log(0.002), np.log(0.1), count))):
        scene = dam.simulate_scene(
            None, TIME, (seed, 2, n), clutter=FIELD, gap=gap, mismatch=(0, 0.1), **SMALL
        )
        regions, true = detector(scene.thermogram, TIME, scene.pixel_size).regions, scene.voids[0].depth
        depth, (low, high) = (
            (regions[0].depth_m, regions[0].depth_interval_m) if regions else (np.inf, (0, 0))
        )
        found.append((gap, abs(depth / true - 1), low <= true <= high))
    gaps, errors, covered = np.array(found).T
    return [
        Row(
            "depth of open cavities",
            "thermojax",
            {"median_error_percent": 100 * np.median(errors[gaps > 0.02])},
        ),
        Row("90% intervals, gaps of 2-100 mm", "thermojax", {"covered_percent": 100 * covered.mean()}),
    ]


def chart(detector: dam.Detector, views: int = 6) -> list[Row]:
    """The share of cluttered frames in which a round open cavity is found."""
    figure, rows = Figure(figsize=(8, 6.5), dpi=110, layout="constrained"), []
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for name, pair, judge in zip("AB", panels, (dam.Detector(dam.scenario("A")), detector), strict=True):
        chance = np.zeros((len(HOURS), len(DEPTHS), len(WIDTHS)))
        for i, j in np.ndindex(chance.shape[1:]):
            void: dict[str, Any] = {"outline": "disc", "depth": DEPTHS[i], "width": WIDTHS[j], "gap": 0.05}
            scene = dam.simulate_scene(judge.case, HOURS, (SEED, 3, i, j), **void, **SMALL)
            for hour, view in np.ndindex(len(HOURS), views):
                mask = judge(scene.observe(view, FIELD, hour), HOURS[hour], scene.pixel_size).mask
                chance[hour, i, j] += (dam.iou(mask, scene.mask) > 0.25) / views
        for hour, axes, shares in zip(HOURS, pair, chance, strict=True):
            axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            for (i, j), share in np.ndenumerate(shares):
                axes.text(
                    j, i, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.6 else "black"
                )
            axes.set_xticks(range(len(WIDTHS)), map(str, WIDTHS))
            axes.set_yticks(range(len(DEPTHS)), [f"{100 * depth:.0f}" for depth in DEPTHS])
            axes.set_title(f"Scenario {name}, {hour}")
            deepest = {
                f"{width}_wide_m": max(
                    (d for d, s in zip(DEPTHS, column, strict=True) if s > 0.8), default=0.0
                )
                for width, column in zip(WIDTHS, shares.T, strict=True)
            }
            rows.append(Row(f"deepest void found, scenario {name}, {hour}", "thermojax", deepest))
    figure.suptitle(f"Probability of detection (simulated, {views} cluttered frames a cell)")
    figure.supxlabel("Width (m)")
    figure.supylabel("Depth (cm)")
    CHART.parent.mkdir(exist_ok=True)
    figure.savefig(CHART)
    return rows


def batch(count: int) -> dict[str, float]:
    """Memory and compilations after 100 files and after all. One file in 25 has a void."""
    compiled: list[logging.LogRecord] = []
    logging.getLogger("jax._src.dispatch").addFilter(lambda record: bool(compiled.append(record)))
    logging.getLogger("jax._src.interpreters.pxla").disabled = True
    marks: list[tuple[float, int]] = []

    def mark(doing: str, share: float | None) -> None:
        if share is not None and share >= 0.1 and not marks:
            marks.append((peak_memory_mb(), len(compiled)))

    rows, columns = np.ogrid[:256, :320]
    void = 6 / (1 + np.exp((np.hypot(rows - 120, columns - 150) - 40) / 3.5))
    camera = Camera(noise=0.05, gradient=1, texture=0.25)
    jax.config.update("jax_log_compiles", True)
    with tempfile.TemporaryDirectory() as folder:
        for n in range(count):
            np.save(Path(folder) / f"{n}.npy", camera.observe(36.5 + void * (n % 25 == 0), n))
        out = Path(folder) / "out"
        _, seconds = timed(lambda: dam.detect_files(folder, out, time=TIME, pixel_size=0.01, progress=mark))
    return {
        "cold_s": seconds,
        "after_100_mb": marks[0][0],
        "after_all_mb": peak_memory_mb(),
        "compilations_of_the_table": sum(
            "XLA compilation of jit(_discs)" in r.getMessage() for r in compiled
        ),
        "compilations_after_100": len(compiled) - marks[0][1],
    }
