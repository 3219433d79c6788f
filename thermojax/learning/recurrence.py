"""A recurrent layer."""

import jax
import jax.numpy as jnp
from flax import nnx

_Memory = tuple[jax.Array, jax.Array]  # an LSTM's output and cell


def lstm(drives: jax.Array, kernel: jax.Array) -> jax.Array:
    """The last output [n, units], from the inputs' part of the gates [n, step, 4 units] and their recurrence.

    The gates are input, forget, output and cell. The forget gate's 1 makes an untrained layer remember.
    """

    def step(state: _Memory, drive: jax.Array) -> tuple[_Memory, None]:
        output, cell = state
        i, f, o, g = jnp.split(drive + output @ kernel, 4, axis=-1)
        cell = nnx.sigmoid(f + 1) * cell + nnx.sigmoid(i) * jnp.tanh(g)
        return (nnx.sigmoid(o) * jnp.tanh(cell), cell), None

    rest = jnp.zeros((len(drives), len(kernel)), kernel.dtype)
    return jax.lax.scan(step, (rest, rest), drives.swapaxes(0, 1))[0][0]
