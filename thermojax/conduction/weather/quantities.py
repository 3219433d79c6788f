"""The columns of a weather file: their names, units, possible values and marks for missing ones."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO, HOUR
from thermojax.errors import InputError
from thermojax.files.marks import is_mark


class Quantity(NamedTuple):
    """`units` maps a spelling to the scale and offset that bring it to `unit`."""

    unit: str
    low: float
    high: float
    units: dict[str, tuple[float, float]]
    aliases: tuple[str, ...] = ()


def _spelt(spellings: str, scale: float = 1.0, offset: float = 0.0) -> dict[str, tuple[float, float]]:
    return dict.fromkeys(spellings.split(), (scale, offset))


_CELSIUS = (
    _spelt("c celsius") | _spelt("k kelvin", 1, ABSOLUTE_ZERO) | _spelt("f fahrenheit", 5 / 9, -160 / 9)
)
_SPEED = (
    _spelt("ms ms1 mps")
    | _spelt("kmh kmh1 kmhr kph", 1 / 3.6)
    | _spelt("mph", 0.44704)
    | _spelt("kn kt kts knots", 1852 / HOUR)
)
_IRRADIANCE = _spelt("wm2 wm") | _spelt("kwm2 kwm", 1000)
_FRACTION = _spelt("01 fraction") | _spelt("% percent", 0.01)
_CLOUD = _FRACTION | _spelt("tenths", 0.1) | _spelt("okta oktas", 1 / 8)

QUANTITIES = {
    "temp_air": Quantity("°C", -90, 60, _CELSIUS, ("air temperature", "temperature 2m", "dry bulb", "t2m")),
    "wind_speed": Quantity("m/s", 0, 75, _SPEED, ("wind speed 10m", "ws10m")),
    "ghi": Quantity("W/m²", 0, 2000, _IRRADIANCE, ("shortwave radiation", "solar radiation")),
    "temp_dew": Quantity("°C", -95, 40, _CELSIUS, ("dew point", "dew point 2m")),
    "relative_humidity": Quantity("as a fraction", 0, 1.1, _FRACTION, ("relative humidity 2m",)),
    "dni": Quantity("W/m²", 0, 1500, _IRRADIANCE, ("direct normal irradiance",)),
    "dhi": Quantity("W/m²", 0, 1500, _IRRADIANCE, ("diffuse radiation",)),
    "ghi_infrared": Quantity("W/m²", 40, 700, _IRRADIANCE),
    "cloud_cover": Quantity("as a fraction", 0, 1, _CLOUD, ("cloud coverage",)),
    "rain": Quantity("mm", 0, 400, _spelt("mm") | _spelt("in inch", 25.4), ("rainfall", "precipitation")),
}
REQUIRED = ("temp_air", "wind_speed", "ghi")
SUNSHINE = ("ghi", "dni", "dhi")

# Thermopiles read a little below zero at night, in W/m².
_NIGHT_OFFSET = -50.0


def standardise(name: str, values: np.ndarray, unit: str, where: Callable[[int], str]) -> np.ndarray:
    """Values in the standard unit, with NaN for missing ones. `where` names a row for a message."""
    quantity = QUANTITIES[name]
    marked = is_mark(values)
    spelling = re.sub(r"deg(rees?)?|[^a-z0-9%]", "", unit.lower().replace("²", "2"))
    if re.search(r"j/?c?m|btu|langley|kwh", unit.lower().replace(" ", "")):
        raise InputError(f"{where(0)}: convert {unit} to {quantity.unit}")
    scale, offset = quantity.units.get(spelling) or _evident_unit(quantity, values[~marked])
    converted = values * scale + offset
    if name in SUNSHINE:
        converted[(converted < 0) & (converted > _NIGHT_OFFSET)] = 0.0
    impossible = (converted < quantity.low) | (converted > quantity.high + 1e-9)
    # No wind of 99 in any unit is more likely than the mark.
    missing = marked & (impossible | (name == "wind_speed"))
    if (wrong := impossible & ~missing).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{where(row)}: {values[row]:g} is outside {quantity.low:g} to {quantity.high:g} "
            f"{quantity.unit}; leave a missing value empty, or state another unit in brackets after the "
            "column's name"
        )
    return np.where(missing, np.nan, converted)


def _evident_unit(quantity: Quantity, values: np.ndarray) -> tuple[float, float]:
    """Kelvin and percent need no label, as their values are possible in no other unit."""
    values = values[~np.isnan(values)]
    if "kelvin" in quantity.units and values.size and np.median(values) > 170:
        return quantity.units["kelvin"]
    # One stray value among fractions does not make them percentages.
    if "%" in quantity.units and (values > 10).sum() > ((values > 0) & (values < 1)).sum():
        return quantity.units["%"]
    return 1.0, 0.0
