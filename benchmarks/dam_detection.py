"""The default detector of hollowing beside Otsu, on simulated scenes from seeds that it was not tuned on."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from skimage.filters import threshold_otsu

from benchmarks.measure import Row, first_call, in_fresh_process, memory, peak_memory_mb, timed
from thermojax import dam
from thermojax.dam.scenes import CLEAN, FIELD, SITE, WEATHERED
from thermojax.imaging.camera import Camera

TIME = "15:00"
SEED = 9000
SMALL: dict[str, Any] = {"shape": (128, 160), "pixel_size": 0.02}
DEPTHS, WIDTHS, HOURS = (0.05, 0.10, 0.15, 0.20, 0.25, 0.30), (0.2, 0.4, 0.8, 1.4), ("15:00", "18:00")


def run(quick: bool) -> list[Row]:
    rows = (
        [] if quick else [Row("1,000 files, 320x256", "thermojax", in_fresh_process(__name__, "batch", 1000))]
    )
    detector = dam.Detector(dam.sound_wall())
    rows.append(
        Row("solve the wall at one time", "thermojax", first_call(lambda: detector.signatures(TIME))[1])
    )
    if quick:
        return rows + outlines(detector, 1, **SMALL)
    return [
        *rows,
        *outlines(detector, 16),
        *sound(detector, 12),
        sites(detector, 60),
        *depths(detector),
        *chances(detector),
    ]


def outlines(detector: dam.Detector, count: int, **options: Any) -> list[Row]:
    """Frames, by default of 640x512, with one void 0.4-1.5 m wide and 3-10 cm deep."""
    scenes = [dam.simulate_scene(None, TIME, (SEED, 0, n), **options) for n in range(count)]
    tools = {
        "thermojax": lambda frame: detector(frame, TIME, scenes[0].pixel_size).mask,
        "Otsu": lambda frame: frame.temperature > threshold_otsu(frame.temperature),
    }
    scores = {"pa": dam.pixel_accuracy, "iou": dam.iou, "miou": dam.mean_iou, "area_error": dam.area_error}
    rows = []
    for name, camera in (("clean", CLEAN), ("cluttered", FIELD), ("weathered", WEATHERED)):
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


def sites(detector: dam.Detector, count: int) -> Row:
    """Sound walls among windows, fittings, shadows, wet streaks, sky and water."""
    options: dict[str, Any] = {"kind": "sound", "clutter": SITE, "shape": (288, 360)}
    scenes = (dam.simulate_scene(None, TIME, (SEED, 4, n), **options) for n in range(count))
    verdicts = [detector(scene.thermogram, TIME, scene.pixel_size).verdict for scene in scenes]
    figures = {
        "sites": count,
        "sites_flagged": int(np.isin(verdicts, ["local", "global"]).sum()),
        "sites_sound": verdicts.count("sound"),
    }
    return Row("sound sites", "thermojax", figures)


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


def chances(detector: dam.Detector, views: int = 6) -> list[Row]:
    """The fraction of cluttered frames in which a round open cavity is found."""
    rows = []
    for name, finder in zip("AB", (dam.Detector(dam.scenario("A")), detector), strict=True):
        found = np.zeros((len(HOURS), len(DEPTHS), len(WIDTHS)))
        for i, j in np.ndindex(found.shape[1:]):
            void: dict[str, Any] = {"outline": "disc", "depth": DEPTHS[i], "width": WIDTHS[j], "gap": 0.05}
            scene = dam.simulate_scene(finder.case, HOURS, (SEED, 3, i, j), **void, **SMALL)
            for hour, view in np.ndindex(len(HOURS), views):
                mask = finder(scene.observe(view, FIELD, hour), HOURS[hour], scene.pixel_size).mask
                found[hour, i, j] += dam.iou(mask, scene.mask) > 0.25
        for hour, i in np.ndindex(found.shape[:2]):
            fractions = {
                f"{width} m wide": n / views for width, n in zip(WIDTHS, found[hour, i], strict=True)
            }
            rows.append(Row(f"Scenario {name}, {HOURS[hour]}", f"{100 * DEPTHS[i]:.0f} cm deep", fractions))
    return rows


def batch(count: int) -> dict[str, float]:
    """Memory and compilations after 100 files and after all. One file in 25 has a void."""
    compiled: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, fun_name="", **_: (
            compiled.append(fun_name) if "backend_compile" in event else None
        )
    )
    marks: list[tuple[float, int]] = []

    def mark(doing: str, fraction: float | None) -> None:
        if fraction is not None and fraction >= 0.1 and not marks:
            marks.append((peak_memory_mb(), len(compiled)))

    rows, columns = np.ogrid[:256, :320]
    void = 6 / (1 + np.exp((np.hypot(rows - 120, columns - 150) - 40) / 3.5))
    camera = Camera(noise=0.05, gradient=1, texture=0.25)
    with tempfile.TemporaryDirectory() as folder:
        for n in range(count):
            np.save(Path(folder) / f"{n}.npy", camera.observe(36.5 + void * (n % 25 == 0), n))
        out = Path(folder) / "out"
        detect = partial(
            dam.detect_files, folder, out, case=dam.sound_wall(), time=TIME, pixel_size=0.01, progress=mark
        )
        figures = first_call(detect)[1] | memory()
    return figures | {
        "after_100_mb": marks[0][0],
        "compilations_of_the_table": sum("discs" in name for name in compiled),
        "compilations_after_100": len(compiled) - marks[0][1],
    }
