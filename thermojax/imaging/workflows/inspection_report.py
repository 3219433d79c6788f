"""The report of `thermojax image report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermojax.imaging.regions import Region
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.workflows.describing import facts
from thermojax.imaging.workflows.findings import Criteria, Finding
from thermojax.imaging.workflows.plates import Layout
from thermojax.report.page import Badge, Link, Mark, Number, Page, Tone
from thermojax.report.sections import left_out, shortener

if TYPE_CHECKING:
    from thermojax.imaging.workflows.inspecting import Inspected, Inspection

_MOST_RANKED, _MOST_LISTED = 200, 2000
_NETA = {
    "reference": "NETA Table 100.18, against a like component under like load",
    "ambient": "NETA Table 100.18, against ambient air",
    "surroundings": "NETA Table 100.18's bands for ambient air, applied to the surroundings and cool level",
}


def headlines(inspection: "Inspection") -> dict[str, str]:
    """The figures that open the report, and that the command prints."""
    figures = {"Images": f"{len(inspection.images):,}"}
    counts = {f"Findings: {name}": f"{count:,}" for name, count in inspection.counts().items()}
    return figures | (counts or {"Findings": "0"}) | left_out(len(inspection.failures))


def inspection_page(inspection: "Inspection", layout: Layout) -> Page:
    images, criteria = inspection.images, inspection.criteria
    days = sorted({image.image["time"][:10] for image in images if image.image["time"]})
    page = Page(layout.title, f"Taken {' to '.join(dict.fromkeys([days[0], days[-1]]))}" if days else "")
    page.key_figures(headlines(inspection))
    if layout.notes:
        page.note(layout.notes)
    page.note(_basis(criteria), "warning" if "surroundings" in criteria.tables() else "info")
    if failures := inspection.failures:
        page.note(f"{len(failures):,} of {len(inspection.files):,} files could not be inspected.", "bad")
    names = _names(images)
    _summary(page, inspection, names)
    if failures:
        page.heading("Files left out")
        page.table(["Cause"], ([failure.error] for failure in failures[:_MOST_LISTED]), _part(len(failures)))
    if shown := [image for image in images if image.view]:
        page.heading("Images")
    for image in shown:
        _plate(page, image, names[image.file], criteria)
    if others := [image for image in images if not image.view]:
        page.heading("Images without a picture")
        page.table(
            ["Image", "Severity", "Findings", "Highest (°C)", "Time"],
            (_line(image, names[image.file], criteria) for image in others[:_MOST_LISTED]),
            f"Only the {len(shown):,} worst are shown above. {_part(len(others))}",
        )
    _bands(page, criteria)
    return page


def _names(images: "list[Inspected]") -> dict[Path, Link]:
    """Paths without the folders that all of them share."""
    short = shortener([str(image.file.absolute()) for image in images])
    return {
        image.file: Link(short(str(image.file.absolute())), f"image-{n}") for n, image in enumerate(images, 1)
    }


def _part(count: int) -> str:
    return f"{_MOST_LISTED:,} of {count:,}; results.json has them all." if count > _MOST_LISTED else ""


def _basis(criteria: Criteria) -> str:
    tables, reference = criteria.tables(), criteria.reference
    if "surroundings" in tables:
        return (
            "These grades are provisional. No measured air temperature or like component was given, so each "
            "hot spot is compared with its own surroundings and with its image's cool level (what a tenth "
            "of the image is below, leaving out cold sky), and the worse grade counts. "
            "A part that is evenly hot is missed if it fills the image or stands against sky. "
            "The camera's air setting is not used, since it is often left at its default."
        )
    if isinstance(reference, Thermogram):
        like = f"the hottest pixel at the same place in {Path(reference.name).name}"
    elif isinstance(reference, Region):
        like = "the hottest pixel of the region marked R"
    else:
        like = f"{reference} °C"
    against = {
        "reference": f"{like}, which is taken to be a like component under like load",
        "ambient": f"air at {criteria.ambient} °C, as given for this report",
    }
    both = " The worse grade counts." if len(tables) > 1 else ""
    return f"Each peak is compared with {', and with '.join(against[basis] for basis in tables)}.{both}"


def _summary(page: Page, inspection: "Inspection", names: dict[Path, Link]) -> None:
    page.heading("Findings, the worst first")
    if not (ranked := inspection.ranked()):
        page.note(f"No spot is {inspection.criteria.min_rise:g} K or more above its surroundings.", "good")
        return
    # One row an image: its lesser spots would push other images' worst off the first page.
    worst = [(image, finding) for image, number, finding in ranked if number == 1]
    rows = (
        [
            _badge(finding, inspection.criteria),
            names[image.file] if image.view else names[image.file].text,
            _figure(finding.peak_c, finding.clipped),
            _figure(finding.rise_k, finding.clipped),
            finding.basis,
            len(image.findings),
            finding.action,
        ]
        for image, finding in worst[:_MOST_RANKED]
    )
    which = "each image" if len(worst) <= _MOST_RANKED else f"the {_MOST_RANKED} worst images"
    caption = f"The worst finding of {which}. findings.csv ranks all {len(ranked):,}."
    page.table(["Severity", "Image", "Peak (°C)", "Rise (K)", "Over", "Findings", "Action"], rows, caption)


def _plate(page: Page, image: "Inspected", name: Link, criteria: Criteria) -> None:
    assert image.view
    width, height = image.image["width"], image.image["height"]
    marks = [
        Mark(str(n), f.box.x / width, f.box.y / height, f.box.width / width, f.box.height / height, tone)
        for n, f in enumerate(image.findings, 1)
        for tone in [_badge(f, criteria).tone]
    ]
    if isinstance(criteria.reference, Region):
        y, x = criteria.reference.mask((height, width)).nonzero()
        left, top, right, bottom = (
            x.min() / width,
            y.min() / height,
            (x.max() + 1) / width,
            (y.max() + 1) / height,
        )
        marks.append(Mark("R", left, top, right - left, bottom - top))
    with page.together():
        page.plate(name.text, *image.view, marks, facts(image.image), name.anchor)
        for note in image.image["notes"]:
            page.note(note, "warning")
        if any(finding.clipped for finding in image.findings):
            page.note("A peak marked ≥ is beyond the camera's range, and may be much hotter.", "bad")
        if not image.findings:
            page.note("No hot spot was found.", "good")
            return
        rows = [_row(number, finding, criteria) for number, finding in enumerate(image.findings, 1)]
        page.table(list(rows[0]), (list(row.values()) for row in rows))


def _row(number: int, finding: Finding, criteria: Criteria) -> dict[str, Any]:
    row = {
        "Spot": str(number),
        "Severity": _badge(finding, criteria),
        "Peak (°C)": _figure(finding.peak_c, finding.clipped),
        "Rise (K)": _figure(finding.rise_k, finding.clipped),
        "Over": f"{finding.basis}, {finding.peak_c - finding.rise_k:z.1f}\xa0°C",
    }
    if criteria.reference is not None and criteria.ambient is not None:
        ratio = finding.relative_difference
        row["DL/T 664 ratio"] = Number("–" if ratio is None or ratio < 0 else f"{ratio:z.0%}")
    return row | {"x, y": Number(f"{finding.x}, {finding.y}"), "Action": finding.action}


def _line(image: "Inspected", name: Link, criteria: Criteria) -> list[Any]:
    worst = _badge(image.findings[0], criteria) if image.findings else None
    peak = max((finding.peak_c for finding in image.findings), default=image.image["max_c"])
    highest = peak and _figure(
        max(peak, image.image["max_c"] or peak), any(f.clipped for f in image.findings)
    )
    return [name.text, worst, len(image.findings), highest, facts(image.image).get("Time")]


def _bands(page: Page, criteria: Criteria) -> None:
    with page.together():
        page.heading("How findings are graded")
        page.paragraph(
            f"A hot spot stands at least {criteria.min_rise:g} K above its surroundings. Emissivity, "
            "reflections, load and wind all change what a camera sees, so confirm a finding before acting."
        )
        for basis, bands in criteria.tables().items():
            rows = (
                [
                    f"{'from' if band.inclusive else 'over'} {band.start:g}",
                    Badge(band.name, _tone(band.rank, criteria)),
                    band.action,
                ]
                for band in bands
            )
            caption = _NETA[basis] if criteria.bands is None else f"The bands given, against the {basis}"
            page.table(["Rise (K)", "Severity", "Action"], rows, caption)


def _badge(finding: Finding, criteria: Criteria) -> Badge:
    return Badge(finding.severity, _tone(finding.rank, criteria))


def _tone(rank: int, criteria: Criteria) -> Tone:
    """Red for the worst band, whatever their number, and milder colours below it."""
    worst = max((band.rank for bands in criteria.tables().values() for band in bands), default=0)
    tones: list[Tone] = ["bad", "serious", "warning", "info"]
    return tones[min(worst - rank, 3)] if rank else "good"


def _figure(value: float, clipped: bool) -> Number:
    return Number(f"{'≥ ' if clipped else ''}{value:z.1f}")
