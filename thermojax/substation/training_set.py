"""Images with their labels, read for training."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.folders import existing
from thermojax.imaging.boxes.entries import plain
from thermojax.imaging.boxes.labels import Labels, read_labels
from thermojax.imaging.workflows.batch import Failure, each_file
from thermojax.imaging.workflows.options import Reading
from thermojax.progress import Progress
from thermojax.substation.detection.frames import example as checked_example
from thermojax.substation.labelled import claim, label_file
from thermojax.substation.pictures import read_image

MOST_IMAGES = 8_000
MOST_BYTES = 8 * 2**30  # of pixels, which are all held in memory


class Example(NamedTuple):
    file: Path
    image: np.ndarray
    labels: Labels
    label_file: Path


def read_examples(
    files: Sequence[Path], label_dir: PathLike, reading: Reading, progress: Progress
) -> tuple[list[Example], list[Failure]]:
    """A file with bad labels or none is left out. An empty label file says that its image has no part."""
    if len(files) > MOST_IMAGES:
        raise InputError(f"training takes up to {MOST_IMAGES:,} images, not {len(files):,}")
    folder = existing(label_dir)

    def read(file: Path) -> Example:
        image, path = read_image(file, reading), label_file(file, folder)
        labels = read_labels(path, image.shape[:2])
        checked_example(image, labels, labels.names, 1, f"{file}: {path}")  # refused here, by name
        return Example(file, image, labels, path)

    examples, failures, size = [], [], 0
    owners: dict[Path, Path] = {}
    for one in each_file(read, files, progress):
        if isinstance(one, Failure):
            failures.append(one)
            continue
        claim(owners, one.label_file, one.file)
        if (size := size + one.image.nbytes) > MOST_BYTES:
            raise InputError(f"{one.file}: the images up to here fill over {MOST_BYTES >> 30} GB; give fewer")
        examples.append(one)
    return examples, failures


def with_classes(examples: Sequence[Example], known: Sequence[str]) -> tuple[list[Example], tuple[str, ...]]:
    """The examples with one spelling of each class, and those classes: first the `known`, in their order."""
    used = Counter(name for example in examples for name in example.labels.names)
    spelling: dict[str, str] = {}
    for name in (*known, *(name for name, _ in used.most_common())):
        spelling.setdefault(plain(name), name)
    present = {spelling[plain(name)] for name in used}
    classes = (*(name for name in dict.fromkeys(known) if name in present), *sorted(present - set(known)))
    return [
        one._replace(labels=replace(one.labels, names=tuple(spelling[plain(n)] for n in one.labels.names)))
        for one in examples
    ], classes
