"""Finding a picture's scale bar, and reading its palette.

A bar is a strip between two long straight edges, of one colour across, that runs smoothly along through many
colours and does not come back to any. The code looks for upright bars; level ones are found by transposing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from thermojax.imaging.pictures.palettes import luma_chroma

EDGE = 14  # the least step, in any channel, at a bar's side
MIN_LENGTH = 0.15  # of the picture's side
MIN_ASPECT = 5  # of length to width; stubbier strips turn up in smooth scenes
MIN_SPAN = 110  # between a bar's two most different colours
MAX_UNEVENNESS = 7  # between its left and right


class BarBox(NamedTuple):
    """Pixels, in Pillow's order: `right` and `bottom` are the first outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def upright(self) -> bool:
        return self.bottom - self.top >= self.right - self.left

    @property
    def length(self) -> int:
        return max(self.bottom - self.top, self.right - self.left)

    def transposed(self) -> "BarBox":
        return BarBox(self.top, self.left, self.bottom, self.right)

    def slices(self, margin: int = 0) -> tuple[slice, slice]:
        rows = slice(max(self.top - margin, 0), self.bottom + margin)
        return rows, slice(max(self.left - margin, 0), self.right + margin)


def find_bar(rgb: np.ndarray) -> BarBox | None:
    """The colours of the scale bar, without its outline, in a uint8 RGB picture."""
    found = list(_upright_bars(rgb))
    found += [(score, box.transposed()) for score, box in _upright_bars(rgb.transpose(1, 0, 2))]
    if not found:
        return None
    bar = max(found)[1]
    return _whole(rgb, bar) if bar.upright else _whole(rgb.transpose(1, 0, 2), bar.transposed()).transposed()


