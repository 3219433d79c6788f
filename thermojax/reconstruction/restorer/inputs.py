"""What the network is told of a picture: inversion's answer, and how well each colour supports it.

Temperatures are given as shares of the scale, 0 at its lower limit and 1 at its upper.
"""

import numpy as np
from scipy import ndimage

from thermojax.imaging.pictures.inversion import Reading
from thermojax.imaging.pictures.matching import luma_chroma
from thermojax.imaging.pictures.overlays import inpaint
from thermojax.imaging.pictures.palettes import Range, from_level

CHANNELS = 20
GAIN = 8  # brings differences between estimates to about unit size
# The first channels are inversion with inpainting, less a half, and GAIN times three corrections to it.
CORRECTIONS = slice(1, 4)
_ON_PALETTE = 9  # JPEG seldom moves a colour further


class Inputs:
    """`inputs[rows, columns]` is the network's input for those slices, float32 [row, column, CHANNELS].

    Only what depends on distant pixels is kept for the whole picture.
    """

    def __init__(self, reading: Reading, limits: Range) -> None:
        self._reading, found = reading, reading.thermogram
        low, span = np.float32(limits[0]), np.float32(limits[1] - limits[0])
        self.plain = (inpaint(found).temperature - low) / span
        self._means = [ndimage.uniform_filter(self.plain, size) for size in (3, 9)]
        self._shares = (reading.temperatures - low) / span

        self._points = luma_chroma(reading.table)
        places = np.linspace(0, 1, len(self._points))
        stretch = np.gradient(from_level(places, limits, reading.scale), places) / span
        self._stretch = stretch.astype(np.float32)
        tangent = np.gradient(self._points, 1 / len(places), axis=0)
        self._tangent = ndimage.gaussian_filter1d(tangent, 3, axis=0)

        self._hidden, self._bar = np.isnan(found.temperature), np.zeros(found.shape, bool)
        if reading.bar:
            self._bar[reading.bar.slices(2)] = True
        unmasked = np.where(self._hidden & self._ink(), np.nan, self._shares.take(reading.entry))
        self._between = inpaint(found.replace(temperature=unmasked)).temperature

    def _ink(self) -> np.ndarray:
        """Inversion's mask is generous. The scene shows between the letters, in the palette's colours."""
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
            GAIN * (self._shares.take(entry) - plain),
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


def hot_cores(reading: Reading, limits: Range) -> np.ndarray:
    """The least share of each pixel: that of its colour in the white core of a hot spot, and else 0.

    Such a core looks like lettering, but it is thick, and the colours around it climb towards it.
    """
    shares = ((reading.temperatures - limits[0]) / (limits[1] - limits[0])).astype(np.float32)[reading.entry]
    top = shares > 0.95
    if reading.lossless:
        return np.where(top & ~np.isnan(reading.thermogram.temperature), shares, 0)
    if reading.bar:
        top[reading.bar.slices(2)] = False
    patches, count = ndimage.label(top)
    around = np.where(top, 0, ndimage.maximum_filter(patches, 3))
    rims = np.bincount(around.ravel(), shares.ravel(), count + 1) / np.bincount(
        around.ravel(), None, count + 1
    ).clip(1)
    thick = np.bincount(patches[ndimage.minimum_filter(top, 3)], minlength=count + 1) > 0
    return np.where((thick & (rims > 0.75))[patches], shares, 0)
