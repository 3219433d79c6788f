"""The paper's encoder-decoder from a picture to a temperature field, and its physics-regularised loss."""

from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx

from thermojax.conduction.stencils import laplacian
from thermojax.errors import InputError
from thermojax.learning.layers import BatchNorm, Conv, ConvTranspose, Dropout

FIXED_ALPHA = 0.1
REDUCTION = 8  # of each side, at the bottleneck


class _Block(nnx.Module):
    """A convolution, batch norm and ReLU. The norm would cancel a bias, so the convolution has none."""

    def __init__(self, convolution: Conv | ConvTranspose, rngs: nnx.Rngs) -> None:
        self.convolution = convolution
        self.norm = BatchNorm(convolution.kernel.shape[-1], rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return nnx.relu(self.norm(self.convolution(x)))


class FieldCNN(nnx.Module):
    """Four 3×3 blocks (32, 64, 128, 256 channels), three transposed ones back to 32, and a 1×1 convolution.

    Where the paper is silent: the first block keeps the size and the others halve it, transposed kernels are
    4×4, dropout comes before each decoder block, and the source head is a 3×3 and a 1×1 convolution on the
    bottleneck, enlarged bilinearly.
    """

    def __init__(
        self,
        *,
        width: int = 32,
        dropout: float = 0.2,
        learn_alpha: bool = False,
        source_head: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        widths = [width, 2 * width, 4 * width, 8 * width]
        down = [Conv(3, width, use_bias=False, rngs=rngs)]
        down += [Conv(a, b, stride=2, use_bias=False, rngs=rngs) for a, b in pairwise(widths)]
        up = [ConvTranspose(a, b, 4, use_bias=False, rngs=rngs) for a, b in pairwise(widths[::-1])]
        self.encoder = nnx.List([_Block(layer, rngs) for layer in down])
        self.dropouts = nnx.List([Dropout(dropout, rngs=rngs) for _ in up])
        self.decoder = nnx.List([_Block(layer, rngs) for layer in up])
        self.head = Conv(width, 1, 1, rngs=rngs)
        self.beta = nnx.Param(jnp.zeros((), jnp.float32)) if learn_alpha else None
        self.source = (
            nnx.Sequential(Conv(widths[-1], width, rngs=rngs), nnx.relu, Conv(width, 1, 1, rngs=rngs))
            if source_head
            else None
        )

    @property
    def alpha(self) -> jax.Array:
        """The diffusivity in the residual: 0.1, or softplus(β) from β = 0 if it is learnt."""
        return jnp.float32(FIXED_ALPHA) if self.beta is None else nnx.softplus(self.beta[...])

    def __call__(self, pictures: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        """From pictures [n, h, w, 3], the temperature [n, h, w], and the source likewise or None."""
        shape = pictures.shape
        if len(shape) != 4 or shape[3] != 3 or shape[1] % REDUCTION or shape[2] % REDUCTION:
            raise InputError(f"pictures: shape {shape} is not [n, h, w, 3] with sides in multiples of 8")
        x = pictures
        for block in self.encoder:
            x = block(x)
        source = (
            None if self.source is None else jax.image.resize(self.source(x)[..., 0], shape[:3], "linear")
        )
        for dropout, block in zip(self.dropouts, self.decoder, strict=True):
            x = block(dropout(x))
        return self.head(x)[..., 0], source


def physics_loss(
    model: FieldCNN,
    pictures: jax.Array,
    temperatures: jax.Array,
    *,
    weight: float | jax.Array,
    source_weight: float | jax.Array = 0.0,
) -> jax.Array:
    """MSE + λ mean((α ∇²T + S)²) + λs mean(S²), with the residual on interior pixels.

    λ is `weight` and λs `source_weight`; both may be traced. NaN temperatures are left out of the MSE.
    """
    predicted, source = model(pictures)
    known = ~jnp.isnan(temperatures)
    error = jnp.where(known, predicted - jnp.asarray(temperatures, predicted.dtype), 0)
    loss = jnp.sum(error**2) / jnp.maximum(known.sum(), 1)
    residual = model.alpha * laplacian(predicted)
    if source is not None:
        residual += source[:, 1:-1, 1:-1]
        loss += source_weight * jnp.mean(source**2)
    return loss + weight * jnp.mean(residual**2)
