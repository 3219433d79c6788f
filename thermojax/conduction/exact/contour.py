"""Inverse Laplace transforms by the trapezoidal rule on one hyperbola that all output times share.

See Weideman and Trefethen, "Parabolic and hyperbolic contours for computing the Bromwich integral" (2007).
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.piecewise import RESOLUTION
from thermojax.conduction.pytree import Number, constant, is_traced, namespace
from thermojax.devices import is_float64

ANGLE = 0.87  # between the asymptotes and the imaginary axis
SCALE = 4.0  # the hyperbola's size times the latest time; rounding errors grow as exp(SCALE / 4)
SHORTEST = 1e-3  # s, the least time that a contour is sized for: its nodes must not overflow float32


@dataclass(frozen=True)
class Contour:
    """Serves times from the latest down to a `span`-th of it, to the precision that JAX is set to."""

    span: float

    def quadrature(self, latest: Number) -> tuple[jax.Array, jax.Array]:
        """Nodes s and weights w such that f(t) = Re Σ w exp(s t) F(s)."""
        double = is_float64()
        # The hyperbola crosses the imaginary axis midway between two nodes, so none is near a pole iω.
        step = math.acosh(1 / math.sin(ANGLE)) / (5 if double else 4)
        decay = 21 if double else 15
        reach = math.acosh(decay * self.span / (SCALE * math.sin(ANGLE)))
        u = step * (np.arange(math.ceil(reach / step)) + 0.5)
        size, xp = SCALE / constant(latest), namespace(latest)
        nodes, weights = 1 + np.sin(1j * u - ANGLE), step / np.pi * np.cos(1j * u - ANGLE)
        return size * xp.asarray(nodes), size * xp.asarray(weights)


_NARROWER, WIDE = (Contour(1e2), Contour(1e4), Contour(1e6)), Contour(1 / RESOLUTION)
_BETWEEN_KINKS = Contour(1e9)


def narrowest(elapsed: np.ndarray) -> Contour:
    """The cheapest contour for the times given. There are few, as each is compiled."""
    earliest, latest = elapsed.min(initial=np.inf, where=elapsed > 0), max(elapsed.max(), SHORTEST)
    return next((contour for contour in _NARROWER if earliest * contour.span >= latest), WIDE)


def between_kinks(ages: np.ndarray) -> Contour:
    """A contour for sampled forcing, which must reach a thousand times below the least age of a kink."""
    earliest, latest = ages.min(initial=np.inf, where=ages > 0), max(ages.max(), SHORTEST)
    return _BETWEEN_KINKS if earliest * _BETWEEN_KINKS.span >= 1e3 * latest else WIDE


def decayed(z: Number) -> Number:
    """exp(z). Most of a contour underflows, and there the sine and cosine of a huge phase are slow."""
    if not is_traced(z):
        return np.exp(z)
    size = jnp.exp(z.real)
    phase = jnp.where(size > 0, z.imag, 0.0)
    return jax.lax.complex(size * jnp.cos(phase), size * jnp.sin(phase))


def phi_functions(z: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """exp(z), φ₁ = (exp(z) - 1)/z and φ₂ = (φ₁ - 1)/z, by their series where those quotients cancel."""
    small = z.real**2 + z.imag**2 < 0.25
    near, far = jnp.where(small, z, 0.0), jnp.where(small, 1.0, z)
    series = jnp.zeros_like(z)
    for n in reversed(range(14 if is_float64() else 8)):
        series = series * near + 1 / math.factorial(n + 2)
    exponential = decayed(z)
    first = jnp.where(small, 1 + near * series, (exponential - 1) * reciprocal(far))
    return exponential, first, jnp.where(small, series, (first - 1) * reciprocal(far))


def product(a: Number, b: Number) -> Number:
    return jnp.matmul(a, b, precision="highest") if is_traced(a, b) else a @ b


def reciprocal(z: Number) -> Number:
    """1/z for |z| between 1e-18 and 1e18. XLA's own guards the extremes, and is slow to compile and run."""
    return _reciprocal(z) if is_traced(z) else 1 / z


@jax.custom_jvp
def _reciprocal(z: jax.Array) -> jax.Array:
    scale = 1 / (z.real**2 + z.imag**2)
    return jax.lax.complex(z.real * scale, -z.imag * scale)


_reciprocal.defjvps(lambda tangent, inverse, z: -tangent * inverse * inverse)
