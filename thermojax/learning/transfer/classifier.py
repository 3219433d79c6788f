"""A fitted classifier and its file."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flax import nnx
from scipy.special import softmax

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.learning.backbones import Backbone, build_backbone, compile_backbone, load_backbone
from thermojax.learning.building import weights_of
from thermojax.learning.model_file import read_model, save_model
from thermojax.learning.transfer.discriminant import Head
from thermojax.learning.transfer.pictures import Pictures, described
from thermojax.progress import Progress, silent

KIND = "thermojax image classifier"
SIZES = range(32, 1025)


@dataclass(frozen=True, eq=False)
class ImageClassifier:
    """A backbone with a calibrated head, as `fit_images` gives it."""

    classes: tuple[str, ...]
    backbone: str
    size: int  # the side to which pictures are resized
    fine_tuned: bool
    network: Backbone
    head: Head  # gives calibrated logits
    describe: Callable[[np.ndarray], np.ndarray]  # `network`, compiled to give what `head` takes

    def probabilities(self, images: Pictures, progress: Progress | None = None) -> np.ndarray:
        """[picture, class], from uint8 or [0, 1] pictures of any sizes."""
        if not len(images):
            return np.empty((0, len(self.classes)))
        return softmax(self.head(described(self.describe, images, self.size, progress or silent)), axis=1)

    def save(self, path: PathLike, about: Mapping[str, Any] | None = None) -> None:
        """A frozen backbone is named, not stored."""
        configuration = {name: getattr(self, name) for name in ("classes", "backbone", "size", "fine_tuned")}
        configuration["checksum"] = _checksum(self.network)
        stored = self.network if self.fine_tuned else nnx.Module()
        save_model(path, KIND, stored, configuration, normalisation=self.head._asdict(), about=about)

    @classmethod
    def load(cls, path: PathLike, weights: PathLike | None = None) -> "ImageClassifier":
        """`weights` is where a frozen backbone's are, as for `load_backbone`."""
        file = read_model(path, KIND)
        try:
            classes, name, size, tuned, checksum = (
                file.configuration[key] for key in ("classes", "backbone", "size", "fine_tuned", "checksum")
            )
            classes, head = checked_classes(classes), Head(**file.normalisation)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path}: the model file is damaged ({error!r})") from error
        network = (
            file.restore(lambda rngs: build_backbone(name, rngs)) if tuned else load_backbone(name, weights)
        )
        if _checksum(network) != checksum:
            raise InputError(f"{path}: it was fitted on other weights of {name}; give those as `weights`")
        shape = (len(classes), sum(network.channels))
        fits = head.weight.shape == shape and head.bias.shape == shape[:1]
        if size not in SIZES or not fits or not all(np.isfinite(part).all() for part in head):
            raise InputError(f"{path}: the model file is damaged (its head or size does not suit {name})")
        return cls(classes, name, size, tuned, network, head, compile_backbone(network, "profile"))


def checked_classes(classes: Sequence[str]) -> tuple[str, ...]:
    names = tuple(map(str, classes))
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError(f"classes: must be two or more different names, not {list(names)}")
    return names


def _checksum(network: Backbone) -> int:
    """Of the biases and norms, which any training changes."""
    arrays = (np.asarray(variable.get_value()) for _, variable in sorted(weights_of(network).items()))
    return zlib.crc32(b"".join(array.tobytes() for array in arrays if array.ndim == 1))
