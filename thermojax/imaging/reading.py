"""Any camera file as temperatures. The content decides how a file is read, never its name."""

import importlib
import math
import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.correction import correct
from thermojax.imaging.formats import Options, closed
from thermojax.imaging.thermogram import Settings, Thermogram

# FLIR is first because some of DJI's cameras write its format. Bare pictures and text are what is left.
_RADIOMETRIC = ("flir", "state_grid", "infiray", "dji", "hti", "infratec", "uni_t", "tiff", "npy")
_FORMATS = (*_RADIOMETRIC, "picture", "matrix")
_HEAD = 65536


def read(
    path: str | os.PathLike[str],
    *,
    frame: int = 0,
    range: tuple[float, float] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    unit: str | None = None,
    bar: Sequence[int] | None = None,
    bar_palette: str | None = None,
    bar_scale: Literal["radiance", "linear"] | None = None,
    band: int | str | None = None,
    ocr: bool = True,
) -> Thermogram:
    """Read one frame of a camera file. A file with radiometric data ignores all options but `frame`.

    Args:
        path: The file. Its content decides the format, never its name.
        frame: The frame's number in a sequence, from 0.
        range: For a picture with no radiometric data, the °C at the two ends of its scale bar.
        scale: For a TIFF, 16-bit PNG, NPY or CSV file, the degrees per count: a stored number v stands for
            v * scale + offset.
        offset: The temperature of a stored 0, in `unit`.
        unit: "C", "F" or "K", for a file that does not state its own.
        bar: The scale bar's (left, top, right, bottom) in pixels, if it is not found.
        bar_palette: One of `PALETTES`, for a picture with no scale bar.
        bar_scale: Whether that bar is linear in "radiance", or "linear" in °C.
        band: For a TIFF of several bands, the name or the number from 1 of the one with temperatures.
        ocr: Whether to read a picture's printed limits and readings, if the extra `ocr` is installed.

    Raises:
        InputError: If the file is damaged, of an unknown kind, or needs an option that is not given.
    """
    options = Options(scale, offset, unit, range, bar, bar_palette, bar_scale, band, ocr)
    recording = frames(path, **options._asdict())
    return recording[frame_number(path, frame, len(recording))]


def frame_number(path: object, frame: int, count: int) -> int:
    """`frame` counted from the start of a file of `count` frames, if the file has it."""
    if not -count <= operator.index(frame) < count:
        raise InputError(f"{path}: has no frame {frame}; its frames are 0 to {count - 1}")
    return frame % count


def frames(
    path: str | os.PathLike[str],
    *,
    range: tuple[float, float] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    unit: str | None = None,
    bar: Sequence[int] | None = None,
    bar_palette: str | None = None,
    bar_scale: Literal["radiance", "linear"] | None = None,
    band: int | str | None = None,
    ocr: bool = True,
) -> Sequence[Thermogram]:
    """All frames of a camera file, as a sequence that loads each when it is asked for.

    Args:
        path: The file. One with radiometric data ignores the options below.
        range: For a picture with no radiometric data, the °C at the two ends of its scale bar.
        scale: For a TIFF, 16-bit PNG, NPY or CSV file, the degrees per count: a stored number v stands for
            v * scale + offset.
        offset: The temperature of a stored 0, in `unit`.
        unit: "C", "F" or "K", for a file that does not state its own.
        bar: The scale bar's (left, top, right, bottom) in pixels, if it is not found.
        bar_palette: One of `PALETTES`, for a picture with no scale bar.
        bar_scale: Whether that bar is linear in "radiance", or "linear" in °C.
        band: For a TIFF of several bands, the name or the number from 1 of the one with temperatures.
        ocr: Whether to read a picture's printed limits and readings, if the extra `ocr` is installed.
    """
    path = Path(path)
    range = None if range is None else _checked_range(path, range)
    options = Options(scale, offset, unit, range, bar, bar_palette, bar_scale, band, ocr)
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
        if not head:
            raise InputError(f"{path}: the file is empty")
        for name in _FORMATS:
            module = importlib.import_module(f"thermojax.imaging.formats.{name}")
            if not module.recognise(path, head):
                continue
            if name in _RADIOMETRIC or not (advice := closed.advice(path)):
                return module.frames(path, options)
            try:
                (picture,) = module.frames(path, options)
            except InputError as error:
                if range is not None:
                    raise
                raise type(error)(f"{path}: {advice}") from error
            return [picture.replace(notes=(*picture.notes, f"The file {advice}."))]
        if advice := closed.advice(path):
            raise InputError(f"{path}: {advice}")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    raise InputError(
        f"{path}: is not a known kind of thermal image. Those are FLIR JPEG, FFF, SEQ and CSQ; State Grid, "
        "InfiRay, DJI, HTI, InfraTec and UNI-T files; TIFF, NPY and CSV matrices; and JPEG, PNG and BMP "
        "pictures with a scale bar"
    )


