"""The residuals of a wall over one time window, and the terms that a user adds to them."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, Self

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.faces import Dirichlet
from thermojax.conduction.forcing import evaluate
from thermojax.conduction.pytree import Node, Number, ValueRule, celsius, enforce, non_negative, static
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import as_axis, within
from thermojax.errors import InputError
from thermojax.pinn.domain import Box, Graded, SquareRoot, derivative, pick, value_and_slope
from thermojax.pinn.problem import Points, Problem, Site, Term
from thermojax.pinn.slab.scales import DIRICHLET_H, Admittances
from thermojax.pinn.slab.singularities import EnrichedBox, ShortTimeSolution

Temperature = Callable[[Number, Number], Number]


def conductivity(slab: Slab, layer: Number, temperature: Number) -> Number:
    """k in the solid layer with a traced index."""
    return jnp.stack([solid.conductivity(temperature) for solid in slab.solids])[layer]


def state(slab: Slab, layer: Number, field: Temperature, x: Number, t: Number) -> tuple[Number, Number]:
    """The temperature, and Fourier's flux from front to back."""
    temperature, slope = value_and_slope(field, 0, x, t)
    return temperature, -conductivity(slab, layer, temperature) * slope


class GradedDepth(Graded):
    """Refined towards points a margin beyond each end: the sides of the subdomain's whole layer."""

    low_margin: Number = 0.0
    high_margin: Number = 0.0

    def distances(self, x: Number) -> tuple[Number, Number]:
        return x - self.low + self.low_margin, self.high - x + self.high_margin


class WindowTerms(Protocol):
    """Further terms of one time window, as a pytree."""

    @property
    def is_linear(self) -> bool: ...

    def terms(self, problem: "WallProblem") -> list[Term]: ...


class ExtraResidual(Protocol):
    """A residual of the user's own."""

    def within(self, slab: Slab, start: float, end: float) -> WindowTerms:
        """The part that applies to one time window."""


