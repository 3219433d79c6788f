"""Whether a frame is of a powered board, so that finding no fault in it means something.

A board's copper evens out its temperature, and its parts stand out from that even ground: warmer where they
dissipate, and cooler where bare metal reflects the room. A board that is off shows neither.
"""

from typing import NamedTuple

import cv2
import numpy as np

from thermojax.imaging.pictures.pixels import from_nearest
from thermojax.pcb.descriptors import UNIFORM

# A little beyond the sound boards that the models were trained on.
_COLDEST, _ROOM, _HOTTEST = 10.0, 22.0, 85.0  # °C
_WARMEST_BOARD = 50.0  # K above the bench
_CELLS = 148**2  # of the grid on which parts are counted
_RADII = (3, 4, 6, 9, 14, 20)  # cells, of the rings around a part
_LEAST_CONTRAST = 0.15  # K
_FEWEST_PARTS = 3
_LEAST_PROMINENCE = 12.0  # summed over the parts, less the first two, which most scenes have by chance
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SMALLEST_BOARD = 0.02  # of the frame
_LEAST_STEP, _MOST_STEP = 2.0, 21.0  # K from the bench to a small board; a hotter plateau is graded


class SmallBoard(NamedTuple):
    """A warm board that fills under half of a frame: its window there, and its temperature in °C."""

    window: tuple[slice, slice]
    level: float


def unlike_a_board(
    temperature: np.ndarray, board: SmallBoard | None, kind: str, confidence: float
) -> str | None:
    """Why a frame in °C of this class is not seen to be of a powered board, or None if it is."""
    step = max(min(temperature.shape) // 128, 1)
    sample = temperature[::step, ::step]
    if not (known := sample[np.isfinite(sample)]).size:
        return "few of its pixels have a temperature"
    coolest, warmest = np.percentile(known, (2, 98))
    if coolest < _COLDEST:
        return f"part of it is at {coolest:z.0f} °C or less, as out of doors"
    if kind != UNIFORM:
        return None
    if warmest > _HOTTEST:
        return f"it reaches {warmest:.0f} °C over a wide area, which is too hot for a sound board"
    if warmest - coolest > _WARMEST_BOARD:
        return f"it spans {warmest - coolest:.0f} K with no hot spot; keep board in view around a part"
    prominences = np.sort(components(temperature[board.window] if board else temperature)[2])
    if (
        warmest < _ROOM and len(prominences) < 2 * _FEWEST_PARTS
    ):  # a cool frame is more often of something else
        return "nothing in it is warmer than a room, as if the board were off or out of view"
    if prominences[: 1 - _FEWEST_PARTS].sum() < _LEAST_PROMINENCE:
        return (
            "it shows no components that stand out from an even board, so it may be another object, one "
            "large part or a board that is off; fill the frame with the board, under load, or give a good "
            "one as --reference"
        )
    if confidence < 0.5:
        return "its warm areas are neither hot spots nor the even warmth of a sound board"
    return None


def small_board(temperature: np.ndarray) -> SmallBoard | None:
    """The small board that a frame in °C shows, if any.

    A package is a warm plateau too, but has the components around it, and only cool screws or pins on it.
    """
    step = max(min(temperature.shape) // 60, 1)
    sample = temperature[::step, ::step]
    if not (known := np.isfinite(sample)).any():
        return None
    excess = np.where(known, sample - (bench := float(np.median(sample[known]))), 0)
    if np.mean(warm := excess > _LEAST_STEP) < _SMALLEST_BOARD:
        return None
    if (height := float(np.median(excess[warm]))) > _MOST_STEP:
        return None
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((excess > height / 2).view(np.uint8))
    plateau = labels == (largest := 1 + boxes[1:, 4].argmax())
    if np.sum(plateau & (excess > 0.75 * height)) < 0.7 * np.sum(abs(excess) > height / 4):
        return None  # it has a halo, or the bench is not even
    left, top, width, depth = (step * boxes[largest, :4]).tolist()
    window = np.s_[top : top + depth, left : left + width]
    if len(components(temperature[window], cooler=False)[0]) <= _FEWEST_PARTS:  # the plateau may be one
        return None
    # A patch counts if it is well over the level that outlines it, which noise at the board's fringe is not.
    patches = cv2.connectedComponents((temperature > bench + _LEAST_STEP / 2).view(np.uint8))[1]
    cores = cv2.erode((temperature > bench + _LEAST_STEP).view(np.uint8), np.ones((2, 2))).view(bool)
    if len(np.unique(patches[cores])) > 1:
        return None  # a warm part lies off the plateau, and would be lost under the board's level
    rows, columns, _ = components(temperature)
    around = (rows < top) | (rows >= top + depth) | (columns < left) | (columns >= left + width)
    return SmallBoard(window, bench + height) if around.sum() < _FEWEST_PARTS else None


def components(temperature: np.ndarray, cooler: bool = True) -> tuple[np.ndarray, ...]:
    """The rows, columns and prominences of patches that are warmer, or `cooler`, than an even ring.

    A patch's contrast is weighed against the range along its own ring, and against the frame's usual range,
    which is that of noise and of texture such as a keyboard's or brickwork's. Its prominence is its contrast
    over the fine detail of the frame's busiest tenth: other scenes are full of lines and corners.
    """
    frame = from_nearest(temperature, np.isfinite(temperature)).astype(np.float32)
    scale = min((_CELLS / frame.size) ** 0.5, 1)
    size = [max(round(scale * side), 1) for side in frame.shape[::-1]]
    # A pixel beyond all of its neighbours is defective.
    frame = frame.clip(cv2.erode(frame, _NEIGHBOURS), cv2.dilate(frame, _NEIGHBOURS))
    cells = cv2.GaussianBlur(cv2.resize(frame, size, interpolation=cv2.INTER_AREA), (0, 0), 0.7)
    extremes = []
    for radius in _RADII:
        ring = cv2.circle(np.zeros((2 * radius + 1,) * 2, np.uint8), (radius, radius), radius, 1)
        extremes.append([f(cells, ring, borderType=cv2.BORDER_REPLICATE) for f in (cv2.erode, cv2.dilate)])
    low, high = np.swapaxes(extremes, 0, 1)
    least = max(_LEAST_CONTRAST, 1.5 * float(np.median(high[1] - low[1])))
    low, high = np.minimum(low[:-1], low[1:]), np.maximum(high[:-1], high[1:])
    contrast = np.maximum(cells - high, cooler * (low - cells))
    contrast = (contrast * (contrast > np.maximum(0.75 * (high - low), least))).max(0)
    found = cv2.dilate((contrast > 0).view(np.uint8), np.ones((3, 3)))
    count, labels, _, centres = cv2.connectedComponentsWithStats(found)
    columns, rows = ((centres[1:] + 0.5) / size * frame.shape[::-1]).astype(int).T
    closed, opened = (
        cv2.morphologyEx(cells, op, np.ones((9, 9))) for op in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN)
    )
    detail = max(np.percentile(closed - opened, 90), _LEAST_CONTRAST / 10)
    return rows, columns, np.array([contrast[labels == n].max() / detail for n in range(1, count)])
