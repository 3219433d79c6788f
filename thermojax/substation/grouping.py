"""Which images show one view, and so must stay on one side of a split."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.learning.scenes import scene_leaders

_LEAST_GROUPS = 5


def matched_names(files: Sequence[Path], pattern: str) -> list[str]:
    """What a regular expression, or the parts of it in brackets, finds in each file's name or else path."""
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--group-by {pattern}: not a regular expression: {error}") from error
    names = []
    for file in files:
        if not (match := expression.search(file.name) or expression.search(file.as_posix())):
            raise InputError(f"{file}: --group-by {pattern} finds nothing in its name")
        names.append("_".join(match.groups("") or [match[0]]).casefold())
    return names


def likely_names(files: Sequence[Path]) -> list[str]:
    """The shortest beginnings of the paths that make five groups, none with over half of the files.

    >>> likely_names([Path(f"bay_{bay}_{shot}.jpg") for bay in range(5) for shot in range(2)])[:3]
    ['bay_0', 'bay_0', 'bay_1']
    """
    words = [[*file.parent.parts, *re.split(r"[\W_]+", file.stem)] for file in files]
    for length in range(1, max(map(len, words)) + 1):
        names = ["_".join(own[:length]).casefold() for own in words]
        if len(sizes := Counter(names)) >= _LEAST_GROUPS and 2 * max(sizes.values()) <= len(files):
            break
    return names


def groups_of(images: Sequence[np.ndarray], names: Sequence[str]) -> np.ndarray:
    """Numbered from 1. Images of one name are joined, and so are near-duplicates."""
    small = (image[:: len(image) // 128 or 1, :: len(image) // 128 or 1] for image in images)
    frames = [image.mean(2, np.float32) if image.ndim == 3 else image for image in small]
    return np.unique(scene_leaders(frames, names, firm=True), return_inverse=True)[1] + 1
