"""The detector of parts, trained on real bushings and tested on views that it has not seen.

A CPU trains for a quarter of the default length, and holds out one set of views. An accelerator trains for
the whole length, in four folds.
"""

from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

from benchmarks.measure import Row, has_weights, real_data
from benchmarks.substation_detector import FAINTEST, bushings, recalls
from thermojax.devices import on_accelerator
from thermojax.substation.detection import Detector, fit, with_imagenet

FOLDS, CPU_EPOCHS, CPU_VIEWS = 4, 70, ("01", "04", "07", "11", "15")


def held_out(folder: Path, tool: str, start: Detector) -> Row:
    """What is found in each fold's pictures after `fit` on the others. Folds never divide a view."""
    pictures, labels, views = bushings(folder)
    chosen, found = np.isin(views, CPU_VIEWS), {}
    folds, epochs = [(np.flatnonzero(~chosen), np.flatnonzero(chosen))], CPU_EPOCHS
    if on_accelerator():
        folds, epochs = list(GroupKFold(FOLDS).split(pictures, groups=views)), 0
    for seen, unseen in folds:
        own = [pictures[i] for i in seen], [labels[i] for i in seen]
        detector, _ = fit(*own, classes=["bushing"], start=start, epochs=epochs or None)
        found |= {i: detector.detect(pictures[i], FAINTEST) for i in unseen}
    return Row(f"{len(found)} real bushings", tool, recalls([labels[i] for i in found], [*found.values()]))


def run(quick: bool) -> list[Row]:
    if not (data := real_data("bushings")):
        return []
    rows = [held_out(data / "bushings", "without ImageNet", Detector.load())]
    if has_weights("resnet18"):
        rows.append(held_out(data / "bushings", "with ImageNet", with_imagenet(Detector.load())))
    return rows
