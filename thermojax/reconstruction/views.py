"""The paper's views of one predicted field: maps, residuals, profiles, radial decay and the 3-D surface."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from thermojax.reconstruction.fields import Field
from thermojax.reconstruction.resizing import cropped, frame_of
from thermojax.report.plots import COLOURS, colour_bar, spread

_LONGEST_SIDE = 640  # samples in a map
_Z90 = 1.645
_PREDICTED, _TRUE = COLOURS[0], COLOURS[-1]


class View(NamedTuple):
    """What the figures of one picture draw."""

    picture: np.ndarray
    field: Field
    truth: np.ndarray | None

    @classmethod
    def of(cls, picture: np.ndarray, field: Field, truth: np.ndarray | None) -> "View":
        """Of the scene alone. A model that is given a bar's box answers for our margin too."""
        scene = frame_of(picture).shape
        field = replace(field, temperature=cropped(field.temperature, scene), std=cropped(field.std, scene))
        return cls(picture, field, None if truth is None else cropped(truth, field.std.shape))

    @property
    def hottest(self) -> tuple[int, int]:
        """The row and column of the highest predicted temperature."""
        row, column = np.unravel_index(np.nanargmax(self.field.temperature), self.field.temperature.shape)
        return int(row), int(column)


def maps(view: View) -> Figure:
    """The paper's Figures 6, 8 and 10."""
    field, truth = view.field, view.truth
    count = 4 + 2 * (truth is not None) + (field.source is not None)
    columns = 2 if count == 4 else 3
    aspect = float(np.clip(field.std.shape[0] / field.std.shape[1], 0.3, 1.4))
    figure, panels = _grid(
        count, columns, 10 / columns * 0.76 * aspect + 0.5, left=0.02, bottom=0.1, width=0.76
    )
    axes = iter(panels)
    both = [field.temperature] if truth is None else [field.temperature, truth]
    heat = {"cmap": "inferno", "vmin": np.nanquantile(both, 0.005), "vmax": np.nanmax(both)}
    _map(next(axes), "Picture", view.picture)
    _map(next(axes), "Predicted (°C)", field.temperature, **heat)
    if truth is not None:
        _map(next(axes), "True (°C)", truth, **heat)
        _map(
            next(axes),
            "Predicted − true (K)",
            field.temperature - truth,
            **_signed(field.temperature - truth),
        )
    top = np.nanquantile(field.std, 0.995)
    _map(next(axes), "Standard deviation (K)", field.std, cmap="viridis", vmin=0, vmax=top)
    _contours(next(axes), field, heat)
    if field.source is not None:
        _map(next(axes), "Source map (K per pixel²)", field.source, **_signed(field.source))
    return figure


def curves(view: View) -> Figure:
    """The paper's Figures 2 and 9."""
    figure, panels = _grid(6 if view.truth is not None else 5, 3, 2.7, left=0.19, bottom=0.5, width=0.77)
    row, column = view.hottest
    _profile(panels[0], view, np.s_[row, :], f"Along row {row}", "Column")
    _profile(panels[1], view, np.s_[:, column], f"Along column {column}", "Row")
    _radial_decay(panels[2], view)
    _histogram(panels[3], "Predicted temperatures", "°C", view.field.temperature)
    if view.truth is not None:
        _histogram(panels[4], "Residuals", "Predicted − true (K)", view.field.temperature - view.truth)
    for axes in panels[:-1]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.ticklabel_format(axis="x", useOffset=False)
    box = panels[-1].get_position()
    panels[-1].remove()
    place = (box.x0 - 0.07, box.y0 - 0.07, box.width + 0.04, box.height + 0.07)
    _surface(figure.add_axes(place, projection="3d"), view.field.temperature)
    return figure


