"""MS-PINN with default settings on random stacks, and under three days of weather."""

from functools import partial

import jax
import numpy as np

import thermojax as tj
from benchmarks import dam, pinn, stacks
from benchmarks.measure import ROOT, Row, first_call
from thermojax import cases


def random_stacks(seeds: range) -> dict[str, float]:
    """Times include whatever compilation a stack brings."""
    trials = []
    for index, seed in enumerate(seeds):
        if index % 10 == 0:
            jax.clear_caches()  # compiled programs would otherwise pile up in memory
        trials.append(pinn.against_exact(stacks.random_stack(seed))[0])
    return pinn.summary(trials) | {"failed": sum(not np.isfinite(trial["relative_l2"]) for trial in trials)}


def weather() -> dict[str, float]:
    slab = cases.read_case(ROOT / "examples" / "dam_weather.toml").slab
    depths, times = stacks.grid(slab)[0], np.arange(0, slab.duration + 1, 600.0)
    # Ours goes first, so that it inherits no compilation from the reference.
    values, figures = first_call(partial(pinn.temperatures, slab, depths, times))
    truth = tj.solve(slab, tj.FiniteVolume(), times=times, depths=depths).temperature()
    return figures | dam.score(values, np.asarray(truth))


def run(quick: bool) -> list[Row]:
    if quick:
        return [Row("a random stack", "thermojax", random_stacks(range(1000, 1001)))]
    return [
        Row("three days of weather", "thermojax", weather()),
        Row("50 random stacks", "thermojax", random_stacks(range(1000, 1050))),
    ]
