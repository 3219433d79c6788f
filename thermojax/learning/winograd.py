"""Convolutions in fewer multiplications: the 3×3 in a quarter, and the transposed 4×4 of stride 2 in 16/36.

The first is F(4×4, 3×3) of Lavin and Gray (2016), which costs about one of float32's digits.

The second's four phases are 2×2 convolutions, and Winograd's F(3×3, 2×2) gives 3×3 outputs of one from 16
products. Its transforms evaluate polynomials at 0, 1, -1 and ∞, so they hold only ±1 and ±½ and lose little.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from thermojax.devices import on_accelerator

LEAST_CHANNELS = 128  # of the input; with fewer, the transforms cost what the products save
LEAST_PIXELS = 1024  # likewise for the kernel's transform
MOST_VALUES, BAND_ROWS = 2**20, 8  # the tiles of a larger map would not stay in the cache

_OF_INPUT = [[1, 0, -1, 0], [0, 0.5, 0.5, 0], [0, -0.5, 0.5, 0], [0, -1, 0, 1]]
_OF_KERNEL = [[1, 0], [1, 1], [1, -1], [0, 1]]
_OF_OUTPUT = [[1, 1, 1, 0], [0, 1, -1, 0], [0, 1, 1, 1]]

_OF_WIDE_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_OF_WIDE_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OF_WIDE_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def pays(x: jax.Array, kernel: jax.Array, stride: tuple[int, int]) -> bool:
    _, h, w, channels = x.shape
    large = channels >= LEAST_CHANNELS and h * w >= LEAST_PIXELS
    return large and kernel.shape[:2] == (4, 4) and stride == (2, 2) and not on_accelerator()


def transformed(kernel: jax.Array) -> jax.Array:
    """From [4, 4, in, out] to [16, in, 4 · out]."""
    ins = kernel.shape[2]
    phases = kernel.reshape(2, 2, 2, 2, ins, -1)[::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5)
    return _on_both_axes(_OF_KERNEL, phases).reshape(16, ins, -1)


@jax.jit  # keeps its constants out of the derivative rule that calls it
def enlarged(x: jax.Array, weights: jax.Array) -> jax.Array:
    """From [n, h, w, in] and a `transformed` kernel to [n, 2h, 2w, out]."""
    n, h, w, ins = x.shape
    down, across = h // 3 + 1, w // 3 + 1
    padded = jnp.pad(x, ((0, 0), (1, 3 * down - h), (1, 3 * across - w), (0, 0)))
    tiles = jnp.stack([padded[:, i : i + 3 * down : 3, j : j + 3 * across : 3] for i, j in np.ndindex(4, 4)])
    products = _on_both_axes(_OF_INPUT, tiles).reshape(16, -1, ins) @ weights
    y = _on_both_axes(_OF_OUTPUT, products).reshape(3, 3, n, down, across, 2, -1)
    return y.transpose(2, 3, 0, 5, 4, 1, 6).reshape(n, 6 * down, 6 * across, -1)[
        :, 1 : 2 * h + 1, 1 : 2 * w + 1
    ]


def transformed_3x3(kernel: np.ndarray) -> np.ndarray:
    """From [3, 3, in, out] to [36, in, out]."""
    matrix = np.kron(_OF_WIDE_KERNEL, _OF_WIDE_KERNEL).astype(kernel.dtype)
    return (matrix @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


@partial(jax.jit, static_argnums=2)
def convolved_3x3(x: jax.Array, weights: jax.Array, padding: tuple[int, int]) -> jax.Array:
    """The convolution of stride 1 by a kernel from `transformed_3x3`. A large map is taken in bands."""
    if x.size // x.shape[3] * max(weights.shape[1:]) <= MOST_VALUES:
        return _tiled_3x3(x, weights, padding)
    (top, left), h = padding, x.shape[1]
    rows = h + 2 * top - 2
    bands = -(-rows // BAND_ROWS)
    padded = jnp.pad(x, ((0, 0), (top, bands * BAND_ROWS + 2 - h - top), (0, 0), (0, 0)))

    def band(first: jax.Array) -> jax.Array:
        return _tiled_3x3(lax.dynamic_slice_in_dim(padded, first, BAND_ROWS + 2, 1), weights, (0, left))

    y = lax.map(band, BAND_ROWS * jnp.arange(bands)).swapaxes(0, 1)
    return y.reshape(len(x), -1, *y.shape[3:])[:, :rows]


def _tiled_3x3(x: jax.Array, weights: jax.Array, padding: tuple[int, int]) -> jax.Array:
    (n, h, w, ins), (top, left) = x.shape, padding
    rows, columns = h + 2 * top - 2, w + 2 * left - 2
    down, across = -(-rows // 4), -(-columns // 4)
    padded = jnp.pad(x, ((0, 0), (top, 4 * down + 4 - h - top), (left, 4 * across + 4 - w - left), (0, 0)))
    # A tile is a block of 4×4 and the start of its neighbours. As 36 slices it would compile far longer.
    tiles = padded.reshape(n, down + 1, 4, across + 1, 4, ins).transpose(2, 4, 0, 1, 3, 5)
    tiles = jnp.concatenate([tiles[:, :, :, :, :-1], tiles[:, :2, :, :, 1:]], 1)
    tiles = jnp.concatenate([tiles[:, :, :, :-1], tiles[:2, :, :, 1:]])
    products = _on_both_axes(_OF_WIDE_INPUT, tiles).reshape(36, -1, ins) @ weights
    y = _on_both_axes(_OF_WIDE_OUTPUT, products).reshape(4, 4, n, down, across, -1)
    return y.transpose(2, 3, 0, 4, 1, 5).reshape(n, 4 * down, 4 * across, -1)[:, :rows, :columns]


def _on_both_axes(transform: list, tiles: jax.Array) -> jax.Array:
    matrix = np.kron(transform, transform).astype(tiles.dtype)
    return jnp.matmul(matrix, tiles.reshape(matrix.shape[1], -1))
