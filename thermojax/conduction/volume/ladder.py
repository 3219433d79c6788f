"""Chains of nodes that each conduct to the next and to zero: the tridiagonal systems of the march.

Neither method subtracts, which float32 needs beside a sliver of a cell.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from thermojax.conduction.pytree import Number
from thermojax.devices import on_accelerator

Node = Callable[..., tuple]


def solve_ladder(capacity: Number, link: Number, given: Number, node: Node, *more: Number) -> Number:
    """Temperatures along the first axis, of nodes that are each joined to the next by `link`.

    `node(capacity, given, *more)` is one node's conductance to zero and its load.
    """
    return (by_reduction if on_accelerator() else by_elimination)(capacity, link, given, node, *more)


def by_elimination(capacity: Number, link: Number, given: Number, node: Node, *more: Number) -> Number:
    """The Thomas algorithm: the least work, but a step for each node."""

    def eliminate(passed: tuple, row: tuple) -> tuple[tuple, tuple]:
        link, *own = row
        ground, load = node(*own)
        tied, loaded = ground + passed[0], load + passed[1]
        inverse = 1 / (tied + link)
        follows = link * inverse
        return (follows * tied, follows * loaded), (follows, loaded * inverse)

    def substitute(behind: Number, node: tuple) -> tuple[Number, Number]:
        value = node[1] + node[0] * behind
        return value, value

    zero = jnp.zeros_like(given[0])
    _, eliminated = jax.lax.scan(eliminate, (zero, zero), (link, capacity, given, *more))
    return jax.lax.scan(substitute, zero, eliminated, reverse=True)[1]


def by_reduction(capacity: Number, link: Number, given: Number, node: Node, *more: Number) -> Number:
    """Parallel cyclic reduction: every node takes in its two neighbours, and so doubles its reach."""

    def moved(values: Number, by: int, beyond: float = 0.0) -> Number:
        edges = [(by, -by, 0)] + [(0, 0, 0)] * (values.ndim - 1)
        return jax.lax.pad(values, jnp.asarray(beyond, values.dtype), edges)

    ground, load, right = jnp.broadcast_arrays(*node(capacity, given, *more), link)
    left, reach = moved(right, 1), 1
    while reach < len(right):
        total = ground + left + right
        before, after = left / moved(total, reach, 1), right / moved(total, -reach, 1)
        # Beyond the last node lies zero, to which a link is one more conductance.
        ground = ground + before * moved(ground, reach) + after * moved(ground, -reach, 1)
        load = load + before * moved(load, reach) + after * moved(load, -reach)
        left, right = before * moved(left, reach), after * moved(right, -reach)
        # Fused into the next round, these would be computed three times over, and so on.
        ground, load, left, right = jax.lax.optimization_barrier((ground, load, left, right))
        reach *= 2
    return load / (ground + right)
