"""From a folder's observations to the state of each device, and to the result of `classify`."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from thermojax.files.tables import write_table
from thermojax.progress import Progress
from thermojax.rack.data.folder import (
    PREDICTIONS,
    DeviceState,
    FrameOrigin,
    RackFolder,
    RackObservation,
    check_coverage,
    part_observations,
)
from thermojax.rack.data.telemetry import iso_time
from thermojax.rack.model import Fusion
from thermojax.rack.observations import FAULTS, STATES, UNKNOWN, recent_power
from thermojax.workflow import Batch, Done, Failure, Result
from thermojax.workflow.result import Record

if TYPE_CHECKING:
    from thermojax.report.page import Page

_BATCH = 256
_UNCHECKED = "the power's clock is unchecked, and decides the state: {} if it is right, {} by the frame alone"
_UNTRAINED = "the model was not trained on the only sensor there is"


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Result):
    """The `Result` of a rack command, with its predictions.

    Attributes:
        predictions: The columns of predictions.csv by name. Empty after a training.
    """

    predictions: Mapping[str, Any] = field(default_factory=dict)


def device_states(model: Fusion, observations: Iterable[RackObservation]) -> Iterator[DeviceState]:
    stream = iter(observations)
    while batch := list(islice(stream, _BATCH)):
        used = [_sensors(model, one) for one in batch]
        known = [row for row, sensors in enumerate(used) if sensors != "none" and not batch[row].withheld]
        prediction = model.predict([batch[row].observation for row in known])
        states, faults = np.full(len(batch), UNKNOWN, object), np.full(len(batch), "", object)
        probabilities = np.full((len(batch), len(STATES) + len(FAULTS) - 1), np.nan)
        states[known] = [STATES[index] for index in prediction.state]
        probabilities[known, : len(STATES)] = prediction.states
        if prediction.faults is not None and (named := prediction.fault) is not None:
            faults[known] = [FAULTS[index] for index in named]
            probabilities[known, len(STATES) :] = prediction.faults[:, 1:]
        probabilities[[one.unlike for one in batch]] = np.nan
        for one, sensors, state, fault, own in zip(batch, used, states, faults, probabilities, strict=True):
            crops = one.observation.crops
            hottest = math.nan if crops is None else float(crops.max())
            notes = one.notes + (_UNTRAINED,) * (sensors == "none" and one.observation.sensors is not None)
            place = one.device, one.time, one.zoned
            yield DeviceState(
                one.id, state, fault, own, *place, sensors, hottest, one.origin, notes, one.unlike
            )


def _with_clock_doubts(
    model: Fusion, folder: RackFolder, observations: Iterator[RackObservation]
) -> Iterator[RackObservation]:
    """Each is withheld if its power decides the state, and would decide otherwise at a rival shift."""
    while folder.rivals and (batch := list(islice(observations, _BATCH))):
        rows = [row for row, one in enumerate(batch) if _sensors(model, one) == "both"]
        alone = [replace(batch[row].observation, power=None) for row in rows]
        stated, pictured = (
            model.predict(each).state for each in ([batch[r].observation for r in rows], alone)
        )
        for index in np.flatnonzero(stated != pictured):
            one, state = batch[rows[index]], stated[index]
            series = folder.power[one.device]
            powers = (recent_power(series.times, series.watts, one.time - shift) for shift in folder.rivals)
            others = [replace(one.observation, power=power) for power in powers if power is not None]
            if (model.predict(others).state != state).any():
                note = _UNCHECKED.format(STATES[state], STATES[pictured[index]])
                batch[rows[index]] = one._replace(notes=(*one.notes, note), withheld=True)
        yield from batch
    yield from observations


def _sensors(model: Fusion, one: RackObservation) -> str:
    image = one.observation.crops is not None and bool(model.taught[0])
    power = one.observation.power is not None and bool(model.taught[1])
    return ("none", "image", "power", "both")[image + 2 * power]


def classify_part(model: Fusion, folder: RackFolder, part: range, progress: Progress) -> Done:
    """Classify one of `folder.parts()`. The record has the fields of its rows, and its frames' times."""
    times: list[float] = []
    failures: list[Failure] = []
    observations = part_observations(folder, part, times, failures, progress)
    rows = list(device_states(model, _with_clock_doubts(model, folder, observations)))
    fields: dict[str, Any] = {name: [getattr(row, name) for row in rows] for name in DeviceState._fields}
    return Done([fields | {"probabilities": np.array(fields["probabilities"])}, times], failures=failures)


def _rows(fields: dict[str, Any]) -> Iterator[DeviceState]:
    """The rows of a record, which may have been through JSON."""
    paths = {file: Path(file) for file in {origin[1] for origin in fields["origin"] if origin}}
    origins = (one and FrameOrigin(one[0], paths[one[1]], *one[2:]) for one in fields["origin"])
    fields = fields | {"origin": origins, "notes": map(tuple, fields["notes"])}
    return map(DeviceState._make, zip(*(fields[name] for name in DeviceState._fields), strict=True))


