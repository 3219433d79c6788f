"""Frozen random tanh features for each layer, fitted by one least-squares solve, with √t as time input."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lstsq

from benchmarks.peers import folded


class Setting(NamedTuple):
    features: int
    bandwidth: float
    nodes: int


# Cheapest first.
SETTINGS = [
    Setting(*setting)
    for setting in [(100, 2, 16), (200, 1, 24), (200, 2, 24), (300, 2, 28), (400, 2, 32), (600, 2, 40)]
]


def temperatures(wall: folded.Wall, setting: Setting, seed: int = 0) -> np.ndarray:
    """The field [t, x] at the dam's times and 41 depths a layer."""
    random, shape = np.random.default_rng(seed), (3, 2, setting.features)
    weights = random.uniform(-setting.bandwidth, setting.bandwidth, shape)
    biases = -(weights * random.uniform(-1, 1, shape)).sum(axis=1, keepdims=True)
    by_time, by_xi = 2 * weights[:, :1], 2 * weights[:, 1:]

    def hidden(root_time, xi):
        """[layer, point, feature]. A feature is this times t, so it starts from zero."""
        return np.tanh((2 * np.column_stack(np.broadcast_arrays(root_time, xi)) - 1) @ weights + biases)

    def end(xi):
        """Each layer's value and slope, as rows over the coefficients of all three."""
        tanh, fraction = hidden(nodes, xi), nodes[:, None] ** 2
        return [np.split(block_diag(*(fraction * part)), 3) for part in (tanh, by_xi * (1 - tanh**2))]

    nodes = np.sin(np.pi / 2 * (np.arange(setting.nodes) + 0.5) / setting.nodes) ** 2
    root_time, xi = (axis.reshape(-1, 1) for axis in np.meshgrid(nodes, nodes))
    tanh = hidden(root_time, xi)
    bend = root_time**2 * (1 - tanh**2)
    heat = wall.heat(2 * root_time * tanh + by_time * bend, -2 * by_xi**2 * tanh * bend, pace=2 * root_time)
    u, slope = end(1.0)
    back, inside = u[2], block_diag(*heat) / np.sqrt(setting.nodes)
    matrix = np.vstack([*wall.at_zero(*end(0.0)), *wall.at_one(u, slope), back, inside])
    load = np.pad(folded.air(nodes**2), (0, len(matrix) - len(nodes)))
    coefficients = lstsq(matrix, load, cond=1e-14, lapack_driver="gelsy", check_finite=False)[0]

    fraction, xi = folded.scored_points()
    return folded.unfold(fraction * (hidden(np.sqrt(fraction), xi) @ coefficients.reshape(3, -1, 1))[..., 0])
