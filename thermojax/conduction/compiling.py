"""Compiling in half the time, where XLA allows it."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
import jax.numpy as jnp

from thermojax.conduction.pytree import is_traced
from thermojax.devices import on_capable_device, quick_compilation


def is_staging() -> bool:
    """Whether this is inside `jit` or a loop, where even concrete arguments give a traced result."""
    return is_traced(_probe())


@jax.jit
def _probe() -> jax.Array:
    return jnp.zeros(())


def compiler_options(traced: bool) -> dict[str, Any] | None:
    """For `jit`. Only an outermost one can take options."""
    return None if traced else quick_compilation()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` under `jit` with those options, its first argument static."""

    @cache
    def jitted(traced: bool) -> Callable[..., Any]:
        return jax.jit(function, static_argnums=0, compiler_options=compiler_options(traced))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with on_capable_device():
            return jitted(is_traced(arguments) or is_staging())(*arguments)

    return call
