"""Newton's method with an approximate Jacobian, differentiated at its root and not through its iterations."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp

from thermojax.conduction.finite_volume.scheme import Scheme, State
from thermojax.conduction.pytree import Number
from thermojax.devices import floats

MOST_ITERATIONS = 60

T = TypeVar("T")
Map = Callable[[State], State]


def iterate(
    change: Callable[[T], T], guess: T, size: Callable[[T], Number], enough: Number
) -> tuple[T, Number]:
    """Subtract changes until what is left of them is small enough. Also gives the size of that."""

    def go_on(carry: tuple) -> Number:
        _, _, left, count = carry
        return (left > enough) & (count < MOST_ITERATIONS)

    def improve(carry: tuple) -> tuple:
        value, previous, _, count = carry
        step = change(value)
        length = size(step)
        ratio = jnp.where(length < previous / 2, length / (previous - length), 1)
        return jax.tree.map(jnp.subtract, value, step), length, length * ratio, count + 1

    value, _, left, _ = jax.lax.while_loop(go_on, improve, (guess, jnp.zeros(()), jnp.full((), jnp.inf), 0))
    return value, left


def _kelvin(change: State) -> Number:
    return (abs(change.mean) + abs(change.tilt)).max()


def _largest(tree: State) -> Number:
    return jnp.stack([abs(leaf).max() for leaf in tree]).max()


def find_root(
    residual: Map, inverse_at: Callable[[State], Map], guess: State, tolerance: Number, scheme: Scheme
) -> tuple[State, Number]:
    """The root, and the error left in it in K. `inverse_at` gives an approximate inverse Jacobian.

    For a linear wall that is exact, and one step is the answer.
    """
    if scheme.slab.is_linear:
        return jax.tree.map(jnp.subtract, guess, inverse_at(guess)(residual(guess))), jnp.zeros(())

    root, left = jax.lax.stop_gradient(
        iterate(lambda value: inverse_at(value)(residual(value)), guess, _kelvin, tolerance)
    )
    if not scheme.differentiable:
        return root, left

    def refine(inverse: Map, linear: Map, target: State) -> State:
        def change(value: State) -> State:
            return inverse(jax.tree.map(jnp.subtract, linear(value), target))

        start = inverse(target)
        return iterate(change, start, _largest, floats().eps ** 0.6 * _largest(start))[0]

    def solve_tangent(linear: Map, target: State) -> State:
        inverse = inverse_at(root)
        transposed = jax.linear_transpose(inverse, target)
        return jax.lax.custom_linear_solve(
            linear, target, partial(refine, inverse), partial(refine, lambda value: transposed(value)[0])
        )

    return jax.lax.custom_root(residual, root, lambda _, found: found, solve_tangent), left
