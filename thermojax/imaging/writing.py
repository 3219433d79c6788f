"""Save thermograms, one or a sequence, as CSV, TIFF, NPY or PNG."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike, atomic_write
from thermojax.imaging.formats import tiff
from thermojax.imaging.rasters import Raster
from thermojax.imaging.thermogram import Thermogram

SUFFIXES = (".csv", ".tiff", ".tif", ".npy", ".png")
MASK = ".mask.png"  # after the stem of its frame
_LONGEST_PICTURE, _STRIP = 4096, 4_000_000  # pixels: along a mosaic's PNG, and in the rows written at a time


def write(thermogram: Thermogram, path: PathLike, **picture: Any) -> None:
    """Save a frame's temperatures in °C, or a picture of them, in the format that the path's suffix names.

    Unknown pixels are NaN, and those out of the camera's range keep their value. But where a picture is
    beyond its scale there is no value, so only a TIFF, which marks them, holds the limit. Writes are atomic.

    Args:
        thermogram: The frame.
        path: Ends in .csv, a bare matrix in steps of 0.001 K; .npy, float32; .tiff or .tif, float32 that also
            keeps `valid`, `ripple` and the metadata, as a GeoTIFF if it is on a map; or .png, a picture.
        **picture: For a PNG, the `palette`, `range` and `bar` of `render`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: cannot write this format; end the name with one of {', '.join(SUFFIXES)}")
    if picture and suffix != ".png":
        raise InputError(f"{path}: {', '.join(picture)} can only be chosen for a .png")
    with atomic_write(path) as temporary:
        _save(thermogram, temporary, suffix, picture)


def write_raster(raster: Raster, path: Path, **picture: Any) -> list[str]:
    """As `write`, with only a part in memory at a time. A PNG is an overview. Returns the notes."""
    suffix, header, (rows, columns) = path.suffix.lower(), raster.part(0, 0, 1, 1), raster.shape
    if suffix == ".png":
        write(overview := raster.overview(_LONGEST_PICTURE), path, **picture)
        reduced = "The picture shows a sample of {1} x {0} pixels.".format(*overview.shape)
        return [*header.notes, *[reduced] * (overview.shape != raster.shape)]
    height = max(1, min(256, _STRIP // columns))
    strips = (raster.part(0, top, columns, height).temperature for top in range(0, rows, height))
    with atomic_write(path) as temporary:
        if suffix == ".csv":
            _save_csv(strips, temporary)
        elif suffix == ".npy":
            _save_npy(strips, raster.shape, temporary)
        else:
            parts = ((left, top, frame) for frame, left, top, _ in raster.windows(overlap=0))
            tiff.save_parts(header, raster.shape, parts, temporary)
    return list(header.notes)


def write_mask(path: Path, mask: np.ndarray) -> None:
    """A grey PNG, with 255 in what is marked and 0 elsewhere."""
    from PIL import Image

    with atomic_write(path) as temporary:
        Image.fromarray(mask.astype(np.uint8) * np.uint8(255)).save(temporary, "PNG", compress_level=3)


def _save(thermogram: Thermogram, path: Path, suffix: str, picture: dict[str, Any]) -> None:
    values = thermogram.temperature
    if thermogram.format == "picture" or thermogram.ripple is not None:
        values = np.where(thermogram.valid, values, np.nan)
    if suffix == ".csv":
        _save_csv([values], path)
    elif suffix == ".npy":
        _save_npy([values], thermogram.shape, path)
    elif suffix == ".png":
        from PIL import Image

        from thermojax.imaging.pictures.rendering import render

        Image.fromarray(render(thermogram, **picture)).save(path, "PNG")
    else:
        tiff.save(thermogram, path)


def _save_csv(strips: Iterable[np.ndarray], path: Path) -> None:
    with path.open("w", encoding="ascii", newline="") as text:
        for strip in strips:
            row_format = ",".join(["%.3f"] * strip.shape[1]) + "\n"
            text.writelines(row_format % tuple(row.tolist()) for row in strip)


def _save_npy(parts: Iterable[np.ndarray], shape: tuple[int, ...], path: Path) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for part in parts:
            file.write(np.ascontiguousarray(part, "<f4").data)


def write_npy_stack(frames: Iterable[Thermogram], count: int, path: Path) -> None:
    """Write `count` frames as one float32 array `[frame, row, column]`, holding one at a time in memory."""
    frames = iter(frames)
    first = next(frames)

    def checked(frame: Thermogram) -> np.ndarray:
        if frame.shape != first.shape:
            raise InputError(f"{frame.name}: its frames differ in size, so they do not fit one array")
        return frame.temperature

    _save_npy(map(checked, chain([first], frames)), (count, *first.shape), path)
