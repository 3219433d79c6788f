"""The sections of the rack's reports: frames with each device's state, timelines, and test scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from thermojax.constants import DAY
from thermojax.imaging.thermogram import Thermogram
from thermojax.rack.data.folder import DeviceState, FrameOrigin, RackFolder
from thermojax.rack.data.telemetry import PowerSeries, iso_time
from thermojax.rack.layout import Layout
from thermojax.rack.observations import STATES, UNKNOWN, WINDOW
from thermojax.report import plots
from thermojax.report.page import Badge, Page, Tone, number
from thermojax.report.sections import add_rows
from thermojax.report.training import MODELS
from thermojax.workflow.result import Record

Devices = Mapping[str, Sequence[DeviceState]]
_MOST_LINES, _MOST_CURVES, _MOST_CHANGES = 48, 12, 100
_SCORES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_TONES: dict[str, Tone] = {UNKNOWN: "info", "Normal": "good", "Warning": "warning", "Critical": "bad"}
# Colour and height of a state's mark. The height is for colour-blind readers.
_STYLES = {UNKNOWN: ("#999999", 4), "Normal": ("#009E73", 6), "Warning": ("#E69F00", 11)}
_STYLES["Critical"] = ("#B2182B", 17)
_POINTS = 1500


def add_states(page: Page, results: Record, folder: RackFolder, devices: Devices) -> None:
    """The sections of `classify`: a table of the devices, the rack, timelines and alarms."""
    if results["model"] == "shipped":
        page.note(
            "The shipped model was trained on simulated racks only. Check its answers against your own "
            "equipment, and fine-tune it with thermojax rack train."
        )
    page.heading("Devices")
    header = ("Device", "Latest", *STATES[1:], "First Critical", "Mean power (W)", "Read every (s)")
    add_rows(page, header, [_device_row(device, devices) for device in results["devices"]])
    _add_rack_views(page, folder, devices)
    _add_timelines(page, folder, devices)
    _add_changes(page, devices)


def add_image_classes(page: Page, images: Sequence[Record]) -> None:
    """The section of `classify` for a model of class folders."""
    page.note("Every image gets one of the trained classes, even one that shows something else.")
    page.heading("Images, the least certain first")
    ordered = sorted(images, key=lambda image: image["probability"])
    rows = [[image["file"], image["state"], number(image["probability"])] for image in ordered]
    add_rows(page, ("Image", "Class", "Probability"), rows)


def add_scores(page: Page, scores: Record) -> None:
    """The sections of `train`: each model's test scores and confusion matrix."""
    shown = _SCORES | ({"fault_accuracy": "Fault accuracy"} if "fault_accuracy" in scores["trained"] else {})
    rows = [[MODELS[key], *(number(own.get(name), ".3f") for name in shown)] for key, own in scores.items()]
    page.table(["Method", *shown.values()], rows, "On the test examples, which training never saw")
    for key, own in scores.items():
        rows = [
            [name, *counts, number(each["recall"] if each["count"] else None, ".3f")]
            for (name, each), counts in zip(own["classes"].items(), own["confusion"], strict=True)
        ]
        page.table(["Ground truth", *own["classes"], "Recall"], rows, f"{MODELS[key]}: confusion matrix")


def _badge(row: DeviceState) -> Badge:
    return Badge(_finding(row.state, row.fault) + " (a guess)" * row.unlike, _TONES[row.state])


def _device_row(device: Record, devices: Devices) -> list:
    power = device["power"] or {}
    return [
        device["device"],
        _badge(devices[device["device"]][-1]),
        *(device["states"].get(state, 0) for state in STATES[1:]),
        device["first_critical"],
        *(number(power.get(key), ".0f") for key in ("mean_w", "interval_s")),
    ]


def _urgency(rows: Sequence[DeviceState]) -> tuple[int, ...]:
    return tuple(sum(row.state == state for row in rows) for state in STATES[:0:-1])


def _add_rack_views(page: Page, folder: RackFolder, devices: Devices) -> None:
    if not (folder.recording and folder.recording.files and folder.rack):
        return
    frames: dict[FrameOrigin, list[DeviceState]] = defaultdict(list)
    for row in (row for rows in devices.values() for row in rows):
        if row.origin:
            frames[row.origin].append(row)
    newest_first = sorted(frames, key=lambda origin: np.nan_to_num(frames[origin][0].time))[::-1]
    worst = max(newest_first, key=lambda origin: _urgency(frames[origin]))
    page.heading("The rack")
    for origin, title in ({worst: "The worst frame"} | {newest_first[0]: "The latest frame"}).items():
        frame = folder.recording.reading.one(origin.file, origin.number)
        rows = frames[origin]
        title = f"{title}: {origin.name} {iso_time(rows[0].time, rows[0].zoned)}"
        add_rack(page, title, frame, folder.rack.layout, {r.device: (r.state, r.fault) for r in rows})


