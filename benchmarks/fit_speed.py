"""One fit of a void's depth, beside SciPy's least squares on Chebyshev collocation.

The readings are half a day of the dam's surface, simulated with noise. Only thermojax also searches for other
minima, and gives an interval.
"""

import numpy as np
from scipy.optimize import least_squares

from benchmarks import dam
from benchmarks.measure import Row, best_of, cold_and_warm
from benchmarks.peers import chebyshev
from thermojax import cases
from thermojax.conduction.fitting import Measured

DEPTH, VOID, FIRST_GUESS = 0.05, 0.05, 0.3  # m
NOISE = 0.1  # K
ORDER = 11  # the lowest within 1e-5 K, as `exact` finds


def run(quick: bool) -> list[Row]:
    readings = dam.TEMPERATURES[:, 0] + np.random.default_rng(0).normal(0, NOISE, len(dam.TIMES))
    slab, measured = dam.slab(FIRST_GUESS), Measured(dam.TIMES, readings)

    def ours() -> float:
        return cases.fit_slab(slab, measured, "depth", known_constants=True).unknowns["depth"].value

    def peer() -> float:
        def misfit(values: np.ndarray) -> np.ndarray:
            return chebyshev.surface(values[0], VOID, dam.H, ORDER) - readings

        return least_squares(misfit, [FIRST_GUESS], bounds=(0.001, 0.9)).x[0]

    def error(depth: float) -> dict[str, float]:
        return {"error_pct": 100 * abs(depth / DEPTH - 1)}

    depth, figures = cold_and_warm(ours, 10)
    task = f"a depth from {len(readings)} readings"
    return [
        Row(task, "thermojax", figures | error(depth)),
        Row(task, "SciPy on Chebyshev modes", error(peer()) | {"warm_s": best_of(peer, 10)}),
    ]
