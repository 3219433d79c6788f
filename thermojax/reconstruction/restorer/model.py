"""The restorer as users meet it: loading, saving, and predicting for a picture of any size."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from thermojax import learning
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.gathering import Gathered
from thermojax.imaging.pictures.inversion import Reading, read_colours
from thermojax.imaging.pictures.loading import Picture
from thermojax.imaging.pictures.palettes import check_range
from thermojax.learning.uncertainty import mc_dropout
from thermojax.reconstruction.fields import Field
from thermojax.reconstruction.restorer.doubts import equalised, rounding_step, unseen_variance
from thermojax.reconstruction.restorer.inputs import Inputs, hot_cores
from thermojax.reconstruction.restorer.network import MULTIPLE, Network

KIND = "thermojax reconstruction model"
WEIGHTS = Path(__file__).with_name("weights.h5")
PASSES = 12
_STEP = 5 * MULTIPLE  # sides are padded to a multiple, so that few shapes are compiled; cameras' need none
_TILE, _HALO = 8 * _STEP, 4 * MULTIPLE


@dataclass(frozen=True)
class Restorer:
    """A trained network, with the factor that calibrates its spread and a record of its training."""

    network: Network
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
        network = file.restore(partial(Network, widths=settings["widths"]))
        if not 0 < (scale := float(settings["spread_scale"])) < np.inf:
            raise InputError(f"{file.path}: spread_scale must be above 0, not {scale}")
        return cls(network, scale, dict(file.about))

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """`half` stores the weights in 16 bits."""
        settings = {
            "architecture": "restorer",
            "widths": list(self.network.widths),
            "spread_scale": self.spread_scale,
        }
        learning.save_model(path, KIND, self.network, settings, about=self.about, half=half)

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
        """Temperatures at the picture's size, less any margin that `imaging.render` added.

        `bar` is the scale bar's (left, top, right, bottom), if it is not found unaided. `palette` is for a
        picture with no bar. `passes` and `seed` affect only the spread.
        """
        limits = check_range(limits)
        return self.restore(read_colours(picture, limits, bar=bar, palette=palette), limits, passes, seed)

    def restore(
        self,
        reading: Reading,
        limits: tuple[float, float],
        passes: int | None = None,
        seed: int = 0,
        *,
        faithful: bool = False,
    ) -> Field:
        """As `predict`, for a picture that has been inverted already.

        `faithful` says that its colours are known to follow its bar, as in our simulations.
        """
        found, (low, high) = reading.thermogram, limits
        share, variance = self._tiled(Inputs(reading, limits), PASSES if passes is None else passes, seed)
        # A clipped area may be a cold sky or a wall at the limit, and looks the same. So a guess below the
        # scale only widens the spread. The flanks of a clipped peak do show how far it rises.
        least = hot_cores(reading, limits)
        variance += np.minimum(share - least, 0) ** 2
        share, notes = np.maximum(share, least), found.notes
        if not (reading.ours or reading.lossless):
            camera = reading.bar is not None and not faithful
            variance += unseen_variance(share, limits, camera=camera)
            if camera and equalised(share) > 0.5:
                notes += ("The colours look histogram-equalised, so the spread is wider at mid-scale.",)
            if rounding_step(limits) == 1:
                notes += ("The limits are whole degrees, so the spread allows for their being rounded.",)
        temperature = low + (high - low) * share
        std = self.spread_scale * (high - low) * np.sqrt(variance)
        if reading.lossless:
            temperature = np.where(found.valid, found.temperature, temperature)
            std = np.where(exact_pixels(reading), (high - low) / (len(reading.table) - 1) / np.sqrt(12), std)
        return Field(temperature.astype(np.float32), std.astype(np.float32), notes=notes)

    def _tiled(self, inputs: Inputs, passes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Temperature and variance, as shares of the scale."""
        structure, state = nnx.split(self.network)
        program, key = _program(structure, passes), jax.random.key_data(jax.random.key(seed))
        share, variance = np.empty((2, *inputs.plain.shape), np.float32)
        for (rows, own_rows), (columns, own_columns) in itertools.product(*map(_spans, share.shape)):
            tile = inputs[rows, columns]
            padding = [(0, -side % _STEP) for side in tile.shape[:2]]
            padded = np.pad(tile, [*padding, (0, 0)], "symmetric")
            answers = program(state, (padded[None], key))
            for whole, part in zip((share, variance), answers, strict=True):
                whole[rows, columns][own_rows, own_columns] = part[0, own_rows, own_columns]
        return share, variance


def exact_pixels(reading: Reading) -> np.ndarray:
    """Where a palette's steps are the only error. Grey proves nothing: JPEG's damage to it is grey too."""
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


@lru_cache(8)
def _program(structure: nnx.GraphDef, passes: int) -> Gathered:
    return Gathered(partial(_answer, structure, passes))


def _answer(
    structure: nnx.GraphDef, passes: int, state: nnx.State, tile: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    network, inputs, key = nnx.merge(structure, state), tile[0], jax.random.wrap_key_data(tile[1])
    network.eval()
    with jax.default_matmul_precision("highest"):
        features = network.features(inputs)
        # The last layer is linear, so without dropout it gives the mean of all masks, free of their noise.
        share, spread = network.answer(features, inputs)
        scatter = mc_dropout(network, features, inputs, passes=passes, key=key, call=Network.answer).std[0]
    return share, spread**2 + scatter**2
