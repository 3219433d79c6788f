"""EXIF and XMP, in a JPEG or a TIFF: the camera, time, position and pose."""

import math
import re
import struct
import warnings
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermojax.imaging.formats import jpeg
from thermojax.imaging.thermogram import Pose, Position, Thermogram

if TYPE_CHECKING:
    from PIL.Image import Exif

_MAKE, _MODEL, _CHANGED, _XMP, _DETAILS, _GPS, _TAKEN, _ZONE = 271, 272, 306, 700, 34665, 34853, 36867, 36881
_FOCAL_LENGTH, _PLANE_RESOLUTION, _PLANE_UNIT, _EQUIVALENT = 37386, 41486, 41488, 41989
_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # in each _PLANE_UNIT
_FILM_DIAGONAL = math.hypot(36, 24)  # mm
_PITCHES = (0.004, 0.06)  # mm between the pixels of thermal sensors
# The names in XMP of Pose's attributes. Those of DJI are first.
_NAMES = {
    "yaw": "GimbalYawDegree",
    "pitch": "GimbalPitchDegree",
    "roll": "GimbalRollDegree",
    "height": "RelativeAltitude|MAVRelativeAltitude",
    "distance": "LRFTargetDistance",
}
_DAMAGE = (SyntaxError, ValueError, TypeError, LookupError, OSError, ArithmeticError, struct.error)


def of_jpeg(path: object, data: bytes, shape: tuple[int, int] = (1, 1)) -> dict[str, Any]:
    """The `camera`, `time`, `position` and `pose` of a frame of `shape`. What is damaged is left empty."""
    from PIL import Image

    bodies = [body for marker, body in jpeg.segments(path, data) if marker == jpeg.APP1]
    xmp = b"".join(body for body in bodies if body.startswith(b"http://ns.adobe.com/xap/"))
    try:
        with warnings.catch_warnings(action="ignore"):
            (tags := Image.Exif()).load(next((body for body in bodies if body[:6] == b"Exif\0\0"), b""))
            return _facts(tags, xmp, shape)
    except _DAMAGE:
        return _facts(Image.Exif(), xmp, shape)


def of_tiff(path: Path, offset: int, shape: tuple[int, int]) -> dict[str, Any]:
    """The same of the page at `offset` in a TIFF."""
    from PIL import Image

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = file.read(4)
            tags = Image.Exif()
            tags.bigtiff, tags.endian = b"+" in header, "<" if header[:2] == b"II" else ">"
            tags.load_from_fp(file, offset)
            return _facts(tags, b"", shape, changed=False)
    except _DAMAGE:
        return _facts(Image.Exif(), b"", shape)


def _facts(tags: "Exif", xmp: bytes, shape: tuple[int, int], changed: bool = True) -> dict[str, Any]:
    details = {tag: tags[tag] for tag in (_TAKEN, _ZONE) if tag in tags} | tags.get_ifd(_DETAILS)
    make, model = _text(tags.get(_MAKE)), _text(tags.get(_MODEL))
    brand = make.partition(" ")[0]
    clock = _text(details.get(_TAKEN)) or _text(tags.get(_CHANGED)) * changed
    return {
        "camera": model if model.lower().startswith(brand.lower()) else f"{brand} {model}".strip(),
        "time": _time(clock, _text(details.get(_ZONE))),
        "position": _position(tags.get_ifd(_GPS)),
        "pose": _pose(
            xmp + _packet(tags.get(_XMP)) + _packet(details.get(_XMP)), _focal_length(details, shape)
        ),
    }


def position(latitude: float, longitude: float, altitude: float | None) -> Position | None:
    """A position, if it is one. Cameras without a fix write zeros."""
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        return None
    return Position(latitude, longitude, altitude if altitude is None or math.isfinite(altitude) else None)


def _text(value: object) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""


def _packet(value: object) -> bytes:
    """XMP, whichever type of tag it was stored as."""
    value = value[0] if isinstance(value, tuple) and value else value
    return value if isinstance(value, bytes) else _text(value).encode()


