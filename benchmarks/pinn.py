"""MS-PINN with default settings, on the dam beside jinns and on new walls beside frozen features.

jinns is timed until it reaches 1e-5. The frozen features are shown at their cheapest setting whose median
error is within 1e-6, or else at their largest.
"""

from functools import partial

import numpy as np

import thermojax as tj
from benchmarks import dam, stacks
from benchmarks.measure import Row, cold_and_warm, has_peer, in_fresh_process, timed
from benchmarks.peers import folded, frozen_features
from thermojax import MSPINN, solve
from thermojax.errors import ComputationError

TARGET, JINNS_TARGET = 1e-6, 1e-5
JINNS_BUDGET = 120  # s
SEEDS, WALLS = 5, 7


def _trial(call, truth) -> dict[str, float]:
    values, seconds = timed(call)
    return {"time_s": seconds} | dam.score(values, truth)


def temperatures(slab, depths, times, seed=0):
    return solve(slab, MSPINN(seed=seed)).temperature(depths, times)


def against_exact(slab):
    """A trial on 41 depths a layer, and the exact answer there. A solve that raises has infinite error."""
    grid = stacks.grid(slab)
    truth = np.asarray(solve(slab, tj.Exact()).temperature(*grid))

    def call():
        try:
            return temperatures(slab, *grid)
        except ComputationError:
            return np.full_like(truth, np.inf)

    return _trial(call, truth), truth


def summary(trials) -> dict[str, float]:
    seconds, errors = ([trial[name] for trial in trials] for name in ("time_s", "relative_l2"))
    return {
        "median_s": float(np.median(seconds)),
        "worst_s": max(seconds),
        "median_relative_l2": float(np.median(errors)),
        "worst_relative_l2": float(np.max(errors)),
    }


def cold_dam(seed: int) -> dict[str, float]:
    values, figures = cold_and_warm(partial(temperatures, dam.slab(), dam.DEPTHS, dam.TIMES, seed), 1)
    return figures | dam.score(values)


def _cold_jinns(seed: int) -> dict[str, float]:
    seconds, error = in_fresh_process(
        "benchmarks.peers.jinns_pinn", "trace", seed, JINNS_BUDGET, JINNS_TARGET
    )[-1]
    return {"cold_s": seconds, "relative_l2": error}


def over_seeds(runs: list[dict[str, float]]) -> dict[str, float]:
    """Medians, and the worst time and error."""
    columns = {name: [run[name] for run in runs] for name in runs[0]}
    worst = {"worst_s": max(columns["cold_s"]), "worst_relative_l2": max(columns["relative_l2"])}
    return {name: float(np.median(values)) for name, values in columns.items()} | worst


def new_walls(count: int) -> dict[str, dict[str, float]]:
    """The figures of each tool on walls of other cover, void and h, after one solve of the dam."""
    walls = np.random.default_rng(0).uniform([0.03, 0.02, 5], [0.1, 0.1, 25], (count, 3)).tolist()
    against_exact(dam.slab())
    ours, truths = zip(*(against_exact(dam.slab(*wall)) for wall in walls), strict=True)
    for setting in frozen_features.SETTINGS:
        calls = [partial(frozen_features.temperatures, folded.Wall(*wall), setting) for wall in walls]
        theirs = summary(list(map(_trial, calls, truths)))
        if theirs["median_relative_l2"] <= TARGET:
            break
    return {"thermojax": summary(ours), f"{setting.features} frozen features a layer": theirs}


def run(quick: bool) -> list[Row]:
    if quick:
        return [Row("the dam", "thermojax", cold_dam(0))]
    tools = {"thermojax": partial(in_fresh_process, __name__, "cold_dam")}
    if has_peer("jinns"):
        tools["jinns, natural gradient"] = _cold_jinns
    rows = []
    for tool, call in tools.items():
        runs = [*map(call, range(SEEDS))]
        rows += [Row(f"the dam, seed {seed}", tool, figures) for seed, figures in enumerate(runs)]
        rows.append(Row("the dam", tool, over_seeds(runs)))
    walls = in_fresh_process(__name__, "new_walls", WALLS)
    return rows + [Row("new three-layer walls, warm", tool, figures) for tool, figures in walls.items()]
