"""The paper's CNN-LSTM (section II-C)."""

from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx

from thermojax.learning import Conv, Dropout, lstm, max_pool

FILTERS = (32, 64, 128, 256)
SHRINKAGE = 2 ** len(FILTERS)  # of a side, by the poolings
DENSE_UNITS = 128
LSTM_UNITS = 50
DROPOUT = 0.5


class ImageBranch(nnx.Module):
    """From images [n, size, size] to [n, 128]."""

    def __init__(self, size: int, *, rngs: nnx.Rngs) -> None:
        self.convolutions = nnx.List([Conv(*pair, rngs=rngs) for pair in pairwise((1, *FILTERS))])
        self.dense = nnx.Linear((size // SHRINKAGE) ** 2 * FILTERS[-1], DENSE_UNITS, rngs=rngs)
        self.dropout = Dropout(DROPOUT, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        x = images[..., None]
        for convolution in self.convolutions:
            x = nnx.relu(max_pool(convolution(x)))  # the two commute, and pooling first leaves less to do
        return self.dropout(nnx.relu(self.dense(x.reshape(len(x), -1))))


class PowerBranch(nnx.Module):
    """From series [n, readings] to the LSTM's last output [n, 50]."""

    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.reading = nnx.Linear(1, 4 * LSTM_UNITS, kernel_init=nnx.initializers.glorot_uniform(), rngs=rngs)
        self.recurrence = nnx.Linear(LSTM_UNITS, 4 * LSTM_UNITS, use_bias=False, rngs=rngs)

    def __call__(self, power: jax.Array) -> jax.Array:
        kernel = self.recurrence.kernel[...]
        return lstm(self.reading(jnp.asarray(power, kernel.dtype)[..., None]), kernel)


class CnnLstm(nnx.Module):
    """Logits from normalised images and power. A branch that is off has no weights and ignores its input."""

    def __init__(self, size: int, classes: int, *, image: bool, power: bool, rngs: nnx.Rngs) -> None:
        self.image = ImageBranch(size, rngs=rngs) if image else None
        self.power = PowerBranch(rngs=rngs) if power else None
        self.head = nnx.Linear(image * DENSE_UNITS + power * LSTM_UNITS, classes, rngs=rngs)

    def __call__(self, images: jax.Array, power: jax.Array) -> jax.Array:
        branches = (self.image, images), (self.power, power)
        return self.head(
            jnp.concatenate([branch(x) for branch, x in branches if branch is not None], axis=-1)
        )
