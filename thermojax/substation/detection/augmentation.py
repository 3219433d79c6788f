"""Changing an example, boxes and all, on the device."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from thermojax.substation.detection.configurations import Augmentation
from thermojax.substation.detection.frames import Example

_MIRRORS = np.array([[-1, 1], [1, -1], [-1, -1], [1, 1]], np.float32)  # as `flips`, and then none
_LEAST_SEEN = 0.25  # of a part's length; with less in the square it is no longer labelled


def augmented(how: Augmentation, key: jax.Array, example: Example) -> Example:
    moving, toning = jax.random.split(key)
    square, boxes, classes = _moved(how, moving, example)
    return Example(_toned(how, toning, square), boxes, classes)


def _moved(how: Augmentation, key: jax.Array, example: Example) -> Example:
    side, draws = len(example.square), jax.random.uniform(key, (5,), jnp.float32, -1, 1)
    mirror = jnp.asarray(_MIRRORS)[jnp.sum((draws[0] + 1) / 2 >= np.cumsum(how.flips, dtype=np.float32))]
    turn, scale = math.radians(how.rotation) * draws[1], how.scale ** draws[2]
    cos, sin = jnp.cos(turn), jnp.sin(turn)
    centre = side / 2 + side * how.shift * draws[3:]  # where the square's own goes

    steps = jnp.arange(side, dtype=jnp.float32) + 0.5
    x, y = (steps - centre[0]) / scale, (steps[:, None] - centre[1]) / scale
    source = [mirror[1] * (cos * y - sin * x), mirror[0] * (cos * x + sin * y)]
    square = map_coordinates(example.square.astype(jnp.float32), [at + (side - 1) / 2 for at in source], 1)

    x, y = (scale * mirror * (example.boxes[:, :2] - side / 2)).T
    middles = centre + jnp.stack([cos * x - sin * y, sin * x + cos * y], 1)
    lengths, widths = scale * example.boxes[:, 2:4].T
    angles = mirror.prod() * example.boxes[:, 4] + turn
    along = jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1)
    # A part that leaves the square ends where its centreline does.
    edges = jnp.stack([-middles, side - middles]) / jnp.where(abs(along) < 1e-6, 1e-6, along)
    first = jnp.maximum(edges.min(0).max(1), -lengths / 2)
    last = jnp.minimum(edges.max(0).min(1), lengths / 2)
    seen = last - first > _LEAST_SEEN * lengths
    middles += along * jnp.where(seen, (first + last) / 2, 0)[:, None]
    boxes = jnp.column_stack([middles, jnp.where(seen, last - first, lengths), widths, angles])
    return Example(square, boxes, jnp.where(seen, example.classes, -1))


def _toned(how: Augmentation, key: jax.Array, square: jax.Array) -> jax.Array:
    drawing, speckling = jax.random.split(key)
    draws = jax.random.uniform(drawing, (4,), jnp.float32, -1, 1)
    # Above and below the median apart, as a palette or a saturated span would have it.
    gain = how.contrast ** jnp.where(square > 0, draws[0], draws[1])
    toned = square * gain * jnp.where((draws[2] + 1) / 2 < how.polarity, -1, 1)
    if how.noise:
        speckle = math.sqrt(3) * jax.random.uniform(speckling, square.shape, jnp.float32, -1, 1)
        toned += how.noise * jnp.maximum(draws[3], 0) ** 2 * speckle * (square != 0)
    return toned
