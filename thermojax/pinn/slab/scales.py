"""Automatic scaling: the sizes that turn every residual into the temperature error it would cause.

They come from the problem's data by order-of-magnitude rules, never from a solution.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import compiled
from thermojax.conduction.faces import Dirichlet, Face
from thermojax.conduction.forcing import evaluate
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.errors import ComputationError

DIRICHLET_H = 1e9  # W/m²K: the heat transfer coefficient that stands for a Dirichlet boundary condition
SAMPLES = 64


class Linearisation(NamedTuple):
    """The slab linearised about a temperature for each layer, over a span of time."""

    conductivity: Number  # W/mK [layer]
    capacity: Number  # J/m³K [layer]
    source: Number  # W/m³ [layer, time], or its largest magnitude
    transfer: Number  # W/m²K [face, time]: the heat transfer coefficient h, or its mean
    inflow: Number  # W/m² [face, time]: the flux that would enter


class Admittances(NamedTuple):
    """The flux in W/m² that raises a plane by 1 K within a given time."""

    edge: Number  # [layer + 1]
    middle: Number  # [layer]


def is_dirichlet(slab: Slab, side: int) -> bool:
    """Whether a Dirichlet boundary condition acts on the solid itself, at the front (0) or back (-1)."""
    return isinstance((slab.front, slab.back)[side], Dirichlet) and not slab.contacts[side]


def linearise_at(slab: Slab, temperatures: np.ndarray, times: np.ndarray) -> Linearisation:
    """`temperatures` is [layer, 2], at each layer's front and back. There are `SAMPLES` times."""
    linear = jax.device_get(_linearise(slab, temperatures, times))
    if not (linear.conductivity > 0).all():
        layer = np.argmin(linear.conductivity > 0)
        raise ComputationError(f"the conductivity of solid layer {layer} is no longer positive")
    return linear


def linearise_over(slab: Slab, temperatures: np.ndarray, start: float, end: float) -> Linearisation:
    """`linearise_at` from `start` to `end` in s, with each layer's largest source and each face's mean h."""
    times = np.linspace(start, end, SAMPLES)
    times[-1] = np.nextafter(end, start)  # before any step there
    linear = linearise_at(slab, temperatures, times)
    return linear._replace(source=abs(linear.source).max(1), transfer=linear.transfer.mean(1))


@compiled(shared=True)
def _linearise(slab: Slab, temperatures: jax.Array, times: jax.Array) -> Linearisation:
    def linearised(face: Face, temperature: jax.Array) -> tuple[jax.Array, jax.Array]:
        if isinstance(face, Dirichlet):
            return jnp.full(SAMPLES, DIRICHLET_H), DIRICHLET_H * (
                evaluate(face.temperature, times) - temperature
            )
        inflow, slope = jax.jvp(lambda surface: face.heat_flux(surface, times), (temperature,), (1.0,))
        return abs(slope), inflow

    front, back = linearised(slab.front, temperatures[0, 0]), linearised(slab.back, temperatures[-1, 1])
    return Linearisation(
        jnp.array([layer.conductivity(temperatures[i].mean()) for i, layer in enumerate(slab.solids)]),
        jnp.array([layer.material.heat_capacity for layer in slab.solids]),
        jnp.array([evaluate(layer.source, times) for layer in slab.solids]),
        *(jnp.stack(pair) for pair in zip(front, back, strict=True)),
    )


def admittances(slab: Slab, linear: Linearisation, duration: Number) -> Admittances:
    """Add up what lies to either side of each plane, through half layers and contacts.

    Several durations give a last axis.
    """
    own = np.sqrt(np.divide.outer(linear.conductivity * linear.capacity, duration))
    half = np.tanh(own.T / linear.conductivity * np.diff(slab.edges) / 2).T
    edge, middle = np.zeros((len(own) + 1, *np.shape(duration))), np.zeros_like(own)
    contacts = slab.contacts
    for outer, direction in zip(linear.transfer, (1, -1), strict=True):
        behind = outer
        for i in range(len(own))[::direction]:
            entry = i + (direction < 0)
            behind = behind / (1 + behind * contacts[entry])
            edge[entry] += behind
            behind = (behind + own[i] * half[i]) / (1 + behind * half[i] / own[i])
            middle[i] += behind
            behind = (behind + own[i] * half[i]) / (1 + behind * half[i] / own[i])
        edge[-1 if direction > 0 else 0] += behind
    return Admittances(edge, middle)


def face_admittances(slab: Slab, linear: Linearisation, planes: Admittances) -> np.ndarray:
    """At each face, the flux mismatch that moves the wall's surface by 1 K."""
    return planes.edge[[0, -1]] * (1 + linear.transfer.T * np.array(slab.contacts)[[0, -1]]).T
