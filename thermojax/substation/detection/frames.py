"""From an image of any size, with its labels, to the network's square."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from thermojax.errors import InputError
from thermojax.imaging.boxes.geometry import canonical, corners
from thermojax.imaging.boxes.labels import Labels

MAX_BOXES = 256  # in one image
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_WILDEST = 3.0  # ranges from the median; it keeps the sun or a fill value from swamping the rest


class Example(NamedTuple):
    """One image or, with a leading axis, several."""

    square: Any  # [side, side]
    boxes: Any  # [n, 5], in the square's pixels
    classes: Any  # [n]; -1 marks padding


def squared(image: ArrayLike, side: int, name: str = "image") -> tuple[np.ndarray, float]:
    """The levels, padded below or to the right and resized, and the square's pixels to one of the image's.

    Levels count from the median, in units of the image's own range, so that neither the season nor a
    camera's span matters. A pixel that is not finite takes the median.
    """
    values = _plane(np.asarray(image), name)
    known = np.isfinite(values)
    sample = values[known]
    sample = sample[:: len(sample) // 2**15 | 1]
    low, median, high = np.percentile(sample, (0.5, 50, 99.5)) if sample.size else np.zeros(3)
    levels = np.where(known, values - median, 0) / (high - low or 1)
    levels = np.clip(levels, -_WILDEST, _WILDEST).astype(np.float32)
    scale = side / max(values.shape)
    rows, columns = (max(int(n * scale + 1e-6), 1) for n in values.shape)
    part = (0, 0, min(columns / scale, values.shape[1]), min(rows / scale, len(values)))
    square = np.zeros((side, side), np.float32)
    resized = Image.fromarray(levels).resize((columns, rows), Image.Resampling.BILINEAR, part)
    square[:rows, :columns] = np.asarray(resized)
    return square, scale


def _plane(image: np.ndarray, name: str) -> np.ndarray:
    """A frame's temperatures or a picture's lightness."""
    if not image.size or image.dtype.kind not in "iuf" or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise InputError(
            f"{name}: {image.dtype} of shape {image.shape} is neither a 2-D frame nor an RGB picture"
        )
    return image @ _LUMA if image.ndim == 3 else image.astype(np.float64)


def example(image: ArrayLike, labels: Labels, classes: Sequence[str], side: int, name: str) -> Example:
    square, scale = squared(image, side, name)
    rows, columns = np.shape(image)[:2]
    if len(labels.names) > MAX_BOXES:
        raise InputError(f"{name}: {len(labels.names)} boxes are over the limit of {MAX_BOXES}")
    boxes = np.asarray(labels.boxes, np.float64).reshape(-1, 5)
    for number, (box, part) in enumerate(zip(boxes, labels.names, strict=True), 1):
        if part not in classes:
            raise InputError(f"{name}: the class {part!r} of box {number} is none of {', '.join(classes)}")
        if not np.isfinite(box).all() or box[2:4].min() <= 0:
            raise InputError(f"{name}: box {number} has no area")
        if (corners(box).max(0) < 0).any() or (corners(box).min(0) > (columns, rows)).any():
            raise InputError(f"{name}: box {number} is outside the {columns}×{rows} pixels")
    numbers = np.array([classes.index(part) for part in labels.names], np.int32)
    return Example(square.astype(np.float16), canonical(boxes * [scale, scale, scale, scale, 1]), numbers)


def stacked(examples: Sequence[Example]) -> Example:
    """Boxes are padded to a power of two, so that most sets share a compiled step."""
    room = 1 << max(max(len(one.classes) for one in examples) - 1, 1).bit_length()
    boxes = np.tile(np.array([0, 0, 1, 1, 0], np.float32), (len(examples), room, 1))
    classes = np.full((len(examples), room), -1, np.int32)
    for row, one in enumerate(examples):
        boxes[row, : len(one.classes)], classes[row, : len(one.classes)] = one.boxes, one.classes
    return Example(np.stack([one.square for one in examples]), boxes, classes)


def moments(squares: np.ndarray) -> tuple[float, float]:
    """The mean and deviation of a set's pixels, from a regular sample of them."""
    sample = squares[:: len(squares) // 256 + 1, ::4, ::4].astype(np.float64)
    return float(sample.mean()), float(sample.std()) or 1.0
