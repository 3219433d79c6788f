"""The heat equation on a shape, declared by its coefficients and its conditions."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import compiled
from thermojax.conduction.geometry.simplices import SAME
from thermojax.conduction.pytree import Number, ValueRule, as_float, finite, positive, static
from thermojax.devices import float64
from thermojax.errors import InputError
from thermojax.pinn.checks import check_counts, positive_number
from thermojax.pinn.domain import Axis, Box, derivative, divergence, gradient
from thermojax.pinn.problem import Problem, Site, Term
from thermojax.pinn.shapes import Shape

Coefficient = float | Callable[..., Number]


class _Conditions(dict[str, Coefficient]):
    """A dictionary that is never changed, and so can be structure to JAX."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


class HeatEquation(Problem):
    """capacity ∂u/∂t = ∇·(conductivity ∇u) + source, in any consistent units.

    Each function is a JAX function of scalars. It takes the time t last, and only if there is a duration.
    Tags in neither `dirichlet` nor `inflow` are insulated.

    For `train` it is in strong form, with a network for each region of the domain. The terms are "pde",
    "initial", "interface" and one for each tag.

    Attributes:
        domain: A shape.
        conductivity: In W/(m K): a number, one for each axis, or a function (x, y[, z]) that gives either.
        source: In W/m³: a number or a function (u, x, y[, z][, t]).
        dirichlet: For each tag, u there: a number or a function (x, y[, z][, t]).
        inflow: For each tag, conductivity ∂u/∂n along the outward normal, in W/m²: a number or a function
            (u, x, y[, z][, t]).
        initial: u at t = 0, or a steady problem's first guess: a number or a function (x, y[, z]).
        duration: In s, or None for the steady state.
        capacity: The volumetric heat capacity in J/(m³ K): a number or a function (x, y[, z]).
        points: For `train`, the number of collocation points in each region. Each condition gets a quarter.
    """

    domain: Shape = static()
    conductivity: Coefficient | Sequence[float] = static(default=1.0)
    source: Coefficient = static(default=0.0)
    dirichlet: Mapping[str, Coefficient] = static(default=_Conditions())
    inflow: Mapping[str, Coefficient] = static(default=_Conditions())
    initial: Coefficient = static(default=0.0)
    duration: float | None = static(default=None)
    capacity: Coefficient = static(default=1.0)
    points: int = static(default=2048)

    def converted(self) -> dict[str, Any]:
        if not isinstance(self.domain, Shape):
            raise InputError(f"domain must be a shape such as pinn.Rectangle, not {self.domain!r}")
        check_counts(4, points=self.points)
        fields = {name: _coefficient(getattr(self, name), name) for name in ("source", "initial", "capacity")}
        fields["conductivity"] = _coefficient(self.conductivity, "conductivity", self.domain.mesh.dimensions)
        for name in ("dirichlet", "inflow"):
            if not isinstance(given := getattr(self, name), Mapping):
                raise InputError(f"{name} must be a dictionary from tags to values, not {given!r}")
            self.domain.labels(*given)
            fields[name] = _Conditions({tag: _coefficient(given[tag], f"{name}[{tag!r}]") for tag in given})
        space = ", ".join("xyz"[: self.domain.mesh.dimensions])
        point = space + ", t" * (self.duration is not None)
        for name, value, arguments in [
            *((name, fields[name], space) for name in ("conductivity", "capacity", "initial")),
            ("source", self.source, f"u, {point}"),
            *((f"dirichlet[{tag!r}]", one, point) for tag, one in self.dirichlet.items()),
            *((f"inflow[{tag!r}]", one, f"u, {point}") for tag, one in self.inflow.items()),
        ]:
            if callable(value) and not _takes(value, arguments.split(", ")):
                raise InputError(f"{name} must be a number or a function of ({arguments})")
        if twice := self.dirichlet.keys() & self.inflow.keys():
            raise InputError(f"the tag {min(twice)!r} is in both dirichlet and inflow")
        return fields | {
            "duration": None if self.duration is None else positive_number(self.duration, "duration")
        }

    def rules(self) -> Iterator[ValueRule]:
        for name in ("conductivity", "capacity"):
            if not callable(value := getattr(self, name)):
                yield positive(name, np.asarray(value))

    @property
    def is_linear(self) -> bool:
        return not any(map(callable, (self.source, *self.inflow.values())))

    def locate(self, points: np.ndarray) -> np.ndarray:
        return self.domain.locate(points)

    def boxes(self) -> list[Box]:
        time = (Axis(0.0, self.duration),) if self.duration else ()
        regions = range(self.domain.mesh.region.max() + 1)
        return [Box(self.domain.axes(region) + time, *_levels(self._plain)) for region in regions]

    def terms(self) -> list[Term]:
        def scaled(residual: Callable[..., Number]) -> Callable[..., Number]:
            return lambda *arguments: residual(offset, *arguments) / gain

        offset, gain = _levels(self._plain)
        return [term._replace(residual=scaled(term.residual)) for term in _terms(self._plain)]

    @property
    def _plain(self) -> Any:
        """A key to what is derived from the equation, equal for its copies within traces."""
        own = {field.name: getattr(self, field.name) for field in dataclasses.fields(HeatEquation)}
        return jax.tree.structure(HeatEquation(**own))


