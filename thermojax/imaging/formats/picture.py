"""A JPEG, PNG, BMP or TIFF with no radiometric data, whose colours stand for temperatures."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.formats import Options, jpeg, tiff
from thermojax.imaging.thermogram import Thermogram, check_size


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith((jpeg.MAGIC, b"\x89PNG", *tiff.MAGIC)) or (
        head[:2] == b"BM" and head[6:10] == bytes(4)
    )


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    if options.range is None:
        raise InputError(
            f"{path}: is a picture with no radiometric data. To estimate temperatures from its colours, give "
            "the °C at the ends of its scale bar: --range LO HI, or range=(lo, hi) in Python"
        )
    from thermojax.imaging.pictures.inversion import invert

    frame = invert(_rgb(path), options.range, source=str(path))
    data = path.read_bytes()
    if not data.startswith(jpeg.MAGIC):
        return [frame]
    camera, time, position = jpeg.exif(path, data)
    return [frame.replace(camera=camera, time=time, position=position)]


def _rgb(path: Path) -> np.ndarray:
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            check_size(path, image.height, image.width)
            if image.mode.startswith(("I", "F")):
                raise InputError(
                    f"{path}: holds 16-bit numbers, not colours; save it as TIFF and give its scale"
                )
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: the picture cannot be decoded: {error}") from error
