"""Inference with a trained U-Net on frames of any size, and post-processing of its mask."""

import itertools
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike
from scipy import ndimage, sparse, special

from thermojax import learning
from thermojax.files.atomic import PathLike
from thermojax.pcb.descriptors import MaskRegion, find_regions
from thermojax.pcb.segmentation.network import KNEE, Layout, UNet, interpolation, network_input, rise_of
from thermojax.sharding import usable_devices

KIND = "thermojax pcb segmenter"
WEIGHTS = Path(__file__).with_name("weights.h5")
_FRAME_COUNTER, _COMPILING = itertools.count(), threading.Lock()


@dataclass(frozen=True)
class Segmenter:
    """A trained U-Net that segments the hot spots of frames of any size.

    Attributes:
        network: The U-Net.
        about: A record of its training.
    """

    network: UNet
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Segmenter":
        """The segmenter in the HDF5 file `path`, or by default the shipped one."""
        file = learning.read_model(WEIGHTS if path is None else path, KIND)
        return cls(file.restore(lambda rngs: UNet(rngs, Layout(**file.configuration))), dict(file.about))

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """Write it to the HDF5 file `path`. With `half`, the weights are stored as float16."""
        learning.save_model(
            path, KIND, self.network, asdict(self.network.layout), about=self.about, half=half
        )

    def mask(self, temperature: ArrayLike) -> np.ndarray:
        """True at the hot spots of `temperature[row, column]` in °C, and never at a NaN."""
        return self.begin_mask(temperature)()

    def begin_mask(self, temperature: ArrayLike) -> Callable[[], np.ndarray]:
        """Start `mask` asynchronously. Calling the result waits for it."""
        rise, known = rise_of(temperature)
        coefficients = self.begin_coefficients(rise)
        return lambda: postprocess(np.asarray(temperature), _mask(coefficients(), rise) & known)

    def probability(self, temperature: ArrayLike) -> np.ndarray:
        """The probability that each pixel of a frame in °C is in a hot spot, before post-processing."""
        rise, known = rise_of(temperature)
        coefficients = _upsample_rows(_upsample_columns(self.coefficients(rise), rise.shape[1]), len(rise))
        return known * special.expit(_logits(coefficients, rise))

    def coefficients(self, rise: np.ndarray) -> np.ndarray:
        """The network's offset and gain [2, cells, cells] for a frame's rise in K."""
        return self.begin_coefficients(rise)()

    def begin_coefficients(self, rise: np.ndarray) -> Callable[[], np.ndarray]:
        """Start `coefficients` asynchronously. Calling the result waits for them."""
        devices, inputs = usable_devices(local=True), network_input(rise)[None]
        device = devices[next(_FRAME_COUNTER) % len(devices)]  # frames go to the devices in turn
        with _COMPILING:  # or each thread would compile the program
            if device not in self._programs:
                structure, state = nnx.split(self.network)
                leaves, tree = jax.tree.flatten(state)
                self._programs[device] = partial(_program(structure, tree), jax.device_put(leaves, device))
            pending = self._programs[device](inputs)
        return lambda: np.asarray(pending)[0]

    @cached_property
    def _programs(self) -> dict[Any, Callable[[np.ndarray], jax.Array]]:
        """By device, the compiled network with its weights on that device."""
        return {}


def _mask(coefficients: np.ndarray, rise: np.ndarray) -> np.ndarray:
    wide = _upsample_columns(coefficients, rise.shape[1])
    # Most rows and columns have no positive logit even at their maximum, so they are skipped.
    rows = _extent(_logits(_upsample_rows(coefficients, len(rise)), rise.max(1, keepdims=True)).max(1) > 0)
    columns = _extent(_logits(wide, rise.max(0)).max(0) > 0)
    mask = np.zeros(rise.shape, bool)
    mask[rows, columns] = (
        _logits(_upsample_rows(wide[..., columns], len(rise), rows), rise[rows, columns]) > 0
    )
    return mask


def _upsample_rows(coefficients: np.ndarray, side: int, rows: slice = slice(None)) -> np.ndarray:
    """These `rows` of the coefficients, after linear interpolation to `side` rows."""
    matrix = _sparse_interpolation(coefficients.shape[1], side)
    return np.stack([(matrix @ plane)[rows] for plane in coefficients])


