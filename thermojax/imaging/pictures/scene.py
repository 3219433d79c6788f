"""The part of a picture that shows temperatures: not a figure's page, nor a photograph around an inset."""

from itertools import combinations, product

import numpy as np
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.imaging.pictures.overlays import FOREIGN
from thermojax.imaging.pictures.palettes import luma_chroma
from thermojax.imaging.pictures.scale_bar import BarBox, find_ticks

_CELLS = 120  # along the shorter side, in the search for an inset
_LEAST = 0.04  # of the picture: the smallest inset


def find_page(
    rgb: np.ndarray, distance: np.ndarray, bar: BarBox, name: str, chosen: bool
) -> np.ndarray | None:
    """True outside the panels, if the bar stands on a plain page as in a plotting program's figure.

    `distance` is each pixel's from the palette. A page with several bars is refused unless one was `chosen`,
    and then only the panel nearest to that is read.
    """
    beside = np.zeros(distance.shape, bool)
    beside[bar.slices(9)] = True
    beside[bar.slices(4)] = False
    if not beside.any():
        return None
    colour = np.median(rgb[beside], axis=0)
    blank = (np.abs(rgb - colour.astype(np.int16)) <= 6).all(axis=2)
    # A camera's bar may stand on sky or another flat part of the scene, but that is dark and in its palette.
    like_scene = colour.min() < 235 and np.median(distance[beside]) < FOREIGN
    if like_scene and not (_ruled_off(blank, bar) or find_ticks(rgb, bar)[1].size):
        return None
    edges = [blank[0].mean(), blank[-1].mean(), blank[:, 0].mean(), blank[:, -1].mean()]
    if blank[beside].mean() < 0.7 or max(edges) < 0.9:
        return None
    other = _other_bar(rgb, colour, bar)
    if other and not chosen:
        raise InputError(
            f"{name}: has scale bars at {tuple(bar)} and about {tuple(other)}; "
            "choose one with --bar LEFT TOP RIGHT BOTTOM (in Python, bar=)"
        )
    blank[bar.slices(4)] = True
    side = min(blank.shape) // 12 | 1
    patches, _ = ndimage.label(
        ndimage.maximum_filter(ndimage.minimum_filter(~blank, side, mode="constant"), side)
    )
    page = np.ones(blank.shape, bool)
    areas = np.bincount(patches.ravel())[1:]  # JPEG makes a small solid patch of a label
    panels = [
        panel
        for panel, area in zip(ndimage.find_objects(patches), areas, strict=True)
        if area > areas.max() / 16
    ]
    for panel in sorted(panels, key=lambda panel: _gap(panel, bar))[:1] if other else panels:
        page[panel] = False
        for turn in range(4):
            np.rot90(page[panel], turn)[: _frame_width(np.rot90(rgb[panel], turn))] = True
    return None if page.all() else page


