"""Quantities that change with time. Wherever one is accepted, so is a plain number."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.piecewise import (
    as_table,
    clipped,
    in_order,
    instants,
    interpolate,
    on_segment,
    rounding_error,
    segment_of,
    widths,
)
from thermojax.conduction.pytree import (
    Node,
    Number,
    ValueRule,
    as_float,
    finite,
    is_traced,
    namespace,
    positive,
    walk,
)
from thermojax.errors import InputError, naming
from thermojax.quantities import magnitude, require_dimension

# Those of pint, to be checked once it is known what a signal forces.
_STATED_UNITS: "WeakKeyDictionary[Signal, list[Any]]" = WeakKeyDictionary()


class Signal(Node):
    """A function of time in seconds. Signals and numbers can be added."""

    def __post_init__(self) -> None:
        given = (vars(self).get(name, 0) for name in ("mean", "amplitude", "values"))
        if units := [one.units for one in given if hasattr(one, "m_as")]:
            _STATED_UNITS[self] = units
        super().__post_init__()

    def __call__(self, t: Number) -> Number:
        raise NotImplementedError

    def bounds(self) -> tuple[Number, Number]:
        """Values that the signal never goes below and above."""
        raise NotImplementedError

    def __add__(self, other: "Forcing") -> "Sum":
        return Sum((self, other))

    __radd__ = __add__


Forcing: TypeAlias = Signal | Number


class Sinusoid(Signal):
    """mean + amplitude sin(2πt/period + phase).

    Args:
        mean: In the unit of the forced quantity, such as °C or W/m².
        amplitude: In the same unit.
        period: In s.
        phase: In radians.
    """

    mean: Number
    amplitude: Number
    period: Number
    phase: Number = 0.0

    def converted(self) -> dict[str, Any]:
        return self.floats("mean", "amplitude", "period", "phase")

    def rules(self) -> Iterable[ValueRule]:
        yield finite("mean", self.mean)
        yield finite("amplitude", self.amplitude)
        yield positive("period", self.period)
        yield finite("phase", self.phase)

    def angle(self, t: Number) -> Number:
        # Whole periods go first: late in a long run, float32 could not hold the angle.
        parts = (t.real, t.imag) if jnp.iscomplexobj(t) else (t,)
        fmod = namespace(t, self.period).fmod
        return 2 * np.pi * sum(fmod(part, self.period) for part in parts) / self.period + self.phase

    def drift(self, t: Number) -> Number:
        """The most radians that rounding the period to float32 can have cost after `t` seconds."""
        lost = abs(rounding_error(self.period))
        if is_traced(self.period):  # whole seconds are taken to be meant
            lost = jnp.where(self.period % 1 == 0, 0, 2**-24 * self.period)
        return 2 * np.pi * t * lost / self.period**2

    def __call__(self, t: Number) -> Number:
        angle = self.angle(t)
        return self.mean + self.amplitude * namespace(angle).sin(angle)

    def bounds(self) -> tuple[Number, Number]:
        return self.mean - abs(self.amplitude), self.mean + abs(self.amplitude)


class Sampled(Signal):
    """A time series, linear between its samples.

    Two samples at one time make a step, and the second holds from that time on.

    Args:
        times: In s, increasing. They must cover the whole run.
        values: In the unit of the forced quantity, such as °C or W/m².
    """

    times: Number
    values: Number
    # A leaf of its own, so that a brief pulse late in a run passes through `jit` in float32.
    lost_times: Number = dataclasses.field(init=False, repr=False)

    def converted(self) -> dict[str, Any]:
        table = as_table(self, "times", "values")
        return table | {"lost_times": rounding_error(table["times"])}

    def rules(self) -> Iterable[ValueRule]:
        knots = self.instants if is_traced(self.times) else self.times
        return *in_order("times", knots), finite("values", self.values)

    @property
    def instants(self) -> Number:
        """`times`, as the instants of `piecewise`."""
        return instants(self.times, self.lost_times)

    def __call__(self, t: Number) -> Number:
        return self._limit(t, "right")

    def before(self, t: Number) -> Number:
        """The limit from earlier times, which differs from the value only at a step."""
        return self._limit(t, "left")

    def across(self, breaks: Number) -> jax.Array:
        """Two rows: the values at the start and at the end of the intervals between some `breaks`.

        The breaks are instants, and include every sample time between the first and the last.
        """
        knots, values = jnp.asarray(self.instants), jnp.asarray(self.values)
        index = segment_of(knots, breaks[:-1], "right")
        return jnp.stack([on_segment(knots, values, index, ends, True) for ends in (breaks[:-1], breaks[1:])])

    def _limit(self, t: Number, side: str) -> Number:
        knots = self.instants if jnp.iscomplexobj(t) else self.times
        return interpolate(knots, self.values, jnp.asarray(t), side)

    def bounds(self) -> tuple[Number, Number]:
        return self.values.min(-1), self.values.max(-1)


class Dated(Sampled):
    """Samples from a pandas series, whose first stamp is t = 0.

    Args:
        times: In s.
        values: In the unit of the forced quantity.
        epoch: That stamp in s from 1970, in UTC if it has a zone.
        utc_offset: Of its clock, in s.
    """

    epoch: Number
    utc_offset: Number


def _from_series(series: Any, name: str) -> Sampled:
    index, values = (
        series.index,
        as_float(magnitude(getattr(series.array, "quantity", series.to_numpy()), name), name),
    )
    if index.dtype.kind not in "mM":
        raise InputError(f"{name} is a series, and needs an index of dates or of time spans; or use Sampled")
    if np.isnan(values).any():
        raise InputError(f"{name} has no value at {index[np.isnan(values)][0]}; drop or fill its gaps")
    with naming(name):
        if index.dtype.kind == "m":
            return Sampled(index.total_seconds().to_numpy(), values)
        offset = index[0].utcoffset() or timedelta()
        return Dated(
            (index - index[0]).total_seconds().to_numpy(),
            values,
            index[0].timestamp(),
            offset.total_seconds(),
        )


def start_of(problem: Node) -> datetime | None:
    """The clock at t = 0, if any of the problem's forcing came with dates."""
    dated = [(prefix[:-1], node) for prefix, node in walk(problem) if isinstance(node, Dated)]
    if not dated or is_traced([node.epoch for _, node in dated]):
        return None
    starts = [
        datetime(1970, 1, 1) + timedelta(seconds=float(one.epoch) + float(one.utc_offset)) for _, one in dated
    ]
    for (name, node), start in zip(dated, starts, strict=True):
        if node.epoch != dated[0][1].epoch:
            raise InputError(
                f"{name} starts at {start}, and {dated[0][0]} at {starts[0]}. A series' first stamp is "
                "t = 0: cut them to the same start"
            )
    return starts[0]


