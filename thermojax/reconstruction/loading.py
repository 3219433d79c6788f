"""Any model of this package, from its file."""

from thermojax import learning
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.reconstruction.fields import Model
from thermojax.reconstruction.restorer.model import KIND, Restorer


def load_model(path: PathLike | None = None) -> Model:
    """The model that `train_folder` or a model's `save` wrote. Without a path, the shipped one.

    A folder stands for the model.h5 in it.
    """
    if path is None:
        return Restorer.load()
    file = learning.read_model(path, KIND)
    architecture = file.configuration.get("architecture")
    try:
        if architecture == "restorer":
            return Restorer.from_file(file)
        if architecture == "paper":
            from thermojax.reconstruction.paper_model import PaperModel

            return PaperModel.from_file(file)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file.path}: the model's configuration is damaged: {error}") from error
    raise InputError(f"{file.path}: holds a model of the unknown architecture {architecture!r}")
