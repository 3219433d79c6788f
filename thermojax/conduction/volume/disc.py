"""A round void in a wall without end, solved about its axis."""

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.compiling import compiled
from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.pytree import Number, as_float, positive, require_count
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import as_axis
from thermojax.conduction.volume.column import least_cells
from thermojax.conduction.volume.drive import Sound, sound_wall
from thermojax.conduction.volume.network import Axis
from thermojax.conduction.volume.run import Outcome, Plan, checked, plan_of, raised, run
from thermojax.conduction.volume.timeline import cycle_of
from thermojax.conduction.volume.void import Void


class DiscSolution(Outcome):
    """The front face over a round void.

    `surface` and `contrast` are [t, n], at distances `r[n]` in m from the axis. `r[0]` is 0.
    """

    r: Number


def solve_disc(
    slab: Slab,
    radius: Number,
    depth: Number,
    thickness: Number,
    material: Material | AirGap,
    times: Number,
    *,
    rings: int = 32,
    cells: int | None = None,
    steps: int | None = None,
) -> DiscSolution:
    """The front face of the sound wall `slab` over a disc-shaped void, at `times` in s. Lengths are in m.

    Half of the `rings` lie within the radius. `cells` and `steps` are those of `solve_volume`.
    """
    require_count("rings", rings, 8)
    void = disc_void(rings, depth, thickness, material)
    times, radius = as_axis(times, "times"), as_float(radius, "radius")
    valid = checked(slab, [void], times, positive("radius", radius))
    plan = disc_plan(slab, rings, len(times), cells, steps)
    sound, contrast, status, r = about_axis(plan, sound_wall(slab, times, plan.counts), void, radius, valid)
    return DiscSolution(times, sound, contrast, raised(status), r)


def disc_void(rings: int, depth: Number, thickness: Number, material: Material | AirGap) -> Void:
    return Void(np.arange(rings) < rings // 2, depth, thickness, material)


def disc_plan(slab: Slab, rings: int, outputs: int, cells: int | None, steps: int | None) -> Plan:
    return plan_of(slab, 1, rings, outputs, 26 + least_cells(slab, 1) if cells is None else cells, steps)


@compiled(0)
def about_axis(plan: Plan, wall: Sound, void: Void, radius: Number, valid: Number) -> tuple[Number, ...]:
    """The sound face, the contrast, the status and the distances from the axis."""
    slab, end = wall.slab, wall.timeline.times[-1]
    span = jnp.maximum(end, 4 * cycle_of(slab)) if plan.counts.past else end
    capacity = jnp.array([solid.material.heat_capacity for solid in slab.solids])
    diffusivity = jnp.array([solid.conductivity() for solid in slab.solids]) / capacity
    # Air is the quickest of all to diffuse, but carries too little heat to widen the disturbance.
    quickest = jnp.where(capacity > capacity.max() / 100, diffusivity, 0).max()
    reach = 4 * jnp.sqrt(quickest * span) + 2 * void.depth
    finest = 0.24 / (1 / void.depth + 1 / radius)
    along = np.linspace(0, 1, len(void.footprint) // 2 + 1)

    def away(distance: Number) -> Number:
        return finest * jnp.expm1(jnp.log1p(distance / finest) * along)

    edges = jnp.concatenate([jnp.zeros(1), radius - away(radius)[-2:0:-1], radius + away(reach)])
    centres, inner = (edges[1:] + edges[:-1]) / 2, edges[1:-1]
    axis = Axis(centres * jnp.diff(edges), 1 - centres[:-1] / inner, centres[1:] / inner - 1)
    sound, contrast, status = run(plan, wall, [void], [axis], away(radius)[1], finest, None, valid)
    # The profile is even in r, so near the axis it is a parabola.
    lean = centres[0] ** 2 / (centres[1] ** 2 - centres[0] ** 2)
    on_axis = contrast[:, :1] + lean * (contrast[:, :1] - contrast[:, 1:2])
    return sound, jnp.concatenate([on_axis, contrast], 1), status, jnp.append(0, centres)