class WallProblem(Problem):
    """A wall in one time window. Each residual is scaled to a temperature error, relative to `rise`."""

    slab: Slab  # with a layer for each subdomain
    time: SquareRoot
    grading: dict[str, Number]  # the keywords of `GradedDepth`, each [layer]
    offset: Number  # [layer]
    corners: ShortTimeSolution | None
    pinned: Number
    rise: Number
    planes: Admittances
    faces: Number  # the two faces' admittances
    start: Points  # the temperatures that the window starts from
    extras: tuple[WindowTerms, ...]
    resolution: tuple[int, int] = static()  # collocation points along depth and time
    layers: tuple[int, ...] = static()  # the user's solid layer that each subdomain is part of

    @property
    def is_linear(self) -> bool:
        return self.slab.is_linear and all(extra.is_linear for extra in self.extras)

    def boxes(self) -> list[Box]:
        edges = self.slab.edges
        depths = [GradedDepth(edges[i], edges[i + 1], **pick(self.grading, i)) for i in range(len(edges) - 1)]
        parts = [
            ((depth, self.time), self.offset[i], self.rise, self.pinned) for i, depth in enumerate(depths)
        ]
        if self.corners is None:
            return [Box(*part) for part in parts]
        return [EnrichedBox(*part, pick(self.corners, i)) for i, part in enumerate(parts)]

    def terms(self) -> list[Term]:
        layers = [(i,) for i in range(len(self.slab.solids))]
        along = self.resolution[1] * 3 // 2
        terms = [
            Term("pde", self.heat_equation, layers, self.resolution),
            Term("initial", self.initial_condition, layers, self.start),
            Term("front", self.front_face, layers[:1], ("low", along)),
            Term("back", self.back_face, layers[-1:], ("high", along)),
            Term("interface", self.interface, [(i, i + 1) for (i,) in layers[:-1]], ("high", along)),
        ]
        terms += [term for extra in self.extras for term in extra.terms(self)]
        return [term for term in terms if term.owners]

    def heat_equation(self, site: Site, field: Temperature) -> Number:
        """ρc ∂T/∂t + ∂q/∂x = Q."""
        layer, (x, t), slab = site.member, site.point, self.slab
        capacity = jnp.stack([solid.material.heat_capacity for solid in slab.solids])[layer]
        source = jnp.stack([evaluate(solid.source, t) for solid in slab.solids])[layer]
        divergence = derivative(lambda x, t: state(slab, layer, field, x, t)[1], 0)(x, t)
        imbalance = capacity * derivative(field, 1)(x, t) + divergence - source
        density, emphasis = self._grading_at(layer, x)
        absorbed = capacity / (self.time.high - self.time.low) + self.planes.middle[layer] * density
        return imbalance / absorbed * emphasis * self._weight(t)

    def initial_condition(self, site: Site, field: Temperature) -> Number:
        _, emphasis = self._grading_at(site.member, site.point[0])
        return (field(*site.point) - site.data) * emphasis / self.rise

    def interface(self, site: Site, ahead: Temperature, behind: Temperature) -> Number:
        """The flux is continuous, and the temperature drops by R q."""
        edge = site.member + 1
        temperature, flux = state(self.slab, edge - 1, ahead, *site.point)
        next_temperature, next_flux = state(self.slab, edge, behind, *site.point)
        jump = temperature - next_temperature - jnp.array(self.slab.contacts)[edge] * next_flux
        return jnp.stack([jump, (flux - next_flux) / self.planes.edge[edge]]) * self._weight(site.point[1])

    def front_face(self, site: Site, field: Temperature) -> Number:
        return self._face(0, *state(self.slab, 0, field, *site.point), site.point[1])

    def back_face(self, site: Site, field: Temperature) -> Number:
        temperature, flux = state(self.slab, -1, field, *site.point)
        return self._face(-1, temperature, -flux, site.point[1])

    def _face(self, side: int, temperature: Number, inflow: Number, t: Number) -> Number:
        face = (self.slab.front, self.slab.back)[side]
        surface = temperature + self.slab.contacts[side] * inflow
        if isinstance(face, Dirichlet):
            mismatch = DIRICHLET_H * (surface - evaluate(face.temperature, t))
        else:
            mismatch = inflow - face.heat_flux(surface, t)
        return mismatch / self.faces[side] * self._weight(t)

    def _weight(self, t: Number) -> Number:
        """dt/d√t: the first instants of a window have many points, and count for little."""
        return self.time.warp(t) / self.time.warp(self.time.high) / self.rise

    def _grading_at(self, layer: Number, x: Number) -> tuple[Number, Number]:
        """Network inputs per metre, and extra weight where one input stands for a great thickness."""
        edges = jnp.array(self.slab.edges)
        axis = GradedDepth(edges[layer], edges[layer + 1], **pick(self.grading, layer))
        density: Any = derivative(axis.fraction, 0)
        finest = jnp.maximum(density(axis.low), density(axis.high))
        return density(x), jnp.minimum((finest / density(x)) ** 0.75, 1e3)


class Residual(Node):
    """A residual of your own, as a further term of `MSPINN`'s loss.

    Attributes:
        name: The term's name, for loss weights and messages.
        function: `function(temperature, x, t)` should vanish. `temperature(x, t)` is the layer's field in °C,
            with x in m and t in s.
        weight: Multiplies its square. At 1, a value of one counts as much as an error of 1 K.
        layers: The indices of the solid layers in which it applies, by default all.
        side: "front" or "back" to apply it on that side of each layer only.
    """

    name: str = static()
    function: Callable[[Temperature, Number, Number], Number] = static()
    weight: Number = 1.0
    layers: tuple[int, ...] | None = static(default=None)
    side: str | None = static(default=None)

    def converted(self) -> dict[str, Any]:
        if self.side not in (None, "front", "back"):
            raise InputError(f"side must be 'front', 'back' or None, not {self.side!r}")
        return self.floats("weight") | {"layers": None if self.layers is None else tuple(self.layers)}

    def rules(self) -> Iterable[ValueRule]:
        return [non_negative("weight", self.weight)]

    @property
    def is_linear(self) -> bool:
        return False

    def within(self, slab: Slab, start: float, end: float) -> Self:
        return self

    def terms(self, problem: WallProblem) -> list[Term]:
        def residual(site: Site, field: Temperature) -> Number:
            return jnp.sqrt(self.weight) * self.function(field, *site.point) / problem.rise

        depth, time = problem.resolution
        region: Any = {None: depth, "front": "low", "back": "high"}[self.side], time
        if not set(self.layers or ()) <= set(problem.layers):
            raise InputError(
                f"{self.name}: layers must be between 0 and {problem.layers[-1]}, not {self.layers}"
            )
        layers = sorted(set(problem.layers)) if self.layers is None else self.layers
        part = {None: slice(None), "front": slice(1), "back": slice(-1, None)}[self.side]
        owners = [
            (int(i),) for layer in layers for i in np.flatnonzero(np.equal(problem.layers, layer))[part]
        ]
        return [Term(self.name, residual, owners, region)]


