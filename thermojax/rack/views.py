"""The rack's pictures: a frame with each device's state, and timelines."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from thermojax.constants import DAY
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.workflows import plates
from thermojax.rack.doubts import UNKNOWN
from thermojax.rack.layout import Layout
from thermojax.rack.telemetry import Series
from thermojax.report import plots
from thermojax.report.page import Mark, Page, Tone

TONES: dict[str, Tone] = {UNKNOWN: "info", "Normal": "good", "Warning": "warning", "Critical": "bad"}
# The height of a state's mark tells it too, for those who cannot tell the colours.
_STYLES = {UNKNOWN: ("#999999", 4), "Normal": ("#009E73", 6), "Warning": ("#E69F00", 11)}
_STYLES["Critical"] = ("#B2182B", 17)
_POINTS = 1500


def finding(state: str, fault: str) -> str:
    return state if fault in ("", "none") else f"{state}: {fault.replace('_', ' ').replace('cpu', 'CPU')}"


def add_rack(
    page: Page, title: str, frame: Thermogram, layout: Layout, found: Mapping[str, tuple[str, str]]
) -> None:
    """`found` has the state and the fault of the devices that are to be marked."""
    (rows, columns), marks, facts = frame.shape, [], {}
    for number, device in enumerate(layout.devices, 1):
        if device.name in found:
            left, top, right, bottom = np.divide(device.box, (columns, rows) * 2).tolist()
            marks.append(
                Mark(str(number), left, top, right - left, bottom - top, TONES[found[device.name][0]])
            )
            facts[f"{number}  {device.name}"] = finding(*found[device.name])
    page.plate(title, *plates.view(frame, plates.Layout()), marks, facts)


def state_timeline(devices: Mapping[str, tuple[np.ndarray, Sequence[str]]], clock: str | None) -> Figure:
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


def device_timeline(power: Series | None, times: np.ndarray, peaks: np.ndarray, clock: str | None) -> Figure:
    """A device's power, and the hottest point of its regions at `times`."""
    figure, axes = _canvas(clock, "Power (W)" if power else "Hottest (°C)", 2.0)
    if power:
        # The least and the most of each stretch, so that thinning hides no spike.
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
