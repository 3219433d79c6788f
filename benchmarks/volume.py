"""The 3-D solver beside NGSolve, and how its time and memory grow, over a simulated day.

The void is still air, 0.4 m square and 5 cm deep; a quarter of it is solved. Errors are against our own
answer on a finer grid, which NGSolve approaches too. Its cells are graded towards the rim; ours are even.
"""

from functools import partial

import numpy as np

from benchmarks import dam
from benchmarks.measure import Row, cold_and_warm, has_peer, in_fresh_process, memory

TASK, DAY = "square void, one day", 86400.0
SIDES = (40, 128, 400)  # each with ten times the cells of the last
TIMES = np.linspace(0, DAY, 25)
SIDE, EXTENT, DEPTH, GAP, H = 0.2, 0.5, 0.05, 0.05, 10.0
# Order, the cell at the rim in m, and steps an hour: the fastest found within 0.05 K, and at our error.
PEER_SETTINGS = ((3, 0.05, 2), (4, 0.05, 3))


def _slab():
    import thermojax as tj

    front = tj.Robin(H, tj.Sinusoid(20, 40, DAY))
    return tj.Slab([tj.Layer(1, tj.CONCRETE)], front, tj.Dirichlet(20), 20, DAY)


def square_void(rows, columns=None, **counts):
    import thermojax as tj

    row, column = ((np.arange(count) + 0.5) * EXTENT / rows for count in (rows, columns or rows))
    void = tj.Void((row[:, None] < SIDE) & (column < SIDE), DEPTH, GAP, tj.STILL_AIR)
    return tj.solve_volume(_slab(), void, EXTENT / rows, TIMES, **counts).surface


def _ngsolve(*setting):
    from benchmarks.peers import ngsolve_volume

    wall, void = (1, 2.5, 2400 * 900), (DEPTH, GAP, 0.026, 1.2 * 1005)
    at = (np.arange(25) + 0.5) * EXTENT / 25
    return ngsolve_volume.surface(wall, void, SIDE, EXTENT, H, dam.ambient, 20, TIMES, at, *setting)


def large(side: int) -> dict[str, float]:
    """For a process that has done nothing else, so that the memory is this grid's."""
    return cold_and_warm(partial(square_void, side, cells=32), 3 if side < 200 else 1)[1] | memory()


def run(quick: bool) -> list[Row]:
    import jax

    import thermojax as tj

    sizes = [
        Row(f"{side}x{side}x32 cells", "thermojax", in_fresh_process(__name__, "large", side))
        for side in (() if quick else SIDES)
    ]
    surface, figures = cold_and_warm(partial(square_void, 25))
    if quick:
        return [Row(TASK, "thermojax", figures)]
    truth = np.asarray(square_void(75, cells=64, steps=192))[:, 1::3, 1::3]
    rows = [Row(TASK, "thermojax", figures | {"error_k": float(abs(surface - truth).max())})]

    for setting in PEER_SETTINGS if has_peer("ngsolve") else ():
        front, theirs = cold_and_warm(partial(_ngsolve, *setting))
        theirs = {"warm_s": theirs["warm_s"], "error_k": float(abs(front - truth).max())}
        rows.append(Row(TASK, f"NGSolve, order {setting[0]}", theirs))

    with jax.enable_x64(False):
        single = cold_and_warm(partial(square_void, 64, 80))[1]
    slab, radii = _slab(), np.linspace(0.05, 0.5, 64)
    discs = jax.jit(jax.vmap(lambda r: tj.solve_disc(slab, r, DEPTH, GAP, tj.AirGap(), TIMES).contrast))
    return [
        *rows,
        *sizes,
        Row("64x80 lateral cells, float32", "thermojax", single),
        Row("64 discs under vmap", "thermojax", cold_and_warm(partial(discs, radii))[1]),
    ]
