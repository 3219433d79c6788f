"""Bare frames: a flat or gently sloping background, with or without smooth bumps."""

from dataclasses import dataclass

import numpy as np

from thermojax.pcb.boards.faults import draw_kinds
from thermojax.pcb.boards.shapes import Grid, log_uniform
from thermojax.pcb.boards.truth import Cause
from thermojax.pcb.kinds import ASYMMETRIC, DIFFUSED, LOCALIZED, UNIFORM

WIDTHS = {LOCALIZED: (0.005, 0.045), DIFFUSED: (0.06, 0.16), ASYMMETRIC: (0.015, 0.06)}  # standard deviations


@dataclass(frozen=True)
class Textbook:
    settled: np.ndarray
    causes: list[Cause]
    warmth: float = 0.0

    def rise(self) -> np.ndarray:
        return self.settled


def draw_textbook(
    rng: np.random.Generator, kind: str, frame: Grid, rise: float, stretch: tuple[float, float] = (2.2, 5)
) -> Textbook:
    """`stretch` is the range of an asymmetric bump's tail, in its widths."""
    slope = (5 if kind == UNIFORM else 0.24 * rise) * rng.random() * (rng.random() < 0.6)  # K over the frame
    field = (frame.points * complex(slope * np.exp(2j * np.pi * rng.random()))).real + rng.uniform(0, 30)
    causes: list[Cause] = []
    for wanted, share in [] if kind == UNIFORM else draw_kinds(rng, kind):
        width = log_uniform(rng, *WIDTHS[wanted])
        margin = 0.06 if wanted == LOCALIZED else 0.22
        centre = frame.point(*rng.uniform(margin, 1 - margin, 2))
        ahead = behind = rng.uniform(1, 1.25)
        if wanted == ASYMMETRIC:  # a tail on one side, or drawn out on both
            ahead = rng.uniform(stretch[0], min(stretch[1], 0.2 / width))
            behind = ahead if rng.random() < 0.3 else rng.uniform(0.6, 1.2)
        size = 2.355 * width * ahead
        if any(abs(centre - other.centre) < size + other.size for other in causes):
            continue
        offset = (frame.points - centre) * complex(np.exp(2j * np.pi * rng.random()) / width)
        along = offset.real * np.where(offset.real > 0, np.float32(1 / ahead), np.float32(1 / behind))
        field = field + share * rise * np.exp(-0.5 * np.minimum(along**2 + offset.imag**2, 60))
        causes.append(Cause(wanted, centre, size))
    return Textbook(field, causes)
