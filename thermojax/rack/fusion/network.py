"""A CNN on the crops and an LSTM on the power, joined by dense layers. Unlike the paper's, it sees kelvin."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from thermojax import learning
from thermojax.rack.fusion.inputs import Inputs
from thermojax.rack.layout import REGIONS
from thermojax.rack.observations import CROP, SAMPLES
from thermojax.rack.states import FAULTS, STATES

_FILTERS, _PICTURE, _MEMORY, _JOINT = (24, 48, 64), 128, 64, 192
_FOLD, _PER_READING = 5, 4  # the readings that one step of the LSTM takes, and the features of each


class Network(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        widths = (2 * len(REGIONS), *_FILTERS)
        self.convolutions: Any = nnx.List([learning.Conv(*pair, rngs=rngs) for pair in pairwise(widths)])
        cells = CROP[0] * CROP[1] // 4 ** len(_FILTERS)
        self.picture = nnx.Linear(cells * _FILTERS[-1], _PICTURE, rngs=rngs)
        self.reading = nnx.Linear(_FOLD * _PER_READING, 4 * _MEMORY, rngs=rngs)
        self.recurrent = nnx.Linear(_MEMORY, 4 * _MEMORY, use_bias=False, rngs=rngs)
        self.joint = nnx.Linear(_PICTURE + _MEMORY + 3, _JOINT, rngs=rngs)
        self.hidden = nnx.Linear(_JOINT, _JOINT, rngs=rngs)
        self.last = nnx.Linear(_JOINT, len(STATES) + len(FAULTS) - 1, rngs=rngs)

    def __call__(self, inputs: Inputs) -> tuple[jax.Array, jax.Array]:
        """The logits of the states, and of the three faults given that there is one."""
        picture, power, rated = inputs.present.T[..., None]
        seen, read = self._see(inputs.rises) * picture, self._read(inputs.shares, rated) * power
        joined = jnp.concatenate([seen, read, picture, power, rated & power], axis=1, dtype=jnp.float32)
        logits = self.last(nnx.gelu(self.hidden(nnx.gelu(self.joint(joined)))))
        return logits[:, : len(STATES)], logits[:, len(STATES) :]

    def _see(self, rises: jax.Array) -> jax.Array:
        rises = rises.astype(jnp.float32)
        # A fault multiplies a rise, which logarithms turn into a sum.
        x = jnp.concatenate([rises / 15 - 0.7, 1.5 * jnp.log((rises.clip(0) + 2) / 12)], axis=-1)
        for convolution in self.convolutions:
            x = nnx.relu(learning.max_pool(convolution(x)))
        return nnx.gelu(self.picture(x.reshape(len(x), -1)))

    def _read(self, shares: jax.Array, rated: jax.Array) -> jax.Array:
        steps = _power_features(shares, rated).reshape(len(shares), SAMPLES // _FOLD, -1)
        return learning.lstm(self.reading(steps), self.recurrent.kernel[...])


def _power_features(shares: jax.Array, rated: jax.Array) -> jax.Array:
    """[example, reading, feature]. A gap holds the reading before it, or else the first, and is marked."""
    known = ~jnp.isnan(shares)
    latest = jax.lax.cummax(jnp.where(known, jnp.arange(SAMPLES), known.argmax(1, keepdims=True)), axis=1)
    level = jnp.log(jnp.take_along_axis(jnp.nan_to_num(shares), latest, axis=1).clip(0.05))
    change = jnp.diff(level, axis=1, prepend=level[:, :1])
    relative = level - level.mean(1, keepdims=True)
    features = [rated * 3 * (level + 0.15), 4 * relative, jnp.arcsinh(30 * abs(change)), ~known]
    return jnp.stack(features, axis=-1, dtype=jnp.float32)