def _upsample_columns(coefficients: np.ndarray, side: int) -> np.ndarray:
    return np.ascontiguousarray(_upsample_rows(coefficients.mT, side).mT)


@lru_cache(16)
def _sparse_interpolation(old: int, new: int) -> sparse.csr_array:
    """Sparse, since a dense product wakes BLAS's threads, which then spin on the cores the network needs."""
    return sparse.csr_array(interpolation(old, new))


def _logits(coefficients: np.ndarray, rise: np.ndarray) -> np.ndarray:
    return coefficients[0] + coefficients[1] * np.arcsinh(rise / KNEE)


def _extent(chosen: np.ndarray) -> slice:
    return slice(chosen.argmax(), len(chosen) - chosen[::-1].argmax()) if chosen.any() else slice(0, 0)


@lru_cache(8)
def _program(structure: nnx.GraphDef, tree: Any) -> Callable[[list[jax.Array], np.ndarray], jax.Array]:
    """One compiled function for each layout, since hashing the structure for each frame would be slow."""

    def forward(leaves: list[jax.Array], squares: jax.Array) -> jax.Array:
        network = nnx.merge(structure, jax.tree.unflatten(tree, leaves))
        network.eval()
        with jax.default_matmul_precision("highest"):
            return network(squares)

    return jax.jit(forward)


LEAST_RISE = 2.0  # K over its surroundings, for a region to be a hot spot
TINY_SPOT_RISE = 10.0  # K, for a tiny spot that the network missed
_SPECK = 9  # pixels
_MARGIN = 4  # pixels of surroundings on each side, at least
_LEAST_PIXELS = 3  # pixels; fewer are treated as defective pixels


def postprocess(temperature: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Remove the regions that do not rise above their surroundings, and add a missed tiny spot."""
    kept = mask.copy()
    for region in find_regions(temperature, mask):
        if not _stands_out(temperature, mask, region):
            top, left, bottom, right = region.box
            kept[top:bottom, left:right] &= ~region.pixels
    _add_tiny_spot(temperature, kept)
    return kept


def _around(box: tuple[int, int, int, int], margin: int, stride: int = 1) -> tuple[slice, slice]:
    top, left, bottom, right = box
    return (
        slice(max(top - margin, 0), bottom + margin, stride),
        slice(max(left - margin, 0), right + margin, stride),
    )


def _stands_out(temperature: np.ndarray, mask: np.ndarray, region: MaskRegion) -> bool:
    side = max(region.pixels.shape)
    window = _around(region.box, max(side, _MARGIN), max(side // 8, 1))
    values = temperature[window][~mask[window]]
    if not (values := values[np.isfinite(values)]).size:
        return True
    if region.peak - np.sort(values)[values.size // 2] < LEAST_RISE:
        return False
    # A speck with hotter pixels close by lies on the slope of another hot spot.
    near = temperature[_around(region.box, 2)]
    return int(region.pixels.sum()) > _SPECK or not (near > region.peak).any()


def _add_tiny_spot(temperature: np.ndarray, mask: np.ndarray) -> None:
    """The network can miss a spot of a few pixels, which matters most when it is the frame's hottest."""
    if not np.isfinite(temperature.flat[peak_index := temperature.argmax()]):
        peak_index = np.where(np.isfinite(temperature), temperature, -np.inf).argmax()
    row, column = divmod(int(peak_index), temperature.shape[1])
    window = _around((row, column, row + 1, column + 1), 2 * _MARGIN)
    if mask[window].any() or not np.isfinite(temperature[row, column]):
        return
    values, peak = temperature[window], temperature[row, column]
    known = np.isfinite(values)
    if (rise := peak - np.median(values[known])) < TINY_SPOT_RISE:
        return
    labels = ndimage.label(known & (values > peak - rise / 2))[0]
    spot = labels == labels[row - window[0].start, column - window[1].start]
    enclosed = not (spot[[0, -1]].any() or spot[:, [0, -1]].any())
    if enclosed and np.count_nonzero(spot) >= _LEAST_PIXELS:
        mask[window] |= spot
