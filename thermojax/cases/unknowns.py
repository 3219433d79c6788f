"""From the words that users type to the unknowns of a fit and its uncertain constants."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from thermojax.cases import names
from thermojax.cases.quantities import Change, Quantity, merged, quantities, with_solid_gap
from thermojax.conduction.fitting.parameter import Parameter
from thermojax.conduction.materials import AirGap
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Contact, Slab
from thermojax.errors import InputError

DEFAULT_UNCERTAINTY = "10%"

Uncertain = Mapping[str, str | float]

_SYNONYMS = {"k": "conductivity", "r": "resistance", "absorptivity": "absorptance"}
_SYNONYMS |= dict.fromkeys(("rho_c", "rhoc", "rho_cp", "ρc"), "heat_capacity")
_OF_MATERIALS = ("conductivity", "heat_capacity", "density", "specific_heat")
_FIXED = ("duration", "spin_up", "tilt", "azimuth", "albedo", "latitude", "longitude", "timezone", "max_gap")
_INSULATING = 0.1  # W/mK: an inner layer that conducts less is a void


@dataclass(frozen=True, eq=False)
class Plan:
    """The `parameters` of a fit, unknowns first, and how their values change the `slab` and its sensors."""

    slab: Slab
    depths: np.ndarray
    parameters: list[Parameter]
    change: Change

    @property
    def units(self) -> np.ndarray:
        """What each parameter's value is divided by before `change` takes it."""
        pairs = zip(self.parameters, self.change.actions, strict=True)
        return np.array([parameter.value if action.kind == "scale" else 1.0 for parameter, action in pairs])

    def build(self, values: Mapping[str, Number]) -> tuple[Slab, Number]:
        """The slab and the sensors' depths at some values, which may be traced. The rest stay as stated."""
        pairs = zip(self.parameters, self.units.tolist(), strict=True)
        return self.change(self.slab, self.depths, [values.get(p.name, p.value) / unit for p, unit in pairs])


def plan_fit(
    slab: Slab, depths: np.ndarray, unknown: Sequence[str], uncertain: Uncertain, known_constants: bool
) -> Plan:
    if not unknown:
        raise InputError("name at least one unknown, such as depth, resistance, k, h or absorptance")
    catalogue = quantities(slab, depths)
    chosen: list[Quantity] = []
    for word in dict.fromkeys(word.strip() for word in unknown):
        quantity = _one(word, slab, catalogue)
        if clash := [other.parameter.name for other in chosen if _overlap(quantity, other)]:
            raise InputError(f"{clash[0]} and {word} set the same number of the case; fit only one of them")
        chosen.append(quantity)

    stated: dict[str, str | float] = {}
    for word, amount in uncertain.items():
        free = [
            name
            for name in _matches(word, slab, catalogue)
            if not any(_overlap(catalogue[name], other) for other in chosen)
        ]
        if not free:
            raise InputError(f"{word} is fitted, so it takes no stated uncertainty")
        stated |= dict.fromkeys(free, amount)
    defaults = [] if known_constants else _usual_constants(slab, catalogue, chosen)
    taken = list(chosen)
    for name, amount in [*stated.items(), *((name, DEFAULT_UNCERTAINTY) for name in defaults)]:
        parameter, action = quantity = catalogue[name]
        if not any(_overlap(quantity, other) for other in taken):
            taken.append(Quantity(replace(parameter, spread=_spread(parameter, amount)), action))
    moving = [quantity for quantity in taken if quantity.parameter.spread != 0]
    for _, action in moving:
        if action.kind == "resistance":
            slab = with_solid_gap(slab, action.layer)
    return Plan(slab, depths, [q.parameter for q in moving], Change(tuple(q.action for q in moving)))


def parse_uncertainties(assignments: Iterable[str]) -> dict[str, str]:
    """From texts such as "h=20%"."""
    parts = [assignment.partition("=") for assignment in assignments]
    if bare := [name for name, equals, _ in parts if not equals]:
        raise InputError(f"'{bare[0]}' must be NAME=AMOUNT, such as h=20%")
    return {name.strip(): amount for name, _, amount in parts}


