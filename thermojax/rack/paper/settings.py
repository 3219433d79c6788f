"""Which CNN-LSTM to build, and how the paper trains it."""

from dataclasses import dataclass
from typing import Literal, get_args

import optax

from thermojax.errors import InputError
from thermojax.learning import Plan
from thermojax.rack.paper.network import SHRINKAGE

Scaling = Literal["paper", "kelvin", "raw"]
LEARNING_RATE = 1e-4
MAX_SIZE = 1024


@dataclass(frozen=True)
class Settings:
    """The CNN-LSTM's branches and scaling.

    Images are `size` pixels square. `image` and `power` switch the branches. With `scaling="paper"` each
    image is scaled by its own range, and power is z-scored on the Normal examples. "kelvin" z-scores the
    images likewise, so a rise stays a rise. "raw" leaves both as they are.
    """

    size: int = 224
    image: bool = True
    power: bool = True
    scaling: Scaling = "paper"

    def __post_init__(self) -> None:
        if not isinstance(self.size, int) or not SHRINKAGE <= self.size <= MAX_SIZE:
            raise InputError(f"size must be a whole number from {SHRINKAGE} to {MAX_SIZE}, not {self.size}")
        if not (self.image or self.power):
            raise InputError("image and power are both off, which leaves nothing to classify")
        if self.scaling not in get_args(Scaling):
            raise InputError(f"scaling must be one of {', '.join(get_args(Scaling))}, not {self.scaling!r}")


def paper_plan(epochs: int = 20, seed: int = 0, learning_rate: float = LEARNING_RATE) -> Plan:
    """Adam at a constant rate. The paper gives neither the batch size nor the patience."""
    if not learning_rate > 0:
        raise InputError(f"learning_rate must be above 0, not {learning_rate}")
    rate = optax.constant_schedule(learning_rate)
    return Plan(epochs, batch_size=32, learning_rate=rate, patience=5, seed=seed, optimiser=optax.adam)
