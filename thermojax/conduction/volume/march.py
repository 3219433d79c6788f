"""Marching the departure from the sound wall: BDF2, with its matrix factored into one direction at a time.

Each step corrects a guess extrapolated from the last two, so the factoring errs only on a small correction.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.faces import Dirichlet, Face
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.conduction.volume.column import Column
from thermojax.conduction.volume.drive import Drive
from thermojax.conduction.volume.ladder import solve_ladder
from thermojax.conduction.volume.network import Axis, Network, on_nodes, padded, spread
from thermojax.conduction.volume.timeline import BLOCK, Timeline

# Extrapolating in full would leave the finest ripples undamped.
_TRUST = 0.9
_NEGLIGIBLE = 0.2  # K
_BEFORE_THE_RUN = 0.08  # steps there are long, so even stable ones make large corrections


class _Step(NamedTuple):
    """The rate of change at the step's end is `rate` times its change, less `recall` times the last."""

    index: Number
    time: Number
    rate: Number
    recall: Number
    ahead: Number  # the guess at its change, as a multiple of the last
    resolved: Number  # false where the drive is an average
    warming: Number  # of the sound wall, K/s
    drive: Drive


def _steps(timeline: Timeline, drive: Drive) -> _Step:
    length = jnp.maximum(jnp.diff(timeline.times), 1e-9 * timeline.times[-1])
    index = np.arange(len(length))
    past = len(timeline.samples)
    growth = length / jnp.append(length[0], length[:-1])
    # Averaged steps, the first step and one much longer than the last are plain backward Euler.
    growth = jnp.where((index > past) & (growth < 4), growth, 0)
    rate, recall = (1 + 2 * growth) / (1 + growth) / length, growth**2 / (1 + growth) / length
    change = jnp.diff(drive.temperature, axis=0)
    warming = rate[:, None] * change - recall[:, None] * padded(change[:-1], 0, 1, 0)
    ends = jax.tree.map(lambda values: values[1:], drive)
    return _Step(index, timeline.times[1:], rate, recall, _TRUST * growth, index >= past, warming, ends)


def _conducted(temperature: Number, links: Sequence[Number], sizes: Sequence[Number]) -> Number:
    """The flux that each node gains from its neighbours. `links` have a zero at both ends of their axis."""
    # Slices of one padded copy vectorise, where padding each flux would branch at every node.
    framed = jax.lax.optimization_barrier(jnp.pad(temperature, 1))
    total = 0.0
    for axis, (link, size) in enumerate(zip(links, sizes, strict=True)):
        count = temperature.shape[axis]
        for side in (0, 1):
            window = [slice(1, -1)] * temperature.ndim
            window[axis] = slice(2 * side, 2 * side + count)
            conductance = jax.lax.slice_in_dim(link, side, side + count, axis=axis)
            total += conductance * (framed[tuple(window)] - temperature) * (1 / size)
    return total


def _curvature(face: Face, sound: Number, departure: Number, transfer: Number, t: Number) -> Number:
    """The flux that a face adds beyond its slope at the sound wall's temperature."""
    if isinstance(face, Dirichlet) or face.linear_condition() is not None:
        return jnp.zeros_like(departure)
    flux = jnp.vectorize(lambda temperature: face.heat_flux(temperature, t))
    return flux(sound + departure) - flux(sound) + transfer * departure


def _interpolation(grid: Number, times: Number) -> tuple[Number, Number]:
    """For each time, four neighbouring points of the grid and their weights in a cubic."""
    points = (jnp.searchsorted(grid, times, method="compare_all") - 2).clip(0, len(grid) - 4)
    points = points[:, None] + np.arange(4)
    knots, own = grid[points], np.eye(4, dtype=bool)
    gaps = jnp.where(own, 1, knots[:, :, None] - knots[:, None])
    return points, jnp.where(own, 1, (times[:, None] - knots)[:, None] / gaps).prod(-1)


