"""Frames that show one scene, and the three-way split that keeps them together."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy.sparse.csgraph import connected_components

from thermojax.learning.splits import split_by_group

PARTS = ("training", "validation", "test")
_ALIKE = 0.95  # the correlation of two small copies above which frames show one scene
_BLOCKS = 10


def scene_leaders(frames: Sequence[np.ndarray], folders: Sequence[str], firm: bool = False) -> np.ndarray:
    """For each frame, the index of the first of its group. Near-duplicates are one group.

    So is each folder, if `firm` or if that still leaves enough groups for a split.
    """
    patterns = np.stack([_pattern(frame) for frame in frames])
    alike = patterns @ patterns.T > _ALIKE
    folder = np.unique(folders, return_inverse=True)[1]
    count, labels = connected_components(alike | (folder[:, None] == folder), directed=False)
    if count < len(PARTS) and not firm:
        labels = connected_components(alike, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def _pattern(frame: np.ndarray) -> np.ndarray:
    centred = Image.fromarray(np.nan_to_num(frame - np.nanmean(frame)))
    small = np.asarray(centred.resize((24, 18), Image.Resampling.BILINEAR)).ravel()
    return (small - small.mean()) / (np.linalg.norm(small - small.mean()) or 1)


def split_scenes(
    groups: ArrayLike, seed: int = 0, labels: ArrayLike | None = None
) -> tuple[list[np.ndarray], bool]:
    """The indices of `PARTS`, and whether those share no group.

    With under three groups, runs of neighbouring frames take their place.
    """
    groups = np.asarray(groups)
    if not (independent := len(set(groups)) >= len(PARTS)):
        groups = np.arange(len(groups)) * _BLOCKS // len(groups)
    return split_by_group(groups, seed=seed, labels=labels), independent
