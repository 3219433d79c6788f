"""Which pairs must stay together, and the split that keeps them so."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from thermojax.errors import InputError
from thermojax.learning.scenes import PARTS, scene_leaders, split_scenes
from thermojax.reconstruction.fields import Pair


class Split(NamedTuple):
    """`independent` is false if there were too few groups, so that like frames are on both sides."""

    training: list[Pair]
    validation: list[Pair]
    test: list[Pair]
    independent: bool


def grouped(pairs: Sequence[Pair]) -> list[Pair]:
    """Near-duplicates joined into one group, named after its first pair.

    The pairs' own groups, which are their folders, are kept if they still leave enough for a split.
    """
    leaders = scene_leaders([pair.temperature for pair in pairs], [pair.group for pair in pairs])
    return [replace(pair, group=pairs[leader].name) for pair, leader in zip(pairs, leaders, strict=True)]


def split(pairs: Sequence[Pair], seed: int = 0) -> Split:
    """About 70, 15 and 15% of the pairs, by group. With under three groups, by runs of neighbouring pairs."""
    if len(pairs) < len(PARTS):
        raise InputError(f"training needs at least 3 pairs, to learn, validate and test on, not {len(pairs)}")
    parts, independent = split_scenes([pair.group for pair in pairs], seed)
    training, validation, test = ([pairs[i] for i in part] for part in parts)
    return Split(training, validation, test, independent)
