"""Network architectures, each from a scaled point to one number or several. Each class takes `rngs` first."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from thermojax.conduction.pytree import enforce, positive
from thermojax.errors import InputError
from thermojax.pinn.checks import check_counts

Activation = Callable[[jax.Array], jax.Array]


class Sines(nnx.Module):
    """One hidden layer of sines with quasi-random frequencies: random features, and the default network.

    Fitting its output layer alone, by least squares, converges spectrally.

    Args:
        rngs: The source of the frequencies.
        width: The number of sines.
        bandwidth: The largest frequency along each input, in radians per unit of scaled coordinate, or one
            for all. By default it is what `width` can fill, and (16, 5) for a slab's depth and time.
        inputs: The number of coordinates, or None for a slab.
        outputs: The number of fields.
    """

    def __init__(
        self,
        rngs: nnx.Rngs,
        width: int = 256,
        bandwidth: float | tuple[float, ...] | None = None,
        inputs: int | None = None,
        outputs: int = 1,
    ) -> None:
        if bandwidth is None:
            bandwidth = min(_radius(width, inputs), 16.0) if inputs else (16.0, 5.0)
        bandwidth = _per_input(bandwidth, inputs, "bandwidth")
        random = _generator(rngs.params())
        # A sine and a cosine share each frequency, so half of the ellipsoid is enough.
        cube = _lattice(width * 2 ** len(bandwidth), random.random(len(bandwidth)))
        cube[:, 1:] = 2 * cube[:, 1:] - 1
        inside = cube[np.linalg.norm(cube, axis=1) < 1]
        self.frequencies = nnx.Param((np.repeat(inside, 2, axis=0)[:width] * bandwidth).T)
        self.phases = nnx.Param(np.arange(width) % 2 * np.pi / 2)
        self.output = nnx.Linear(width, outputs, use_bias=False, kernel_init=_zeros, rngs=rngs)

    def __call__(self, point: jax.Array) -> jax.Array:
        return self.output(jnp.sin((point[:, None] * self.frequencies[...]).sum(0) + self.phases[...]))

    def on_grid(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The output [t, x] on the host. By the angle sum, it takes sines along the two axes only."""
        along_x, along_t = np.asarray(self.frequencies.get_value())
        a, b = np.outer(x, along_x) + np.asarray(self.phases.get_value()), np.outer(t, along_t)
        weights = np.asarray(self.output.kernel.get_value())[:, 0]
        return (np.cos(b) * weights) @ np.sin(a).T + (np.sin(b) * weights) @ np.cos(a).T


class MLP(nnx.Module):
    """A multilayer perceptron with Glorot-normal initial weights.

    Args:
        rngs: The source of the initial weights.
        width: The number of units in each hidden layer.
        depth: The number of hidden layers.
        activation: The activation function.
        inputs: The number of coordinates.
        outputs: The number of fields.
    """

    def __init__(
        self,
        rngs: nnx.Rngs,
        width: int = 12,
        depth: int = 2,
        activation: Activation = jnp.tanh,
        inputs: int = 2,
        outputs: int = 1,
    ) -> None:
        check_counts(width=width, depth=depth, inputs=inputs)
        self.activation = activation
        self.hidden = nnx.List([_dense(size, width, rngs) for size in [inputs] + [width] * (depth - 1)])
        self.output = _dense(width, outputs, rngs)

    def __call__(self, point: jax.Array) -> jax.Array:
        for layer in self.hidden:
            point = self.activation(layer(point))
        return self.output(point)


