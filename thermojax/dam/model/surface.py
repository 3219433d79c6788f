"""What in a frame is wall, and what on that wall stands out."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skimage.measure import regionprops
from skimage.segmentation import clear_border, watershed

from thermojax.dam.model.frame import APART, SMALLEST, Frame
from thermojax.dam.model.patches import CLEAR, Patch, find

_FRAGMENT = 0.01  # of the frame: a plain piece smaller than this belongs to an object
_JOINT = 120  # pixels: the least length of one
_SHADE = 1.3  # K: the least that a shadow takes, where a camera's gradient reaches 1 K
_DEEPEST_SHADE = 15.0  # K: a greater step leads to sky or water
_PENUMBRA = 20  # pixels on each side of a shadow's edge
_SKY = 8.0  # K by which the sky is colder than the wall


class Surface(NamedTuple):
    """A frame taken apart. The masks are [row, column].

    Attributes:
        patches: Warm and cool ones that look like voids.
        crossed: Those of them that a shadow's edge or a wet streak crosses.
        streaks: Masks of wet streaks.
        wall: The pixels that are taken for wall.
        colder: Sky, water and shade: cold surfaces that run across the frame.
        sky: Those of them that reach its top and are far colder.
        busy: The fraction of the frame that has sharp detail, but for their edges.
        obscured: Whether a shadow or a wet streak lies on the wall.
    """

    patches: list[Patch]
    crossed: list[Patch]
    streaks: list[np.ndarray]
    wall: np.ndarray
    colder: np.ndarray
    sky: np.ndarray
    busy: float
    obscured: bool


def survey(frame: Frame) -> Surface:
    """Edges cut the frame into plain segments. Those that are small or unlike the main one are not wall."""
    damp = _streaks(frame, frame.valid, strictness=0.5)  # first, as a narrow one passes for a joint
    if (joints := _joints(frame)).any():  # they would cut the voids that they cross
        frame = frame.painted_over(joints)
    loss, seams = _shade(frame)
    crossed, slope = _crossed(frame, damp, loss, seams), frame.steepness
    patches = [one for one in find(frame) if all(one.overlap(other) < 0.3 for other in crossed)]
    found = np.zeros(frame.valid.shape, bool)
    for patch in *patches, *crossed:
        found[patch.pixels(found.shape, 2 * patch.edge + 6)] = True
    sharp = frame.detail > 3 * frame.texture + 0.3 * ndimage.maximum_filter(slope, 5)
    edges = (
        ndimage.minimum_filter(ndimage.maximum_filter(sharp | (slope > 1.6 * frame.steep), 11), 9) & ~found
    )
    labels = ndimage.label(~edges & frame.valid)[0]
    sizes, levels, textures = _segments(frame, labels)
    smooth, hosts = frame.smoothed(2)[0], np.isin(np.arange(len(sizes)), labels[found])
    sides = np.array(
        [
            np.bincount(side, minlength=len(sizes)) / len(side)
            for side in (labels[0], labels[-1], labels[:, 0], labels[:, -1])
        ]
    )
    spanning = (sides[:2] > 0).all(0) | (sides[2:] > 0).all(0) | ((sides > 0).sum(0) > 1) & (sizes > 0.1)
    # Of the large segments, sky and water are the smoothest, and shade is the cooler.
    large = sizes >= max(min(0.15, sizes.max()), 1e-9)
    large &= textures >= 0.6 * textures.max(where=large, initial=0)
    main = np.where(large & (levels > levels.max(where=large, initial=-np.inf) - APART), sizes, 0).argmax()
    below = levels[main] - levels
    colder = (sizes > 0) & spanning & (below > APART) & ~hosts
    far = ndimage.label((smooth < levels[main] - _SKY) & frame.valid)[0]
    sky = np.isin(far, far[0][far[0] > 0])
    kept = (
        ~colder
        & (sizes > 0)
        & (hosts | (sizes > _FRAGMENT) & (abs(below) < np.interp(sizes, [0.05, 0.15], [1, APART])))
    )
    wall, streaks = kept[labels] & ~sky, _streaks(frame, (kept & (sizes > 5 * _FRAGMENT))[labels] & ~found)

    def with_edges(chosen: np.ndarray) -> np.ndarray:
        return chosen | ndimage.maximum_filter(chosen, 41) & edges

    wet = np.any([np.zeros_like(wall), *streaks], 0)
    cold = with_edges(colder[labels] | sky) & ~wet
    patches = [one for one in patches if (wall & ~wet)[one.pixels(wall.shape)].mean() > 0.5]
    return Surface(
        patches + crossed,
        crossed,
        streaks,
        (wall | wet) & ~joints,
        cold,
        with_edges(sky),
        float(((sharp | joints) & ~ndimage.maximum_filter(cold, 13))[frame.valid].mean()),
        bool(damp or streaks or (seams.any() and np.max(loss) < _DEEPEST_SHADE)),
    )


def _crossed(
    frame: Frame, streaks: list[np.ndarray], loss: np.ndarray | float, seams: np.ndarray
) -> list[Patch]:
    """The patches that a shadow's edge or a wet streak crosses, found with those taken out of the frame."""
    if seams.any():
        frame = Frame(frame.temperature + loss, frame.valid, frame).painted_over(seams)
    if streaks:
        wet, temperature = ndimage.maximum_filter(np.any(streaks, 0), (9, 13)), frame.temperature.copy()
        temperature[wet] = np.interp(np.flatnonzero(wet), np.flatnonzero(~wet), frame.smoothed(2)[0][~wet])
        frame, seams = Frame(temperature, frame.valid, frame), seams | wet
    if not seams.any():
        return []

    def is_crossed(one: Patch) -> bool:
        # What is left of a seam can look like a small patch, and one along an object's rim softens it.
        on, core = (seams[one.pixels(seams.shape, margin)] for margin in (0, -one.radius / 3))
        large = (~on).sum() > np.pi * (2 * SMALLEST) ** 2
        return bool(large and (on if one.misfit < CLEAR else core).any())

    return list(filter(is_crossed, find(frame, near=seams)))


