"""GeoTIFF through rasterio: its place on the map, its mask, and its bands with their scale and unit."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from thermojax.errors import InputError
from thermojax.imaging.maps import Georeference

_THERMAL = re.compile(r"lwir|therm|temp|(?<![a-z])(tir|lst)(?![a-z])|°|celsius|kelvin", re.IGNORECASE)
_CACHE = 64 * 2**20  # bytes. GDAL would keep blocks in a twentieth of the machine's memory.
_TILE, _HELD = 256, 32_000_000  # pixels: along a tile, and in the rows that are kept of a file in strips


@contextmanager
def _gdal() -> Iterator[None]:
    with rasterio.Env(GDAL_CACHEMAX=_CACHE, GDAL_TIFF_INTERNAL_MASK=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        warnings.simplefilter("ignore", rasterio.errors.NodataShadowWarning)
        yield


class Band:
    """The band with the temperatures, read a part at a time.

    Attributes:
        shape: Rows and columns.
        georeference: Where it lies, if the file says.
        scale: With `offset`, what turns a stored number into a temperature in `unit`.
        notes: Which band this is, where there was a choice.
    """

    def __init__(self, path: Path, page: int | None, chosen: int | str | None) -> None:
        """`page` is the offset of one after the first, and `chosen` a band's number from 1 or its name."""
        self._path = path
        self._name = f"GTIFF_DIR:off:{page}:{path.absolute()}" if page else path.absolute()
        with self._opened() as file:
            self._alpha = _alpha(file)
            self._number, self.notes = _choose(path, file, self._alpha, chosen)
            index, self.shape = self._number - 1, file.shape
            self.scale, self.offset, self.unit = file.scales[index], file.offsets[index], file.units[index]
            self._masked = file.mask_flag_enums[index] == [MaskFlags.per_dataset]
            self.no_data = math.nan if file.nodata is None else file.nodata
            self._striped = file.block_shapes[index][1] >= file.width
            self._held: tuple[range, Any] = (range(0), None)
            self.georeference = None
            # Rows that run northwards would show the ground in a mirror.
            self._mirrored = bool(file.crs) and file.transform.determinant > 0
            if not (file.transform.is_identity or file.transform.is_degenerate):
                self.georeference = Georeference(file.crs and file.crs.to_string(), file.transform)
                if self._mirrored:
                    self.georeference = self.georeference.window(0, file.height, 1, -1)
            else:
                self._mirrored = False

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with _gdal(), rasterio.open(self._name, driver="GTiff") as file:
                yield file
        except (rasterio.errors.RasterioError, rasterio.errors.CRSError, UnicodeError) as error:
            cause = error.__cause__ or error
            raise InputError(f"{self._path}: the TIFF is truncated or damaged ({cause})") from error

    def read(self, rows: range, columns: range) -> np.ma.MaskedArray:
        """The stored numbers, masked where there is no data. Steps above 1 give an even sample."""
        top = self.shape[0] - rows.stop if self._mirrored else rows.start
        window = Window(columns.start, top, columns.stop - columns.start, rows.stop - rows.start)
        part = {"window": window, "out_shape": (len(rows), len(columns))}
        if (
            self._striped
            and rows.step == 1
            and len(columns) < self.shape[1]
            and len(rows) * self.shape[1] < _HELD
        ):
            # Each window would decode whole rows again.
            if self._held[0] != rows:
                self._held = rows, self.read(rows, range(self.shape[1]))
            return self._held[1][:, columns.start : columns.stop : columns.step].copy()
        with self._opened() as file, np.errstate(over="ignore", invalid="ignore"):
            values = file.read(self._number, **part)
            unknown = values == self.no_data
            if self._masked:
                unknown |= file.read_masks(self._number, **part) == 0
            if self._alpha:
                unknown |= file.read(self._alpha, **part) == 0
        return np.ma.masked_array(values, unknown)[:: -1 if self._mirrored else 1]


