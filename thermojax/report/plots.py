"""Plots that jobs share. They touch no global state, and draw every label literally, never as mathtext."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

# Told apart with any colour vision (Okabe and Ito's palette, less its yellow).
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("solid", "dashed", "dotted")


class PlotAxis(NamedTuple):
    """Values, and the label that says what they are and in which unit."""

    label: str
    values: Any


def time_axis(seconds: Any) -> PlotAxis:
    """Times in the unit that suits their span."""
    seconds = np.asarray(seconds)
    units = (("days", 86400, 4), ("h", 3600, 2), ("min", 60, 5), ("s", 1, 0))
    unit, size = next((unit, size) for unit, size, least in units if np.abs(seconds).max() >= least * size)
    return PlotAxis(f"Time ({unit})", seconds / size)


def canvas(x_label: str, y_label: str, height: float = 3.4) -> tuple[Figure, Axes]:
    """An empty, labelled plot as wide as a page, with room on its right for a legend or colour bar."""
    figure = Figure(figsize=(9, height), dpi=150)
    # Fixed margins: a layout engine would draw everything twice.
    axes = figure.add_axes((0.1, 0.55 / height, 0.75, 1 - 0.75 / height))
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    axes.set_title("", y=1)  # or Matplotlib would measure every label, to place a title above them
    axes.spines[["top", "right"]].set_visible(False)
    axes.ticklabel_format(useOffset=False)
    return figure, axes


def curves(
    x: PlotAxis, y_label: str, series: Mapping[str, Any], *, log: bool = False, legend_title: str = ""
) -> Figure:
    """Named curves over one axis, the first on top. NaN values are skipped."""
    figure, axes = canvas(x.label, y_label)
    for index, values in enumerate(map(np.asarray, series.values())):
        known = np.isfinite(values)
        style, colour = divmod(index, len(COLOURS))
        axes.plot(
            np.asarray(x.values)[known],
            values[known],
            color=COLOURS[colour],
            linestyle=DASHES[style % len(DASHES)],
            linewidth=1.6 if known.sum() < 2000 else 0.6,
            zorder=3 - index / len(series),
            marker="." if known.sum() < 20 else "",
        )
    if log:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.0e}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    _legend(figure, axes, list(series), legend_title)
    return figure


def family(x: PlotAxis, y_label: str, rows: Any, colour: PlotAxis) -> Figure:
    """Many curves `rows[curve, x]`, each coloured by a number."""
    figure, axes = canvas(x.label, y_label)
    points = np.stack(np.broadcast_arrays(x.values, rows), axis=-1)
    lines = LineCollection(list(points), array=np.asarray(colour.values), cmap="viridis", linewidths=1.0)
    axes.add_collection(lines)
    if np.size(x.values) == 1:
        axes.scatter(points[:, 0, 0], points[:, 0, 1], c=colour.values, cmap="viridis", s=8)
    axes.autoscale_view()
    axes.grid(alpha=0.25)
    colour_bar(figure, axes, lines, colour.label)
    return figure


def scatter(x: PlotAxis, y: PlotAxis, colour: PlotAxis | None = None) -> Figure:
    """One dot for each pair of values, coloured by a third if given."""
    figure, axes = canvas(x.label, y.label)
    size = 18 if np.size(x.values) < 500 else 4
    if colour is None:
        axes.scatter(x.values, y.values, s=size, color=COLOURS[0])
    else:
        dots = axes.scatter(x.values, y.values, s=size, c=colour.values, cmap="viridis")
        colour_bar(figure, axes, dots, colour.label)
    axes.grid(alpha=0.25)
    return figure


def field_map(
    x: PlotAxis, depth: PlotAxis, field: PlotAxis, *, interfaces: Sequence[float] = (), signed: bool = False
) -> Figure:
    """`field.values[x, depth]` in colour, depth downwards. `signed` centres the colours on zero."""
    figure, axes = canvas(x.label, depth.label, height=3.9)
    # No more samples than pixels, which bounds the time that a long run takes to draw.
    columns, rows = spread(len(x.values), 1000), spread(len(depth.values), 400)
    values = np.asarray(field.values)[np.ix_(columns, rows)].T
    limit = float(np.nanmax(np.abs(values))) or 1.0
    mesh = axes.pcolormesh(
        x.values[columns],
        depth.values[rows],
        values,
        shading="gouraud" if min(values.shape) > 1 and values.size < 20_000 else "nearest",
        cmap=colormaps["RdBu_r" if signed else "inferno"],
        vmin=-limit if signed else None,
        vmax=limit if signed else None,
    )
    for interface in interfaces:
        axes.axhline(interface, color="#333333" if signed else "white", linewidth=0.7, linestyle="dashed")
    axes.set_ylim(depth.values[-1], depth.values[0])
    colour_bar(figure, axes, mesh, field.label)
    return figure


def colour_bar(figure: Figure, axes: Axes, colours: ScalarMappable, label: str) -> None:
    """A scale to the right of a `canvas`."""
    slot = axes.inset_axes((1.025, 0, 0.025, 1))
    figure.colorbar(colours, cax=slot, format="{x:.5g}").set_label(label, parse_math=False)


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` indices, evenly spaced, the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _legend(figure: Figure, axes: Axes, labels: list[str], title: str) -> None:
    legend = figure.legend(
        axes.lines, [" "] * len(labels), loc="upper right", frameon=False, fontsize=9, title=title or None
    )
    # Set afterwards, since matplotlib hides a label that begins with an underscore.
    for text, label in zip([legend.get_title(), *legend.get_texts()], [title, *labels], strict=True):
        text.set(text=label, parse_math=False, fontsize=9)
    box = axes.get_position()
    left = legend.get_window_extent().x0 / figure.bbox.width
    axes.set_position((box.x0, box.y0, float(np.clip(left - 0.01, 0.5, box.x1)) - box.x0, box.height))
