"""A disc-shaped void (delamination) in a wall, as an axisymmetric body for the multi-subnet PINN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from thermojax.conduction.body import Body, Boundary, Region
from thermojax.conduction.faces import Dirichlet
from thermojax.conduction.finite_element.line import as_body
from thermojax.conduction.pytree import Number, enforce, non_negative, walk
from thermojax.conduction.slab import Contact, Layer, Profile, Settled, Slab
from thermojax.conduction.solution import Solution, Solver, as_axis, within
from thermojax.conduction.solve import solve
from thermojax.conduction.weather.open_air import OpenAir
from thermojax.errors import InputError
from thermojax.pinn.checks import locate_void, positive_number
from thermojax.pinn.training import Callback, TrainingError, training_scope
from thermojax.pinn.weak.physics import of_body
from thermojax.pinn.weak.solver import Convergence, Field, Subnetworks

FAR = 5.0  # diffusion lengths beyond the rim, where the void has no effect
MIN_CONTRAST = 1e-3  # K


@dataclass(frozen=True)
class FiniteVoid:
    """The temperature field around a disc-shaped void.

    Attributes:
        sound: The wall without the void.
        sound_solver: Its solver.
        networks: The subnetworks, in the radius and the depth.
    """

    sound: Slab
    sound_solver: Solver | None
    networks: Field

    @property
    def error(self) -> float:
        """The estimated error of the surface contrast, as a fraction of its peak."""
        return self.networks.error

    @property
    def seconds(self) -> float:
        """The training time, in s."""
        return self.networks.seconds

    def temperature(self, r: Number, x: Number, t: Number) -> np.ndarray:
        """°C at distances `r` from the axis and depths `x` in m and times `t` in s, as an array [t, x, r].

        A scalar drops its axis.
        """
        change = self._change(r, x, t)
        with training_scope():
            return change + np.asarray(self._sound.temperature(x, t))[(..., *[None] * np.ndim(r))]

    def contrast(self, r: Number, t: Number) -> np.ndarray:
        """The surface's thermal contrast with the sound wall in K [t, r], at `r` in m and `t` in s."""
        return self._change(r, 0.0, t)

    @cached_property
    def _sound(self) -> Solution:
        return solve(self.sound, self.sound_solver)

    def _change(self, r: Any, x: Any, t: Any) -> np.ndarray:
        """From the wall far away."""
        shape, slab = np.shape(t) + np.shape(x) + np.shape(r), self.sound
        far = self.networks.physics.mesh.points[:, 0].max()
        r, x, t = as_axis(r, "r"), as_axis(x, "x"), as_axis(t, "t")
        enforce(
            [non_negative("r", r), within("x", x, slab.thickness, "m"), within("t", t, slab.duration, "s")]
        )
        points = np.stack(np.meshgrid(np.r_[np.minimum(r, far), far], x), -1).reshape(-1, 2)
        values = self.networks.on_grid(points, self.networks.regions(points), np.asarray(t, float))
        values = values.reshape(len(t), len(x), -1)
        return (values[..., :-1] - values[..., -1:]).reshape(shape)


def solve_finite_void(
    slab: Slab,
    radius: float,
    *,
    void: int | None = None,
    tolerance: float = 0.01,
    sound_solver: Solver | None = None,
    callbacks: Sequence[Callback] = (),
) -> FiniteVoid:
    """Solve a wall whose void (delamination) is a disc, set in the material in front of it.

    Args:
        slab: The wall along the disc's axis.
        radius: The disc's radius, in m.
        void: The void's index among the solid layers, by default the inner one of lowest conductivity.
        tolerance: The error of the surface contrast to reach, as a fraction of its peak.
        sound_solver: Solves the 1-D wall without the void, to which `temperature` adds the void's effect. By
            default it is that of `solve`.
        callbacks: Functions that get a `Progress` after each refinement.

    Raises:
        TrainingError: If the tolerance is missed.
    """
    void = locate_void(slab, void)
    radius, tolerance = positive_number(radius, "radius"), positive_number(tolerance, "tolerance")
    if any(isinstance(layer, Contact) for layer in slab.layers):
        raise InputError("layers: a finite void takes no contact resistance; use a thin layer in its place")
    if any(isinstance(node, OpenAir) for _, node in walk(slab)):
        raise InputError("the weather on a slab's face needs a tilt")
    layers = list(slab.solids)
    layers[void] = Layer(layers[void].thickness, layers[void - 1].material, layers[void - 1].source)
    sound, t = slab.replace(layers=layers), np.linspace(0, slab.duration, 49)
    with training_scope():
        physics = of_body(_as_body(slab, void, radius), t[1])
    if isinstance(start := slab.initial_temperature, Profile):
        physics = replace(
            physics, initial=lambda points, _: np.interp(points[:, 1], start.depths, start.temperatures)
        )
    assert physics.knots is not None
    t = np.union1d(t, physics.knots[physics.knots > 0])
    some = t[1 :: len(t) // 64 + 1]
    r = np.r_[np.linspace(0, radius, 6), radius + slab.edges[void] * np.array([0.5, 1, 2, 4])]
    r = np.minimum(np.r_[r, math.inf], physics.mesh.points[:, 0].max())
    # A face at a given temperature shows no contrast, so the front of the void stands for it.
    depth = float(slab.edges[void]) * isinstance(slab.front, Dirichlet)
    estimate = Convergence(lambda values: abs(values).max(), MIN_CONTRAST)

    def assess(networks: Field) -> tuple[float, np.ndarray]:
        contrast = FiniteVoid(sound, None, networks)._change(r, depth, t)
        return estimate(contrast, networks, some), np.c_[r, np.full_like(r, depth)]

    solver = Subnetworks(min(tolerance / 100, 1e-3), degree=5, callbacks=callbacks)
    try:
        return FiniteVoid(sound, sound_solver, solver.train(physics, some, assess, tolerance))
    except TrainingError as error:
        raise TrainingError(str(error), error.run and FiniteVoid(sound, sound_solver, error.run)) from None


def _as_body(slab: Slab, void: int, radius: float) -> Body:
    """In the radius and the depth."""
    parts, edges = as_body(slab).regions, np.asarray(slab.edges, float)
    solids = [one.material for index, one in enumerate(parts) if index != void]
    diffusivity = max(float(one.typical_conductivity / one.heat_capacity) for one in solids)
    reach = math.sqrt(diffusivity * (slab.duration + slab.spin_up))
    far = radius + FAR * (slab.thickness + reach if isinstance(slab.initial_temperature, Settled) else reach)

    def ring(name: str, like: Region, inner: float, outer: float, front: float, back: float) -> Region:
        corners = (inner, front), (outer, front), (outer, back), (inner, back)
        return Region(name, corners, like.material, source=like.source)

    regions = [
        ring(f"{index} {side}", parts[index - (index == void and side)], *radii, *depths)
        for index, depths in enumerate(pairwise(edges))
        for side, radii in enumerate(pairwise([0, radius, far]))
    ]
    faces = [Boundary(((0, x), (far, x)), face) for x, face in ((0, slab.front), (edges[-1], slab.back))]
    start = 0.0 if isinstance(slab.initial_temperature, Profile) else slab.initial_temperature
    return Body(regions, faces, start, float(slab.duration), float(slab.spin_up), axisymmetric=True)
