"""The report of `thermojax sweep`."""

import numpy as np

from thermojax.cases.case import Case
from thermojax.cases.case_report import METHODS, describe, open_page
from thermojax.cases.sweep import Sweep
from thermojax.cases.sweeping import failures, outcomes
from thermojax.report import plots
from thermojax.report.page import Page, as_text
from thermojax.report.plots import Axis

_MOST_NAMED, _MOST_DRAWN, _MOST_DOTS, _MOST_ROWS = 10, 120, 4000, 40


def headlines(sweep: Sweep) -> dict[str, str]:
    """The figures that open the report, and that the command prints."""
    outcome = outcomes(sweep)
    figures = {
        "Method": METHODS.get(sweep.method, sweep.method),
        "Members solved": f"{sweep.ok.sum():,} of {len(sweep.ok):,}",
    }
    for word, key in (("Warmest", "max_c"), ("Coolest", "min_c")):
        low, high = np.nanmin(outcome[key]), np.nanmax(outcome[key])
        ends = dict.fromkeys([f"{low:.2f}", f"{high:.2f}"])
        figures[f"{word} {_place(sweep)} (°C)"] = " to ".join(ends)
    return figures


def sweep_page(case: Case, sweep: Sweep) -> Page:
    page = open_page(case, f"Sweep of {', '.join(sweep.values)}")
    page.key_figures(headlines(sweep))
    if failed := failures(sweep):
        count = (~sweep.ok).sum()
        page.note(
            f"{count:,} members were not solved and have no temperatures: {'; '.join(failed[:5])}.", "bad"
        )
    _curves(page, sweep)
    _peaks(page, sweep)
    _members(page, sweep)
    describe(page, case)
    return page


def _place(sweep: Sweep) -> str:
    return "at the surface" if sweep.x[0] == 0 else f"at {as_text(sweep.x[0])} m"


def _sample(sweep: Sweep, most: int) -> np.ndarray:
    """Solved members, drawn at random if they are many: an even stride would beat against a grid."""
    solved = np.flatnonzero(sweep.ok)
    return solved if len(solved) <= most else np.sort(np.random.default_rng(0).choice(solved, most, False))


def _curves(page: Page, sweep: Sweep) -> None:
    shown = _sample(sweep, _MOST_DRAWN if len(sweep.t) < 2000 else _MOST_NAMED)
    time, curves = plots.time_axis(sweep.t), sweep.temperature[shown, :, 0]
    if len(shown) <= _MOST_NAMED:
        labels = [f"{i}: " + ", ".join(as_text(column[i]) for column in sweep.values.values()) for i in shown]
        title = "\n".join(list(sweep.values)[:4])
        figure = plots.curves(
            time, "Temperature (°C)", dict(zip(labels, curves, strict=True)), legend_title=title
        )
    else:
        name, column = next(iter(sweep.values.items()))
        figure = plots.family(time, "Temperature (°C)", curves, Axis(name, column[shown]))
    page.heading("Curves")
    page.figure(figure, f"Temperature {_place(sweep)}, for {len(shown)} of {len(sweep.ok):,} members.")


def _peaks(page: Page, sweep: Sweep) -> None:
    shown = _sample(sweep, _MOST_DOTS)
    peak = Axis("Peak temperature (°C)", sweep.temperature[shown, :, 0].max(axis=1))
    varied = [Axis(name, column[shown]) for name, column in sweep.values.items()]
    page.heading("What each number does")
    for index, axis in enumerate(varied[:4]):
        other = varied[index == 0] if len(varied) > 1 else None
        page.figure(
            plots.scatter(axis, peak, other), f"Peak temperature {_place(sweep)} against {axis.label}."
        )


def _members(page: Page, sweep: Sweep) -> None:
    shown = plots.spread(len(sweep.ok), _MOST_ROWS)
    columns = [*sweep.values.values(), *outcomes(sweep).values()]
    header = ["Member", *sweep.values, "Warmest (°C)", "at (s)", "Coolest (°C)", "Final (°C)"]
    page.heading("Members")
    caption = (
        f"{len(shown)} of {len(sweep.ok):,}; sweep.csv has them all." if len(shown) < len(sweep.ok) else ""
    )
    page.table(header, ([str(i), *(column[i] for column in columns)] for i in shown), caption)
