"""The state from which a run starts."""

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.finite_volume.boundary import signals_in
from thermojax.conduction.finite_volume.mesh import conductivity
from thermojax.conduction.finite_volume.newton import find_root
from thermojax.conduction.finite_volume.scheme import Moment, Scheme, State, forced_parts
from thermojax.conduction.forcing import average
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Profile, Settled

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def initial_state(scheme: Scheme, tolerance: Number) -> tuple[State, Number]:
    """The state at the slab's `begin`, and the error in K that iterating for it left."""
    slab, mesh = scheme.slab, scheme.mesh
    start = slab.initial_temperature
    uniform = State(jnp.zeros_like(mesh.width), jnp.zeros_like(mesh.width), jnp.zeros_like(mesh.nodes))
    if isinstance(start, Settled) and not start.periodic:
        return _steady(scheme, uniform, tolerance)
    if not isinstance(start, Profile | Settled):
        return uniform, jnp.zeros(())
    x = mesh.nodes[:-1, None] + jnp.diff(mesh.nodes)[:, None] * (1 + _POINTS) / 2
    if isinstance(start, Profile):
        mean, drop = _moments(start(x) - scheme.reference)
        flux = jnp.pad(conductivity(slab, mesh.layer, mean + scheme.reference) * drop / mesh.width, 1, "edge")
        return State(mean, drop, (flux[1:] + flux[:-1]) / 2), jnp.zeros(())
    from thermojax.conduction.exact import Exact

    field, begin = Exact().solve(slab, None, None).field, jnp.asarray([slab.begin], float)
    mean, drop = _moments(field.temperature(x.ravel(), begin).reshape(x.shape) - scheme.reference)
    return State(mean, drop, field.flux(mesh.nodes, begin)[0]), jnp.zeros(())


def _moments(samples: Number) -> tuple[Number, Number]:
    """The mean and drop of each cell, from temperatures at its Gauss points."""
    mean = (samples * _WEIGHTS).sum(1) / 2
    return mean, -3 * ((samples - mean[:, None]) * _POINTS * _WEIGHTS).sum(1)


def _steady(scheme: Scheme, zero: State, tolerance: Number) -> tuple[State, Number]:
    slab = scheme.slab
    values = [average(signal, slab.begin, slab.duration) for signal in signals_in(forced_parts(slab))]
    moment = Moment(jnp.asarray(slab.begin, float), [jnp.asarray(value, float) for value in values])

    def inverse_at(state: State) -> jax.tree_util.Partial:
        # A trace of storage keeps every pivot of the ladder from zero.
        return jax.tree_util.Partial(scheme.correction, scheme.slopes(state, moment), 1e-18)

    return find_root(lambda state: scheme.residual(state, zero, moment), inverse_at, zero, tolerance)
