"""Whether the paper's ResNet-50 and Swin-T detectors learn: a short training on a few simulated frames.

The networks, the optimiser and the flips are the paper's. So that a CPU can do it, the frames are small,
fewer regions are sampled, and only bushings are labelled, since a flange would be three pixels thick.
"""

from dataclasses import replace

import numpy as np

from benchmarks.measure import Row, has_weights
from benchmarks.substation_detector import FAINTEST, FIRST_SEED
from thermojax.imaging.boxes import Labels, average_precision
from thermojax.substation.detection import CONFIGURATIONS, fit
from thermojax.substation.scenes import simulate_scene

SIDE, FRAMES, UNSEEN, EPOCHS = 128, 8, 30, 30


def learnt(name: str) -> Row:
    scenes = [simulate_scene(FIRST_SEED + number, size=(SIDE, SIDE)) for number in range(FRAMES + UNSEEN)]
    frames, labels = [scene.temperature for scene in scenes], []
    for scene in scenes:
        boxes = scene.labels.boxes[np.equal(scene.labels.names, "bushing")]
        labels.append(Labels(boxes, ("bushing",) * len(boxes)))
    paper = CONFIGURATIONS[name]
    layout = replace(paper.layout, side=SIDE, anchor=4.0, candidates=300, proposals=64)
    how = replace(paper, layout=layout, regions=32)
    detector, history = fit(
        frames[:FRAMES],
        labels[:FRAMES],
        configuration=how,
        epochs=EPOCHS,
    )
    found = [detector.detect(frame, FAINTEST) for frame in frames]
    figures = {"first_loss": float(history.training[0]), "last_loss": float(history.training[-1])}
    for key, which in (("seen_ap50", np.s_[:FRAMES]), ("unseen_ap50", np.s_[FRAMES:])):
        figures[key] = average_precision(labels[which], found[which])["map"]
    return Row(f"{EPOCHS * FRAMES // paper.batch} steps on {FRAMES} simulated frames", name, figures)


def run(quick: bool) -> list[Row]:
    return [] if quick else [learnt(name) for name in ("resnet50", "swin_t") if has_weights(name)]
