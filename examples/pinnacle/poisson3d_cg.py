"""PINNacle's Poisson3d-CG: an insulated cube of two materials, with four round cavities."""

from jax.numpy import exp, pi, sin, where

from thermojax import pinn


def source(u, x, y, z):
    a, b, c, squared = sin(pi * x), sin(10 * pi * y), sin(5 * pi * z), x**2 + y**2 + z**2
    heating = 20 * exp(a + b + c) * (squared - 1) / (squared + 1) + 100 * a * b * c
    return heating - where(z < 0.5, 8, 10) ** 2 * u


balls = [((0.4, 0.3, 0.6), 0.2), ((0.6, 0.7, 0.6), 0.2), ((0.2, 0.8, 0.7), 0.1), ((0.6, 0.2, 0.3), 0.1)]
cube = pinn.Rectangle((0, 0, 0), (1, 1, 1)) - [pinn.Ball(*ball) for ball in balls]
equation = pinn.HeatEquation(cube, source=source)

if __name__ == "__main__":
    field = pinn.Subnetworks(tolerance=1e-2).solve(equation)
    print(f"u = {field([0.5, 0.5, 0.2]):.5f}, to about {field.error:.0e}, from {field.parameters:,} weights")
