"""From a slab to the scaled problem of each time window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from thermojax.conduction.faces import Dirichlet
from thermojax.conduction.pytree import Number, namespace
from thermojax.conduction.slab import Profile, Settled, Slab
from thermojax.errors import ComputationError
from thermojax.pinn.core.domain import Graded, SquareRoot, pick
from thermojax.pinn.core.problem import Points
from thermojax.pinn.judge import past_contacts, reference_solution
from thermojax.pinn.samplers import chebyshev_nodes
from thermojax.pinn.slab.corners import corners_of, sharp_layers
from thermojax.pinn.slab.residuals import Extra, WallProblem
from thermojax.pinn.slab.scales import Survey, admittances, face_admittances, survey
from thermojax.pinn.slab.windows import Window

# The temperatures at depths [layer, point], at one time.
Snapshot = Callable[[np.ndarray], np.ndarray]

SMOOTH = 5.0  # a power of time high enough to need no start-up windows


@dataclass(frozen=True)
class Outline:
    """What the data say about a whole run, before it is solved."""

    initial: Snapshot
    rise: float  # K, a rough size of the temperature changes
    smoothness: float  # the rise at a face starts as this power of time
    active: tuple[bool, bool]  # whether each face ever disturbs the initial state
    everywhere: bool  # whether temperatures change far from both faces too


def in_numpy(slab: Slab) -> Slab:
    return jax.tree.map(lambda leaf: np.asarray(leaf, float) if np.ndim(leaf) else float(leaf), slab)


def given_start(slab: Slab, x: Number) -> Number:
    """The initial temperature, if it is a number or a profile."""
    start, xp = slab.initial_temperature, namespace(x)
    return xp.interp(x, start.depths, start.temperatures) if isinstance(start, Profile) else start + 0 * x


def initial_state(slab: Slab) -> Snapshot:
    if not isinstance(slab.initial_temperature, Settled):
        return partial(given_start, slab)
    # A settled start is part of the problem's statement, though it takes a solver to state it.
    field = reference_solution(slab, None, None).field
    return lambda x: np.asarray(field.temperature(past_contacts(x).ravel(), np.array([slab.begin]))).reshape(
        x.shape
    )


def layer_ends(slab: Slab) -> np.ndarray:
    """The depths of each layer's two sides, [layer, 2]."""
    return np.stack([slab.edges[:-1], slab.edges[1:]], axis=1)


def outline(slab: Slab) -> Outline:
    initial = initial_state(slab)
    temperatures, length = initial(layer_ends(slab)), slab.duration - slab.begin
    # An irrational share of the run, so that the samples do not all fall on one phase of a sinusoid.
    linear = _checked(survey(slab, temperatures, slab.begin, slab.begin + length * 0.9975**0.5))
    planes = admittances(slab, linear, length)
    pushes = abs(linear.inflow) / face_admittances(slab, linear, planes)[:, None]
    heating = linear.source * np.diff(slab.edges) / planes.middle
    rise = max(pushes.max(), heating.max(), np.ptp(temperatures), 1e-6)

    uniform = slab.starts_uniform
    smoothness = 1.5 if uniform else 0.5
    for face, push in zip((slab.front, slab.back), pushes > 1e-9 * rise, strict=True):
        if push.any() or heating.any():
            smoothness = min(smoothness, (0.0 if isinstance(face, Dirichlet) else 0.5) + (not push[0]))
    if isinstance(slab.initial_temperature, Settled) and slab.initial_temperature.periodic:
        smoothness = SMOOTH
    front, back = pushes.max(axis=1) > 1e-9 * rise
    return Outline(initial, float(rise), smoothness, (front, back), not uniform or heating.any())


def pose(
    slab: Slab,
    run: Outline,
    window: Window,
    previous: Snapshot,
    resolution: tuple[int, int],
    extras: Sequence[Extra] = (),
) -> WallProblem:
    """The problem of one window, which starts from the temperatures `previous`."""
    ends = layer_ends(slab)
    temperatures = previous(ends)
    linear = _checked(survey(slab, temperatures, window.start, window.end))
    planes = admittances(slab, linear, window.end - window.start)
    grading = _grading(slab, run, window, linear, planes.middle)
    diffusivity = linear.conductivity / linear.capacity
    sharp = sharp_layers(slab, diffusivity, window.start)
    if not slab.starts_uniform:  # the network must hold the whole profile, not only what has changed
        carried = sharp & np.array([layer.material.is_linear for layer in slab.solids])
        grading["reach"] = np.maximum(grading["reach"], ~carried * 10 * np.diff(slab.edges))

    unit = chebyshev_nodes(2 * resolution[0])
    axes = [Graded(*ends[i], **pick(grading, i)) for i in range(len(ends))]
    depths = np.stack([axis.at(axis.place(unit)) for axis in axes])
    return WallProblem(
        slab=slab,
        time=SquareRoot(window.start, window.end, window.origin),
        grading=grading,
        offset=temperatures.mean(axis=1) * ~sharp,
        corners=corners_of(slab, diffusivity, sharp),
        pinned=float(window.start == slab.begin and slab.starts_uniform and run.smoothness >= 1),
        rise=run.rise,
        planes=planes,
        faces=face_admittances(slab, linear, planes),
        start=Points(np.stack([depths, np.full_like(depths, window.start)], -1), previous(depths)),
        extras=tuple(extra.within(slab, window.start, window.end) for extra in extras),
        resolution=resolution,
    )


def _grading(
    slab: Slab, run: Outline, window: Window, linear: Survey, middle: np.ndarray
) -> dict[str, np.ndarray]:
    """Resolve each side of a layer that heat can have reached, on the scale that it diffuses."""
    thickness, speed = np.diff(slab.edges), np.sqrt(linear.conductivity / linear.capacity)
    elapsed = np.sqrt(window.end - slab.begin)
    distance = np.r_[0, np.cumsum(thickness / speed)] / elapsed  # in diffusion lengths
    from_front, from_back = (
        active * np.exp(-((away / 5) ** 2))
        for active, away in zip(run.active, (distance, distance[-1] - distance), strict=True)
    )
    floor = 1.0 if run.everywhere else 1e-3
    return {
        "fine": 1.2 * speed * np.sqrt(window.end - window.start),
        "reach": 12 * speed * elapsed,
        "at_low": np.maximum(from_front[:-1], floor),
        "at_high": np.maximum(from_back[1:], floor),
        "span": np.clip(np.sqrt(thickness * middle / linear.conductivity), 0.1, 1),
    }


def _checked(linear: Survey) -> Survey:
    if not (linear.conductivity > 0).all():
        layer = np.argmin(linear.conductivity > 0)
        raise ComputationError(f"the conductivity of solid layer {layer} is no longer positive")
    return linear
