"""The verdict on one frame."""

import math
import threading
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from thermojax.cases.case import Case
from thermojax.dam.detection import depth, outlines
from thermojax.dam.detection.footprint import Footprint
from thermojax.dam.detection.grid import Grid
from thermojax.dam.detection.search import MOST_PATCHES, Found, search
from thermojax.dam.detection.signatures import OPEN, RADII, Signatures, at_radius, signatures
from thermojax.dam.walls import When, at_time, sound_wall
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.thermogram import Thermogram

Verdict = Literal["sound", "local", "global", "inconclusive"]

CAMERA_ERROR = 2.0  # K
SOUND_WIDTH = 0.5  # m: the void that a sound verdict speaks of
_LEAST_REACH = 0.05  # m: a survey that sees less deep has shown nothing
_DRIFT = 1.0  # K between two frames from one camera, of one wall in one light
_MARGIN = 1.25  # on the threshold, for clutter that happens to lie against a void, and the wall's constants
_PIXEL_SIZES = 1e-4, 0.5  # m
_FEWEST_PIXELS = 16
_EDGE = 0.06  # m: a typical edge's width, which larger pixels cannot tell from the camera's blur
_CELL, _MOST_CELLS = 0.02, 400  # m, and along the frame's side
_TIME_STEP = 300.0  # s: frames closer in time than this share their signatures


@dataclass(frozen=True)
class Region:
    """One void. `depth_m` assumes an open cavity, and the 90% interval covers gaps down to 2 mm.

    `box` is the left, top, width and height in pixels.
    """

    area_m2: float
    contrast_k: float
    depth_m: float
    depth_interval_m: tuple[float, float]
    box: tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Detection:
    """`mask[row, column]` is true over voids, and `regions` come largest first.

    `sound_to_depth_m` is how deep an open cavity 0.5 m wide would have shown, and `global_to_depth_m` one
    under the whole frame; None means not at all. `excess_k` is the background less the sound wall's
    predicted temperature, or less the reference's, and `tolerance_k` is how much of that error explains.
    """

    verdict: Verdict
    mask: np.ndarray = field(repr=False)
    regions: tuple[Region, ...]
    area_m2: float
    reason: str
    sound_to_depth_m: float | None
    global_to_depth_m: float | None
    threshold_k: float
    excess_k: float
    tolerance_k: float
    notes: tuple[str, ...] = ()

    def results(self) -> dict[str, Any]:
        """An entry of `images` in results.json."""
        figures = {name: value for name, value in vars(self).items() if name != "mask"}
        return figures | {"regions": [vars(region) for region in self.regions], "notes": list(self.notes)}


