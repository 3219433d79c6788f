"""From a simulated surface to the sensor's temperatures, and on to the picture that a camera saves."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.imaging.pictures.palettes import to_level
from thermojax.imaging.pictures.scale_bar import Rectangle, find_bar
from thermojax.imaging.resampling import resized
from thermojax.reconstruction.fields import Pair
from thermojax.reconstruction.scenes.overlays import draw_overlays, typeface
from thermojax.reconstruction.scenes.palettes import random_palette
from thermojax.reconstruction.scenes.surfaces import Size, Sketch, log_uniform, surface

SIZES = {(240, 320): 0.72, (480, 640): 0.13, (320, 240): 0.05, (360, 480): 0.06, (640, 640): 0.04}
MIN_SIDE = 32
_ATTEMPTS = 6


def simulate_pair(
    seed: int, size: Size | None = None, *, exact: bool = False, misalignment: float = 0.5
) -> Pair:
    """A camera's picture of a random scene, with the sensor's temperatures on the same pixels.

    `size` is (rows, columns), by default one that cameras use. As in real files, the limits are rounded
    for printing and the picture lies off the sensor's grid, by `misalignment` pixels (one standard
    deviation). `exact` leaves out these two faults, which nothing in a picture shows.
    """
    rng = np.random.default_rng(seed)
    size = size or list(SIZES)[rng.choice(len(SIZES), p=list(SIZES.values()))]
    if min(size) < MIN_SIDE:
        raise InputError(f"size must be at least {MIN_SIDE} x {MIN_SIDE} pixels, not {size[0]} x {size[1]}")
    sensor = _sense(rng, size)
    limits = _limits(rng, sensor)
    digits = int(limits[1] - limits[0] < 12 or rng.random() < 0.7)
    printed = round(limits[0], digits), round(limits[1], digits)
    labels = f"{printed[0]:.{digits}f}", f"{printed[1]:.{digits}f}"
    level = _displayed(rng, to_level(sensor, limits, "radiance"), size)
    for _ in range(_ATTEMPTS):  # a picture whose bar cannot be found is of no use to inversion
        picture, bar = _photograph(rng, level, labels)
        if (found := find_bar(picture)) and np.abs(np.subtract(found, bar)).max() <= 2 + min(size) / 80:
            break
    temperature = resized(sensor.astype(np.float32), size)
    if not exact:
        temperature = ndimage.shift(temperature, rng.normal(0, misalignment, 2), order=1, mode="nearest")
    name = f"scene-{seed}"
    return Pair(name, picture, temperature, limits if exact else printed, name)


def _sense(rng: Generator, size: Size) -> np.ndarray:
    """°C on a coarser grid, through a lens, with the noise of pixels and of columns."""
    enlargement = max(1, min(size) / rng.choice([60, 96, 120, 120, 120, 180, 240, 240, 480]))
    rows, columns = (round(side / enlargement) for side in size)
    fine = 2 if min(rows, columns) <= 120 else 1
    scene = ndimage.gaussian_filter(surface(rng, (fine * rows, fine * columns)), fine * rng.uniform(0.4, 1.2))
    span = log_uniform(rng, 5, 90) if rng.random() < 0.92 else log_uniform(rng, 90, 350)
    noise = rng.standard_normal((rows, columns)) + rng.uniform(0, 0.5) * rng.standard_normal(columns)
    return (
        rng.uniform(-10, 35) + span * resized(scene, (rows, columns)) + log_uniform(rng, 0.015, 0.1) * noise
    )


def _limits(rng: Generator, sensor: np.ndarray) -> tuple[float, float]:
    """An automatic scale leaves out a few extreme pixels. A locked one may be too wide or too narrow."""
    low, high = np.quantile(sensor, [log_uniform(rng, 1e-4, 0.03), 1 - log_uniform(rng, 1e-4, 0.015)])
    span = max(high - low, 2)
    if rng.random() < 0.3:
        low, high = low + span * rng.uniform(-0.2, 0.2), high + span * rng.uniform(-0.2, 0.7)
    return float(low), float(max(high, low + 2))


def _displayed(rng: Generator, level: np.ndarray, size: Size) -> np.ndarray:
    """The place of each pixel along the scale, after the camera's filters and enlargement."""
    if (choice := rng.random()) < 0.35:
        amount = rng.uniform(0, 0.6) if choice < 0.25 else -rng.uniform(0, 0.5)
        level = level + amount * (level - ndimage.gaussian_filter(level, 1))
    method = rng.choice([Image.Resampling.BILINEAR, Image.Resampling.BICUBIC], p=[0.7, 0.3])
    return resized(level.astype(np.float32), size, int(method)).clip(0, 1)


