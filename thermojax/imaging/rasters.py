"""A mosaic read by overlapping windows, so that memory does not grow with its size."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from thermojax.errors import InputError, check_count
from thermojax.files.atomic import PathLike
from thermojax.imaging.formats import tiff
from thermojax.imaging.reading import Reading, frame_number
from thermojax.imaging.thermogram import Settings, Thermogram

LARGEST_FRAME = 2048 * 2048  # pixels. No camera's sensor has more.


class Window(NamedTuple):
    """A part of a raster.

    Attributes:
        frame: Its pixels, with their own `georeference`.
        left: Its first column in the raster.
        top: Its first row.
        core: The rows and columns of `frame` less the overlap. The cores of all windows tile the raster.
    """

    frame: Thermogram
    left: int
    top: int
    core: tuple[slice, slice]

    def owns(self, x: float, y: float) -> bool:
        """Whether this pixel of `frame` is in the core, so that what is found there is this window's to list.

        Args:
            x: The pixel's column.
            y: Its row.
        """
        return all(part.start <= at + 0.5 < part.stop for part, at in zip(self.core, (y, x), strict=True))


class Raster:
    """One frame or mosaic, of which parts are read as they are asked for. See `open_raster`.

    Attributes:
        shape: Rows and columns.
    """

    def __init__(self, shape: tuple[int, int], part: Callable[[range, range], Thermogram]) -> None:
        self.shape, self._part = shape, part

    @classmethod
    def of(cls, thermogram: Thermogram) -> Self:
        """A frame that is in memory already.

        Args:
            thermogram: The frame.
        """

        def part(rows: range, columns: range) -> Thermogram:
            if (len(rows), len(columns)) == thermogram.shape:
                return thermogram
            index = np.ix_(*(tiff.middles(along) for along in (rows, columns)))
            settings = thermogram.settings
            return thermogram.replace(
                temperature=thermogram.temperature[index],
                valid=thermogram.valid[index],
                counts=None if thermogram.counts is None else thermogram.counts[index],
                settings=settings and Settings(*(v[index] if np.ndim(v) else v for v in settings)),
                **tiff.placed(thermogram.pixel_size, thermogram.georeference, rows, columns),
            )

        return cls(thermogram.shape, part)

    def part(self, left: int, top: int, width: int, height: int) -> Thermogram:
        """The pixels of a box, cut to the raster.

        Args:
            left: The box's first column.
            top: Its first row.
            width: Its columns.
            height: Its rows.
        """
        rows = range(max(top, 0), min(top + height, self.shape[0]))
        columns = range(max(left, 0), min(left + width, self.shape[1]))
        if not (rows and columns):
            raise InputError(
                f"the box at {left}, {top} is outside the {self.shape[1]} x {self.shape[0]} pixels"
            )
        return self._part(rows, columns)

    def overview(self, side: int = 2048) -> Thermogram:
        """An even sample of the whole, with its own `pixel_size` and `georeference`.

        Args:
            side: The most pixels along its longer side.
        """
        check_count("side", side, 1)
        step = math.ceil(max(self.shape) / side)
        return self._part(range(0, self.shape[0], step), range(0, self.shape[1], step))

    def windows(self, side: int = 1536, overlap: int = 256) -> Iterator[Window]:
        """Parts that cover the raster, row by row. Those with no temperature in their core are passed over.

        Args:
            side: The most pixels along a side of a core.
            overlap: The pixels added on each side of it.
        """
        check_count("side", side, 1)
        check_count("overlap", overlap, 0)
        # Even cores leave no sliver. Those that start at a multiple of 256 start with a tile of the file.
        unit = math.gcd(side, 256)
        steps = [math.ceil(n / math.ceil(n / side) / unit) * unit for n in self.shape]
        edges = (pairwise([*range(0, n, step), n]) for n, step in zip(self.shape, steps, strict=True))
        for (upper, lower), (first, last) in product(*edges):
            left, top = max(first - overlap, 0), max(upper - overlap, 0)
            frame = self.part(left, top, last + overlap - left, lower + overlap - top)
            core = slice(upper - top, lower - top), slice(first - left, last - left)
            if np.isfinite(frame.temperature[core]).any():
                yield Window(frame, left, top, core)


def open_raster(path: PathLike, reading: Reading | None = None) -> Raster:
    """A camera file or mosaic, to be read by parts. A TIFF may have up to four billion pixels.

    Args:
        path: The file. Formats other than TIFF are read whole.
        reading: How it is read. Of a sequence, `reading.frame` or else the first frame is opened.
    """
    reading = reading or Reading()
    if not (pages := _pages(Path(path))):
        return Raster.of(reading.one(path))
    page = tiff.Page(Path(path), pages[frame_number(path, reading.frame or 0, len(pages))], reading.options)
    return Raster(page.shape, lambda rows, columns: reading.corrected(page.part(rows, columns)))


def is_large(path: PathLike, pixels: int = LARGEST_FRAME) -> bool:
    """Whether a file is a TIFF of one raster with more than `pixels`: by default, than any sensor."""
    pages = _pages(Path(path))
    return len(pages) == 1 and pages[0].pixels > pixels


def _pages(path: Path) -> list[tiff.Place]:
    try:
        with path.open("rb") as file:
            return tiff.pages(path) if tiff.recognise(path, file.read(4)) else []
    except OSError:
        return []  # reading it says why
