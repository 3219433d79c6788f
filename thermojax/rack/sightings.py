"""A folder as observations: each device in each frame with the power before it, or the power alone."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.workflows.batch import Failure
from thermojax.progress import Progress, silent
from thermojax.rack.clocks import spelt
from thermojax.rack.doubts import TOO_COARSE, WINDOW, screened
from thermojax.rack.folder import LISTING, Folder
from thermojax.rack.frames import Frame
from thermojax.rack.layout_file import Rack
from thermojax.rack.observations import Observation, observe, recent_power
from thermojax.rack.telemetry import name_key

MOST = 1_000_000
_PART = 32  # files
_NO_TIME = f"the frame has no time to find its power by; give one in {LISTING}, or --rate for a sequence"
_NO_POWER = f"there is no power reading in the {WINDOW / 60:g} minutes before"


class Origin(NamedTuple):
    """The frame of a sighting."""

    name: str
    file: Path
    number: int
    episode: str


class Sighting(NamedTuple):
    """`unlike` says that the observation is outside what the model has seen, and `notes` say how."""

    id: str
    device: str
    time: float
    zoned: bool
    origin: Origin | None
    observation: Observation
    notes: tuple[str, ...]
    unlike: bool


def sightings(folder: Folder, failures: list[Failure], progress: Progress = silent) -> Iterator[Sighting]:
    """One frame is in memory at a time. Bad ones join `failures`; a bad folder may raise at the end."""
    times: list[float] = []
    yield from part_sightings(folder, slice(None), times, failures, progress)
    check_whole(folder, times, failures)


def parts_of(folder: Folder) -> list[slice]:
    """Runs of its files or, with power alone, its devices one by one."""
    if not (folder.recording and folder.rack):
        return [slice(index, index + 1) for index in range(len(folder.power))]
    return [slice(first, first + _PART) for first in range(0, len(folder.recording.files) or 1, _PART)]


def part_sightings(
    folder: Folder, part: slice, times: list[float], failures: list[Failure], progress: Progress
) -> Iterator[Sighting]:
    """Each good frame's time joins `times`, and each bad one `failures`."""
    if not (folder.recording and folder.rack):
        yield from _of_power(folder, part)
        return
    for frame in folder.recording.frames(progress, part):
        found = frame if isinstance(frame, Failure) else _of_frame(frame, folder, folder.rack)
        if isinstance(found, Failure):
            failures.append(found)
        else:
            times.append(found[0].time)
            yield from found


def check_whole(folder: Folder, times: list[float], failures: list[Failure]) -> None:
    """Refuse a folder with no good frame, or with telemetry of another time."""
    if not (folder.recording and folder.rack):
        return
    if not times:
        more = f" ({len(failures) - 1:,} more files failed too)" * (len(failures) > 1)
        raise InputError(failures[0].error + more)
    overlaps = (len(series.until(time, WINDOW).times) for time in times for series in folder.power.values())
    if folder.telemetry and not any(overlaps):
        _check_overlap(folder, np.array(times), folder.telemetry.files[0], folder.telemetry.zoned)


def _check_overlap(folder: Folder, times: np.ndarray, file: Path, zoned: bool) -> None:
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
            f"{WINDOW / 60:g} minutes before it. The telemetry runs from {spelt(first, zoned)} to "
            f"{spelt(last, zoned)}, and the frames from {spelt(np.nanmin(times), zoned)} to "
            f"{spelt(np.nanmax(times), zoned)}. Check the clocks and --timezone"
        )


def _of_frame(frame: Frame, folder: Folder, rack: Rack) -> list[Sighting] | Failure:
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
    origin, found = Origin(frame.name, frame.file, frame.number, frame.episode), []
    for device, whole in zip(layout.devices, seen, strict=True):
        observation, notes, unlike = screened(
            whole, folder.power.get(device.name), layout.region_boxes(device)
        )
        if whole.crops is None and frame.thermogram:
            notes += ("most of a region's pixels have no temperature",)
        if whole.power is None and device.name in folder.power and TOO_COARSE not in notes:
            notes += (_NO_POWER if timed else _NO_TIME,)
        name = f"{frame.name}:{device.name}"
        found.append(Sighting(name, device.name, frame.time, frame.zoned, origin, observation, notes, unlike))
    return found


def _of_power(folder: Folder, part: slice) -> Iterator[Sighting]:
    zoned = bool(folder.telemetry and folder.telemetry.zoned)
    rated = {device.name: device.rated_power for device in folder.rack.layout.devices} if folder.rack else {}
    moments = folder.moments
    if (count := sum(map(len, moments.values()))) > MOST:
        raise InputError(
            f"{folder.path}: {count:,} observations are above the limit of {MOST:,}; divide them"
        )
    for name, series in list(folder.power.items())[part]:
        for time in moments[name].tolist():
            whole = Observation(None, None, recent_power(series.times, series.watts, time), rated.get(name))
            yield Sighting(f"{spelt(time, zoned)}:{name}", name, time, zoned, None, *screened(whole, series))
