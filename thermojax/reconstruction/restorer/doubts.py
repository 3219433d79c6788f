"""Errors that nothing in a picture shows, so that no network can learn them."""

import numpy as np
from scipy.special import entr

from thermojax.imaging.pictures.palettes import Range

# Pixels along each axis. Cameras commonly enlarge twofold, and may be off by half a pixel of the sensor.
MISALIGNMENT = 1.0
# K. However finely a limit is printed, a camera's colours and its stored temperatures differ by about this.
LIMIT_SPREAD = 0.25
# Share of the scale by which a fully equalised picture is off at mid-scale.
EQUALISATION = 0.15
_BINS = 32


def rounding_step(limits: Range) -> float:
    """In K, how coarsely the limits seem to have been printed."""
    return next(
        (10.0**-digits for digits in (0, 1) if np.allclose(np.round(limits, digits), limits, 0, 1e-4)), 0
    )


def equalised(share: np.ndarray) -> float:
    """From 0 to 1, how much the picture looks histogram-equalised: how evenly it uses the scale.

    It is 0 until the colours in use amount to half of the scale. A smooth ramp looks equalised too.
    """
    counts = np.histogram(share[::2, ::2].clip(0, 1), _BINS, (0, 1))[0]
    used = np.exp(entr(counts / counts.sum()).sum()) / _BINS
    return max(2 * float(used) - 1, 0)


def unseen_variance(share: np.ndarray, limits: Range, *, camera: bool = False) -> np.ndarray:
    """From the rounding of each limit, and from the picture's lying off the sensor's grid.

    `share` is the temperature as a share of the scale, and the variance is in that unit squared. With
    `camera`, the scene's colours may not follow the bar: they may be offset, or stretched between its ends.
    """
    inside = share.clip(0, 1)
    limit = max(rounding_step(limits) / 12**0.5, camera * LIMIT_SPREAD) / float(limits[1] - limits[0])
    bend = EQUALISATION * equalised(share) * 4 * inside * (1 - inside) if camera else 0
    slopes = sum(np.gradient(share, axis=axis) ** 2 for axis in (0, 1) if share.shape[axis] > 1)
    return limit**2 * (inside**2 + (1 - inside) ** 2) + bend**2 + MISALIGNMENT**2 * slopes
