"""Thin things that cross in front of a part and have no label, such as conductors."""

import numpy as np
from scipy.ndimage import binary_dilation, median_filter

from thermojax.substation.diagnosis.strips import known_median, points_of, sample

_WINDOW = 15  # samples; what is less than half as thick is thin
_SLOPES = np.tan(np.radians(np.arange(-68, 69, 4)))
_FLANK = np.arange(2.5, 9.0, 1.5)  # samples beyond the box's side
_CONTRAST = 0.3  # K
_HALF_THICKNESS = 2  # samples


def crossings(temperature: np.ndarray, box: np.ndarray, along: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """Where `[along, lane]` a thin line covers the part.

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
    # Where the frame hides one flank, the other decides.
    beyond = np.nan_to_num(np.fmin(*(np.sort(np.abs(side))[..., 1] for side in (left, right))))
    flank_ridges, lane_ridges = np.split(np.nan_to_num(ridges), [2 * len(flank)], axis=1)
    noise, ripple = np.median(np.abs(flank_ridges)), np.quantile(np.abs(lane_ridges[reach:][:count]), 0.7)
    # Steelwork behind a part also shows on both sides, but leaves on the part only the ripple of its sheds.
    beyond[~(np.abs(known_median(over)) > max(_CONTRAST, 1.4 * ripple))] = 0
    places = np.flatnonzero(beyond.max(axis=1) > max(_CONTRAST, 4 * noise))
    # A conductor may not show against the background. If it is colder than the part, it is still no heating.
    covered = lane_ridges < -max(_CONTRAST, 2 * ripple)
    best = shifts[beyond[places].argmax(axis=1), 2 * len(flank) :]
    covered[reach + places[:, None] + best, np.arange(len(lanes))] = True
    return binary_dilation(covered, np.ones((2 * _HALF_THICKNESS + 1, 1), bool))[reach : reach + count]