def _shade(frame: Frame) -> tuple[np.ndarray | float, np.ndarray]:
    """What a shadow takes from each pixel, in K, and its edge: the steepest line between two walls."""
    none = 0.0, np.zeros_like(frame.valid)
    slope, usual = frame.slope(3)
    labels = ndimage.label(ndimage.minimum_filter((abs(slope) < 3.5 * usual) & frame.valid, 9))[0]
    sizes, levels, textures = _segments(frame, labels)
    # A void is no shadow, nor the sunlit wall: those reach the frame's side.
    large = (sizes > _FRAGMENT) & ~np.isin(np.arange(len(sizes)), clear_border(labels))
    wall = large & (textures > frame.glassy)
    sunlit = levels.max(where=wall & (sizes >= sizes.max(where=wall, initial=0) / 8), initial=-np.inf)
    if not (cooler := wall & (levels < sunlit - _SHADE)).any():
        return none
    kinds = np.select([cooler & (levels > levels[cooler].max() - 2), wall & ~cooler, large], [1, 2, 3])
    basins = watershed(abs(slope), kinds[labels])
    shaded = ndimage.gaussian_filter((basins == 1) * 1.0, 2) > 0.5
    inside = ndimage.distance_transform_edt(shaded) - ndimage.distance_transform_edt(~shaded) + 0.5 - shaded
    near = (abs(inside) < _PENUMBRA) & ~ndimage.maximum_filter(basins == 3, 25) & frame.valid
    down, across = np.gradient(inside)
    falls, rings = -(frame.slope(1)[0] * (across - 1j * down)).real[near], np.floor(inside[near])
    if np.count_nonzero(rings == 0) < _JOINT / 2:
        return none
    profile = np.cumsum(
        ndimage.median(falls, rings - rings.min(), np.unique(rings - rings.min()).astype(int))
    )
    return np.interp(inside, np.unique(rings) + 1, profile), (abs(inside) < 4) & (basins != 3)


