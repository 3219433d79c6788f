"""What counts as a hot spot: the region around a fault above half of that fault's own rise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from thermojax.pcb.boards.shapes import Grid

LEAST_RISE = 4.0  # K
LEAST_SHARE = 0.35  # of the hottest spot's rise
LARGEST_AREA = 0.2  # of the frame


class Cause(NamedTuple):
    kind: str
    centre: complex
    size: float


@dataclass(frozen=True)
class Spot:
    """A true hot spot of a simulated board."""

    row: int  # of its peak
    column: int
    kind: str
    peak_c: float  # without noise
    rise_k: float  # over the board


def ordinary_rise(hottest: float) -> float:
    """The most that a sound part adds, in K, beside a fault that rises by `hottest`: well short of a spot."""
    return 0.24 * hottest if hottest else LEAST_RISE / 2


def find_truth(
    clean: np.ndarray, board_c: float, causes: list[Cause]
) -> tuple[np.ndarray, list[Spot]] | None:
    """The mask and the spots, hottest first, of a noise-free frame; None if they are not clear-cut."""
    frame, mask, spots = Grid(clean.shape), np.zeros(clean.shape, bool), []
    base = max(board_c, float(np.median(clean[::2, ::2])))
    for kind, centre, size in causes:
        (top, left), (bottom, right) = (
            frame.index(centre + way * (0.4 * size + 0.01)) for way in (-1 - 1j, 1 + 1j)
        )
        near = clean[top : bottom + 1, left : right + 1]
        row, column = np.add(np.unravel_index(near.argmax(), near.shape), (top, left)).tolist()
        peak = float(clean[row, column])
        if peak - base < LEAST_RISE:
            return None
        for _ in range(2):  # the region may hold a hotter place than the cause's own
            labels = ndimage.label(clean >= (peak + base) / 2)[0]
            region = labels == labels[row, column]
            row, column = divmod(int(np.where(region, clean, base).argmax()), clean.shape[1])
            if clean[row, column] == peak:
                break
            peak = float(clean[row, column])
        (box,) = ndimage.find_objects(region.view(np.uint8))
        # Shiny pads inside a spot are as hot as the rest of it.
        gaps = ndimage.label(np.pad(~region[box], 1, constant_values=True))[0]
        region[box] = gaps[1:-1, 1:-1] != gaps[0, 0]
        if (region & mask).any() or region.mean() > LARGEST_AREA:
            return None
        mask |= region
        spots.append(Spot(row, column, kind, peak, peak - base))
    spots.sort(key=lambda spot: -spot.rise_k)
    return None if spots and spots[-1].rise_k < LEAST_SHARE * spots[0].rise_k else (mask, spots)
