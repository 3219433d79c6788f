"""FLIR's containers: a JPEG with one FFF block inside, and FFF, SEQ and CSQ files of blocks back to back."""

import io
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from thermojax.errors import InputError
from thermojax.imaging.formats import Frames, Options, flir_camera, flir_pixels, jpeg
from thermojax.imaging.thermogram import Thermogram

MAGIC, _CHUNK = b"FFF\0", b"FLIR\0"
_PIXELS, _CAMERA, _GPS = 0x01, 0x20, 0x2B
_MAX_ENTRIES, _MAX_PADDING = 4096, 4096
_LEVEL_AND_SPAN = 0x338  # in the camera's record: the middle and the width of the scale, in counts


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
        blocks = _index(path, file)
    kind = "CSQ" if blocks[0][_PIXELS].subtype == flir_pixels.JPEG_LS else "SEQ" if blocks[1:] else "FFF"
    location = path.absolute()

    def load(number: int) -> Thermogram:
        name = f"{path}, frame {number}" if len(blocks) > 1 else str(path)
        try:
            with location.open("rb") as file:
                return _frame(name, file, blocks[number], source=str(path), format=f"FLIR {kind}")
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from error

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
    level, span = struct.unpack_from(
        flir_pixels.byte_order(str(path), record, 0) + "ii", record, _LEVEL_AND_SPAN
    )
    return level - span / 2, level + span / 2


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

    # Parsing EXIF takes longer than converting a small frame, so it waits until it has something to add.
    tags = b"".join(body for marker, body in segments if marker == jpeg.APP1 and body.startswith(b"Exif"))
    may_have_gps = any(
        tag in tags for tag in (b"\x88\x25\0\4", b"\x25\x88\4\0", b"\x88\x25\0\r", b"\x25\x88\r\0")
    )
    if frame.camera and frame.time and (frame.position or not may_have_gps):
        return frame
    camera, time, position = jpeg.exif(path, data)
    return frame.replace(
        camera=frame.camera or camera, time=frame.time or time, position=frame.position or position
    )


def _index(path: Path, file: BinaryIO) -> list[dict[int, _Record]]:
    """The records of every block. All are found first, so that a cut recording never looks whole."""
    size = file.seek(0, io.SEEK_END)
    blocks: list[dict[int, _Record]] = []
    start = 0
    while start < size:
        records, end = _directory(f"{path}, frame {len(blocks)}", file, start, size)
        blocks.append(records)
        file.seek(end)
        gap = file.read(_MAX_PADDING)
        alignment = (start - end) % 4
        if gap[alignment : alignment + 4] == MAGIC or (len(gap) == alignment and not MAGIC.startswith(gap)):
            start = end + alignment
        else:
            start = end + len(gap) - len(gap.lstrip(b"\0"))
    return blocks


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
            if kind in (_PIXELS, _CAMERA, _GPS):
                records.setdefault(kind, _Record(start + at, length, subtype))
    end = start + max(stop for _, stop in spans)
    if end > size and _lacks_only_padding(file, records.get(_PIXELS), end, size):
        pixels = records[_PIXELS]
        records[_PIXELS], end = pixels._replace(length=size - pixels.start), size
    if end > size:
        raise InputError(f"{name}: the FLIR data is truncated: it needs {end:,} bytes and has {size:,}")
    for kind, what in ((_PIXELS, "sensor counts"), (_CAMERA, "camera constants")):
        if kind not in records:
            raise InputError(f"{name}: the FLIR data holds no {what}, so it has no temperatures")
        at, length = records[kind].start - start, records[kind].length
        if sum(first < at + length and at < stop for first, stop in spans) > 1:
            raise InputError(f"{name}: the FLIR data is damaged: its {what} overlap another record")
    return records, end


def _lacks_only_padding(file: BinaryIO, pixels: _Record | None, end: int, size: int) -> bool:
    """A CSQ file may stop within the zeros that follow the end marker of its last frame."""
    if (
        not pixels
        or pixels.subtype != flir_pixels.JPEG_LS
        or not pixels.start + pixels.length == end < size + 32
    ):
        return False
    file.seek(size - 32)
    return file.read().rstrip(b"\0").endswith(b"\xff\xd9")


def _read(name: str, file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    data = file.read(length)
    if len(data) < length:
        raise InputError(f"{name}: the FLIR data is truncated: it ends before byte {start + length:,}")
    return data


def _frame(name: str, file: BinaryIO, records: dict[int, _Record], *, source: str, format: str) -> Thermogram:
    data = {kind: _read(name, file, record.start, record.length) for kind, record in records.items()}
    counts = flir_pixels.counts(name, data[_PIXELS], records[_PIXELS].subtype)
    camera = flir_camera.parse(name, data[_CAMERA])
    temperature, valid, notes = flir_camera.convert(counts, camera)
    return Thermogram(
        temperature,
        valid,
        source=source,
        format=format,
        camera=camera.model,
        time=camera.time,
        position=flir_camera.position(data.get(_GPS, b"")),
        settings=camera.settings,
        calibration=camera.calibration,
        counts=counts,
        notes=notes,
    )
