"""What every backbone offers."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike

from thermojax.errors import InputError

CLASSES = 1000  # ImageNet's


class Dense(nnx.Module):
    """A linear layer whose `weight` is [out, in], as PyTorch stores it: VGG's are too large to transpose."""

    def __init__(self, in_features: int, out_features: int, *, rngs: nnx.Rngs) -> None:
        draws = jax.random.normal(rngs.params(), (out_features * in_features,), jnp.float32)
        self.weight = nnx.Param(draws.reshape(out_features, in_features) / math.sqrt(in_features))
        self.bias = nnx.Param(jnp.zeros(out_features, jnp.float32))

    def __call__(self, x: jax.Array) -> jax.Array:
        return jnp.einsum("...i,oi->...o", x, self.weight[...]) + self.bias[...]


class Backbone(nnx.Module):
    """Takes RGB pictures [n, h, w, 3] in [0, 1], of any size, and normalises them as it was trained."""

    features: int  # the length of `pooled`
    fc: Dense
    size = 224  # the side of the pictures it was trained on
    least = 1  # a shorter side is stretched to this
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def __call__(self, x: ArrayLike) -> jax.Array:
        """The logits of ImageNet's classes."""
        return self.fc(self.pooled(x))

    def pooled(self, x: ArrayLike) -> jax.Array:
        """[n, features]: the last map's mean over the picture."""
        return self.last_map(x).mean((1, 2))

    def last_map(self, x: ArrayLike) -> jax.Array:
        raise NotImplementedError

    def normalised(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        if x.ndim != 4 or x.shape[3] != 3 or not x.size or not jnp.issubdtype(x.dtype, jnp.floating):
            raise InputError(f"x: must be floats [n, h, w, 3] from 0 to 1, not {x.dtype} {list(x.shape)}")
        (n, h, w, _), x = x.shape, x.astype(jnp.float32)
        if min(h, w) < self.least:
            x = jax.image.resize(x, (n, max(h, self.least), max(w, self.least), 3), "linear")
        return (x - np.float32(self.mean)) / np.float32(self.std)

    def stored_name(self, layer: str) -> str:
        """timm's name for one of the layers."""
        return layer
