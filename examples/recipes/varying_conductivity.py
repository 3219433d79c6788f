"""A plate held hot on one side, whose conductivity doubles between 20 and 220 °C."""

import thermojax as tj

material = tj.Material(tj.LinearConductivity(value=1.0, slope=0.005, reference=20), 2000, 900)
slab = tj.Slab(
    layers=[tj.Layer(0.05, material)],
    front=tj.Dirichlet(tj.Sampled([0, 1800, 10800], [20, 220, 220])),
    back=tj.Dirichlet(20),
    initial_temperature=20,
    duration=10800,
)
solution = tj.solve(slab, tj.MSPINN())
print("In the middle after three hours, °C:", solution.temperature(0.025, 10800))
print("Worst error, K:", solution.statistics["max_error"])
