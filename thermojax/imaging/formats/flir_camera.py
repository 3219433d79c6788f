"""The records of an FFF block that describe the camera and the scene, and the temperatures they imply."""

import math
import struct
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.formats import jpeg
from thermojax.imaging.formats.flir_pixels import byte_order
from thermojax.imaging.radiometry import counts_to_celsius
from thermojax.imaging.settings import check, doubts, off_curve
from thermojax.imaging.thermogram import Calibration, Position, Settings


class Camera(NamedTuple):
    model: str
    time: datetime | None
    settings: Settings
    calibration: Calibration


def parse(name: str, record: bytes) -> Camera:
    order = byte_order(name, record, 0x310)

    def floats(offset: int, count: int) -> tuple[float, ...]:
        return struct.unpack_from(f"{order}{count}f", record, offset)

    # Seven digits are what float32 holds: an emissivity of 0.95 should not read 0.949999988.
    emissivity, distance, reflected, air, window, transmission, _, humidity = (
        float(f"{value:.7g}") for value in floats(0x20, 8)
    )
    reflected, air, window = (round(kelvin + ABSOLUTE_ZERO, 4) for kelvin in (reflected, air, window))
    humidity = humidity / 100 if humidity > 2 else humidity  # some cameras store per cent
    settings = Settings(emissivity, distance, reflected, air, humidity, window, transmission)

    r1, b, f = floats(0x58, 3)
    o, r2 = struct.unpack_from(order + "if", record, 0x308)
    calibration = Calibration(r1, r2, b, f, o, *floats(0x70, 5))
    if not (all(map(math.isfinite, calibration[:10])) and r1 > 0 and r2 > 0 and 100 < b < 100_000):
        raise InputError(
            f"{name}: the camera's calibration is missing or damaged: R1={r1:g} R2={r2:g} B={b:g}"
        )
    high, low = floats(0x98, 2)
    if 0 <= low < high:
        calibration = calibration._replace(low=low + ABSOLUTE_ZERO, high=high + ABSOLUTE_ZERO)
    check(name, settings, calibration)
    model = " ".join(record[0xD4:0xF4].partition(b"\0")[0].decode(errors="replace").split())
    return Camera(model, _time(record, order), settings, calibration)


def convert(counts: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Temperatures, which of them are in the camera's range, and notes."""
    # A frame has far fewer distinct counts than pixels.
    least, most, calibration = int(counts.min()), int(counts.max()), camera.calibration
    table = np.empty(most + 1, np.float32)
    with np.errstate(over="ignore"):
        table[least:] = counts_to_celsius(np.arange(least, most + 1), calibration, camera.settings)
    temperature = table.take(counts)
    valid = (temperature >= calibration.low) & (temperature <= calibration.high)
    notes = doubts(camera.settings)
    if not valid.all():
        above = np.count_nonzero(temperature > calibration.high)
        below = np.count_nonzero(temperature < calibration.low)
        causes = {
            f"above the camera's limit of {calibration.high:.0f} °C, and may be hotter than shown": above,
            f"below the camera's limit of {calibration.low:.0f} °C": below,
        }
        notes += tuple(f"{n:,} of {valid.size:,} pixels are {cause}." for cause, n in causes.items() if n)
        notes += off_curve(np.isnan(temperature))
    return temperature, valid, notes


def position(record: bytes) -> Position | None:
    """From the GPS record, which recordings have in place of EXIF."""
    if len(record) < 0x24 or record[8] not in b"NS" or record[10] not in b"EW":
        return None
    latitude, longitude, altitude = struct.unpack_from("<ddf" if record[0] else ">ddf", record, 0x10)
    north, east = (1 if record[8:9] == b"N" else -1), (1 if record[10:11] == b"E" else -1)
    return jpeg.position(north * abs(latitude), east * abs(longitude), round(altitude, 2))


def _time(record: bytes, order: str) -> datetime | None:
    if len(record) < 0x38E:
        return None
    seconds, milliseconds, minutes_west = struct.unpack_from(order + "IIh", record, 0x384)
    if not seconds:
        return None
    zone = timezone(timedelta(minutes=-minutes_west if abs(minutes_west) < 1440 else 0))
    return datetime.fromtimestamp(seconds, zone) + timedelta(milliseconds=milliseconds & 0xFFFF)
