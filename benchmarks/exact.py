"""The exact solver on the dam, and on many surface curves beside Chebyshev collocation.

The peer is shown at its lowest order that comes within 1e-5 K on every case of a sample.
"""

from functools import partial

import numpy as np

from benchmarks import dam
from benchmarks.measure import Row, best_of, cold_and_warm, first_call, in_fresh_process, memory
from benchmarks.peers import chebyshev

TARGET = 1e-5  # K
SAMPLE = 100
REFERENCE_ORDER = 28


def dam_field(double: bool) -> dict[str, float]:
    import jax

    import thermojax as tj

    jax.config.update("jax_enable_x64", double)
    slab, solver, solve = dam.slab(), tj.Exact(), tj.solve

    def call():
        return solve(slab, solver).temperature(dam.DEPTHS, dam.TIMES)

    values, figures = cold_and_warm(call, 100)
    return figures | dam.score(values)


def _walls(count: int) -> np.ndarray:
    """Rows of depth, void thickness and h. A smaller count gives the first rows of a larger."""
    return np.random.default_rng(0).uniform([0.03, 0.005, 5], [0.3, 0.1, 25], (count, 3))


def _collocate(order: int) -> np.ndarray:
    return np.array([chebyshev.surface(*wall, order) for wall in _walls(SAMPLE)])


def _sweep(depth, void, h):
    from thermojax.cases import sweep_slab

    slab, sizes = dam.slab(), (depth, void, dam.THICKNESS.sum() - depth - void)
    values = {f"layers.{index}.thickness": size for index, size in enumerate(sizes)} | {"front.h": h}
    return lambda: sweep_slab(slab, values, times=dam.TIMES).temperature[..., 0]


def _vmap(*columns):
    import jax

    from thermojax import solve

    return partial(
        jax.jit(jax.vmap(lambda *wall: solve(dam.slab(*wall)).temperature(0, dam.TIMES))), *columns
    )


ROUTES = {"thermojax sweep_slab": _sweep, "thermojax under jit(vmap)": _vmap}


def curves(route: str, count: int) -> dict[str, float]:
    call = ROUTES[route](*_walls(count).T)
    values, figures = first_call(call)
    values = np.array(values[:SAMPLE])
    figures |= {"case_us": 1e6 * best_of(call, 3) / count} | memory()
    return figures | {"error_k": float(np.abs(values - _collocate(REFERENCE_ORDER)).max())}


def peer_curves() -> tuple[int, dict[str, float]]:
    """The order and its figures. It solves one case at a time, so the sample's pace is that of any count."""
    truth = _collocate(REFERENCE_ORDER)
    for order in range(6, REFERENCE_ORDER):
        if (error := float(np.abs(_collocate(order) - truth).max())) <= TARGET:
            break
    return order, {"case_us": 1e6 * best_of(partial(_collocate, order), 10) / SAMPLE, "error_k": error}


def run(quick: bool) -> list[Row]:
    if quick:
        route = next(iter(ROUTES))
        return [
            Row("dam, 12 h", "thermojax, float64", dam_field(True)),
            Row("2,000 surface curves", route, curves(route, 2000)),
        ]
    rows = [
        Row("dam, 12 h", f"thermojax, {name}", in_fresh_process(__name__, "dam_field", double))
        for name, double in (("float64", True), ("float32", False))
    ]
    count = 100_000
    task = f"{count:,} surface curves"
    rows += [Row(task, route, in_fresh_process(__name__, "curves", route, count)) for route in ROUTES]
    order, figures = in_fresh_process(__name__, "peer_curves")
    return [*rows, Row(task, f"Chebyshev, order {order}", figures)]
