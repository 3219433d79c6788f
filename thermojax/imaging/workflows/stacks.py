"""A sequence as one file, written a frame at a time."""

import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.formats import tiff
from thermojax.imaging.thermogram import Thermogram

_CLASSIC_TIFF_BYTES = 2**31


def write_npy(frames: Iterable[Thermogram], count: int, path: Path) -> None:
    """float32 [frame, row, column]."""
    shape = None
    with path.open("wb") as file:
        for frame in frames:
            if shape is None:
                shape = frame.shape
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, *shape)}
                np.lib.format.write_array_header_1_0(file, header)
            if frame.shape != shape:
                raise InputError(f"{frame.name}: its frames differ in size, so they do not fit one array")
            frame.temperature.astype("<f4", copy=False).tofile(file)


def write_tiff(frames: Iterable[Thermogram], count: int, path: Path) -> None:
    """A page a frame, each with all that a single frame's TIFF keeps."""
    import tifffile

    frames = iter(frames)
    first = next(frames)
    with tifffile.TiffWriter(path, bigtiff=count * first.temperature.nbytes > _CLASSIC_TIFF_BYTES) as stack:
        for frame in chain([first], frames):
            tiff.save(frame, single := io.BytesIO())  # type: ignore[arg-type]
            single.seek(0)
            with tifffile.TiffFile(single) as file:
                page = file.pages.first
                tags = [tag.astuple() for tag in page.tags if tag.code in (tiff.NO_DATA_TAG, tiff.VALID_TAG)]
                stack.write(
                    frame.temperature,
                    photometric="minisblack",
                    description=page.description,
                    software=page.software,
                    metadata=None,
                    extratags=tags,
                )
