"""Thermal radiation from sky and ground. Temperatures are in °C and irradiances in W/m²."""

import numpy as np

from thermojax.conduction.materials import STEFAN_BOLTZMANN
from thermojax.conduction.pytree import Number
from thermojax.constants import ABSOLUTE_ZERO


def black_body(temperature: Number) -> Number:
    return STEFAN_BOLTZMANN * (temperature - ABSOLUTE_ZERO) ** 4


def clear_sky_prata(temp_air: Number, temp_dew: Number) -> Number:
    """Emissivity of a clear sky. Unlike fits in the dew point, it holds in cold and dry air too.

    Prata (1996), "A new long-wave formula for estimating downward clear-sky radiation at the surface".
    """
    vapour_hpa = 6.112 * np.exp(17.62 * temp_dew / (243.12 + temp_dew))  # Magnus's formula
    water_cm = 46.5 * vapour_hpa / (temp_air - ABSOLUTE_ZERO)
    return 1 - (1 + water_cm) * np.exp(-np.sqrt(1.2 + 3 * water_cm))


def clear_sky_idso_jackson(temp_air: Number) -> Number:
    """Emissivity of a clear sky where humidity is unknown.

    Idso and Jackson (1969), "Thermal radiation from the atmosphere".
    """
    return 1 - 0.261 * np.exp(-7.77e-4 * temp_air**2)


def cloudy_sky_unsworth_monteith(clear_emissivity: Number, cloud_cover: Number) -> Number:
    """Emissivity of a sky with cloud over a fraction of it.

    Unsworth and Monteith (1975), "Long-wave radiation at the ground".
    """
    return (1 - 0.84 * cloud_cover) * clear_emissivity + 0.84 * cloud_cover


def cloud_cover_crawford_duchon(ghi: Number, clear_ghi: Number) -> Number:
    """Cloud cover as the share of a clear sky's sunshine that is missing.

    Crawford and Duchon (1999), "An improved parameterization for estimating effective atmospheric
    emissivity for use in calculating daytime downwelling longwave radiation".
    """
    return np.clip(1 - ghi / clear_ghi, 0, 1)


def on_tilted_face(sky: Number, temp_air: Number, tilt: float, sky_share: float = 1.0) -> Number:
    """What a face receives from a uniform sky and from black ground at the air's temperature.

    Hills, which count as ground, leave `sky_share` of the sky that the face would see on a plain.
    """
    sky_view = sky_share * (1 + np.cos(np.radians(tilt))) / 2
    return sky_view * sky + (1 - sky_view) * black_body(temp_air)
