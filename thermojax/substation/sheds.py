"""Refining a detected box on the thermogram, by the periodic ripple that an insulator's sheds leave along it.

The ripple is demodulated at its pitch. It stops at the insulator's sides and at its fittings, and a pipe or a
gap between phases has none, so it both places a box and confirms it. So does its mirror symmetry.
"""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing, label, median_filter

from thermojax.imaging.boxes.geometry import canonical
from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.data import DIAGNOSED, confidences
from thermojax.substation.strips import finite_median, inside, points_of, sample

# Confidence scores. Under the first, a box is used only if the thermogram confirms it. Under the second, it
# must be confirmed if others of its class in the frame have sheds. A few misplaced boxes widen every limit.
LEAST_CONFIDENCE, _BEYOND_DOUBT = 0.95, 0.99
CANDIDATE_CONFIDENCE = 0.2  # from which sheds are worth a search
LEAST_REPORTED = 0.5  # a fainter box without sheds is dropped
_SECTIONS = 1.6  # the least length of two sections and their joint, in lengths of one
_JOINT = 0.4  # K by which a fitting is colder than the sections on both sides
_APART = 0.4  # widths from one insulator's side to the next one's axis, at least
_MIDDLE = np.array([1, 1, 0.8, 1, 1])  # the part of an insulator's box in which it has no fitting

_LANES = np.linspace(-1, 1, 25)  # in widths from the axis
_CORE = np.abs(_LANES) < 0.3
_FINEST, _COARSEST = 2.2, 0.5  # the pitch is from so many pixels to so many widths
_LEAST_SHEDS = 6
_RESOLVED = 20  # pixels across an insulator whose sheds are sure to show
_LEAST_PEAK = 8.0  # the pitch's power over that of the frequencies around it
_PRESENT = 0.45  # of the ripple's amplitude in the core
_REACH = 0.3  # of the length, by which an end may move out
_MOST_SAMPLES = 2048

# The search for an axis of symmetry, in steps of `_STEP` widths: how far the centre moves, how far one end
# moves against the other, and how far from the axis the lanes are compared.
_STEP, _SHIFTS, _TILTS, _PAIRS = 0.05, np.arange(-12, 13), np.arange(-8, 9), np.arange(2, 11)
# Correlations between the sides of an axis. The first moves a box onto it; the others let a box stay.
_SYMMETRIC, _SYMMETRIC_PEER, _PLAUSIBLE, _PLAUSIBLE_ON_SHEDS = 0.45, 0.4, 0.25, 0.15
# For less gain in correlation, the detector's axis is about as good, and one between the two is better.
_GAIN, _BLEND = 0.1, 0.6


