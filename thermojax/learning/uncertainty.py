"""Monte Carlo dropout: the mean and spread of a model's output over random masks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.extend.core import Var

from thermojax.devices import on_accelerator
from thermojax.errors import InputError

# What one layer's output may take for a chunk of passes. A CPU is fastest when that fits its cache.
CPU_CHUNK_BYTES = 2**22
ACCELERATOR_CHUNK_BYTES = 2**28


class Spread(NamedTuple):
    """The mean and standard deviation over dropout's passes.

    Each has the structure of the model's output. The variance is divided by the number of passes.
    """

    mean: Any
    std: Any


def mc_dropout(
    model: nnx.Module,
    *inputs: Any,
    passes: int = 30,
    key: jax.Array,
    chunk: int | None = None,
    call: Callable[..., Any] | None = None,
) -> Spread:
    """Run `model(*inputs)`, or `call(model, *inputs)`, with dropout on and all else in eval mode.

    At most `chunk` passes run at once, which bounds memory and does not change the result. Whatever no mask
    reaches is computed once. `model` is left as it was. A new `call` object compiles anew, so reuse it.
    """
    if passes < 1:
        raise InputError(f"passes: {passes} is less than 1")
    if chunk is not None and chunk < 1:
        raise InputError(f"chunk: {chunk} is less than 1")
    if not _dropouts(model):
        raise InputError(f"model: {type(model).__name__} has no dropout layer, so it has no spread")
    structure, state = nnx.split(model)
    return _spread(structure, call, passes, chunk, state, inputs, key)


def _dropouts(model: nnx.Module) -> list[nnx.Dropout]:
    return [node for _, node in nnx.iter_graph(model) if isinstance(node, nnx.Dropout)]


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _spread(
    structure: nnx.GraphDef,
    call: Callable[..., Any] | None,
    passes: int,
    chunk: int | None,
    state: nnx.State,
    inputs: tuple[Any, ...],
    key: jax.Array,
) -> Spread:
    def one_pass(number: jax.Array) -> Any:
        model = nnx.merge(structure, state, copy=True)
        model.eval()
        for place, layer in enumerate(_dropouts(model)):
            own = jax.random.fold_in(jax.random.fold_in(key, place), number)
            layer.deterministic, layer.rngs = False, nnx.data(nnx.RngStream(own, tag="dropout"))
        with jax.default_matmul_precision("highest"):  # an accelerator's rounding would pass for spread
            return model(*inputs) if call is None else call(model, *inputs)

    rest, shapes, largest_bytes = _hoisted(one_pass, jnp.uint32(0))
    if chunk is None:
        budget = ACCELERATOR_CHUNK_BYTES if on_accelerator() else CPU_CHUNK_BYTES
        chunk = max(1, budget // largest_bytes)
    chunks = math.ceil(passes / chunk)
    numbers = jnp.arange(chunks * math.ceil(passes / chunks), dtype=jnp.uint32).reshape(chunks, -1)

    def add_chunk(moments: list[Spread], numbers: jax.Array) -> tuple[list[Any], None]:
        outputs = jax.vmap(rest)(numbers)
        return [_merged(*old, new, numbers, passes) for old, new in zip(moments, outputs, strict=True)], None

    leaves, tree = jax.tree.flatten(shapes)
    zeros = [jnp.zeros(leaf.shape, jnp.promote_types(leaf.dtype, jnp.float32)) for leaf in leaves]
    moments, _ = jax.lax.scan(add_chunk, [(zero, zero) for zero in zeros], numbers)  # type: ignore[arg-type]
    return Spread(
        jax.tree.unflatten(tree, [mean for mean, _ in moments]),
        jax.tree.unflatten(tree, [jnp.sqrt(squares / passes) for _, squares in moments]),
    )


def _merged(
    mean: jax.Array, squares: jax.Array, outputs: jax.Array, numbers: jax.Array, passes: int
) -> tuple[jax.Array, jax.Array]:
    """The running mean and sum of squared deviations, with one more chunk. The last may run past `passes`."""
    outputs = outputs.astype(mean.dtype)
    wanted = (numbers < passes).reshape(-1, *[1] * mean.ndim)
    seen, added = numbers[0].astype(mean.dtype), wanted.sum().astype(mean.dtype)
    own_mean = jnp.where(wanted, outputs, 0).sum(0) / added
    own_squares = jnp.where(wanted, (outputs - own_mean) ** 2, 0).sum(0)
    shift, share = own_mean - mean, added / (seen + added)
    return mean + shift * share, squares + own_squares + shift**2 * seen * share


def _hoisted(function: Callable[[jax.Array], Any], example: jax.Array) -> tuple[Callable[..., Any], Any, int]:
    """Compute now all of `function` that does not depend on its argument; XLA would leave it in the loop.

    Gives the rest as a function with flat outputs, the shapes of the output, and the rest's largest array.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(example)
    whole = traced.jaxpr
    varying, before, after = set(whole.invars), [], []
    for equation in whole.eqns:
        if any(isinstance(value, Var) and value in varying for value in equation.invars):
            varying.update(equation.outvars)
            after.append(equation)
        else:
            before.append(equation)
    read = [*(value for equation in after for value in equation.invars), *whole.outvars]
    shared = list(dict.fromkeys(value for value in read if isinstance(value, Var) and value not in varying))
    values = jax.core.eval_jaxpr(whole.replace(eqns=before, outvars=shared), traced.consts, example)
    rest = whole.replace(eqns=after, invars=[*shared, *whole.invars])
    largest_bytes = 4 * max(math.prod(getattr(value.aval, "shape", ())) for value in varying)
    return partial(jax.core.eval_jaxpr, rest, traced.consts, *values), shapes, largest_bytes
