"""The hollow wall as heat capacities joined by conductances.

Through the wall, temperatures sit on the cells' edges, so the front face and every interface has its own.
Sideways they sit at the cells' centres. Arrays are [depth, *lateral], and per m² of face.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from thermojax.conduction.pytree import Number
from thermojax.conduction.volume.column import Column, Medium
from thermojax.conduction.volume.void import Void

# Scales the resistance of a partly covered cell, so that discs on a grid match those solved in rings.
_CROWDING = 3.0


class Axis(NamedTuple):
    """One lateral direction."""

    size: Number  # of each cell: its length, or the area of its ring
    before: Number  # for a conductivity of 1, the resistance from each cell's centre to the next edge
    after: Number  # and from that edge to the next centre


class Network(NamedTuple):
    capacity: Number  # of each node, J/m²K
    across: Number  # conductance of each cell through the wall, W/m²K
    along: list[Number]  # for each lateral axis, from each node to the next; 0 after the last
    removed: Number  # the share of each cell's own material that voids took


def spread(values: Number, axis: int, rank: int) -> Number:
    """A list of values, shaped to broadcast along one axis of an array."""
    return jnp.reshape(values, [-1 if other == axis else 1 for other in range(rank)])


def padded(values: Number, axis: int, before: int, after: int) -> Number:
    return jnp.pad(values, [(before, after) if other == axis else (0, 0) for other in range(values.ndim)])


def on_nodes(per_cell: Number) -> Number:
    """Half of what each cell holds, given to each of its two edges."""
    return (padded(per_cell, 0, 1, 0) + padded(per_cell, 0, 0, 1)) / 2


def network_of(column: Column, voids: Sequence[Void], axes: Sequence[Axis], cell_size: Number) -> Network:
    shape = (len(column.width), *(len(axis.size) for axis in axes))
    rank = len(shape)
    width = spread(column.width, 0, rank)
    medium = Medium(*(jnp.broadcast_to(spread(values, 0, rank), shape) for values in column.medium))
    removed = jnp.zeros(shape)
    for void, hollow in zip(voids, column.hollow, strict=True):
        share = spread(hollow, 0, rank) * void.footprint
        # Rounding past the limits is dropped, and a share on a limit keeps its whole derivative.
        share += jax.lax.stop_gradient(share.clip(0, 1) - share)
        fill = Medium.of(void.material, void.thickness)
        mixed = Medium(*((1 - share) * old + share * new for old, new in zip(medium, fill, strict=True)))
        # Where a void covers part of a cell, heat must crowd sideways to pass through the better conductor.
        unlike = ((medium.across - fill.across) / (medium.across + fill.across)) ** 2
        crowding = _CROWDING * cell_size * share * (1 - share) * unlike / (medium.across + fill.across)
        medium = mixed._replace(across=mixed.across / (1 + mixed.across * crowding / void.thickness))
        removed += share * (1 - removed)

    along = []
    for index, axis in enumerate(axes, 1):
        here = jax.lax.slice_in_dim(medium.along, 0, -1, axis=index)
        there = jax.lax.slice_in_dim(medium.along, 1, None, axis=index)
        series = spread(axis.before, index, rank) * there + spread(axis.after, index, rank) * here
        link = here * there / jnp.where(series > 1e-15, series, 1)
        along.append(padded(on_nodes(link * width), index, 0, 1))
    capacity = on_nodes(medium.capacity * width)
    return Network(capacity, medium.across / width, along, removed)
