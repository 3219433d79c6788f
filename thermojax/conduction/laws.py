"""Heat that depends on a material's state: the hydration of cement, freezing, and cooling pipes."""

import math
from collections.abc import Iterable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.forcing import Forcing, always, as_forcing, evaluate
from thermojax.conduction.piecewise import as_table
from thermojax.conduction.pytree import (
    Node,
    Number,
    ValueRule,
    as_float,
    celsius,
    increasing,
    namespace,
    non_negative,
    positive,
    static,
)
from thermojax.constants import ABSOLUTE_ZERO, HOUR
from thermojax.errors import InputError, check_choice

GAS_CONSTANT = 8.314462618  # J/mol K
LATENT_HEAT = 334e3  # of ice, J/kg


class Law(Node):
    """For one of your own, subclass this with its fields and any of the three methods.

    Each works elementwise on the temperature in °C and on the law's own state, which starts at 0.
    """

    def enthalpy(self, temperature: Number, state: Number) -> Number:
        """The heat held besides ρcT, in J/m³. Heat that has been released counts as negative."""
        return 0.0

    def rate(self, temperature: Number, state: Number) -> Number:
        """Of the state, per second."""
        return 0.0

    def source(self, temperature: Number, state: Number, t: Number) -> Number:
        """The heat generated at time `t`, in W/m³."""
        return 0.0

    def within(self, material: Any, placed: float) -> Self:
        """The law as it holds in a material that was placed at some time in s."""
        return self


def arrhenius(temperature: Number, activation_energy: Number) -> Number:
    """How many times faster cement hydrates at a temperature in °C than at 20 °C, for an energy in J/mol."""
    xp = namespace(temperature, activation_energy)
    kelvin = xp.maximum(temperature - ABSOLUTE_ZERO, 100)
    return xp.exp(activation_energy / GAS_CONSTANT * (1 / 293.15 - 1 / kelvin))


class Maturing(Law):
    """Hydration. Its state is the equivalent age at 20 °C in s (Freiesleben Hansen and Pedersen, 1977)."""

    def released(self, age: Number) -> Number:
        """In J/m³, by an equivalent age."""
        raise NotImplementedError

    def enthalpy(self, temperature: Number, state: Number) -> Number:
        return -self.released(state + vars(self)["age"])

    def rate(self, temperature: Number, state: Number) -> Number:
        return arrhenius(temperature, vars(self)["activation_energy"])


# C₃S, C₂S, C₃A, C₄AF and SO₃ by mass, and the Blaine fineness in m²/kg, of typical ASTM C150 cements.
# Mindess, Young and Darwin (2003), "Concrete", with their gypsum as SO₃.
CEMENTS = {
    "type_i": (0.55, 0.18, 0.10, 0.08, 0.028, 365),
    "type_ii": (0.55, 0.19, 0.06, 0.11, 0.023, 375),
    "type_iii": (0.55, 0.17, 0.10, 0.08, 0.028, 550),
    "type_iv": (0.42, 0.32, 0.04, 0.15, 0.019, 340),
    "type_v": (0.55, 0.22, 0.04, 0.12, 0.019, 380),
}


class Hydration(Maturing):
    """Cement that has released `heat` exp(-(`tau`/tₑ)^`beta`) by the equivalent age tₑ.

    Args:
        heat: The final heat, in J/m³ of concrete.
        tau: In s.
        beta: The curve's steepness.
        activation_energy: In J/mol.
        age: The equivalent age at the start, in s.
    """

    heat: Number
    tau: Number
    beta: Number
    activation_energy: Number = 40e3
    age: Number = 0.0

    def converted(self) -> dict[str, Any]:
        return self.floats("heat", "tau", "beta", "activation_energy", "age")

    def rules(self) -> Iterable[ValueRule]:
        yield from (non_negative(name, vars(self)[name]) for name in ("heat", "activation_energy", "age"))
        yield from (positive("tau", self.tau), positive("beta", self.beta))

    def released(self, age: Number) -> Number:
        # XLA's power takes three times as long as this exponential of a logarithm.
        power = jnp.exp(-self.beta * jnp.log(jnp.maximum(age / self.tau, 1e-9)))
        return self.heat * jnp.exp(-power.clip(max=80))

    @classmethod
    def of_cement(cls, name: str, content: float, water_ratio: float = 0.5) -> Self:
        """A typical cement, by the regressions of Schindler and Folliard (2005), ACI Mater. J. 102(1).

        Args:
            name: "type_i" to "type_v", of ASTM C150.
            content: Of cement, in kg/m³.
            water_ratio: Of water to cement, by mass.
        """
        check_choice("cement", name, CEMENTS)
        c3s, c2s, c3a, c4af, so3, blaine = CEMENTS[name]
        whole = 1e3 * (500 * c3s + 260 * c2s + 866 * c3a + 420 * c4af + 624 * so3)
        return cls(
            content * whole * min(1.031 * water_ratio / (0.194 + water_ratio), 1),
            66.78 * HOUR * c3a**-0.154 * c3s**-0.401 * blaine**-0.804 * so3**-0.758,
            181.4 * c3a**0.146 * c3s**0.227 * blaine**-0.535 * so3**0.558,
            22100 * c3a**0.30 * c4af**0.25 * blaine**0.35,
        )


