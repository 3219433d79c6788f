"""Fitting a classifier: a head on frozen features, or the whole network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.learning.backbones import Backbone, compile_backbone, load_backbone
from thermojax.learning.backbones.registry import short_name
from thermojax.learning.batches import Examples
from thermojax.learning.calibration import checked_labels, temperature_scale
from thermojax.learning.plan import Plan
from thermojax.learning.training import History, train
from thermojax.learning.transfer.classifier import SIZES, ImageClassifier, checked_classes
from thermojax.learning.transfer.discriminant import Head, blocks, cross_entropy, fit_head
from thermojax.learning.transfer.pictures import BATCH, Pictures, described, resized
from thermojax.progress import Progress, silent

LEARNING_RATE = 1e-5
BATCH_SIZE = 16
HELD_OUT_PARTS = 6  # without validation pictures, fine-tuning sets aside one such part of each class


class _Labelled(NamedTuple):
    images: Pictures
    labels: np.ndarray

    def examples(self, size: int, rows: np.ndarray) -> Examples:
        return Examples(len(rows), lambda at: (resized(self.images, rows[at], size), self.labels[rows[at]]))


def fit_images(
    images: Pictures,
    labels: ArrayLike,
    classes: Sequence[str],
    validation: tuple[Pictures, ArrayLike] | None = None,
    *,
    backbone: str = "resnet18",
    weights: PathLike | None = None,
    fine_tune: bool = False,
    size: int | None = None,
    epochs: int = 20,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> tuple[ImageClassifier, History]:
    """A calibrated classifier. `labels` are names from `classes`, or their numbers.

    Give the pictures in the order in which they were taken, so that near copies are held out together.
    `fine_tune` starts from the frozen model, which it returns if it does no better on held-out pictures.
    `epochs`, `seed` and `checkpoint` are for `fine_tune`: the head on frozen features is solved exactly.
    """
    names, name, progress = checked_classes(classes), short_name(backbone), progress or silent
    data = _labelled(images, labels, names, "labels")
    held_out = None if validation is None else _labelled(*validation, names, "validation labels")
    if (counts := np.bincount(data.labels, minlength=len(names))).min() == 0:
        raise InputError(f"labels: no training picture is of the class {names[counts.argmin()]!r}")
    if held_out is None and counts.max() < 2:
        raise InputError("images: one picture of each class leaves none to calibrate on")
    if size is not None and size not in SIZES:
        raise InputError(f"size: must be a whole number from {SIZES[0]} to {SIZES[-1]}, not {size}")
    plan = Plan(epochs, BATCH_SIZE, optax.constant_schedule(LEARNING_RATE), seed=seed, optimiser=optax.adam)
    network = load_backbone(name, weights)
    size = int(size or network.size)
    describe = compile_backbone(network, "profile")
    parts = [(described(describe, x, size, progress), y) for x, y in filter(None, (data, held_out))]
    progress("Fitting the head", None)
    head = fit_head(*parts[0], parts[1] if held_out else None)
    frozen = ImageClassifier(names, name, size, False, network, head, describe)
    if fine_tune:
        return _fine_tune(frozen, data, held_out, parts, plan, checkpoint, progress)
    losses = np.array([cross_entropy(head(features), labels) for features, labels in parts])
    return frozen, History(losses[:1], losses[1:], 0)


def _labelled(images: Pictures, labels: ArrayLike, classes: tuple[str, ...], name: str) -> _Labelled:
    given = np.asarray(labels)
    if not len(images):
        raise InputError(f"{name}: there are no pictures")
    if given.dtype.kind in "OU" and given.ndim == 1:
        if unknown := set(map(str, given)) - set(classes):
            raise InputError(f"{name}: {min(unknown)!r} is none of the classes {list(classes)}")
        given = np.array([classes.index(str(label)) for label in given])
    return _Labelled(images, checked_labels(given, len(images), len(classes), name))


class _Tuned(nnx.Module):
    """Starts as `head` on `network`. The head learns on standardised `features`, whose scales vary widely."""

    def __init__(self, network: Backbone, head: Head, features: np.ndarray) -> None:
        centre, scale = features.mean(0), features.std(0)
        scale = scale + 0.1 * scale.mean() + 1e-6
        self.network, self.centre, self.scale = network, nnx.Variable(centre), nnx.Variable(scale)
        self.weight = nnx.Param(jnp.asarray(head.weight * scale, jnp.float32))
        self.bias = nnx.Param(jnp.asarray(head(centre), jnp.float32))

    def __call__(self, x: jax.Array) -> jax.Array:
        # A batch's own statistics would hide the levels by which thermal classes differ.
        network = nnx.view(self.network, use_running_average=True, raise_if_not_found=False)
        return (network.profile(x) - self.centre[...]) / self.scale[...] @ self.weight[...].T + self.bias[...]

    def head(self) -> Head:
        weight, bias, centre, scale = (
            np.asarray(part[...], float) for part in (self.weight, self.bias, self.centre, self.scale)
        )
        return Head(weight / scale, bias - weight / scale @ centre)


def _loss(model: _Tuned, batch: Any, key: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(model(batch[0]), batch[1]).mean()


def _fine_tune(
    frozen: ImageClassifier,
    data: _Labelled,
    held_out: _Labelled | None,
    parts: list[tuple[np.ndarray, np.ndarray]],
    plan: Plan,
    checkpoint: PathLike | None,
    progress: Progress,
) -> tuple[ImageClassifier, History]:
    """`parts` holds the frozen features and the labels of `data`, and of any `held_out`."""
    if held_out:
        rows, aside, head = np.arange(len(data.labels)), np.arange(len(held_out.labels)), frozen.head
    else:
        first = blocks(data.labels, HELD_OUT_PARTS) == 0
        rows, aside = np.flatnonzero(~first), np.flatnonzero(first)
        features, labels = (part[rows] for part in parts[0])
        head = fit_head(features, labels, (parts[0][0][aside], parts[0][1][aside]))
    fit, check = data.examples(frozen.size, rows), (held_out or data).examples(frozen.size, aside)
    model = _Tuned(nnx.clone(frozen.network), head, parts[0][0][rows])
    history = train(model, _loss, fit, plan, validation=check, checkpoint=checkpoint, progress=progress)
    describe, tuned = compile_backbone(model.network, "profile"), model.head()
    batches = np.split(np.arange(check.count), range(BATCH, check.count, BATCH))
    after = np.concatenate([tuned(describe(check.take(batch)[0])) for batch in batches])
    before, truth = head(parts[-1][0][aside]), parts[-1][1][aside]
    temperature = temperature_scale(after, truth)
    if _faults(after / temperature, truth) >= _faults(before, truth):
        return frozen, history
    tuned = Head(tuned.weight / temperature, tuned.bias / temperature)
    return replace(frozen, fine_tuned=True, network=model.network, head=tuned, describe=describe), history


def _faults(logits: np.ndarray, labels: np.ndarray) -> tuple[int, float]:
    """Mistakes count first, and the cross-entropy settles a tie."""
    return int((logits.argmax(1) != labels).sum()), cross_entropy(logits, labels)
