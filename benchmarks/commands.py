"""Every command and its Python call, cold and warm, on a small input and on ten times a usual one.

A command is a whole process, and *warm* means that the compilation cache is filled. A Python call's first run
includes its imports, and its second is in the same process.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.commands_jobs import JOBS, OUT
from benchmarks.measure import (
    Figures,
    Row,
    first_call,
    in_fresh_process,
    memory,
    timed,
    watch_compilation,
)

QUICK = ("solve", "image report", "doe analyze")
MAIN = ("solve section.toml", "solve lifts.toml", "image mosaic", "dam detect")  # left to `commands_main`
WITHOUT_JAX = ("image ", "doe ", "substation simulate", "substation learn-normal", "substation diagnose")


def make(name: str, n: int, folder: str) -> None:
    JOBS[name].make(Path(folder), n)


def from_python(name: str, n: int, folder: str) -> Figures:
    def call() -> None:
        if not name.startswith(WITHOUT_JAX):
            watch_compilation()
        JOBS[name].python(n)

    os.chdir(folder)
    del os.environ["JAX_ENABLE_X64"]  # as a user has it
    figures = first_call(call)[1]
    _forget(Path(OUT))
    return figures | {"warm_s": timed(call)[1]} | memory()


def from_command_line(words: list[str], folder: Path) -> Figures:
    with tempfile.TemporaryDirectory() as cache:
        cached = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_ENABLE_COMPILATION_CACHE": "1"}
        call = partial(
            subprocess.run,
            [sys.executable, "-m", "thermojax", *words],
            cwd=folder,
            env={key: value for key, value in (os.environ | cached).items() if key != "JAX_ENABLE_X64"},
            check=True,
            capture_output=True,
        )
        figures = {}
        for turn in ("cold_s", "warm_s"):
            figures[turn] = timed(call)[1]
            _forget(folder / OUT)
    return figures


def _forget(out: Path) -> None:
    """So that no run takes up what the last one left."""
    if out.is_dir():
        shutil.rmtree(out)
    out.unlink(missing_ok=True)


def measured(name: str, n: int) -> list[Row]:
    job = JOBS[name]
    task = f"{name}, {n:,} {job.unit if n > 1 else job.unit.removesuffix('s')}"
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        in_fresh_process(__name__, "make", name, n, str(folder))
        words = [*name.split(), *job.arguments.format(n=n).split(), "--out", OUT]
        return [
            Row(task, "command line", from_command_line(words, folder)),
            Row(task, "Python", in_fresh_process(__name__, "from_python", name, n, str(folder))),
        ]


def run(quick: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        rows = [Row("--help", "command line", from_command_line(["--help"], folder))]
    for name in QUICK if quick else (name for name in JOBS if name not in MAIN):
        for n in JOBS[name].sizes[: 1 if quick else None]:
            rows += measured(name, n)
    return rows
