"""A gravity dam on rock through a year of sinusoidal air and water, by the multi-subnet PINN."""

import numpy as np

import thermojax as tj

YEAR = 365 * 86400
concrete = tj.Material(conductivity=2.5, density=2400, specific_heat=900)
rock = tj.Material(conductivity=3.0, density=2700, specific_heat=850)
air, water = tj.Robin(20, tj.Sinusoid(10, 12, YEAR)), tj.Robin(500, tj.Sinusoid(8, 4, YEAR, phase=-0.6))
dam = tj.Body(
    [
        tj.Region("dam", [[0, 0], [75, 0], [8, 88], [8, 100], [0, 100]], concrete),
        tj.Region("rock", [[-60, -50], [135, -50], [135, 0], [-60, 0]], rock),
    ],
    [
        tj.Boundary([[135, 0], [75, 0], [8, 88], [8, 100], [0, 100], [0, 90]], air, name="air"),
        tj.Boundary([[0, 90], [0, 0], [-60, 0]], water, name="water"),
    ],
    initial_temperature=10,
    duration=YEAR,
)
points, times = [[0.5, 88], [4, 96], [1, 40], [40.5, 44], [2, 1], [73, 0.5]], np.linspace(0, YEAR, 13)

if __name__ == "__main__":
    solution = tj.solve(dam, tj.MSPINN(), points=points, times=times)
    print(solution.temperature().round(2), solution.statistics)
