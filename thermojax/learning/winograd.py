"""The 4×4 transposed convolution of stride 2 in 16/36 of the multiplications.

Its four phases are 2×2 convolutions, and Winograd's F(3×3, 2×2) gives 3×3 outputs of one from 16 products.
The transforms evaluate polynomials at 0, 1, -1 and ∞, so they hold only ±1 and ±½ and lose little accuracy.
"""

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.devices import on_accelerator

LEAST_CHANNELS = 128  # of the input; with fewer, the transforms cost what the products save
LEAST_PIXELS = 1024  # likewise for the kernel's transform

_OF_INPUT = [[1, 0, -1, 0], [0, 0.5, 0.5, 0], [0, -0.5, 0.5, 0], [0, -1, 0, 1]]
_OF_KERNEL = [[1, 0], [1, 1], [1, -1], [0, 1]]
_OF_OUTPUT = [[1, 1, 1, 0], [0, 1, -1, 0], [0, 1, 1, 1]]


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


def _on_both_axes(transform: list, tiles: jax.Array) -> jax.Array:
    matrix = np.kron(transform, transform).astype(tiles.dtype)
    return jnp.matmul(matrix, tiles.reshape(matrix.shape[1], -1))
