"""The choices that the paper's model leaves open."""

import math
from dataclasses import dataclass

from thermojax.errors import InputError


@dataclass(frozen=True, kw_only=True)
class PaperSettings:
    """The size and physics terms of the paper's model.

    The defaults are the best row of the paper's Table 1. Pictures are resized to `size` pixels square, and
    the first layer has `width` channels. As published, the network sees only colours. `with_limits` makes it
    answer a place between the scale's limits instead of °C.
    """

    physics_weight: float = 1.0
    learn_alpha: bool = False
    source_head: bool = False
    with_limits: bool = False
    size: int = 256
    width: int = 32

    def __post_init__(self) -> None:
        if not 0 <= self.physics_weight < math.inf:
            raise InputError(f"the physics weight must be 0 or more, not {self.physics_weight}")
        if self.size % 16 or not 16 <= self.size <= 1024:
            raise InputError(f"size must be a multiple of 16 from 16 to 1024, not {self.size}")
        if not 1 <= self.width <= 256:
            raise InputError(f"width must be from 1 to 256, not {self.width}")

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size
