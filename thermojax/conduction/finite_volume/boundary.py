"""Faces as the scheme sees them: an equation between a temperature and a flux."""

from typing import Any

import jax
import jax.numpy as jnp

from thermojax.conduction.faces import Dirichlet, Face
from thermojax.conduction.forcing import Signal, evaluate
from thermojax.conduction.pytree import Number


def linearised(face: Face, temperature: Number, inflow: Number, t: Number) -> tuple[Number, Number, float]:
    """How far the face's condition is from holding, and the slopes of that in temperature and inflow."""
    if isinstance(face, Dirichlet):
        return temperature - evaluate(face.temperature, t), jnp.ones(()), 0.0
    temperature = jnp.asarray(temperature, float)
    flux, slope = jax.jvp(lambda at: face.heat_flux(at, t) + 0 * at, (temperature,), (jnp.ones(()),))
    # Natural convection has a root of the temperature difference, whose slope at zero is not a number.
    return inflow - flux, jnp.where(slope < 0, -slope, 0), 1.0


def mismatch(face: Face, temperature: Number, inflow: Number, t: Number) -> Number:
    """Zero where the face's condition holds."""
    if isinstance(face, Dirichlet):
        return temperature - evaluate(face.temperature, t)
    return inflow - face.heat_flux(temperature, t)


class Known(Signal):
    """A signal whose value at one time was looked up beforehand, outside the loop over steps."""

    signal: Signal
    time: Number
    value: Number

    def __call__(self, t: Number) -> Number:
        return self.value if t is self.time else self.signal(t)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("signal"), name)


def _is_signal(node: Any) -> bool:
    return isinstance(node, Signal)


def signals_in(tree: Any) -> list[Signal]:
    """The outermost signals of a pytree."""
    return [leaf for leaf in jax.tree.leaves(tree, _is_signal) if _is_signal(leaf)]


def knowing(tree: Any, t: Number, values: Number) -> Any:
    """The pytree with `values` standing for those of its `signals_in` at time `t`."""
    supply = iter(values)
    return jax.tree.map(
        lambda leaf: Known(leaf, t, next(supply)) if _is_signal(leaf) else leaf, tree, is_leaf=_is_signal
    )
