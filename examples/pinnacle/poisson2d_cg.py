"""PINNacle's Poisson2d-CG: a Poisson-Boltzmann equation on a square with four unequal holes."""

from jax.numpy import pi, sin

from thermojax import pinn


def source(u, x, y):
    return 10 * (17 + x**2 + y**2) * sin(pi * x) * sin(4 * pi * y) - 64 * u


holes = [((0.5, 0.5), 0.2), ((0.4, -0.4), 0.4), ((-0.2, -0.7), 0.1), ((-0.6, 0.5), 0.3)]
plate = pinn.Rectangle((-1, -1), (1, 1)) - [pinn.Disc(*hole) for hole in holes]
equation = pinn.HeatEquation(plate, source=source, dirichlet={"outside": 0.2, "holes": 1})

if __name__ == "__main__":
    field = pinn.Subnetworks(tolerance=1e-5).solve(equation)
    print(f"u = {field([0, 0]):.5f}, to about {field.error:.0e}, from {field.parameters:,} weights")
