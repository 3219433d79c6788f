"""The report of `image report`: the ranked findings, each image with its hot spots, and the bands."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import shapely

from thermojax.files.tables import write_table
from thermojax.imaging import surveys
from thermojax.imaging.grading import LEAST_MOSAIC, UNDECIDED, Criteria, GradedImage, GradedSpot, SurveyResult
from thermojax.imaging.maps import write_geojson
from thermojax.imaging.pictures.text import ROUGH
from thermojax.imaging.presentation import FrameView, Layout, facts, rounded, small_photograph, view
from thermojax.imaging.rasters import Raster
from thermojax.imaging.regions import Box, Region
from thermojax.imaging.sky import WARMEST_AIR
from thermojax.imaging.thermogram import Thermogram
from thermojax.report.page import Badge, Link, Mark, Number, Page, Tone
from thermojax.report.sections import shortener

if TYPE_CHECKING:
    from thermojax.imaging.mosaics.placing import Group

_MOST_RANKED, _MOST_LISTED, _MOST_MARKED, _MOST_CLOSE_UPS = 200, 2000, 50, 10
_MOSAIC_SIDE, _CLOSE_UP = 1280, 80  # pixels: of a mosaic's picture, and around a spot in its close-up
_COLUMNS = (
    *("file", "spot", *(name for name in GradedSpot._fields if name != "box")),
    *("frame", "time", "latitude", "longitude", "located", "finding", "views", "group", "area_m2"),
)
_NETA = {
    "reference": "NETA Table 100.18, against a similar component under similar load",
    "ambient": "NETA Table 100.18, against ambient air",
    "surroundings": "NETA Table 100.18's bands for ambient air, applied to the surroundings and cool level",
}


class Pictures(NamedTuple):
    """An image's picture, its photograph, and of a mosaic a close-up of each of the worst spots."""

    whole: FrameView
    photograph: bytes | None
    close_ups: list[tuple[FrameView, Box]]


def pictures(image: GradedImage, raster: Raster, layout: Layout) -> Pictures:
    rows, columns = raster.shape
    if rows * columns <= LEAST_MOSAIC or not image.image["format"].endswith("TIFF"):
        return Pictures(view(raster.part(0, 0, columns, rows), layout), small_photograph(image.file), [])
    close_ups = []
    for box in (spot.box for spot in image.findings[:_MOST_CLOSE_UPS]):
        left, top = max(int(box.x) - _CLOSE_UP, 0), max(int(box.y) - _CLOSE_UP, 0)
        part = raster.part(left, top, int(box.width) + 2 * _CLOSE_UP, int(box.height) + 2 * _CLOSE_UP)
        close_ups.append((view(part, layout), Box(left, top, *part.shape[::-1])))
    return Pictures(view(raster.overview(2 * _MOSAIC_SIDE), layout, _MOSAIC_SIDE), None, close_ups)


class _Counted(NamedTuple):
    """A finding: its best view, its entry in results.json, and where it is."""

    image: GradedImage
    spot: GradedSpot
    entry: dict[str, Any]
    finding: surveys.Finding


