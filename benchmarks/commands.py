"""Whole commands with an empty and a filled compilation cache, and a large sweep from Python."""

import io
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, best_of, in_fresh_process, peak_memory_mb, real_data, timed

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
    "doe analyze": [
        "doe",
        "analyze",
        str(EXAMPLES / "taguchi_l9.csv"),
        "--response",
        "F1-Score",
        "--goal",
        "larger",
    ],
    "rack classify, the demonstration": ["rack", "classify"],
    "substation demo": ["substation", "demo"],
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


def image_rows(count: int, repeats: int) -> list[Row]:
    """On copies of a real FLIR JPEG if there is one, and else on simulated frames."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder)
        if data := real_data():
            kind, content, suffix = "real 640x512 JPEG", (data / "cameras/DJI_XT2.jpg").read_bytes(), ".jpg"
        else:
            y, x = np.mgrid[:512, :640]
            np.save(
                saved := io.BytesIO(), 20 + 30 * np.exp(-((x - 200) ** 2 + (y - 300) ** 2) / 200, dtype="f")
            )
            kind, content, suffix = "simulated 640x512 NPY", saved.getvalue(), ".npy"
        (first := files / f"0{suffix}").write_bytes(content)
        for number in range(1, count):
            (files / f"{number}{suffix}").hardlink_to(first)
        commands = {
            f"image info, 1 {kind}": ["info", str(first)],
            f"image convert to TIFF, 1 {kind}": ["convert", str(first), "--out", "one.tiff"],
            f"image convert to TIFF, {count} {kind}s": ["convert", folder, "--out", "many"],
            f"image report, 1 {kind}": ["report", str(first)],
            f"image report, {count} {kind}s": ["report", folder],
        }
        rows = [
            Row(task, "command line", command(["image", *words], repeats)) for task, words in commands.items()
        ]
        figures = in_fresh_process("benchmarks.commands", "python_report", folder)
        return [*rows, Row(f"inspect_files, {count} {kind}s", "Python", figures)]


def python_report(folder: str) -> dict[str, float]:
    from thermojax import imaging

    with tempfile.TemporaryDirectory() as out:
        seconds = timed(partial(imaging.inspect_files, folder, out))[1]
        size = (Path(out) / "report.html").stat().st_size
    return {"cold_s": seconds, "peak_mb": peak_memory_mb(), "report_mb": size / 2**20}


def run(quick: bool) -> list[Row]:
    count, repeats = (2000, 1) if quick else (100_000, 3)
    commands = {"--help": ["--help"]} | (QUICK if quick else FULL)
    rows = [Row(task, "command line", command(arguments, repeats)) for task, arguments in commands.items()]
    figures = in_fresh_process("benchmarks.commands", "python_sweep", count)
    rows.append(Row(f"sweep_case, {count:,} surface curves", "Python", figures))
    if (data := real_data()) and not quick:
        for job in (["pcb", "inspect"], ["reconstruction", "predict"]):
            for name, path in (("one real frame", data / "pcb/IR_6357.jpg"), ("12", data / "pcb")):
                rows.append(
                    Row(f"{' '.join(job)}, {name}", "command line", command([*job, str(path)], repeats))
                )
    return rows + image_rows(4 if quick else 200, repeats)
