"""A small U-Net that corrects colour inversion and predicts its own error, and the inputs that it sees.

Temperatures are given as fractions of the scale, 0 at its lower limit and 1 at its upper.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from scipy import ndimage

from thermojax.imaging.pictures.inversion import InvertedPicture
from thermojax.imaging.pictures.overlays import inpaint
from thermojax.imaging.pictures.palettes import from_level, luma_chroma
from thermojax.learning.layers import Conv

CHANNELS = 20
GAIN = 8  # brings differences between estimates to about unit size
# The first channels are inversion with inpainting, less a half, and GAIN times three corrections to it.
CORRECTIONS = slice(1, 4)
_ON_PALETTE = 9  # JPEG compression seldom moves a colour further from the palette
WIDTHS = (24, 40, 64, 96, 128)  # features at full size and after each halving
MULTIPLE = 2 ** (len(WIDTHS) - 1)  # of which a picture's sides must be
_SMALL = 0.05  # shrinks the last layer's output, so that training starts near plain inversion


class RestorerInputs:
    """`inputs[rows, columns]` is the network's input for those slices, float32 [row, column, CHANNELS].

    Only what depends on distant pixels is kept for the whole picture.
    """

    def __init__(self, reading: InvertedPicture) -> None:
        self._reading, found, limits = reading, reading.thermogram, reading.limits
        low, span = np.float32(limits[0]), np.float32(limits[1] - limits[0])
        self.plain = (inpaint(found).temperature - low) / span
        self._means = [ndimage.uniform_filter(self.plain, size) for size in (3, 9)]
        self._fractions = (reading.temperatures - low) / span

        self._points = luma_chroma(reading.table)
        places = np.linspace(0, 1, len(self._points))
        stretch = np.gradient(from_level(places, limits, reading.scale), places) / span
        self._stretch = stretch.astype(np.float32)
        tangent = np.gradient(self._points, 1 / len(places), axis=0)
        self._tangent = ndimage.gaussian_filter1d(tangent, 3, axis=0)

        self._hidden, self._bar = np.isnan(found.temperature), np.zeros(found.shape, bool)
        if reading.bar:
            self._bar[reading.bar.slices(2)] = True
        unmasked = np.where(self._hidden & self._ink(), np.nan, self._fractions.take(reading.entry))
        self._between = inpaint(found.replace(temperature=unmasked)).temperature

    def _ink(self) -> np.ndarray:
        """The overlays' own pixels. Inversion masks more: the scene shows between the letters."""
        colour = luma_chroma(self._reading.rgb)
        grey = np.abs(colour[..., 1]) + np.abs(colour[..., 2]) < 12
        colour -= self._points.take(self._reading.entry, axis=0)
        foreign = np.einsum("...i,...i", colour, colour) > _ON_PALETTE**2
        return ndimage.maximum_filter(self._bar | grey, 3) | foreign

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        plain, hidden, entry = self.plain[window], self._hidden[window], self._reading.entry[window]
        clipped = ~self._reading.thermogram.valid[window] & ~hidden
        colour = luma_chroma(self._reading.rgb[window])
        misfit = colour - self._points.take(entry, axis=0)
        # JPEG keeps brightness best, so the step along the palette that explains it is a good correction.
        brightening = self._tangent[:, 0]
        by_luma = misfit[..., 0] * (self._stretch * brightening / (brightening**2 + 100**2)).take(entry)
        channels = [
            plain - 0.5,
            GAIN * (self._fractions.take(entry) - plain),
            GAIN * (self._between[window] - plain),
            GAIN * np.where(hidden, 0, by_luma.clip(-0.1, 0.1)),
            np.arcsinh(40 * (plain - self._means[0][window])),
            np.arcsinh(15 * (plain - self._means[1][window])),
            hidden,
            self._bar[window],
            clipped & (plain > 0.5),
            clipped & (plain <= 0.5),
            np.log(self._stretch).take(entry),
            *np.moveaxis(np.arcsinh(misfit / 4) / 2, -1, 0),
            *np.arcsinh(self._tangent.T / 200).take(entry, axis=1),
            colour[..., 0] / 64 - 2,
            colour[..., 1] / 32,
            colour[..., 2] / 32,
        ]
        return np.stack(channels, axis=-1, dtype=np.float32)


