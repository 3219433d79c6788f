"""Finding camera files: in folders and patterns, paired by their stems, or named in a table."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from thermojax.errors import InputError, existing_folder
from thermojax.files import ownership
from thermojax.files.atomic import PathLike
from thermojax.imaging.formats.units import IntegerScale
from thermojax.imaging.photographs import photographs_among
from thermojax.imaging.reading import Reading

Inputs: TypeAlias = PathLike | Iterable[PathLike]

# These choose the files of a folder. Each is then read by its content.
SUFFIXES = (
    *(".jpg", ".jpeg", ".fff", ".seq", ".csq", ".irg", ".irb", ".tif", ".tiff", ".npy", ".csv", ".png"),
    *(".bmp", ".is2", ".bmt"),  # the last two are refused, with the export to use
)


def listed(inputs: Inputs) -> list[Path]:
    return [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))


def is_batch(given: Sequence[Path]) -> bool:
    """Whether these are several files, a folder or a pattern."""
    patterns = (path for path in given if not os.path.lexists(path) and set(str(path)) & set("*?"))
    return len(given) > 1 or any(map(os.path.isdir, given)) or any(patterns)


def for_batch(reading: Reading, given: Sequence[Path]) -> Reading:
    """A batch may mix counts with temperatures, so its scale is kept for the integers."""
    if reading.scale is None or not is_batch(given):
        return reading
    return replace(reading, scale=IntegerScale(reading.scale))


def find_files(inputs: Inputs, skip: PathLike | None = None) -> list[Path]:
    """The files named, and those of each folder or pattern in order of name, each once.

    Subfolders are searched too, except hidden ones and `skip`, which is where the results go. A folder's
    findings tables are passed over, and so are files converted from another of the files found, and its
    visible photographs.
    """
    skipped = None if skip is None else os.path.realpath(skip)
    found: dict[Path, Path] = {}
    sources: dict[Path, Path] = {}
    for path in (given := listed(inputs)):
        # Not every shell expands a pattern. A name that matches nothing is kept, to fail when it is read.
        matches = [] if os.path.lexists(path) else sorted(glob.glob(str(path)))  # noqa: PTH207
        for match in map(Path, matches or [str(path)]):
            files = list(_walk(match, skipped, sources)) if os.path.isdir(match) else [match]  # noqa: PTH112
            if not files:
                raise InputError(f"{match}: the folder has no file that ends in {', '.join(SUFFIXES)}")
            for file in files:
                found.setdefault(file.absolute(), file)
    if not found:
        raise InputError("give at least one file or folder")
    originals = {Path(os.path.realpath(file)) for file in found} if sources else set()
    typed = {path.absolute() for path in given}
    visible = photographs_among(found)
    wanted = (key for key in found if key in typed or sources.get(key) not in originals)
    return [found[key] for key in wanted if key not in visible]


def _walk(top: Path, skipped: str | None, sources: dict[Path, Path]) -> Iterator[Path]:
    """The files under `top`. Those that `convert` wrote are also entered in `sources`."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be listed: {error.strerror}")

    for folder, folders, names in os.walk(top, onerror=refuse):
        here = Path(folder)
        folders[:] = sorted(f for f in folders if f[0] != "." and os.path.realpath(here / f) != skipped)
        sources.update({(here / name).absolute(): source for name, source in ownership.sources(here).items()})
        files = (here / name for name in sorted(names) if name[0] != "." and name.lower().endswith(SUFFIXES))
        yield from (file for file in files if not _is_findings(file))


def _is_findings(file: Path) -> bool:
    if file.name != "findings.csv":
        return False
    try:
        with file.open("rb") as table:
            return b"file,spot,severity," in table.read(32)
    except OSError:
        return False  # reading it will name the cause


def by_number(file: Path) -> str:
    """A key that puts frame2 before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file).casefold())


def distinct_stems(files: Sequence[Path]) -> list[str]:
    """Each file's stem, made longer where another has it too, even in another letter case.

    >>> distinct_stems([Path("a.jpg"), Path("b.jpg"), Path("b.csv"), Path("x/c.jpg"), Path("y/c.jpg")])
    ['a', 'b_jpg', 'b_csv', 'x_c', 'y_c']
    """
    spellings = [
        [file.stem for file in files],
        [f"{file.stem}_{file.suffix[1:]}" for file in files],
        [f"{file.absolute().parent.name}_{file.stem}" for file in files],
    ]
    uses = Counter(name.casefold() for names in spellings for name in names)
    stems = []
    for choices in zip(*spellings, strict=True):
        numbered = (f"{choices[0]}_{n}" for n in count(1))
        stem = next((name for name in choices if uses[name.casefold()] == 1), None)
        stems.append(stem or next(name for name in numbered if not uses[name.casefold()]))
        uses[stems[-1].casefold()] += 1
    return stems


def files_in(folder: PathLike, skip: PathLike | None = None, outputs: tuple[str, ...] = ()) -> list[Path]:
    """The camera files in and below a folder, less hidden ones, `skip` and names ending in `outputs`.

    Unlike `find_files`, this keeps a picture that was converted from a matrix beside it: that is a pair.
    """
    skipped, files = None if skip is None else os.path.realpath(skip), []
    for here, folders, names in os.walk(existing_folder(folder)):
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
