"""Train a family of walls, with ever larger networks until the surface is within a tolerance.

Each layer's network is separable: a polynomial in the void's depth and thickness gives the output weights
of a hidden layer in (x, t). No residual differentiates along depth or thickness, so on a Chebyshev grid of
those the least squares over all four coordinates fall apart into one small block for each node.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.conduction.pytree import as_float
from thermojax.conduction.slab import Slab
from thermojax.errors import InputError
from thermojax.pinn.core.domain import stack
from thermojax.pinn.core.model import Model, initialise
from thermojax.pinn.core.parts import Callback, Recipe
from thermojax.pinn.core.problem import Points
from thermojax.pinn.core.session import Session, TrainingError, training_scope
from thermojax.pinn.gauss_newton import LastLayer
from thermojax.pinn.judge import reference_solution
from thermojax.pinn.parametric.family import VoidFamily
from thermojax.pinn.parametric.walls import Range, carry, cut_at_kink, resized
from thermojax.pinn.polynomials import Polynomials
from thermojax.pinn.samplers import Chebyshev
from thermojax.pinn.slab.posing import Outline, in_numpy, initial_state, outline, pose
from thermojax.pinn.slab.windows import Window, plan_windows
from thermojax.pinn.voids import locate_void, positive_number

DEGREES = (9, 7, 20, 12), (13, 15, 26, 16), (19, 27, 32, 20)  # along depth, thickness, x and t
CHECKED = 13, 7  # depths and thicknesses on which the error is measured, the ranges' ends among them
MARGIN = 1.25  # for the error between those
MAX_WINDOWS = 200


def train_parametric(
    slab: Slab,
    *,
    depths: tuple[float, float] = (0.02, 0.30),
    thicknesses: tuple[float, float] = (0.01, 0.20),
    void: int | None = None,
    tolerance: float = 0.02,
    callbacks: Sequence[Callback] = (),
    checkpoint: str | Path | None = None,
) -> VoidFamily:
    """Train once for every depth and thickness, in m, of the layer `void`. The wall's thickness is kept.

    It trains on residuals alone. A classical solver says when the front face is within `tolerance`
    kelvin, and it raises `TrainingError` if it never is. With the `checkpoint` of a finished training,
    the same call loads it.
    """
    void, tolerance = locate_void(slab, void), positive_number(tolerance, "tolerance")
    depth, thickness = _range(depths, "depths"), _range(thicknesses, "thicknesses")
    first, last = slab.edges[void - 1], slab.edges[void + 2]
    if not (first < depth.low and depth.high + thickness.high < last * (1 - 1e-9)):
        raise InputError(
            f"depths and thicknesses must keep the void between {first:g} and {last:g} m, inside the layers "
            f"next to it, but it would reach from {depth.low:g} to {depth.high + thickness.high:g} m"
        )
    with training_scope():
        # The thickest cover is the one that needs most grading.
        nominal = in_numpy(resized(slab, void, depth.high, (thickness.low * thickness.high) ** 0.5))
        ranges = depth, cut_at_kink(thickness, nominal.solids[void])
        session = Session(0, callbacks, checkpoint, (nominal, void, ranges, tolerance, DEGREES))
        sketch = outline(nominal)
        windows = plan_windows(nominal, sketch.smoothness, 0.1 * tolerance / sketch.rise)
        if len(windows) > MAX_WINDOWS:
            raise InputError(
                f"duration: the run needs {len(windows)} time windows, and the limit is {MAX_WINDOWS}"
            )
        plan = _Plan(nominal, void, ranges, sketch, windows)
        point, truth = plan.reference(tolerance / 50)
        for degrees in DEGREES:
            family = plan.march(degrees, session)
            errors = abs(np.asarray(family.temperature(**point)) - truth)
            surface, anywhere = float(errors[..., 0].max()), float(errors.max())
            family = replace(family, surface_error=surface, max_error=anywhere, seconds=session.seconds)
            if surface <= tolerance / MARGIN:
                break
    if not surface <= tolerance:
        raise TrainingError(
            f"the parametric PINN is off by up to {surface:.2g} K at the surface, which misses the tolerance "
            f"of {tolerance:g} K; narrow the ranges",
            family,
        )
    return family


def _range(values: Any, name: str) -> Range:
    ends = as_float(values, name)
    if np.shape(ends) != (2,) or not 0 < ends[0] < ends[1] < np.inf:
        raise InputError(f"{name} must be two positive lengths in m, the smaller first, not {values!r}")
    return Range(ends)


@dataclass(frozen=True)
class _Plan:
    nominal: Slab
    void: int
    ranges: tuple[Range, Range]
    sketch: Outline
    windows: list[Window]

    def reference(self, tolerance: float) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Arguments for `VoidFamily.temperature`, and what it should give."""
        axes = [np.geomspace(axis.low, axis.high, n) for axis, n in zip(self.ranges, CHECKED, strict=True)]
        walls = np.array(list(product(*axes)))
        x = self.nominal.thickness * np.linspace(0, 1, 12) ** 2.5
        count = max(6, 32 // len(self.windows))
        t = np.concatenate([np.linspace(start, end, count + 1)[1:] for _, start, end in self.windows])
        t = (
            np.r_[t[0] * np.array([1e-3, 0.03, 0.3]), t] if t[0] > 0 else t[t >= 0]
        )  # a sudden start is hardest
        slabs = (resized(self.nominal, self.void, *wall) for wall in walls)
        truth = np.array([reference_solution(slab, t, x, tolerance).temperature() for slab in slabs])
        return {"x": x, "t": t, "depth": walls[:, 0], "thickness": walls[:, 1]}, truth

    def march(self, degrees: tuple[int, ...], session: Session) -> VoidFamily:
        nominal, nodes = self.nominal, list(map(Range.nodes, self.ranges, degrees))
        layers = np.arange(len(nominal.solids))[:, None]
        networks = initialise(partial(Polynomials, degrees=degrees[2:]), len(layers), 0)
        recipe, resolution = Recipe([LastLayer()], None, Chebyshev()), (degrees[2] + 8, degrees[3] + 4)
        slabs = [resized(nominal, self.void, *node) for node in product(*nodes)]
        states = [initial_state(slab) for slab in slabs]
        models, weights, blocks = [], list[np.ndarray](), len(self.windows) * len(slabs)
        for window in self.windows:
            shared = pose(nominal, self.sketch, window, self.sketch.initial, resolution)
            shared = shared.replace(grading=shared.grading | {"span": np.ones(len(layers))})
            models.append(Model(networks, stack(shared.boxes())))
            depths, times = np.moveaxis(shared.start.coordinates, -1, 0)
            for index, slab in enumerate(slabs):
                # Stretched with its layer, the grading gives every wall the same hidden units.
                stretch = np.diff(slab.edges) / np.diff(nominal.edges)
                grading = shared.grading | {
                    name: shared.grading[name] * stretch for name in ("fine", "reach")
                }
                x = carry(depths, layers, nominal, slab)
                start = Points(np.stack([x, times], -1), states[index](x))
                problem = shared.replace(slab=slab, grading=grading, start=start)
                model, _, failure = session.fit(problem, networks, recipe, window=(len(weights), blocks))
                if failure:
                    raise TrainingError(failure)
                states[index] = partial(model.at_time, window.end)
                weights.append(model.networks.weights[0])
        ends = np.array([window.end for window in self.windows])
        output = np.moveaxis(np.reshape(weights, (len(ends), *map(len, nodes), *weights[0].shape)), 0, 2)
        return VoidFamily(nominal, self.void, self.ranges, ends, stack(models), output)
