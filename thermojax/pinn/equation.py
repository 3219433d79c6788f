"""The heat equation on a shape, declared by its coefficients and its conditions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thermojax.conduction.pytree import Number, ValueRule, as_float, finite, positive, static
from thermojax.errors import InputError
from thermojax.pinn.checks import positive_number
from thermojax.pinn.problem import Problem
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

    Attributes:
        domain: A shape.
        conductivity: In W/(m K): a number, one for each axis, or a function (x, y[, z]) that gives either.
        source: In W/m³: a number or a function (u, x, y[, z][, t]).
        dirichlet: For each tag, u there: a number or a function (x, y[, z][, t]).
        inflow: For each tag, conductivity ∂u/∂n along the outward normal, in W/m²: a number or a function
            (u, x, y[, z][, t]).
        initial: u at t = 0: a number or a function (x, y[, z]).
        duration: In s, or None for the steady state.
        capacity: The volumetric heat capacity in J/(m³ K): a number or a function (x, y[, z]).
    """

    domain: Shape = static()
    conductivity: Coefficient | Sequence[float] = static(default=1.0)
    source: Coefficient = static(default=0.0)
    dirichlet: Mapping[str, Coefficient] = static(default=_Conditions())
    inflow: Mapping[str, Coefficient] = static(default=_Conditions())
    initial: Coefficient = static(default=0.0)
    duration: float | None = static(default=None)
    capacity: Coefficient = static(default=1.0)

    def converted(self) -> dict[str, Any]:
        if not isinstance(self.domain, Shape):
            raise InputError(f"domain must be a shape such as pinn.Rectangle, not {self.domain!r}")
        fields = {name: _coefficient(getattr(self, name), name) for name in ("source", "initial", "capacity")}
        fields["conductivity"] = _coefficient(self.conductivity, "conductivity", self.domain.mesh.dimensions)
        for name in ("dirichlet", "inflow"):
            if not isinstance(given := getattr(self, name), Mapping):
                raise InputError(f"{name} must be a dictionary from tags to values, not {given!r}")
            self.domain.labels(*given)
            fields[name] = _Conditions({tag: _coefficient(given[tag], f"{name}[{tag!r}]") for tag in given})
        if twice := self.dirichlet.keys() & self.inflow.keys():
            raise InputError(f"the tag {min(twice)!r} is in both dirichlet and inflow")
        return fields | {
            "duration": None if self.duration is None else positive_number(self.duration, "duration")
        }

    def rules(self) -> Iterator[ValueRule]:
        for name in ("conductivity", "capacity"):
            if not callable(value := getattr(self, name)):
                yield positive(name, np.asarray(value))


def _coefficient(value: Any, name: str, axes: int | None = None) -> Any:
    """A function, a float, or a tuple with a float for each of the `axes`."""
    if callable(value):
        return value
    number = as_float(value, name)
    if np.shape(number) not in ((), (axes,)) or not np.all(finite(name, number).holds):
        choices = f", one for each of the {axes} axes," if axes else ""
        raise InputError(f"{name} must be a finite number{choices} or a function, not {value!r}")
    return tuple(number.tolist()) if np.ndim(number) else number
