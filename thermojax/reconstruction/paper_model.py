"""The paper's model as a whole: resizing, normalisation, training, MC dropout and its file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from thermojax import learning
from thermojax.errors import ComputationError, InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.pictures.loading import Picture, load_picture
from thermojax.imaging.pictures.palettes import check_range
from thermojax.imaging.resampling import resized
from thermojax.learning.calibration import spread_scale
from thermojax.learning.uncertainty import mc_dropout
from thermojax.progress import Progress
from thermojax.reconstruction.fields import Field, Pair
from thermojax.reconstruction.paper_network import FieldCNN, physics_loss
from thermojax.reconstruction.paper_settings import PaperSettings
from thermojax.reconstruction.resizing import cropped, frame_of
from thermojax.reconstruction.restorer.model import KIND

if TYPE_CHECKING:
    from thermojax.learning import History, ModelFile

EPOCHS = 100
PASSES = 30
_PATIENCE = 20  # epochs; the paper stops early but does not say when
_SOURCE_WEIGHT = 0.01  # λs, which it does not give either
_CALIBRATION_PAIRS = 32  # each costs all the passes, and more would hardly move one number


@dataclass(frozen=True, eq=False)
class PaperModel:
    """The paper's trained encoder-decoder.

    The network answers (T - mean) / deviation. With limits, T is the place between them, from 0 to 1.
    """

    network: FieldCNN
    settings: PaperSettings
    mean: float
    deviation: float
    calibration: float = 1.0  # the factor on MC dropout's spread

    @classmethod
    def from_file(cls, file: "ModelFile") -> "PaperModel":
        settings = PaperSettings(**file.configuration["settings"])
        numbers = {name: float(file.normalisation[name]) for name in ("mean", "deviation", "calibration")}
        return cls(file.restore(partial(_network, settings)), settings, **numbers)

    def save(self, path: PathLike) -> None:
        configuration = {"architecture": "paper", "settings": asdict(self.settings)}
        numbers = {name: np.asarray(getattr(self, name)) for name in ("mean", "deviation", "calibration")}
        learning.save_model(path, KIND, self.network, configuration, normalisation=numbers)

    @property
    def alpha(self) -> float:
        return float(self.network.alpha)

    def predict(
        self,
        picture: Picture,
        limits: tuple[float, float],
        *,
        bar: Sequence[int] | None = None,
        palette: str | None = None,
        passes: int | None = None,
        seed: int = 0,
    ) -> Field:
        """The mean and calibrated spread of the passes. The network needs no `bar` or `palette`."""
        zero, unit = _scale(check_range(limits), self.settings)
        zero, unit = zero + unit * self.mean, unit * self.deviation
        picture = frame_of(load_picture(picture))
        colours = _colours(resized(picture, self.settings.shape)[None])
        spread = mc_dropout(
            self.network, colours, passes=passes or PASSES, key=jax.random.key(seed), call=_temperature
        )

        def full(values: Any) -> np.ndarray:
            return resized(np.asarray(values, np.float32).reshape(self.settings.shape), picture.shape)

        source = unit * full(_forward(self.network, colours)[1]) if self.settings.source_head else None
        blind = "This model sees only colours, so it cannot follow the limits of the picture's scale."
        return Field(
            zero + unit * full(spread.mean),
            self.calibration * unit * full(spread.std),
            source,
            () if self.settings.with_limits else (blind,),
        )


def fit(
    training: Sequence[Pair],
    validation: Sequence[Pair],
    settings: PaperSettings | None = None,
    *,
    epochs: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> tuple[PaperModel, "History"]:
    """Train as the paper does, keep the epoch of least validation RMSE, and calibrate on `validation`."""
    if not training or not validation:
        raise InputError("training needs at least one pair to learn from and one to validate on")
    settings = settings or PaperSettings()
    seen, unseen = _examples(training, settings), _examples(validation, settings)
    mean, deviation = float(np.nanmean(seen["target"])), float(np.nanstd(seen["target"])) or 1.0
    for examples in (seen, unseen):
        examples["target"] = (examples["target"] - mean) / deviation
        examples["unit"] *= deviation
    network = learning.initialise(partial(_network, settings), seed)
    plan = learning.Plan(epochs=epochs or EPOCHS, patience=_PATIENCE, seed=seed)
    history = learning.train(
        network,
        _loss,
        jax.device_put(seen),
        plan,
        validation=jax.device_put(unseen),
        score=_squared_error,
        checkpoint=checkpoint,
        progress=progress,
    )
    if progress:
        progress("Calibrating the spread", None)
    return _calibrated(PaperModel(network, settings, mean, deviation), validation), history


def _calibrated(model: PaperModel, pairs: Sequence[Pair]) -> PaperModel:
    errors, spreads = [], []
    for pair in pairs[:: -(-len(pairs) // _CALIBRATION_PAIRS)]:
        field = model.predict(pair.picture, pair.limits)
        truth = cropped(pair.temperature, field.std.shape)
        # As many pixels from a small picture as from a large one.
        chosen = np.random.default_rng(0).choice(np.flatnonzero(np.isfinite(truth)), 20_000)
        errors.append((field.temperature - truth).take(chosen))
        spreads.append(field.std.take(chosen))
    if not np.isfinite(errors).all():
        raise ComputationError("training diverged: the model's temperatures are not finite")
    return replace(model, calibration=float(spread_scale(np.concatenate(errors), np.concatenate(spreads))))


def _network(settings: PaperSettings, rngs: nnx.Rngs) -> FieldCNN:
    return FieldCNN(
        width=settings.width, learn_alpha=settings.learn_alpha, source_head=settings.source_head, rngs=rngs
    )


def _scale(limits: tuple[float, float], settings: PaperSettings) -> tuple[float, float]:
    """The temperature that a target of 0 stands for, and the kelvins in a target of 1."""
    return (limits[0], limits[1] - limits[0]) if settings.with_limits else (0.0, 1.0)


def _examples(pairs: Sequence[Pair], settings: PaperSettings) -> dict[str, np.ndarray]:
    zero, unit = np.array([_scale(pair.limits, settings) for pair in pairs], np.float32).T
    pictures, temperatures = [], []
    for pair in pairs:
        if pair.temperature.shape != pair.picture.shape[:2]:
            sizes = f"{pair.picture.shape[:2]} pixels and the temperatures {pair.temperature.shape}"
            raise InputError(f"{pair.name}: the picture has {sizes}")
        frame = frame_of(pair.picture)
        pictures.append(resized(frame, settings.shape))
        temperatures.append(
            resized(cropped(pair.temperature, frame.shape).astype(np.float32), settings.shape)
        )
    return {
        "picture": np.stack(pictures),
        "target": (np.stack(temperatures) - zero[:, None, None]) / unit[:, None, None],
        "unit": unit,
        # λ travels with the data, so that one compilation serves every value.
        "weight": np.full(len(pairs), settings.physics_weight, np.float32),
    }


def _colours(pictures: Any) -> Any:
    return pictures.astype(np.float32) / np.float32(255)


def _temperature(network: FieldCNN, colours: jax.Array) -> jax.Array:
    return network(colours)[0]


@nnx.jit
def _forward(network: FieldCNN, colours: jax.Array) -> Any:
    with jax.default_matmul_precision("highest"):
        return network(colours)


def _loss(network: FieldCNN, batch: dict[str, jax.Array], key: jax.Array) -> jax.Array:
    colours, weight = _colours(batch["picture"]), batch["weight"][0]
    return physics_loss(network, colours, batch["target"], weight=weight, source_weight=_SOURCE_WEIGHT)


def _squared_error(network: FieldCNN, batch: dict[str, jax.Array], key: jax.Array) -> jax.Array:
    """In K². Its mean over batches is least where the RMSE is."""
    error = _temperature(network, _colours(batch["picture"])) - batch["target"]
    return jnp.nanmean((batch["unit"][:, None, None] * error) ** 2)
