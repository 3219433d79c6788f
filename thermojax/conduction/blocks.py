"""Evaluate a field on a large grid in pieces, so that working memory stays bounded."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.pytree import Number


def in_blocks(
    field: Callable[[Number, Number], Number], x: Number, t: Number, depths: int, times: int
) -> Number:
    """`field(x, t)`, an array [t, x], from blocks of one shape with at most so many depths and times."""
    if len(x) <= depths and len(t) <= times:
        return field(x, t)
    rows = [[field(columns, row) for columns in _split(x, depths)] for row in _split(t, times)]
    return jnp.block(rows)[: len(t), : len(x)]


def _split(axis: Number, most: int) -> list[Number]:
    size = min(most, len(axis))
    return [axis[np.minimum(start + np.arange(size), len(axis) - 1)] for start in range(0, len(axis), size)]