def summarise_states(folder: RackFolder, name: str, model: str, batch: Batch) -> Outcome:
    """The result for the folder called `name`, from the records of `classify_part`."""
    check_coverage(folder, [time for _, times in batch.records for time in times], batch.failures)
    rows = [row for fields, _ in batch.records for row in _rows(fields)]
    # Frames with no time keep their order, before the rest.
    rows.sort(key=lambda row: -math.inf if math.isnan(row.time) else row.time)
    devices: dict[str, list[DeviceState]] = defaultdict(list)
    files: dict[Path, Counter[str]] = defaultdict(Counter)
    for row in rows:
        devices[row.device].append(row)
        if row.origin and folder.recording and folder.recording.files:
            files[row.origin.file][row.state] += 1
    counts, notes = Counter(row.state for row in rows), [*folder.notes, *_notes(rows, folder)]
    results = {
        "folder": name,
        "model": model,
        "observations": len(rows),
        "states": {state: counts[state] for state in (*STATES, UNKNOWN)},
        "sensors": dict(Counter(row.sensors for row in rows)),
        "clock": folder.clock and {"status": folder.clock.status, "shift_s": folder.clock.shift},
        "notes": notes,
        "devices": [_device(device, own, folder) for device, own in devices.items()],
        "images": [
            {"file": Path(os.path.relpath(file, folder.path)), "states": dict(states)}
            for file, states in files.items()
        ],
        "failed": 0,
    }
    headlines = {"Devices": f"{len(devices):,}", "Observations": f"{len(rows):,}"}
    headlines |= {
        state: f"{counts[state]:,}" for state in (*STATES, UNKNOWN) if counts[state] or state in STATES
    }

    def sections(page: "Page") -> None:
        from thermojax.rack.report import add_states

        add_states(page, results, folder, devices)

    columns = _prediction_columns(rows)
    return Outcome(
        "The state of a rack",
        headlines,
        results,
        predictions=columns,
        subtitle=name,
        notes=notes,
        sections=sections,
        files={PREDICTIONS: partial(write_table, columns=columns)},
    )


def _prediction_columns(rows: Sequence[DeviceState]) -> dict[str, Any]:
    names = [f"p_{name.lower()}" for name in (*STATES, *FAULTS[1:])]
    return {
        **{name: [getattr(row, name) for row in rows] for name in ("id", "state", "fault")},
        **dict(zip(names, np.array([row.probabilities for row in rows]).round(5).T, strict=True)),
        "device": [row.device for row in rows],
        "time": [iso_time(row.time, row.zoned) for row in rows],
        "sensors": [row.sensors for row in rows],
        "hottest_c": [round(row.hottest, 2) for row in rows],
        "note": ["; ".join(row.notes) for row in rows],
    }


def _device(name: str, rows: Sequence[DeviceState], folder: RackFolder) -> Record:
    def first(state: str) -> str | None:
        return next((iso_time(r.time, r.zoned) or r.id for r in rows if r.state == state), None)

    last, series = rows[-1], folder.power.get(name)
    return {
        "device": name,
        "latest": {"id": last.id, "state": last.state, "fault": last.fault, "unlike": last.unlike},
        "states": dict(Counter(row.state for row in rows)),
        "first_warning": first("Warning"),
        "first_critical": first("Critical"),
        "power": series
        and {
            "readings": len(series.times),
            "interval_s": series.interval,
            "mean_w": float(series.watts.mean()),
            "highest_w": float(series.watts.max()),
        },
    }


def _notes(rows: Sequence[DeviceState], folder: RackFolder) -> list[str]:
    notes, used = [], {row.sensors for row in rows} - {"none"}
    if not used:
        notes.append("No state could be given: every observation is Unknown.")
    elif used == {"power"}:
        notes.append("Only power was used. It shows little of a failing fan, so Normal is no all-clear.")
    elif used == {"image"}:
        notes.append(
            "Only the frames were used. Without power, a busy device is harder to tell from a faulty one."
        )
    if unlike := sum(row.unlike for row in rows):
        notes.append(
            f"{unlike:,} observations are outside the range of the training data. Their states are guesses, "
            "and have no probabilities."
        )
    if withheld := dict.fromkeys(
        row.device for row in rows if row.state == UNKNOWN and row.sensors != "none"
    ):
        notes.append(
            f"These may be faulty, depending on the clock: {', '.join(withheld)}. Give --clock-shift."
        )
    causes = Counter(note for row in rows for note in row.notes)
    notes += [f"In {count:,} of {len(rows):,} observations, {note}." for note, count in causes.items()]
    rated = (
        {device.name for device in folder.rack.layout.devices if device.rated_power} if folder.rack else ()
    )
    if used - {"image"} and (unrated := [name for name in folder.power if name not in rated]):
        notes.append(
            f"The layout gives no rated_power for {', '.join(unrated[:9])}, so only changes of power count, "
            "not its level."
        )
    return notes
