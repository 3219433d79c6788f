"""The summary and the page of a depth map."""

import numpy as np
from matplotlib.figure import Figure

from thermojax.constants import HOUR
from thermojax.dam.depth_map.mapping import DepthMap
from thermojax.report.page import Number, Page
from thermojax.report.plots import canvas, colour_bar, curves, time_axis
from thermojax.report.sections import opening

_PLOTTED = 6


def headlines(result: DepthMap) -> dict[str, str]:
    figures = {
        "Frames": f"{result.frames} over {np.ptp(result.times) / HOUR:.3g} h",
        "Voids": str(len(result.regions)),
    }
    if result.regions:
        depths = [round(100 * region.depth, 1) for region in result.regions]
        figures["Area"] = f"{sum(region.area for region in result.regions):.3g} m²"
        figures["Depth"] = " to ".join(f"{depth:g}" for depth in sorted({min(depths), max(depths)})) + " cm"
    return figures | {f"Seen to, if {result.reach_width:.1f} m wide": f"{100 * result.reach:.0f} cm"}


def depth_page(result: DepthMap) -> Page:
    page = opening(
        result.case.title, "Depth of voids, from a series of frames", headlines(result), result.notes
    )
    if not result.regions:
        page.note("No part of the view behaves like a void. One that fills the whole view would not show.")
        return page
    page.figure(
        _map(result, result.depth, "Depth (cm)", "viridis"), "The cover over each void. Grey: none seen."
    )
    page.table(
        ["Void", "Area (m²)", "Depth (cm)", "90% interval (cm)", "Resistance (m²K/W)", "Misfit"],
        [
            [
                number,
                *map(
                    Number,
                    (
                        f"{region.area:.2f}",
                        f"{100 * region.depth:.1f}",
                        "{:.1f} to {:.1f}".format(*np.multiply(100, region.interval)),
                        f"{region.resistance:.2g}",
                        f"{region.misfit:.0%}",
                    ),
                ),
            ]
            for number, region in enumerate(result.regions, 1)
        ],
        "An open cavity has about 0.18 m²K/W, and a gap of 2 mm about 0.06.",
    )
    page.figure(
        _map(result, result.uncertainty, "Uncertainty (cm)", "magma"),
        "One standard deviation, if the wall's constants are known to about 10%.",
    )
    for number, region in enumerate(result.regions[:_PLOTTED], 1):
        measured = region.course + (region.fitted - region.course).mean()
        page.figure(
            curves(time_axis(result.times), "Contrast (K)", {"Measured": measured, "Fitted": region.fitted}),
            f"Void {number} against sound wall. The measured curve is shifted by any fixed offset.",
        )
    return page


def _map(result: DepthMap, metres: np.ndarray, label: str, colours: str) -> Figure:
    figure, axes = canvas("Across (m)", "Down (m)", height=5.2)
    height, width = np.multiply(metres.shape, result.pixel_size)
    stride = max(metres.shape) // 1500 + 1
    axes.set_facecolor("#e8e8e8")
    image = axes.imshow(
        100 * metres[::stride, ::stride],
        colours,
        vmin=0,
        extent=(0, width, height, 0),
        interpolation="nearest",
    )
    for number, region in enumerate(result.regions, 1):
        x, y = np.multiply((region.column, region.row), result.pixel_size)
        axes.text(x, y, str(number), ha="center", va="center", bbox={"boxstyle": "round", "color": "white"})
    colour_bar(figure, axes, image, label)
    return figure