def summary(
    images: Sequence[GradedImage],
    groups: "Sequence[Group]",
    criteria: Criteria,
    layout: Layout,
    draw: Callable[[Sequence[GradedImage]], Mapping[Path, Pictures]],
) -> SurveyResult:
    """The result of a batch. `draw` takes the images, the worst first, and gives the pictures to show."""
    entries = [image.results() for image in images]
    found = _counted(images, entries, groups)
    worst_first = sorted(images, key=lambda image: image.urgency, reverse=True)
    # A frame that only repeats others' findings must not take the place of one that shows something new.
    shown = list(({one.image.file: one.image for one in found} | {i.file: i for i in worst_first}).values())
    counts = dict(Counter(one.spot.severity for one in found))
    figures = {f"Findings: {name}": f"{count:,}" for name, count in counts.items()} or {"Findings": "0"}
    bands = {basis: list(map(dataclasses.asdict, table)) for basis, table in criteria.tables().items()}
    days = sorted({image.image["time"][:10] for image in images if image.image["time"]})
    provisional = " and each frame's cool level (provisional: give --ambient or --reference)"
    remarks = {"Graded against": " and ".join(bands) + provisional * ("surroundings" in bands)}
    undecided = [i for i in worst_first if UNDECIDED in (i.severity, *(one.severity for one in i.findings))]
    if undecided:
        figures["Undecided images"] = f"{len(undecided):,}"
        remarks["Undecided"] = _unsettled(undecided[0])
    if rough := [(i.file.name, note) for i in worst_first for note in i.image["notes"] if ROUGH in note]:
        figures["Pictures of unknown scale"] = f"{len(rough):,}"
        remarks["Unknown scale"] = "{}: {}".format(*rough[0])
    overlaps, numbers = "", {}
    if groups:
        placed, spots = sum(len(g.homographies) for g in groups), sum(len(i.findings) for i in images)
        overlaps = f"{placed:,} of {len(images):,} images overlap others"
        overlaps += f", and the {spots:,} hot spots seen are {len(found):,} findings"
        remarks["Counted once"] = overlaps
        numbers = {Path(e["file"]): [spot["finding"] for spot in e["findings"]] for e in entries}
    listed = [one.entry for one in found]

    def sections(page: Page) -> None:
        if layout.notes:
            page.note(layout.notes)
        if undecided:
            page.note(f"Undecided: {remarks['Undecided']}.", "warning")
        if rough:
            page.note(remarks["Unknown scale"], "warning")
        page.note(_basis(criteria), "warning" if "surroundings" in bands else "info")
        if overlaps:
            page.note(f"{overlaps}. Each is graded by its worst view, and has one number in all pictures.")
        _sections(page, shown, found, numbers, criteria, draw(shown))

    return SurveyResult(
        layout.title,
        {"Images": f"{len(images):,}"} | figures,
        {"images": entries, "findings": listed, "failed": 0, "counts": counts, "bands": bands},
        subtitle=f"Taken {' to '.join(dict.fromkeys([days[0], days[-1]]))}" if days else "",
        remarks=remarks,
        sections=sections,
        files={
            "findings.csv": lambda path: write_table(path, {n: [row[n] for row in listed] for n in _COLUMNS}),
            surveys.GEOJSON: lambda path: write_geojson(
                surveys.as_geojson([one.finding for one in found], listed), path
            ),
        },
        images=worst_first,
        criteria=criteria,
    )


def _unsettled(image: GradedImage) -> str:
    spot = next((one for one in image.findings if one.severity == UNDECIDED), None)
    if spot and not spot.wall_rank:
        return f"{image.file.name} may show a fault. {spot.action}"
    rise = f" of {spot.rise_k:.0f} K" if spot else ""
    return f"{image.file.name} may show a fault{rise}. Give --ambient or --reference to settle it"


def _counted(
    images: Sequence[GradedImage], entries: list[dict[str, Any]], groups: "Sequence[Group]"
) -> list[_Counted]:
    """Each finding once, the worst first. Each spot in `entries` gains its `finding`'s number."""
    spots = [(n, k, spot) for n, image in enumerate(images) for k, spot in enumerate(image.findings)]
    spots.sort(key=lambda item: item[2].urgency, reverse=True)
    observations = [
        surveys.Observation(
            n, shapely.box(x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5), None, spot.urgency
        )
        for n, _, spot in spots
        for x, y, width, height in [dataclasses.astuple(spot.box)]
    ]
    found = []
    for number, finding in enumerate(surveys.merge(entries, observations, groups, spots=True), 1):
        for n, k, _ in (spots[index] for index in finding.observations):
            entries[n]["findings"][k]["finding"] = number
        n, k, spot = spots[finding.observations[0]]
        box = spot.box.width * spot.box.height
        area = finding.area and spot.area_px and rounded(finding.area * spot.area_px / box)
        more = {"spot": k + 1, "views": len(finding.observations), "group": finding.group, "area_m2": area}
        values = entries[n] | entries[n]["findings"][k] | finding.place() | more
        found.append(_Counted(images[n], spot, {name: values[name] for name in _COLUMNS}, finding))
    return found


