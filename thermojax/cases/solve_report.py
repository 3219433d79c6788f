"""The report of `thermojax solve`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from thermojax.cases.case_report import METHODS, describe, moment, open_page, span
from thermojax.conduction.forcing import evaluate
from thermojax.report import plots
from thermojax.report.page import Page, as_text
from thermojax.report.plots import Axis

if TYPE_CHECKING:
    from thermojax.cases.solve_ensemble import Members
    from thermojax.cases.solving import Accuracy, SolvedCase

TEMPERATURE = "Temperature (°C)"


def headlines(solved: "SolvedCase") -> dict[str, str]:
    """The figures that open the report, and that the command prints."""
    surface = solved.results()["surface"]
    figures = {"Method": METHODS.get(solved.solution.method, solved.solution.method)}
    for word, key in (("Warmest", "max"), ("Coolest", "min")):
        when = moment(solved.case, surface[f"time_of_{key}_s"])
        figures[f"{word} surface, at {when}"] = f"{surface[f'{key}_c']:.2f} °C"
    if accuracy := solved.accuracy:
        if np.isfinite(accuracy.relative_l2):
            figures[f"Relative L2 error against {accuracy.reference}"] = f"{accuracy.relative_l2:.2e}"
        figures[f"Largest error against {accuracy.reference}"] = f"{accuracy.max_k:.2e} K"
    elif "error_estimate" in solved.solution.statistics:
        figures["Estimated error"] = f"{float(solved.solution.statistics['error_estimate']):.1e} K"
    if members := solved.members:
        figures["Mean of"] = f"{members.ensemble.ok.sum()} of {len(members.ensemble.seeds)} seeds"
        figures["Largest spread between them"] = f"{members.spread.max():.2e} K"
    return figures | {
        "Solved in": f"{solved.seconds:.2g} s" if solved.seconds < 10 else f"{solved.seconds:.0f} s"
    }


def solve_page(solved: "SolvedCase") -> Page:
    page = open_page(solved.case, "Heat conduction")
    page.key_figures(headlines(solved))
    _surface(page, solved)
    _field(page, solved)
    statistics = solved.solution.statistics
    if solved.accuracy or statistics:
        page.heading("Accuracy")
    if "history" in statistics:
        _convergence(page, statistics["history"])
    if solved.accuracy:
        _error(page, solved, solved.accuracy)
    if solved.members:
        _members(page, solved, solved.members)
    if rows := [
        [key.replace("_", " "), np.asarray(v).item()] for key, v in statistics.items() if _is_single(v)
    ]:
        page.table(["Solver's statistic", "Value"], rows)
    describe(page, solved.case)
    return page


def _surface(page: Page, solved: "SolvedCase") -> None:
    slab, view = solved.case.slab, solved.overview
    series = {"Front face": view.temperature[:, 0]}
    for depth in slab.edges[1:-1][:4]:
        nearest = np.abs(view.x - depth).argmin()
        series[f"{as_text(view.x[nearest])} m deep"] = view.temperature[:, nearest]
    series["Back face"] = view.temperature[:, -1]
    for label, key in (("Ambient", "ambient"), ("Air", "temp_air")):
        if hasattr(slab.front, key):
            series[f"{label} in front"] = np.asarray(evaluate(getattr(slab.front, key), view.t))
    page.heading("Surface")
    page.figure(
        plots.curves(plots.time_axis(view.t), TEMPERATURE, series),
        "Temperatures at the faces and interfaces.",
    )


def _field(page: Page, solved: "SolvedCase") -> None:
    view, depth = solved.overview, Axis("Depth (m)", solved.overview.x)
    page.heading("Inside the wall")
    _map(page, solved, Axis(TEMPERATURE, view.temperature), "The temperature field.")
    edges = solved.case.slab.edges
    # Thin layers at the front of a thick wall would be lost in the first picture.
    if (near := np.count_nonzero(view.x <= 2 * edges[-2])) > 4 and edges[-2] < edges[-1] / 5:
        _map(page, solved, Axis(TEMPERATURE, view.temperature[:, :near]), "The layers near the front.")
    # Six moments, since quarters of a run of whole days might all show the same hour.
    profiles = {span(view.t[row]): view.temperature[row] for row in plots.spread(len(view.t), 6)}
    page.figure(plots.curves(depth, TEMPERATURE, profiles, legend_title="Time"), "Profiles through the wall.")


def _map(page: Page, solved: "SolvedCase", field: Axis, caption: str, signed: bool = False) -> None:
    view, interfaces = solved.overview, solved.case.slab.edges[1:-1][:20]
    time, depth = plots.time_axis(view.t), Axis("Depth (m)", view.x[: field.values.shape[1]])
    figure = plots.field_map(time, depth, field, interfaces=interfaces, signed=signed)
    page.figure(figure, f"{caption} Dashed lines are interfaces." if interfaces else caption)


def _convergence(page: Page, history: dict[str, Any]) -> None:
    series = {"Relative L2 error": history["relative_error"], "Loss": history["loss"]}
    windows = len(np.unique(history["window"]))
    caption = "Convergence of the training" + (
        f", over {windows} time windows in turn." if windows > 1 else "."
    )
    page.figure(plots.curves(Axis("Training time (s)", history["seconds"]), "", series, log=True), caption)


def _error(page: Page, solved: "SolvedCase", accuracy: "Accuracy") -> None:
    caption = f"Error map: this solution less the {accuracy.reference} one."
    _map(page, solved, Axis("Error (K)", accuracy.field), caption, signed=True)


def _members(page: Page, solved: "SolvedCase", members: "Members") -> None:
    if np.isfinite(members.spread).all():
        _map(page, solved, Axis("Spread (K)", members.spread), "The standard deviation between the seeds.")
    each = members.record()["members"]
    rows = [[str(one["seed"]), one["relative_l2"], one["failure"] or "within tolerance"] for one in each]
    page.table(["Seed", "Relative L2 error", "Outcome"], rows)


def _is_single(value: Any) -> bool:
    return not isinstance(value, dict) and np.ndim(value) == 0