def _segments(frame: Frame, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By label: the fraction of a frame that it covers, its temperature and its detail. 0 covers nothing."""
    counts = np.bincount(labels.ravel())
    levels, textures = (
        np.bincount(labels.ravel(), one.ravel()) / counts.clip(1)
        for one in (frame.smoothed(2)[0], frame.detail)
    )
    return np.r_[0, counts[1:]] / min(frame.valid.sum(), 640 * 512), levels, textures


def _joints(frame: Frame) -> np.ndarray:
    """Long, thin, straight lines with one plain surface on both sides."""
    values, joints = frame.smoothed(1)[0], np.zeros(frame.valid.shape, np.uint8)
    for sign, top_hat in (-1, cv2.MORPH_BLACKHAT), (1, cv2.MORPH_TOPHAT):
        ridge = cv2.morphologyEx(values, top_hat, np.ones((9, 9), np.uint8)) > max(0.4, 12 * frame.texture)
        lines = cv2.HoughLinesP(ridge.view(np.uint8), 1, np.pi / 360, _JOINT, None, _JOINT, 8)
        for ends in () if lines is None else lines.reshape(-1, 2, 2):
            start, end = ends @ [1, 1j]
            normal = 1j * (end - start) / abs(end - start)
            across = np.linspace(start, end, 60)[:, None] + normal * np.array([-12, -7, 0, 7, 12])
            levels = sign * frame.at(across, 1)
            flanks = levels[:, [0, 1, 3, 4]]
            if np.median(np.ptp(flanks, axis=1)) < 0.6 * np.median(levels[:, 2] - flanks.mean(1)):
                cv2.line(joints, ends[0].tolist(), ends[1].tolist(), 1, 5)
    return joints.view(bool)


def _streaks(frame: Frame, wall: np.ndarray, strictness: float = 1.0) -> list[np.ndarray]:
    """Cool, soft-edged, and far longer down the face than across it, with wall on both sides.

    A lower `strictness` admits those with a sharper edge, or with a void on one side.
    """
    smooth, step = frame.smoothed(2)[0], max(min(wall.shape) // 128, 1)
    beside = ndimage.grey_closing(
        ndimage.uniform_filter1d(smooth, 5 * step, 0), (1, min(wall.shape[1] // 3, 200))
    )
    dip, streaks = beside - smooth, []
    least = max(0.9, 5 * float(np.median(dip[wall]))) if wall.any() else np.inf
    for part in regionprops(ndimage.label((dip > least) & frame.valid)[0], dip):
        if part.area < 300:
            continue
        mask = np.zeros(wall.shape, bool)
        mask[part.slice] = part.image & (
            part.image_intensity > 0.5 * np.quantile(part.image_intensity[part.image], 0.75)
        )
        rows, width = mask.any(1), np.median(mask.sum(1)[mask.any(1)])
        if rows.sum() < 3 * width or width < 6 or abs(part.orientation) > 0.45:
            continue
        margin = 8 + int(width / 3)
        ends = np.array(
            [mask[rows].argmax(1) - margin, wall.shape[1] - 1 + margin - mask[rows, ::-1].argmax(1)]
        )
        flanks, depth = (np.flatnonzero(rows), ends.clip(0, wall.shape[1] - 1)), np.median(dip[mask])
        # Its flanks are one wall, and stand as far above it as the closing does.
        flanked = (wall[flanks] & (ends == flanks[1]) & (dip[flanks] < 0.3 * depth)).all(0)
        flanked &= np.ptp(smooth[flanks], axis=0) < 0.4 * depth
        rim = mask & ~ndimage.binary_erosion(mask, border_value=1)
        if (
            flanked.mean() > 0.6 * strictness
            and np.median(frame.detail[rim]) < 1.5 * frame.texture + 0.04 * depth / strictness
        ):
            streaks.append(mask)
    return streaks
