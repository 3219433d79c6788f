"""Oriented R-CNN: the backbone, the feature pyramid, the region proposal network and the RoI head."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax

from thermojax import learning
from thermojax.imaging.boxes.geometry import canonical
from thermojax.imaging.boxes.rcnn import decode_midpoint, pyramid_roi_align
from thermojax.learning.layers import BatchNorm, Conv

_STEM = 16
_STAGES = ((32, 1), (64, 1), (96, 1), (128, 2))  # channels, and residual blocks
_CELL = 16  # pixels over which the local level is taken
_KNEE = 0.03  # standard deviations; local contrast above this is compressed

BRANCH = "resnet18"
STRIDES = (4, 8, 16, 32, 64)
BINS = 7  # along each side of a region
OFFSET_SCALES = np.array([0.1, 0.1, 0.2, 0.2, 0.1], np.float32)  # of the head's regression targets
_CONTEXT = np.array([1, 1, 1.2, 1.4, 1], np.float32)  # a region is read with a margin, to show its edges

_NMS_IOU = 0.8  # between the axis-aligned boxes of two proposals


@dataclass(frozen=True)
class Layout:
    """The detector's architecture. The defaults are those of Oriented R-CNN (Xie et al., 2021).

    Attributes:
        backbone: "small", or a name that `learning.load_backbone` knows.
        side: The side of the square that images are resized to, in pixels. A multiple of 64.
        channels: The feature pyramid's channels.
        hidden: The width of the head's two dense layers.
        norms: Whether the pyramid and the head have batch norms, which allow a high learning rate.
        anchor: An anchor's side, in strides of its level.
        ratios: The anchors' aspect ratios.
        candidates: How many of the best anchors go into non-maximum suppression.
        proposals: How many of them go on to the head.
        imagenet: Whether a frozen ImageNet ResNet-18 adds its features to the backbone's.
    """

    backbone: str
    side: int = 1024
    channels: int = 256
    hidden: int = 1024
    norms: bool = False
    anchor: float = 8.0
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    candidates: int = 2000
    proposals: int = 1000
    imagenet: bool = False


class _ConvNorm(nnx.Module):
    def __init__(self, ins: int, outs: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv = Conv(ins, outs, 3, stride=stride, use_bias=False, rngs=rngs)
        self.norm = BatchNorm(outs, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(self.conv(x))


class _ResidualStage(nnx.Module):
    def __init__(self, ins: int, outs: int, blocks: int, rngs: nnx.Rngs) -> None:
        self.down = _ConvNorm(ins, outs, 2, rngs)
        self.units = nnx.List([_ConvNorm(outs, outs, 1, rngs) for _ in range(2 * blocks)])

    def __call__(self, x: jax.Array) -> jax.Array:
        x, units = nnx.relu(self.down(x)), list(self.units)
        for first, second in zip(units[::2], units[1::2], strict=True):
            x = nnx.relu(x + second(nnx.relu(first(x))))
        return x


def _local_contrast(levels: jax.Array, cell: int, knee: float) -> jax.Array:
    """The sky may take 50 K of the range, while a part stands 1 K from the wall behind it."""
    count, cells = len(levels), levels.shape[1] // cell
    local = levels.reshape(count, cells, cell, cells, cell).mean((2, 4))
    return jnp.arcsinh((levels - jax.image.resize(local, levels.shape, "linear")) / knee) / 2


class SmallBackbone(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.channels = tuple(width for width, _ in _STAGES)
        self.stem = _ConvNorm(2, _STEM, 2, rngs)
        inputs = (_STEM, *self.channels[:-1])
        self.layers = nnx.List(
            [_ResidualStage(n, *stage, rngs) for n, stage in zip(inputs, _STAGES, strict=True)]
        )

    def stages(self, levels: jax.Array) -> list[jax.Array]:
        """Maps at strides 4 to 32, of normalised levels [n, side, side]."""
        detail = _local_contrast(levels, _CELL, _KNEE)
        x, maps = nnx.relu(self.stem(jnp.stack([levels, detail], -1))), []
        for layer in self.layers:
            maps.append(x := layer(x))
        return maps


class InputStatistic(nnx.Variable):
    """Of the training set. It is stored with the weights, and is not trained."""


def _conv(ins: int, outs: int, size: int, gain: float, rngs: nnx.Rngs) -> Conv:
    layer = Conv(ins, outs, size, rngs=rngs)
    layer.kernel[...] *= gain
    return layer


def _dense(ins: int, outs: int, deviation: float, rngs: nnx.Rngs) -> nnx.Linear:
    return nnx.Linear(ins, outs, kernel_init=nnx.initializers.normal(deviation), rngs=rngs)


def _norms(count: int, features: int, layout: Layout, rngs: nnx.Rngs) -> nnx.List:
    """Batch norms if the layout has them, and otherwise layers that change nothing."""
    return nnx.List([BatchNorm(features, rngs=rngs) if layout.norms else nnx.identity for _ in range(count)])


class ImageNetBranch(nnx.Module):
    """Side-tuning: the first three stages of a frozen ResNet-18, added to those of another backbone."""

    def __init__(self, resnet: Any, channels: Sequence[int], rngs: nnx.Rngs) -> None:
        self.resnet = headless(resnet)
        resnet.layer4 = nnx.List([])
        inputs = resnet.channels[:3]
        self.norms = nnx.List([BatchNorm(ins, rngs=rngs) for ins in inputs])
        self.adapters = nnx.List([_conv(*pair, 1, 0.0, rngs) for pair in zip(inputs, channels, strict=False)])

    def __call__(self, levels: jax.Array, stages: Sequence[jax.Array]) -> list[jax.Array]:
        grey = 0.4 * levels + _local_contrast(levels, 2 * _CELL, 0.1)
        features = self.resnet.stages(_as_picture(grey, self.resnet))
        added = zip(stages, self.adapters, self.norms, features, strict=False)
        return [*(stage + adapter(norm(x)) for stage, adapter, norm, x in added), stages[3]]


def _as_picture(levels: jax.Array, backbone: learning.Backbone) -> jax.Array:
    """For a backbone that takes ImageNet's moments off again."""
    return levels[..., None] * np.array(backbone.std, np.float32) + np.array(backbone.mean, np.float32)


