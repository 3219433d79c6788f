"""Jobs of many items, which resume after a kill and which hosts share.

Each finished item's record and files are kept in a hidden folder inside `out`, named for all that decides
the result. The files move into place when the whole job is done.
"""

import io
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

from thermojax import hosts
from thermojax.errors import ComputationError, InputError
from thermojax.files import staging
from thermojax.files.atomic import PathLike
from thermojax.files.fingerprint import fingerprint
from thermojax.progress import Progress
from thermojax.threads import in_threads

Item = TypeVar("Item")

_RECORDS, _ARRAY = f"{staging.PREFIX}records", "__array__"


class Done(NamedTuple):
    """One item's outcome. `record` is what JSON can hold, and arrays; with None, the item is tried again.

    `extra` is anything else. It is not kept, so it is None if another run or host did the item.
    """

    record: Any
    extra: Any = None


@dataclass(frozen=True)
class Journal:
    """Items write their files into `folder`, and so does the host that `writes` the results of the whole."""

    folder: Path | None = None

    @property
    def writes(self) -> bool:
        return self.folder is not None and hosts.is_first_host()

    def path(self, name: str = "") -> Path:
        """Where to write what is to be `out / name`, in a job that has an `out`."""
        assert self.folder is not None
        return self.folder / name

    def each(
        self,
        work: Callable[[Item], Done],
        items: Sequence[Item],
        progress: Progress | None = None,
        doing: Callable[[Item], str] = str,
        threads: int | None = None,
    ) -> Iterator[Done]:
        """Every item's outcome, in order and on every host. Call it once in a job.

        `work` runs in threads, for the items that are not done yet, and on one host for each.
        """

        def finish(number: int) -> Done:
            if (record := self.recall(number)) is not None:
                return Done(record)
            if (done := work(items[number])).record is not None:
                self.keep(number, done.record)
            return done

        def through(numbers: range, report: Progress | None) -> Iterator[Done]:
            outcomes = in_threads(finish, numbers, threads)
            try:
                for number in numbers:
                    if report:
                        report(doing(items[number]), number / len(items))
                    yield next(outcomes)
            finally:
                outcomes.close()

        if self.folder is not None and hosts.host_count() > 1:
            # What fails here fails again below, and then on all hosts alike.
            with suppress(InputError, ComputationError):
                for _ in through(range(hosts.host_index(), len(items), hosts.host_count()), progress):
                    pass
            hosts.meet("items done")
            progress = None
        return through(range(len(items)), progress)

    def keep(self, key: int, record: Any) -> None:
        """Note that an item is done. Its files must be complete."""
        if self.folder is None:
            return
        arrays: list[np.ndarray] = []

        def plain(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            arrays.append(np.asarray(value))
            return {_ARRAY: len(arrays)}

        body = io.BytesIO()
        body.write(json.dumps(record, default=plain).encode() + b"\n")
        for array in arrays:
            np.save(body, array, allow_pickle=False)
        draft = self.folder / _RECORDS / f"{key}.{hosts.host_index()}.draft"
        with staging.naming(self.folder.parent):
            draft.write_bytes(_checksum(body.getvalue()) + body.getvalue())
            draft.replace(draft.with_name(str(key)))

    def recall(self, key: int) -> Any:
        """The record that was kept, with lists for its tuples. None if there is none, or it is damaged."""
        if self.folder is None:
            return None
        with suppress(OSError, ValueError, EOFError):
            kept = (self.folder / _RECORDS / str(key)).read_bytes()
            if (body := io.BytesIO(kept)).read(4) == _checksum(kept[4:]):
                return json.loads(
                    body.readline(),
                    object_hook=lambda found: np.load(body, allow_pickle=False) if _ARRAY in found else found,
                )
        return None


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)


@contextmanager
def journal(out: PathLike | None, command: str, *deciding: Any) -> Iterator[Journal]:
    """As `atomic_folder`, but finished items outlast a kill, for the next call with the same arguments.

    `deciding` is all that the items depend on, as `fingerprint` takes it: input files as `Path`s. Hosts must
    all make this call, and share `out`. Without `out`, nothing is kept and each host does everything.
    """
    if out is None:
        yield Journal()
        return
    out, family = Path(out), f"{staging.PREFIX}{command.replace(' ', '-')}-"
    folder, first = out / (family + fingerprint(*deciding)), hosts.is_first_host()
    if first:
        staging.tidy(out)
        if staging.was_moving(folder):  # and `tidy` could not finish, so records would stand for lost files
            staging.remove(folder / _RECORDS)
    hosts.meet("journal tidied")
    with staging.writable(out):
        lock, resumed = _open(folder), _has_records(folder)
        outlasts = True
        try:
            _check_shared(folder)
            with _together("journal read"):
                yield Journal(folder)
            with _together("journal published"):
                if first:
                    staging.publish(folder, lock)
            outlasts = False
        except (InputError, ComputationError) as error:
            # The same job would be refused again, unless the cause was the disk or another host.
            outlasts = resumed or isinstance(error.__cause__, OSError) or hosts.host_count() > 1
            raise
        finally:
            lock.close()
            if first and not (outlasts and _has_records(folder)):
                staging.remove(folder)
    if first:
        staging.tidy(out, outdated=family)


def _lock_of(folder: Path, host: int) -> Path:
    return folder / (staging.LOCK + f"-{host}" * bool(host))


def _open(folder: Path) -> BinaryIO:
    with staging.naming(folder.parent):
        try:
            (folder / _RECORDS).mkdir(parents=True, exist_ok=True)
            return staging.hold(_lock_of(folder, hosts.host_index()), staging.RESUMABLE)
        except OSError:
            if not _has_records(folder):
                staging.remove(folder)
            raise


def _has_records(folder: Path) -> bool:
    return any((folder / _RECORDS).glob("*[0-9]"))


def _check_shared(folder: Path) -> None:
    hosts.meet("journal opened")
    absent = [host for host in range(hosts.host_count()) if not _lock_of(folder, host).exists()]
    hosts.meet("journal checked")
    if absent:
        if not _has_records(folder):
            staging.remove(folder)
        raise InputError(
            f"{folder.parent}: host {absent[0]} is not at work on this job there. All hosts need shared "
            "folders for the inputs and the results, and the same command and release of thermojax"
        )


@contextmanager
def _together(name: str) -> Iterator[None]:
    """The hosts meet after the block, also if it fails, so that none waits for one that has left."""
    try:
        yield
    except Exception as error:
        with suppress(InputError, ComputationError):
            hosts.exchange(name, ascii(error))
        raise
    if failed := next(filter(None, hosts.exchange(name, "")), None):
        raise ComputationError(f"another host has stopped: {failed}")
