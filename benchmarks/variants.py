"""Every shipped part of the PINN, changed one at a time: error against time on three simulated walls.

Each variant starts cold on the dam, as the peers do, and is warm on the other two walls. The peers are
scored on the dam's stored grid, which is as fine as the one that judges the variants. Times include
compilation, which is part of each variant's budget.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import optax

import thermojax as tj
from benchmarks import dam
from benchmarks.measure import Row, has_peer, in_fresh_process
from thermojax import pinn

COLD, WARM, PEER = 12.0, 2.0, 20.0  # s
UNREACHED = 1e-9  # a tolerance under which only the clock ends training
PEERS = {"DeepXDE": ("deepxde_pinn", "deepxde", "torch"), "jinns": ("jinns_pinn", "jinns")}
POINTS = 40  # of each curve in the record


def problems() -> dict[str, tj.Slab]:
    """Alike in structure, so that one compilation serves all three."""
    wall = dam.slab()
    steel, foam = tj.MATERIALS["steel"], tj.MATERIALS["polystyrene"]
    clad = [tj.Layer(0.002, steel), tj.Layer(0.04, foam), tj.Layer(0.3, tj.CONCRETE)]
    return {
        "dam": wall,
        "steel on foam": wall.replace(layers=clad),
        "sudden heat": wall.replace(front=tj.Robin(25, tj.Sinusoid(60, 10, dam.PERIOD))),
    }


def variants() -> dict[str, object]:
    mlp = partial(tj.MSPINN, UNREACHED, network=pinn.MLP, windows=1)
    adam = pinn.Descent(optax.adam(optax.exponential_decay(1e-2, 5000, 0.1)), 10**6, per_round=100)
    by_adam = partial(mlp, optimiser=adam)
    networks = pinn.MLP, pinn.FourierFeatures, pinn.ModifiedMLP, pinn.PirateNet
    return {
        "default": tj.MSPINN(),
        **{f"{network.__name__}, Gauss-Newton": mlp(network=network) for network in networks},
        "MLP, L-BFGS": mlp(optimiser=pinn.lbfgs(10**6)),
        "MLP, Adam, Gauss-Newton": mlp(optimiser=[replace(adam, steps=300), pinn.GaussNewton()]),
        "MLP, Adam": by_adam(),
        "Adam, fixed weights": by_adam(weighting=pinn.Fixed(front=10, interface=10)),
        "Adam, gradient norm": by_adam(weighting=pinn.GradientNorm()),
        "Adam, NTK": by_adam(weighting=pinn.NTK()),
        "Adam, causal": by_adam(weighting=pinn.Causal()),
        "Adam, quasi-random": by_adam(sampler=pinn.QuasiRandom(every=1)),
        "Adam, residual-adaptive": by_adam(sampler=pinn.ResidualAdaptive()),
        "the paper's recipe": pinn.paper_recipe(tolerance=UNREACHED),
        "single backbone": pinn.paper_baseline(tolerance=UNREACHED),
        "Exact (the reference)": tj.Exact(),
        "FiniteVolume": tj.FiniteVolume(),
    }


def _row(trial: pinn.Trial) -> Row:
    curve = np.asarray(trial.curve, float)
    kept = np.unique(np.geomspace(1, len(curve), POINTS).round().astype(int)) - 1
    figures = {"time_s": trial.seconds, "relative_l2": trial.relative_error}
    points = [[float(f"{value:.4g}") for value in point] for point in curve[kept]]
    return Row(trial.problem, trial.variant, figures, points)


def run(quick: bool) -> list[Row]:
    theirs = [
        pinn.Trial("dam", name, in_fresh_process(f"benchmarks.peers.{module}", "trace", 0, PEER))
        for name, (module, *needed) in PEERS.items()
        if not quick and has_peer(*needed)
    ]
    chosen, slabs = variants(), problems()
    if quick:
        chosen, slabs = {"default": chosen["default"]}, {"dam": slabs["dam"]}
    trials = pinn.compare(chosen, slabs, dict.fromkeys(slabs, WARM) | {"dam": COLD}).trials + theirs
    return [_row(trial) for problem in slabs for trial in trials if trial.problem == problem]
