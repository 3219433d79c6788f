"""The detector as users meet it: loading, saving, and the parts in an image of any size."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from numpy.typing import ArrayLike

from thermojax import learning
from thermojax.devices import quick_compilation
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.gathering import Gathered
from thermojax.imaging.boxes.coding import decode_rotated
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.boxes.suppression import nms
from thermojax.substation.detection.configurations import Layout
from thermojax.substation.detection.frames import MAX_BOXES, squared
from thermojax.substation.detection.network import SPREAD, OrientedRCNN
from thermojax.substation.detection.proposals import as_regions, propose

KIND = "thermojax substation detector"
WEIGHTS = Path(__file__).with_name("weights.h5")
_SAME = 0.1  # two boxes of a class that overlap more are one part


@dataclass(frozen=True)
class Detector:
    """A trained network, with the names of its classes and a record of its training."""

    network: OrientedRCNN
    classes: tuple[str, ...]
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Detector":
        """From a model file, by default the package's own, which has seen only simulated scenes."""
        file = learning.read_model(WEIGHTS if path is None else path, KIND)

        def build(rngs: nnx.Rngs) -> OrientedRCNN:
            layout = file.configuration["layout"]
            layout = Layout(**layout | {"ratios": tuple(layout["ratios"])})
            return OrientedRCNN(layout, len(file.configuration["classes"]), rngs)

        return cls(file.restore(build), tuple(file.configuration["classes"]), dict(file.about))

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """`half` stores the weights in 16 bits."""
        configuration = {"layout": asdict(self.network.layout), "classes": self.classes}
        learning.save_model(path, KIND, self.network, configuration, about=self.about, half=half)

    def detect(self, image: ArrayLike, threshold: float = 0.5) -> Labels:
        """The parts in a frame in °C or an RGB picture that score at least `threshold`, surest first."""
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {threshold}")
        square, scale = squared(image, self.network.layout.side)
        boxes, scores, classes = self._compiled((square, np.float32(threshold)))
        boxes = boxes.astype(np.float64) / [scale, scale, scale, scale, 1]
        inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] <= np.shape(image)[1::-1])).all(1)
        kept = inside & (scores >= threshold)
        names = tuple(self.classes[number] for number in classes[kept])
        return Labels(boxes[kept], names, scores[kept].astype(np.float64))

    @cached_property
    def _compiled(self) -> Callable[..., tuple[np.ndarray, ...]]:
        structure, state = nnx.split(self.network)
        leaves, tree = jax.tree.flatten(state)
        return partial(_program(structure, tree), leaves)


def _parts(network: OrientedRCNN, square: jax.Array, threshold: jax.Array) -> tuple[jax.Array, ...]:
    """Boxes, scores and classes. Padding scores -inf."""
    maps = network.maps(square[None])
    objectness, offsets = network.proposer(maps)
    regions = propose(network.layout, objectness[0], offsets[0])
    logits, offsets = network.head(maps, regions[None])
    chances = jax.nn.softmax(logits[0])[:, 1:]
    scores, best = lax.top_k(chances.ravel(), min(len(regions), chances.size))
    rows, classes = jnp.divmod(best, chances.shape[1])
    boxes = as_regions(decode_rotated(regions[rows], offsets[0, rows, classes] * SPREAD))
    scores = jnp.where(scores >= threshold, scores, -jnp.inf)
    kept, valid = nms(boxes, scores, _SAME, min(MAX_BOXES, len(boxes)), classes)
    return boxes[kept], jnp.where(valid, scores[kept], -jnp.inf), classes[kept]


@lru_cache(8)
def _program(structure: nnx.GraphDef, tree: Any) -> Gathered:
    """One for all networks of a layout."""

    def answer(leaves: list[jax.Array], asked: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, ...]:
        with jax.default_matmul_precision("highest"):
            return _parts(nnx.merge(structure, jax.tree.unflatten(tree, leaves)), *asked)

    return Gathered(answer, quick_compilation())
