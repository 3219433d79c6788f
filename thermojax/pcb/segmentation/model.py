"""The segmenter as users meet it: loading, saving, and the mask of a frame of any size."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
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
        return self._logits(temperature) > 0

    def probability(self, temperature: ArrayLike) -> np.ndarray:
        """That each pixel belongs to a hot spot."""
        return special.expit(self._logits(temperature))

    def _logits(self, temperature: ArrayLike) -> np.ndarray:
        rise, known = rise_of(temperature)
        rule = np.asarray(self._rule(squared(rise)[None]))[0]
        rows, columns = (interpolation(rule.shape[1], side) for side in rise.shape)
        offset, gain = rows @ (rule @ columns.T)
        return np.where(known, offset + gain * np.arcsinh(rise / KNEE), -np.inf)

    @cached_property
    def _rule(self) -> Callable[[np.ndarray], jax.Array]:
        structure, state = nnx.split(self.network)
        leaves, tree = jax.tree.flatten(state)
        return partial(_answer, structure, tree, leaves)


@partial(jax.jit, static_argnums=(0, 1))
def _answer(structure: nnx.GraphDef, tree: Any, leaves: list[jax.Array], squares: jax.Array) -> jax.Array:
    network = nnx.merge(structure, jax.tree.unflatten(tree, leaves))
    network.eval()
    with jax.default_matmul_precision("highest"):
        return network(squares)
