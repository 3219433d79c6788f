"""The dam paper's claims for three subnetworks over one: 41.6% less interface error, 2.3x faster training.

Both get the same points, steps, optimiser and weighting, and as many weights. The measurements are
simulated: the surface every 15 minutes, with 0.1 K of noise. Figures are medians over the seeds.

The paper defines neither claim. Here the interface error is the RMS error in temperature at both sides of
the void. Training is timed, without compilation, to the paper's accuracy (infinite if never reached)
and to the best error that the single network reaches.
"""

from functools import partial

import numpy as np

import thermojax as tj
from benchmarks import dam
from benchmarks.measure import Row
from thermojax import pinn
from thermojax.pinn.paper import TOLERANCE

STEPS, SEEDS, NOISE = 3000, 3, 0.1
INTERFACES = np.cumsum(dam.THICKNESS)[:-1]
BASELINES = {
    "one network": pinn.paper_baseline,
    "one network, flux term": partial(pinn.paper_baseline, interfaces=True),
}


def _runs(recipe, measured: bool, steps: int, seeds: int) -> list[pinn.Run]:
    def train(seed):
        surface = dam.TEMPERATURES[:, 0] + np.random.default_rng(seed).normal(0, NOISE, len(dam.TIMES))
        data = pinn.Measurements(0.0, dam.TIMES, surface) if measured else None
        return recipe(data, steps, seed=seed, tolerance=1e-9).train(dam.slab())

    return [train(seed) for seed in range(seeds)]


def _pace(run: pinn.Run) -> float:
    """Seconds a step in the median round, which leaves compilation out."""
    return float(np.median(np.diff(run.history["seconds"]) / np.diff(run.history["step"])))


def _seconds_to(run: pinn.Run, error: float) -> float:
    return run.history["step"][run.history["relative_error"] <= error].astype(float).min(
        initial=np.inf
    ) * _pace(run)


def _figures(runs: list[pinn.Run], truth: np.ndarray) -> dict[str, float]:
    errors = [run.field.temperature(INTERFACES, dam.TIMES) - truth for run in runs]
    return {
        "weights": runs[0].parameters,
        "interface_error_k": float(np.median(np.sqrt(np.mean(np.square(errors), axis=(1, 2))))),
        "relative_l2": float(np.median([run.relative_error for run in runs])),
        "steps_per_s": 1 / float(np.median(list(map(_pace, runs)))),
        "to_94.7%_s": float(np.median([_seconds_to(run, TOLERANCE) for run in runs])),
    }


def _speed_up(subnetworks: pinn.Run, single: pinn.Run) -> float:
    best = single.history["relative_error"].min()
    return _seconds_to(single, best) / _seconds_to(subnetworks, best)


def run(quick: bool) -> list[Row]:
    steps, seeds = (200, 1) if quick else (STEPS, SEEDS)
    truth, rows = np.asarray(tj.solve(dam.slab()).temperature(INTERFACES, dam.TIMES)), []
    for measured in (True,) if quick else (False, True):
        task = f"dam, {steps} steps, {'with' if measured else 'no'} measurements"
        ours = _runs(pinn.paper_recipe, measured, steps, seeds)
        three = _figures(ours, truth)
        rows.append(Row(task, "three subnetworks", three))
        for name, baseline in list(BASELINES.items())[: 0 if quick else None if measured else 1]:
            theirs = _runs(baseline, measured, steps, seeds)
            one = _figures(theirs, truth)
            gains = {
                "interface_error_cut_%": 100 * (1 - three["interface_error_k"] / one["interface_error_k"]),
                "speed_up_to_its_best": float(np.median(list(map(_speed_up, ours, theirs)))),
            }
            rows.append(Row(task, name, one | gains))
    return rows
