"""Writes that either finish or leave earlier results as they were."""

import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from thermojax.files import staging

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """A temporary path with the same name, which replaces `path` if the block succeeds."""
    path = Path(path)
    with atomic_folder(path.parent) as folder:
        yield folder / path.name


@contextmanager
def atomic_folder(out: PathLike) -> Iterator[Path]:
    """A staging folder whose files move into `out` once all are written. Other files there stay."""
    with staging.writable(out := Path(out)):
        _tidy_once(out.absolute())
        with staging.naming(out):
            # Inside `out`, so that each move is a rename within one file system.
            folder = Path(tempfile.mkdtemp(prefix=staging.PREFIX, dir=out))
        try:
            with staging.naming(out):
                lock = staging.hold(folder / staging.LOCK, staging.SCRATCH)
            with lock:
                yield folder
                staging.publish(folder, lock)
        finally:
            staging.remove(folder)


# Listing a large folder for each file that is written into it would take quadratic time.
_tidy_once = lru_cache(64)(staging.tidy)


def write_json(path: PathLike, data: Any) -> None:
    """Write strict JSON. Arrays become lists, and NaN and infinities become null."""
    text = json.dumps(_plain(data), indent=2, ensure_ascii=False, allow_nan=False)
    with atomic_write(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.isoformat() if hasattr(value, "isoformat") else value
