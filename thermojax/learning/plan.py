"""How long and how fast to train."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import optax

from thermojax.errors import InputError


@dataclass(frozen=True)
class Plan:
    """The length, batches and optimiser of a training."""

    epochs: int = 100
    batch_size: int = 8
    learning_rate: float | optax.Schedule = 1e-3  # a number decays to zero along a cosine
    weight_decay: float = 1e-5
    warmup: float = 0.0  # the share of the steps over which that number is first reached
    patience: int | None = None  # stop after so many epochs without a better validation score
    clip: float | None = None  # the largest norm of a gradient
    seed: int = 0
    optimiser: Callable[[optax.Schedule], optax.GradientTransformation] | None = None  # AdamW if None

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "patience"):
            if (count := getattr(self, name)) is not None and (count != int(count) or count < 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {count}")
        if not callable(self.learning_rate) and not 0 < self.learning_rate < math.inf:
            raise InputError(f"learning_rate must be above 0, not {self.learning_rate}")
        if not 0 <= self.weight_decay < math.inf:
            raise InputError(f"weight_decay must be 0 or more, not {self.weight_decay}")
        if not 0 <= self.warmup < 1:
            raise InputError(f"warmup is a share of the steps, from 0 to below 1, not {self.warmup}")
        if self.clip is not None and not self.clip > 0:
            raise InputError(f"clip must be above 0, not {self.clip}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}")

    def schedule(self, steps: int) -> optax.Schedule:
        if callable(self.learning_rate):
            return self.learning_rate
        rising = int(self.warmup * steps)
        return optax.warmup_cosine_decay_schedule(
            self.learning_rate / (rising + 1), self.learning_rate, rising, steps
        )

    def transformation(self, steps: int) -> optax.GradientTransformation:
        schedule = self.schedule(steps)
        update = (
            self.optimiser(schedule)
            if self.optimiser
            else optax.adamw(schedule, weight_decay=self.weight_decay)
        )
        return optax.chain(optax.clip_by_global_norm(self.clip), update) if self.clip else update
