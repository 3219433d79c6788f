"""Step 3: the threshold and its bias, from the surface curves of a sound and a hollow wall."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from thermojax.cases.case import Case
from thermojax.conduction.materials import AirGap
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solver
from thermojax.conduction.solve import solve
from thermojax.dam.algorithm1.steps import Prior
from thermojax.dam.scenes.heat import hollowed
from thermojax.dam.walls import When, at_time, sound_wall
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike

Wall: TypeAlias = Case | PathLike | None


@dataclass(frozen=True)
class Tuning:
    """T_threshold above sound wall, and T_bias, as shares of a reference void's contrast at the same time.

    That void is an air gap of `thickness` under `depth` of cover, in m. Untrained, step 6's floor is the
    sound wall's temperature, and a pixel is anomalous from 30% of the contrast.
    """

    threshold: float = 0.2
    bias: float = 0.1
    depth: float = 0.1
    thickness: float = 0.05

    def __post_init__(self) -> None:
        if not (math.isfinite(self.threshold) and 0 <= self.bias < math.inf):
            raise InputError(f"{self}: threshold and bias must be finite, and bias 0 or more")
        if not (0 < self.depth < math.inf and 0 < self.thickness < math.inf):
            raise InputError(f"{self}: depth and thickness must be positive, in m")

    def prior(self, sound: float, contrast: float) -> Prior:
        """The prior where sound wall is at `sound` °C, and the reference void `contrast` K warmer."""
        return Prior(sound + self.threshold * contrast, self.bias * abs(contrast), contrast)


UNTRAINED = Tuning()


def prior_at(case: Wall, when: When, tuning: Tuning = UNTRAINED, *, solver: Solver | None = None) -> Prior:
    """The prior for a picture of the sound wall `case` (None: the built-in one) taken at `when`."""
    return priors_at(case, [when], tuning, solver=solver)[0]


def priors_at(
    case: Wall, whens: Sequence[When], tuning: Tuning = UNTRAINED, *, solver: Solver | None = None
) -> list[Prior]:
    """`prior_at` for many times. Those within the case's run share two solves, or two trainings of a PINN."""
    return [tuning.prior(*point) for point in surface_curves(case, whens, solver, tuning)]


def surface_curves(
    case: Wall, whens: Sequence[When], solver: Solver | None, reference: Tuning
) -> list[tuple[float, float]]:
    """At each time, the sound surface's temperature in °C and the reference void's contrast in K."""
    wall = sound_wall(case)
    runs: dict[int, tuple[Slab, dict[When, float]]] = {}
    for when in dict.fromkeys(whens):
        slab, seconds = at_time(wall, when)
        runs.setdefault(id(slab), (slab, {}))[1][when] = seconds
    points: dict[When, tuple[float, float]] = {}
    for slab, moments in runs.values():
        times, order = np.unique(list(moments.values()), return_inverse=True)
        sound, hollow = (
            np.asarray(solve(problem, solver, times=times, depths=[0.0]).temperature(), float)[order, 0]
            for problem in (slab, _with_void(slab, reference))
        )
        points |= {when: (float(s), float(h - s)) for when, s, h in zip(moments, sound, hollow, strict=True)}
    return [points[when] for when in whens]


def _with_void(slab: Slab, reference: Tuning) -> Slab:
    if (back := reference.depth + reference.thickness) >= slab.thickness:
        raise InputError(
            f"the reference void, from {reference.depth:g} to {back:g} m, does not fit in a wall of "
            f"{slab.thickness:g} m: give it a smaller depth or thickness"
        )
    return hollowed(slab, reference.depth, reference.thickness, AirGap())
