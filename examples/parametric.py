"""Train once for every void depth and thickness, and see how the surface responds to each."""

import jax
import numpy as np

from thermojax import cases, pinn

family = pinn.train_parametric(cases.read_case().slab)
print(f"Trained in {family.seconds:.0f} s, to {family.surface_error:.1g} K at the surface")


def surface(depth):
    return family.temperature(0, 21600, depth=depth, thickness=0.05)


depths = np.array([0.02, 0.05, 0.1, 0.2, 0.3])
for depth, value, slope in zip(depths, surface(depths), jax.vmap(jax.grad(surface))(depths), strict=True):
    print(f"{100 * depth:4.0f} cm: {value:.2f} °C after 6 h, {slope / 100:+.3f} K for each cm deeper")
