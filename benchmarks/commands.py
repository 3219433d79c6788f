"""Whole commands with an empty and a filled compilation cache, and a large sweep from Python."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, best_of, in_fresh_process, peak_memory_mb, timed

EXAMPLES = Path(__file__).parents[1] / "examples"
GRID = ["--vary", "layers.0.thickness=0.03:0.3:1000", "--vary", "front.h=5:25:100"]
QUICK = {"solve": ["solve"]}
FULL = QUICK | {
    "solve --method fv": ["solve", "--method", "fv"],
    "solve --method pinn": ["solve", "--method", "pinn"],
    "solve dam_weather.toml": ["solve", str(EXAMPLES / "dam_weather.toml")],
    "solve seasons.toml": ["solve", str(EXAMPLES / "seasons.toml")],
    "sweep, 6 members": ["sweep", "--table", str(EXAMPLES / "dam_voids.csv")],
    "sweep, 100,000 members": ["sweep", *GRID],
}


def command(arguments: list[str], repeats: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        call = partial(
            subprocess.run,
            [sys.executable, "-m", "thermojax", *arguments],
            cwd=folder,
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder) / "cache")},
            check=True,
            capture_output=True,
        )
        return {"cold_s": timed(call)[1], "warm_s": best_of(call, repeats)}


def python_sweep(count: int) -> dict[str, float]:
    from thermojax import cases

    random = np.random.default_rng(0)
    values = {"layers.0.thickness": random.uniform(0.03, 0.3, count), "front.h": random.uniform(5, 25, count)}
    call = partial(cases.sweep_case, cases.read_case(), values)
    return {"cold_s": timed(call)[1], "warm_s": best_of(call, 3), "peak_mb": peak_memory_mb()}


def run(quick: bool) -> list[Row]:
    count, repeats = (2000, 1) if quick else (100_000, 3)
    commands = {"--help": ["--help"]} | (QUICK if quick else FULL)
    rows = [Row(task, "command line", command(arguments, repeats)) for task, arguments in commands.items()]
    figures = in_fresh_process("benchmarks.commands", "python_sweep", count)
    return [*rows, Row(f"sweep_case, {count:,} surface curves", "Python", figures)]
