"""SciPy on a wall of three layers whose back is held: vertex-centred volumes, marched in time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from scipy.linalg.lapack import dgtsv
from scipy.sparse import diags

from benchmarks.dam import CONDUCTIVITY, HEAT_CAPACITY, INITIAL, THICKNESS

# The flux into the front face is gain(t) - h(t) T - emission (T + 273.15)⁴.
Forcing = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Grid(NamedTuple):
    """The held node at the back is left out of the capacities."""

    layers: list[np.ndarray]
    conductance: np.ndarray
    capacity: np.ndarray

    @property
    def leak(self):
        return self.conductance + np.append(0, self.conductance[:-1])


def grid(cells: int) -> Grid:
    even = np.linspace(0, 1, cells + 1)
    shapes = even, np.linspace(0, 1, max(4, cells // 5) + 1), np.expm1(3 * even) / np.expm1(3)
    layers = [
        end - size * (1 - s) for end, size, s in zip(THICKNESS.cumsum(), THICKNESS, shapes, strict=True)
    ]
    counts, widths = [len(x) - 1 for x in layers], np.concatenate([np.diff(x) for x in layers])
    halves = np.repeat(HEAT_CAPACITY, counts) * widths / 2
    return Grid(layers, np.repeat(CONDUCTIVITY, counts) / widths, halves + np.append(0, halves[:-1]))


def crank_nicolson(mesh: Grid, forcing: Forcing, emission: float, times: np.ndarray, substeps: int):
    """Rises [t, node] at evenly spaced times, with one LAPACK call a step and radiation linearised."""
    instants = np.linspace(0, times[-1], (len(times) - 1) * substeps + 1)
    gains, hs = forcing((instants[1:] + instants[:-1]) / 2)
    storage, off = 2 * mesh.capacity / instants[1], -mesh.conductance[:-1]
    diagonal = storage + mesh.leak
    first, rise = diagonal[0], np.zeros_like(storage)
    kept = [rise]
    for step, (gain, h) in enumerate(zip((gains - hs * INITIAL).tolist(), hs.tolist(), strict=True), 1):
        surface = float(rise[0])
        kelvin = surface + INITIAL + 273.15
        radiative = emission * kelvin**3
        load = storage * rise
        load[0] += gain - radiative * (kelvin - 4 * surface)
        diagonal[0] = first + h + 4 * radiative
        rise = 2 * dgtsv(off, diagonal, off, load)[3] - rise
        if step % substeps == 0:
            kept.append(rise)
    return np.array(kept)


def adaptive(mesh: Grid, forcing: Forcing, emission: float, times: np.ndarray, method: str, tolerance: float):
    """Rises [t, node] from `solve_ivp`, by BDF with a sparse Jacobian or LSODA with a banded one."""
    off = mesh.conductance[:-1]
    matrix = (diags(1 / mesh.capacity) @ diags([off, -mesh.leak, off], [-1, 0, 1])).tocsc()

    def rate(t, rise):
        (gain, h), surface = forcing(t), rise[0] + INITIAL
        rates = matrix @ rise
        rates[0] += (gain - h * surface - emission * (surface + 273.15) ** 4) / mesh.capacity[0]
        return rates

    jacobian = matrix.copy()
    jacobian[0, 0] -= (forcing(0.0)[1] + 4 * emission * (INITIAL + 273.15) ** 3) / mesh.capacity[0]
    options = {"jac": jacobian} if method == "BDF" else {"lband": 1, "uband": 1}
    start = np.zeros_like(mesh.capacity)
    return solve_ivp(
        rate, (0, times[-1]), start, method, times, rtol=tolerance, atol=tolerance, **options
    ).y.T


def at_depths(mesh: Grid, rises: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Temperatures [t, x], by a spline through each layer's nodes."""
    rises, values, first = np.pad(rises, ((0, 0), (0, 1))), np.empty((len(rises), len(depths))), 0
    for x in mesh.layers:
        inside = (depths >= x[0] - 1e-12) & (depths <= x[-1] + 1e-12)
        if inside.any():
            values[:, inside] = CubicSpline(x, rises[:, first : first + len(x)], axis=1)(depths[inside])
        first += len(x) - 1
    return INITIAL + values
