"""Making a model without compiling each layer's initialiser by itself."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from flax import nnx

from thermojax.devices import quick_compilation

M = TypeVar("M", bound=nnx.Module)


def initialise(build: Callable[[nnx.Rngs], M], seed: int = 0) -> M:
    """`build(nnx.Rngs(seed))`, as one program."""

    def parts(seed: jax.Array) -> tuple:
        return nnx.split(build(nnx.Rngs(jax.random.key(seed))))

    return nnx.merge(*jax.jit(parts, compiler_options=quick_compilation())(np.uint32(seed)))


def outline(build: Callable[[nnx.Rngs], M]) -> M:
    """The model with shapes in place of its weights, for stored ones to fill. Its dropout keys are real."""
    model = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    for index, (_, variable) in enumerate(nnx.iter_graph(model)):
        if isinstance(variable, nnx.RngKey):
            variable.set_value(jax.random.key(index))
        elif isinstance(variable, nnx.RngCount):
            variable.set_value(jax.device_put(np.uint32(0)))
    return model


def weights_of(model: nnx.Module) -> dict[str, nnx.Variable]:
    """The weights and running statistics, by dotted names such as `encoder.0.kernel`."""
    return {
        ".".join(map(str, path)): variable
        for path, variable in nnx.iter_graph(model)
        if isinstance(variable, nnx.Variable) and not isinstance(variable, nnx.RngState)
    }
