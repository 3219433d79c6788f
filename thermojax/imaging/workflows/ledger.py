"""Which files of a folder `convert` wrote, and from what. A bare CSV or NPY cannot say so itself."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from thermojax.files.atomic import write_json

NAME = ".thermojax-outputs.json"


def own_outputs(folder: Path) -> dict[str, Path]:
    """The name of each recorded output that has not changed since, with the real path of its source."""
    try:
        entries = json.loads((folder / NAME).read_bytes())
        return {
            name: Path(os.path.realpath(folder / entry["source"]))
            for name, entry in entries.items()
            if entry["stamp"] and entry["stamp"] == _stamp(folder / name)
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}  # without a record, every file is the user's


def record(folder: Path, sources: Mapping[str, Path], staging: Path | None = None) -> None:
    """Add outputs, by name. If they are still in `staging`, so is the record, to move in with them.

    Sources are kept as relative paths, so that the folder can be moved.
    """
    here, staging = folder.resolve(), staging or folder
    entries = {
        name: {
            "source": os.path.relpath(source.resolve(), here),
            "stamp": _stamp((staging if name in sources else folder) / name),
        }
        for name, source in {**own_outputs(folder), **sources}.items()
    }
    write_json(staging / NAME, entries)


def _stamp(file: Path) -> list[int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]
