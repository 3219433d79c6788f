"""An inverse PINN finds a face's h from a simulated thermocouple 2 cm inside the wall."""

import numpy as np

import thermojax as tj


def wall(values):
    front = tj.Robin(h=values["h"], ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400))
    return tj.Slab(
        [tj.Layer(0.3, tj.CONCRETE)], front, tj.Dirichlet(20), initial_temperature=20, duration=86400
    )


times = np.arange(600, 86401, 600.0)
noise = np.random.default_rng(0).normal(0, 0.1, len(times))
measured = tj.solve(wall({"h": 17.0})).temperature(0.02, times) + noise

inversion = tj.pinn.invert(wall, {"h": 5.0}, tj.pinn.Measurements(0.02, times, measured))
print("h, W/m²K (17 is true):", inversion.values["h"])
