"""A small U-Net that corrects inversion, and says how far its answer may be off."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from thermojax.learning.layers import Conv
from thermojax.reconstruction.restorer.inputs import CHANNELS, CORRECTIONS, GAIN

WIDTHS = (24, 40, 64, 96, 128)  # features at full size and after each halving
MULTIPLE = 2 ** (len(WIDTHS) - 1)  # of which a picture's sides must be
_SMALL = 0.05  # shrinks the last layer's output, so that training starts near plain inversion


def _fold(x: jax.Array) -> jax.Array:
    """Half the size, with each 2 x 2 block in the channels."""
    n, rows, columns, _ = x.shape
    return x.reshape(n, rows // 2, 2, columns // 2, -1).swapaxes(2, 3).reshape(n, rows // 2, columns // 2, -1)


def _unfold(x: jax.Array) -> jax.Array:
    n, rows, columns, _ = x.shape
    return x.reshape(n, rows, columns, 2, -1).swapaxes(2, 3).reshape(n, 2 * rows, 2 * columns, -1)


class _Block(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.first, self.second = Conv(width, width, rngs=rngs), Conv(width, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return x + 0.3 * self.second(nnx.relu(self.first(x)))


class _Level(nnx.Module):
    """Adds to its input what can be seen at half the size and below."""

    def __init__(self, widths: Sequence[int], rngs: nnx.Rngs) -> None:
        outer, width = widths[:2]
        self.down, self.up = Conv(4 * outer, width, 1, rngs=rngs), Conv(width, 4 * outer, 1, rngs=rngs)
        self.before, self.after = _Block(width, rngs), _Block(width, rngs)
        self.inner = _Level(widths[1:], rngs) if len(widths) > 2 else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.before(0.7 * self.down(_fold(x)))
        y = self.after(self.inner(y) if self.inner else y)
        return x + 0.3 * _unfold(self.up(y))


class Network(nnx.Module):
    """From `Inputs`, [n, row, column, CHANNELS], to temperature and spread in the same unit."""

    def __init__(self, rngs: nnx.Rngs, widths: Sequence[int] = WIDTHS) -> None:
        self.widths = tuple(widths)
        self.stem = Conv(CHANNELS, widths[0], rngs=rngs)
        self.body = _Level(widths, rngs)
        self.mix = Conv(widths[0], widths[0], rngs=rngs)
        # Whole features are dropped, so that a pass is one coherent picture, and costs next to nothing.
        self.dropout = nnx.Dropout(0.03, broadcast_dims=(1, 2), rngs=rngs)
        self.head = Conv(widths[0], 5, 1, rngs=rngs)

    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = x.astype(jnp.float32)
        return self.answer(self.features(x), x)

    def features(self, x: jax.Array) -> jax.Array:
        return nnx.relu(self.mix(self.body(nnx.leaky_relu(self.stem(x), 0.1))))

    def answer(self, features: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        out = _SMALL * self.head(self.dropout(features))
        correction = (out[..., 0] + (4 * out[..., 2:] * x[..., CORRECTIONS]).sum(axis=-1)) / GAIN
        return x[..., 0] + 0.5 + correction, 0.008 * jnp.exp(jnp.clip(8 * out[..., 1], -4, 5))
