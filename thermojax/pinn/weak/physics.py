"""What the weak form needs to know of a `HeatEquation` or a `Body`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.body import Body
from thermojax.conduction.compiling import compiled
from thermojax.conduction.faces import Dirichlet
from thermojax.conduction.finite_element.assembly import conductivity_tensor
from thermojax.conduction.finite_element.elements import Facets
from thermojax.conduction.finite_element.surface import Loads, loads_on
from thermojax.conduction.finite_element.time_grid import time_scale
from thermojax.conduction.forcing import Decay, Sampled, Signal, Sinusoid, Sum, average, evaluate, knowing
from thermojax.conduction.geometry.meshing import Grading, graded
from thermojax.conduction.geometry.simplices import Geometry, place
from thermojax.conduction.pytree import Number
from thermojax.errors import InputError
from thermojax.pinn.equation import HeatEquation

# From temperatures [time, point] and times, to a heat input or Dirichlet values, and the derivative of those.
# A body's take None for the times, and then give the mean forcing's.
Input = Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]
Coefficient = Callable[[np.ndarray, int], np.ndarray]  # at points of one region


@dataclass(frozen=True, eq=False)
class Physics:
    """capacity ∂u/∂t = ∇·(conductivity ∇u) + source, on a mesh whose labels are the boundaries.

    Attributes:
        conductivity: Gives tensors [point, axis, axis].
        source: From points and their regions.
        boundary: From the facets of each label. Its points are theirs [point, facet], flattened and joined.
        dirichlet: For each label, whether `boundary` gives u there, and not the heat flux in.
        initial: Or "steady" or "periodic".
        knots: The times that no window straddles, from the first to the last. None if steady.
        longest: The longest time window.
        onset: The time after the start at which the solution must be accurate.
        uniform: Whether the source is one number in each region.
        invariant: Whether it is known to be linear, with coefficients that do not change with time.
        contacts: The resistance between each pair of regions, if there is one.
        levels: Heights at which a boundary condition changes.
        periods: Of the forcing.
        surveyed: Whether it has functions of the user's, which may hold anything.
    """

    mesh: Geometry
    conductivity: Coefficient
    capacity: Coefficient
    source: Callable[[np.ndarray, np.ndarray], Input]
    boundary: Callable[[list[Facets]], Input]
    dirichlet: list[bool]
    initial: Coefficient | str
    knots: np.ndarray | None
    longest: float
    onset: float
    uniform: bool
    invariant: bool = False
    axisymmetric: bool = False
    contacts: Mapping[frozenset[int], float] = field(default_factory=dict)
    levels: tuple[float, ...] = ()
    periods: tuple[float, ...] = ()
    surveyed: bool = False


def of_equation(equation: HeatEquation) -> Physics:
    mesh, duration = equation.domain.mesh, equation.duration

    def coefficient(name: str) -> Coefficient:
        given = getattr(equation, name)

        def at(points: np.ndarray, region: int) -> np.ndarray:
            if not callable(given):
                return np.broadcast_to(given, (len(points), *np.shape(given)))
            values = np.concatenate([_in_space(given, block) for block in _blocks(points)])[: len(points)]
            valid = np.isfinite(values) & ((values > 0) | (name == "initial"))
            if not valid.all():
                need = "finite" if name == "initial" else "positive"
                raise InputError(
                    f"{name} must be {need}, and is not at {place(points[np.nonzero(~valid)[0][0]])}"
                )
            return values

        return at

    def heat_input(given: Any, points: np.ndarray, takes_u: bool = True) -> Input:
        def at(u: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if not callable(given):
                return np.full_like(u, given), np.zeros_like(u)
            found = [
                _in_time(given, takes_u, duration is not None, own, block, t)
                for own, block in zip(_blocks(u.T), blocks, strict=True)
            ]
            return tuple(np.concatenate(found, 1)[:, : len(points)].mT)

        blocks = [jnp.asarray(block) for block in _blocks(points)] if callable(given) else []
        return at

    def boundary(parts: list[Facets]) -> Input:
        points = [one.points().reshape(-1, mesh.dimensions) for one in parts]
        inputs = [
            heat_input({**equation.inflow, **equation.dirichlet}.get(tag, 0.0), own, tag in equation.inflow)
            for tag, own in zip(equation.domain.tags, points, strict=True)
        ]
        stops = np.cumsum(list(map(len, points)))[:-1]
        return lambda u, t: tuple(
            np.concatenate([one(own, t) for one, own in zip(inputs, np.split(u, stops, 1), strict=True)], 2)
        )

    def conductivity(points: np.ndarray, region: int) -> np.ndarray:
        return coefficient("conductivity")(points, region).reshape(len(points), -1, 1) * np.eye(
            mesh.dimensions
        )

    return Physics(
        mesh,
        conductivity,
        coefficient("capacity"),
        lambda points, regions: heat_input(equation.source, points),
        boundary,
        [tag in equation.dirichlet for tag in equation.domain.tags],
        coefficient("initial"),
        None if duration is None else np.array([0, duration]),
        (duration or 0) / 16,
        (duration or 0) / 50,
        not callable(equation.source),
        surveyed=True,
    )


def _blocks(rows: np.ndarray) -> np.ndarray:
    """Of one of two sizes, so that a user's function is compiled at most twice."""
    size = 512 if len(rows) < 4096 else 4096
    return np.resize(rows, (-(-len(rows) // size), size, *rows.shape[1:]))


@compiled(0)
def _in_space(function: Callable[..., Number], points: Number) -> Number:
    return jax.vmap(lambda point: jnp.asarray(function(*point), float))(points)


@compiled(0, 1, 2)
def _in_time(
    function: Callable[..., Number], takes_u: bool, takes_t: bool, u: Number, points: Number, t: Number
) -> Number:
    """[value or slope, point, time]."""

    def at(point: Number, u: Number, t: Number) -> Number:
        def value(u: Number) -> Number:
            return jnp.asarray(function(*[u] * takes_u, *point, *[t] * takes_t), float)

        return jnp.stack(jax.jvp(value, (u,), (1.0,)))

    return jax.vmap(jax.vmap(at, (None, 0, 0), 1), (0, 0, None), 1)(points, u, t)


def refuse_laws(body: Body) -> None:
    if body.laws or np.isfinite(body.placed).any() or not body.is_linear_inside:
        raise InputError(
            "the PINN cannot solve a body with hydration, freezing, pipes, placed regions or a conductivity "
            "that depends on temperature: use finite elements"
        )


def of_body(body: Body, first_output: float) -> Physics:
    """Its u is the rise over `body.reference`."""
    refuse_laws(body)
    mesh, names = body.geometry, [region.name for region in body.regions]
    if mesh.polygons:  # as few cells as there can be
        mesh = graded(mesh, Grading([math.inf] * len(body.names), [], math.inf), 1e-3)
        used = np.unique(mesh.cells)
        mesh = replace(
            mesh,
            points=mesh.points[used],
            cells=np.searchsorted(used, mesh.cells),
            facets=np.searchsorted(used, mesh.facets),
        )
    dirichlet = [isinstance(face, Dirichlet) and water is None for face, water in body.conditions]
    tensors = [np.asarray(conductivity_tensor(region, mesh.dimensions)) for region in body.regions]
    levels = [water.level for _, water in body.conditions if water is not None]
    coefficients = [getattr(part, "h", 0) for both in body.conditions for part in both]

    def boundary(parts: list[Facets]) -> Input:
        # Counts are padded to a power of four, so that few refinements compile anew.
        counts = [len(one.cell) and 4 ** math.ceil(math.log(max(len(one.cell), 64), 4)) for one in parts]
        padded = [
            one._replace(cell=np.resize(one.cell, count), opposite=np.resize(one.opposite, count))
            for one, count in zip(parts, counts, strict=True)
        ]
        sizes = [(len(one.rule[1]), len(one.cell), count) for one, count in zip(parts, counts, strict=True)]
        real = np.concatenate([np.tile(np.arange(count) < own, rule) for rule, own, count in sizes])
        fixed = np.repeat(dirichlet, [rule * own for rule, own, _ in sizes])
        loads = jax.device_put(loads_on(body, padded))

        def at(u: np.ndarray, t: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            rise = np.zeros((len(u), len(real)))
            rise[:, real] = u * ~fixed
            now = loads if t is not None else _averaged(loads, body.begin, body.end)
            flux, h = np.asarray(_fluxes(now, rise, np.full(len(u), body.begin) if t is None else t))[
                ..., real
            ]
            return flux / np.where(fixed, h, 1), -h * ~fixed

        return at

    def source(points: np.ndarray, regions: np.ndarray) -> Input:
        sources = [region.source for region in body.regions]

        def at(u: np.ndarray, t: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            if t is None or not any(isinstance(one, Signal) for one in sources):
                heating = np.array([average(one, body.begin, body.end) for one in sources])
            else:
                heating = np.asarray(_heating(sources, t))
            return np.broadcast_to(heating[..., regions], u.shape), np.zeros_like(u)

        return at

    span = body.end - body.begin
    samples = [one.times for one in body.signals() if isinstance(one, Sampled)]
    samples += [one.time_constant * np.array([2, 6, 14]) for one in body.signals(Decay)]
    knots = np.unique(
        np.concatenate([[body.begin, 0, body.end], body.events, *samples]).clip(body.begin, body.end)
    )
    knots = knots[np.r_[np.diff(knots) > 1e-12 * span, True]]
    smooth = [time_scale(one, span) for one in body.signals() if not isinstance(one, Sampled | Decay | Sum)]
    return Physics(
        mesh,
        lambda points, region: np.broadcast_to(tensors[region], (len(points), *tensors[region].shape)),
        lambda points, region: np.full(len(points), body.regions[region].material.heat_capacity),
        source,
        boundary,
        dirichlet,
        (lambda points, region: np.zeros(len(points))) if body.start == "uniform" else body.start,
        None if body.is_steady else knots,
        min([span / 8, *(math.pi * one for one in smooth)]),
        first_output - body.begin,
        True,
        body.is_linear and not any(isinstance(one, Signal) for one in (*coefficients, *levels)),
        body.axisymmetric,
        {frozenset(map(names.index, one.regions)): float(one.resistance) for one in body.contacts},
        tuple(float(level) for level in levels if not isinstance(level, Signal)),
        tuple({float(one.period) for one in body.signals() if isinstance(one, Sinusoid)}),
    )


@compiled()
def _averaged(loads: Loads, begin: Number, end: Number) -> Loads:
    return knowing(loads, begin, loads.means(begin, end))


@compiled()
def _fluxes(loads: Loads, rise: Number, t: Number) -> Number:
    return jnp.stack(jax.vmap(loads.flux)(rise, t))


@compiled()
def _heating(sources: list[Any], t: Number) -> Number:
    return jax.vmap(lambda t: jnp.array([evaluate(one, t) for one in sources]))(t)
