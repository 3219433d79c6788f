"""Fitting a classifier: a head on frozen features, or the whole network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.learning.backbones import Backbone, compile_backbone, load_backbone
from thermojax.learning.backbones.base import Dense
from thermojax.learning.backbones.registry import short_name
from thermojax.learning.batches import Examples
from thermojax.learning.building import initialise
from thermojax.learning.calibration import checked_labels, temperature_scale
from thermojax.learning.plan import Plan
from thermojax.learning.training import History, train
from thermojax.learning.transfer.classifier import SIZES, ImageClassifier, checked_classes
from thermojax.learning.transfer.discriminant import Head, blocks, cross_entropy, fit_head
from thermojax.learning.transfer.pictures import BATCH, Pictures, described, resized
from thermojax.progress import Progress, silent

LEARNING_RATE = 1e-4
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
    if fine_tune:
        head, history = _fine_tune(network, data, held_out, size, plan, checkpoint, progress)
    else:
        head, history = _fit_frozen(network, data, held_out, size, progress)
    return ImageClassifier(names, name, size, bool(fine_tune), network, head), history


def _labelled(images: Pictures, labels: ArrayLike, classes: tuple[str, ...], name: str) -> _Labelled:
    given = np.asarray(labels)
    if not len(images):
        raise InputError(f"{name}: there are no pictures")
    if given.dtype.kind in "OU" and given.ndim == 1:
        if unknown := set(map(str, given)) - set(classes):
            raise InputError(f"{name}: {min(unknown)!r} is none of the classes {list(classes)}")
        given = np.array([classes.index(str(label)) for label in given])
    return _Labelled(images, checked_labels(given, len(images), len(classes), name))


def _fit_frozen(
    network: Backbone, data: _Labelled, held_out: _Labelled | None, size: int, progress: Progress
) -> tuple[Head, History]:
    describe = compile_backbone(network, "profile")
    parts = [(described(describe, x, size, progress), y) for x, y in filter(None, (data, held_out))]
    progress("Fitting the head", None)
    head = fit_head(*parts[0], parts[1] if held_out else None)
    losses = np.array([cross_entropy(head(features), labels) for features, labels in parts])
    return head, History(losses[:1], losses[1:], 0)


class _Tuned(nnx.Module):
    def __init__(self, network: Backbone, head: Dense) -> None:
        self.network, self.head = network, head


def _loss(model: _Tuned, batch: Any, key: jax.Array) -> jax.Array:
    logits = model.head(model.network.pooled(batch[0]))
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[1]).mean()


def _fine_tune(
    network: Backbone,
    data: _Labelled,
    held_out: _Labelled | None,
    size: int,
    plan: Plan,
    checkpoint: PathLike | None,
    progress: Progress,
) -> tuple[Head, History]:
    if held_out:
        fit, check = (part.examples(size, np.arange(len(part.labels))) for part in (data, held_out))
    else:
        aside = blocks(data.labels, HELD_OUT_PARTS) == 0
        fit, check = (data.examples(size, np.flatnonzero(rows)) for rows in (~aside, aside))
    classes = int(data.labels.max()) + 1
    model = _Tuned(network, initialise(lambda rngs: Dense(network.features, classes, rngs=rngs), plan.seed))
    history = train(model, _loss, fit, plan, validation=check, checkpoint=checkpoint, progress=progress)
    head = Head(np.asarray(model.head.weight[...], float), np.asarray(model.head.bias[...], float))
    describe, rows = compile_backbone(network, "pooled"), np.arange(check.count)
    parts = [(head(describe(x)), y) for x, y in map(check.take, np.split(rows, rows[BATCH::BATCH]))]
    temperature = temperature_scale(*map(np.concatenate, zip(*parts, strict=True)))
    return Head(head.weight / temperature, head.bias / temperature), history
