"""The largest jobs in one short run, to set one device beside another. It needs no peer."""

from functools import partial

import jax
import numpy as np

from benchmarks import dam, exact, field_cnn_speed, pinn, volume
from benchmarks.measure import Row, best_of, timed


def _volume(side: int) -> dict[str, float]:
    call = partial(volume.square_void, side, cells=32)
    surface, cold = timed(call)
    return {"cold_s": cold, "warm_s": best_of(call, 1), "hottest_c": float(np.max(surface))}


def _wall() -> dict[str, float]:
    import thermojax as tj

    slab = dam.slab()

    def call() -> jax.Array:
        return tj.solve(slab, tj.FiniteVolume(), times=dam.TIMES, depths=dam.DEPTHS).temperature()

    values, cold = timed(call)
    return {"cold_s": cold, "warm_s": best_of(call, 20)} | dam.score(values)


def run(quick: bool) -> list[Row]:
    count, sides, network = (2000, [25], (32, 4)) if quick else (100_000, [128, 400], (256, 32))
    jobs = {f"{count:,} curves, {route}": partial(exact.curves, route, count) for route in exact.ROUTES}
    jobs |= {f"a void in {side}x{side}x32 cells": partial(_volume, side) for side in sides}
    jobs |= {"one wall by finite volumes": _wall}
    jobs |= {f"MS-PINN, {turn}": partial(pinn.cold_dam, seed) for seed, turn in enumerate(("cold", "warm"))}
    for task, name in (("step", "training step"), ("mc", "MC dropout")):
        jobs[f"field CNN, {name}"] = partial(field_cnn_speed.measure, task, "thermojax", *network)
    return [Row(task, "thermojax", job()) for task, job in jobs.items()]
