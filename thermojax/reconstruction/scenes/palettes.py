"""Palettes like those of cameras and plotting programs, no two alike."""

import matplotlib
import numpy as np
from numpy.random import Generator

from thermojax.imaging.pictures.palettes import colours, resample

_PLOTTING = ("inferno", "magma", "plasma", "viridis", "jet", "turbo", "hot", "gnuplot2", "CMRmap", "afmhot")
_PLACES = np.linspace(0, 1, 256)


def random_palette(rng: Generator) -> np.ndarray:
    """256 colours from cold to hot, as floats from 0 to 255."""
    family = str(rng.choice(["rainbow", "iron", "grey", "plotting"], p=[0.42, 0.3, 0.1, 0.18]))
    if family == "plotting":
        table = 255 * matplotlib.colormaps[str(rng.choice(_PLOTTING))](_PLACES)[:, :3]
    else:
        table = resample(colours(family), 256)
    if family != "grey":
        table = table + resample(rng.normal(0, rng.uniform(0, 20), (rng.integers(4, 12), 3)), 256)
        table = table * rng.uniform(0.88, 1.08) + rng.uniform(-8, 12)
    if rng.random() < 0.6:  # cameras give more of the bar to some colours
        pace = resample(np.exp(rng.normal(0, rng.uniform(0.1, 0.5), (6, 1))), 256)[:, 0]
        pace = (pace * np.exp(-rng.uniform(-0.3, 1.5) * _PLACES)).cumsum()
        places = (pace - pace[0]) / (pace[-1] - pace[0])
        table = np.stack([np.interp(places, _PLACES, channel) for channel in table.T], axis=1)
    return table.clip(0, 255)
