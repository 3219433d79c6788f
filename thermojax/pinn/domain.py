"""Subdomains: boxes whose coordinates are stretched before a network sees them, and patches within them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.pytree import Node, Number, namespace, static
from thermojax.errors import InputError
from thermojax.pinn.checks import check_counts

# Fractions of an axis, dense at both ends, on which its warp is tabulated for inverting.
_TABLE = np.r_[0, 1 / (1 + np.exp(-np.linspace(-18, 18, 361))), 1]


class Axis(Node):
    """A coordinate from `low` to `high`, scaled linearly to [-1, 1] for the network.

    Subclasses override `warp`. A `position` along an axis runs linearly from 0 at `low` to 1 at `high`.

    Attributes:
        low: The lower end, in the coordinate's own unit, such as m or s.
        high: The upper end, in the same unit.
    """

    low: Number
    high: Number

    def warp(self, x: Number) -> Number:
        """Any increasing function. Where it is steep, the network resolves finer detail."""
        return x

    def fraction(self, x: Number) -> Number:
        """The warp, normalised to run from 0 to 1."""
        first = self.warp(self.low)
        return (self.warp(x) - first) / (self.warp(self.high) - first)

    def scale(self, x: Number) -> Number:
        return 2 * self.fraction(x) - 1

    def at(self, position: Number) -> Number:
        """The coordinate at a position between 0 and 1."""
        return self.low + position * (self.high - self.low)

    def spread(self, position: Number) -> Number:
        """The fraction of collocation points that lie below a position."""
        return self.fraction(self.at(position))

    def place(self, unit: np.ndarray) -> np.ndarray:
        """The inverse of `spread`, on the host."""
        return np.interp(unit, self.spread(_TABLE), _TABLE)


class SquareRoot(Axis):
    """A time axis that is linear in √(t - origin), as the response to a sudden change is a series in √t.

    Attributes:
        low: The first time, in s.
        high: The last time, in s.
        origin: The time of the sudden change, in s, at or before `low`.
    """

    origin: Number

    def warp(self, x: Number) -> Number:
        return namespace(self, x).sqrt(abs(x - self.origin))

    def at(self, position: Number) -> Number:
        # Late in a run, rounding would put points on the ends: the root has no slope, or the forcing jumps.
        xp = namespace(self, position)
        rounding = 3e-16 * xp.maximum(abs(self.low), abs(self.origin))
        return xp.clip(
            super().at(position), xp.maximum(self.low, self.origin + rounding), self.high - rounding
        )


class Graded(Axis):
    """A depth axis that is refined towards both ends: evenly within `fine`, logarithmically out to `reach`.

    Attributes:
        low: The first depth, in m.
        high: The last depth, in m.
        fine: The smallest length to resolve, in m.
        reach: The distance from an end beyond which little is resolved, in m.
        at_low: The relative weight of the refinement at `low`.
        at_high: The relative weight of the refinement at `high`.
        span: The network's input runs over [-span, span]. Below 1, it suits a nearly isothermal layer.
    """

    fine: Number
    reach: Number
    at_low: Number = 1.0
    at_high: Number = 1.0
    span: Number = 1.0

    def distances(self, x: Number) -> tuple[Number, Number]:
        """The distances to the two points that the axis is refined towards."""
        return x - self.low, self.high - x

    def warp(self, x: Number) -> Number:
        log1p = namespace(self, x).log1p

        def from_end(distance: Number) -> Number:
            return log1p(distance / self.fine) - log1p(distance / self.reach)

        from_low, from_high = self.distances(x)
        return self.at_low * from_end(from_low) - self.at_high * from_end(from_high)

    def scale(self, x: Number) -> Number:
        return self.span * super().scale(x)

    def spread(self, position: Number) -> Number:
        # What lies beyond `reach` shrinks to almost nothing, but still needs some points.
        return 0.8 * super().spread(position) + 0.2 * position


class Box(Node):
    """A subdomain, whose field is offset + gain × network(scaled point).

    Attributes:
        axes: One `Axis` for each coordinate. Time, if there is one, comes last.
        offset: Added to the network's output, in the field's unit, such as °C.
        gain: Multiplies the network's output, in the field's unit, such as K.
        pinned: 1 also multiplies the output by the elapsed fraction of the last axis, so that the field
            starts at `offset` exactly: a hard initial condition. 0 does not.
    """

    axes: tuple[Axis, ...]
    offset: Number = 0.0
    gain: Number = 1.0
    pinned: Number = 0.0

    def excess(self, points: np.ndarray) -> np.ndarray:
        """How far outside each point [point, axis] lies, as a fraction of the box's side."""
        low, high = np.transpose([(axis.low, axis.high) for axis in self.axes])
        return (abs(points - points.clip(low, high)) / (high - low)).max(1)

    def base(self, *point: Number) -> Number:
        """What the network is added to. A subclass can put a known part of the field here."""
        return self.offset

    def field(self, network: Callable[[jax.Array], jax.Array]) -> Callable[..., jax.Array]:
        """The field as a function of physical coordinates, one argument each."""

        def field(*point: Number) -> jax.Array:
            scaled = jnp.stack([axis.scale(x) for axis, x in zip(self.axes, point, strict=True)])
            return self.lift(network(scaled), *point)

        return field

    def lift(self, output: Number, *point: Number) -> Number:
        """The field at a point, from the network's output there."""
        time = self.axes[-1]
        gate = 1 + self.pinned * (point[-1] - time.high) / (time.high - time.low)
        return self.base(*point) + self.gain * gate * output


