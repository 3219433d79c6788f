"""Every weight of an MLP trained on the dam: the time to jinns' error, and how a step's cost grows.

Each run is cold, in a process of its own, with the default optimiser and time windows. The target is the
error that jinns has after 20 s in `variants`.
"""

from functools import partial

import numpy as np

from benchmarks import dam
from benchmarks.measure import Row, first_call, in_fresh_process, memory

TARGET, SEEDS, STEPS = 3e-6, 3, 4
WIDTHS = 40, 72, 128  # of three hidden layers: about 10,000, 32,000 and 100,000 weights in all


def to_target(seed: int, target: float) -> dict[str, float]:
    import thermojax as tj

    slab, solver = dam.slab(), tj.MSPINN(target, seed, network=tj.pinn.MLP)
    run, figures = first_call(lambda: solver.train(slab))
    score = dam.score(run.field.temperature(dam.DEPTHS, dam.TIMES))
    return figures | score | {"weights": run.parameters, "steps": run.steps}


def step_cost(width: int) -> dict[str, float]:
    import thermojax as tj

    network = partial(tj.pinn.MLP, width=width, depth=3)
    run = tj.MSPINN(network=network, optimiser=tj.pinn.GaussNewton(STEPS), windows=1).train(dam.slab())
    return {"weights": run.parameters, "step_s": np.median(np.diff(run.history["seconds"]))} | memory()


def run(quick: bool) -> list[Row]:
    if quick:
        return [Row("the dam, cold", "seed 0", to_target(0, 1e-2))]
    cold = [in_fresh_process(__name__, "to_target", seed, TARGET) for seed in range(SEEDS)]
    return [
        *(Row("the dam, cold", f"seed {seed}", figures) for seed, figures in enumerate(cold)),
        *(Row("a step", f"width {w}", in_fresh_process(__name__, "step_cost", w)) for w in WIDTHS),
    ]
