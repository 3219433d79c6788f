"""The report of `thermojax fit`."""

from typing import TYPE_CHECKING

import numpy as np

from thermojax.cases.case_report import METHODS, describe, open_page
from thermojax.cases.fit import Fit
from thermojax.conduction.fitting import Estimate
from thermojax.report import plots
from thermojax.report.page import Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from thermojax.cases.fitting import FittedCase

_MOST_POINTS = 5000


def headlines(fitted: "FittedCase") -> dict[str, str]:
    """What the command prints."""
    fit = fitted.fit
    figures = {name: f"{_value(found)}  (95%: {_interval(found)})" for name, found in fit.unknowns.items()}
    figures |= {"Residuals": f"{fit.rmse:.3g} K rms in {np.isfinite(fit.residuals).sum():,} readings"}
    if fitted.skipped:
        figures["Left out"] = f"{fitted.skipped:,} readings before t = 0"
    return figures | {"Constants": _constants(fit), "Method": METHODS.get(fit.method, fit.method)}


def fit_page(fitted: "FittedCase") -> Page:
    fit, page = fitted.fit, open_page(fitted.case, f"Fit to {fitted.fit.measured.source}")
    figures = {f"{name} (95%: {_interval(found)})": _value(found) for name, found in fit.unknowns.items()}
    page.key_figures(figures | {"Residuals, rms": f"{fit.rmse:.3g} K"})
    for finding in fit.findings:
        page.note(finding.message, "bad" if finding.kind == "misfit" else "warning")
    page.heading("Data and fit")
    page.figure(
        _plot(fit, "Temperature (°C)", fit.measured.temperature, fit.predicted),
        "Dots are measured, and lines fitted.",
    )
    spread = "They look independent."
    if fit.noise.inflation > 1.1:
        spread = f"They are correlated, so {fit.noise.inflation:.2g} readings count as one in the intervals."
    page.figure(_plot(fit, "Measured less fitted (K)", fit.residuals), f"Residuals. {spread}")
    page.heading("Estimates")
    _table(page, "Unknown", "First guess", fit.unknowns)
    if len(fit.unknowns) > 1:
        rows = [[name, *row] for name, row in zip(fit.unknowns, fit.correlation.round(3), strict=True)]
        page.table(["Correlation", *fit.unknowns], rows, "Near ±1, one unknown can stand in for the other.")
    page.paragraph(f"Constants: {_constants(fit)}.")
    if fit.constants:
        _table(page, "Constant", "Stated", fit.constants)
    describe(page, fitted.case)
    return page


def _value(estimate: Estimate) -> str:
    return f"{estimate.value:.4g} {estimate.unit}".strip()


def _interval(estimate: Estimate) -> str:
    return f"{estimate.low:.4g} to {estimate.high:.4g}"


def _constants(fit: Fit) -> str:
    if not fit.constants:
        return "taken as exact, so the intervals carry only the noise"
    state = "adjusted, since the data contradict those stated" if fit.adjusted else "kept as stated"
    return f"{state}; the intervals carry their uncertainty"


def _table(page: Page, kind: str, before: str, estimates: dict[str, Estimate]) -> None:
    rows = [[name, e.unit, e.stated, e.value, e.low, e.high] for name, e in estimates.items()]
    page.table([kind, "Unit", before, "Value", "95% from", "to"], rows)


def _plot(fit: Fit, label: str, dots: np.ndarray, lines: np.ndarray | None = None) -> "Figure":
    rows = plots.spread(len(dots), _MOST_POINTS)
    time = plots.time_axis(fit.measured.times[rows])
    figure, axes = plots.canvas(time.label, label)
    for index, depth in enumerate(fit.measured.depths):
        colour, name = plots.COLOURS[index % len(plots.COLOURS)], f"{depth:.3g} m" if depth else "Surface"
        axes.plot(time.values, dots[rows, index], ".", color=colour, markersize=4, label=name)
        if lines is not None:
            known = np.isfinite(lines[rows, index])
            axes.plot(time.values[known], lines[rows, index][known], color="black", linewidth=0.8)
    if lines is None:
        axes.axhline(0, color="black", linewidth=0.8)
    axes.grid(alpha=0.25)
    figure.legend(loc="upper right", frameon=False, fontsize=9)
    return figure
