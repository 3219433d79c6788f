"""The problem: a stack of layers between two faces."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from thermojax.conduction.faces import Covered, Face, Flux, Robin
from thermojax.conduction.forcing import (
    Decay,
    Forcing,
    Sampled,
    Signal,
    Sinusoid,
    Sum,
    always,
    as_forcing,
    bounds,
)
from thermojax.conduction.laws import Law, Melting
from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.piecewise import as_table, in_order, interpolate, segment_of
from thermojax.conduction.pytree import (
    Node,
    Number,
    ValueRule,
    celsius,
    constant,
    finite,
    namespace,
    non_negative,
    positive,
    static,
    walk,
)
from thermojax.devices import floats
from thermojax.errors import InputError

# Relative allowance at the ends of a range, for sums such as 0.05 + 0.05 + 0.9 in float32.
SLACK = 1e-6

S = TypeVar("S", bound=Signal)


def depth_rounding() -> float:
    """The relative distance within which a depth is on an interface, whose own depth is a rounded sum."""
    return 8 * float(floats().eps)


class Layer(Node):
    """A layer of one material.

    Args:
        thickness: In m.
        material: A `Material` or an `AirGap`.
        source: The heat generated, in W/m³: a number or a forcing.
    """

    thickness: Number
    material: Material | AirGap
    source: Forcing = 0.0

    def converted(self) -> dict[str, Any]:
        if not isinstance(self.material, Material | AirGap):
            raise InputError(f"material must be a Material or an AirGap, not {self.material!r}")
        return self.floats("thickness") | {"source": as_forcing(self.source, "source")}

    def rules(self) -> Iterable[ValueRule]:
        return positive("thickness", self.thickness), *always(finite, "source", self.source)

    def conductivity(self, temperature: Number = 20.0) -> Number:
        """k in W/mK; for an air gap, that of the solid with the same resistance."""
        return self.material.conductivity_at(temperature, self.thickness)


class Contact(Node):
    """A thermal contact resistance, with no thickness. At its depth, solutions report its front side.

    Args:
        resistance: In m²K/W.
    """

    resistance: Number

    def converted(self) -> dict[str, Any]:
        return self.floats("resistance")

    def rules(self) -> Iterable[ValueRule]:
        return [non_negative("resistance", self.resistance)]


def air_gap(thickness: Number, **cavity: Number) -> Layer:
    """A real cavity as a layer.

    Args:
        thickness: In m.
        **cavity: The arguments of `AirGap`.
    """
    return Layer(thickness, AirGap(**cavity))


class Profile(Node):
    """An initial temperature that is piecewise linear in depth.

    Two values at one depth make a step. There the profile has its front side's value, as solutions do at a
    contact.

    Args:
        depths: In m, increasing, from face to face.
        temperatures: At those depths, in °C.
    """

    depths: Number
    temperatures: Number

    def converted(self) -> dict[str, Any]:
        return as_table(self, "depths", "temperatures")

    def rules(self) -> Iterable[ValueRule]:
        yield from in_order("depths", self.depths)
        yield celsius("temperatures", self.temperatures)

    def __call__(self, x: Number) -> Number:
        x = jnp.asarray(x)
        return interpolate(self.depths, self.temperatures, x, "left", depth_rounding() * x)

    def behind(self, x: Number) -> Number:
        """The limit from greater depths, which differs from the value only at a step."""
        x = jnp.asarray(x)
        return interpolate(self.depths, self.temperatures, x, "right", depth_rounding() * x)

    def slope(self, x: Number) -> Number:
        """dT/dx in K/m: at a corner or a step, that in front of it."""
        index = segment_of(self.depths, x * (1 - depth_rounding()), "left")
        width = jnp.diff(self.depths)[index]
        return jnp.diff(self.temperatures)[index] / jnp.where(width > 0, width, jnp.inf)


class Settled(Node):
    """A start that needs no guess. `Slab` makes one from "periodic" or "steady"."""

    periodic: bool = static()


@jax.tree_util.register_static
class _NoSpinUp(float):
    """A zero that is never traced, so that a batch of whole slabs still shares its elapsed times."""


class Slab(Node):
    """Layers from front to back, solved from t = 0 to `duration` in s.

    Args:
        layers: Each a `Layer` or a `Contact`.
        front: The boundary condition at x = 0.
        back: The boundary condition at the far face.
        initial_temperature: A number in °C; a `Profile`; "periodic", the state that constant and sinusoidal
            forcing leads to after a long time; or "steady", the steady state under the forcing's average over
            the run and its spin-up.
        duration: In s.
        spin_up: The initial state is taken so many seconds before t = 0, and the forcing must reach back.
    """

    layers: Sequence[Layer | Contact]
    front: Face
    back: Face
    initial_temperature: Any
    duration: Number
    spin_up: Number = 0.0

    def converted(self) -> dict[str, Any]:
        layers = tuple(self.layers)
        if not all(isinstance(layer, Layer | Contact) for layer in layers):
            raise InputError("layers must be a list of Layer and Contact")
        if not self.solids:
            raise InputError("layers must include at least one layer with a thickness")
        for name in ("front", "back"):
            if not isinstance(getattr(self, name), Face):
                raise InputError(f"{name} must be a face, such as Dirichlet, Flux or Robin")
        run = self.floats("duration", "spin_up")
        if isinstance(run["spin_up"], float) and run["spin_up"] == 0:
            run["spin_up"] = _NoSpinUp()
        return {"layers": layers} | run | self._converted_start()

    def _converted_start(self) -> dict[str, Any]:
        start = self.initial_temperature
        if isinstance(start, str):
            if start not in ("periodic", "steady"):
                raise InputError(
                    f"initial_temperature must be a number, a profile, 'periodic' or 'steady', not {start!r}"
                )
            start = Settled(periodic=start == "periodic")
        if not isinstance(start, Profile | Settled):
            return self.floats("initial_temperature")
        if isinstance(start, Settled):
            if isinstance(self.front, Flux) and isinstance(self.back, Flux):
                raise InputError("initial_temperature must be given: between two fluxes a wall never settles")
            repeats = len(self.signals(Signal)) == len(self.signals(Sinusoid))
            if start.periodic and not (self.is_linear and repeats):
                raise InputError(
                    "initial_temperature 'periodic' needs constant h and conductivity, and forcing that is "
                    "constant or sinusoidal; use 'steady' with a spin_up"
                )
        return {"initial_temperature": start}

    def rules(self) -> Iterator[ValueRule]:
        yield positive("duration", self.duration)
        yield non_negative("spin_up", self.spin_up)
        for prefix, node in walk(self):
            if isinstance(node, Sampled):
                yield from covers(prefix[:-1], node.times, self.begin, self.duration, "time", "run", "s")
            elif isinstance(node, Profile):
                yield from covers(prefix[:-1], node.depths, 0.0, self.thickness, "depth", "slab", "m")
            elif isinstance(node, Decay):
                yield ValueRule(
                    "spin_up", self.spin_up, self.spin_up == 0, f"0, as {prefix[:-1]} starts at t = 0"
                )
        if isinstance(self.initial_temperature, Settled):
            transfer = _anchoring(self.front) + _anchoring(self.back)
            yield ValueRule("h", transfer, transfer > 0, "positive at one face, or the wall never settles")
        if self.starts_uniform:
            yield celsius("initial_temperature", self.initial_temperature)

    @property
    def begin(self) -> Number:
        """The time at which the initial temperature holds."""
        return 0.0 - self.spin_up

    @property
    def starts_uniform(self) -> bool:
        return not isinstance(self.initial_temperature, Node)

    @property
    def solids(self) -> list[Layer]:
        """The layers that have a thickness."""
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    @property
    def contacts(self) -> list[Number]:
        """The contact resistance at each of `edges`."""
        resistances = [0.0]
        for layer in self.layers:
            if isinstance(layer, Contact):
                resistances[-1] = resistances[-1] + layer.resistance
            else:
                resistances.append(0.0)
        return resistances

    @property
    def edges(self) -> list[Number]:
        """Depths of the front face, each interface and the back face."""
        return list(accumulate((layer.thickness for layer in self.solids), initial=0.0))

    @property
    def thickness(self) -> Number:
        return self.edges[-1]

    @property
    def is_linear(self) -> bool:
        """Whether the problem is linear with constant coefficients."""
        faces = all(face.linear_condition() is not None for face in (self.front, self.back))
        return faces and not self.laws and all(layer.material.is_linear for layer in self.solids)

    @property
    def laws(self) -> list[Law]:
        """Those that only finite elements solve. Water and ice need them only if they change phase."""
        return [law for layer in self.solids for law in layer.material.laws if not isinstance(law, Melting)]

    def refuse_laws(self, solver: str, advice: str = "leave the method at auto") -> None:
        if self.laws:
            raise InputError(f"{solver} cannot solve {type(self.laws[0]).__name__}: {advice}")

    def signals(self, kind: type[S]) -> list[S]:
        """Every signal of one kind, in the faces and the sources."""
        sources = [layer.source for layer in self.solids if isinstance(layer.source, Signal)]
        nodes = [node for part in (*sources, self.front, self.back) for _, node in walk(part)]
        return [node for node in nodes if isinstance(node, kind) and not isinstance(node, Sum)]

    def locate(self, x: Number) -> Number:
        """For each depth, the index among `solids` of its layer: at an interface, the one in front."""
        xp = namespace(self.edges, x)
        interfaces = xp.asarray(self.edges[1:-1], float)
        return (xp.asarray(x)[..., None] > interfaces * (1 + depth_rounding())).sum(-1)

    def snapped(self, x: Number) -> Number:
        """Depths, of which any within rounding of its layer's end is put on it. Derivatives stay theirs."""
        xp = namespace(self.edges, x)
        end = xp.asarray(self.edges[1:], float)[self.locate(x)]
        return x + constant(xp.where(x > end * (1 - depth_rounding()), end - x, 0))


def _anchoring(face: Face) -> Number:
    """Positive if the face ties the wall to some temperature."""
    face = face.face if isinstance(face, Covered) else face
    return bounds(face.h)[1] if isinstance(face, Robin) else float(not isinstance(face, Flux))


def covers(
    name: str, knots: Number, low: Number, high: Number, axis: str, span: str, unit: str
) -> list[ValueRule]:
    def limit(value: Number) -> str:
        return f" ({value:.10g} {unit})" if isinstance(value, float) else ""

    slack = SLACK * (high - low)
    first, last = knots[..., 0], knots[..., -1]
    return [
        ValueRule(
            f"{name}: its first {axis}",
            first,
            first <= low + slack,
            f"at most the {span}'s start{limit(low)}",
        ),
        ValueRule(
            f"{name}: its last {axis}", last, last >= high - slack, f"at least the {span}'s end{limit(high)}"
        ),
    ]
