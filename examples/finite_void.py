"""The surface contrast above a disc-shaped void, from its axis to beyond its rim."""

import numpy as np

import thermojax as tj
from thermojax import cases, pinn

slab = cases.read_case().slab
solution = pinn.solve_finite_void(slab, radius=0.2, sound_solver=tj.Exact())

times = np.linspace(0, slab.duration, 49)
for r in (0, 0.1, 0.2, 0.3):
    contrast = solution.contrast(r, times)
    print(f"{100 * r:2.0f} cm out: {contrast.max():.2f} K after {times[contrast.argmax()] / 3600:.1f} h")
