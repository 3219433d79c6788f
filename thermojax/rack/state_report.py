"""The report of `thermojax rack classify`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from thermojax.rack import views
from thermojax.rack.clocks import spelt
from thermojax.rack.doubts import WINDOW
from thermojax.rack.folder import Folder
from thermojax.rack.outcome import Outcome, Record
from thermojax.rack.sightings import Origin
from thermojax.rack.states import STATES
from thermojax.rack.verdicts import Verdict
from thermojax.report.page import Badge, Page, number
from thermojax.report.sections import add_failures, add_rows

Devices = Mapping[str, Sequence[Verdict]]
_MOST_LINES, _MOST_CURVES, _MOST_CHANGES = 48, 12, 100


def state_page(done: Outcome, folder: Folder, devices: Devices) -> Page:
    page = done.page(done.results["folder"])
    if done.results["model"] == "shipped":
        page.note(
            "The shipped model learnt from simulated racks only. Check its answers against your own "
            "equipment, and fine-tune it with thermojax rack train."
        )
    page.heading("Devices")
    header = ("Device", "Latest", *STATES[1:], "First Critical", "Mean power (W)", "Read every (s)")
    add_rows(page, header, [_device_row(device, devices) for device in done.results["devices"]])
    _add_rack_views(page, folder, devices)
    _add_timelines(page, folder, devices)
    _add_changes(page, devices)
    add_failures(page, [failure.error for failure in done.failures])
    return page


def _badge(row: Verdict) -> Badge:
    return Badge(views.finding(row.state, row.fault) + " (a guess)" * row.unlike, views.TONES[row.state])


def _device_row(device: Record, devices: Devices) -> list:
    power = device["power"] or {}
    return [
        device["device"],
        _badge(devices[device["device"]][-1]),
        *(device["states"].get(state, 0) for state in STATES[1:]),
        device["first_critical"],
        *(number(power.get(key), ".0f") for key in ("mean_w", "interval_s")),
    ]


def _urgency(rows: Sequence[Verdict]) -> tuple[int, ...]:
    return tuple(sum(row.state == state for row in rows) for state in STATES[:0:-1])


def _add_rack_views(page: Page, folder: Folder, devices: Devices) -> None:
    if not (folder.recording and folder.recording.files and folder.rack):
        return
    frames: dict[Origin, list[Verdict]] = defaultdict(list)
    for row in (row for rows in devices.values() for row in rows):
        if row.origin:
            frames[row.origin].append(row)
    newest_first = sorted(frames, key=lambda origin: np.nan_to_num(frames[origin][0].time))[::-1]
    worst = max(newest_first, key=lambda origin: _urgency(frames[origin]))
    page.heading("The rack")
    for origin, title in ({worst: "The worst frame"} | {newest_first[0]: "The latest frame"}).items():
        frame = folder.recording.reading.one(origin.file, origin.number)
        rows = frames[origin]
        title = f"{title}: {origin.name} {spelt(rows[0].time, rows[0].zoned)}"
        views.add_rack(page, title, frame, folder.rack.layout, {r.device: (r.state, r.fault) for r in rows})


def _add_timelines(page: Page, folder: Folder, devices: Devices) -> None:
    timed = [row for rows in devices.values() for row in rows if np.isfinite(row.time)]
    clock = None if not timed else "UTC" if timed[0].zoned else "as logged"
    times = {
        name: np.array([row.time for row in rows]) if clock else np.arange(len(rows))
        for name, rows in devices.items()
    }
    ranked = sorted(devices, key=lambda name: _urgency(devices[name]), reverse=True)
    lines = {
        n: (times[n], [row.state for row in rows]) for n, rows in devices.items() if n in ranked[:_MOST_LINES]
    }
    page.heading("Timelines")
    page.figure(views.state_timeline(lines, clock), "The state of each device at each observation.")
    for name in ranked[:_MOST_CURVES]:
        peaks, power = np.array([row.hottest for row in devices[name]]), folder.power.get(name)
        if power and clock and np.isfinite(known := times[name]).any():
            start, end = float(np.nanmin(known)), float(np.nanmax(known))
            power = power.until(end, end - start + WINDOW)
        shown = power if power and len(power.times) and clock else None
        if shown or np.isfinite(peaks).any():
            page.figure(views.device_timeline(shown, times[name], peaks, clock), f"Above: {name}.")


def _add_changes(page: Page, devices: Devices) -> None:
    changes = [
        row
        for rows in devices.values()
        for before, row in zip([None, *rows], rows, strict=False)
        if row.state in STATES[1:] and row.state != (before and before.state)
    ]
    if changes:
        changes.sort(key=lambda row: -np.nan_to_num(row.time))
        rows = [
            [
                spelt(r.time, r.zoned),
                r.id,
                _badge(r),
                number(r.probabilities[STATES.index(r.state)]),
                r.sensors,
            ]
            for r in changes[:_MOST_CHANGES]
        ]
        page.heading("Alarms")
        caption = f"The latest {len(rows)} of {len(changes):,} changes to Warning or Critical"
        page.table(("Time", "Observation", "Finding", "Probability", "Sensors"), rows, caption)
