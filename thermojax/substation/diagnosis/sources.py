"""Image files with their parts, from label files or from a detector."""

from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.workflows.batch import Failure, Inputs, each_file, for_batch, listed
from thermojax.imaging.workflows.options import Reading
from thermojax.progress import Progress
from thermojax.substation.diagnosis.evidence import Evidence, gather
from thermojax.substation.labelled import claim, label_file, label_folder, labels_for
from thermojax.substation.parts import DIAGNOSED, PARTS
from thermojax.substation.pictures import find_images


class Seen(NamedTuple):
    name: str
    frame: Thermogram
    labels: Labels
    evidence: Evidence


class Finder(NamedTuple):
    """Gives an image's parts. `origin` is for reports."""

    find: Callable[[Path, Thermogram], Labels]
    origin: str


def part_finder(parts: PathLike | None, detector: PathLike | bool | None) -> Finder:
    """From a folder of labels, or from a detector's file; `True` is the shipped detector."""
    if (parts is None) == (not detector):
        raise InputError("say where the parts come from: give either --parts DIR or --detector [FILE]")
    if parts is not None:
        folder = label_folder(parts)
        owners: dict[Path, Path] = {}

        def read(file: Path, frame: Thermogram) -> Labels:
            claim(owners, label_file(file, folder), file)
            return labels_for(file, folder, frame.shape, PARTS)

        return Finder(read, "label files")
    from thermojax.substation.detection import Detector

    network, turn = Detector.load(None if isinstance(detector, bool) else detector), Lock()
    if set(network.classes) - set(PARTS) or not set(network.classes) & set(DIAGNOSED):
        raise InputError(
            f"{detector}: finds {', '.join(network.classes)}, but diagnosis needs {' or '.join(DIAGNOSED)} "
            f"and knows only {', '.join(PARTS)}"
        )

    def find(file: Path, frame: Thermogram) -> Labels:
        with turn:  # or each thread would compile it
            return network.detect(frame.temperature)

    return Finder(find, f"a detector trained on {network.about.get('trained_on', 'unnamed data')}")


def see_files(
    inputs: Inputs,
    finder: Finder,
    method: str,
    reading: Reading | None,
    progress: Progress,
    skip: PathLike | None = None,
) -> Iterator[Seen | Failure]:
    """Each image in turn. A recording gives its first frame, unless `reading` chooses another."""
    given = listed(inputs)
    chosen = for_batch(reading or Reading(), given)

    def see(file: Path) -> Seen:
        count, frames = chosen.frames(file)
        frame = next(frames)[1]
        if count > 1 and chosen.frame is None:
            frame = frame.replace(notes=(*frame.notes, "only the first of its frames was used; see --frame"))
        labels = finder.find(file, frame)
        return Seen(str(file), frame, labels, gather(frame, labels, method))

    return each_file(see, find_images(given, skip), progress)
