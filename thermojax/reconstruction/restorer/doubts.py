"""Errors that nothing in a picture shows, so that no network can learn them."""

import numpy as np

from thermojax.imaging.pictures.palettes import Range

# Pixels along each axis. Cameras commonly enlarge twofold, and may be off by half a pixel of the sensor.
MISALIGNMENT = 1.0


def rounding_step(limits: Range) -> float:
    """In K, how coarsely the limits seem to have been printed."""
    return next(
        (10.0**-digits for digits in (0, 1) if np.allclose(np.round(limits, digits), limits, 0, 1e-4)), 0
    )


def unseen_variance(share: np.ndarray, limits: Range) -> np.ndarray:
    """From the rounding of each limit, and from the picture's lying off the sensor's grid.

    `share` is the temperature as a share of the scale, and the variance is in that unit squared.
    """
    inside, step = share.clip(0, 1), rounding_step(limits) / float(limits[1] - limits[0])
    slopes = sum(np.gradient(share, axis=axis) ** 2 for axis in (0, 1) if share.shape[axis] > 1)
    return step**2 / 12 * (inside**2 + (1 - inside) ** 2) + MISALIGNMENT**2 * slopes
