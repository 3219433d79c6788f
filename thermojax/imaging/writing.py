"""Save thermograms, one or a sequence, as CSV, TIFF, NPY or PNG."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike, atomic_write
from thermojax.imaging.formats import tiff
from thermojax.imaging.thermogram import Thermogram

SUFFIXES = (".csv", ".tiff", ".tif", ".npy", ".png")
MASK = ".mask.png"  # after the stem of its frame


def write(thermogram: Thermogram, path: PathLike, **picture: Any) -> None:
    """Save a frame's temperatures in °C, or a picture of them, in the format that the path's suffix names.

    Unknown pixels are NaN, and those out of the camera's range keep their value. The write is atomic.

    Args:
        thermogram: The frame.
        path: Ends in .csv, a bare matrix in steps of 0.001 K; .npy, float32; .tiff or .tif, float32 that also
            keeps `valid` and the metadata, as a GeoTIFF if there is a `georeference`; or .png, a picture.
        **picture: For a PNG, the `palette`, `range` and `bar` of `render`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: cannot write this format; end the name with one of {', '.join(SUFFIXES)}")
    if picture and suffix != ".png":
        raise InputError(f"{path}: {', '.join(picture)} can only be chosen for a .png")
    with atomic_write(path) as temporary:
        _save(thermogram, temporary, suffix, picture)


def write_mask(path: Path, mask: np.ndarray) -> None:
    """A grey PNG, with 255 in what is marked and 0 elsewhere."""
    from PIL import Image

    with atomic_write(path) as temporary:
        Image.fromarray(mask.astype(np.uint8) * np.uint8(255)).save(temporary, "PNG", compress_level=3)


def _save(thermogram: Thermogram, path: Path, suffix: str, picture: dict[str, Any]) -> None:
    if suffix == ".csv":
        row_format = ",".join(["%.3f"] * thermogram.shape[1]) + "\n"
        with path.open("w", encoding="ascii", newline="") as text:
            text.writelines(row_format % tuple(row.tolist()) for row in thermogram.temperature)
    elif suffix == ".npy":
        with path.open("wb") as file:  # given a name in capitals, NumPy would add a second suffix
            np.save(file, thermogram.temperature, allow_pickle=False)
    elif suffix == ".png":
        from PIL import Image

        from thermojax.imaging.pictures.rendering import render

        Image.fromarray(render(thermogram, **picture)).save(path, "PNG")
    else:
        tiff.save(thermogram, path)


def write_npy_stack(frames: Iterable[Thermogram], count: int, path: Path) -> None:
    """Write `count` frames as one float32 array `[frame, row, column]`, holding one at a time in memory."""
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
