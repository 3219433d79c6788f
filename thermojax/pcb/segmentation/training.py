"""Training a segmenter on frames and their masks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from numpy.typing import ArrayLike

from thermojax import learning
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.pcb.segmentation.examples import UNKNOWN, augmented, example
from thermojax.pcb.segmentation.frames import SIDE, interpolation
from thermojax.pcb.segmentation.model import Segmenter
from thermojax.pcb.segmentation.network import Layout, UNet, level
from thermojax.progress import Progress

EPOCHS, BATCH = 40, 4
_TUNING = 0.2  # of the learning rate, for weights that are trained already
_SLACK = 8.0  # pixels added to both sides of Dice's ratio, which an empty mask would leave undefined


@dataclass(frozen=True)
class Settings:
    """What the L9 study varies. The defaults are those of the shipped weights."""

    width: int = 24
    depth: int = 4
    learning_rate: float = 1.5e-3
    dice_weight: float = 0.15

    @property
    def layout(self) -> Layout:
        """Narrow networks are chosen for speed and size, so their deep levels stop growing."""
        return Layout(self.width, self.depth, stem=4, widest=96 if self.width <= 32 else Layout.widest)

    def plan(self, epochs: int, batch_size: int, seed: int) -> "learning.Plan":
        optimiser = partial(optax.adamw, b2=0.99, weight_decay=0.02)
        return learning.Plan(
            epochs, batch_size, self.learning_rate, warmup=0.05, clip=1.0, seed=seed, optimiser=optimiser
        )


def loss(network: UNet, batch: jax.Array, key: jax.Array, dice_weight: float) -> jax.Array:
    """Cross-entropy, and Dice's loss frame by frame, in which a tiny spot counts as much as a large one."""
    batch = batch.astype(jnp.float32)
    rule = network(batch[:, :2])
    enlarge = interpolation(rule.shape[2], SIDE)
    offset, gain = jnp.einsum("ij,ncjk,lk->cnil", enlarge, rule, enlarge, precision="highest")
    logits, known, truth = (
        offset + gain * level(batch[:, 2]),
        batch[:, 3] != UNKNOWN,
        jnp.maximum(batch[:, 3], 0),
    )
    entropy = jnp.mean(known * optax.sigmoid_binary_cross_entropy(logits, truth))
    found = known * nnx.sigmoid(logits)
    dice = (2 * (found * truth).sum((1, 2)) + _SLACK) / ((found + truth).sum((1, 2)) + _SLACK)
    return 10 * entropy + dice_weight * jnp.mean(1 - dice)


def train(
    network: UNet, examples: Any, settings: Settings, epochs: int, batch_size: int, seed: int, **options: Any
) -> "learning.History":
    """`options` are those of `learning.train`."""
    objective, plan = partial(loss, dice_weight=settings.dice_weight), settings.plan(epochs, batch_size, seed)
    return learning.train(network, objective, examples, plan, augment=augmented, **options)


def fit(
    frames: Iterable[ArrayLike],
    masks: Iterable[ArrayLike],
    validation_frames: Iterable[ArrayLike] = (),
    validation_masks: Iterable[ArrayLike] = (),
    *,
    start: Segmenter | None = None,
    width: int | None = None,
    depth: int | None = None,
    epochs: int = EPOCHS,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> tuple[Segmenter, "learning.History"]:
    """Train on frames in °C, of any sizes, and keep the epoch that does best on the validation frames.

    It goes on from a copy of `start`, or else from random weights of this `width` and `depth`.
    """
    sizes: dict[str, Any] = {k: v for k, v in {"width": width, "depth": depth}.items() if v is not None}
    settings = Settings(**sizes)
    examples = _examples(frames, masks, "training")
    held_out = _examples(validation_frames, validation_masks, "validation")
    if examples is None:
        raise InputError("there are no frames to train on")
    if start is None:
        network = learning.initialise(partial(UNet, layout=settings.layout), seed)
    else:
        for name, value in sizes.items():
            if value != (own := getattr(start.network.layout, name)):
                raise InputError(f"{name} is {value}, but the model to start from has {own}")
        network = nnx.clone(start.network)
        settings = replace(settings, learning_rate=_TUNING * settings.learning_rate)
    options = {"validation": held_out, "checkpoint": checkpoint, "progress": progress}
    history = train(network, examples, settings, epochs, BATCH, seed, **options)
    about = {"frames": len(examples), "epochs": epochs, "start": None if start is None else start.about}
    return Segmenter(network, about), history


def _examples(frames: Iterable[ArrayLike], masks: Iterable[ArrayLike], use: str) -> np.ndarray | None:
    examples = []
    for number, (frame, mask) in enumerate(zip_longest(frames, masks), 1):
        try:
            if frame is None or mask is None:
                raise InputError("there must be as many masks as frames")
            examples.append(example(frame, mask))
        except InputError as error:
            raise InputError(f"{use} frame {number}: {error}") from error
    return np.stack(examples) if examples else None
