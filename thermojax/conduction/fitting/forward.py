"""Measured temperatures, and what a wall predicts for them with its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import compiled
from thermojax.conduction.exact import Exact
from thermojax.conduction.pytree import Number, as_float, celsius, enforce, finite
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solver, as_axis
from thermojax.conduction.solve import solve
from thermojax.errors import InputError

# From a slab, its sensors' depths and the parameters' values to the slab and depths that have those values.
Change = Callable[[Slab, Number, Number], tuple[Slab, Number]]
# From the parameters' values to temperatures [t, sensor] and their derivatives [t, sensor, parameter].
Model = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Measured:
    """Readings to fit. `temperature[t, sensor]` in °C at `times` in s and `depths` in m. NaN is a gap.

    One sensor's temperatures may be a flat list. The rows are put in order of time.
    """

    times: Any
    temperature: Any
    depths: Any = 0.0
    source: str = "measurements"

    def __post_init__(self) -> None:
        times, depths = as_axis(self.times, "times"), as_axis(self.depths, "depths")
        values = np.asarray(as_float(self.temperature, "temperature"))
        values, shape = values[:, None] if values.ndim == 1 else values, (len(times), len(depths))
        if values.shape != shape:
            raise InputError(f"temperature must have the shape [times, depths], {shape}, not {values.shape}")
        enforce([finite("times", times), celsius("temperature", values[~np.isnan(values)])])
        order = np.argsort(times, kind="stable")
        self.__dict__.update(times=times[order], depths=depths, temperature=values[order])


def linearised(change: Change, slab: Slab, solver: Solver, times: np.ndarray, depths: np.ndarray) -> Model:
    """The model of one record. Equal `change`s and solvers share a compilation among slabs of one shape."""
    if isinstance(solver, Exact):
        solver = solver.resolved(slab, times)
    # Known while compiling, a sensor on the surface halves the work.
    arguments = jax.device_put((slab, times, None if np.array_equal(depths, [0]) else depths))

    def model(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        jacobian, temperature = _linearise(change, solver, *arguments, values)
        return np.asarray(temperature), np.asarray(jacobian)

    return model


@compiled(0, 1)
def _linearise(
    change: Change, solver: Solver, slab: Slab, times: Number, depths: Number | None, values: Number
) -> tuple[jax.Array, jax.Array]:
    def predict(values: Number) -> tuple[jax.Array, jax.Array]:
        changed, sensors = change(slab, np.zeros(1) if depths is None else depths, values)
        temperature = jnp.asarray(solve(changed, solver, times=times, depths=sensors).temperature())
        return temperature, temperature

    return jax.jacfwd(predict, has_aux=True)(values)
