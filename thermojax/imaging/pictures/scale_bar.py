"""Finding a picture's scale bar, and reading its palette.

A bar is a strip between two long straight edges, of one colour across, that runs smoothly along through many
colours and does not come back to any. The code looks for upright bars; level ones are found by transposing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from thermojax.imaging.pictures.matching import luma_chroma

EDGE = 14  # the least step, in any channel, at a bar's side
MIN_LENGTH = 0.15  # of the picture's side
MIN_SPAN = 90  # between a bar's two most different colours
MAX_UNEVENNESS = 7  # between its left and right


class Box(NamedTuple):
    """Pixels, in Pillow's order: `right` and `bottom` are the first outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def upright(self) -> bool:
        return self.bottom - self.top >= self.right - self.left

    def transposed(self) -> "Box":
        return Box(self.top, self.left, self.bottom, self.right)

    def slices(self, margin: int = 0) -> tuple[slice, slice]:
        rows = slice(max(self.top - margin, 0), self.bottom + margin)
        return rows, slice(max(self.left - margin, 0), self.right + margin)


def find_bar(rgb: np.ndarray) -> Box | None:
    """The colours of the scale bar, without its outline, in a uint8 RGB picture."""
    found = list(_upright_bars(rgb))
    found += [(score, box.transposed()) for score, box in _upright_bars(rgb.transpose(1, 0, 2))]
    return max(found)[1] if found else None


def read_bar(rgb: np.ndarray, box: Box) -> np.ndarray:
    """A bar's colours from cold to hot: from the bottom, or from the left."""
    strip = rgb[box.slices()]
    return _along(strip[::-1] if box.upright else strip.transpose(1, 0, 2))


def _along(strip: np.ndarray) -> np.ndarray:
    """The colour of each row, from the middle, where JPEG has mixed in least of the outline."""
    skip = strip.shape[1] // 3
    return strip[:, skip : strip.shape[1] - skip].mean(axis=1, dtype=np.float32)


def _upright_bars(rgb: np.ndarray) -> Iterator[tuple[float, Box]]:
    rows, columns = rgb.shape[:2]
    shortest = max(24, int(MIN_LENGTH * rows))
    if rows < shortest or columns < 5:
        return
    x, top, bottom = _long_edges(rgb, shortest)
    for i in range(len(x)):
        near = slice(*np.searchsorted(x, [x[i] + 3, x[i] + max(rows, columns) // 10]))
        tops, bottoms = np.maximum(top[i], top[near]), np.minimum(bottom[i], bottom[near])
        fits = bottoms - tops >= np.maximum(shortest, 3 * (x[near] - x[i]))
        # A farther edge would put the nearer ones inside the bar.
        for sides in list(zip(tops[fits], x[near][fits], bottoms[fits], strict=True))[:3]:
            if found := _as_bar(rgb, Box(int(x[i]), *map(int, sides))):
                yield found


def _long_edges(rgb: np.ndarray, shortest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The column to the right of each long upright edge, in order, and the rows where it starts and ends."""
    change = np.maximum(rgb[:, 1:], rgb[:, :-1]) - np.minimum(rgb[:, 1:], rgb[:, :-1])
    step = np.maximum(np.maximum(change[..., 0], change[..., 1]), change[..., 2])
    edge = (step >= EDGE).T
    kept = np.flatnonzero(edge.sum(axis=1) >= 0.7 * shortest)
    # An edge fades where the bar passes through the colour beside it.
    bridged = np.pad(edge[kept], ((0, 0), (shortest, shortest))).view(np.uint8)
    gap = shortest // 2 | 1
    solid = ndimage.maximum_filter1d(ndimage.minimum_filter1d(bridged, 5), 5)
    bridged = ndimage.minimum_filter1d(ndimage.maximum_filter1d(solid, gap), gap)
    line, row = np.nonzero(np.diff(bridged))
    line, top, bottom = line[::2], row[::2] + 1, row[1::2] + 1
    count = solid.cumsum(axis=1, dtype=np.int32)
    long = (bottom - top >= shortest) & (count[line, bottom] - count[line, top] >= 0.65 * (bottom - top))
    return kept[line[long]] + 1, top[long] - shortest, bottom[long] - shortest


def _as_bar(rgb: np.ndarray, between: Box) -> tuple[float, Box] | None:
    """How like a bar the strip between two edges is, and its exact box."""
    left, top, right, bottom = between
    inset = (right - left) // 4
    across = rgb[top:bottom, left + inset].astype(np.float32) - rgb[top:bottom, right - 1 - inset]
    if np.abs(luma_chroma(across)).sum() > 2 * MAX_UNEVENNESS * len(across):
        return None
    profile = luma_chroma(_along(rgb[:, left:right]))
    if np.linalg.norm(np.ptp(profile[top:bottom], axis=0)) < MIN_SPAN:
        return None
    start, end = _ends(rgb, between, profile)
    if end - start < max(24, 0.7 * (bottom - top)):
        return None
    box = Box(left, start, right, end)
    colours = profile[np.linspace(start, end - 1, 24).astype(int)]
    apart = np.linalg.norm(colours[:, None] - colours, axis=2)
    steps = np.diagonal(apart, 1)
    returns = (apart[np.triu_indices(24, 6)] < 8).mean()
    if apart.max() < MIN_SPAN or returns > 0.08 or steps.max() > 0.3 * steps.sum():
        return None
    luma = luma_chroma(rgb[start:end, max(left - 2, 0) : right + 2])[..., 0]
    middle = profile[start:end, :1]
    inside = luma[:, min(left, 2) :][:, inset : right - left - inset]
    unevenness = np.abs(inside - middle).mean()
    contrast = min(np.abs(side - middle).max(axis=1).mean() for side in (luma[:, :3], luma[:, -3:]))
    roughness = np.abs(np.diff(middle[:, 0], 2)).mean()
    if unevenness > MAX_UNEVENNESS or contrast < 20 + 8 * unevenness:
        return None
    return float(apart.max() * (end - start) * contrast / (2 + unevenness + roughness)), box


def _ends(rgb: np.ndarray, between: Box, profile: np.ndarray) -> tuple[int, int]:
    """The first row of the bar and the first after it. `profile` is the strip's colour in every row."""
    left, top, right, bottom = between
    step = np.linalg.norm(np.diff(profile, axis=0), axis=1)
    usual = np.sort(step[top : bottom - 1])[3 * (bottom - top) // 4]
    # With no outline, a bar may fade into the scene: it has ended where it is like both of its sides.
    sides = luma_chroma(rgb[:, [max(left - 2, 0), left - 1, right, min(right + 1, rgb.shape[1] - 1)]])
    faded = np.abs(sides - profile[:, None]).reshape(len(profile), -1).max(axis=1) < 3
    faded[top:bottom] = False
    breaks = np.r_[0, np.flatnonzero((step > 10 + 3 * usual) | faded[1:] | faded[:-1]) + 1, len(profile)]
    longest = np.diff(np.clip(breaks, top, bottom)).argmax()
    spare = (bottom - top) // 5
    start, end = max(breaks[longest], top - spare), min(breaks[longest + 1], bottom + spare)
    # Resizing blends a row or two with the outline.
    for _ in range(2):
        if end - start > 16:
            start += step[start] > 4 + 2.5 * step[start + 2 : start + 7].mean()
            end -= step[end - 2] > 4 + 2.5 * step[end - 8 : end - 3].mean()
    return int(start), int(end)
