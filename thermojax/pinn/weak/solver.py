"""`Subnetworks`: cuts subdomains where their networks fall short, until the tolerance is met."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from thermojax.conduction.finite_element.solution import as_places
from thermojax.conduction.pytree import enforce
from thermojax.conduction.solution import within
from thermojax.errors import ComputationError, InputError
from thermojax.pinn.checks import check_counts, check_parts
from thermojax.pinn.equation import HeatEquation
from thermojax.pinn.training import Callback, Progress, TrainingError, training_scope
from thermojax.pinn.weak import windows
from thermojax.pinn.weak.galerkin import Features, Samples, Subdomain, System, assemble, subdomain
from thermojax.pinn.weak.partition import Partition, grouped
from thermojax.pinn.weak.physics import Physics, of_equation
from thermojax.pinn.weak.survey import first_partition, scattered, with_knots

_MOST_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class Field:
    """Fitted subnetworks. Called with points [point, axis], it gives u there; the time, if any, comes last.

    Attributes:
        error: The estimate that is held against the tolerance.
        steps: The rounds of refinement.
        seconds: That those took.
    """

    physics: Physics = field(repr=False)
    features: Features = field(repr=False)
    partition: Partition = field(repr=False)
    parts: list[Subdomain] = field(repr=False)
    system: System = field(repr=False)
    history: windows.History = field(repr=False)
    tolerance: float = field(repr=False)  # of the time windows
    error: float = math.inf
    steps: int = 0
    seconds: float = 0.0

    @property
    def parameters(self) -> int:
        """The number of output weights at one time."""
        return math.prod(self.system.shape)

    def __call__(self, points: Any) -> np.ndarray:
        knots, dimensions = self.physics.knots, self.physics.mesh.dimensions
        asked = as_places(points, "points", dimensions + (knots is not None))
        if knots is not None:
            enforce([within("t", asked[:, -1], knots[-1], "s")])
        t, values = np.zeros(len(asked)) if knots is None else asked[:, -1], np.zeros(len(asked))
        places, place = np.unique(asked[:, :dimensions], axis=0, return_inverse=True)
        regions = self.regions(places, margin=0.005 * (dimensions == 3))  # a ball lies within its facets
        for index, (rows, own) in self.samples(asked[:, :dimensions], regions[place]).parts.items():
            weights = self.history.part(slice(index * own.shape[1], (index + 1) * own.shape[1]))
            values[rows] = (own * weights(t[rows])).sum(1)
        return values[0] if np.ndim(points) == 1 else values

    def tails(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What the last features carry in each subdomain, which shows where more would be needed.

        These are their fraction of the squared norm, their energy, and their roughness along each own axis.
        """
        weights, tail = self.history(t).reshape(len(t), *self.system.shape), self.features.tail
        moments = np.einsum("tsf,tsg->sfg", *[weights[..., tail]] * 2) / (np.sum(weights**2) or 1)
        return (
            np.trace(moments, axis1=1, axis2=2),
            np.einsum("sfg,sfg->s", moments, [one.stiffness[tail, tail] for one in self.parts]),
            np.einsum("sfg,safg->sa", moments, [one.roughness[:, tail, tail] for one in self.parts]),
        )

    def regions(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        mesh, blocks = self.physics.mesh, np.array_split(points, len(points) // 2000 + 1)
        return np.concatenate([mesh.region[mesh.locate(block, margin=margin)[0]] for block in blocks])

    def samples(self, points: np.ndarray, regions: np.ndarray, axis: int | None = None) -> Samples:
        """The functions at points, or their derivatives along an axis."""
        parts = {}
        for index, rows in grouped(self.partition.locate(points, regions)).items():
            network = self.parts[index].network
            mixing = network.mixing if axis is None else network.slopes[axis]
            parts[index] = rows, network.hidden(points[rows]) @ mixing
        return Samples(parts, len(points))

    def on_grid(
        self, points: np.ndarray, regions: np.ndarray, t: np.ndarray, axis: int | None = None
    ) -> np.ndarray:
        """u, or its derivative along an axis, as [t, point]."""
        samples, modes = self.samples(points, regions, axis), self.history.modes
        if modes is not None and len(t) > len(modes):
            return self.history.reduced(t) @ samples(modes.reshape(len(modes), *self.system.shape))
        blocks = np.array_split(t, len(t) // 256 + 1)
        return np.concatenate([samples(self.history(own).reshape(-1, *self.system.shape)) for own in blocks])


# From a field to its error, and the points at which that is too large; or None for a mean error.
Assess = Callable[[Field], tuple[float, np.ndarray | None]]


class Convergence:
    """Estimates an error from the change between refinements, as the rest of a geometric series."""

    def __init__(self, norm: Callable[..., Any], least: float = 1e-300) -> None:
        self.norm, self.least, self.change = norm, least, 0.0
        self.last: tuple[np.ndarray, np.ndarray] | None = None

    def __call__(self, values: np.ndarray, field: Field, t: np.ndarray) -> float:
        """As a fraction of the values' norm, or of `least`."""
        # An error falls as the tails' norm does, or where a singular corner causes it, as their energy.
        squares, energy, _ = field.tails(t)
        last, self.last = self.last, (values, sizes := np.array([math.sqrt(squares.sum()), energy.sum()]))
        if last is None:
            return math.inf
        before, self.change = self.change, self.norm(values - last[0]) / max(self.norm(values), self.least)
        ratio = np.clip((sizes / last[1].clip(1e-300)).max(), 0.3, 0.8)
        return float(max(max(self.change, before / 10) * ratio / (1 - ratio), sizes[0] / 4))


@dataclass(frozen=True)
class Subnetworks:
    """A PINN for a `HeatEquation` on any shape, which sets up its own subdomains and time windows.

    Each subdomain has one hidden layer of random sines, whose output weights are fitted to the weak form.

    Attributes:
        tolerance: The relative L2 error to reach, as estimated from successive refinements.
        seed: Draws the frequencies.
        degree: A network has as many features as there are polynomials of this degree. By default 8, or in a
            solid 5.
        most_weights: Refinement ends there.
        callbacks: Functions that get a `Progress` after each refinement. Returning `True` ends it.
    """

    tolerance: float = 1e-3
    seed: int = 0
    degree: int | None = None
    most_weights: int = 60_000
    callbacks: Sequence[Callback] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, Real) and 0 < self.tolerance < 1):
            raise InputError(f"tolerance must be a relative error between 0 and 1, not {self.tolerance!r}")
        if self.degree not in (None, *range(3, 11)):
            raise InputError(f"degree must be from 3 to 10, not {self.degree!r}")
        check_counts(most_weights=self.most_weights)
        check_parts(None, None, self.callbacks, ())

    def solve(self, equation: HeatEquation) -> Field:
        """Raises `TrainingError`, whose `run` is the best `Field`, if the tolerance is missed."""
        if not isinstance(equation, HeatEquation):
            raise InputError(f"Subnetworks solves a HeatEquation, not {equation!r:.60}; a Body takes MSPINN")
        with training_scope():
            physics = with_knots(of_equation(equation))
        start, estimate, (points, regions) = None, Convergence(np.linalg.norm), scattered(physics, 8000)
        t = np.unique((np.arange(32) + 0.5) / 32 * (equation.duration or 0))
        if physics.knots is not None:  # the first refinements need only the start of the run
            early = replace(physics, knots=np.unique(physics.knots.clip(max=physics.knots[-1] / 8)))
            with suppress(TrainingError):
                start = replace(self, callbacks=(), most_weights=max(self.most_weights // 8, 1)).train(
                    early,
                    t / 8,
                    lambda one: (math.sqrt(one.tails(t / 8)[0].sum()), None),
                    self.tolerance,
                )

        def assess(networks: Field) -> tuple[float, None]:
            return estimate(networks.on_grid(points, regions, t), networks, t), None

        return self.train(physics, t, assess, self.tolerance, start)

    def train(
        self,
        physics: Physics,
        t: np.ndarray,
        assess: Assess,
        goal: float,
        start: Field | None = None,
        unit: str = "",
    ) -> Field:
        """Refine for the times `t` until `assess` meets the goal. `tolerance` then sets the time windows."""
        began, best, failure = time.perf_counter(), None, f"after {_MOST_ROUNDS} refinements"
        dimensions = physics.mesh.dimensions
        degree = self.degree or (5 if dimensions == 3 else 8)
        features = start.features if start else Features.draw(dimensions, degree, self.seed)
        with training_scope():
            partition, last = start.partition if start else first_partition(physics, degree), start
            for steps in range(1, _MOST_ROUNDS + 1):
                try:
                    last = fit(physics, features, partition, self.tolerance, last)
                except ComputationError as cause:
                    failure = f"and then {cause}"
                    break
                error, places = assess(last)
                last = replace(last, error=error, steps=steps, seconds=time.perf_counter() - began)
                best = last if best is None or not error > best.error else best
                state = Progress(0, 1, steps, last.seconds, error, error, last, {})
                stopped = any([callback(state) is True for callback in self.callbacks])  # noqa: C419
                if error <= goal:
                    return last
                partition = partition.halved(_marked(last, t, places))
                if stopped or len(partition) * features.width > self.most_weights:
                    failure = "when it was stopped" if stopped else f"within {self.most_weights:,} weights"
                    break
        if best is None:
            raise TrainingError(f"the PINN failed: {failure.removeprefix('and then ')}")
        raise TrainingError(
            f"the PINN misses the tolerance of {goal:g}{unit}: its error is {best.error:.2g}{unit} {failure}",
            best,
        )


def fit(
    physics: Physics,
    features: Features,
    partition: Partition,
    tolerance: float,
    last: Field | None,
) -> Field:
    """On given subdomains. Those of the `last` field that have not been cut since are kept."""
    parts, guide = {}, None
    if last is not None and last.physics is physics:
        same = np.ones(count := len(last.parts), bool)
        for _, beyond in partition.cuts[len(last.partition.cuts) :]:
            same &= beyond[:count] == np.arange(count)
        same &= (partition.frames[:count] == last.partition.frames).all((1, 2))
        parts = {index: last.parts[index] for index in np.flatnonzero(same).tolist()}
    ordered = [
        parts.get(index) or subdomain(physics, features, partition, index) for index in range(len(partition))
    ]
    system = assemble(physics, features, partition, ordered)
    scale = 0.0 if last is None else np.linalg.norm(last.history.coefficients[:, 0], axis=1).mean()
    if last is not None and last.physics is physics and physics.knots is not None and not physics.invariant:
        guide = _carried_over(last, partition, ordered)
    start = np.concatenate([one.start for one in ordered])
    history = windows.solve(physics, system, start, tolerance, scale, guide)
    return Field(physics, features, partition, ordered, system, history, tolerance)


def _carried_over(last: Field, partition: Partition, parts: list[Subdomain]) -> windows.Guide:
    """The last field's history, projected onto the subnetworks of a finer partition."""
    blocks, parents = [], []
    for index, part in enumerate(parts):
        points, weights = partition.rule(index, last.features.degree + 2)
        parents.append(last.partition.locate(points[:1], partition.region[[index]])[0])
        new, old = (
            np.sqrt(weights)[:, None] * one.hidden(points) @ one.mixing
            for one in (part.network, last.parts[parents[-1]].network)
        )
        blocks.append(np.linalg.lstsq(new.T @ new, new.T @ old)[0])
    stacked = np.array(blocks)

    def guide(t: np.ndarray) -> np.ndarray:
        old = last.history(t).reshape(len(t), *last.system.shape)[:, parents]
        return (stacked @ old.transpose(1, 2, 0)).reshape(-1, len(t)).T

    return guide


def _marked(field: Field, t: np.ndarray, places: np.ndarray | None) -> np.ndarray:
    """[subdomain, own axis]: where the tails are largest."""
    (squares, energy, along), parts, halves = field.tails(t), field.parts, field.partition.boxes[1]
    if places is None:
        indicators = [squares, energy]
    else:  # an error matters less to a point the smaller its subdomain looks from there
        mean = squares * np.array([one.network.mixing[0, 0] for one in parts]) ** 2
        size = halves.prod(1) ** (1 / halves.shape[1])
        indicators = [mean * (size / (size + field.partition.distances(places))) ** 2, energy]
    chosen = np.any([one >= max(np.quantile(one, 0.6), 3e-3 * one.max()) for one in indicators], axis=0)
    return chosen[:, None] & (along >= 0.4 * along.max(1, keepdims=True))