def _ruled_off(blank: np.ndarray, bar: BarBox) -> bool:
    """Whether a blank strip that holds the bar ends along a straight line."""
    blank, box = (blank, bar) if bar.upright else (blank.T, bar.transposed())
    lanes = blank.mean(axis=0)
    inward = lanes[: box.left][::-1] if 2 * box.left > len(lanes) else lanes[box.right :]
    return bool(((inward[:-4] > 0.9) & (inward[4:] < 0.3))[: len(lanes) // 10].any())


def _other_bar(rgb: np.ndarray, page: np.ndarray, bar: BarBox) -> BarBox | None:
    """A second solid strip of changing colour that stands alone, of about the bar's size."""
    drawn = np.abs(rgb - page.astype(np.int16)).max(axis=2) > 40
    labels, _ = ndimage.label(drawn)
    solid, width = ndimage.binary_opening(drawn, np.ones((4, 4))), min(drawn[bar.slices()].shape)
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        box, own = BarBox(columns.start, rows.start, columns.stop, rows.stop), labels[rows, columns] == label
        if (
            min(own.shape) < min(2 * width + 12, box.length / 4)
            and box.length > bar.length / 2
            and (own & solid[rows, columns]).sum() > 0.4 * width * box.length
            and _gap((rows, columns), bar) > 4
            and np.ptp(
                np.percentile(rgb[rows, columns][own & solid[rows, columns]], [15, 85], axis=0), axis=0
            ).max()
            > 50
        ):
            return box
    return None


def _gap(panel: tuple[slice, ...], bar: BarBox) -> int:
    """In pixels, across plus down."""
    return sum(max(a.start - b.stop, b.start - a.stop, 0) for a, b in zip(panel, bar.slices(), strict=True))


def _frame_width(panel: np.ndarray) -> int:
    """How many of a panel's first rows are the line drawn around it, and that line's blend with the scene."""
    rows = panel[: 3 + max(panel.shape) // 200].astype(np.int16)
    steps = np.flatnonzero(np.median(np.abs(np.diff(rows, axis=0)).max(axis=2), axis=1) > 12)
    return int(steps[-1]) + 1 if steps.size else 0


def find_photograph(rgb: np.ndarray, distance: np.ndarray, bar: BarBox) -> np.ndarray | None:
    """True outside the rectangle of a picture-in-picture."""
    grey = np.percentile(np.ptp(rgb[::5, ::5], axis=2), 90) < 8
    inset = _by_cuts(luma_chroma(rgb)[..., 0], bar) if grey else _by_colour(rgb, distance)
    if inset is None:
        return None
    outside = np.ones(distance.shape, bool)
    outside[inset.slices()] = False
    for turn in range(4):
        np.rot90(outside[inset.slices()], turn)[: _border(np.rot90(rgb[inset.slices()], turn))] = True
    return outside


def _by_colour(rgb: np.ndarray, distance: np.ndarray) -> BarBox | None:
    """The inset, if many colours around it are not the palette's."""
    step = max(1, min(distance.shape) // _CELLS)
    noise = min(2 * np.percentile(distance[::step, ::step], 10), 6)
    foreign = distance[::step, ::step] > 0.6 * FOREIGN + noise
    if foreign.mean() < 0.2:
        return None
    # Black, grey and white are in many palettes and in every photograph, so they are no sign of the inset.
    coloured = np.abs(luma_chroma(rgb[::step, ::step])[..., 1:]).sum(axis=2) > 8
    box = _best_rectangle(np.where(foreign, -1.0, np.where(coloured, 1, -0.05)))
    inside = np.zeros(foreign.shape, bool)
    inside[box.slices()] = True
    # A camera's panel of settings is foreign too, but does not surround the scene.
    sides = foreign[: box.top], foreign[box.bottom :], foreign[:, : box.left], foreign[:, box.right :]
    if inside.mean() < _LEAST or sum(min(side.shape) > 3 and side.mean() > 0.3 for side in sides) < 3:
        return None
    if foreign[~inside].mean() < max(0.4, 2.5 * foreign[inside].mean()):
        return None
    return BarBox(*(step * (side + inward) for side, inward in zip(box, (1, 1, -1, -1), strict=True)))


def _by_cuts(brightness: np.ndarray, bar: BarBox) -> BarBox | None:
    """The inset, by its four straight cuts. Across each, two unrelated pictures meet within a pixel."""
    if min(brightness.shape) < 64:
        return None
    (across, columns), (down, rows) = _cuts(brightness, bar), _cuts(brightness.T, bar.transposed())
    best, inset = 0.4, None
    for (left, right), (top, bottom) in product(combinations(columns, 2), combinations(rows, 2)):
        if (right - left) * (bottom - top) > 2 * _LEAST * brightness.size:
            sides = [
                *across[top:bottom, [left, right]].mean(axis=0),
                *down[left:right, [top, bottom]].mean(axis=0),
            ]
            if min(sides) > 0.08 and np.mean(sides) > best:
                best, inset = float(np.mean(sides)), BarBox(left + 2, top + 2, right - 2, bottom - 2)
    if inset is None:
        return None
    # A window in the scene is a rectangle too, but a photograph has finer detail than a thermogram.
    detail = np.abs(ndimage.gaussian_laplace(brightness, 0.8))
    around = np.zeros(detail.shape, bool)
    around[inset.slices(min(detail.shape) // 6)] = True
    around[inset.slices(8)] = False
    outer, inner = np.percentile(detail[around], 80), np.percentile(detail[inset.slices(-4)], 80)
    # A camera centres its inset, which has its sensor's shape.
    middle = np.add(inset[:2], inset[2:]) / brightness.shape[::-1]
    width, height = np.subtract(inset[2:], inset[:2]) + 4
    framed = np.abs(middle - 1).max() < 0.03 and 1.23 < width / height < 1.37
    return inset if framed and outer > 1.3 * inner + 0.5 else None


def _cuts(brightness: np.ndarray, bar: BarBox) -> tuple[np.ndarray, list[int]]:
    """True where a row steps abruptly to a new brightness, and the columns that do so most often."""
    at = {k: np.roll(brightness, -k, axis=1) for k in (-5, -3, -1, 0, 2, 4)}
    step, wide = np.abs(at[0] - at[-1]), np.abs(at[2] - at[-3])
    cuts = (
        (wide > 6) & (step > 0.6 * wide) & (wide > 2 * np.abs([at[-3] - at[-5], at[4] - at[2]]).max(axis=0))
    )
    cuts[bar.slices(4)] = False
    counts = cuts.sum(axis=0)
    counts[:12] = counts[-12:] = 0
    counts[counts < ndimage.maximum_filter1d(counts, 5)] = 0
    return cuts, sorted(x for x in counts.argsort()[-8:].tolist() if counts[x])


def _border(inset: np.ndarray) -> int:
    """How many of the first rows are still photograph, in colours of the palette: a straight cut follows."""
    middle = inset[: len(inset) // 3, inset.shape[1] // 4 : -inset.shape[1] // 4].astype(np.int16)
    steps = np.percentile(np.abs(np.diff(middle, axis=0)).max(axis=2), 25, axis=1)
    return int(steps.argmax()) + 2 if steps.size and steps.max() > 40 else 0


def _best_rectangle(score: np.ndarray) -> BarBox:
    """The rectangle with the largest sum, by Kadane's method for each pair of rows."""
    table = np.pad(score.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    best, box = -np.inf, BarBox(0, 0, 0, 0)
    for top in range(len(score)):
        sums = table[top + 1 :] - table[top]
        gains = sums - np.minimum.accumulate(sums, axis=1)
        height, right = divmod(int(gains.argmax()), gains.shape[1])
        if gains[height, right] > best:
            left = int(sums[height, : right + 1].argmin())
            best, box = gains[height, right], BarBox(left, top, right, top + 1 + height)
    return box
