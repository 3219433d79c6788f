"""The inverse PINN: numbers of a wall are trained beside its networks, against measured temperatures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.pytree import Number, check, namespace, static
from thermojax.conduction.slab import Slab
from thermojax.errors import InputError
from thermojax.pinn.core.domain import Box, pick, stack
from thermojax.pinn.core.model import Model
from thermojax.pinn.core.parts import Callback
from thermojax.pinn.core.problem import Problem, Site, Term
from thermojax.pinn.core.session import TrainingError, training_scope
from thermojax.pinn.gauss_newton import VariableProjection
from thermojax.pinn.judge import NO_MISFIT, Judge
from thermojax.pinn.networks import Sines
from thermojax.pinn.slab.extras import Measurements, Sensors
from thermojax.pinn.slab.field import NetworkField
from thermojax.pinn.slab.posing import outline, pose
from thermojax.pinn.slab.residuals import Temperature, WallProblem
from thermojax.pinn.slab.windows import Window, equal_windows, plan_windows
from thermojax.pinn.training import train

Build = Callable[[dict[str, Number]], Slab]

MOST_NETWORKS = 24  # layers times windows, all of which are trained at once
TRUST = 1e-3  # the data's weight: small, so that noise cannot bend the field away from the physics
PASSES = 8


@dataclass(frozen=True)
class Inversion:
    """The values that an inverse PINN found, and its field.

    `relative_error` is that of `field` against a classical solution at the fitted `values`.
    """

    values: dict[str, float]
    field: NetworkField
    relative_error: float
    history: dict[str, np.ndarray]


class InverseProblem(Problem):
    """Every time window at once, since they share the unknowns. Subdomains are numbered window by window."""

    build: Build = static()
    guess: dict[str, Number]
    changes: dict[str, Number]  # the unknowns: see `values`
    windows: WallProblem  # stacked, without their slabs
    start: Number  # [layer, point], the initial temperatures at the first window's `shares` of each layer
    shares: Number
    sensors: Sensors
    linear: bool = static()

    @property
    def is_linear(self) -> bool:
        return self.linear

    def unknowns(self) -> dict[str, Number]:
        return self.changes

    def given(self, unknowns: dict[str, Number]) -> Self:
        return self.replace(changes=unknowns)

    def values(self) -> dict[str, Number]:
        """A positive guess changes by a factor, and so stays positive. Any other changes by a sum."""
        xp = namespace(self.guess, self.changes)
        return {
            name: xp.where(
                guess > 0, guess * xp.exp(self.changes[name]), guess + (10 - guess) * self.changes[name]
            )
            for name, guess in self.guess.items()
        }

    def window(self, index: Number) -> WallProblem:
        return pick(self.windows, index).replace(slab=self.build(self.values()))

    def boxes(self) -> list[Box]:
        slab = self.build(self.values())
        windows = range(len(self.windows.rise))
        return [box for index in windows for box in pick(self.windows, index).replace(slab=slab).boxes()]

    def terms(self) -> list[Term]:
        first, count, layers = self.window(0), len(self.windows.rise), len(self.start)
        terms = []
        for position, (name, _, owners, region) in enumerate(first.terms()):
            if name != "initial":
                every = [
                    tuple(w * layers + owner for owner in member) for w in range(count) for member in owners
                ]
                terms.append(Term(name, partial(self._in_window, position, len(owners)), every, region))
        depth = first.resolution[0]
        terms.append(Term("initial", self._initial, [(i,) for i in range(layers)], (2 * depth, "low")))
        if count > 1:
            pairs = [(i, i + layers) for i in range((count - 1) * layers)]
            terms.append(Term("handover", self._handover, pairs, (2 * depth, "high")))
        return terms + self.sensors.terms(first)

    def _in_window(self, position: int, members: int, site: Site, *fields: Temperature) -> Number:
        term = self.window(site.member // members).terms()[position]
        return term.residual(site._replace(member=site.member % members), *fields)

    def _initial(self, site: Site, field: Temperature) -> Number:
        window, layer = self.window(0), site.member
        front, back = (jnp.array(window.slab.edges)[layer + side] for side in (0, 1))
        start = jnp.interp((site.point[0] - front) / (back - front), self.shares[layer], self.start[layer])
        if window.slab.starts_uniform:
            start = window.slab.initial_temperature
        return window.initial_condition(site._replace(data=start), field)

    def _handover(self, site: Site, earlier: Temperature, later: Temperature) -> Number:
        window, layer = jnp.divmod(site.member, len(self.start))
        return self.window(window).initial_condition(Site(layer, site.point, later(*site.point)), earlier)


def invert(
    build: Build,
    guess: Mapping[str, float],
    measurements: Measurements,
    *,
    tolerance: float = 1e-2,
    seed: int = 0,
    callbacks: Sequence[Callback] = (),
) -> Inversion:
    """Find the values for which the slab `build(values)` gives the measurements. `build` must be traceable.

    It raises `TrainingError` unless the values settle, and the networks are then within a relative
    `tolerance` of the classical solution.
    """
    if not guess:
        raise InputError("guess must name at least one unknown")
    values, histories = {name: float(value) for name, value in guess.items()}, []
    data = measurements.replace(weight=measurements.weight * TRUST)
    with training_scope():
        check(slab := build(values))
        windows = _windows(slab)
        # The scaling and any settled start belong to the guess, so each pass poses them anew.
        for _ in range(PASSES):
            problem = _pose(build, values, windows, data)
            trained = train(problem, Sines, VariableProjection(), seed=seed, callbacks=callbacks)
            values = {name: float(value) for name, value in problem.given(trained.unknowns).values().items()}
            histories.append(trained.history)
            if (moved := max(map(abs, trained.unknowns.values()))) < 1e-3:
                break
        slab = build(values)
        layers, judge, misfit = len(slab.solids), Judge.of(slab, 48, 1e-3), NO_MISFIT
        models: list[Model] = [
            pick(trained.model, slice(w * layers, (w + 1) * layers)) for w in range(len(windows))
        ]
        for model, (_, start, end) in zip(models, windows, strict=True):
            misfit = misfit.plus(judge.misfit(model.evaluate, start, end))
    history = {name: np.concatenate([part[name] for part in histories]) for name in histories[0]}
    field = NetworkField(slab, np.array([window.end for window in windows]), models)
    inversion = Inversion(values, field, misfit.relative, history)
    if moved > 1e-2:
        raise TrainingError(f"the inverse PINN's values were still changing after {PASSES} passes", inversion)
    if not misfit.relative <= tolerance:
        raise TrainingError(
            f"the inverse PINN's field is off by {misfit.relative:.2g} of the rise, over the tolerance of "
            f"{tolerance:g}: shorten the run, or fit through a classical solver",
            inversion,
        )
    return inversion


def _windows(slab: Slab) -> list[Window]:
    windows, most = (
        plan_windows(slab, outline(slab).smoothness, 1e-3),
        max(MOST_NETWORKS // len(slab.solids), 1),
    )
    return windows if len(windows) <= most else equal_windows(slab, most)


def _pose(
    build: Build, values: dict[str, float], windows: list[Window], data: Measurements
) -> InverseProblem:
    slab = build(values)
    sketch = outline(slab)
    problems = [pose(slab, sketch, window, sketch.initial, (40, 16)).replace(slab=None) for window in windows]
    shares = np.tile((1 - np.cos(np.linspace(0, np.pi, 513))) / 2, (len(slab.solids), 1))
    start = sketch.initial(np.array(slab.edges[:-1])[:, None] + np.diff(slab.edges)[:, None] * shares)
    sensors = data.within(slab, slab.begin, *(window.end for window in windows))
    changes = {name: np.zeros(()) for name in values}
    stacked = stack(problems).replace(pinned=np.zeros(len(windows)))
    return InverseProblem(build, values, changes, stacked, start, shares, sensors, slab.is_linear)