def _grid(
    count: int, columns: int, high: float, *, left: float, bottom: float, width: float
) -> tuple[Figure, list[Axes]]:
    """Cells `high` inches tall, with `bottom` inches below each panel. The rest are shares of the width."""
    rows = -(-count // columns)
    figure = Figure(figsize=(10, rows * high), dpi=110)
    panels = []
    for row, column in (divmod(index, columns) for index in range(count)):
        y, height = (rows - 1 - row + bottom / high) / rows, (high - bottom - 0.35) / high / rows
        panels.append(figure.add_axes(((column + left) / columns, y, width / columns, height)))
        panels[-1].tick_params(labelsize=8)
    return figure, panels


def _step(values: np.ndarray, longest: int) -> int:
    return -(-max(values.shape[:2]) // longest)


def _map(axes: Axes, title: str, values: np.ndarray, **colours: Any) -> None:
    step = _step(values, _LONGEST_SIDE)
    extent = (-0.5, values.shape[1] - 0.5, values.shape[0] - 0.5, -0.5)
    image = axes.imshow(values[::step, ::step], extent=extent, **colours)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=10)
    if colours:
        colour_bar(axes.figure, axes, image, "")  # type: ignore[arg-type]
        axes.child_axes[0].tick_params(labelsize=8)


def _signed(values: np.ndarray) -> dict[str, Any]:
    limit = float(np.nanquantile(np.abs(values), 0.995)) or 1.0
    return {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}


def _contours(axes: Axes, field: Field, heat: dict[str, Any]) -> None:
    step = _step(field.std, 160)
    # Smoothed, or the noise of a few passes would draw a ring around every other pixel.
    std = ndimage.uniform_filter(np.nan_to_num(field.std), 2 * step)[::step, ::step]
    level = float(np.quantile(std, 0.9))
    _map(axes, f"Least certain tenth: over {level:.2g} K", field.temperature, **heat)
    if min(std.shape) > 1 and std.min() < level < std.max():
        y, x = (step * np.arange(side) for side in std.shape)
        axes.contour(x, y, std, [level], colors="#35e0ff", linewidths=0.8)


def _profile(axes: Axes, view: View, line: Any, title: str, label: str) -> None:
    temperature, reach = view.field.temperature[line], _Z90 * view.field.std[line]
    x = np.arange(len(temperature))
    axes.fill_between(x, temperature - reach, temperature + reach, color=_PREDICTED, alpha=0.25, linewidth=0)
    _compare(axes, x, temperature, None if view.truth is None else view.truth[line])
    _label(axes, title, label, "°C")


def _radial_decay(axes: Axes, view: View) -> None:
    (row, column), shape = view.hottest, view.field.temperature.shape
    rings = np.hypot(np.arange(shape[0])[:, None] - row, np.arange(shape[1]) - column).round().astype(int)
    count = max(min(shape) // 2, 2)

    def means(values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values) & (rings < count)
        with np.errstate(invalid="ignore"):
            return np.bincount(rings[known], values[known], count) / np.bincount(rings[known], None, count)

    truth = None if view.truth is None else means(view.truth)
    _compare(axes, np.arange(count), means(view.field.temperature), truth)
    _label(axes, "Radial decay", "Pixels from the hottest", "Mean °C")
    axes.legend(frameon=False, fontsize=8)


def _compare(axes: Axes, x: np.ndarray, predicted: np.ndarray, truth: np.ndarray | None) -> None:
    axes.plot(x, predicted, color=_PREDICTED, linewidth=1.3, label="Predicted")
    if truth is not None:
        axes.plot(x, truth, color=_TRUE, linewidth=0.9, linestyle="dashed", label="True")


def _histogram(axes: Axes, title: str, label: str, values: np.ndarray) -> None:
    counts, edges = np.histogram(values[np.isfinite(values)].astype(float), 80)
    axes.stairs(counts, edges, fill=True, color=COLOURS[1])
    axes.set_yscale("log")
    axes.minorticks_off()
    _label(axes, title, label, "Pixels")


def _surface(axes: Any, temperature: np.ndarray) -> None:
    # Each facet takes the highest pixel under it, so that a small hot spot keeps its height.
    y, x = (spread(side, 48) for side in temperature.shape)
    heights = np.fmax.reduceat(np.fmax.reduceat(temperature, y, 0), x, 1)
    axes.plot_surface(*np.meshgrid(x, y), heights, cmap="inferno", linewidth=0, antialiased=False)
    axes.invert_yaxis()
    axes.tick_params(labelsize=7, pad=0)
    axes.locator_params(nbins=4)
    axes.set_title("Predicted surface (°C)", fontsize=10)


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set_title(title, fontsize=10)
    axes.set_xlabel(x, fontsize=9)
    axes.set_ylabel(y, fontsize=9)
