"""Gross hot spots anywhere in a frame, which need neither a box nor a model of normal equipment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thermojax.imaging.hot_spots import hot_spots
from thermojax.imaging.thermogram import Thermogram
from thermojax.substation.profiles import AxialProfile
from thermojax.substation.strips import inside

# Rises in K. Sun and reflections give a sound insulator a few, and its fittings and surroundings more.
ON_PART, ELSEWHERE = 6.0, 10.0
_MOST = 10


class GrossSpot(NamedTuple):
    """A peak at (x, y) in pixels, and its rise in K. `part` indexes the profile that it is on, if any."""

    x: float
    y: float
    peak_c: float
    rise_k: float
    part: int | None

    @property
    def score(self) -> float:
        return self.rise_k / (ELSEWHERE if self.part is None else ON_PART)


def gross_spots(frame: Thermogram, profiles: Sequence[AxialProfile]) -> list[GrossSpot]:
    """The spots over their limit, the worst first.

    A rise counts from the spot's own background or from the insulators, whichever is warmer, so that
    equipment before a cold wall or the sky is no spot.
    """
    levels = {n: float(np.nanmedian(one.celsius)) for n, one in enumerate(profiles) if one.usable}
    coolest, found = min(levels.values(), default=-np.inf), []
    if not (frame.temperature > coolest + ON_PART).any():
        return []
    for spot in hot_spots(frame, ON_PART, None):
        point = np.array([spot.x, spot.y]) + 0.5
        part = next((n for n in levels if inside(profiles[n].box, point)), None)
        # A part that is hot along most of its length is its own median, so it is judged as any other place.
        choices = [(part, levels[part])] if part is not None else []
        for own, level in [*choices, (None, coolest)]:
            rise = spot.peak - max(spot.background, level)
            one = GrossSpot(spot.x + 0.5, spot.y + 0.5, spot.peak, rise, own)
            if one.score > 1:
                found.append(one)
                break
    return sorted(found, key=lambda one: -one.score)[:_MOST]
