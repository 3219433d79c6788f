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


def describe(reading: Reading, limits: Range) -> np.ndarray:
    """The network's input, float32 [row, column, CHANNELS]."""
    found, index = reading.thermogram, reading.index
    low, span = np.float32(limits[0]), np.float32(limits[1] - limits[0])
    hidden = np.isnan(found.temperature)
    filled = (inpaint(found).temperature - low) / span
    shares = (reading.temperatures - low) / span
    nearest = shares.take(index)

    points = luma_chroma(reading.table)
    places = np.linspace(0, 1, len(points))
    stretch = (np.gradient(from_level(places, limits, reading.scale), places) / span).astype(np.float32)
    tangent = ndimage.gaussian_filter1d(np.gradient(points, 1 / len(points), axis=0), 3, axis=0)
    colour = luma_chroma(reading.rgb)
    misfit = colour - points.take(index, axis=0)
    # JPEG keeps brightness best, so the step along the palette that explains it is a good correction.
    by_luma = misfit[..., 0] * (stretch * tangent[:, 0] / (tangent[:, 0] ** 2 + 100**2)).take(index)

    bar = np.zeros(hidden.shape, bool)
    if reading.bar:
        bar[reading.bar.slices(2)] = True
    # Inversion's mask is generous. The scene shows between the letters, in the palette's colours.
    grey = np.abs(colour[..., 1]) + np.abs(colour[..., 2]) < 12
    ink = ndimage.maximum_filter(bar | grey, 3) | (np.einsum("...i,...i", misfit, misfit) > _ON_PALETTE**2)
    between = inpaint(found.replace(temperature=np.where(hidden & ink, np.nan, nearest))).temperature

    clipped = ~found.valid & ~hidden
    channels = [
        filled - 0.5,
        GAIN * (nearest - filled),
        GAIN * (between - filled),
        GAIN * np.where(hidden, 0, by_luma.clip(-0.1, 0.1)),
        np.arcsinh(40 * (filled - ndimage.uniform_filter(filled, 3))),
        np.arcsinh(15 * (filled - ndimage.uniform_filter(filled, 9))),
        hidden,
        bar,
        clipped & (filled > 0.5),
        clipped & (filled <= 0.5),
        np.log(stretch).take(index),
        *np.moveaxis(np.arcsinh(misfit / 4) / 2, -1, 0),
        *np.moveaxis(np.arcsinh(tangent / 200).take(index, axis=0), -1, 0),
        *np.moveaxis(
            (colour - np.array([128, 0, 0], np.float32)) / np.array([64, 32, 32], np.float32), -1, 0
        ),
    ]
    return np.stack(channels, axis=-1, dtype=np.float32)
