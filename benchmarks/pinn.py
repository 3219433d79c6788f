"""MS-PINN with default settings: on the dam, on new walls, on random stacks and under weather.

jinns is timed until it reaches 1e-5. The frozen features are shown at their cheapest setting whose median
error is within 1e-6, or else at their largest.
"""

from functools import partial
from pathlib import Path

import jax
import numpy as np

import thermojax as tj
from benchmarks import dam, stacks
from benchmarks.measure import Row, in_fresh_process, timed
from benchmarks.peers import folded, frozen_features
from thermojax import MSPINN, cases, solve
from thermojax.errors import ComputationError

WEATHER_CASE = Path(__file__).parents[1] / "examples" / "dam_weather.toml"
TARGET, JINNS_TARGET = 1e-6, 1e-5
JINNS_BUDGET = 120  # s


def _trial(call, truth) -> dict[str, float]:
    values, seconds = timed(call)
    return {"time_s": seconds} | dam.score(values, truth)


def _pinn(slab, depths, times, seed=0):
    return solve(slab, MSPINN(seed=seed)).temperature(depths, times)


def _against_exact(slab):
    """A trial on 41 depths a layer, and the exact answer there. A solve that raises has infinite error."""
    grid = stacks.grid(slab)
    truth = np.asarray(solve(slab, tj.Exact()).temperature(*grid))

    def call():
        try:
            return _pinn(slab, *grid)
        except ComputationError:
            return np.full_like(truth, np.inf)

    return _trial(call, truth), truth


def _summary(trials) -> dict[str, float]:
    seconds, errors = ([trial[name] for trial in trials] for name in ("time_s", "relative_l2"))
    return {
        "median_s": float(np.median(seconds)),
        "worst_s": max(seconds),
        "median_relative_l2": float(np.median(errors)),
        "worst_relative_l2": float(np.max(errors)),
    }


def cold_dam(seed: int) -> dict[str, float]:
    return _trial(partial(_pinn, dam.slab(), dam.DEPTHS, dam.TIMES, seed), dam.TEMPERATURES)


def _cold_jinns(seed: int) -> dict[str, float]:
    seconds, error = in_fresh_process(
        "benchmarks.peers.jinns_pinn", "trace", seed, JINNS_BUDGET, JINNS_TARGET
    )[-1]
    return {"time_s": seconds, "relative_l2": error}


def new_walls(count: int) -> dict[str, dict[str, float]]:
    """The figures of each tool on walls of other cover, void and h, after one solve of the dam."""
    walls = np.random.default_rng(0).uniform([0.03, 0.02, 5], [0.1, 0.1, 25], (count, 3)).tolist()
    _against_exact(dam.slab())
    ours, truths = zip(*(_against_exact(dam.slab(*wall)) for wall in walls), strict=True)
    for setting in frozen_features.SETTINGS:
        calls = [partial(frozen_features.temperatures, folded.Wall(*wall), setting) for wall in walls]
        theirs = _summary(list(map(_trial, calls, truths)))
        if theirs["median_relative_l2"] <= TARGET:
            break
    return {"thermojax": _summary(ours), f"{setting.features} frozen features a layer": theirs}


def random_stacks(count: int) -> dict[str, float]:
    """Times include whatever compilation a stack brings."""
    trials = []
    for index in range(count):
        if index % 10 == 0:
            jax.clear_caches()  # compiled programs would otherwise pile up in memory
        trials.append(_against_exact(stacks.random_stack(1000 + index))[0])
    return _summary(trials) | {"failed": sum(not np.isfinite(trial["relative_l2"]) for trial in trials)}


def weather() -> dict[str, float]:
    slab = cases.read_case(WEATHER_CASE).slab
    depths, times = stacks.grid(slab)[0], np.arange(0, slab.duration + 1, 600.0)
    # Ours goes first, so that it inherits no compilation from the reference.
    values, seconds = timed(partial(_pinn, slab, depths, times))
    truth = solve(slab, tj.FiniteVolume(), times=times, depths=depths).temperature()
    return {"time_s": seconds} | dam.score(values, np.asarray(truth))


def run(quick: bool) -> list[Row]:
    seeds, walls, count = (1, 1, 2) if quick else (5, 7, 50)
    rows = []
    for seed in range(seeds):
        task = f"dam, cold, seed {seed}"
        rows.append(Row(task, "thermojax", in_fresh_process(__name__, "cold_dam", seed)))
        if not quick:
            rows.append(Row(task, "jinns, to 1e-5", _cold_jinns(seed)))
    tools = in_fresh_process(__name__, "new_walls", walls)
    rows += [Row("new three-layer walls, warm", tool, figures) for tool, figures in tools.items()]
    rows.append(
        Row(f"{count} random stacks", "thermojax", in_fresh_process(__name__, "random_stacks", count))
    )
    if not quick:
        rows.append(Row("three days of weather, cold", "thermojax", in_fresh_process(__name__, "weather")))
    return rows
