"""Overlays that a camera draws over the scene (text, logos, markers): their detection and inpainting."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.imaging.pictures.palettes import luma_chroma
from thermojax.imaging.pictures.pixels import from_nearest
from thermojax.imaging.pictures.scale_bar import BarBox
from thermojax.imaging.pictures.text import Line
from thermojax.imaging.thermogram import Thermogram

_RINGS = (0, 1), (1, 2.3), (3, 4.3), (9, 10.5)  # pixels from a white shape
FOREIGN = 16  # a colour this far from the palette is not JPEG damage, unless at an edge


def find_overlays(rgb: np.ndarray, distance: np.ndarray, bar: BarBox | None = None) -> np.ndarray:
    """True on the bar, logos, text, markers and label plates. `distance` is each pixel's from the palette.

    An overlay shows in two ways: colours that the palette lacks, and white or black strokes with edges
    sharper than the lens gives to the scene.
    """
    unit = _unit(distance)
    mask = _dilate(_ink(rgb, distance, unit, bar), 1 + unit // 2)
    labels, _ = ndimage.label(mask)
    value = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]).astype(np.float32)
    plates = np.zeros_like(mask)
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        box, own = (
            BarBox(columns.start, rows.start, columns.stop, rows.stop),
            labels[rows, columns] == label,
        )
        if max(own.shape) <= 8 + 2 * unit and distance[rows, columns].max() < 2.5 * FOREIGN:
            mask[rows, columns] &= ~own  # a small hot spot is sharp too, and must not be lost
        elif own.mean() > 0.4 and (plate := _plate(value, box, 14 * unit)):
            plates[plate.slices(unit)] = True
    mask |= plates | _erode(_dilate(plates, 3 * unit), 3 * unit)  # an icon shares its number's plate
    # JPEG rings through each 8 x 8 block that holds white. On black only the warm half of that is left.
    mask |= _dilate(mask & (value > 200), 10) & (value < 10) & (distance < 1)
    if bar:
        mask[bar.slices(3 * unit)] = True
    return mask


def find_labels(rgb: np.ndarray, lines: Sequence[Line]) -> np.ndarray:
    """True on text that has a bright plate of its own. Its colours may be the palette's, and look hot."""
    mask, reach = np.zeros(rgb.shape[:2], bool), 3 * _unit(rgb[..., 0])
    for line in lines:
        box = line.box
        colour = np.median(rgb[box.slices()], axis=(0, 1))
        wide = np.abs(rgb[box.slices(2 * reach)] - colour).max(axis=2) < 12
        near, own = (np.abs(rgb[box.slices(margin)] - colour).max(axis=2) < 12 for margin in (reach, 0))
        around = (wide.sum() - near.sum()) / max(wide.size - near.size, 1)
        if colour.max() > 150 and own.mean() > 0.3 and around < 0.6 * own.mean():
            mask[box.slices(reach)] = True
    return mask


def find_letters(level: np.ndarray, overlays: np.ndarray, lines: Sequence[Line]) -> np.ndarray:
    """True on letters that look hot, in a reading or in text that is partly masked or at the top or bottom.

    Other writing may be part of the scene. `level` is 0 to 1 along the palette.
    """
    mask = np.zeros(level.shape, bool)
    for line in lines:
        own, edge = line.box.slices(), abs(line.centre[1] / len(level) - 0.5) > 0.38
        if level[own].size and (edge or "°" in line.text or overlays[own].mean() > 0.4):
            mask[own] |= level[own] > max(np.percentile(level[own], 25) + 0.3, 0.7)
    return _dilate(mask & ~overlays, 1)


