"""Eleven conditions of a real motor, from its thermal pictures.

Neighbouring frames are near copies, so every split keeps runs of frame numbers together.
"""

import numpy as np
from PIL import Image

from benchmarks.measure import Row, has_weights, real_data, timed
from thermojax import learning


def run(quick: bool) -> list[Row]:
    if not ((data := real_data("motor")) and has_weights("resnet18")):
        return []
    folders = sorted(path for path in (data / "motor").iterdir() if path.is_dir())
    files = [sorted(folder.glob("*.png")) for folder in folders]
    images = np.stack([np.asarray(Image.open(path).convert("RGB")) for own in files for path in own])
    labels = np.concatenate([np.full(len(own), label) for label, own in enumerate(files)])
    frame = np.concatenate([np.arange(len(own)) for own in files])
    place = frame / np.bincount(labels)[labels]
    schemes = {
        f"each of {parts} runs held out": [np.floor(place * parts) == part for part in range(parts)]
        for parts in (2, 3, 5)
    }
    groups = labels * len(labels) + frame // 5
    drawn = (learning.split_by_group(groups, (0.7, 0.3), seed=seed, labels=labels)[1] for seed in range(5))
    schemes["30% of five-frame blocks"] = [np.isin(np.arange(len(labels)), rows) for rows in drawn]
    classes = [folder.name for folder in folders]
    return [_scored(name, tests, images, labels, classes) for name, tests in schemes.items()]


def _scored(name: str, tests: list, images: np.ndarray, labels: np.ndarray, classes: list[str]) -> Row:
    chances, truths, seconds = [], [], []
    for test in tests:
        (model, _), took = timed(lambda fit=~test: learning.fit_images(images[fit], labels[fit], classes))
        chances.append(model.probabilities(images[test]))
        truths.append(labels[test])
        seconds.append(took)
    right = [found.argmax(1) == truth for found, truth in zip(chances, truths, strict=True)]
    figures = {
        "accuracy": float(np.concatenate(right).mean()),
        "worst_accuracy": float(min(split.mean() for split in right)),
        "calibration_error": learning.calibration_error(np.concatenate(chances), np.concatenate(truths)),
        "fit_s": min(seconds),
    }
    return Row(f"motor, {name}", "resnet18, frozen", figures)