class FourierFeatures(nnx.Module):
    """An `MLP` on the cosines and sines of fixed random projections (Tancik et al., 2020).

    Args:
        rngs: The source of the frequencies and the initial weights.
        width: The number of units in each hidden layer.
        depth: The number of hidden layers.
        features: The number of cosines and sines together, which must be even.
        scale: The standard deviation of the frequencies, in radians per unit of scaled coordinate: one
            number, or one for each input.
        activation: The activation function.
        inputs: The number of coordinates.
        outputs: The number of fields.
    """

    def __init__(
        self,
        rngs: nnx.Rngs,
        width: int = 12,
        depth: int = 1,
        features: int = 16,
        scale: float | Sequence[float] = 1.0,
        activation: Activation = jnp.tanh,
        inputs: int = 2,
        outputs: int = 1,
    ) -> None:
        self.embedding = _Embedding(rngs, inputs, scale, features=features)
        self.body = MLP(rngs, width, depth, activation, features, outputs)

    def __call__(self, point: jax.Array) -> jax.Array:
        return self.body(self.embedding(point))


class ModifiedMLP(nnx.Module):
    """An MLP whose hidden layers gate between two encodings of the input (Wang, Teng and Perdikaris, 2021).

    Args:
        rngs: The source of the initial weights.
        width: The number of units in each hidden layer.
        depth: The number of hidden layers, at least 2. All but the first are gates.
        activation: The activation function.
        inputs: The number of coordinates.
        outputs: The number of fields.
    """

    def __init__(
        self,
        rngs: nnx.Rngs,
        width: int = 12,
        depth: int = 2,
        activation: Activation = jnp.tanh,
        inputs: int = 2,
        outputs: int = 1,
    ) -> None:
        check_counts(width=width, inputs=inputs)
        check_counts(2, depth=depth)
        self.activation = activation
        self.u, self.v, self.first = (_dense(inputs, width, rngs) for _ in range(3))
        self.gates = nnx.List([_dense(width, width, rngs) for _ in range(depth - 1)])
        self.output = _dense(width, outputs, rngs)

    def __call__(self, point: jax.Array) -> jax.Array:
        u, v, hidden = (self.activation(layer(point)) for layer in (self.u, self.v, self.first))
        for gate in self.gates:
            hidden = _blend(u, v, self.activation(gate(hidden)))
        return self.output(hidden)


class PirateNet(nnx.Module):
    """Gated residual blocks on Fourier features, each of which starts as the identity (Wang et al., 2024).

    So it starts linear in its features. A first stage of `LastLayer` fits them by least squares, as the
    paper's initialisation does.

    Args:
        rngs: The source of the frequencies and the initial weights.
        width: The number of Fourier features and of units in each layer, which must be even.
        blocks: The number of residual blocks, of three layers each.
        scale: The standard deviation of the frequencies, as in `FourierFeatures`.
        activation: The activation function.
        inputs: The number of coordinates.
        outputs: The number of fields.
    """

    def __init__(
        self,
        rngs: nnx.Rngs,
        width: int = 8,
        blocks: int = 1,
        scale: float | Sequence[float] = 1.0,
        activation: Activation = jnp.tanh,
        inputs: int = 2,
        outputs: int = 1,
    ) -> None:
        check_counts(blocks=blocks)
        self.activation = activation
        self.embedding = _Embedding(rngs, inputs, scale, width=width)
        self.u, self.v = (_dense(width, width, rngs) for _ in range(2))
        self.blocks = nnx.List(
            [nnx.List([_dense(width, width, rngs) for _ in range(3)]) for _ in range(blocks)]
        )
        self.alphas = nnx.Param(np.zeros(blocks))
        self.output = nnx.Linear(width, outputs, use_bias=False, kernel_init=_glorot, rngs=rngs)

    def __call__(self, point: jax.Array) -> jax.Array:
        signal = self.embedding(point)
        u, v = self.activation(self.u(signal)), self.activation(self.v(signal))
        for alpha, (*gates, last) in zip(self.alphas[...], self.blocks, strict=True):
            hidden = signal
            for gate in gates:
                hidden = _blend(v, u, self.activation(gate(hidden)))
            signal = _blend(signal, self.activation(last(hidden)), alpha)
        return self.output(signal)


