"""Classify frames of a wall as sound or hollow, and estimate each void's depth."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import ndimage

from thermojax.cases.case import Case
from thermojax.constants import HOUR
from thermojax.dam.model.segmentation import (
    CellGrid,
    find_patches,
)
from thermojax.dam.model.signatures import (
    Signatures,
    SignatureSeries,
)
from thermojax.dam.model.verdicts import Detection, SoundLevel, classify
from thermojax.dam.walls import When, at_time, check_pixel_size, parse_time, sound_wall
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.thermogram import Thermogram

CAMERA_ERROR = 2.0  # K
_DRIFT = 1.0  # K between two frames from one camera, of one wall in one light
_OUTLIER = 4.0  # K past what error and voids explain, from where a pixel is taken for sky, water or steel
_FEWEST_PIXELS = 16
_CELL, _MOST_CELLS = 0.02, 400  # m, and along the frame's side
_TIME_STEP = 300.0  # s: frames closer in time than this share their signatures
_STEPS = round(HOUR / _TIME_STEP)  # time steps that share one solve
_MOST_CACHED = 48

T = TypeVar("T")


class Detector:
    """Classifies frames of one wall, and outlines their voids.

    The table of voids is solved once for each hour. Threads may share a detector.

    Args:
        case: The sound wall, or its case file. By default, the built-in one.
        reference: A frame of sound wall from the same camera at the same hour.
        camera_error: The bound on the camera's systematic error, in K.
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
        self._hours: dict[tuple[Any, ...], SignatureSeries] = {}
        self._tables: dict[tuple[Any, ...], Signatures] = {}

    def __call__(
        self, image: Thermogram | np.ndarray, time: When | None = None, pixel_size: float | None = None
    ) -> Detection:
        """Classify one frame.

        Args:
            image: A frame seen square on: a `Thermogram`, or a matrix in °C.
            time: When it was taken, as `at_time` takes it. By default, the thermogram's own time.
            pixel_size: A pixel's side on the wall, in m. By default, the thermogram's own.
        """
        frame = _measured(image)
        pixel_size = frame.pixel_size if pixel_size is None else pixel_size
        if pixel_size is None:
            raise InputError(f"{frame.name}: its pixel size is not known; give --pixel-size in m")
        check_pixel_size(pixel_size)
        if time is None and (time := frame.time) is None:
            raise InputError(f"{frame.name}: its time is not known; give --time, such as 15:00")
        table = self.signatures(time)
        expected = SoundLevel(table.sound, self.camera_error + table.model_error, "predicted")
        if self.reference is not None:
            expected = SoundLevel(self.reference, _DRIFT, "the reference")
        wall = _wall(frame, table, expected)
        pixels = CellGrid(np.where(wall, table.sign * frame.temperature, 0), wall, pixel_size)
        factor = max(round(_CELL / pixel_size), math.ceil(max(frame.shape) / _MOST_CELLS))
        grid = pixels.coarser(min(factor, min(frame.shape) // 8))
        if np.count_nonzero(grid.valid) < _FEWEST_PIXELS:
            raise InputError(f"{frame.name}: too few of its pixels are measurements")
        found = classify(find_patches(grid, table, pixel_size), pixels, table, expected)
        if outliers := np.count_nonzero(frame.valid & ~wall):
            note = (
                f"{outliers:,} pixels are too far from the wall's temperature to be wall, and were left out."
            )
            return replace(found, notes=(*found.notes, note))
        return found

    def signatures(self, time: When) -> Signatures:
        """The thermal signatures of voids on this wall, at a `time` as `at_time` takes it."""
        with self._lock:
            slab, seconds = at_time(self.case, time)
            hour, index = divmod(round(seconds / _TIME_STEP) - 1, _STEPS)
            times = (HOUR * hour + _TIME_STEP * np.arange(1, _STEPS + 1)).clip(1, slab.duration)
            # A run through weather may start on another day, which the seconds alone do not tell.
            key = hour, float(slab.duration), getattr(parse_time(time), "date", str)()
            voids = _cached(self._hours, key, lambda: SignatureSeries(slab, times))
            return _cached(self._tables, (*key, index), lambda: voids.signatures(index))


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
) -> Detection:
    """Classify one frame, outline its voids and estimate their depth.

    For many frames, keep a `Detector`, which solves the wall once.

    Args:
        image: A frame seen square on: a `Thermogram`, or a matrix in °C.
        case: The sound wall, or its case file. By default, the built-in one.
        time: When it was taken, as `at_time` takes it. By default, the thermogram's own time.
        pixel_size: A pixel's side on the wall, in m. By default, the thermogram's own.
        reference: A frame of sound wall from the same camera at the same hour.
        camera_error: The bound on the camera's systematic error, in K.
    """
    return Detector(case, reference=reference, camera_error=camera_error)(image, time, pixel_size)


def _measured(image: Thermogram | np.ndarray) -> Thermogram:
    frame = image if isinstance(image, Thermogram) else Thermogram(image)
    if min(frame.shape) < _FEWEST_PIXELS:
        raise InputError(f"{frame.name}: detection needs at least {_FEWEST_PIXELS} pixels each way")
    if not frame.valid.any():
        raise InputError(f"{frame.name}: none of its pixels is a measurement")
    return frame


def _wall(frame: Thermogram, table: Signatures, expected: SoundLevel) -> np.ndarray:
    """The valid pixels, less those too warm or cool to be wall, provided that most remain."""
    excess, spare = table.sign * (frame.temperature - expected.level), expected.tolerance + _OUTLIER
    outliers = frame.valid & ((excess < -spare) | (excess > table.strongest + spare))
    if not 0 < np.count_nonzero(outliers) < np.count_nonzero(frame.valid) / 2:
        return frame.valid
    # The optics smear them into their neighbours.
    return frame.valid & ~ndimage.maximum_filter(outliers, 5)
