"""A benchmark's record: its rows, and the machine, versions and memory of the run that made them."""

import ast
import dataclasses
import importlib
import importlib.metadata
import os
import platform
import re
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks import measure

FOLDER = Path(__file__).parent
RECORDED = FOLDER / "recorded"  # DEVICE/NAME.json, from which the performance page is made
PACKAGES = ("thermojax", "jax", "jaxlib", "flax", "numpy", "scipy", "scikit-image")
Record = dict[str, Any]


def benchmarks() -> dict[str, str]:
    """The name and first line of each module that has a `run`, without importing any."""
    sources = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("[a-z]*.py"))}
    return {
        name: (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
        for name, source in sources.items()
        if "\ndef run(" in source
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.+)", listing.read_text())
    return named[1] if named else platform.processor() or platform.machine()


def _commit() -> str | None:
    def git(*words: str) -> str:
        return subprocess.check_output(
            ["git", "--no-optional-locks", *words], cwd=FOLDER.parent, text=True, stderr=subprocess.DEVNULL
        )

    try:
        changed = git("status", "--porcelain", "thermojax", "benchmarks/*.py")
        return git("rev-parse", "--short", "HEAD").strip() + (", changed" if changed else "")
    except (OSError, subprocess.CalledProcessError):  # not a checkout
        return None


def machine() -> Record:
    """It starts JAX's devices, so call it in a process of its own."""
    import jax

    return {
        "device": jax.devices()[0].device_kind,
        "platform": jax.default_backend(),
        "devices": jax.device_count(),
        "cpu": _processor(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "commit": _commit(),
        "python": platform.python_version(),
        "versions": {name: importlib.metadata.version(name) for name in PACKAGES},
    }


def measured(name: str, quick: bool) -> Record:
    """Run one benchmark in this process. Memory is that of the largest process that it used."""
    start = time.perf_counter()
    rows = importlib.import_module(f"benchmarks.{name}").run(quick)
    return {
        "peers": measure.peers,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "quick": quick,
        "skipped": measure.skipped,
        "duration_s": time.perf_counter() - start,
        "cpu_s": sum(os.times()[:4]),
        **measure.highest(measure.memory()),
        "rows": [
            {key: part for key, part in dataclasses.asdict(row).items() if part is not None} for row in rows
        ],
    }


def place(record: Record, name: str) -> Path:
    return RECORDED / re.sub(r"\W+", "-", record["device"].lower()) / f"{name}.json"
