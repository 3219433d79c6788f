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
from scipy import special

from thermojax import learning
from thermojax.files.atomic import PathLike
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
        rise, known = rise_of(temperature)
        rule = self.rule(rise)
        down, across = (interpolation(rule.shape[1], side) for side in rise.shape)
        # Most rows and columns cannot hold a spot even at their hottest, and need no more work.
        rows = _logits(down @ rule, rise.max(1, keepdims=True)).max(1) > 0
        columns = _logits(rule @ across.T, rise.max(0)).max(0) > 0
        mask, (top, bottom), (left, right) = np.zeros(rise.shape, bool), _extent(rows), _extent(columns)
        near = down[top:bottom] @ rule @ across[left:right].T
        mask[top:bottom, left:right] = _logits(near, rise[top:bottom, left:right]) > 0
        return mask & known

    def probability(self, temperature: ArrayLike) -> np.ndarray:
        """That each pixel belongs to a hot spot."""
        rise, known = rise_of(temperature)
        rule = self.rule(rise)
        down, across = (interpolation(rule.shape[1], side) for side in rise.shape)
        return known * special.expit(_logits(down @ rule @ across.T, rise))

    def rule(self, rise: np.ndarray) -> np.ndarray:
        """The network's offset and gain [2, cells, cells] for a frame's rise."""
        return np.asarray(self._compiled(squared(rise)[None]))[0]

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], jax.Array]:
        structure, state = nnx.split(self.network)
        leaves, tree = jax.tree.flatten(state)
        return partial(_program(structure, tree), leaves)


def _logits(rule: np.ndarray, rise: np.ndarray) -> np.ndarray:
    return rule[0] + rule[1] * np.arcsinh(rise / KNEE)


def _extent(chosen: np.ndarray) -> tuple[int, int]:
    return (int(chosen.argmax()), len(chosen) - int(chosen[::-1].argmax())) if chosen.any() else (0, 0)


@lru_cache(8)
def _program(structure: nnx.GraphDef, tree: Any) -> Callable[[list[jax.Array], np.ndarray], jax.Array]:
    """One for all networks of a layout, since hashing their structure for each frame would be slow."""

    def answer(leaves: list[jax.Array], squares: jax.Array) -> jax.Array:
        network = nnx.merge(structure, jax.tree.unflatten(tree, leaves))
        network.eval()
        with jax.default_matmul_precision("highest"):
            return network(squares)

    return jax.jit(answer)
