"""What every solver takes and returns."""

import enum
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.forcing import start_of
from thermojax.conduction.pytree import Node, Number, ValueRule, as_float, enforce, is_traced, static
from thermojax.conduction.slab import SLACK, Slab
from thermojax.constants import HOUR
from thermojax.devices import on_capable_device
from thermojax.errors import InputError
from thermojax.report import datasets

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes


class Status(enum.IntEnum):
    """How a solve ended. Outside `jit` and `vmap`, anything but OK is raised instead."""

    OK = 0
    INVALID_INPUT = 1
    NOT_CONVERGED = 2
    INACCURATE = 3


class SolutionField(Protocol):
    """A solver's own form of the answer: a pytree that maps 1-D `x` and `t` to an array [t, x]."""

    def temperature(self, x: Number, t: Number) -> Number: ...

    def flux(self, x: Number, t: Number) -> Number: ...


class Solution(Node):
    """A solved slab. Where `status` is not OK, its temperatures and fluxes are NaN.

    Args:
        slab: The problem.
        field: The solver's own form of the answer.
        method: The solver's name, such as "exact" or "fv".
        status: A `Status`, or an array of them under `vmap`.
        statistics: What the solver reports, such as its `error_estimate` in K.
        times: Those passed to `solve`, in s.
        depths: Those passed to `solve`, in m.
    """

    slab: Slab
    field: SolutionField
    method: str = static()
    status: Number
    statistics: dict[str, Any]
    times: Number | None = None
    depths: Number | None = None

    @property
    def ok(self) -> Number:
        return self.status == Status.OK

    def temperature(self, x: Number | None = None, t: Number | None = None) -> Number:
        """The temperature in °C, as an array [t, x]. A scalar drops its axis.

        Args:
            x: Depths in m; by default the `depths` passed to `solve`.
            t: Times in s; by default the `times` passed to `solve`.
        """
        return self._evaluate(self.field.temperature, x, t)

    def flux(self, x: Number | None = None, t: Number | None = None) -> Number:
        """The heat flux -k dT/dx in W/m², positive from front to back, in the shape of `temperature`.

        Args:
            x: Depths in m; by default the `depths` passed to `solve`.
            t: Times in s; by default the `times` passed to `solve`.
        """
        return self._evaluate(self.field.flux, x, t)

    def to_xarray(
        self, x: Number | None = None, t: Number | None = None, start: datetime | str | None = None
    ) -> "xr.Dataset":
        """`temperature` and `flux` by `time` and `depth`, with their units.

        Args:
            x: Depths in m; by default the `depths` passed to `solve`, or else some in each layer.
            t: Times in s; by default the `times` passed to `solve`, or else even steps of at most an hour.
            start: The site's clock at t = 0, such as "2023-07-15 07:00". By default, a series' own.
        """
        edges, end = np.asarray(self.slab.edges), float(self.slab.duration)
        everywhere = np.unique(np.linspace(edges[:-1], edges[1:], max(120 // len(edges), 3)))
        always = np.linspace(0, end, int(np.clip(np.ceil(end / HOUR), 240, 100_000)) + 1)
        x = as_axis(next(one for one in (x, self.depths, everywhere) if one is not None), "x")
        t = as_axis(next(one for one in (t, self.times, always) if one is not None), "t")
        dims, axes = datasets.axes_of(t, x)
        variables = {"temperature": (dims, self.temperature(x, t)), "flux": (dims, self.flux(x, t))}
        return datasets.dataset(variables, axes, start or start_of(self.slab), method=self.method)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The temperature by time and depth: curves at a few `depths`, or else a map.

        Args:
            ax: Where to draw. By default, in a new figure.
            **options: For xarray's plot.
        """
        return datasets.plot(self.to_xarray().temperature, ax, **options)

    def __repr__(self) -> str:
        return summary(
            self, f"{len(self.slab.solids)} layer" + "s" * (len(self.slab.solids) > 1), self.slab.duration
        )

    def _evaluate(self, quantity: Callable[[Number, Number], Number], x: Any, t: Any) -> Number:
        if (x is None and self.depths is None) or (t is None and self.times is None):
            raise InputError("give x and t, or pass depths= and times= to solve")
        if np.ndim(self.status):
            raise InputError("this solution is a batch: evaluate it inside the vmap")
        x, depths = _asked(x, self.depths, "x")
        t, times = _asked(t, self.times, "t")
        in_slab, in_run = (
            within("x", depths, self.slab.thickness, "m"),
            within("t", times, self.slab.duration, "s"),
        )
        enforce([in_slab, in_run])
        with on_capable_device():
            values = quantity(depths, times)
        if is_traced(self.status, in_slab.holds, in_run.holds) or int(self.status) != Status.OK:
            values = jnp.where(self.ok & in_slab.holds & in_run.holds[:, None], values, jnp.nan)
        return values if np.ndim(x) and np.ndim(t) else values.reshape(np.shape(t) + np.shape(x))


def summary(solution: Any, what: str, duration: Number) -> str:
    """A solution's `repr`."""
    name = f"{type(solution).__name__} by {solution.method}: {what}"
    if is_traced(solution.status, duration) or np.ndim(solution.status) or np.ndim(duration):
        return f"<{name}, a batch or traced>"
    error = solution.statistics.get("error_estimate")
    facts = [f"{float(duration):,.6g} s" if duration else "steady", Status(int(solution.status)).name]
    return (
        f"<{name}, {', '.join(facts)}"
        + ("" if error is None or is_traced(error) else f", error about {float(np.max(error)):.1g} K")
        + ">"
    )


def _asked(values: Any, stored: Number, name: str) -> tuple[Number, Number]:
    """The values and their axis. A stored axis is passed on itself, so that a field can recognise it."""
    if values is None and np.ndim(stored) == 1 and not isinstance(stored, list | tuple):
        return stored, stored
    values = as_float(stored if values is None else values, name)
    return values, as_axis(values, name)


class Solver(Protocol):
    """Anything that `solve` can be given. It receives a checked slab, and 1-D axes or None."""

    def solve(self, slab: Slab, times: Number | None, depths: Number | None) -> Solution: ...


def as_axis(values: Any, name: str) -> Number:
    """Depths or times as a 1-D float array, left on the host unless traced."""
    axis = as_float(values, name)
    if np.ndim(axis) > 1 or np.size(axis) == 0:
        raise InputError(f"{name} must be a number or a flat list of numbers, not of shape {np.shape(axis)}")
    return jnp.atleast_1d(axis) if isinstance(axis, jax.core.Tracer) else np.atleast_1d(axis)


def within(name: str, axis: Number, end: Number, unit: str) -> ValueRule:
    """The rule that an axis lies between 0 and the slab's thickness or duration."""
    limit = "the end" if is_traced(end) else f"{float(end):.10g} {unit}"
    return ValueRule(name, axis, (axis >= 0) & (axis <= end * (1 + SLACK)), f"between 0 and {limit}")
