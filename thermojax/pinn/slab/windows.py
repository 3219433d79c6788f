"""Time windows. Each gets its own networks, which start from where the last ones ended."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from thermojax.conduction.forcing import Decay, Sampled, Sinusoid
from thermojax.conduction.slab import Slab
from thermojax.errors import InputError

MAX_WINDOWS = 20_000
GROWTH = 8.0  # of the elapsed time over a start-up window


class Window(NamedTuple):
    origin: float  # the last time, up to `start`, at which the forcing jumped or bent
    start: float
    end: float


def plan_windows(slab: Slab, smoothness: float, aim: float, parts: int = 1) -> list[Window]:
    """Windows that end at each kink of the forcing and span at most half a period, each cut into `parts`.

    The rise near a face begins as t^smoothness, which no network follows down to t = 0. So the first
    window is cut into shorter and shorter ones, until what the shortest misses is below `aim`.
    """
    longest = min((wave.period / 2 for wave in slab.signals(Sinusoid) if wave.amplitude), default=math.inf)
    kinks = _kinks(slab)
    counts = np.maximum(np.ceil(np.diff(kinks) / longest - 1e-9), 1)
    if counts.sum() > MAX_WINDOWS:
        raise InputError(
            f"the forcing needs {counts.sum():.0f} time windows, and the PINN takes at most {MAX_WINDOWS}: "
            "shorten the run, or use a classical solver"
        )
    windows = [
        Window(first, *span)
        for (first, last), count in zip(pairwise(kinks), counts, strict=True)
        for span in pairwise(np.linspace(first, last, int(count) + 1))
    ]

    begin, _, end = windows[0]
    missed = 10.0 ** (-3.5 * smoothness)  # by one window, relative to the rise: a fit to trials
    cuts = math.log(missed / aim) / ((1 + smoothness) * math.log(GROWTH))
    for decay in slab.signals(Decay):
        cuts = max(cuts, math.log((end - begin) / decay.time_constant, GROWTH))
    ends = begin + (end - begin) * GROWTH ** np.arange(-max(math.ceil(cuts), 0), 0)
    windows[:1] = [Window(begin, *span) for span in pairwise([begin, *ends, end])]
    return [part for window in windows for part in split(window, parts)]


def equal_windows(slab: Slab, count: int) -> list[Window]:
    """So many windows, whatever the forcing does within them."""
    return [
        Window(slab.begin, *span)
        for span in pairwise(np.linspace(slab.begin, slab.duration, count + 1).tolist())
    ]


def split(window: Window, parts: int) -> list[Window]:
    """Parts that are equal in the square root of time."""
    origin, start, end = window
    inner = origin + np.linspace(math.sqrt(start - origin), math.sqrt(end - origin), parts + 1)[1:-1] ** 2
    return [Window(float(origin), float(a), float(b)) for a, b in pairwise([start, *inner, end])]


def _kinks(slab: Slab) -> np.ndarray:
    """The ends of the run, and the times in between at which a sampled signal bends."""
    times = [np.array([slab.begin, slab.duration])]
    rounding = 1e-9 * (slab.duration - slab.begin)
    for signal in slab.signals(Sampled):
        slopes = np.diff(signal.values) / np.diff(signal.times)
        bends = signal.times[1:-1][~np.isclose(slopes[1:], slopes[:-1], rtol=1e-9, atol=0)]
        times.append(bends[(bends > slab.begin + rounding) & (bends < slab.duration - rounding)])
    kinks = np.unique(np.concatenate(times))
    return kinks[np.diff(kinks, prepend=-np.inf) > rounding]
