"""Training the fusion network, and calibrating it on held-out observations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from numpy.typing import ArrayLike

from thermojax import learning
from thermojax.devices import on_accelerator
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.learning.calibration import temperature_scale
from thermojax.progress import Progress
from thermojax.rack.fusion.inputs import Inputs, augmented, inputs_of
from thermojax.rack.fusion.model import SENSOR_SETS, Fusion
from thermojax.rack.fusion.network import Network
from thermojax.rack.observations import Observation
from thermojax.rack.states import FAULTS, NO_FAULT, NORMAL, STATES

EPOCHS = 20
_FEWEST = 20  # held-out examples from which a temperature is fitted


class Labelled(NamedTuple):
    inputs: Inputs
    labels: Any  # [example, 2]: the state, and the fault, which is none where it is unknown


def labelled(observations: Sequence[Observation], states: ArrayLike, faults: ArrayLike | None) -> Labelled:
    inputs, count = inputs_of(observations), len(observations)
    if (blind := np.flatnonzero(~inputs.present.any(1))).size:
        raise InputError(f"observation {blind[0]} has neither a picture nor power")
    columns = np.asarray(states), np.full(count, NO_FAULT) if faults is None else np.asarray(faults)
    for name, values, names in zip(("states", "faults"), columns, (STATES, FAULTS), strict=True):
        if values.shape != (count,) or not np.isin(values, range(len(names))).all():
            raise InputError(f"{name} must be {count} indices into {', '.join(names)}")
    return Labelled(inputs, np.stack(columns, axis=1).astype(np.int32))


def fit(
    observations: Sequence[Observation],
    states: ArrayLike,
    faults: ArrayLike | None = None,
    validation: tuple[Sequence[Observation], ArrayLike, ArrayLike | None] | None = None,
    *,
    start: Fusion | None = None,
    epochs: int = EPOCHS,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> Fusion:
    """Train on indices into STATES and FAULTS, afresh or from `start`, which is left as it is.

    `validation` is (observations, states, faults or None). It picks the best epoch and calibrates the
    probabilities. Without `faults`, the model goes on naming those that `start` names, if any.
    `about["history"]` of the result is the `History.record()`.
    """
    data = labelled(observations, states, faults)
    if len(set(data.labels[:, 0])) < 2:
        raise InputError("states must hold at least two different states")
    if start and start.taught[3] and not data.labels[:, 1].any():
        named = 1 + start.logits(data.inputs.only(start.taught[:3]))[1].argmax(1)
        data.labels[:, 1] = np.where(data.labels[:, 0] == NORMAL, NO_FAULT, named)
    rate = 3e-4 if start else 2e-3
    plan = learning.Plan(epochs=epochs, batch_size=32, learning_rate=rate, warmup=0.05, clip=1.0, seed=seed)
    held_out = labelled(*validation) if validation and len(validation[0]) else None
    return trained(data, held_out, plan, start=start, checkpoint=checkpoint, progress=progress)


def trained(
    data: Labelled,
    held_out: Labelled | None,
    plan: learning.Plan,
    *,
    start: Fusion | None = None,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> Fusion:
    taught = np.append(data.inputs.present.any(0), data.labels[:, 1].any())
    held_out = held_out and held_out._replace(inputs=held_out.inputs.only(taught[:3]))
    network = nnx.clone(start.network) if start else learning.initialise(Network, plan.seed)
    history = learning.train(
        network,
        _loss,
        jax.device_put(tuple(data)) if on_accelerator() else tuple(data),
        plan,
        validation=held_out and tuple(held_out),
        augment=augmented,
        checkpoint=checkpoint,
        progress=progress,
    )
    about = {"examples": len(data.labels), "history": history.record(), "calibrated": held_out is not None}
    model = Fusion(network, np.ones((len(SENSOR_SETS), 2)), taught, about)
    return replace(model, temperatures=_temperatures(model, held_out)) if held_out else model


def _loss(network: Network, batch: Any, key: jax.Array) -> jax.Array:
    (states, faults), (state, fault) = network(batch[0]), batch[1].T
    entropy = optax.softmax_cross_entropy_with_integer_labels
    naming = jnp.where(fault == NO_FAULT, 0, entropy(faults, jnp.maximum(fault - 1, 0)))
    return jnp.mean(entropy(states, state) + 0.5 * naming)


def _temperatures(model: Fusion, held_out: Labelled) -> np.ndarray:
    temperatures = np.ones((len(SENSOR_SETS), 2))
    for row, sensors in zip(temperatures, SENSOR_SETS, strict=True):
        able = (held_out.inputs.present >= sensors).all(1)
        states, faults = model.logits(held_out.inputs.rows(able).only(sensors))
        state, fault = held_out.labels[able].T
        if len(state) >= _FEWEST:
            row[0] = temperature_scale(states, state)
        if (named := fault != NO_FAULT).sum() >= _FEWEST:
            row[1] = temperature_scale(faults[named], fault[named] - 1)
    return temperatures
