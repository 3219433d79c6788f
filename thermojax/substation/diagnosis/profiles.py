"""Temperatures along the centrelines of bushings and arc-extinguishing chambers."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.ndimage import gaussian_filter1d

from thermojax.errors import InputError
from thermojax.imaging.boxes.geometry import corners
from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.diagnosis.conductors import crossings
from thermojax.substation.diagnosis.strips import inside, known_median, points_of, sample
from thermojax.substation.parts import DIAGNOSED, PARTS

SAMPLES = 256
PLACES = (np.arange(SAMPLES) + 0.5) / SAMPLES  # as shares of a part's length
MOST_PARTS = 500
_LANES = np.linspace(-0.2, 0.2, 7)  # of the width; further out, sheds mix with the background
_BLUR = 1.5  # pixels by which a neighbour's temperature spreads past its box
_END = 0.03  # of the length, for boxes that are a little too long
_END_ZONE, _FITTING = 0.12, 0.4  # a share of the length; and the drop in K there that ends the part
_EDGE = 1.0  # pixels; a box this near the frame's edge may have been clipped to it
_SHEDS = 0.12  # of the width: the smoothing that removes the ripple of the sheds
_STUB = 1.6  # widths; twice as many if the frame's edge reaches the middle of a side
_LEAST_LENGTH, _LEAST_WIDTH = 12, 2.5  # pixels
SURE = 0.95  # a detector's score; boxes below it are often astray, and a few would blind every limit
_LEAST_SEEN, _WHOLE = 0.3, 0.6  # shares of the length


@dataclass(frozen=True, eq=False)
class Profile:
    """A part's °C at `PLACES`, from its upper end; NaN where the part itself is not seen.

    `box` has its length first and points from that end. `cut` says which ends the frame cuts.
    `sideways` is how fast the temperature changes across the centreline, in K a pixel.
    """

    name: str
    box: np.ndarray
    celsius: np.ndarray
    cut: tuple[bool, bool] = (False, False)
    sideways: float = 0.0
    doubted: bool = False  # by the detector that found it

    @property
    def seen(self) -> float:
        return float(np.isfinite(self.celsius).mean())

    @property
    def small(self) -> bool:
        return bool(self.box[2] < _LEAST_LENGTH or self.box[3] < _LEAST_WIDTH)

    @property
    def judged(self) -> bool:
        return self.seen >= _LEAST_SEEN and self.seen * self.box[2] >= 0.6 * _LEAST_LENGTH

    @property
    def lack(self) -> str | None:
        """Why the part is incomplete, if it is."""
        if self.doubted:
            return "found with too little certainty"
        if any(self.cut):
            return "cut by the frame"
        if self.small:
            return "too small"
        return None if self.judged and self.seen >= _WHOLE else "hidden or not measured"


def ordered_parts(labels: Labels, shape: tuple[int, ...]) -> tuple[np.ndarray, list[str]]:
    """Checked boxes and names in one form and order, however they were written."""
    boxes = np.array(labels.boxes, float).reshape(-1, 5)
    if len(boxes) > MOST_PARTS:
        raise InputError(f"there are {len(boxes):,} boxes, and an image may have {MOST_PARTS}")
    for number, (name, box) in enumerate(zip(labels.names, boxes, strict=True), 1):
        if name not in PARTS:
            raise InputError(
                f"box {number} has the unknown class {name!r}; the classes are {', '.join(PARTS)}"
            )
        points = corners(box)
        if not ((points.max(0) > 0) & (points.min(0) < shape[::-1])).all():
            raise InputError(f"box {number} ({name}) is outside the image of {shape[1]} x {shape[0]} pixels")
    turned = boxes[:, 3] > boxes[:, 2]
    boxes[turned] = boxes[turned][:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]
    # Rounded, so that the last digits of the arithmetic on corners decide nothing. A square is upright.
    boxes[:, :4] = boxes[:, :4].round(4)
    square = boxes[:, 2] == boxes[:, 3]
    boxes[square, 4] = (boxes[square, 4] - np.pi / 4) % (np.pi / 2) + np.pi / 4
    boxes[:, 4] = ((boxes[:, 4] + 1e-5) % np.pi - 1e-5).round(7)
    order = sorted(range(len(boxes)), key=lambda index: (*boxes[index], labels.names[index]))
    return boxes[order], [labels.names[index] for index in order]


def profiles_of(temperature: np.ndarray, labels: Labels) -> list[Profile]:
    """The profile of each bushing and chamber, from left to right, with all that covers it cut out."""
    ordered_parts(labels, temperature.shape)  # so that an error numbers the boxes as they were given
    scores = np.ones(len(labels.names)) if labels.scores is None else np.asarray(labels.scores)
    doubted = (scores < SURE) & np.isin(labels.names, DIAGNOSED)

    def chosen(which: np.ndarray) -> tuple[np.ndarray, list[str]]:
        some = Labels(np.reshape(labels.boxes, (-1, 5))[which], tuple(compress(labels.names, which)))
        return ordered_parts(some, temperature.shape)

    profiles = _sure_profiles(temperature, *chosen(~doubted))
    for box, name in zip(*chosen(doubted), strict=True):
        if not any(inside(other.box, box[None, :2]).any() for other in profiles):
            profiles.append(Profile(name, box, np.full(SAMPLES, np.nan), doubted=True))
    return sorted(profiles, key=lambda profile: tuple(profile.box))


def _sure_profiles(temperature: np.ndarray, boxes: np.ndarray, names: list[str]) -> list[Profile]:
    diagnosed = [index for index, name in enumerate(names) if name in DIAGNOSED]
    kept = np.ones(len(boxes), bool)
    for index in sorted(diagnosed, key=lambda index: boxes[index, 2]):
        kept[index] = not any(_repeats(boxes[index], boxes[n]) for n in diagnosed if n != index and kept[n])
    return [
        _profile(temperature, names[index], boxes[index], boxes[kept & (np.arange(len(boxes)) != index)])
        for index in diagnosed
        if kept[index]
    ]


def _repeats(box: np.ndarray, other: np.ndarray) -> bool:
    """Whether two boxes are of one part, and would otherwise hide each other."""
    ends = points_of(box, np.array([-0.35, 0.35]) * box[2], np.zeros(1))
    return bool(box[2] * box[3] > 0.6 * other[2] * other[3] and inside(other, ends).all())


def _profile(temperature: np.ndarray, name: str, box: np.ndarray, others: np.ndarray) -> Profile:
    length, width = box[2:4]
    outline = points_of(box, np.array([-0.5, 0, 0.5]) * length, np.array([-0.5, 0.5]) * width)
    beyond = ((outline < _EDGE) | (outline > np.array(temperature.shape[::-1]) - _EDGE)).any(axis=-1)
    first, _, last = beyond.any(axis=1)
    profile = Profile(name, box, np.full(SAMPLES, np.nan), (bool(first), bool(last)))
    # A box cut along a whole side is off the part's centreline; of a stub, the longer side may be the width.
    stub = length < _STUB * width * (2 if beyond[1].any() else beyond.any())
    if profile.small or stub or beyond.all(axis=0).any():
        return profile
    count = min(round(length), 2 * SAMPLES)
    along, lanes = ((np.arange(count) + 0.5) / count - 0.5) * length, _LANES * width
    points = points_of(box, along, lanes)
    strip = sample(temperature, points)
    strip[np.abs(along) > length / 2 - max(_BLUR, _END * length)] = np.nan
    strip[crossings(temperature, box, along, lanes)] = np.nan
    for other in others:
        strip[inside(other, points, _BLUR)] = np.nan
    # Each lane keeps its own level, or losing some would make a step on a part that is sunlit on one side.
    level = known_median(strip, least=1)
    if np.isfinite(level).any():
        offsets = known_median((strip - level[:, None]).T, least=0)
        profile = replace(profile, sideways=float(abs(offsets @ lanes) / (lanes @ lanes)))
        strip -= offsets
    spread = min(_SHEDS * width, _END * length) * count / length
    centreline = known_median(strip, least=0.7)
    rough = _smoothed(centreline, spread)
    for from_end in (np.s_[:], np.s_[::-1]):
        centreline[from_end][: _overshoot(rough[from_end])] = np.nan
    centreline = _smoothed(centreline, spread)
    profile.celsius[:] = np.interp((PLACES - 0.5) * length, along, centreline)
    return profile


def _overshoot(centreline: np.ndarray) -> int:
    """How many of the first values lie on a fitting that has no box: bare metal reads colder."""
    zone = max(round(_END_ZONE * len(centreline)), 1)
    body = np.fmin(*(known_median(values, least=0) for values in (centreline[zone : 2 * zone], centreline)))
    cold = np.flatnonzero(centreline[:zone] < body - _FITTING)
    return int(cold[-1]) + 2 if len(cold) else 0


def _smoothed(values: np.ndarray, spread: float) -> np.ndarray:
    known = np.isfinite(values)
    total, weight = gaussian_filter1d([np.where(known, values, 0), known], spread, mode="constant")
    return total / np.where(known, weight, np.nan)
