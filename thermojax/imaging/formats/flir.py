"""FLIR's files: a JPEG with one FFF block inside, and FFF, SEQ and CSQ files of blocks back to back.

A block is a directory of records. Four are read: the sensor's counts (plain, PNG or JPEG-LS), the camera's
calibration and settings, the GPS position, and the visible photograph.
"""

import io
import math
import struct
import zlib
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.formats import Frames, Options, cut_note, exif, jpeg
from thermojax.imaging.formats.orientation import quarter_turns
from thermojax.imaging.radiometry import (
    check_settings,
    counts_to_celsius,
    implausible_settings,
    within_range,
)
from thermojax.imaging.thermogram import Calibration, Pose, Position, Settings, Thermogram, check_size

MAGIC, _CHUNK = b"FFF\0", b"FLIR\0"
_PIXELS, _PHOTOGRAPH, _CAMERA, _GPS = 0x01, 0x0E, 0x20, 0x2B
_MAX_ENTRIES, _MAX_PADDING = 4096, 4096
_LEVEL_AND_SPAN = 0x338  # in the camera's record: the middle and the width of the scale, in counts


class _TruncatedError(InputError):
    """The file ends within a block."""


class _Record(NamedTuple):
    start: int  # in the file
    length: int
    subtype: int


def recognise(path: Path, head: bytes) -> bool:
    if not head.startswith(jpeg.MAGIC):
        return head.startswith(MAGIC)
    data = path.read_bytes()  # a long EXIF or XMP segment can push FLIR's own out of the head
    try:
        return any(_is_chunk(*segment) for segment in jpeg.segments(path, data))
    except InputError:
        # Another reader would say that there is no radiometric data, when it is only damaged.
        if _CHUNK + b"\1\0" in data:
            raise
        return False


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    with path.open("rb") as file:
        if file.read(4) != MAGIC:
            file.seek(0)
            return [_from_jpeg(path, file.read())]
        blocks, cut = _index(path, file)
    kind = "CSQ" if blocks[0][_PIXELS].subtype == JPEG_LS else "SEQ" if blocks[1:] or cut else "FFF"
    location = path.absolute()

    def load(number: int) -> Thermogram:
        name = f"{path}, frame {number}" if len(blocks) > 1 else str(path)
        try:
            with location.open("rb") as file:
                frame = _frame(name, file, blocks[number], source=str(path), format=f"FLIR {kind}")
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from error
        return frame.replace(notes=(*frame.notes, cut_note(len(blocks)))) if cut else frame

    return Frames(load, range(len(blocks)))


def _is_chunk(marker: int, payload: bytes) -> bool:
    return marker == jpeg.APP1 and payload.startswith(_CHUNK) and len(payload) >= 8


def scale_counts(path: Path) -> tuple[float, float] | None:
    """The sensor counts at the two ends of the scale with which the camera drew this JPEG's picture."""
    data = path.read_bytes()
    block = _block(path, data, list(jpeg.segments(path, data)))
    place = _directory(str(path), io.BytesIO(block), 0, len(block))[0][_CAMERA]
    record = block[place.start : place.start + place.length]
    if len(record) < _LEVEL_AND_SPAN + 8:
        return None
    level, span = struct.unpack_from(_byte_order(str(path), record, 0) + "ii", record, _LEVEL_AND_SPAN)
    return level - span / 2, level + span / 2


def photograph(path: Path) -> bytes:
    """The JPEG or PNG of the visible camera. It is empty if this is no FLIR JPEG, or holds none."""
    with path.open("rb") as file:
        if file.read(3) != jpeg.MAGIC or not recognise(path, jpeg.MAGIC):
            return b""
    data = path.read_bytes()
    block = _block(path, data, list(jpeg.segments(path, data)))
    place = _directory(str(path), io.BytesIO(block), 0, len(block))[0].get(_PHOTOGRAPH)
    picture = block[place.start + 32 : place.start + place.length] if place else b""
    return picture if picture.startswith((jpeg.MAGIC, _PNG_MAGIC)) else b""


def _block(path: Path, data: bytes, segments: Sequence[tuple[int, bytes]]) -> bytes:
    """The FFF block that a JPEG holds in parts."""
    chunks = sorted((body for marker, body in segments if _is_chunk(marker, body)), key=lambda body: body[6])
    if [(chunk[6], chunk[7]) for chunk in chunks] != [(i, len(chunks) - 1) for i in range(len(chunks))]:
        raise InputError(
            f"{path}: the FLIR data is damaged: it should have {chunks[0][7] + 1} parts, but those present "
            f"are numbered {[chunk[6] + 1 for chunk in chunks]}"
        )
    if data.rfind(b"\xff\xd9", sum(len(body) + 4 for _, body in segments)) < 0:
        raise InputError(f"{path}: the JPEG is truncated: its picture has no end")
    return b"".join(memoryview(chunk)[8:] for chunk in chunks)


