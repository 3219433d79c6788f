"""The report of `thermojax pcb train`."""

from collections.abc import Sequence

import numpy as np

from thermojax.pcb import views
from thermojax.pcb.inspection_report import words
from thermojax.pcb.kinds import CLASSES
from thermojax.pcb.labelled import Labelled
from thermojax.pcb.records import Record
from thermojax.report.page import Page, number
from thermojax.report.sections import add_failures, left_out, opening, shortener
from thermojax.report.training import MODELS, add_split, add_training, split_sizes

METHODS = MODELS | {"otsu": "Otsu's threshold"}
_SCORES = {"f1": "F1", "iou": "IoU", "precision": "Precision", "recall": "Recall"}
_DRAWN = 6


def training_headlines(results: Record) -> dict[str, str]:
    figures = split_sizes(results)
    figures |= {f"{METHODS[key]}, test F1": f"{s['f1']:.3f}" for key, s in results["scores"].items()}
    figures |= {
        f"{METHODS[key]}, right class": f"{s['accuracy']:.0%}" for key, s in results["class_scores"].items()
    }
    return figures | left_out(len(results["failures"]))


def training_page(results: Record, test: Sequence[Labelled], found: Sequence[np.ndarray]) -> Page:
    """`found` holds the trained model's mask for each of the `test` frames."""
    page = opening(
        "Training on circuit boards", results["folder"], training_headlines(results), results["notes"]
    )
    rows = [
        [METHODS[key], *(number(s[name], ".3f") for name in _SCORES)] for key, s in results["scores"].items()
    ]
    page.table(
        ["Method", *_SCORES.values()], rows, "Over the pixels of the test frames, which training never saw"
    )
    if scores := results["class_scores"].get("trained"):
        rows = [[words(kind), *counts] for kind, counts in zip(CLASSES, scores["confusion"], strict=True)]
        page.table(["True class", *map(words, CLASSES)], rows, "The classes given to the test frames")
    add_failures(page, [failure["error"] for failure in results["failures"]])
    add_training(page, results["settings"], results["history"])
    page.heading("The worst test frames")
    short, images = shortener(list(results["groups"])), results["images"]
    worst = np.argsort([image["f1"] for image in images])[:_DRAWN]
    for first in range(0, len(worst), 2):
        frames = {
            f"{short(images[i]['file'])}: F1 {images[i]['f1']:.3f}": (
                test[i].temperature,
                test[i].mask,
                found[i],
            )
            for i in worst[first : first + 2]
        }
        page.figure(views.outlined(frames), "Your mask in green, and the trained model's in blue.")
    add_split(page, "Frames", results)
    return page
