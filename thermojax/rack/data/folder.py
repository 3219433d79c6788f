"""A rack's folder as checked observations: each device in each frame, with the power before it."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermojax.errors import InputError, existing_folder
from thermojax.files.atomic import PathLike
from thermojax.files.cells import as_timezone
from thermojax.files.units import BRACKETS
from thermojax.imaging import folders
from thermojax.imaging.reading import Reading
from thermojax.progress import Progress, silent
from thermojax.rack.data.annotations import Rack, read_layout
from thermojax.rack.data.clock import Clock, Heat, find_clock, rival_shifts
from thermojax.rack.data.frames import RackFrame, RackRecording, read_listing
from thermojax.rack.data.telemetry import (
    Columns,
    PowerSeries,
    Telemetry,
    iso_time,
    name_key,
    read_telemetry,
    tables_in,
)
from thermojax.rack.layout import Box
from thermojax.rack.observations import WINDOW, Observation, observe, recent_power
from thermojax.workflow.result import Failure

LAYOUT, FRAMES, LISTING, TELEMETRY = "layout.toml", "frames", "frames.csv", "telemetry.csv"
LABELS, PREDICTIONS = "labels.csv", "predictions.csv"

MOST = 1_000_000  # observations of power alone
_PART = 32  # files that are classified, and resumed, together
_FEWEST_READINGS = 4
_CLOCK_FILES, _CLOCK_FRAMES = 80, 160  # the most that are read to check the clocks
# The range of the training data, a little beyond what the simulation spans.
_AIR = (10, 40)  # °C
_LEAST_RISE = 2.0  # K
_REGION = (16, 6)  # the least width and height in pixels
_FRACTIONS = (0.1, 2.5)  # of the rated power
_TOO_COARSE = (
    "the power is read less often than every 5 minutes, too seldom to be used; the model expects 5 s"
)
_NO_TIME = f"the frame has no time to find its power by; give one in {LISTING}, or --rate for a sequence"
_NO_POWER = f"there is no power reading in the {WINDOW / 60:g} minutes before"


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Input files that lie outside a rack's folder, and how the inputs are read.

    Attributes:
        layout: The layout file, in place of the folder's layout.toml.
        telemetry: Tables of power or folders of them, in place of the folder's own.
        columns: The telemetry's columns and unit, and the time zone.
        reading: How the frames are read.
        rate: The frame rate in Hz of sequences that carry no times.
        clock_shift: The seconds to add to the telemetry's times. By default they are found from the frames.
    """

    layout: PathLike | None = None
    telemetry: folders.Inputs | None = None
    columns: Columns = field(default_factory=Columns)
    reading: Reading = field(default_factory=Reading)
    rate: float | None = None
    clock_shift: float | None = None


@dataclass(frozen=True)
class RackFolder:
    """An opened folder. `power` is by the layout's device names, or without a layout by the telemetry's."""

    path: Path
    rack: Rack | None
    recording: RackRecording | None
    telemetry: Telemetry | None
    power: dict[str, PowerSeries]
    notes: tuple[str, ...]
    clock: Clock | None = None
    rivals: tuple[float, ...] = ()  # s: the shifts that are as likely as none, if the clock is unknown

    @cached_property
    def moments(self) -> dict[str, np.ndarray]:
        """The times at which power alone is classified: each device's last reading of each five minutes."""
        return {
            name: series.times[np.diff(np.ceil(series.times / WINDOW), append=np.inf) > 0]
            for name, series in self.power.items()
        }

    def parts(self) -> list[range]:
        """The units of work: runs of files or, with power alone, the devices one by one."""
        if not (self.recording and self.rack):
            return [range(index, index + 1) for index in range(len(self.power))]
        count = len(self.recording.files)
        return [range(first, min(first + _PART, count)) for first in range(0, count or 1, _PART)]


def entry(folder: Path, name: str) -> Path | None:
    """The file or folder of this name, in any letter case."""
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() == name), None)


