"""What is hotter or colder on a board than on a known-good one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.pcb.hot_spots import HotSpot
from thermojax.pcb.registration import Registration, register

EXPECTED, HOTTER, COLDER, UNSEEN = "expected", "hotter", "colder", "not in view"
TOLERANCE = 3.0  # K
_SPREAD = 0.1  # of a part's rise: sound boards differ by as much, so the tolerance is no less
_REACH = 0.02  # of the longer side: how far parallax and an imperfect fit may move a part
_COOL = 30  # percent of each frame, which stands for its ambient
_LEAST_AREA = 4  # pixels
_MOST_PARTS = 20


class Departure(NamedTuple):
    """A place that is `excess_k` hotter than on the good board, or colder if that is negative.

    `expected_c` is the good board's temperature there, at the inspected board's ambient.
    """

    status: str
    row: int
    column: int
    excess_k: float | None = None
    expected_c: float | None = None


@dataclass(frozen=True)
class Comparison:
    """How a frame differs from a good board's.

    `hotspots` has an entry for each hot spot, and `parts` the other places that depart, the most first.
    `expected` is the good frame, laid over the inspected one and raised by `ambient_offset_k`. If the frames
    do not match, there is only the `registration`.
    """

    registration: Registration
    ambient_offset_k: float | None = None
    hotspots: tuple[Departure, ...] = ()
    parts: tuple[Departure, ...] = ()
    expected: np.ndarray | None = field(default=None, repr=False)


def compare(
    temperature: np.ndarray,
    good: np.ndarray,
    mask: np.ndarray,
    hotspots: Sequence[HotSpot],
    tolerance: float = TOLERANCE,
) -> Comparison:
    """Frames are in °C. A difference counts above `tolerance` K and above a tenth of the part's rise."""
    check_tolerance(tolerance)
    registration = register(temperature, good)
    if not registration.matched:
        return Comparison(registration)
    laid = registration.apply(good, temperature.shape)
    both = np.isfinite(laid) & np.isfinite(temperature)
    if not both.any():
        return Comparison(registration._replace(match=0.0))
    offset, ambient = _ambient(temperature[both], laid[both])
    expected = laid + np.float32(offset)
    reach = max(2, round(_REACH * max(temperature.shape)))
    # Each frame is held against the other's highest value nearby, so that an edge out of place is no fault.
    allowed, reached = (_highest_near(frame, reach) for frame in (expected, temperature))
    hotter, colder = (np.where(both, gap, -np.inf) for gap in (temperature - allowed, expected - reached))
    limit = np.maximum(tolerance, _SPREAD * (allowed - ambient))

    def departure(status: str, at: tuple[int, int]) -> Departure:
        if status == COLDER:
            return Departure(status, *at, -float(colder[at]), float(expected[at]))
        return Departure(status, *at, float(hotter[at]), float(allowed[at]))

    regions, spots = ndimage.label(mask, np.ones((3, 3)))[0], []
    for spot in hotspots:
        peak = round(spot.row), round(spot.column)
        # A spot may join a part that is rightly hot to a cooler one that should be cold.
        own = (regions == regions[peak]) & mask & (hotter > limit)
        if own.sum() >= _LEAST_AREA or own[peak]:
            spots.append(departure(HOTTER, _highest(hotter, own)))
        elif not both[peak]:
            spots.append(Departure(UNSEEN, *peak))
        elif colder[peak] > limit[peak]:
            spots.append(departure(COLDER, peak))
        else:
            spots.append(departure(EXPECTED, peak))
    warm = expected - ambient > tolerance  # only what gives off heat on the good board can fail to
    parts = [departure(HOTTER, at) for at in _places(hotter, hotter > limit, mask)]
    parts += [departure(COLDER, at) for at in _places(colder, (colder > limit) & warm, mask)]
    parts.sort(key=lambda part: -abs(part.excess_k or 0))
    return Comparison(registration, offset, tuple(spots), tuple(parts[:_MOST_PARTS]), expected)


def check_tolerance(tolerance: float) -> None:
    if not 0 < tolerance < np.inf:
        raise InputError(f"tolerance must be a number of K above 0, not {tolerance}")


def _ambient(seen: np.ndarray, good: np.ndarray) -> tuple[float, float]:
    """How much warmer the inspected frame's cool parts are than the good one's, and their temperature."""
    cool = (seen <= np.percentile(seen, _COOL)) & (good <= np.percentile(good, _COOL))
    cool = cool if cool.any() else ~cool
    return float(np.median(seen[cool] - good[cool])), float(np.median(seen[cool]))


def _highest_near(frame: np.ndarray, reach: int) -> np.ndarray:
    return ndimage.maximum_filter(np.where(np.isfinite(frame), frame, np.float32(-1e6)), 2 * reach + 1)


def _highest(values: np.ndarray, where: np.ndarray) -> tuple[int, int]:
    return divmod(int(np.where(where, values, -np.inf).argmax()), values.shape[1])


def _places(gap: np.ndarray, beyond: np.ndarray, mask: np.ndarray) -> list[tuple[int, int]]:
    """Where each region of `beyond` departs most, unless that is within a hot spot."""
    regions, count = ndimage.label(beyond, np.ones((3, 3)))
    large = np.flatnonzero(np.bincount(regions.ravel())[1:] >= _LEAST_AREA) + 1
    worst = ndimage.maximum_position(gap, regions, large) if count and len(large) else []
    return [(int(row), int(column)) for row, column in worst if not mask[row, column]]