def march(
    slab: Slab,
    column: Column,
    network: Network,
    axes: Sequence[Axis],
    timeline: Timeline,
    drive: Drive,
    times: Number,
    *,
    run_steps: int,
    absorbed: Number | None,
    heated: bool,
) -> tuple[Number, Number]:
    """The front face's departure [t, *lateral], and its last correction as a share of its size.

    That share is small unless the march is unstable, as it can be on a ragged footprint with steps that
    are long for its cells. `heated` is whether any layer has a source.
    """
    rank = network.capacity.ndim
    width = spread(column.width, 0, rank)
    sound_across = spread(column.medium.across, 0, rank) / width
    sound_capacity = on_nodes(spread(column.medium.capacity, 0, rank) * width)
    sizes = [spread(axis.size, index, rank) for index, axis in enumerate(axes, 1)]
    depth = spread(np.arange(len(column.nodes)), 0, rank)
    front, back = depth == 0, depth == len(column.width)
    across = padded(network.across, 0, 0, 1)
    links = [padded(link, axis, 1, 0) for axis, link in enumerate([across, *network.along])]
    stopped = padded((sound_across - network.across) / sound_across, 0, 1, 1)
    turned = [
        [jnp.moveaxis(values, index, 0) for values in (network.capacity * size, link)]
        for index, (link, size) in enumerate(zip(network.along, sizes, strict=True), 1)
    ]
    # These only smooth a correction. Beside a sliver of a cell, their derivative would be mostly noise.
    turned = jax.lax.stop_gradient(turned)

    def advance(state: tuple[Number, Number], step: _Step) -> tuple[tuple[Number, Number], tuple]:
        last, change = state
        guess, sound = last + step.ahead * change, step.drive
        transfer = front * sound.transfer[0] + back * sound.transfer[1]

        gain = _conducted(guess, links, [1.0, *sizes]) - transfer * guess
        # The part of the sound wall's flux that a void stops piles up in front of it, and is missed behind.
        flux = spread(jnp.pad(sound.flux, 1), 0, rank)
        gain += stopped[1:] * flux[1:] - stopped[:-1] * flux[:-1]
        gain -= network.capacity * (step.rate * step.ahead - step.recall) * change
        gain -= (network.capacity - sound_capacity) * spread(step.warming, 0, rank)
        if heated:
            gain -= on_nodes(network.removed * width * spread(sound.source, 0, rank))
        for side, face, at in ((0, slab.front, front), (-1, slab.back, back)):
            bend = _curvature(face, sound.temperature[side], guess[side], sound.transfer[side], step.time)
            gain += at * jnp.where(step.resolved, bend, 0)
        if absorbed is not None:
            gain += front * (absorbed - 1) * sound.sun

        # Through the wall comes first. It ties air, which stores almost nothing, to the solid on both sides,
        # so that the lateral passes smooth temperatures and never divide a flux by air's capacity.
        correction = solve_ladder(
            network.capacity, across, gain, lambda c, q, h: (step.rate * c + h, q), transfer
        )
        for index, (capacity, link) in enumerate(turned, 1):
            rough = jnp.moveaxis(correction, index, 0)
            smoothed = solve_ladder(capacity, link, rough, lambda c, u: (step.rate * c, step.rate * c * u))
            correction = jnp.moveaxis(smoothed, 0, index)
        new = guess + correction
        # A jump in the forcing also needs large corrections, but those die away before the end.
        weight = (step.ahead > 0) * jnp.where(
            step.index < count - run_steps, _BEFORE_THE_RUN, step.index >= count - 2
        )
        sizes_now = jnp.stack([abs(correction[0]).max() * weight, abs(new[0]).max()])
        return (new, step.ahead * change + correction), (new[0], jax.lax.stop_gradient(sizes_now))

    steps = _steps(timeline, drive)
    count = len(steps.index)
    points, weights = _interpolation(timeline.times[-run_steps - 1 :], times)
    points += count - run_steps - 1

    # Differentiation keeps one state a block and replays the block, so blocks near √steps keep the least.
    size = max(n for n in range(BLOCK, max(BLOCK, math.isqrt(count)) + 1) if count % n == 0)

    @jax.checkpoint
    def block(carried: tuple, steps: _Step) -> tuple[tuple, Number]:
        state, (fronts, largest) = jax.lax.scan(jax.checkpoint(advance), carried[0], steps)
        shares = (weights[..., None] * (points[..., None] == steps.index)).sum(1)
        return (state, carried[1] + jnp.tensordot(shares, fronts, 1, precision="highest")), largest.max(0)

    zero = jnp.zeros_like(network.capacity)
    blocks = jax.tree.map(lambda values: values.reshape(-1, size, *values.shape[1:]), steps)
    (_, departure), largest = jax.lax.scan(
        block, ((zero, zero), jnp.zeros((len(times), *zero.shape[1:]))), blocks
    )
    correction, size = largest.max(0)
    return departure, correction / (size + _NEGLIGIBLE)
