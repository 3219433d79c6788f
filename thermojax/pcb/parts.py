"""Completing the U-Net's mask, so that each warm part is a region of its own.

The network scales a frame by its hottest part. Here each part is outlined at its own contrast instead.
"""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from thermojax.pcb.descriptors import MaskRegion, find_regions
from thermojax.pcb.segmentation.network import rise_of
from thermojax.pcb.surroundings import MISFIT, enlarged, halos, local_rises, of_regions, surroundings

PART_RISE = 4.5  # K over its surroundings: 5 K, less a margin for the error of a rise
_STRONG_RISE, _FAINT = (
    15.0,
    1 / 3,
)  # a faint part rises less than this in K, and than this of the highest rise
_CELLS = 160  # along the longer side of the finest grid that is searched
_MOST_CANDIDATES, _MOST_SOURCES = 2000, 6
_LEAST_PIXELS = 3  # fewer are defective pixels
_LARGEST = 0.15  # of the frame; a larger plateau may be the board itself
_OUTLINES = (0.5, 0.62, 0.75, 0.87)  # fractions of the rise: half, unless that joins a hotter neighbour
_LEAST_DIP = 1.8  # K from a peak down to its outline
_GAP = 0.25  # of its width, from a part on a flank to its source: copper that only carries heat is nearer
_TIP = 0.7  # a region that is all above this fraction of its rise is only the tip of a part
_SADDLE = 0.8  # two peaks are two parts if the pass between them is below this fraction of the lower's rise

_Found = tuple[tuple[slice, slice], np.ndarray, float]  # a part's window, its pixels there, and its rise


class Parts(NamedTuple):
    """A frame's warm parts.

    Attributes:
        mask: The network's, with the parts that it missed and a gap between neighbours.
        faint: The mask of the parts that a much hotter one dwarfs.
        rises: By the (row, column) of its peak, each region's rise above its own surroundings, K.
    """

    mask: np.ndarray
    faint: np.ndarray
    rises: dict[tuple[int, int], float]