class Measurements(Node):
    """Measured temperatures that the field should pass through.

    Attributes:
        x: The sensors' depths in m, or in a body their points [sensor, axis].
        t: The times, in s.
        temperature: °C as an array [t, x]. NaN marks a missing reading.
        weight: At 1, their mean square misfit counts as much as that of a boundary condition.
    """

    x: Number
    t: Number
    temperature: Number
    weight: Number = 1.0

    def converted(self) -> dict[str, Any]:
        x = np.asarray(self.x, float) if np.ndim(self.x) == 2 else as_axis(self.x, "x")
        t, values = as_axis(self.t, "t"), np.asarray(self.temperature, float)
        if values.shape != (len(t), len(x)) and not (len(x) == 1 and values.shape == t.shape):
            raise InputError(f"temperature must have the shape [t, x], {len(t), len(x)}, not {values.shape}")
        return self.floats("weight") | {"x": x, "t": t, "temperature": values.reshape(len(t), len(x))}

    def rules(self) -> Iterable[ValueRule]:
        return non_negative("weight", self.weight), celsius("temperature", np.nan_to_num(self.temperature))

    def within(self, slab: Slab, start: float, end: float) -> "Sensors":
        self.check(slab)
        rows = np.flatnonzero((self.t > start * (1 + 1e-12)) & (self.t <= end * (1 + 1e-12)))
        # Padded to a power of two, so that few windows differ in shape and compile anew.
        size = max(8, 1 << (len(rows) - 1).bit_length())
        t, values = np.full((len(self.x), size), end), np.full((len(self.x), size), np.nan)
        t[:, : len(rows)], values[:, : len(rows)] = self.t[rows], self.temperature[rows].T
        factor = np.isfinite(values) * np.sqrt(self.weight * size / max(len(rows), 1))
        coordinates = np.stack(np.broadcast_arrays(self.x[:, None], t), -1)
        owners = tuple(np.asarray(slab.locate(self.x)).tolist())
        return Sensors(Points(coordinates, (np.nan_to_num(values), factor)), owners)

    def check(self, slab: Slab) -> None:
        """Raise `InputError` unless they lie in the slab and its run."""
        if np.ndim(self.x) > 1:
            raise InputError("in a slab, the measurements' x must be depths and not points")
        enforce([within("x", self.x, slab.thickness, "m"), within("t", self.t, slab.duration, "s")])


class Sensors(Node):
    """Measurements as a term: each depth is a member, owned by the layer that it lies in."""

    points: Points
    owners: tuple[int, ...] = static()

    @property
    def is_linear(self) -> bool:
        return True

    def terms(self, problem: WallProblem) -> list[Term]:
        def residual(site: Site, field: Temperature) -> Number:
            (measured, factor), slab = site.data, problem.slab
            layer = jnp.array(self.owners)[site.member]
            temperature, flux = state(slab, layer, field, *site.point)
            surface = temperature + (site.point[0] == 0) * slab.contacts[0] * flux
            return (surface - measured) * factor / problem.rise

        return [Term("measurements", residual, [(owner,) for owner in self.owners], self.points)]
