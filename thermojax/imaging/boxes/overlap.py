"""Intersection over union of every pair of two sets of oriented boxes."""

import jax
from jax.typing import ArrayLike

from thermojax.imaging.boxes.geometry import paired_iou


@jax.jit
def iou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """The exact IoU [n, m] of boxes [n, 5] and [m, 5]."""
    return paired_iou(a[:, None], b[None])