def _whole(rgb: np.ndarray, bar: BarBox) -> BarBox:
    """An upright bar on a plain page, out to its ends. The search stops at a step, or where the bar fades."""
    if bar.left < 5 or bar.right + 5 > rgb.shape[1]:
        return bar
    beside = rgb[:, [bar.left - 5, bar.right + 4]].astype(np.float32)
    page = np.median(beside[bar.top : bar.bottom], axis=(0, 1))
    plain = np.abs(beside - page).max(axis=2) < 20
    if plain[bar.top : bar.bottom].mean() < 0.8:
        return bar
    strip = rgb[:, bar.left + 1 : bar.right - 1] - page
    blank = np.abs(beside - page).mean(axis=2).min(axis=1) < 2
    up, down = (
        _reach(strip[end], plain[end].any(axis=1), bar.length)
        if blank[end][: bar.length // 8].mean() > 0.7
        else 0
        for end in (np.s_[bar.top :: -1], np.s_[bar.bottom - 1 :])
    )
    return bar._replace(top=bar.top - up, bottom=bar.bottom + down)


def _reach(strip: np.ndarray, plain: np.ndarray, length: int) -> int:
    """By how many rows a bar goes on beyond the first of `strip`, which holds differences from the page."""
    middle = np.abs(strip.mean(axis=1)).max(axis=1)
    if middle[0] > 45:
        drawn, outline = plain & (np.abs(strip[:, [0, -1]]).max(axis=2) > 40).all(axis=1), 1 + length // 400
    else:  # it goes on changing, and may pass through the page's colour
        smooth = (np.abs(np.diff(middle, prepend=middle[0])) < 20) & (strip.std(axis=1).max(axis=1) < 8)
        smooth &= ndimage.morphological_gradient(strip.mean(axis=1), (length // 16 | 1, 1)).max(axis=1) > 3
        drawn, outline = smooth & ndimage.grey_closing(middle > 2.5, length // 20), 0
    reach = int(np.r_[drawn[1:], False].argmin()) - outline
    return reach if 4 < reach < len(strip) - 2 - outline else 0


def read_bar(rgb: np.ndarray, box: BarBox) -> np.ndarray:
    """A bar's colours from cold to hot: from the bottom, or from the left."""
    strip = rgb[box.slices()]
    return _along(strip[::-1] if box.upright else strip.transpose(1, 0, 2))


def find_ticks(rgb: np.ndarray, bar: BarBox) -> tuple[int, np.ndarray]:
    """The side of the bar's tick marks, 1 for right or below and 0 for the other, and their levels in order.

    There are none unless three or more stand on a plain white or black ground.
    """
    grey, box = (rgb, bar) if bar.upright else (rgb.transpose(1, 0, 2), bar.transposed())
    start, found = max(box.top - 2, 0), [np.empty(0), np.empty(0)]
    grey = luma_chroma(grey[start : box.bottom + 2])[..., 0]
    for side, columns in enumerate((grey[:, : box.left][:, ::-1].T, grey[:, box.right :].T)):
        if len(columns) < 7 or 10 < np.median(columns[6]) < 200:
            continue
        ink = np.abs(columns[:6] - np.median(columns[6]))
        clear = np.flatnonzero(np.percentile(ink, 65, axis=1) < 20)  # of the bar's outline
        if clear.size:
            line = ink[clear[0]]
            marks, count = ndimage.label(line > max(50, 0.3 * line.max()))
            if count > 2 and np.bincount(marks)[1:].max() <= 4 + bar.length / 100:
                places = np.ravel(ndimage.center_of_mass(line, marks, range(1, count + 1)))
                found[side] = (start + places + 0.5 - box.top) / bar.length
    side = int(len(found[1]) >= len(found[0]))
    return side, 1 - found[side][::-1] if bar.upright else found[side]


def without_ticks(rgb: np.ndarray, bar: BarBox) -> np.ndarray:
    """The picture with an upright bar's tick marks painted over, since OCR reads them as minus signs."""
    side, marks = find_ticks(rgb, bar)
    if not (bar.upright and side and marks.size):
        return rgb
    clean, rows = rgb.copy(), (bar.bottom - marks * bar.length).astype(int).clip(0, len(rgb) - 1)
    beside = clean[:, bar.right : bar.right + 8 + bar.length // 30]
    page = np.median(beside[bar.top : bar.bottom, 6], axis=0)
    inked = np.abs(beside - page).max(axis=2) > 40
    length = int(
        np.median([np.r_[inked[max(row - 1, 0) : row + 2].any(axis=0)[2:], False].argmin() for row in rows])
    )
    beside[max(bar.top - 3, 0) : bar.bottom + 3, : length + 3] = page
    return clean


def _along(strip: np.ndarray) -> np.ndarray:
    """The colour of each row, from the middle, where JPEG has mixed in least of the outline."""
    skip = strip.shape[1] // 3
    return strip[:, skip : strip.shape[1] - skip].mean(axis=1, dtype=np.float32)


def _upright_bars(rgb: np.ndarray) -> Iterator[tuple[float, BarBox]]:
    rows, columns = rgb.shape[:2]
    shortest = max(24, int(MIN_LENGTH * rows))
    if rows < shortest or columns < 5:
        return
    x, top, bottom = _long_edges(rgb, shortest)
    for i in range(len(x)):
        near = slice(*np.searchsorted(x, [x[i] + 5, x[i] + max(rows, columns) // 10]))
        tops, bottoms = np.maximum(top[i], top[near]), np.minimum(bottom[i], bottom[near])
        fits = bottoms - tops >= np.maximum(shortest, 3 * (x[near] - x[i]))
        # A farther edge would put the nearer ones inside the bar.
        for sides in list(zip(tops[fits], x[near][fits], bottoms[fits], strict=True))[:5]:
            if found := _as_bar(rgb, BarBox(int(x[i]), *map(int, sides))):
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


def _as_bar(rgb: np.ndarray, between: BarBox) -> tuple[float, BarBox] | None:
    """How like a bar the strip between two edges is, and its exact box."""
    left, top, right, bottom = between
    inset = (right - left) // 4
    across = rgb[top:bottom, left + inset].astype(np.float32) - rgb[top:bottom, right - 1 - inset]
    if np.abs(luma_chroma(across)).sum() > 2 * MAX_UNEVENNESS * len(across):
        return None
    profile = luma_chroma(_along(rgb[:, left:right]))
    if np.linalg.norm(np.ptp(profile[top:bottom], axis=0)) < MIN_SPAN / 3:
        return None
    contrast = np.minimum(*(_side_contrast(rgb, x, max(3, inset)) for x in (left, right)))
    start, end = _ends(profile, contrast, top, bottom)
    if end - start < max(24, 0.5 * (bottom - top), MIN_ASPECT * (right - left)):
        return None
    colours = profile[np.linspace(start, end - 1, 24).astype(int)]
    apart = np.linalg.norm(colours[:, None] - colours, axis=2)
    steps = np.diagonal(apart, 1)
    travel = np.r_[0, steps.cumsum()]  # cameras stretch parts of a palette, and a pause is no return
    returns = ((apart < 8) & (np.abs(travel[:, None] - travel) > 40)).mean()
    if (
        apart.max() < MIN_SPAN
        or returns > 0.03
        or steps.max() > 0.3 * steps.sum()
        or np.mean(steps < 1) > 0.4
    ):
        return None
    luma = profile[start:end, :1]
    unevenness = np.abs(luma_chroma(rgb[start:end, left + inset : right - inset])[..., 0] - luma).mean()
    roughness = np.abs(np.diff(luma, 2, axis=0)).mean()
    standing_out = contrast[start:end].mean()
    if unevenness > MAX_UNEVENNESS or standing_out < 15 + 8 * unevenness:
        return None
    # A strip of the scene is uneven, changes by fits and lies anywhere. A bar has at most one such flaw.
    astray = min(left, rgb.shape[1] - right) > 0.1 * rgb.shape[1] or end - start < 0.3 * len(rgb)
    if sum([unevenness > 1.5, unevenness > 3.5, np.sort(steps)[-4:].sum() > 0.4 * steps.sum(), astray]) > 1:
        return None
    score = apart.max() * (end - start) ** 2 * standing_out / (2 + unevenness + roughness)
    return float(score), BarBox(left, start, right, end)


def _side_contrast(rgb: np.ndarray, x: int, reach: int) -> np.ndarray:
    """In each row, the largest step over two pixels near column x."""
    band = rgb[:, np.arange(x - reach - 1, x + 3).clip(0, rgb.shape[1] - 1)].astype(np.int16)
    return np.abs(band[:, 2:] - band[:, :-2]).reshape(len(band), -1).max(axis=1)


def _ends(profile: np.ndarray, contrast: np.ndarray, top: int, bottom: int) -> tuple[int, int]:
    """The bar's first row and the first after it, from the strip's colour and its sides' contrast by row."""
    step = np.linalg.norm(np.diff(profile, axis=0), axis=1)
    usual = np.sort(step[top : bottom - 1])[3 * (bottom - top) // 4]
    breaks = np.r_[0, np.flatnonzero(step > 12 + 3 * usual) + 1, len(profile)]
    longest = np.diff(np.clip(breaks, top, bottom)).argmax()
    start, end = breaks[longest : longest + 2]
    start, end = start or top, bottom if end == len(profile) else end  # no step: it ran on into the scene
    # With no outline, a bar may fade into the scene. It has ended where it last stood out from it.
    distinct = np.flatnonzero(ndimage.minimum_filter1d(contrast[start:end], 9) > 20)
    if not distinct.size:
        return 0, 0
    faint = np.r_[-1, np.flatnonzero(contrast[start:end] < 8), end - start]
    start, end = start + faint[faint < distinct[0]][-1] + 1, start + faint[faint > distinct[-1]][0]
    tip = (end - start) // 8
    first, last = start + tip, end - 1 - tip
    start, end = first + 1 - _onward(profile[start : first + 1][::-1]), last + _onward(profile[last:end])
    # Resizing blends a row or two with the outline.
    for _ in range(2):
        if end - start > 16:
            start += step[start] > 4 + 2.5 * step[start + 2 : start + 7].mean()
            end -= step[end - 2] > 4 + 2.5 * step[end - 8 : end - 3].mean()
    return int(start), int(end)


def _onward(colours: np.ndarray) -> int:
    """How many colours go on away from the first. Those that turn back from black are past an outline."""
    away = np.linalg.norm(colours - colours[0], axis=1)
    back = np.flatnonzero(np.maximum.accumulate(away) - away > 8)
    if not back.size or back[0] >= len(colours) - 2:  # the last rows ring from the step after them
        return len(colours)
    turn = int(away[: back[0]].argmax())
    return turn + 1 if colours[turn, 0] < 25 else len(colours)
