"""Hidden folders in which results are made, inside the folder that they are for.

Each has a lock file, which its process holds while it lives. So what a killed process left can be told from
a running one's work. The file's text says what is to become of it, and on which machine it was made.
"""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from thermojax.errors import InputError

PREFIX, LOCK = ".partial-", ".partial-lock"
SCRATCH, RESUMABLE, _WHOLE = b"scratch", b"resumable", b"whole"


@contextmanager
def writable(out: Path) -> Iterator[None]:
    """Make `out`, and take it away again if the block fails and leaves it empty."""
    created: list[Path] = []
    try:
        with naming(out):
            if out.exists() and not out.is_dir():
                raise InputError(f"{out}: cannot write there: it is a file, not a folder")
            created = [folder for folder in (out, *out.parents) if not folder.exists()]
            out.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for empty in created:
            with suppress(OSError):
                empty.rmdir()
        raise


@contextmanager
def naming(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{target}: cannot write there: {error.strerror}") from error


def hold(path: Path, state: bytes) -> BinaryIO:
    """The lock file, held until it is closed."""
    lock = path.open("a+b", buffering=0)
    try:
        if _take(lock) is False:
            raise InputError(f"{path.parents[1]}: the same job is already running there")
        _mark(lock, state)
    except BaseException:
        lock.close()
        raise
    return lock


def publish(staging: Path, lock: BinaryIO) -> None:
    """Move the files into place. If the process is killed meanwhile, `tidy` moves the rest."""
    moves = _moves(staging)
    with naming(staging.parent):
        _mark(lock, _WHOLE)
    try:
        _move(moves)
    except KeyboardInterrupt:
        _move(_moves(staging))
        raise


def remove(staging: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)


def tidy(out: Path, outdated: str | None = None) -> None:
    """Clear up after killed processes. Resumable work stays, unless its name starts with `outdated`."""
    if sys.platform == "win32" or any(part.startswith(PREFIX) for part in out.parts):
        return
    for staging in out.glob(f"{PREFIX}*"):
        spared = None if outdated and staging.name.startswith(outdated) else RESUMABLE
        with suppress(OSError, InputError):
            if staging.is_symlink() or staging.stat().st_uid != os.geteuid():
                continue
            with (staging / LOCK).open("r+b", buffering=0) as lock:
                state, _, machine = lock.read().partition(b" ")
                # Some network folders lock within a machine only. A lock with no text is about to be taken.
                if machine != _machine() or state == spared or not _take(lock):
                    continue
                if state == _WHOLE:
                    _finish(staging)
            remove(staging)


def was_moving(staging: Path) -> bool:
    """Whether some of its files may have left it."""
    with suppress(OSError):
        return (staging / LOCK).read_bytes().startswith(_WHOLE)
    return False


def _finish(staging: Path) -> None:
    """The rest of a move, unless that would replace a file that was written since."""
    moves, began = _moves(staging), (staging / LOCK).stat().st_ctime_ns
    if not any(target.exists() and target.stat().st_ctime_ns > began for target in moves.values()):
        _move(moves)


def _machine() -> bytes:
    return os.fsencode(platform.node())


def _take(lock: BinaryIO) -> bool | None:
    """Whether the lock was free, or None where the system has no such locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


def _mark(lock: BinaryIO, state: bytes) -> None:
    if lock.tell():
        lock.truncate(0)
    lock.write(state + b" " + _machine())


def _moves(staging: Path) -> dict[Path, Path]:
    """Each file's place. Whatever can be foreseen to fail does so here, before any is replaced."""
    moves: dict[Path, Path] = {}
    for folder, folders, names in os.walk(staging):
        folders[:] = sorted(name for name in folders if not name.startswith(PREFIX))
        there = staging.parent / Path(folder).relative_to(staging)
        own = {Path(folder, name): there / name for name in sorted(names) if not name.startswith(LOCK)}
        if blocked := next(filter(Path.is_dir, own.values()), None):
            raise InputError(f"{blocked}: cannot write there: it is a folder")
        if own:
            with naming(there):
                there.mkdir(parents=True, exist_ok=True)
        moves |= own
    return dict(sorted(moves.items()))


def _move(moves: dict[Path, Path]) -> None:
    for file, target in moves.items():
        with naming(target):
            file.replace(target)
