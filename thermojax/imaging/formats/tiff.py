"""TIFF, a frame a page.

Floats are °C unless the file or `unit` says otherwise. Integers need `scale`, with `offset` and `unit`,
unless the file or its camera has one. Colour and 8-bit TIFFs are pictures, not temperatures. A TIFF that
`write` made describes itself, so it ignores those options. What has GDAL's tags, a mask or several bands
is read by `geotiff`.
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError, check_version
from thermojax.files.units import unit_named
from thermojax.imaging.formats import Frames, Options, cut_note, exif
from thermojax.imaging.formats.units import IntegerScale, to_celsius
from thermojax.imaging.maps import Georeference
from thermojax.imaging.thermogram import MAX_PIXELS, Pose, Position, Settings, Thermogram, check_size

if TYPE_CHECKING:
    import tifffile

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SIGNATURE, VERSION = '{"thermojax": ', 1
MAX_RASTER_PIXELS = 4_000_000_000  # when read by windows

_DESCRIPTION, _ORIENTATION, _SOFTWARE, _NO_DATA = 270, 274, 305, 42113
_VALID = 65000  # in the range for private use: `valid`, a bit a pixel, which other readers pass over
_RIPPLE = 65001  # likewise a picture's `ripple`, as deflated float16
_GDAL_TAGS = (33550, 33922, 34264, 34735, 42112)  # the place on the map, and the bands' metadata
_OVERVIEW, _MASK = 1, 4  # kinds of page
_CAMERA_SCALES = {
    "workswell": (0.025, -100.0),
    "micasense altum": (0.01, ABSOLUTE_ZERO),
}  # °C a count, and at 0
_SAMPLE = 1024  # pixels along a large raster's longer side, by which its numbers are checked
_CLASSIC_BYTES = 2**31


def recognise(path: Path, head: bytes) -> bool:
    if not head.startswith(MAGIC):
        return False
    try:
        with _opened(path) as file:
            return not _is_picture(file.pages.first)
    except InputError:
        return True  # so that `frames` says what is wrong


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    return Frames(lambda place: Page(path, place, options).whole(), pages(path))


class Place(NamedTuple):
    """Where a frame starts in the file, its size, and whether GDAL keeps something of it elsewhere."""

    offset: int
    pixels: int
    gdal: bool
    notes: tuple[str, ...] = ()


def pages(path: Path) -> list[Place]:
    from tifffile import TiffFileError

    with _opened(path) as file:
        found, ends = [], []
        # The cut may lie within a page's tags; `_whole_pages` finds that out.
        with suppress(TiffFileError):
            for page in file.pages:
                ends.append(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)), default=0))
                pixels = page.size // getattr(page, "samplesperpixel", 1)
                found.append((page.offset, pixels, getattr(page, "subfiletype", 0)))
        whole = _whole_pages(file, ends) if not any(kind & (_OVERVIEW | _MASK) for *_, kind in found) else 0
        if not whole:
            _check_complete(path, file, len(found))
    found, notes = (found[:whole], (cut_note(whole),)) if whole else (found, ())
    beside = (path.with_suffix(".tfw"), Path(f"{path}.aux.xml"), Path(f"{path}.msk"))
    more = any(kind & _MASK for *_, kind in found) or any(map(Path.is_file, beside))
    if places := [
        Place(offset, pixels, more, notes) for offset, pixels, kind in found if not kind & (_OVERVIEW | _MASK)
    ]:
        return places
    raise InputError(f"{path}: the TIFF holds no image")


class Page:
    """One frame of a TIFF, of which any part can be read."""

    def __init__(self, path: Path, place: Place, options: Options) -> None:
        import tifffile

        offset, _, gdal, cut = place
        self._path, self._band, self._checked, self._ripple = path, None, False, None
        with _opened(path) as file:
            first = offset == file.pages.first.offset
            file.filehandle.seek(offset)
            page = tifffile.TiffPage(file, index=0)
            _check_page(path, page, file.filehandle.size)
            self.shape, floats = (page.imagelength, page.imagewidth), page.dtype.kind == "f"  # type: ignore[union-attr]
            self._own = floats and page.description.startswith(SIGNATURE)
            self._facts = (
                _restored(path, page.description) if self._own else exif.of_tiff(path, offset, self.shape)
            )
            self._orientation = int(page.tags.valueof(_ORIENTATION, 1))
            gdal |= any(tag in page.tags for tag in _GDAL_TAGS + (_NO_DATA,) * (not self._own))
            if gdal or page.samplesperpixel > 1 or math.prod(self.shape) > MAX_PIXELS:
                from thermojax.imaging.formats.geotiff import Band

                self._band = Band(path, None if first else offset, options.band)
            else:
                self._values = np.ma.masked_array(page.asarray().reshape(self.shape))
                if self._own and (bits := page.tags.valueof(_VALID)) is not None:
                    valid = np.unpackbits(np.frombuffer(bits, np.uint8))[: self._values.size]
                    self._values.mask = ~valid.reshape(self.shape).astype(bool)
                if self._own and (packed := page.tags.valueof(_RIPPLE)) is not None:
                    unpacked = zlib.decompressobj().decompress(packed, 2 * self._values.size)
                    self._ripple = np.frombuffer(unpacked, "<f2").reshape(self.shape).astype(np.float32)
        self._notes = (*self._facts.pop("notes", ()), *cut)
        stacked = self._facts.pop(
            "georeference", None
        )  # the pages of a stack have it in their description alone
        self._georeference = self._band.georeference if self._band else stacked
        if self._own and self._georeference and self._georeference != stacked:  # a GIS has resampled it since
            self._facts |= {"pixel_size": None, "position": None}
        self._options = options
        self._unit: str | None = None
        if not self._own:
            self._calibrate(floats)
        if self._georeference:
            self._locate()
        if self._georeference or not 1 <= self._orientation <= 8:  # the map says which way is up
            self._orientation = 1
        if self._orientation > 4:
            self.shape = self.shape[1], self.shape[0]

    def _calibrate(self, floats: bool) -> None:
        """Put the scale and unit of the file, or else of its camera, in place of the options."""
        band, given, camera = self._band, self._options, self._facts["camera"]
        if band:
            self._notes += band.notes
            named = band.unit and unit_named(band.unit, "°C")
            if band.unit and not named and not given.unit and given.scale is None:
                raise InputError(
                    f"{self._path}: its unit, {band.unit!r}, is not a temperature's. If the numbers are "
                    "temperatures, say which with --unit K, C or F; if counts, give --scale too"
                )
            self._unit = named.symbol if named else None
        fixed = [scale for make, scale in _CAMERA_SCALES.items() if camera.lower().startswith(make)]
        if band and ((band.scale, band.offset) != (1, 0) or (self._unit and not floats)):
            if given.scale is None or isinstance(given.scale, IntegerScale):
                unit = given.unit if given.scale is None else None
                self._options = Options(band.scale, band.offset, unit)
            elif not math.isclose(given.scale, band.scale):
                self._notes += (f"The scale given was used in place of the file's, {band.scale:g}.",)
        elif fixed and not floats:
            self._options = Options(*fixed[0], "C")
            if given.scale is not None and not math.isclose(given.scale, fixed[0][0]):
                self._notes += (f"The camera has {fixed[0][0]} K a count, so the scale given was not used.",)

    def _locate(self) -> None:
        assert self._georeference
        middle = (self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2
        try:
            sides = self._georeference.ground_size(*middle)
            if self._georeference.on_earth and not self._facts["position"]:
                self._facts["position"] = Position(*map(float, self._georeference.lonlat(*middle)[::-1]))
        except InputError as error:
            self._georeference, sides = None, None
            self._notes += (f"Its place on the map was left out: {error}.",)
        if sides and not self._facts.get("pixel_size"):
            self._facts["pixel_size"] = float(f"{math.sqrt(math.prod(sides)):.6g}")
            if not math.isclose(*sides, rel_tol=0.01):
                size = "{:.3g} by {:.3g} m".format(*sides)
                self._notes += (f"Pixels are {size} on the ground: areas are true, but shapes stretched.",)

    def whole(self) -> Thermogram:
        rows, columns = self.shape
        if rows * columns > MAX_PIXELS:
            raise InputError(
                f"{self._path}: has {columns} x {rows} pixels; the limit for one array is {MAX_PIXELS:,}. "
                "`imaging.open_raster` reads it by windows"
            )
        return self.part(range(rows), range(columns))

    def part(self, rows: range, columns: range) -> Thermogram:
        """These pixels as a frame of their own. Steps above 1 give an even sample."""
        whole = (rows.start, columns.start, rows.stop, columns.stop) == (0, 0, *self.shape)
        if not (whole or self._checked or self._own):  # one part may be all sky, or empty
            step = math.ceil(max(self.shape) / _SAMPLE)
            self.part(*(range(0, side, step) for side in self.shape))
        values, valid, notes = self._stored(rows, columns), None, self._notes
        if self._own:
            celsius, valid = values.data, ~np.ma.getmaskarray(values)
            if self._band:  # a GIS may have filled in another no-data value
                celsius = np.where(celsius == self._band.no_data, np.nan, celsius)
        else:
            celsius, said = to_celsius(self._path, values, self._options, self._unit, check=whole)
            notes, self._checked = (*notes, *said), True
        facts = self._facts | placed(self._facts.get("pixel_size"), self._georeference, rows, columns)
        if self._ripple is not None and self._orientation == 1:
            facts["ripple"] = self._ripple[np.ix_(middles(rows), middles(columns))]
        kind = "GeoTIFF" if self._georeference else "TIFF"
        return Thermogram(celsius, valid, source=str(self._path), format=kind, notes=notes, **facts)  # type: ignore[arg-type]

    def _stored(self, rows: range, columns: range) -> np.ma.MaskedArray:
        """The numbers of a part, upright as the orientation tag has it."""
        turned = self._orientation > 4
        axes = [columns, rows] if turned else [rows, columns]
        backwards = self._orientation in (3, 4, 6, 7), self._orientation in (2, 3, 7, 8)
        for axis, side in enumerate(self.shape[:: -1 if turned else 1]):
            if backwards[axis]:
                axes[axis] = range(side - axes[axis].stop, side - axes[axis].start, axes[axis].step)
        if self._band:
            values = self._band.read(*axes)
        else:
            values = (
                self._values
                if tuple(map(len, axes)) == self._values.shape
                else self._values[np.ix_(*map(middles, axes))]
            )
        values = values[tuple(slice(None, None, -1 if back else 1) for back in backwards)]
        return (values.T if turned else values).copy() if self._orientation > 1 else values


def middles(part: range) -> np.ndarray:
    """As many pixels as the range has, each in the middle of an equal part of it, as GDAL samples."""
    return part.start + ((np.arange(len(part)) + 0.5) * (part.stop - part.start) / len(part)).astype(int)


def placed(
    size: float | None, georeference: Georeference | None, rows: range, columns: range
) -> dict[str, Any]:
    """The `pixel_size` and `georeference` of such a sample of a raster."""
    down, across = ((part.stop - part.start) / len(part) for part in (rows, columns))
    return {
        "pixel_size": size and size * math.sqrt(down * across),
        "georeference": georeference and georeference.window(columns.start, rows.start, across, down),
    }


def save(frame: Thermogram, path: Path) -> None:
    """Float32 °C, described in JSON: a GeoTIFF if the frame is on a map, else a TIFF with EXIF."""
    from PIL import Image

    if frame.georeference or frame.temperature.size > MAX_PIXELS:
        save_parts(frame, frame.shape, [(0, 0, frame)], path)
        return
    tags = exif.tags(frame)
    tags.update({_DESCRIPTION: _description(frame), _SOFTWARE: "thermojax", _NO_DATA: "nan"})
    tags.update(_private_tags(frame))
    Image.fromarray(frame.temperature).save(path, "TIFF", tiffinfo=tags)


def save_parts(
    header: Thermogram, shape: tuple[int, int], parts: Iterable[tuple[int, int, Thermogram]], path: Path
) -> None:
    """A raster with the metadata of `header`, from parts (left, top, frame) that are held one at a time."""
    from thermojax.imaging.formats import geotiff

    arrays = ((left, top, part.temperature, part.valid) for left, top, part in parts)
    geotiff.save(path, shape, header.georeference, _description(header), arrays)


def save_stack(frames: Iterable[Thermogram], count: int, path: Path) -> None:
    """Write `count` frames as a TIFF with a page for each, and a description on each."""
    import tifffile

    frames = iter(frames)
    first = next(frames)
    with tifffile.TiffWriter(path, bigtiff=count * first.temperature.nbytes > _CLASSIC_BYTES) as stack:
        for frame in chain([first], frames):
            tags: list[Any] = [(_NO_DATA, "s", 0, "nan")]
            tags += [(tag, 7, len(data), data) for tag, data in _private_tags(frame).items()]
            stack.write(
                frame.temperature,
                photometric="minisblack",
                description=_description(frame),
                software="thermojax",
                metadata=None,
                extratags=tags,
            )


def _private_tags(frame: Thermogram) -> dict[int, bytes]:
    tags = {}
    if (frame.valid != np.isfinite(frame.temperature)).any():
        tags[_VALID] = np.packbits(frame.valid).tobytes()
    if frame.ripple is not None:
        tags[_RIPPLE] = zlib.compress(frame.ripple.astype("<f2").tobytes(), 1)
    return tags


def _description(frame: Thermogram) -> str:
    """Settings that vary by pixel are left out."""
    settings = frame.settings
    uniform = settings is not None and not any(map(np.ndim, settings))
    facts = {
        "thermojax": VERSION,
        "unit": "Celsius",
        "camera": frame.camera,
        "time": frame.time and frame.time.isoformat(),
        "position": frame.position and frame.position._asdict(),
        "settings": settings._asdict() if settings and uniform else None,
        "notes": frame.notes,
        "pixel_size": frame.pixel_size,
        "pose": frame.pose and frame.pose._asdict(),
        "georeference": frame.georeference and vars(frame.georeference),
    }
    return json.dumps(facts, default=float)


def _restored(path: Path, description: str) -> dict[str, Any]:
    facts = json.loads(description)
    check_version(path, facts["thermojax"], VERSION)
    return {
        "camera": str(facts["camera"]),
        "time": facts["time"] and datetime.fromisoformat(facts["time"]),
        "position": facts["position"] and Position(**facts["position"]),
        "settings": facts["settings"] and Settings(**facts["settings"]),
        "notes": tuple(map(str, facts["notes"])),
        "pixel_size": facts.get("pixel_size") and float(facts["pixel_size"]),
        "pose": facts.get("pose") and Pose(**facts["pose"]),
        "georeference": facts.get("georeference") and Georeference(**facts["georeference"]),
    }


@contextmanager
def _opened(path: Path) -> Iterator["tifffile.TiffFile"]:
    import tifffile

    # It logs what it finds wrong and goes on; here the same faults are errors.
    log, silence = tifffile.logger(), lambda record: False
    log.addFilter(silence)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    except InputError:
        raise
    except Exception as error:  # tifffile and its codecs raise errors of a dozen types on damaged files
        raise InputError(f"{path}: the TIFF is truncated or damaged ({error})") from error
    finally:
        log.removeFilter(silence)


def _is_picture(page: "tifffile.TiffPage") -> bool:
    floats = page.dtype is not None and page.dtype.kind == "f"
    colour = page.samplesperpixel >= 3 and page.photometric > 1 and page.samplesperpixel <= 4
    return not floats and (page.bitspersample <= 8 or colour)


def _whole_pages(file: "tifffile.TiffFile", ends: list[int]) -> int:
    """How many pages precede the cut of a recording, or 0. Their data have these `ends`."""
    size = file.filehandle.size
    whole = sum(end <= size for end in ends)
    # One page may be a map that has lost its mask, or a stack whose tags all came after the data.
    if whole < 2:
        return 0
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = int.from_bytes(
        file.filehandle.read(file.tiff.offsetsize), "big" if file.byteorder == ">" else "little"
    )
    cut = whole < len(ends) or following >= ends[-1]
    return whole if cut and size - ends[whole - 1] < 2 * (ends[whole - 1] - ends[whole - 2]) else 0


def _check_complete(path: Path, file: "tifffile.TiffFile", count: int) -> None:
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise InputError(f"{path}: the TIFF is truncated or damaged after {count} pages")
    if count < len(file.pages):
        raise InputError(f"{path}: the TIFF is truncated or damaged in page {count}")
    if count and (claimed := (file.imagej_metadata or {}).get("images", count)) > count:
        raise InputError(f"{path}: the ImageJ stack claims {claimed} images, but has {count} pages")


def _check_page(path: Path, page: "tifffile.TiffPage", file_size: int) -> None:
    if _is_picture(page):
        raise InputError(f"{path}: a colour or 8-bit TIFF is a picture, not temperatures")
    if page.dtype is None or page.dtype.kind not in "fiu" or page.imagedepth != 1:
        raise InputError(f"{path}: the TIFF's samples are not a matrix of floats or integers")
    check_size(path, page.imagelength, page.imagewidth, MAX_RASTER_PIXELS)
    if page.is_tiled or page.compression != 1:
        check_size(path, *page.chunks[:2] if page.is_tiled else (page.rowsperstrip, page.imagewidth))
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    stored = sum(page.databytecounts)
    # Deflate packs a constant image about 1,000 to 1, and newer codecs tighter.
    needed = page.size * page.bitspersample // 8 // (1 if page.compression == 1 else 50_000)
    sparse = _NO_DATA in page.tags and (0, 0) in pieces  # pieces that are left out read as no data
    whole = sparse or (stored >= needed and all(start and size for start, size in pieces))
    if not whole or len(pieces) != math.prod(page.chunked) or max(map(sum, pieces)) > file_size:
        raise InputError(
            f"{path}: the TIFF is truncated or damaged: it lacks data for {page.imagewidth} x "
            f"{page.imagelength} pixels"
        )
    if page.compression == 1 and stored > len(pieces) * math.prod(page.chunks) * page.dtype.itemsize + 8:
        raise InputError(
            f"{path}: the TIFF holds more than its {page.imagewidth} x {page.imagelength} pixels"
        )
