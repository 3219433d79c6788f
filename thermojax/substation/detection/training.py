"""Training a detector on labelled images."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from numpy.typing import ArrayLike

from thermojax import learning
from thermojax.devices import on_accelerator
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.boxes.labels import Labels
from thermojax.progress import Progress, silent
from thermojax.substation.detection.augmentation import augmented
from thermojax.substation.detection.configurations import CONFIGURATIONS, Configuration
from thermojax.substation.detection.frames import Example, example, moments, stacked
from thermojax.substation.detection.losses import loss
from thermojax.substation.detection.model import Detector
from thermojax.substation.detection.network import STRIDES, OrientedRCNN, headless
from thermojax.substation.parts import PARTS

MAX_BYTES = 2**34  # of squares: 8,192 images at 1024 pixels
_RESIDENT_BYTES = 2**32  # a smaller set stays on the accelerator
_WARMUP, _CLIP = 0.05, 10.0


def fit(
    images: Sequence[ArrayLike],
    labels: Sequence[Labels],
    *,
    validation: tuple[Sequence[ArrayLike], Sequence[Labels]] | None = None,
    configuration: str | Configuration = "small",
    start: Detector | None = None,
    weights: PathLike | None = None,
    classes: Sequence[str] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> tuple[Detector, learning.History]:
    """Train on frames in °C or RGB pictures, of any sizes, which are read once and one at a time.

    `start` is a detector to go on from, whose layout is kept. `weights` is where a pretrained backbone's
    are, by default the hub. `classes` are by default `start`'s and those that the labels name.
    """
    how = _configuration(configuration, start)
    learning.Plan(epochs=how.epochs if epochs is None else epochs, seed=seed)  # refused before any work
    names = _classes(classes, labels, start)
    data = _examples(images, labels, names, how.layout.side, "image", progress or silent)
    if data.classes.max() < 0:
        raise InputError("labels: no image has a box to learn from")
    held_out = validation and _examples(*validation, names, how.layout.side, "validation image", silent)
    network = _continued(start, names) if start else begun(how, len(names), data, seed, weights)
    history = train(
        network, data, how, epochs, seed, validation=held_out, checkpoint=checkpoint, progress=progress
    )
    about = {"trained_on": f"{len(images)} labelled images"} | record(how, data, history, seed)
    if start:
        about["trained_on"] += f", after {start.about.get('trained_on', 'others')}"
    return Detector(network, names, about), history


def begun(
    how: Configuration, classes: int, data: Example, seed: int, weights: PathLike | None = None
) -> OrientedRCNN:
    """A network to train on `data`, with ImageNet's weights in a backbone that has them."""
    name = how.layout.backbone
    backbone = None if name == "small" else headless(learning.load_backbone(name, weights))

    def build(rngs: nnx.Rngs) -> OrientedRCNN:
        network = OrientedRCNN(how.layout, classes, rngs)
        if backbone:
            del network.backbone  # so that its random weights are never drawn
        return network

    network = learning.initialise(build, seed)
    if backbone:
        network.backbone = backbone
    network.moments.set_value(jnp.array(moments(data.square), jnp.float32))
    return network


