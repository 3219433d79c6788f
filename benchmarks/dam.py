"""The dam paper's problem and its known answer, on which the solvers and their peers are scored."""

from pathlib import Path

import numpy as np

_TABLE = np.genfromtxt(Path(__file__).parents[1] / "tests" / "data" / "dam_field.csv", delimiter=",")
DEPTHS, TIMES, TEMPERATURES = _TABLE[0, 1:], _TABLE[1:, 0], _TABLE[1:, 1:]

THICKNESS = np.array([0.05, 0.05, 0.9])
CONDUCTIVITY = np.array([2.5, 0.026, 2.8])
HEAT_CAPACITY = np.array([2.16e6, 1206.0, 2.16e6])
H, INITIAL, AMPLITUDE, PERIOD, DURATION = 10.0, 20.0, 40.0, 86400.0, 43200.0


def ambient(t):
    """The air's temperature, for the peers."""
    return INITIAL + AMPLITUDE * np.sin(2 * np.pi * t / PERIOD)


def slab(depth=0.05, void=0.05, h=H):
    """The wall, a metre thick, with a still-air void behind `depth` of cover."""
    import thermojax as tj

    backing = tj.Layer(1 - depth - void, tj.Material(2.8, 2400, 900))
    return tj.Slab(
        layers=[tj.Layer(depth, tj.CONCRETE), tj.Layer(void, tj.STILL_AIR), backing],
        front=tj.Robin(h, tj.Sinusoid(INITIAL, AMPLITUDE, PERIOD)),
        back=tj.Dirichlet(INITIAL),
        initial_temperature=INITIAL,
        duration=DURATION,
    )


def score(temperatures, truth=TEMPERATURES) -> dict[str, float]:
    """Relative L2 error of the rise, and the worst error, of a field [t, x]."""
    error = np.asarray(temperatures) - truth
    relative = np.linalg.norm(error) / np.linalg.norm(truth - truth[0])
    return {"relative_l2": float(relative), "error_k": float(np.abs(error).max())}
