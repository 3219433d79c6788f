"""The heat flux through a body's boundaries, at their quadrature points."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.body import Body
from thermojax.conduction.compiling import compiled
from thermojax.conduction.faces import Covered, Dirichlet, Face, through
from thermojax.conduction.finite_element.elements import Facets
from thermojax.conduction.forcing import (
    Forcing,
    Sampled,
    Signal,
    Sinusoid,
    average,
    evaluate,
    knowing,
    signals_in,
    terms,
)
from thermojax.conduction.geometry.shadows import Views, revolved, views_from
from thermojax.conduction.geometry.simplices import Geometry
from thermojax.conduction.piecewise import as_seconds
from thermojax.conduction.pytree import Node, Number, constant, namespace
from thermojax.conduction.water import Water
from thermojax.conduction.weather.open_air import OpenAir, SampledRows
from thermojax.devices import floats

_BLENDING = 150.0  # W/m²K, with which a waterline within a band matches a finely resolved one best


class Patch(NamedTuple):
    """One boundary. Its arrays are [point, facet]."""

    face: Face
    water: Water | None
    elevation: Number  # m
    band: Number  # the height that each point stands for, m
    admittance: Number  # of the solid at the scale of that band, W/m²K
    penalty: Number  # the heat transfer coefficient that stands for a Dirichlet condition, W/m²K
    exposed: tuple[Number, Number] | None  # from when to when, s, in a body that is being built
    covers: tuple[tuple[Number, Number], ...]  # each one's resistance, and when it is stripped

    def flux(self, temperature: Number, t: Number) -> Number:
        flux = self._bare if not self.covers else self._covered
        return flux(temperature, t) * (
            1 if self.exposed is None else (t > self.exposed[0]) & (t <= self.exposed[1])
        )

    def _covered(self, temperature: Number, t: Number) -> Number:
        resistance = sum(own * (t <= until) for own, until in self.covers)
        return through(resistance, lambda outer: self._bare(outer, t), temperature)

    def _bare(self, temperature: Number, t: Number) -> Number:
        if isinstance(self.face, Dirichlet):
            dry = self.penalty * (evaluate(self.face.temperature, t) - temperature)
        else:
            dry = self.face.heat_flux(temperature, t) + jnp.zeros_like(temperature)
        if self.water is None:
            return dry
        wet = jnp.clip((evaluate(self.water.level, t) - self.elevation) / (1.5 * self.band) + 0.5, 0, 1)
        wet = wet**2 * (3 - 2 * wet)
        # Water draws the surface to its own temperature long before it covers the band, and so counts for
        # less.
        wet /= 1 + (1 - wet) * evaluate(self.water.h, t) / (_BLENDING + self.admittance)
        return (1 - wet) * dry + wet * self.water.heat_flux(temperature, self.elevation, t)


class Loads(Node):
    """All that changes with time: the boundaries, with their points joined, and the heat sources."""

    patches: tuple[Patch, ...]
    areas: Number  # of the points, m²
    sources: tuple[Forcing, ...]  # of the regions, W/m³
    placed: Number  # when each appears, s
    reference: Number  # the temperature from which the unknowns count, °C

    def split(self, values: Number) -> list[Number]:
        """From the joined points to each patch's."""
        stops = np.cumsum([patch.elevation.size for patch in self.patches])
        return [
            values[..., stop - patch.elevation.size : stop]
            for patch, stop in zip(self.patches, stops, strict=True)
        ]

    def flux(self, rise: Number, t: Number) -> tuple[Number, Number]:
        """The flux into the body in W/m², and its heat transfer coefficient -dq/dT."""

        def joined(rise: Number) -> Number:
            parts = zip(self.patches, self.split(self.reference + rise), strict=True)
            return jnp.concatenate(
                [one.flux(own.reshape(one.elevation.shape), t).ravel() for one, own in parts]
            )

        flux, slope = jax.jvp(joined, (rise,), (jnp.ones_like(rise),))
        return flux, -jax.lax.stop_gradient(slope)

    def heating(self, t: Number) -> Number:
        """The sources, in W/m³."""
        return jnp.array([evaluate(source, t) for source in self.sources]) * (t > self.placed)

    def means(self, begin: Number, end: Number) -> list[Number]:
        """Of the signals between two times, for `knowing`."""

        def mean(signal: Signal) -> Number:
            if not isinstance(signal, SampledRows):
                return average(signal, begin, end)
            axes = jax.tree.map(lambda leaf: 0 if leaf.ndim == 2 else None, signal)
            return jax.vmap(lambda row: average(row, begin, end), (axes,))(signal)

        return list(map(mean, signals_in(self)))

    def values(self, instants: Number) -> list[Number]:
        """Of the signals just before some instants, looked up together for `knowing`."""

        def before(term: Forcing) -> Number:
            if isinstance(term, Sampled | Sinusoid):
                return term.before(instants) if isinstance(term, Sampled) else term(instants)
            return jnp.vectorize(term)(as_seconds(instants)) if isinstance(term, Signal) else term

        flat = jnp.zeros(len(instants))
        return [
            sum(map(before, terms(one))) + (0 if hasattr(one, "times") else flat) for one in signals_in(self)
        ]


