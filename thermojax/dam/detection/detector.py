"""Judge frames of a wall."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import ndimage

from thermojax.cases.case import Case
from thermojax.constants import HOUR
from thermojax.dam.detection.grid import Grid
from thermojax.dam.detection.search import search
from thermojax.dam.detection.signatures import Signatures, Voids
from thermojax.dam.detection.verdict import Detection, Expected, judge
from thermojax.dam.pixel_size import check_pixel_size
from thermojax.dam.walls import When, at_time, parse_time, sound_wall
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.thermogram import Thermogram

CAMERA_ERROR = 2.0  # K
_DRIFT = 1.0  # K between two frames from one camera, of one wall in one light
_FOREIGN = 4.0  # K past what error and voids explain, from where a pixel is taken for sky, water or steel
_FEWEST_PIXELS = 16
_CELL, _MOST_CELLS = 0.02, 400  # m, and along the frame's side
_TIME_STEP = 300.0  # s: frames closer in time than this share their signatures
_STEPS = round(HOUR / _TIME_STEP)  # of them, which share a march
_MOST_KEPT = 48

T = TypeVar("T")


class Detector:
    """Judges frames of one sound wall. Voids are solved once for each hour, and may be shared by threads.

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
        self._hours: dict[tuple[Any, ...], Voids] = {}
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
        if time is None and (time := frame.time) is None:
            raise InputError(f"{frame.name}: its time is not known; give --time, such as 15:00")
        table = self.signatures(time)
        expected = Expected(table.sound, self.camera_error + table.model_error, "predicted")
        if self.reference is not None:
            expected = Expected(self.reference, _DRIFT, "the reference")
        wall = _wall(frame, table, expected)
        pixels = Grid(np.where(wall, table.sign * frame.temperature, 0), wall, pixel_size)
        factor = max(round(_CELL / pixel_size), math.ceil(max(frame.shape) / _MOST_CELLS))
        grid = pixels.coarser(min(factor, min(frame.shape) // 8))
        if np.count_nonzero(grid.valid) < _FEWEST_PIXELS:
            raise InputError(f"{frame.name}: too few of its pixels are measurements")
        found = judge(search(grid, table, pixel_size), pixels, table, expected)
        if foreign := np.count_nonzero(frame.valid & ~wall):
            note = (
                f"{foreign:,} pixels are too far from the wall's temperature to be wall, and were left out."
            )
            return replace(found, notes=(*found.notes, note))
        return found

    def signatures(self, time: When) -> Signatures:
        """How voids look on this wall at a time."""
        with self._lock:
            slab, seconds = at_time(self.case, time)
            hour, index = divmod(round(seconds / _TIME_STEP) - 1, _STEPS)
            times = (HOUR * hour + _TIME_STEP * np.arange(1, _STEPS + 1)).clip(1, slab.duration)
            # A run through weather may start on another day, which the seconds alone do not tell.
            key = hour, float(slab.duration), getattr(parse_time(time), "date", str)()
            voids = _kept(self._hours, key, lambda: Voids(slab, times))
            return _kept(self._tables, (*key, index), lambda: voids.signatures(index))


def _kept(latest: dict[Any, T], key: Any, make: Callable[[], T]) -> T:
    if key not in latest:
        if len(latest) >= _MOST_KEPT:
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
    """Find the voids in one frame of °C. For many frames, keep a `Detector`, which solves the wall once."""
    return Detector(case, reference=reference, camera_error=camera_error)(image, time, pixel_size)


def _measured(image: Thermogram | np.ndarray) -> Thermogram:
    frame = image if isinstance(image, Thermogram) else Thermogram(image)
    if min(frame.shape) < _FEWEST_PIXELS:
        raise InputError(f"{frame.name}: detection needs at least {_FEWEST_PIXELS} pixels each way")
    if not frame.valid.any():
        raise InputError(f"{frame.name}: none of its pixels is a measurement")
    return frame


def _wall(frame: Thermogram, table: Signatures, expected: Expected) -> np.ndarray:
    """The valid pixels less those that neither sound nor hollow wall could be, if that leaves most."""
    excess, spare = table.sign * (frame.temperature - expected.level), expected.tolerance + _FOREIGN
    foreign = frame.valid & ((excess < -spare) | (excess > table.strongest + spare))
    if not 0 < np.count_nonzero(foreign) < np.count_nonzero(frame.valid) / 2:
        return frame.valid
    # The optics smear them into their neighbours.
    return frame.valid & ~ndimage.maximum_filter(foreign, 5)
