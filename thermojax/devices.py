"""Which device suits a job, and how to compile for it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import jax
import numpy as np

from thermojax.errors import ComputationError


def platform() -> str:
    """Where work goes unless it is placed elsewhere: "cpu", "gpu" or "tpu"."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(chosen, "platform", chosen) or jax.default_backend()


def on_accelerator() -> bool:
    return platform() != "cpu"


def is_float64() -> bool:
    return jax.config.jax_enable_x64  # type: ignore[attr-defined]


def floats() -> np.finfo:
    """The limits of the floats in use. `jnp.finfo(float)` gives float64's whatever JAX is set to."""
    return np.finfo(np.float64 if is_float64() else np.float32)


def on_host() -> AbstractContextManager[Any]:
    """For a long chain of small steps, each of which takes an accelerator longer to start than to do."""
    host = _host() if on_accelerator() else None
    return nullcontext() if host is None else jax.default_device(host)


def has_float64() -> bool:
    """False only on a TPU whose host's CPU is left out of JAX_PLATFORMS."""
    return platform() != "tpu" or _host() is not None


def on_capable_device() -> AbstractContextManager[Any]:
    """Keeps float64 off a TPU, which only emulates it, and has no complex numbers that wide."""
    if not (is_float64() and platform() == "tpu"):
        return nullcontext()
    if not has_float64():
        raise ComputationError("this needs float64, which a TPU lacks: add cpu to JAX_PLATFORMS")
    return on_host()


@contextmanager
def float64() -> Iterator[None]:
    """Compute in float64 whatever JAX is set to, on a device that has it."""
    with jax.enable_x64(True), on_capable_device():
        yield


def _host() -> Any:
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return None


def quick_compilation(optimised: bool = True) -> dict[str, Any] | None:
    """Options with which an outermost `jit` compiles in half the time, or unoptimised in a sixth."""
    options = _accepted("xla_cpu_use_fusion_emitters", False)
    if not optimised and not on_accelerator():
        options = options | {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
        options |= _accepted("xla_cpu_parallel_codegen_split_count", 1)
    return options or None


@cache
def _accepted(option: str, value: Any) -> dict[str, Any]:
    """The option, unless this release of XLA lacks it."""
    try:
        jax.jit(lambda: 0, compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return {option: value}
