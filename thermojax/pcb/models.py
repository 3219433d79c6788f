"""The two networks of an inspection, and the folder that holds them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from thermojax.files.atomic import PathLike
from thermojax.learning.model_file import MODEL, model_path
from thermojax.pcb.classifier import Classifier
from thermojax.pcb.segmentation import Segmenter

CLASSIFIER = "classifier.h5"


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
        file = model_path(path)
        beside = file.with_name(CLASSIFIER)
        return cls(Segmenter.load(file), Classifier.load(beside if beside.exists() else None))

    def save(self, folder: PathLike) -> None:
        self.segmenter.save(Path(folder, MODEL))
        self.classifier.save(Path(folder, CLASSIFIER))


@cache
def _shipped() -> Models:
    return Models(Segmenter.load(), Classifier.load())
