"""How busy healthy devices are."""

import numpy as np
from scipy.special import expit

from thermojax.rack.observations import INTERVAL


def wander(rng: np.random.Generator, shape: tuple[int, int], memory: float) -> np.ndarray:
    """[step, device]: noise of unit variance that forgets in `memory` seconds."""
    kept, kicks = np.exp(-INTERVAL / memory), rng.standard_normal(shape)
    kicks[1:] *= np.sqrt(1 - kept**2)
    # Each pass doubles how far back the sum reaches. SciPy's filter takes half a second to import.
    for back in 2 ** np.arange(len(kicks).bit_length()):
        kicks[back:] += kept**back * kicks[:-back]
    return kicks


def draw_loads(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """[step, device], 0 to 1: a level of its own, a slow drift, quick bursts, and jobs that come and go."""
    devices = shape[1]
    jobs = np.cumsum(rng.random(shape) < INTERVAL / 500, axis=0, dtype=int)
    levels = np.take_along_axis(rng.normal(0, 0.8, (jobs.max() + 1, devices)), jobs, axis=0)
    drift = rng.uniform(0.1, 0.7, devices) * wander(rng, shape, 300)
    bursts = rng.uniform(0.02, 0.35, devices) * wander(rng, shape, 15)
    return np.asarray(expit(rng.normal(0.2, 1.2, devices) + levels + drift + bursts))
