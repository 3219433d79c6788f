"""The JPEG container, in whose application segments most cameras keep their measurements."""

import math
import struct
import warnings
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from thermojax.errors import InputError
from thermojax.imaging.thermogram import Position

MAGIC = b"\xff\xd8\xff"
APP1, APP3, START_OF_SCAN, END = 0xE1, 0xE3, 0xDA, 0xD9

_MAKE, _MODEL, _CHANGED, _DETAILS, _GPS, _TAKEN, _ZONE = 271, 272, 306, 0x8769, 0x8825, 36867, 36881


def segments(path: object, data: bytes) -> Iterator[tuple[int, bytes]]:
    """The marker (0xE1 for APP1) and payload of each segment before the compressed picture."""
    if not data.startswith(MAGIC):
        raise InputError(f"{path}: is not a JPEG")
    at = 2
    while at + 2 <= len(data):
        if data[at] != 0xFF:
            raise InputError(f"{path}: the JPEG is damaged: no segment starts at byte {at}")
        marker = data[at + 1]
        if marker in (START_OF_SCAN, END):
            return
        if marker == 0xFF:  # a fill byte
            at += 1
            continue
        end = at + 2 + max(2, int.from_bytes(data[at + 2 : at + 4]))
        if end > len(data):
            break
        yield marker, data[at + 4 : end]
        at = end
    raise InputError(f"{path}: the JPEG is truncated: it ends at byte {len(data):,}, before its picture")


def exif(path: object, data: bytes) -> tuple[str, datetime | None, Position | None]:
    """The camera, time and position, each empty if it is missing or damaged."""
    from PIL import Image

    found = (body for marker, body in segments(path, data) if marker == APP1 and body[:6] == b"Exif\0\0")
    payload = next(found, b"")
    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags.load(payload)
            make, model, changed = (_text(tags.get(tag)) for tag in (_MAKE, _MODEL, _CHANGED))
            details, gps = tags.get_ifd(_DETAILS), tags.get_ifd(_GPS)
    except (SyntaxError, ValueError, TypeError, KeyError, OSError, OverflowError, struct.error):
        return "", None, None
    brand = make.partition(" ")[0]
    camera = model if model.lower().startswith(brand.lower()) else f"{brand} {model}".strip()
    return (
        camera,
        exif_time(_text(details.get(_TAKEN)) or changed, _text(details.get(_ZONE))),
        exif_position(gps),
    )


def position(latitude: float, longitude: float, altitude: float | None) -> Position | None:
    """A position, if it is one. Cameras without a fix write zeros."""
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        return None
    return Position(latitude, longitude, altitude if altitude is None or math.isfinite(altitude) else None)


def _text(value: object) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""


def exif_time(clock: str, zone: str) -> datetime | None:
    for text in (clock + zone, clock):
        try:
            return datetime.fromisoformat(text.replace(":", "-", 2))
        except ValueError:
            continue
    return None


def exif_position(gps: Mapping[int, Any]) -> Position | None:
    def degrees(tag: int, negative: str) -> float:
        angle = sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
        return -angle if _text(gps.get(tag - 1)) == negative else angle

    try:
        altitude = float(gps[6]) * (-1 if gps.get(5) in (1, b"\1") else 1) if 6 in gps else None
        return position(degrees(2, "S"), degrees(4, "W"), altitude)
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