class Detector:
    """Judges frames of one sound wall. Voids are solved once for each time, and may be shared by threads.

    `reference` is a frame of sound wall from the same camera at the same hour, and `camera_error` the most
    that the camera's level is off, in K.
    """

    def __init__(
        self,
        case: Case | PathLike | None = None,
        *,
        reference: Thermogram | np.ndarray | None = None,
        camera_error: float = CAMERA_ERROR,
    ) -> None:
        if not 0 <= camera_error < math.inf:
            raise InputError(f"camera_error must be 0 K or more, not {camera_error}")
        self.case, self.camera_error = sound_wall(case), camera_error
        self.reference = None
        if reference is not None:
            frame = _measured(reference)
            self.reference = float(np.median(frame.temperature[frame.valid]))
        self._lock = threading.Lock()
        self._tables: dict[tuple[Any, ...], Signatures] = {}

    def __call__(
        self, image: Thermogram | np.ndarray, time: When | None = None, pixel_size: float | None = None
    ) -> Detection:
        """`time` and `pixel_size`, in m on the wall, default to the thermogram's own."""
        frame = _measured(image)
        pixel_size = frame.pixel_size if pixel_size is None else pixel_size
        if pixel_size is None:
            raise InputError(f"{frame.name}: its pixel size is not known; give --pixel-size in m")
        check_pixel_size(pixel_size)
        if time is None and frame.time is None:
            raise InputError(f"{frame.name}: its time is not known; give --time, such as 15:00")
        table = self.signatures(frame.time if time is None else time)
        pixels = Grid(np.where(frame.valid, table.sign * frame.temperature, 0), frame.valid, pixel_size)
        factor = max(round(_CELL / pixel_size), math.ceil(max(frame.shape) / _MOST_CELLS))
        grid = pixels.coarser(min(factor, min(frame.shape) // 8))
        if np.count_nonzero(grid.valid) < _FEWEST_PIXELS:
            raise InputError(f"{frame.name}: too few of its pixels are measurements")
        return self._judge(search(grid, table, pixel_size), grid, pixels, table)

    def signatures(self, time: When) -> Signatures:
        """How voids look on this wall at a time."""
        with self._lock:
            slab, seconds = at_time(self.case, time)
            # A run through weather may start on another day, which the seconds alone do not tell.
            key = round(seconds / _TIME_STEP), getattr(time, "date", str)()
            if key not in self._tables:
                if len(self._tables) >= 32:
                    del self._tables[next(iter(self._tables))]
                rounded = float(np.clip(key[0] * _TIME_STEP, 1, slab.duration))
                self._tables[key] = signatures(slab, rounded)
            return self._tables[key]

    def _judge(self, found: Found, grid: Grid, pixels: Grid, table: Signatures) -> Detection:
        expected, tolerance = table.sound, self.camera_error + table.model_error
        if self.reference is not None:
            expected, tolerance = self.reference, max(_DRIFT, 2 * found.clutter)
        excess = found.level - table.sign * expected
        strong = [patch for patch in found.patches if patch.contrast >= found.threshold]
        voids = [patch for patch in strong if pixels.cell > _EDGE or not _is_stain(patch, table)]
        mask, regions = _regions(voids, pixels, table)
        reach = table.visible_to(SOUND_WIDTH, _MARGIN * found.threshold)
        warmer, cooler = ("warmer", "cooler")[:: table.sign]
        basis = "predicted" if self.reference is None else "the reference"
        hollow = table.sign * table.peak[OPEN, :, -1]

        verdict: Verdict
        # Where the lesser part is too cool for sound wall by day, it is the oddity, and the rest is no void.
        inverted = (
            mask.mean() > 0.5 and excess < -tolerance and excess + abs(regions[0].contrast_k) < tolerance
        )
        if regions and not inverted and hollow.max() >= found.threshold:
            verdict, reason = "local", f"{len(regions)} of its patches stand out as voids do at this hour."
            if len(regions) == 1:
                reason = "A patch stands out as a void does at this hour."
        elif excess > tolerance and hollow.max() >= max(excess - tolerance, found.threshold):
            verdict, mask = "global", pixels.valid.copy()
            reason = (
                f"The whole frame is {excess:.1f} K {warmer} than {basis}; error explains {tolerance:.1f} K."
            )
            at, interval = depth.estimate(table, RADII[-1], excess, tolerance / excess / 2)
            regions = [_region(mask, pixels.cell, table.sign * excess, at, interval)]
        else:
            verdict, mask, regions = "inconclusive", np.zeros_like(mask), []
            if reach is None or reach < _LEAST_REACH:
                reason = (
                    f"At this hour a void {SOUND_WIDTH:g} m wide and {_LEAST_REACH * 100:g} cm deep would not "
                    f"stand out from this frame's clutter, which takes {found.threshold:.1f} K."
                )
            elif abs(excess) > tolerance:
                reason = (
                    f"The frame is {abs(excess):.1f} K {warmer if excess > 0 else cooler} than {basis}, which "
                    "neither error nor a void explains. Check the case, the time and the emissivity."
                )
            elif pixels.valid.mean() < 0.5:
                reason = "Most of the frame's pixels are not measurements."
            elif pixels.size.max() < SOUND_WIDTH or pixels.cell > SOUND_WIDTH / 2:
                reason = f"The frame is too small or too coarse to show a void {SOUND_WIDTH:g} m wide."
            else:
                verdict = "sound"
                reason = f"No open cavity {SOUND_WIDTH:g} m wide or more shows, down to {reach * 100:.0f} cm."

        notes = []
        if stains := len(strong) - len(voids):
            notes.append(f"Patches too sharp for a void, taken for marks on the surface: {stains}.")
        if found.rest[grid.valid].min() < -1.5 * found.threshold and verdict != "local":
            notes.append(f"A patch is {cooler} than its surroundings, as shade, damp or a wet void can be.")
        if len(found.patches) >= MOST_PATCHES:
            notes.append(f"The search stops at {MOST_PATCHES} patches; there may be fainter ones.")
        if verdict == "local" and excess > tolerance:
            notes.append(f"The background too is {excess:.1f} K {warmer} than {basis}, and may be hollow.")
        return Detection(
            verdict=verdict,
            mask=mask,
            regions=tuple(regions),
            area_m2=round(int(mask.sum()) * pixels.cell**2, 6),
            reason=reason,
            sound_to_depth_m=reach if verdict in ("sound", "local") else None,
            global_to_depth_m=table.visible_to(2 * RADII[-1], tolerance),
            threshold_k=round(found.threshold, 3),
            excess_k=round(table.sign * excess, 3),
            tolerance_k=round(tolerance, 3),
            notes=tuple(notes),
        )


def detect(
    image: Thermogram | np.ndarray,
    case: Case | PathLike | None = None,
    time: When | None = None,
    pixel_size: float | None = None,
    *,
    reference: Thermogram | np.ndarray | None = None,
    camera_error: float = CAMERA_ERROR,
) -> Detection:
    """Find the voids in one frame of °C. For many frames, keep a `Detector`, which solves the wall once."""
    return Detector(case, reference=reference, camera_error=camera_error)(image, time, pixel_size)


def check_pixel_size(pixel_size: float) -> None:
    low, high = _PIXEL_SIZES
    if not low <= pixel_size <= high:
        raise InputError(f"pixel size must be in m on the wall, from {low:g} to {high:g}, not {pixel_size:g}")


def _measured(image: Thermogram | np.ndarray) -> Thermogram:
    frame = image if isinstance(image, Thermogram) else Thermogram(image)
    if min(frame.shape) < _FEWEST_PIXELS:
        raise InputError(f"{frame.name}: detection needs at least {_FEWEST_PIXELS} pixels each way")
    if not frame.valid.any():
        raise InputError(f"{frame.name}: none of its pixels is a measurement")
    return frame


def _is_stain(patch: Footprint, table: Signatures) -> bool:
    """Whether its edge is sharper than that of any void so faint, however thin the gap."""
    deepest = patch.depth * math.exp(min(patch.depth_error, 0.5))
    if deepest < table.depths[0] and patch.radius < 1.5 * RADII[0]:
        return True
    peaks = np.abs(at_radius(table.peak[OPEN if deepest < 0.6 * table.depths[0] else 0], patch.radius))
    return bool(deepest < 0.03 and patch.contrast < 0.6 * np.interp(deepest, table.depths, peaks))


def _regions(voids: list[Footprint], pixels: Grid, table: Signatures) -> tuple[np.ndarray, list[Region]]:
    labels, areas = np.zeros(pixels.values.shape, np.uint8), {}
    for label, void in enumerate(voids, 1):
        inside = (outlines.covered(void.rings, pixels) >= 0.5) & pixels.valid
        own = inside & (labels == 0)
        if (area := np.count_nonzero(own)) < 4:  # a faulty pixel or a glint
            continue
        # A scrap that overlaps a much larger void is a corner that the larger one's outline has cut.
        if (other := labels[inside].max()) and area < areas[other] / 10:
            labels[own] = other
        else:
            labels[own], areas[label] = label, area
    regions = []
    for label in areas:
        void = voids[label - 1]
        edge_error = math.hypot(void.depth_error, 0.25 * (pixels.cell / _EDGE) ** 2)
        found = depth.estimate(table, void.radius, void.contrast, void.contrast_error, void.depth, edge_error)
        regions.append(_region(labels == label, pixels.cell, table.sign * void.contrast, *found))
    return labels > 0, sorted(regions, key=lambda region: -region.area_m2)


def _region(
    mask: np.ndarray, pixel_size: float, contrast: float, at: float, interval: tuple[float, float]
) -> Region:
    rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
    return Region(
        area_m2=round(int(mask.sum()) * pixel_size**2, 6),
        contrast_k=round(contrast, 3),
        depth_m=round(at, 4),
        depth_interval_m=(round(interval[0], 4), round(interval[1], 4)),
        box=(columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1),
    )
