"""Writes that either finish or leave earlier results as they were."""

import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from thermojax.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """A temporary path with the same name, which replaces `path` if the block succeeds."""
    path = Path(path)
    with atomic_folder(path.parent) as staging:
        yield staging / path.name


@contextmanager
def atomic_folder(out: PathLike) -> Iterator[Path]:
    """A staging folder whose files move into `out` once all are written. Other files there stay."""
    out = Path(out)
    created: list[Path] = []
    try:
        try:
            if out.exists() and not out.is_dir():
                raise InputError(f"{out}: cannot write there: it is a file, not a folder")
            created = [folder for folder in (out, *out.parents) if not folder.exists()]
            out.mkdir(parents=True, exist_ok=True)
            # Inside `out`, so that each move is a rename within one file system.
            staging = tempfile.TemporaryDirectory(prefix=".partial-", dir=out)
        except OSError as error:
            raise InputError(f"{out}: cannot write there: {error.strerror}") from error
        with staging as folder:
            yield Path(folder)
            _move_files(Path(folder), out)
    except BaseException:
        for empty in created:
            with suppress(OSError):
                empty.rmdir()
        raise


def _move_files(staging: Path, out: Path) -> None:
    moves = {file: out / file.relative_to(staging) for file in sorted(staging.rglob("*")) if file.is_file()}
    try:
        # Whatever can be foreseen to fail does so before the first file is replaced.
        for target in moves.values():
            if target.is_dir():
                raise InputError(f"{target}: cannot write there: it is a folder")
            target.parent.mkdir(parents=True, exist_ok=True)
        for file, target in moves.items():
            file.replace(target)
    except OSError as error:
        raise InputError(f"{target}: cannot write there: {error.strerror}") from error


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
