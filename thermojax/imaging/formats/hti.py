"""HTI's JPEG, as from the HT-04D: the screen, a photograph, tenths of a °C, grey levels, and a description.

The camera and its software read a point as the mean of 3 x 3 pixels, and so does this. Its printed readings
are taken a moment apart from the stored frame, so they differ on a small object if the camera moved.
"""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.formats import Options, jpeg
from thermojax.imaging.formats.units import check_measurable, known
from thermojax.imaging.thermogram import Thermogram

_SIZE = struct.Struct("<HH")  # columns and rows, before each of the two matrices
_DESCRIPTION = struct.Struct("<4x20s20x19s5xh6xh6xh2xI")  # model, time, centre, highest, lowest, emissivity
_LARGEST_DESCRIPTION = 1024  # bytes


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(jpeg.MAGIC) and _start(path.read_bytes()) is not None


def _start(data: bytes) -> int | None:
    """The end of the photograph: a JPEG's end, after which two matrices of one size nearly fill the file."""
    for end in re.finditer(rb"\xff\xd9(?=(.[\0-\7].[\0-\7]))", data, re.DOTALL):
        columns, rows = _SIZE.unpack(end[1])
        second = end.end() + _SIZE.size + 2 * rows * columns
        spare = len(data) - second - _SIZE.size - rows * columns
        if min(rows, columns) > 1 and data.startswith(end[1], second) and spare <= _LARGEST_DESCRIPTION:
            return end.end()
    return None


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    data = path.read_bytes()
    start = _start(data) or 0
    columns, rows = _SIZE.unpack_from(data, start)
    tenths = np.frombuffer(data, "<i2", rows * columns, start + _SIZE.size).reshape(rows, columns)
    description = data[start + 2 * _SIZE.size + 3 * tenths.size :]
    if len(description) < _DESCRIPTION.size:
        raise InputError(f"{path}: the HTI data after the picture is truncated")
    model, clock, centre, high, low, emissivity = _DESCRIPTION.unpack_from(description)
    time = None
    with suppress(ValueError):
        time = datetime.strptime(clock.decode("ascii"), "%Y/%m/%d-%H:%M:%S")
    around = np.lib.stride_tricks.sliding_window_view(np.pad(tenths / 10, 1, "reflect"), (3, 3))
    temperature = known(around.mean((2, 3)))
    check_measurable(path, temperature, "the HTI data is damaged")
    note = (
        f"Each pixel is the mean of 3 x 3, as in the camera's own readings; the hottest single one is "
        f"{tenths.max() / 10:g} °C. The camera printed {low / 10:g} to {high / 10:g} °C, centre "
        f"{centre / 10:g} °C, at emissivity {emissivity / 100:g}, a moment apart from this frame."
    )
    camera = model.partition(b"\0")[0].decode("latin-1").strip()
    return [
        Thermogram(temperature, source=str(path), format="HTI JPEG", camera=camera, time=time, notes=(note,))
    ]
