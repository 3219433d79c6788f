"""Chebyshev collocation in each layer of the dam's wall, solved exactly in time through its modes."""

from functools import cache

import numpy as np

from benchmarks import dam

OMEGA = 2 * np.pi / dam.PERIOD
_SINE, _COSINE = np.sin(OMEGA * dam.TIMES), np.cos(OMEGA * dam.TIMES)


@cache
def _operators(order: int):
    """First and second derivatives on three unit layers, and the indices of their end and inner nodes."""
    index = np.arange(order + 1)
    nodes = np.sin(np.pi / 2 * index / order) ** 2
    barycentric = (-1.0) ** index * np.where(index % order, 1.0, 0.5)
    first = barycentric / barycentric[:, None] / (np.subtract.outer(nodes, nodes) + np.eye(order + 1))
    first = np.kron(np.eye(3), first - np.diag(first.sum(axis=1)))
    is_end = np.tile(index % order == 0, 3)
    ends, inner = np.flatnonzero(is_end), np.flatnonzero(~is_end)
    return np.eye(len(first))[ends], first[ends], (first @ first)[inner], ends, inner


def surface(depth: float, void: float, h: float, order: int) -> np.ndarray:
    """The front face's temperatures at the dam's times, for `dam.slab(depth, void, h)`."""
    value, slope, curvature, ends, inner = _operators(order)
    thickness = np.array([depth, void, dam.THICKNESS.sum() - depth - void])
    flux = -np.repeat(dam.CONDUCTIVITY / thickness, 2)[:, None] * slope
    rate = np.repeat(dam.CONDUCTIVITY / dam.HEAT_CAPACITY / thickness**2, order - 1)[:, None] * curvature
    conditions = np.vstack(
        [h * value[0] + flux[0], value[1:5:2] - value[2::2], flux[1:5:2] - flux[2::2], value[5]]
    )
    # The six conditions give the end nodes from the inner ones and, in the last column, from the air.
    load = h * dam.AMPLITUDE * np.eye(6, 1)
    at_ends = np.linalg.solve(conditions[:, ends], np.hstack([-conditions[:, inner], load]))
    coupling = rate[:, ends] @ at_ends
    growth, modes = np.linalg.eig(rate[:, inner] + coupling[:, :-1])
    shares = (at_ends[0, :-1] @ modes) * np.linalg.solve(modes, coupling[:, -1]) / (growth**2 + OMEGA**2)
    transient = OMEGA * (np.exp(np.outer(dam.TIMES, growth)) @ shares - _COSINE * shares.sum())
    return dam.INITIAL + (transient + (at_ends[0, -1] - growth @ shares) * _SINE).real
