"""A wall between cold wind and warm still air, cooling towards its steady state.

At either face, h (ambient - T) is the flux into the wall: there is no sign to choose.
"""

import thermojax as tj

slab = tj.Slab(
    layers=[tj.Layer(0.1, tj.CONCRETE)],
    front=tj.Robin(h=25, ambient=-5),
    back=tj.Robin(h=8, ambient=20),
    initial_temperature=20,
    duration=86400,
)
solution = tj.solve(slab, tj.MSPINN())
print("Flux from front to back after a day, W/m²:", solution.flux(0.05, 86400))
print("Worst error, K:", solution.statistics["max_error"])
