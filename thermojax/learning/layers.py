"""Layers for [n, h, w, channels] arrays, with PyTorch's conventions, in forms that XLA runs fast on a CPU."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax

from thermojax.errors import InputError
from thermojax.learning.convolution import Pair, convolve, convolve_transposed, pair

__all__ = ["BatchNorm", "Conv", "ConvTranspose", "Dropout", "convolve", "max_pool"]


class _Filter(nnx.Module):
    """A He-normal `kernel` [kh, kw, in, out] and a `bias` of zeros."""

    def __init__(self, shape: tuple[int, ...], fan_in: float, use_bias: bool, rngs: nnx.Rngs) -> None:
        # Drawn flat: XLA takes several times longer to compile a draw with four axes.
        draws = jax.random.normal(rngs.params(), (math.prod(shape),), jnp.float32)
        self.kernel = nnx.Param(math.sqrt(2 / fan_in) * draws.reshape(shape))
        self.bias = nnx.Param(jnp.zeros(shape[-1], jnp.float32)) if use_bias else None

    def _biased(self, y: jax.Array) -> jax.Array:
        return y if self.bias is None else y + self.bias[...]


class Conv(_Filter):
    """A convolution. The default `padding` is half the kernel, which keeps the size at stride 1."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        kernel_size: int | Pair = 3,
        *,
        stride: int | Pair = 1,
        padding: int | Pair | None = None,
        use_bias: bool = True,
        rngs: nnx.Rngs,
    ) -> None:
        kh, kw = pair(kernel_size)
        super().__init__((kh, kw, in_features, out_features), kh * kw * in_features, use_bias, rngs)
        self.stride = pair(stride)
        self.padding = (kh // 2, kw // 2) if padding is None else pair(padding)

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.kernel[...]
        return self._biased(convolve(jnp.asarray(x, kernel.dtype), kernel, self.stride, self.padding))


class ConvTranspose(_Filter):
    """A transposed convolution that gives exactly `stride` times the size.

    `kernel` is PyTorch's weight with its axes in the order (2, 3, 0, 1), not flipped.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        kernel_size: int | Pair,
        *,
        stride: int | Pair = 2,
        use_bias: bool = True,
        rngs: nnx.Rngs,
    ) -> None:
        (kh, kw), self.stride = pair(kernel_size), pair(stride)
        if kh < self.stride[0] or kw < self.stride[1]:
            raise InputError(f"kernel_size: {kernel_size} leaves gaps at stride {stride}")
        fan_in = kh * kw * in_features / math.prod(self.stride)  # the taps that reach one output pixel
        super().__init__((kh, kw, in_features, out_features), fan_in, use_bias, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.kernel[...]
        return self._biased(convolve_transposed(jnp.asarray(x, kernel.dtype), kernel, self.stride))


class BatchNorm(nnx.BatchNorm):
    def __init__(self, features: int, *, epsilon: float = 1e-5, rngs: nnx.Rngs) -> None:
        super().__init__(features, momentum=0.9, epsilon=epsilon, rngs=rngs)


class Dropout(nnx.Dropout):
    def __init__(self, rate: float, *, rngs: nnx.Rngs) -> None:
        super().__init__(rate, rngs=rngs)


def max_pool(
    x: jax.Array, size: int | Pair = 2, stride: int | Pair | None = None, padding: int | Pair = 0
) -> jax.Array:
    """The largest value in each window. `stride` is `size` unless given."""
    size = pair(size)
    stride = size if stride is None else pair(stride)
    pads = [(0, 0), *((p, p) for p in pair(padding)), (0, 0)]
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, *size, 1), (1, *stride, 1), pads)
