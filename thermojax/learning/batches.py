"""Examples, and their way to the devices."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from thermojax.errors import InputError
from thermojax.sharding import Layout, through_numpy, usable_devices


@dataclass(frozen=True)
class Examples:
    """Examples that are read or made on demand. `take(indices)` gives a pytree of arrays, a row for each."""

    count: int
    take: Callable[[np.ndarray], Any]


def as_examples(data: Any, name: str) -> Examples:
    """From a pytree of arrays with a leading axis of examples. JAX arrays stay on their device."""
    if not isinstance(data, Examples):
        leaves = jax.tree.leaves(data)
        counts = {np.shape(leaf)[0] if np.ndim(leaf) else None for leaf in leaves}
        if len(counts) != 1 or None in counts:
            shapes = ", ".join(str(np.shape(leaf)) for leaf in leaves[:8])
            raise InputError(f"{name} must be arrays with the same number of rows; the shapes are {shapes}")
        on_device = all(isinstance(leaf, jax.Array) for leaf in leaves)
        data = Examples(len(leaves[0]), partial(_device_rows if on_device else _rows, data))
    if data.count < 1:
        raise InputError(f"{name} holds no examples")
    return data


def _rows(data: Any, indices: np.ndarray) -> Any:
    return jax.tree.map(lambda leaf: leaf[indices], data)


_device_rows = jax.jit(_rows)


class Devices(Layout):
    """As many devices as share a batch evenly. Each holds the whole model and its part of the batch.

    Every host gives as many as every other. Where a batch cannot be shared so, each host takes all of it.
    """

    def __init__(self, batch_size: int, local: bool = False) -> None:
        by_host: dict[int, list[Any]] = {}
        for device in usable_devices(local):
            by_host.setdefault(device.process_index, []).append(device)
        groups = [usable_devices(local=True)] if batch_size % len(by_host) else list(by_host.values())
        share = batch_size // len(groups)
        each = max(n for n in range(1, min(map(len, groups)) + 1) if share % n == 0)
        super().__init__([device for group in groups for device in group[:each]], "examples")
        if self.spans_hosts:  # they connect now, and not after compilations that take each another time
            self.gather(self.split(np.zeros(self.count, np.int32)))

    def share(self, batch: Any) -> Any:
        batch = jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == np.float64 else x, batch)
        even = len(jax.tree.leaves(batch)[0]) % self.count == 0
        return self.split(batch) if even else self.replicate(batch)


def untied(tree: Any) -> Any:
    """Replicated arrays as ordinary ones, which are tied to no device."""
    return jax.tree.map(lambda leaf: through_numpy(leaf, jax.device_put), tree)


def prefetched(examples: Examples, batches: Iterable[np.ndarray], devices: Devices) -> Iterator[Any]:
    """Each batch, fetched and sent while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        waiting = None
        for indices in batches:
            fetching = pool.submit(lambda rows: devices.share(examples.take(rows)), indices)
            if waiting:
                yield waiting.result()
            waiting = fetching
        if waiting:
            yield waiting.result()