@compiled()
def linearised(loads: Loads, instants: Number) -> tuple[Number, Number, Number]:
    """The flux, its heat transfer coefficient and the sources, by time, at the reference temperature."""

    def at(t: Number, values: list[Number]) -> tuple[Number, Number, Number]:
        now = knowing(loads, t, values)
        return *now.flux(jnp.zeros_like(loads.areas), t), now.heating(t)

    return jax.vmap(at)(as_seconds(instants), loads.values(instants))


def boundary_facets(body: Body, mesh: Geometry, order: int) -> list[Facets]:
    """Those of each of the body's `names`. Insulated ones that no boundary names are left out."""
    cell, opposite = mesh.owners()
    parts = [(cell[mesh.label == index], opposite[mesh.label == index]) for index in range(len(body.names))]
    # A facet between two regions is exposed until the later one is placed.
    waiting = np.nonzero((mesh.beyond >= 0) & (body.placed[mesh.beyond] > body.placed[mesh.region, None]))
    exposed: Any = np.hstack([parts[-1], waiting])[:, : None if body.exposed is not None else 0]
    return [Facets(mesh, cell, opposite, order + 1) for cell, opposite in (*parts[:-1], exposed)]


def _views(body: Body, facets: Facets, times: np.ndarray) -> Views:
    """From the points of a section's facets, or the centres of a solid's, as it stands at those times."""
    mesh = facets.mesh
    outline, built = mesh.points[mesh.facets], body.placed[mesh.region[mesh.owners()[0]]]
    points = facets.points() if mesh.dimensions == 2 else facets.corners().mean(1)[None]
    normals, times = np.tile(facets.normals(), (len(points), 1)), np.tile(times, len(points))
    points = np.concatenate(points)
    if body.axisymmetric:  # seen from the meridian y = 0
        points, normals = (np.insert(each, 1, 0, axis=1) for each in (points, normals))
        outline, built = revolved(outline, built)
    return views_from(points, normals, times, outline, built)


def loads_on(body: Body, parts: list[Facets]) -> Loads:
    mesh, patches, placed = parts[0].mesh, list[Any](), body.placed
    xp = namespace([region.material for region in body.regions])
    conductivity = xp.array([region.material.typical_conductivity for region in body.regions])
    # Stiff enough to hold the temperature, but not so stiff that rounding takes the heat flow.
    stiffness = min(floats().eps ** -0.5, 1e6)
    for (face, water), facets in zip(body.conditions, parts, strict=True):
        since, covers = placed[mesh.region[facets.cell]], []
        while isinstance(face, Covered):
            covers.append((face.cover.resistance, since.clip(0) + face.cover.until))
            face = face.face
        beyond = mesh.beyond[facets.cell, facets.opposite]
        exposed = since, np.where(beyond < 0, np.inf, placed[beyond])
        if isinstance(face, OpenAir) and mesh.dimensions > 1:
            midway = (exposed[0].clip(body.begin) + exposed[1].clip(max=body.end)) / 2
            if len(facets.cell):
                face = face.on(facets.normals(), _views(body, facets, midway), body.axisymmetric)
            else:
                face = face.dark
        elevation = facets.points()[..., -1]
        extent = np.ptp(elevation, axis=0) / (np.ptp(facets.rule[0]) or 1) + 1e-9 * mesh.size
        band = facets.rule[1][:, None] ** (1 / max(mesh.dimensions - 1, 1)) * extent
        own = conductivity[mesh.region[facets.cell]]
        penalty = stiffness * constant(own) / facets.depths()
        patches.append(
            Patch(
                face,
                water,
                elevation,
                band,
                own / band,
                penalty,
                exposed if np.isfinite(placed).any() else None,
                tuple(covers),
            )
        )
    areas = np.concatenate([facets.areas(body.axisymmetric).ravel() for facets in parts])
    return Loads(
        tuple(patches), areas, tuple(region.source for region in body.regions), placed, body.reference
    )
