"""Training, using and storing the paper's CNN-LSTM."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from scipy.special import softmax

from thermojax import learning
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.progress import Progress
from thermojax.rack.paper.network import CnnLstm
from thermojax.rack.paper.preprocessing import normal_statistics, unit_centred, z_scores
from thermojax.rack.paper.sequences import Sequences
from thermojax.rack.paper.settings import Settings, paper_plan
from thermojax.rack.states import NORMAL, STATES

KIND = "rack CNN-LSTM"
_BATCH = 32


@dataclass(frozen=True, eq=False)
class PaperModel:
    """The paper's trained CNN-LSTM, with its normalisation."""

    network: CnnLstm
    settings: Settings
    devices: tuple[str, ...]  # the rows of each entry of `normal`; empty if all share one
    normal: dict[str, np.ndarray]  # the `normal_statistics` of each input that is z-scored
    readings: int | None = None  # in each series it was trained on
    about: dict[str, Any] = field(default_factory=dict)

    def probabilities(self, sequences: Sequences) -> np.ndarray:
        """[example, state], in the order of `STATES`."""
        images, power = self.inputs(sequences)
        batches = (slice(first, first + _BATCH) for first in range(0, len(sequences), _BATCH))
        logits = [_logits(self.network, jnp.asarray(images[at]), jnp.asarray(power[at])) for at in batches]
        return softmax(np.concatenate([np.empty((0, len(STATES))), *logits]), axis=1)

    def inputs(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """The images and power as the network sees them. That of a branch which is off has no columns."""
        nothing = np.empty((len(sequences), 0), np.float32)
        values, group = _measured(sequences, self.settings, self.readings), _groups(sequences, self.devices)
        values |= {name: z_scores(values[name], normal, group) for name, normal in self.normal.items()}
        if self.settings.image and self.settings.scaling == "paper":
            values["images"] = unit_centred(values["images"])
        return values.get("images", nothing), values.get("power", nothing)

    def save(self, path: PathLike) -> None:
        configuration = {
            "settings": asdict(self.settings),
            "devices": self.devices,
            "readings": self.readings,
        }
        learning.save_model(
            path, KIND, self.network, configuration, normalisation=self.normal, about=self.about
        )

    @staticmethod
    def load(path: PathLike) -> "PaperModel":
        file = learning.read_model(path, KIND)
        try:
            settings = Settings(**file.configuration["settings"])
            devices, readings = tuple(file.configuration["devices"]), file.configuration["readings"]
        except (KeyError, TypeError, InputError) as error:
            raise InputError(f"{path}: its configuration describes no network ({error!r})") from error
        for name in _z_scored(settings):
            if np.shape(file.normalisation.get(name, 0)) != (len(devices) or 1, 2):
                raise InputError(f"{path}: the model file lacks the normal level of its {name}")
        normal = {name: file.normalisation[name] for name in _z_scored(settings)}
        return PaperModel(
            file.restore(partial(_build, settings)), settings, devices, normal, readings, file.about
        )


def fit(
    training: Sequences,
    validation: Sequences,
    settings: Settings | None = None,
    plan: learning.Plan | None = None,
    *,
    progress: Progress | None = None,
) -> tuple[PaperModel, learning.History]:
    """Train by `plan`, the paper's by default, and keep the epoch with the lowest loss on `validation`."""
    settings, plan = settings or Settings(), plan or paper_plan()
    if not len(training):
        raise InputError("the training data holds no examples")
    values, labels = _measured(training, settings), training.indices("states", STATES)
    named = () if training.devices is None or not _z_scored(settings) else training.devices
    devices = tuple(sorted({str(name).casefold() for name in named}))
    group, is_normal = _groups(training, devices), labels == NORMAL
    if _z_scored(settings) and len(lacking := np.setdiff1d(group, group[is_normal])):
        which = f" of {devices[lacking[0]]!r}" if devices else ""
        raise InputError(f"the training data has no {STATES[NORMAL]} example{which} to normalise by")
    model = PaperModel(
        learning.initialise(partial(_build, settings), plan.seed),
        settings,
        devices,
        {name: normal_statistics(values[name], is_normal, group) for name in _z_scored(settings)},
        values["power"].shape[1] if settings.power else None,
    )
    data, held_out = (
        (*model.inputs(part), part.indices("states", STATES)) for part in (training, validation)
    )
    history = learning.train(model.network, _loss, data, plan, validation=held_out, progress=progress)
    return replace(model, about={"examples": len(training), "history": history.record()}), history


def _build(settings: Settings, rngs: nnx.Rngs) -> CnnLstm:
    return CnnLstm(settings.size, len(STATES), image=settings.image, power=settings.power, rngs=rngs)


def _measured(sequences: Sequences, settings: Settings, readings: int | None = None) -> dict[str, np.ndarray]:
    inputs = ("images", settings.image, (settings.size,) * 2), ("power", settings.power, (readings,))
    return {name: sequences.measured(name, shape) for name, used, shape in inputs if used}


def _z_scored(settings: Settings) -> list[str]:
    images = settings.image and settings.scaling == "kelvin"
    return ["images"] * images + ["power"] * (settings.power and settings.scaling != "raw")


def _groups(sequences: Sequences, devices: tuple[str, ...]) -> np.ndarray:
    return sequences.indices("devices", devices) if devices else np.zeros(len(sequences), np.int32)


def _loss(network: CnnLstm, batch: tuple[jax.Array, ...], key: jax.Array) -> jax.Array:
    images, power, labels = batch
    return optax.softmax_cross_entropy_with_integer_labels(network(images, power), labels).mean()


@nnx.jit
def _logits(network: CnnLstm, images: jax.Array, power: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return network(images, power)
