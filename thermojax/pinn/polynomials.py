"""A separable network, for smooth fields of any number of inputs."""

import math
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

INSIDE = 0.999  # keeps the derivatives of arccos finite on a box's sides


class Polynomials(nnx.Module):
    """One hidden layer whose units are products of Chebyshev polynomials, one for each input.

    It keeps the products whose orders lie in the ellipsoid with half-axes `degrees`. Its output weights
    hardly cancel, so it can be evaluated in float32.
    """

    def __init__(self, rngs: nnx.Rngs, degrees: tuple[int, ...]) -> None:
        orders = np.array(list(product(*(range(degree + 1) for degree in degrees))))
        self.orders = tuple(map(tuple, orders[((orders / degrees) ** 2).sum(1) <= 1 + 1e-9].T.tolist()))
        width, zeros = len(self.orders[0]), nnx.initializers.zeros
        self.output = nnx.Linear(width, 1, use_bias=False, kernel_init=zeros, precision="highest", rngs=rngs)

    def __call__(self, point: jax.Array) -> jax.Array:
        angles = jnp.arccos(INSIDE * point)
        factors = [
            jnp.cos(np.arange(max(orders) + 1) * angles[axis])[np.array(orders)]
            for axis, orders in enumerate(self.orders)
        ]
        return self.output(math.prod(factors[1:], start=factors[0]))
