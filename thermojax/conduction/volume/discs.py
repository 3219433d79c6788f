"""Tables of round voids: many discs in one wall, which is solved once for all of them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.slab import Slab
from thermojax.conduction.volume.disc import about_axis, disc_plan, disc_void
from thermojax.conduction.volume.drive import Sound, sound_wall
from thermojax.conduction.volume.run import Plan, checked, raised
from thermojax.conduction.volume.timeline import counts_of
from thermojax.devices import on_host, quick_compilation
from thermojax.sharding import over_devices

_LEAST_STEPS = 128  # so that all runs of up to a day share a compilation
_TOGETHER = 18  # discs marched as one: a single disc's rows are too short to keep a core busy


class Discs(NamedTuple):
    """r[..., n] in m from each void's middle, contrast[..., t, n] in K, and the sound face's °C [t]."""

    r: np.ndarray
    contrast: np.ndarray
    sound: np.ndarray


def solve_discs(
    slab: Slab,
    radius: ArrayLike,
    depth: ArrayLike,
    thickness: ArrayLike,
    material: Material | AirGap,
    times: np.ndarray,
    rings: int = 32,
) -> Discs:
    """`solve_disc` for arrays of sizes, which are broadcast together. It takes no traced values."""
    sizes = np.broadcast_arrays(radius, depth, thickness)
    lowest = np.argmax(sizes[1] + sizes[2])
    checked(slab, [disc_void(rings, sizes[1].flat[lowest], sizes[2].flat[lowest], material)], times)
    plan = disc_plan(slab, rings, len(times), None, _steps(slab, times))
    with on_host():
        wall = sound_wall(slab, times, plan.counts)
        sound, contrast, status, r = _compiled(plan, rings)((wall, material), [one.ravel() for one in sizes])
    raised(status.max())
    shape = sizes[0].shape
    return Discs(r.reshape(*shape, -1), contrast.reshape(*shape, len(times), -1), sound[0])


def sound_face(slab: Slab, times: np.ndarray) -> np.ndarray:
    """The `sound` of `solve_discs` alone, from the same compilation."""
    with on_host():
        wall = sound_wall(slab, times, counts_of(slab, _steps(slab, times)))
        return np.asarray(wall.field.temperature(np.zeros(1), times))[:, 0]


def _steps(slab: Slab, times: np.ndarray) -> int:
    return max(_LEAST_STEPS, counts_of(slab.replace(duration=max(times.max(), 1.0)), None).run)


@cache
def _compiled(plan: Plan, rings: int) -> Callable[[Any, Any], Any]:
    def _discs(shared: tuple[Sound, Material | AirGap], sizes: list[jax.Array]) -> Any:
        wall, material = shared

        def one(size: list[jax.Array]) -> Any:
            radius, depth, thickness = size
            return about_axis(plan, wall, disc_void(rings, depth, thickness, material), radius, True)

        # A remainder would be compiled apart.
        together = max(n for n in range(1, _TOGETHER + 1) if len(sizes[0]) % n == 0)
        return jax.lax.map(one, sizes, batch_size=together)

    return over_devices(_discs, local=True, compiler_options=quick_compilation())