class Constrained(Box):
    """A box whose field meets some conditions whatever the weights are: a hard constraint.

    Attributes:
        constraint: `constraint(u, *point)` is the field, from what a plain `Box` would give at the point.
            All boxes of a problem share one function.
    """

    constraint: Callable[..., Number] = static(kw_only=True)

    def lift(self, output: Number, *point: Number) -> Number:
        return self.constraint(super().lift(output, *point), *point)


@dataclass(frozen=True, eq=False)
class Patch:
    """A part of a shape in which to draw `count` collocation points, as `Shape.inside` and others give."""

    simplices: np.ndarray  # [simplex, vertex, axis]
    normals: np.ndarray  # [simplex, axis], zero inside
    count: int
    time: str | None
    rounded: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None

    def __post_init__(self) -> None:
        check_counts(count=self.count)
        if self.time not in (None, "low", "high"):
            raise InputError(f'time must be "low", "high" or None for all times, not {self.time!r}')

    @property
    def sizes(self) -> np.ndarray:
        """Each simplex's length, area or volume."""
        spans = self.simplices[:, 1:] - self.simplices[:, :1]
        return np.sqrt(abs(np.linalg.det(spans @ spans.swapaxes(1, 2)))) / math.factorial(spans.shape[1])

    @property
    def freedom(self) -> int:
        """The number of unit coordinates that `place` takes."""
        return max(self.simplices.shape[1] - 1, 1)

    def place(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points and their normals, evenly spread if the points `unit` are so in the unit cube."""
        sizes, order = self.sizes, self.simplices.shape[1] - 1
        # The first coordinate picks the simplex, and what is left of it serves within that.
        along = np.interp(unit[:, 0], np.r_[0, sizes.cumsum()] / sizes.sum(), np.arange(len(sizes) + 1))
        index = np.minimum(along.astype(int), len(sizes) - 1)
        unit, points = np.c_[along - index, unit[:, 1:]], self.simplices[index, -1]
        for axis in reversed(range(order)):
            apex = self.simplices[index, axis]
            points = apex + unit[:, [axis]] ** (1 / (order - axis)) * (points - apex)
        return self.rounded(points, self.normals[index]) if self.rounded else (points, self.normals[index])


def derivative(field: Callable[..., Number], axis: int) -> Callable[..., Number]:
    """The partial derivative of a function in one of its arguments, by forward-mode differentiation.

    Args:
        field: A JAX function of scalar coordinates, one argument each.
        axis: The index of the argument to differentiate in.

    Returns:
        A function of the same coordinates, in the field's unit over that coordinate's.
    """
    return lambda *point: value_and_slope(field, axis, *point)[1]


def gradient(field: Callable[..., Number], axes: int) -> Callable[..., Number]:
    """The partial derivatives of a function in its first arguments, as a vector.

    Args:
        field: A JAX function of scalar coordinates, one argument each.
        axes: The number of arguments to differentiate in, such as those of space.

    Returns:
        A function of the same coordinates. Its first axis is that of the derivatives.
    """
    return lambda *point: jnp.stack([derivative(field, axis)(*point) for axis in range(axes)])


def divergence(flux: Callable[..., Number], axes: int) -> Callable[..., Number]:
    """The divergence of a vector in its first arguments; that of a `gradient` is the Laplacian.

    Args:
        flux: A JAX function of scalar coordinates, whose first axis has a component for each of the `axes`.
        axes: The number of arguments to differentiate in.

    Returns:
        A function of the same coordinates.
    """
    return lambda *point: sum(derivative(flux, axis)(*point)[axis] for axis in range(axes))


def value_and_slope(field: Callable[..., Number], axis: int, *point: Number) -> tuple[Number, Number]:
    """A function and its partial derivative at a point, from one pass."""
    along = jnp.asarray(point[axis], float)
    return jax.jvp(lambda x: field(*point[:axis], x, *point[axis + 1 :]), (along,), (jnp.ones_like(along),))


def stack(trees: list[Any]) -> Any:
    """Pytrees of one structure as one, with a leading axis."""
    xp = namespace(trees)
    return jax.tree.map(lambda *leaves: xp.stack(leaves), *trees)


def pick(tree: Any, index: Number) -> Any:
    """The inverse of `stack`, for one index or an array of them."""
    return jax.tree.map(lambda leaf: namespace(leaf, index).asarray(leaf)[index], tree)
