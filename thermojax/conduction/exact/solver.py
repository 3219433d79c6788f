"""`Exact`, and the field that it returns."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import compiled, in_blocks, widened
from thermojax.conduction.exact.contour import WIDE, Contour, between_kinks, narrowest, product
from thermojax.conduction.exact.expansion import expand
from thermojax.conduction.exact.transfer import datum, respond
from thermojax.conduction.forcing import Decay, Sampled, Signal, Sinusoid
from thermojax.conduction.piecewise import as_seconds, instants
from thermojax.conduction.pytree import Node, Number, is_traced, namespace, static
from thermojax.conduction.slab import Profile, Slab
from thermojax.conduction.solution import Solution, Status
from thermojax.devices import floats, is_float64
from thermojax.errors import ComputationError, InputError
from thermojax.programs import is_in_command

_LEAST_DIFFUSIVITY = 1e-7  # m²/s, that of timber and plastics


@dataclass(frozen=True)
class Exact:
    """Solves linear problems with constant coefficients, with no mesh and no time steps.

    Nothing is stored: each call of the solution computes the points asked for.

    Args:
        contour: The inverse Laplace transform's, for traced times. `resolved` chooses it.
    """

    contour: Contour = field(default=WIDE, repr=False)

    @staticmethod
    def applies(slab: Slab) -> bool:
        return slab.is_linear and all(isinstance(s, Sinusoid | Sampled | Decay) for s in slab.signals(Signal))

    def solve(self, slab: Slab, times: Number | None, depths: Number | None) -> Solution:
        if not self.applies(slab):
            raise InputError(
                "the exact solver needs constant h and conductivity, no weather face, and forcing that is "
                "constant, sinusoidal, sampled or decaying; use finite volumes"
            )
        return Solution(slab, ExactField(slab, self.contour), "exact", int(Status.OK), {}, times, depths)

    def resolved(self, slab: Slab, times: Number) -> "Exact":
        """This solver for those times alone, which is up to four times as quick once they are traced.

        Args:
            slab: A typical problem.
            times: In s.
        """
        return Exact(WIDE if slab.signals(Sampled) else _contour(slab, times, WIDE))


def _contour(slab: Slab, times: Number, if_traced: Contour) -> Contour:
    if tables := slab.signals(Sampled):
        if is_traced(times, slab.spin_up, [table.times for table in tables]):
            return WIDE  # a kink may lie just before any time
        return between_kinks(_ages(slab, times))
    if is_traced(times, slab.spin_up):
        return if_traced
    return narrowest(np.asarray(times) + np.asarray(slab.spin_up))


def _ages(slab: Slab, times: Number) -> np.ndarray:
    """The seconds to each time from the start, and from each table's last sample before it."""
    t = np.asarray(times, float)
    tables = (np.asarray(table.times) for table in slab.signals(Sampled))
    since_start = t + np.asarray(slab.spin_up)
    since_kinks = (np.minimum(t - kinks[np.searchsorted(kinks[1:], t)], since_start) for kinks in tables)
    return np.concatenate([since_start, *since_kinks])


class ExactField(Node):
    slab: Slab
    contour: Contour = static()

    def temperature(self, x: Number, t: Number) -> Number:
        return self._evaluate(x, t, flux=False)

    def flux(self, x: Number, t: Number) -> Number:
        return self._evaluate(x, t, flux=True)

    def _evaluate(self, x: Number, t: Number, flux: bool) -> Number:
        dtype = floats().dtype

        def block(x: Number, t: Number) -> Number:
            surface, contour = not is_traced(x) and not np.any(x), _contour(self.slab, t, self.contour)
            if _suits_numpy(self.slab, x, t):
                with np.errstate(all="ignore"):
                    return _invert(self.slab, x, t, contour, surface, flux, dtype)
            with nullcontext() if _suits_float32(self.slab, t) else widened(self.slab, x, t):
                return _compiled(self.slab, x, instants(t), contour, surface, flux, dtype)

        values = in_blocks(block, x, t, depths=2048, times=32768)
        if not is_traced(values) and not np.isfinite(values).all():
            raise ComputationError("the exact solution overflows: check the units of the slab's values")
        return values


def _suits_float32(slab: Slab, t: Number) -> bool:
    """Whether float32, which is quicker, rounds no depth and no phase by over 1e-5 of the swing."""
    if is_float64() or is_traced(slab, t) or isinstance(slab.initial_temperature, Profile):
        return False
    ages = _ages(slab, t)
    drift = sum(wave.drift(ages.max()) for wave in slab.signals(Sinusoid))
    skin = np.sqrt(_LEAST_DIFFUSIVITY * ages.min(initial=np.inf, where=ages > 0))
    return max(drift, 2**-24 * slab.thickness / skin) < 1e-5


def _is_brief(slab: Slab, x: Number, t: Number, *_: Any) -> bool:
    numbers = len(x) + len(t) + sum(map(np.size, jax.tree.leaves(slab)))
    return numbers < 5000 and not isinstance(slab.initial_temperature, Profile)


def _suits_numpy(slab: Slab, x: Number, t: Number) -> bool:
    """Whether this is a command's brief call, which NumPy finishes before a program could even be loaded."""
    known = is_in_command() and is_float64() and not is_traced(slab, x, t)
    return known and _is_brief(slab, x, t) and not slab.signals(Sampled)


def _invert(
    slab: Slab, x: jax.Array, t: jax.Array, contour: Contour, surface: bool, flux: bool, dtype: np.dtype
) -> jax.Array:
    xp = namespace(t)
    slab = jax.tree.map(xp.asarray, slab)
    load, bases = expand(slab, t, contour)
    response = respond(slab, load, None if surface else x)[flux].T
    parts = xp.split(response, np.cumsum([basis.shape[1] for basis in bases])[:-1])
    change = sum(product(basis, part).real for basis, part in zip(bases, parts, strict=True))
    values = xp.broadcast_to(change if flux else datum(slab) + change, (len(t), len(x)))
    if not isinstance(profile := slab.initial_temperature, Profile):
        return values.astype(dtype)
    k = jnp.array([layer.conductivity() for layer in slab.solids])[slab.locate(x)]
    initial = -k * profile.slope(x) if flux else profile(x)
    return jnp.where(as_seconds(t - slab.begin)[:, None] > 0, values, initial).astype(dtype)


_compiled = compiled(3, 4, 5, 6, brief=_is_brief)(_invert)
