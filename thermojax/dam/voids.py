"""The table of solved voids on which planning, detection and depth mapping all rest."""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from thermojax.conduction.materials import MATERIALS, STILL_AIR, AirGap, Material
from thermojax.conduction.slab import Contact, Layer, Slab
from thermojax.conduction.solve import solve
from thermojax.conduction.volume.disc import solve_discs
from thermojax.devices import on_host
from thermojax.errors import InputError

OPEN_GAP = 0.05  # m; past about 2 cm, a cavity's thickness hardly shows on the surface
THIN_GAP = 0.001  # m: a delamination
# Each keeps its phase. Ice is so like concrete that it hardly shows.
WATER, ICE = (cast(Material, MATERIALS[name]).with_laws() for name in ("water", "ice"))


class VoidTable(NamedTuple):
    """The surface contrast over disc-shaped voids in one sound wall, by gap, depth and radius.

    Attributes:
        depths: The cover over the voids, in m.
        radii: Their radii, in m.
        r: Distances [gap, depth, radius, n] from a void's axis, in m. The first is 0.
        contrast: The surface's excess over the sound wall [gap, depth, radius, t, n] at `r`, in K.
        sound: The sound wall's surface temperature [t], in °C.
    """

    depths: np.ndarray
    radii: np.ndarray
    r: np.ndarray
    contrast: np.ndarray
    sound: np.ndarray


def tabulate(
    slab: Slab,
    times: np.ndarray,
    gaps: ArrayLike,
    depths: np.ndarray,
    radii: np.ndarray,
    filling: Material | AirGap,
    rings: int = 20,
) -> VoidTable:
    """Solve a disc of each gap, depth and radius.

    Args:
        slab: The sound wall.
        times: Seconds into its run.
        gaps: The voids' thickness in m: a number, [gap], or [gap, depth] if it varies with depth.
        depths: The cover over the voids, in m.
        radii: Their radii, in m.
        filling: What fills them.
        rings: The number of radial cells.
    """
    thickness = np.reshape(gaps, (len(np.atleast_1d(gaps)), -1, 1))
    discs = solve_discs(slab, radii, depths[:, None], thickness, filling, times, rings)
    return VoidTable(depths, radii, discs.r, discs.contrast, discs.sound)


def cavity(
    slab: Slab, times: np.ndarray, depths: ArrayLike, aspect: ArrayLike = 0.0, tilt: float = 90.0
) -> AirGap:
    """Cavities at the temperature that the sound wall has at their depth. Its fields end in [depth, 1, t].

    Radiation across a narrow cavity is partly lost to its rim (ISO 6946, for small air voids). A lower
    emissivity stands for that.

    Args:
        slab: The sound wall.
        times: Seconds into its run.
        depths: The cover over the cavities, in m.
        aspect: Their thickness over their width, [depth, width, 1] or a number.
        tilt: That of the wall's face, in degrees.
    """
    with on_host():
        inside = np.asarray(solve(slab, times=times, depths=np.atleast_1d(depths)).temperature(), float)
    rim = 2 / (1 + np.hypot(1, aspect) - aspect) - 1
    return AirGap(inside.T[:, None], tilt, 1 / (1 / AirGap.emissivity_front + rim))


def tabulate_cavities(
    slab: Slab,
    times: np.ndarray,
    gap: ArrayLike,
    depths: np.ndarray,
    radii: np.ndarray,
    rings: int = 20,
    tilt: float = 90.0,
) -> VoidTable:
    """`tabulate` for one `gap` [depth] of air, each disc being the `cavity` of its size, depth and time.

    The least and the greatest resistance are solved: contrast is close to linear in its logarithm.
    """
    gaps = np.broadcast_to(gap, depths.shape)[:, None, None]
    air = cavity(slab, times, depths, gaps / (2 * radii[:, None]), tilt)
    with on_host():
        resistivity = np.log(np.asarray(air.resistance(gaps), float) / gaps)

    def solved(level: float) -> VoidTable:
        filling = STILL_AIR.replace(conductivity=np.exp(-level))
        return tabulate(slab, times, gaps[None, :, 0, 0], depths, radii, filling, rings)

    low, span = resistivity.min(), np.ptp(resistivity)
    if span < 0.1:  # a thin gap, which mostly conducts
        return solved(low + span / 2)
    first, last = solved(low), solved(low + span)
    fraction = (resistivity[..., None] - low) / span
    return first._replace(contrast=first.contrast + fraction * (last.contrast - first.contrast))


def depth_nodes(slab: Slab, shallowest: float, deepest: float, count: int) -> np.ndarray:
    """Geometrically spaced depths in m, at which an open cavity still lies inside the wall."""
    deepest = min(deepest, 0.95 * (float(slab.thickness) - OPEN_GAP))
    if deepest < 2 * shallowest:
        raise InputError(f"a wall {float(slab.thickness):g} m thick is too thin to look for voids in")
    return np.geomspace(shallowest, deepest, count)


def hollowed(slab: Slab, depth: float, gap: float, material: Material | AirGap) -> Slab:
    """The wall with global hollowing: a layer `gap` m thick, under `depth` m of cover."""
    before: list[Layer | Contact] = []
    behind: list[Layer | Contact] = []
    front = 0.0
    for layer in slab.layers:
        if isinstance(layer, Contact):
            if not depth <= front <= depth + gap:
                (before if front < depth else behind).append(layer)
            continue
        back = front + layer.thickness
        if (kept := min(back, depth) - front) > 1e-6:
            before.append(layer.replace(thickness=kept))
        if (kept := back - max(front, depth + gap)) > 1e-6:
            behind.append(layer.replace(thickness=kept))
        front = back
    return slab.replace(layers=[*before, Layer(gap, material), *behind])
