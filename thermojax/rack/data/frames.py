"""A folder's frames, one at a time, each with its name and time."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from thermojax.errors import InputError
from thermojax.files.tables import Table, read_table
from thermojax.files.times import time_columns
from thermojax.imaging.folders import distinct_stems
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.progress import Progress
from thermojax.rack.data.telemetry import name_key, table_times
from thermojax.workflow.result import Failure

DEVICE_SEPARATOR = "+"
_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_.T ]?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
    r"(?:[.,](\d{1,6})|(\d{3}))?(?!\d)(Z|\+\d\d:?\d\d)?"
)


def instant(time: datetime, zone: tzinfo | None) -> tuple[float, bool]:
    """Seconds since 1970, and whether they are UTC. A time with no zone of its own is taken in `zone`."""
    return time.replace(tzinfo=time.tzinfo or zone or UTC).timestamp(), bool(time.tzinfo or zone)


def time_in_name(name: str) -> datetime | None:
    """A date with the year first and a time to the second, or Unix time.

    >>> str(time_in_name("rack7_2025-03-01_14-30-05")), time_in_name("FLIR0042")
    ('2025-03-01 14:30:05', None)
    """
    if found := _IN_NAME.search(name):
        *parts, fraction, milliseconds, zone = found.groups("")
        with suppress(ValueError):
            text = "{}-{}-{}T{}:{}:{}".format(*parts) + f".{fraction or milliseconds or 0}{zone}"
            return datetime.fromisoformat(text)
    if found := re.search(r"(?<!\d)(1\d{9})\.?(\d{3})?(?!\d)", name):
        return datetime.fromtimestamp(float(".".join(found.groups("0"))), UTC)
    return None


class ListedFrame(NamedTuple):
    """What frames.csv says of a frame. No `devices` means all."""

    time: tuple[float, bool] | None = None
    devices: tuple[str, ...] = ()
    episode: str = ""


class RackFrame(NamedTuple):
    """One frame. `time` and `zoned` are as in `ClockTimes`, and the time is NaN if nothing gives it."""

    name: str
    file: Path
    number: int
    thermogram: Thermogram | None
    time: float
    zoned: bool
    devices: tuple[str, ...]
    episode: str


Listing = dict[Path, dict[int | None, ListedFrame]]  # by file, and then by frame: None for the whole file


def read_listing(path: Path, files: Sequence[Path], zone: tzinfo | None, day_first: bool | None) -> Listing:
    """frames.csv: `file`, and any of `time`, `frame`, `devices` and `episode`."""
    table = read_table(path, header=True)
    column = table.find("file", "filename", "path", "image", "frame") or "file"
    names, blank = table.text(column), [""] * len(table)
    times: list[tuple[float, bool] | None] = [None] * len(table)
    if clocks := time_columns(table):
        seconds, zoned = table_times(table, clocks[0], zone, day_first)
        times = [(second, zoned) for second in seconds.tolist()]
    devices, episodes = (table.text(name) if table.find(name) else blank for name in ("devices", "episode"))
    known = _spellings(path.parent, files)
    listing: Listing = {}
    for row, (name, number) in enumerate(zip(names, _frame_numbers(table, column), strict=True)):
        name = name.replace("\\", "/").removeprefix("./")
        found = known.get(name.casefold(), [path.parent / name])
        if not name or len(found) > 1:
            problem = f"{len(found)} files are called {name!r}; give its folder too" if name else "is empty"
            raise InputError(f"{table.where(row, column)}: {problem}")
        shown = tuple(filter(None, map(str.strip, devices[row].split(DEVICE_SEPARATOR))))
        entry = ListedFrame(times[row], shown, name_key(episodes[row]))
        if listing.setdefault(found[0], {}).setdefault(number, entry) != entry:
            raise InputError(f"{table.where(row, column)}: {name} is listed twice, and differently")
    return listing


def _frame_numbers(table: Table, files: str) -> list[int | None]:
    if table.find("frame") in (None, files):
        return [None] * len(table)
    numbers = table.numbers("frame", allow_missing=True).tolist()
    for row, number in enumerate(numbers):
        if number < 0 or number % 1 > 0:
            raise InputError(f"{table.where(row, 'frame')}: frames count 0, 1, 2 and so on, not {number:g}")
    return [None if math.isnan(number) else int(number) for number in numbers]


def _spellings(folder: Path, files: Sequence[Path]) -> dict[str, list[Path]]:
    known: dict[str, list[Path]] = {}
    for file in files:
        for spelling in {file.name, file.stem}:
            known.setdefault(spelling.casefold(), []).append(file)
    return known | {Path(os.path.relpath(file, folder)).as_posix().casefold(): [file] for file in files}


@dataclass(frozen=True)
class RackRecording:
    """A folder's frames. `rate` is in Hz, for sequences that carry no times.

    With no `files`, the frames are those listed, without their pictures.
    """

    files: Sequence[Path]
    listing: Listing
    reading: Reading
    zone: tzinfo | None = None
    rate: float | None = None

    @cached_property
    def _stems(self) -> list[str]:
        return distinct_stems(self.files)

    def frames(self, part: range, progress: Progress, most: int = 0) -> Iterator[RackFrame | Failure]:
        """The frames of the files with these indices: all, or up to `most` spread evenly over each file."""
        if not self.files:
            yield from self._listed()
        for index in part:
            file, stem = self.files[index], self._stems[index]
            try:
                count, frames = self.reading.frames(file)
                spread = islice(frames, 0, None, max(-(-count // most), 1) if most else 1)
                yield from self._of_file(file, stem, count, spread, index, progress)
            except InputError as error:
                yield Failure.of(file, error)

    def _listed(self) -> Iterator[RackFrame]:
        for (file, entries), stem in zip(self.listing.items(), distinct_stems([*self.listing]), strict=True):
            for number, (time, devices, episode) in entries.items():
                name = f"{stem}#{number or 0}" if len(entries) > 1 else stem
                yield RackFrame(name, file, number or 0, None, *time or (math.nan, False), devices, episode)

    def _of_file(
        self,
        file: Path,
        stem: str,
        count: int,
        frames: Iterator[tuple[int, Thermogram]],
        index: int,
        progress: Progress,
    ) -> Iterator[RackFrame]:
        entries = self.listing.get(file, {})
        if count == 1 and len(entries) == 1:  # a still's `frame` may be its place among the files
            entries = {None: next(iter(entries.values()))}
        whole, named = entries.get(None, ListedFrame()), time_in_name(file.stem)
        first = None
        for number, thermogram in frames:
            progress(f"Reading {file.name}", (index + number / count) / len(self.files))
            own = thermogram.time and instant(thermogram.time, self.zone)
            first = first or own
            start = whole.time or first or (named and instant(named, self.zone))
            if own and first and own != first:
                elapsed = own[0] - first[0]
            else:
                elapsed = number / self.rate if self.rate else math.nan if number and not own else 0.0
            entry = entries.get(number, whole._replace(time=None))
            time, zoned = entry.time or ((start[0] + elapsed, start[1]) if start else (math.nan, False))
            name = f"{stem}#{number}" if count > 1 else stem
            yield RackFrame(name, file, number, thermogram, time, zoned, entry.devices, entry.episode)
