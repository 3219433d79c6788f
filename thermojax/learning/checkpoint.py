"""A training's state on disk, from which it goes on as if it had never stopped."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from thermojax.errors import InputError
from thermojax.files import checkpoints
from thermojax.sharding import is_key

KIND, VERSION = "thermojax training checkpoint", 1


def _numbers(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def fingerprint(*trees: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(trees):
        digest.update(np.ascontiguousarray(_numbers(leaf)).data)
    return digest.hexdigest()


def save(path: Path, digest: str, tree: Any) -> None:
    with checkpoints.create(path, KIND, VERSION, digest) as file:
        checkpoints.write_arrays(file, map(_numbers, jax.tree.leaves(tree)))


def load(path: Path, digest: str, template: Any) -> Any:
    """What `save` wrote, as a pytree like `template`."""
    leaves, tree = jax.tree.flatten(template)
    other = "a training with other data or settings; repeat those to go on"
    with checkpoints.open_own(path, KIND, VERSION, digest, other) as file:
        found = checkpoints.read_arrays(file)
    if len(found) != len(leaves):
        raise InputError(f"{path}: this checkpoint is damaged; delete it to start again")
    return jax.tree.unflatten(tree, map(_like, found, leaves))


def _like(numbers: Any, leaf: Any) -> Any:
    return jax.random.wrap_key_data(numbers, impl=jax.random.key_impl(leaf)) if is_key(leaf) else numbers
