"""The weak form on subnetworks of random sines, joined by Nitsche's method.

Sun, Dong and Wang (2024), "Local randomized neural networks with discontinuous Galerkin methods for partial
differential equations". The weights of the interface averages follow Annavarapu, Hautefeuille and Dolbow
(2012), which keeps them stable between materials and subdomains of any contrast.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh, qr, solve_triangular
from scipy.sparse import bsr_array, csc_array

from thermojax.conduction.finite_element.elements import Facets
from thermojax.pinn.weak.partition import Partition, grouped
from thermojax.pinn.weak.physics import Input, Physics

_BANDWIDTH = 0.16  # radians to half a subdomain, for each degree
_DEPENDENT = 1e-8  # a feature that adds less than this to those before it is dropped
_PENALTY = 3.0  # times the least that is stable


class Features(NamedTuple):
    """The hidden layer, which all subnetworks share: a constant, and a sine and cosine of each frequency.

    They are as many as the polynomials of `degree`. The `tail` stands for the last two degrees.
    """

    frequencies: np.ndarray  # [frequency, own axis]
    degree: int
    tail: slice

    @classmethod
    def draw(cls, dimensions: int, degree: int, seed: int) -> "Features":
        """Each frequency is the farthest of many random ones from those before it."""
        cloud = np.random.default_rng(seed).uniform(-1, 1, (4000, dimensions))
        cloud = cloud[np.linalg.norm(cloud, axis=1) < 1]
        chosen, room = [], np.linalg.norm(cloud, axis=1)
        for _ in range(math.comb(degree + dimensions, degree) // 2):
            chosen.append(cloud[room.argmax()])
            room = np.min([room, *(np.linalg.norm(cloud - sign * chosen[-1], axis=1) for sign in (1, -1))], 0)
        tail = slice(math.comb(degree - 2 + dimensions, dimensions), None)
        return cls(_BANDWIDTH * degree * np.array(chosen), degree, tail)

    @property
    def width(self) -> int:
        return 2 * len(self.frequencies) + 1


class Subnetwork(NamedTuple):
    """The features on one subdomain, combined so that they are orthonormal in its heat capacity."""

    waves: np.ndarray  # [axis, frequency]
    centre: np.ndarray
    mixing: np.ndarray  # [feature, function]

    def hidden(self, points: np.ndarray) -> np.ndarray:
        angles, features = (points - self.centre) @ self.waves, np.ones((len(points), len(self.mixing)))
        features[:, 1::2], features[:, 2::2] = np.sin(angles), np.cos(angles)
        return features

    @property
    def slopes(self) -> np.ndarray:
        """[axis, feature, function]: the `mixing` that gives the derivatives."""
        slopes, waves = np.zeros((len(self.waves), *self.mixing.shape)), self.waves[..., None]
        slopes[:, 1::2], slopes[:, 2::2] = -waves * self.mixing[2::2], waves * self.mixing[1::2]
        return slopes


class Subdomain(NamedTuple):
    """A subnetwork with its integrals, which last until it is cut."""

    network: Subnetwork
    points: np.ndarray  # at which the source is taken
    values: np.ndarray  # [point, function]
    weights: np.ndarray  # [point]
    stiffness: np.ndarray
    roughness: np.ndarray  # [own axis, function, function]: the squared derivatives, in half widths
    start: np.ndarray  # the weights that give the initial temperature


def subdomain(physics: Physics, features: Features, partition: Partition, index: int) -> Subdomain:
    frame, region, (centre, half) = partition.frames[index], partition.region[index], partition.boxes
    points, weights = partition.rule(index, features.degree + 2)
    weights = weights * _girth(physics, points)
    waves, mixing = (features.frequencies / half[index] @ frame).T, np.zeros((features.width,) * 2)
    network, mass = (
        Subnetwork(waves, centre[index] @ frame, mixing),
        weights * physics.capacity(points, region),
    )
    hidden = network.hidden(points)
    factor: Any = np.linalg.qr(np.r_[np.sqrt(mass)[:, None] * hidden, mixing], "r")
    kept = np.flatnonzero(abs(factor.diagonal()) > _DEPENDENT * abs(factor[0, 0]))
    mixing[np.ix_(kept, kept)] = solve_triangular(
        qr(factor[:, kept], mode="r")[0][: len(kept)], np.eye(len(kept))
    )
    values, slopes, conductivity = hidden @ mixing, network.slopes, physics.conductivity(points, region)
    if (np.ptp(ratio := conductivity * (weights / mass)[:, None, None], axis=0) <= 1e-12 * ratio.max()).all():
        gradients = factor @ slopes  # the same products as at the points, from far fewer rows
        fluxes = np.einsum("ab,bpf->apf", ratio[0], gradients)
    else:
        gradients = hidden @ slopes
        fluxes = np.einsum("pab,bpf->apf", conductivity * weights[:, None, None], gradients)
    own = np.einsum("ab,bpf->apf", frame * half[index, :, None], factor @ slopes)
    start = np.zeros(len(points)) if isinstance(physics.initial, str) else physics.initial(points, region)
    integrals = (gradients.mT @ fluxes).sum(0), own.mT @ own, mass * start @ values
    if physics.uniform:
        mean = weights @ values / weights.sum()
        return Subdomain(network, points[:1], mean[None], weights.sum(keepdims=True), *integrals)
    return Subdomain(network, points, values, weights, *integrals)


class Samples(NamedTuple):
    """The functions at some points: for each subdomain its rows among them, and values [row, function]."""

    parts: Mapping[int, tuple[np.ndarray | slice, np.ndarray]]
    size: int

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """From output weights [time, subdomain, function] to values [time, point]."""
        values = np.zeros((len(weights), self.size))
        for index, (rows, own) in self.parts.items():
            values[:, rows] = weights[:, index] @ own.T
        return values


class Load(NamedTuple):
    """Heat that enters at the points of a quadrature rule."""

    trial: Samples
    test: Samples
    weights: np.ndarray
    input: Input


@dataclass(frozen=True, eq=False)
class System:
    """dw/dt = loads − stiffness w, for the output weights w [time, subdomain × function].

    Attributes:
        loads: The boundaries', and the sources'.
        labels: Of the boundary's points.
        penalty: At those points: Nitsche's, or 0 where the flux is given.
        constant: The weights for which u is 1.
    """

    shape: tuple[int, int]
    stiffness: csc_array
    loads: tuple[Load, Load]
    labels: np.ndarray
    penalty: np.ndarray
    constant: np.ndarray

    def inputs(self, weights: np.ndarray, t: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [load.input(load.trial(weights.reshape(-1, *self.shape)), t) for load in self.loads]

    def rate(self, weights: np.ndarray, t: np.ndarray) -> np.ndarray:
        gained = np.zeros((len(weights), *self.shape))
        for load, (heat, _) in zip(self.loads, self.inputs(weights, t), strict=True):
            heat = heat * load.weights
            for index, (rows, test) in load.test.parts.items():
                gained[:, index] += heat[:, rows] @ test
        return gained.reshape(weights.shape) - (self.stiffness @ weights.T).T

    def jacobian(self, weights: np.ndarray, t: np.ndarray) -> csc_array:
        """Minus the derivative of the rate, as a mean over the times."""
        blocks = np.zeros((*self.shape, self.shape[1]))
        for load, (_, slope) in zip(self.loads, self.inputs(weights, t), strict=True):
            slope = slope.mean(0) * load.weights
            for index, (rows, values) in load.trial.parts.items() if slope.any() else ():
                blocks[index] += values.T * slope[rows] @ values
        return self.stiffness - _sparse({(index, index): one for index, one in enumerate(blocks)})


class _Side(NamedTuple):
    """What one subnetwork does on some facets."""

    values: np.ndarray  # [point, function]
    fluxes: np.ndarray  # k ∂/∂n
    admittance: np.ndarray  # [point]: k over the subdomain's half width, both along the normal


def assemble(physics: Physics, features: Features, partition: Partition, parts: list[Subdomain]) -> System:
    mesh, size = partition.mesh, features.degree + 2

    def side(index: int, points: np.ndarray, normals: np.ndarray) -> _Side:
        network, (_, halves) = parts[index].network, partition.boxes
        # A conductivity that jumps on the facet is taken from inside.
        depth = 1 / np.linalg.norm(normals @ partition.frames[index].T / halves[index], axis=1)
        conductivity = physics.conductivity(points - 1e-6 * depth[:, None] * normals, partition.region[index])
        hidden, conormals = network.hidden(points), np.einsum("pab,pb->pa", conductivity, normals)
        fluxes, rates = np.zeros_like(hidden), conormals @ network.waves
        fluxes[:, 1::2], fluxes[:, 2::2] = rates * hidden[:, 2::2], -rates * hidden[:, 1::2]
        fluxes = fluxes @ network.mixing
        return _Side(hidden @ network.mixing, fluxes, (conormals * normals).sum(1) / depth)

    cell, opposite = mesh.owners()
    outer = [
        Facets(mesh, cell[rows], opposite[rows], size if mesh.dimensions < 3 else size // 2 + 1)
        for rows in mesh.label == np.c_[: len(physics.dirichlet)]
    ]
    points = np.concatenate([one.points().reshape(-1, mesh.dimensions) for one in outer])
    normals = np.concatenate([np.tile(one.normals(), (len(one.rule[1]), 1)) for one in outer])
    areas = np.concatenate([one.areas(physics.axisymmetric).ravel() for one in outer])
    labels = np.repeat(np.arange(len(outer)), [len(one.cell) * len(one.rule[1]) for one in outer])
    owners = grouped(np.concatenate([np.tile(mesh.region[one.cell], len(one.rule[1])) for one in outer]))
    boundary = {index: side(index, points[rows], normals[rows]) for index, rows in owners.items()}
    fixed = np.array(physics.dirichlet)[labels]

    cells, opposites = np.divmod(mesh.pairs, mesh.dimensions + 1)
    lower, columns = mesh.region[cells].argmin(0), np.arange(cells.shape[1])
    (first, second), interfaces = np.sort(mesh.region[cells], axis=0), {}
    for key, rows in grouped(np.where(first == second, -1, first * len(parts) + second)).items():
        if key >= 0:
            (i, j), at = divmod(key, len(parts)), (lower[rows], columns[rows])
            facets = Facets(mesh, cells[at], opposites[at], 1)
            places, weights, facet = partition.on_simplices(
                [i, j], facets.corners(), facets.areas(False)[0], size
            )
            across, weights = facets.normals()[facet], weights * _girth(physics, places)
            interfaces[i, j] = side(i, places, across), side(j, places, -across), weights

    # How far each subnetwork's flux through its sides can exceed its energy, which sets the penalty.
    traces = np.zeros((len(parts), features.width, features.width))
    sides = [(index, boundary[index], (areas * fixed)[rows]) for index, rows in owners.items()]
    sides += [(pair[k], one[k], one[2]) for pair, one in interfaces.items() for k in (0, 1)]
    for index, one, weights in sides:
        traces[index] += one.fluxes.T * (weights / one.admittance) @ one.fluxes
    bounds = [_largest_ratio(trace, part.stiffness) for trace, part in zip(traces, parts, strict=True)]

    # A dropped function has no equation, and this keeps its weight at zero.
    blocks = {
        (i, i): part.stiffness + np.diag(~part.network.mixing.any(0) * part.stiffness.max())
        for i, part in enumerate(parts)
    }
    for (i, j), (one, other, weights) in interfaces.items():
        jump = np.c_[one.values, -other.values]
        if resistance := physics.contacts.get(frozenset(partition.region[[i, j]].tolist())):
            coupling = jump.T * weights / resistance @ jump
        else:
            a, b = (bounds[i] * one.admittance)[:, None], (bounds[j] * other.admittance)[:, None]
            mean = np.c_[b * one.fluxes, -a * other.fluxes] / (a + b)
            coupling = jump.T * weights @ (_PENALTY / 2 * a * b / (a + b) * jump - mean)
            coupling = coupling + coupling.T
        (own, blocks[i, j]), (blocks[j, i], others) = (np.hsplit(half, 2) for half in np.vsplit(coupling, 2))
        blocks[i, i], blocks[j, j] = blocks[i, i] + own, blocks[j, j] + others
    penalty, tests = np.zeros(len(areas)), {}
    for index, rows in owners.items():
        (values, fluxes, admittance), given = boundary[index], fixed[rows, None]
        penalty[rows] = _PENALTY * bounds[index] * admittance * fixed[rows]
        tests[index] = rows, np.where(given, penalty[rows, None] * values - fluxes, values)
        half = values.T * areas[rows] @ (penalty[rows, None] / 2 * values - given * fluxes)
        blocks[index, index] = blocks[index, index] + half + half.T

    trial = Samples({index: (rows, boundary[index].values) for index, rows in owners.items()}, len(areas))
    by_region = replace(mesh, region=partition.region[mesh.region])
    inflow = physics.boundary([one._replace(mesh=by_region) for one in outer])
    counts = [len(part.points) for part in parts]
    stops = np.cumsum([0, *counts])
    inside = Samples({i: (slice(*stops[i : i + 2]), part.values) for i, part in enumerate(parts)}, stops[-1])
    source = physics.source(np.concatenate([part.points for part in parts]), partition.region.repeat(counts))
    loads = (
        Load(trial, Samples(tests, len(areas)), areas, inflow),
        Load(inside, inside, np.concatenate([part.weights for part in parts]), source),
    )
    # The first function of each subdomain is its constant, of unit norm in the heat capacity.
    constant = np.kron([1 / part.network.mixing[0, 0] for part in parts], np.eye(features.width)[0])
    return System((len(parts), features.width), _sparse(blocks), loads, labels, penalty, constant)


def _girth(physics: Physics, points: np.ndarray) -> np.ndarray | float:
    return 2 * math.pi * points[:, 0] if physics.axisymmetric else 1.0


def _largest_ratio(first: np.ndarray, second: np.ndarray) -> float:
    """Of two quadratic forms, and at least 1."""
    sizes, axes = eigh(second)
    axes = axes[:, (kept := sizes > 1e-13 * sizes[-1])] / np.sqrt(sizes[kept])
    return max(np.linalg.eigvalsh(axes.T @ first @ axes)[-1], 1.0)


def _sparse(blocks: Mapping[tuple[int, int], np.ndarray]) -> csc_array:
    rows, columns = np.transpose(keys := sorted(blocks))
    starts = np.searchsorted(rows, np.arange(rows[-1] + 2))
    return bsr_array((np.array([blocks[key] for key in keys]), columns, starts)).tocsc()
