"""Error and speed of depth maps, on series simulated in 3-D with voids that are not round."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage

from benchmarks.measure import Row, cold_and_warm
from thermojax.cases import Case
from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.volume import Void, solve_volume
from thermojax.dam import Sensor, map_depth, plan_survey, sound_wall
from thermojax.dam.simulate.contrast import OUTLINES, draw, place
from thermojax.dam.voids import WATER
from thermojax.imaging.camera import Camera

CAMERA = Camera(blur=1, noise=0.05, bias=2, gradient=1, texture=0.25, stains=2)
CELLS, CELL = 48, 0.04
FIRST_SEED = 1000  # the method's constants were chosen on seeds below 100


class Task(NamedTuple):
    name: str
    case: Case
    hours: np.ndarray
    wall_error: float = 0.0
    gaps: tuple[float, float] = 0.005, 0.05  # m
    filling: Material | AirGap = AirGap()


def valley() -> Case:
    """Three July days on a south face between hills."""
    face = {"weather": "pvlib:723170TYA.CSV", "tilt": 90, "azimuth": 180, "absorptance": 0.65}
    return Case.from_dict(
        {
            "start": "2023-07-09T00:00",
            "duration": 3 * 86400,
            "initial_temperature": "steady",
            "spin_up": 2 * 86400,
            "layers": [{"thickness": 1.0, "material": "concrete"}],
            "front": face | {"emissivity": 0.9, "horizon": [[90, 25], [180, 10], [270, 25]]},
            "back": {"temperature": 20},
        }
    )


def film(task: Task, seed: int, zoom: int = 2) -> tuple[list[np.ndarray], np.ndarray, float]:
    """Frames of one void 0.3-0.9 m wide and 3-15 cm deep, with its mask and its depth."""
    rng = np.random.default_rng(seed)
    depth, gap, width = np.exp(rng.uniform(*np.log([(0.03, 0.15), task.gaps, (0.3, 0.9)]).T))
    outline = draw(OUTLINES[seed % 3], width, rng)
    outline = place(outline, CELLS * CELL * (1 + 1j), [], rng)
    points = (np.arange(CELLS * zoom) + 0.5) * CELL / zoom
    mask = outline.contains(points, points)
    numbers = task.case.numbers()
    unsure = {"layers.0.conductivity", "layers.0.density", "front.h", "front.absorptance"} & numbers.keys()
    errors = {name: numbers[name] * (1 + task.wall_error * rng.uniform(-1, 1)) for name in sorted(unsure)}
    void = Void(mask.reshape(CELLS, zoom, CELLS, zoom).mean((1, 3)), depth, gap, task.filling)
    with jax.enable_x64(True):
        slab = task.case.with_numbers(errors).slab
        surfaces = np.asarray(solve_volume(slab, [void], CELL, 3600 * task.hours).surface)
    frames = [
        CAMERA.observe(
            ndimage.zoom(surface, zoom, order=2, mode="reflect", grid_mode=True), rng, CELL / zoom, seed
        )
        for surface in surfaces
    ]
    return frames, mask, depth


def accuracy(task: Task, seeds: range) -> Row:
    errors, covered, overlaps, extra = [], [], [], 0
    for seed in seeds:
        frames, mask, depth = film(task, seed)
        found = map_depth(frames, task.case, times=list(3600 * task.hours), pixel_size=CELL / 2)
        seen = np.isfinite(found.depth)
        extra += len(found.regions) - int((seen & mask).any())
        if (seen & mask).any():
            errors.append(abs(np.median(found.depth[seen & mask]) / depth - 1))
            covered.append(found.regions[0].interval[0] <= depth <= found.regions[0].interval[1])
            overlaps.append((seen & mask).sum() / (seen | mask).sum())
    figures = {
        "series": len(seeds),
        "found": len(errors),
        "false_regions": extra,
        "median_error_pct": 100 * np.median(errors),
        "worst_error_pct": 100 * np.max(errors),
        "interval_cover_pct": 100 * np.mean(covered),
        "iou_pct": 100 * np.mean(overlaps),
    }
    return Row(task.name, "map_depth", figures)


def run(quick: bool) -> list[Row]:
    wall, day = sound_wall(), np.arange(1.0, 12.5)
    tasks = [Task("scenario B, hourly for 11 h", wall, day)]
    if not quick:
        tasks += [
            Task("the same, constants up to 10% off", wall, day, 0.1),
            Task("gaps of 1-3 mm, 10% off", wall, day, 0.1, (0.001, 0.003)),
            Task("2-8 cm of water, 10% off", wall, day, 0.1, (0.02, 0.08), WATER),
            Task("weather, every 2 h for 22 h, 10% off", valley(), np.arange(6.0, 29, 2), 0.1),
        ]
    rows = [accuracy(task, range(FIRST_SEED, FIRST_SEED + (1 if quick else 16))) for task in tasks]
    if quick:
        return rows

    frames = [np.pad(frame, ((64, 64), (128, 128)), "reflect") for frame in film(tasks[0], FIRST_SEED, 8)[0]]
    mapping = partial(map_depth, frames, wall, times=list(3600 * day), pixel_size=CELL / 8)
    planning = partial(plan_survey, valley(), Sensor())
    for task, tool, call in [
        ("12 frames of 640x512", "map_depth", mapping),
        ("three days of weather", "plan_survey", planning),
    ]:
        jax.clear_caches()
        rows.append(Row(task, tool, cold_and_warm(call, 1)[1]))
    return rows