def _from_jpeg(path: Path, data: bytes) -> Thermogram:
    segments = list(jpeg.segments(path, data))
    block = _block(path, data, segments)
    file = io.BytesIO(block)
    records, _ = _directory(str(path), file, 0, len(block))
    frame = _frame(str(path), file, records, source=str(path), format="FLIR JPEG")
    if frame.counts is not None and (turns := quarter_turns(frame.counts, data, segments)):
        arrays = ("temperature", "valid", "counts")
        frame = frame.replace(**{name: np.rot90(getattr(frame, name), turns).copy() for name in arrays})

    # Parsing EXIF takes longer than converting a small frame, so it waits until it has something to add.
    tags = b"".join(body for marker, body in segments if marker == jpeg.APP1 and body.startswith(b"Exif"))
    may_have_gps = any(
        tag in tags for tag in (b"\x88\x25\0\4", b"\x25\x88\4\0", b"\x88\x25\0\r", b"\x25\x88\r\0")
    )
    if frame.camera and frame.time and not may_have_gps:
        return frame
    facts = exif.of_jpeg(path, data, frame.shape)
    # The XT2 has its focal length where FLIR's own cameras have their field of view.
    pose, lens = facts.pop("pose"), frame.pose and frame.pose.focal_length
    pose = pose._replace(focal_length=pose.focal_length or lens) if pose else frame.pose
    return frame.replace(pose=pose, **{name: getattr(frame, name) or fact for name, fact in facts.items()})


def _written(file: BinaryIO) -> int:
    """The file's size, less the long run of zeros that a power cut leaves where its end was not written."""
    size = end = file.seek(0, io.SEEK_END)
    while end:
        start = file.seek(max(end - 2**16, 0))
        if (end := start + len(file.read(end - start).rstrip(b"\0"))) > start:
            break
    return end + 32 if size - end > 4 * _MAX_PADDING else size  # a whole frame may end in a few


def _index(path: Path, file: BinaryIO) -> tuple[list[dict[int, _Record]], bool]:
    """The records of every whole block, and whether the file ends within a further one."""
    size = _written(file)
    blocks: list[dict[int, _Record]] = []
    start = 0
    while start < size:
        try:
            records, end = _directory(f"{path}, frame {len(blocks)}", file, start, size)
        except _TruncatedError:
            file.seek(start)
            rest = file.read(4 * _LARGEST_SENSOR)
            # A block that another follows was not cut: its directory is wrong.
            if not blocks or not MAGIC.startswith(rest[:4]) or MAGIC in rest[4:]:
                raise
            return blocks, True
        blocks.append(records)
        file.seek(end)
        gap = file.read(_MAX_PADDING)
        alignment = (start - end) % 4
        if gap[alignment : alignment + 4] == MAGIC or (len(gap) == alignment and not MAGIC.startswith(gap)):
            start = end + alignment
        else:
            start = end + len(gap) - len(gap.lstrip(b"\0"))
    return blocks, False


def _directory(name: str, file: BinaryIO, start: int, size: int) -> tuple[dict[int, _Record], int]:
    """The records of the block at `start`, by type, and where the block ends."""
    header = _read(name, file, start, 64)
    order = next((o for o in "<>" if 100 <= struct.unpack_from(o + "I", header, 0x14)[0] < 200), None)
    if not header.startswith(MAGIC) or order is None:
        raise InputError(f"{name}: the FLIR data is damaged: there is no FFF header at byte {start:,}")
    offset, count = struct.unpack_from(order + "II", header, 0x18)
    if offset < 64 or count > _MAX_ENTRIES:
        raise InputError(f"{name}: the FLIR data is damaged: it claims {count:,} records at byte {offset:,}")
    entries = struct.iter_unpack(order + "HH8xII12x", _read(name, file, start + offset, 32 * count))
    records: dict[int, _Record] = {}
    spans = [(0, 64), (offset, offset + 32 * count)]
    for kind, subtype, at, length in entries:
        if kind and length:
            spans.append((at, at + length))
            if kind in (_PIXELS, _PHOTOGRAPH, _CAMERA, _GPS):
                records.setdefault(kind, _Record(start + at, length, subtype))
    end = start + max(stop for _, stop in spans)
    if end > size and _lacks_only_padding(file, records.get(_PIXELS), end, size):
        pixels = records[_PIXELS]
        records[_PIXELS], end = pixels._replace(length=size - pixels.start), size
    if end > size:
        raise _TruncatedError(f"{name}: the FLIR data is truncated: it needs {end:,} bytes and has {size:,}")
    for kind, what in ((_PIXELS, "sensor counts"), (_CAMERA, "camera constants")):
        if kind not in records:
            raise InputError(f"{name}: the FLIR data holds no {what}, so it has no temperatures")
        at, length = records[kind].start - start, records[kind].length
        if sum(first < at + length and at < stop for first, stop in spans) > 1:
            raise InputError(f"{name}: the FLIR data is damaged: its {what} overlap another record")
    return records, end


