"""A body's matrices on a space of elements, and the terms that depend on the temperature."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.body import Body, Region
from thermojax.conduction.finite_element.elements import (
    Facets,
    Probes,
    Space,
    integrals,
    quadrature,
    shape_functions,
)
from thermojax.conduction.finite_element.sparse import Pattern
from thermojax.conduction.finite_element.system import Operator, Stage, System, dot
from thermojax.conduction.laws import Law, Maturing, MeasuredHydration, Melting, Pipes
from thermojax.conduction.materials import Material
from thermojax.conduction.pytree import Number, is_traced, namespace
from thermojax.conduction.slab import Profile


class Joint(NamedTuple):
    """A contact resistance."""

    jump: Probes
    conductance: Number  # of each point, W/K
    placed: Number  # when both sides are there, s


class Varying(NamedTuple):
    """The cells of a region whose conductivity is a function of the temperature."""

    pattern: Pattern  # with their slots
    dofs: Number  # [node, cell]
    stiffness: Number  # [node, node, cell], at 1 W/mK
    conductivity: Any  # that function, or a `Melting`
    placed: Number

    def conducted(self, temperature: Number) -> Number:
        """By Kirchhoff's transform: the integral of k from each cell's mean temperature to its nodes'."""
        local, (points, weights) = temperature[self.dofs], quadrature(1, 3)
        if isinstance(self.conductivity, Melting):
            potential = self.conductivity.potential(local) - self.conductivity.potential(local[0])
        else:
            excess = local - local.mean(0)
            along = _conductivity(self.conductivity, local - excess * points[:, :1, None])
            potential = excess * (weights[:, None, None] * along).sum(0)
        return jnp.zeros_like(temperature).at[self.dofs].add((self.stiffness * potential).sum(1))

    def values(self, temperature: Number) -> Number:
        local = _conductivity(self.conductivity, temperature[self.dofs])
        return self.pattern.assembled(self.stiffness * local.mean(0))


def _conductivity(function: Any, temperature: Number) -> Number:
    if isinstance(function, Melting):
        return _slope(function.potential, temperature)
    value = jnp.vectorize(function)(temperature)
    return jnp.where(value > 0, value, jnp.nan)


def _slope(function: Operator, temperature: Number) -> Number:
    """Of a function that works elementwise."""
    return jax.jvp(
        lambda own: function(own) + jnp.zeros_like(own), (temperature,), (jnp.ones_like(temperature),)
    )[1]


class Reacting(NamedTuple):
    """Cells whose laws are alike, at their quadrature points.

    A law's numbers may differ from cell to cell.
    """

    pattern: Pattern  # with their slots
    dofs: Number  # [node, cell]
    basis: Number  # [node, point]
    volumes: Number  # [point, cell], m³
    laws: list[Law]
    capacity: Number  # of the cells, J/m³K
    placed: Number
    placing_temperature: Number

    def temperature(self, field: Number) -> Number:
        return dot(self.basis.T, field[self.dofs])

    def integrated(self, density: Number, count: int) -> Number:
        return jnp.zeros(count, density.dtype).at[self.dofs].add(dot(self.basis, self.volumes * density))

    def terms(
        self, temperature: Number, known: list[Number], stage: Stage
    ) -> tuple[Number, Number, list[Number]]:
        """The enthalpy, the source and the states at the end of a stage."""
        length = jnp.where(stage.rate > 0, 1 / jnp.where(stage.rate > 0, stage.rate, 1), 0) * (
            stage.t > self.placed
        )
        held, generated, states = jnp.zeros_like(temperature), jnp.zeros_like(temperature), []
        for law, before in zip(self.laws, known, strict=True):
            # Cement waits through a spin-up.
            state, own = before, length * (stage.t > 0) if isinstance(law, Maturing) else length
            for _ in range(3):  # implicit in the state, for a rate that depends on it
                state = before + own * law.rate(temperature, state)
            held, generated = (
                held + law.enthalpy(temperature, state),
                generated + law.source(temperature, state, stage.t),
            )
            states.append(state)
        return held, generated, states

    def values(self, field: Number, known: list[Number], stage: Stage) -> Number:
        """Their part of the Jacobian. That of hydration is small, and costs more than it saves."""
        if not (kept := [index for index, law in enumerate(self.laws) if not isinstance(law, Maturing)]):
            return 0.0
        others = self._replace(laws=[self.laws[index] for index in kept])

        def residual(temperature: Number) -> Number:
            held, generated, _ = others.terms(temperature, [known[index] for index in kept], stage)
            return stage.rate * held - generated

        # A law that feeds on its own heat must not leave the matrix indefinite.
        slope = jnp.maximum(_slope(residual, self.temperature(field)), -0.7 * stage.rate * self.capacity)
        products = (self.basis[:, None] * self.basis).reshape(-1, self.basis.shape[1])
        return self.pattern.assembled(dot(products, self.volumes * slope).reshape(self.pattern.slots.shape))