def hot_cores(reading: InvertedPicture) -> np.ndarray:
    """A lower bound on each pixel's temperature: that of its colour in a hot spot's white core, else 0.

    Such a core looks like white text, but it is thick, and the temperatures around it rise towards it.
    """
    low, high = reading.limits
    fractions = ((reading.temperatures - low) / (high - low)).astype(np.float32)[reading.entry]
    top = fractions > 0.95
    if reading.lossless:
        return np.where(top & ~np.isnan(reading.thermogram.temperature), fractions, 0)
    if reading.bar:
        top[reading.bar.slices(2)] = False
    patches, count = ndimage.label(top)
    around = np.where(top, 0, ndimage.maximum_filter(patches, 3))
    rims = np.bincount(around.ravel(), fractions.ravel(), count + 1) / np.bincount(
        around.ravel(), None, count + 1
    ).clip(1)
    stroke = max(3, min(top.shape) // 120)  # overlays are drawn in proportion to the picture
    thick = np.bincount(patches[ndimage.minimum_filter(top, stroke)], minlength=count + 1) > 0
    return np.where((thick & (rims > 0.75))[patches], fractions, 0)


def _fold(x: jax.Array) -> jax.Array:
    """Space to depth: half the size, with each 2 x 2 block in the channels."""
    n, rows, columns, _ = x.shape
    return x.reshape(n, rows // 2, 2, columns // 2, -1).swapaxes(2, 3).reshape(n, rows // 2, columns // 2, -1)


def _unfold(x: jax.Array) -> jax.Array:
    n, rows, columns, _ = x.shape
    return x.reshape(n, rows, columns, 2, -1).swapaxes(2, 3).reshape(n, 2 * rows, 2 * columns, -1)


class _RestorerBlock(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.first, self.second = Conv(width, width, rngs=rngs), Conv(width, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return x + 0.3 * self.second(nnx.relu(self.first(x)))


class _Level(nnx.Module):
    """A level of the U-Net, with those below it: a residual branch at half the size."""

    def __init__(self, widths: Sequence[int], rngs: nnx.Rngs) -> None:
        outer, width = widths[:2]
        self.down, self.up = Conv(4 * outer, width, 1, rngs=rngs), Conv(width, 4 * outer, 1, rngs=rngs)
        self.before, self.after = _RestorerBlock(width, rngs), _RestorerBlock(width, rngs)
        self.inner = _Level(widths[1:], rngs) if len(widths) > 2 else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.before(0.7 * self.down(_fold(x)))
        y = self.after(self.inner(y) if self.inner else y)
        return x + 0.3 * _unfold(self.up(y))


class RestorerNetwork(nnx.Module):
    """From `RestorerInputs`, [n, row, column, CHANNELS], to the temperature and its standard deviation."""

    def __init__(self, rngs: nnx.Rngs, widths: Sequence[int] = WIDTHS) -> None:
        self.widths = tuple(widths)
        self.stem = Conv(CHANNELS, widths[0], rngs=rngs)
        self.body = _Level(widths, rngs)
        self.mix = Conv(widths[0], widths[0], rngs=rngs)
        # Channel dropout before the last layer: a pass is spatially coherent, and very cheap.
        self.dropout = nnx.Dropout(0.03, broadcast_dims=(1, 2), rngs=rngs)
        self.head = Conv(widths[0], 5, 1, rngs=rngs)

    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = x.astype(jnp.float32)
        return self.output(self.features(x), x)

    def features(self, x: jax.Array) -> jax.Array:
        return nnx.relu(self.mix(self.body(nnx.leaky_relu(self.stem(x), 0.1))))

    def output(self, features: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        out = _SMALL * self.head(self.dropout(features))
        correction = (out[..., 0] + (4 * out[..., 2:] * x[..., CORRECTIONS]).sum(axis=-1)) / GAIN
        return x[..., 0] + 0.5 + correction, 0.008 * jnp.exp(jnp.clip(8 * out[..., 1], -4, 5))
