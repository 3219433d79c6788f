"""A `HeatEquation` in strong form at fixed points, for a peer whose network has an output for each region.

The residuals are the equation's own: they are scaled so as to need no weights, and they join the regions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import qmc

from thermojax import pinn
from thermojax.pinn.problem import Site


class Collocation:
    """`rows` holds an array for each of the `terms`, the interior first.

    A row is a point, a normal, and the regions on its two sides.
    """

    def __init__(self, equation: pinn.HeatEquation, interior: int, each_condition: int) -> None:
        boxes = equation.boxes()
        self.equation, self.terms, self.box, self.regions = equation, equation.terms(), boxes[0], len(boxes)
        corners, end = equation.domain.mesh.points, [equation.duration] if equation.duration else []
        self.low, self.high = np.r_[corners.min(0), [0] * len(end)], np.r_[corners.max(0), end]
        self.inputs = len(self.low)
        self.rows = [
            self._sample(one, interior if one.name == "pde" else each_condition) for one in self.terms
        ]

    def _sample(self, term, count):
        """Equally many in each of the term's patches."""
        rows, duration = [], self.equation.duration
        shares = np.array_split(np.arange(count), len(term.patches))
        for seed, (patch, owners, share) in enumerate(zip(term.patches, term.owners, shares, strict=True)):
            unit = qmc.Halton(patch.freedom + 1, seed=seed).random(len(share))
            points, normals = patch.place(unit[:, :-1])
            times = [unit[:, -1] * duration * (patch.time != "low")] if duration else []
            sides = np.tile([owners[0], owners[-1]], (len(share), 1))
            rows.append(np.column_stack([points, *times, normals, sides]))
        return np.vstack(rows)

    def scaled(self, point):
        """The network's input, between -1 and 1."""
        return 2 * (point - self.low) / (self.high - self.low) - 1

    def value(self, network, point, region):
        return self.box.offset + self.box.gain * (network(point) * (jnp.arange(self.regions) == region)).sum()

    def residual(self, index, network, row):
        """Of one term at one row. `network` maps a point to its outputs."""
        term = self.terms[index]
        fields = [
            lambda *point, region=region: self.value(network, jnp.stack(point), region)
            for region in row[-2:][: len(term.owners[0])]
        ]
        site = Site(None, tuple(row[: self.inputs]), None, row[self.inputs : -2])
        return jnp.atleast_1d(term.residual(site, *fields))


@dataclass(frozen=True)
class Trained:
    """A peer's result, as `pinn.compare` takes it."""

    collocation: Collocation
    network: Callable
    parameters: int

    def __call__(self, points):
        regions = self.collocation.equation.locate(points)
        return jax.vmap(partial(self.collocation.value, self.network))(points, regions)
