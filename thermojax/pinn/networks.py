"""Networks from a scaled point to one number. Each class is a `Network`: it takes `rngs` first."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx


class Sines(nnx.Module):
    """One hidden layer of sines, whose frequencies start evenly spread up to `bandwidth` along each axis.

    It is the default because fitting its output layer alone already converges spectrally.
    """

    def __init__(self, rngs: nnx.Rngs, width: int = 256, bandwidth: tuple[float, ...] = (16.0, 5.0)) -> None:
        random = np.random.default_rng(np.asarray(jax.random.key_data(rngs.params())))
        # A sine and a cosine share each frequency, so half of the ellipsoid is enough.
        cube = _lattice(width * 2 ** len(bandwidth), random.random(len(bandwidth)))
        cube[:, 1:] = 2 * cube[:, 1:] - 1
        inside = cube[np.linalg.norm(cube, axis=1) < 1]
        self.frequencies = nnx.Param((np.repeat(inside, 2, axis=0)[:width] * bandwidth).T)
        self.phases = nnx.Param(np.arange(width) % 2 * np.pi / 2)
        self.output = nnx.Linear(width, 1, use_bias=False, kernel_init=_zeros, rngs=rngs)

    def __call__(self, point: jax.Array) -> jax.Array:
        return self.output(jnp.sin((point[:, None] * self.frequencies[...]).sum(0) + self.phases[...]))


def _zeros(key: jax.Array, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    return np.zeros(shape, dtype)


def _lattice(count: int, shift: np.ndarray) -> np.ndarray:
    """Points that fill the unit cube evenly however many are taken: a Kronecker sequence."""
    root = 2.0
    for _ in range(40):
        root = (1 + root) ** (1 / (len(shift) + 1))
    return (shift + np.arange(count)[:, None] / root ** np.arange(1, len(shift) + 1)) % 1