def open_folder(folder: PathLike, sources: Sources | None = None, skip: PathLike | None = None) -> RackFolder:
    """Read the layout, frames.csv and the telemetry, but never the labels. `skip` is where results go."""
    path, sources = existing_folder(folder), sources or Sources()
    if sources.rate is not None and not 0 < sources.rate < math.inf:
        raise InputError(f"rate must be a number of frames a second above 0, not {sources.rate}")
    if sources.clock_shift is not None and not abs(sources.clock_shift) < 1e10:
        raise InputError(f"clock_shift must be a number of seconds, not {sources.clock_shift}")
    layout = sources.layout or entry(path, LAYOUT)
    rack = read_layout(layout) if layout else None
    recording = _recording(path, sources, skip)
    pictured = bool(recording and recording.files)
    if pictured and not rack:
        raise InputError(
            f"{path}: has frames but no {LAYOUT} to say where the devices are in them. Add one or give "
            "--layout; `thermojax rack simulate --count 9` writes an example. For class folders, give --model"
        )
    tables = sources.telemetry or _tables(path, recording)
    if not (tables or pictured):
        raise InputError(f"{path}: has neither frames nor telemetry")
    read = read_telemetry(tables, sources.columns) if tables else None
    power, notes = _matched(read, rack) if read and rack else (read.devices if read else {}, [])
    if recording and rack and not pictured:
        notes.append(
            f"None of the frames in {LISTING} is there, so the power alone is classified at their times."
        )
    opened = RackFolder(path, rack, recording, read, power, (*(read.notes if read else ()), *notes))
    if sources.clock_shift is not None:
        return _on_clock(opened, Clock("given", sources.clock_shift))
    usable = {name: series for name, series in power.items() if series.interval <= 1.1 * WINDOW}
    if usable and recording and rack and pictured:
        clock = find_clock(heat := _heat(recording, rack), usable)
        rivals = rival_shifts(heat, usable) if clock.status == "unknown" else ()
        return _on_clock(replace(opened, rivals=rivals), clock)
    return opened