class Decay(Signal):
    """amplitude exp(-t/time_constant), the usual model of the heat of hydration.

    Args:
        amplitude: At t = 0, in the unit of the forced quantity, such as W/m³.
        time_constant: In s.
    """

    amplitude: Number
    time_constant: Number

    def converted(self) -> dict[str, Any]:
        return self.floats("amplitude", "time_constant")

    def rules(self) -> Iterable[ValueRule]:
        return finite("amplitude", self.amplitude), positive("time_constant", self.time_constant)

    def __call__(self, t: Number) -> Number:
        return self.amplitude * jnp.exp(-t / self.time_constant)

    def bounds(self) -> tuple[Number, Number]:
        return self.amplitude * (self.amplitude < 0), self.amplitude * (self.amplitude > 0)


class Sum(Signal):
    """Several forcings added, such as an annual and a daily sinusoid."""

    terms: tuple[Forcing, ...]

    def converted(self) -> dict[str, Any]:
        if not self.terms:
            raise InputError("a sum of forcings needs at least one term")
        return {"terms": tuple(part for term in self.terms for part in terms(as_forcing(term, "terms")))}

    def __call__(self, t: Number) -> Number:
        return sum(evaluate(term, t) for term in self.terms)

    def bounds(self) -> tuple[Number, Number]:
        lows, highs = zip(*map(bounds, self.terms), strict=True)
        return sum(lows), sum(highs)


def as_forcing(value: Any, name: str) -> Forcing:
    """A signal as it is, a list as the sum of its items, a pandas series as samples, and else a float."""
    if isinstance(value, Signal):
        for signal in (term for term in terms(value) if isinstance(term, Signal)):
            for unit in _STATED_UNITS.get(signal, ()):
                require_dimension(unit, name)
        return value
    if hasattr(value, "dropna") and value.ndim == 1:
        return _from_series(value.to_series() if hasattr(value, "to_series") else value, name)
    value = magnitude(value, name)
    if callable(value):
        raise InputError(
            f"{name} must be a number, Sinusoid, Sampled, Decay or a Signal subclass, not a function"
        )
    return as_forcing(Sum(tuple(value)), name) if isinstance(value, list | tuple) else as_float(value, name)


def terms(forcing: Forcing) -> tuple[Forcing, ...]:
    """The parts whose sum is the forcing."""
    return forcing.terms if isinstance(forcing, Sum) else (forcing,)


def evaluate(forcing: Forcing, t: Number) -> Number:
    """The forcing's values, in the shape of `t`."""
    return forcing(t) if isinstance(forcing, Signal) else forcing + jnp.zeros(jnp.shape(t))


def bounds(forcing: Forcing) -> tuple[Number, Number]:
    return forcing.bounds() if isinstance(forcing, Signal) else (forcing, forcing)


def always(rule: Callable[[str, Number], ValueRule], name: str, forcing: Forcing) -> Iterator[ValueRule]:
    """A rule on a number, applied to a forcing at every time."""
    return (rule(name, bound) for bound in bounds(forcing))


def average(forcing: Forcing, begin: Number, end: Number) -> Number:
    """The mean of a forcing between two times. A sinusoid counts as its `mean`."""
    total = 0.0
    for term in terms(forcing):
        if isinstance(term, Sinusoid):
            total += term.mean
        elif isinstance(term, Sampled):
            ends, first, last = clipped(term.instants, term.values, begin, end)
            total += (widths(ends) * (first + last)).sum() / (2 * (end - begin))
        elif isinstance(term, Decay):
            total += (term(begin) - term(end)) * term.time_constant / (end - begin)
        elif isinstance(term, Signal):
            total += evaluate(term, begin + (end - begin) * (jnp.arange(1024) + 0.5) / 1024).mean()
        else:
            total += term
    return total


class Known(Signal):
    """A signal whose value at one time was looked up beforehand, outside the loop over steps."""

    signal: Signal
    time: Number
    value: Number

    def __call__(self, t: Number) -> Number:
        return self.value if t is self.time else self.signal(t)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("signal"), name)


def _is_signal(node: Any) -> bool:
    return isinstance(node, Signal)


def signals_in(tree: Any) -> list[Signal]:
    """The outermost signals of a pytree."""
    return [leaf for leaf in jax.tree.leaves(tree, _is_signal) if _is_signal(leaf)]


def knowing(tree: Any, t: Number, values: Number) -> Any:
    """The pytree with `values` standing for those of its `signals_in` at time `t`."""
    supply = iter(values)
    return jax.tree.map(
        lambda leaf: Known(leaf, t, next(supply)) if _is_signal(leaf) else leaf, tree, is_leaf=_is_signal
    )
