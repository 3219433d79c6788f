"""The report of `thermojax pcb inspect`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermojax.imaging.workflows.describing import facts
from thermojax.pcb import views
from thermojax.pcb.comparison import COLDER, HOTTER
from thermojax.pcb.inspection import Inspection
from thermojax.pcb.records import Record
from thermojax.progress import Progress
from thermojax.report.page import Badge, Page, Tone, number
from thermojax.report.sections import add_failures, add_rows, left_out, shortener

if TYPE_CHECKING:
    from thermojax.pcb.inspecting import Inspected, Survey

TITLE = "Circuit-board inspection"
_TONES: tuple[Tone, ...] = ("good", "info", "warning", "serious", "bad")
_MOST_SPOTS = 20
_ALONE = (
    "Grades are provisional: each is a spot's rise over the board, on NETA's bands for ambient air. "
    "Many parts are meant to run hot; a frame of a known-good board (--reference) tells which."
)
_AGAINST = (
    "Each spot is graded by how far it departs from the good board, on NETA's bands for like components. "
    "Differences within {tolerance_k:g} K, or a tenth of the part's rise, are expected. "
    "Where the good board could not be compared, the grade is that of the spot's rise."
)


def headlines(survey: "Survey") -> dict[str, str]:
    """The figures that open the report, and that the command prints."""
    images, results = survey.images, survey.results
    figures = {"Images": f"{len(images):,}", "Hot spots": f"{sum(len(i['hotspots']) for i in images):,}"}
    figures |= {words(kind).capitalize(): f"{n:,}" for kind, n in Counter(i["class"] for i in images).items()}
    if (worst := images[0])["rank"]:
        figures["Worst"] = f"{Path(worst['file']).name}: {worst['severity']}, {worst['graded_k']:.1f} K"
    tracks = [track for holder in (results, *images) for track in holder.get("tracks", ())]
    # A rate over a few frames of a flickering spot is mostly noise.
    longest = max((len(track["frames"]) for track in tracks), default=0)
    rates = [track["heating_rate_k_per_s"] for track in tracks if 4 * len(track["frames"]) >= longest]
    if known := [rate for rate in rates if rate is not None]:
        figures["Fastest heating"] = f"{max(known):.3g} K/s"
    if results["reference"]:
        figures["Compared"] = f"{sum(i['reference']['matched'] for i in images):,} of {len(images):,}"
    return figures | left_out(len(survey.failures))


def words(kind: str) -> str:
    return kind.replace("_", " ")


def inspection_page(survey: "Survey", shown: Sequence["Inspected"], progress: Progress) -> Page:
    images, results = survey.images, survey.results
    against = f"; good board: {results['reference']}" if results["reference"] else ""
    page = Page(TITLE, f"Model: {results['model']}{against}")
    page.key_figures(headlines(survey))
    page.note(_AGAINST.format(**results) if against else _ALONE)
    add_failures(page, [failure.error for failure in survey.failures])
    if "tracks" in results:
        page.heading("The sequence")
        _sequence(page, results)
        _notes(page, results)
    page.heading("Images, the worst first")
    short = shortener([image["file"] for image in images])
    header = ["Severity", "Image", "Class", "Confidence", "Hot spots", "Highest (°C)", "Graded on (K)"]
    rows = [
        [
            *(_badge(image), short(image["file"]), words(image["class"]), number(image["confidence"], ".0%")),
            *(len(image["hotspots"]), number(image["max_c"], ".1f"), number(image["graded_k"], ".1f")),
            *(["yes" if image["reference"]["matched"] else "no"] if against else []),
        ]
        for image in images
    ]
    add_rows(page, header + ["Compared"] * bool(against), rows)
    if len(shown) < len(images):
        page.paragraph(f"The {len(shown):,} worst are drawn below.")
    for index, (image, inspection) in enumerate(shown):
        progress(f"Drawing {short(image['file'])}", index / len(shown))
        _image(page, short(image["file"]), image, inspection)
    return page


def _image(page: Page, name: str, image: Record, inspection: Inspection) -> None:
    spots, known = image["hotspots"], facts(image)
    with page.together():
        page.heading(f"{name}: {words(image['class'])}")
        page.paragraph(
            "; ".join(f"{k}: {known[k]}" for k in ("Camera", "Time", "Frame", "Temperature") if k in known)
        )
        caption = "Hot spots in blue, isotherms in white, and radial profiles." if spots else "No hot spot."
        page.figure(views.board(inspection), caption)
        _notes(page, image)
        if spots:
            add_rows(page, *_table([_spot(n, spot) for n, spot in enumerate(spots, 1)]), _MOST_SPOTS)
    if spots:
        add_rows(
            page, *_table([_shape(n, spot["descriptors"]) for n, spot in enumerate(spots, 1)]), _MOST_SPOTS
        )
    if (reference := image.get("reference")) and reference["matched"]:
        moved = (
            "The good board's frame was scaled by {scale:.2f}, turned {rotation_deg:z.1f}°, moved by "
            "{shift[x]:z.1f}, {shift[y]:z.1f} pixels and raised {ambient_offset_k:z.1f} K."
        )
        page.figure(views.difference(inspection), moved.format(**reference))
        if parts := reference["parts"]:
            rows = [
                (letter, _badge(part), _place(part), _departure(part), number(part["expected_c"], ".1f"))
                for letter, part in zip(views.letters(len(parts)), parts, strict=True)
            ]
            header = ("Part", "Severity", "x, y", "Against the good board", "Expected (°C)")
            page.table(header, rows, "Other parts that depart from the good board")
    if "tracks" in image:
        _sequence(page, image)


def _spot(index: int, spot: Record) -> dict[str, Any]:
    row = {"Spot": str(index), "Severity": _badge(spot), "Class": words(spot["class"])}
    row |= {"Confidence": number(spot["confidence"], ".0%"), "x, y": _place(spot)}
    row |= {"Peak (°C)": number(spot["peak"], ".1f"), "Rise (K)": number(spot["rise"], ".1f")}
    row |= {"Against the good board": _departure(spot["reference"])} if "reference" in spot else {}
    return row | ({"Track": spot["track"]} if "track" in spot else {})


def _shape(index: int, descriptors: Record) -> dict[str, Any]:
    columns = {
        "Gradient (K/px)": ("radial_gradient", ".2f"),
        "Area (px)": ("area", ".0f"),
        "Circularity": ("circularity", ".2f"),
        "Eccentricity": ("eccentricity", ".2f"),
        "HSI": ("hsi", ".2f"),
        "IDI (px)": ("idi", ".2f"),
        "Isotherms": ("isotherms", ".0f"),
        "Their eccentricity": ("isotherm_eccentricity", ".2f"),
    }
    return {"Spot": str(index)} | {
        label: number(descriptors[key], style) for label, (key, style) in columns.items()
    }


def _sequence(page: Page, holder: Record) -> None:
    if not (tracks := holder["tracks"]):
        page.note("No frame has a hot spot.", "good")
        return
    timed = holder["time_source"] is not None
    lasting = sorted(tracks, key=lambda track: -len(track["frames"]))[: views.MOST_CURVES]
    page.figure(views.heating(lasting), "The peak of the hot spots that were seen most often.")
    rates = {"Heating (K/s)": "heating_rate", "At first": "first_rate", "At the end": "latest_rate"}
    rates = (
        {k: f"{v}_k_per_s" for k, v in rates.items()} if timed else {"K a frame": "heating_rate_k_per_frame"}
    )
    rows = [
        {"Track": str(track["track"]), "Class": words(track["class"]), "x, y": _place(track)}
        | {"Frames": len(track["frames"]), "Highest (°C)": number(track["peak"], ".1f")}
        | {label: number(track[key], "z.3g") for label, key in rates.items()}
        for track in tracks
    ]
    add_rows(page, *_table(rows), _MOST_SPOTS)


def _table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    return list(rows[0]), [list(row.values()) for row in rows]


def _notes(page: Page, holder: Record) -> None:
    for note in holder["notes"]:
        page.note(note, "warning")


def _badge(graded: Record) -> Badge:
    return Badge(graded["severity"], _TONES[graded["rank"]])


def _place(record: Record) -> str:
    return "{x:.0f},\xa0{y:.0f}".format(**record["position"])


def _departure(departure: Record) -> str:
    status = departure["status"]
    return f"{abs(departure['excess_k']):.1f} K {status}" if status in (HOTTER, COLDER) else status
