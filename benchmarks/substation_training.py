"""`thermojax substation train` with its defaults on real bushings, tested on views that it was not given."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import FRESH, Row, real_data, timed
from benchmarks.substation_detector import FAINTEST, bushings, recalls
from thermojax.substation.detection import Detector

WITHHELD = ("00", "05", "08", "12", "13")  # views whose scores guided no choice


def run(quick: bool) -> list[Row]:
    if quick or not (data := real_data("bushings")):
        return []
    pictures, labels, views = bushings(folder := data / "bushings")
    withheld = np.isin(views, WITHHELD)
    given = np.array(sorted((folder / "images").iterdir()))[~withheld]
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "trained")
        command = [sys.executable, "-m", "thermojax", "substation", "train", *given]
        command += ["--labels", folder / "labels", "--out", out]
        usual = {name: value for name, value in os.environ.items() if name not in FRESH}
        seconds = timed(lambda: subprocess.run(command, check=True, stdout=sys.stderr, env=usual))[1]
        detectors = {
            "as shipped": (Detector.load(), {}),
            "trained": (Detector.load(out), {"train_s": seconds, "cpu_s": sum(os.times()[2:4])}),
        }
    test, rows = np.flatnonzero(withheld), []
    for tool, (detector, times) in detectors.items():
        found = [detector.detect(pictures[i], FAINTEST) for i in test]
        figures = recalls([labels[i] for i in test], found) | times | {"images": detector.about["images"]}
        rows.append(Row(f"{len(test)} real bushings", tool, figures))
    return rows
