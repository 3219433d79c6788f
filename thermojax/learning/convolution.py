"""Convolutions of [n, h, w, channels] arrays."""

import jax
from jax import lax

Pair = tuple[int, int]
LAYOUT = ("NHWC", "HWIO", "NHWC")


def pair(value: int | Pair) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[1])


def convolve(x: jax.Array, kernel: jax.Array, stride: int | Pair = 1, padding: int | Pair = 0) -> jax.Array:
    pads = [(p, p) for p in pair(padding)]
    return lax.conv_general_dilated(x, kernel, pair(stride), pads, dimension_numbers=LAYOUT)


def convolve_transposed(x: jax.Array, kernel: jax.Array, stride: int | Pair = 2) -> jax.Array:
    pads = [
        (k - 1 - (k - s + 1) // 2, s - 1 + (k - s + 1) // 2)
        for k, s in zip(kernel.shape, pair(stride), strict=False)
    ]
    return lax.conv_general_dilated(
        x, kernel[::-1, ::-1], (1, 1), pads, pair(stride), dimension_numbers=LAYOUT
    )
