"""Three-stage Radau IIA collocation, which is L-stable and of fifth order, on a step of length one.

Constants are tuples because JAX remembers the precision at which it first met a NumPy array.
"""

import math

import numpy as np

from thermojax.conduction.pytree import Number

STAGES = ((4 - math.sqrt(6)) / 10, (4 + math.sqrt(6)) / 10, 1.0)


def _tuples(array: np.ndarray) -> tuple:
    return tuple(map(_tuples, array)) if array.ndim > 1 else tuple(array.tolist())


_stages, _powers = np.array(STAGES)[:, None], np.arange(1, 4)
_rates = _powers * _stages ** (_powers - 1) @ np.linalg.inv(_stages**_powers)
_shifts, _vectors = np.linalg.eig(_rates)
_real, _pair = np.argsort(_shifts.imag)[1:]

# From the increments at the stages to the rates there, and from those rates to the whole increment.
RATES = _tuples(_rates)
QUADRATURE = _tuples(np.linalg.inv(_rates)[-1])

# In the eigenvectors of RATES the stages part into a real system and a conjugate pair, of which one is
# solved. Each has its eigenvalue, the way there, and a way back whose real parts add up.
SYSTEMS = (
    (
        float(_shifts[_real].real),
        _tuples(np.linalg.inv(_vectors)[_real].real),
        _tuples(_vectors[:, _real].real),
    ),
    (complex(_shifts[_pair]), _tuples(np.linalg.inv(_vectors)[_pair]), _tuples(2 * _vectors[:, _pair])),
)


def mix(weights: Number, stages: Number) -> Number:
    """Weighted sums of the rows of an array [stage, value]."""
    # Not a matrix product, which accelerators round coarsely and processors call a library for.
    weights = np.array(weights) if isinstance(weights, tuple) else weights
    return sum(weights[..., index, None] * stages[index] for index in range(3))
