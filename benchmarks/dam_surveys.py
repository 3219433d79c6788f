"""`dam detect` with no case, on real frames and on simulated sites, beside a threshold on local contrast."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from benchmarks.measure import Row, real_data, timed
from thermojax import dam, imaging
from thermojax.dam.scenes import SITE, THIN
from thermojax.imaging import Thermogram

SEED = 9100
PIXEL = 0.015  # m, of the facade
LAB_PATCHES = (269, 337), (190, 365)  # row and column, read from the pictures


def local_contrast(frame: Thermogram, sign: int) -> np.ndarray:
    """What stands 0.3 K out of the median of 200 pixels around it, as users do in a raster calculator."""
    smooth = ndimage.gaussian_filter(frame.temperature, 2)
    background = np.kron(ndimage.median_filter(smooth[::8, ::8], 25), np.ones((8, 8)))
    excess = smooth - ndimage.uniform_filter(background, 9)[: frame.shape[0], : frame.shape[1]]
    return ndimage.binary_opening(sign * excess > 0.3 if sign else abs(excess) > 0.3, iterations=3)


def detected(frame: Thermogram, sign: int) -> np.ndarray:
    return dam.detect(frame.temperature, expect=(None, "warm", "cool")[sign]).mask


TOOLS: dict[str, Callable[[Thermogram, int], np.ndarray]] = {
    "thermojax": detected,
    "local contrast": local_contrast,
}


def run(quick: bool) -> list[Row]:
    rows = sites(1 if quick else 40)
    if folder := real_data("facade", "lab-wall"):
        facade = [imaging.read(file) for file in sorted((folder / "facade").iterdir())]
        lab = [
            imaging.read(file, range=(20, 30), bar_palette="grey")
            for file in sorted((folder / "lab-wall").iterdir())
        ]
        rows += [*sound(facade), *added(facade, 84), *specimen(lab[-3:])]
    return rows


def _scores(mask: np.ndarray, scene: dam.Scene) -> Iterator[float]:
    """Each void's IoU with the part of the mask that overlaps it most."""
    labels = ndimage.label(mask)[0]
    for void in scene.voids:
        touched = np.bincount(labels[void.mask], minlength=2)
        yield dam.iou(labels == 1 + touched[1:].argmax(), void.mask)


def _rows(task: str, scenes: list[tuple[dam.Scene, int]]) -> list[Row]:
    rows = []
    for tool, find in TOOLS.items():
        masks = [(find(scene.thermogram, sign), scene) for scene, sign in scenes]
        scores = np.array([score for mask, scene in masks for score in _scores(mask, scene)])
        false = np.mean([(mask & ~ndimage.maximum_filter(scene.mask, 21)).mean() for mask, scene in masks])
        figures = {
            "voids": len(scores),
            "found_percent": 100 * np.mean(scores >= 0.7),
            "marked_percent": 100 * false,
        }
        rows.append(Row(task, tool, figures | {"median_iou": float(np.median(scores))}))
    return rows


def added(frames: list[Thermogram], count: int) -> list[Row]:
    """Delaminations of 0.5-1.5 K, 20-150 pixels wide, solved in 3-D."""
    scenes = []
    for n in range(count):
        sign = 1 if n % 2 else -1
        options = {
            "width": (20 * PIXEL, 150 * PIXEL),
            "contrast": tuple(sorted((0.5 * sign, 1.5 * sign))),
            "voids": 1,
        }
        scenes.append(
            (dam.add_void(frames[n % len(frames)], PIXEL, None, "15:00", (SEED, n), THIN, **options), sign)
        )
    clear = [
        (scene, sign) for n, (scene, sign) in enumerate(scenes) if _is_clear(scene, frames[n % len(frames)])
    ]
    return [*_rows("Simulated voids on the real facade", scenes), *_rows("Those that touch no object", clear)]


def _is_clear(scene: dam.Scene, frame: Thermogram) -> bool:
    """Whether no edge of 0.1 K a pixel is within 8 pixels of a void."""
    slope = ndimage.gaussian_gradient_magnitude(frame.temperature, 2)
    return bool(slope[ndimage.binary_dilation(scene.mask, iterations=8)].max() < 0.1)


def sites(count: int) -> list[Row]:
    options = {"clutter": SITE, "width": (0.3, 1.5), "shape": (384, 480)}
    scenes = [(dam.simulate_scene(None, "15:00", (SEED, 1, n), THIN, **options), 1) for n in range(count)]
    return _rows("Simulated sites with delaminations", scenes)


def sound(frames: list[Thermogram]) -> list[Row]:
    rows = []
    for tool, find in TOOLS.items():
        marked, seconds = np.array(
            [timed(lambda f=frame, find=find: find(f, 0).mean()) for frame in frames]
        ).T
        figures = {"marked_percent": 100 * marked.mean(), "worst_percent": 100 * marked.max()}
        rows.append(Row("The real facade, sound", tool, figures | {"warm_s": float(np.median(seconds))}))
    return rows


def specimen(frames: list[Thermogram]) -> list[Row]:
    """A patch is found if an outline of under 6,000 pixels holds its middle; the specimen has 40,000."""
    rows = []
    for tool, find in TOOLS.items():
        labels = [ndimage.label(find(frame, 1))[0] for frame in frames]
        found = [own[at] > 0 and (own == own[at]).sum() < 6000 for own in labels for at in LAB_PATCHES]
        marked = np.mean([own > 0 for own in labels])
        figures = {"voids": len(found), "found_percent": 100 * np.mean(found), "marked_percent": 100 * marked}
        rows.append(Row("The real lab wall", tool, figures))
    return rows
