"""The job's files: frames of a survey, and a series of frames with its list of times."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from thermojax.cases.case import Case
from thermojax.conduction.slab import Slab
from thermojax.constants import DAY
from thermojax.dam.walls import When, at_time, at_times, parse_time
from thermojax.errors import InputError, naming
from thermojax.files.atomic import PathLike
from thermojax.files.cells import is_number, to_number
from thermojax.files.tables import Table, read_table
from thermojax.files.times import check_24_hours, read_times, through_midnight, time_columns
from thermojax.imaging.folders import by_number, find_files, for_batch, listed
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.writing import MASK
from thermojax.progress import Progress

Moment: TypeAlias = datetime | time | float

_FILE = re.compile(r".+\.[a-z]\w{2,3}", re.IGNORECASE)
_SHORTEST_SERIES = 60.0  # s; nothing inside a wall shows sooner


def find_frames(given: list[Path], skip: PathLike | None) -> list[Path]:
    """The camera files among files and folders, less masks, label tables and the folder `skip`."""
    labels = "labels.csv", "voids.csv"
    files = [f for f in find_files(given, skip) if not (f.name.lower().endswith(MASK) or f.name in labels)]
    if not files:
        raise InputError(
            f"{given[0]}: masks and labels are no thermograms; give the frames that they belong to"
        )
    return files


class FrameTimes(NamedTuple):
    """Each frame's time, and its file's name if the list gives that."""

    moments: list[Moment]
    files: list[str] | None = None


def as_times(times: str | os.PathLike[str] | Sequence[When]) -> FrameTimes:
    """Times from a sequence, from text with commas between, or from a table. Numbers are seconds."""
    if isinstance(times, os.PathLike) or (isinstance(times, str) and os.path.lexists(times)):
        return _read_times(Path(times))
    whens = _listed(times) if isinstance(times, str) else list(times)
    moments = [parse_time(when) for when in whens]
    if all(isinstance(when, str) for when in whens):
        check_24_hours(list(map(str, whens)), np.array(list(map(clock_seconds, moments))), lambda _: "times")
    return FrameTimes(moments)


def _listed(text: str) -> list[When]:
    words = [word for part in re.split(r"[,;\n]", text) if (word := part.strip())]
    if len(words) == 1:
        words = re.split(r"(?i)\s+(?![ap]\.?m)", words[0])
    if len(words) < 2:
        raise InputError(f"times must be a file, or a list such as 09:00,10:00,11:00; {text!r} is neither")
    return [to_number(word, ".") if is_number(word) else word for word in words]


def _read_times(path: Path) -> FrameTimes:
    table = read_table(path)
    by_content = (name for name in table.columns if all(map(_FILE.fullmatch, table.text(name))))
    names = table.find("file", "filename", "image") or next(by_content, None) or table.find("name")
    others = [(table.index(name),) for name in table.without_notes().columns if name != names]
    if not (found := time_columns(table)) and len(others) != 1:
        raise InputError(f"{path}: needs one column of times, or a header with time and optionally file")
    return FrameTimes(_moments(table, (found or others)[0]), table.text(names) if names else None)


def _moments(table: Table, columns: tuple[int, ...]) -> list[Moment]:
    times, column = read_times(table, columns), columns[0]
    if times.kind == "date":
        return [
            datetime.fromtimestamp(s, times.zone or UTC).replace(tzinfo=times.zone) for s in times.seconds
        ]
    if times.kind == "time of day" and times.seconds.max() <= DAY:
        return [datetime.fromtimestamp(s, UTC).time().replace(tzinfo=times.zone) for s in times.seconds]
    packed = times.seconds.min() >= 100 and times.seconds.max() <= 2400 and (times.seconds % 100 < 60).all()
    if times.ambiguity or (not times.unit and (packed or np.ptp(times.seconds) < _SHORTEST_SERIES)):
        raise InputError(
            f"{table.where(0, column)}: {table.text(column)[0]} may be hours of the day, or a spreadsheet's "
            "number for a time; write times such as 09:30, or head the column 'elapsed (h)' or 'elapsed (s)'"
        )
    with naming(table.path):
        return [parse_time(seconds) for seconds in times.seconds]


def clock_seconds(moment: Moment) -> float:
    """Seconds on a scale that is only good for telling how far apart moments of one kind are."""
    if isinstance(moment, datetime):
        return (moment.replace(tzinfo=None) - datetime(2000, 1, 1)).total_seconds()
    return 3600 * moment.hour + 60 * moment.minute + moment.second if isinstance(moment, time) else moment


def unwrapped(case: Case, moments: list[Moment]) -> list[Moment]:
    """Times of day that follow each other run on through midnight. Others lie in the case's first day."""
    if not all(isinstance(moment, time) for moment in moments):
        return moments
    readings = np.array([clock_seconds(moment) for moment in moments])
    if (running := through_midnight(readings)) is not None:
        return list(at_time(case, moments[running.argmin()])[1] + running - running.min())
    if len(set(readings)) < len(readings):
        raise InputError("times: a time of day is repeated, so its day is unclear; give dates too")
    return moments


def in_run(case: Case, moments: list[Moment]) -> tuple[Slab, np.ndarray]:
    """A slab whose run holds all the moments, and their seconds in it."""
    if len({isinstance(moment, datetime) for moment in moments}) > 1:
        raise InputError("times: some have a date and some have none; write them all alike")
    return at_times(case, moments)


def timed_frames(
    case: Case,
    given: Any,
    times: FrameTimes | None,
    reading: Reading,
    skip: PathLike | None,
    progress: Progress,
) -> Iterator[tuple[Thermogram, Moment]]:
    """Each frame of some files, thermograms or matrices, with its own stamp or the time listed for it."""
    items = [given] if isinstance(given, str | os.PathLike) else list(given)
    moments = None if times is None else unwrapped(case, times.moments)
    if all(isinstance(item, str | os.PathLike) for item in items):
        files = _in_order(find_files(items, skip), times)
        frames: Iterable[Thermogram] = _read_frames(files, for_batch(reading, listed(items)), progress)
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


def _in_order(files: list[Path], times: FrameTimes | None) -> list[Path]:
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


def _read_frames(files: list[Path], reading: Reading, progress: Progress) -> Iterator[Thermogram]:
    for index, file in enumerate(files):
        count, frames = reading.frames(file)
        for number, frame in frames:
            progress(f"Reading {file.name}", (index + number / count) / len(files))
            yield frame
