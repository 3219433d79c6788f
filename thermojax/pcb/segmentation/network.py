"""The U-Net, and what it sees and says.

Its answer is no picture but a rule for each cell: logit = offset + gain × level, where `level` is a
pixel's own temperature on a logarithmic scale. Both fields are smooth, so they are enlarged to any frame
without losing the outline, which comes from the frame's own pixels.
"""

from dataclasses import asdict, dataclass

import jax
import jax.numpy as jnp
from flax import nnx

from thermojax.errors import InputError
from thermojax.learning.layers import Conv, ConvTranspose, Dropout, max_pool
from thermojax.pcb.segmentation.frames import SIDE

KNEE = 2.0  # K; the scale of levels is linear below this rise and logarithmic above
LEAST_PEAK = 4.0  # K; a frame with less contrast is not stretched, so that noise stays noise
_DROPOUT = 0.1


@dataclass(frozen=True)
class Layout:
    """The size of a U-Net. By default the paper's Table 1, of 31 million weights."""

    width: int = 64  # channels of the first level; each further level has twice as many
    depth: int = 4  # how often the picture is halved
    stem: int = 1  # squares of this many pixels a side enter as the channels of one cell
    widest: int = 1024  # no level has more channels

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, int) or not 1 <= value <= 1024:
                raise InputError(f"{name} must be a whole number from 1 to 1024, not {value}")
        if SIDE % self.stem:
            raise InputError(f"stem must divide {SIDE}, which {self.stem} does not")
        if self.depth > (most := (SIDE // self.stem).bit_length() - 1):
            raise InputError(f"depth must be at most {most}, not {self.depth}")

    @property
    def channels(self) -> list[int]:
        return [min(self.width << level, max(self.widest, self.width)) for level in range(self.depth + 1)]


class _Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.first, self.second = Conv(inputs, outputs, rngs=rngs), Conv(outputs, outputs, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return nnx.relu(self.second(nnx.relu(self.first(x))))


class UNet(nnx.Module):
    """The network that marks hot spots."""

    def __init__(self, rngs: nnx.Rngs, layout: Layout) -> None:
        self.layout, channels = layout, layout.channels
        inputs = [2 * layout.stem**2 + 3, *channels[:-1]]
        self.down = nnx.List([_Block(*pair, rngs) for pair in zip(inputs, channels, strict=True)])
        self.dropout = Dropout(_DROPOUT, rngs=rngs)
        rising = list(zip(channels[:0:-1], channels[-2::-1], strict=True))
        self.enlarge = nnx.List([ConvTranspose(wide, narrow, 2, rngs=rngs) for wide, narrow in rising])
        self.up = nnx.List([_Block(2 * narrow, narrow, rngs) for _, narrow in rising])
        self.head = Conv(channels[0], 3, 1, rngs=rngs)
        self.head.kernel[...] *= 0.1

    def __call__(self, squares: jax.Array) -> jax.Array:
        """The offset and gain [n, 2, cells, cells], from the mean and highest rise [n, 2, SIDE, SIDE]."""
        x, top = features(squares, self.layout.stem)
        skips = []
        for index, block in enumerate(self.down[:-1], 1):
            x = self.dropout(block(x)) if index == self.layout.depth else block(x)
            skips.append(x)
            x = max_pool(x)
        x = self.down[-1](x)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(jnp.concatenate([enlarge(x), skips.pop()], -1))
        belief, sharpness, threshold = jnp.moveaxis(self.head(x), -1, 0)
        # An untrained network cuts at half the frame's peak, which is 0.7 below it in level.
        gain = 8 * nnx.softplus(2 * sharpness)
        return jnp.stack([4 * belief - gain * (top - 0.7 + threshold / 2), gain], 1)


def level(rise: jax.Array) -> jax.Array:
    """asinh(rise / KNEE), in a form that XLA vectorises."""
    size = jnp.abs(rise) / KNEE
    return jnp.sign(rise) * jnp.log(size + jnp.sqrt(size * size + 1))


def features(squares: jax.Array, stem: int) -> tuple[jax.Array, jax.Array]:
    """The first layer's input, and the level of each frame's peak."""
    count, cells = len(squares), SIDE // stem
    peak = jnp.maximum(squares[:, 0].max((1, 2), keepdims=True), LEAST_PEAK)
    folded = squares.reshape(count, 2, cells, stem, cells, stem).transpose(1, 0, 2, 4, 3, 5)
    mean, highest = folded.reshape(2, count, cells, cells, stem**2)
    median = jnp.median(squares[:, 0, 4::12, 4::12], (1, 2), keepdims=True)
    # Every cell is told the frame's peak and median, which no convolution would reach.
    context = jnp.broadcast_arrays(level(highest.max(-1)) / 2, level(peak) / 4, jnp.tanh(4 * median / peak))
    channels = [jnp.maximum(2 * mean / peak[..., None], -2), level(mean) / 2, jnp.stack(context, -1)]
    return jnp.concatenate(channels, -1), level(peak)
