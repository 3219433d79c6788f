"""FLIR files: the worst pixel against the vendor's exports, a folder beside flyr, and a long recording.

flyr is under the EUPL, so no extra installs it, and it never shares a process with thermojax.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, cold_and_warm, has_peer, in_fresh_process, memory, real_data
from tests.imaging import flir_writer

CLAMPED = -40.005  # °C: the exports hold no colder value


def _reader(tool: str) -> Callable[[str], np.ndarray]:
    if tool == "flyr":
        import flyr

        return lambda path: flyr.unpack(path).celsius
    from thermojax.imaging import read

    return lambda path: read(path).temperature


def folder(tool: str, paths: list[str]) -> dict[str, float]:
    """Every file through to °C: first with the imports, then again."""

    def read_all() -> None:
        read = _reader(tool)
        for path in paths:
            read(path)

    return cold_and_warm(read_all, 3)[1]


def stream(path: str) -> dict[str, float]:
    from thermojax.imaging import frames

    start = time.perf_counter()
    hottest = [frame.temperature.max() for frame in frames(path)]
    return {"frames_per_s": len(hottest) / (time.perf_counter() - start)} | memory()


def _scene(rows: int, columns: int) -> np.ndarray:
    y, x = np.ogrid[-2 : 2 : rows * 1j, -2 : 2 : columns * 1j]
    return 20 + 60 * np.exp(-(x**2) - y**2) + np.random.default_rng(0).normal(0, 0.05, (rows, columns))


def _reads(read: Callable[[str], np.ndarray], path: str) -> bool:
    try:
        read(path)
    except Exception:  # a peer fails in its own ways
        return False
    return True


def _worst_pixel(read: Callable[[str], np.ndarray], picture: Path, export: Path | None = None) -> float:
    text = (export or picture.with_suffix(".csv")).read_text("utf-8-sig")
    truth = np.loadtxt(text.replace(",", " ").splitlines())
    return float(np.abs(read(str(picture)) - truth)[truth > CLAMPED].max())


def scored(tool: str, files: list[str], exported: list[str]) -> tuple[list[str], float]:
    """The files that a tool reads, and its worst pixel in those with an export."""
    read = _reader(tool)
    return [*filter(partial(_reads, read), files)], max(_worst_pixel(read, Path(path)) for path in exported)


def _real(data: Path, tools: list[str]) -> list[Row]:
    from thermojax.imaging import correct, read
    from thermojax.imaging.formats import flir

    cameras, rows = data / "cameras", []
    exported = [str(path) for path in sorted(cameras.glob("*.jpg")) if path.with_suffix(".csv").exists()]
    found = [path for name in ("cameras", "pcb", "pairs") for path in sorted((data / name).rglob("*.*"))]
    files = [str(path) for path in found if flir.recognise(path, path.read_bytes())]
    readable = {}
    for tool in tools:
        readable[tool], worst = in_fresh_process(__name__, "scored", tool, files, exported)
        rows.append(Row(f"{len(exported)} real exports, worst pixel", tool, {"error_k": worst}))
        rows.append(Row(f"{len(files)} real FLIR files", tool, {"read_files": len(readable[tool])}))

    def changed(changes: dict[str, float], path: str) -> np.ndarray:
        return correct(read(path), **changes).temperature

    cases = {"E0.9": {"emissivity": 0.9}, "T0.7": {"emissivity": 0.96, "window_transmission": 0.7}}
    worst = max(
        _worst_pixel(partial(changed, changes), cameras / "IguanaImage.jpg", cameras / f"Iguana_{name}.csv")
        for name, changes in cases.items()
    )
    rows.append(Row("2 real exports in 0.1 K steps, new settings", "thermojax", {"error_k": worst}))
    return rows + _folders("real", sorted(set(files).intersection(*readable.values())), tools)


def _folders(kind: str, paths: list[str], tools: list[str]) -> list[Row]:
    task = f"folder of {len(paths)} {kind} files"
    return [Row(task, tool, in_fresh_process(__name__, "folder", tool, paths)) for tool in tools]


def run(quick: bool) -> list[Row]:
    tools = ["thermojax", "flyr"] if not quick and has_peer("flyr") else ["thermojax"]
    rows = _real(data, tools) if not quick and (data := real_data("cameras", "pcb", "pairs")) else []
    scene, length = _scene(480, 640), 30 if quick else 1800
    with tempfile.TemporaryDirectory() as scratch:
        for coding in ("raw", "png"):
            picture = Path(scratch, f"{coding}.jpg")
            picture.write_bytes(flir_writer.jpeg(scene, coding=coding))
            rows += _folders(f"simulated 640x480 {coding}", [str(picture)] * (3 if quick else 50), tools)
        recording, block = Path(scratch, "long.seq"), flir_writer.fff(np.rint(flir_writer.to_counts(scene)))
        with recording.open("wb") as file:
            file.writelines([block] * length)
        figures = in_fresh_process(__name__, "stream", str(recording))
    return [*rows, Row(f"simulated SEQ, {length} frames of 640x480", "thermojax", figures)]