class Schedule(NamedTuple):
    """What is needed to assemble a body as far as it has been built."""

    placed: Number  # of the cells, s
    mass: Number  # [node, node, cell]
    stiffness: Number
    placed_by_region: Number
    fresh: Number  # the heat that each region brings, J/m³


class Elements(System):
    """The finite elements."""

    pattern: Pattern
    mass: Number  # J/K
    stiffness: Number  # of the constant conductivities, W/K
    boundary: Probes
    boundary_slots: Number
    contacts: tuple[Joint, ...]
    varying: tuple[Varying, ...]
    reacting: tuple[Reacting, ...]
    schedule: Schedule | None
    reference: Number

    def states(self) -> Any:
        return [[jnp.zeros(part.volumes.shape) for _ in part.laws] for part in self.reacting]

    def reaction(self, rise: Number, stage: Stage) -> tuple[Number, Number, Any]:
        held, generated, states = jnp.zeros_like(rise), jnp.zeros_like(rise), []
        for part, known in zip(self.reacting, stage.states, strict=True):
            enthalpy, source, own = part.terms(self.reference + part.temperature(rise), known, stage)
            held, generated = (
                held + part.integrated(enthalpy, len(rise)),
                generated + part.integrated(source, len(rise)),
            )
            states.append(own)
        return held, generated, states

    def at(self, t: Number, before: Number) -> tuple["Elements", Number]:
        if (plan := self.schedule) is None:
            return self, 0.0
        there, new = t > plan.placed, (t > plan.placed_by_region) & (before <= plan.placed_by_region)
        mass, stiffness = (self.pattern.assembled(local * there) for local in (plan.mass, plan.stiffness))
        brought = dot(new * plan.fresh, self.heated)
        for part in self.reacting:
            held = sum(
                law.enthalpy(part.placing_temperature, jnp.zeros(part.volumes.shape)) for law in part.laws
            )
            brought += part.integrated(
                jnp.asarray(held * (t > part.placed) * (before <= part.placed), mass.dtype), len(self.unit)
            )
        contacts = tuple(
            one._replace(conductance=one.conductance * (t > one.placed)) for one in self.contacts
        )
        varying = tuple(one._replace(stiffness=one.stiffness * (t > one.placed)) for one in self.varying)
        reacting = tuple(one._replace(volumes=one.volumes * (t > one.placed)) for one in self.reacting)
        return self.replace(
            mass=mass, stiffness=stiffness, contacts=contacts, varying=varying, reacting=reacting
        ), brought

    def _across_contacts(self, rise: Number) -> Number:
        return sum(jump.spread(conductance * jump(rise), len(rise)) for jump, conductance, _ in self.contacts)

    def heat(self, rise: Number) -> Number:
        return self.pattern.product(self.mass, rise)

    def conduction(self, rise: Number) -> Number:
        constant = self.pattern.product(self.stiffness, rise, differences=True) + self._across_contacts(rise)
        return constant + sum(part.conducted(self.reference + rise) for part in self.varying)

    def trace(self, rise: Number) -> Number:
        return self.boundary(rise)

    def spread(self, flow: Number) -> Number:
        return self.boundary.spread(flow, len(self.unit))

    def jacobian(self, at: Number, stage: Stage, conductance: Number) -> tuple[Operator, Number]:
        values = (
            stage.rate * self.mass
            + self.stiffness
            + sum(part.values(self.reference + at) for part in self.varying)
        )
        for part, known in zip(self.reacting, stage.states, strict=True):
            values += part.values(self.reference + at, known, stage)
        weights = self.boundary.weights
        values = (
            jnp.ravel(values)
            .at[self.boundary_slots]
            .add(weights[:, None] * weights * conductance)
            .reshape(values.shape)
        )

        def matrix(x: Number) -> Number:
            return self.pattern.product(values, x) + self._across_contacts(x)

        diagonal = jnp.ravel(values)[self.pattern.diagonal]
        for (dofs, weights), own, *_ in self.contacts:
            diagonal = diagonal.at[dofs].add(weights**2 * own)
        return matrix, jnp.where(diagonal == 0, 1, diagonal)  # what is not yet placed stays as it is


