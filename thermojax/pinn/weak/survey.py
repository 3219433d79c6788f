"""Looks over an equation's functions before the first fit, for what quadrature or a window could miss."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from thermojax.conduction.finite_element.elements import Facets
from thermojax.pinn.weak.partition import Partition
from thermojax.pinn.weak.physics import Input, Physics
from thermojax.pinn.weak.windows import STAGES, in_stages

_INSTANTS, _POINTS = 2048, 20_000
_MOST_SUBDOMAINS = 200


def scattered(physics: Physics, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points that are spread evenly over the domain, and their regions."""
    mesh, random = physics.mesh, np.random.default_rng(0)
    cells = random.choice(len(mesh.cells), count, p=mesh.volumes / mesh.volumes.sum())
    within = random.dirichlet(np.ones(mesh.dimensions + 1), count)
    return np.einsum("pv,pva->pa", within, mesh.points[mesh.cells[cells]]), mesh.region[cells]


class _Probe(NamedTuple):
    """The source, or the boundary conditions, at many points."""

    points: np.ndarray
    regions: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    input: Input
    u: np.ndarray  # the initial one


def _probes(physics: Physics, inside: int, on_each_tag: int) -> list[_Probe]:
    assert callable(physics.initial)
    mesh, (points, regions) = physics.mesh, scattered(physics, inside)
    (cell, opposite), parts = mesh.owners(), []
    for rows in mesh.label == np.c_[: len(physics.dirichlet)]:
        size = (on_each_tag / max(rows.sum(), 1)) ** (1 / max(mesh.dimensions - 1, 1))
        parts.append(Facets(mesh, cell[rows], opposite[rows], min(math.ceil(size), 500)))
    areas = [one.areas(False).ravel() for one in parts]
    outer = (
        np.concatenate([one.points().reshape(-1, mesh.dimensions) for one in parts]),
        np.concatenate([np.tile(mesh.region[one.cell], len(one.rule[1])) for one in parts]),
        np.concatenate(areas),
        np.repeat(np.arange(len(parts)), list(map(len, areas))),
        physics.boundary(parts),
    )
    inner = points, regions, np.ones(inside), np.zeros(inside, int), physics.source(points, regions)
    first, second = (np.tile(physics.initial(own[0], 0), (STAGES, 1)) for own in (inner, outer))
    return [_Probe(*inner, first), _Probe(*outer, second)]


def with_knots(physics: Physics) -> Physics:
    """With a knot at each jump of the forcing, and through each pulse."""
    if physics.knots is None:
        return physics
    probes, random = _probes(physics, 4000, 200), np.random.default_rng(0)
    sums = [np.eye(one.labels.max() + 1)[one.labels] * random.random((len(one.labels), 1)) for one in probes]

    def forcing(t: np.ndarray) -> np.ndarray:
        """[time, column]: sums of the source, of each tag's condition, and of their slopes in u."""
        pairs = zip(probes, sums, strict=True)
        return np.hstack([np.nan_to_num(part @ own) for one, own in pairs for part in one.input(one.u, t)])

    t = np.linspace(physics.knots[0], physics.knots[-1], _INSTANTS + 1)
    values = in_stages(forcing, t)
    scale = np.ptp(values, axis=0) + 1e-6 * abs(values).max(0) + 1e-300
    changes = np.pad(abs(np.diff(values, axis=0)) / scale, ((1, 1), (0, 0)))
    jumps = (changes[1:-1] > 1e-4 + 4 * np.maximum(changes[:-2], changes[2:])).any(1)
    low, high, before, after = t[:-1][jumps], t[1:][jumps], values[:-1][jumps], values[1:][jumps]
    for _ in range(42 * jumps.any()):
        found = in_stages(forcing, middle := (low + high) / 2)
        passed = (abs(found - before) / scale).max(1) > (abs(found - after) / scale).max(1)
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    bends = (abs(np.diff(values, 2, axis=0)) / scale).max(1) * ~(jumps[1:] | jumps[:-1])
    pulses = t[1:-1][bends > np.where(np.arange(len(bends)) % 8, 0.3, 4e-3)]
    return replace(
        physics, knots=np.union1d(physics.knots, np.r_[high[abs(high / t[-1] - 0.5) < 0.5 - 1e-9], pulses])
    )


def first_partition(physics: Physics, degree: int) -> Partition:
    """Cut at each waterline, and until no subdomain's quadrature aliases a wave or misses a narrow spot."""
    partition = Partition.of(physics.mesh)
    for level in physics.levels:
        partition = partition.cut(
            np.tile(np.r_[np.eye(physics.mesh.dimensions)[-1], level], (len(partition), 1))
        )
    partition = partition.halved(partition.boxes[1] > physics.mesh.size / 4)
    if not physics.surveyed:
        return partition
    inner, outer = _probes(physics, _POINTS, _POINTS // 4)
    early, step = np.linspace(0, physics.longest, STAGES), 1e-9 * physics.mesh.size
    shifts = np.r_[np.zeros((1, physics.mesh.dimensions)), step * np.eye(physics.mesh.dimensions)]
    source, *shifted = (physics.source(inner.points + by, inner.regions)(inner.u, early)[0] for by in shifts)
    slopes = np.moveaxis((shifted - source) / step, 0, -1) / (np.sqrt(np.mean(source**2)) or 1)

    t, knots = early, physics.knots
    if knots is not None:
        t = np.r_[knots[:: len(knots) // 8 + 1], knots[-1] * np.array([0.13, 0.37, 0.61, 0.83])]
    inside, outside = (
        [in_stages(lambda t, one=one: np.stack(one.input(one.u, t), 2), t)[..., i].T for i in (0, 1)]  # type: ignore[misc]
        for one in (inner, outer)
    )
    inside += [
        inner.u[:1].T,
        np.log(physics.capacity(inner.points, 0))[:, None],
        np.log(physics.conductivity(inner.points, 0).diagonal(0, 1, 2)),
    ]
    for count in range(8):
        owner = partition.locate(inner.points, inner.regions)
        squares = np.mean(np.einsum("pab,tpb->tpa", partition.frames[owner], slopes) ** 2, 0)
        rates = np.sqrt(_means(owner, inner.weights, len(partition)) @ squares)
        spots = _spots(partition, inner, inside) | _spots(partition, outer, outside)
        chosen = spots[:, None] | (count < 5) & (rates * partition.boxes[1] > degree / 2)
        if len(partition) > _MOST_SUBDOMAINS or not chosen.any():
            break
        partition = partition.halved(chosen)
    return partition


def _means(owner: np.ndarray, weights: np.ndarray, count: int) -> csr_array:
    """[owner, point]: the matrix that averages over each owner's points."""
    shares = weights / np.bincount(owner, weights)[owner]
    return csr_array((shares, (owner, np.arange(len(owner)))), (count, len(owner)))


def _spots(partition: Partition, probe: _Probe, functions: list[np.ndarray]) -> np.ndarray:
    """The subdomains in a twentieth of which some function [point, column] stands out, by its kurtosis."""
    tags = probe.labels.max() + 1  # each apart, since their conditions differ
    owner = partition.locate(probe.points, probe.regions) * tags + probe.labels
    values = np.hstack([one / (np.ptp(one) + 1e-6 * abs(one).max() + 1e-300) for one in functions])
    mean = _means(owner, probe.weights, len(partition) * tags)
    squares = (values - (mean @ values)[owner]) ** 2
    second, fourth = mean @ squares, mean @ squares**2
    return (fourth > second * np.maximum(20 * second, 1e-4)).reshape(len(partition), -1).any(1)
