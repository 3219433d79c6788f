"""Round voids in a wall without end, solved about their axis: one, or a table of them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from thermojax.conduction.compiling import compiled
from thermojax.conduction.materials import STILL_AIR, AirGap, Material
from thermojax.conduction.pytree import Number, as_float, namespace, positive, require_count
from thermojax.conduction.slab import Settled, Slab
from thermojax.conduction.solution import as_axis
from thermojax.conduction.volume.mesh import (
    LateralAxis,
    Void,
    VolumeMesh,
    columns_of,
    diffusivities,
    outer_cells,
)
from thermojax.conduction.volume.solver import (
    TOLERANCE,
    Attempt,
    SurfaceSolution,
    VolumeProblem,
    checked,
    sound_solution,
    with_error,
)
from thermojax.conduction.volume.time_grid import StepSequence, compiled_if_traced, interpolation
from thermojax.conduction.volume.time_stepping import front_contrast
from thermojax.devices import on_host, quick_compilation
from thermojax.sharding import over_devices

_RINGS = 48  # at first
_TOGETHER = 18  # discs that are stepped as one: a single disc's rows are too short to keep a core busy
_TABLE_ERROR = 0.03  # of a table's largest contrast


class DiscSolution(SurfaceSolution):
    """The front face over a round void. `surface` is its temperature in °C, [t, n].

    Args:
        times: In s.
        sound: [t]: the front face with no void, in °C.
        contrast: [t, n]: what the voids add to it, in K.
        status: A `Status`. Where it is not OK, the temperatures are NaN.
        statistics: The `error_estimate` in K, and the counts that were used.
        r: [n]: distances from the axis in m, from 0.
    """

    r: Number

    __repr__ = SurfaceSolution.__repr__


class Discs(NamedTuple):
    """r[..., n] in m from each void's middle, contrast[..., t, n] in K, and the sound face's °C [t]."""

    r: np.ndarray
    contrast: np.ndarray
    sound: np.ndarray


def solve_disc(
    slab: Slab,
    radius: Number,
    depth: Number,
    thickness: Number,
    material: Material | AirGap,
    times: Number,
    *,
    tolerance: float = TOLERANCE,
    rings: int | None = None,
    cells: int | None = None,
    steps: int | None = None,
) -> DiscSolution:
    """The front face of a wall over a disc-shaped void.

    Args:
        slab: The sound wall.
        radius: In m.
        depth: Of the disc's front side, in m.
        thickness: In m.
        material: What fills the disc.
        times: In s.
        tolerance: The largest error estimate accepted, in K. `math.inf` accepts any.
        rings: Half of them lie within the radius. By default they are refined too; the error of a fixed
            number is not in the estimate.
        cells: An even number of cells through the wall; by default refined until the tolerance is met.
        steps: An even number of time steps, likewise.
    """
    require_count("rings", rings, 8)
    void = Void(1.0, depth, thickness, material)
    times, radius = as_axis(times, "times"), as_float(radius, "radius")
    valid = checked(slab, [void], times, positive("radius", radius))
    problem = VolumeProblem.of(slab, [void], times, None, tolerance, cells, steps, radius)

    def attempt(refinement: float, runs: StepSequence) -> Attempt:
        counts = {"rings": rings or int(refinement) * _RINGS}
        counts["cells"] = problem.cells_at(refinement, (counts["rings"],), runs)
        meshes = _meshes(
            counts["rings"], not rings, counts["cells"], slab, void, radius, times, problem.scales[-2:]
        )
        contrast, errors = _about_axis(outer_cells(slab, [void], counts["cells"]), slab, void, meshes, runs)
        return Attempt(contrast, errors, counts, meshes.r)

    return DiscSolution(*problem.solved(attempt, not (rings and cells), valid))


def solve_discs(
    slab: Slab,
    radius: ArrayLike,
    depth: ArrayLike,
    thickness: ArrayLike,
    material: Material | AirGap,
    times: np.ndarray,
    rings: int = 32,
) -> Discs:
    """`solve_disc` for arrays of sizes, which are broadcast together. It takes no traced values.

    Steps and cells are refined to 3% of the table's largest contrast, or to 0.05 K if that is more.
    """
    sizes = [one.astype(float) for one in np.broadcast_arrays(radius, depth, thickness)]
    lowest, highest = np.argmax(sizes[1] + sizes[2]), np.argmin(sizes[1])
    voids = [Void(1.0, sizes[1].flat[one], sizes[2].flat[one], material) for one in (highest, lowest)]
    checked(slab, voids, times)
    problem = VolumeProblem.of(slab, voids[:1], times, None, TOLERANCE, None, None, 0.0)

    def attempt(refinement: float, runs: StepSequence) -> Attempt:
        counts = {"rings": rings, "cells": problem.cells_at(refinement, (rings,), runs)}
        shared = slab, material, times, problem.scales[-2:], runs
        contrast, errors, r = _table(*counts.values())(shared, [one.ravel() for one in sizes])
        allowed = max(1, _TABLE_ERROR * abs(contrast).max() / TOLERANCE)
        return Attempt(contrast, errors.max(0) / allowed, counts, r)

    with on_host():
        contrast, _, _, r = problem.refined(attempt, True, TOLERANCE)
    shape = sizes[0].shape
    return Discs(r.reshape(*shape, -1), contrast.reshape(*shape, len(times), -1), sound_face(slab, times))


def sound_face(slab: Slab, times: np.ndarray) -> np.ndarray:
    """The `sound` of `solve_discs` alone."""
    with on_host():
        return np.asarray(sound_solution(slab, times).temperature())[:, 0]


class _Meshes(NamedTuple):
    """A fine and a coarse mesh, stacked, and how each gives the contrast at the distances `r`."""

    levels: VolumeMesh
    to_r: Number  # [level, r, ring]
    r: Number


@compiled_if_traced(0, 1, 2)
def _meshes(
    rings: int,
    halved: bool,
    cells: int,
    slab: Slab,
    void: Void,
    radius: Number,
    times: Number,
    durations: tuple[Number, Number],
) -> _Meshes:
    xp = namespace(slab, void, radius, times, durations)
    finest = 0.24 / (1 / void.depth + 1 / radius)
    reach = _reach(slab, times) + 2 * void.depth

    def edges_of(half: int) -> Number:
        """Rings widen away from the rim. Those that the coarse mesh has to spare lie beyond its reach."""
        inner, outer = (
            finest * xp.expm1(xp.log1p(length / finest) * np.linspace(0, 1, half + 1))
            for length in (radius, reach)
        )
        spare = reach + (outer[-1] - outer[-2]) * np.arange(1, rings - 2 * half + 1)
        return xp.concatenate([xp.zeros(1), radius - inner[-2:0:-1], radius + outer, radius + spare])

    halves = np.array([rings // 2, rings // (4 if halved else 2)])
    edges = xp.stack([edges_of(half) for half in halves])
    centres, inner, width = (edges[:, 1:] + edges[:, :-1]) / 2, edges[:, 1:-1], xp.diff(edges)
    size, before, after = centres * width, width[:, :-1] / (2 * inner), width[:, 1:] / (2 * inner)
    difference = np.diff(np.eye(rings), axis=0) / xp.sqrt(size[:, None] * (before + after)[..., None])
    eigenvalues, modes = xp.linalg.eigh((difference[..., None] * difference[:, :, None]).sum(1))
    axis = LateralAxis(size, before, after, modes / xp.sqrt(size)[..., None], xp.maximum(eigenvalues, 0))
    footprints = (np.arange(rings) < halves[:, None, None]).astype(float)
    rim_cell = width[np.arange(2), halves - 1]
    columns = columns_of(cells, slab, [void], finest, *durations)

    # The profile is even in r, so the first two rings are mirrored about the axis.
    r, mirrored, to_r = xp.append(0, centres[0]), np.r_[1, 0, :rings], []
    for own in centres:
        nodes, weights = interpolation(xp.append(-own[1::-1], own), r)
        to_r.append((weights[..., None] * xp.asarray(np.eye(rings)[mirrored])[nodes]).sum(1))
    return _Meshes(VolumeMesh(columns, [axis], footprints, rim_cell), xp.stack(to_r), r)


def _reach(slab: Slab, times: Number) -> Number:
    """How far sideways heat has had time to spread, in m."""
    xp = namespace(slab, times)
    materials = [STILL_AIR if isinstance(solid.material, AirGap) else solid.material for solid in slab.solids]
    thickness = xp.array([solid.thickness for solid in slab.solids])
    capacity = xp.array([material.heat_capacity for material in materials])
    diffusivity = xp.array(diffusivities(materials))
    elapsed = times.max() + slab.spin_up
    if isinstance(slab.initial_temperature, Settled):
        # The time in which the wall loses its heat through a face with h = 10 W/m²K.
        elapsed += (thickness * capacity).sum() * ((thickness / (diffusivity * capacity)).sum() / 2 + 0.1)
    # Air is the quickest of all to diffuse, but carries too little heat to widen the disturbance.
    return 4 * xp.sqrt(xp.where(capacity > capacity.max() / 100, diffusivity, 0).max() * elapsed)


@compiled(0)
def _about_axis(
    outer: int, slab: Slab, void: Void, meshes: _Meshes, runs: StepSequence
) -> tuple[Number, Number]:
    def solve_on(level: tuple[VolumeMesh, Number], run: StepSequence) -> Number:
        mesh, to_r = level
        return jnp.matmul(front_contrast(outer, slab, [void], None, mesh, run), to_r.T, precision="highest")

    return with_error(solve_on, (meshes.levels, meshes.to_r), runs)


@cache
def _table(rings: int, cells: int) -> Callable[[Any, Any], Any]:
    def discs(shared: tuple[Any, ...], sizes: list[jax.Array]) -> Any:
        slab, material, times, durations, runs = shared

        def one(size: list[jax.Array]) -> Any:
            void = Void(1.0, size[1], size[2], material)
            meshes = _meshes(rings, False, cells, slab, void, size[0], times, durations)
            return *_about_axis(outer_cells(slab, [void], cells), slab, void, meshes, runs), meshes.r

        # A remainder would be compiled apart.
        together = max(n for n in range(1, _TOGETHER + 1) if len(sizes[0]) % n == 0)
        return jax.lax.map(one, sizes, batch_size=together)

    return over_devices(discs, local=True, compiler_options=quick_compilation())