def conductivity_tensor(region: Region, dimensions: int) -> Number:
    """In W/mK. Where it is a function of the temperature, the identity."""
    xp = namespace(region.material, region.angle)
    principal = region.material.conductivity if region.material.is_linear else 1.0
    cos, sin = xp.cos(xp.radians(region.angle)), xp.sin(xp.radians(region.angle))
    turn = xp.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])[:dimensions, :dimensions]
    return dot(turn * principal, turn.T) if np.ndim(principal) else principal * xp.eye(dimensions)


def conducted(region: Region, temperature: Number, gradient: Number) -> Number:
    """k∇T, for gradients [..., axis]."""
    function = _function(region.material)
    factor = 1.0 if function is None else _conductivity(function, temperature)[..., None]
    return factor * dot(gradient, conductivity_tensor(region, gradient.shape[-1]))


def _function(material: Material) -> Any:
    """What makes the conductivity depend on the temperature, if anything does."""
    melting = (law for law in material.laws if isinstance(law, Melting))
    return next(melting, None) if material.is_linear else material.conductivity


def _joints(body: Body, space: Space) -> list[Joint]:
    mesh, joints = space.mesh, []
    for pair, contact in zip(space.contacts, body.contacts, strict=True):
        sides = np.divmod(mesh.pairs[:, mesh.between(pair)], mesh.dimensions + 1)
        near, far = (
            Facets(mesh, cell, opposite, space.order + 1) for cell, opposite in zip(*sides, strict=True)
        )
        first, second = space.trace([near]), space.trace([far])
        jump = Probes(np.r_[first.dofs, second.dofs], np.r_[first.weights, -second.weights])
        joints.append(
            Joint(
                jump,
                near.areas(body.axisymmetric).ravel() / contact.resistance,
                body.placed[list(pair)].max(),
            )
        )
    return joints


