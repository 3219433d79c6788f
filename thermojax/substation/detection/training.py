"""Training a detector: the built-in configurations, the training loop, target assignment and the losses."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import lax
from numpy.typing import ArrayLike

from thermojax import learning
from thermojax.devices import on_accelerator
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.boxes.overlap import iou
from thermojax.imaging.boxes.rcnn import encode_midpoint, encode_rotated
from thermojax.progress import Progress, silent
from thermojax.substation.data import PARTS
from thermojax.substation.detection.model import Detector
from thermojax.substation.detection.network import (
    BRANCH,
    OFFSET_SCALES,
    STRIDES,
    ImageNetBranch,
    Layout,
    OrientedRCNN,
    anchors_of,
    as_regions,
    headless,
    hulls,
    propose,
    upright_iou,
)
from thermojax.substation.detection.preprocessing import (
    Augmentation,
    DetectorExample,
    augmented,
    moments,
    prepare_example,
    stacked,
)

MAX_BYTES = 2**34  # of squares: 8,192 images at 1024 pixels
_RESIDENT_BYTES = 2**32  # a smaller set stays on the accelerator
_WARMUP, _CLIP = 0.05, 10.0
_FINE_TUNING_STEPS = 1600  # in place of `least_steps`, since a trained detector needs fewer

ANCHORS = 256  # sampled from each image, at most half of them on parts
_POSITIVE_IOU, _NEGATIVE_IOU = 0.7, 0.3  # of an anchor with a part's axis-aligned box
_NEARLY_BEST = 0.8  # a slender part overlaps no anchor well, so its best matches are positive too
_REGION_IOU = 0.5  # the least overlap of a positive region with its part
# Perturbed copies of each part, from which the head learns before the proposals are any good: at least so
# many of a part, and so many in an image.
_JITTERS, _IMAGE_JITTERS = 3, 32


@dataclass(frozen=True)
class Configuration:
    """A detector's architecture and training. The defaults are those of Energies 2023, 16(24), 8036.

    Attributes:
        layout: The architecture.
        augmentation: The data augmentation.
        epochs: The number of passes over the training images.
        least_steps: A small set gets more epochs, until it has this many optimiser steps.
        batch: The number of images in a step.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        drops: The fractions of the training at which the rate falls to a tenth. With none, cosine decay.
        regions: How many regions are sampled from each image for the head.
        positive: The largest fraction of those that show a part.
        mining: Hard negative mining: a background anchor is drawn by its objectness to this power.
    """

    layout: Layout
    augmentation: Augmentation = field(default_factory=Augmentation)
    epochs: int = 12
    least_steps: int = 0
    batch: int = 2
    learning_rate: float = 1e-4
    weight_decay: float = 0.05
    drops: tuple[float, ...] = (8 / 12, 11 / 12)
    regions: int = 512
    positive: float = 0.25
    mining: float = 0.0


_LIGHT = Layout(
    "small", 384, 64, 256, True, anchor=4.0, ratios=(0.3, 1.0, 3.3), candidates=1000, proposals=256
)
_SMALL = Configuration(
    _LIGHT,
    Augmentation(rotation=45, scale=1.8, stretch=2.5, shift=0.25, contrast=2.5, polarity=0.4, noise=0.02),
    least_steps=2000,
    batch=4,
    learning_rate=1e-3,
    drops=(),
    regions=128,
    positive=0.5,
    mining=0.5,
)
CONFIGURATIONS = {
    "small": _SMALL,
    "resnet18": replace(
        _SMALL,
        layout=replace(_LIGHT, backbone="resnet18", side=512, channels=128, hidden=512),
        least_steps=1000,
        learning_rate=3e-4,
    ),
    "resnet50": Configuration(Layout("resnet50")),
    "swin_t": Configuration(Layout("swin_t")),
}
"""The detector's built-in configurations, by name."""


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
    """Train a detector on images of any sizes, which are read once and one at a time.

    Args:
        images: Frames in °C, or uint8 RGB pictures.
        labels: Each image's oriented boxes in pixels, and their classes.
        validation: The (images, labels) that choose the best epoch.
        configuration: A name in `CONFIGURATIONS`, or a `Configuration`.
        start: A detector to fine-tune, whose layout is kept.
        weights: A pretrained backbone's ImageNet weights. By default they are downloaded.
        classes: The classes to learn. By default, those of `start` and those that the labels name.
        epochs: The number of passes over the images. By default, the configuration's.
        seed: The random seed.
        checkpoint: A file from which an interrupted training continues.
        progress: Is told what is being done, and the finished fraction.

    Returns:
        The detector, and its losses by epoch.
    """
    settings = _configuration(configuration, start)
    learning.Plan(epochs=settings.epochs if epochs is None else epochs, seed=seed)  # refused before any work
    names = _classes(classes, labels, start)
    data = _examples(images, labels, names, settings.layout.side, "image", progress or silent)
    if data.classes.max() < 0:
        raise InputError("labels: no image has a box to learn from")
    held_out = validation and _examples(*validation, names, settings.layout.side, "validation image", silent)
    network = _with_classes(start, names) if start else new_network(settings, len(names), data, seed, weights)
    history = train(
        network, data, settings, epochs, seed, validation=held_out, checkpoint=checkpoint, progress=progress
    )
    about = {"trained_on": f"{len(images)} labelled images"} | record(settings, data, history, seed)
    if start:
        about["trained_on"] += f", after {start.about.get('trained_on', 'others')}"
    return Detector(network, names, about), history