class MeasuredHydration(Maturing):
    """Cement whose heat was measured. `calorimeter` and `adiabatic` make one from a test's own readings.

    Args:
        times: Since mixing, in s.
        heats: Released by then, in J/m³ of concrete.
        temperatures: Of the sample then, in °C.
        activation_energy: In J/mol.
        age: The equivalent age at the start, in s.
    """

    times: Number
    heats: Number
    temperatures: Number
    activation_energy: Number = 40e3
    age: Number = 0.0

    def converted(self) -> dict[str, Any]:
        tables = as_table(self, "times", "heats") | as_table(self, "times", "temperatures")
        return tables | self.floats("activation_energy", "age")

    def rules(self) -> Iterable[ValueRule]:
        yield from (
            non_negative("each age in its table", self.times),
            increasing("the ages in its table", self.times),
        )
        yield from (non_negative(name, vars(self)[name]) for name in ("activation_energy", "age"))
        yield celsius("temperatures", self.temperatures)

    def released(self, age: Number) -> Number:
        rates = arrhenius(self.temperatures, jnp.ravel(self.activation_energy)[0])
        ages = jnp.cumsum(jnp.diff(self.times, prepend=0) * (rates + jnp.r_[rates[:1], rates[:-1]]) / 2)
        return jnp.interp(age, jnp.r_[-1.0, ages], jnp.r_[0.0, self.heats])

    @classmethod
    def calorimeter(
        cls, times: Any, power: Any, content: float, temperature: float = 20.0, **more: Number
    ) -> Self:
        """From an isothermal calorimeter.

        Args:
            times: Since mixing, in s.
            power: Then, in W/kg of cement.
            content: Of cement in the concrete, in kg/m³.
            temperature: Of the calorimeter, in °C.
            **more: `activation_energy` and `age`.
        """
        cls(times, power, np.full(np.shape(times), temperature))
        fine = np.interp(np.arange(4 * len(times) - 3) / 4, np.arange(len(times)), times)
        rates = content * np.interp(fine, times, power)
        heats = np.r_[0, np.cumsum(np.diff(fine) * (rates[1:] + rates[:-1]) / 2)]
        return cls(fine, heats, np.full(len(fine), temperature), **more)

    @classmethod
    def adiabatic(cls, times: Any, temperatures: Any, heat_capacity: float, **more: Number) -> Self:
        """From the temperature of a sample that loses no heat.

        Args:
            times: Since mixing, in s.
            temperatures: Then, in °C: not their rise.
            heat_capacity: The concrete's ρc, in J/m³K.
            **more: `activation_energy` and `age`.
        """
        cls(times, temperatures, temperatures)
        if temperatures[0] <= 0:
            raise InputError("an adiabatic curve starts at the sample's own temperature, not at a rise of 0")
        fine = np.interp(np.arange(4 * len(times) - 3) / 4, np.arange(len(times)), times)
        own = np.interp(fine, times, temperatures)
        return cls(fine, heat_capacity * (own - own[0]), own, **more)


def _pair(values: Any, name: str) -> tuple[Number, Number]:
    if not isinstance(values, list | tuple | np.ndarray) or len(values) != 2:
        raise InputError(f"{name} must be two numbers, not {values!r}")
    return as_float(values[0], name), as_float(values[1], name)


