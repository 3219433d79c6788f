"""A trained fusion network, its file, and its calibrated answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from scipy.special import softmax

from thermojax import learning
from thermojax.devices import quick_compilation
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.rack.fusion.inputs import Inputs, inputs_of
from thermojax.rack.fusion.network import Network
from thermojax.rack.observations import Observation
from thermojax.rack.states import FAULTS, NO_FAULT, NORMAL, STATES
from thermojax.sharding import device_count, over_devices

KIND = "rack fusion"
SHIPPED = Path(__file__).with_name("fusion.h5")
# Picture, power and rated power. Each set has softmax temperatures of its own.
SENSOR_SETS = np.array([(1, 1, 1), (1, 1, 0), (1, 0, 0), (0, 1, 1), (0, 1, 0)], bool)
_BATCH = 16  # on each device: one shape, so one compilation


@dataclass(frozen=True, eq=False)
class Prediction:
    """The probabilities of each observation's states and faults."""

    states: np.ndarray  # probabilities [observation, state]
    faults: np.ndarray | None  # [observation, fault], or None from a model that was taught no faults

    @property
    def state(self) -> np.ndarray:
        """Indices into STATES."""
        return self.states.argmax(1)

    @property
    def fault(self) -> np.ndarray | None:
        """Indices into FAULTS: none for a Normal device, and the likeliest fault for any other."""
        if self.faults is None:
            return None
        return np.where(self.state == NORMAL, NO_FAULT, 1 + self.faults[:, 1:].argmax(1))


@dataclass(frozen=True, eq=False)
class Fusion:
    """The trained network that reads pictures and power, with its calibration."""

    network: Network
    temperatures: np.ndarray  # [sensor set, 2], of the states' and the faults' logits
    taught: np.ndarray  # whether training had pictures, power, rated powers and faults; it ignores the rest
    about: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def load(path: PathLike | None = None) -> "Fusion":
        """A saved model, or the shipped one."""
        return _shipped() if path is None else _read(path)

    def save(self, path: PathLike) -> None:
        arrays = {"temperatures": self.temperatures, "taught": self.taught}
        learning.save_model(path, KIND, self.network, {}, normalisation=arrays, about=self.about, half=True)

    def reads(self, observation: Observation) -> bool:
        """Whether it has a sensor that this model was trained on, as `predict` demands."""
        return bool((inputs_of([observation]).present[0, :2] & self.taught[:2]).any())

    def predict(self, observations: Sequence[Observation]) -> Prediction:
        inputs = inputs_of(observations).only(self.taught[:3])
        sets = (inputs.present[:, None] == SENSOR_SETS).all(2)
        if (blind := np.flatnonzero(~sets.any(1))).size:
            wanted = " or ".join(np.array(["picture", "power"])[self.taught[:2]])
            raise InputError(f"observation {blind[0]} has no {wanted}, which the model needs")
        scales = self.temperatures[sets.argmax(1)].T[..., None]
        states, kinds = (softmax(z / t, axis=1) for z, t in zip(self.logits(inputs), scales, strict=True))
        healthy = states[:, [NORMAL]]
        return Prediction(states, np.hstack([healthy, (1 - healthy) * kinds]) if self.taught[3] else None)

    def logits(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Of the states and of the three faults, before calibration."""
        count, step = len(inputs.present), _BATCH * device_count(local=True)
        batches = np.minimum(np.arange(count + -count % step), count - 1).reshape(-1, step)
        parts = [self._forward(inputs.rows(rows)) for rows in batches]
        both = np.concatenate([np.empty((0, len(STATES) + len(FAULTS) - 1)), *parts])[:count]
        return both[:, : len(STATES)], both[:, len(STATES) :]

    @cached_property
    def _forward(self) -> Callable[[Inputs], np.ndarray]:
        graph, state = nnx.split(self.network)
        weights, tree = jax.tree.flatten(state)
        return partial(_program(graph, tree), weights)


@cache
def _program(graph: Any, tree: Any) -> Callable[..., np.ndarray]:
    def forward(weights: list[jax.Array], inputs: Inputs) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return jax.numpy.hstack(nnx.merge(graph, jax.tree.unflatten(tree, weights))(inputs))

    return over_devices(forward, local=True, compiler_options=quick_compilation())


def _read(path: PathLike) -> Fusion:
    file = learning.read_model(path, KIND)
    for name, shape in (("temperatures", (len(SENSOR_SETS), 2)), ("taught", (4,))):
        if np.shape(file.normalisation.get(name, 0)) != shape:
            raise InputError(f"{path}: the model file lacks its {name!r}")
    arrays = file.normalisation
    return Fusion(file.restore(Network), arrays["temperatures"], arrays["taught"].astype(bool), file.about)


@cache
def _shipped() -> Fusion:
    return _read(SHIPPED)
