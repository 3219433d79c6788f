"""The PINN on finite voids, a dam on rock and a family of walls, each against a classical solver."""

import runpy
from functools import partial

import jax
import numpy as np

import thermojax as tj
from benchmarks import dam
from benchmarks.measure import ROOT, Figures, Row, best_of, cold_and_warm, first_call, in_fresh_process
from benchmarks.peers import axisymmetric

VOIDS = (0.03, 0.05, 0.4), (0.03, 0.05, 0.05), (0.1, 0.05, 0.05), (0.1, 0.05, 0.4)
TIMES = np.linspace(0, dam.DURATION, 25)


def finite_volumes(depth, thickness, radius, r, refine):
    """The dam wall's surface temperature and contrast [TIMES, r]."""
    sizes = depth, thickness, 1 - depth - thickness
    layers = np.transpose([sizes, dam.CONDUCTIVITY, dam.HEAT_CAPACITY])
    return axisymmetric.surface(
        layers, radius, dam.H, dam.ambient, dam.INITIAL, dam.DURATION, r, refine=refine
    )


def _finite_void(depth, thickness, radius):
    task, r = f"void of radius {radius:g} m at {depth:g} m", np.linspace(0, 2 * radius + 0.1, 31)
    peer = partial(finite_volumes, depth, thickness, radius, r)
    truth = peer(5)[1]
    (_, coarse), peer_times = first_call(partial(peer, 2))
    solution, times = first_call(lambda: tj.pinn.solve_finite_void(dam.slab(depth, thickness), radius))
    for tool, found, spent in (
        ("thermojax PINN", solution.contrast(r, TIMES), times),
        ("SciPy finite volumes", coarse, peer_times),
    ):
        error = float(100 * abs(found - truth).max() / abs(truth).max())
        yield Row(task, tool, spent | {"contrast_error_percent": error})


def dam_on_rock(solver: str) -> Figures:
    example = runpy.run_path(str(ROOT / "examples" / "dam_on_rock.py"))

    def temperature(solver):
        return tj.solve(
            example["dam"], solver, points=example["points"], times=example["times"]
        ).temperature()

    chosen = tj.MSPINN() if solver == "MSPINN" else tj.FiniteElement(tolerance=0.05)
    found, times = first_call(partial(temperature, chosen))
    return times | {"error_k": float(abs(found - temperature(tj.FiniteElement(tolerance=0.005))).max())}


def _parametric(count):
    family, times = first_call(lambda: tj.pinn.train_parametric(dam.slab()))
    depth, thickness = np.random.default_rng(0).uniform([0.02, 0.01], [0.3, 0.2], (count, 2)).T
    exact = jax.jit(jax.vmap(lambda *sizes: tj.solve(dam.slab(*sizes)).temperature(0, TIMES)))
    exact = partial(exact, depth, thickness)
    network = partial(family.temperature, 0, TIMES, depth=depth, thickness=thickness)
    truth, exact_times = cold_and_warm(exact)
    task, error = f"surface of {count} unseen walls", float(abs(network() - truth).max())
    yield Row(task, "parametric PINN", times | {"warm_s": best_of(network), "error_k": error})
    yield Row(task, "Exact", exact_times)


def run(quick: bool) -> list[Row]:
    voids = [] if quick else [row for void in VOIDS for row in _finite_void(*void)]
    dams = [
        Row("a dam on rock", solver, in_fresh_process(__name__, "dam_on_rock", solver))
        for solver in (() if quick else ("MSPINN", "FiniteElement"))
    ]
    return voids + dams + list(_parametric(10 if quick else 200))
