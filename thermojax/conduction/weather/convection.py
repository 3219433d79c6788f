"""Convection between a face and the wind.

The correlations here hold no radiation, which a weather face adds itself. McAdams's 5.7 + 3.8 v, and the
surface resistances tabulated in building codes, include it and would count it twice.
"""

from collections.abc import Iterable
from typing import Any

from thermojax.conduction.pytree import Node, Number, Rule, non_negative


class Convection(Node):
    """h = still + per_wind v, in W/m²K for a wind speed v in m/s."""

    still: Number
    per_wind: Number

    def converted(self) -> dict[str, Any]:
        return self.floats("still", "per_wind")

    def rules(self) -> Iterable[Rule]:
        return non_negative("still", self.still), non_negative("per_wind", self.per_wind)

    def __call__(self, wind_speed: Number) -> Number:
        return self.still + self.per_wind * wind_speed


# Watmuff, Charters and Proctor (1977), "Solar and wind induced external coefficients for solar collectors".
WATMUFF = Convection(2.8, 3.0)
"""Convection of 2.8 + 3 v W/m²K, the default."""

# ISO 6946, external surfaces. Its wind is that next to the face, which is less than a station's at 10 m.
ISO_6946 = Convection(4.0, 4.0)
"""Convection of 4 + 4 v W/m²K."""
