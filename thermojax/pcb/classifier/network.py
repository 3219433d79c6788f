"""The perceptron of the paper's Table 5, and its training."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from thermojax import learning
from thermojax.devices import on_host
from thermojax.pcb.descriptors import DESCRIPTORS
from thermojax.pcb.kinds import CLASSES

_JITTER = 0.05  # of each feature's spread


class Perceptron(nnx.Module):
    def __init__(self, hidden: Sequence[int], dropout: float, rngs: nnx.Rngs) -> None:
        widths = [len(DESCRIPTORS), *hidden, len(CLASSES)]
        self.layers: Any = nnx.List(
            [nnx.Linear(before, after, rngs=rngs) for before, after in pairwise(widths)]
        )
        self.dropout = nnx.Dropout(dropout)

    def __call__(self, values: jax.Array, key: jax.Array) -> jax.Array:
        """The classes' logits."""
        *hidden, last = self.layers
        for index, layer in enumerate(hidden):
            values = self.dropout(jax.nn.relu(layer(values)), rngs=jax.random.fold_in(key, index))
        return last(values)


def layers_of(network: Perceptron) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (np.asarray(each.kernel.get_value()), np.asarray(each.bias.get_value())) for each in network.layers
    ]


def _loss(network: Perceptron, batch: Any, key: jax.Array) -> jax.Array:
    (values, labels), (noise, dropping) = batch, jax.random.split(key)
    logits = network(values + _JITTER * jax.random.normal(noise, values.shape, values.dtype), dropping)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def trained(
    values: np.ndarray,
    labels: np.ndarray,
    *,
    hidden: Sequence[int],
    dropout: float,
    learning_rate: float,
    epochs: int,
    seed: int,
) -> Perceptron:
    batch_size = min(max(len(values) // 24, 4), 512, len(values))
    with on_host():
        network = learning.initialise(lambda rngs: Perceptron(hidden, dropout, rngs), seed)
        plan = learning.Plan(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
        learning.train(network, _loss, (values, labels), plan)
    return network
