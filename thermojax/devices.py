"""Which device suits a job, and how to compile for it."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import jax


def on_accelerator() -> bool:
    """Whether work goes to a GPU or TPU unless it is placed elsewhere."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return (getattr(chosen, "platform", chosen) or jax.default_backend()) != "cpu"


def on_host() -> AbstractContextManager[Any]:
    """For a long chain of small steps, each of which takes an accelerator longer to start than to do."""
    if not on_accelerator():
        return nullcontext()
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return nullcontext()


@cache
def quick_compilation() -> dict[str, Any] | None:
    """Options with which an outermost `jit` compiles in half the time. Newer releases of XLA lack them."""
    options = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return options