def _overlap(one: Quantity, other: Quantity) -> bool:
    if one.action.kind == other.action.kind == "depth":
        return one.action.targets[0] == other.action.targets[0]
    return one.action == other.action or bool(set(one.action.targets) & set(other.action.targets))


def _spread(parameter: Parameter, amount: str | float) -> float:
    """The standard deviation of the coordinate, from a percentage or an amount in the number's own unit."""
    text = str(amount).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise InputError(f"the uncertainty of {parameter.name} must be such as 10% or 0.5, not '{text}'")
    return (size / 100 * abs(parameter.value) if text.endswith("%") else size) / parameter.slope(0.0)


def _voids(slab: Slab) -> list[int]:
    """Contacts, cavities and insulating layers behind the front one; failing those, the inner layers."""
    voids = [
        index
        for index, layer in enumerate(slab.layers)
        if isinstance(layer, Contact)
        or isinstance(layer.material, AirGap)
        or (index > 0 and layer.conductivity() < _INSULATING)
    ]
    return voids or list(range(1, len(slab.layers) - 1))


def _matches(word: str, slab: Slab, catalogue: Mapping[str, Quantity]) -> list[str]:
    """The names that a word may stand for."""
    *path, last = names.canonical(word.replace("-", "_")).split(".")
    key = ".".join([*path, _SYNONYMS.get(last, last)])
    if key in catalogue:
        return [key]
    pattern = re.compile(rf"(.*\.)?{re.escape(key)}(\.value)?")
    found = [name for name in catalogue if pattern.fullmatch(name)]
    in_voids = [name for name in found if name.startswith(tuple(f"layers.{i}." for i in _voids(slab)))]
    if key in ("depth", "resistance"):
        found = in_voids or found
    elif key in _OF_MATERIALS and len(in_voids) == 1:
        void = slab.layers[int(in_voids[0].split(".")[1])]
        if not isinstance(void, Contact) and void.conductivity() < _INSULATING:
            found.remove(in_voids[0])
    if found:
        return found
    if last in _FIXED:
        raise InputError(f"{word} cannot be fitted, since it shapes the run or its weather; sweep it instead")
    if needs := {
        "depth": "a void or contact",
        "resistance": "a void or contact",
        "absorptance": "a weather face",
        "h": "a face with h",
    }.get(key):
        raise InputError(f"{word} needs {needs}, and the case has none; choose from {', '.join(catalogue)}")
    plain = [
        word
        for word in ("depth", "resistance", "absorptance")
        if not path and any(word in n for n in catalogue)
    ]
    return [names.known_name(key, [*catalogue, *plain])]


def _one(word: str, slab: Slab, catalogue: Mapping[str, Quantity]) -> Quantity:
    found = _matches(word, slab, catalogue)
    alike = [catalogue[name] for name in found]
    same_material = _SYNONYMS.get(word.lower(), word.lower()) in _OF_MATERIALS
    if len(found) > 1 and not (same_material and len({q.parameter.value for q in alike}) == 1):
        raise InputError(f"'{word}' is ambiguous in this case; choose from {', '.join(found)}")
    return merged(word, alike)


def _usual_constants(slab: Slab, catalogue: Mapping[str, Quantity], fitted: list[Quantity]) -> list[str]:
    """Each h, k and ρc. A density that is fitted can only be as certain as its specific heat."""
    numbers = names.numbers(slab)
    usual = re.compile(r"(front|back)\.h|.*\.(conductivity(\.value)?|heat_capacity)")
    targets = [target for _, action in fitted if action.kind == "set" for target in action.targets]
    by_parts = [target.rpartition(".")[0] for target in targets if target.endswith("density")]
    whole = [name for name in catalogue if usual.fullmatch(name) and numbers.get(name) != 0]
    return whole + [f"{layer}.specific_heat" for layer in by_parts]
