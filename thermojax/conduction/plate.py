"""A thin plate cooled through its faces: c ∂θ/∂t = ∇·(K ∇θ) - h θ + q, with θ the rise over the air.

Finite volumes on square cells, with insulated edges. The system is banded and is solved directly, so the
contrast between copper and laminate costs nothing. Known values are solved on the host in float64, with
nothing to compile; under `jit`, `vmap` or `grad` the same system is solved in JAX.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from thermojax.conduction.pytree import (
    Node,
    Number,
    Rule,
    as_float,
    enforce,
    finite,
    increasing,
    is_traced,
    non_negative,
    positive,
)
from thermojax.errors import InputError

MAX_CELLS = 512 * 512
_GAMMA = 1 - 0.5**0.5  # of the two-stage, second-order, L-stable SDIRK method

Solve = Callable[[Number], Number]


class Plate(Node):
    """Every field but `spacing` is a number or an array [row, column]."""

    spacing: Number  # m, a cell's side
    conductance_x: Number  # W/K, conductivity times thickness, along a row
    conductance_y: Number  # W/K, down a column
    h: Number  # W/m²K, both faces together
    capacity: Number = 3000.0  # J/m²K; 1.6 mm of glass epoxy

    def converted(self) -> dict[str, Any]:
        return self.floats("spacing", "conductance_x", "conductance_y", "h", "capacity")

    def rules(self) -> Iterable[Rule]:
        return [positive(name, value) for name, value in vars(self).items()]

    def steady(self, source: Number) -> Number:
        """The rise in K at which `source` (W/m², [row, column]) settles."""
        source = self._checked(source)
        return _solver(self, source, is_traced(self, source))(source)

    def transient(self, source: Number, times: Number, *, initial: Number = 0.0, steps: int = 8) -> Number:
        """The rise [time, row, column] with `source` on from t = 0, in `steps` steps between two times."""
        source, initial = self._checked(source), as_float(initial, "initial")
        times = as_float(times, "times")
        if np.ndim(times) != 1 or not len(times):
            raise InputError("times must be a list of one or more seconds")
        if steps < 1:
            raise InputError(f"steps must be 1 or more, not {steps}")
        _fits("initial", initial, source.shape)
        enforce([non_negative("times", times), increasing("times", times), finite("initial", initial)])
        traced = is_traced(self, source, times, initial)
        xp: Any = jnp if traced else np

        def advance(rise: Number, span: Number) -> tuple[Number, Number]:
            inertia = self.capacity * steps / (_GAMMA * xp.where(span > 0, span, 1.0))
            solve = _solver(self.replace(h=self.h + inertia), source, traced)

            def step(rise: Number, _: Any) -> tuple[Number, None]:
                stage = solve(inertia * rise + source)
                return solve(inertia * (rise + (stage - rise) * (1 / _GAMMA - 1)) + source), None

            later = xp.where(span > 0, scan(step, rise, xp.arange(steps))[0], rise)
            return later, later

        scan: Any = jax.lax.scan if traced else _scan_on_host
        return scan(advance, initial + xp.zeros(source.shape), xp.diff(times, prepend=0.0))[1]

    def _checked(self, source: Number) -> Number:
        source = as_float(source, "source")
        if np.ndim(source) != 2 or not 0 < source.size <= MAX_CELLS:
            raise InputError(
                f"source must be an array [row, column] of 1 to {MAX_CELLS} cells, not {np.shape(source)}"
            )
        for name, value in vars(self).items():
            _fits(name, value, () if name == "spacing" else source.shape)
        enforce([finite("source", source)])
        return source


def _fits(name: str, value: Number, shape: tuple[int, ...]) -> None:
    if np.shape(value) not in ((), shape):
        raise InputError(f"{name} has shape {np.shape(value)}, not {shape}")


def _scan_on_host(function: Any, carry: Number, values: Number) -> tuple[Number, Number]:
    results = []
    for value in values:
        carry, result = function(carry, value)
        results.append(result)
    return carry, np.array(results)


def _solver(plate: Plate, like: Number, traced: bool) -> Solve:
    """Factor the plate's balance once, for any number of sources."""
    xp: Any = jnp if traced else np
    turned = like.shape[1] > like.shape[0]  # the cost goes with the square of a row's length
    kx, ky, h = (xp.broadcast_to(v, like.shape) for v in (plate.conductance_x, plate.conductance_y, plate.h))
    if turned:
        kx, ky, h = ky.T, kx.T, h.T
    # Two half cells in series join each cell to the next one.
    right = xp.pad(2 / (1 / kx[:, 1:] + 1 / kx[:, :-1]), ((0, 0), (0, 1))) / plate.spacing**2
    down = xp.pad(2 / (1 / ky[1:] + 1 / ky[:-1]), ((0, 1), (0, 0))) / plate.spacing**2
    solve = (_by_rows if traced else _banded)(h, right, down)
    return (lambda source: solve(source.T).T) if turned else solve


def _diagonal(xp: Any, h: Number, right: Number, down: Number) -> Number:
    return h + right + xp.roll(right, 1, 1) + down + xp.roll(down, 1, 0)


def _banded(h: np.ndarray, right: np.ndarray, down: np.ndarray) -> Solve:
    bands = np.zeros((h.shape[1] + 1, h.size), order="F")
    bands[0] = _diagonal(np, h, right, down).ravel()
    bands[1] -= right.ravel()
    bands[-1] -= down.ravel()
    factor = cholesky_banded(bands, overwrite_ab=True, lower=True, check_finite=False), True
    return lambda source: cho_solve_banded(factor, source.ravel(), check_finite=False).reshape(h.shape)


def _by_rows(h: jax.Array, right: jax.Array, down: jax.Array) -> Solve:
    """Block elimination, a row of cells at a time, as a linear solve that differentiates by its adjoint."""
    up, times = jnp.roll(down, 1, 0), partial(jnp.matmul, precision="highest")

    def balance(rise: jax.Array) -> jax.Array:
        across, along = right * (rise - jnp.roll(rise, -1, 1)), down * (rise - jnp.roll(rise, -1, 0))
        return h * rise + (across - jnp.roll(across, 1, 1)) + (along - jnp.roll(along, 1, 0))

    def eliminate(above: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
        diagonal, beside, link = row
        block = jnp.diag(diagonal) - jnp.diag(beside[:-1], 1) - jnp.diag(beside[:-1], -1)
        return (jnp.linalg.inv(block - link[:, None] * above * link),) * 2

    rows = jax.lax.stop_gradient((_diagonal(jnp, h, right, down), right, up))
    inverses = jax.lax.scan(eliminate, jnp.zeros((h.shape[1],) * 2), rows)[1]

    def sweep(source: jax.Array) -> jax.Array:
        def forward(above: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
            inverse, link, heat = row
            return (times(inverse, heat + link * above),) * 2

        def back(below: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
            inverse, link, part = row
            return (part + times(inverse, link * below),) * 2

        parts = jax.lax.scan(forward, jnp.zeros(h.shape[1]), (inverses, up, source))[1]
        return jax.lax.scan(back, jnp.zeros(h.shape[1]), (inverses, down, parts), reverse=True)[1]

    def refined(_: Any, source: jax.Array) -> jax.Array:
        # In float32 a good conductor's links swamp `h` on the diagonal; `balance` keeps them apart.
        rise = sweep(source)
        return rise + sweep(source - balance(rise))

    return lambda source: jax.lax.custom_linear_solve(
        balance, jnp.asarray(source, float), refined, symmetric=True
    )