def train(
    network: OrientedRCNN, data: Example, how: Configuration, epochs: int | None, seed: int, **options: Any
) -> learning.History:
    """`options` are those of `learning.train`."""
    per_epoch = max(len(data.square) // how.batch, 1)
    epochs = epochs or max(how.epochs, math.ceil(how.least_steps / per_epoch))
    rate = _stepped(how, epochs * per_epoch) if how.drops else how.learning_rate
    adamw = partial(optax.adamw, weight_decay=how.weight_decay, mask=partial(jax.tree.map, _decays))
    plan = learning.Plan(epochs, how.batch, rate, warmup=_WARMUP, clip=_CLIP, seed=seed, optimiser=adamw)
    resident = on_accelerator() and data.square.nbytes < _RESIDENT_BYTES
    return learning.train(
        network,
        partial(loss, how),
        jax.device_put(data) if resident else data,
        plan,
        augment=partial(augmented, how.augmentation),
        trainable=nnx.Not(_pretrained_norms(network)),
        **options,
    )


def record(how: Configuration, data: Example, history: learning.History, seed: int) -> dict[str, Any]:
    settings = {name: value for name, value in asdict(how).items() if name not in ("layout", "least_steps")}
    done = {"images": len(data.square), "epochs": len(history.training), "seed": seed}
    return {"configuration": how.layout.backbone} | settings | done


def _decays(weight: jax.Array) -> bool:
    return weight.ndim > 1


def _stepped(how: Configuration, steps: int) -> optax.Schedule:
    rising = optax.linear_schedule(1 / 3, 1, min(500, int(_WARMUP * steps) + 1))
    falling = optax.piecewise_constant_schedule(
        how.learning_rate, {round(at * steps): 0.1 for at in how.drops}
    )
    return lambda step: rising(step) * falling(step)


def _pretrained_norms(network: OrientedRCNN) -> Any:
    """A filter. Batches of two are too small to improve on ImageNet's statistics."""
    frozen = {
        ("backbone", *path)
        for path, module in nnx.iter_modules(network.backbone)
        if isinstance(module, learning.BatchNorm) and network.layout.backbone != "small"
    }
    return lambda path, _: path[:-1] in frozen


def _configuration(given: str | Configuration, start: Detector | None) -> Configuration:
    if isinstance(given, str):
        if given not in CONFIGURATIONS:
            raise InputError(f"configuration: {given!r} is none of {', '.join(CONFIGURATIONS)}")
        if start and given not in ("small", own := start.network.layout.backbone):
            raise InputError(f"configuration: {given!r} is not that of the model to start from, {own!r}")
        given = CONFIGURATIONS.get(start.network.layout.backbone if start else given, CONFIGURATIONS[given])
    how = replace(given, layout=start.network.layout) if start else given
    if how.layout.side < 1 or how.layout.side % STRIDES[-1]:
        raise InputError(f"side: {how.layout.side} is not a multiple of {STRIDES[-1]}")
    return how


def _classes(
    given: Sequence[str] | None, labels: Sequence[Labels], start: Detector | None
) -> tuple[str, ...]:
    if given is not None:
        if isinstance(given, str) or len(set(given)) != len(given):
            raise InputError(f"classes: {given!r} is not a list of different names")
        return tuple(given)
    named = {name for one in labels for name in one.names}
    ordered = [*(start.classes if start else ()), *(part for part in PARTS if part in named), *sorted(named)]
    return tuple(dict.fromkeys(ordered))


def _examples(
    images: Sequence[ArrayLike],
    labels: Sequence[Labels],
    classes: Sequence[str],
    side: int,
    kind: str,
    progress: Progress,
) -> Example:
    if len(images) != len(labels) or not len(images):
        raise InputError(f"there are {len(images)} {kind}s and {len(labels)} sets of labels; each needs one")
    if len(images) > (most := MAX_BYTES // (2 * side**2)):
        raise InputError(f"{len(images)} {kind}s are over the limit of {most} at {side} pixels")
    examples = []
    for number, (image, own) in enumerate(zip(images, labels, strict=True), 1):
        examples.append(example(image, own, classes, side, f"{kind} {number}"))
        progress("Reading the images", number / len(images))
    return stacked(examples)


def _continued(start: Detector, classes: Sequence[str]) -> OrientedRCNN:
    """A copy of `start`'s network for `classes`. A class that it knows keeps its outputs."""
    network = nnx.clone(start.network)
    known = np.array([start.classes.index(name) if name in start.classes else -1 for name in classes])
    logits, offsets = network.head.logits, network.head.offsets
    for layer, columns in (
        (logits, np.append(0, np.where(known < 0, -1, known + 1))),
        (offsets, (5 * known[:, None] + np.arange(5)).ravel()),
    ):
        layer.out_features = len(columns)
        for variable in (layer.kernel, layer.bias):
            assert variable is not None
            variable.set_value(jnp.asarray(np.asarray(variable[...])[..., columns] * (columns >= 0)))
    return network
