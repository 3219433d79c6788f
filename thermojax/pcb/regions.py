"""The connected regions of a mask, each with its peak."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class Region:
    box: tuple[int, int, int, int]  # top, left, and one past the bottom and the right
    pixels: np.ndarray  # bool, within the box
    row: int  # of the peak
    column: int
    peak: float

    @property
    def centroid(self) -> complex:
        """Column + i row (Eqs. 3 and 4)."""
        top, left, bottom, right = self.box
        across, down = self.pixels.sum(0), self.pixels.sum(1)
        return complex(across @ np.arange(left, right), down @ np.arange(top, bottom)) / int(down.sum())


def find_regions(temperature: np.ndarray, mask: np.ndarray) -> list[Region]:
    """Hottest first. Pixels that touch at a corner are joined; a region of nothing but NaNs is left out."""
    if not mask.any():
        return []
    # Labelling costs by the pixel, so each run of empty rows or columns shrinks to one.
    rows, columns = (np.flatnonzero(used | np.roll(used, 1)) for used in (mask.any(1), mask.any(0)))
    labels = ndimage.label(mask[rows][:, columns], np.ones((3, 3)))[0]
    regions = []
    for label, (down, across) in enumerate(ndimage.find_objects(labels), 1):
        pixels, top, left = labels[down, across] == label, int(rows[down.start]), int(columns[across.start])
        bottom, right = top + pixels.shape[0], left + pixels.shape[1]
        part = temperature[top:bottom, left:right]
        values = np.where(pixels & np.isfinite(part), part, -np.inf)
        row, column = divmod(int(values.argmax()), pixels.shape[1])
        if (peak := float(values[row, column])) > -np.inf:
            regions.append(Region((top, left, bottom, right), pixels, top + row, left + column, peak))
    return sorted(regions, key=lambda region: -region.peak)
