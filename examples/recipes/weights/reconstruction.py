"""How the shipped weights are made, from simulated scenes alone.

    python examples/recipes/weights/reconstruction.py OUT.h5

It needs a GPU with 24 GB of memory. `--scenes` and `--epochs` make it smaller.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from thermojax import learning
from thermojax.errors import InputError
from thermojax.learning.recipes import recipe_parser, workers
from thermojax.reconstruction.fields import Pair
from thermojax.reconstruction.model.network import CHANNELS, RestorerNetwork
from thermojax.reconstruction.model.restorer import MISALIGNMENT, Restorer
from thermojax.reconstruction.model.training import (
    SIDE,
    TRUTH,
    calibrated,
    crops,
    invert_pair,
    loss,
    random_flips,
    typical_error,
)
from thermojax.reconstruction.simulate import simulate_pair

SCENES, EPOCHS, CROPS, BATCH = 5600, 29, 4, 32
# Seeds below the first are left for measuring.
CALIBRATION_SEEDS, TRAINING_SEED = range(900_000, 900_150), 1_000_000
_GROWTH = 0.7  # the fraction of the steps after which all scenes are in use


def scene_crops(number: int) -> np.ndarray:
    """Crops of one scene. A scene whose bar was misread is replaced by another."""
    for seed in itertools.count(TRAINING_SEED * (number + 1)):
        pair = simulate_pair(seed, exact=True)
        try:
            reading, truth = invert_pair(pair, faithful=True)
        except InputError:
            continue
        if typical_error(reading, truth, pair.limits) < 0.04:
            break
    return crops(reading, truth, CROPS, np.random.default_rng(number), exact=True)


def calibration_pair(seed: int) -> Pair | None:
    """Of one size, so that calibration compiles once. None if its bar cannot be read."""
    pair = simulate_pair(seed, (240, 320), misalignment=MISALIGNMENT)
    try:
        invert_pair(pair, faithful=True)
    except InputError:
        return None
    return pair


@partial(jax.jit, donate_argnums=0)
def _stored(data: jax.Array, part: jax.Array, start: int) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(data, part, start, 0)


def growing(parts: Iterator[np.ndarray], scenes: int, epochs: int) -> learning.Examples:
    """Crops that gather on the device, so that training need not wait for the last scene.

    How many are in use depends on the step alone, and not on how fast they arrive.
    """
    count, ready, steps = scenes * CROPS, 0, itertools.count(1)
    data = jnp.zeros((count, SIDE, SIDE, CHANNELS - TRUTH), np.float16)
    full = _GROWTH * epochs * max(count // BATCH, 1)
    rows = jax.jit(lambda data, indices: data[indices])

    def take(indices: np.ndarray) -> jax.Array:
        nonlocal data, ready
        wanted = count * min(math.sqrt(next(steps) / full), 1)
        while ready < wanted:
            data, ready = _stored(data, next(parts), ready), ready + CROPS
        return rows(data, indices % ready)

    return learning.Examples(count, take)


def plan(epochs: int) -> learning.Plan:
    return learning.Plan(
        epochs,
        batch_size=BATCH,
        learning_rate=1.5e-3,
        warmup=0.04,
        clip=1.0,
        optimiser=lambda rate: optax.adamw(rate, b2=0.99, weight_decay=0.02),
    )


def train(data: learning.Examples, epochs: int) -> Restorer:
    """A new network, not yet calibrated."""
    network = learning.initialise(RestorerNetwork)
    history = learning.train(network, loss, data, plan(epochs), augment=random_flips)
    about = {"data": "simulated", "scenes": data.count // CROPS, "epochs": epochs}
    return Restorer(network, about=about | {"loss": [round(float(value), 4) for value in history.training]})


def main() -> None:
    options = recipe_parser(
        "Train the default reconstruction model.", scenes=SCENES, epochs=EPOCHS
    ).parse_args()
    with workers() as pool:
        parts = pool.imap(scene_crops, range(options.scenes), chunksize=4)
        held_out = pool.imap(calibration_pair, CALIBRATION_SEEDS[: options.scenes])
        model = train(growing(parts, options.scenes, options.epochs), options.epochs)
        calibrated(model, filter(None, held_out), faithful=True).save(options.out, half=True)


if __name__ == "__main__":
    main()
