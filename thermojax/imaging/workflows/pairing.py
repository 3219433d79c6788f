"""The files of a folder that belong together by their stems, and those that a table names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from thermojax.files.atomic import PathLike
from thermojax.files.folders import existing
from thermojax.imaging.workflows.batch import SUFFIXES


def files_in(folder: PathLike, skip: PathLike | None = None, outputs: tuple[str, ...] = ()) -> list[Path]:
    """The camera files in and below a folder, less hidden ones, `skip` and names ending in `outputs`.

    Unlike `find_files`, this keeps a picture that was converted from a matrix beside it: that is a pair.
    """
    skipped, files = None if skip is None else os.path.realpath(skip), []
    for here, folders, names in os.walk(existing(folder)):
        folders[:] = sorted(f for f in folders if f[0] != "." and os.path.realpath(Path(here, f)) != skipped)
        wanted = (name for name in sorted(names) if name[0] != "." and name.lower().endswith(SUFFIXES))
        files += [Path(here, name) for name in wanted if not name.endswith(outputs)]
    return files


def partners(pictures: Sequence[Path], others: Iterable[Path], tag: str = "") -> dict[Path, list[Path]]:
    """For each picture, the files of its stem whose folders are most like its own.

    So `a/1.png` finds `a/1.csv`, and `pictures/a/1.png` finds `matrices/a/1.csv`. A file beside a picture of
    its stem belongs to no other. `tag`, such as ".mask", may end the stems of `others`.
    """
    by_stem = defaultdict(list)
    for other in others:
        by_stem[other.stem.casefold().removesuffix(tag)].append(other)
    taken = {(picture.parent, picture.stem.casefold()) for picture in pictures}
    found = {}
    for picture in pictures:
        stem, folders = picture.stem.casefold(), set(picture.parent.parts)
        free = [m for m in by_stem[stem] if m.parent == picture.parent or (m.parent, stem) not in taken]
        unlike = [len(folders ^ set(other.parent.parts)) for other in free]
        found[picture] = [other for other, gap in zip(free, unlike, strict=True) if gap == min(unlike)]
    return found


def typed_path(cell: str) -> tuple[str, ...]:
    """A file's name or the end of its path as a table has it, in the form of `path_endings`."""
    return PurePosixPath(cell.strip().replace("\\", "/").casefold()).parts


def path_endings(file: Path) -> list[tuple[str, ...]]:
    """Each way that a table could name a file, with or without its suffix, the longest first."""
    *folders, name = (part.casefold() for part in file.absolute().parts)
    return [(*folders[start:], last) for start in range(len(folders) + 1) for last in (name, Path(name).stem)]
