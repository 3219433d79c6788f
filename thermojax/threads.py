"""Work on a few items at once, so that reading, computing and writing overlap."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
T = TypeVar("T")

_MOST_THREADS = 4  # each holds a frame's working arrays, and more would mostly wait for the interpreter


def in_threads(work: Callable[[Item], T], items: Sequence[Item], devices: int = 1) -> Generator[T]:
    """`work(item)` for each item in order. Only a few are under way, so memory does not grow with the rest.

    Several `devices` get two threads each: one that waits for it, and one that prepares the next item.
    """
    if len(items) == 1:  # in this thread, where an interrupt stops a long sequence at once
        yield work(items[0])
        return
    threads = 2 * devices if devices > 1 else min(os.cpu_count() or 1, _MOST_THREADS)
    pool, work = ThreadPoolExecutor(threads), _as_precise_as_here(work)
    try:
        ahead = deque(pool.submit(work, item) for item in items[: 2 * threads])
        for following in range(2 * threads, len(items) + 2 * threads):
            result = ahead.popleft().result()
            if following < len(items):
                ahead.append(pool.submit(work, items[following]))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def _as_precise_as_here(work: Callable[[Item], T]) -> Callable[[Item], T]:
    """`jax.enable_x64` holds only for the thread that entered it."""
    if (jax := sys.modules.get("jax")) is None:
        return work
    double = jax.config.jax_enable_x64

    def precise(item: Item) -> T:
        with jax.enable_x64(double):
            return work(item)

    return precise
