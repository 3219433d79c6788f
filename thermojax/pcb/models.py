"""The two networks of an inspection, and the folder that holds them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.pcb.classifier import Classifier
from thermojax.pcb.segmentation import Segmenter

SEGMENTER, CLASSIFIER = "model.h5", "classifier.h5"


class Models(NamedTuple):
    """The two networks that an inspection uses."""

    segmenter: Segmenter
    classifier: Classifier

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Models":
        """The shipped models, or those of a training: its folder, or the model.h5 in it.

        Without a classifier.h5 beside the segmenter, the shipped classifier is used.
        """
        if path is None:
            return _shipped()
        file = Path(path, SEGMENTER) if Path(path).is_dir() else Path(path)
        if not file.exists():
            raise InputError(
                f"{file}: no such model; give the folder that `pcb train` wrote, or its {SEGMENTER}"
            )
        beside = file.with_name(CLASSIFIER)
        return cls(Segmenter.load(file), Classifier.load(beside if beside.exists() else None))

    def save(self, folder: PathLike) -> None:
        self.segmenter.save(Path(folder, SEGMENTER))
        self.classifier.save(Path(folder, CLASSIFIER))


@cache
def _shipped() -> Models:
    return Models(Segmenter.load(), Classifier.load())