def _checked_range(path: Path, ends: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not ABSOLUTE_ZERO < low < high < math.inf:
        raise InputError(f"{path}: range must be two temperatures in °C, the lower first, not {ends}")
    return low, high


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a batch's files are read: the options of `read`, then those of `correct`.

    What is None stays as the file has it.

    Attributes:
        frame: One frame of a sequence, from 0. By default, all.
        range: For a picture with no radiometric data, the °C at the two ends of its scale bar.
        scale: For a TIFF, 16-bit PNG, NPY or CSV file, the degrees per count: a stored number v stands for
            v * scale + offset.
        offset: The temperature of a stored 0, in `unit`.
        unit: "C", "F" or "K", for a file that does not state its own.
        bar: The scale bar's (left, top, right, bottom) in pixels, if it is not found.
        bar_palette: One of `PALETTES`, for a picture with no scale bar.
        bar_scale: Whether that bar is linear in "radiance", or "linear" in °C.
        band: For a TIFF of several bands, the name or the number from 1 of the one with temperatures.
        ocr: Whether to read a picture's printed limits and readings, if the extra `ocr` is installed.
        emissivity: The surface's emissivity, above 0 and up to 1.
        distance: From the camera to the surface, in m.
        reflected: The reflected apparent temperature, in °C.
        air: The air temperature, in °C.
        humidity: The relative humidity, from 0 to 1.
        window_temperature: The temperature of an infrared window at the camera, in °C.
        window_transmission: That window's transmittance, above 0 and up to 1, which means no window.
    """

    frame: int | None = None
    range: tuple[float, float] | None = None
    bar: tuple[int, int, int, int] | None = None
    bar_palette: str | None = None
    bar_scale: str | None = None
    scale: float | None = None
    offset: float | None = None
    unit: str | None = None
    band: int | str | None = None
    ocr: bool = True
    emissivity: float | None = None
    distance: float | None = None
    reflected: float | None = None
    air: float | None = None
    humidity: float | None = None
    window_temperature: float | None = None
    window_transmission: float | None = None

    @property
    def options(self) -> Options:
        """The options of `read`."""
        return Options._make(getattr(self, name) for name in Options._fields)

    def corrected(self, frame: Thermogram) -> Thermogram:
        """A frame with the settings that are given here.

        Args:
            frame: As `read` gives it.
        """
        changes = {name: value for name in Settings._fields if (value := getattr(self, name)) is not None}
        return correct(frame, **changes) if changes else frame

    def frames(self, path: PathLike) -> tuple[int, Iterator[tuple[int, Thermogram]]]:
        """How many frames the file has, and the chosen ones with their numbers, read one at a time.

        Args:
            path: A camera file.
        """
        recording = frames(path, **self.options._asdict())
        count = len(recording)
        chosen = range(count) if self.frame is None else [frame_number(path, self.frame, count)]
        return count, ((n, self.corrected(recording[n])) for n in chosen)

    def one(self, path: PathLike, frame: int | None = None) -> Thermogram:
        """One frame of a file.

        Args:
            path: A camera file.
            frame: Its number, from 0. By default the chosen frame, or else the first.
        """
        return next((self if frame is None else replace(self, frame=frame)).frames(path)[1])[1]
