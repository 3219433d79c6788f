"""Voids of any footprint, on a grid of square cells."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import compiled
from thermojax.conduction.pytree import Number, as_float, enforce, is_traced, non_negative, positive
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Status, as_axis
from thermojax.conduction.volume.column import least_cells
from thermojax.conduction.volume.drive import Sound, sound_wall, sun_on
from thermojax.conduction.volume.network import Axis
from thermojax.conduction.volume.run import Outcome, Plan, checked, plan_of, raised, run
from thermojax.conduction.volume.timeline import Counts
from thermojax.conduction.volume.void import Void
from thermojax.devices import on_capable_device, quick_compilation
from thermojax.errors import InputError
from thermojax.gathering import Gathered
from thermojax.sharding import device_count

_RETRIES = 3


class VolumeSolution(Outcome):
    """The front face of a wall with voids.

    `surface` and `contrast` are [t, row, column], and `sound` is [t].
    """


def solve_volume(
    slab: Slab,
    voids: Void | Sequence[Void],
    cell_size: Number,
    times: Number,
    *,
    absorbed: Number | None = None,
    cells: int | None = None,
    steps: int | None = None,
    gather: bool = False,
) -> VolumeSolution:
    """The front face of the sound wall `slab` once it holds `voids`, at `times` in s.

    Lateral cells are `cell_size` m square, and no heat crosses the grid's sides. Where voids overlap, the
    later one counts. `absorbed[row, column]` multiplies the sun on the front face. `cells` through the wall
    and `steps` in the run are even numbers, which by default follow the layers, voids and forcing.
    With `gather`, calls from several threads are spread over the local devices, and none may be traced.
    """
    voids = (voids,) if isinstance(voids, Void) else tuple(voids)
    if not all(isinstance(void, Void) for void in voids):
        raise InputError("voids must be a Void or a list of them")
    times, cell_size = as_axis(times, "times"), as_float(cell_size, "cell_size")
    valid = checked(slab, voids, times, positive("cell_size", cell_size))
    shapes = [np.shape(void.footprint) for void in voids]
    if absorbed is not None:
        absorbed = as_float(absorbed, "absorbed")
        valid = valid & enforce([non_negative("absorbed", absorbed)])
        sun_on(slab.front)
        shapes.append(np.shape(absorbed))
    if not shapes:
        raise InputError("give a void or absorbed, whose shape is the grid's; a footprint may be all zeros")
    if len(set(shapes)) > 1 or len(shapes[0]) != 2 or 0 in shapes[0]:
        raise InputError(f"footprints and absorbed must share one shape (rows, columns), not {shapes}")
    if cells is None:
        cells = 20 + least_cells(slab, len(voids)) + 4 * len(voids)
    plan = plan_of(slab, len(voids), int(np.prod(shapes[0])), len(times), cells, steps)
    for _ in range(1 + _RETRIES):
        wall = sound_wall(slab, times, plan.counts)
        sound, contrast, status = (_spread if gather else _solve)(
            plan, wall, voids, cell_size, absorbed, valid
        )
        if is_traced(status) or not plan.guessed or int(status) != Status.NOT_CONVERGED:
            break
        past, lead, steps = plan.counts  # an unstable march is cured by shorter steps
        plan = plan._replace(counts=Counts(past, 4 * lead, 4 * steps))
    return VolumeSolution(times, sound, contrast, raised(status))


def _march(
    plan: Plan, wall: Sound, voids: Sequence[Void], cell_size: Number, absorbed: Number | None, valid: Number
) -> tuple[Number, Number, Number]:
    grid: Number = voids[0].footprint if voids else absorbed
    axes = [Axis(jnp.full(count, cell_size), cell_size / 2, cell_size / 2) for count in grid.shape]
    return run(plan, wall, voids, axes, cell_size, cell_size, absorbed, valid)


_solve = compiled(0)(_march)


def _spread(plan: Plan, *problem: Any) -> tuple[Number, Number, Number]:
    with on_capable_device():
        return _gathered(plan)(None, problem) if device_count(local=True) > 1 else _solve(plan, *problem)


@lru_cache(32)
def _gathered(plan: Plan) -> Gathered:
    return Gathered(lambda _, problem: _march(plan, *problem), quick_compilation())
