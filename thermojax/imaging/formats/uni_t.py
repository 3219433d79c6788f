"""UNI-T's BMP, as from the UTi260B: the screen, the scene in grey levels, a palette, and three readings.

The camera stretches the contrast of the grey levels by a curve that it does not store. So they are mapped
through its lowest, central and highest reading, and only those three are exact.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.files.units import known_unit
from thermojax.imaging.formats import Options
from thermojax.imaging.thermogram import Thermogram, check_size

_BITMAP = struct.Struct("<2sI12xII2xH")  # signature, where the picture ends, columns, rows, bits a pixel
_PALETTE = 512  # bytes
# Whether in °F; the highest, lowest and central reading in tenths; emissivity in %; the centre's x and y.
_READINGS = struct.Struct("<Bhh2xhB12xHH")
_SPARE = 64  # bytes that other programs may append


def recognise(path: Path, head: bytes) -> bool:
    signature, end, columns, rows, bits = _BITMAP.unpack_from(head.ljust(_BITMAP.size))
    spare = path.stat().st_size - end - rows * columns - _PALETTE - _READINGS.size
    return (signature, bits) == (b"BM", 24) and end > 3 * rows * columns and 0 <= spare <= _SPARE


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    data = path.read_bytes()
    _, end, columns, rows, _ = _BITMAP.unpack_from(data)
    check_size(path, rows, columns)
    grey = np.frombuffer(data, np.uint8, rows * columns, end).reshape(rows, columns)
    fahrenheit, *tenths, emissivity, x, y = _READINGS.unpack_from(data, end + grey.size + _PALETTE)
    high, low, centre = known_unit("°F" if fahrenheit else "°C", "°C")(np.divide(tenths, 10))
    if fahrenheit > 1 or not (ABSOLUTE_ZERO < low <= high and x < columns and y < rows):
        raise InputError(f"{path}: the UNI-T readings after the picture are damaged")
    levels, celsius = [grey.min(), grey.max()], [low, high]
    if levels[0] < grey[y, x] < levels[1] and low <= centre <= high:
        levels.insert(1, grey[y, x])
        celsius.insert(1, centre)
    note = (
        f"The camera stored only its readings ({low:.1f} to {high:.1f} °C, centre {centre:.1f} °C, at "
        f"emissivity {emissivity / 100:g}) and grey levels of stretched contrast. Other pixels are "
        "interpolated, and can be far off beside something much hotter."
    )
    return [Thermogram(np.interp(grey, levels, celsius), source=str(path), format="UNI-T BMP", notes=(note,))]
