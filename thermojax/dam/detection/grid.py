"""A frame, or a window of it, averaged into square cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage


@dataclass(frozen=True, eq=False)
class Grid:
    """`values[row, column]` are 0 where not `valid`. `origin` is the top left corner, in m down and right."""

    values: np.ndarray
    valid: np.ndarray
    cell: float
    origin: tuple[float, float] = (0.0, 0.0)

    @property
    def size(self) -> np.ndarray:
        """Height and width in m."""
        return self.cell * np.array(self.values.shape)

    @cached_property
    def plane(self) -> np.ndarray:
        """[3, row, column]: a level, and ramps that rise by 1 down and across the grid."""
        down, across = ((np.arange(n) + 0.5) / n - 0.5 for n in self.values.shape)
        return np.stack(np.broadcast_arrays(1.0, down[:, None], across))

    @cached_property
    def waves(self) -> tuple[np.ndarray, np.ndarray]:
        """The wavenumbers of the cosine transform down and across, in rad/m."""
        down, across = (np.pi * np.arange(n) / (n * self.cell) for n in self.values.shape)
        return down, across

    @cached_property
    def wavenumber(self) -> np.ndarray:
        return np.hypot(self.waves[0][:, None], self.waves[1])

    def less(self, values: np.ndarray | float) -> "Grid":
        return Grid(np.where(self.valid, self.values - values, 0), self.valid, self.cell, self.origin)

    def window(self, low: np.ndarray, high: np.ndarray) -> "Grid":
        """The cells between two corners in m."""
        first = np.clip((low - self.origin) // self.cell, 0, np.array(self.values.shape) - 4).astype(int)
        last = np.maximum(np.ceil((high - self.origin) / self.cell).astype(int), first + 4)
        part = slice(first[0], last[0]), slice(first[1], last[1])
        return Grid(self.values[part], self.valid[part], self.cell, tuple(self.origin + first * self.cell))

    def coarser(self, factor: int) -> "Grid":
        """Means of the valid cells in blocks. The last blocks may overhang the grid."""
        starts = [np.arange(0, n, factor) for n in self.values.shape]

        def sums(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(np.add.reduceat(values, starts[1], 1, np.float64), starts[0], 0)

        counts = sums(self.valid)
        valid = counts >= factor**2 / 4
        means = np.where(valid, sums(self.values) / np.maximum(counts, 1), 0)
        return Grid(means, valid, self.cell * factor, self.origin)

    def smoothed(self, sigma: float) -> np.ndarray:
        """A Gaussian mean of the valid cells, over `sigma` in m."""
        total, weight = (
            ndimage.gaussian_filter(values, sigma / self.cell, output=np.float64)
            for values in (self.values, self.valid)
        )
        return total / np.maximum(weight, 1e-6)
