"""From what was typed after `--out` to one output path for each input."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.workflows.batch import distinct_stems

FORMATS = ("csv", "tiff", "tif", "npy", "png")
_ANY_NAME = re.compile(r"\*+|\{(stem|name)?\}|^(?=\.[a-z]+$)", re.IGNORECASE)


def output_pattern(out: PathLike, format: str | None, batch: bool) -> Path:
    """`out` as a path that ends in a format, where * in the name stands for each input's."""
    path, wanted = Path(out), format and format.lower().lstrip("*.")
    if wanted and wanted not in FORMATS:
        raise InputError(f"--format {format}: the formats are csv, tiff, npy and png")
    ending = path.name.rpartition(".")[2].lower() if "." in path.name else ""
    named = ending in FORMATS
    if os.path.isdir(path) or os.fspath(out).endswith(("/", os.sep)):  # noqa: PTH112
        return path / f"*.{wanted or (ending if named else 'tiff')}"
    if not named:
        if ending.isalpha() and not path.name.startswith("."):
            raise InputError(
                f"{out}: cannot write .{ending} files: use .csv, .tiff, .npy or .png, or end a folder with /"
            )
        return path.with_name(f"*.{wanted or 'tiff'}") if path.name == "*" else path / f"*.{wanted or 'tiff'}"
    if wanted and wanted[:3] != ending[:3]:
        raise InputError(f"{out}: the name asks for {ending}, but --format for {wanted}")
    if _ANY_NAME.search(path.name):
        return path.with_name(_ANY_NAME.sub("*", path.name, count=1))
    if not batch:
        return path
    if os.path.exists(path):  # noqa: PTH110
        raise InputError(
            f"{out}: is one file, but there are several inputs. Give a folder, or quote a pattern so that "
            f"the shell leaves it alone: '{path.with_name(f'*.{ending}')}'"
        )
    return path.with_suffix("") / f"*.{ending}"


def destinations(files: Sequence[Path], pattern: Path) -> dict[Path, Path]:
    stems = distinct_stems(files)
    return {
        file: pattern.with_name(pattern.name.replace("*", stem))
        for file, stem in zip(files, stems, strict=True)
    }
