"""From a labelled image of any size to the network's square input, and data augmentation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from numpy.typing import ArrayLike
from PIL import Image

from thermojax.errors import InputError
from thermojax.imaging.boxes.geometry import canonical, corners, rotate
from thermojax.imaging.boxes.labels import Labels

MAX_BOXES = 256  # in one image
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CLIP_LEVEL = 3.0  # in ranges from the median, so that the sun or a fill value does not swamp the rest

_MIRRORS = np.array([[-1, 1], [1, -1], [-1, -1], [1, 1]], np.float32)  # as `flips`, and then none
_LEAST_SEEN = 0.25  # of a part's length; with less in the square it is no longer labelled


class DetectorExample(NamedTuple):
    """One image or, with a leading axis, several."""

    square: Any  # [side, side]
    boxes: Any  # [n, 5], in the square's pixels
    classes: Any  # [n]; -1 marks padding


def to_square(image: ArrayLike, side: int, name: str = "image") -> tuple[np.ndarray, float]:
    """The normalised image, padded below or to the right and resized, and the scale factor.

    Levels are measured from the median, in units of the image's own range, so that neither the season nor a
    camera's span matters. A pixel that is not finite takes the median.
    """
    values = _plane(np.asarray(image), name)
    known = np.isfinite(values)
    sample = values[known]
    sample = sample[:: len(sample) // 2**15 | 1]
    low, median, high = np.percentile(sample, (0.5, 50, 99.5)) if sample.size else np.zeros(3)
    levels = np.where(known, values - median, 0) / (high - low or 1)
    levels = np.clip(levels, -_CLIP_LEVEL, _CLIP_LEVEL).astype(np.float32)
    scale = side / max(values.shape)
    rows, columns = (max(int(n * scale + 1e-6), 1) for n in values.shape)
    part = (0, 0, min(columns / scale, values.shape[1]), min(rows / scale, len(values)))
    square = np.zeros((side, side), np.float32)
    resized = Image.fromarray(levels).resize((columns, rows), Image.Resampling.BILINEAR, part)
    square[:rows, :columns] = np.asarray(resized)
    return square, scale


def is_blank(image: ArrayLike) -> bool:
    """Whether an image is uniform but for noise, which `to_square` would stretch to full contrast."""
    values = _plane(np.asarray(image), "image")
    values = values[:: len(values) // 128 + 1]
    known = np.isfinite(values[:, 1:]) & np.isfinite(values[:, :-1])
    left, right = values[:, :-1][known], values[:, 1:][known]
    # In white noise, neighbours differ as much as any two pixels do.
    return not left.size or not np.ptp(left) or bool(np.var(right - left) > 1.9 * np.var(left))


def _plane(image: np.ndarray, name: str) -> np.ndarray:
    """A frame's temperatures or a picture's lightness."""
    if not image.size or image.dtype.kind not in "iuf" or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise InputError(
            f"{name}: {image.dtype} of shape {image.shape} is neither a 2-D frame nor an RGB picture"
        )
    return image @ _LUMA if image.ndim == 3 else image.astype(np.float64)


def prepare_example(
    image: ArrayLike, labels: Labels, classes: Sequence[str], side: int, name: str
) -> DetectorExample:
    """An image's square and its checked boxes. Errors begin with `name`."""
    square, scale = to_square(image, side, name)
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
    return DetectorExample(
        square.astype(np.float16), canonical(boxes * [scale, scale, scale, scale, 1]), numbers
    )


def stacked(examples: Sequence[DetectorExample]) -> DetectorExample:
    """Boxes are padded to a power of two, so that most sets use the same compiled step."""
    room = 1 << max(max(len(one.classes) for one in examples) - 1, 1).bit_length()
    boxes = np.tile(np.array([0, 0, 1, 1, 0], np.float32), (len(examples), room, 1))
    classes = np.full((len(examples), room), -1, np.int32)
    for row, one in enumerate(examples):
        boxes[row, : len(one.classes)], classes[row, : len(one.classes)] = one.boxes, one.classes
    return DetectorExample(np.stack([one.square for one in examples]), boxes, classes)


