"""The backbones by name."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from flax import nnx

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.learning.backbones.base import Backbone
from thermojax.learning.backbones.checkpoints import locate, read_weights
from thermojax.learning.backbones.inception import InceptionV3
from thermojax.learning.backbones.resnet import ResNet
from thermojax.learning.backbones.swin import Swin
from thermojax.learning.backbones.vgg import VGG16
from thermojax.learning.building import outline
from thermojax.learning.model_file import fill


class Entry(NamedTuple):
    published: str  # timm's name for the weights
    build: Callable[[nnx.Rngs], Backbone]


BACKBONES = {
    "resnet18": Entry("resnet18.a1_in1k", partial(ResNet, (2, 2, 2, 2), False)),
    "resnet50": Entry("resnet50.a1_in1k", partial(ResNet, (3, 4, 6, 3), True)),
    "inception_v3": Entry("inception_v3.tv_in1k", InceptionV3),
    "vgg16": Entry("vgg16.tv_in1k", VGG16),
    "swin_t": Entry("swin_tiny_patch4_window7_224.ms_in1k", partial(Swin, (2, 2, 6, 2), 96)),
}
"""The ImageNet networks, by name."""


def short_name(name: str) -> str:
    """The key in `BACKBONES`, from that or timm's name."""
    for short, entry in BACKBONES.items():
        if str(name).lower().removeprefix("timm/") in (short, entry.published):
            return short
    raise InputError(f"backbone: {name!r} is none of {', '.join(BACKBONES)}")


def build_backbone(name: str, rngs: nnx.Rngs) -> Backbone:
    """A backbone with random weights."""
    return BACKBONES[short_name(name)].build(rngs)


def load_backbone(name: str, weights: PathLike | None = None) -> Backbone:
    """A backbone with ImageNet's weights, in evaluation mode.

    `weights` is a file or folder; by default the hub.
    """
    short = short_name(name)
    published, build = BACKBONES[short]
    path, model = locate(short, published, weights), outline(build)
    return fill(model, read_weights(path, model, published), str(path))