def _add_timelines(page: Page, folder: RackFolder, devices: Devices) -> None:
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
    page.figure(_state_timeline(lines, clock), "The state of each device at each observation.")
    for name in ranked[:_MOST_CURVES]:
        peaks, power = np.array([row.hottest for row in devices[name]]), folder.power.get(name)
        if power and clock and np.isfinite(known := times[name]).any():
            start, end = float(np.nanmin(known)), float(np.nanmax(known))
            power = power.until(end, end - start + WINDOW)
        shown = power if power and len(power.times) and clock else None
        if shown or np.isfinite(peaks).any():
            page.figure(_device_timeline(shown, times[name], peaks, clock), f"Above: {name}.")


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
                iso_time(r.time, r.zoned),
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


def _finding(state: str, fault: str) -> str:
    return state if fault in ("", "none") else f"{state}: {fault.replace('_', ' ').replace('cpu', 'CPU')}"


def add_rack(
    page: Page, title: str, frame: Thermogram, layout: Layout, found: Mapping[str, tuple[str, str]]
) -> None:
    """A frame with a box on each device in `found`, which maps its name to its state and fault."""
    rows, columns = frame.shape
    figure = Figure(figsize=(9, 4.6), dpi=130)
    axes = figure.add_axes((0.1, 0.02, 0.56, 0.96), anchor="W")
    axes.set_axis_off()
    colours = axes.imshow(frame.temperature, "gray", extent=(0, columns, rows, 0))  # colour is for the states
    figure.colorbar(colours, axes.inset_axes((-0.04, 0, 0.025, 1)), location="left", label="°C")
    shown = [(place, device) for place, device in enumerate(layout.devices, 1) if device.name in found]
    keys, size = {}, min(9, 180 / max(len(shown), 1))  # pt
    for place, device in shown:
        (left, top, right, bottom), colour = device.box, _STYLES[found[device.name][0]][0]
        box = Rectangle((left, top), right - left, bottom - top, fill=False, color=colour, linewidth=1.6)
        keys[f"{place}  {device.name[-14:]} – {_finding(*found[device.name])}"] = axes.add_patch(box)
        tag = {"boxstyle": "square,pad=0.2", "color": colour}
        axes.text(left, (top + bottom) / 2, str(place), c="w", size=size, ha="right", va="center", bbox=tag)
    labels = [label.replace("$", r"\$") for label in keys]
    axes.legend(keys.values(), labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=size, frameon=False)
    page.figure(figure, f"{title}.")


def _state_timeline(devices: Mapping[str, tuple[np.ndarray, Sequence[str]]], clock: str | None) -> Figure:
    """A line of states for each device, over seconds on that `clock`, or without one over frame numbers."""
    figure, axes = _canvas(clock, "", max(1.8, 1.0 + 0.32 * len(devices)))
    for row, (times, states) in enumerate(devices.values()):
        for state, (colour, size) in _STYLES.items():
            at = _along(times[np.equal(states, state)], clock)
            width = 5 if len(times) < 60 else 1.2
            axes.plot(at, np.full(len(at), row), "|", color=colour, markersize=size, markeredgewidth=width)
    axes.set_yticks(range(len(devices)), [name[-14:] for name in devices], parse_math=False, fontsize=8)
    axes.set_ylim(len(devices) - 0.4, -0.6)
    keys = [Line2D([], [], color=c, marker="|", ms=size, mew=5, ls="") for c, size in _STYLES.values()]
    figure.legend(keys, _STYLES, loc="upper right", frameon=False, fontsize=9, labelspacing=1.1)
    return figure


def _device_timeline(
    power: PowerSeries | None, times: np.ndarray, peaks: np.ndarray, clock: str | None
) -> Figure:
    """A device's power, and the hottest point of its regions at `times`."""
    figure, axes = _canvas(clock, "Power (W)" if power else "Hottest (°C)", 2.0)
    if power:
        # The minimum and maximum of each stretch, so that thinning hides no spike.
        starts = plots.spread(len(power.times), _POINTS)
        watts = np.stack([each.reduceat(power.watts, starts) for each in (np.minimum, np.maximum)], axis=1)
        steps = np.diff(power.times[starts], append=np.inf)
        gaps = np.where(steps > 5 * np.median(steps), np.nan, watts[:, 1])
        at = _along(power.times[starts].repeat(3), clock)
        axes.plot(at, np.c_[watts, gaps].ravel(), color=plots.COLOURS[1], linewidth=0.8)
        axes.yaxis.label.set_color(plots.COLOURS[1])
    if np.isfinite(peaks).any():
        axes = axes.twinx() if power else axes
        axes.plot(_along(times, clock), peaks, ".", color=plots.COLOURS[0], ms=7 if len(times) < 100 else 3)
        axes.set_ylabel("Hottest (°C)", color=plots.COLOURS[0])
        axes.spines["top"].set_visible(False)
    return figure


def _along(times: np.ndarray, clock: str | None) -> np.ndarray:
    return times / DAY if clock else times  # matplotlib counts days since 1970


def _canvas(clock: str | None, label: str, height: float) -> tuple[Figure, Axes]:
    figure, axes = plots.canvas(f"Time ({clock})" if clock else "Frame", label, height)
    if clock:
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=9))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return figure, axes
