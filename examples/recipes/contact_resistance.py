"""A render that has come loose: across the contact, the temperature drops by resistance times flux."""

import thermojax as tj

slab = tj.Slab(
    layers=[tj.Layer(0.02, tj.MATERIALS["mortar"]), tj.Contact(resistance=0.1), tj.Layer(0.3, tj.CONCRETE)],
    front=tj.Robin(h=10, ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400)),
    back=tj.Dirichlet(20),
    initial_temperature=20,
    duration=43200,
)
solution = tj.solve(slab, tj.MSPINN())
ahead, behind = solution.temperature([0.02, 0.02 + 1e-8], 21600)
print("Drop across the contact at noon, K:", ahead - behind)
print("Worst error, K:", solution.statistics["max_error"])
