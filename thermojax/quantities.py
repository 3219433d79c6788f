"""Values that carry their own unit, as pint's quantities and time spans do, in the package's units."""

from datetime import timedelta
from typing import Any

import numpy as np

from thermojax.errors import InputError

_FORCED = "W/m²", "W/m³", "W/m²/K", "m", "m/s"
_NAMES = {
    (
        "m",
    ): "thickness depth depths x radius cell_size spacing elevation level points lines polygon pixel_size",
    ("s",): "duration spin_up period time_constant times t placed until age tau",
    ("degC",): "temperature temperatures ambient initial initial_temperature placing_temperature reference "
    "mean_temperature bottom temp_air",
    ("W/m/K",): "conductivity value",
    ("W/m/K²",): "slope",
    ("kg/m³",): "density",
    ("J/kg/K",): "specific_heat",
    ("W/m²/K",): "h",
    ("m²*K/W",): "resistance",
    ("W/m²",): "flux absorbed_flux sun longwave",
    ("W/m³",): "source",
    ("J/m³",): "heat heats",
    ("m/s",): "wind_speed",
    ("J/mol",): "activation_energy",
    ("degree",): "tilt azimuth",
    ("radian",): "phase",
    ("degC", *_FORCED): "mean values",
    ("delta_degC", *_FORCED): "amplitude",
}
_UNITS = {name: units for units, names in _NAMES.items() for name in names.split()}


def magnitude(value: Any, name: str) -> Any:
    """A plain value as it is, and any other in the unit of the parameter with this name."""
    if isinstance(value, list | tuple):
        return [one if type(one) is float else magnitude(one, name) for one in value]
    units = _UNITS.get(name, ())
    if units == ("s",) and isinstance(value, timedelta):
        return value.total_seconds()
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    if units == ("s",) and kind == "m":
        return np.asarray(value) / np.timedelta64(1, "s")
    if units == ("s",) and kind == "M":
        raise InputError(f"{name} must count from the start of the run: subtract its date from these")
    if not hasattr(value, "m_as"):
        return value
    for unit in units:
        try:
            return value.m_as(unit)
        except TypeError:  # pint's DimensionalityError
            continue
    wanted = f"in {' or '.join(units)}" if units else "a plain number in its documented unit"
    raise InputError(f"{name} must be {wanted}, not in {value.units}")


def require_dimension(unit: Any, name: str) -> None:
    """That pint's unit suits the parameter with this name, as a value of it or as a difference."""
    if (units := _UNITS.get(name)) and unit.dimensionality != type(unit)(units[0]).dimensionality:
        raise InputError(f"{name} must be in {units[0]}, not in {unit}")
