"""The sound wall that a survey is compared with, and where a time on the clock lies in its run."""

import math
import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from thermojax.cases.build import load_weather
from thermojax.cases.case import Case, as_case, read_case
from thermojax.cases.schema import WeatherTable
from thermojax.conduction.faces import Robin
from thermojax.conduction.forcing import Forcing, Signal, Sinusoid, bounds, evaluate
from thermojax.conduction.materials import MATERIALS, AirGap
from thermojax.conduction.slab import Contact, Layer, Slab
from thermojax.conduction.weather.face import WeatherFace
from thermojax.constants import DAY, HOUR
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.cells import time_of_day

When: TypeAlias = str | datetime | time | float

SOUND_WALL = Path(__file__).with_name("sound_wall.toml")
AMPLITUDES = {"A": 60.0, "B": 40.0}  # K, of the paper's two scenarios

_FINEST, _COARSEST = 1e-4, 0.5  # m: a pixel's side on the wall
_LONGEST_RUN = 7 * DAY  # of weather; a later time is reached by starting again
_HISTORY = 2 * DAY  # of weather before such a time, by when the top 30 cm no longer depend on the start
_GAS = 10_000.0  # J/m³K: eight times air's heat capacity, and a quarter of a light foam's


def sound_wall(case: Case | PathLike | None = None) -> Case:
    """A wall's case, checked to have no void.

    Args:
        case: A case or case file. By default, 1 m of concrete in the dam paper's scenario B.
    """
    if case is None:
        return replace(read_case(SOUND_WALL), source="built-in sound wall")
    case = as_case(case)
    for index, layer in enumerate(case.slab.layers):
        if void := _void_in(layer):
            raise InputError(
                f"{case.source}: layers.{index} is {void}, which is a void. Describe the sound wall here, "
                "as it was built: replace that layer with the solid around it"
            )
    return case


def scenario(name: str) -> Case:
    """The built-in sound wall under one of the dam paper's scenarios.

    Args:
        name: "A", in which the ambient temperature (sun and air together) peaks at 80 °C, or "B", at 60 °C.
    """
    if (key := str(name).strip().upper()) not in AMPLITUDES:
        raise InputError(f"scenario must be A or B, not {name!r}")
    wall = sound_wall()
    wall = replace(wall, table=wall.table.model_copy(update={"title": f"Sound dam face (scenario {key})"}))
    return wall.with_numbers({"front.ambient.amplitude": AMPLITUDES[key]})


def at_time(case: Case, when: When) -> tuple[Slab, float]:
    """A slab whose run includes `when`, and the seconds into that run.

    - A number is seconds from the case's `start`.
    - A time of day, such as "15:00", is its first occurrence at or after `start`.
    - A date and time is counted from `start`; one with no zone is on the site's clock. For a date far from
      `start`, a case with weather starts again shortly before it, with its spin-up. Where the forcing repeats
      daily, only the time of day counts on a date outside the run.

    Args:
        case: The wall.
        when: Seconds, a `time`, a `datetime`, or either of those as text.
    """
    slab, seconds = at_times(case, [when])
    return slab, float(seconds[0])


