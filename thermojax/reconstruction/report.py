"""The report's sections, with the paper's figures: maps, residuals, profiles, radial decay and a surface."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from thermojax.reconstruction.fields import Field, cropped, frame_of
from thermojax.report.page import Number, Page, number
from thermojax.report.plots import COLOURS, colour_bar, spread
from thermojax.report.sections import add_rows, shortener
from thermojax.report.training import MODELS
from thermojax.workflow.result import Record

METHODS = MODELS | {"inversion": "Plain inversion"}
_SCORES = ("RMSE (K)", "MAE (K)", "R²", "Bias (K)", "In the 90% interval")
_LONGEST_SIDE = 640  # samples in a map
_Z90 = 1.645
_PREDICTED, _TRUE = COLOURS[0], COLOURS[-1]


class FieldView(NamedTuple):
    """What the figures of one picture draw."""

    picture: np.ndarray
    field: Field
    truth: np.ndarray | None

    @classmethod
    def of(cls, picture: np.ndarray, field: Field, truth: np.ndarray | None) -> "FieldView":
        """Cropped to the scene: given a bar's box, a model also predicts over the margin."""
        scene = frame_of(picture).shape
        field = replace(field, temperature=cropped(field.temperature, scene), std=cropped(field.std, scene))
        field = replace(field, beyond=None if field.beyond is None else cropped(field.beyond, scene))
        return cls(picture, field, None if truth is None else cropped(truth, field.std.shape))

    @property
    def hottest(self) -> tuple[int, int]:
        """The row and column of the highest predicted temperature."""
        row, column = np.unravel_index(np.nanargmax(self.field.temperature), self.field.temperature.shape)
        return int(row), int(column)


def prediction_headlines(results: Record) -> dict[str, str]:
    images = results["images"]
    hottest = max(images, key=lambda image: image["max_c"])
    figures = {
        "Pictures": f"{len(images):,}",
        "Hottest": f"{hottest['max_c']:.1f} °C" + " or more" * (hottest["above_scale"] > 0),
        "Mean standard deviation": f"{np.mean([image['whole']['mean_std_k'] for image in images]):.2f} K",
    }
    if scores := results["scores"]:
        figures[f"RMSE, of {scores['pictures']:,} with ground truth"] = f"{scores['rmse_k']:.2f} K"
        figures["In the 90% interval"] = f"{scores['coverage_90']:.0%}"
    return figures


def training_headlines(scores: Record) -> dict[str, str]:
    figures = {
        f"{METHODS[key]}, test RMSE": f"{own['rmse_k']:.2f} K" if own else "cannot read these"
        for key, own in scores.items()
    }
    return figures | {"In the 90% interval": f"{scores['trained']['coverage_90']:.0%}"}


def add_predictions(page: Page, images: Sequence[Record], shown: Iterable[tuple[Record, FieldView]]) -> None:
    page.note(
        "These temperatures are estimated from colours. Radiometric data, where there is any, is better."
    )
    _add_pictures(page, images, shown)


def add_test(page: Page, results: Record, shown: Iterable[tuple[Record, FieldView]]) -> None:
    """Each method's scores on the test pictures, those pictures, and the limits of all pairs."""
    scored = {METHODS[key]: scores for key, scores in results["scores"].items() if scores}
    rows = [(name, scores["pictures"], *_scores(scores)) for name, scores in scored.items()]
    page.table(
        ("Method", "Pictures", *_SCORES), rows, "Means over the test pictures, which training never saw"
    )
    _add_pictures(page, results["images"], shown)
    page.heading("Pairs")
    short = shortener([pair["file"] for pair in results["pairs"]])
    rows = [(short(pair["file"]), _limits(pair), " ".join(pair["notes"])) for pair in results["pairs"]]
    add_rows(page, ("File", "Limits (°C)", "Notes"), rows)


def _add_pictures(page: Page, images: Sequence[Record], shown: Iterable[tuple[Record, FieldView]]) -> None:
    page.heading("Pictures")
    short = shortener([image["file"] for image in images])
    header = ["File", "Limits (°C)", "Hottest (°C)", "Hot\xa0spot std (K)", "Background std (K)"]
    rows = [
        [
            short(image["file"]),
            _limits(image),
            number(image["max_c"], ".1f"),
            *(number(image[region]["mean_std_k"]) for region in ("hot_spot", "background")),
        ]
        for image in images
    ]
    if any(image["errors"] for image in images):
        header += _SCORES
        rows = [row + _scores(image["errors"] or {}) for row, image in zip(rows, images, strict=True)]
    add_rows(page, header, rows)
    files = defaultdict(list)
    for image in images:
        for warning in image["warnings"]:
            files[warning].append(short(image["file"]))
    if files:
        listed = [(text, textwrap.shorten(", ".join(names), 500)) for text, names in files.items()]
        add_rows(page, ("Warning", "Pictures"), listed)
    for image, view in shown:
        _add_figures(page, image, view)


def _add_figures(page: Page, image: Record, view: FieldView) -> None:
    with page.together():
        page.heading(image["file"])
        page.figure(
            maps(view), "The scales of the residual and the standard deviation end at the 99.5th percentile."
        )
    page.figure(
        curves(view), "Profiles pass through the hottest pixel; the band is the 90% prediction interval."
    )
    regions = {"Whole field": "whole", "Hot spot: the hottest tenth": "hot_spot", "Background": "background"}
    rows = [(label, *map(number, image[key].values())) for label, key in regions.items()]
    page.table(("Region", "Mean (°C)", "Mean standard deviation (K)"), rows)
    for note in image["notes"]:
        page.paragraph(note)


def _limits(record: Record) -> str:
    return "{:.1f}\xa0to\xa0{:.1f}".format(*record["limits_c"])


def _scores(scores: Mapping[str, float]) -> list[Number]:
    formats = {"rmse_k": ".2f", "mae_k": ".2f", "r2": "z.3f", "bias_k": "z.2f", "coverage_90": ".0%"}
    return [number(scores.get(key, np.nan), format) for key, format in formats.items()]


def maps(view: FieldView) -> Figure:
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
        _map(next(axes), "Ground truth (°C)", truth, **heat)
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


def curves(view: FieldView) -> Figure:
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
    """Cells `high` inches tall, with `bottom` inches below each panel. The rest are relative widths."""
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


def _profile(axes: Axes, view: FieldView, line: Any, title: str, label: str) -> None:
    temperature, reach = view.field.temperature[line], _Z90 * view.field.std[line]
    x = np.arange(len(temperature))
    axes.fill_between(x, temperature - reach, temperature + reach, color=_PREDICTED, alpha=0.25, linewidth=0)
    _compare(axes, x, temperature, None if view.truth is None else view.truth[line])
    _label(axes, title, label, "°C")


def _radial_decay(axes: Axes, view: FieldView) -> None:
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
        axes.plot(x, truth, color=_TRUE, linewidth=0.9, linestyle="dashed", label="Ground truth")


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
