"""PINNacle's Heat2d-LT: a nonlinear source that drives a plate for a long time."""

from jax.numpy import pi, sin

from thermojax import pinn


def source(u, x, y, t):
    return 5 * sin(u**2) * (1 + 2 * sin(pi * t / 4)) * sin(4 * pi * x) * sin(2 * pi * y)


equation = pinn.HeatEquation(
    pinn.Rectangle((0, 0), (1, 1)),
    conductivity=0.001,
    source=source,
    dirichlet={"outside": 0},
    initial=lambda x, y: sin(4 * pi * x) * sin(3 * pi * y),
    duration=100,
)

if __name__ == "__main__":
    field = pinn.Subnetworks(tolerance=2e-2).solve(equation)
    print(
        f"u = {field([0.125, 0.25, 100]):.5f}, to about {field.error:.0e}, from {field.parameters:,} weights"
    )
