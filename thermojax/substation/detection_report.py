"""The report of `thermojax substation detect`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from thermojax.report.page import Page, number
from thermojax.report.sections import add_failures, add_rows, left_out, shortener
from thermojax.substation.box_views import Boxed, add_boxed

TITLE = "Parts of substation equipment"
SIMULATED_ONLY = (
    "The shipped model has seen only simulated scenes, so on real ones expect missed and false parts. Check "
    "the boxes, and fit it to your own images with `thermojax substation train`."
)


def detection_headlines(results: Mapping[str, Any]) -> dict[str, str]:
    read = [image for image in results["images"] if "error" not in image]
    figures = {"Images": f"{len(read):,}", "Parts": f"{sum(results['counts'].values()):,}"}
    figures["Images with no part"] = f"{sum(not image['parts'] for image in read):,}"
    return figures | left_out(results["failed"])


def detection_page(results: Mapping[str, Any], shown: Sequence[Boxed]) -> Page:
    page = Page(TITLE, f"Model: {results['model']}. Trained on {results['trained_on']}.")
    page.key_figures(detection_headlines(results))
    if results["model"] == "shipped":
        page.note(SIMULATED_ONLY, "warning")
    rows = [(name.replace("_", " "), count) for name, count in results["counts"].items()]
    page.table(("Class", "Found"), rows, f"With a score of at least {results['threshold']:g}")
    add_failures(page, [image["error"] for image in results["images"] if "error" in image])
    read = [image for image in results["images"] if "error" not in image]
    if shown:
        page.heading("Boxes" if len(shown) == len(read) else f"Boxes in {len(shown)} of the images")
        add_boxed(page, shown, list(results["counts"]), "The parts that were found.")
    page.heading("Images")
    short = shortener([image["file"] for image in read])
    add_rows(page, ("File", "Read as", "Parts", "Lowest score"), [_row(short(i["file"]), i) for i in read])
    return page


def _row(name: str, image: Mapping[str, Any]) -> list[str]:
    counts = Counter(part["class"].replace("_", " ") for part in image["parts"])
    parts = ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) or "none"
    return [name, image["read_as"], parts, number(min((p["score"] for p in image["parts"]), default=None))]
