"""Processes that simulate examples while the accelerator trains."""

import multiprocessing
import os
from multiprocessing.pool import Pool

import jax


def _start_worker() -> None:
    jax.config.update("jax_platforms", "cpu")
    if hasattr(os, "nice"):  # the workers give way to the process that feeds the accelerator
        os.nice(5)


def workers(count: int | None = None) -> Pool:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, which have a core each
    return multiprocessing.get_context("spawn").Pool(count, _start_worker)