class FeaturePyramid(nnx.Module):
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


class OrientedRPN(nnx.Module):
    """The oriented RPN. Its two sibling layers are the channels of one."""

    def __init__(self, layout: Layout, rngs: nnx.Rngs) -> None:
        self.shared = _conv(layout.channels, layout.channels, 3, 0.7, rngs)
        self.siblings = _conv(layout.channels, len(layout.ratios) * 7, 1, 0.03, rngs)

    def __call__(self, maps: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
        """Each anchor's objectness [n, anchors], as a logit, and midpoint offsets [n, anchors, 6]."""
        cells = [nnx.relu(self.shared(level)).reshape(len(level), 1, -1, level.shape[3]) for level in maps]
        outputs = self.siblings(jnp.concatenate(cells, 2)).reshape(len(maps[0]), -1, 7)
        return outputs[..., 0], outputs[..., 1:]


class RoIHead(nnx.Module):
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
        self.moments = InputStatistic(jnp.array([0, 1], jnp.float32))  # the levels' mean and deviation
        self.backbone: Any = (
            SmallBackbone(rngs)
            if layout.backbone == "small"
            else headless(learning.build_backbone(layout.backbone, rngs))
        )
        self.pyramid = FeaturePyramid(self.backbone.channels, layout, rngs)
        self.proposer = OrientedRPN(layout, rngs)
        self.head = RoIHead(layout, classes, rngs)
        if layout.imagenet:
            resnet = learning.build_backbone(BRANCH, rngs)
            self.imagenet = ImageNetBranch(resnet, self.backbone.channels, rngs)

    def maps(self, squares: jax.Array) -> list[jax.Array]:
        """The pyramid's five levels, for squares [n, side, side]."""
        mean, deviation = self.moments[...]
        x = (squares.astype(jnp.float32) - mean) / deviation
        small = isinstance(self.backbone, SmallBackbone)
        stages = self.backbone.stages(x if small else _as_picture(x, self.backbone))
        return self.pyramid(self.imagenet(x, stages) if self.layout.imagenet else stages)


def headless(backbone: learning.Backbone) -> learning.Backbone:
    """Without the layer of ImageNet's classes."""
    del backbone.fc
    return backbone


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
    """The axis-aligned boxes [n, 4] around oriented boxes."""
    x, y, w, h, angle = boxes.T
    cos, sin = abs(jnp.cos(angle)), abs(jnp.sin(angle))
    return jnp.stack([x, y, w * cos + h * sin, w * sin + h * cos], 1)


def upright_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """The intersection over union [n, m] of axis-aligned boxes."""

    def common(axis: int) -> jax.Array:
        one, other = a[:, None, 2 + axis], b[:, 2 + axis]
        return jnp.clip((one + other) / 2 - abs(a[:, None, axis] - b[:, axis]), 0, jnp.minimum(one, other))

    both = common(0) * common(1)
    return both / jnp.maximum(a[:, None, 2] * a[:, None, 3] + b[:, 2] * b[:, 3] - both, 1e-6)


def as_regions(boxes: jax.Array) -> jax.Array:
    """Boxes in the head's canonical form: long side first, and at least a pixel wide."""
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
    beats = jnp.triu(upright_iou(around, around) > _NMS_IOU, 1)
    # Greedy suppression is the fixed point of this step. Three rounds come close, with no loop over boxes.
    kept = jnp.ones(len(boxes), bool)
    for _ in range(3):
        kept = ~(beats & kept[:, None]).any(0)
    return boxes[jnp.argsort(~kept, stable=True)[: layout.proposals]]
