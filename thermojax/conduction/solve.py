"""One entry point for every solver."""

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.exact import Exact
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.pytree import Number, check, enforce, is_traced
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution, Solver, Status, as_axis, within
from thermojax.errors import InputError


def best_solver(slab: Slab) -> Solver:
    """`Exact` where it applies, and `FiniteVolume` elsewhere."""
    return Exact() if Exact.applies(slab) else FiniteVolume()


def solve(
    slab: Slab, solver: Solver | None = None, *, times: Number | None = None, depths: Number | None = None
) -> Solution:
    """Solve a slab, by default with `best_solver`.

    Long runs pass `times` in s and `depths` in m, so that only those are stored. Bad values raise
    `InputError` and a failed solve `ComputationError`; under `jit` and `vmap` both set the status instead.
    """
    if np.ndim(slab.thickness) or np.ndim(slab.duration):
        raise InputError("solve takes one slab: use jax.vmap for a batch")
    valid = check(slab)
    if times is not None:
        times = as_axis(times, "times")
        valid = valid & enforce([within("times", times, slab.duration, "s")])
    if depths is not None:
        depths = as_axis(depths, "depths")
        valid = valid & enforce([within("depths", depths, slab.thickness, "m")])
    solution = (best_solver(slab) if solver is None else solver).solve(slab, times, depths)
    if is_traced(valid):
        return solution.replace(status=jnp.where(valid, solution.status, int(Status.INVALID_INPUT)))
    return solution
