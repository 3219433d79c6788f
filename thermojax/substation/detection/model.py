"""The trained detector: loading, saving, and inference on an image of any size."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property, lru_cache, partial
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
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.boxes.overlap import iou, nms
from thermojax.imaging.boxes.rcnn import decode_rotated, encode_rotated
from thermojax.sharding import device_count, usable_devices
from thermojax.substation.detection.network import OFFSET_SCALES, Layout, OrientedRCNN, as_regions, propose
from thermojax.substation.detection.preprocessing import MAX_BOXES, is_blank, to_square

KIND = "thermojax substation detector"
WEIGHTS = Path(__file__).with_name("weights.h5")
_NMS_IOU = 0.1  # two boxes of one class that overlap more are one part
_VOTING_IOU = 0.5  # a box that overlaps a kept one more has a say in its place


@dataclass(frozen=True)
class Detector:
    """A trained Oriented R-CNN (Xie et al., 2021) that finds equipment parts.

    Attributes:
        network: The network with its weights.
        classes: The names of its classes, in the order of its outputs.
        about: A record of its training.
    """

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
        """Write the model as versioned HDF5. `half` stores the weights in 16 bits."""
        configuration = {"layout": asdict(self.network.layout), "classes": self.classes}
        learning.save_model(path, KIND, self.network, configuration, about=self.about, half=half)

    def detect(self, image: ArrayLike, threshold: float = 0.5) -> Labels:
        """The oriented boxes of an image's parts in pixels, in descending order of confidence.

        Args:
            image: A frame in °C or a uint8 RGB picture, of any size.
            threshold: The least confidence score of a part, from 0 to 1.
        """
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {threshold}")
        square, scale = to_square(image, self.network.layout.side)
        boxes, scores, classes = self._replicas(square, np.float32(threshold))
        boxes = boxes.astype(np.float64) / [scale, scale, scale, scale, 1]
        inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] <= np.shape(image)[1::-1])).all(1)
        kept = inside & (scores >= threshold) & (not is_blank(image))
        names = tuple(self.classes[number] for number in classes[kept])
        return Labels(boxes[kept], names, scores[kept].astype(np.float64))

    @cached_property
    def _replicas(self) -> "_NetworkReplicas":
        return _NetworkReplicas(self.network)


def worker_threads() -> int | None:
    """How many threads keep several devices busy: one waits for each, while another reads its next image."""
    return 2 * count if (count := device_count(local=True)) > 1 else None


class _NetworkReplicas:
    """A network on each local device. A call from any thread runs on the least busy one."""

    def __init__(self, network: OrientedRCNN) -> None:
        structure, state = nnx.split(network)
        leaves, tree = jax.tree.flatten(state)
        self._program, self._weights = _program(structure, tree), cache(partial(jax.device_put, leaves))
        self._lock = threading.Lock()
        self._busy: Counter[Any] = Counter()

    def __call__(self, square: np.ndarray, threshold: np.float32) -> tuple[np.ndarray, ...]:
        with self._lock:  # which also keeps the threads from each compiling the program
            device = min(usable_devices(local=True), key=self._busy.__getitem__)
            answer = self._program(self._weights(device), square, threshold)
            self._busy[device] += 1
        try:
            return jax.device_get(answer)
        finally:
            with self._lock:
                self._busy[device] -= 1


def _parts(network: OrientedRCNN, square: jax.Array, threshold: jax.Array) -> tuple[jax.Array, ...]:
    """Boxes, scores and classes. Padding scores -inf.

    The best boxes of the square and of its mirror image go through the head again in both views, and get
    the mean of their three scores. Box voting then moves each kept box to the mean of those near it.
    """
    maps = network.maps(jnp.stack([square, square[:, ::-1]]))

    def mirrored(boxes: jax.Array) -> jax.Array:
        """Of boxes [2, n, 5], those of the second view."""
        x, y, w, h, angle = boxes[1].T
        return boxes.at[1].set(as_regions(jnp.stack([len(square) - x, y, w, h, -angle], 1)))

    def judged(regions: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The probabilities [2, n, k] of the classes, and each one's box [2, n, k, 5]."""
        logits, offsets = network.head(maps, regions)
        boxes = as_regions(decode_rotated(regions[:, :, None], offsets * OFFSET_SCALES))
        return jax.nn.softmax(logits)[..., 1:], boxes

    first, boxes = judged(jax.vmap(partial(propose, network.layout))(*network.proposer(maps)))
    first, best = lax.top_k(first.reshape(2, -1), max(boxes.shape[1] // 2, 1))
    classes = (best % boxes.shape[2]).ravel()
    boxes = mirrored(jnp.take_along_axis(boxes.reshape(2, -1, 5), best[..., None], 1)).reshape(-1, 5)
    second, boxes = judged(mirrored(jnp.stack([boxes, boxes])))
    rows = np.arange(len(classes))
    scores, boxes = (first.ravel() + second[:, rows, classes].sum(0)) / 3, mirrored(boxes[:, rows, classes])
    scores = jnp.where(scores >= threshold, scores, -jnp.inf)
    kept, valid = nms(boxes[0], scores, _NMS_IOU, min(MAX_BOXES, len(scores)), classes)
    chosen, boxes = boxes[0, kept], boxes.reshape(-1, 5)
    weights = jnp.tile((classes[kept, None] == classes) * jnp.maximum(scores, 0) ** 2, 2)
    votes = weights * (iou(chosen, boxes) > _VOTING_IOU)
    votes /= votes.sum(1, keepdims=True) + 1e-12
    chosen = decode_rotated(chosen, (votes[..., None] * encode_rotated(chosen[:, None], boxes)).sum(1))
    return as_regions(chosen), jnp.where(valid, scores[kept], -jnp.inf), classes[kept]


@lru_cache(8)
def _program(structure: nnx.GraphDef, tree: Any) -> Callable[..., tuple[jax.Array, ...]]:
    """Compiled once for all networks of a layout."""

    def answer(leaves: list[jax.Array], square: jax.Array, threshold: jax.Array) -> tuple[jax.Array, ...]:
        with jax.default_matmul_precision("highest"):
            return _parts(nnx.merge(structure, jax.tree.unflatten(tree, leaves)), square, threshold)

    return jax.jit(answer, compiler_options=quick_compilation())
