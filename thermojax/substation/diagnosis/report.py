"""The report of `thermojax substation diagnose`."""

from collections.abc import Sequence

from thermojax.progress import Progress
from thermojax.report.page import Badge, Page, Tone, number
from thermojax.report.sections import add_failures, add_rows, opening, shortener
from thermojax.substation.diagnosis import summaries
from thermojax.substation.diagnosis.evidence import PROFILES
from thermojax.substation.diagnosis.model import NormalModel
from thermojax.substation.diagnosis.sources import Seen
from thermojax.substation.diagnosis.verdicts import VERDICTS, Diagnosis, Record
from thermojax.substation.diagnosis.views import diagnosis_figure

_TONES: dict[str, Tone] = dict(zip(VERDICTS, ("bad", "serious", "warning", "good"), strict=True))
_CAPTION = (
    "Temperatures in °C. Green is the normal band, at the part's own level and slope, or at the level of the "
    "part it is compared with (dashed). Red marks where a part departs. Gaps are what was cut out."
)


def diagnosis_page(
    results: Record, model: NormalModel, shown: Sequence[tuple[Record, Seen, Diagnosis]], progress: Progress
) -> Page:
    images, learnt = summaries.ranked(results), summaries.model_headlines(model)
    page = opening(
        summaries.TITLE, f"Parts from {results['parts_from']}", summaries.headlines(results), results["notes"]
    )
    add_failures(page, [image["error"] for image in results["images"] if "error" in image])
    page.heading("Images, the worst first")
    page.paragraph(
        "A score above 1 is a defect. An incomplete image has no defect in what could be seen, but has a "
        "part that is cut, hidden or too small. In one that is not judged, nothing could be seen well enough."
    )
    short = shortener([image["file"] for image in images])
    rows = [(_badge(i), short(i["file"]), number(i["score"]), summaries.main_finding(i)) for i in images]
    add_rows(page, ("Verdict", "Image", "Score", "Finding"), rows)
    if len(shown) < len(images):
        page.paragraph(f"The {len(shown):,} worst are drawn below.")
    for index, (image, seen, diagnosis) in enumerate(shown):
        progress(f"Drawing {short(image['file'])}", index / len(shown))
        with page.together():
            page.heading(f"{short(image['file'])}: {image['verdict']}")
            page.figure(diagnosis_figure(seen, diagnosis, model.norms.shapes[PROFILES]), _CAPTION)
            for note in image["notes"]:
                page.note(note, "warning")
        if image["parts"]:
            header = ("Part", "Class", "Phase", "Mean (°C)", "Seen", "Compared with", "Finding")
            add_rows(page, header, [_part(part) for part in image["parts"]])
    page.heading("The model")
    page.table(("Fact", "Value"), [("Method", model.method), *learnt.items()])
    for note in summaries.model_cautions(model):
        page.note(note)
    return page


def _badge(image: Record) -> Badge:
    return Badge(image["verdict"], _TONES[image["verdict"]])


def _part(part: Record) -> tuple[object, ...]:
    said = [summaries.in_words(finding) for finding in part["findings"][:1]]
    said += [f"{'incomplete' if part['judged'] else 'not judged'}: {part['cause']}"] * part["incomplete"]
    return (
        *(part["part"], part["class"].replace("_", " "), part["phase"], number(part["mean_c"], "z.1f")),
        *(number(part["seen"], ".0%"), ", ".join(map(str, part["compared_with"])) or None),
        "; ".join(said) or "normal",
    )
