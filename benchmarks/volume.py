"""The 3-D solver beside FiPy, and how its time and memory grow, over a simulated day.

The void is still air, 0.4 m square and 5 cm deep; a quarter of it is solved. Errors are against our own
answer on a finer grid, which FiPy approaches too. FiPy's cells are graded towards the rim; ours are even.
"""

from functools import partial

import numpy as np

from benchmarks.measure import Row, best_of, in_fresh_process, peak_memory_mb, timed

DAY = 86400.0
TIMES = np.linspace(0, DAY, 25)
SIDE, EXTENT, DEPTH, GAP, H = 0.2, 0.5, 0.05, 0.05, 10.0
# The finest cell in m, and steps an hour: one coarse setting, and one near the target of 0.05 K.
FIPY_SETTINGS = ((0.01, 2), (0.005, 3))


def _slab():
    import thermojax as tj

    front = tj.Robin(H, tj.Sinusoid(20, 40, DAY))
    return tj.Slab([tj.Layer(1, tj.CONCRETE)], front, tj.Dirichlet(20), 20, DAY)


def square_void(rows, columns=None, **counts):
    import thermojax as tj

    row, column = ((np.arange(count) + 0.5) * EXTENT / rows for count in (rows, columns or rows))
    void = tj.Void((row[:, None] < SIDE) & (column < SIDE), DEPTH, GAP, tj.STILL_AIR)
    return tj.solve_volume(_slab(), void, EXTENT / rows, TIMES, **counts).surface


def _fipy(fine, substeps, at):
    from scipy.interpolate import CubicSpline

    from benchmarks.peers import fipy_volume

    def ambient(t):
        return 20 + 40 * np.sin(2 * np.pi * t / DAY)

    wall, void = (1, 2.5, 2400 * 900), (DEPTH, GAP, 0.026, 1.2 * 1005)
    x, front = fipy_volume.surface(wall, void, SIDE, EXTENT, H, ambient, 20, TIMES, fine, substeps)
    return CubicSpline(x, CubicSpline(x, front, axis=1)(at), axis=2)(at)


def _speed(call, repeats=3):
    return {"cold_s": timed(call)[1], "warm_s": best_of(call, repeats)}


def large() -> dict[str, float]:
    """The figures of 128x128x32 cells, for a process that has done nothing else."""
    return _speed(partial(square_void, 128, cells=32), 1) | {"peak_mb": peak_memory_mb()}


def run(quick: bool) -> list[Row]:
    import jax

    import thermojax as tj

    figures = _speed(partial(square_void, 25))
    truth = np.asarray(square_void(75, **({} if quick else {"cells": 64, "steps": 192})))[:, 1::3, 1::3]
    figures["error_k"] = float(abs(square_void(25) - truth).max())
    rows = [Row("square void, one day", "thermojax", figures)]
    if quick:
        return rows

    import fipy  # noqa: F401  (its import is not timed)

    for fine, substeps in FIPY_SETTINGS:
        front, seconds = timed(partial(_fipy, fine, substeps, (np.arange(25) + 0.5) * EXTENT / 25))
        theirs = {"warm_s": seconds, "error_k": float(abs(front - truth).max())}
        theirs["times_ours"] = seconds / figures["warm_s"]
        rows.append(Row("square void, one day", f"FiPy, {fine * 1000:g} mm at the rim", theirs))

    for shape in ((40, 40), (128, 125), (400, 400)):
        rows.append(
            Row(
                "{}x{}x32 cells".format(*shape),
                "thermojax",
                _speed(partial(square_void, *shape, cells=32), 2),
            )
        )
    rows.append(Row("128x128x32 cells, fresh process", "thermojax", in_fresh_process(__name__, "large")))
    with jax.enable_x64(False):
        rows.append(Row("64x80 lateral cells, float32", "thermojax", _speed(partial(square_void, 64, 80))))

    slab, radii = _slab(), np.linspace(0.05, 0.5, 64)
    discs = jax.jit(jax.vmap(lambda r: tj.solve_disc(slab, r, DEPTH, GAP, tj.AirGap(), TIMES).contrast))
    return [*rows, Row("64 discs under vmap", "thermojax", _speed(partial(discs, radii)))]
