"""Aligned frames gathered into a coarse stack in order of time, one frame in memory at once."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thermojax.cases.case import Case
from thermojax.conduction.slab import Slab
from thermojax.constants import DAY, HOUR
from thermojax.dam.depth_map.times import Moment, Times, in_run, reading_of, unwrapped
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.resampling import from_nearest
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.workflows.batch import by_number, find_files, for_batch, listed
from thermojax.imaging.workflows.options import Reading
from thermojax.progress import Progress

LEAST_TIMES = 5
LEAST_SPAN, LONGEST_SPAN = 7200.0, 14 * DAY
MAX_VALUES = 300_000_000

# Cover smooths a void's mark over centimetres and over many minutes, so finer detail is only noise.
_CELL = 0.02  # m
_SLOT = 600.0  # s


class Series(NamedTuple):
    """`stack[t, row, column]` in °C at `times` in the slab's run, on cells of `block` pixels a side.

    Cells that are not `known` lacked a reading in some frame, and copy the nearest that is.
    """

    slab: Slab
    times: np.ndarray
    stack: np.ndarray
    known: np.ndarray
    block: int
    shape: tuple[int, int]
    frames: int


def timed_frames(
    case: Case, given: Any, times: Times | None, reading: Reading, skip: PathLike | None, progress: Progress
) -> Iterator[tuple[Thermogram, Moment]]:
    """Each frame of some files, thermograms or matrices, with its own stamp or the time listed for it."""
    items = [given] if isinstance(given, str | os.PathLike) else list(given)
    moments = None if times is None else unwrapped(case, times.moments)
    if all(isinstance(item, str | os.PathLike) for item in items):
        files = _in_order(find_files(items, skip), times)
        frames: Iterable[Thermogram] = _read(files, for_batch(reading, listed(items)), progress)
    elif times and times.files:
        raise InputError("times names files, but the frames are not files")
    else:
        frames = (item if isinstance(item, Thermogram) else Thermogram(np.asarray(item)) for item in items)
    count = 0
    for count, frame in enumerate(frames, 1):
        if moments is None:
            if frame.time is None:
                raise InputError(f"{frame.name}: has no time stamp; list the frames' times with --times")
            yield frame, frame.time
        elif count <= len(moments):
            yield frame, moments[count - 1]
    if moments is not None and count != len(moments):
        raise InputError(f"times lists {len(moments)} times, but there are {count} frames")


def _in_order(files: list[Path], times: Times | None) -> list[Path]:
    if times is None:
        return files
    if times.files is None:
        # Folders and shells put frame10 before frame2, which is never the order of a list of times.
        return sorted(files, key=by_number) if files == sorted(files) else files
    by_name = defaultdict(list)
    for file in files:
        for name in {file.name, file.stem}:
            by_name[name.casefold()].append(file)
    matches = [by_name[re.split(r"[/\\]", name)[-1].casefold()] for name in times.files]
    for name, found in zip(times.files, matches, strict=True):
        if len(found) != 1:
            raise InputError(f"times names {name}, which is the name of {len(found)} of the files given")
    return list(dict.fromkeys(found[0] for found in matches))


def _read(files: list[Path], reading: Reading, progress: Progress) -> Iterator[Thermogram]:
    for index, file in enumerate(files):
        count, frames = reading.frames(file)
        for number, frame in frames:
            progress(f"Reading {file.name}", (index + number / count) / len(files))
            yield frame


def gather(case: Case, frames: Iterable[tuple[Thermogram, Moment]], pixel_size: float) -> Series:
    """Average the frames over cells of about 2 cm and slots of ten minutes."""
    sums: dict[int, np.ndarray] = {}
    members, moments = defaultdict(list), list[Moment]()
    for frame, moment in frames:
        if not moments:
            shape, first = frame.shape, frame.name
            block = max(min(int(_CELL / pixel_size + 1e-6), min(shape) // 32), 1)
        if frame.shape != shape:
            raise InputError(
                f"{frame.name}: has {frame.shape} pixels but {first} has {shape}; align them first"
            )
        slot, cells = int(reading_of(moment) // _SLOT), _binned(frame, block)
        sums[slot] = sums[slot] + cells if slot in sums else cells
        if len(sums) * cells.size > MAX_VALUES:
            raise InputError(f"the series has over {MAX_VALUES:,} cells in all; crop it or use fewer frames")
        members[slot].append(len(moments))
        moments.append(moment)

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
    for layer, slot in zip(stack, order, strict=True):
        layer[:] = sums.pop(slot) / len(members[slot])
    known = np.isfinite(stack.sum(0))
    if known.sum() < max(64, 0.05 * known.size):
        raise InputError(
            f"only {known.sum()} cells have a reading in every frame; leave out the blank frames"
        )
    if not known.all():
        stack = from_nearest(stack, known)
    times = np.array([seconds[members[slot]].mean() for slot in order])
    return Series(slab, times, stack, known, block, shape, len(moments))


def _binned(frame: Thermogram, block: int) -> np.ndarray:
    """The mean of the valid pixels of each cell."""
    rows, columns = (block * np.arange(math.ceil(count / block)) for count in frame.shape)
    total, count = (
        np.add.reduceat(np.add.reduceat(values, rows, 0, np.float32), columns, 1)
        for values in (np.where(frame.valid, frame.temperature, 0), frame.valid)
    )
    return total / np.where(count > 0, count, np.nan)
