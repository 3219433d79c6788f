"""PINNacle's Heat2d-CG: a plate that is heated through seventeen holes."""

from thermojax import pinn

large = [(x, y) for x in (-4, 4) for y in (-9, -3, 3, 9)] + [(0, y) for y in (-6, 0, 6)]
small = [(x, y) for x in (-3.2, 3.2) for y in (-6, 0, 6)]
holes = [pinn.Disc(at, 1, "large") for at in large] + [pinn.Disc(at, 0.4, "small") for at in small]
equation = pinn.HeatEquation(
    pinn.Rectangle((-8, -12), (8, 12)) - holes,
    inflow={"large": lambda u, *_: 5 - u, "small": lambda u, *_: 1 - u, "outside": lambda u, *_: 0.1 - u},
    duration=3,
)

if __name__ == "__main__":
    field = pinn.Subnetworks(tolerance=1e-3).solve(equation)
    print(f"u = {field([2, 2, 3]):.5f}, to about {field.error:.0e}, from {field.parameters:,} weights")
