"""Checks of the network's mask against the temperatures themselves."""

import numpy as np
from scipy import ndimage

from thermojax.pcb.regions import Region, find_regions

LEAST_RISE = 2.0  # K over its surroundings, for a region to be a hot spot
SURE_RISE = 10.0  # K, for a tiny spot that the network passed over
_SPECK = 9  # pixels
_REACH = 4  # pixels of surroundings on each side, at least
_FEWEST = 3  # pixels; fewer are taken for a defect of the detector


def screened(temperature: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Without the regions that do not rise over their surroundings, and with a tiny spot that was missed."""
    kept = mask.copy()
    for region in find_regions(temperature, mask):
        if not _stands_out(temperature, mask, region):
            top, left, bottom, right = region.box
            kept[top:bottom, left:right] &= ~region.pixels
    _add_tiny_spot(temperature, kept)
    return kept


def _around(box: tuple[int, int, int, int], margin: int, stride: int = 1) -> tuple[slice, slice]:
    top, left, bottom, right = box
    return (
        slice(max(top - margin, 0), bottom + margin, stride),
        slice(max(left - margin, 0), right + margin, stride),
    )


def _stands_out(temperature: np.ndarray, mask: np.ndarray, region: Region) -> bool:
    side = max(region.pixels.shape)
    window = _around(region.box, max(side, _REACH), max(side // 8, 1))
    values = temperature[window][~mask[window]]
    if not (values := values[np.isfinite(values)]).size:
        return True
    if region.peak - np.sort(values)[values.size // 2] < LEAST_RISE:
        return False
    # A speck with hotter pixels close by is a piece of something else's flank.
    near = temperature[_around(region.box, 2)]
    return int(region.pixels.sum()) > _SPECK or not (near > region.peak).any()


def _add_tiny_spot(temperature: np.ndarray, mask: np.ndarray) -> None:
    """The network can miss a spot of a few pixels, which matters most when it is the frame's hottest."""
    if not np.isfinite(temperature.flat[summit := temperature.argmax()]):
        summit = np.where(np.isfinite(temperature), temperature, -np.inf).argmax()
    row, column = divmod(int(summit), temperature.shape[1])
    window = _around((row, column, row + 1, column + 1), 2 * _REACH)
    if mask[window].any() or not np.isfinite(temperature[row, column]):
        return
    values, peak = temperature[window], temperature[row, column]
    known = np.isfinite(values)
    if (rise := peak - np.median(values[known])) < SURE_RISE:
        return
    labels = ndimage.label(known & (values > peak - rise / 2))[0]
    spot = labels == labels[row - window[0].start, column - window[1].start]
    enclosed = not (spot[[0, -1]].any() or spot[:, [0, -1]].any())
    if enclosed and np.count_nonzero(spot) >= _FEWEST:
        mask[window] |= spot
