"""The segmenter as users meet it: loading, saving, and the mask of a frame of any size."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike
from scipy import sparse, special

from thermojax import learning
from thermojax.files.atomic import PathLike
from thermojax.gathering import Gathered
from thermojax.pcb.screening import screened
from thermojax.pcb.segmentation.frames import interpolation, rise_of, squared
from thermojax.pcb.segmentation.network import KNEE, Layout, UNet

KIND = "thermojax pcb segmenter"
WEIGHTS = Path(__file__).with_name("weights.h5")


@dataclass(frozen=True)
class Segmenter:
    """A trained network, with a record of its training."""

    network: UNet
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Segmenter":
        """From a model file, by default the one that comes with the package."""
        file = learning.read_model(WEIGHTS if path is None else path, KIND)
        return cls(file.restore(lambda rngs: UNet(rngs, Layout(**file.configuration))), dict(file.about))

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """`half` stores the weights in 16 bits."""
        learning.save_model(
            path, KIND, self.network, asdict(self.network.layout), about=self.about, half=half
        )

    def mask(self, temperature: ArrayLike) -> np.ndarray:
        """Which pixels of a frame in °C belong to a hot spot. One that is NaN does not."""
        return self.begin_mask(temperature)()

    def begin_mask(self, temperature: ArrayLike) -> Callable[[], np.ndarray]:
        """Sets the network going and returns at once. Calling the result waits for `mask`."""
        rise, known = rise_of(temperature)
        rule = self.begin_rule(rise)
        return lambda: screened(np.asarray(temperature), _mask(rule(), rise) & known)

    def probability(self, temperature: ArrayLike) -> np.ndarray:
        """The network's own, that each pixel belongs to a hot spot. `mask` also checks the temperatures."""
        rise, known = rise_of(temperature)
        rule = _taller(_wider(self.rule(rise), rise.shape[1]), len(rise))
        return known * special.expit(_logits(rule, rise))

    def rule(self, rise: np.ndarray) -> np.ndarray:
        """The network's offset and gain [2, cells, cells] for a frame's rise."""
        return self.begin_rule(rise)()

    def begin_rule(self, rise: np.ndarray) -> Callable[[], np.ndarray]:
        """As `begin_mask`, for `rule`."""
        answer = self._compiled(squared(rise)[None])
        return lambda: answer()[0]

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], Callable[[], np.ndarray]]:
        structure, state = nnx.split(self.network)
        leaves, tree = jax.tree.flatten(state)
        return partial(_program(structure, tree).begin, leaves)


def _mask(rule: np.ndarray, rise: np.ndarray) -> np.ndarray:
    wide = _wider(rule, rise.shape[1])
    # Most rows and columns cannot hold a spot even at their hottest, and need no more work.
    rows = _extent(_logits(_taller(rule, len(rise)), rise.max(1, keepdims=True)).max(1) > 0)
    columns = _extent(_logits(wide, rise.max(0)).max(0) > 0)
    mask = np.zeros(rise.shape, bool)
    mask[rows, columns] = _logits(_taller(wide[..., columns], len(rise), rows), rise[rows, columns]) > 0
    return mask


def _taller(rule: np.ndarray, side: int, rows: slice = slice(None)) -> np.ndarray:
    """These `rows` of the rule stretched to `side` rows."""
    matrix = _stretching(rule.shape[1], side)
    matrix = matrix if rows == slice(None) else matrix[rows]
    return np.stack([matrix @ plane for plane in rule])


def _wider(rule: np.ndarray, side: int) -> np.ndarray:
    return np.ascontiguousarray(_taller(rule.mT, side).mT)


@lru_cache(16)
def _stretching(old: int, new: int) -> sparse.csr_array:
    """Sparse, since a dense product wakes BLAS's threads, which then spin on the cores the network needs."""
    return sparse.csr_array(interpolation(old, new))


def _logits(rule: np.ndarray, rise: np.ndarray) -> np.ndarray:
    return rule[0] + rule[1] * np.arcsinh(rise / KNEE)


def _extent(chosen: np.ndarray) -> slice:
    return slice(chosen.argmax(), len(chosen) - chosen[::-1].argmax()) if chosen.any() else slice(0, 0)


@lru_cache(8)
def _program(structure: nnx.GraphDef, tree: Any) -> Gathered:
    """One for all networks of a layout, since hashing their structure for each frame would be slow."""

    def answer(leaves: list[jax.Array], squares: jax.Array) -> jax.Array:
        network = nnx.merge(structure, jax.tree.unflatten(tree, leaves))
        network.eval()
        with jax.default_matmul_precision("highest"):
            return network(squares)

    return Gathered(answer)
