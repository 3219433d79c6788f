"""Find voids in frames of a wall, and then explain them by its physics if that is known."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import ndimage

from thermojax.cases.case import Case
from thermojax.constants import HOUR
from thermojax.dam.model.frame import APART, Frame
from thermojax.dam.model.patches import CLEAR, Patch
from thermojax.dam.model.segmentation import (
    FAINTEST,
    CellGrid,
    covered,
    find_patches,
)
from thermojax.dam.model.signatures import (
    Signatures,
    SignatureSeries,
)
from thermojax.dam.model.surface import Surface, survey
from thermojax.dam.model.verdicts import (
    DetectedVoid,
    Detection,
    SoundLevel,
    Verdict,
    classify,
    estimate_depth,
    is_stain,
    region_of,
    regions_of,
)
from thermojax.dam.walls import When, at_time, check_pixel_size, parse_time, sound_wall
from thermojax.errors import InputError, naming
from thermojax.files.atomic import PathLike
from thermojax.imaging.masks import as_region, region_mask
from thermojax.imaging.rasters import LARGEST_FRAME, Raster, Window
from thermojax.imaging.thermogram import Thermogram

CAMERA_ERROR = 2.0  # K
_DRIFT = 1.0  # K between two frames from one camera, of one wall in one light
_OUTLIER = 4.0  # K past what error and voids explain, from where a pixel is taken for sky, water or steel
_FEWEST_PIXELS = 16
_CELL, _MOST_CELLS = 0.02, 400  # m, and along the frame's side
_TIME_STEP = 300.0  # s: frames closer in time than this share their signatures
_STEPS = round(HOUR / _TIME_STEP)  # time steps that share one solve
_MOST_CACHED = 48
_WINDOW, _MOST_PIXELS = 1536, 10**9
_BUSY = 0.02  # of a frame in sharp detail, past which it holds more than plain wall
_NARROW = 17  # pixels: the widest gap in the wall that is only a line on it
_STAND_OUT = "Patches that stand out from the wall around them as voids do: {}."
_CUT = (
    "Listed patches that lack a whole outline: {}. Each may be a void that sky, water, an object or the "
    "frame's side cuts, or sunlit sound wall between them."
)
_SUNLIT = "A patch stands out among objects or shade. It is not listed, as it may well be sunlit wall."
_SIGNS = {"warm": 1, "cool": -1}

T = TypeVar("T")


class Detector:
    """Finds the patches of a frame that stand out as voids do. Given a case, physics explains them.

    The table of voids is solved once for each hour. Threads may share a detector.

    Args:
        case: The sound wall, or its case file. It adds depths, and the verdicts "sound" and "global".
        reference: A frame of sound wall from the same camera at the same hour.
        camera_error: The bound on the camera's systematic error, in K.
        expect: Whether voids are "warm" or "cool". By default the case or the time says, or both are listed.
        region: Where to look: a mask [row, column], `imaging.Polygon`s, or a file of either.
    """

    def __init__(
        self,
        case: Case | PathLike | None = None,
        *,
        reference: Thermogram | np.ndarray | None = None,
        camera_error: float = CAMERA_ERROR,
        expect: str | None = None,
        region: Any = None,
    ) -> None:
        if not 0 <= camera_error < math.inf:
            raise InputError(f"camera_error must be 0 K or more, not {camera_error}")
        if expect not in (None, *_SIGNS):
            raise InputError(f"expect must be 'warm' or 'cool', not {expect!r}")
        self.case, self.camera_error = None if case is None else sound_wall(case), camera_error
        self.expect, self.region, self.reference = expect, as_region(region), None
        if reference is not None:
            frame = _measured(reference)
            self.reference = float(np.median(frame.temperature[frame.valid]))
        self._lock = threading.Lock()
        self._hours: dict[tuple[Any, ...], SignatureSeries] = {}
        self._tables: dict[tuple[Any, ...], Signatures] = {}

    def __call__(
        self,
        image: Thermogram | Raster | np.ndarray,
        time: When | None = None,
        pixel_size: float | None = None,
    ) -> Detection:
        """Classify one frame, or a mosaic by windows.

        Args:
            image: A `Thermogram`, a matrix in °C or a `Raster`. Areas and depths need a square view.
            time: When it was taken, as `at_time` takes it. By default, the thermogram's own time.
            pixel_size: A pixel's side on the wall, in m. By default, the thermogram's own.
        """
        raster = image if isinstance(image, Raster) else Raster.of(_measured(image))
        header = raster.part(0, 0, 1, 1)
        with naming(header.name):
            if math.prod(raster.shape) > _MOST_PIXELS:
                raise InputError(f"it has more than {_MOST_PIXELS:,} pixels; cut it into tiles")
            inside = (
                None if self.region is None else region_mask(self.region, raster.shape, header.georeference)
            )
            found = []
            for window in raster.windows(
                _WINDOW if math.prod(raster.shape) > LARGEST_FRAME else max(raster.shape), _WINDOW // 4
            ):
                frame, left, top, _ = window
                if inside is not None:
                    frame = frame.replace(
                        valid=frame.valid & inside[top:, left:][: frame.shape[0], : frame.shape[1]]
                    )
                if frame.valid.any():
                    found.append((window._replace(frame=None), self._classified(frame, time, pixel_size)))  # type: ignore[arg-type]
            if not found:
                raise InputError(
                    f"none of its pixels{' in the region' * (inside is not None)} is a measurement"
                )
        return found[0][1] if found[0][1].mask.shape == raster.shape else _joined(found, raster.shape)

    def _classified(self, frame: Thermogram, time: When | None, pixel_size: float | None) -> Detection:
        time, size = (
            frame.time if time is None else time,
            ground_size(frame) if pixel_size is None else pixel_size,
        )
        if pixel_size is not None or (size is not None and self.case is not None):
            check_pixel_size(size or 0)
        if self.case is not None and (size is None or time is None):
            need = (
                "pixel size; give --pixel-size in m" if size is None else "time; give --time, such as 15:00"
            )
            raise InputError(f"with a case, it needs a {need}")
        table = None if self.case is None or time is None else self.signatures(time)
        sign = _SIGNS[self.expect] if self.expect else table.sign if table else _sign_at(time)
        seen = Frame(frame.temperature, frame.valid)
        surface = survey(seen)
        patches = [one for one in surface.patches if sign * one.contrast >= 0]
        if table and size and table.sign == sign:
            found = self._explained(frame, seen, surface, patches, table, size)
        else:
            found = self._unexplained(frame, surface, patches, sign, size, float(1.5 * seen.threshold(25)))
            surface = surface._replace(wall=surface.wall | found.mask)
        other, unlisted = "warm" if sign < 0 else "cool", len(surface.patches) - len(patches)
        notes = {
            f"The case has voids {other} at this hour, so it was not used.": table and table.sign != sign,
            f"Patches that are {other}, and so not listed: {unlisted}. They may be wet "
            f"voids, or the hour may be wrong; --expect {other} lists them.": unlisted,
        }
        seepage = [region_of(one, size, _depression(frame, one, surface.wall)) for one in surface.streaks]
        return replace(
            found,
            notes=(*found.notes, *(note for note, holds in notes.items() if holds)),
            seepage=tuple(seepage),
            wall=surface.wall if found.wall is None else found.wall,
        )

    def _unexplained(
        self,
        frame: Thermogram,
        surface: Surface,
        patches: list[Patch],
        sign: int,
        size: float | None,
        threshold: float,
    ) -> Detection:
        mask = np.zeros(frame.shape, bool)
        regions, excess = _marked(mask, frame, patches, size, None), None
        if self.reference is not None and surface.wall.any():
            excess = round(float(np.median(frame.temperature[surface.wall])) - self.reference, 3)
        verdict: Verdict = "local"
        if regions:
            reason = _STAND_OUT.format(len(regions))
        elif excess and sign * excess > _DRIFT:
            verdict, mask = "global", surface.wall
            reason, regions = (
                f"The whole wall differs from the reference by {excess:+.1f} K.",
                [region_of(mask, size, excess)],
            )
        elif surface.wall.sum() < _FEWEST_PIXELS**2 or threshold == math.inf:
            verdict, reason = "inconclusive", "Too little of the frame is measured wall to show a void."
            threshold = min(threshold, APART)
        else:
            verdict = "inconclusive"
            reason = (
                f"No patch of {threshold:.1f} K or more stands out from the wall. Only a case can tell how "
                "deep a void would have shown, and whether the wall is hollow all over."
            )
        area = size and round(int(mask.sum()) * size**2, 6)
        tolerance = None if excess is None else _DRIFT
        return Detection(
            verdict, mask, tuple(regions), area, reason, None, None, round(threshold, 3), excess, tolerance
        )

    def _explained(
        self,
        frame: Thermogram,
        seen: Frame,
        surface: Surface,
        patches: list[Patch],
        table: Signatures,
        size: float,
    ) -> Detection:
        """The fit of the wall's own voids, which sees larger ones and outlines better, and then the rest."""
        expected = SoundLevel(table.sound, self.camera_error + table.model_error, "predicted")
        if self.reference is not None:
            expected = SoundLevel(self.reference, _DRIFT, "the reference")
        wall = _wall(frame, surface, table, expected)
        pixels = CellGrid(np.where(wall, table.sign * frame.temperature, 0), wall, size)
        factor = max(round(_CELL / size), math.ceil(max(frame.shape) / _MOST_CELLS))
        grid = pixels.coarser(min(factor, min(frame.shape) // 8))
        if np.count_nonzero(grid.valid) < _FEWEST_PIXELS:
            return self._unexplained(frame, surface, patches, table.sign, size, FAINTEST)
        segments = find_patches(grid, table, size)
        inside = {void: covered(void.rings, pixels) >= 0.5 for void in segments.patches}
        # A void goes on under a joint.
        whole = ndimage.minimum_filter(ndimage.maximum_filter(wall, _NARROW), _NARROW) & frame.valid
        others = ndimage.maximum_filter(~whole & frame.valid, _NARROW)
        # Around a wide void there is too little plain wall to show what texture that has.
        voids = [
            v for v, own in inside.items() if own.mean() > 0.2 or not seen.is_pane(*np.nonzero(own & wall))
        ]
        strong = [void for void in voids if void.contrast >= segments.threshold]
        # A plane is no background there, so only what is also found locally counts.
        if busy := (
            surface.busy > _BUSY
            or any(one in surface.crossed for one in patches)
            or any(_is_backdrop(inside[void], others, patches) for void in strong)
        ):
            voids = [void for void in voids if _confirmed(inside[void], patches, surface.crossed)]
        unsure = [void for void in strong if void not in voids and not is_stain(void, table)]
        pixels = replace(pixels, valid=whole)
        found = classify(segments._replace(patches=voids), pixels, table, expected)
        mask = found.mask.copy()
        # The fit has judged all that is strong, and knows a stain better.
        faint = [
            one for one in patches if busy or (abs(one.contrast) < segments.threshold and one.misfit < CLEAR)
        ]
        if more := _marked(mask, frame, faint, size, table):
            reason = _STAND_OUT.format(len(found.regions) + len(more))
            found = replace(_with(found, mask, more, size), verdict="local", reason=reason)
        # Beside deep shade, or if wide and among objects, a patch is the sunlit wall itself.
        shaded = segments.level < table.sign * expected.level - expected.tolerance
        widest = 0 if shaded else 1 / 4 if surface.busy > _BUSY else 1
        least = 0.02 if found.regions else 0  # of the frame: scraps would only crowd the list
        cut = [v for v in unsure if least < inside[v].mean() <= widest and not mask[inside[v]].any()]
        added, more = regions_of(cut, pixels, table)
        found = _with(found, mask | added, more, size) if more else found
        if found.verdict == "local":
            found = replace(found, notes=found.notes + (_CUT.format(len(more)),) * bool(more))
        elif more or (unsure and not found.regions):
            found = _in_doubt(found, _CUT.format(len(more)) if more else _SUNLIT)
        above = table.sign * frame.temperature > segments.level + 2 * segments.threshold
        doubts = {
            "A cooler part of the frame may be shaded or wet wall, where a void need not show. A --region "
            "can leave that part out.": surface.obscured,
            "A patch has the opposite sign to a dry void's at this hour, as one full of water can.": any(
                one.misfit < CLEAR for one in surface.patches if one not in patches
            ),
            "Parts that were not taken for wall differ from it as voids do.": np.mean(
                above & frame.valid & ~wall & ~surface.sky
            )
            > 0.01,
        }
        if found.verdict == "sound" and (reason := next(filter(doubts.get, doubts), "")):
            found = _in_doubt(found, reason)
        return replace(found, wall=wall | found.mask)

    def signatures(self, time: When) -> Signatures:
        """The thermal signatures of voids on this wall, at a `time` as `at_time` takes it."""
        if self.case is None:
            raise InputError("signatures are those of a wall: give the detector a case")
        with self._lock:
            slab, seconds = at_time(self.case, time)
            hour, index = divmod(round(seconds / _TIME_STEP) - 1, _STEPS)
            times = (HOUR * hour + _TIME_STEP * np.arange(1, _STEPS + 1)).clip(1, slab.duration)
            # A run through weather may start on another day, which the seconds alone do not tell.
            key = hour, float(slab.duration), getattr(parse_time(time), "date", str)()
            voids = _cached(self._hours, key, lambda: SignatureSeries(slab, times))
            return _cached(self._tables, (*key, index), lambda: voids.signatures(index))


def _with(found: Detection, mask: np.ndarray, more: list[DetectedVoid], size: float) -> Detection:
    regions = tuple(sorted([*found.regions, *more], key=lambda one: -one.pixels))
    return replace(found, mask=mask, regions=regions, area_m2=round(int(mask.sum()) * size**2, 6))


def _in_doubt(found: Detection, why: str) -> Detection:
    return replace(found, verdict="inconclusive", reason=why, sound_to_depth_m=None, global_to_depth_m=None)


def _cached(latest: dict[Any, T], key: Any, make: Callable[[], T]) -> T:
    if key not in latest:
        if len(latest) >= _MOST_CACHED:
            del latest[next(iter(latest))]
        latest[key] = make()
    return latest[key]


def detect(
    image: Thermogram | np.ndarray,
    case: Case | PathLike | None = None,
    time: When | None = None,
    pixel_size: float | None = None,
    *,
    reference: Thermogram | np.ndarray | None = None,
    camera_error: float = CAMERA_ERROR,
    expect: str | None = None,
    region: Any = None,
) -> Detection:
    """Outline the voids of one frame and, given a case, estimate their depth.

    For many frames, keep a `Detector`, which solves the wall once.

    Args:
        image: A `Thermogram`, or a matrix in °C. For areas and depths, it must be seen square on.
        case: The sound wall, or its case file.
        time: When it was taken, as `at_time` takes it. By default, the thermogram's own time.
        pixel_size: A pixel's side on the wall, in m. By default, the thermogram's own.
        reference: A frame of sound wall from the same camera at the same hour.
        camera_error: The bound on the camera's systematic error, in K.
        expect: "warm" or "cool", as for a `Detector`.
        region: Where to look, as for a `Detector`.
    """
    detector = Detector(case, reference=reference, camera_error=camera_error, expect=expect, region=region)
    return detector(image, time, pixel_size)


def ground_size(frame: Thermogram) -> float | None:
    """A pixel's side in m: the file's own, or else from its rangefinder and lens."""
    pose = frame.pose
    return frame.pixel_size or (
        pose.distance / pose.focal_length if pose and pose.distance and pose.focal_length else None
    )


def _joined(parts: list[tuple[Window, Detection]], shape: tuple[int, int]) -> Detection:
    """Each void is listed by the window that holds its middle."""
    mask, wall = np.zeros(shape, bool), np.zeros(shape, bool)
    lists: dict[str, Any] = {"regions": [], "seepage": []}
    for window, found in parts:
        for whole, own in (mask, found.mask), (wall, found.wall):
            whole[window.top :, window.left :][window.core] = own[window.core]
        for name, listed in lists.items():
            for one in getattr(found, name):
                left, top, width, height = one.box
                if window.owns(left + (width - 1) / 2, top + (height - 1) / 2):
                    outline = np.add(one.outline, [window.left, window.top]).tolist()
                    listed.append(
                        replace(
                            one, box=(left + window.left, top + window.top, width, height), outline=outline
                        )
                    )
    each = [found for _, found in parts]
    worst = min(each, key=lambda found: ("local", "global", "inconclusive", "sound").index(found.verdict))
    marked = sum(int(found.mask.sum()) for found in each)
    changes: dict[str, Any] = {
        name: min(getattr(one, name) or 0 for one in each) or None
        for name in ("sound_to_depth_m", "global_to_depth_m")
    }
    changes |= {name: tuple(sorted(own, key=lambda one: -one.pixels)) for name, own in lists.items()}
    return replace(
        worst,
        mask=mask,
        wall=wall,
        reason=_STAND_OUT.format(len(lists["regions"])) if worst.verdict == "local" else worst.reason,
        area_m2=worst.area_m2 and round(sum(one.area_m2 for one in each) * int(mask.sum()) / marked, 6)
        if marked
        else worst.area_m2,
        threshold_k=max(one.threshold_k for one in each),
        notes=tuple(dict.fromkeys(note for one in each for note in one.notes)),
        **changes,
    )


def _measured(image: Thermogram | np.ndarray) -> Thermogram:
    frame = image if isinstance(image, Thermogram) else Thermogram(image)
    if min(frame.shape) < _FEWEST_PIXELS:
        raise InputError(f"{frame.name}: detection needs at least {_FEWEST_PIXELS} pixels each way")
    if not frame.valid.any():
        raise InputError(f"{frame.name}: none of its pixels is a measurement")
    return frame


def _sign_at(time: When | None) -> int:
    """1 while a wall warms, -1 at night, and 0 in between or if the hour is not known."""
    hour = -1 if time is None else getattr(parse_time(time), "hour", -1)
    return 1 if 10 <= hour < 17 else -1 if hour >= 22 or 0 <= hour < 5 else 0


def _is_backdrop(inside: np.ndarray, others: np.ndarray, patches: list[Patch]) -> bool:
    """Whether a footprint may be sunlit wall: sky, water or objects bound it, or it is a patch's ground."""
    rim = inside & ~ndimage.minimum_filter(inside, 3)
    on = [one.polygon.area for one in patches if _holds(inside, one.outline.mean())]
    at_side = inside[[0, -1]].any() or inside[:, [0, -1]].any()
    hemmed_in = others[rim].sum() > rim.sum() / (4 if at_side else 2)
    return bool(hemmed_in or (at_side and 0 < sum(on) < inside.sum() / 5))


def _confirmed(inside: np.ndarray, patches: list[Patch], crossed: list[Patch]) -> bool:
    """Whether patches of about a footprint's size lie in it. One that is crossed has the better outline."""
    own = [one for one in patches if _holds(inside, one.outline.mean())]
    alike = 0.6 < inside.sum() / max(sum(np.pi * one.radius**2 for one in own), 1) < 1.5
    return alike and not any(one in crossed for one in own)


def _holds(mask: np.ndarray, point: complex) -> bool:
    return bool(mask[tuple(np.clip([int(point.imag), int(point.real)], 0, np.subtract(mask.shape, 1)))])


def _depression(frame: Thermogram, streak: np.ndarray, wall: np.ndarray) -> float:
    beside = ndimage.maximum_filter(streak, 41) & ~streak & wall
    return float(np.median(frame.temperature[streak]) - np.median(frame.temperature[beside]))


def _marked(
    mask: np.ndarray, frame: Thermogram, patches: list[Patch], size: float | None, table: Signatures | None
) -> list[DetectedVoid]:
    """Adds to the mask the patches that it lacks, and returns them, the largest first."""
    regions = []
    for patch in sorted(patches, key=lambda one: -one.radius):
        pixels = np.array(patch.pixels(frame.shape))
        pixels = pixels[:, frame.valid[tuple(pixels)]]
        if mask[tuple(pixels)].mean() < 0.3:
            mask[tuple(pixels)], corner = True, pixels.min(1)
            own = np.zeros(np.ptp(pixels, axis=1) + 1, bool)
            own[tuple(pixels - corner[:, None])] = True
            depth: Any = (
                estimate_depth(table, patch.radius * size, abs(patch.contrast), 0.2) if table and size else ()
            )
            regions.append(region_of(own, size, patch.contrast, *depth, corner=tuple(corner)))  # type: ignore[misc]
    return regions


def _wall(frame: Thermogram, surface: Surface, table: Signatures, expected: SoundLevel) -> np.ndarray:
    """The wall as the physics takes it. On a plain frame, what is cut off by an edge may be a large void."""
    if surface.busy > _BUSY:
        return surface.wall & ~_wet(surface)
    excess, spare = table.sign * (frame.temperature - expected.level), expected.tolerance + _OUTLIER
    outliers = frame.valid & ((excess < -spare) | (excess > table.strongest + spare))
    if np.count_nonzero(outliers) > np.count_nonzero(frame.valid) / 2:
        outliers[:] = False
    cold = frame.temperature[surface.colder]
    if cold.size and table.sign > 0 and np.median(cold) < expected.level - expected.tolerance:
        outliers |= surface.colder
    if table.sign < 0:
        outliers |= surface.sky
    # The optics smear them into their neighbours.
    return frame.valid & ~ndimage.maximum_filter(outliers, 5) & ~_wet(surface)


def _wet(surface: Surface) -> np.ndarray:
    return ndimage.maximum_filter(np.any([np.zeros_like(surface.wall), *surface.streaks], 0), 21)