def _visible_edges(rng: Generator, level: np.ndarray) -> np.ndarray:
    """Brightness that a camera adds from its photograph: outlines off the warm ones, and print."""
    sketch = Sketch(rng, level.shape, 1)
    for _ in range(rng.integers(5, 70)):
        extent = log_uniform(rng, 0.01, 0.4), log_uniform(rng, 0.005, 0.2)
        sketch.shape(*rng.random(2), *rng.permutation(extent), rng.random(), sides=rng.choice([3, 4, 4, 12]))
    printed = Image.new("L", level.shape[::-1])
    for _ in range(rng.integers(0, 25) * rng.integers(2)):
        font = typeface("", max(5, round(len(level) * rng.uniform(0.03, 0.1))))
        place, word = tuple(rng.random(2) * printed.size), f"{rng.integers(4096):X}"
        ImageDraw.Draw(printed).text(place, word, int(rng.integers(60, 256)), font)
    photograph = sketch.layers()[0] + rng.choice([-1, 1]) / 255 * np.asarray(printed)
    photograph += np.roll(np.floor(4 * level) / 4, rng.integers(-6, 7, 2), (0, 1))
    photograph = ndimage.gaussian_filter(photograph + rng.normal(0, 0.03, level.shape), rng.uniform(0.4, 0.9))
    return log_uniform(rng, 60, 650) * (photograph - ndimage.gaussian_filter(photograph, rng.uniform(1, 2.5)))


def _photograph(rng: Generator, level: np.ndarray, labels: tuple[str, str]) -> tuple[np.ndarray, Rectangle]:
    """The saved picture, and its bar's box."""
    table = random_palette(rng)
    rgb = table.round().astype(np.uint8).take((255 * level).round().astype(np.uint8), axis=0)
    if rng.random() < 0.17:
        rgb = (rgb + _visible_edges(rng, level).astype(np.int16)[..., None]).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(rgb)
    y, x = np.unravel_index(level.argmax(), level.shape)
    bar = draw_overlays(rng, picture, table, labels, (int(x), int(y)))
    if rng.random() < 0.25:  # video hardware halves the chroma before JPEG does
        luma, *chroma = picture.convert("YCbCr").split()
        halved = [plane.reduce((2, 1)).resize(picture.size, Image.Resampling.NEAREST) for plane in chroma]
        picture = Image.merge("YCbCr", [luma, *halved]).convert("RGB")
    if rng.random() < 0.94:
        picture = _compressed(rng, picture)
    if min(picture.size) >= 320 and rng.random() < 0.4:  # resized and saved again, as for a report
        share = rng.uniform(0.5, 0.9)
        smaller = picture.resize((round(share * picture.width), round(share * picture.height)))
        picture = _compressed(rng, smaller.resize(picture.size))
    return np.asarray(picture), bar


def _compressed(rng: Generator, picture: Image.Image) -> Image.Image:
    quality = rng.integers(70, 97) if rng.random() < 0.85 else rng.integers(35, 70)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=int(quality), subsampling=int(rng.choice(3, p=[0.12, 0.13, 0.75])))
    return Image.open(file).convert("RGB")
