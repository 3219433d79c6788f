"""Anchors, and the regions that the proposal network makes of them."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from thermojax.imaging.boxes.coding import decode_midpoint
from thermojax.imaging.boxes.geometry import canonical
from thermojax.substation.detection.configurations import Layout
from thermojax.substation.detection.network import STRIDES

_SAME = 0.8  # two proposals whose upright hulls overlap more are one


@cache
def anchors_of(layout: Layout) -> np.ndarray:
    """[anchors, 4] as cx, cy, w, h, in the order of level, row, column and ratio."""
    levels = []
    for stride in STRIDES:
        centres = np.arange(stride / 2, layout.side, stride)
        y, x, root = np.meshgrid(centres, centres, np.sqrt(layout.ratios), indexing="ij")
        size = layout.anchor * stride
        levels.append(np.stack([x, y, size / root, size * root], -1).reshape(-1, 4))
    return np.concatenate(levels).astype(np.float32)


def hulls(boxes: jax.Array) -> jax.Array:
    """The upright rectangles [n, 4] around oriented boxes."""
    x, y, w, h, angle = boxes.T
    cos, sin = abs(jnp.cos(angle)), abs(jnp.sin(angle))
    return jnp.stack([x, y, w * cos + h * sin, w * sin + h * cos], 1)


def upright_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """[n, m], of upright rectangles."""

    def common(axis: int) -> jax.Array:
        one, other = a[:, None, 2 + axis], b[:, 2 + axis]
        return jnp.clip((one + other) / 2 - abs(a[:, None, axis] - b[:, axis]), 0, jnp.minimum(one, other))

    both = common(0) * common(1)
    return both / jnp.maximum(a[:, None, 2] * a[:, None, 3] + b[:, 2] * b[:, 3] - both, 1e-6)


def as_regions(boxes: jax.Array) -> jax.Array:
    """In the one form that the head is shown: long side first, and at least a pixel wide."""
    return canonical(boxes.at[..., 2:4].max(1.0))


def _decoded(anchors: jax.Array, offsets: jax.Array) -> jax.Array:
    """The midpoint offsets of an upright box are both 0.5 or both -0.5, and a network may answer in between.

    That decodes to more area than the hull has, as no true offsets do. The hull itself is then the box.
    """
    boxes, upright = (decode_midpoint(anchors, own) for own in (offsets, offsets.at[:, 4:].set(0.5)))
    return jnp.where((boxes[:, 2:4].prod(1) > upright[:, 2:4].prod(1))[:, None], upright, boxes)


def propose(layout: Layout, objectness: jax.Array, offsets: jax.Array) -> jax.Array:
    """One image's regions [proposals, 5]. Where too few are distinct, repeats fill the rest."""
    anchors = jnp.asarray(anchors_of(layout))
    best = lax.top_k(objectness, min(layout.candidates, len(anchors)))[1]
    boxes = as_regions(_decoded(anchors[best], offsets[best]))
    around = hulls(boxes)
    beats = jnp.triu(upright_iou(around, around) > _SAME, 1)
    # Greedy suppression is the fixed point of this step. Three rounds come close, with no loop over boxes.
    kept = jnp.ones(len(boxes), bool)
    for _ in range(3):
        kept = ~(beats & kept[:, None]).any(0)
    return boxes[jnp.argsort(~kept, stable=True)[: layout.proposals]]
