"""Image files with their parts, from label files or from a detector."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.folders import existing
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.boxes.text_formats import CLASS_LIST
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.workflows.batch import Inputs, for_batch, listed
from thermojax.imaging.workflows.options import Reading
from thermojax.substation.diagnosis.evidence import Evidence, gather
from thermojax.substation.labelled import claim, label_file, labels_for
from thermojax.substation.parts import DIAGNOSED, PARTS
from thermojax.substation.pictures import find_images


class Seen(NamedTuple):
    name: str
    frame: Thermogram
    labels: Labels
    evidence: Evidence


class Finder(NamedTuple):
    """Gives an image's parts. `origin` is for reports, and `source` is the label files or the detector."""

    find: Callable[[Path, Thermogram], Labels]
    origin: str
    source: object
    threads: int | None = None


class Images(NamedTuple):
    """The files of a batch, and how to see each."""

    files: list[Path]
    reading: Reading
    finder: Finder

    def see(self, file: Path, method: str) -> Seen:
        """A recording gives its first frame, unless `reading` chooses another."""
        count, frames = self.reading.frames(file)
        frame = next(frames)[1]
        if count > 1 and self.reading.frame is None:
            frame = frame.replace(notes=(*frame.notes, "only the first of its frames was used; see --frame"))
        labels = self.finder.find(file, frame)
        return Seen(str(file), frame, labels, gather(frame, labels, method))


def open_images(
    inputs: Inputs,
    parts: PathLike | None,
    detector: PathLike | bool | None,
    reading: Reading | None,
    skip: PathLike | None = None,
) -> Images:
    """Parts come from a folder of labels, or from a detector's file; `True` is the shipped detector."""
    if (parts is None) == (not detector):
        raise InputError("say where the parts come from: give either --parts DIR or --detector [FILE]")
    files = find_images(given := listed(inputs), skip)
    finder = _detecting(detector) if parts is None else _labelled(existing(parts), files)
    return Images(files, for_batch(reading or Reading(), given), finder)


def _labelled(folder: Path, files: Sequence[Path]) -> Finder:
    owners: dict[Path, Path] = {}
    for file in files:  # at once, since threads, hosts and a resumed run take the files in other orders
        with suppress(InputError):
            claim(owners, label_file(file, folder), file)

    def read(file: Path, frame: Thermogram) -> Labels:
        claim(owners, label_file(file, folder), file)
        return labels_for(file, folder, frame.shape, PARTS)

    lists = {above / CLASS_LIST for label in owners for above in label.parents[:2]}
    return Finder(read, "label files", [*owners, *sorted(lists)])


def _detecting(detector: PathLike | bool | None) -> Finder:
    from thermojax.gathering import feeding_threads
    from thermojax.substation.detection import Detector

    network = Detector.load(None if isinstance(detector, bool) else detector)
    if set(network.classes) - set(PARTS) or not set(network.classes) & set(DIAGNOSED):
        raise InputError(
            f"{detector}: finds {', '.join(network.classes)}, but diagnosis needs {' or '.join(DIAGNOSED)} "
            f"and knows only {', '.join(PARTS)}"
        )
    origin = f"a detector trained on {network.about.get('trained_on', 'unnamed data')}"
    return Finder(lambda _, frame: network.detect(frame.temperature), origin, network, feeding_threads())
