"""A training's state on disk, from which it goes on as if it had never stopped."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from thermojax.errors import InputError
from thermojax.files import hdf5
from thermojax.learning.batches import is_key

KIND, VERSION = "thermojax training checkpoint", 1


def _numbers(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def fingerprint(*trees: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(trees):
        digest.update(np.ascontiguousarray(_numbers(leaf)).data)
    return digest.hexdigest()


def save(path: Path, digest: str, tree: Any) -> None:
    with hdf5.create(path, KIND, VERSION) as file:
        file.attrs["fingerprint"] = digest
        for index, leaf in enumerate(jax.tree.leaves(tree)):
            file[str(index)] = _numbers(leaf)


def load(path: Path, digest: str, template: Any) -> Any:
    """What `save` wrote, as a pytree like `template`."""
    leaves, tree = jax.tree.flatten(template)
    with hdf5.open_checked(path, KIND, VERSION) as file:
        if file.attrs.get("fingerprint") != digest or len(file) != len(leaves):
            raise InputError(
                f"{path}: this checkpoint is of a training with other data or settings; "
                "repeat those to go on, or delete it to start again"
            )
        found = [np.asarray(file[str(index)]) for index in range(len(leaves))]
    return jax.tree.unflatten(tree, map(_like, found, leaves))


def _like(numbers: Any, leaf: Any) -> Any:
    return jax.random.wrap_key_data(numbers, impl=jax.random.key_impl(leaf)) if is_key(leaf) else numbers
