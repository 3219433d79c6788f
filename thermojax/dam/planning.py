"""When to survey a wall, and how deep a void the camera would detect."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from thermojax.cases.build import load_weather
from thermojax.cases.case import Case
from thermojax.cases.schema import WeatherTable
from thermojax.conduction.slab import Slab
from thermojax.constants import DAY, HOUR
from thermojax.dam.voids import OPEN_GAP, THIN_GAP, depth_nodes, tabulate_cavities
from thermojax.dam.walls import check_pixel_size
from thermojax.devices import float64
from thermojax.errors import InputError, naming
from thermojax.progress import Progress

SHALLOWEST, DEEPEST = 0.02, 0.5  # m of cover
LEAST_PIXELS = 3  # across a void, below which no pixel reads its full contrast

_SIGMAS = 3.0
_SOLVED_DEPTHS, _SEARCHED_DEPTHS = 10, 160


@dataclass(frozen=True)
class Sensor:
    """What limits a survey's sensitivity: the camera's noise and pixel size, and the wall's clutter.

    Attributes:
        netd: The noise-equivalent temperature difference, in K.
        clutter: The standard deviation of sound wall's temperature within a frame, in K.
        pixel_size: A pixel's side on the wall, in m.
    """

    netd: float = 0.05
    clutter: float = 0.25
    pixel_size: float = 0.01

    def __post_init__(self) -> None:
        if not 0 < self.netd <= 2:
            raise InputError(f"netd must be above 0 and at most 2 K (50 mK is 0.05), not {self.netd:g}")
        if not 0 <= self.clutter <= 20:
            raise InputError(f"clutter must be from 0 to 20 K, not {self.clutter:g}")
        check_pixel_size(self.pixel_size)

    @property
    def threshold(self) -> float:
        """The detection threshold in K: three standard deviations of noise and clutter."""
        return _SIGMAS * math.hypot(self.netd, self.clutter)


def void_contrasts(
    slab: Slab, times: ArrayLike, widths: ArrayLike, gap: float = OPEN_GAP, tilt: float = 90.0
) -> tuple[np.ndarray, np.ndarray]:
    """Depths, and the contrast[t, width, depth] in K over the middle of air gaps of these diameters."""
    widths, times = (np.atleast_1d(np.asarray(values, float)) for values in (widths, times))
    nodes = depth_nodes(slab, SHALLOWEST, DEEPEST, _SOLVED_DEPTHS)
    with float64():
        table = tabulate_cavities(slab, times, gap, nodes, widths / 2, tilt=tilt)
    depths = np.geomspace(nodes[0], nodes[-1], _SEARCHED_DEPTHS)
    return depths, CubicSpline(np.log(nodes), table.contrast[0, ..., 0].T, axis=-1)(np.log(depths))


def depth_limit(depths: np.ndarray, contrast: np.ndarray, threshold_k: ArrayLike) -> np.ndarray:
    """The depth down to which every void passes the threshold; 0 if the shallowest does not.

    Deep voids lag behind shallow ones, so at dusk a deep one may show while a shallow one is changing sign.
    Such an hour cannot show that a wall is sound, and gets 0.
    """
    strong = contrast * np.sign(contrast[..., :1]) >= np.asarray(threshold_k)[..., None]
    return np.append(0.0, depths)[np.logical_and.accumulate(strong, axis=-1).sum(-1)]


def deepest_visible(slab: Slab, times: ArrayLike, widths: ArrayLike, threshold_k: ArrayLike) -> np.ndarray:
    """The detection limit in m, [time, width]: the depth down to which every open cavity shows.

    It is 0 where a cavity under 2 cm of cover does not.

    Args:
        slab: The sound wall.
        times: Seconds into its run.
        widths: The cavities' diameters, in m.
        threshold_k: The least contrast that is detected, in K.
    """
    return depth_limit(*void_contrasts(slab, times, widths), threshold_k)


if TYPE_CHECKING:
    from thermojax.conduction.weather import Weather

WIDTHS = (0.1, 0.2, 0.4, 0.8, 1.6)  # m
DRYING = DAY
LONGEST_PLAN = 366 * DAY

_NEAR_BEST = 0.85  # a window lasts while the camera sees this fraction of its greatest depth
_TRACE = 0.05  # mm/h of rain: no gauge would show less, but a reanalysis is seldom quite dry
_TYPICAL_DEPTH = 0.05  # m, of the void whose contrast is quoted
_MOST_WIDTHS = 12


class SurveyWindow(NamedTuple):
    """Indices into a plan's times: the first, the best and the last. `warm` voids exceed the sound wall."""

    first: int
    best: int
    last: int
    warm: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """The ranked windows for a survey, and the detection limit at each time.

    Attributes:
        case: The sound wall.
        sensor: The camera and clutter that were assumed.
        drying: How long the wall counts as wet after rain, in s.
        times: Seconds from the case's start.
        clock: Each of `times` on the site's clock.
        widths: The cavities' diameters, in m.
        deepest: The detection limit [time, width] on a dry wall, in m.
        delamination: The same for a gap of 1 mm.
        contrast: The contrast [time, width] over a cavity under 5 cm of cover, in K.
        wet: Whether the wall is wet at each time.
        windows: The dry periods in which to survey, the best first.
        notes: Warnings about the plan.
    """

    case: Case
    sensor: Sensor
    drying: float
    times: np.ndarray
    clock: list[str]
    widths: np.ndarray
    deepest: np.ndarray
    delamination: np.ndarray
    contrast: np.ndarray
    wet: np.ndarray
    windows: list[SurveyWindow]
    notes: list[str]

    def results(self) -> dict[str, Any]:
        """The contents of results.json."""
        return {
            "case": self.case.source,
            "title": self.case.title,
            "camera": dict(
                zip(("netd_k", "clutter_k", "pixel_size_m"), asdict(self.sensor).values(), strict=True)
            ),
            "threshold_k": self.sensor.threshold,
            "drying_s": self.drying,
            "wet_share": self.wet.mean(),
            "widths_m": self.widths,
            "deepest_m": self.deepest[~self.wet].max(0, initial=0.0),
            "windows": [
                {
                    "rank": rank,
                    **{
                        key: self.clock[at] for key, at in zip(("start", "best", "end"), window, strict=False)
                    },
                    "start_s": self.times[window.first],
                    "best_s": self.times[window.best],
                    "end_s": self.times[window.last],
                    "voids_look": "warm" if window.warm else "cool",
                    "deepest_m": self.deepest[window.best],
                    "delamination_m": self.delamination[window.best],
                    "contrast_at_5_cm_k": self.contrast[window.best],
                }
                for rank, window in enumerate(self.windows, 1)
            ],
            "notes": self.notes,
        }

    def columns(self) -> dict[str, Any]:
        """The contents of plan.csv."""
        columns: dict[str, Any] = {"time_s": self.times, "clock": self.clock, "wet": self.wet.astype(int)}
        tables = {"deepest_m": self.deepest, "contrast_at_5_cm_k": self.contrast}
        for name, values in (tables | {"delamination_m": self.delamination}).items():
            for width, column in zip(self.widths, values.T, strict=True):
                columns[f"{name}_width_{width:g}"] = column.round(4)
        return columns