def _lacks_only_padding(file: BinaryIO, pixels: _Record | None, end: int, size: int) -> bool:
    """A CSQ file may stop within the zeros that follow the end marker of its last frame."""
    if not pixels or pixels.subtype != JPEG_LS or not pixels.start + pixels.length == end < size + 32:
        return False
    file.seek(size - 32)
    return file.read().rstrip(b"\0").endswith(b"\xff\xd9")


def _read(name: str, file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    data = file.read(length)
    if len(data) < length:
        raise _TruncatedError(f"{name}: the FLIR data is truncated: it ends before byte {start + length:,}")
    return data


def _frame(name: str, file: BinaryIO, records: dict[int, _Record], *, source: str, format: str) -> Thermogram:
    data = {kind: _read(name, file, *record[:2]) for kind, record in records.items() if kind != _PHOTOGRAPH}
    counts = _counts(name, data[_PIXELS], records[_PIXELS].subtype)
    camera = _camera_record(name, data[_CAMERA])
    temperature, valid, notes = _temperatures(counts, camera)
    half = math.radians(camera.field_of_view) / 2
    return Thermogram(
        temperature,
        valid,
        source=source,
        format=format,
        camera=camera.model,
        time=camera.time,
        position=_position(data.get(_GPS, b"")),
        settings=camera.settings,
        calibration=camera.calibration,
        counts=counts,
        pose=Pose(focal_length=counts.shape[1] / 2 / math.tan(half)) if 0 < half < 1.5 else None,
        notes=notes,
    )


class _CameraRecord(NamedTuple):
    model: str
    time: datetime | None
    settings: Settings
    calibration: Calibration
    field_of_view: float  # degrees across


def _camera_record(name: str, record: bytes) -> _CameraRecord:
    order = _byte_order(name, record, 0x310)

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
    check_settings(name, settings, calibration)
    model = " ".join(record[0xD4:0xF4].partition(b"\0")[0].decode(errors="replace").split())
    return _CameraRecord(model, _time(record, order), settings, calibration, *floats(0x1B4, 1))


def _temperatures(
    counts: np.ndarray, camera: _CameraRecord
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Temperatures, which of them are in the camera's range, and notes."""
    # A frame has far fewer distinct counts than pixels.
    least, most, calibration = int(counts.min()), int(counts.max()), camera.calibration
    table = np.empty(most + 1, np.float32)
    with np.errstate(over="ignore"):
        table[least:] = counts_to_celsius(np.arange(least, most + 1), calibration, camera.settings)
    temperature = table.take(counts)
    valid, notes = within_range(temperature, calibration.low, calibration.high)
    return temperature, valid, implausible_settings(camera.settings) + notes


def _position(record: bytes) -> Position | None:
    """From the GPS record, which recordings have in place of EXIF."""
    if len(record) < 0x24 or record[8] not in b"NS" or record[10] not in b"EW":
        return None
    latitude, longitude, altitude = struct.unpack_from("<ddf" if record[0] else ">ddf", record, 0x10)
    north, east = (1 if record[8:9] == b"N" else -1), (1 if record[10:11] == b"E" else -1)
    return exif.position(north * abs(latitude), east * abs(longitude), round(altitude, 2))


def _time(record: bytes, order: str) -> datetime | None:
    if len(record) < 0x38E:
        return None
    seconds, milliseconds, minutes_west = struct.unpack_from(order + "IIh", record, 0x384)
    if not seconds:
        return None
    zone = timezone(timedelta(minutes=-minutes_west if abs(minutes_west) < 1440 else 0))
    return datetime.fromtimestamp(seconds, zone) + timedelta(milliseconds=milliseconds & 0xFFFF)


BIG_ENDIAN, LITTLE_ENDIAN, PNG, JPEG_LS = 1, 2, 3, 4
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_DEFLATE_RATIO = 1032  # the most that deflate can compress
_LARGEST_SENSOR = 2048 * 1536


def _byte_order(name: str, record: bytes, length: int) -> str:
    """Each record has its own: the one in which its first number reads 2."""
    if len(record) < length or record[:2] not in (b"\2\0", b"\0\2"):
        raise InputError(f"{name}: the FLIR data is damaged: a record is too short or has no byte-order mark")
    return "<" if record[0] else ">"


def _counts(name: str, record: bytes, subtype: int) -> np.ndarray:
    """The counts as uint16 [row, column]."""
    order = _byte_order(name, record, 32)
    columns, rows = struct.unpack_from(order + "HH", record, 2)
    check_size(name, rows, columns)
    data = record[32:]
    if subtype == PNG:
        samples = _png(name, data, rows, columns)
    elif subtype == JPEG_LS:
        samples, order = _jpeg_ls(name, data, rows, columns), "<"
    elif subtype in (BIG_ENDIAN, LITTLE_ENDIAN):
        if (
            not 0
            <= len(data) - 2 * rows * columns
            < min(2 * rows, 2 * columns, 32) + 2 * (rows * columns % 2)
        ):
            raise InputError(f"{name}: claims {columns} x {rows} pixels, but holds {len(data) // 2:,}")
        samples = data
        if order != (">" if subtype == BIG_ENDIAN else "<"):
            order = _smoother_order(data, rows * columns, "<>" if subtype == LITTLE_ENDIAN else "><")
    else:
        raise InputError(f"{name}: the sensor counts are stored in an unknown way (subtype {subtype})")
    return np.frombuffer(samples, order + "u2", rows * columns).reshape(rows, columns).astype(np.uint16)


def _smoother_order(data: bytes, size: int, orders: str) -> str:
    """The byte order of a record whose two marks disagree. The wrong one magnifies noise 256 times."""
    return min(orders, key=lambda o: np.abs(np.diff(np.frombuffer(data, o + "u2", size).astype(int))).sum())


def _png(name: str, data: bytes, rows: int, columns: int) -> bytes:
    """The samples' bytes as stored, which FLIR puts in the record's order and not in PNG's."""
    from PIL import Image

    header, stream = _png_chunks(name, data)
    width, height, depth, colour, _, _, interlaced = struct.unpack(">IIBBBBB", header)
    if (width, height, depth, colour) != (columns, rows, 16, 0):
        raise InputError(
            f"{name}: holds no real radiometric data: the sensor's {columns} x {rows} 16-bit counts should "
            f"be where there is a {width} x {height} {depth}-bit {'colour' if colour else 'grey'} PNG"
        )
    size = rows * (2 * columns + 1)
    if size > _DEFLATE_RATIO * len(stream):
        raise InputError(f"{name}: claims {columns} x {rows} pixels in a PNG of {len(data):,} bytes")
    try:
        samples = Image.frombytes("I;16", (columns, rows), stream, "zip", "I;16", interlaced).tobytes()
        # Pillow leaves the rows black that a short stream does not reach.
        if not any(samples[-2 * columns :]) and len(zlib.decompressobj().decompress(stream, size)) < size:
            raise ValueError("not enough image data")
    except (ValueError, OSError, zlib.error) as error:
        raise InputError(f"{name}: the PNG of sensor counts is damaged: {error}") from error
    return samples


def _png_chunks(name: str, data: bytes) -> tuple[bytes, bytes]:
    """The header and the compressed stream. Pillow's own reader skips the stream's checksums."""
    chunks: dict[bytes, list[memoryview]] = {}
    view, at = memoryview(data), len(_PNG_MAGIC)
    while data.startswith(_PNG_MAGIC) and b"IEND" not in chunks:
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if zlib.crc32(view[at + 4 : end]).to_bytes(4) != data[end : end + 4]:
            raise InputError(f"{name}: the PNG of sensor counts is truncated or damaged: a checksum fails")
        chunks.setdefault(data[at + 4 : at + 8], []).append(view[at + 8 : end])
        at = end + 4
    header = b"".join(chunks.get(b"IHDR", ()))
    if len(header) != 13:
        raise InputError(f"{name}: the PNG of sensor counts is damaged: it has no header")
    return header, b"".join(chunks.get(b"IDAT", ()))


def _jpeg_ls(name: str, data: bytes, rows: int, columns: int) -> bytes:
    from imagecodecs import jpegls_decode

    headers = [body[:6] for marker, body in jpeg.segments(name, data) if marker == 0xF7]
    if [header[1:] for header in headers] != [struct.pack(">HHB", rows, columns, 1)] or headers[0][0] <= 8:
        raise InputError(f"{name}: the JPEG-LS record is not the sensor's {columns} x {rows} 16-bit counts")
    if rows * columns > max(_LARGEST_SENSOR, 100 * len(data)):
        raise InputError(f"{name}: claims {columns} x {rows} pixels in a JPEG-LS of {len(data):,} bytes")
    if b"\xff\xd9" not in data:
        raise InputError(f"{name}: the JPEG-LS of sensor counts is truncated")
    try:
        return jpegls_decode(data).astype("<u2", copy=False).tobytes()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{name}: the JPEG-LS of sensor counts is damaged: {error}") from error
