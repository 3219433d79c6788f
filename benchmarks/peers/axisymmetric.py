"""A disc-shaped void by cell-centred finite volumes and BDF2, in SciPy. It shares no code with thermojax."""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import splu


def _faces(knots, refine):
    """Cell faces that include the knots, with cells that shrink towards the inner ones."""
    pieces = []
    for low, high in pairwise(knots):
        table = np.linspace(low, high, 20001)
        away = abs(table[:, None] - np.array(knots[1:-1])).min(1)
        cells = cumulative_trapezoid(1 / np.sqrt((away + 1e-4) * (away + 0.02)), table, initial=0)
        pieces.append(
            np.interp(np.linspace(0, cells[-1], refine * int(3 * cells[-1] + 2) + 1), cells, table)[:-1]
        )
    return np.r_[np.concatenate(pieces), knots[-1]]


def _surface(r, x, k, capacity, h, ambient, start, times):
    """The front face's temperature [t, cell]. `k` and `capacity` are [x, r]; the back stays at `start`."""
    dr, dx, ring = np.diff(r), np.diff(x)[:, None], np.diff(r**2) / 2
    across, along = dx / (2 * k), dr / (2 * k)
    cells = np.arange(k.size).reshape(k.shape)
    first, second = np.r_[cells[:-1].flat, cells[:, :-1].flat], np.r_[cells[1:].flat, cells[:, 1:].flat]
    links = np.r_[
        (ring / (across[:-1] + across[1:])).flat, (r[1:-1] * dx / (along[:, :-1] + along[:, 1:])).flat
    ]
    coupling = sparse.coo_array((links, (first, second)), shape=(k.size, k.size))
    coupling += coupling.T
    front, back = np.zeros(k.shape), np.zeros(k.shape)
    front[0], back[-1] = ring / (1 / h + across[0]), ring / across[-1]
    stiffness = sparse.diags_array(coupling.sum(1) + (front + back).ravel()) - coupling
    mass = (capacity * ring * dx).ravel() / (times[1] - times[0])
    euler, bdf2 = (splu((stiffness + sparse.diags_array(a * mass)).tocsc()) for a in (1, 1.5))

    older, rise, surface = None, np.zeros(k.size), [np.zeros(len(dr))]
    for t in times[1:]:
        air = ambient(t) - start
        solver, past = (euler, rise) if older is None else (bdf2, 2 * rise - older / 2)
        older, rise = rise, solver.solve(mass * past + front.ravel() * air)
        surface.append(air - front[0] / ring * (air - rise[: len(dr)]) / h)
    return start + np.array(surface)


def surface(layers, radius, h, ambient, start, duration, r, samples=24, refine=3):
    """The front face's temperature and contrast, each [t, r], at `samples` + 1 even times from 0.

    `layers` are the (thickness, k, ρc) of cover, void and backing, and the cover surrounds the void.
    """
    thickness, k, capacity = np.array(layers, float).T
    edges = np.r_[0, np.cumsum(thickness)]
    extent = radius + 7 * np.sqrt((k / capacity)[[0, 2]].max() * duration)
    radii, x = _faces([0, radius, extent], refine), _faces(edges, refine)
    centres = (radii[1:] + radii[:-1]) / 2
    layer = np.searchsorted(edges, (x[1:] + x[:-1]) / 2)[:, None] - 1
    material = np.where((layer == 1) & (centres > radius), 0, layer)
    times = np.linspace(0, duration, 4 * refine * samples + 1)
    found = _surface(radii, x, k[material], capacity[material], h, ambient, start, times)[:: 4 * refine]
    temperature = CubicSpline(centres, found, axis=1)(r)
    return temperature, temperature - found[:, -1:]
