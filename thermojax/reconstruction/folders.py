"""The pictures and matrices among a user's files."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from thermojax.files.atomic import PathLike
from thermojax.imaging.workflows import pairing
from thermojax.reconstruction.limits import is_limit_table

OUTPUTS = (".temperature.tiff", ".std.tiff", ".source.tiff")


def files_in(folder: PathLike, skip: PathLike | None = None) -> list[Path]:
    """The camera files in and below a folder, less earlier predictions."""
    return pairing.files_in(folder, skip, OUTPUTS)


def is_picture(file: Path) -> bool:
    """Whether a file holds colours. A PNG or TIFF may hold numbers instead."""
    if file.suffix.lower() not in (".png", ".tif", ".tiff"):
        return file.suffix.lower() in (".jpg", ".jpeg", ".bmp")
    try:
        with Image.open(file) as image:
            return image.mode[0] not in "IF"
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return file.suffix.lower() == ".png"  # reading it will name the cause


def matrices_in(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if not is_picture(file) and not is_limit_table(file)]
