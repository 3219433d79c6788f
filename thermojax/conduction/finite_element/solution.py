"""A solved body: temperatures at points and across lines, and the heat through its boundaries."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from scipy.sparse import block_diag
from scipy.spatial import Delaunay

from thermojax.conduction.body import Body
from thermojax.conduction.finite_element.assembly import conducted
from thermojax.conduction.finite_element.discretisation import FEW_OUTPUTS, Resolution
from thermojax.conduction.finite_element.elements import Probes, Space, quadrature
from thermojax.conduction.finite_element.system import dot
from thermojax.conduction.finite_element.time_grid import interpolation
from thermojax.conduction.forcing import start_of
from thermojax.conduction.pytree import Node, Number, enforce, is_traced, namespace, static
from thermojax.conduction.solution import Status, as_axis, summary, within
from thermojax.errors import InputError
from thermojax.quantities import magnitude
from thermojax.report import datasets

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

MOST_POINTS = 1_000_000


def _line_rule() -> tuple[np.ndarray, np.ndarray]:
    """Fractions along a line, closer towards its ends, and their weights in its mean and half difference."""
    ends, (points, weights) = (1 - np.cos(np.linspace(0, np.pi, 25))) / 2, quadrature(1, 3)
    along, weights = (
        (ends[:-1, None] + np.diff(ends)[:, None] * points[:, 1]).ravel(),
        np.outer(np.diff(ends), weights).ravel(),
    )
    return along, np.c_[weights, 6 * weights * (along - 0.5)]


_ALONG, _MOMENTS = _line_rule()


def as_places(values: Any, name: str, *shape: int) -> np.ndarray:
    """Points or lines as an array [place, *shape]."""
    if is_traced(values):
        raise InputError(f"{name} must be plain numbers, and not traced")
    values = magnitude(values, name)
    try:
        array = np.asarray(() if values is None else values, float)
    except (TypeError, ValueError):
        array = np.full(1, np.nan)
    if array.size and (
        array.shape[-len(shape) :] != shape or array.ndim > len(shape) + 1 or not np.isfinite(array).all()
    ):
        each = f"{shape[-1]} coordinates in m"
        raise InputError(
            f"{name} must be a list in which each has {f'two ends of {each}' if shape[1:] else each}"
        )
    if array.size > MOST_POINTS * shape[-1]:
        raise InputError(f"there are more than {MOST_POINTS:,} {name}")
    return array.reshape(-1, *shape)


class Outputs(NamedTuple):
    """Temperatures at `points` [point, axis], and then two for each of `lines` [line, end, axis]."""

    points: np.ndarray
    lines: np.ndarray

    @property
    def places(self) -> np.ndarray:
        """Where each output is."""
        return np.r_[self.points, self.lines.mean(1).repeat(2, axis=0)]

    @property
    def samples(self) -> np.ndarray:
        """The points, and then those of a quadrature rule along each line."""
        along = self.lines[:, :1] + _ALONG[:, None] * np.diff(self.lines, axis=1)
        return np.r_[self.points, along.reshape(-1, along.shape[-1])]

    def reduced(self, values: Number) -> Number:
        """From [time, sample] to [time, output]."""
        on_lines = values[:, len(self.points) :].reshape(len(values), -1, len(_ALONG))
        return namespace(values).hstack(
            [values[:, : len(self.points)], dot(on_lines, _MOMENTS).reshape(len(values), -1)]
        )

    def _located(self, space: Space) -> tuple[np.ndarray, np.ndarray]:
        return space.mesh.locate(self.samples, space.rank)

    def as_built(self, body: Body, space: Space, rises: Number, times: Number) -> Number:
        """The rises [time, output], but NaN before a place's region is placed, and at that second its own."""
        if not np.isfinite(body.placed).any() or not len(self.places):
            return rises
        region, xp = self.regions(space, body.placed), namespace(rises, body)
        fresh = xp.array(
            [0.0 if one.placed is None else one.placing_temperature - body.reference for one in body.regions]
        )
        fresh = xp.where(np.arange(len(region)) < len(self.points), fresh[region], np.nan)
        return xp.where(
            times[:, None] > body.placed[region],
            rises,
            xp.where(times[:, None] == body.placed[region], fresh, np.nan),
        )

    def probes(self, space: Space) -> Probes:
        """At the points, and then along the lines."""
        return space.probes(*self._located(space))

    def regions(self, space: Space, placed: np.ndarray) -> np.ndarray:
        """Of each output: along a line, the last to be `placed`."""
        region = space.mesh.region[self._located(space)[0]]
        along = region[len(self.points) :].reshape(-1, len(_ALONG))
        return np.r_[
            region[: len(self.points)], along[np.arange(len(along)), placed[along].argmax(1)].repeat(2)
        ]

    def loads(self, space: Space) -> np.ndarray:
        """[unknown, output]: each output's weights. None, if they are many."""
        if not 0 < len(self.places) <= FEW_OUTPUTS:
            return np.zeros((space.count, 0))
        moments = block_diag([np.eye(len(self.points)), *[_MOMENTS] * len(self.lines)])
        return (self.probes(space).matrix(space.count).T @ moments).toarray()

    def reader(self, space: Space, modes: Number | None) -> Callable[[Number], Number]:
        """From unknowns [time, unknown] to their rise at the outputs."""
        probes = self.probes(space)

        def read(fields: Number) -> Number:
            return self.reduced(probes(fields))

        if modes is None:
            return read
        if len(self.points) > len(modes):
            return lambda weights: read(dot(weights, modes.T))
        of_modes = read(modes.T)
        return lambda weights: dot(weights, of_modes)


