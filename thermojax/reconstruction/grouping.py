"""Which pairs must stay together, and the split that keeps them so."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from thermojax import learning
from thermojax.errors import InputError
from thermojax.reconstruction.fields import Pair
from thermojax.reconstruction.resizing import resized

PARTS = ("training", "validation", "test")
_ALIKE = 0.95  # the correlation of two small copies above which frames show one scene
_BLOCKS = 10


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
    patterns = np.stack([_pattern(pair.temperature) for pair in pairs])
    alike = patterns @ patterns.T > _ALIKE
    folders = np.unique([pair.group for pair in pairs], return_inverse=True)[1]
    count, labels = connected_components(alike | (folders[:, None] == folders), directed=False)
    if count < len(PARTS):
        labels = connected_components(alike, directed=False)[1]
    firsts = np.unique(labels, return_index=True)[1]
    return [replace(pair, group=pairs[firsts[label]].name) for pair, label in zip(pairs, labels, strict=True)]


def _pattern(temperature: np.ndarray) -> np.ndarray:
    small = resized(np.nan_to_num(temperature - np.nanmean(temperature)), (18, 24)).ravel()
    return (small - small.mean()) / (np.linalg.norm(small - small.mean()) or 1)


def split(pairs: Sequence[Pair], seed: int = 0) -> Split:
    """About 70, 15 and 15% of the pairs, by group. With under three groups, by runs of neighbouring pairs."""
    if len(pairs) < len(PARTS):
        raise InputError(f"training needs at least 3 pairs, to learn, validate and test on, not {len(pairs)}")
    groups = np.array([pair.group for pair in pairs])
    if not (independent := len(set(groups)) >= len(PARTS)):
        groups = np.arange(len(pairs)) * _BLOCKS // len(pairs)
    training, validation, test = (
        [pairs[i] for i in part] for part in learning.split_by_group(groups, seed=seed)
    )
    return Split(training, validation, test, independent)
