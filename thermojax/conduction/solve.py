"""One entry point for every solver."""

import math
from typing import Any, cast

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.exact import Exact
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.forcing import Dated, Sampled, Sinusoid, start_of
from thermojax.conduction.laws import MeasuredHydration
from thermojax.conduction.pytree import Number, check, enforce, is_traced, namespace, walk
from thermojax.conduction.slab import Profile, Slab
from thermojax.conduction.solution import Solution, Solver, Status, as_axis, within
from thermojax.devices import is_float64, on_capable_device
from thermojax.errors import InputError
from thermojax.programs import is_staging

# Radians. Where float32 would lose a sinusoid's phase, known values are solved in float64; traced ones fail.
_MOST_DRIFT = 1e-4


def best_solver(slab: Slab) -> Any:
    """`Exact` where it applies, `FiniteElement` for laws such as hydration, and `FiniteVolume` elsewhere."""
    if slab.laws or (_phase_changes(slab) is True):
        from thermojax.conduction.finite_element import FiniteElement

        return FiniteElement()
    return Exact() if Exact.applies(slab) else FiniteVolume()


def _phase_changes(slab: Slab) -> Number:
    """Whether any layer of water would freeze, or one of ice melt. It is traced if the slab is."""
    changes = [(i, law) for i, layer in enumerate(slab.solids) for law in layer.material.laws]
    if not changes:
        return False
    edges, xp = slab.edges, namespace(slab)
    depths = xp.array(
        [edges[i] + (edges[i + 1] - edges[i]) * at for i, _ in changes for at in (1e-3, 0.5, 1)]
    )
    times = slab.duration * np.sort(np.r_[0, np.arange(1, 1000) * 0.5**0.5 % 1, 1])
    solver = Exact() if Exact.applies(slab) else FiniteVolume(math.inf)
    found = solver.solve(slab, times, depths).temperature().reshape(len(times), -1, 3)
    crossed = [
        found[:, at].max() > law.range[0] + 1e-3 if law.is_ice else found[:, at].min() < law.range[1] - 1e-3
        for at, (_, law) in enumerate(cast(Any, changes))
    ]
    return jnp.array(crossed).any() if is_traced(crossed) else bool(any(crossed))


def refuse_arrays(slab: Any) -> None:
    """An array in place of a number would broadcast against a solver's own, at worst silently."""
    for prefix, node in walk(slab):
        if isinstance(node, Dated):
            start_of(slab)
        # A face or signal of the user's own may hold any arrays.
        if type(node).__module__.startswith("thermojax."):
            allowed = isinstance(node, Sampled | Profile | MeasuredHydration)
            listed = ("depths",) if isinstance(slab, Slab) else ("depths", "conductivity")
            for name, value in vars(node).items():
                if getattr(value, "ndim", 0) > (allowed or name in listed):
                    raise InputError(
                        f"{prefix}{name} cannot have the shape {value.shape}: use Sampled for values in "
                        "time, Profile for a start that varies with depth, and jax.vmap for a batch"
                    )


def solve(
    slab: Any,
    solver: Any = None,
    *,
    times: Number | None = None,
    depths: Number | None = None,
    points: Any = None,
    lines: Any = None,
) -> Any:
    """Solve a `Slab` for its `Solution`, or a `Body` for its `BodySolution`.

    Bad values raise `InputError` and a failed solve `ComputationError`; under `jit` and `vmap` both set the
    status instead.

    Args:
        slab: The problem.
        solver: For a slab, `Exact()` where it applies and else `FiniteVolume()`; or `MSPINN()`. For a body,
            `FiniteElement()`, or `MSPINN()`.
        times: In s. Long runs pass them, so that only those are stored.
        depths: In a slab, in m, likewise.
        points: In a body, [point, axis] in m. The tolerance is met at these.
        lines: In a body, [line, end, axis] in m, for `across`. The tolerance is met along these too.
    """
    if isinstance(solver, type) or not (solver is None or hasattr(solver, "solve")):
        raise InputError(f"solver must be one such as Exact(), FiniteVolume() or MSPINN(), not {solver!r}")
    if isinstance(slab, Slab):
        if points is not None or lines is not None:
            raise InputError("points and lines are for a Body; a Slab takes depths")
        return _solve_slab(slab, solver, times, depths)
    from thermojax.conduction.body import Body
    from thermojax.conduction.finite_element import FiniteElement

    if not isinstance(slab, Body):
        raise InputError(f"solve takes a Slab or a Body, not {slab!r:.60}")
    if depths is not None or isinstance(solver, Exact | FiniteVolume):
        raise InputError(
            "depths, Exact and FiniteVolume are for a Slab; a Body takes points, and FiniteElement"
        )
    refuse_arrays(slab)
    valid = check(slab)
    times = None if times is None or slab.is_steady else as_axis(times, "times")
    valid = valid & (times is None or enforce([within("times", times, slab.end, "s")]))
    with on_capable_device():
        solver = solver or FiniteElement()
        return _flagged(getattr(solver, "solve_body", solver.solve)(slab, times, points, lines), valid)


def _flagged(solution: Any, valid: Number) -> Any:
    if is_traced(valid):
        return solution.replace(status=jnp.where(valid, solution.status, int(Status.INVALID_INPUT)))
    return solution


def _solve_slab(slab: Slab, solver: Solver | None, times: Number | None, depths: Number | None) -> Solution:
    refuse_arrays(slab)
    valid = check(slab)
    if times is not None:
        times = as_axis(times, "times")
        valid = valid & enforce([within("times", times, slab.duration, "s")])
    if depths is not None:
        depths = as_axis(depths, "depths")
        valid = valid & enforce([within("depths", depths, slab.thickness, "m")])
    with on_capable_device():
        chosen: Any = solver or best_solver(slab)
        if hasattr(chosen, "solve_slab"):
            return _flagged(chosen.solve_slab(slab, times, depths), valid)
        slab.refuse_laws(type(chosen).__name__)
        if solver is not None or is_traced(slab) or is_staging():
            if (changes := _phase_changes(slab)) is True:
                raise InputError(
                    f"{type(chosen).__name__} cannot freeze water or melt ice: leave the method at auto"
                )
            valid = valid & jnp.logical_not(changes) if is_traced(changes) else valid
        solution = chosen.solve(slab, times, depths)
    if (
        not is_float64()
        and (waves := slab.signals(Sinusoid))
        and (is_traced(slab, times, depths) or is_staging())
    ):
        drift = jnp.asarray([wave.drift(slab.duration + slab.spin_up) for wave in waves]).max()
        missed = solution.ok & (drift > _MOST_DRIFT)
        solution = solution.replace(status=jnp.where(missed, int(Status.INACCURATE), solution.status))
    return _flagged(solution, valid)
