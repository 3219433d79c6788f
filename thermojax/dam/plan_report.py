"""The summary and the page of a survey plan."""

import numpy as np
from matplotlib.figure import Figure

from thermojax.constants import HOUR
from thermojax.dam.planning import Plan, Window
from thermojax.report.page import Page
from thermojax.report.plots import COLOURS, Axis, curves, spread

_LISTED = 20


def headlines(plan: Plan) -> dict[str, str]:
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
    return figures | {"Least contrast seen": f"{plan.sensor.threshold:.2f} K"}


def plan_page(plan: Plan) -> Page:
    sensor = plan.sensor
    camera = (
        f"NETD {sensor.netd:g} K, clutter {sensor.clutter:g} K, pixels of {100 * sensor.pixel_size:.2g} cm"
    )
    page = Page(plan.case.title, f"Survey plan for {camera}")
    page.key_figures(headlines(plan))
    for note in plan.notes:
        page.note(note, "info" if plan.windows else "warning")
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
                for rank, window in enumerate(plan.windows[:_LISTED], 1)
            ],
            "On the site's clock, with the deepest void seen of each width, in cm of cover.",
        )
        best = {plan.clock[window.best]: 100 * plan.deepest[window.best] for window in plan.windows[:4]}
        page.figure(
            curves(Axis("Width of the void (m)", plan.widths), "Deepest void seen (cm)", best),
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
    return page


def _span(plan: Plan, window: Window) -> str:
    first, last = plan.clock[window.first], plan.clock[window.last]
    return f"{first} to {last.removeprefix(first[:11]) if plan.case.start else last}"


def _timeline(plan: Plan, label: str, values: np.ndarray) -> Figure:
    series = {f"{width:g} m": row for width, row in zip(plan.widths, values.T, strict=True)}
    figure = curves(Axis("", plan.times), label, series, legend_title="Width")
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
