"""How array work is run: quick compilation, float64 for known values, and large grids in blocks."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from itertools import compress, count
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from thermojax import programs
from thermojax.conduction.pytree import Node, Number, is_traced, static
from thermojax.devices import float64, has_float64, is_float64, on_capable_device, quick_compilation
from thermojax.programs import is_staging

T = TypeVar("T")
_FEW = 20  # unoptimised calls, which together lose less time than optimising would take


def widened(*values: Any) -> AbstractContextManager[Any]:
    """Float64 for work on known values, whatever JAX is set to, if some device here has it.

    Traced work keeps JAX's precision, since it may be transposed or batched after the context has ended.
    """
    if is_float64() or is_traced(values) or is_staging() or not has_float64():
        return nullcontext()
    return float64()


def compiled(
    *places: int, shared: bool = False, brief: Callable[..., bool] = lambda *_: False
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """A decorator: `jit`, with quick compilation where it is the outermost, as only that takes options.

    Args:
        places: Those of the static arguments.
        shared: Whether to use `programs.jit`, which a command always does. It costs 0.1 ms a call.
        brief: From the arguments, whether a call takes only milliseconds. A command leaves the first few
            of those unoptimised, which compiles in a third of the time.
    """

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @cache
        def jitted(outermost: bool, kept: bool, optimised: bool = True) -> Callable[..., T]:
            options = quick_compilation(optimised) if outermost else None
            return (programs.jit if kept else jax.jit)(
                function, static_argnums=places, compiler_options=options
            )

        calls = count()

        @wraps(function)
        def call(*arguments: Any) -> T:
            with on_capable_device():
                if is_staging() or is_traced(arguments):
                    return jitted(False, False)(*arguments)
                if not programs.is_in_command():
                    return jitted(True, shared)(*arguments)
                return jitted(True, True, not (brief(*arguments) and next(calls) < _FEW))(*arguments)

        return call

    return decorate


class Packed(Node):
    """A pytree with its Python floats in one array, since each argument of a program costs 10 µs."""

    floats_in_order: Number
    others: list[Any]
    structure: Any = static()
    is_float: tuple[bool, ...] = static()

    @classmethod
    def of(cls, tree: Any) -> Self:
        leaves, structure = jax.tree.flatten(tree)
        is_float = tuple([type(leaf) is float for leaf in leaves])
        others = [leaf for leaf in leaves if type(leaf) is not float]
        return cls(np.array(list(compress(leaves, is_float))), others, structure, is_float)

    def unpacked(self) -> Any:
        sources = iter(self.others), iter(self.floats_in_order)
        return self.structure.unflatten([next(sources[is_float]) for is_float in self.is_float])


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
