"""Compiling in half the time, where XLA allows it."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax

from thermojax.conduction.finite_volume.solver import _staging
from thermojax.conduction.pytree import is_traced

_OPTIONS = {"xla_cpu_use_fusion_emitters": False}


@cache
def _options_exist() -> bool:
    try:
        jax.jit(lambda: 0, compiler_options=_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` under `jit`, its first argument static. Only an outermost `jit` can take options."""
    nested = jax.jit(function, static_argnums=0)
    outermost = jax.jit(function, static_argnums=0, compiler_options=_OPTIONS)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        traced = is_traced(arguments) or _staging()
        return (nested if traced or not _options_exist() else outermost)(*arguments)

    return call