def at_times(case: Case, whens: Sequence[When]) -> tuple[Slab, np.ndarray]:
    """`at_time` for a series. Dated times keep their intervals, so they may run on through midnight."""
    moments = [parse_time(when) for when in whens]
    if not moments:
        raise InputError("give at least one time")
    seconds = np.array([_since_start(case, moment) for moment in moments])
    dated = all(isinstance(moment, datetime) for moment in moments)
    if _weather(case) is not None:
        return _in_weather(case, seconds, dated)
    if dated and _repeats_daily(case.slab) and not 0 <= seconds.min() <= case.slab.duration:
        seconds -= DAY * (seconds.min() // DAY)
    if seconds.min() < 0:
        raise InputError(
            f"{case.source}: {moments[seconds.argmin()]} is before start, {case.start}, and the forcing does "
            "not repeat daily; move start earlier"
        )
    late = seconds.max() > case.slab.duration
    return (_lengthened(case, case.start, seconds.max(), HOUR) if late else case.slab), seconds


def clock(case: Case, when: When) -> datetime | None:
    """The date and time that a camera would stamp at `when`; None for seconds in a case with no `start`."""
    moment = parse_time(when)
    if isinstance(moment, datetime):
        return moment
    if isinstance(moment, time):
        start = _start(case, moment)
        today = datetime.combine(start.date(), moment, moment.tzinfo or start.tzinfo)
        return today - timedelta(days=_elapsed(case, today) // DAY)
    return case.start and case.start + timedelta(seconds=moment)


def parse_time(when: When) -> datetime | time | float:
    """Text such as "15:00", "3 pm" or "2023-07-15 15:00" as a time of day or a date and time."""
    if isinstance(when, datetime | time):
        return when
    if isinstance(when, numbers.Real):
        if not 0 <= float(when) <= 100 * 366 * DAY:
            raise InputError(f"time must be seconds from the start, from 0 to a century, not {when}")
        return float(when)
    text = str(when).strip()
    if (seconds := time_of_day(text)) is not None and seconds < DAY:
        return (datetime.min + timedelta(seconds=seconds)).time()
    if ":" in text:  # a bare date would be taken for its midnight
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    raise InputError(
        f"time must be a time of day such as 15:00, or a date and time such as 2023-07-15T15:00, not {when!r}"
    )


def _void_in(layer: Layer | Contact) -> str:
    if isinstance(layer, Contact):
        return (
            "a resistance as high as an air gap's" if layer.resistance >= AirGap().resistance(0.005) else ""
        )
    if layer.material.heat_capacity < _GAS:
        return "air"
    water, keys = MATERIALS["water"], ("conductivity", "density", "specific_heat")
    return "water" if all(vars(layer.material)[key] == vars(water)[key] for key in keys) else ""


def _start(case: Case, moment: datetime | time) -> datetime:
    if case.start is None:
        raise InputError(
            f"{case.source}: to place {moment} in the run, the case needs start, the site's clock at t = 0, "
            "such as start = 2023-07-15T07:00:00"
        )
    return case.start


def _since_start(case: Case, moment: datetime | time | float) -> float:
    if isinstance(moment, float):
        return moment
    return _elapsed(case, clock(case, moment) or _start(case, moment))


def _elapsed(case: Case, stamp: datetime) -> float:
    start = _start(case, stamp)
    if (weather := _weather(case)) is not None:
        if weather.timezone is None and stamp.tzinfo is None:
            stamp = stamp.replace(tzinfo=start.tzinfo)
        return float(weather.instant(stamp).timestamp() - weather.instant(start).timestamp())
    if start.tzinfo and stamp.tzinfo:
        return stamp.timestamp() - start.timestamp()
    # With the zone of only one known, both are readings of the site's clock.
    return (stamp.replace(tzinfo=None) - start.replace(tzinfo=None)).total_seconds()


def _weather(case: Case) -> Any:
    """The weather that the case has already read, which knows the site's clock."""
    for face in (case.table.front, case.table.back):
        if isinstance(face, WeatherTable):
            return load_weather(face, case._load)
    return None


def _repeats_daily(slab: Slab) -> bool:
    return all(isinstance(signal, Sinusoid) and DAY % signal.period == 0 for signal in slab.signals(Signal))


def _in_weather(case: Case, seconds: np.ndarray, dated: bool) -> tuple[Slab, np.ndarray]:
    start, first = case.start, seconds.min()
    if dated and not 0 <= first <= _LONGEST_RUN:
        lead = max(_HISTORY - case.slab.spin_up, 0.0) if first > 0 else 0.0
        shift = DAY * ((first - lead) // DAY)
        zero = _weather(case).instant(start)
        start = datetime.fromtimestamp(zero.timestamp() + shift, zero.tzinfo)
        seconds = seconds - shift
    elif seconds.min() < 0:
        raise InputError(f"{case.source}: times before start, {start}, cannot be mixed with undated ones")
    elif seconds.max() <= case.slab.duration <= _LONGEST_RUN:
        return case.slab, seconds
    return _lengthened(case, start, seconds.max(), DAY), seconds


def _lengthened(case: Case, start: datetime | None, end: float, unit: float) -> Slab:
    """To a whole number of units, so that nearby times share a run and a compilation."""
    try:
        return _rerun(case, start, unit * max(math.ceil(end / unit), 1))
    except InputError:  # the forcing may end within that unit
        return _rerun(case, start, max(end, 1.0))


def _rerun(case: Case, start: datetime | None, duration: float) -> Slab:
    changes: dict[str, Any] = {"output": None} | ({"start": start} if start else {})
    return (
        replace(case, table=case.table.model_copy(update=changes)).with_numbers({"duration": duration}).slab
    )


def sunshine(slab: Slab, seconds: np.ndarray) -> np.ndarray:
    """How strongly the sun shines on the face, from 0 at night to 1 at its strongest in the run."""
    face = slab.front
    if isinstance(face, WeatherFace):
        return _above(face.sun, 0.0, seconds)
    if not isinstance(face, Robin):
        return np.zeros(len(seconds))
    if bounds(face.absorbed_flux)[1] > 0:
        return _above(face.absorbed_flux, 0.0, seconds)
    # The sun is then part of the ambient temperature, as in the paper.
    return _above(face.ambient, sum(bounds(face.ambient)) / 2, seconds)


def _above(forcing: Forcing, level: float, seconds: np.ndarray) -> np.ndarray:
    return np.clip(
        (np.asarray(evaluate(forcing, seconds)) - level) / max(bounds(forcing)[1] - level, 1e-9), 0, 1
    )


def check_pixel_size(pixel_size: float) -> None:
    if not _FINEST <= pixel_size <= _COARSEST:
        raise InputError(
            f"pixel size must be in m on the wall, from {_FINEST:g} to {_COARSEST:g}, not {pixel_size:g}"
        )