def _heat(recording: RackRecording, rack: Rack) -> Heat:
    """Each device's mean rise in frames from all through the recording. Bad frames are reported later."""
    count, seen = len(recording.files), defaultdict[str, dict[float, float]](dict)
    chosen = range(0, count, -(-count // _CLOCK_FILES))
    for index in chosen:
        for frame in recording.frames(range(index, index + 1), silent, _CLOCK_FRAMES // len(chosen)):
            if isinstance(frame, Failure) or not frame.thermogram or math.isnan(frame.time):
                continue
            with suppress(InputError):
                found = observe(frame.thermogram.temperature, frame.time, rack.layout)
                for device, one in zip(rack.layout.devices, found, strict=True):
                    if one.crops is not None and one.reference is not None:
                        seen[device.name][frame.time] = float(one.crops.mean()) - one.reference
    return {
        name: (np.array(sorted(own)), np.array([own[t] for t in sorted(own)])) for name, own in seen.items()
    }


def _on_clock(folder: RackFolder, clock: Clock) -> RackFolder:
    """The folder with its power on the camera's clock, or without power that conflicts with the frames."""
    folder = replace(folder, notes=(*folder.notes, *clock.notes), clock=clock)
    if clock.status == "conflict":
        return replace(folder, telemetry=None, power={})
    power = {name: replace(own, times=own.times + clock.shift) for name, own in folder.power.items()}
    return replace(folder, power=power)


def frame_files(folder: Path, skip: PathLike | None = None) -> list[Path]:
    """All of frames/. Without that, the folder's images: its CSV files are taken for tables."""
    inner = entry(folder, FRAMES)
    top = inner if inner and inner.is_dir() else folder

    def is_frame(file: Path) -> bool:
        suffix = file.suffix.lower()
        return suffix in folders.SUFFIXES and (
            suffix != ".csv" or (top == inner and file.name.lower() != LISTING)
        )

    return list(filter(is_frame, folders.find_files(top, skip))) if any(map(is_frame, top.rglob("*"))) else []


def _recording(folder: Path, sources: Sources, skip: PathLike | None) -> RackRecording | None:
    columns, files = sources.columns, frame_files(folder, skip)
    zone = None if columns.timezone is None else as_timezone(columns.timezone)
    inner = entry(folder, FRAMES)
    table = entry(folder, LISTING) or (entry(inner, LISTING) if inner and inner.is_dir() else None)
    listing = read_listing(table, files, zone, columns.day_first) if table else {}
    if files or any(map(os.path.exists, listing)):
        files = sorted({*files, *listing}, key=folders.by_number)
    elif not listing:
        return None
    reading = folders.for_batch(sources.reading, [folder])
    return RackRecording(files, listing, reading, zone, sources.rate)


def _tables(folder: Path, recording: RackRecording | None) -> list[Path]:
    """Whatever is named for telemetry, or failing that the folder's other tables."""
    tables = [file for file in tables_in(folder) if not (recording and file in recording.listing)]
    tops = {file: file.relative_to(folder).parts[0].lower() for file in tables}
    named = [file for file, top in tops.items() if top.startswith(("telemetry", "power", "pdu"))]
    others = (FRAMES, "label", "prediction")
    return named or [
        file for file, top in tops.items() if file.parent == folder and not top.startswith(others)
    ]


def _matched(read: Telemetry, rack: Rack) -> tuple[dict[str, PowerSeries], list[str]]:
    by_key = {name_key(name): series for name, series in read.devices.items()}
    wanted = {device.name: rack.outlets.get(device.name, device.name) for device in rack.layout.devices}
    # "web01 (prod)" also answers to "web01", unless another series does or the layout names it in full.
    short = {name: name_key(BRACKETS.sub("", name)) for name in read.devices}
    uses, taken = Counter(short.values()), set(map(name_key, wanted.values()))
    by_key |= {
        key: read.devices[name]
        for name, key in short.items()
        if uses[key] == 1 and name_key(name) not in taken
    }
    power = {name: by_key[name_key(own)] for name, own in wanted.items() if name_key(own) in by_key}
    present = ", ".join(list(read.devices)[:30])
    if not power:
        raise InputError(
            f"{read.files[0]}: has power for {present}, and the layout has none of those. Use the same "
            'names, or give each device in the layout its telemetry = "NAME"'
        )
    missing = ", ".join(own for name, own in wanted.items() if name not in power)
    return power, [f"The telemetry has nothing for {missing}; it has {present}."] * bool(missing)


def checked_inputs(
    observation: Observation, series: PowerSeries | None, regions: Sequence[Box] = ()
) -> tuple[Observation, tuple[str, ...], bool]:
    """The observation less any unusable power, notes, and whether it is outside the training data's range."""
    notes, unlike = [], []
    watts = np.empty(0) if observation.power is None else observation.power[np.isfinite(observation.power)]
    if series and series.interval > 1.1 * WINDOW:
        notes.append(_TOO_COARSE)
    elif observation.crops is None and 0 < len(watts) < _FEWEST_READINGS:
        notes.append(f"power alone needs {_FEWEST_READINGS} readings in 5 minutes, and there are fewer")
    elif len(watts) and observation.rated_power:
        if not _FRACTIONS[0] <= watts.mean() / observation.rated_power <= _FRACTIONS[1]:
            unlike.append(
                "the power is far from the rated power, as if the device were off or the unit wrong"
            )
    elif len(watts) and not watts.any():
        unlike.append("the power is zero, as if the device were off")
    if observation.crops is not None and observation.reference is not None:
        if not _AIR[0] <= observation.reference <= _AIR[1]:
            unlike.append("the frame's cool parts are not the {} to {} °C of a server room".format(*_AIR))
        if observation.crops.max() - observation.reference < _LEAST_RISE:
            unlike.append("the regions are as cool as the room, so the device is off or its box misplaced")
        if any(
            right - left < _REGION[0] or bottom - top < _REGION[1] for left, top, right, bottom in regions
        ):
            unlike.append("a region is smaller than {}x{} pixels, too coarse to classify".format(*_REGION))
    return replace(observation, power=None) if notes else observation, (*notes, *unlike), bool(unlike)


class FrameOrigin(NamedTuple):
    """The frame that an observation comes from."""

    name: str
    file: Path
    number: int
    episode: str


class RackObservation(NamedTuple):
    """A folder's observation. If `unlike`, it is outside the training data's range, as `notes` explain."""

    id: str
    device: str
    time: float
    zoned: bool
    origin: FrameOrigin | None
    observation: Observation
    notes: tuple[str, ...]
    unlike: bool
    withheld: bool = False  # its state is not to be given


class DeviceState(NamedTuple):
    """The classification of a `RackObservation`, and a row of predictions.csv."""

    id: str
    state: str
    fault: str
    probabilities: np.ndarray  # of STATES and then of the faults; NaN where they cannot be trusted
    device: str
    time: float
    zoned: bool
    sensors: str
    hottest: float  # °C
    origin: FrameOrigin | None
    notes: tuple[str, ...]
    unlike: bool


def read_observations(
    folder: RackFolder, failures: list[Failure], progress: Progress = silent
) -> Iterator[RackObservation]:
    """All observations, with one frame in memory at a time. Bad frames are appended to `failures`."""
    times: list[float] = []
    for part in folder.parts():
        yield from part_observations(folder, part, times, failures, progress)
    check_coverage(folder, times, failures)


def part_observations(
    folder: RackFolder, part: range, times: list[float], failures: list[Failure], progress: Progress
) -> Iterator[RackObservation]:
    """The observations of one part. Good frames' times are appended to `times`, bad frames to `failures`."""
    if not (folder.recording and folder.rack):
        yield from _of_power(folder, part)
        return
    for frame in folder.recording.frames(part, progress):
        found = frame if isinstance(frame, Failure) else _of_frame(frame, folder, folder.rack)
        if isinstance(found, Failure):
            failures.append(found)
        else:
            times.append(found[0].time)
            yield from found


def check_coverage(folder: RackFolder, times: list[float], failures: list[Failure]) -> None:
    """Refuse a folder with no good frame, or with telemetry of another time."""
    if not (folder.recording and folder.rack):
        return
    if not times:
        more = f" ({len(failures) - 1:,} more files failed too)" * (len(failures) > 1)
        raise InputError(failures[0].error + more)
    overlaps = (len(series.until(time, WINDOW).times) for time in times for series in folder.power.values())
    if folder.telemetry and not any(overlaps):
        _check_overlap(folder, np.array(times), folder.telemetry.files[0], folder.telemetry.zoned)


def _check_overlap(folder: RackFolder, times: np.ndarray, file: Path, zoned: bool) -> None:
    if np.isnan(times).all():
        raise InputError(
            f"{folder.path}: the frames have no times, so {file.name} cannot be matched to them. List file "
            f"and time in {LISTING}, or name the files like 2025-03-01_14-30-05"
        )
    first, last = (
        min(s.times[0] for s in folder.power.values()),
        max(s.times[-1] for s in folder.power.values()),
    )
    coarse = all(series.interval > WINDOW for series in folder.power.values())
    if not (coarse and ((first <= times) & (times <= last)).any()):
        raise InputError(
            f"{file}: the telemetry does not overlap the frames: no frame has a reading in the "
            f"{WINDOW / 60:g} minutes before it. The telemetry runs from {iso_time(first, zoned)} to "
            f"{iso_time(last, zoned)}, and the frames from {iso_time(np.nanmin(times), zoned)} to "
            f"{iso_time(np.nanmax(times), zoned)}. Check the clocks and --timezone"
        )


def _of_frame(frame: RackFrame, folder: RackFolder, rack: Rack) -> list[RackObservation] | Failure:
    timed = not np.isnan(frame.time)
    if folder.telemetry and timed and frame.zoned != folder.telemetry.zoned:
        zoned, bare = (frame.file, folder.telemetry.files[0])[:: 1 if frame.zoned else -1]
        raise InputError(f"{bare}: its times have no zone, unlike those of {zoned}; give it with --timezone")
    power = {name: (series.times, series.watts) for name, series in folder.power.items()}
    devices = {name_key(device.name): device for device in rack.layout.devices}
    try:
        if unknown := [name for name in frame.devices if name_key(name) not in devices]:
            raise InputError(f"{LISTING} lists the device {unknown[0]!r}, which the layout lacks")
        if frame.thermogram and rack.size and (size := frame.thermogram.shape[::-1]) != rack.size:
            raise InputError("has {}x{} pixels, but the layout is for {}x{}".format(*size, *rack.size))
        wanted = set(map(name_key, frame.devices)) or devices
        layout = replace(rack.layout, devices=tuple(d for key, d in devices.items() if key in wanted))
        picture = frame.thermogram.temperature if frame.thermogram else None
        seen = observe(picture, frame.time, layout, power if timed else None)
    except InputError as error:
        return Failure(frame.file, f"{frame.file}: {error}")
    origin, found = FrameOrigin(frame.name, frame.file, frame.number, frame.episode), []
    for device, whole in zip(layout.devices, seen, strict=True):
        observation, notes, unlike = checked_inputs(
            whole, folder.power.get(device.name), layout.region_boxes(device)
        )
        if whole.crops is None and frame.thermogram:
            notes += ("most of a region's pixels have no temperature",)
        if whole.power is None and device.name in folder.power and _TOO_COARSE not in notes:
            notes += (_NO_POWER if timed else _NO_TIME,)
        name = f"{frame.name}:{device.name}"
        found.append(
            RackObservation(name, device.name, frame.time, frame.zoned, origin, observation, notes, unlike)
        )
    return found


def _of_power(folder: RackFolder, part: range) -> Iterator[RackObservation]:
    zoned = bool(folder.telemetry and folder.telemetry.zoned)
    rated = {device.name: device.rated_power for device in folder.rack.layout.devices} if folder.rack else {}
    moments = folder.moments
    if (count := sum(map(len, moments.values()))) > MOST:
        raise InputError(
            f"{folder.path}: {count:,} observations are above the limit of {MOST:,}; divide them"
        )
    for name, series in list(folder.power.items())[part.start : part.stop]:
        for time in moments[name].tolist():
            whole = Observation(None, None, recent_power(series.times, series.watts, time), rated.get(name))
            yield RackObservation(
                f"{iso_time(time, zoned)}:{name}", name, time, zoned, None, *checked_inputs(whole, series)
            )