def new_network(
    settings: Configuration, classes: int, data: DetectorExample, seed: int, weights: PathLike | None = None
) -> OrientedRCNN:
    """A network to train on `data`, with ImageNet's weights in a backbone that has them."""
    name = settings.layout.backbone
    backbone = None if name == "small" else headless(learning.load_backbone(name, weights))

    def build(rngs: nnx.Rngs) -> OrientedRCNN:
        network = OrientedRCNN(settings.layout, classes, rngs)
        if backbone:
            del network.backbone  # so that its random weights are never drawn
        return network

    network = learning.initialise(build, seed)
    if backbone:
        network.backbone = backbone
    if settings.layout.imagenet:
        resnet = learning.load_backbone(BRANCH, weights if name in ("small", BRANCH) else None)
        network.imagenet = ImageNetBranch(resnet, network.backbone.channels, nnx.Rngs(seed))
    network.moments.set_value(jnp.array(moments(data.square), jnp.float32))
    return network


def train(
    network: OrientedRCNN,
    data: DetectorExample,
    settings: Configuration,
    epochs: int | None,
    seed: int,
    **options: Any,
) -> learning.History:
    """`options` are those of `learning.train`."""
    per_epoch = max(len(data.square) // settings.batch, 1)
    epochs = epochs or max(settings.epochs, math.ceil(settings.least_steps / per_epoch))
    rate = _step_schedule(settings, epochs * per_epoch) if settings.drops else settings.learning_rate
    adamw = partial(optax.adamw, weight_decay=settings.weight_decay, mask=partial(jax.tree.map, _decays))
    plan = learning.Plan(epochs, settings.batch, rate, warmup=_WARMUP, clip=_CLIP, seed=seed, optimiser=adamw)
    resident = on_accelerator() and data.square.nbytes < _RESIDENT_BYTES
    return learning.train(
        network,
        partial(loss, settings),
        jax.device_put(data) if resident else data,
        plan,
        augment=partial(augmented, settings.augmentation),
        trainable=nnx.Not(_frozen(network)),
        **options,
    )


def record(
    settings: Configuration, data: DetectorExample, history: learning.History, seed: int
) -> dict[str, Any]:
    """How a detector was trained, for its file."""
    options = {
        name: value for name, value in asdict(settings).items() if name not in ("layout", "least_steps")
    }
    done = {"images": len(data.square), "epochs": len(history.training), "seed": seed}
    return {"configuration": settings.layout.backbone} | options | done


def _decays(weight: jax.Array) -> bool:
    return weight.ndim > 1


def _step_schedule(settings: Configuration, steps: int) -> optax.Schedule:
    rising = optax.linear_schedule(1 / 3, 1, min(500, int(_WARMUP * steps) + 1))
    falling = optax.piecewise_constant_schedule(
        settings.learning_rate, {round(at * steps): 0.1 for at in settings.drops}
    )
    return lambda step: rising(step) * falling(step)


def _frozen(network: OrientedRCNN) -> Any:
    """A filter for the ImageNet branch's ResNet, and for a pretrained backbone's batch norms.

    Batches of two cannot improve on ImageNet's statistics.
    """
    frozen = {
        ("backbone", *path)
        for path, module in nnx.iter_modules(network.backbone)
        if isinstance(module, learning.BatchNorm) and network.layout.backbone != "small"
    }
    return lambda path, _: path[:-1] in frozen or path[:2] == ("imagenet", "resnet")


def _configuration(given: str | Configuration, start: Detector | None) -> Configuration:
    if isinstance(given, str):
        if given not in CONFIGURATIONS:
            raise InputError(f"configuration: {given!r} is none of {', '.join(CONFIGURATIONS)}")
        if start and given not in ("small", own := start.network.layout.backbone):
            raise InputError(f"configuration: {given!r} is not that of the model to start from, {own!r}")
        given = CONFIGURATIONS.get(start.network.layout.backbone if start else given, CONFIGURATIONS[given])
        if start:
            given = replace(given, least_steps=min(given.least_steps, _FINE_TUNING_STEPS))
    settings = replace(given, layout=start.network.layout) if start else given
    if settings.layout.side < 1 or settings.layout.side % STRIDES[-1]:
        raise InputError(f"side: {settings.layout.side} is not a multiple of {STRIDES[-1]}")
    return settings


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
) -> DetectorExample:
    if len(images) != len(labels) or not len(images):
        raise InputError(f"there are {len(images)} {kind}s and {len(labels)} sets of labels; each needs one")
    if len(images) > (most := MAX_BYTES // (2 * side**2)):
        raise InputError(f"{len(images)} {kind}s are over the limit of {most} at {side} pixels")
    examples = []
    for number, (image, own) in enumerate(zip(images, labels, strict=True), 1):
        examples.append(prepare_example(image, own, classes, side, f"{kind} {number}"))
        progress("Reading the images", number / len(images))
    return stacked(examples)


def _with_classes(start: Detector, classes: Sequence[str]) -> OrientedRCNN:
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


def loss(settings: Configuration, network: OrientedRCNN, batch: DetectorExample, key: jax.Array) -> jax.Array:
    keys = jax.random.split(key, (2, len(batch.square)))
    maps = network.maps(batch.square)
    objectness, offsets = network.proposer(maps)
    first = jax.vmap(partial(_proposal_loss, settings))(
        keys[0], objectness, offsets, batch.boxes, batch.classes
    )
    proposals = jax.vmap(partial(propose, settings.layout))(*lax.stop_gradient((objectness, offsets)))
    regions, *wanted = jax.vmap(partial(_regions, settings))(keys[1], proposals, batch.boxes, batch.classes)
    return first.mean() + _head_loss(*network.head(maps, regions), *wanted)


def sample(
    key: jax.Array,
    positive: jax.Array,
    negative: jax.Array,
    count: int,
    fraction: float,
    bias: jax.Array | float = 0,
) -> tuple[jax.Array, jax.Array]:
    """`count` indices, positive up to `fraction` of them and otherwise negative, and which could be filled.

    A negative is drawn with a weight of exp(`bias`).
    """
    draws, count = jax.random.gumbel(key, positive.shape, jnp.float32), min(count, len(positive))
    least = lax.top_k(jnp.where(positive, draws, -jnp.inf), max(int(fraction * count), 1))[0].min()
    priority = jnp.where(positive & (draws >= least), jnp.inf, jnp.where(negative, draws + bias, -jnp.inf))
    priority, chosen = lax.top_k(priority, count)
    return chosen, priority > -jnp.inf


def assign_anchors(anchors: jax.Array, boxes: jax.Array, real: jax.Array) -> tuple[jax.Array, ...]:
    """Each anchor's matched part, whether the anchor is positive, and whether it is negative."""
    around = hulls(boxes)
    overlap = upright_iou(around, anchors) * real[:, None]
    # Anchors all along a slender part overlap it equally; those at its middle see the most of it.
    apart = sum(
        ((around[:, None, i] - anchors[:, i]) / (around[:, None, 2 + i] + anchors[:, 2 + i])) ** 2
        for i in (0, 1)
    )
    suitability = overlap * jnp.exp(-8 * apart)
    suitability /= jnp.maximum(suitability.max(1, keepdims=True), 1e-9)
    claims = jnp.where((suitability >= _NEARLY_BEST) | (overlap >= _POSITIVE_IOU), suitability, 0)
    positive = claims.max(0) > 0
    return claims.argmax(0), positive, ~positive & (overlap.max(0) < _NEGATIVE_IOU)


def _proposal_loss(
    settings: Configuration,
    key: jax.Array,
    objectness: jax.Array,
    offsets: jax.Array,
    boxes: jax.Array,
    classes: jax.Array,
) -> jax.Array:
    anchors = jnp.asarray(anchors_of(settings.layout))
    parts, positive, negative = assign_anchors(anchors, boxes, classes >= 0)
    bias = settings.mining * jax.nn.log_sigmoid(lax.stop_gradient(objectness))
    chosen, filled = sample(key, positive, negative, ANCHORS, 0.5, bias)
    on, off = filled & positive[chosen], filled & negative[chosen]
    cross_entropy = optax.sigmoid_binary_cross_entropy(objectness[chosen], on)
    regression = _smooth_l1(offsets[chosen] - encode_midpoint(anchors[chosen], boxes[parts[chosen]]), 1 / 20)
    # Positives and negatives have equal weight, so that an image's single part is not swamped.
    return _mean(cross_entropy + regression, on) / 2 + _mean(cross_entropy, off) / 2


def _regions(
    settings: Configuration, key: jax.Array, proposals: jax.Array, boxes: jax.Array, classes: jax.Array
) -> tuple[jax.Array, ...]:
    """The sampled regions, their classes with 0 for background, their offsets, and which are filled."""
    jittering, sampling = jax.random.split(key)
    real = classes >= 0
    copies = max(_JITTERS, _IMAGE_JITTERS // len(boxes))
    regions = jnp.concatenate([proposals, as_regions(_jittered(jittering, jnp.tile(boxes, (copies, 1))))])
    usable = jnp.concatenate([jnp.ones(len(proposals), bool), jnp.tile(real, copies)])
    overlap = iou(regions, boxes) * real
    positive = overlap.max(1) >= _REGION_IOU
    chosen, filled = sample(
        sampling, usable & positive, usable & ~positive, settings.regions, settings.positive
    )
    regions, parts = regions[chosen], overlap.argmax(1)[chosen]
    wanted = jnp.where(positive[chosen], classes[parts] + 1, 0)
    return regions, wanted, encode_rotated(regions, boxes[parts]) / OFFSET_SCALES, filled


def _jittered(key: jax.Array, boxes: jax.Array) -> jax.Array:
    x, y, w, h, angle = boxes.T
    along, across, longer, wider, turn = 0.15 * jax.random.normal(key, (5, len(x)), jnp.float32)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    x, y = x + 0.7 * (along * w * cos - across * h * sin), y + 0.7 * (along * w * sin + across * h * cos)
    turn *= 2 * jnp.minimum(w, h) / jnp.maximum(w, h)
    return jnp.stack([x, y, w * jnp.exp(longer), h * jnp.exp(wider), angle + turn], 1)


def _head_loss(
    logits: jax.Array, offsets: jax.Array, classes: jax.Array, wanted: jax.Array, filled: jax.Array
) -> jax.Array:
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels(logits, classes)
    on = filled & (classes > 0)
    own = jnp.take_along_axis(offsets, jnp.maximum(classes - 1, 0)[..., None, None], -2)[..., 0, :]
    return 2 * _mean(cross_entropy, filled) + _mean(_smooth_l1(own - wanted, 1 / 3), on) / 5


def _smooth_l1(errors: jax.Array, knee: float) -> jax.Array:
    return optax.huber_loss(errors, delta=knee).sum(-1) / knee


def _mean(values: jax.Array, chosen: jax.Array) -> jax.Array:
    return jnp.where(chosen, values, 0).sum() / jnp.maximum(chosen.sum(dtype=values.dtype), 1)
