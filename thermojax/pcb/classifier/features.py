"""The descriptors in a form that does not depend on the camera's resolution."""

from collections.abc import Mapping
from math import log, log1p, pi, sqrt

import numpy as np
from numpy.typing import ArrayLike

from thermojax.pcb.measuring import measure_spots


def features_of(descriptors: Mapping[str, float], shape: tuple[int, ...]) -> np.ndarray:
    """The network's ten inputs, in the order of the descriptors, for a spot in a frame of `shape`."""
    area, rise = max(descriptors["area"], 0.25), descriptors["delta_t"] + 0.01
    radius = sqrt(area / pi)
    return np.array(
        [
            descriptors["t_max"],
            log(rise),
            descriptors["radial_gradient"] * radius / rise,
            log(area / (shape[0] * shape[1])),
            descriptors["circularity"],
            _elongation(descriptors["eccentricity"]),
            sqrt(descriptors["hsi"]),
            sqrt(descriptors["idi"] / radius),
            descriptors["isotherms"],
            _elongation(descriptors["isotherm_eccentricity"]),
        ],
        np.float32,
    )


def frame_features(temperature: ArrayLike, mask: ArrayLike) -> np.ndarray:
    """The inputs that decide a frame's class: those of its hottest spot, or else of its warmest area."""
    return features_of(measure_spots(temperature, mask)[1][0], np.shape(temperature))


def _elongation(eccentricity: float) -> float:
    """The logarithm of an ellipse's length over its width."""
    return -log1p(-(min(eccentricity, 0.999) ** 2)) / 2
