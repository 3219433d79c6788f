"""The pictures and matrices among a user's files, and which belong together."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.workflows.batch import SUFFIXES
from thermojax.reconstruction.limits import is_limit_table

OUTPUTS = (".temperature.tiff", ".std.tiff", ".source.tiff")


def files_in(folder: PathLike, skip: PathLike | None = None) -> list[Path]:
    """The camera files of a folder and those below, less hidden ones, earlier predictions and `skip`.

    Unlike `find_files`, this keeps a picture that was converted from a matrix beside it: that is a pair.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: {'is not a folder' if Path(folder).exists() else 'no such folder'}")
    skipped, files = None if skip is None else os.path.realpath(skip), []
    for here, folders, names in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] != "." and os.path.realpath(Path(here, f)) != skipped)
        wanted = (name for name in sorted(names) if name[0] != "." and name.lower().endswith(SUFFIXES))
        files += [Path(here, name) for name in wanted if not name.endswith(OUTPUTS)]
    return files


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


def partners(pictures: Sequence[Path], matrices: Iterable[Path]) -> dict[Path, list[Path]]:
    """For each picture, the files of its stem whose folders are most like its own.

    So `a/1.png` finds `a/1.csv`, and `pictures/a/1.png` finds `matrices/a/1.csv`. A file beside a picture of
    its stem belongs to no other.
    """
    by_stem = defaultdict(list)
    for matrix in matrices:
        by_stem[matrix.stem.casefold()].append(matrix)
    taken = {(picture.parent, picture.stem.casefold()) for picture in pictures}
    found = {}
    for picture in pictures:
        stem, folders = picture.stem.casefold(), set(picture.parent.parts)
        free = [m for m in by_stem[stem] if m.parent == picture.parent or (m.parent, stem) not in taken]
        unlike = [len(folders ^ set(matrix.parent.parts)) for matrix in free]
        found[picture] = [matrix for matrix, gap in zip(free, unlike, strict=True) if gap == min(unlike)]
    return found
