"""Examples, and their way to the devices."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from thermojax.errors import InputError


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


class Devices:
    """As many devices as share a batch evenly. Each holds the whole model and its part of the batch."""

    def __init__(self, batch_size: int) -> None:
        devices = jax.devices()
        count = max(n for n in range(1, len(devices) + 1) if batch_size % n == 0)
        if jax.process_count() > 1 and count < len(devices):
            raise InputError(f"batch_size {batch_size} must be a multiple of the {len(devices)} devices")
        mesh = Mesh(np.array(devices[:count]), ("examples",))
        self.count = count
        self._whole = NamedSharding(mesh, PartitionSpec())
        self._shared = NamedSharding(mesh, PartitionSpec("examples"))

    def replicate(self, tree: Any) -> Any:
        return jax.device_put(tree, self._whole)

    def gather(self, tree: Any) -> Any:
        """Replicated arrays as ordinary ones, which are tied to no device."""
        return jax.tree.map(_untied, tree)

    def share(self, batch: Any) -> Any:
        batch = jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == np.float64 else x, batch)
        even = len(jax.tree.leaves(batch)[0]) % self.count == 0
        return jax.device_put(batch, self._shared if even else self._whole)


def _untied(leaf: Any) -> jax.Array:
    if is_key(leaf):
        return jax.random.wrap_key_data(_untied(jax.random.key_data(leaf)), impl=jax.random.key_impl(leaf))
    return jax.device_put(np.asarray(leaf))


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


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
