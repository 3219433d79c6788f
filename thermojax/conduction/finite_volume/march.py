"""Marching in time by three-stage Radau IIA collocation, which is L-stable and of fifth order."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.finite_volume.newton import Map, find_root
from thermojax.conduction.finite_volume.scheme import Moment, Scheme, State, moments_at
from thermojax.conduction.finite_volume.start import initial_state
from thermojax.conduction.pytree import Number

STAGES = np.array([(4 - math.sqrt(6)) / 10, (4 + math.sqrt(6)) / 10, 1])
_POWERS = np.arange(1, 4)
# From increments at the stages to the rates there, in a step of length one.
_RATES = _POWERS * STAGES[:, None] ** (_POWERS - 1) @ np.linalg.inv(STAGES[:, None] ** _POWERS)
_QUADRATURE = np.linalg.inv(_RATES)[-1]
# In its eigenvectors the stages part into one real system and a conjugate pair, of which one is solved.
_SHIFTS, _FROM_MODES = np.linalg.eig(_RATES)
_TO_MODES = np.linalg.inv(_FROM_MODES)
_REAL, _COMPLEX = np.argsort(_SHIFTS.imag)[1:]

# Reverse differentiation keeps one state for each block of this many steps, and repeats the rest.
_BLOCK = 64


class Tally(NamedTuple):
    """What is added up over a run."""

    supplied: Number  # net heat through the faces and from sources, J/m²
    exchanged: Number  # the same without signs
    unconverged: Number  # the largest error that Newton's method left, K
    least_conductance: Number  # W/m²K


def _mix(weights: Number, stages: Number) -> Number:
    # Not a matrix product, which accelerators round coarsely and processors call a library for.
    return sum(weights[..., index, None] * stages[index] for index in range(3))


def _step(scheme: Scheme, state: State, length: Number, moments: Moment, tolerance: Number) -> tuple:
    """The state at the three stages, the error left in them, and the cells' conductances."""

    def reached(increments: State) -> State:
        return jax.tree.map(jnp.add, state, increments)

    def residual(increments: State) -> State:
        rates = jax.tree.map(lambda part: _mix(_RATES, part) / length, increments)
        return jax.vmap(scheme.residual)(reached(increments), rates, moments)

    def slopes_at(increments: State) -> tuple:
        return scheme.slopes(*jax.tree.map(lambda part: part[1], (reached(increments), moments)))

    def inverse_at(increments: State) -> Map:
        slopes = slopes_at(increments)

        def mode(shift: Number, row: Number, residuals: State) -> State:
            return scheme.correction(slopes, shift / length, jax.tree.map(lambda r: _mix(row, r), residuals))

        def combined(real: Number, pair: Number) -> Number:
            return _FROM_MODES[:, _REAL, None].real * real + (2 * _FROM_MODES[:, _COMPLEX, None] * pair).real

        return lambda residuals: jax.tree.map(
            combined,
            mode(float(_SHIFTS[_REAL].real), _TO_MODES[_REAL].real, residuals),
            mode(complex(_SHIFTS[_COMPLEX]), _TO_MODES[_COMPLEX], residuals),
        )

    still = jax.tree.map(lambda part: jnp.zeros((3, len(part))), state)
    increments, left = find_root(residual, inverse_at, still, tolerance, scheme.slab.is_linear)
    return reached(increments), left, slopes_at(increments)[0]


def march(
    scheme: Scheme, times: Number, slots: Number, size: int, cells: Number | slice, tolerance: Number
) -> tuple[Number, Number, Tally]:
    """Step through `times`, and record `cells` in the slot of each step. Slots from `size` on are dropped.

    Gives the records [slot, start and stages, (mean, tilt, front flux, back flux), cell], the relative
    imbalance of energy, and the tally.
    """

    def record(state: State) -> Number:
        parts = state.mean, state.tilt, state.flux[..., :-1], state.flux[..., 1:]
        return jnp.stack([part[..., cells] for part in parts], -2)

    def advance(carry: tuple, inputs: tuple) -> tuple[tuple, None]:
        (state, records, tally), (length, moments, slot) = carry, inputs
        floor = 8 * jnp.finfo(float).eps * (abs(state.mean).max() + abs(scheme.reference))
        stages, left, conductance = _step(scheme, state, length, moments, tolerance + floor)
        entry = jnp.concatenate([record(state)[None], record(stages)])
        records = jax.lax.dynamic_update_index_in_dim(records, entry, slot, 0)
        inflows = stages.flux[:, 0], -stages.flux[:, -1], jax.vmap(scheme.heating)(moments).sum(1)
        heat = length * _QUADRATURE * jnp.stack(inflows)
        tally = Tally(
            tally.supplied + heat.sum(),
            tally.exchanged + abs(heat).sum(),
            jnp.maximum(tally.unconverged, left - floor),
            jnp.fmin(tally.least_conductance, conductance.min()),
        )
        return (jax.tree.map(lambda part: part[-1], stages), records, jax.lax.stop_gradient(tally)), None

    # Rounding can leave a step with no length, long after the start in float32.
    lengths = jnp.maximum(jnp.diff(times), 1e-12)
    inputs = lengths, moments_at(scheme.slab, times[:-1, None] + lengths[:, None] * STAGES), slots
    first, left = initial_state(scheme, tolerance)
    tally = Tally(jnp.zeros(()), jnp.zeros(()), left, jnp.full((), jnp.inf))
    carry = first, jnp.zeros((size + 1, 4, *record(first).shape)), tally
    body = jax.checkpoint(advance, prevent_cse=False)
    if len(lengths) > 16 * _BLOCK:
        block = math.gcd(len(lengths), _BLOCK)
        inputs = jax.tree.map(lambda part: part.reshape(-1, block, *part.shape[1:]), inputs)
        inner = body
        body = jax.checkpoint(lambda *both: jax.lax.scan(inner, *both), prevent_cse=False)
    (last, records, tally), _ = jax.lax.scan(body, carry, inputs)
    stored = scheme.capacity * (last.mean - first.mean)
    moved = jnp.maximum(tally.exchanged + abs(stored).sum(), 1e-6 * scheme.capacity.sum())
    return records, jax.lax.stop_gradient(abs(stored.sum() - tally.supplied) / moved), tally
