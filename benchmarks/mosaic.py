"""Mosaics of real and simulated flights, beside SIFT with one offset a frame and OpenCV's stitcher."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.measure import Figures, Row, in_fresh_process, memory, real_data, skip, timed
from benchmarks.peers import opencv_mosaics
from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.mosaics.views import project

REAL = ("facade", "flight-xt2", "flight-m3t")
MOST_STITCHED = 40  # frames; the stitcher compares all pairs of them


def overlap_difference(
    frames: Sequence[np.ndarray], onward: Callable[[int, np.ndarray], np.ndarray]
) -> float:
    """The median difference in K over all pixels that a frame shares with the next.

    `onward` takes a frame's number and its pixels, and gives their places in the next frame.
    """
    differences = []
    for n, (first, second) in enumerate(itertools.pairwise(frames)):
        places = onward(n, np.moveaxis(np.indices(first.shape)[::-1], 0, -1)).astype(np.float32)
        differences.append(cv2.remap(second, places, None, cv2.INTER_LINEAR, borderValue=np.nan) - first)
    return float(np.nanmedian(abs(np.array(differences))))


def by_homographies(homographies: Sequence[np.ndarray]) -> Callable[[int, np.ndarray], np.ndarray]:
    return lambda n, pixels: project(np.linalg.solve(homographies[n + 1], homographies[n]), pixels)


def errors(
    flight: imaging.Flight, homographies: Sequence[np.ndarray], picture: np.ndarray | None = None
) -> Figures:
    """Against the truth, after one shift, turn and scale. No level is taken off the temperatures."""
    grid = np.stack(np.meshgrid(*(np.linspace(0, count - 1, 5) for count in flight.shape[::-1])), -1)
    found, true = (
        project(np.array(own), grid.reshape(-1, 2)).reshape(-1, 2) @ [1, 1j]
        for own in (homographies, flight.homographies)
    )
    similarity = np.polyfit(found, true, 1)
    figures = {"error_pixels": float(np.sqrt(np.mean(abs(np.polyval(similarity, found) - true) ** 2)))}
    if picture is not None:
        y, x = 3 * np.array(np.nonzero(np.isfinite(picture[::3, ::3])))
        places = np.polyval(similarity, x + 1j * y)
        truth = ndimage.map_coordinates(flight.face, [places.imag, places.real], order=1, mode="mirror")
        figures["error_k"] = float(np.sqrt(np.mean((picture[y, x] - truth) ** 2)))
    return figures


def real_rows(name: str, frames: Sequence[imaging.Thermogram]) -> Iterator[Row]:
    joined, seconds = timed(lambda: imaging.mosaic(frames))
    placed = [n for n in range(len(frames)) if n not in joined.left_out]
    corrected = [frames[n].temperature - joined.correction(n, frames[n].shape) for n in placed]

    def onward(n: int, pixels: np.ndarray) -> np.ndarray:
        return joined.group.to_frame(placed[n + 1], joined.group.to_picture(placed[n], pixels))

    figures = {
        "placed": len(placed),
        "warm_s": seconds,
        "difference_k": overlap_difference(corrected, onward),
    }
    plain = overlap_difference(corrected, by_homographies([joined.homographies[n] for n in placed]))
    yield Row(name, "thermojax", figures | {"without_lens_k": plain})
    pictures = [frame.temperature for frame in frames]
    (homographies, levelled), seconds = timed(lambda: opencv_mosaics.chain(pictures))
    figures = {
        "placed": len(levelled),
        "difference_k": overlap_difference(levelled, by_homographies(homographies)),
    }
    yield Row(name, "SIFT and offsets", figures | {"warm_s": seconds})
    yield Row(name, "OpenCV's stitcher", opencv_mosaics.best_stitch(pictures))


def command(folder: str) -> Figures:
    result, seconds = timed(lambda: imaging.mosaic_files(Path(folder, "frames"), Path(folder, "out")))
    np.save(Path(folder, "homographies.npy"), [h for h in result.mosaic.homographies if h is not None])
    return {"placed": result["placed"], "cold_s": seconds} | memory()


def simulated_rows(count: int, shape: tuple[int, int], with_peers: bool) -> Iterator[Row]:
    flight, task = imaging.simulate_flight(count, seed=count, shape=shape), f"{count:,} simulated frames"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "frames").mkdir()
        for n, frame in enumerate(flight):
            imaging.write(frame, Path(folder, "frames", f"{n:04}.tiff"))
        figures = in_fresh_process("benchmarks.mosaic", "command", folder)
        if figures["placed"] == count:
            picture = imaging.read(Path(folder, "out", "mosaic.tiff")).temperature
            figures |= errors(flight, np.load(Path(folder, "homographies.npy")), picture)
    yield Row(task, "thermojax", figures | {"frame_ms": 1000 * figures["cold_s"] / count})
    if with_peers:
        frames = list(flight)
        yield Row(task, "thermojax, in memory", {"warm_s": timed(lambda: imaging.mosaic(frames))[1]})
        pictures = [frame.temperature for frame in frames]
        yield Row(task, "OpenCV's stitcher", opencv_mosaics.best_stitch(pictures))


def run(quick: bool) -> list[Row]:
    if quick:
        return list(simulated_rows(6, (128, 160), with_peers=False))
    rows = []
    for name in REAL if (folder := real_data(*REAL)) else ():
        try:
            frames = [imaging.read(file) for file in sorted((folder / name).iterdir())]
        except InputError:
            skip(f"{name}: its files need dji-thermal-cli")
            continue
        rows += real_rows(name, frames)
    for count in 25, 40, 200, 1000:
        rows += simulated_rows(count, (512, 640), count <= MOST_STITCHED)
    return rows
