"""Whether a frame can be of a powered board, so that finding no fault in it means something."""

import numpy as np

from thermojax.pcb.descriptors import UNIFORM

# A little beyond the sound boards that the models were trained on.
_BOARD = (10.0, 85.0)  # °C
_COLDEST = 0.0  # °C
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
    if coolest < _COLDEST or middle < _BOARD[0]:
        return (
            f"much of it is at {coolest if coolest < _COLDEST else middle:z.0f} °C or less, as out of doors"
        )
    if kind != UNIFORM:
        return None
    if warmest > _BOARD[1]:
        return f"it reaches {warmest:.0f} °C over a wide area, which is too hot for a sound board"
    if warmest - coolest > _WARMEST_BOARD:
        return f"it spans {warmest - coolest:.0f} K with no hot spot; keep board in view around a part"
    if _blank(np.where(np.isfinite(sample), sample, middle)):
        return "it is blank, as if the board were off or out of view"
    if confidence < 0.5:
        return "its warm areas are neither hot spots nor the even warmth of a sound board"
    return None


def _blank(sample: np.ndarray) -> bool:
    """Whether the means of small blocks differ by no more than noise."""
    side = min(4, *sample.shape)
    rows, columns = (count // side for count in sample.shape)
    blocks = sample[: rows * side, : columns * side].reshape(rows, side, columns, side).astype(float)
    noise = np.median(blocks.std((1, 3)))
    return bool(np.ptp(blocks.mean((1, 3))) < max(_LEAST_CONTRAST, _NOISES * noise))
