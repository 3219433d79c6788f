"""The restorer: its files, its prediction for a picture of any size, and its uncertainty budget."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from scipy import ndimage

from thermojax import learning
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.pictures.inversion import InvertedPicture, read_colours
from thermojax.imaging.pictures.palettes import Scale
from thermojax.imaging.pictures.pixels import Picture, from_nearest
from thermojax.learning.uncertainty import mc_dropout
from thermojax.reconstruction.fields import KIND, Field, Model
from thermojax.reconstruction.model.network import MULTIPLE, RestorerInputs, RestorerNetwork, hot_cores

WEIGHTS = Path(__file__).with_name("weights.h5")
PASSES = 12
_STEP = 5 * MULTIPLE  # sides are padded to a multiple, so that few shapes are compiled
_TILE, _HALO = 8 * _STEP, 4 * MULTIPLE
# Pixels along each axis. Most cameras' pictures are within 0.2 of their sensor, and a few are 1 off.
MISALIGNMENT = 0.6
_BLOCK = 9  # pixels that span one of JPEG's blocks
_LEVEL_WINDOW, _LEVEL = 61, 0.05  # pixels over which a flat area keeps its level; of the scale, what is flat
_DISPATCH = threading.Lock()  # or each thread would compile the network


@dataclass(frozen=True)
class Restorer:
    """The default model: scale-bar inversion, corrected by a U-Net, with a calibrated uncertainty.

    Attributes:
        network: The trained U-Net.
        spread_scale: The conformal factor on the standard deviation.
        about: What it was trained on.
    """

    network: RestorerNetwork
    spread_scale: float = 1.0
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Restorer":
        """From a model file, by default the one that comes with the package."""
        return cls.from_file(learning.read_model(WEIGHTS if path is None else path, KIND))

    @classmethod
    def from_file(cls, file: "learning.ModelFile") -> "Restorer":
        settings = file.configuration
        if (found := settings.get("architecture")) != "restorer":
            raise InputError(f"{file.path}: its architecture is {found!r}, not 'restorer'")
        network = file.restore(partial(RestorerNetwork, widths=settings["widths"]))
        if not 0 < (scale := float(settings["spread_scale"])) < np.inf:
            raise InputError(f"{file.path}: spread_scale must be above 0, not {scale}")
        return cls(network, scale, dict(file.about))

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """Write the file that `load_model` reads. `half` stores the kernels in 16 bits."""
        settings = {
            "architecture": "restorer",
            "widths": list(self.network.widths),
            "spread_scale": self.spread_scale,
        }
        learning.save_model(path, KIND, self.network, settings, about=self.about, half=half)

    def predict(
        self,
        picture: Picture,
        limits: tuple[float, float] | None = None,
        *,
        bar: Sequence[int] | None = None,
        palette: str | None = None,
        passes: int | None = None,
        seed: int = 0,
        scale: Scale | None = None,
        ocr: bool = True,
    ) -> Field:
        """As `Model.predict`. `passes` and `seed` affect only the standard deviation.

        `limits`, `scale` and `ocr` are the `range`, `scale` and `ocr` of `imaging.invert`, so the limits are
        by default read from the picture.
        """
        found = read_colours(picture, limits, bar=bar, palette=palette, scale=scale, ocr=ocr)
        return self.restore(found, passes, seed)

    def restore(self, reading: InvertedPicture, passes: int | None = None, seed: int = 0) -> Field:
        """As `predict`, for a picture that has been inverted already."""
        return self.on_curve(reading, *self.fractions(reading, passes, seed))

    def fractions(
        self, reading: InvertedPicture, passes: int | None = None, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's temperature as a fraction of the nominal scale, and its variance."""
        inputs = RestorerInputs(reading)
        fraction, variance = self._tiled(inputs, PASSES if passes is None else passes, seed)
        # JPEG keeps a flat area's mean colour. There the network's broad corrections, and any variance beyond
        # the ripple that the area shows, only reflect the scenes that it was trained on.
        found, plain = reading.thermogram, inputs.plain
        flat = ndimage.morphological_gradient(plain, 7) < _LEVEL
        total, weight = (
            ndimage.uniform_filter(a * (flat & found.valid), _LEVEL_WINDOW, np.float32)
            for a in (fraction - plain, 1.0)
        )
        fraction -= total / np.maximum(weight, 0.3)
        if not reading.lossless:
            ripple = ndimage.uniform_filter((plain - ndimage.uniform_filter(plain, _BLOCK)) ** 2, _BLOCK)
            step = np.gradient(reading.temperatures).take(reading.entry) / np.ptp(reading.limits)
            shown = flat & (found.temperature < reading.temperatures[-1])
            variance = np.where(shown, np.minimum(variance, ripple.clip(0) + step**2 / 12), variance)
        # A clipped area may be a cold sky or a wall at the limit, and looks the same. So an estimate below
        # the scale only adds uncertainty. The flanks of a clipped peak do show how far it rises.
        least = hot_cores(reading)
        variance += np.minimum(fraction - least, 0) ** 2
        fraction = np.maximum(fraction, least)
        return fraction, variance + misalignment_variance(reading, fraction)

    def on_curve(self, reading: InvertedPicture, fraction: np.ndarray, variance: np.ndarray) -> Field:
        """The field for the result of `fractions`, with the reading's curve and its uncertainty."""
        found, (low, high) = reading.thermogram, reading.limits
        nominal = low + (high - low) * fraction
        if reading.curve.ceiling:  # no peak is clipped, and its last colours magnify any overshoot
            brightest = ndimage.maximum_filter(np.nan_to_num(found.temperature, nan=low), 5)
            nominal = np.minimum(nominal, np.maximum(brightest, low + 0.95 * (high - low)))
        if reading.lossless:
            nominal = np.where(found.valid, found.temperature, nominal)
        # The network works on the nominal scale, whose errors the curve shrinks or enlarges. A stretched
        # curve is very steep in its last colours, so its slope is taken over the whole interval.
        reach = np.maximum(1.645 * (high - low) * np.sqrt(variance), 1e-4)
        std = (reading.on_curve(nominal + reach) - reading.on_curve(nominal - reach)) / (2 * 1.645)
        beyond, unknown = _censored(reading)
        std = np.maximum(std, (high - low) * _overshoot(fraction, beyond))
        std = self.spread_scale * np.hypot(std, reading.along(nominal, reading.curve.std))
        std = np.where(exact_pixels(reading), (high - low) / (len(reading.table) - 1) / np.sqrt(12), std)
        values = np.where(reading.outside | unknown, np.nan, [reading.corrected(nominal), std])
        temperature, std = values.astype(np.float32)
        return Field(
            temperature, std, notes=found.notes, limits=reading.limits, beyond=beyond, bounds=reading.bounds
        )

    def _tiled(self, inputs: RestorerInputs, passes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Temperature and variance, as fractions of the scale."""
        structure, state = nnx.split(self.network)
        fraction, variance = np.empty((2, *inputs.plain.shape), np.float32)
        for (rows, own_rows), (columns, own_columns) in itertools.product(*map(_spans, fraction.shape)):
            tile = inputs[rows, columns]
            padding = [(0, -side % _STEP) for side in tile.shape[:2]]
            padded = np.pad(tile, [*padding, (0, 0)], "symmetric")
            with _DISPATCH:
                answers = _predict_tile(structure, passes, state, padded[None], jax.random.key(seed))
            for whole, part in zip((fraction, variance), jax.device_get(answers), strict=True):
                whole[rows, columns][own_rows, own_columns] = part[0, own_rows, own_columns]
        return fraction, variance


def exact_pixels(reading: InvertedPicture) -> np.ndarray:
    """Where quantisation is the only error. Never in a grey palette, where JPEG artefacts are grey too."""
    return reading.thermogram.valid & (reading.lossless and np.ptp(reading.table, axis=1).any())


def _spans(length: int) -> Iterator[tuple[slice, slice]]:
    """Along one side: each tile's pixels, and those of them that are far enough from a cut to be kept."""
    start = 0
    while True:
        last = start + _TILE >= length
        yield (
            slice(start, start + _TILE),
            slice(_HALO if start else 0, length - start if last else _TILE - _HALO),
        )
        if last:
            return
        start += _TILE - 2 * _HALO


@partial(jax.jit, static_argnums=(0, 1))
def _predict_tile(
    structure: nnx.GraphDef, passes: int, state: nnx.State, inputs: jax.Array, key: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The temperature, and its variance: the network's own estimate plus that of MC dropout."""
    network = nnx.merge(structure, state)
    network.eval()
    with jax.default_matmul_precision("highest"):
        features = network.features(inputs)
        # The last layer is linear, so without dropout it gives the mean over all masks exactly.
        fraction, aleatoric = network.output(features, inputs)
        epistemic = mc_dropout(
            network, features, inputs, passes=passes, key=key, call=RestorerNetwork.output
        ).std[0]
    return fraction, aleatoric**2 + epistemic**2


def _censored(reading: InvertedPicture) -> tuple[np.ndarray, np.ndarray]:
    """`Field.beyond`, and the pixels of which no more is known: those of a broad area below the scale."""
    found = reading.thermogram
    if reading.curve.bounded:
        return np.zeros(found.shape, np.int8), np.zeros(found.shape, bool)
    below, above = (~found.valid & (found.temperature == end) for end in reading.temperatures[[0, -1]])
    side = min(found.shape) // 24 | 1
    if broad := ndimage.grey_opening(below, side).mean() > 0.01:
        # So are JPEG's ripples on it, and what overlays hide in its midst.
        rippled = found.temperature - reading.ripple(nominal=True) <= reading.limits[0]
        below = ndimage.binary_dilation(below, iterations=4, mask=rippled)
        below = from_nearest(below, np.isfinite(found.temperature)) & ~reading.outside
    return above.astype(np.int8) - below, below & broad


def _overshoot(fraction: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """The standard deviation of clipped pixels, as a fraction of the scale.

    The scene may go on beyond the scale as steeply as it reached it.
    """
    clipped = beyond != 0
    if clipped.all() or not clipped.any():
        return np.zeros_like(fraction)
    slope = ndimage.morphological_gradient(fraction.clip(0, 1), 5) / 4
    depth, nearest = ndimage.distance_transform_edt(clipped, return_indices=True)
    return depth * slope[*nearest] / 1.645


def misalignment_variance(reading: InvertedPicture, fraction: np.ndarray) -> np.ndarray:
    """From the misregistration of picture and sensor, for temperatures as a `fraction` of the scale."""
    axes = [] if reading.ours or reading.lossless else [axis for axis in (0, 1) if fraction.shape[axis] > 1]
    return sum(((MISALIGNMENT * np.gradient(fraction, axis=axis)) ** 2 for axis in axes), 0 * fraction)


def load_model(path: PathLike | None = None) -> Model:
    """The shipped model, or one that `train_folder` or a model's `save` wrote.

    Args:
        path: A model file, or a folder with a model.h5. By default the shipped model.
    """
    if path is None:
        return Restorer.load()
    file = learning.read_model(path, KIND)
    architecture = file.configuration.get("architecture")
    try:
        if architecture == "restorer":
            return Restorer.from_file(file)
        if architecture == "paper":
            from thermojax.reconstruction.paper import PaperModel

            return PaperModel.from_file(file)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file.path}: the model's configuration is damaged: {error}") from error
    raise InputError(f"{file.path}: holds a model of the unknown architecture {architecture!r}")
