"""Which parts are sections of one phase, and which are the same part of different phases."""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from thermojax.substation.diagnosis.profiles import PLACES, Profile
from thermojax.substation.diagnosis.strips import axes_of, offsets_in

_PARALLEL = np.cos(np.radians(15))
_SPLAYED = np.cos(np.radians(40))  # the bushings on one tank lean away from each other
_ALIKE = 1.4  # the most that perspective changes a part's size from one phase to another
_GAP = 3.0  # widths between the ends of two sections


def stacks_of(profiles: Sequence[Profile]) -> list[list[int]]:
    """The parts that stand end to end on one line, each stack from its upper end."""
    joined = np.zeros((len(profiles),) * 2, bool)
    for (i, one), (j, other) in combinations(enumerate(profiles), 2):
        joined[i, j] = _in_line(one.box, other.box) or _in_line(other.box, one.box)
    count, numbers = connected_components(joined, directed=False) if profiles else (0, [])
    stacks = [[i for i, number in enumerate(numbers) if number == stack] for stack in range(count)]
    return [sorted(s, key=lambda i: profiles[i].box[:2] @ axes_of(profiles[s[0]].box)[0]) for s in stacks]


def neighbours(profiles: Sequence[Profile], stacks: list[list[int]]) -> list[tuple[int, int]]:
    """Successive sections of one class."""
    return [(i, j) for stack in stacks for i, j in pairwise(stack) if profiles[i].name == profiles[j].name]


def counterparts(profiles: Sequence[Profile], stacks: list[list[int]]) -> list[tuple[int, int]]:
    """Pairs of parts that have the same place in two phases."""
    pairs = []
    for ours, theirs in combinations(stacks, 2):
        if _cosine(profiles[ours[0]].box, profiles[theirs[0]].box) < 0:
            theirs = theirs[::-1]
        # Where a phase lacks a section, the others are matched at the shift that puts them most abreast.
        short, long = sorted((ours, theirs), key=len)
        shifts = [list(zip(short, long[n:], strict=False)) for n in range(len(long) - len(short) + 1)]
        best = min(shifts, key=lambda shift: sum(_stagger(profiles[i], profiles[j]) for i, j in shift))
        pairs += [(i, j) for i, j in best if _alike(profiles[i], profiles[j])]
    return pairs


def aligned(profile: Profile, to: Profile) -> np.ndarray:
    """`profile`'s temperatures at the places of its counterpart, even if the frame has shortened a box."""
    places = PLACES
    if to.box[2] < profile.box[2] and sum(to.cut) == 1:
        places = _from_whole_end(places, to.cut, to.box[2] / profile.box[2])
    reverse = _cosine(profile.box, to.box) < 0
    places = 1 - places if reverse else places
    if profile.box[2] < to.box[2] and sum(profile.cut) == 1:
        places = _from_whole_end(places, profile.cut, to.box[2] / profile.box[2])
    return np.interp(places, PLACES, profile.celsius, left=np.nan, right=np.nan)


def _from_whole_end(places: np.ndarray, cut: tuple[bool, bool], scale: float) -> np.ndarray:
    return 1 - (1 - places) * scale if cut[0] else places * scale


def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.cos(one[4] - other[4]))


def _in_line(one: np.ndarray, other: np.ndarray) -> bool:
    along, across = np.abs(offsets_in(one, other[:2]))
    width, gap = max(one[3], other[3]), along - (one[2] + other[2]) / 2
    return bool(abs(_cosine(one, other)) > _PARALLEL and across < width / 2 and -width < gap < _GAP * width)


def _stagger(one: Profile, other: Profile) -> float:
    return float(abs(offsets_in(one.box, other.box[:2])[0]) + abs(offsets_in(other.box, one.box[:2])[0])) / 2


def _alike(one: Profile, other: Profile) -> bool:
    short, long = sorted((one, other), key=lambda profile: profile.box[2])
    narrow, wide = sorted((one.box[3], other.box[3]))
    return bool(
        one.name == other.name
        and abs(_cosine(one.box, other.box)) > _SPLAYED
        and wide < _ALIKE * narrow + 1
        and (long.box[2] < _ALIKE * short.box[2] or any(short.cut))
    )
