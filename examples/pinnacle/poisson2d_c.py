"""PINNacle's Poisson2d-C: Laplace's equation on a square with four holes."""

from thermojax import pinn

holes = [pinn.Disc((x, y), 0.1) for x in (-0.3, 0.3) for y in (-0.3, 0.3)]
plate = pinn.Rectangle((-0.5, -0.5), (0.5, 0.5)) - holes
equation = pinn.HeatEquation(plate, dirichlet={"outside": 1, "holes": 0})

if __name__ == "__main__":
    field = pinn.Subnetworks(tolerance=1e-5).solve(equation)
    print(f"u = {field([0, 0]):.5f}, to about {field.error:.0e}, from {field.parameters:,} weights")
