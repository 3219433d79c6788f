"""Timing, memory and what a run went without, shared by every benchmark. Importing it does not load JAX."""

import importlib.metadata
import json
import math
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Figures = dict[str, float]

ROOT = Path(__file__).parents[1]
PLATFORM = "THERMOJAX_BENCHMARK_PLATFORM"  # the runner puts JAX's there, for peers that must not load JAX
COMPILING = {
    f"/jax/core/compile/{stage}_duration"
    for stage in ("jaxpr_trace", "jaxpr_to_mlir_module", "backend_compile")
}
# Without preallocation, several processes can share a GPU.
FRESH = {"JAX_ENABLE_X64": "1", "JAX_ENABLE_COMPILATION_CACHE": "0", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

# What this process has noted for its record. Each fresh process adds its own.
peers: dict[str, str] = {}
skipped: list[str] = []
peaks: Figures = {}
_compilations: list[tuple[float, float]] = []


@dataclass(frozen=True)
class Row:
    """One tool on one task. Names of figures end with their unit, such as `warm_s` or `error_k`."""

    task: str
    tool: str
    figures: Figures = field(default_factory=dict)
    curve: list[list[float]] | None = None  # seconds and error, on the way to the result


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


def warm_cpu_seconds(call: Callable[[], Any]) -> float:
    """The processor time of a second call, over all threads, which other load hardly changes."""
    call()
    start = time.process_time()
    call()
    return time.process_time() - start


@cache
def watch_compilation() -> None:
    """Import JAX, and from now on note when it traces, lowers or compiles."""
    import jax

    def note(event: str, seconds: float, **_: Any) -> None:
        if event in COMPILING:
            now = time.perf_counter()
            _compilations.append((now - seconds, now))

    jax.monitoring.register_event_duration_secs_listener(note)


def compile_seconds(since: float = -math.inf) -> float:
    """Seconds spent compiling since a `perf_counter` reading. Traces nest, so overlaps count once."""
    total = 0.0
    for start, end in sorted(_compilations):
        if end > since:
            total, since = total + end - max(start, since), end
    return total


def first_call(call: Callable[[], T]) -> tuple[T, Figures]:
    """The result, its `cold_s`, and the part of that which is `compile_s`.

    A call that imports JAX on the clock must itself call `watch_compilation`, or it gets no `compile_s`.
    """
    if "jax" in sys.modules:
        watch_compilation()
    start = time.perf_counter()
    result, seconds = timed(call)
    unseen = "jax" in sys.modules and not watch_compilation.cache_info().currsize
    return result, {"cold_s": seconds} | ({} if unseen else {"compile_s": compile_seconds(start)})


def cold_and_warm(call: Callable[[], T], repeats: int = 5) -> tuple[T, Figures]:
    """As `first_call`, with the best of further calls as `warm_s`."""
    result, figures = first_call(call)
    return result, figures | {"warm_s": best_of(call, repeats)}


def peak_memory_mb() -> float:
    """The most memory this process has held."""
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss starts from that of the parent process
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def memory() -> Figures:
    """This process's `peak_mb` on the host, and `device_mb` if it has used an accelerator."""
    held = []
    if "jax" in sys.modules:
        reports = (device.memory_stats() or {} for device in sys.modules["jax"].local_devices())
        held += [report.get("peak_bytes_in_use", 0) for report in reports]
    if "torch" in sys.modules and (cuda := sys.modules["torch"].cuda).is_initialized():
        held.append(cuda.max_memory_allocated())
    return {"peak_mb": peak_memory_mb()} | ({"device_mb": max(held) / 2**20} if any(held) else {})


def in_fresh_process(module: str, function: str, *arguments: Any) -> Any:
    """Call a function where nothing is imported or compiled yet. Arguments and result pass as JSON."""
    program = f"import {__name__} as measure; measure.answer()"
    command = [sys.executable, "-c", program, module, function, json.dumps(arguments)]
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | FRESH | {"PYTHONPATH": paths}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment)
    result, its_peers, its_skips, its_peaks = json.loads(done.stdout.splitlines()[-1])
    peers.update(its_peers)
    skipped.extend(its_skips)
    peaks.update(highest(its_peaks))
    return result


def answer() -> None:
    """The fresh process's side."""
    module, function, arguments = sys.argv[1:]
    result = getattr(importlib.import_module(module), function)(*json.loads(arguments))
    print("\n" + json.dumps([result, peers, skipped, highest(memory())], default=lambda value: value.item()))


def highest(figures: Figures) -> Figures:
    """These figures of memory, or those of an earlier fresh process where they are higher."""
    return {name: max(figures.get(name, 0), peaks.get(name, 0)) for name in figures | peaks}


def skip(reason: str) -> None:
    if reason not in skipped:
        skipped.append(reason)
        print(f"  skipped: {reason}", file=sys.stderr, flush=True)


def has_peer(*modules: str) -> bool:
    """Whether a peer and what else it needs are installed. It notes their versions, or else the skip."""
    if missing := [name for name in modules if not find_spec(name)]:
        skip(f"the peer {modules[0]}: install {' and '.join(missing)}")
        return False
    peers.update({name: importlib.metadata.version(name) for name in modules})
    return True


def has_weights(backbone: str) -> bool:
    """Whether a backbone's ImageNet weights are in the cache or can be downloaded. If not, it is a skip."""
    from thermojax.errors import InputError
    from thermojax.learning.backbones import pretrained

    name = pretrained.short_name(backbone)
    try:
        pretrained.locate(name, pretrained.BACKBONES[name].published, None)
    except InputError:
        skip(f"{name}: its weights need huggingface-hub, and the network once")
        return False
    return True


def real_data(*needed: str) -> Path | None:
    """The folder of other people's measurements, if there is one. A lack of `needed` subfolders is a skip."""
    folder = os.environ.get("THERMOJAX_TEST_DATA")
    if missing := [name for name in needed if not (folder and Path(folder, name).is_dir())]:
        skip(f"real data: THERMOJAX_TEST_DATA must name a folder that holds {', '.join(missing)}")
        return None
    return Path(folder) if folder else None
