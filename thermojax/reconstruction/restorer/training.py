"""Training the restorer and calibrating its spread."""

import dataclasses
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from thermojax import learning
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.learning.calibration import spread_scale
from thermojax.progress import Progress
from thermojax.reconstruction.fields import Pair
from thermojax.reconstruction.restorer.examples import KNOWN, SIDE, TRUTH, UNSEEN, crops, read_pair
from thermojax.reconstruction.restorer.model import Restorer, exact_pixels
from thermojax.reconstruction.restorer.network import Network

_MOST_CROPS = 4096  # 1.7 GB; past this, each pair gives fewer
_PIXELS = 20_000  # of each pair, for calibration


def loss(network: Network, batch: jax.Array, key: jax.Array) -> jax.Array:
    """The error of each crop relative to plain inversion's, and the misfit of the 90% interval."""
    batch = batch.astype(jnp.float32)
    truth, known = batch[..., TRUTH], batch[..., KNOWN]

    def mean(values: jax.Array) -> jax.Array:
        return (known * values).sum(axis=(1, 2)) / jnp.maximum(known.sum(axis=(1, 2)), 1)

    share, spread = network(batch[..., :TRUTH])
    error = share - truth
    plain = jnp.sqrt(mean((batch[..., 0] + 0.5 - truth) ** 2))
    accuracy = (jnp.sqrt(mean(error**2) + 1e-8) + mean(jnp.abs(error))) / (plain + 0.015)
    # The pinball loss is least at a quantile, whatever the tails. In logarithms, calm pixels count as much.
    bound = 1.645 * jnp.sqrt(spread**2 + batch[..., UNSEEN] ** 2)
    excess = jnp.log((jnp.abs(jax.lax.stop_gradient(error)) + 1e-4) / bound)
    return (accuracy + 0.5 * mean(jnp.maximum(0.9 * excess, -0.1 * excess))).mean()


def mirrored(key: jax.Array, crop: jax.Array) -> jax.Array:
    for axis, flip in enumerate(jax.random.bernoulli(key, shape=(2,))):
        crop = jnp.where(flip, jnp.flip(crop, axis), crop)
    return crop


def calibrated(model: Restorer, pairs: Iterable[Pair], *, faithful: bool = False) -> Restorer:
    """`model` with the factor that makes its 90% intervals hold 90% of these pairs' pixels."""
    rng, unscaled = np.random.default_rng(0), dataclasses.replace(model, spread_scale=1.0)
    samples = []
    for pair in pairs:
        reading, truth = read_pair(pair)
        found = unscaled.restore(reading, pair.limits, faithful=faithful)
        # The spread of exact colours is known, and takes no factor.
        std = np.where(exact_pixels(reading), np.nan, found.std)
        chosen = rng.integers(truth.size, size=_PIXELS)
        samples.append([(found.temperature - truth).take(chosen), std.take(chosen)])
    errors, std = np.concatenate(samples, axis=1)
    if np.isfinite(errors + std).sum() < 100:
        return model
    return dataclasses.replace(model, spread_scale=spread_scale(errors, std))


def fit(
    training: list[Pair],
    validation: list[Pair],
    *,
    start: Restorer | None = None,
    epochs: int = 20,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> tuple[Restorer, "learning.History"]:
    """Fine-tune `start`, by default the shipped model, and calibrate its spread on `validation`.

    The result has the weights of the best epoch on `validation`, or those of `start` if none was better, as
    its `about["improved"]` tells. `start` is left as it was.
    """
    for name, pairs in (("training", training), ("validation", validation)):
        if not pairs:
            raise InputError(f"{name}: needs at least one pair of picture and temperatures")
    start, rng = start or Restorer.load(), np.random.default_rng(seed)
    seen, held_out = _crops(training, rng), _crops(validation, rng)
    network = nnx.clone(start.network)
    plan = learning.Plan(epochs, batch_size=8, learning_rate=1e-4, warmup=0.1, clip=1.0, seed=seed)
    history = learning.train(
        network,
        loss,
        seen,
        plan,
        validation=held_out,
        augment=mirrored,
        checkpoint=checkpoint,
        progress=progress,
    )
    improved = _score(network, held_out) < _score(start.network, held_out)
    network = network if improved else start.network
    about = {
        "improved": improved,
        "training_pairs": len(training),
        "validation_pairs": len(validation),
        "start": start.about,
    }
    return calibrated(Restorer(network, start.spread_scale, about), validation), history


_compiled_loss = nnx.jit(loss)


def _score(network: Network, examples: np.ndarray) -> float:
    return sum(float(_compiled_loss(network, crop[None], jax.random.key(0))) for crop in examples)


def _crops(pairs: list[Pair], rng: np.random.Generator) -> np.ndarray:
    parts, most = [], max(1, min(16, _MOST_CROPS // len(pairs)))
    for pair in pairs:
        reading, truth = read_pair(pair)
        if not np.isfinite(truth).any():
            raise InputError(f"{pair.name}: none of its temperatures is known")
        parts.append(crops(reading, truth, pair.limits, min(math.ceil(truth.size / SIDE**2), most), rng))
    return np.concatenate(parts)
