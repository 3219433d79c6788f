"""The processes of a job that `jax.distributed` has joined. A lone process needs no JAX to learn that."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from thermojax.errors import ComputationError, InputError

_GRACE = 10.0  # s that a host which has failed waits for the others to leave with it
_FAILED = "thermojax/failed/"
_meetings = itertools.count()


def _joined() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def host_count() -> int:
    return sys.modules["jax"].process_count() if _joined() else 1


def host_index() -> int:
    return sys.modules["jax"].process_index() if _joined() else 0


def is_first_host() -> bool:
    """The one that writes a job's results."""
    return host_index() == 0


def _store() -> Any:
    """The coordinator's keys and values. Waiting on them, unlike in a collective, can be long and can end."""
    from jax._src.distributed import global_state

    return global_state.client


def exchange(name: str, text: str) -> list[str]:
    """Each host's short text, in their order, once all have come to the place with this name."""
    count = host_count()
    if count == 1:
        return [text]
    store, number = _store(), next(_meetings)
    folder, pause = f"thermojax/{number}/", 2e-4
    store.key_value_set(f"{folder}{host_index():09}", f"{name}\0{text}")
    while True:
        failed = store.key_value_dir_get(_FAILED)  # first, since a host may come here and then fail
        if len(entries := store.key_value_dir_get(folder)) == count:
            break
        if failed:
            raise ComputationError(failed[0][1])
        time.sleep(pause := min(1.5 * pause, 0.2))
    if number and is_first_host():  # all have left the meeting before
        store.key_value_delete(f"thermojax/{number - 1}/")
    names, _, texts = zip(*(value.partition("\0") for _, value in sorted(entries)), strict=True)
    if len(set(names)) > 1:
        raise InputError("the hosts have parted ways: one has failed, or their commands or files differ")
    return list(texts)


def meet(name: str) -> None:
    """Wait until every host has come to the place with this name. Raises if one has failed instead."""
    exchange(name, "")


@contextmanager
def together() -> Iterator[None]:
    """A block that the hosts leave together. If it fails on one, the others fail when they next wait."""
    try:
        yield
    except BaseException as error:
        if host_count() > 1:
            cause = str(error) if isinstance(error, Exception) else "it was interrupted"
            message = f"host {host_index()} has stopped: {cause}".encode(errors="replace").decode()
            _store().key_value_set(f"{_FAILED}{host_index()}", message, allow_overwrite=True)
        raise
    meet("the end")


def exit_soon(status: int) -> None:
    """After a failure. At exit JAX waits for the other hosts, which may be waiting for this one."""
    if host_count() > 1:
        sys.stdout.flush()
        timer = threading.Timer(_GRACE, os._exit, [status])
        timer.daemon = True
        timer.start()
