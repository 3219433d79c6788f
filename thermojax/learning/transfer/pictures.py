"""Pictures of any size as a backbone's input."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image

from thermojax.errors import InputError
from thermojax.progress import Progress

Pictures: TypeAlias = Sequence[np.ndarray] | np.ndarray  # only `len` and indexing are used

BATCH = 32


def resized(images: Pictures, indices: Iterable[int], size: int) -> np.ndarray:
    """[n, size, size, 3] in [0, 1]. Nothing is cropped: a fault may lie at the edge."""
    return np.stack([_resized(np.asarray(images[int(i)]), size, f"images[{i}]") for i in indices])


def _resized(image: np.ndarray, size: int, name: str) -> np.ndarray:
    planes = image[..., None] if image.ndim == 2 else image
    if planes.ndim != 3 or planes.shape[2] not in (1, 3, 4) or not planes.size:
        raise InputError(f"{name}: shape {image.shape} is not [h, w] or [h, w, 3]")
    whole = image.dtype == np.uint8
    if not whole and not (image.dtype.kind == "f" and image.min() > -1e-3 and image.max() < 1 + 1e-3):
        found = f"{image.dtype} from {image.min()} to {image.max()}"
        raise InputError(f"{name}: must be uint8, or floats from 0 to 1, not {found}")
    # As floats, since rounding to 8 bits would blur classes that lie a level or two apart.
    pictures = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(planes[..., :3], 2, 0))
    small = np.dstack([np.asarray(one.resize((size, size), Image.Resampling.BILINEAR)) for one in pictures])
    return np.broadcast_to(small / 255 if whole else small, (size, size, 3))


def described(
    describe: Callable[[np.ndarray], np.ndarray], images: Pictures, size: int, progress: Progress
) -> np.ndarray:
    """A row for each picture, of which only a batch is held at a time."""
    rows, count = [], len(images)
    for first in range(0, count, BATCH):
        progress("Describing the pictures", first / count)
        rows.append(describe(resized(images, range(count)[first : first + BATCH], size)))
    return np.concatenate(rows)
