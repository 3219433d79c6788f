"""How the shipped weights are made, from simulated boards alone.

    python -m thermojax.pcb.segmentation.recipe OUT.h5

It wants a GPU with 8 GB of memory. `--boards`, `--epochs` and `--batch` make it small enough for a CPU.
"""

import argparse
import multiprocessing
import os
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from multiprocessing.pool import Pool

import jax
import numpy as np
from flax import nnx

from thermojax import learning
from thermojax.pcb.boards.simulation import SIZES, simulate_board
from thermojax.pcb.segmentation.examples import example
from thermojax.pcb.segmentation.frames import SIDE
from thermojax.pcb.segmentation.model import Segmenter
from thermojax.pcb.segmentation.network import UNet
from thermojax.pcb.segmentation.training import Settings, train
from thermojax.progress import Progress

BOARDS, EPOCHS, BATCH = 8000, 59, 32
FIRST_SEED = 2_000_000  # those below are left for measuring
_EVEN = 25  # one frame in so many is bare


def even_frame(seed: int) -> np.ndarray:
    """A bare surface at any level, with up to 0.5 K of noise and a slope of up to 8 K across the frame."""
    rng = np.random.default_rng(seed)
    rows, columns = SIZES[rng.integers(len(SIZES))]
    slope = 8 * rng.random() ** 2 * rng.dirichlet((1, 1)) * rng.choice((-1, 1), 2)
    plane = np.linspace(0, slope[0], rows)[:, None] + np.linspace(0, slope[1], columns)
    return rng.uniform(0, 100) + plane + rng.normal(0, 0.5 * rng.random() ** 2, plane.shape)


def _example(number: int) -> np.ndarray:
    if number % _EVEN == _EVEN - 1:
        frame = even_frame(FIRST_SEED + number)
        return example(frame, np.zeros(frame.shape, bool))
    board = simulate_board(FIRST_SEED + number)
    return example(board.temperature, board.mask)


def _start_worker() -> None:
    jax.config.update("jax_platforms", "cpu")


def workers() -> Pool:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, which have a core each
    return multiprocessing.get_context("spawn").Pool(initializer=_start_worker)


def examples(pool: Pool, numbers: range) -> Iterator[np.ndarray]:
    """The pool starts on them at once."""
    return pool.imap(_example, numbers, chunksize=4)


def stacked(parts: Iterator[np.ndarray], count: int) -> np.ndarray:
    return np.fromiter(parts, (np.float16, (4, SIDE, SIDE)), count)


def trained(
    data: np.ndarray,
    settings: Settings,
    epochs: int,
    *,
    start: Segmenter | None = None,
    batch: int = BATCH,
    seed: int = 0,
    progress: Progress | None = None,
) -> Segmenter:
    build = partial(UNet, layout=settings.layout)
    network = nnx.clone(start.network) if start else learning.initialise(build, seed)
    history = train(network, jax.device_put(data), settings, epochs, batch, seed, progress=progress)
    about = {"data": "simulated", "boards": len(data), "epochs": epochs, "batch": batch} | asdict(settings)
    losses = [round(float(value), 4) for value in history.training]
    return Segmenter(network, about | {"loss": losses, "start": start.about if start else None})


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the default segmenter of circuit boards.")
    parser.add_argument("out", help="the model file to write")
    parser.add_argument("--boards", type=int, default=BOARDS)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--batch", type=int, default=BATCH)
    parser.add_argument("--start", help="a model file to go on from")
    options = parser.parse_args()
    if min(options.boards, options.epochs, options.batch) < 1:
        parser.error("--boards, --epochs and --batch must be at least 1")
    start = Segmenter.load(options.start) if options.start else None
    with workers() as pool:
        data = stacked(examples(pool, range(options.boards)), options.boards)
    trained(data, Settings(), options.epochs, start=start, batch=options.batch).save(options.out, half=True)


if __name__ == "__main__":
    main()
