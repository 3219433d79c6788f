"""A residual backbone for one plane of levels, light enough to train from scratch on a CPU."""

import jax
import jax.numpy as jnp
from flax import nnx

from thermojax.learning.layers import BatchNorm, Conv

_STEM = 16
_STAGES = ((32, 1), (64, 1), (96, 1), (128, 2))  # channels, and residual blocks
_CELL = 16  # pixels over which the local level is taken
_KNEE = 0.03  # deviations; detail above this is compressed


class _Unit(nnx.Module):
    def __init__(self, ins: int, outs: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv = Conv(ins, outs, 3, stride=stride, use_bias=False, rngs=rngs)
        self.norm = BatchNorm(outs, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(self.conv(x))


class _Stage(nnx.Module):
    def __init__(self, ins: int, outs: int, blocks: int, rngs: nnx.Rngs) -> None:
        self.down = _Unit(ins, outs, 2, rngs)
        self.units = nnx.List([_Unit(outs, outs, 1, rngs) for _ in range(2 * blocks)])

    def __call__(self, x: jax.Array) -> jax.Array:
        x, units = nnx.relu(self.down(x)), list(self.units)
        for first, second in zip(units[::2], units[1::2], strict=True):
            x = nnx.relu(x + second(nnx.relu(first(x))))
        return x


class SmallBackbone(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.channels = tuple(width for width, _ in _STAGES)
        self.stem = _Unit(2, _STEM, 2, rngs)
        inputs = (_STEM, *self.channels[:-1])
        self.layers = nnx.List([_Stage(n, *stage, rngs) for n, stage in zip(inputs, _STAGES, strict=True)])

    def stages(self, levels: jax.Array) -> list[jax.Array]:
        """Maps at strides 4 to 32, of normalised levels [n, side, side]."""
        count, cells = len(levels), levels.shape[1] // _CELL
        local = levels.reshape(count, cells, _CELL, cells, _CELL).mean((2, 4))
        # The sky may take 50 K of the range, while a part stands 1 K from the wall behind it.
        detail = jnp.arcsinh((levels - jax.image.resize(local, levels.shape, "linear")) / _KNEE) / 2
        x, maps = nnx.relu(self.stem(jnp.stack([levels, detail], -1))), []
        for layer in self.layers:
            maps.append(x := layer(x))
        return maps
