"""Which device suits a job."""

from contextlib import AbstractContextManager, nullcontext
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
