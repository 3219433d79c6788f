"""InfraTec's IRB, from VarioCAM cameras: a directory of blocks, in which each image has its own scale.

A pixel's high byte is a place in a table of 256 temperatures, and its low byte interpolates to the next.
"""

import struct
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.formats import Frames, Options, cut_note
from thermojax.imaging.formats.units import known
from thermojax.imaging.radiometry import within_range
from thermojax.imaging.thermogram import Settings, Thermogram, check_size

MAGIC = b"\xffIRB\0"
_IMAGE, _PLAIN, _RUN_LENGTHS = 1, 0, 1
_TABLE, _PIXELS = 60, 1728  # where they start in an image's block
_MAX_BLOCKS = 1_000_000
_EXPORT = "export it from IRBIS as ASCII"

_FILE = struct.Struct("<25xII")  # where the directory starts, and its number of entries
_ENTRY = struct.Struct("<I8xII12x")  # kind, start, length
_LAYOUT = struct.Struct("<4H")  # bytes a pixel, compression, columns, rows
_SCENE = struct.Struct("<24x3f4xf")  # emissivity, distance, the surroundings and the air in K
_CAMERA = struct.Struct("<1176x2f42x12s386xd")  # its range in K, its model, days since _EPOCH
_EPOCH = datetime(1899, 12, 30)


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(MAGIC)


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    size, location = path.stat().st_size, path.absolute()
    with path.open("rb") as file:
        first, count = _FILE.unpack(file.read(_FILE.size).ljust(_FILE.size, b"\xff"))
        if count > _MAX_BLOCKS or first + count * _ENTRY.size > size:
            raise InputError(f"{path}: the IRB file is truncated or damaged: it lacks its directory")
        file.seek(first)
        entries = list(_ENTRY.iter_unpack(file.read(count * _ENTRY.size)))
    listed = [(start, length) for kind, start, length in entries if kind == _IMAGE]
    # A streamed recording appends frames that its directory does not list.
    if not listed or size - max(start + length for _, start, length in entries) >= listed[0][1]:
        raise InputError(f"{path}: the IRB file has frames that its directory does not list; {_EXPORT}")
    whole = [(start, length) for start, length in listed if start + length <= size]
    if not whole:
        raise InputError(f"{path}: the IRB file is truncated: it has {size:,} of {sum(listed[0]):,} bytes")
    notes = (cut_note(len(whole)),) * (len(whole) < len(listed))

    def load(place: tuple[int, int]) -> Thermogram:
        try:
            with location.open("rb") as file:
                file.seek(place[0])
                return _frame(path, file.read(place[1]), notes)
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error

    return Frames(load, whole)


def _frame(path: Path, block: bytes, notes: tuple[str, ...]) -> Thermogram:
    if len(block) <= _PIXELS:
        raise InputError(f"{path}: the IRB file is damaged: an image has no pixels")
    levels = _levels(path, block)
    kelvin = np.frombuffer(block, "<f4", 256, _TABLE)
    kelvin = np.minimum.accumulate(kelvin[::-1])[::-1]  # far below the camera's range the table turns back
    if not (np.isfinite(kelvin).all() and 0 < kelvin[128] < kelvin[-1] < 10_000):
        raise InputError(f"{path}: the IRB file's table of temperatures is missing or damaged; {_EXPORT}")
    temperature = known(np.interp(levels / 256, np.arange(256), kelvin) + ABSOLUTE_ZERO)
    low, high, model, days = _CAMERA.unpack_from(block)
    low, high = (low, min(high, kelvin[-1] - 0.01)) if 0 <= low < high else (0, kelvin[-1] - 0.01)
    valid, said = within_range(temperature, low + ABSOLUTE_ZERO, high + ABSOLUTE_ZERO)
    emissivity, distance, reflected, air = (float(f"{value:.5g}") for value in _SCENE.unpack_from(block))
    settings = None
    if emissivity != 1:
        said += (
            f"The camera was set to emissivity {emissivity:g}. These are the temperatures that it stored; "
            "whether they allow for that is not known, so compare one with IRBIS.",
        )
    elif all(0 <= value < 10_000 for value in (distance, reflected, air)):
        settings = Settings(1.0, distance, *(round(value + ABSOLUTE_ZERO, 2) for value in (reflected, air)))
    return Thermogram(
        temperature,
        valid,
        source=str(path),
        format="InfraTec IRB",
        camera=model.partition(b"\0")[0].decode("latin-1").strip(),
        time=_EPOCH + timedelta(milliseconds=round(days * 86_400_000)) if 1 < days < 100_000 else None,
        settings=settings,
        notes=notes + said,
    )


def _levels(path: Path, block: bytes) -> np.ndarray:
    depth, compression, columns, rows = _LAYOUT.unpack_from(block)
    if depth != 2 or compression not in (_PLAIN, _RUN_LENGTHS):
        raise InputError(
            f"{path}: IRB images of {depth} bytes a pixel with compression {compression} are not read; "
            + _EXPORT
        )
    check_size(path, rows, columns)
    count, data = rows * columns, np.frombuffer(block, np.uint8, offset=_PIXELS)
    if compression == _PLAIN and len(data) == 2 * count:
        return data.view("<u2").reshape(rows, columns)
    # All low bytes come first, then the high ones as pairs of a run's length and its value.
    lengths, values = data[count::2], data[count + 1 :: 2]
    if compression == _RUN_LENGTHS and len(lengths) == len(values) and lengths.sum(dtype=int) == count:
        return (256 * values.astype(np.uint16).repeat(lengths) + data[:count]).reshape(rows, columns)
    raise InputError(f"{path}: the IRB data does not fit the {columns} x {rows} pixels it claims")
