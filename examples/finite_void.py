"""The peak surface contrast above a disc-shaped void, for three radii."""

import numpy as np

from thermojax import cases, pinn

slab = cases.read_case().slab
times = np.linspace(0, slab.duration, 49)
for radius in (0.05, 0.15, 0.4):
    contrast = pinn.solve_finite_void(slab, radius).contrast(0, times)
    print(
        f"radius {100 * radius:.0f} cm: {contrast.max():.2f} K after {times[contrast.argmax()] / 3600:.1f} h"
    )
