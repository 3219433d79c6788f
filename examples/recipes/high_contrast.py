"""A steel skin on foam on concrete: the conductivity drops 1,400-fold at the first interface."""

import thermojax as tj

steel, foam = tj.MATERIALS["steel"], tj.MATERIALS["polystyrene"]
slab = tj.Slab(
    layers=[tj.Layer(0.002, steel), tj.Layer(0.04, foam), tj.Layer(0.3, tj.CONCRETE)],
    front=tj.Robin(h=15, ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400)),
    back=tj.Dirichlet(20),
    initial_temperature=20,
    duration=43200,
)
solution = tj.solve(slab, tj.MSPINN())
print("Either side of the foam at noon, °C:", solution.temperature([0.002, 0.042], 21600))
print("Worst error, K:", solution.statistics["max_error"])
