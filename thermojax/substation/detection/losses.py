"""Which anchors and regions answer for which part, and the losses of both stages."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax import lax

from thermojax.imaging.boxes.coding import encode_midpoint, encode_rotated
from thermojax.imaging.boxes.overlap import iou
from thermojax.substation.detection.configurations import Configuration
from thermojax.substation.detection.frames import Example
from thermojax.substation.detection.network import SPREAD, OrientedRCNN
from thermojax.substation.detection.proposals import anchors_of, as_regions, hulls, propose, upright_iou

ANCHORS = 256  # sampled from each image, at most half of them on parts
_ON, _OFF = 0.7, 0.3  # an anchor's overlap with a part's hull, above and below which it counts
_NEARLY_BEST = 0.8  # a slender part overlaps no anchor well, so those that suit it best count too
_MATCH = 0.5  # a region's overlap with its part
_JITTERS = 3  # disturbed copies of each part, from which the head learns before the proposals are any good


def loss(how: Configuration, network: OrientedRCNN, batch: Example, key: jax.Array) -> jax.Array:
    keys = jax.random.split(key, (2, len(batch.square)))
    maps = network.maps(batch.square)
    objectness, offsets = network.proposer(maps)
    first = jax.vmap(partial(_proposal_loss, how))(keys[0], objectness, offsets, batch.boxes, batch.classes)
    proposals = jax.vmap(partial(propose, how.layout))(*lax.stop_gradient((objectness, offsets)))
    regions, *wanted = jax.vmap(partial(_regions, how))(keys[1], proposals, batch.boxes, batch.classes)
    return first.mean() + _head_loss(*network.head(maps, regions), *wanted)


def sample(
    key: jax.Array,
    positive: jax.Array,
    negative: jax.Array,
    count: int,
    share: float,
    bias: jax.Array | float = 0,
) -> tuple[jax.Array, jax.Array]:
    """`count` indices, positive up to `share` of them and otherwise negative, and which could be filled.

    A negative is drawn with a weight of exp(`bias`).
    """
    draws, count = jax.random.gumbel(key, positive.shape, jnp.float32), min(count, len(positive))
    least = lax.top_k(jnp.where(positive, draws, -jnp.inf), max(int(share * count), 1))[0].min()
    priority = jnp.where(positive & (draws >= least), jnp.inf, jnp.where(negative, draws + bias, -jnp.inf))
    priority, chosen = lax.top_k(priority, count)
    return chosen, priority > -jnp.inf


def assign_anchors(anchors: jax.Array, boxes: jax.Array, real: jax.Array) -> tuple[jax.Array, ...]:
    """Each anchor's part, whether it is to propose that, and whether it is background."""
    around = hulls(boxes)
    overlap = upright_iou(around, anchors) * real[:, None]
    # Anchors all along a slender part overlap it equally; those at its middle see the most of it.
    apart = sum(
        ((around[:, None, i] - anchors[:, i]) / (around[:, None, 2 + i] + anchors[:, 2 + i])) ** 2
        for i in (0, 1)
    )
    suits = overlap * jnp.exp(-8 * apart)
    suits /= jnp.maximum(suits.max(1, keepdims=True), 1e-9)
    claims = jnp.where((suits >= _NEARLY_BEST) | (overlap >= _ON), suits, 0)
    positive = claims.max(0) > 0
    return claims.argmax(0), positive, ~positive & (overlap.max(0) < _OFF)


def _proposal_loss(
    how: Configuration,
    key: jax.Array,
    objectness: jax.Array,
    offsets: jax.Array,
    boxes: jax.Array,
    classes: jax.Array,
) -> jax.Array:
    anchors = jnp.asarray(anchors_of(how.layout))
    parts, positive, negative = assign_anchors(anchors, boxes, classes >= 0)
    bias = how.mining * jax.nn.log_sigmoid(lax.stop_gradient(objectness))
    chosen, filled = sample(key, positive, negative, ANCHORS, 0.5, bias)
    on, off = filled & positive[chosen], filled & negative[chosen]
    surprise = optax.sigmoid_binary_cross_entropy(objectness[chosen], on)
    misses = _smooth_l1(offsets[chosen] - encode_midpoint(anchors[chosen], boxes[parts[chosen]]), 1 / 20)
    # The two kinds weigh alike, so that an image with a single part still teaches where that is.
    return _mean(surprise + misses, on) / 2 + _mean(surprise, off) / 2


def _regions(
    how: Configuration, key: jax.Array, proposals: jax.Array, boxes: jax.Array, classes: jax.Array
) -> tuple[jax.Array, ...]:
    """The sampled regions, their classes with 0 for background, their offsets, and which are filled."""
    jittering, sampling = jax.random.split(key)
    real = classes >= 0
    regions = jnp.concatenate([proposals, as_regions(_jittered(jittering, boxes))])
    usable = jnp.concatenate([jnp.ones(len(proposals), bool), jnp.tile(real, _JITTERS)])
    overlap = iou(regions, boxes) * real
    positive = overlap.max(1) >= _MATCH
    chosen, filled = sample(sampling, usable & positive, usable & ~positive, how.regions, how.positive)
    regions, parts = regions[chosen], overlap.argmax(1)[chosen]
    wanted = jnp.where(positive[chosen], classes[parts] + 1, 0)
    return regions, wanted, encode_rotated(regions, boxes[parts]) / SPREAD, filled


def _jittered(key: jax.Array, boxes: jax.Array) -> jax.Array:
    x, y, w, h, angle = jnp.tile(boxes, (_JITTERS, 1)).T
    along, across, longer, wider, turn = 0.15 * jax.random.normal(key, (5, len(x)), jnp.float32)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    x, y = x + 0.7 * (along * w * cos - across * h * sin), y + 0.7 * (along * w * sin + across * h * cos)
    turn *= 2 * jnp.minimum(w, h) / jnp.maximum(w, h)
    return jnp.stack([x, y, w * jnp.exp(longer), h * jnp.exp(wider), angle + turn], 1)


def _head_loss(
    logits: jax.Array, offsets: jax.Array, classes: jax.Array, wanted: jax.Array, filled: jax.Array
) -> jax.Array:
    surprise = optax.softmax_cross_entropy_with_integer_labels(logits, classes)
    on = filled & (classes > 0)
    own = jnp.take_along_axis(offsets, jnp.maximum(classes - 1, 0)[..., None, None], -2)[..., 0, :]
    return 2 * _mean(surprise, filled) + _mean(_smooth_l1(own - wanted, 1 / 3), on) / 5


def _smooth_l1(errors: jax.Array, knee: float) -> jax.Array:
    return optax.huber_loss(errors, delta=knee).sum(-1) / knee


def _mean(values: jax.Array, chosen: jax.Array) -> jax.Array:
    return jnp.where(chosen, values, 0).sum() / jnp.maximum(chosen.sum(dtype=values.dtype), 1)
