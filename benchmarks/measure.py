"""Timing and memory, shared by every benchmark."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """One tool on one task. Names of figures end with their unit, such as `warm_s` or `error_k`."""

    task: str
    tool: str
    figures: dict[str, float] = field(default_factory=dict)


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of one call and its seconds, with any JAX work in the result finished."""
    start = time.perf_counter()
    result = call()
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(result)
    return result, time.perf_counter() - start


def best_of(call: Callable[[], Any], repeats: int = 5) -> float:
    """The least seconds of several calls."""
    return min(timed(call)[1] for _ in range(repeats))


def peak_memory_mb() -> float:
    """The most memory this process has held."""
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss starts from that of the parent process
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def in_fresh_process(module: str, function: str, *arguments: Any) -> Any:
    """Call a function where nothing is imported or compiled yet. Arguments and result pass as JSON."""
    program = (
        "import importlib, json, sys; call = getattr(importlib.import_module(sys.argv[1]), sys.argv[2]); "
        "print('\\n' + json.dumps(call(*json.loads(sys.argv[3]))))"
    )
    command = [sys.executable, "-c", program, module, function, json.dumps(arguments)]
    environment = os.environ | {"JAX_ENABLE_X64": "1", "JAX_ENABLE_COMPILATION_CACHE": "0"}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


def real_data() -> Path | None:
    """The folder of other people's measurements, if there is one."""
    folder = os.environ.get("THERMOJAX_TEST_DATA")
    return Path(folder) if folder else None
