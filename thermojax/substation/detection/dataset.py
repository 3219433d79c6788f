"""A user's labelled images: reading them, splitting them by view, and scoring a detector on them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thermojax.errors import InputError, existing_folder
from thermojax.files.atomic import PathLike
from thermojax.imaging.boxes.label_formats import plain
from thermojax.imaging.boxes.labels import Labels, read_labels
from thermojax.imaging.boxes.precision import average_precision
from thermojax.imaging.reading import Reading
from thermojax.learning.splits import near_duplicate_groups, split_scenes
from thermojax.progress import Progress
from thermojax.substation.data import assign_label, confidences, label_file, read_image
from thermojax.substation.detection.model import Detector
from thermojax.substation.detection.preprocessing import prepare_example
from thermojax.workflow.batch import each_file
from thermojax.workflow.result import Failure, failure_message

MOST_IMAGES = 8_000
MOST_BYTES = 8 * 2**30  # of pixels, which are all held in memory
_LEAST_GROUPS = 5
_LEAST_VALIDATION = 20
_LEAST_SCORE = 0.05  # the precision-recall curve is followed down to this confidence
_USUAL_SCORE = 0.5  # the default threshold of `detect`


class LabelledImage(NamedTuple):
    file: str
    image: np.ndarray
    labels: Labels


def read_examples(
    files: Sequence[Path], label_dir: PathLike, reading: Reading, progress: Progress
) -> tuple[list[LabelledImage], list[Failure]]:
    """A file with bad labels or none is left out. An empty label file says that its image has no part."""
    if len(files) > MOST_IMAGES:
        raise InputError(f"training takes up to {MOST_IMAGES:,} images, not {len(files):,}")
    folder = existing_folder(label_dir)

    def read(file: Path) -> tuple[LabelledImage, Path]:
        image, path = read_image(file, reading), label_file(file, folder)
        labels = read_labels(path, image.shape[:2])
        prepare_example(image, labels, labels.names, 1, f"{file}: {path}")  # an error here names the file
        return LabelledImage(str(file), image, labels), path

    examples, failures, size = [], [], 0
    owners: dict[Path, Path] = {}
    for file, outcome in zip(files, each_file(read, files, progress), strict=True):
        if isinstance(outcome, Failure):
            failures.append(outcome)
            continue
        example, path = outcome
        assign_label(owners, path, file)
        if (size := size + example.image.nbytes) > MOST_BYTES:
            raise InputError(f"{file}: the images up to here fill over {MOST_BYTES >> 30} GB; give fewer")
        examples.append(example)
    if len(examples) < 3:
        few = f"training needs at least 3 images with labels, but found {len(examples)}"
        raise InputError(f"{few}. {failure_message(failures)}" if failures else few)
    return examples, failures


def images_and_labels(examples: Sequence[LabelledImage]) -> tuple[list[np.ndarray], list[Labels]]:
    return [one.image for one in examples], [one.labels for one in examples]


def unify_classes(
    examples: Sequence[LabelledImage], known: Sequence[str]
) -> tuple[list[LabelledImage], tuple[str, ...]]:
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


def view_names(files: Sequence[Path], pattern: str | None = None) -> list[str]:
    """A name for the view that each file shows.

    It is what the regular expression `pattern`, or its groups, matches in the file's name or else its path.
    Without one, it is the shortest prefix of the path that gives five views, none with over half the files.

    >>> view_names([Path(f"bay_{bay}_{shot}.jpg") for bay in range(5) for shot in range(2)])[:3]
    ['bay_0', 'bay_0', 'bay_1']
    """
    if pattern:
        return _matches(files, pattern)
    words = [[*file.parent.parts, *re.split(r"[\W_]+", file.stem)] for file in files]
    for length in range(1, max(map(len, words)) + 1):
        names = ["_".join(own[:length]).casefold() for own in words]
        if len(sizes := Counter(names)) >= _LEAST_GROUPS and 2 * max(sizes.values()) <= len(files):
            break
    return names


def _matches(files: Sequence[Path], pattern: str) -> list[str]:
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--group-by {pattern}: not a regular expression: {error}") from error
    names = []
    for file in files:
        if not (match := expression.search(file.name) or expression.search(file.as_posix())):
            raise InputError(f"{file}: --group-by {pattern} finds nothing in its name")
        names.append("_".join(match.groups("") or [match[0]]).casefold())
    return names


def split_by_view(
    examples: Sequence[LabelledImage], views: Sequence[str], seed: int
) -> tuple[list[int], list[list[int]]]:
    """Each example's group, numbered from 1, and the indices of the training, validation and test sets.

    Images of one view form a group, and so do near-duplicates. The split is stratified by each image's
    rarest class. Validation images that are too few to choose an epoch are trained on instead.
    """
    steps = [len(one.image) // 128 or 1 for one in examples]
    small = (one.image[::step, ::step] for one, step in zip(examples, steps, strict=True))
    frames = [image.mean(2, np.float32) if image.ndim == 3 else image for image in small]
    groups = np.unique(near_duplicate_groups(frames, views, keep_folders=True), return_inverse=True)[1] + 1
    counts = Counter(name for one in examples for name in set(one.labels.names))
    rarest = [min(sorted(one.labels.names), key=counts.__getitem__, default="") for one in examples]
    training, validation, test = (part.tolist() for part in split_scenes(groups, seed, rarest)[0])
    if len(validation) < _LEAST_VALIDATION:
        training, validation = sorted(training + validation), []
    return groups.tolist(), [training, validation, test]


def evaluate(
    detector: Detector, test: Sequence[LabelledImage]
) -> tuple[dict[str, Any], list[float], list[Labels]]:
    """The scores over all images, each image's mAP@50, and its detections at the default threshold."""
    truths, found = [one.labels for one in test], [detector.detect(one.image, _LEAST_SCORE) for one in test]
    scores, kept = average_precision(truths, found), list(map(_confident, found))
    for name, own in average_precision(truths, kept)["classes"].items():
        scores["classes"][name] |= {"recall": own["recall"], "found": sum(k.names.count(name) for k in kept)}
    maps = [average_precision([truth], [own])["map"] for truth, own in zip(truths, found, strict=True)]
    return scores, maps, kept


def _confident(found: Labels) -> Labels:
    keep = np.flatnonzero((scores := confidences(found)) >= _USUAL_SCORE)
    return Labels(found.boxes[keep], tuple(found.names[i] for i in keep), scores[keep])
