"""A JPEG, PNG, BMP or TIFF whose colours stand for temperatures, or a 16-bit grey PNG of counts."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.formats import Options, exif, jpeg, tiff
from thermojax.imaging.formats.units import to_celsius
from thermojax.imaging.thermogram import Thermogram

_STATE_GRID_HEADER = re.compile(rb".{6}\d{14}", re.DOTALL)  # version, width, height, time


class OnlyColoursError(InputError):
    """The file is a whole picture, but holds no temperatures."""


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith((jpeg.MAGIC, b"\x89PNG", *tiff.MAGIC)) or (
        head[:2] == b"BM" and head[6:10] == bytes(4)
    )


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    from thermojax.imaging.pictures.pixels import load_pixels

    data = path.read_bytes()
    is_jpeg = data.startswith(jpeg.MAGIC)
    payload = _payload(path, data) if is_jpeg else b""
    pixels = load_pixels(path, str(path))
    if pixels.dtype != np.uint8:
        celsius, notes = to_celsius(path, pixels, options)
        return [Thermogram(celsius, source=str(path), format="16-bit PNG", notes=notes)]
    unread = f"has an unreadable payload of {len(payload):,} bytes after its picture" if payload else ""
    from thermojax.imaging.pictures.inversion import NoLimitsError, invert

    try:
        frame = invert(
            pixels,
            options.range,
            str(path),
            bar=options.bar,
            palette=options.bar_palette,
            scale=options.bar_scale,
            ocr=options.ocr,
        )
    except NoLimitsError as error:
        kind = (
            f"{unread}, truncated or of an unknown kind"
            if unread
            else "is a picture with no radiometric data"
        )
        raise OnlyColoursError(
            f"{path}: {kind}{error.cause and f', and {error.cause}'}. To estimate temperatures from its "
            "colours, give the °C at the ends of its scale bar: --range LO HI, or range=(lo, hi) in Python"
        ) from None
    if not is_jpeg:
        return [frame]
    notes = (*frame.notes, f"The file {unread}.") if unread else frame.notes
    return [frame.replace(notes=notes, **exif.of_jpeg(path, data, frame.shape))]


def _payload(path: Path, data: bytes) -> bytes:
    """What follows a whole JPEG's picture, less padding. Phones, too, keep things of their own there."""
    scan = 2 + sum(4 + len(body) for _, body in jpeg.segments(path, data))
    _, end, payload = data[scan:].partition(bytes([0xFF, jpeg.END]))
    if not end:
        raise InputError(f"{path}: the JPEG is truncated: it ends at byte {len(data):,}, within its picture")
    if _STATE_GRID_HEADER.match(payload):
        raise InputError(f"{path}: the State Grid data after the picture is truncated: it has no end mark")
    return payload if payload.strip(b"\0\xff\r\n ") else b""