def _sections(
    page: Page,
    images: Sequence[GradedImage],
    found: Sequence[_Counted],
    numbers: Mapping[Path, list[int]],
    criteria: Criteria,
    views: Mapping[Path, Pictures],
) -> None:
    names = _names(images)
    links = {file: link if file in views else link.text for file, link in names.items()}
    page.heading("Findings, the worst first")
    if not found and any(image.severity == UNDECIDED for image in images):
        page.note("Nothing could be graded. Give --ambient to settle it.", "warning")
    elif not found:
        page.note(f"No spot is {criteria.min_rise:g} K or more above its surroundings.", "good")
    elif numbers:
        _survey_ranking(page, found, criteria, links)
    else:
        _ranking(page, images, criteria, links)
    if shown := [image for image in images if image.file in views]:
        page.heading("Images")
    for image in shown:
        labels = numbers.get(image.file, range(1, len(image.findings) + 1))
        _plate(page, image, labels, views[image.file], names[image.file], criteria)
    if others := [image for image in images if image.file not in views]:
        page.heading("Images without a picture")
        page.table(
            ["Image", "Severity", "Findings", "Highest (°C)", "Time"],
            (_line(image, names[image.file], criteria) for image in others[:_MOST_LISTED]),
            f"Only the {len(shown):,} worst are shown above. {_part(len(others))}",
        )
    _bands(page, criteria)


def _names(images: Sequence[GradedImage]) -> dict[Path, Link]:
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
            "These grades are provisional. No measured air temperature or similar component was given, so "
            "each hot spot is compared with its own surroundings and with its image's cool level, and the "
            "worse grade counts. Sky is left out of both, and a grade that would rest on what may be sky is "
            "undecided. What is too hot for sunshine, in an image with "
            f"nothing as cool as air, is compared with air at {WARMEST_AIR:g} °C. "
            "The camera's air setting is not used, since it is often left at its default."
        )
    if isinstance(reference, Thermogram):
        like = f"the hottest pixel at the same place in {Path(reference.name).name}"
    elif isinstance(reference, Region):
        like = "the hottest pixel of the region marked R"
    else:
        like = f"{reference} °C"
    against = {
        "reference": f"{like}, which is taken to be a similar component under similar load",
        "ambient": f"air at {criteria.ambient} °C, as given for this report",
    }
    both = " The worse grade counts." if len(tables) > 1 else ""
    return f"Each peak is compared with {', and with '.join(against[basis] for basis in tables)}.{both}"


def _ranking(
    page: Page, images: Sequence[GradedImage], criteria: Criteria, names: Mapping[Path, Link | str]
) -> None:
    # One row an image: its lesser spots would push other images' worst off the first page.
    worst = [(image, image.findings[0]) for image in images if image.findings]
    rows = (
        [
            _badge(finding, criteria),
            names[image.file],
            _figure(finding.peak_c, finding.clipped),
            _figure(finding.rise_k, finding.clipped),
            finding.basis,
            len(image.findings),
            finding.action,
        ]
        for image, finding in worst[:_MOST_RANKED]
    )
    which = "each image" if len(worst) <= _MOST_RANKED else f"the {_MOST_RANKED} worst images"
    count = sum(len(image.findings) for image in images)
    caption = f"The worst finding of {which}. findings.csv ranks all {count:,}."
    page.table(["Severity", "Image", "Peak (°C)", "Rise (K)", "Over", "Findings", "Action"], rows, caption)