class Freezing(Law):
    """Water that freezes evenly over a range of temperatures, and gives off 334 kJ/kg.

    Args:
        water: That can freeze, in kg/m³.
        range: From all frozen to none, in °C.
    """

    water: Number
    range: tuple[Number, Number] = (-2.0, 0.0)

    def converted(self) -> dict[str, Any]:
        return self.floats("water") | {"range": _pair(self.range, "range")}

    def rules(self) -> Iterable[ValueRule]:
        low, high = self.range
        yield from (non_negative("water", self.water), celsius("range", low))
        yield ValueRule(
            "the end of range", high, (high > low) & (high < math.inf), "above its start, as in [-2, 0]"
        )

    def frozen(self, temperature: Number) -> Number:
        """The fraction of the water that is ice."""
        return jnp.clip((self.range[1] - temperature) / (self.range[1] - self.range[0]), 0, 1)

    def enthalpy(self, temperature: Number, state: Number) -> Number:
        return -LATENT_HEAT * self.water * self.frozen(temperature)


class Melting(Freezing):
    """The change between the named water and ice, whose conductivity and heat capacity change too."""

    is_ice: bool = static(default=False)  # whether the material's own numbers are those of ice

    def _changed(self, temperature: Number) -> Number:
        """The integral over the temperature of the fraction that is in the other phase."""
        low, high = self.range
        beyond = temperature - low if self.is_ice else high - temperature
        within = jnp.clip(beyond, 0, high - low)
        return (1 if self.is_ice else -1) * (
            within**2 / (2 * (high - low)) + jnp.maximum(beyond - (high - low), 0)
        )

    def enthalpy(self, temperature: Number, state: Number) -> Number:
        gain = (1000 * 4190 - 920 * 2000) * (1 if self.is_ice else -1)
        return super().enthalpy(temperature, state) + gain * self._changed(temperature)

    def potential(self, temperature: Number) -> Number:
        """The integral over the temperature of the conductivity, over the material's own."""
        return temperature + ((0.6 / 2.3 if self.is_ice else 2.3 / 0.6) - 1) * self._changed(temperature)


class Pipes(Law):
    """Cooling pipes as a sink, in proportion to the mean temperature between them less the water's.

    Each pipe drains a cylinder of the area that it serves, whose profile is that of a steady uniform source.

    Args:
        spacing: Between the pipes, in m: one number, or the horizontal and the vertical.
        temperature: The water's mean along a pipe, in °C. Any forcing.
        period: When the water starts and stops, in s after placing.
        radius: A pipe's outer one, in m.
        resistance: Of a metre of its wall, in mK/W. That of steel is negligible, and polyethylene has about
            0.06.
    """

    spacing: Any
    temperature: Forcing
    period: tuple[Number, Number] = (0.0, 1e12)
    radius: Number = 0.0125
    resistance: Number = 0.0
    _conductivity: Number = 1.0

    def converted(self) -> dict[str, Any]:
        spacing = (
            _pair(self.spacing, "spacing")
            if isinstance(self.spacing, list | tuple)
            else as_float(self.spacing, "spacing")
        )
        more = {"spacing": spacing, "period": _pair(self.period, "period")}
        return (
            self.floats("radius", "resistance")
            | more
            | {"temperature": as_forcing(self.temperature, "temperature")}
        )

    @property
    def _spacings(self) -> tuple[Number, Number]:
        return self.spacing if isinstance(self.spacing, tuple) else (self.spacing, self.spacing)

    def rules(self) -> Iterable[ValueRule]:
        yield from (positive("radius", self.radius), non_negative("resistance", self.resistance))
        yield from (
            ValueRule("spacing", one, one > 4 * self.radius, "over four radii") for one in self._spacings
        )
        yield ValueRule(
            "the end of period", self.period[1], self.period[1] > self.period[0], "after its start"
        )
        yield from always(celsius, "temperature", self.temperature)

    def within(self, material: Any, placed: float) -> Self:
        period = self.period[0] + placed, self.period[1] + placed
        return self.replace(period=period, _conductivity=material.typical_conductivity)

    def source(self, temperature: Number, state: Number, t: Number) -> Number:
        area = math.prod(self._spacings)
        hole = math.pi * self.radius**2 / area
        shape = -jnp.log(hole) / (2 * (1 - hole) ** 2) - (3 - hole) / (4 * (1 - hole))
        resistance = shape / (2 * math.pi * self._conductivity) + self.resistance
        flowing = (t > self.period[0]) & (t <= self.period[1])
        return flowing * (evaluate(self.temperature, t) - temperature) / (area * resistance)
