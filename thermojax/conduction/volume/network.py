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

# Heat turns round a void's rim within one lateral cell, which these two allow for. Both are in cell widths,
# and were chosen so that discs and strips on a coarse grid match those on a fine one.
_CROWDING = 5.0  # the longer path through a partly covered cell
_ROUNDING = 0.19  # the extra depth that carries heat past a rim which lies on a cell's edge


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


def _neighbours(values: Number, axis: int) -> tuple[Number, Number]:
    return jax.lax.slice_in_dim(values, 0, -1, axis=axis), jax.lax.slice_in_dim(values, 1, None, axis=axis)


def _filled(
    medium: Medium, void: Void, hollow: Number, width: Number, cell_size: Number
) -> tuple[Medium, Number, Number]:
    """The medium with one more void, its share of each cell, and each node's extra k × depth at its rim."""
    rank = medium.across.ndim
    share = spread(hollow, 0, rank) * void.footprint
    # Rounding past the limits is dropped, and a share on a limit keeps its whole derivative.
    share += jax.lax.stop_gradient(share.clip(0, 1) - share)
    fill = Medium.of(void.material, void.thickness)
    mixed = Medium(*((1 - share) * old + share * new for old, new in zip(medium, fill, strict=True)))

    both = medium.across + fill.across
    unlike = ((medium.across - fill.across) / both) ** 2
    crowding = _CROWDING * cell_size * share * (1 - share) * unlike / both
    across = mixed.across / (1 + mixed.across * crowding / void.thickness)
    # Spread over a depth and not put on one node, which may be a sliver's.
    band, hollow_width = _ROUNDING * cell_size, jnp.where(hollow, width, 0).sum()
    top = jnp.where(jnp.cumsum(hollow) == 0, width, 0).sum()
    limits = jnp.concatenate([jnp.zeros(1), jnp.cumsum(width) - width / 2, width.sum()[None]])
    within = sum(jnp.diff(limits.clip(low, low + band)) for low in (top - band, top + hollow_width))
    rim = spread(within, 0, rank) * on_nodes(medium.along * unlike)
    return mixed._replace(across=across), share, rim


def network_of(column: Column, voids: Sequence[Void], axes: Sequence[Axis], cell_size: Number) -> Network:
    """`cell_size` is the lateral width of the cells at the voids' rims."""
    shape = (len(column.width), *(len(axis.size) for axis in axes))
    rank = len(shape)
    width = spread(column.width, 0, rank)
    medium = Medium(*(jnp.broadcast_to(spread(values, 0, rank), shape) for values in column.medium))
    removed, rims = jnp.zeros(shape), []
    for void, hollow in zip(voids, column.hollow, strict=True):
        medium, share, rim = _filled(medium, void, hollow, column.width, cell_size)
        removed += share * (1 - removed)
        rims.append(rim)

    along = []
    for index, axis in enumerate(axes, 1):
        before, after = spread(axis.before, index, rank), spread(axis.after, index, rank)
        here, there = _neighbours(medium.along, index)
        series = before * there + after * here
        link = on_nodes(width * here * there / jnp.where(series > 1e-15, series, 1))
        for void, rim in zip(voids, rims, strict=True):
            # A high power leaves alone a rim that passes through a cell.
            sharp = jnp.diff(void.footprint, axis=index - 1) ** 8
            link += sharp * sum(_neighbours(rim, index)) / 2 / (before + after)
        along.append(padded(link, index, 0, 1))
    return Network(on_nodes(medium.capacity * width), medium.across / width, along, removed)