def find_parts(temperature: np.ndarray, mask: np.ndarray) -> Parts:
    """The parts of a frame in °C, in which the network marked `mask`."""
    frame, known = rise_of(temperature)
    regions = find_regions(frame, mask)
    mask, faint, added = _with_missed(frame, known, mask, regions)
    board = float(np.median(frame[:: max(len(frame) // 32, 1), :: max(frame.shape[1] // 32, 1)]))
    every = mask | faint
    regions = find_regions(frame, every) if added else regions
    if cuts := [(r.window, gaps) for r in regions if (gaps := _gaps(frame, r, board)) is not None]:
        for window, gaps in cuts:
            every[window] &= ~gaps
        mask, faint, regions = mask & every, faint & every, find_regions(frame, every)
    rises, misfits = local_rises(frame, every, regions)
    # No plane fits a steep flank, so the strong parts' halos are subtracted, and the rest is searched again.
    if sources := list(compress(regions, rises >= _STRONG_RISE))[:_MOST_SOURCES]:
        cell = -(-max(frame.shape) // _CELLS) | 1
        each = halos(frame, every, sources, cell)
        rest = frame - enlarged(each.sum(0), cell, frame.shape)
        for window, pixels, rise in (found := list(_on_flanks(frame, rest, every, sources))):
            strong, weak = (kind[window][_dilated(pixels, 1)].any() for kind in (mask, faint))
            dwarfed = weak or (_dwarfed(rise, rises.max()) and not strong)
            (faint if dwarfed else mask)[window] |= pixels & known[window]
        if found:
            regions = find_regions(frame, every := mask | faint)
            rises, misfits = local_rises(frame, every, regions)
        for index, region in enumerate(regions):
            own = np.array([source.box == region.box for source in sources])
            if _beside(compress(sources, ~own), region.centroid, max(region.pixels.shape)):
                alone = rest + enlarged(each[own][0], cell, frame.shape) if own.any() else rest
                (rise,), (misfit,) = local_rises(alone, every, [region])
                rises[index] = rise if misfit < min(misfits[index], MISFIT * rise) else rises[index]
    peaks = [_peak(temperature, region) for region in regions]
    return Parts(mask, faint, dict(zip(peaks, rises.tolist(), strict=True)))


def _beside(sources: Iterable[MaskRegion], points: Any, widths: Any) -> Any:
    """Whether parts of these widths in pixels, at column + i row, lie on the flank of a source."""
    return np.any([abs(points - s.centroid) < 2 * (widths + max(s.pixels.shape)) for s in sources], 0)


def _highest(rises: np.ndarray) -> np.ndarray:
    """The candidates that may be parts, the highest first."""
    return np.argsort(-rises)[: np.count_nonzero(rises > 0.8 * PART_RISE)]


def _dwarfed(rise: float, highest: float) -> bool:
    return rise < min(_STRONG_RISE, _FAINT * highest)


def _on_flanks(
    frame: np.ndarray, rest: np.ndarray, every: np.ndarray, sources: list[MaskRegion]
) -> Iterator[_Found]:
    """The parts that show in `rest`, which is the frame less the halos of `sources`, new or in `every`."""
    settled = np.zeros_like(every)
    for source in sources:
        settled[source.window] |= source.pixels
    rows, columns, radii = _candidates(rest, settled)
    near = _beside(sources, columns + 1j * rows, radii) & (frame[rows, columns] > _LEAST_DIP)
    rows, columns, radii = rows[near], columns[near], radii[near]
    around = surroundings(rest, every, columns + 1j * rows, radii, rest[rows, columns])
    rises = rest[rows, columns] - around.level
    # Where a halo does not explain the ground, as in a corner of the board, subtracting it makes bumps.
    explained = ~around.stepped & (frame[rows, columns] > 0.75 * rises)
    for i in _highest(rises * explained):
        if not (part := _part(rest, settled, rows[i], columns[i], *(each[i] for each in around[:3]))):
            continue
        window, pixels, _ = part
        touched = cv2.connectedComponents(every[window].view(np.uint8))[1][_dilated(pixels, 1)]
        gap = cv2.distanceTransform((~settled[window]).view(np.uint8), cv2.DIST_L2, 5)[pixels].min() - 1
        if gap > _GAP * np.count_nonzero(pixels) ** 0.5 and len(np.unique(touched[touched > 0])) < 2:
            settled[window] |= pixels
            yield part


def _peak(temperature: np.ndarray, region: MaskRegion) -> tuple[int, int]:
    """Found again in °C, since rounding can make two rises equal."""
    at = int(np.where(region.pixels, temperature[region.window], -np.inf).argmax())
    return region.box[0] + at // region.pixels.shape[1], region.box[1] + at % region.pixels.shape[1]


def _with_missed(
    frame: np.ndarray, known: np.ndarray, mask: np.ndarray, regions: list[MaskRegion]
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The completed mask, the faint parts', and whether any was added."""
    mask, faint, settled, highest, added = mask.copy(), np.zeros_like(mask), mask.copy(), 0.0, False
    seeds = []
    for region, level in zip(regions, of_regions(frame, mask, regions).level, strict=True):
        seeds += _flats_beside(frame, mask, region, level)
        highest = max(highest, region.peak - level)
        if _is_tip(frame, mask, region, level):
            settled[region.window] &= ~region.pixels
    rows, columns, radii = _candidates(frame, settled)
    peaks = frame[rows, columns]
    around = surroundings(frame, settled, columns + 1j * rows, radii, peaks)
    rises = peaks - around.level
    # A corner of the board is no part, though it stands above the bench, and nor is a gap between cold cans.
    rises[(peaks < _LEAST_DIP) & (around.stepped | (around.level < -_STRONG_RISE))] = 0
    caps = np.where(around.stepped, peaks, np.inf)  # beside a step, only the rise above the board is sure
    seeds += [(caps[i], (rows[i], columns[i], *(each[i] for each in around[:3]))) for i in _highest(rises)]
    for cap, seed in seeds:
        part = _part(frame, settled, *seed)
        if not part and cap == np.inf:
            part = _trace(frame, settled, *seed[:3])
        if part:
            window, pixels, rise = *part[:2], min(part[2], cap)
            highest, added = max(highest, rise), True
            dwarfed = _dwarfed(rise, highest) and not mask[window][pixels].any()
            (faint if dwarfed else mask)[window] |= pixels & known[window]
            settled[window] |= pixels
    return mask, faint, added


def _is_tip(frame: np.ndarray, mask: np.ndarray, region: MaskRegion, level: float) -> bool:
    """Whether the network's outline lies far above half of the part's rise, on both of its sides."""
    rise, (top, left, bottom, right) = region.peak - level, region.box
    if frame[region.window][region.pixels].min() < level + _TIP * rise:
        return False
    window = slice(max(top - 1, 0), bottom + 1), slice(max(left - 1, 0), right + 1)
    rim = frame[window][_dilated(mask[window], 1) & ~mask[window]]
    return bool(2 * np.count_nonzero(rim > level + rise / 2) > rim.size)


def _flats_beside(frame: np.ndarray, mask: np.ndarray, region: MaskRegion, level: float) -> list[Any]:
    """Seeds for `_part` at the flattest hot places around a region. A package that touches it is no blob."""
    radius = np.count_nonzero(region.pixels) ** 0.5
    points = region.centroid + radius * np.linspace(0.6, 1.5, 7)[:, None] * np.exp(
        np.arange(16) * np.pi / 8 * 1j
    )
    at = points.imag.clip(0, len(frame) - 1).astype(int), points.real.clip(0, frame.shape[1] - 1).astype(int)
    excess = np.where(mask[at], np.nan, frame[at] - level)
    change = np.maximum(abs(excess[2:] - excess[1:-1]), abs(excess[:-2] - excess[1:-1]))
    flat = np.argwhere((excess[1:-1] > _STRONG_RISE) & (change < 0.05 * excess[1:-1]))
    chosen = flat[np.argsort(change[*flat.T])[:4]]
    return [(np.inf, (at[0][i + 1, j], at[1][i + 1, j], level, 0j, radius)) for i, j in chosen]


def _square(reach: int) -> np.ndarray:
    return np.ones((2 * reach + 1,) * 2, np.uint8)


def _dilated(pixels: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(pixels.view(np.uint8), _square(reach)).view(bool)


def _joined(pixels: np.ndarray, seed: tuple[int, int]) -> np.ndarray:
    """Those of `pixels` that are connected to `seed`."""
    filled = pixels.astype(np.uint8, order="C")  # OpenCV writes to no other
    cv2.floodFill(filled, None, seed[::-1], (2,), flags=8)
    return (filled == 2) & pixels


def _pooled(combine: np.ufunc, values: np.ndarray, step: int) -> np.ndarray:
    for _ in "yx":
        count = len(values) // step
        values = np.ascontiguousarray(combine.reduce(values[: count * step].reshape(count, step, -1), 1).T)
    return values


def _candidates(frame: np.ndarray, settled: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows, columns and least radii of blobs: the maxima of a white top-hat on each level of a pyramid."""
    cell, found = min(-(-max(frame.shape) // _CELLS), *frame.shape), list[tuple[np.ndarray, ...]]()
    level = _pooled(np.maximum, frame, cell)  # the maximum keeps tiny parts
    while not found or min(level.shape) >= 12:
        top_hat = cv2.morphologyEx(level, cv2.MORPH_TOPHAT, _square(3))
        smooth = top_hat + 3 * cv2.blur(top_hat, (3, 3))  # which peaks in the middle of a flat top
        cells = np.flatnonzero((top_hat > PART_RISE / 3) & (smooth >= cv2.dilate(smooth, _square(1))))
        rows, columns = cell * np.array(np.divmod(cells, level.shape[1]))
        if found:
            rows, columns = rows + cell // 2, columns + cell // 2
        else:  # the hottest pixel of the cell
            down, across = np.divmod(np.arange(cell**2), cell)
            best = frame[rows[:, None] + down, columns[:, None] + across].argmax(1)
            rows, columns = rows + down[best], columns + across[best]
        found.append((rows, columns, np.full(len(rows), 2.0 * cell), top_hat.take(cells)))
        cell, level = 2 * cell, _pooled(np.add, level, min(2, *level.shape)) / 4
    rows, columns, radii, heights = map(np.concatenate, zip(*found, strict=True))
    free = np.flatnonzero(~settled[rows, columns])
    kept = free[np.argsort(-heights[free])[:_MOST_CANDIDATES]]
    return rows[kept], columns[kept], radii[kept]


def _part(
    frame: np.ndarray, settled: np.ndarray, row: int, column: int, level: float, slope: complex, radius: float
) -> _Found | None:
    """The window, pixels and rise of the part here, if it is within twice `radius` and clear of `settled`."""
    if settled[row, column]:
        return None
    reach = int(2 * radius) + 2
    down, across = (
        np.arange(max(-reach, -at), min(reach + 1, side - at))
        for at, side in zip((row, column), frame.shape, strict=True)
    )
    window = slice(row + down[0], row + down[-1] + 1), slice(column + across[0], column + across[-1] + 1)
    seed, others = (-int(down[0]), -int(across[0])), settled[window]
    excess = frame[window] - (level + slope.imag * down[:, None]).astype(np.float32)
    excess -= (slope.real * across).astype(np.float32)
    pixels = _summit(excess, seed, others | (abs(down) == reach)[:, None] | (abs(across) == reach))
    if pixels is None and excess[seed] > _STRONG_RISE and others.any():
        pixels = _terrace(frame[window] - np.float32(level), seed, others, 2 + max(frame.shape) // 320)
    if pixels is None:
        return None
    outside = _joined(np.pad(~pixels, 1, constant_values=True), (0, 0))[1:-1, 1:-1]  # shiny pads make holes
    pixels = _joined(~outside & ~_dilated(others, 1), seed)
    if not _LEAST_PIXELS <= np.count_nonzero(pixels) <= _LARGEST * frame.size:
        return None
    return (window, pixels, rise) if (rise := float(excess[pixels].max())) >= PART_RISE else None


def _trace(frame: np.ndarray, settled: np.ndarray, row: int, column: int, level: float) -> _Found | None:
    """As `_part`, for one too long and thin to lie within its ring."""
    if settled[row, column] or (rise := float(frame[row, column] - level)) < PART_RISE:
        return None
    pixels = _joined(frame > level + rise / 2, (row, column))
    count, peak = np.count_nonzero(pixels), float(frame[pixels].max() - level)
    if (pixels & settled).any() or peak > 1.25 * rise or not _LEAST_PIXELS <= count <= _LARGEST * frame.size:
        return None
    return (slice(None), slice(None)), pixels & ~_dilated(settled, 1), peak


def _summit(excess: np.ndarray, seed: tuple[int, int], beyond: np.ndarray) -> np.ndarray | None:
    """The inside of the lowest of the `_OUTLINES` that closes around `seed` without reaching `beyond`."""
    for fraction in _OUTLINES:
        if (1 - fraction) * excess[seed] < _LEAST_DIP:
            break
        if not (beyond & (pixels := _joined(excess > fraction * excess[seed], seed))).any():
            return pixels
    return None


def _terrace(excess: np.ndarray, seed: tuple[int, int], others: np.ndarray, edge: int) -> np.ndarray | None:
    """A package that touches a hotter one has no dip, but a flat top and edges `edge` pixels wide."""
    flat = (abs(excess - excess[seed]) < 0.12 * excess[seed]) & ~others
    # An opening removes the strips of the neighbour's halo that are as warm.
    pixels = _dilated(_joined(~_dilated(~flat, edge), seed), edge)
    rim = _dilated(pixels, 1) & ~pixels
    if not rim.any() or rim[[0, -1]].any() or rim[:, [0, -1]].any():
        return None
    sharp = _dilated(excess < excess[seed] / 2, edge)[rim]
    return pixels if sharp.mean() > 0.4 and _dilated(others, edge)[rim].any() else None


def _gaps(frame: np.ndarray, region: MaskRegion, board: float) -> np.ndarray | None:
    """Within its box, the watershed lines between the parts of a region that holds several."""
    step = min(max(region.pixels.shape) // 64 + 1, *region.pixels.shape)
    lowest = float(frame[region.window][region.pixels].min())
    board = board if board < lowest else 2 * lowest - region.peak
    values = _pooled(np.minimum, np.where(region.pixels, frame[region.window] - board, 0), step)
    cores, top = np.zeros(values.shape, int), float(values.max())
    for level in np.linspace(min(lowest - board, 0.6 * top), _SADDLE * top, 20).tolist():
        count, labels = cv2.connectedComponents((values > level).view(np.uint8))
        if count < 3:  # one is the background
            continue
        summits = np.bincount(labels[values > max(level / _SADDLE, level + _LEAST_DIP)], minlength=1)
        if len(high := np.flatnonzero(summits >= _LEAST_PIXELS)) > 1:
            for label in high:  # a higher level may divide a core again
                cores[cores == cores[labels == label].max()] = 0
                cores[labels == label] = cores.max() + 1
    if not cores.any():
        return None
    from skimage.segmentation import watershed

    cores = np.pad(cores.repeat(step, 0).repeat(step, 1), [(0, side % step) for side in region.pixels.shape])
    basins = watershed(-frame[region.window], cores, connectivity=2, mask=region.pixels)
    rest = region.pixels & (ndimage.maximum_filter(basins, 3) == basins)
    pieces = ndimage.label(rest, _square(1))[0]  # a gap can cut slivers off a basin's rim
    return np.asarray(region.pixels & ~np.isin(pieces, pieces[(cores > 0) & rest]))
