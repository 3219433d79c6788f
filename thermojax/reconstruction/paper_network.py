"""The paper's encoder-decoder from a picture to a temperature field, and its physics-regularised loss."""

from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx

from thermojax.conduction.stencils import laplacian
from thermojax.errors import InputError
from thermojax.learning.layers import BatchNorm, Conv, ConvTranspose, Dropout, norm_relu_then

FIXED_ALPHA = 0.1
REDUCTION = 8  # of each side, at the bottleneck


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
        # Batch norm would cancel a bias before it.
        down = [Conv(3, width, use_bias=False, rngs=rngs)]
        down += [Conv(a, b, stride=2, use_bias=False, rngs=rngs) for a, b in pairwise(widths)]
        up = [ConvTranspose(a, b, 4, use_bias=False, rngs=rngs) for a, b in pairwise(widths[::-1])]
        self.encoder, self.decoder = nnx.List(down), nnx.List(up)
        self.norms = nnx.List([BatchNorm(layer.kernel.shape[-1], rngs=rngs) for layer in (*down, *up)])
        self.dropouts = nnx.List([Dropout(dropout, rngs=rngs) for _ in up])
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
        # Each block's norm and ReLU are applied as the next layer reads them.
        norms, (first, *later) = iter(self.norms), self.encoder
        x = first(pictures)
        for layer in later:
            x = norm_relu_then(layer, x, next(norms).affine(x))
        affine, source = next(norms).affine(x), None
        if self.source is not None:
            source = jax.image.resize(norm_relu_then(self.source, x, affine)[..., 0], shape[:3], "linear")
        for up, dropout in zip(self.decoder, self.dropouts, strict=True):
            x = norm_relu_then(up, x, affine, dropout)
            affine = next(norms).affine(x)
        return norm_relu_then(self.head, x, affine)[..., 0], source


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
