"""Seven problems of PINNacle by one recipe, with no settings by problem but the tolerance.

The problems are from i207M/PINNacle (MIT), as `examples/pinnacle` states them. The answers are our own. To
score a variant on them:

    from benchmarks.pinnacle import problems
    print(pinn.compare({"mine": pinn.Recipe(pinn.Sines, pinn.LastLayer())}, problems()))
"""

import runpy

import numpy as np

from benchmarks.measure import ROOT, Figures, Row, in_fresh_process, real_data
from thermojax import pinn

TARGETS = {  # relative L2 errors
    "Poisson2d-C": 1e-5,
    "Poisson2d-CG": 1e-5,
    "Heat2d-MS": 1e-5,
    "Heat2d-CG": 1e-3,
    "Poisson3d-CG": 1e-2,
    "Poisson2d-MS": 1e-2,
    "Heat2d-LT": 2e-2,
}
CLOSED_FORM = "Heat2d-MS"


def names() -> list[str]:
    """The problems whose answers are at hand."""
    return list(TARGETS) if real_data("pinnacle") else [CLOSED_FORM]


def problems() -> dict[str, pinn.Reference]:
    return {name: problem(name) for name in names()}


def problem(name: str) -> pinn.Reference:
    stem = name.lower().replace("-", "_")
    example = runpy.run_path(str(ROOT / "examples" / "pinnacle" / f"{stem}.py"))
    if name == CLOSED_FORM:
        x, y, t = (points := np.random.default_rng(0).random((2000, 3)) * [1, 1, 5]).T
        values = np.sin(20 * np.pi * x) * np.sin(np.pi * y) * np.exp(-(1 + (20 / 500) ** 2) * t)
        return pinn.Reference(example["equation"], points, values)
    if "blocks" in example:
        example["equation"] = example["blocks"](*_table(f"{stem}_blocks")[:, 2:].T.reshape(3, 5, 5))
    table = _table(stem)
    return pinn.Reference(example["equation"], table[:, :-1], table[:, -1])


def _table(stem):
    return np.loadtxt(real_data("pinnacle") / "pinnacle" / f"{stem}.csv", delimiter=",", skiprows=1)


def score(name: str, variant: object) -> Figures:
    """A variant that misses its tolerance is scored by its best state."""
    (trial,) = pinn.compare({"": variant}, problem(name)).trials
    return {"relative_l2": trial.relative_error, "cold_s": trial.seconds, "weights": trial.parameters}


def ours(name: str, target: float) -> Figures:
    return score(name, pinn.Subnetworks(tolerance=target)) | {"target": target}


def run(quick: bool) -> list[Row]:
    targets = {CLOSED_FORM: 0.1} if quick else {name: TARGETS[name] for name in names()}
    return [
        Row(name, "thermojax", in_fresh_process(__name__, "ours", name, targets[name])) for name in targets
    ]
