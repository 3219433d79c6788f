"""State Grid's exchange format: a JPEG, then float32 °C with the time, settings, camera and position."""

import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.formats import Options, exif, jpeg
from thermojax.imaging.formats.units import known
from thermojax.imaging.thermogram import Settings, Thermogram, check_size

FORMAT = "State Grid JPEG"
END_MARK = bytes.fromhex("3766071a123a4c9fa95d21d2da7d26bc")

_TRAILER = struct.Struct("<I16s")  # where the header is, and the end mark
_HEADER = struct.Struct("<2xHH14s")  # version, width, height, time
_SCENE = struct.Struct("<ffxIBf")  # emissivity, air, field of view, distance, humidity in %, reflected
_ORIGIN = struct.Struct(
    "<32s32s32xddiI"
)  # maker, model, serial, longitude, latitude, altitude, remark's size


def recognise(path: Path, head: bytes) -> bool:
    if not head.startswith(jpeg.MAGIC) or len(head) < _TRAILER.size:
        return False
    with path.open("rb") as file:
        file.seek(-len(END_MARK), os.SEEK_END)
        return file.read() == END_MARK


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    data = path.read_bytes()
    end = len(data) - _TRAILER.size
    start, _ = _TRAILER.unpack_from(data, end)
    if start + _HEADER.size > end:
        raise InputError(f"{path}: the State Grid data is said to start at byte {start:,}, past its end")
    columns, rows, clock = _HEADER.unpack_from(data, start)
    check_size(path, rows, columns)
    scene = start + _HEADER.size + 4 * rows * columns
    spare = end - scene - _SCENE.size
    camera, position = "", None
    if spare >= _ORIGIN.size:
        *names, longitude, latitude, altitude, remark = _ORIGIN.unpack_from(data, scene + _SCENE.size)
        if remark == spare - _ORIGIN.size:
            camera = " ".join(name.partition(b"\0")[0].decode("gb18030", "replace") for name in names).strip()
            position = exif.position(latitude, longitude, float(altitude))
            spare = 0
    # A few bytes of a maker's own are harmless, but a whole row more means that the size is wrong.
    if not 0 <= spare < 4 * min(rows, columns):
        raise InputError(f"{path}: the State Grid data does not fit the {columns} x {rows} pixels it claims")
    emissivity, air, distance, humidity, reflected = _SCENE.unpack_from(data, scene)
    settings = Settings(emissivity, float(distance), reflected, air, humidity / 100)
    time = None
    with suppress(ValueError):
        time = datetime.strptime(clock.decode("ascii"), "%Y%m%d%H%M%S")
    values = np.frombuffer(data, "<f4", rows * columns, start + _HEADER.size).reshape(rows, columns)
    return [
        Thermogram(
            known(values),
            source=str(path),
            format=FORMAT,
            camera=camera,
            time=time,
            position=position,
            settings=settings if 0 < emissivity <= 1 else None,
        )
    ]
