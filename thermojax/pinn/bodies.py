"""The multi-subnet PINN on a `Body`. Finite elements only say when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thermojax.conduction.body import Body
from thermojax.conduction.finite_element import BodySolution, FiniteElement
from thermojax.conduction.finite_element.discretisation import Resolution
from thermojax.conduction.finite_element.solution import Across, Outputs, as_places
from thermojax.conduction.pytree import Number, enforce, is_traced
from thermojax.conduction.solution import Status, as_axis, within
from thermojax.errors import InputError
from thermojax.pinn.training import TrainingError, training_scope
from thermojax.pinn.weak.physics import of_body, refuse_laws
from thermojax.pinn.weak.solver import Field, Subnetworks, fit
from thermojax.pinn.weak.survey import scattered
from thermojax.pinn.weak.windows import STAGES, in_stages

_REFERENCE = 0.25  # of the tolerance, for the finite elements
_TIMES, _POINTS = 48, 300  # at which the error is checked, if none are asked for


@dataclass(frozen=True, eq=False)
class BodyField:
    """A body solved by subnetworks, with the methods of a `BodySolution`. It cannot be traced.

    Temperatures are checked wherever they are asked for, and the subdomains are cut further if they miss.

    Attributes:
        body: The problem.
        times: Those passed to `solve`, or else 49 even ones, in s.
        statistics: The `error_estimate` in K, and the counts of `subdomains`, `unknowns`, `windows` and
            `refinements`.
        networks: The subnetworks.
        reference: The solution by finite elements that they were held against.
    """

    body: Body
    times: np.ndarray
    statistics: dict[str, Any]
    networks: Field
    reference: BodySolution = field(repr=False)
    outputs: Outputs = field(repr=False)
    solver: "BodySolver" = field(repr=False)
    status: int = int(Status.OK)
    method: str = "pinn"

    @property
    def ok(self) -> bool:
        return self.status == Status.OK

    def temperature(self, points: Any = None, t: Number | None = None) -> np.ndarray:
        """The temperature in °C at points [point, axis] in m and times in s, as an array [t, point]."""
        asked = self.outputs.points if points is None else as_places(points, "points", self.body.dimensions)
        if not len(asked):
            raise InputError("give points, or pass points= to solve")
        values = self.body.reference + self._checked(Outputs(asked, self.outputs.lines[:0]), t)
        return values[..., 0] if np.ndim(points) == 1 else values

    def across(self, lines: Any = None, t: Number | None = None) -> Across:
        """The mean and the equivalent linear gradient along lines [line, end, axis] in m, at times in s."""
        asked = self.outputs.lines if lines is None else as_places(lines, "lines", 2, self.body.dimensions)
        if not len(asked):
            raise InputError("give lines, or pass lines= to solve")
        values = self._checked(Outputs(self.outputs.points[:0], asked), t)
        return Across.of(self.body.reference, values, asked, np.ndim(lines) == 2)

    def flux(self, points: Any, t: Number | None = None) -> np.ndarray:
        """The heat flux -k∇T in W/m² as an array [t, point, axis]. It is not checked."""
        asked, networks = as_places(points, "points", self.body.dimensions), self.networks
        regions, axes = networks.regions(asked), range(self.body.dimensions)
        tensors = np.concatenate(
            [networks.physics.conductivity(asked[:1], one) for one in range(regions.max() + 1)]
        )
        return self._at(
            t,
            lambda t: (
                -np.einsum(
                    "pab,btp->tpa", tensors[regions], [networks.on_grid(asked, regions, t, i) for i in axes]
                )
            ),
        )

    def heat_flow(self, t: Number | None = None) -> dict[str, np.ndarray]:
        """Into the body through each of its `names`, and from "sources": in W, or for a plane section W/m."""
        return dict(zip([*self.body.names, "sources"], self._at(t, self._flows).T, strict=True))

    def heat(self, t: Number | None = None) -> dict[str, np.ndarray]:
        """The integrals of `heat_flow`, from before any spin-up, and the heat "stored": in J or J/m."""

        def ledger(t: np.ndarray) -> np.ndarray:
            history, (nodes, weights) = self.networks.history, np.polynomial.legendre.leggauss(STAGES)
            edges = np.union1d(history.edges[history.edges < t.max()], t)
            halves = np.diff(edges)[:, None] / 2
            flows = self._flows(np.r_[(edges[:-1, None] + halves * (nodes + 1)).ravel(), t[0]])
            steps = halves * (weights @ flows[:-1].reshape(-1, STAGES, flows.shape[1]))
            stored = (history(t) - history(history.edges[:1])) @ self.networks.system.constant
            return np.c_[np.cumsum(np.r_[0 * flows[:1], steps], 0)[np.searchsorted(edges, t)], stored]

        return dict(zip([*self.body.names, "sources", "stored"], self._at(t, ledger).T, strict=True))

    def field(self, t: Number | None = None) -> np.ndarray:
        """The temperature in °C at all `nodes` as an array [t, node]. It is not checked."""
        space, regions = self.resolution.spaces[-1], np.zeros(len(self.nodes), int)
        regions[space.dofs] = space.mesh.region[:, None]
        t = self.field_times if t is None else t
        return self.body.reference + self._at(t, lambda t: self.networks.on_grid(self.nodes, regions, t))

    @property
    def resolution(self) -> Resolution:
        """The finite elements', on which the field is drawn."""
        return self.reference.resolution

    @property
    def nodes(self) -> np.ndarray:
        """[node, axis], in m."""
        return self.reference.nodes

    @property
    def field_times(self) -> np.ndarray:
        return self.times[:: len(self.times) * len(self.nodes) // 30_000_000 + 1]

    @property
    def probes(self) -> np.ndarray:
        """The temperature in °C at the points passed to `solve`, at all `times`, checked or not."""
        points = self.outputs.points
        return self.body.reference + self.networks.on_grid(points, self.networks.regions(points), self.times)

    def refitted(self, body: Body) -> "BodyField":
        """A body of the same shape on these subdomains, with no check."""
        old = self.networks
        with training_scope():
            physics = replace(of_body(body, old.physics.onset + body.begin), mesh=old.physics.mesh)
            networks = fit(physics, old.features, old.partition, old.tolerance, old)
        return replace(self, body=body, networks=networks)

    def _at(self, t: Number | None, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if is_traced(t):
            raise InputError("a body's PINN is evaluated on the host, and cannot be traced")
        times = self.times if t is None else np.asarray(as_axis(t, "t"), float) * (not self.body.is_steady)
        enforce([within("t", times, self.body.end, "s")])
        with training_scope():
            return function(times)[0 if t is not None and not np.ndim(t) else slice(None)]

    def _checked(self, asked: Outputs, t: Number | None) -> np.ndarray:
        def values(t: np.ndarray) -> np.ndarray:
            found = _read(self.networks, asked, t)
            if not self.ok or abs(found - _truth(self.reference, asked, t)).max() <= self.solver.allowed:
                return found
            return _read(self.solver.solve(self.body, t, *asked, start=self.networks).networks, asked, t)

        return self._at(t, values)

    def _flows(self, t: np.ndarray) -> np.ndarray:
        system = self.networks.system
        (boundary, inside), each = system.loads, system.labels[:, None] == np.arange(len(self.body.names))

        def flows(t: np.ndarray) -> np.ndarray:
            weights = self.networks.history(t)
            (given, _), (heating, _) = system.inputs(weights, t)
            conducted = system.penalty * given - boundary.test(weights.reshape(-1, *system.shape))
            inflow = np.where(system.penalty > 0, conducted, given) * boundary.weights
            return np.c_[inflow @ each, heating @ inside.weights]

        return in_stages(flows, t)


def _read(networks: Field, outputs: Outputs, t: np.ndarray) -> np.ndarray:
    """The rise [time, output]."""
    return outputs.reduced(networks.on_grid(outputs.samples, networks.regions(outputs.samples), t))


def _truth(reference: BodySolution, outputs: Outputs, t: np.ndarray) -> np.ndarray:
    return np.hstack(
        [
            reference.rises(part, t)
            for part in (
                outputs._replace(lines=outputs.lines[:0]),
                outputs._replace(points=outputs.points[:0]),
            )
            if len(part.places)
        ]
    )


@dataclass(frozen=True)
class BodySolver:
    """`MSPINN`'s settings that apply to a body. Its tolerance is in K."""

    tolerance: float
    networks: Subnetworks

    @property
    def allowed(self) -> float:
        return (1 - _REFERENCE) * self.tolerance

    def solve(
        self,
        body: Body,
        times: Number | None = None,
        points: Any = None,
        lines: Any = None,
        unchecked: Any = (),
        start: Field | None = None,
    ) -> BodyField:
        """As `FiniteElement.solve`. With no points or lines, the tolerance holds for the RMS error."""
        refuse_laws(body)
        t = (
            np.linspace(0, body.end, 1 if body.is_steady else _TIMES + 1)
            if times is None
            else np.asarray(times)
        )
        with training_scope():
            reference = FiniteElement(_REFERENCE * self.tolerance).solve(body, t, points, lines)
            outputs, physics = reference.plan.outputs, of_body(body, t[t > body.begin].min(initial=body.end))
            everywhere = not len(outputs.places)
            checked = outputs._replace(points=scattered(physics, _POINTS)[0]) if everywhere else outputs
            if everywhere:
                when, read = reference.field_times, checked.reader(reference.resolution.spaces[-1], None)
                truth = read(reference.field()) - body.reference
            else:
                when, truth = t, _truth(reference, outputs, t)
            swing = max(float(abs(reference.field() - body.reference).max()), self.tolerance)

        def assess(networks: Field) -> tuple[float, np.ndarray | None]:
            errors = abs(_read(networks, checked, when) - truth)
            if everywhere:
                return np.sqrt(np.mean(errors**2, 1)).max() + self.tolerance - self.allowed, None
            worst = errors.max(0)
            failing = checked.places[np.argsort(-worst)[: min((worst > self.allowed).sum(), 200)]]
            return errors.max() + self.tolerance - self.allowed, failing

        def solution(networks: Field, status: Status) -> BodyField:
            statistics = {
                "error_estimate": float(networks.error),
                "subdomains": len(networks.parts),
                "unknowns": networks.parameters,
                "windows": len(networks.history.coefficients),
                "refinements": networks.steps,
            }
            everything = t if body.is_steady else np.r_[t, np.setdiff1d(unchecked, t)]
            return BodyField(body, everything, statistics, networks, reference, outputs, self, int(status))

        solver = replace(
            self.networks, tolerance=self.tolerance / swing / 10, degree=5 if body.dimensions == 3 else 6
        )
        try:
            some = t[:: len(t) // 64 + 1]
            return solution(solver.train(physics, some, assess, self.tolerance, start, " K"), Status.OK)
        except TrainingError as error:
            raise TrainingError(str(error), error.run and solution(error.run, Status.INACCURATE)) from None