def _alpha(file: Any) -> int | None:
    """The band that is zero outside the survey. Some mapping programs add it last, with no name or role."""
    names = [(name or "").lower() for name in file.descriptions]
    for number, (role, name) in enumerate(zip(file.colorinterp, names, strict=True), 1):
        if number > 1 and (role == ColorInterp.alpha or name in ("alpha", "mask")):
            return number
    if file.count > 1 and not names[-1]:
        *others, last = file.read(out_shape=(file.count, min(file.height, 64), min(file.width, 64)))
        filled = all(len(np.unique(band[last == 0])) <= 1 for band in others)
        if filled and np.unique(last[last != 0]).tolist() in ([1], [255], [65535]):
            return int(file.count)
    return None


def _choose(
    path: Path, file: Any, alpha: int | None, chosen: int | str | None
) -> tuple[int, tuple[str, ...]]:
    names = {n: name or "" for n, name in enumerate(file.descriptions, 1) if n != alpha}
    if len(names) == 1:  # whatever was chosen for the batch's other files
        return 1, ()
    if chosen is None:
        found = [n for n, name in names.items() if _THERMAL.search(f"{name} {file.units[n - 1] or ''}")]
    else:
        found = [n for n, name in names.items() if str(chosen).casefold() in (str(n), name.casefold())]
    labels = {n: f"{n} ({name})" if name else str(n) for n, name in names.items()}
    if len(found) != 1:
        fault = "has several bands" if chosen is None else f"has no one band {chosen!r}"
        raise InputError(
            f"{path}: {fault}; choose the one with temperatures by --band (in Python, band=): "
            + ", ".join(list(labels.values())[:20])
        )
    return found[0], (f"The temperatures are those of band {labels[found[0]]}.",)


def save(
    path: Path,
    shape: tuple[int, int],
    georeference: Georeference | None,
    description: str,
    parts: Iterable[tuple[int, int, np.ndarray, np.ndarray]],
) -> None:
    """Write float32 °C in compressed tiles, from parts: (left, top, temperature, valid).

    Pixels that have a value but are not valid keep it, under the file's mask.
    """
    place = georeference and {
        "crs": georeference.crs or None,
        "transform": rasterio.Affine(*georeference.transform),
    }
    layout = {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "bigtiff": "if_safer"}
    packing = {"compress": "deflate", "zlevel": 1, "predictor": 3}
    band = {"height": shape[0], "width": shape[1], "count": 1, "dtype": "float32", "nodata": math.nan}
    failures: list[OSError] = []

    class File(io.FileIO):
        """GDAL would print a failure to write, and while closing would not raise it."""

        def write(self, data: Any) -> int:
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[super().write(rest) :]
            except OSError as error:
                failures.append(error)
            return len(data)

    def opener(name: str, mode: str = "rb") -> File:
        return File(name, mode)

    options = {"driver": "GTiff", "opener": opener, **band, **layout, **packing, **(place or {})}
    try:
        with _gdal(), rasterio.open(path.absolute(), "w", **options) as file:
            file.update_tags(TIFFTAG_IMAGEDESCRIPTION=description, TIFFTAG_SOFTWARE="thermojax")
            file.units, file.descriptions = ("degC",), ("Temperature",)
            masks, needed = [], False
            for left, top, temperature, valid in parts:
                window = Window(left, top, *temperature.shape[::-1])
                file.write(temperature, 1, window=window)
                masks.append((window, np.packbits(valid, axis=1)))
                needed |= bool((valid != np.isfinite(temperature)).any())
            for window, bits in masks if needed else ():
                file.write_mask(
                    np.unpackbits(bits, axis=1, count=window.width) * np.uint8(255), window=window
                )
    except rasterio.errors.RasterioError as error:
        failures.append(OSError(str(error.__cause__ or error)))
    if failures:
        raise failures[0]
