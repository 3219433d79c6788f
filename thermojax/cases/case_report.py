"""What every report on a case says about it."""

from datetime import timedelta
from pathlib import Path

from thermojax.cases.case import Case
from thermojax.conduction.slab import Contact
from thermojax.constants import HOUR
from thermojax.report.page import Page, as_text
from thermojax.report.plots import time_axis

METHODS = {"fv": "finite volumes", "pinn": "MS-PINN"}

_MOST_CHARACTERS = 5000


def span(seconds: float) -> str:
    """A length of time in the unit that suits it."""
    label, value = time_axis(seconds)
    return f"{float(f'{value:.4g}'):g} {label.removeprefix('Time (').removesuffix(')')}"


def moment(case: Case, seconds: float) -> str:
    """A time in the run, on the site's clock if the case has one."""
    if case.start is None or case.slab.duration < HOUR:
        return span(seconds)
    return f"{case.start + timedelta(seconds=seconds):%Y-%m-%d %H:%M}"


def open_page(case: Case, work: str) -> Page:
    facts = [work, case.source, f"{as_text(case.slab.thickness)} m over {span(case.slab.duration)}"]
    if case.start is not None:
        facts[-1] += f" from {case.start:%Y-%m-%d %H:%M}"
    return Page(case.title, " · ".join(facts))


def describe(page: Page, case: Case) -> None:
    """Add the layers, and the case file that reproduces the work."""
    rows, depth = [], 0.0
    for index, (table, layer) in enumerate(zip(case.table.layers, case.slab.layers, strict=True)):
        if isinstance(layer, Contact):
            rows.append([str(index), "contact", depth, None, None, None, layer.resistance])
            continue
        k, capacity = float(layer.conductivity()), layer.material.heat_capacity / 1000
        rows.append([str(index), table.material, depth, layer.thickness, k, capacity, layer.thickness / k])
        depth += layer.thickness
    page.heading("The case")
    header = ["Layer", "Material", "From (m)", "Thickness (m)", "k (W/mK)", "ρc (kJ/m³K)", "R (m²K/W)"]
    page.table(header, rows)
    text = case.to_toml(Path(case.source).parent)
    page.preformatted(text if len(text) < _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "\n…")
