"""Quantities that change with time. Wherever one is accepted, so is a plain number."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.pytree import Node, Number, Rule, as_float, finite, increasing, positive
from thermojax.errors import InputError


class Signal(Node):
    """A function of time in seconds. Signals and numbers can be added."""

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
    """mean + amplitude sin(2πt/period + phase), with the period in s and the phase in radians."""

    mean: Number
    amplitude: Number
    period: Number
    phase: Number = 0.0

    def converted(self) -> dict[str, Any]:
        return self.floats("mean", "amplitude", "period", "phase")

    def rules(self) -> Iterable[Rule]:
        yield finite("mean", self.mean)
        yield finite("amplitude", self.amplitude)
        yield positive("period", self.period)
        yield finite("phase", self.phase)

    def angle(self, t: Number) -> Number:
        # Whole periods go first: late in a long run, float32 could not hold the angle.
        return 2 * jnp.pi * jnp.fmod(t, self.period) / self.period + self.phase

    def __call__(self, t: Number) -> Number:
        return self.mean + self.amplitude * jnp.sin(self.angle(t))

    def bounds(self) -> tuple[Number, Number]:
        return self.mean - abs(self.amplitude), self.mean + abs(self.amplitude)


class Sampled(Signal):
    """Values at increasing times in s, linear in between. They must cover the whole run."""

    times: Number
    values: Number

    def converted(self) -> dict[str, Any]:
        return as_table(self, "times", "values")

    def rules(self) -> Iterable[Rule]:
        return finite("times", self.times), increasing("times", self.times), finite("values", self.values)

    def __call__(self, t: Number) -> Number:
        return jnp.interp(t, self.times, self.values)

    def bounds(self) -> tuple[Number, Number]:
        return self.values.min(-1), self.values.max(-1)


class Decay(Signal):
    """amplitude exp(-t/time_constant), the usual model of the heat of hydration."""

    amplitude: Number
    time_constant: Number

    def converted(self) -> dict[str, Any]:
        return self.floats("amplitude", "time_constant")

    def rules(self) -> Iterable[Rule]:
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


def as_table(node: Node, knots: str, values: str) -> dict[str, Any]:
    """Two fields of a node as float arrays of one length."""
    columns = node.floats(knots, values)
    first, second = (np.shape(column)[-1:] for column in columns.values())
    if first != second or first < (2,):
        raise InputError(f"{knots} and {values} must be lists of the same length, at least 2")
    return columns


def as_forcing(value: Any, name: str) -> Forcing:
    """A signal as it is, a list as the sum of its items, and anything else as a float."""
    if isinstance(value, Signal):
        return value
    if callable(value):
        raise InputError(
            f"{name} must be a number, Sinusoid, Sampled, Decay or a Signal subclass, not a function"
        )
    return Sum(tuple(value)) if isinstance(value, list | tuple) else as_float(value, name)


def terms(forcing: Forcing) -> tuple[Forcing, ...]:
    """The parts whose sum is the forcing."""
    return forcing.terms if isinstance(forcing, Sum) else (forcing,)


def evaluate(forcing: Forcing, t: Number) -> Number:
    """The forcing's values, in the shape of `t`."""
    return forcing(t) if isinstance(forcing, Signal) else forcing + jnp.zeros(jnp.shape(t))


def bounds(forcing: Forcing) -> tuple[Number, Number]:
    return forcing.bounds() if isinstance(forcing, Signal) else (forcing, forcing)


def always(rule: Callable[[str, Number], Rule], name: str, forcing: Forcing) -> Iterator[Rule]:
    """A rule on a number, applied to a forcing at every time."""
    return (rule(name, bound) for bound in bounds(forcing))


def average(forcing: Forcing, begin: Number, end: Number) -> Number:
    """The mean of a forcing between two times. A sinusoid counts as its `mean`."""
    total = 0.0
    for term in terms(forcing):
        if isinstance(term, Sinusoid):
            total += term.mean
        elif isinstance(term, Sampled):
            times = jnp.clip(term.times, begin, end)
            total += jnp.trapezoid(term(times), times) / (end - begin)
        elif isinstance(term, Decay):
            total += (term(begin) - term(end)) * term.time_constant / (end - begin)
        else:
            total += evaluate(term, begin + (end - begin) * (jnp.arange(1024) + 0.5) / 1024).mean()
    return total
