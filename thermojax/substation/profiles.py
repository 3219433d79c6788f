"""Axial temperature profiles of bushings and arc-extinguishing chambers, with occlusions masked out."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.ndimage import binary_dilation, binary_opening, gaussian_filter1d, median_filter

from thermojax.errors import InputError
from thermojax.imaging.boxes.geometry import corners
from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.data import DIAGNOSED, PARTS, confidences
from thermojax.substation.sheds import refine_boxes
from thermojax.substation.strips import finite_median, inside, points_of, sample

SAMPLES = 256
POSITIONS = (np.arange(SAMPLES) + 0.5) / SAMPLES  # as fractions of a part's length
MOST_PARTS = 500
# The lines sampled along a part, in widths from its axis. Further out, sheds mix with the background.
_LANES = np.linspace(-0.2, 0.2, 7)
_BLUR = 1.5  # pixels by which a neighbour's temperature spreads past its box
_END, _DETECTED_END = 0.03, 0.06  # of the length, dropped at each end for boxes that are a little too long
_END_ZONE, _FITTING = 0.12, 0.4  # a fraction of the length, and the drop in K there that marks a fitting
_EDGE = 1.0  # pixels; a box this near the frame's edge may have been clipped to it
_SHEDS = 0.12  # of the width: the smoothing that removes the ripple of the sheds
_SCRAP = 0.6  # widths
_STUB = 1.6  # the least aspect ratio of a cut part; twice this if the cut reaches the middle of a side
_LEAST_LENGTH, _LEAST_WIDTH = 12, 2.5  # pixels
_LEAST_SEEN, _WHOLE = 0.3, 0.6  # the visible fraction of a usable part, and of a complete one

# The search for conductors.
_WINDOW = 15  # samples; a line is under half as thick as this median filter
_SLOPES = np.tan(np.radians(np.arange(-68, 69, 4)))
_FLANK = np.arange(2.5, 9.0, 1.5)  # samples beyond the box's side
_CONTRAST = 0.3  # K
_HALF_THICKNESS = 2  # samples


@dataclass(frozen=True, eq=False)
class AxialProfile:
    """The temperature along one part's axis, from its upper end.

    Attributes:
        name: The part's class.
        box: (cx, cy, length, width, angle) in pixels and radians, pointing away from the upper end.
        celsius: The temperature at `POSITIONS`, °C. NaN where the part is occluded or outside the frame.
        cut: Whether the frame cuts the upper end, and the lower.
        lateral_gradient: The temperature gradient across the axis, K/pixel.
        uncertain: Whether the detector's confidence was too low to use the box.
    """

    name: str
    box: np.ndarray
    celsius: np.ndarray
    cut: tuple[bool, bool] = (False, False)
    lateral_gradient: float = 0.0
    uncertain: bool = False

    @property
    def seen(self) -> float:
        """The visible fraction of the length."""
        return float(np.isfinite(self.celsius).mean())

    @property
    def small(self) -> bool:
        return bool(self.box[2] < _LEAST_LENGTH or self.box[3] < _LEAST_WIDTH)

    @property
    def usable(self) -> bool:
        return self.seen >= _LEAST_SEEN and self.seen * self.box[2] >= 0.6 * _LEAST_LENGTH

    @property
    def incomplete_cause(self) -> str | None:
        """Why the part is incomplete, if it is."""
        if self.uncertain:
            return "found with too little certainty"
        if any(self.cut):
            return "cut by the frame"
        if self.small:
            return "too small"
        return None if self.usable and self.seen >= _WHOLE else "hidden or not measured"


def canonical_boxes(labels: Labels, shape: tuple[int, ...]) -> tuple[np.ndarray, list[str]]:
    """Checked boxes with the long side first, and their classes, in an order that depends only on them."""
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
    # Rounded, so that round-off in the corners cannot change the result. A square is taken as upright.
    boxes[:, :4] = boxes[:, :4].round(4)
    square = boxes[:, 2] == boxes[:, 3]
    boxes[square, 4] = (boxes[square, 4] - np.pi / 4) % (np.pi / 2) + np.pi / 4
    boxes[:, 4] = ((boxes[:, 4] + 1e-5) % np.pi - 1e-5).round(7)
    order = sorted(range(len(boxes)), key=lambda index: (*boxes[index], labels.names[index]))
    return boxes[order], [labels.names[index] for index in order]


def extract_profiles(temperature: np.ndarray, labels: Labels) -> list[AxialProfile]:
    """The profile of each bushing and chamber in a frame of °C, from left to right."""
    canonical_boxes(labels, temperature.shape)  # so that an error numbers the boxes as they were given
    end = _DETECTED_END if (confidences(labels) < 1).any() else _END
    boxes, uncertain, wanted = refine_boxes(temperature, labels)

    def chosen(which: np.ndarray) -> tuple[np.ndarray, list[str]]:
        some = Labels(boxes[which & wanted], tuple(compress(labels.names, which & wanted)))
        return canonical_boxes(some, temperature.shape)

    profiles = _confident_profiles(temperature, *chosen(~uncertain), end)
    for box, name in zip(*chosen(uncertain), strict=True):
        if not any(inside(other.box, box[None, :2]).any() for other in profiles):
            profiles.append(AxialProfile(name, box, np.full(SAMPLES, np.nan), uncertain=True))
    return sorted(profiles, key=lambda profile: tuple(profile.box))


def _confident_profiles(
    temperature: np.ndarray, boxes: np.ndarray, names: list[str], end: float
) -> list[AxialProfile]:
    diagnosed = [index for index, name in enumerate(names) if name in DIAGNOSED]
    kept = np.ones(len(boxes), bool)
    for index in sorted(diagnosed, key=lambda index: boxes[index, 2]):
        kept[index] = not any(
            _is_duplicate(boxes[index], boxes[n]) for n in diagnosed if n != index and kept[n]
        )
    return [
        _profile(temperature, names[index], boxes[index], boxes[kept & (np.arange(len(boxes)) != index)], end)
        for index in diagnosed
        if kept[index]
    ]


def _is_duplicate(box: np.ndarray, other: np.ndarray) -> bool:
    """Whether two boxes are of one part, and would otherwise mask each other."""
    ends = points_of(box, np.array([-0.35, 0.35]) * box[2], np.zeros(1))
    return bool(box[2] * box[3] > 0.6 * other[2] * other[3] and inside(other, ends).all())


def _profile(
    temperature: np.ndarray, name: str, box: np.ndarray, others: np.ndarray, end: float
) -> AxialProfile:
    length, width = box[2:4]
    outline = points_of(box, np.array([-0.5, 0, 0.5]) * length, np.array([-0.5, 0.5]) * width)
    beyond = ((outline < _EDGE) | (outline > np.array(temperature.shape[::-1]) - _EDGE)).any(axis=-1)
    first, _, last = beyond.any(axis=1)
    profile = AxialProfile(name, box, np.full(SAMPLES, np.nan), (bool(first), bool(last)))
    # A box cut along a whole side is off the part's axis, and a stub's longer side may be its width.
    stub = length < _STUB * width * (2 if beyond[1].any() else beyond.any())
    if profile.small or stub or beyond.all(axis=0).any():
        return profile
    count = min(round(length), 2 * SAMPLES)
    along, lanes = ((np.arange(count) + 0.5) / count - 0.5) * length, _LANES * width
    points = points_of(box, along, lanes)
    strip = sample(temperature, points)
    strip[np.abs(along) > length / 2 - max(_BLUR, end * length)] = np.nan
    strip[conductor_mask(temperature, box, along, lanes)] = np.nan
    for other in others:
        strip[inside(other, points, _BLUR)] = np.nan
    # Remove each lane's offset, or masking some lanes would make a step on a part that is sunlit on one side.
    level = finite_median(strip, least=1)
    if np.isfinite(level).any():
        offsets = finite_median((strip - level[:, None]).T, least=0)
        profile = replace(profile, lateral_gradient=float(abs(offsets @ lanes) / (lanes @ lanes)))
        strip -= offsets
    spread = min(_SHEDS * width, _END * length) * count / length
    centreline = finite_median(strip, least=0.7)
    # A scrap between two masks is more often the edge of what they hide than the part.
    scrap = max(round(min(_SCRAP * width, _END_ZONE * length) * count / length), 1)
    centreline[~binary_opening(np.isfinite(centreline), np.ones(scrap, bool))] = np.nan
    rough = _smoothed(centreline, spread)
    for from_end in (np.s_[:], np.s_[::-1]):
        centreline[from_end][: _overshoot(rough[from_end])] = np.nan
    centreline = _smoothed(centreline, spread)
    profile.celsius[:] = np.interp((POSITIONS - 0.5) * length, along, centreline)
    return profile


def _overshoot(centreline: np.ndarray) -> int:
    """How many of the first values lie on a fitting that no box covers: bare metal reads colder."""
    zone = max(round(_END_ZONE * len(centreline)), 1)
    end = np.clip(np.isfinite(centreline).argmax() + zone // 2, zone, len(centreline) - zone)
    body = np.fmin(*(finite_median(values, least=0) for values in (centreline[end:][:zone], centreline)))
    cold = np.flatnonzero(centreline[:end] < body - _FITTING)
    return int(cold[-1]) + 2 if len(cold) else 0


def _smoothed(values: np.ndarray, spread: float) -> np.ndarray:
    known = np.isfinite(values)
    total, weight = gaussian_filter1d([np.where(known, values, 0), known], spread, mode="constant")
    return total / np.where(known, weight, np.nan)


def conductor_mask(
    temperature: np.ndarray, box: np.ndarray, along: np.ndarray, lanes: np.ndarray
) -> np.ndarray:
    """Where `[along, lane]` a thin unlabelled line, such as a conductor, crosses in front of the part.

    A warm band ends at the part's sides. A conductor is a straight line that goes on beyond both.
    """
    step, count = along[1] - along[0], len(along)
    flank = box[3] / 2 + step * _FLANK
    across = np.concatenate([-flank, flank, lanes])
    shifts = np.rint(_SLOPES[:, None] * across / step).astype(int)
    reach = np.abs(shifts).max()
    longer = along[0] + step * np.arange(-reach, count + reach)
    strip = sample(temperature, points_of(box, longer, across))
    ridges = strip - median_filter(np.nan_to_num(strip), (_WINDOW, 1), mode="nearest")
    lines = ridges[reach + np.arange(count)[:, None, None] + shifts, np.arange(len(across))]
    left, right, over = np.split(lines, [len(flank), 2 * len(flank)], axis=-1)
    # Where the frame hides one flank, the other is used alone.
    beyond = np.nan_to_num(np.fmin(*(np.sort(np.abs(side))[..., 1] for side in (left, right))))
    flank_ridges, lane_ridges = np.split(np.nan_to_num(ridges), [2 * len(flank)], axis=1)
    noise, ripple = np.median(np.abs(flank_ridges)), np.quantile(np.abs(lane_ridges[reach:][:count]), 0.7)
    # Steelwork behind a part also shows on both sides, but leaves on the part only the ripple of its sheds.
    beyond[~(np.abs(finite_median(over)) > max(_CONTRAST, 1.4 * ripple))] = 0
    places = np.flatnonzero(beyond.max(axis=1) > max(_CONTRAST, 4 * noise))
    # A conductor may not show against the background. A line colder than the part is masked anyway.
    covered = lane_ridges < -max(_CONTRAST, 2 * ripple)
    best = shifts[beyond[places].argmax(axis=1), 2 * len(flank) :]
    covered[reach + places[:, None] + best, np.arange(len(lanes))] = True
    return binary_dilation(covered, np.ones((2 * _HALF_THICKNESS + 1, 1), bool))[reach : reach + count]
