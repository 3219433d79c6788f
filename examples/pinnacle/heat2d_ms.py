"""PINNacle's Heat2d-MS: fine stripes in a plate that conducts 250,000 times better along them."""

from jax.numpy import pi, sin

from thermojax import pinn

equation = pinn.HeatEquation(
    pinn.Rectangle((0, 0), (1, 1)),
    conductivity=(1 / (500 * pi) ** 2, 1 / pi**2),
    dirichlet={"outside": 0},
    initial=lambda x, y: sin(20 * pi * x) * sin(pi * y),
    duration=5,
)

if __name__ == "__main__":
    field = pinn.Subnetworks(tolerance=1e-5).solve(equation)
    print(f"u = {field([0.025, 0.5, 1]):.5f}, to about {field.error:.0e}, from {field.parameters:,} weights")
