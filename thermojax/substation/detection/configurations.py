"""The networks on offer, and how each is trained."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Layout:
    """What builds a network. The defaults are Oriented R-CNN's."""

    backbone: str  # "small", or a name that `learning.load_backbone` knows
    side: int = 1024  # pixels of the square that images are brought to; a multiple of 64
    channels: int = 256  # of the pyramid
    hidden: int = 1024  # of the head's two layers
    norms: bool = False  # batch norms in both of those, which lets them learn at a high rate
    anchor: float = 8.0  # an anchor's side, in strides of its level
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    candidates: int = 2000  # the best anchors, before suppression
    proposals: int = 1000  # what is left of them for the head


@dataclass(frozen=True)
class Augmentation:
    """How training images are varied. The defaults are the paper's."""

    flips: tuple[float, float, float] = (0.25, 0.25, 0.25)  # chances: horizontal, vertical, diagonal
    rotation: float = 0.0  # the most degrees, either way
    scale: float = 1.0  # the largest factor, either way
    shift: float = 0.0  # the largest share of the side
    contrast: float = 1.0  # the largest factor, either way; above 1 the tone curve bends too
    polarity: float = 0.0  # the chance that hot and cold change places
    noise: float = 0.0  # the largest deviation, as a share of the image's range


@dataclass(frozen=True)
class Configuration:
    """A detector's layout and training. The defaults are the paper's."""

    layout: Layout
    augmentation: Augmentation = Augmentation()
    epochs: int = 12
    least_steps: int = 0  # few images get as many more epochs as this takes
    batch: int = 2
    learning_rate: float = 1e-4
    weight_decay: float = 0.05
    drops: tuple[float, ...] = (8 / 12, 11 / 12)  # when the rate falls to a tenth; with none, a cosine
    regions: int = 512  # sampled from each image for the head
    positive: float = 0.25  # the largest share of those that show a part
    mining: float = 0.0  # a background anchor is drawn by its objectness to this power


_LIGHT = Layout(
    "small", 384, 64, 256, True, anchor=4.0, ratios=(0.3, 1.0, 3.3), candidates=1000, proposals=256
)
_SMALL = Configuration(
    _LIGHT,
    Augmentation((0.25, 0.25, 0.25), rotation=45, scale=1.6, shift=0.2, contrast=2, polarity=0.3, noise=0.02),
    least_steps=1000,
    batch=4,
    learning_rate=1e-3,
    drops=(),
    regions=128,
    positive=0.5,
    mining=0.5,
)
CONFIGURATIONS = {
    "small": _SMALL,
    "resnet18": replace(
        _SMALL,
        layout=replace(_LIGHT, backbone="resnet18", side=512, channels=128, hidden=512),
        learning_rate=3e-4,
    ),
    "resnet50": Configuration(Layout("resnet50")),
    "swin_t": Configuration(Layout("swin_t")),
}
"""The detector's built-in configurations, by name."""
