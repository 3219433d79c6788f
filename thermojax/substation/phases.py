"""Matching parts across phases and sections, and the curves that an image gives for diagnosis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from thermojax.substation.profiles import POSITIONS, AxialProfile
from thermojax.substation.spots import GrossSpot
from thermojax.substation.strips import axes_of, offsets_in

PROFILES, PHASES, SECTIONS = "profiles", "phases", "sections"
_LEAST_OVERLAP = 0.25  # of the length
_ASKEW = 0.2  # widths by which one end of a box may be off against the other

_PARALLEL = np.cos(np.radians(15))
_SPLAYED = np.cos(np.radians(40))  # the bushings on one tank lean away from each other
_ALIKE = 1.4  # the most that perspective changes a part's size from one phase to another
_GAP = 3.0  # widths between the ends of two sections


class PartCurve(NamedTuple):
    """A part's profile in °C, or the warmer of two parts minus the other in K, along the first."""

    parts: tuple[int, ...]
    values: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """All that the diagnosis uses of one image.

    Attributes:
        method: "default" or "paper".
        profiles: One for each bushing and chamber, or in the paper's method for each phase.
        stacks: For each phase, the indices of its profiles.
        curves: The usable `PROFILES`, and their differences between `PHASES` and between `SECTIONS`.
        spots: The gross hot spots, on a part or not.
    """

    method: str
    profiles: list[AxialProfile]
    stacks: list[list[int]]
    curves: dict[str, list[PartCurve]]
    spots: Sequence[GrossSpot] = ()

    def lateral_gradient(self, curve: PartCurve) -> float:
        """The root mean square of the lateral gradients of a curve's parts, K/pixel."""
        return float(np.sqrt(np.mean([self.profiles[part].lateral_gradient ** 2 for part in curve.parts])))

    def levelled(self, curve: PartCurve) -> np.ndarray:
        """A curve's values, less as much of their slope as boxes askew on sunlit parts could give them."""
        known, x = np.isfinite(curve.values), POSITIONS - 0.5
        most = _ASKEW * sum(self.profiles[n].lateral_gradient * self.profiles[n].box[3] for n in curve.parts)
        return curve.values - np.clip(np.polyfit(x[known], curve.values[known], 1)[0], -most, most) * x

    def opposite(self, curve: PartCurve) -> PartCurve:
        """The same difference, from the other part's side."""
        return _difference(self.profiles, *curve.parts[::-1])


def compare_parts(profiles: list[AxialProfile], method: str) -> Evidence:
    """Match an image's parts with each other, and take the differences of their profiles."""
    stacks = find_stacks(profiles)
    curves = {
        PROFILES: [PartCurve((i,), one.celsius) for i, one in enumerate(profiles) if one.usable],
        PHASES: _differences(profiles, counterparts(profiles, stacks)),
        SECTIONS: _differences(profiles, neighbours(profiles, stacks)),
    }
    return Evidence(method, profiles, stacks, curves)


def _difference(profiles: list[AxialProfile], i: int, j: int) -> PartCurve:
    return PartCurve((i, j), profiles[i].celsius - aligned(profiles[j], profiles[i]))


def _differences(profiles: list[AxialProfile], pairs: list[tuple[int, int]]) -> list[PartCurve]:
    curves = []
    for i, j in pairs:
        both = _difference(profiles, i, j), _difference(profiles, j, i)
        overlap = min(np.isfinite(curve.values).mean() for curve in both)
        if profiles[i].usable and profiles[j].usable and overlap >= _LEAST_OVERLAP:
            curves.append(max(both, key=lambda curve: np.nanmean(curve.values)))
    return curves


def find_stacks(profiles: Sequence[AxialProfile]) -> list[list[int]]:
    """The indices of the parts that stand end to end on one line, each stack from its upper end."""
    joined = np.zeros((len(profiles),) * 2, bool)
    for (i, one), (j, other) in combinations(enumerate(profiles), 2):
        joined[i, j] = _in_line(one.box, other.box) or _in_line(other.box, one.box)
    count, numbers = connected_components(joined, directed=False) if profiles else (0, [])
    stacks = [[i for i, number in enumerate(numbers) if number == stack] for stack in range(count)]
    return [sorted(s, key=lambda i: profiles[i].box[:2] @ axes_of(profiles[s[0]].box)[0]) for s in stacks]


def neighbours(profiles: Sequence[AxialProfile], stacks: list[list[int]]) -> list[tuple[int, int]]:
    """Successive sections of one class."""
    return [(i, j) for stack in stacks for i, j in pairwise(stack) if profiles[i].name == profiles[j].name]


def counterparts(profiles: Sequence[AxialProfile], stacks: list[list[int]]) -> list[tuple[int, int]]:
    """Pairs of parts that have the same place in two phases."""
    pairs = []
    for ours, theirs in combinations(stacks, 2):
        if _cosine(profiles[ours[0]].box, profiles[theirs[0]].box) < 0:
            theirs = theirs[::-1]
        # Where a phase lacks a section, the others are matched at the shift with the least axial offset.
        short, long = sorted((ours, theirs), key=len)
        shifts = [list(zip(short, long[n:], strict=False)) for n in range(len(long) - len(short) + 1)]
        best = min(shifts, key=lambda shift: sum(_axial_offset(profiles[i], profiles[j]) for i, j in shift))
        pairs += [(i, j) for i, j in best if _alike(profiles[i], profiles[j])]
    return pairs


def aligned(profile: AxialProfile, to: AxialProfile) -> np.ndarray:
    """`profile`'s temperatures at the positions of its counterpart, even if the frame has cut a box."""
    positions = POSITIONS
    if to.box[2] < profile.box[2] and sum(to.cut) == 1:
        positions = _from_whole_end(positions, to.cut, to.box[2] / profile.box[2])
    reverse = _cosine(profile.box, to.box) < 0
    positions = 1 - positions if reverse else positions
    if profile.box[2] < to.box[2] and sum(profile.cut) == 1:
        positions = _from_whole_end(positions, profile.cut, to.box[2] / profile.box[2])
    return np.interp(positions, POSITIONS, profile.celsius, left=np.nan, right=np.nan)


def _from_whole_end(positions: np.ndarray, cut: tuple[bool, bool], scale: float) -> np.ndarray:
    return 1 - (1 - positions) * scale if cut[0] else positions * scale


def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.cos(one[4] - other[4]))


def _in_line(one: np.ndarray, other: np.ndarray) -> bool:
    along, across = np.abs(offsets_in(one, other[:2]))
    width, gap = max(one[3], other[3]), along - (one[2] + other[2]) / 2
    return bool(abs(_cosine(one, other)) > _PARALLEL and across < width / 2 and -width < gap < _GAP * width)


def _axial_offset(one: AxialProfile, other: AxialProfile) -> float:
    return float(abs(offsets_in(one.box, other.box[:2])[0]) + abs(offsets_in(other.box, one.box[:2])[0])) / 2


def _alike(one: AxialProfile, other: AxialProfile) -> bool:
    short, long = sorted((one, other), key=lambda profile: profile.box[2])
    narrow, wide = sorted((one.box[3], other.box[3]))
    return bool(
        one.name == other.name
        and abs(_cosine(one.box, other.box)) > _SPLAYED
        and wide < _ALIKE * narrow + 1
        and (long.box[2] < _ALIKE * short.box[2] or any(short.cut))
    )
