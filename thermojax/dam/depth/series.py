"""From timed frames to one aligned stack of cells."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from thermojax.cases.case import Case
from thermojax.conduction.slab import Slab
from thermojax.constants import DAY, HOUR
from thermojax.dam.data import Moment, clock_seconds, in_run
from thermojax.dam.depth.alignment import Aligner
from thermojax.errors import InputError
from thermojax.imaging.pictures.pixels import from_nearest
from thermojax.imaging.thermogram import Thermogram

LEAST_TIMES = 5
LEAST_SPAN, LONGEST_SPAN = 7200.0, 14 * DAY
MAX_VALUES = 300_000_000

# Cover smooths a void's contrast over centimetres and over many minutes, so finer detail is only noise.
_CELL = 0.02  # m
_SLOT = 600.0  # s


class FrameSeries(NamedTuple):
    """`stack[t, row, column]` in °C at `times` in the slab's run, on cells of `block` pixels a side.

    Cells that are not `known` lacked a reading in some frame, and copy the nearest that is. `moved` is the
    furthest that a frame was moved to align it, in m, and `unplaced` names those that could not be aligned.
    """

    slab: Slab
    times: np.ndarray
    stack: np.ndarray
    known: np.ndarray
    block: int
    shape: tuple[int, int]
    frames: int
    moved: float
    unplaced: list[str]


def bin_series(
    case: Case, frames: Iterable[tuple[Thermogram, Moment]], pixel_size: float, align: bool
) -> FrameSeries:
    """Average the frames over cells of about 2 cm and slots of ten minutes, in the view of the earliest."""
    sums: dict[int, np.ndarray] = {}
    members: dict[int, list[int]] = defaultdict(list)
    moments, names = list[Moment](), list[str]()
    within: dict[int, Aligner] = {}
    for frame, moment in frames:
        if not moments:
            shape, first = frame.shape, frame.name
            block = max(min(int(_CELL / pixel_size + 1e-6), min(shape) // 32), 1)
        if frame.shape != shape:
            raise InputError(
                f"{frame.name}: has {frame.shape} pixels but {first} has {shape}; use frames of one size"
            )
        slot, cells = int(clock_seconds(moment) // _SLOT), _binned(frame, block)
        names.append(f"frame {len(names) + 1}" + f" ({frame.source})" * bool(frame.source))
        moments.append(moment)
        if align and slot in sums:
            if slot not in within:
                within = {slot: Aligner(cells.shape)}
                within[slot](sums[slot] / len(members[slot]))
            if (placed := within[slot](cells)) is None:
                continue
            cells = placed
        sums[slot] = sums[slot] + cells if slot in sums else cells
        if len(sums) * cells.size > MAX_VALUES:
            raise InputError(f"the series has over {MAX_VALUES:,} cells in all; crop it or use fewer frames")
        members[slot].append(len(moments) - 1)

    span = (max(sums) - min(sums)) * _SLOT
    if span > LONGEST_SPAN:
        raise InputError(f"the frames span {span / DAY:.0f} days; the limit is {LONGEST_SPAN / DAY:.0f}")
    slab, seconds = in_run(case, moments)
    if len(sums) < LEAST_TIMES or np.ptp(seconds) < LEAST_SPAN:
        raise InputError(
            f"the series is too short to tell depth: {len(moments)} frames over {np.ptp(seconds) / HOUR:.2g} "
            f"h. It needs {LEAST_TIMES} times ten minutes apart, over at least {LEAST_SPAN / HOUR:g} h"
        )
    order = sorted(sums, key=lambda slot: seconds[members[slot]].mean())
    stack = np.empty((len(order), *cells.shape), np.float32)
    aligner, kept = Aligner(cells.shape), list[int]()
    for slot in order:
        mean = sums.pop(slot) / len(members[slot])
        if (placed := aligner(mean) if align else mean) is not None:
            stack[len(kept)] = placed
            kept.append(slot)
    stack, times = stack[: len(kept)], np.array([seconds[members[slot]].mean() for slot in kept])
    used = {index for slot in kept for index in members[slot]}
    unplaced = [name for index, name in enumerate(names) if index not in used]
    if unplaced and (len(kept) < max(LEAST_TIMES, len(order) / 2) or np.ptp(times) < LEAST_SPAN):
        raise InputError(
            f"{unplaced[0]}: cannot be aligned with {names[min(members[kept[0]])]}, and too few frames can "
            f"({len(used)} of {len(names)}). They must show most of the same wall, turned by under 30° and "
            "within 30% of the scale. Give --aligned if the camera did not move"
        )
    known = np.isfinite(stack.sum(0))
    if known.sum() < max(64, 0.05 * known.size):
        raise InputError(
            f"only {known.sum()} cells have a reading in every frame; leave out the blank frames"
        )
    if not known.all():
        stack = from_nearest(stack, known)
    moved = aligner.moved * block * pixel_size
    return FrameSeries(slab, times, stack, known, block, shape, len(used), moved, unplaced)


def _binned(frame: Thermogram, block: int) -> np.ndarray:
    """The mean of the valid pixels of each cell."""
    rows, columns = (block * np.arange(math.ceil(count / block)) for count in frame.shape)
    total, count = (
        np.add.reduceat(np.add.reduceat(values, rows, 0, np.float32), columns, 1)
        for values in (np.where(frame.valid, frame.temperature, 0), frame.valid)
    )
    return total / np.where(count > 0, count, np.nan)
