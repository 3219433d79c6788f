"""The detector of parts, trained on real bushings and tested on views that it has not seen.

A CPU tunes the shipped weights for about 300 steps a fold. An accelerator trains for the default length, and
from ImageNet's ResNet-18 too.
"""

from pathlib import Path
from typing import Any

from sklearn.model_selection import GroupKFold

from benchmarks.measure import Row, has_weights, real_data
from benchmarks.substation_detector import FAINTEST, bushings, recalls
from thermojax.devices import on_accelerator
from thermojax.substation.detection import Detector, fit

FOLDS, CPU_EPOCHS = 4, 33


def held_out(folder: Path, tool: str, **options: Any) -> Row:
    """What is found in each fold's pictures after `fit` on the others. Folds never divide a view."""
    pictures, labels, views = bushings(folder)
    found = {}
    for seen, unseen in GroupKFold(FOLDS).split(pictures, groups=views):
        detector, _ = fit(
            [pictures[i] for i in seen], [labels[i] for i in seen], classes=["bushing"], **options
        )
        found |= {i: detector.detect(pictures[i], FAINTEST) for i in unseen}
    return Row(f"{len(pictures)} real bushings", tool, recalls(labels, [found[i] for i in sorted(found)]))


def run(quick: bool) -> list[Row]:
    if not (data := real_data("bushings")):
        return []
    epochs = None if on_accelerator() else CPU_EPOCHS
    rows = [held_out(data / "bushings", "trained from shipped", start=Detector.load(), epochs=epochs)]
    if on_accelerator() and has_weights("resnet18"):
        rows.append(held_out(data / "bushings", "trained from resnet18", configuration="resnet18"))
    return rows
