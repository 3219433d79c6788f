"""Fine-tuning the restorer on square crops of pairs, and calibrating its uncertainty."""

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
from thermojax.imaging.pictures.inversion import InvertedPicture, read_colours
from thermojax.imaging.pictures.palettes import PALETTES
from thermojax.learning.calibration import spread_scale
from thermojax.progress import Progress
from thermojax.reconstruction.fields import Pair
from thermojax.reconstruction.model.network import RestorerInputs, RestorerNetwork
from thermojax.reconstruction.model.restorer import Restorer, exact_pixels, misalignment_variance

SIDE = 96
# After the network's input, a crop's channels are the ground truth, its mask, and the systematic error.
TRUTH, KNOWN, SYSTEMATIC = -3, -2, -1
_REACH = (-0.3, 1.6)  # fractions of the scale: what lies further beyond its ends cannot be estimated
_MOST_CROPS = 4096  # 1.7 GB; past this, each pair gives fewer
_PIXELS = 20_000  # of each pair, for calibration


def invert_pair(pair: Pair, *, faithful: bool = False) -> tuple[InvertedPicture, np.ndarray]:
    """The inverted picture, and the ground truth on its pixels.

    `faithful` says that the colours follow a bar that is linear in radiance, as in simulated pictures.
    """
    if pair.temperature.shape != pair.picture.shape[:2]:
        raise InputError(
            f"{pair.name}: the picture has {pair.picture.shape[:2]} pixels "
            f"and the temperatures {pair.temperature.shape}"
        )
    try:
        reading = read_colours(
            pair.picture, pair.limits, pair.name, bar=pair.bar, scale="radiance" if faithful else None
        )
    except InputError as refusal:
        reading = _without_bar(pair, refusal)
    rows, columns = reading.thermogram.shape
    return reading, pair.temperature[:rows, :columns]


def _without_bar(pair: Pair, refusal: InputError) -> InvertedPicture:
    """The ground truth shows which of our palettes, if any, the picture is in."""
    for palette in PALETTES:
        try:
            reading = read_colours(pair.picture, pair.limits, pair.name, palette=palette)
        except InputError:
            continue
        if typical_error(reading, pair.temperature, pair.limits) < 0.05:
            return reading
    raise refusal


def typical_error(reading: InvertedPicture, truth: np.ndarray, limits: tuple[float, float]) -> float:
    """Inversion's median error, as a fraction of the scale."""
    errors = np.abs(reading.thermogram.temperature - truth.clip(*limits))[::2, ::2]
    errors = errors[np.isfinite(errors)]
    return float(np.median(errors)) / (limits[1] - limits[0]) if errors.size else np.inf


def crops(
    reading: InvertedPicture,
    truth: np.ndarray,
    count: int,
    rng: np.random.Generator,
    *,
    exact: bool = False,
) -> np.ndarray:
    """float16 [count, SIDE, SIDE, channel]. `exact` says that limits and alignment are free of error."""
    inputs, (low, high) = RestorerInputs(reading), reading.limits
    fraction = (reading.uncorrected(truth) - low) / (high - low)
    known = np.isfinite(fraction) & ~reading.outside
    systematic = np.zeros_like(fraction)
    if not exact:
        curve = reading.along(low + (high - low) * inputs.plain, reading.curve.std) / (high - low)
        systematic = np.sqrt(misalignment_variance(reading, inputs.plain) + curve**2)
    extra = np.dstack([np.where(known, fraction, 0).clip(*_REACH), known, systematic])
    # Corners are drawn from beyond the picture and pushed back in, or its rim would seldom be seen.
    room = np.maximum(np.array(known.shape) - SIDE, 0)
    corners = rng.integers(-SIDE // 2, room + SIDE // 2, (count, 2)).clip(0, room)
    padding = [*((0, max(SIDE - side, 0)) for side in known.shape), (0, 0)]
    windows = [np.s_[top : top + SIDE, left : left + SIDE] for top, left in corners]
    parts = [np.dstack([np.pad(inputs[w], padding, "symmetric"), np.pad(extra[w], padding)]) for w in windows]
    return np.stack(parts, dtype=np.float16)


def loss(network: RestorerNetwork, batch: jax.Array, key: jax.Array) -> jax.Array:
    """The error of each crop relative to plain inversion's, plus a quantile loss on the 90% interval."""
    batch = batch.astype(jnp.float32)
    truth, known = batch[..., TRUTH], batch[..., KNOWN]

    def mean(values: jax.Array) -> jax.Array:
        return (known * values).sum(axis=(1, 2)) / jnp.maximum(known.sum(axis=(1, 2)), 1)

    fraction, std = network(batch[..., :TRUTH])
    error = fraction - truth
    plain = jnp.sqrt(mean((batch[..., 0] + 0.5 - truth) ** 2))
    accuracy = (jnp.sqrt(mean(error**2) + 1e-8) + mean(jnp.abs(error))) / (plain + 0.015)
    # The pinball loss is least at a quantile, whatever the tails. In logarithms, small errors count too.
    bound = 1.645 * jnp.sqrt(std**2 + batch[..., SYSTEMATIC] ** 2)
    excess = jnp.log((jnp.abs(jax.lax.stop_gradient(error)) + 1e-4) / bound)
    return (accuracy + 0.5 * mean(jnp.maximum(0.9 * excess, -0.1 * excess))).mean()


def random_flips(key: jax.Array, crop: jax.Array) -> jax.Array:
    """The data augmentation."""
    for axis, flip in enumerate(jax.random.bernoulli(key, shape=(2,))):
        crop = jnp.where(flip, jnp.flip(crop, axis), crop)
    return crop


def calibrated(model: Restorer, pairs: Iterable[Pair], *, faithful: bool = False) -> Restorer:
    """`model` with the factor that makes its 90% prediction intervals cover 90% of these pairs' pixels."""
    rng, unscaled = np.random.default_rng(0), dataclasses.replace(model, spread_scale=1.0)
    samples = []
    for pair in pairs:
        reading, truth = invert_pair(pair, faithful=faithful)
        found = unscaled.restore(reading)
        # The quantisation error of exact colours is known, and is not calibrated.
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
    """Fine-tune the default model, and calibrate its uncertainty on held-out pairs.

    The result has the weights of the best epoch on `validation`. If no epoch beat `start`, it has that
    model's, and its `about["improved"]` is false.

    Args:
        training: The pairs to learn from.
        validation: The pairs that choose the epoch and calibrate the standard deviation.
        start: The model to start from, which is not changed. By default the shipped one.
        epochs: The number of passes over the training pairs.
        seed: The random seed of the crops, their order and their flips.
        checkpoint: A file from which an interrupted training resumes.
        progress: Is told what is being done, and the finished fraction.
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
        augment=random_flips,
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


def _score(network: RestorerNetwork, examples: np.ndarray) -> float:
    return sum(float(_compiled_loss(network, crop[None], jax.random.key(0))) for crop in examples)


def _crops(pairs: list[Pair], rng: np.random.Generator) -> np.ndarray:
    parts, most = [], max(1, min(16, _MOST_CROPS // len(pairs)))
    for pair in pairs:
        reading, truth = invert_pair(pair)
        if not np.isfinite(truth).any():
            raise InputError(f"{pair.name}: none of its temperatures is known")
        parts.append(crops(reading, truth, min(math.ceil(truth.size / SIDE**2), most), rng))
    return np.concatenate(parts)
