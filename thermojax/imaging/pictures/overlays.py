"""Finding what a camera drew over the scene, and filling it in."""

import numpy as np
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.imaging.pictures.matching import luma_chroma
from thermojax.imaging.pictures.scale_bar import Box
from thermojax.imaging.thermogram import Thermogram

FOREIGN = 16  # a colour this far from the palette is not JPEG damage, unless at an edge


def find_overlays(rgb: np.ndarray, distance: np.ndarray, bar: Box | None = None) -> np.ndarray:
    """True on the bar, logos, text, markers and label plates. `distance` is each pixel's from the palette.

    Two things give an overlay away: colours that the palette lacks, and white or black strokes with edges
    sharper than the lens gives to the scene.
    """
    unit = max(1, round(min(distance.shape) / 240))  # overlays are drawn in proportion to the picture
    colour = luma_chroma(rgb)
    luma = np.ascontiguousarray(colour[..., 0])
    brightness = luma.astype(np.uint8)
    contrast = _dilate(brightness, 1) - _erode(brightness, 1)
    sample = contrast[::3, ::3]
    sharp = contrast > np.clip(4 * np.percentile(sample, 75), 55, 130)
    neutral = np.abs(colour[..., 1]) + np.abs(colour[..., 2]) < 16
    foreign = distance > FOREIGN + 2 * np.median(distance[::3, ::3])
    strokes = sharp & neutral & ((contrast > 110) | (np.percentile(sample, 75) < 8) | (distance > 8))
    seeds = strokes | foreign & (sharp | (_dilate(_erode(foreign, 1), 1)))
    if bar:
        seeds[bar.slices(4 * unit)] = False
    mask = _dilate(_erode(_dilate(seeds, 3 * unit), 3 * unit) | seeds, 1 + unit // 2)
    labels, _ = ndimage.label(mask)
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        box, own = Box(columns.start, rows.start, columns.stop, rows.stop), labels[rows, columns] == label
        if max(own.shape) <= 8 + 2 * unit and distance[rows, columns].max() < 2.5 * FOREIGN:
            mask[rows, columns] &= ~own  # a small hot spot is sharp too, and must not be lost
        elif own.mean() > 0.4 and (plate := _plate(luma, box, 14 * unit)):
            mask[plate.slices(1)] = True
    if bar:
        mask[bar.slices(4 * unit)] = True
    return mask


def _plate(luma: np.ndarray, text: Box, reach: int) -> Box | None:
    """The darkened rectangle that a label is written on, if there is one."""
    rows, columns = text.slices()
    outwards = [
        luma[rows, text.left + 2 :: -1].T,
        luma[text.top + 2 :: -1, columns],
        luma[rows, max(text.right - 3, 0) :].T,
        luma[max(text.bottom - 3, 0) :, columns],
    ]
    widths, found = [], 0
    for lines in outwards:
        near = lines[: reach + 2]
        brighter = np.flatnonzero((near[2:] > 1.2 * near[:-2] + 6).mean(axis=1) > 0.75)
        found += bool(brighter.size)
        widths.append(int(brighter[0]) if brighter.size else len(lines) if len(lines) <= reach else 0)
    if found < 2:
        return None
    return Box(text.left - widths[0], text.top - widths[1], text.right + widths[2], text.bottom + widths[3])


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


def inpaint(thermogram: Thermogram) -> Thermogram:
    """Fill the unknown (NaN) pixels smoothly from those around. They stay invalid: they are guesses."""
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
