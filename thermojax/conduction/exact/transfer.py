"""The wall in the Laplace domain.

All that lies to one side of a plane is summed up by a relation a θ - b q = c between the transformed
temperature rise θ there and the flux q towards that side. One relation is carried in from each face, and
the two are solved where they meet. No growing exponential appears, so nothing overflows.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.exact.contour import phi_functions, reciprocal
from thermojax.conduction.faces import LinearCondition
from thermojax.conduction.piecewise import clipped
from thermojax.conduction.pytree import Number, constant, is_traced, namespace
from thermojax.conduction.slab import Profile, Settled, Slab
from thermojax.devices import is_float64


class Load(NamedTuple):
    """Transformed right-hand sides at the points s: both faces', the sources and the initial profile's."""

    s: jax.Array
    channels: list[jax.Array]  # front, back, then each solid layer
    profile: jax.Array  # 1 where the initial profile acts, else 0


class _Relation(NamedTuple):
    a: Number
    b: Number
    c: Number


class _Medium(NamedTuple):
    k: Number
    slowness: Number  # 1/√diffusivity
    source: Number


_State = tuple[Number, Number]  # θ, and the flux from front to back


def conditions(slab: Slab) -> tuple[LinearCondition, LinearCondition]:
    front, back = slab.front.linear_condition(), slab.back.linear_condition()
    assert front is not None and back is not None
    return front, back


def datum(slab: Slab) -> Number:
    """The temperature from which the transformed rise is measured."""
    start = slab.initial_temperature
    if isinstance(start, Profile):
        return jax.lax.stop_gradient(start.temperatures[0])
    return 0.0 if isinstance(start, Settled) else start


def respond(slab: Slab, load: Load, x: jax.Array | None) -> _State:
    """θ and q as arrays [x, s]. For `x` None, those of the front face, at half the work."""
    xp = namespace(load)
    s, root = load.s, xp.sqrt(load.s)
    inverse_root = reciprocal(root)
    k = xp.array([layer.conductivity() for layer in slab.solids])
    capacity = xp.array([layer.material.heat_capacity for layer in slab.solids])
    media = _Medium(k, xp.sqrt(capacity / k), xp.stack(load.channels[2:]))
    thickness = xp.array([layer.thickness for layer in slab.solids])
    edges, contacts = xp.array(slab.edges), xp.array(slab.contacts)
    # Unrolling lets a sweep of surface curves fuse. Elsewhere it would only slow compilation.
    unroll = x is None and len(k) <= 4 and not isinstance(slab.initial_temperature, Profile)
    front, back = (
        _Relation(face.on_temperature + 0 * s, face.on_flux + 0 * s, drive)
        for face, drive in zip(conditions(slab), load.channels[:2], strict=True)
    )

    def cross(
        relation: _Relation, medium: _Medium, far: Number, near: Number, d: Number, side: int
    ) -> _Relation:
        """Carry the relation for the back (side 1) or the front (-1) over the distance d to `near`."""
        a, b, c = relation
        admittance = medium.k * medium.slowness * root
        impedance = 1 / (medium.k * medium.slowness) * inverse_root
        m = xp.expm1(-medium.slowness * d * root)
        cosh, sinh = 2 + m * (2 + m), -m * (2 + m)  # both times 2 exp(-γd)
        new_a, new_b = a * cosh + b * admittance * sinh, a * impedance * sinh + b * cosh
        new_c = 2 * (1 + m) * c + medium.source * medium.k * impedance * (a * impedance * m * m + b * sinh)
        if isinstance(profile := slab.initial_temperature, Profile):
            low, high = (near, far) if side == 1 else (far, near)
            seen = _heat_seen(profile, datum(slab), medium.slowness * root, low, high)[::side]
            direct, reflected = seen[0], (1 + m) * seen[1]
            heat = a * impedance * (direct - reflected) + b * (direct + reflected)
            new_c += medium.k * medium.slowness**2 * heat * load.profile
        if unroll and is_float64():
            return _Relation(new_a, new_b, new_c)  # so few layers cannot overflow
        scale = constant(1 / (_size(new_a) + _size(new_b)))
        return _Relation(new_a * scale, new_b * scale, new_c * scale)

    def sweep(face: _Relation, side: int) -> tuple[_Relation, _Relation]:
        """The relation past the last layer, and where each layer is entered."""
        far, near = (slice(1, None), slice(-1)) if side == 1 else (slice(-1), slice(1, None))

        def step(relation: _Relation, layer: tuple) -> tuple[_Relation, _Relation]:
            contact, *rest = layer
            relation = _behind(relation, contact)
            return cross(relation, *rest, side), relation  # type: ignore[call-arg]

        layers = (contacts[far], media, edges[far], edges[near], thickness)
        return _scan(step, face, layers, side == 1, unroll)

    whole, to_back = sweep(back, 1)
    surface = _meet(front, _behind(whole, contacts[0]))
    if x is None:
        return surface[0][None], surface[1][None]
    _, to_front = sweep(front, -1)

    def at(x: jax.Array) -> _State:
        i, x = slab.locate(x), slab.snapped(x)  # past its layer's end, an exponential would grow
        rows = i.reshape(x.shape[:1])
        medium, ahead, behind = jax.tree.map(
            lambda v: v[i if v.ndim == 1 else rows], (media, to_front, to_back)
        )
        inside = _meet(
            cross(ahead, medium, edges[i], x, x - edges[i], -1),
            cross(behind, medium, edges[i + 1], x, edges[i + 1] - x, 1),
        )
        return xp.where((x == 0) & (contacts[0] > 0), surface[0], inside[0]), inside[1]

    return at(x[:, None]) if xp is np else jax.vmap(at)(x)


def _scan(step: Callable[..., Any], carry: Any, items: Any, reverse: bool, unroll: bool) -> tuple[Any, Any]:
    """`jax.lax.scan`, or the same loop in NumPy."""
    if is_traced(carry, items):
        return jax.lax.scan(step, carry, items, reverse=reverse, unroll=unroll)
    order, outputs = -1 if reverse else 1, []
    for index in range(len(items[0]))[::order]:
        carry, output = step(carry, jax.tree.map(itemgetter(index), items))
        outputs.append(output)
    return carry, jax.tree.map(lambda *rows: np.stack(rows[::order]), *outputs)


def _size(z: jax.Array) -> jax.Array:
    return abs(z.real) + abs(z.imag)


def _behind(relation: _Relation, resistance: Number) -> _Relation:
    return relation._replace(b=relation.b + relation.a * resistance)


def _meet(front: _Relation, back: _Relation) -> _State:
    inverse = reciprocal(front.a * back.b + back.a * front.b)
    return (front.c * back.b + back.c * front.b) * inverse, (front.c * back.a - back.c * front.a) * inverse


def _heat_seen(profile: Profile, datum: Number, gamma: jax.Array, low: Number, high: Number) -> _State:
    """∫ (T - datum) exp(-γ distance) dx between two depths, with the distance from `low` and from `high`."""
    ends, first, last = clipped(profile.depths, profile.temperatures - datum, low, high)

    @jax.checkpoint
    def add(total: _State, segment: tuple[Number, ...]) -> tuple[_State, None]:
        front, back, first, last = segment
        width = back - front
        decay, phi1, phi2 = phi_functions(-gamma * width)
        from_low = width * (last * phi1 + (first - last) * phi2) * jnp.exp(-gamma * (front - low))
        from_high = width * (first * phi1 + (last - first) * phi2)
        return (total[0] + from_low, total[1] * decay + from_high), None

    zero = jnp.zeros_like(gamma)
    return jax.lax.scan(add, (zero, zero), (ends[:-1], ends[1:], first, last))[0]
