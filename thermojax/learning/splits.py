"""Splits that keep related examples together, so that near copies cannot flatter a score."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError


def split_by_group(
    groups: ArrayLike,
    shares: Sequence[float] = (0.7, 0.15, 0.15),
    *,
    seed: int = 0,
    labels: ArrayLike | None = None,
) -> list[np.ndarray]:
    """The indices of each part. No group is divided and no part is empty.

    Parts come close to their shares of the examples, and with `labels`, of each label's examples. The first
    part gets some of every label.
    """
    names, group = np.unique(np.asarray(groups), return_inverse=True)
    share = np.asarray(shares, float)
    if not (share > 0).all() or not np.isclose(share.sum(), 1):
        raise InputError(f"shares must be above 0 and add up to 1, not {tuple(shares)}")
    if len(names) < len(share):
        raise InputError(f"{len(share)} parts need as many separate groups, and there are only {len(names)}")
    label = np.unique(np.zeros(len(group)) if labels is None else np.asarray(labels), return_inverse=True)[1]
    if len(label) != len(group):
        raise InputError(f"there are {len(label)} labels for {len(group)} examples")
    counts = np.zeros((len(names), label.max() + 1))
    np.add.at(counts, (group, label), 1)

    wanted = np.outer(share, counts.sum(axis=0))
    held, part = np.zeros_like(wanted), np.empty(len(names), int)
    order = np.random.default_rng(seed).permutation(len(names))
    for left, index in zip(range(len(names), 0, -1), order, strict=True):
        empty = np.flatnonzero(~held.any(axis=1))
        if len(empty) >= left:
            part[index] = empty[0]
        elif (held[0, counts[index] > 0] == 0).any():
            part[index] = 0
        else:  # the part that would be least full halfway through this group, as in Sainte-Laguë's method
            part[index] = np.argmin((held + counts[index] / 2) / wanted @ counts[index])
        held[part[index]] += counts[index]
    return [np.flatnonzero(part[group] == number) for number in range(len(share))]
