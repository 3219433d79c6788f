"""The visible photograph of a thermogram: inside its file, or in the file that the camera saved with it."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike

# A thermal file's stem, and those of its photographs, the best first. {n} is its number and {m} the next.
_COMPANIONS = {
    r"dji_\d{14}_(?P<n>\d{4})_t(?P<rest>.*)": ["dji_{n}_v{rest}", "dji_{n}_w{rest}", "dji_{n}_z{rest}"],
    r"dji_(?P<n>\d{4})_t(hrm)?": ["dji_{n}_w", "dji_{n}_z", "dji_{n}_wide", "dji_{n}_zoom"],
    r"dji_(?P<n>\d{4})_r": ["dji_{m}"],  # Zenmuse XT2
    r"ir_(?P<n>\d{4})": ["dc_{m}", "dc_{n}"],  # FLIR
    r"irx_(?P<n>\d{4})": ["max_{n}"],  # Autel
    r"(?P<rest>.+)-radiometric": ["{rest}-visible"],  # Workswell
}
_CLOCK = re.compile(r"(?<=^dji_)(\d{14})_")  # DJI's cameras stamp a pair's names up to a second or two apart
_LARGEST_GAP = 3  # s


def photograph(path: PathLike, side: int | None = None) -> np.ndarray | None:
    """The visible photograph taken with a thermogram, as uint8 `[row, column, RGB]`, or else None.

    It has its own field of view, and is not aligned with the temperatures.

    Args:
        path: A camera file. FLIR's JPEGs may hold a photograph; DJI, FLIR, Autel and Workswell cameras may
            have saved one beside it.
        side: The most pixels along its longer side. By default it has its own size.

    Raises:
        InputError: If the file cannot be read, or the photograph is damaged.
    """
    from PIL import Image, ImageOps

    from thermojax.imaging.formats import flir
    from thermojax.imaging.thermogram import check_size

    path = Path(path)
    try:
        embedded = flir.photograph(path)
        beside = () if embedded else map(path.with_name, os.listdir(path.parent))  # noqa: PTH208
        source = io.BytesIO(embedded) if embedded else next(_companions(path, _by_stem(beside)), None)
        if source is None:
            return None
        with Image.open(source, formats=["JPEG", "PNG"]) as stored:
            check_size(path, stored.height, stored.width)
            picture: Image.Image = stored
            if embedded and stored.format == "PNG" and stored.mode == "RGB":  # FLIR's PNG holds Y, Cb and Cr
                picture = Image.merge("YCbCr", stored.split())
            if side:
                picture.thumbnail((side, side))
            return np.array(ImageOps.exif_transpose(picture).convert("RGB"))
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: its photograph cannot be read: {error}") from error


def photographs_among(files: Iterable[Path]) -> set[Path]:
    """The files whose names say that they are the photographs of others among them."""
    index = _by_stem(files := list(files))
    return {companion for file in files for companion in _companions(file, index)}


def _by_stem(files: Iterable[Path]) -> dict[tuple[Path, str], list[Path]]:
    index: dict[tuple[Path, str], list[Path]] = {}
    for file in files:
        if file.suffix.lower() in (".jpg", ".jpeg"):
            index.setdefault((file.parent, _CLOCK.sub("", file.stem.lower())), []).append(file)
    return index


def _companions(file: Path, index: dict[tuple[Path, str], list[Path]]) -> Iterator[Path]:
    for pattern, stems in _COMPANIONS.items():
        if match := re.fullmatch(pattern, file.stem.lower()):
            parts = match.groupdict()
            for stem in stems:
                name = stem.format(**parts, m=f"{int(parts.get('n', 0)) + 1:04}")
                yield from (other for other in index.get((file.parent, name), ()) if _at_once(file, other))


def _at_once(*files: Path) -> bool:
    """Whether two names have no clock, or about the same."""
    with suppress(TypeError, ValueError):
        first, second = (datetime.strptime(_CLOCK.search(f.stem.lower())[1], "%Y%m%d%H%M%S") for f in files)  # type: ignore[index]
        return abs(first - second).total_seconds() <= _LARGEST_GAP
    return True
