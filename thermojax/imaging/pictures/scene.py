"""The part of a picture that shows temperatures: not a figure's page, nor a photograph around an inset."""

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
    # A camera's bar may stand on sky or another flat part of the scene, but that is dark and in its palette.
    if colour.min() < 235 and np.median(distance[beside]) < FOREIGN and not find_ticks(rgb, bar)[1].size:
        return None
    blank = (np.abs(rgb - colour.astype(np.int16)) <= 6).all(axis=2)
    edges = [blank[0].mean(), blank[-1].mean(), blank[:, 0].mean(), blank[:, -1].mean()]
    if blank[beside].mean() < 0.7 or max(edges) < 0.9:
        return None
    other = _other_bar(np.abs(rgb - colour.astype(np.int16)).max(axis=2) > 40, bar)
    if other and not chosen:
        raise InputError(
            f"{name}: has scale bars at {tuple(bar)} and about {tuple(other)}; "
            "choose one with --bar LEFT TOP RIGHT BOTTOM (in Python, bar=)"
        )
    blank[bar.slices(4)] = True
    side = min(blank.shape) // 12 | 1
    patches, _ = ndimage.label(ndimage.maximum_filter(ndimage.minimum_filter(~blank, side), side))
    page = np.ones(blank.shape, bool)
    panels = ndimage.find_objects(patches)
    for panel in sorted(panels, key=lambda panel: _gap(panel, bar))[:1] if other else panels:
        page[panel] = False
        for turn in range(4):
            np.rot90(page[panel], turn)[: _frame_width(np.rot90(rgb[panel], turn))] = True
    return None if page.all() else page


def _other_bar(drawn: np.ndarray, bar: BarBox) -> BarBox | None:
    """A second solid strip that stands alone, of about the bar's size."""
    labels, _ = ndimage.label(drawn)
    solid, width = ndimage.binary_opening(drawn, np.ones((4, 4))), min(drawn[bar.slices()].shape)
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        box, own = BarBox(columns.start, rows.start, columns.stop, rows.stop), labels[rows, columns] == label
        if (
            min(own.shape) < min(2 * width + 12, box.length / 4)
            and box.length > bar.length / 2
            and (own & solid[rows, columns]).sum() > 0.4 * width * box.length
            and _gap((rows, columns), bar) > 4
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


def find_photograph(rgb: np.ndarray, distance: np.ndarray) -> np.ndarray | None:
    """True outside the rectangle of a picture-in-picture, if many colours there are not the palette's."""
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
    outside = np.ones(distance.shape, bool)
    inset = BarBox(*(step * side for side in box)).slices(-step)
    outside[inset] = False
    for turn in range(4):
        np.rot90(outside[inset], turn)[: _border(np.rot90(rgb[inset], turn))] = True
    return outside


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
