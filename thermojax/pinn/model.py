"""One network per subdomain, as stacked arrays that `jit` and `vmap` can take."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from thermojax import programs
from thermojax.conduction.compiling import compiled
from thermojax.conduction.pytree import Node, Number, static
from thermojax.devices import float64
from thermojax.errors import InputError
from thermojax.pinn.domain import Box, derivative, pick, stack

# Makes a module that maps a scaled point, of shape (axes,), to shape (outputs,). It gets `rngs`, and also the
# counts `inputs` and `outputs` if it has parameters of those names.
Network = Callable[..., nnx.Module]

BLOCK = 512  # points evaluated at once, so that one compilation serves every grid


@dataclass(frozen=True)
class Architecture:
    """The structure of a module, without its arrays. `is_output` marks the weights of its output layer."""

    kind: type
    graph: Any
    weight_tree: Any
    buffer_tree: Any
    is_output: tuple[bool, ...]
    outputs: int = 1

    def module(self, weights: list[Number], buffers: list[Number]) -> Any:
        states = self.weight_tree.unflatten(weights), self.buffer_tree.unflatten(buffers)
        return nnx.merge(self.graph, *states, copy=True)

    def function(self, weights: list[Number], buffers: list[Number]) -> Callable[[jax.Array], jax.Array]:
        def network(point: jax.Array) -> jax.Array:
            try:
                value = self.module(weights, buffers)(point)
            except TypeError as error:
                raise InputError(f"the network fails on a point of shape {point.shape}: {error}") from error
            if jnp.shape(value) != (self.outputs,):
                raise InputError(
                    f"a network must map shape {point.shape} to ({self.outputs},), not to {jnp.shape(value)}"
                )
            return value[0] if self.outputs == 1 else value

        return network


class Networks(Node):
    """Each array has a leading axis over the subdomains. `buffers` are the variables that are not trained."""

    architecture: Architecture = static()
    weights: list[Number]
    buffers: list[Number]

    @property
    def size(self) -> int:
        """The number of trainable weights."""
        return sum(np.size(weight) for weight in self.weights)

    def module(self, index: int) -> Any:
        """One subdomain's network as a Flax module."""
        return self.architecture.module(*pick((self.weights, self.buffers), index))


def initialise(
    network: Network, count: int, seed: int, inputs: int | None = None, outputs: int = 1
) -> Networks:
    """`count` independently drawn networks, in float64. Without `inputs`, they are for a slab."""
    rngs, members = nnx.Rngs(seed), []
    for _ in range(count):
        module = _call(network, rngs, inputs, outputs)
        if not isinstance(module, nnx.Module):
            raise InputError(f"network(rngs) must return an nnx.Module, not {type(module).__name__}")
        graph, *states = nnx.split(module, nnx.Param, ...)
        weights, buffers = states
        members.append([[_on_host(leaf) for leaf in jax.tree.leaves(state)] for state in (weights, buffers)])
    last = [
        path
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Linear) and node.out_features == outputs
    ]
    is_output = tuple(path[:-1] in last for path, _ in nnx.to_flat_state(weights))
    trees = jax.tree.structure(weights), jax.tree.structure(buffers)
    return Networks(Architecture(type(module), graph, *trees, is_output, outputs), *stack(members))


def _call(network: Any, rngs: nnx.Rngs, inputs: int | None, outputs: int) -> nnx.Module:
    """Flax's own modules take `rngs` by keyword only."""
    if isinstance(network, nnx.Module) or not callable(network):
        raise InputError("network must make a module from rngs: pass a class or function, not a module")
    maker: Any = network.func if isinstance(network, partial) else network
    is_class = isinstance(maker, type)
    declared = inspect.signature(maker.__init__ if is_class else maker).parameters
    parameters = {name: one for name, one in declared.items() if name not in getattr(network, "keywords", ())}
    by_keyword = "rngs" in parameters and parameters["rngs"].kind is inspect.Parameter.KEYWORD_ONLY
    sizes = {
        name: size
        for name, size in {"inputs": inputs or 2, "outputs": outputs}.items()
        if name in parameters and (inputs or parameters[name].default is inspect.Parameter.empty)
    }
    return network(rngs=rngs, **sizes) if by_keyword else network(rngs, **sizes)


def network_signature(network: Network, seed: int, inputs: int, outputs: int | None = None) -> np.ndarray:
    """A network's size and one output, which change if its class is edited under the same name."""
    first = initialise(network, 1, seed, inputs, outputs) if outputs else initialise(network, 1, seed)
    weights, buffers = pick((first.weights, first.buffers), 0)
    # Shifted, since a network may start at zero everywhere.
    function = first.architecture.function([weight + 0.1 for weight in weights], buffers)
    return np.append(first.size, programs.jit(function)(np.linspace(-0.7, 0.4, inputs))).astype(np.float32)


def _on_host(leaf: Any) -> np.ndarray:
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        raise InputError("a network must be deterministic: draw from rngs in __init__, and do not keep them")
    return np.asarray(leaf, float if jnp.issubdtype(leaf.dtype, jnp.floating) else None)


class PiecewiseModel(Node):
    """One network for each subdomain. Both fields have a leading axis over the subdomains."""

    networks: Networks
    boxes: Box

    def field(self, index: Number) -> Callable[..., jax.Array]:
        """One subdomain's field as a JAX function of physical coordinates. It needs float64."""
        box, weights, buffers = pick((self.boxes, self.networks.weights, self.networks.buffers), index)
        return box.field(self.networks.architecture.function(weights, buffers))

    def evaluate(self, *coordinates: np.ndarray, slope: int | None = None) -> np.ndarray:
        """The fields, or their derivatives, on the host. Several outputs come along a last axis.

        Args:
            coordinates: One array for each axis, in its unit. They broadcast to [subdomain, ...].
            slope: The index of an axis, for the partial derivative along it.
        """
        points = np.stack(np.broadcast_arrays(*coordinates), -1, dtype=float)
        flat = points.reshape(len(points), -1, len(coordinates))
        count = flat.shape[1]
        flat = np.pad(flat, [(0, 0), (0, -count % BLOCK), (0, 0)], "edge")
        with float64(), jax.core.eval_context():
            model = jax.device_put(self) if count > BLOCK else self  # or each block would send the weights
            blocks = [
                _evaluate(model, flat[:, start : start + BLOCK], slope) for start in range(0, count, BLOCK)
            ]
        return np.concatenate(blocks, axis=1)[:, :count].reshape(points.shape[:-1] + blocks[0].shape[2:])


@compiled(2, shared=True)
def _evaluate(model: PiecewiseModel, points: jax.Array, slope: int | None) -> jax.Array:
    def subdomain(box: Box, weights: list[Number], buffers: list[Number], points: jax.Array) -> jax.Array:
        field = box.field(model.networks.architecture.function(weights, buffers))
        return jax.vmap(field if slope is None else derivative(field, slope))(*points.T)

    return jax.vmap(subdomain)(model.boxes, model.networks.weights, model.networks.buffers, points)