def moments(squares: np.ndarray) -> tuple[float, float]:
    """The mean and deviation of a set's pixels, from a regular sample of them."""
    sample = squares[:: len(squares) // 256 + 1, ::4, ::4].astype(np.float64)
    return float(sample.mean()), float(sample.std()) or 1.0


@dataclass(frozen=True)
class Augmentation:
    """The data augmentation of training images. The defaults are those of Energies 2023, 16(24), 8036.

    Attributes:
        flips: The probabilities of a horizontal, a vertical and a diagonal flip.
        rotation: The largest rotation either way, in degrees.
        scale: The largest factor of enlargement or reduction.
        stretch: The largest factor by which the image is lengthened along a random part, which then stands
            at the centre. It is shortened by up to the square root of that.
        shift: The largest translation, as a fraction of the side.
        contrast: The largest gain or attenuation, drawn separately above and below the median.
        polarity: The probability that hot and cold are swapped.
        noise: The largest standard deviation of added noise, as a fraction of the image's range.
    """

    flips: tuple[float, float, float] = (0.25, 0.25, 0.25)
    rotation: float = 0.0
    scale: float = 1.0
    shift: float = 0.0
    contrast: float = 1.0
    polarity: float = 0.0
    noise: float = 0.0
    stretch: float = 1.0


def augmented(settings: Augmentation, key: jax.Array, example: DetectorExample) -> DetectorExample:
    geometric, photometric = jax.random.split(key)
    square, boxes, classes = _geometric(settings, geometric, example)
    return DetectorExample(_photometric(settings, photometric, square), boxes, classes)


def _geometric(settings: Augmentation, key: jax.Array, example: DetectorExample) -> DetectorExample:
    side, draws = len(example.square), jax.random.uniform(key, (7,), jnp.float32, -1, 1)
    mirror = jnp.asarray(_MIRRORS)[jnp.sum((draws[0] + 1) / 2 >= np.cumsum(settings.flips, dtype=np.float32))]
    turn, scale = math.radians(settings.rotation) * draws[1], settings.scale ** draws[2]
    centre = side / 2 + side * settings.shift * draws[3:5]  # where the pivot goes
    count = jnp.sum(example.classes >= 0)
    part = example.boxes[((draws[5] + 1) / 2 * count).astype(jnp.int32)]
    pivot = jnp.where((settings.stretch != 1) & (count > 0), part[:2], side / 2)
    stretch = jnp.stack([settings.stretch ** (0.25 + 0.75 * draws[6]), jnp.float32(1)])

    def moved(points: jax.Array) -> jax.Array:
        return scale * _turned(mirror * _turned(stretch * _turned(points, -part[4]), part[4]), turn)

    steps = jnp.arange(side, dtype=jnp.float32) + 0.5
    pixels = mirror * _turned((jnp.stack(jnp.meshgrid(steps, steps), -1) - centre) / scale, -turn)
    source = pivot - 0.5 + _turned(_turned(pixels, -part[4]) / stretch, part[4])
    square = map_coordinates(example.square.astype(jnp.float32), [source[..., 1], source[..., 0]], 1)

    # A box askew to the stretch keeps its centreline and its area.
    middles = centre + moved(example.boxes[:, :2] - pivot)
    along = moved(_turned(jnp.array([1, 0], jnp.float32), example.boxes[:, 4]))
    growth, angles = jnp.hypot(*along.T), jnp.arctan2(along[:, 1], along[:, 0])
    lengths, widths = example.boxes[:, 2] * growth, example.boxes[:, 3] * scale**2 * stretch[0] / growth
    along /= growth[:, None]
    # A part that leaves the square ends where its centreline does.
    edges = jnp.stack([-middles, side - middles]) / jnp.where(abs(along) < 1e-6, 1e-6, along)
    first = jnp.maximum(edges.min(0).max(1), -lengths / 2)
    last = jnp.minimum(edges.max(0).min(1), lengths / 2)
    seen = last - first > _LEAST_SEEN * lengths
    middles += along * jnp.where(seen, (first + last) / 2, 0)[:, None]
    boxes = jnp.column_stack([middles, jnp.where(seen, last - first, lengths), widths, angles])
    return DetectorExample(square, boxes, jnp.where(seen, example.classes, -1))


def _turned(points: jax.Array, angle: jax.Array) -> jax.Array:
    return jnp.stack(rotate(points[..., 0], points[..., 1], angle), -1)


def _photometric(settings: Augmentation, key: jax.Array, square: jax.Array) -> jax.Array:
    drawing, speckling = jax.random.split(key)
    draws = jax.random.uniform(drawing, (4,), jnp.float32, -1, 1)
    # Above and below the median apart, as a palette or a saturated span would have it.
    gain = settings.contrast ** jnp.where(square > 0, draws[0], draws[1])
    toned = square * gain * jnp.where((draws[2] + 1) / 2 < settings.polarity, -1, 1)
    if settings.noise:
        speckle = math.sqrt(3) * jax.random.uniform(speckling, square.shape, jnp.float32, -1, 1)
        toned += settings.noise * jnp.maximum(draws[3], 0) ** 2 * speckle * (square != 0)
    return toned
