"""Oriented R-CNN's layers: a backbone, the feature pyramid, the proposal network and the head."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from thermojax import learning
from thermojax.imaging.boxes.align import pyramid_roi_align
from thermojax.learning.layers import BatchNorm, Conv
from thermojax.substation.detection.backbone import SmallBackbone
from thermojax.substation.detection.configurations import Layout

STRIDES = (4, 8, 16, 32, 64)
BINS = 7  # along each side of a region
SPREAD = np.array([0.1, 0.1, 0.2, 0.2, 0.1], np.float32)  # the units of the head's offsets
_CONTEXT = np.array([1, 1, 1.2, 1.4, 1], np.float32)  # a region is read with a margin, to show its edges


class Statistic(nnx.Variable):
    """Of the training set. It is stored with the weights, and is not learnt."""


def _conv(ins: int, outs: int, size: int, gain: float, rngs: nnx.Rngs) -> Conv:
    layer = Conv(ins, outs, size, rngs=rngs)
    layer.kernel[...] *= gain
    return layer


def _dense(ins: int, outs: int, deviation: float, rngs: nnx.Rngs) -> nnx.Linear:
    return nnx.Linear(ins, outs, kernel_init=nnx.initializers.normal(deviation), rngs=rngs)


def _norms(count: int, features: int, layout: Layout, rngs: nnx.Rngs) -> nnx.List:
    """Batch norms if the layout has them, and otherwise layers that change nothing."""
    return nnx.List([BatchNorm(features, rngs=rngs) if layout.norms else nnx.identity for _ in range(count)])


class Pyramid(nnx.Module):
    """Lin et al. (2017). The fifth level is every other cell of the fourth."""

    def __init__(self, inputs: Sequence[int], layout: Layout, rngs: nnx.Rngs) -> None:
        channels = layout.channels
        self.norms = _norms(len(inputs), channels, layout, rngs)
        self.lateral = nnx.List([_conv(ins, channels, 1, 0.4, rngs) for ins in inputs])
        self.smooth = nnx.List([_conv(channels, channels, 3, 0.7, rngs) for _ in inputs])

    def __call__(self, stages: Sequence[jax.Array]) -> list[jax.Array]:
        sums: list[jax.Array] = []
        for lateral, stage in zip(list(self.lateral)[::-1], stages[::-1], strict=True):
            sums.insert(0, lateral(stage) + (sums[0].repeat(2, 1).repeat(2, 2) if sums else 0))
        maps = [norm(smooth(x)) for norm, smooth, x in zip(self.norms, self.smooth, sums, strict=True)]
        return [*maps, maps[-1][:, ::2, ::2]]


class Proposer(nnx.Module):
    """The oriented RPN. Its two sibling layers are the channels of one."""

    def __init__(self, layout: Layout, rngs: nnx.Rngs) -> None:
        self.shared = _conv(layout.channels, layout.channels, 3, 0.7, rngs)
        self.siblings = _conv(layout.channels, len(layout.ratios) * 7, 1, 0.03, rngs)

    def __call__(self, maps: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
        """Each anchor's objectness [n, anchors], as a logit, and midpoint offsets [n, anchors, 6]."""
        cells = [nnx.relu(self.shared(level)).reshape(len(level), 1, -1, level.shape[3]) for level in maps]
        outputs = self.siblings(jnp.concatenate(cells, 2)).reshape(len(maps[0]), -1, 7)
        return outputs[..., 0], outputs[..., 1:]


class Head(nnx.Module):
    def __init__(self, layout: Layout, classes: int, rngs: nnx.Rngs) -> None:
        self.finest = BINS * layout.anchor  # a region under twice this size is read from the first level
        self.norms = _norms(2, layout.hidden, layout, rngs)
        ins, hidden = BINS**2 * layout.channels, layout.hidden
        self.first = _dense(ins, hidden, 1 / math.sqrt(ins), rngs)
        self.second = _dense(hidden, hidden, 1 / math.sqrt(hidden), rngs)
        self.logits = _dense(hidden, 1 + classes, 0.01, rngs)
        self.offsets = _dense(hidden, 5 * classes, 0.001, rngs)

    def __call__(self, maps: Sequence[jax.Array], regions: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Of regions [n, r, 5]: logits [n, r, 1 + k], background first, and offsets [n, r, k, 5]."""
        sizes = jnp.sqrt(regions[..., 2] * regions[..., 3])
        levels = jnp.clip(jnp.log2(sizes / self.finest + 1e-6), 0, 3).astype(jnp.int32)
        read = partial(pyramid_roi_align, size=BINS)
        bins = jax.vmap(lambda own, *where: read(own, STRIDES[:4], *where))(
            maps[:4], regions * _CONTEXT, levels
        )
        x = bins.reshape(*sizes.shape, -1)
        for layer, norm in zip((self.first, self.second), self.norms, strict=True):
            x = nnx.relu(norm(layer(x)))
        return self.logits(x), self.offsets(x).reshape(*sizes.shape, -1, 5)


class OrientedRCNN(nnx.Module):
    def __init__(self, layout: Layout, classes: int, rngs: nnx.Rngs) -> None:
        self.layout = layout
        self.moments = Statistic(jnp.array([0, 1], jnp.float32))  # the levels' mean and deviation
        self.backbone: Any = (
            SmallBackbone(rngs)
            if layout.backbone == "small"
            else headless(learning.build_backbone(layout.backbone, rngs))
        )
        self.pyramid = Pyramid(self.backbone.channels, layout, rngs)
        self.proposer = Proposer(layout, rngs)
        self.head = Head(layout, classes, rngs)

    def maps(self, squares: jax.Array) -> list[jax.Array]:
        """The pyramid's five levels, for squares [n, side, side]."""
        mean, deviation = self.moments[...]
        x = (squares.astype(jnp.float32) - mean) / deviation
        if not isinstance(self.backbone, SmallBackbone):  # which takes ImageNet's moments off again
            x = x[..., None] * np.float32(self.backbone.std) + np.float32(self.backbone.mean)
        return self.pyramid(self.backbone.stages(x))


def headless(backbone: learning.Backbone) -> learning.Backbone:
    """Without the layer of ImageNet's classes."""
    del backbone.fc
    return backbone