def find_fringes(level: np.ndarray, overlays: np.ndarray) -> np.ndarray:
    """Thin hot patches beside overlays: remnants of white strokes. `level` is 0 to 1 along the palette."""
    unit = _unit(level)
    scene = np.where(overlays, 0, 255 * level).astype(np.uint8)
    relief, near = scene - _open(scene, 1 + unit // 2), _dilate(overlays, 3 * unit)
    # In a smooth scene even JPEG's ringing around strokes stands out, and on a wide scale it is many kelvin.
    calm = relief[::2, ::2][~near[::2, ::2]]
    least = float(np.clip(3 * np.percentile(calm, 99), 2, 50)) if calm.size else 50
    # A sliver between two overlays is thin whatever it holds, so it must also be hot for its surroundings.
    thin = (relief > least) & near
    if not thin.any():
        return thin
    total, fraction = (ndimage.uniform_filter(a, 15 * unit, np.float32) for a in (scene, ~overlays))
    return thin & (scene * fraction > total + least * fraction)


def find_visible_edges(rgb: np.ndarray, level: np.ndarray) -> np.ndarray:
    """True on the bright lines that a camera has blended in from its photograph, as in FLIR's MSX.

    A picture has them if its fine detail is strong, both light and dark, and no weaker than its broad detail.
    """
    brightness = luma_chroma(rgb)[..., 0]
    middle = brightness[tuple(slice(side // 7, side - side // 7) for side in level.shape)]
    if np.percentile(_erode(_dilate(middle, 2), 2) - middle, 97) < 22:
        return np.zeros(level.shape, bool)
    blurred = [ndimage.gaussian_filter(middle, size) for size in (0.6, 1.4, 3, 7)]
    fine, broad = np.percentile(np.abs(np.diff(blurred, axis=0)[::2]), 90, axis=(1, 2))
    strokes = np.ones((1, 7)), np.ones((7, 1)), np.eye(7), np.eye(7)[::-1]
    thick = _open(level, 1)
    lines = np.max([ndimage.grey_opening(thick, footprint=stroke) for stroke in strokes], axis=0)
    # A hot cell is thicker than an edge, and stands above any line through it.
    dots = _dilate(thick - lines > 0.15, 1)
    return (fine > 0.85 * broad) & (level - _open(level, 2) > 0.06) & ~dots


def find_icons(
    rgb: np.ndarray, level: np.ndarray, distance: np.ndarray, overlays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """True on solid white shapes that `overlays` missed, and on white hot spots that could pass for them.

    Ink ends within a pixel, and blends straight into the scene. A lens gives a hot spot a flank, which runs
    down the palette. A solid dot or box, or a solid shape in mid-scene, may be either, and is taken as heat.
    """
    colour, unit = luma_chroma(rgb), _unit(level)
    labels, _ = ndimage.label(colour[..., 0] > 225)
    sizes, (icons, spots) = np.bincount(labels.ravel()), np.zeros((2, *level.shape), bool)
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        if not 10 <= sizes[label] < 0.015 * level.size:
            continue
        near = BarBox(columns.start, rows.start, columns.stop, rows.stop).slices(11)
        own, scene = labels[near] == label, labels[near] == 0
        away = np.asarray(ndimage.distance_transform_edt(~own))
        rim, flank, foot, far = (scene & (a < away) & (away <= b) for a, b in _RINGS)
        if not (rim.any() and flank.any() and foot.any() and far.any()):
            continue
        seen, ground = colour[near], np.moveaxis(from_nearest(np.moveaxis(colour[near], 2, 0), foot), 0, 2)
        ink, change = np.median(seen[own], axis=0) - ground, seen - ground
        spread = np.percentile(change[flank, 0] / np.maximum(ink[flank, 0], 20), [50, 80])
        blend = np.linalg.norm(np.cross(change[rim], ink[rim]), axis=1) / np.linalg.norm(
            ink[rim], axis=1
        ).clip(1)
        halo = np.median((level[near] - from_nearest(level[near], far))[flank])
        # An ellipse or a rectangle fills the ellipse of its moments, where an arrow or a letter does not.
        places = np.argwhere(own)
        compact = len(places) > 0.88 * 4 * np.pi * np.linalg.det(np.cov(places.T) + np.eye(2) / 12) ** 0.5
        alone = (own | scene)[away < 4 * unit + 2].all()
        sharp = np.median(ink[rim, 0]) > 40 and (np.abs(spread) < (0.03, 0.1)).all()
        whiteness = ndimage.mean(rgb[near].min(axis=2), np.ceil(away), range(1, 7))
        framed = ((whiteness > np.minimum.accumulate(whiteness) + 25) & (whiteness > 110)).any()
        middle = np.array([rows.start + rows.stop, columns.start + columns.stop]) / 2 / level.shape
        margin = np.abs(middle - 0.5) > 0.39
        solid = _open(own, 1 + unit).sum() > 0.7 * len(places)  # thicker than a stroke
        topmost = np.median(distance[near][own]) < FOREIGN
        missed = not overlays[near][own].all()
        if framed and margin[0] and len(places) > 0.9 * level[rows, columns].size:  # a battery's charge
            icons[near] |= (away < 7) & missed
        elif solid and topmost and (not margin.any() or (compact and alone)):
            spots[near] |= own
        elif sharp and blend.mean() < 20 and halo < 0.12:
            icons[near] |= (away < 1.5) & (missed and margin.any() and not (compact and alone))
        elif (compact or not margin.any()) and alone and topmost:
            rise = (level[near] - from_nearest(level[near], foot))[rim | flank]
            spots[near] |= own & (np.mean(rise) > 0.1) & (np.median(rise) > 0.02)
    return icons, spots


def find_summits(level: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The tops of small hot spots `among` these pixels. Unlike ink, they fade gradually on most sides."""
    found = np.zeros(level.shape, bool)
    for size in (1, 2):
        smooth = ndimage.gaussian_filter(level, size)
        tops = (smooth == _dilate(smooth, 2)) & (smooth > _erode(smooth, 4 * size) + 0.1)
        y, x = np.nonzero(among & tops)
        turns = size * np.exp(2j * np.pi * np.arange(16) / 16)[:, None] * np.arange(6)
        places = [y[:, None, None] + turns.imag, x[:, None, None] + turns.real]
        rays = ndimage.map_coordinates(level, places, order=1, mode="nearest")
        middle = np.sort(rays, axis=1)[:, 8]
        rise, falls = middle[:, 0] - middle[:, -1], -np.diff(middle)
        even = (np.abs(rays - middle[:, None]).max(axis=2) < 0.15 * rise[:, None]).sum(axis=1) >= 9
        gradual = (
            (falls.max(axis=1) < 0.55 * rise) & (falls.min(axis=1) > -0.03) & (falls[:, 2] > 0.08 * rise)
        )
        chosen = even & gradual & (rise > 0.2)
        found[y[chosen], x[chosen]] = True
    return _dilate(found, 1)


def small_marks(overlays: np.ndarray, distance: np.ndarray) -> list[tuple[int, int]]:
    """The (x, y) of masked patches in foreign colours that are smaller than a word or a cross."""
    return [
        ((columns.start + columns.stop) // 2, (rows.start + rows.stop) // 2)
        for rows, columns in ndimage.find_objects(ndimage.label(overlays)[0])
        if max(overlays[rows, columns].shape) <= 12 + 2 * _unit(overlays)
        and distance[rows, columns].max() > 2 * FOREIGN
    ]


def _unit(image: np.ndarray) -> int:
    """Overlays are drawn in proportion to the picture."""
    return max(1, round(min(image.shape) / 240))


def _ink(rgb: np.ndarray, distance: np.ndarray, unit: int, bar: BarBox | None) -> np.ndarray:
    """The pixels that were drawn, and the gaps within words."""
    colour = luma_chroma(rgb)
    brightness = colour[..., 0].astype(np.uint8)
    neutral = np.abs(colour[..., 1]) + np.abs(colour[..., 2]) < 16
    radius = 1 + unit // 4
    brightest, darkest = _dilate(brightness, radius), _erode(brightness, radius)
    contrast = brightest - darkest
    busy, noise = np.percentile(contrast[::3, ::3], 75), 2 * np.median(distance[::3, ::3])
    # A drawn edge is complete within a pixel or two, where a steep flank of the scene goes on rising.
    abrupt = contrast > np.float32(0.75) * (_dilate(brightest, radius) - _erode(darkest, radius))
    sharp = abrupt & (contrast > np.clip(5 * busy, 55, 110))
    strokes = sharp & neutral & ((contrast > 110) | (busy < 8) | (distance > 8))
    strokes |= abrupt & (brightness > 230) & (contrast > np.clip(5 * busy, 40, 70))  # white on a bright scene
    # At the scene's own edges JPEG mixes colours, the more so the steeper they are.
    ink = strokes | sharp & (distance > FOREIGN + noise + np.float32(0.2) * contrast)
    ink |= _open(distance > FOREIGN + noise, 1 + unit // 2)
    if bar:
        ink[bar.slices(4 * unit)] = False
    # The insides of thick white letters, and dark plates, are recognised by what they touch.
    ink |= _letters(neutral & (brightness > 215), strokes, 4 * unit)
    ink |= _touching(_open(neutral & (brightness < 128) & (distance > 6 + noise), 2), _dilate(ink, 3))
    return ink | _erode(_dilate(ink & neutral, 3 * unit), 3 * unit)


def _letters(patches: np.ndarray, strokes: np.ndarray, radius: int) -> np.ndarray:
    """The thin patches whose rim is mostly strokes. A hot object is broad, or fades to its surroundings."""
    labels, count = ndimage.label(patches)
    rim = patches & ~_erode(patches, 1)
    drawn = np.bincount(labels[rim], strokes[rim] - 0.6, count + 1) > 0
    drawn[labels[_erode(patches, radius)]] = False
    return drawn.take(labels)


def _touching(patches: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(patches)
    return (np.bincount(labels[patches & seeds], minlength=count + 1) > 0).take(labels)


def _plate(value: np.ndarray, text: BarBox, reach: int) -> BarBox | None:
    """The dark rectangle that a label is written on, if there is one."""
    rows, columns = text.slices()
    outwards = [
        value[rows, text.left + 2 :: -1].T,
        value[text.top + 2 :: -1, columns],
        value[rows, max(text.right - 3, 0) :].T,
        value[max(text.bottom - 3, 0) :, columns],
    ]
    widths, found = [], 0
    for lines in outwards:
        near = lines[: reach + 2]
        steps = np.flatnonzero((near[2:] > 1.2 * near[:-2] + 6).mean(axis=1) > 0.75)
        if not steps.size:  # on a black scene the plate is the lighter, and on a wide scale it looks warm
            blacker = (near[2:] < 0.5 * near[:-2] - 1) & (near[:-2] < 30)
            steps = np.flatnonzero(blacker.mean(axis=1) > 0.75)[-1:]
        found += bool(steps.size)
        widths.append(int(steps[0]) if steps.size else len(lines) if len(lines) <= reach else 0)
    if found < 2:
        return None
    return BarBox(
        text.left - widths[0], text.top - widths[1], text.right + widths[2], text.bottom + widths[3]
    )


def _dilate(image: np.ndarray, radius: int, pick: np.ufunc = np.maximum) -> np.ndarray:
    """The maximum over a square. At these radii, shifting is ten times as fast as ndimage's filters."""
    image = image.copy()
    for view in (image, image.T):
        for _ in range(radius):
            pairs = pick(view[1:], view[:-1])
            view[1:] = pairs
            pick(view[:-1], pairs, out=view[:-1])
    return image


def _erode(image: np.ndarray, radius: int) -> np.ndarray:
    return _dilate(image, radius, np.minimum)


def _open(mask: np.ndarray, radius: int) -> np.ndarray:
    return _dilate(_erode(mask, radius), radius)


def inpaint(thermogram: Thermogram) -> Thermogram:
    """Fill the unknown (NaN) pixels by harmonic interpolation from those around. They stay invalid.

    Args:
        thermogram: A frame with at least one known temperature.
    """
    if not np.isfinite(thermogram.temperature).any():
        raise InputError(f"{thermogram.name}: has no temperature to fill in from")
    return thermogram.replace(temperature=_harmonic(thermogram.temperature))


def _harmonic(field: np.ndarray) -> np.ndarray:
    """Relax the holes towards Laplace's equation, starting from the same at half the size."""
    known = np.isfinite(field)
    if known.all():
        return field
    rows, columns = field.shape
    even = ((0, rows % 2), (0, columns % 2))
    total, count = (
        a[::2, ::2] + a[1::2, ::2] + a[::2, 1::2] + a[1::2, 1::2]
        for a in (np.pad(np.where(known, field, 0), even), np.pad(known.astype(np.float32), even))
    )
    coarse = _harmonic(total / np.where(count > 0, count, np.nan))
    y, x = np.nonzero(~known)
    filled = field.flatten()
    holes = y * columns + x
    filled[holes] = coarse[y // 2, x // 2]
    around = holes + np.stack([-columns * (y > 0), columns * (y < rows - 1), -1 * (x > 0), x < columns - 1])
    for _ in range(24):
        filled[holes] = (filled[holes] + filled.take(around).sum(axis=0)) / 5
    return filled.reshape(field.shape)
