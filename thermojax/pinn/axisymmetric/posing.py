"""From a wall and a radius to graded subdomains, and weighted points on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution
from thermojax.pinn.axisymmetric.residuals import Local, VoidProblem, regions
from thermojax.pinn.core.domain import Axis, Box, Graded, SquareRoot, stack
from thermojax.pinn.core.problem import Points
from thermojax.pinn.slab.windows import Window

FAR = 5.0  # diffusion lengths beyond the rim, where the void is no longer felt
# These three are fits to trials against finite volumes.
CONSERVE = 10.0  # extra weight on heat that is lost across a side
JOIN = 3.0  # and on a mismatch of temperature
CORNER = 0.2  # of `fine`: the distance from a corner within which residuals count for less

# The fields of every subdomain at r and x [subdomain, point], at one time.
Snapshot = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Geometry:
    """A wall whose layer `void` reaches only to `radius`, and the solved wall without it."""

    slab: Slab
    void: int
    radius: float
    sound: Solution

    def materials(self) -> tuple[np.ndarray, np.ndarray]:
        """Each subdomain's conductivity and heat capacity."""
        layers = [layer for layer in self.sound.slab.solids for _ in range(2)]
        layers[2 * self.void] = self.slab.solids[self.void]
        conductivity = np.array([layer.conductivity() for layer in layers], float)
        return conductivity, np.array([layer.material.heat_capacity for layer in layers], float)

    @property
    def spread(self) -> float:
        """How far heat diffuses in the sound wall over the run."""
        conductivity, capacity = self.materials()
        return float(np.sqrt((conductivity / capacity)[1::2].max() * self.slab.duration))

    @property
    def extent(self) -> float:
        return self.radius + FAR * self.spread

    @property
    def fine(self) -> float:
        """The scale beyond which the axes are graded. A finer one starves the rest of the wall."""
        depth, thickness = self.slab.edges[self.void], self.slab.solids[self.void].thickness
        return min(depth, thickness, self.radius, self.spread)

    def boxes(self, window: Window) -> list[Box]:
        """Graded towards the void's two corners."""
        time, edges = SquareRoot(window.start, window.end, window.origin), self.slab.edges
        scales = self.fine, 10 * self.spread + 10 * self.fine
        radial = (
            Graded(0.0, self.radius, *scales, 0.0, 1.0),
            Graded(self.radius, self.extent, *scales, 1.0, 0.0),
        )
        return [
            Box(
                (
                    r,
                    Graded(edges[i], edges[i + 1], *scales, float(i >= self.void), float(i <= self.void)),
                    time,
                )
            )
            for i in range(len(edges) - 1)
            for r in radial
        ]

    def pose(self, window: Window, previous: Snapshot, counts: tuple[int, ...]) -> VoidProblem:
        boxes, slab = self.boxes(window), self.slab
        points = {
            name: stack([self._sites(boxes[owner[0]], owner, sides, counts) for owner in owners])
            for name, (owners, sides) in regions(len(slab.solids)).items()
        }
        sites, local = points["initial"]
        points["initial"] = Points(sites, local._replace(temperature=previous(sites[..., 0], sites[..., 1])))
        source, faces = slab.solids[self.void].source, (slab.front, slab.back)
        return VoidProblem(boxes, *self.materials(), source, faces, points, 2 * self.void)

    def _sites(
        self, box: Box, owners: tuple[int, ...], sides: tuple[str | None, ...], counts: tuple[int, ...]
    ) -> Points:
        """A grid on one member's region, weighted by the temperature error that each mismatch causes.

        In two dimensions that is the heat lost in a point's cell over the conductivity, whatever the cell's
        size. So the wide cells count for most, and the singular corners cannot draw the fit to them.
        """
        lines = [_line(*each) for each in zip(box.axes, sides, counts, strict=True)]
        r, x, t = np.meshgrid(*(line for line, _ in lines), indexing="ij")
        dr, dx, dt = np.meshgrid(*(cells for _, cells in lines), indexing="ij")
        conductivity, capacity = self.materials()
        own, span = conductivity[list(owners)], box.axes[2].high - box.axes[2].low
        # What the void's own field gets wrong matters little to the wall, but it should be right too.
        softness = np.sqrt(min(own.min() / conductivity[owners[0] | 1], own.min() / own.max()))
        heat = dr * dx / own.max()
        if sides[:2] == (None, None):
            heat /= np.sqrt(dr / dx + dx / dr)  # across a thin cell, much of a residual cancels
            heat *= softness / (1 + capacity[owners[0]] / span * heat)
        else:
            heat *= CONSERVE / (1 + dr * dx / self.spread)
        corners = self.slab.edges[self.void : self.void + 2]
        away = np.hypot(r - self.radius, np.minimum(abs(x - corners[0]), abs(x - corners[1])))
        weight = away / (away + CORNER * self.fine) * (1 if sides[2] else np.sqrt(dt / span))

        sound = [np.zeros_like(r)] * 2
        if any(sides[:2]):
            depths, times = np.minimum(lines[1][0], self.slab.thickness), lines[2][0]
            sound = [
                np.broadcast_to(np.asarray(quantity(depths, times)).T, r.shape)
                for quantity in (self.sound.temperature, self.sound.flux)
            ]
        local = Local(*(array.ravel() for array in (JOIN * softness * weight, heat * weight, *sound)))
        return Points(np.stack([r, x, t], -1).reshape(-1, 3), local)


def _line(axis: Axis, side: str | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Chebyshev points along an axis and the length that each stands for, times their number."""
    if side:
        return np.array([getattr(axis, side)]), np.ones(1)
    table = axis.at(axis.place(np.linspace(0, 1, 1001)))
    marks = np.interp((1 - np.cos(np.linspace(0, np.pi, 2 * count + 1))) / 2, axis.fraction(table), table)
    return marks[1::2], np.diff(marks[::2]) * count