def best_windows(score: np.ndarray, sign: np.ndarray) -> list[SurveyWindow]:
    """For each period of one sign in which the score is positive, the times near its peak; the best first."""
    windows = []
    for side, period in groupby(range(len(score)), lambda at: sign[at] * (score[at] > 0)):
        if not side:
            continue
        indices = np.array(list(period))
        top = indices[score[indices] == score[indices].max()]
        best = top[len(top) // 2]
        poor = indices[score[indices] < _NEAR_BEST * score[best]]
        first = poor[poor < best].max(initial=indices[0] - 1) + 1
        last = poor[poor > best].min(initial=indices[-1] + 1) - 1
        windows.append(SurveyWindow(int(first), int(best), int(last), bool(side > 0)))
    return sorted(windows, key=lambda window: (-score[window.best], window.first - window.last))


def rank_hours(case: Case, sensor: Sensor, sizes: Sequence[float], drying: float, progress: Progress) -> Plan:
    """The plan for a sound wall, with the arguments of `plan_survey`."""
    widths = np.unique(np.asarray(sizes, float))
    if not 0 < len(widths) <= _MOST_WIDTHS or not ((widths >= 0.02) & (widths <= 20)).all():
        raise InputError(f"give 1 to {_MOST_WIDTHS} widths, each from 0.02 to 20 m, not {list(sizes)}")
    if not 0 <= drying <= 30 * DAY:
        raise InputError(f"the drying time must be from 0 to 720 h, not {drying / HOUR:g} h")
    if case.slab.duration > LONGEST_PLAN:
        raise InputError(f"{case.source}: duration is above the limit of a plan, 366 days")
    duration, front = float(case.slab.duration), case.table.front
    step = min(HOUR / 4 if duration <= 14 * DAY else HOUR, duration / 8)
    times = step * np.arange(duration // step + 1)
    weather = load_weather(front, case._load) if isinstance(front, WeatherTable) else None

    progress("Solving", None)
    tilt = front.tilt if weather else 90.0
    with naming(case.source):
        depths, contrast = void_contrasts(case.slab, times, widths, OPEN_GAP, tilt)
        thin = void_contrasts(case.slab, times, widths, THIN_GAP, tilt)
    resolved = widths >= LEAST_PIXELS * sensor.pixel_size * (1 - 1e-9)
    deepest = depth_limit(depths, contrast, sensor.threshold) * resolved
    delamination = depth_limit(*thin, sensor.threshold) * resolved

    if weather is None:
        wet, notes = np.zeros(len(times), bool), ["The case has no weather, so rain is not allowed for."]
        clock = [_plain_clock(case, time) for time in times]
    else:
        instants = weather.instant(case.table.start).timestamp() + times
        wet, notes = _wet(weather, instants, drying)
        clock = [weather.clock(instant) for instant in instants]
        if weather.typical:
            notes.append("The weather is a typical year's: it tells the good hours of a season, not the day.")
        if case.slab.spin_up < DAY:
            notes.append("With under a day of spin_up, the first day depends on the initial temperature.")
    # The widest void is the first to show, and so its sign is the hour's.
    useful = deepest.max(1) >= _TYPICAL_DEPTH  # or the hour cannot show that a wall is sound
    windows = best_windows(deepest.mean(1) * (useful & ~wet), np.sign(contrast[:, -1, 0]))
    if not resolved.all():
        least = LEAST_PIXELS * sensor.pixel_size
        notes.append(f"Voids under {least:.2g} m, which is {LEAST_PIXELS} pixels, count as unseen.")
    if deepest.max() == depths[-1]:
        notes.append(f"Voids were tried down to {depths[-1]:.2g} m, and some deeper ones would show too.")
    if not windows:
        cause = (
            "the wall is wet whenever voids would show" if useful.any() else "no void would show 5 cm down"
        )
        notes.insert(0, f"No hour of this run suits a survey: {cause}. Try other days.")
    if windows:
        notes.append(_for_delaminations(delamination * ~wet[:, None], widths, clock))
    typical = contrast[..., abs(depths - _TYPICAL_DEPTH).argmin()]
    return Plan(
        case, sensor, drying, times, clock, widths, deepest, delamination, typical, wet, windows, notes
    )


def _for_delaminations(limits: np.ndarray, widths: np.ndarray, clock: list[str]) -> str:
    """A thin gap peaks hours before an open cavity, so it has its own best time."""
    if not limits.any():
        return "These depths are for open cavities. A delamination with a gap of 1 mm would not show at all."
    best = int(limits.mean(1).argmax())
    narrowest = int(np.argmax(limits[best] > 0))
    return (
        f"These depths are for open cavities. A delamination with a gap of 1 mm shows best at {clock[best]}: "
        f"to {100 * limits[best, narrowest]:.0f} cm if it is {widths[narrowest]:g} m wide."
    )


def _plain_clock(case: Case, time: float) -> str:
    return f"{case.start + timedelta(seconds=time):%Y-%m-%d %H:%M}" if case.start else f"{time / HOUR:g} h"


def _wet(weather: "Weather", instants: np.ndarray, drying: float) -> tuple[np.ndarray, list[str]]:
    """Whether it rains at each instant or did within `drying`, and what is not known of that."""
    import pandas as pd

    from thermojax.conduction.weather.record import seconds, usual_step

    step = usual_step(weather.data.index)
    span = np.round([instants[0] - drying, instants[-1] + step])
    rows = weather.between(*pd.to_datetime(span, unit="s", utc=True))
    name = Path(weather.source).name
    if "rain" not in rows or rows["rain"].isna().all():
        return np.zeros(len(instants), bool), [
            f"{name} gives no rain for these days: check that the wall is dry."
        ]
    # A row's rain fell in the interval that its stamp ends, unless the stamps start their intervals.
    ends = seconds(rows.index) + step * (weather.sun_offset > 0.4 * step)
    rainy = ends[rows["rain"] > _TRACE * step / HOUR]
    wet = np.searchsorted(rainy - step, instants, "right") > np.searchsorted(rainy + drying, instants)
    unknown = instants[-1] - span[0] - step * rows["rain"].count()
    if unknown < max(step, HOUR):
        return wet, []
    return wet, [
        f"{name} gives no rain for {unknown / HOUR:.0f} h in or just before the run; they count as dry."
    ]
