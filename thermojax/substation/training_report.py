"""The report of `thermojax substation train`."""

from collections.abc import Mapping, Sequence
from typing import Any

from thermojax.report.page import Page, number
from thermojax.report.sections import add_failures, left_out, opening
from thermojax.report.training import add_split, add_training, split_sizes
from thermojax.substation.box_views import Boxed, add_boxed

TITLE = "Training the part detector"
DRAWN = 6


def training_headlines(results: Mapping[str, Any]) -> dict[str, str]:
    figures = split_sizes(results) | {
        "Groups": f"{len(set(results['groups'].values())):,}",
        "Test mAP@50": number(results["scores"]["map"], ".3f"),
    }
    return figures | left_out(len(results["failures"]))


def training_page(results: Mapping[str, Any], worst: Sequence[Boxed]) -> Page:
    page = opening(
        TITLE, f"Trained on {results['trained_on']}.", training_headlines(results), results["notes"]
    )
    rows = [
        [name.replace("_", " "), s["count"], s["found"], number(s["recall"], ".3f"), number(s["ap"], ".3f")]
        for name, s in results["scores"]["classes"].items()
    ]
    page.table(
        ("Class", "Labelled", "Found", "Recall", "AP@50"),
        rows,
        "On the test images, which training never saw. Found and recall are for scores of 0.5 or more.",
    )
    add_failures(page, [failure["error"] for failure in results["failures"]])
    page.heading("The worst test images")
    add_boxed(page, worst, results["classes"], "Your labels are dashed, and the model's boxes coloured.")
    add_training(page, results["settings"], results["history"])
    add_split(page, "Images", results)
    return page
