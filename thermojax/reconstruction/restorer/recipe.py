"""How the shipped weights are made, from simulated scenes alone.

    python -m thermojax.reconstruction.restorer.recipe OUT.h5

It wants a GPU with 24 GB of memory. `--scenes` and `--epochs` make it smaller.
"""

import argparse
import itertools
import multiprocessing
import os

import jax
import numpy as np
import optax

from thermojax import learning
from thermojax.errors import InputError
from thermojax.reconstruction.restorer.doubts import MISALIGNMENT
from thermojax.reconstruction.restorer.examples import SIDE, TRUTH, crops, read_pair, typical_error
from thermojax.reconstruction.restorer.inputs import CHANNELS
from thermojax.reconstruction.restorer.model import Restorer
from thermojax.reconstruction.restorer.network import Network
from thermojax.reconstruction.restorer.training import calibrated, loss, mirrored
from thermojax.reconstruction.scenes import simulate_pair

SCENES, EPOCHS, CROPS, BATCH = 5600, 29, 4, 32
# Seeds below the first are left for measuring.
CALIBRATION_SEEDS, TRAINING_SEED = range(900_000, 900_150), 1_000_000


def scene_crops(number: int) -> np.ndarray:
    """Crops of one scene. A scene whose bar was misread teaches nothing, and gives way to another."""
    for seed in itertools.count(TRAINING_SEED * (number + 1)):
        pair = simulate_pair(seed, exact=True)
        try:
            reading, truth = read_pair(pair)
        except InputError:
            continue
        if typical_error(reading, truth, pair.limits) < 0.04:
            break
    return crops(reading, truth, pair.limits, CROPS, np.random.default_rng(number), exact=True)


def simulate(scenes: int, workers: int | None = None) -> np.ndarray:
    data = np.empty((scenes, CROPS, SIDE, SIDE, CHANNELS - TRUTH), np.float16)
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        for number, part in enumerate(pool.imap(scene_crops, range(scenes), chunksize=4)):
            data[number] = part
    return data.reshape(-1, *data.shape[2:])


def plan(epochs: int) -> learning.Plan:
    return learning.Plan(
        epochs,
        batch_size=BATCH,
        learning_rate=1.5e-3,
        warmup=0.04,
        clip=1.0,
        optimiser=lambda rate: optax.adamw(rate, b2=0.99, weight_decay=0.02),
    )


def train(data: jax.Array, epochs: int) -> Restorer:
    """A new network, not yet calibrated."""
    network = learning.initialise(Network)
    history = learning.train(network, loss, data, plan(epochs), augment=mirrored)
    about = {"data": "simulated", "scenes": len(data) // CROPS, "epochs": epochs}
    return Restorer(network, about=about | {"loss": [round(float(value), 4) for value in history.training]})


def calibrate(model: Restorer) -> Restorer:
    return calibrated(model, (simulate_pair(seed, misalignment=MISALIGNMENT) for seed in CALIBRATION_SEEDS))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the default reconstruction model.")
    parser.add_argument("out", help="the model file to write")
    parser.add_argument("--scenes", type=int, default=SCENES)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, which have a core each
    model = train(jax.device_put(simulate(options.scenes)), options.epochs)
    calibrate(model).save(options.out, half=True)


if __name__ == "__main__":
    main()
