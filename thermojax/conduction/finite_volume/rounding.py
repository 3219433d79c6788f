"""What float32 loses of a run's times: up to a second, late in a year."""

import math
from typing import NamedTuple

import numpy as np

from thermojax.conduction.forcing import Sampled, Sinusoid
from thermojax.conduction.pytree import Number, is_traced
from thermojax.conduction.slab import Slab
from thermojax.devices import is_float64


class Rounding(NamedTuple):
    """In seconds."""

    times: Number  # what each output time loses, and is given back
    forcing: Number  # the most that the forcing is shifted by, which counts as error


def lost(seconds: Number | None) -> Number:
    """On the way into JAX's precision. Traced times are in it already."""
    if is_float64() or seconds is None or is_traced(seconds):
        return 0.0
    return np.asarray(seconds, float) - np.asarray(seconds, np.float32)


def rounding_of(slab: Slab, times: Number | None) -> Rounding | None:
    if is_float64():
        return None
    shift = max((np.abs(lost(table.times)).max() for table in slab.signals(Sampled)), default=0)
    # A period's error adds up cycle by cycle, to about the rounding of the time itself.
    drifts = any(lost(wave.period) for wave in slab.signals(Sinusoid))
    return Rounding(lost(times), math.inf if drifts else float(shift))