def refine_boxes(temperature: np.ndarray, labels: Labels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes, which of them are too uncertain to use, and which are kept at all.

    Boxes without a score, or with a score of 1, are trusted as they are.
    """
    scores, boxes = confidences(labels), np.array(labels.boxes, float).reshape(-1, 5)
    names, diagnosed = np.array(labels.names, str), np.isin(labels.names, DIAGNOSED)
    accepted, kept = diagnosed & (scores >= 1), scores >= LEAST_REPORTED

    @cache
    def fitted(index: int) -> np.ndarray | None:
        return fit_to_sheds(temperature, canonical(boxes[index]))

    def taken(box: np.ndarray) -> bool:
        pairs = ((a, b) for other in boxes[accepted] for a, b in ((box, other), (other, box)))
        return any(inside(a, b[:2], _APART * a[2:4].min()) for a, b in pairs)

    def placed(index: int) -> np.ndarray | None:
        box, score = canonical(boxes[index]), scores[index]
        peers, sure = np.flatnonzero(accepted & (names == names[index])), score >= LEAST_CONFIDENCE
        shorter = boxes[diagnosed & (scores >= LEAST_REPORTED) & (_SECTIONS * boxes[:, 2:4].max(1) < box[2])]
        if _as_wide(box, shorter, 0.4) and _spans_a_joint(temperature, box):
            return None
        centred, best, own = fit_to_symmetry(temperature, box)
        # An axis further off is more likely that of steelwork beside the part.
        near = inside(box * [1, 1, 1, 0.7, 1], centred[:2])
        if near and best > _SYMMETRIC:
            box, own = (centred if best > own + _GAIN else box + _BLEND * (centred - box)), best
        if sure and box[3] > _RESOLVED and own < _SYMMETRIC_PEER:  # a pole or a cable, unless it has sheds
            sure = _ripple(temperature, box, _along(box)) is not None
        peered = score >= LEAST_REPORTED and _as_wide(box, boxes[peers], 0.25)
        if score >= _BEYOND_DOUBT or (sure and own > _PLAUSIBLE) or (peered and own > _SYMMETRIC_PEER):
            return box
        if (better := fitted(index)) is not None and (not len(peers) or _as_wide(better, boxes[peers], 0.4)):
            centred, best, own = fit_to_symmetry(temperature, better)
            if best > _SYMMETRIC or own > _PLAUSIBLE_ON_SHEDS:
                return centred if best > _SYMMETRIC else better
        return box if sure and all(fitted(n) is None for n in peers) else None

    for index in sorted(
        np.flatnonzero(diagnosed & ~accepted).tolist(), key=lambda n: (-scores[n], *boxes[n])
    ):
        if taken(boxes[index]) and scores[index] < _BEYOND_DOUBT:
            kept[index] = False
        elif (box := placed(index)) is not None and (scores[index] >= _BEYOND_DOUBT or not taken(box)):
            boxes[index], accepted[index], kept[index] = box, True, True
    # A warm band can look like a flange, whose box would then mask it.
    for index in np.flatnonzero(~diagnosed & (names != "grading_ring")).tolist():
        surer = boxes[accepted & (scores > scores[index]) & (scores < 1)]
        kept[index] &= not any(inside(canonical(box) * _MIDDLE, boxes[index, :2]) for box in surer)
    return boxes, diagnosed & ~accepted, kept


def _spans_a_joint(temperature: np.ndarray, box: np.ndarray) -> bool:
    """Whether a box runs over the bare metal between two sections, which reads colder than both."""
    along = np.linspace(-0.5, 0.5, count := min(round(box[2]), _MOST_SAMPLES)) * box[2]
    line = finite_median(sample(temperature, points_of(box, along, _LANES[_CORE] * box[3])))
    if box[2] < 5 * box[3] or not np.isfinite(line).all():
        return False
    # The filter removes the ripple of sheds, and conductors in front.
    line = median_filter(line, max(round(count * box[3] / box[2]), 9))
    first, middle, last = np.array_split(line, 3)
    return bool(middle.min() < min(np.median(first), np.median(last)) - _JOINT)


def _as_wide(box: np.ndarray, others: np.ndarray, tolerance: float) -> bool:
    """Whether the logarithm of a box's width is that near to another's, as among sections and phases."""
    return bool((np.abs(np.log(box[3] / others[:, 2:4].min(1))) < tolerance).any())


def fit_to_symmetry(temperature: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The box on the axis about which the fine detail near it is most nearly a mirror image.

    An insulator is a solid of revolution, and what stands behind it is seldom alike on both sides.

    Returns:
        That box, and the correlation between the two sides of its axis, and of the given box's.
    """
    along = np.linspace(-0.45, 0.45, min(round(0.9 * box[2]) + 2, _MOST_SAMPLES)) * box[2]
    reach = _SHIFTS[-1] + _PAIRS[-1]
    strip = sample(temperature, points_of(box, along, _STEP * box[3] * np.arange(-reach, reach + 1)))
    detail = _high_pass(strip, max(box[3] / 12, 1))
    detail = np.clip(detail / (1.5 * np.median(np.abs(detail), axis=0) + 1e-9), -1, 1)
    axes = reach + _SHIFTS[:, None]
    products = (detail[:, axes - _PAIRS] * detail[:, axes + _PAIRS]).mean(-1) / (np.mean(detail**2) + 1e-9)
    lanes = np.arange(len(_SHIFTS))[:, None] + np.rint(_TILTS[:, None, None] * along / box[2]).astype(int)
    correlation = products[np.arange(len(along)), np.clip(lanes, 0, len(_SHIFTS) - 1)].mean(-1)
    # Of tilts that fit alike, the least is chosen.
    correlation = gaussian_filter1d(correlation, 1, axis=0) - 0.02 * (_TILTS[:, None] / _TILTS[-1]) ** 2
    tilt, shift = np.unravel_index(correlation.argmax(), correlation.shape)
    centre = points_of(box, np.zeros(1), _STEP * box[3] * _SHIFTS[[shift]])[0, 0]
    centred = np.array([*centre, *box[2:4], box[4] + _STEP * _TILTS[tilt] * box[3] / box[2]])
    own = correlation[np.abs(_TILTS) <= 2][:, np.abs(_SHIFTS) <= 1].max()
    return centred, float(correlation.max()), float(own)


def fit_to_sheds(temperature: np.ndarray, box: np.ndarray) -> np.ndarray | None:
    """The box of the sheds that `box` lies on, with its long side first, or None if none are resolved."""
    for step in (_centred, _centred, _trimmed):
        if not (ripple := _ripple(temperature, box, along := _along(box))):
            return None
        if (better := step(box, along, *ripple)) is None:
            return None
        box = better
    return box


def _along(box: np.ndarray) -> np.ndarray:
    return np.arange(-(reach := round((0.5 + _REACH) * box[2])), reach + 1.0)


def _ripple(temperature: np.ndarray, box: np.ndarray, along: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The complex amplitude `[along, lane]` in K, and the pitch in pixels."""
    if _COARSEST * box[3] < 1.2 * _FINEST or box[2] < _LEAST_SHEDS * _FINEST or len(along) > _MOST_SAMPLES:
        return None
    strip, within = sample(temperature, points_of(box, along, _LANES * box[3])), np.abs(along) < 0.45 * box[2]
    core = _high_pass(strip[:, _CORE], box[3] / 8)[within]
    # Clipped, or a single conductor in front would outweigh all the sheds.
    limit = 2 * np.median(np.abs(core), axis=0) + 1e-9
    power = (np.abs(np.fft.rfft(np.clip(core / limit, -1, 1), size := 8 * len(core), axis=0)) ** 2).mean(1)
    frequencies = np.fft.rfftfreq(size)
    allowed = (frequencies < 1 / _FINEST) & (frequencies > max(1 / _COARSEST / box[3], _LEAST_SHEDS / box[2]))
    if not allowed.any():
        return None
    frequency = frequencies[peak := np.where(allowed, power, -1).argmax()]
    if not power[peak] > _LEAST_PEAK * np.median(power[np.abs(frequencies - frequency) < frequency / 2]):
        return None
    waves = _high_pass(strip, 0.5 / frequency) * np.exp(-2j * np.pi * frequency * along)[:, None]
    return gaussian_filter1d(waves, 0.5 / frequency, axis=0), 1 / frequency


def _high_pass(strip: np.ndarray, spread: float) -> np.ndarray:
    known = np.isfinite(strip)
    total, weight = gaussian_filter1d([np.where(known, strip, 0), known], spread, axis=1)
    return np.where(known, strip - total / np.maximum(weight, 1e-9), 0)


def _centred(box: np.ndarray, along: np.ndarray, ripple: np.ndarray, _: float) -> np.ndarray | None:
    """With its axis through the middle of the ripple in each half."""
    within = np.abs(along) < 0.45 * box[2]
    usual = np.median(np.abs(ripple[within][:, _CORE])) + 1e-9
    limited, sides = ripple / np.maximum(np.abs(ripple), usual), []
    for half in (within & (along < 0), within & (along >= 0)):
        # Closed, since the sheds' outline against the background may cancel their ripple in a lane.
        strength = grey_closing(np.abs(limited[half].mean(0)), 3)
        runs = label(strength > _PRESENT)[0]
        if not runs[_CORE].any():
            return None
        lanes = np.flatnonzero(runs == np.bincount(runs[_CORE & (runs > 0)]).argmax())
        sides.append(
            [
                np.interp(_PRESENT, strength[pair], _LANES[pair])
                for pair in ([max(lanes[0] - 1, 0), lanes[0]], [min(lanes[-1] + 1, len(runs) - 1), lanes[-1]])
            ]
        )
    middles, width = box[3] * np.mean(sides, 1), box[3] * np.diff(sides).mean()
    centre = points_of(box, np.zeros(1), middles.mean(keepdims=True))[0, 0]
    return np.array([*centre, box[2], width, box[4] + np.arctan2(middles[1] - middles[0], 0.45 * box[2])])


def _trimmed(box: np.ndarray, along: np.ndarray, ripple: np.ndarray, pitch: float) -> np.ndarray | None:
    """With its ends where the ripple stops: the stretch that agrees best with its amplitude and phase."""
    core, within = ripple[:, np.abs(_LANES) < 0.2].mean(1), np.abs(along) < 0.35 * box[2]
    usual = complex(np.median(core[within].real), np.median(core[within].imag))
    agreement = np.maximum(1 - np.abs(core - usual) / (0.7 * abs(usual) + 1e-9), -1)
    total = np.append(0, agreement.cumsum())
    last = (total - np.minimum.accumulate(total)).argmax()
    first = total[: last + 1].argmin()
    if last - first < _LEAST_SHEDS * pitch:
        return None
    centre = points_of(box, np.array([(along[first] + along[last - 1]) / 2]), np.zeros(1))[0, 0]
    return np.array([*centre, last - first + pitch / 2, *box[3:]])
