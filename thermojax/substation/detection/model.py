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
from PIL import Image

from thermojax import learning
from thermojax.devices import quick_compilation
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.boxes.geometry import canonical, corners
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.boxes.overlap import nms
from thermojax.imaging.boxes.rcnn import decode_rotated
from thermojax.sharding import device_count, usable_devices
from thermojax.substation.detection.network import OFFSET_SCALES, Layout, OrientedRCNN, as_regions, propose
from thermojax.substation.detection.preprocessing import MAX_BOXES, is_blank, to_square

KIND = "thermojax substation detector"
WEIGHTS = Path(__file__).with_name("weights.h5")
_NMS_IOU = 0.1  # two boxes of one class that overlap more are one part
_FAINT = 0.05  # a box with a lower score has no say in the choice of view
_UNSURE = 0.2, 0.95  # a slender part with such a score gets a second look, upright
_UPRIGHT = np.radians(12)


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
        first = self._view(square, min(threshold, _FAINT))
        views = [self._view(square, min(threshold, _FAINT), *turn) for turn in _upright_turns(*first[:2])]
        boxes, scores, classes = max([first, *views], key=lambda view: _certainty(*view[:2]))
        boxes = boxes / [scale, scale, scale, scale, 1]
        inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] <= np.shape(image)[1::-1])).all(1)
        kept = inside & (scores >= threshold) & (not is_blank(image))
        names = tuple(self.classes[number] for number in classes[kept])
        return Labels(boxes[kept], names, scores[kept].astype(np.float64))

    def _view(
        self, square: np.ndarray, threshold: float, angle: float = 0.0, centre: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """What is found once `square` is turned by `angle` about `centre`, in the unturned pixels."""
        middle = len(square) / 2
        if centre is not None:
            back = _rotation(-angle)
            affine = np.column_stack([back, centre - back.sum(1) * middle]).ravel().tolist()
            picture = Image.fromarray(square)
            square = np.asarray(
                picture.transform(picture.size, Image.Transform.AFFINE, affine, Image.Resampling.BICUBIC)
            )
        boxes, scores, classes = self._replicas(square, np.float32(threshold))
        found = scores >= threshold
        boxes = boxes[found].astype(np.float64)
        if centre is not None:
            places = centre + (boxes[:, :2] - middle) @ back.T
            boxes = canonical(np.column_stack([places, boxes[:, 2:4], boxes[:, 4] - angle]))
        return boxes, scores[found], classes[found]

    @cached_property
    def _replicas(self) -> "_NetworkReplicas":
        return _NetworkReplicas(self.network)


def _upright_turns(boxes: np.ndarray, scores: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """The angles and centres that stand slanted equipment on either end. None if the first look was sure."""
    boxes, scores = boxes[scores >= _FAINT], scores[scores >= _FAINT]
    excess = np.maximum(boxes[:, 2] - 2 * boxes[:, 3], 0)  # so only slender parts count
    if not ((excess > 0) & (scores > _UNSURE[0]) & (scores < _UNSURE[1])).any():
        return []
    angle = np.pi / 2 - float(np.angle((scores**2 * excess * np.exp(2j * boxes[:, 4])).sum())) / 2
    if abs(np.sin(angle)) < np.sin(_UPRIGHT):
        return []
    points = _rotation(angle) @ corners(boxes[scores >= min(scores.max(), 0.5)]).reshape(-1, 2).T
    centre = _rotation(-angle) @ (points.min(1) + points.max(1)) / 2
    return [(angle, centre), (angle + np.pi, centre)]


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _certainty(boxes: np.ndarray, scores: np.ndarray) -> float:
    return float((scores**4 * np.sqrt(boxes[:, 2] * boxes[:, 3]))[scores >= _FAINT].sum())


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
    """Boxes, scores and classes. Padding scores -inf."""
    maps = network.maps(square[None])
    objectness, offsets = network.proposer(maps)
    regions = propose(network.layout, objectness[0], offsets[0])
    logits, offsets = network.head(maps, regions[None])
    probabilities = jax.nn.softmax(logits[0])[:, 1:]
    scores, best = lax.top_k(probabilities.ravel(), min(len(regions), probabilities.size))
    rows, classes = jnp.divmod(best, probabilities.shape[1])
    boxes = as_regions(decode_rotated(regions[rows], offsets[0, rows, classes] * OFFSET_SCALES))
    scores = jnp.where(scores >= threshold, scores, -jnp.inf)
    kept, valid = nms(boxes, scores, _NMS_IOU, min(MAX_BOXES, len(boxes)), classes)
    return boxes[kept], jnp.where(valid, scores[kept], -jnp.inf), classes[kept]


@lru_cache(8)
def _program(structure: nnx.GraphDef, tree: Any) -> Callable[..., tuple[jax.Array, ...]]:
    """Compiled once for all networks of a layout."""

    def answer(leaves: list[jax.Array], square: jax.Array, threshold: jax.Array) -> tuple[jax.Array, ...]:
        with jax.default_matmul_precision("highest"):
            return _parts(nnx.merge(structure, jax.tree.unflatten(tree, leaves)), square, threshold)

    return jax.jit(answer, compiler_options=quick_compilation())
