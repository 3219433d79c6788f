"""Taking a batch a few pictures at a time. On a CPU, fresh memory for a large array costs more than most
arithmetic on it, while one picture's arrays reuse the same memory and stay in the cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from thermojax.devices import on_accelerator

STREAMED_VALUES = 2**18  # in one picture; below this a loop costs more to compile than it saves


def in_groups(function: Callable[..., tuple[Any, Any]], size: int, *batches: jax.Array) -> tuple[Any, Any]:
    """Call `function(first, *parts)` on `size` rows at a time, `first` being the index of the first.

    It gives two pytrees: those of rows are joined, and the others summed. `lax.scan` would do, but its
    reshapes make XLA compute inputs twice, and its zeros hold their memory from the program's start.
    """
    count = len(batches[0])
    if size == count or _is_split(batches[0]):
        return function(jnp.uint32(0), *batches)

    def group(number: Any) -> tuple[Any, Any]:
        first = jnp.uint32(number * size)
        return function(first, *(lax.dynamic_slice_in_dim(batch, first, size) for batch in batches))

    def add(number: jax.Array, so_far: tuple[Any, Any]) -> tuple[Any, Any]:
        rows, terms = group(number)
        place = partial(lax.dynamic_update_slice_in_dim, start_index=number * size, axis=0)
        return jax.tree.map(place, so_far[0], rows), jax.tree.map(jnp.add, so_far[1], terms)

    rows, sums = jax.eval_shape(group, 0)
    anything = batches[-1][(0,) * batches[-1].ndim]  # unlike a constant, it is not there until needed
    blank = jax.tree.map(lambda like: jnp.full((count, *like.shape[1:]), anything, like.dtype), rows)
    return lax.fori_loop(0, count // size, add, (blank, jax.tree.map(jnp.zeros_like, sums)))


def _is_split(batch: jax.Array) -> bool:
    """Whether the compiler shares it between devices. A loop over its rows would give each device all."""
    mesh = jax.typeof(batch).sharding.mesh
    return mesh.size > 1 and not mesh.manual_axes


def by_picture(function: Callable[[jax.Array, jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """`function(0, x)`, for a function that treats each picture alone and is told the first one's index.

    A CPU takes large pictures one by one, and recomputes what lies inside `function` for the gradient.
    """
    if len(x) < 2 or x.size < len(x) * STREAMED_VALUES or on_accelerator() or _is_split(x):
        return function(jnp.uint32(0), x)
    # A derivative rule sees only arguments, so what `function` closes over has to become some.
    traced = jax.make_jaxpr(function)(jnp.uint32(0), jax.ShapeDtypeStruct((1, *x.shape[1:]), x.dtype))
    return _streamed(partial(jax.core.eval_jaxpr, traced.jaxpr), traced.consts, x)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _streamed(function: Callable[..., Any], closed: list[Any], x: jax.Array) -> jax.Array:
    return in_groups(lambda first, part: (function(closed, first, part)[0], None), 1, x)[0]


def _streamed_backward(function: Callable[..., Any], kept: Any, cotangent: jax.Array) -> tuple[Any, Any]:
    closed, x = kept

    def pull(first: jax.Array, part: jax.Array, of_output: jax.Array) -> tuple[Any, Any]:
        of_closed, of_part = jax.vjp(lambda c, p: function(c, first, p), closed, part)[1]([of_output])
        return of_part, [None if term.dtype == jax.dtypes.float0 else term for term in of_closed]

    return in_groups(pull, 1, x, cotangent)[::-1]


_streamed.defvjp(
    lambda function, closed, x: (_streamed(function, closed, x), (closed, x)), _streamed_backward
)
