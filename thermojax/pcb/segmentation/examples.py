"""Frames and masks as training examples, and the paper's augmentation of them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.pcb.segmentation.frames import SIDE, rise_of, sampled, squared

ROTATION, SCALING, NOISE = np.pi / 18, 0.05, 0.01
UNKNOWN = -1  # in place of a mask's value, where nothing was measured
_WARPED, _NOISY = 0.5, 0.2  # the shares of examples; the rest keep the camera's own sharpness and noise


def example(temperature: ArrayLike, mask: ArrayLike) -> np.ndarray:
    """[4, SIDE, SIDE]: the network's two inputs, then the rise and the mask at some of the frame's pixels."""
    (rise, known), mask = rise_of(temperature), np.asarray(mask)
    if mask.shape != rise.shape:
        raise InputError(f"its mask has the shape {mask.shape}, not the frame's {rise.shape}")
    truth = np.where(sampled(known), sampled(mask) > 0, UNKNOWN)
    return np.stack([*squared(rise), sampled(rise), truth]).astype(np.float16)


def augmented(key: jax.Array, planes: jax.Array) -> jax.Array:
    """Turned by up to 10°, scaled by up to 5%, with noise of 1% of its range, and mirrored."""
    draw_key, noise_key = jax.random.split(key)
    turn, zoom, warp, noisy, *mirrors = jax.random.uniform(draw_key, (7,), jnp.float32)
    angle, scale = (warp < _WARPED) * (2 * jnp.stack([turn, zoom]) - 1) * jnp.float32([ROTATION, SCALING])
    centre = (SIDE - 1) / 2
    y, x = jnp.indices((SIDE, SIDE), jnp.float32) - centre
    y, x = jnp.where(mirrors[0] < 0.5, y, -y), jnp.where(mirrors[1] < 0.5, x, -x)
    y, x = jnp.where(mirrors[2] < 0.5, y, x), jnp.where(mirrors[2] < 0.5, x, y)
    cos, sin = jnp.cos(angle) / (1 + scale), jnp.sin(angle) / (1 + scale)
    source = [centre + cos * y + sin * x, centre + cos * x - sin * y]
    # A pixel's rise and its truth belong together, so neither is blended with its neighbours'.
    *rises, truth = (
        map_coordinates(plane, source, order, "nearest")
        for plane, order in zip(planes.astype(jnp.float32), (1, 1, 0, 0), strict=True)
    )
    noise = (noisy < _NOISY) * NOISE * jnp.ptp(rises[0]) * jax.random.normal(noise_key, y.shape, jnp.float32)
    return jnp.stack([*(rise + noise for rise in rises), truth])
