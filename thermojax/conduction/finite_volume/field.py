"""What a run keeps: a cubic in depth and in time for each cell and step that was asked for."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.finite_volume.mesh import Mesh, conductivity
from thermojax.conduction.finite_volume.radau import STAGES
from thermojax.conduction.finite_volume.rounding import lost
from thermojax.conduction.finite_volume.scheme import cell_shape
from thermojax.conduction.pytree import Node, Number, Rule, enforce, is_traced, namespace
from thermojax.conduction.slab import Profile, Slab
from thermojax.devices import floats

_INSTANTS = (0.0, *STAGES)


def step_of(times: Number, t: Number) -> jax.Array:
    """The step that holds each time: at the end of one, that one."""
    return jnp.searchsorted(times[1:-1], t, method="compare_all" if len(times) < 200 else "scan")


def cell_of(nodes: Number, x: Number) -> jax.Array:
    """The cell that holds each depth: on an edge, the one in front, as in `Slab.locate`."""
    return step_of(nodes * (1 + 8 * floats().eps), x)


class History(NamedTuple):
    """The records of a march, and where in them each step and cell is."""

    mesh: Mesh
    times: Number
    reference: Number
    records: Number
    step_slots: Number
    cell_slots: Number

    def cells_at(self, t: Number, step: Number, later: Number = 0.0) -> Number:
        """Every recorded cell at each time `t + later`, as an array [t, quantity, cell]."""
        length = self.times[step + 1] - self.times[step]
        along = ((t - self.times[step] + later) / jnp.where(length > 0, length, 1))[:, None, None]
        slot = self.step_slots[step]
        total = start = self.records[slot, 0]
        for index in (1, 2, 3):
            others = np.delete(_INSTANTS, index)
            basis = (along - others[0]) * (along - others[1]) * (along - others[2])
            total += basis / np.prod(_INSTANTS[index] - others) * (self.records[slot, index] - start)
        return total

    def pace(self, step: Number) -> Number:
        """How fast the quickest recorded cell changes in each of some steps, in K/s."""
        ends = self.records[self.step_slots[step], ::3, :2]
        mean, tilt = jnp.moveaxis(abs(ends[:, 1] - ends[:, 0]), 1, 0)
        return (mean + tilt / 2).max(1) / jnp.maximum(jnp.diff(self.times)[step], 1e-12)

    def inside(self, slab: Slab, values: Number, cell: Number, across: Number) -> tuple[Number, Number]:
        """Temperature and flux [t, x] from `cells_at`, at a fraction of the way across each of some cells."""
        mean, tilt, front, back = jnp.moveaxis(values[:, :, self.cell_slots[cell]], 1, 0)
        layer, width, mean = self.mesh.layer[cell], self.mesh.width[cell], mean + self.reference
        bow, drop, k = cell_shape(slab, layer, width, mean, tilt, front, back)
        middle, rest = mean + bow, 1 - across
        steeper_front = front * width / conductivity(slab, layer, middle + drop / 2) - drop
        steeper_back = back * width / conductivity(slab, layer, middle - drop / 2) - drop
        bulge = across * rest * (across * steeper_back - rest * steeper_front)
        flux = rest * front + across * back + 6 * across * rest * (k * drop / width - (front + back) / 2)
        return middle + drop * (0.5 - across) + bulge, flux


class StoredField(Node):
    """A `Field`. With `times` or `depths`, it holds only those."""

    slab: Slab
    history: History
    times: Number | None
    depths: Number | None
    asked: Number | None  # the temperatures at all of those, if the run worked them out

    def temperature(self, x: Number, t: Number) -> Number:
        if self.asked is not None and x is self.depths and t is self.times:
            return self.asked
        return self._evaluate(x, t, flux=False)

    def flux(self, x: Number, t: Number) -> Number:
        return self._evaluate(x, t, flux=True)

    def _evaluate(self, x: Number, t: Number, flux: bool) -> Number:
        stored_x, has_x = _match("x", x, "depths", self.depths)
        stored_t, has_t = _match("t", t, "times", self.times)
        values = interpolate(self.slab, self.history, x, t, lost(t), stored_x, stored_t, flux)
        if is_traced(has_x, has_t):
            return jnp.where(has_x & jnp.reshape(has_t, (-1, 1)), values, jnp.nan)
        return values


def _match(name: str, asked: Number, axis: str, stored: Number | None) -> tuple[Number | None, Number]:
    """The stored values that the asked ones stand for, if they differ at all, and whether each has one."""
    if stored is None or asked is stored:
        return None, True
    xp = namespace(asked, stored)
    asked, ordered = xp.asarray(asked), xp.sort(xp.asarray(stored))
    nearest = ordered[xp.searchsorted((ordered[1:] + ordered[:-1]) / 2, asked)]
    found = abs(nearest - asked) <= max(1e-12, 4 * float(floats().eps)) * abs(asked)
    enforce([Rule(name, asked, found, f"one of the {axis} that were passed to solve")])
    return nearest, found


@partial(jax.jit, static_argnames="flux")
def interpolate(
    slab: Slab,
    history: History,
    x: Number,
    t: Number,
    later: Number,
    stored_x: Number,
    stored_t: Number,
    flux: bool,
) -> Number:
    x, t, nodes = jnp.asarray(x, float), jnp.asarray(t, float), history.mesh.nodes
    cell = cell_of(nodes, x if stored_x is None else stored_x)
    values = history.cells_at(t, step_of(history.times, t if stored_t is None else stored_t), later)
    width = nodes[cell + 1] - nodes[cell]
    temperatures, fluxes = history.inside(
        slab, values, cell, (x - nodes[cell]) / jnp.where(width > 0, width, 1)
    )
    temperatures += jnp.where(x <= 0, history.mesh.contact[0], 0) * fluxes
    start, at_start = slab.initial_temperature, t[:, None] <= slab.begin
    if not isinstance(start, Profile):
        return fluxes if flux else temperatures
    if not flux:
        return jnp.where(at_start, start(x), temperatures)
    slope = (jnp.diff(start.temperatures) / jnp.diff(start.depths))[cell_of(start.depths, x)]
    return jnp.where(at_start, -conductivity(slab, history.mesh.layer[cell], start(x)) * slope, fluxes)