@lru_cache(32)
def _terms(key: Any) -> list[Term]:
    """Each residual as the error in u that it would cause, which needs no weights.

    Each first takes a typical u, at which the laws are linearised for that.
    """
    equation = key.unflatten([])
    shape, mesh, few = equation.domain, equation.domain.mesh, equation.points // 4
    regions, axes = [(region,) for region in range(mesh.region.max() + 1)], mesh.dimensions
    length = mesh.volumes.sum() / shape.boundary(shape.tags, 1).sizes.sum()

    def conductivity(point: Any, normal: Number = 0.0) -> Number:
        """Just behind a boundary, since it may jump there."""
        behind = jnp.stack(point[:axes]) - SAME * mesh.size * normal
        return _at(equation.conductivity, *behind)

    def flux(u: Callable, normal: Number, *point: Number) -> Number:
        return conductivity(point, normal) * gradient(u, axes)(*point)

    def stiffness(law: Coefficient, offset: Number, point: Any) -> Number:
        return abs(derivative(partial(_at, law), 0)(offset, *point))

    def pde(offset: Number, site: Site, u: Callable) -> Number:
        point = site.point
        gained = divergence(partial(flux, u, 0.0), axes)(*point) + _at(equation.source, u(*point), *point)
        admittance = conductivity(point).max() / length**2 + stiffness(equation.source, offset, point)
        if not equation.duration:
            return gained / admittance
        capacity = _at(equation.capacity, *point[:axes])
        return (gained - capacity * derivative(u, axes)(*point)) / (admittance + capacity / equation.duration)

    def initial(offset: Number, site: Site, u: Callable) -> Number:
        return u(*site.point) - _at(equation.initial, *site.point[:axes])

    def boundary(tag: str, offset: Number, site: Site, u: Callable) -> Number:
        point, normal, law = site.point, site.normal, equation.inflow.get(tag, 0.0)
        if tag in equation.dirichlet:
            return u(*point) - _at(equation.dirichlet[tag], *point)
        admittance = conductivity(point, normal).max() / length + stiffness(law, offset, point)
        return ((flux(u, normal, *point) * normal).sum() - _at(law, u(*point), *point)) / admittance

    def interface(offset: Number, site: Site, u: Callable, v: Callable) -> Number:
        point, normal = site.point, site.normal
        lost = ((flux(u, normal, *point) - flux(v, -normal, *point)) * normal).sum()
        admittance = (conductivity(point, normal) + conductivity(point, -normal)).max() / length
        return jnp.stack([u(*point) - v(*point), lost / admittance])

    terms = [Term("pde", pde, regions, [shape.inside(equation.points, *one) for one in regions])]
    if equation.duration:
        terms.append(Term("initial", initial, regions, [shape.inside(few, *one, "low") for one in regions]))
    for label, tag in enumerate(shape.tags):
        owners = [(int(one),) for one in np.unique(mesh.region[mesh.owners()[0][mesh.label == label]])]
        terms.append(
            Term(tag, partial(boundary, tag), owners, [shape.boundary(tag, few, *one) for one in owners])
        )
    touching = np.unique(np.sort(mesh.region[mesh.pairs // (axes + 1)], 0), axis=1).T.tolist()
    if pairs := [(first, second) for first, second in touching if first != second]:
        terms.append(Term("interface", interface, pairs, [shape.interface(*pair, few) for pair in pairs]))
    return terms


@lru_cache(32)
def _levels(key: Any) -> tuple[float, float]:
    """The middle of the prescribed values of u, and the largest error of a field that stays there."""
    duration, random, sites = key.unflatten([]).duration, np.random.default_rng(0), []
    for term in _terms(key):
        placed = [patch.place(random.random((64, patch.freedom))) for patch in term.patches]
        points, normals = map(np.vstack, zip(*placed, strict=True))
        times = [random.uniform(0, duration, len(points))] if duration else []
        sites.append(Site(None, (*points.T, *times), None, normals))
    with float64(), jax.core.eval_context():
        offset, gain = map(float, _levels_at(key, sites))
    return offset, gain or 1.0


@compiled(0, shared=True)
def _levels_at(key: Any, sites: list[Site]) -> tuple[jax.Array, jax.Array]:
    def errors(offset: Number, term: Term, sites: Site) -> jax.Array:
        fields = [lambda *point: jnp.asarray(offset)] * len(term.owners[0])
        values = jax.vmap(lambda site: term.residual(offset, site, *fields))(sites)
        return jnp.nan_to_num(values.ravel(), posinf=0, neginf=0)  # training names what is not finite

    terms, prescribed = list(zip(_terms(key), sites, strict=True)), ("initial", *key.unflatten([]).dirichlet)
    given = jnp.hstack([-errors(0.0, *one) for one in terms if one[0].name in prescribed] or [0.0])
    offset = (given.min() + given.max()) / 2
    return offset, abs(jnp.hstack([errors(offset, *one) for one in terms])).max()


def _at(coefficient: Any, *arguments: Number) -> Number:
    return jnp.asarray(coefficient(*arguments) if callable(coefficient) else coefficient, float)


def _takes(function: Callable[..., Number], arguments: list[str]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)  # it has no signature
    return True


def _coefficient(value: Any, name: str, axes: int | None = None) -> Any:
    """A function, a float, or a tuple with a float for each of the `axes`."""
    if callable(value):
        return value
    number = as_float(value, name)
    if np.shape(number) not in ((), (axes,)) or not np.all(finite(name, number).holds):
        choices = f", one for each of the {axes} axes," if axes else ""
        raise InputError(f"{name} must be a finite number{choices} or a function, not {value!r}")
    return tuple(number.tolist()) if np.ndim(number) else number
