"""The tridiagonal system of a ladder, whose diagonal may be all but zero."""

from functools import partial

import jax
import jax.numpy as jnp

from thermojax.conduction.pytree import Number
from thermojax.devices import platform


def solve_tridiagonal(below: Number, diagonal: Number, above: Number, right: Number) -> Number:
    """`below[0]` and `above[-1]` are zero."""
    if platform() == "tpu":  # where JAX does not pivot, and a steady start behind a given flux is lost
        return without_pivots(below, diagonal, above, right)
    return jax.lax.linalg.tridiagonal_solve(below, diagonal, above, right[:, None])[:, 0]


def without_pivots(below: Number, diagonal: Number, above: Number, right: Number) -> Number:
    """Eliminates from both ends towards each unknown, so nothing is substituted back past a small pivot."""

    def product(x: Number) -> Number:
        return below * jnp.roll(x, 1) + diagonal * x + above * jnp.roll(x, -1)

    solve = partial(_from_both_ends, below, diagonal, above)
    transposed = partial(_from_both_ends, jnp.roll(above, 1), diagonal, jnp.roll(below, -1))
    return jax.lax.custom_linear_solve(product, right, lambda _, b: solve(b), lambda _, b: transposed(b))


def _from_both_ends(below: Number, diagonal: Number, above: Number, right: Number) -> Number:
    def eliminate(last: tuple, row: Number) -> tuple[tuple, tuple]:
        behind, own, ahead, load = row
        tied, loaded = behind * last[0], behind * last[1]
        return (ahead / (own - tied), (load - loaded) / (own - tied)), (tied, loaded)

    forwards, backwards = (jnp.stack([a, diagonal, b, right], 1) for a, b in ((below, above), (above, below)))
    zero = jnp.zeros(2, right.dtype)
    both = jax.lax.scan(eliminate, (zero, zero), jnp.stack([forwards, backwards[::-1]], -1))[1]
    tied, loaded = (part[:, 0] + part[::-1, 1] for part in both)
    return (right - loaded) / (diagonal - tied)