class _Embedding(nnx.Module):
    """Random Fourier features. Their number is given under the name that the user knows it by."""

    def __init__(self, rngs: nnx.Rngs, inputs: int, scale: float | Sequence[float], **size: int) -> None:
        check_counts(inputs=inputs, **size)
        ((name, count),) = size.items()
        if count % 2:
            raise InputError(f"{name} must be even, for a cosine and a sine of each frequency, not {count}")
        if np.shape(scale) not in ((), (inputs,)):
            raise InputError(f"scale must be one number or {inputs}, not {scale!r}")
        enforce([positive("scale", np.asarray(scale))])
        self.frequencies = nnx.Variable(_generator(rngs.params()).normal(0, scale, (count // 2, inputs)))

    def __call__(self, point: jax.Array) -> jax.Array:
        angles = (point * self.frequencies[...]).sum(1)
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles)])


def _radius(count: int, dimensions: int) -> float:
    """Of the ball that holds about `count` points with whole coordinates."""
    return (count * math.gamma(dimensions / 2 + 1)) ** (1 / dimensions) / math.sqrt(math.pi)


def _per_input(value: Any, inputs: int | None, name: str) -> tuple[Any, ...]:
    values = tuple(value) if np.ndim(value) else (value,) * (inputs or 2)
    if inputs and len(values) != inputs:
        raise InputError(f"{name} must be one number or {inputs}, not {value!r}")
    return values


def _blend(at_zero: jax.Array, at_one: jax.Array, fraction: jax.Array) -> jax.Array:
    return at_zero + fraction * (at_one - at_zero)


def _dense(inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
    return nnx.Linear(inputs, outputs, kernel_init=_glorot, bias_init=_zeros, rngs=rngs)


def _generator(key: jax.Array) -> np.random.Generator:
    """NumPy's draws, because JAX's would compile for each shape."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def _glorot(key: jax.Array, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    return _generator(key).normal(0, np.sqrt(2 / sum(shape)), shape).astype(dtype)


def _zeros(key: jax.Array, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    return np.zeros(shape, dtype)


def _lattice(count: int, shift: np.ndarray) -> np.ndarray:
    """Points that fill the unit cube evenly however many are taken: a Kronecker sequence."""
    root = 2.0
    for _ in range(40):
        root = (1 + root) ** (1 / (len(shift) + 1))
    return (shift + np.arange(count)[:, None] / root ** np.arange(1, len(shift) + 1)) % 1


INSIDE = 0.999  # keeps the derivatives of arccos finite on a box's sides


class Polynomials(nnx.Module):
    """One hidden layer whose units are products of Chebyshev polynomials, one for each input.

    It keeps the products whose orders lie in the ellipsoid with half-axes `degrees`. Its output weights
    hardly cancel, so it can be evaluated in float32.

    Args:
        rngs: Required of every network. This one starts at zero.
        degrees: The highest polynomial degree along each input, or one for all. The default gives a few
            hundred units, and is at most 24.
        inputs: The number of coordinates.
        outputs: The number of fields.
    """

    def __init__(
        self,
        rngs: nnx.Rngs,
        degrees: int | tuple[int, ...] | None = None,
        inputs: int | None = None,
        outputs: int = 1,
    ) -> None:
        if degrees is None:
            degrees = min(round(2 * _radius(256, inputs or 2)), 24)
        degrees = _per_input(degrees, inputs, "degrees")
        orders = np.array(list(product(*(range(degree + 1) for degree in degrees))))
        self.orders = tuple(map(tuple, orders[((orders / degrees) ** 2).sum(1) <= 1 + 1e-9].T.tolist()))
        width, zeros = len(self.orders[0]), nnx.initializers.zeros
        self.output = nnx.Linear(
            width, outputs, use_bias=False, kernel_init=zeros, precision="highest", rngs=rngs
        )

    def __call__(self, point: jax.Array) -> jax.Array:
        angles = jnp.arccos(INSIDE * point)
        factors = [
            jnp.cos(np.arange(max(orders) + 1) * angles[axis])[np.array(orders)]
            for axis, orders in enumerate(self.orders)
        ]
        return self.output(math.prod(factors[1:], start=factors[0]))