class History(NamedTuple):
    """One run."""

    fields: Number  # [stored time, unknown or mode], K
    outputs: Number  # [time, output], K
    ledger: Number  # [time, value]: the heat flows, their integrals and the heat stored
    modes: Number | None


class Across(NamedTuple):
    """The straight line that fits the temperature along a line best. Both are arrays [t, line]."""

    mean: Number  # °C
    gradient: Number  # from the line's first end to its second, K/m

    @classmethod
    def of(cls, reference: Number, rises: Number, lines: np.ndarray, single: bool) -> "Across":
        """From the two outputs of each line."""
        mean = reference + rises[..., ::2]
        gradient = 2 * rises[..., 1::2] / np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1)
        return cls(mean[..., 0], gradient[..., 0]) if single else cls(mean, gradient)


class BodySolution(Node):
    """A solved body. Where `status` is not OK, its values are NaN.

    Temperatures are checked against the tolerance wherever they are asked for. If they miss it there, or were
    not stored, the body is solved again for them.

    Args:
        body: The problem.
        status: A `Status`, or an array of them under `vmap`.
        statistics: The `error_estimate` in K and that of the whole field, `rms_error_estimate`; the
            `energy_imbalance` as a fraction, and the counts of `cells`,
            `unknowns`, `modes` and `steps`.
        times: Those passed to `solve`, or else all at which it solved, in s.
        resolution: For `FiniteElement(resolution=)`.
    """

    body: Body
    status: Number
    statistics: dict[str, Any]
    times: Number
    runs: tuple[History, ...]
    plan: Any = static(repr=False)  # a `Attempt`
    method: str = static(default="fe")

    @property
    def ok(self) -> Number:
        return self.status == Status.OK

    @property
    def resolution(self) -> Resolution:
        return self.plan.resolution

    def temperature(self, points: Any = None, t: Number | None = None) -> Number:
        """The temperature in °C, as an array [t, point]. One time or one point drops its axis.

        Args:
            points: [point, axis] in m; by default those passed to `solve`.
            t: Times in s; by default `times`.
        """
        given = self.plan.outputs
        asked = given.points if points is None else as_places(points, "points", self.body.dimensions)
        if not len(asked):
            raise InputError("give points, or pass points= to solve")
        values = self.body.reference + self.rises(Outputs(asked, given.lines[:0]), t)
        return values[..., 0] if np.ndim(points) == 1 else values

    def across(self, lines: Any = None, t: Number | None = None) -> Across:
        """The mean and the equivalent linear gradient across the thickness, which load a structure.

        Args:
            lines: [line, end, axis] in m, each within the body; by default those passed to `solve`.
            t: Times in s; by default `times`.
        """
        given = self.plan.outputs
        asked = given.lines if lines is None else as_places(lines, "lines", 2, self.body.dimensions)
        if not len(asked):
            raise InputError("give lines, or pass lines= to solve")
        rises = self.rises(Outputs(given.points[:0], asked), t)
        return Across.of(self.body.reference, rises, asked, np.ndim(lines) == 2)

    def flux(self, points: Any, t: Number | None = None) -> Number:
        """The heat flux -k∇T in W/m², as an array [t, point, axis].

        This is not checked against the tolerance.

        Args:
            points: [point, axis] in m.
            t: Times in s; by default `field_times`.
        """
        space, field = self.resolution.spaces[-1], self.field(t)
        cell, within = space.mesh.locate(as_places(points, "points", self.body.dimensions), space.rank)
        # The complex step gives a polynomial's derivative to rounding.
        slopes = [
            space.probes(cell, within + 1e-30j * along)
            for along in np.moveaxis(space.mesh.gradients[cell], -1, 0)
        ]
        xp, temperature = namespace(field, self.body), space.probes(cell, within)(field)
        gradient = xp.stack([one._replace(weights=1e30 * one.weights.imag)(field) for one in slopes], -1)
        return -sum(
            (space.mesh.region[cell] == index)[:, None] * conducted(region, temperature, gradient)
            for index, region in enumerate(self.body.regions)
        )

    def heat_flow(self, t: Number | None = None) -> dict[str, Number]:
        """Into the body through each of its `names`, and from "sources": in W, or for a plane section W/m.

        Args:
            t: Times in s; by default `times`.
        """
        return dict(zip([*self.body.names, "sources"], self._ledger(t).T, strict=False))

    def heat(self, t: Number | None = None) -> dict[str, Number]:
        """The integrals of `heat_flow`, from before any spin-up, and the heat "stored": in J or J/m.

        Args:
            t: Times in s; by default `times`.
        """
        names = [*self.body.names, "sources", "stored"]
        return dict(zip(names, self._ledger(t).T[-len(names) :], strict=True))

    @property
    def field_times(self) -> Number:
        """Those of `times` at which the whole field is stored: all, unless they would take over 250 MB."""
        return self.plan.times[self.plan.stored]

    def field(self, t: Number | None = None) -> Number:
        """The temperature in °C at all `nodes`, as an array [t, node].

        This is not checked against the tolerance.

        Args:
            t: Times in s; by default `field_times`.
        """
        t = self.field_times if t is None else t
        if (rows := self._at(self.runs[-1].fields, t, self.field_times)) is None:
            return self._again(t).field(t)
        modes = self.runs[-1].modes
        values, space = (
            self.body.reference + (rows if modes is None else dot(rows, modes.T)),
            self.resolution.spaces[-1],
        )
        if np.isfinite(self.body.placed).any():
            placed = np.full(space.count, np.inf)
            np.minimum.at(placed, space.dofs, self.body.placed[space.mesh.region, None])
            values = namespace(values).where(as_axis(t, "t")[:, None] > placed, values, np.nan)
        return self._shaped(values, t)

    @property
    def nodes(self) -> np.ndarray:
        """[node, axis], in m."""
        return self.resolution.spaces[-1].nodes

    @property
    def probes(self) -> Number:
        """The temperature in °C at the points passed to `solve`, at all `times`, checked or not."""
        return self.body.reference + self.runs[-1].outputs[:, : len(self.plan.outputs.points)]

    def to_xarray(
        self, points: Any = None, t: Number | None = None, start: datetime | str | None = None
    ) -> "xr.Dataset":
        """`temperature` by `time` and `point`, with units and the points' `x`, `y` and `z`.

        Args:
            points: [point, axis] in m; by default those passed to `solve`, or else all `nodes`.
            t: Times in s; by default `times`, or for the nodes `field_times`.
            start: The site's clock at t = 0, such as "2023-07-15 07:00". By default, a series' own.
        """
        points = as_places(
            self.plan.outputs.points if points is None else points, "points", self.body.dimensions
        )
        t = (self.times if len(points) else self.field_times) if t is None else as_axis(t, "t")
        dims, axes = datasets.axes_of(t, points if len(points) else self.nodes)
        values = self.temperature(points, t) if len(points) else self.field(t)
        return datasets.dataset(
            {"temperature": (dims, values)}, axes, start or start_of(self.body), method=self.method
        )

    def plot(self, ax: "Axes | None" = None, t: float | None = None, **options: Any) -> "Axes":
        """A section's temperature in colour, or that of a 3-D body's nodes as seen along y.

        Args:
            ax: Where to draw. By default, in a new figure.
            t: The time in s; by default the last of `field_times`.
            **options: For matplotlib's `tripcolor`, or xarray's plot.
        """
        import matplotlib.pyplot as plt
        from matplotlib.tri import Triangulation

        t, mesh = self.field_times[-1] if t is None else t, self.resolution.spaces[-1].mesh
        if self.body.dimensions == 3:
            return datasets.plot(self.to_xarray([], t).temperature, ax, **options)
        ax, space = ax or plt.subplots(layout="constrained")[1], self.resolution.spaces[-1]
        # Each element is cut into small triangles, on which its polynomial is about linear.
        grid = np.array([(i, j, 4 - i - j) for i in range(5) for j in range(5 - i)]) / 4
        cells = np.arange(len(mesh.cells))
        values = space.probes(cells.repeat(len(grid)), np.tile(grid, (len(cells), 1)))(self.field(t))
        triangles = (len(grid) * cells[:, None, None] + Delaunay(grid[:, :2]).simplices).reshape(-1, 3)
        x, y = (grid @ mesh.points[mesh.cells]).reshape(-1, 2).T
        options = {"shading": "gouraud", "cmap": "inferno", **options}
        drawn = ax.tripcolor(Triangulation(x, y, triangles), values, **options)
        plt.colorbar(drawn, ax=ax, label="Temperature [°C]")
        ax.set(
            aspect="equal",
            xlabel="x [m]",
            ylabel="y [m]",
            title="" if self.body.is_steady else f"t = {t:,.6g} s",
        )
        return ax

    def __repr__(self) -> str:
        return summary(
            self, f"{len(self.body.regions)} regions in {self.body.dimensions}-D", self.body.duration
        )

    def _at(self, values: Number, t: Number | None, stored: Number) -> Number | None:
        """Rows of values, which are at the `stored` times, or None if those are not enough."""
        if np.ndim(self.status):
            raise InputError("this solution is a batch: evaluate it inside the vmap")
        whole = len(stored) == len(self.times)
        if t is None or t is self.times:
            return values if whole else None
        times = as_axis(t, "t")
        if self.body.is_steady:
            return values[np.zeros(len(times), int)]
        enforce([rule := within("t", times, self.body.end, "s")])
        if self.plan.dense and whole:
            index, weights = interpolation(self.plan.times, times)
            weights = namespace(weights).where(rule.holds[:, None], weights, np.nan)
            return sum(values[index[:, i]] * weights[:, i, None] for i in range(3))
        if is_traced(times, self.plan.times):
            return None
        stored = self.plan.times if whole else stored
        index = np.argsort(stored)[np.searchsorted(np.sort(stored), times).clip(max=len(stored) - 1)]
        return values[index] if (stored[index] == times).all() else None

    def _again(self, t: Number | None, outputs: Outputs | None = None) -> "BodySolution":
        solver, times = self.plan.solver, self.times if t is None else as_axis(t, "t")
        return solver.solve(self.body, times, *(outputs or self.plan.outputs))

    def _shaped(self, values: Number, t: Number | None) -> Number:
        if is_traced(self.status) or not self.ok:
            values = jnp.where(self.ok, values, jnp.nan)
        return values[0] if t is not None and not np.ndim(t) else values

    def _ledger(self, t: Number | None) -> Number:
        values = self._at(self.runs[-1].ledger, t, self.times)
        return self._again(t)._ledger(t) if values is None else self._shaped(values, t)

    def rises(self, asked: Outputs, t: Number | None) -> Number:
        """[time, output] in K over the body's `reference`, for points or for lines."""
        given, spaces = self.plan.outputs, self.resolution.spaces
        if len(asked.points) and np.array_equal(asked.points, given.points):
            found = [self._at(run.outputs[:, : len(given.points)], t, self.times) for run in self.runs]
        elif len(asked.lines) and np.array_equal(asked.lines, given.lines):
            found = [self._at(run.outputs[:, len(given.points) :], t, self.times) for run in self.runs]
        else:
            found = []
            for run, (index, _) in zip(self.runs, self.plan.settings, strict=True):
                rows = self._at(run.fields, t, self.field_times)
                found.append(None if rows is None else asked.reader(spaces[index], run.modes)(rows))
        if found[-1] is not None:
            found = [
                asked.as_built(self.body, spaces[-1], one, self.times if t is None else as_axis(t, "t"))
                for one in found
            ]
            holds, answer = sum(self.plan.parts(found)) <= self.plan.solver.tolerance, cast(Any, found[-1])
            if is_traced(holds):
                return self._shaped(jnp.where(holds, answer, jnp.nan), t)
            if holds.all() or not self.ok:
                return self._shaped(answer, t)
        again = self._again(t, asked)
        return again._shaped(again.runs[-1].outputs, t)
