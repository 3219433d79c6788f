"""Cells through the wall, which end on every interface and on both sides of every void."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.finite_volume.grading import subdivide
from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Layer, Slab
from thermojax.conduction.volume.void import Void

# A contact is a sliver of a cell, which needs some heat capacity to be divided by.
_CONTACT_CAPACITY = 1e6


class Medium(NamedTuple):
    """What fills a cell."""

    across: Number  # conductivity through the wall, W/mK
    along: Number  # conductivity parallel to its faces, W/mK
    capacity: Number  # J/m³K

    @classmethod
    def of(cls, material: Material | AirGap, thickness: Number) -> "Medium":
        k = material.conductivity_at(20.0, thickness)
        # A cavity's conductivity stands for exchange between its two sides, and carries nothing sideways.
        return cls(k, 0.0 if isinstance(material, AirGap) else k, material.heat_capacity)


class Column(NamedTuple):
    """The sound wall's cells, from front to back."""

    nodes: Number  # depths of the cells' edges, m
    width: Number  # m
    layer: Number  # index among the slab's layers, contacts included
    medium: Medium
    hollow: Number  # [void, cell]: whether the cell is within the void's range of depths


def least_cells(slab: Slab, voids: int) -> int:
    return 2 * (len(slab.layers) + 2 * voids)


def column_of(slab: Slab, voids: Sequence[Void], cells: int, finest: Number, time_scale: Number) -> Column:
    """An even number of cells that crowd within `finest` of the voids' sides, and towards the front."""
    edges = jnp.cumsum(jnp.array([0.0, *(getattr(layer, "thickness", 0.0) for layer in slab.layers)]))
    tops = jnp.array([void.depth for void in voids], float)
    bottoms = tops + jnp.array([void.thickness for void in voids], float)

    # Cuts that coincide keep a sliver between them, so that each can move alone under differentiation.
    cuts = jnp.concatenate([bottoms, edges, tops])
    rank = jnp.argsort(jnp.argsort(cuts))
    cuts = cuts[jnp.argsort(cuts)]
    sliver = 1e-4 * tops.min(initial=edges[-1] / 10) + 1e-5 * cuts[1:]
    widening = jax.lax.stop_gradient(jnp.maximum(sliver - jnp.diff(cuts), 0))
    shift = jnp.append(0, jnp.cumsum(widening))
    breaks = cuts + shift

    half = np.append(0, np.geomspace(1e-4, 0.5, 24))
    fractions = np.append(half, 1 - half[-2::-1])
    x = cuts[:-1, None] + jnp.diff(cuts)[:, None] * fractions
    diffusivity = jnp.array([solid.conductivity() / solid.material.heat_capacity for solid in slab.solids])
    spread = jnp.sqrt(diffusivity.min() * time_scale)
    density = 1.5 / (x + spread)
    if voids:
        sides = jnp.concatenate([tops, bottoms])
        density += (1 / (abs(x[..., None] - sides) + jnp.minimum(finest, spread))).max(-1)
    # What lies far behind the voids hardly shows at the front.
    density /= 1 + jnp.maximum(x - bottoms.max(initial=0), 0) / (2 * spread)
    need = jnp.cumsum((density[:, 1:] + density[:, :-1]) / 2 * jnp.diff(x), 1)
    nodes = subdivide(breaks, fractions, jnp.pad(need, ((0, 0), (1, 0))), cells)

    width = jnp.diff(nodes)
    part = ((nodes[:-1] + width / 2)[:, None] > breaks[1:-1]).sum(1)
    behind_bottom, behind_edge, behind_top = jnp.split(
        part >= rank[:, None], [len(voids), len(voids) + len(edges)]
    )
    layer = behind_edge[1:-1].sum(0)
    media = [
        Medium.of(one.material, one.thickness)
        if isinstance(one, Layer)
        else Medium((width * (layer == index)).sum() / (one.resistance + 1e-7), 0.0, _CONTACT_CAPACITY)
        for index, one in enumerate(slab.layers)
    ]
    medium = Medium(*jnp.array(media, float)[layer].T)
    depths = nodes - jnp.append(shift[part], shift[-1])
    # At a contact, solutions report its front side, so the nodes of the layer behind are moved just past it.
    solid = jnp.array([isinstance(one, Layer) for one in slab.layers])[layer]
    past = jnp.where(solid & (layer > 0), edges[layer] * (1 + 1e-5) + 1e-9, 0)
    depths += jax.lax.stop_gradient(jnp.maximum(jnp.append(past, 0) - depths, 0))
    return Column(depths.clip(0, edges[-1]), width, layer, medium, behind_top & ~behind_bottom)