def _reacting(body: Body, space: Space) -> list[Reacting]:
    """Regions are grouped, so that thirty lifts compile as one."""
    mesh, groups = space.mesh, dict[Any, list[int]]()
    laws = [region.laws for region in body.regions]
    for index, own in enumerate(laws):
        leaves, structure = jax.tree.flatten(own)
        tables = [
            id(leaf) if is_traced(leaf) else np.asarray(leaf).tobytes() for leaf in leaves if np.ndim(leaf)
        ]
        energies = [
            index if is_traced(law) else law.activation_energy
            for law in own
            if isinstance(law, MeasuredHydration)
        ]
        if own:
            groups.setdefault((structure, *tables, *energies), []).append(index)
    smooth = all(isinstance(law, Maturing | Pipes) for own in laws for law in own)
    points, weights = quadrature(mesh.dimensions, space.order + (not smooth))
    around = 2 * np.pi * points @ mesh.points[mesh.cells, 0].T if body.axisymmetric else 1
    volumes, parts = weights[:, None] * mesh.volumes * around, []
    for members in groups.values():
        cells = np.isin(mesh.region, members)
        member, regions = (
            np.searchsorted(members, mesh.region[cells]),
            [body.regions[index] for index in members],
        )

        def by_cell(*leaves: Number, member: np.ndarray = member) -> Number:
            return (
                leaves[0]
                if np.ndim(leaves[0]) or len(leaves) == 1
                else namespace(leaves).array(leaves)[member]
            )

        parts.append(
            Reacting(
                space.pattern._replace(slots=space.pattern.slots[..., cells]),
                space.dofs[cells].T,
                shape_functions(space.order, points),
                volumes[:, cells],
                jax.tree.map(by_cell, *(laws[index] for index in members)),
                by_cell(*(region.material.heat_capacity for region in regions)),
                by_cell(*body.placed[members]),
                by_cell(
                    *(20.0 if region.placed is None else region.placing_temperature for region in regions)
                ),
            )
        )
    return parts


def assemble(body: Body, space: Space, facets: list[Facets]) -> Elements:
    """In NumPy, unless a material is traced."""
    mesh, materials, pattern = space.mesh, [region.material for region in body.regions], space.pattern
    xp = namespace(materials, [region.angle for region in body.regions])
    reference = integrals(mesh.dimensions, space.order, body.axisymmetric)
    measure = mesh.volumes * (
        2 * np.pi * mesh.points[mesh.cells, 0].T if body.axisymmetric else np.ones((1, 1))
    )
    tensors = xp.array([conductivity_tensor(region, mesh.dimensions) for region in body.regions])[mesh.region]
    slopes, precise = mesh.gradients[:, 1:], {"precision": "highest"} if xp is jnp else {"optimize": True}
    metric = xp.einsum("cia,cab,cjb,vc->vijc", slopes, tensors, slopes, measure, **precise)
    stiffness = xp.einsum("abvij,vijc->abc", reference.stiffness, metric, **precise)
    capacity = measure * xp.array([material.heat_capacity for material in materials])[mesh.region]
    heated = np.zeros((len(materials), space.count))
    np.add.at(heated, (mesh.region, space.dofs.T), reference.mass.sum(2).T @ measure)
    functions = list(map(_function, materials))
    varying = [
        Varying(
            pattern._replace(slots=pattern.slots[..., own]),
            space.dofs[own].T,
            stiffness[..., own],
            function,
            body.placed[index],
        )
        for index, function in enumerate(functions)
        if function is not None and (own := mesh.region == index).any()
    ]
    mass = xp.einsum("vab,vc->abc", reference.mass, capacity, **precise)
    stiffness, schedule = (
        stiffness * np.array([function is None for function in functions])[mesh.region],
        None,
    )
    if np.isfinite(body.placed).any():
        fresh = [
            0.0
            if one.placed is None
            else one.material.heat_capacity * (one.placing_temperature - body.reference)
            for one in body.regions
        ]
        schedule = Schedule(
            body.placed[mesh.region], mass, stiffness, body.placed, namespace(fresh).array(fresh)
        )
    start = body.initial_temperature
    return Elements(
        heated,
        start(space.nodes[:, 0]) - body.reference if isinstance(start, Profile) else np.zeros(space.count),
        np.ones(space.count),
        body.is_linear,
        pattern if schedule else pattern._replace(slots=None),
        pattern.assembled(mass),
        pattern.assembled(stiffness),
        space.trace(facets),
        space.trace_slots(facets),
        tuple(_joints(body, space)),
        tuple(varying),
        tuple(_reacting(body, space)),
        schedule,
        body.reference,
    )
