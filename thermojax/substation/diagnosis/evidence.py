"""What an image offers to be judged: its parts' profiles, and the differences between parts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.thermogram import Thermogram
from thermojax.substation.diagnosis.paper import phase_profiles
from thermojax.substation.diagnosis.phases import aligned, counterparts, neighbours, stacks_of
from thermojax.substation.diagnosis.profiles import Profile, profiles_of

METHODS = ("default", "paper")
PROFILES, PHASES, SECTIONS = "profiles", "phases", "sections"
_LEAST_SHARED = 0.25  # of the length


class Curve(NamedTuple):
    """A profile, or what the warmer of two parts has over the other, at the places of the first."""

    parts: tuple[int, ...]
    values: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """`stacks` and each curve's `parts` are indices into `profiles`."""

    method: str
    profiles: list[Profile]
    stacks: list[list[int]]
    curves: dict[str, list[Curve]]

    def sideways(self, curve: Curve) -> float:
        """The root mean square of its parts' gradients across their centrelines."""
        return float(np.sqrt(np.mean([self.profiles[part].sideways ** 2 for part in curve.parts])))

    def opposite(self, curve: Curve) -> Curve:
        """The same difference, from the other part's side."""
        return _difference(self.profiles, *curve.parts[::-1])


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be {' or '.join(METHODS)}, not {method!r}")


def gather(image: Thermogram | np.ndarray, labels: Labels, method: str = "default") -> Evidence:
    """The evidence in a frame of °C. It is small, so that of thousands of images can be kept."""
    check_method(method)
    frame = image if isinstance(image, Thermogram) else Thermogram(image)
    # A pixel beyond the camera's range is kept: it is at least that hot.
    temperature = np.where(np.isfinite(frame.temperature), frame.temperature, np.nan)
    profiles = profiles_of(temperature, labels)
    if method == "paper":
        profiles = phase_profiles(temperature, profiles)
    return compared(profiles, method)


def compared(profiles: list[Profile], method: str) -> Evidence:
    """The evidence in an image whose parts have these profiles."""
    stacks = stacks_of(profiles)
    curves = {
        PROFILES: [Curve((i,), one.celsius) for i, one in enumerate(profiles) if one.judged],
        PHASES: _differences(profiles, counterparts(profiles, stacks)),
        SECTIONS: _differences(profiles, neighbours(profiles, stacks)),
    }
    return Evidence(method, profiles, stacks, curves)


def _difference(profiles: list[Profile], i: int, j: int) -> Curve:
    return Curve((i, j), profiles[i].celsius - aligned(profiles[j], profiles[i]))


def _differences(profiles: list[Profile], pairs: list[tuple[int, int]]) -> list[Curve]:
    curves = []
    for i, j in pairs:
        both = _difference(profiles, i, j), _difference(profiles, j, i)
        shared = min(np.isfinite(curve.values).mean() for curve in both)
        if profiles[i].judged and profiles[j].judged and shared >= _LEAST_SHARED:
            curves.append(max(both, key=lambda curve: np.nanmean(curve.values)))
    return curves
