"""An independent solver for linear slabs: spectral elements in depth, and each mode exact in time."""

import itertools

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import eigh

import thermojax as tj
from thermojax.conduction.forcing import terms

ORDER = 20
NODES = np.r_[-1, legendre.Legendre.basis(ORDER).deriv().roots().real, 1]
WEIGHTS = 2 / (ORDER * (ORDER + 1) * legendre.Legendre.basis(ORDER)(NODES) ** 2)
LAGRANGE = np.linalg.inv(legendre.legvander(NODES, ORDER))
SLOPES = legendre.legval(NODES, legendre.legder(LAGRANGE)).T


def elements(slab):
    """(left, right, layer, first unknown) for elements graded towards both sides of each layer."""
    kinks = getattr(slab.initial_temperature, "depths", np.array([]))
    first = 0
    for layer, left, contact in zip(slab.solids, slab.edges, slab.contacts, strict=False):
        first += contact > 0
        reach = np.sqrt(float(layer.conductivity()) / layer.material.heat_capacity * 2000) * 2.0 ** np.arange(
            20
        )
        reach, right = reach[reach < layer.thickness / 2.5], left + layer.thickness
        inside = kinks[(kinks > left + 1e-9) & (kinks < right - 1e-9)]
        cuts = np.unique(np.r_[left, left + reach, inside, right - reach, right])
        for a, b in itertools.pairwise(cuts):
            yield a, b, layer, first
            first += ORDER


def convolve(term, rate, t):
    """∫ exp(-rate (t - τ)) term(τ) dτ from 0 to t, for each rate."""
    if isinstance(term, tj.Sinusoid):
        pole = 2j * np.pi / term.period
        wave = np.exp(1j * term.phase) * (np.exp(pole * t) - np.exp(-rate * t)) / (rate + pole)
        return convolve(term.mean, rate, t) + term.amplitude * wave.imag
    if isinstance(term, tj.Decay):
        return (
            term.amplitude
            * (np.exp(-t / term.time_constant) - np.exp(-rate * t))
            / (rate - 1 / term.time_constant)
        )
    if isinstance(term, tj.Sampled):
        knots = np.unique(np.clip(term.times, 0, t))[:, None]
        values, dt = np.interp(knots, term.times, term.values), np.diff(knots, axis=0)
        gain = -np.expm1(-rate * dt) / rate
        pieces = values[:-1] * gain + np.diff(values, axis=0) * (1 - gain / dt) / rate
        return (pieces * np.exp(-rate * (t - knots[1:]))).sum(0)
    return -term * np.expm1(-rate * t) / rate


def spectral_solution(slab, x, t):
    """Temperature and flux [t, x]. Contacts must be between layers, and t well after any jump."""
    mesh = list(elements(slab))
    size = mesh[-1][3] + ORDER + 1
    mass, stiffness, start, loads = np.zeros(size), np.zeros((size, size)), np.zeros(size), []
    for index, (a, b, layer, first) in enumerate(mesh):
        own, half = slice(first, first + ORDER + 1), (b - a) / 2
        volume = np.zeros(size)
        volume[own] = WEIGHTS * half
        mass += layer.material.heat_capacity * volume
        stiffness[own, own] += float(layer.conductivity()) / half * SLOPES.T @ (WEIGHTS[:, None] * SLOPES)
        initial = slab.initial_temperature
        start[own] = initial(a + half * (NODES + 1)) if callable(initial) else initial
        loads.append((volume, layer.source))
        if index and first > mesh[index - 1][3] + ORDER:
            pair, resistance = slice(first - 1, first + 1), slab.contacts[slab.edges.index(a)]
            stiffness[pair, pair] += np.array([[1, -1], [-1, 1]]) / resistance

    free, fixed = np.ones(size, bool), []
    for node, face in ((0, slab.front), (size - 1, slab.back)):
        unit = np.eye(size)[node]
        if isinstance(face, tj.Dirichlet):
            free[node] = False
            fixed.append((node, face.temperature))
            loads.append((-stiffness[:, node], face.temperature))
        elif isinstance(face, tj.Robin):
            stiffness[node, node] += face.h
            loads += [(face.h * unit, face.ambient), (unit, face.absorbed_flux)]
        else:
            loads.append((unit, face.flux))

    # Inverting first keeps the slow modes accurate beside rates 1e12 times as fast.
    root = np.sqrt(mass[free])
    lifetime, modes = eigh(root[:, None] * np.linalg.inv(stiffness[np.ix_(free, free)]) * root)
    rate, modes = 1 / np.maximum(lifetime, 1e-12), modes / root[:, None]
    state = np.zeros((len(t), size))
    for row, time in zip(state, t, strict=True):
        amplitude = np.exp(-rate * time) * ((mass * start)[free] @ modes)
        for load, forcing in loads:
            amplitude += load[free] @ modes * sum(convolve(term, rate, time) for term in terms(forcing))
        row[free] = modes @ amplitude
        for node, forcing in fixed:
            row[node] = forcing(time) if callable(forcing) else forcing

    temperature, flux = [], []
    for depth in x:
        a, b, layer, first = next(element for element in mesh if depth <= element[1] + 1e-12)
        series, xi = LAGRANGE @ state[:, first : first + ORDER + 1].T, (2 * depth - a - b) / (b - a)
        temperature.append(legendre.legval(xi, series))
        flux.append(-float(layer.conductivity()) * 2 / (b - a) * legendre.legval(xi, legendre.legder(series)))
    return np.transpose(temperature), np.transpose(flux)
