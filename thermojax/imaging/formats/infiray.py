"""InfiRay's files: the JPEGs of the P2 Pro, and the IRG files of its hand-held cameras and Autel's drones.

A P2 Pro frame is turned clockwise if its picture is upright. JPEGs from sensors of another size are refused,
since their scale is not known.
"""

import io
import struct
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.formats import Options, exif, jpeg
from thermojax.imaging.formats.units import known
from thermojax.imaging.thermogram import Settings, Thermogram, check_size

IRG_MAGIC = (b"\xca\xac", b"\xba\xab", b"\x04\xa0")
SIGNATURE = b"IJPEG\0"
APP2, APP5 = 0xE2, 0xE5
ROWS, COLUMNS, STEPS_PER_KELVIN = 192, 256, 64

_SIZES = struct.Struct("<32xQ8xQ2xH4xQ")  # bytes of signal and of temperatures, width, bytes of photograph
_SCENE = struct.Struct("<5f")  # air, distance, emissivity, humidity, reflected
_IRG = struct.Struct("<8xHH18xI8xI")  # rows, columns, emissivity, distance


def recognise(path: Path, head: bytes) -> bool:
    if head.startswith(jpeg.MAGIC):
        return SIGNATURE in head and _description(path, path.read_bytes()) is not None
    return head.startswith(IRG_MAGIC)


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    data = path.read_bytes()
    return [_p2_pro(path, data) if data.startswith(jpeg.MAGIC) else _irg(path, data)]


def _description(path: Path, data: bytes) -> bytes | None:
    bodies = (body for marker, body in jpeg.segments(path, data) if marker == APP2)
    return next((body for body in bodies if body[4:].startswith(SIGNATURE)), None)


def _p2_pro(path: Path, data: bytes) -> Thermogram:
    from PIL import JpegImagePlugin

    segments = list(jpeg.segments(path, data))
    signal, size, columns, photograph = _SIZES.unpack_from((_description(path, data) or b"").ljust(80, b"\0"))
    if (signal, size, columns) != (2 * ROWS * COLUMNS, 2 * ROWS * COLUMNS, COLUMNS):
        raise InputError(
            f"{path}: of InfiRay's JPEGs only those of {COLUMNS} x {ROWS} pixels are read, and this is "
            "another kind or damaged; export it as IRG or CSV"
        )
    payload = b"".join(body for marker, body in segments if marker == jpeg.APP3)
    if len(payload) - signal - size not in (0, photograph):
        raise InputError(
            f"{path}: has {len(payload):,} of {signal + size + photograph:,} bytes of InfiRay data"
        )
    steps = np.frombuffer(payload, "<u2", ROWS * COLUMNS, signal).reshape(ROWS, COLUMNS)
    temperature = known(steps / STEPS_PER_KELVIN + ABSOLUTE_ZERO)
    if np.isnan(temperature).all():
        raise InputError(f"{path}: the InfiRay data is blank")
    try:
        with warnings.catch_warnings(action="ignore"):
            width, height = JpegImagePlugin.JpegImageFile(io.BytesIO(data)).size
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: the JPEG is damaged ({error})") from error
    settings = None
    if len(scene := dict(segments).get(APP5, b"")) >= _SCENE.size:
        air, distance, emissivity, humidity, reflected = _SCENE.unpack_from(scene)
        settings = Settings(emissivity, distance, reflected, air, humidity) if 0 < emissivity <= 1 else None
    temperature = np.rot90(temperature, -1).copy() if height > width else temperature
    facts = exif.of_jpeg(path, data, temperature.shape)
    return Thermogram(temperature, source=str(path), format="InfiRay JPEG", settings=settings, **facts)


def _irg(path: Path, data: bytes) -> Thermogram:
    import infiray_irg

    try:
        rows, columns, emissivity, distance = _IRG.unpack_from(data)
        check_size(path, rows, columns)
        # Its one warning is of two header fields that differ, and it uses neither.
        with warnings.catch_warnings(action="ignore"):
            _, celsius, _ = infiray_irg.load(data)
    except InputError:
        raise
    except Exception as error:  # struct's, Pillow's and its own
        raise InputError(f"{path}: the IRG file is truncated or damaged ({error})") from error
    # The other settings' places in the header are not known for sure, so there are no `Settings`.
    note = f"the camera was set to emissivity {emissivity / 1e4:g} and distance {distance / 1e4:g} m"
    return Thermogram(known(celsius), source=str(path), format="InfiRay IRG", notes=(note,))
