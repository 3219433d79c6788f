"""A trained classifier, which runs in NumPy: a spot costs microseconds, with nothing to compile."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from thermojax import learning
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.pcb.classifier.network import Perceptron, layers_of, trained
from thermojax.pcb.descriptors import DESCRIPTORS
from thermojax.pcb.kinds import CLASSES, UNIFORM

KIND = "board classifier"
SHIPPED = Path(__file__).with_name("classifier.h5")
_STATISTICS = ("mean", "scale", "low", "high")


@dataclass(frozen=True)
class Settings:
    """The perceptron's size and training."""

    hidden: tuple[int, ...] = (128, 64)
    dropout: float = 0.2
    learning_rate: float = 1e-2
    epochs: int = 50


@dataclass(frozen=True, eq=False)
class Classifier:
    """A trained perceptron, from a hot spot's descriptors to its class."""

    layers: list[tuple[np.ndarray, np.ndarray]]  # each layer's kernel and bias
    normalisation: dict[str, np.ndarray]
    about: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def load(path: PathLike | None = None) -> "Classifier":
        """A saved classifier, or the shipped one."""
        return _shipped() if path is None else _read(path)

    def save(self, path: PathLike) -> None:
        hidden = [len(bias) for _, bias in self.layers[:-1]]
        network = learning.initialise(lambda rngs: Perceptron(hidden, 0.0, rngs))
        for layer, (kernel, bias) in zip(network.layers, self.layers, strict=True):
            layer.kernel.set_value(kernel)
            layer.bias.set_value(bias)
        learning.save_model(
            path, KIND, network, {"hidden": hidden}, normalisation=self.normalisation, about=self.about
        )

    def probabilities(self, features: ArrayLike, *, hot: bool = False) -> np.ndarray:
        """[example, class] from [example, feature]. With `hot`, uniform heating is ruled out."""
        values = _normalised(_checked(features), self.normalisation)
        for kernel, bias in self.layers[:-1]:
            values = np.maximum(values @ kernel + bias, 0)
        logits = (values @ self.layers[-1][0] + self.layers[-1][1]).astype(float)
        if hot:
            logits[:, CLASSES.index(UNIFORM)] = -np.inf
        return softmax(logits, axis=1)


def fit(
    features: ArrayLike, kinds: Sequence[str], settings: Settings | None = None, *, seed: int = 0
) -> Classifier:
    """Train a classifier on rows of `frame_features` or `features_of`, and the class of each."""
    values, settings = _checked(features), settings or Settings()
    if len(kinds) != len(values):
        raise InputError(f"there are {len(values)} rows of features and {len(kinds)} kinds")
    for row, kind in enumerate(kinds):
        if kind not in CLASSES:
            raise InputError(f"kinds[{row}] must be one of {', '.join(CLASSES)}, not {kind!r}")
    if len(set(kinds)) < 2:
        raise InputError("kinds must hold at least two classes")
    statistics = values.mean(0), np.maximum(values.std(0), 1e-3), values.min(0), values.max(0)
    normalisation = dict(zip(_STATISTICS, statistics, strict=True))
    labels = np.array([CLASSES.index(kind) for kind in kinds], np.int32)
    network = trained(_normalised(values, normalisation), labels, seed=seed, **asdict(settings))
    return Classifier(
        layers_of(network), normalisation, {"examples": len(values), "settings": asdict(settings)}
    )


def _checked(features: ArrayLike) -> np.ndarray:
    values = np.asarray(features, np.float32)
    if values.ndim != 2 or values.shape[1] != len(DESCRIPTORS):
        raise InputError(f"features must have shape [example, {len(DESCRIPTORS)}], not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(
            f"features[{np.argwhere(~np.isfinite(values))[0, 0]}] holds a value that is not finite"
        )
    return values


def _normalised(values: np.ndarray, statistics: dict[str, np.ndarray]) -> np.ndarray:
    # Beyond the range it was trained on, a network's answer is arbitrary.
    return (values.clip(statistics["low"], statistics["high"]) - statistics["mean"]) / statistics["scale"]


def _read(path: PathLike) -> Classifier:
    file = learning.read_model(path, KIND)
    network = file.restore(lambda rngs: Perceptron(file.configuration["hidden"], 0.0, rngs))
    for name in _STATISTICS:
        if np.shape(file.normalisation.get(name, 0)) != (len(DESCRIPTORS),):
            raise InputError(f"{path}: the model file lacks the {name!r} of its features")
    return Classifier(layers_of(network), file.normalisation, file.about)


@cache
def _shipped() -> Classifier:
    return _read(SHIPPED)
