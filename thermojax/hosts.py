"""The processes of a job that `jax.distributed` has joined. A lone process needs no JAX to learn that."""

import sys


def _joined() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def host_count() -> int:
    return sys.modules["jax"].process_count() if _joined() else 1


def host_index() -> int:
    return sys.modules["jax"].process_index() if _joined() else 0


def is_first_host() -> bool:
    """The one that writes a job's results."""
    return host_index() == 0


def meet(name: str) -> None:
    """Wait until every host has come to the place with this name."""
    if host_count() > 1:
        from jax.experimental import multihost_utils

        multihost_utils.sync_global_devices(name)
