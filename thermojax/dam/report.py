"""The results of `plan`, `simulate` and `depth`: key figures, files and the sections of the report."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tifffile

from thermojax.constants import HOUR
from thermojax.files.atomic import atomic_write
from thermojax.files.tables import write_table
from thermojax.imaging.presentation import Layout, view
from thermojax.report.page import Mark, Number, Page
from thermojax.workflow.result import Record, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from thermojax.cases.case import Case
    from thermojax.dam.depth.mapping import DepthMap
    from thermojax.dam.planning import Plan, SurveyWindow
    from thermojax.dam.simulate.scene import Scene
    from thermojax.dam.simulate.sets import SampledScene, Survey

MOST_SCENES = 12
_MOST_WINDOWS, _MOST_CURVES = 20, 6


def plan_result(plan: "Plan") -> Result:
    """The result of `thermojax dam plan`."""
    figures = {}
    for label, warm in (("Best with voids warm", True), ("Best with voids cool", False)):
        if window := next((window for window in plan.windows if window.warm == warm), None):
            figures[label] = _span(plan, window)
    if not plan.windows:
        figures["Best hours"] = "none"
    else:
        # The better of the two comes first.
        figures = figures if plan.windows[0].warm else dict(reversed(figures.items()))
        seen = zip(plan.widths, plan.deepest[plan.windows[0].best], strict=True)
        figures |= {f"Void {w:g} m wide": f"seen to {100 * d:.0f} cm" if d else "unseen" for w, d in seen}
    sensor = plan.sensor
    camera = (
        f"NETD {sensor.netd:g} K, clutter {sensor.clutter:g} K, pixels of {100 * sensor.pixel_size:.2g} cm"
    )
    return Result(
        plan.case.title,
        figures | {"Least contrast seen": f"{sensor.threshold:.2f} K"},
        plan.results(),
        subtitle=f"Survey plan for {camera}",
        notes=plan.notes,
        sections=partial(_add_plan, plan=plan),
        files={"plan.csv": lambda path: write_table(path, plan.columns())},
    )


def _add_plan(page: Page, plan: "Plan") -> None:
    from thermojax.report.plots import PlotAxis, curves

    if plan.windows:
        page.heading("When to survey")
        page.table(
            ["Rank", "Window", "Best at", "Voids look", *(f"{width:g} m" for width in plan.widths)],
            [
                [
                    rank,
                    _span(plan, window),
                    plan.clock[window.best].removeprefix(
                        plan.clock[window.first][:11] if plan.case.start else ""
                    ),
                    "warm" if window.warm else "cool",
                    *np.round(100 * plan.deepest[window.best]).astype(int),
                ]
                for rank, window in enumerate(plan.windows[:_MOST_WINDOWS], 1)
            ],
            "On the site's clock, with the deepest void seen of each width, in cm of cover.",
        )
        best = {plan.clock[window.best]: 100 * plan.deepest[window.best] for window in plan.windows[:4]}
        page.figure(
            curves(PlotAxis("Width of the void (m)", plan.widths), "Deepest void seen (cm)", best),
            "The deepest open cavity of each size that this camera would see, in the best windows.",
        )
    page.heading("Hour by hour")
    page.figure(
        _timeline(plan, "Deepest void seen (cm)", 100 * plan.deepest),
        "Every cavity down to this depth would show on a dry wall. Green: windows. Grey: rain, and the "
        f"{plan.drying / HOUR:g} h after it.",
    )
    page.figure(
        _timeline(plan, "Contrast (K)", plan.contrast),
        "Contrast over a cavity under 5 cm of cover. All figures are simulated.",
    )


def _span(plan: "Plan", window: "SurveyWindow") -> str:
    first, last = plan.clock[window.first], plan.clock[window.last]
    return f"{first} to {last.removeprefix(first[:11]) if plan.case.start else last}"


def _timeline(plan: "Plan", label: str, values: np.ndarray) -> "Figure":
    from thermojax.report.plots import COLOURS, PlotAxis, curves, spread

    series = {f"{width:g} m": row for width, row in zip(plan.widths, values.T, strict=True)}
    figure = curves(PlotAxis("", plan.times), label, series, legend_title="Width")
    axes = figure.axes[0]
    chosen = np.zeros(len(plan.times), bool)
    for window in plan.windows:
        chosen[window.first : window.last + 1] = True
    for where, colour in ((plan.wet, "grey"), (chosen, COLOURS[2])):
        axes.fill_between(
            plan.times, 0, 1, where, color=colour, alpha=0.18, lw=0, transform=axes.get_xaxis_transform()
        )
    ticks = spread(len(plan.times), 7)
    labels = [plan.clock[at][5:].replace(" ", "\n") if plan.case.start else plan.clock[at] for at in ticks]
    axes.set_xticks(plan.times[ticks], labels)
    return figure


def set_result(
    images: list[Record],
    cases: "dict[str, Case]",
    survey: "Survey",
    seed: int,
    onto: str | None,
    shown: "Callable[[], Iterable[tuple[Record, SampledScene]]]",
) -> Result:
    """The result of `thermojax dam simulate`. `shown` gives the scenes to draw, each with its entry."""
    kinds = Counter(image["kind"] for image in images)
    voids = [void for image in images for void in image["voids"]]

    def sections(page: Page) -> None:
        from thermojax.cases.pages import describe
        from thermojax.dam.simulate.site import FEATURES

        page.note(
            f"The wall is that of {onto}, and the voids on it are simulated."
            if onto
            else "Every frame is simulated. A method's score on them does not tell how it does on a real dam."
        )
        if voids:
            _add_true_voids(page, voids)
        page.heading("The frames" if len(images) <= MOST_SCENES else f"The first {MOST_SCENES} frames")
        for image, sample in shown():
            _add_scene(page, image, sample.scene)
        if not onto:
            page.heading("The camera")
            camera = vars(survey.recipe.clutter)
            units = {"blur": " (pixels)", "texture_size": " (m)", "stain_count": ""}
            units |= {"tilt": " (°)", "drift": " (m)"} | dict.fromkeys(FEATURES, " (probability)")
            header = [name.replace("_", " ").capitalize() + units.get(name, " (K)") for name in camera]
            page.table(header, [list(camera.values())])
        for case in cases.values():
            describe(page, case)

    return Result(
        "Simulated frames of a dam",
        {
            "Frames": f"{len(images):,}",
            "With local voids": f"{kinds['local']:,}",
            "Hollow all over": f"{kinds['global']:,}",
            "Sound": f"{kinds['sound']:,}",
            "Voids": f"{len(voids):,}",
        },
        {
            "simulated": True,
            "cases": {name: case.source for name, case in cases.items()},
            "seed": seed,
            "onto": onto,
            "survey": asdict(survey),
            "images": images,
        },
        subtitle=" · ".join([*(case.title for case in cases.values()), f"seed {seed}"]),
        sections=sections,
    )


def _add_true_voids(page: Page, voids: list[Record]) -> None:
    from thermojax.report.plots import PlotAxis, scatter

    depth, contrast, width = (
        np.array([void[key] for void in voids]) for key in ("depth_m", "contrast_k", "width_m")
    )
    page.heading("The voids")
    page.figure(
        scatter(
            PlotAxis("Depth (m)", depth),
            PlotAxis("Contrast (K)", contrast),
            PlotAxis("Width (m)", width.clip(max=2)),
        ),
        "The largest contrast over each void. Those wider than 2 m have the colour of 2 m. A void is "
        "labelled whether or not it can be seen.",
    )


def _add_scene(page: Page, image: Record, scene: "Scene") -> None:
    """A small picture of the frame, with a numbered box around each local void, and its ground truth."""
    marks, size = [], np.array(scene.mask.shape[::-1])
    for number, void in enumerate(scene.voids if scene.kind == "local" else (), 1):
        pixels = np.argwhere(void.mask)[:, ::-1]
        marks.append(Mark(str(number), *pixels.min(0) / size, *(np.ptp(pixels, axis=0) + 1) / size))
    facts = {
        "Ground truth": image["kind"],
        "Time": (image["time"] or "–")[:16].replace("T", " "),
        "Pixel size": f"{1000 * image['pixel_size_m']:.1f} mm",
        "Sound wall": f"{image['sound_c']:.1f} °C",
    }
    with page.together():
        page.plate(image["file"], *view(scene.thermogram, Layout()), marks, facts)
        if rows := [[str(n), *map(_rounded, void.values())] for n, void in enumerate(image["voids"], 1)]:
            header = ["Depth (m)", "Gap (m)", "Width (m)", "Area (m²)", "Contrast (K)"]
            page.table(["Void", "Outline", "Fill", *header], rows)


def _rounded(value: str | float) -> str | float | None:
    if isinstance(value, str):
        return value.replace("_", " ")
    return float(f"{value:.3g}") if np.isfinite(value) else None


def depth_result(mapped: "DepthMap") -> Result:
    """The result of `thermojax dam depth`."""
    figures = {
        "Frames": f"{mapped.frames} over {np.ptp(mapped.times) / HOUR:.3g} h",
        "Voids": str(len(mapped.regions)),
    }
    if mapped.regions:
        depths = [round(100 * region.depth, 1) for region in mapped.regions]
        figures["Area"] = f"{sum(region.area for region in mapped.regions):.3g} m²"
        figures["Depth"] = " to ".join(f"{depth:g}" for depth in sorted({min(depths), max(depths)})) + " cm"
    return Result(
        mapped.case.title,
        figures | {f"Seen to, if {mapped.reach_width:.1f} m wide": f"{100 * mapped.reach:.0f} cm"},
        mapped.results(),
        subtitle="Depth of voids, from a series of frames",
        notes=mapped.notes,
        sections=partial(_add_depths, mapped=mapped),
        files={
            "depth.tiff": partial(_write_map, metres=mapped.depth),
            "uncertainty.tiff": partial(_write_map, metres=mapped.uncertainty),
        },
    )


def _write_map(path: Path, metres: np.ndarray) -> None:
    with atomic_write(path) as temporary:
        tifffile.imwrite(temporary, metres, photometric="minisblack")


def _add_depths(page: Page, mapped: "DepthMap") -> None:
    from thermojax.report.plots import curves, time_axis

    if not mapped.regions:
        page.note("No part of the view behaves like a void. One that fills the whole view would not show.")
        return
    page.figure(
        _map(mapped, mapped.depth, "Depth (cm)", "viridis"), "The cover over each void. Grey: none seen."
    )
    page.table(
        [
            "Void",
            "Area (m²)",
            "Depth (cm)",
            "90% confidence interval (cm)",
            "Resistance (m²K/W)",
            "Chance of water",
            "Misfit",
        ],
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
                        _chance(region.wet),
                        f"{region.misfit:.0%}",
                    ),
                ),
            ]
            for number, region in enumerate(mapped.regions, 1)
        ],
        "An open cavity has about 0.18 m²K/W, and a gap of 2 mm about 0.06. The chance of water "
        "starts from one in three, before the frames are seen.",
    )
    page.figure(
        _map(mapped, mapped.uncertainty, "Uncertainty (cm)", "magma"),
        "One standard deviation, if the wall's constants are known to about 10%.",
    )
    for number, region in enumerate(mapped.regions[:_MOST_CURVES], 1):
        measured = region.measured + (region.fitted - region.measured).mean()
        page.figure(
            curves(time_axis(mapped.times), "Contrast (K)", {"Measured": measured, "Fitted": region.fitted}),
            f"Void {number} against sound wall. The measured curve is shifted by any fixed offset.",
        )


def _chance(probability: float) -> str:
    """Never 0% or 100%, which no fit can show."""
    if probability < 0.01:
        return "< 1%"
    return "> 99%" if probability > 0.99 else f"{probability:.0%}"


def _map(mapped: "DepthMap", metres: np.ndarray, label: str, colours: str) -> "Figure":
    from thermojax.report.plots import canvas, colour_bar

    figure, axes = canvas("Across (m)", "Down (m)", height=5.2)
    height, width = np.multiply(metres.shape, mapped.pixel_size)
    stride = max(metres.shape) // 1500 + 1
    axes.set_facecolor("#e8e8e8")
    image = axes.imshow(
        100 * metres[::stride, ::stride],
        colours,
        vmin=0,
        vmax=125 * np.nanmax(metres),  # the palest colours hardly show on grey
        extent=(0, width, height, 0),
        interpolation="nearest",
    )
    for number, region in enumerate(mapped.regions, 1):
        x, y = np.multiply((region.column, region.row), mapped.pixel_size)
        axes.text(x, y, str(number), ha="center", va="center", bbox={"boxstyle": "round", "color": "white"})
    colour_bar(figure, axes, image, label)
    return figure