def _survey_ranking(
    page: Page, found: Sequence[_Counted], criteria: Criteria, names: Mapping[Path, Link | str]
) -> None:
    rows = [
        {
            "No.": number,
            "Severity": _badge(spot, criteria),
            "Worst view": names[image.file],
            "Views": entry["views"],
            "Peak (°C)": _figure(spot.peak_c, spot.clipped),
            "Rise (K)": _figure(spot.rise_k, spot.clipped),
            "Latitude, longitude": "{latitude:.6f}, {longitude:.6f}".format(**entry)
            if entry["located"] in ("map", "pose")
            else None,
            "Action": spot.action,
        }
        for number, (image, spot, entry, _) in enumerate(found[:_MOST_RANKED], 1)
    ]
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    caption = f"The worst {_MOST_RANKED}. findings.csv ranks all {len(found):,}." * (
        len(found) > _MOST_RANKED
    )
    page.table(header, ([row[name] for name in header] for row in rows), caption)


def _mark(label: int, spot: GradedSpot, shown: Box, criteria: Criteria) -> Mark:
    x, y, width, height = dataclasses.astuple(spot.box)
    place = (
        (x - shown.x) / shown.width,
        (y - shown.y) / shown.height,
        width / shown.width,
        height / shown.height,
    )
    return Mark(str(label), *place, _badge(spot, criteria).tone)


def _plate(
    page: Page, image: GradedImage, labels: Sequence[int], drawn: Pictures, name: Link, criteria: Criteria
) -> None:
    width, height = image.image["width"], image.image["height"]
    spots = list(zip(labels, image.findings, strict=True))
    marks = [_mark(*spot, Box(0, 0, width, height), criteria) for spot in spots[:_MOST_MARKED]]
    hottest = image.image["hottest"]
    if not spots:
        left, top = max(hottest["x"] - 3, 0), max(hottest["y"] - 3, 0)  # a box of 7 pixels
        marks.append(Mark("H", left / width, top / height, 7 / width, 7 / height, "good"))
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
        page.plate(name.text, *drawn.whole, marks, facts(image.image), name.anchor, drawn.photograph)
        for note in image.image["notes"]:
            page.note(note, "warning")
        if any(finding.clipped for finding in image.findings):
            page.note(
                "Marked ≥, a peak or its background is out of range or hidden: it may be far worse.", "bad"
            )
        if not image.findings:
            place = "{peak_c:z.1f} °C at {x}, {y}".format(**hottest)
            tone: Tone = "info" if image.severity == UNDECIDED else "good"
            page.note(f"No hot spot was found. The hottest place, marked H, is {place}.", tone)
            return
        rows = [_row(*spot, criteria) for spot in spots[:_MOST_MARKED]]
        caption = f"The worst {len(rows)}. findings.csv ranks all {len(spots):,}." * (len(spots) > len(rows))
        page.table(list(rows[0]), (list(row.values()) for row in rows), caption)
    for (label, spot), (picture, part) in zip(spots, drawn.close_ups, strict=False):
        details = {
            "Severity": spot.severity,
            "Peak": f"{_figure(spot.peak_c, spot.clipped)} °C",
            "x, y": f"{spot.x}, {spot.y}",
        }
        page.plate(f"{name.text}, spot {label}", *picture, [_mark(label, spot, part, criteria)], details)


def _row(number: int, finding: GradedSpot, criteria: Criteria) -> dict[str, Any]:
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


def _line(image: GradedImage, name: Link, criteria: Criteria) -> list[Any]:
    doubt = Badge(UNDECIDED, "warning") if image.severity == UNDECIDED else None
    worst = _badge(image.findings[0], criteria) if image.findings else doubt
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


def _badge(finding: GradedSpot, criteria: Criteria) -> Badge:
    return Badge(
        finding.severity, "warning" if finding.severity == UNDECIDED else _tone(finding.rank, criteria)
    )


def _tone(rank: int, criteria: Criteria) -> Tone:
    """Red for the worst band, whatever their number, and milder colours below it."""
    worst = max((band.rank for bands in criteria.tables().values() for band in bands), default=0)
    tones: list[Tone] = ["bad", "serious", "warning", "info"]
    return tones[min(worst - rank, 3)] if rank else "good"


def _figure(value: float, clipped: bool) -> Number:
    return Number(f"{'≥ ' if clipped else ''}{value:z.1f}")