def _time(clock: str, zone: str) -> datetime | None:
    for text in (clock + zone, clock):
        try:
            return datetime.fromisoformat(text.replace(":", "-", 2))
        except ValueError:
            continue
    return None


def _position(gps: Mapping[int, Any]) -> Position | None:
    def degrees(tag: int, negative: str) -> float:
        angle = sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
        return -angle if _text(gps.get(tag - 1)) == negative else angle

    try:
        altitude = float(gps[6]) * (-1 if gps.get(5) in (1, b"\1") else 1) if 6 in gps else None
        return position(degrees(2, "S"), degrees(4, "W"), altitude)
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None


def _focal_length(details: Mapping[int, Any], shape: tuple[int, int]) -> float | None:
    """In pixels."""
    try:
        mm, resolution, equivalent = (
            float(details.get(tag, 0)) for tag in (_FOCAL_LENGTH, _PLANE_RESOLUTION, _EQUIVALENT)
        )
    except (TypeError, ValueError):
        return None
    if mm > 0 and resolution > 0:
        unit = _MM.get(details.get(_PLANE_UNIT, 2), 0)
        # FLIR's cores, as in the XT2, write the sensor's width where its pixels per unit belong.
        for pitch in (resolution * unit / max(shape), unit / resolution)[:: 1 if resolution < 20 else -1]:
            if _PITCHES[0] < pitch < _PITCHES[1]:
                return mm / pitch
    return equivalent / _FILM_DIAGONAL * math.hypot(*shape) if equivalent > 0 else None


def _pose(xmp: bytes, focal_length: float | None) -> Pose | None:
    text, found = xmp.decode("latin-1"), {}
    for name, names in _NAMES.items():
        if match := re.search(
            rf""":(?:{names})(?:=["']|>)([-+]?\d{{1,12}}\.?\d*)(?:/([1-9]\d{{0,11}}))?""", text
        ):
            found[name] = float(match[1]) / float(match[2] or 1)
    if found.get("distance", 1) <= 0 or re.search(r""":LRFStatus(=["']|>)(?!Normal)""", text):
        found.pop("distance", None)
    return Pose(**found, focal_length=focal_length) if found or focal_length else None


def tags(frame: Thermogram) -> dict[int, Any]:
    """A frame's camera, time, position and pose, where mapping programs look for them."""
    written: dict[int, Any] = {}
    details: dict[int, Any] = {}
    if frame.camera:
        written[_MAKE], _, written[_MODEL] = frame.camera.partition(" ")
    if frame.time:
        details[_TAKEN] = frame.time.strftime("%Y:%m:%d %H:%M:%S")
        details |= {_ZONE: f"{zone[:3]}:{zone[3:5]}"} if (zone := frame.time.strftime("%z")) else {}
    if frame.position:
        latitude, longitude, altitude = map(float, (*frame.position[:2], frame.position.altitude or 0))
        gps = {0: b"\2\2\0\0", 1: "NS"[latitude < 0], 3: "EW"[longitude < 0]}
        for tag, angle in (2, abs(latitude)), (4, abs(longitude)):
            minutes, seconds = divmod(round(angle * 3600, 6), 60)
            gps[tag] = (*divmod(minutes, 60), round(seconds, 6))
        known = frame.position.altitude is not None
        written[_GPS] = gps | ({5: bytes([altitude < 0]), 6: abs(altitude)} if known else {})
    if pose := frame.pose:
        if pose.focal_length:
            details[_EQUIVALENT] = min(
                round(pose.focal_length * _FILM_DIAGONAL / math.hypot(*frame.shape)), 65535
            )
        values = {names.partition("|")[0]: getattr(pose, name) for name, names in _NAMES.items()}
        stated = "".join(f' drone-dji:{name}="{v:+.3f}"' for name, v in values.items() if v is not None)
        written[_XMP] = (
            '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
            '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
            f'<rdf:Description rdf:about="" xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"{stated}/>'
            "</rdf:RDF></x:xmpmeta>"
        ).encode()
    if details:
        written[_DETAILS] = details
    return written
