"""PINNacle's Poisson2d-MS: 25 blocks whose conductivities differ hundreds of times, here drawn at random."""

import jax.numpy as jnp
import numpy as np

from thermojax import pinn


def blocks(a, f0, f1):
    """From three arrays [column, row]."""

    def of(table, x, y):
        return jnp.asarray(table)[jnp.int32((x + 10) // 4), jnp.int32((y + 10) // 4)]

    def source(u, x, y):
        return of(f0, x, y) + of(f1, x, y) * abs(jnp.cos(jnp.pi * x / 4) * jnp.cos(jnp.pi * y / 4))

    corners = range(-10, 10, 4)
    plate = pinn.Union([pinn.Rectangle((x, y), (x + 4, y + 4)) for x in corners for y in corners])
    inflow = {"outside": lambda u, x, y: -of(a, 0.99 * x, 0.99 * y) * u}
    return pinn.HeatEquation(plate, lambda x, y: of(a, x, y), source, inflow=inflow)


if __name__ == "__main__":
    exponent, f0, f1 = np.random.default_rng(0).uniform(-1, 1, (3, 5, 5))
    field = pinn.Subnetworks(tolerance=1e-2).solve(blocks(3 * 30**exponent, f0, f1))
    print(f"u = {field([0, 0]):.5f}, to about {field.error:.0e}, from {field.parameters:,} weights")
