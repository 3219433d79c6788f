"""The figures of the circuit-board reports."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thermojax.imaging.pictures.rendering import full_range
from thermojax.pcb.comparison import COLDER
from thermojax.pcb.descriptors import LEVELS
from thermojax.pcb.hot_spots import HotSpot
from thermojax.pcb.inspection import Inspection
from thermojax.pcb.records import Record
from thermojax.report import plots

OUTLINE, TRUTH = "#00E5FF", "#7CFC00"
MOST_CURVES = len(plots.COLOURS)
_MOST_LABELS = 20


def board(inspection: Inspection) -> Figure:
    """The frame with its outlines and isotherms, beside the radial profile of each of its hottest spots."""
    figure, (left, right) = _pair()
    temperature = inspection.thermogram.temperature
    _show(left, temperature, "°C")
    _outline(left, inspection.mask, OUTLINE)
    for number, spot in enumerate(inspection.hotspots[:MOST_CURVES], 1):
        rows, columns = _around(spot, temperature.shape)
        near = np.ma.masked_invalid(temperature[np.ix_(rows, columns)])
        if spot.rise_k > 0.01:
            levels = spot.peak_c - spot.rise_k * (1 - np.array(LEVELS))
            left.contour(columns, rows, near, levels, colors="white", linewidths=0.5, alpha=0.7)
        right.plot(
            *radial_profile(temperature, spot), color=plots.COLOURS[number - 1], label=f"Spot {number}"
        )
    for number, spot in enumerate(inspection.hotspots[:_MOST_LABELS], 1):
        _label(left, str(number), spot.row, spot.column, temperature.shape)
    if inspection.hotspots:
        right.set(xlabel="Distance from the spot's middle (pixels)", ylabel="Mean of the ring (°C)")
        right.legend(frameon=False, fontsize=8)
    else:
        right.hist(temperature[np.isfinite(temperature)], 60, color=plots.COLOURS[1])
        right.set(xlabel="Temperature (°C)", ylabel="Pixels")
    right.set_position((0.65, 0.15, 0.33, 0.8))
    right.spines[["top", "right"]].set_visible(False)
    right.grid(alpha=0.25)
    return figure


def radial_profile(temperature: np.ndarray, spot: HotSpot) -> tuple[np.ndarray, np.ndarray]:
    """The mean radius and mean temperature of rings a pixel wide about the middle of the spot's box."""
    (rows, columns), (top, left, bottom, right) = _around(spot, temperature.shape), spot.box
    radii = np.hypot(rows[:, None] - (top + bottom - 1) / 2, columns - (left + right - 1) / 2)
    near = temperature[np.ix_(rows, columns)]
    known = np.isfinite(near) & (radii <= max(near.shape) / 2)
    rings = radii[known].astype(int)
    counts = np.bincount(rings)
    radius, mean = (np.bincount(rings, of[known])[counts > 0] / counts[counts > 0] for of in (radii, near))
    return radius, mean


def difference(inspection: Inspection) -> Figure:
    """The good board as it was laid over the frame, and how the frame departs from it."""
    comparison, temperature = inspection.comparison, inspection.thermogram.temperature
    assert comparison and comparison.expected is not None
    figure, (left, right) = _pair()
    _show(left, comparison.expected, "Good board, at this ambient (°C)", limits=full_range(temperature))
    excess = temperature - comparison.expected
    most = max(float(np.nanmax(np.abs(excess))), 5)
    _show(right, excess, "Hotter than it (K)", "RdBu_r", (-most, most))
    _outline(right, inspection.mask, "black")
    for letter, part in zip(letters(len(comparison.parts)), comparison.parts, strict=True):
        right.plot(part.column, part.row, "v" if part.status == COLDER else "^", color="black", markersize=3)
        _label(right, letter, part.row, part.column, temperature.shape)
    return figure


def letters(count: int) -> list[str]:
    return [chr(ord("A") + number) for number in range(count)]


def heating(tracks: Sequence[Record]) -> Figure:
    """Each track's peak temperature against time."""
    key = "frames" if tracks[0]["times_s"] is None else "times_s"
    moments = np.unique(np.concatenate([track[key] for track in tracks]))
    series = {}
    for track in tracks:
        peaks = series[f"Track {track['track']}"] = np.full(len(moments), np.nan)
        peaks[np.searchsorted(moments, track[key])] = track["peaks_c"]
    return plots.curves(plots.Axis("Frame" if key == "frames" else "Time (s)", moments), "Peak (°C)", series)


def outlined(frames: Mapping[str, tuple[np.ndarray, np.ndarray, np.ndarray | None]]) -> Figure:
    """One or two titled frames, each with its true mask and, if given, the one found."""
    figure, pair = _pair()
    for axes, (title, (temperature, truth, found)) in zip(pair, frames.items(), strict=False):
        _show(axes, temperature, "°C")
        _outline(axes, truth, TRUTH)
        if found is not None:
            _outline(axes, found, OUTLINE)
        axes.set_title(title, parse_math=False, fontsize=9)
    pair[1].set_visible(len(frames) > 1)
    return figure


def _pair() -> tuple[Figure, tuple[Axes, Axes]]:
    figure = Figure(figsize=(10, 3.5), dpi=110)
    return figure, (figure.add_axes((0.04, 0.08, 0.38, 0.84)), figure.add_axes((0.54, 0.08, 0.38, 0.84)))


def _show(
    axes: Axes,
    values: np.ndarray,
    label: str,
    colours: str = "inferno",
    limits: tuple[float, float] | None = None,
) -> None:
    low, high = limits or full_range(values)
    axes.set_facecolor("#BBBBBB")
    picture = axes.imshow(values, colours, vmin=low, vmax=high)
    axes.autoscale(False)
    axes.tick_params(labelsize=8)
    axes.figure.colorbar(picture, cax=axes.inset_axes((1.02, 0, 0.035, 1)), label=label)


def _outline(axes: Axes, mask: np.ndarray, colour: str) -> None:
    if mask.any():
        rows, columns = (np.arange(-1, side + 1) for side in mask.shape)
        axes.contour(columns, rows, np.pad(mask, 1), [0.5], colors=colour, linewidths=1.1)


def _label(axes: Axes, text: str, row: int, column: int, shape: tuple[int, ...]) -> None:
    x, y = min(column + 0.02 * shape[1], 0.95 * shape[1]), max(row - 0.02 * shape[0], 0.06 * shape[0])
    axes.text(x, y, text, fontsize=8, bbox={"facecolor": "white", "alpha": 0.85, "pad": 1, "linewidth": 0})


def _around(spot: HotSpot, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the spot's box, and as much again on each side."""
    top, left, bottom, right = spot.box
    margin = max(bottom - top, right - left, 4)
    rows = np.arange(max(top - margin, 0), min(bottom + margin, shape[0]))
    return rows, np.arange(max(left - margin, 0), min(right + margin, shape[1]))
