"""The start of `solve` beside a bare process, and the commands for bodies and surveys, as in `commands`."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.commands import MAIN, from_command_line, measured
from benchmarks.commands_jobs import JOBS, OUT
from benchmarks.measure import Row, best_of

BARE = """import io, jax, matplotlib.figure
figure = matplotlib.figure.Figure()
figure.subplots().plot(jax.numpy.arange(3))
figure.savefig(io.BytesIO())"""


def solves() -> list[Row]:
    """The built-in case by each method, beside the least that any program with JAX and a plot must take."""
    bare = partial(subprocess.run, [sys.executable, "-c", BARE], check=True)
    rows = [Row("only importing JAX and drawing one plot", "command line", {"warm_s": best_of(bare, 3)})]
    for method in ("exact", "fv", "pinn"):
        with tempfile.TemporaryDirectory() as folder:
            words = ["solve", "--method", method, "--out", OUT]
            task = f"solve --method {method}, the built-in case"
            rows.append(Row(task, "command line", from_command_line(words, Path(folder))))
    return rows


def run(quick: bool) -> list[Row]:
    if quick:
        return measured("image mosaic", 4)
    return solves() + [row for name in MAIN for n in JOBS[name].sizes for row in measured(name, n)]
