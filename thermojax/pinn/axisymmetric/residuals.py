"""The equations around a disc-shaped void, over one time window.

Each layer is cut at the void's radius into a disc and a ring: subdomains 2i and 2i + 1. The void's field
is its temperature. Every other field is the difference from the sound wall, so that errors scale with the
contrast and not with the far larger swing of the wall.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from thermojax.conduction.faces import Dirichlet, Face
from thermojax.conduction.forcing import Forcing, evaluate
from thermojax.conduction.pytree import Number, static
from thermojax.pinn.core.domain import Box, derivative, value_and_slope
from thermojax.pinn.core.problem import Points, Problem, Site, Term

Field = Callable[[Number, Number, Number], Number]
R, X, T = range(3)


class Local(NamedTuple):
    """What a site knows. The sound wall's values are zero where a term does not need them."""

    on_temperature: Number  # the weight of a mismatch in K
    on_heat: Number  # the weight of one in W/m², or in W/m³ inside a subdomain
    temperature: Number
    flux: Number


def regions(layers: int) -> dict[str, tuple[list[tuple[int, ...]], tuple[str | None, ...]]]:
    """Each term's owners, and the side of the first at which r, x and t are held, if they are."""
    each: list[tuple[int, ...]] = [(i,) for i in range(2 * layers)]
    return {
        "pde": (each, (None, None, None)),
        "initial": (each, (None, None, "low")),
        "axis": (each[::2], ("low", None, None)),
        "far": (each[1::2], ("high", None, None)),
        "front": (each[:2], (None, "low", None)),
        "back": (each[-2:], (None, "high", None)),
        "rim": ([(i, i + 1) for (i,) in each[::2]], ("high", None, None)),
        "interface": ([(i, i + 2) for (i,) in each[:-2]], (None, "high", None)),
    }


class VoidProblem(Problem):
    subdomains: list[Box]
    conductivity: Number  # [subdomain]
    capacity: Number  # [subdomain]
    source: Forcing  # in the void
    faces: tuple[Face, Face]
    points: dict[str, Points]
    void: int = static()  # its subdomain

    @property
    def is_linear(self) -> bool:
        return all(face.linear_condition() is not None for face in self.faces)

    def boxes(self) -> list[Box]:
        return self.subdomains

    def terms(self) -> list[Term]:
        return [
            Term(name, getattr(self, name), owners, self.points[name])
            for name, (owners, _) in regions(len(self.subdomains) // 2).items()
        ]

    def pde(self, site: Site, field: Field) -> Number:
        """ρc ∂T/∂t = k (∂²T/∂r² + ∂T/∂r / r + ∂²T/∂x²) + Q."""
        i, point = site.member, site.point
        slope, bend = value_and_slope(derivative(field, R), R, *point)
        laplacian = bend + slope / point[R] + derivative(derivative(field, X), X)(*point)
        stored = self.capacity[i] * derivative(field, T)(*point)
        source = (i == self.void) * evaluate(self.source, point[T])
        return (stored - self.conductivity[i] * laplacian - source) * site.data.on_heat

    def initial(self, site: Site, field: Field) -> Number:
        return (field(*site.point) - site.data.temperature) * site.data.on_temperature

    def axis(self, site: Site, field: Field) -> Number:
        return self._state(2 * site.member, field, R, site)[1] * site.data.on_heat

    def far(self, site: Site, field: Field) -> Number:
        return field(*site.point) * site.data.on_temperature

    def front(self, site: Site, field: Field) -> Number:
        return self._face(self.faces[0], site, *self._state(0, field, X, site))

    def back(self, site: Site, field: Field) -> Number:
        change, flux = self._state(-1, field, X, site)
        return self._face(self.faces[1], site, change, -flux)

    def rim(self, site: Site, disc: Field, ring: Field) -> Number:
        return self._coupling(site, R, {0: disc, 1: ring}, 2 * site.member)

    def interface(self, site: Site, ahead: Field, behind: Field) -> Number:
        return self._coupling(site, X, {0: ahead, 2: behind}, site.member)

    def _coupling(self, site: Site, axis: int, fields: dict[int, Field], first: Number) -> Number:
        """The temperature and the flux across a side are continuous."""
        local = site.data
        sound = jnp.stack([local.temperature, local.flux * (axis == X)])
        one, other = (
            jnp.stack(self._state(first + step, field, axis, site)) - (first + step == self.void) * sound
            for step, field in fields.items()
        )
        return (one - other) * jnp.stack([local.on_temperature, local.on_heat])

    def _state(self, subdomain: Number, field: Field, axis: int, site: Site) -> tuple[Number, Number]:
        value, slope = value_and_slope(field, axis, *site.point)
        return value, -self.conductivity[subdomain] * slope

    def _face(self, face: Face, site: Site, change: Number, inflow: Number) -> Number:
        local, t = site.data, site.point[T]
        if isinstance(face, Dirichlet):
            return change * local.on_temperature
        gained = face.heat_flux(local.temperature + change, t) - face.heat_flux(local.temperature, t)
        return (inflow - gained) * local.on_heat
