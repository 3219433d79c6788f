"""A round void in a wall without end, solved about its axis."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.pytree import Number, as_float, positive
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import as_axis
from thermojax.conduction.volume.column import least_cells
from thermojax.conduction.volume.network import Axis
from thermojax.conduction.volume.run import Outcome, Plan, checked, plan_of, raised, require_count, run
from thermojax.conduction.volume.timeline import cycle_of
from thermojax.conduction.volume.void import Void


class DiscSolution(Outcome):
    """`surface` and `contrast` are [t, n], at distances `r[n]` in m from the axis. `r[0]` is 0."""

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
    void = Void(np.arange(rings) < rings // 2, depth, thickness, material)
    times, radius = as_axis(times, "times"), as_float(radius, "radius")
    valid = checked(slab, [void], times, positive("radius", radius))
    plan = plan_of(slab, 1, rings, len(times), 26 + least_cells(slab, 1) if cells is None else cells, steps)
    sound, contrast, status, r = _solve(plan, slab, void, radius, times, valid)
    return DiscSolution(times, sound, contrast, raised(status), r)


@partial(jax.jit, static_argnums=0)
def _solve(
    plan: Plan, slab: Slab, void: Void, radius: Number, times: Number, valid: Number
) -> tuple[Number, Number, Number, Number]:
    diffusivity = jnp.array([solid.conductivity() / solid.material.heat_capacity for solid in slab.solids])
    span = jnp.maximum(slab.duration, 4 * cycle_of(slab)) if plan.counts.past else slab.duration
    # Air is the quickest of all to diffuse, but carries too little heat to widen the disturbance.
    dense = jnp.array([solid.material.heat_capacity for solid in slab.solids])
    reach = 4 * jnp.sqrt(jnp.where(dense > dense.max() / 100, diffusivity, 0).max() * span) + 2 * void.depth
    finest = 0.24 / (1 / void.depth + 1 / radius)
    along = np.linspace(0, 1, len(void.footprint) // 2 + 1)

    def away(distance: Number) -> Number:
        return finest * jnp.expm1(jnp.log1p(distance / finest) * along)

    edges = jnp.concatenate([jnp.zeros(1), radius - away(radius)[-2:0:-1], radius + away(reach)])
    centres, inner = (edges[1:] + edges[:-1]) / 2, edges[1:-1]
    axis = Axis(centres * jnp.diff(edges), 1 - centres[:-1] / inner, centres[1:] / inner - 1)
    sound, contrast, status = run(plan, slab, [void], [axis], finest, times, None, valid)
    # The profile is even in r, so near the axis it is a parabola.
    lean = centres[0] ** 2 / (centres[1] ** 2 - centres[0] ** 2)
    on_axis = contrast[:, :1] + lean * (contrast[:, :1] - contrast[:, 1:2])
    return sound, jnp.concatenate([on_axis, contrast], 1), status, jnp.append(0, centres)
