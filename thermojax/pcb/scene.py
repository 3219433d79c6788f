"""Whether a frame can be of a powered board, so that finding no fault in it means something."""

import numpy as np
from scipy import ndimage

from thermojax.pcb.descriptors import UNIFORM

# A little beyond the sound boards that the models were trained on.
_COLDEST, _ROOM, _HOTTEST = 10.0, 22.0, 85.0  # °C
_LEAST_STEP = 10.0  # K above the bench, from which a board's metal and packages show on it
_WARMEST_BOARD = 50.0  # K above the bench
_LEAST_CONTRAST = 0.25  # K, and at least
_NOISES = 3  # times the noise of a pixel
_CELLS = 32  # along the shorter side


def unlike_a_board(temperature: np.ndarray, kind: str, confidence: float) -> str | None:
    """Why a frame in °C of this class is unlike any board, or None if it is like one."""
    step = max(min(temperature.shape) // (4 * _CELLS), 1)
    sample = temperature[::step, ::step]
    if not (known := sample[np.isfinite(sample)]).size:
        return "few of its pixels have a temperature"
    coolest, middle, warmest = np.percentile(known, (2, 50, 98))
    if coolest < _COLDEST:
        return f"part of it is at {coolest:z.0f} °C or less, as out of doors"
    if kind != UNIFORM:
        return None
    if warmest > _HOTTEST:
        return f"it reaches {warmest:.0f} °C over a wide area, which is too hot for a sound board"
    if warmest - coolest > _WARMEST_BOARD:
        return f"it spans {warmest - coolest:.0f} K with no hot spot; keep board in view around a part"
    if _blank(sample := np.where(np.isfinite(sample), sample, middle)):
        return "it is blank, as if the board were off or out of view"
    if warmest < _ROOM:
        return "nothing in it is warmer than a room, as if the board were off or out of view"
    if warmest - coolest > _LEAST_STEP and _bare(sample, sample > (warmest + coolest) / 2):
        return (
            f"an area {warmest - coolest:.0f} K warmer than the rest shows no components, so it may be one "
            "large hot part; keep board in view around it"
        )
    if confidence < 0.5:
        return "its warm areas are neither hot spots nor the even warmth of a sound board"
    return None


def _bare(sample: np.ndarray, warm: np.ndarray) -> bool:
    """Whether the `warm` area is smooth, apart from its rim."""
    inside = ndimage.binary_erosion(ndimage.binary_fill_holes(warm), iterations=8, border_value=1)
    detail = abs(ndimage.uniform_filter(sample, 3) - ndimage.uniform_filter(sample, 7))[inside]
    return bool(np.all(detail < max(_LEAST_CONTRAST, 10 * np.median(detail)))) if inside.any() else True


def _blank(sample: np.ndarray) -> bool:
    """Whether the means of small blocks differ by no more than noise."""
    side = min(4, *sample.shape)
    rows, columns = (count // side for count in sample.shape)
    blocks = sample[: rows * side, : columns * side].reshape(rows, side, columns, side).astype(float)
    noise = np.median(blocks.std((1, 3)))
    return bool(np.ptp(blocks.mean((1, 3))) < max(_LEAST_CONTRAST, _NOISES * noise))
