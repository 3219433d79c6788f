"""The state from which a run starts."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.finite_volume.boundary import signals_in
from thermojax.conduction.finite_volume.mesh import conductivity
from thermojax.conduction.finite_volume.newton import Map, find_root
from thermojax.conduction.finite_volume.scheme import Moment, Scheme, State, forced_parts
from thermojax.conduction.forcing import Signal, Sinusoid, average, terms
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Profile, Settled
from thermojax.errors import InputError


def initial_state(scheme: Scheme, tolerance: Number) -> tuple[State, Number]:
    """The state at the slab's `begin`, and the error in K that iterating for it left."""
    slab, mesh = scheme.slab, scheme.mesh
    start = slab.initial_temperature
    zero = State(jnp.zeros_like(mesh.width), jnp.zeros_like(mesh.width), jnp.zeros_like(mesh.nodes))
    if not isinstance(start, Settled):
        return _projected(scheme, start) if isinstance(start, Profile) else zero, jnp.zeros(())
    signals = signals_in(forced_parts(slab))
    values = [jnp.asarray(average(signal, slab.begin, slab.duration), float) for signal in signals]
    moment = Moment(jnp.asarray(slab.begin, float), values)

    def residual(state: State) -> State:
        return scheme.residual(state, zero, moment)

    def inverse_at(state: State) -> Map:
        # A trace of storage keeps every pivot of the ladder from zero.
        return partial(scheme.correction, scheme.slopes(state, moment), 1e-18)

    steady, left = find_root(residual, inverse_at, zero, tolerance, scheme)
    if start.periodic and signals:
        return jax.tree.map(jnp.add, steady, _waves(scheme, signals, zero, moment)), left
    return steady, left


def _projected(scheme: Scheme, profile: Profile) -> State:
    """The state with the profile's heat, and its first moment, in every cell."""
    mesh, (points, weights) = scheme.mesh, np.polynomial.legendre.leggauss(8)
    x = mesh.nodes[:-1, None] + jnp.diff(mesh.nodes)[:, None] * (1 + points) / 2
    rise = profile(x) - scheme.reference
    mean = (rise * weights).sum(1) / 2
    tilt = -3 * ((rise - mean[:, None]) * points * weights).sum(1)
    flux = conductivity(scheme.slab, mesh.layer, mean + scheme.reference) * tilt / mesh.width
    # Of an edge's two cells the wider is followed, since a wrong flux would bend that one more.
    flux, width = jnp.pad(flux, 1), jnp.pad(mesh.width, 1)
    return State(mean, tilt, jnp.where(width[1:] > width[:-1], flux[1:], flux[:-1]))


def _waves(scheme: Scheme, signals: list[Signal], zero: State, moment: Moment) -> State:
    """What the sinusoids add to the steady state, each having run for ever."""
    parts = [(index, term) for index, signal in enumerate(signals) for term in terms(signal)]
    if any(isinstance(term, Signal) and not isinstance(term, Sinusoid) for _, term in parts):
        raise InputError("initial_temperature 'periodic' needs forcing that is constant or sinusoidal")
    waves = [(index, term) for index, term in parts if isinstance(term, Sinusoid)]
    slopes = scheme.slopes(zero, moment)

    def response(drive: Number, period: Number, angle: Number) -> State:
        _, load = jax.jvp(
            lambda values: scheme.residual(zero, zero, Moment(moment.time, values)),
            (moment.values,),
            (list(drive),),
        )
        phasor = scheme.correction(slopes, 2j * jnp.pi / period, load)
        return jax.tree.map(lambda part: -(part * jnp.exp(1j * angle)).imag, phasor)

    responses = jax.vmap(response)(
        jnp.asarray([wave.amplitude * jnp.eye(len(signals))[index] for index, wave in waves]).reshape(
            -1, len(signals)
        ),
        jnp.asarray([wave.period for _, wave in waves], float),
        jnp.asarray([wave.angle(moment.time) for _, wave in waves], float),
    )
    return jax.tree.map(lambda part: part.sum(0), responses)
