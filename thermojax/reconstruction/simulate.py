"""Simulated temperature fields, and the pictures that cameras make of them, with palettes and overlays."""

import functools
import io
import string
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage

from thermojax.errors import InputError
from thermojax.imaging.camera import Camera
from thermojax.imaging.pictures.palettes import colours, resample, to_level
from thermojax.imaging.pictures.pixels import resized
from thermojax.imaging.pictures.scale_bar import BarBox, find_bar
from thermojax.reconstruction.fields import Pair

Size = tuple[int, int]
_PLOTTING = ("inferno", "magma", "plasma", "viridis", "jet", "turbo", "hot", "gnuplot2", "CMRmap", "afmhot")
_PLACES = np.linspace(0, 1, 256)
_FACES = ("", "", "DejaVuSans", "DejaVuSansMono", "DejaVuSans-Bold")
SIZES = {(240, 320): 0.72, (480, 640): 0.13, (320, 240): 0.05, (360, 480): 0.06, (640, 640): 0.04}
MIN_SIDE = 32
_ATTEMPTS = 6


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def texture(rng: Generator, size: Size) -> np.ndarray:
    """Noise of about unit variance, stronger at large scales."""
    total, fall = np.zeros(size, np.float32), rng.uniform(0.4, 1)
    for cells in (3, 8, 22, 60):
        noise = rng.standard_normal((cells, round(cells * log_uniform(rng, 0.6, 2.5))))
        total += (3 / cells) ** fall * resized(noise.astype(np.float32), size, Image.Resampling.BICUBIC)
    return total


def diffused(source: np.ndarray, length: float) -> np.ndarray:
    """The steady rise of a cooled plate with insulated edges: T - length² ∇²T = source, length in pixels."""
    rows, columns = (2 - 2 * np.cos(np.pi * np.arange(n, dtype=np.float32) / n) for n in source.shape)
    return fft.idctn(fft.dctn(source) / (1 + np.float32(length**2) * (rows[:, None] + columns)))


class Sketch:
    """Shapes painted over each other into layers. Lengths are fractions of the frame, seen in perspective."""

    def __init__(self, rng: Generator, size: Size, layers: int) -> None:
        self._images = [Image.new("F", size[::-1]) for _ in range(layers)]
        self._pens = [ImageDraw.Draw(image) for image in self._images]
        angle = rng.normal(0, rng.choice([0.03, 0.15, 0.8]))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        self._view = (turn + rng.normal(0, 0.05, (2, 2))) * np.mean(size)
        self._middle, self._tilt = np.array(size[::-1]) / 2, rng.normal(0, 0.2, 2)

    def shape(self, x: float, y: float, width: float, height: float, *values: float, sides: int = 4) -> None:
        """A rectangle, or a polygon within an ellipse, with one value for each layer."""
        angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
        outline = np.c_[np.cos(angles), np.sin(angles)] * (0.707 if sides == 4 else 0.5)
        points = outline * (width, height) + (x - 0.5, y - 0.5)
        points = points / np.maximum(1 + points @ self._tilt, 0.3)[:, None] @ self._view + self._middle
        for pen, value in zip(self._pens, values, strict=True):
            pen.polygon(points.ravel().tolist(), float(value))

    def layers(self) -> list[np.ndarray]:
        return [np.asarray(image) for image in self._images]


def board(rng: Generator, size: Size) -> np.ndarray:
    """A circuit board: components that heat it, and bare metal that reflects the room."""
    sketch, zoom = Sketch(rng, size, 3), log_uniform(rng, 0.6, 2.5)
    if rng.random() < 0.5:  # the bench shows around the board
        sketch.shape(0.5, 0.5, 3, 3, 0, 0, rng.uniform(0.5, 1))
        sketch.shape(*rng.uniform(0.3, 0.7, 2), *rng.uniform(0.6, 1.3, 2), 0, 0, 0)
    for _ in range(int(rng.integers(20, 90) / zoom)):
        (x, y), width = rng.uniform(-0.1, 1.1, 2), zoom * log_uniform(rng, 0.015, 0.14)
        height, kind = width * log_uniform(rng, 0.5, 2), rng.random()
        if kind < 0.3:
            heat = log_uniform(rng, 0.1, 1)
            sketch.shape(x, y, width, height, heat, heat * rng.random(), 0, sides=rng.choice([4, 4, 16]))
        elif kind < 0.65:
            sketch.shape(x, y, width, height, 0, 0, rng.uniform(0, 0.8), sides=rng.choice([4, 16]))
        elif kind < 0.8:  # a track or a lead
            sketch.shape(x, y, *rng.permutation([4 * width, width / 6]), 0, rng.uniform(0, 0.15), kind - 0.6)
        else:  # pins or fins
            step, shine = rng.permutation([width / 2, 0]), rng.uniform(0.1, 0.7)
            for i in range(rng.integers(2, 9)):
                sketch.shape(*((x, y) + i * step), *np.where(step, width / 4, height), 0, 0, shine)
    power, own, mirror = sketch.layers()
    plate = diffused(power, min(size) * log_uniform(rng, 0.03, 0.3))
    rise = plate / (plate.max() + 1e-6) + diffused(own, min(size) * log_uniform(rng, 0.002, 0.02))
    return (rise + rng.uniform(0.03, 0.3)) * (1 - mirror)


def equipment(rng: Generator, size: Size) -> np.ndarray:
    """Tanks, radiators, bushings, wires and hot joints before a cold sky."""
    sketch = Sketch(rng, size, 3)
    sketch.shape(0.5, rng.uniform(1.1, 1.6), 3, 1.4, rng.uniform(0.1, 0.4), 0, 1)
    for _ in range(rng.integers(3, 12)):
        sketch.shape(*rng.random(2), *rng.permutation([1.2, log_uniform(rng, 0.004, 0.04)]), 0.25, 0, 1)
    for _ in range(rng.integers(2, 9)):
        (x, y), (width, height), warmth = rng.random(2), rng.uniform(0.1, 0.5, 2), rng.uniform(0.3, 0.9)
        sketch.shape(x, y, width, height, warmth, 0, 1, sides=rng.choice([4, 4, 5, 20]))
        fins = rng.integers(0, 12)
        for place in np.linspace(-0.4, 0.4, fins):
            sketch.shape(x + place * width, y, 0.4 * width / fins, height, warmth * rng.uniform(0.7, 1), 0, 1)
        for place in rng.uniform(-0.5, 0.5, rng.integers(0, 4)):
            top = x + place * width, y - height / 2
            for shed in range(5):
                sketch.shape(top[0], top[1] - 0.025 * shed, 0.04, 0.03, 0.6 * warmth, 0, 1, sides=8)
            sketch.shape(*top, *rng.uniform(0.01, 0.05, 2), warmth, rng.exponential(0.5), 1, sides=8)
    surfaces, power, solid = sketch.layers()
    up = np.linspace(0.5, -0.5, size[0], dtype=np.float32)[:, None]
    body = surfaces * (1 + rng.uniform(0, 1) * up + 0.1 * texture(rng, size))
    joints = diffused(power, min(size) * log_uniform(rng, 0.005, 0.04))
    return diffused(body, rng.uniform(0.2, 2)) + solid * joints - (1 - solid) * rng.uniform(0, 0.3) * up


def building(rng: Generator, size: Size) -> np.ndarray:
    """A wall with studs, rows of windows and leaks."""
    sketch, pitch = Sketch(rng, size, 2), log_uniform(rng, 0.12, 0.5)
    for x in np.arange(-0.2, 1.2, pitch * rng.uniform(0.4, 1)):
        sketch.shape(x, 0.5, pitch / 10, 1.6, 0, 0.4)
    pane, glass = pitch * rng.uniform(0.3, 0.8, 2), rng.uniform(-0.3, 0.6)
    for x in np.arange(-rng.random() * pitch, 1.2, pitch):
        for y in np.arange(-rng.random() * pitch, 1.2, 1.3 * pitch):
            sketch.shape(x, y, *pane, glass + 0.2, rng.exponential(0.2))
            sketch.shape(x, y, *0.8 * pane, glass + rng.normal(0, 0.1), 0)
    for _ in range(rng.integers(0, 6)):
        sketch.shape(*rng.random(2), *rng.uniform(0.02, 0.3, 2), 0, rng.normal(0.5, 1), sides=7)
    if rng.random() < 0.5:
        sketch.shape(rng.random(), -0.3, 3, rng.uniform(0.8, 1.3), -rng.uniform(0.3, 1.5), 0)
    surface, leaks = sketch.layers()
    return surface + diffused(leaks, min(size) * log_uniform(rng, 0.01, 0.08))


def heated_plate(rng: Generator, size: Size) -> np.ndarray:
    """A few broad, smooth sources, as on a test bench."""
    sketch = Sketch(rng, size, 1)
    for _ in range(rng.integers(1, 6)):
        sketch.shape(*rng.uniform(0.1, 0.9, 2), *rng.uniform(0.05, 0.3, 2), rng.uniform(0.3, 1), sides=16)
    length = min(size) * log_uniform(rng, 0.015, 0.15)
    return diffused(diffused(sketch.layers()[0], length), length / 2)


def surface(rng: Generator, size: Size) -> np.ndarray:
    """One scene of any kind, from 0 at its coldest to 1 at its hottest."""
    kinds = (board, equipment, building, heated_plate)
    field = kinds[rng.choice(len(kinds), p=[0.45, 0.3, 0.15, 0.1])](rng, size)
    field = field + (np.ptp(field) + 1e-3) * log_uniform(rng, 0.002, 0.04) * texture(rng, size)
    return ((field - field.min()) / np.ptp(field)).astype(np.float32)


def random_palette(rng: Generator) -> np.ndarray:
    """256 colours from cold to hot, as floats from 0 to 255."""
    family = str(rng.choice(["rainbow", "iron", "grey", "plotting"], p=[0.42, 0.3, 0.1, 0.18]))
    if family == "plotting":
        table = 255 * matplotlib.colormaps[str(rng.choice(_PLOTTING))](_PLACES)[:, :3]
    else:
        table = resample(colours(family), 256)
    if family != "grey":
        table = table + resample(rng.normal(0, rng.uniform(0, 20), (rng.integers(4, 12), 3)), 256)
        table = table * rng.uniform(0.88, 1.08) + rng.uniform(-8, 12)
    if rng.random() < 0.6:  # cameras give more of the bar to some colours
        pace = resample(np.exp(rng.normal(0, rng.uniform(0.1, 0.5), (6, 1))), 256)[:, 0]
        pace = (pace * np.exp(-rng.uniform(-0.3, 1.5) * _PLACES)).cumsum()
        places = (pace - pace[0]) / (pace[-1] - pace[0])
        table = np.stack([np.interp(places, _PLACES, channel) for channel in table.T], axis=1)
    return table.clip(0, 255)


@functools.cache
def typeface(face: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if not face:
        return ImageFont.load_default(size)
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{face}.ttf"), size)


class Printed(NamedTuple):
    """The labels of the scale's limits, and the °C at the centre and at the hottest pixel."""

    low: str
    high: str
    centre: float
    hottest: float


class OverlayStyle:
    """Draws text, markers and a scale bar on a picture, in one random camera's style."""

    def __init__(self, rng: Generator, picture: Image.Image) -> None:
        self.rng, self.picture, self.pen = rng, picture, ImageDraw.Draw(picture, "RGBA")
        self.unit = min(picture.size) / 240
        self.line = max(1, round(self.unit * rng.uniform(0.6, 1.2)))
        self.size = max(5, round(self.unit * rng.uniform(10, 21)))
        self.font = typeface(str(rng.choice(_FACES)), self.size)
        self.white = (int(rng.integers(225, 256)),) * 3
        self.plate = (*(int(rng.integers(0, 35)),) * 3, min(int(rng.integers(90, 290)), 255))
        self.plated = rng.random() < 0.5
        self.outline = self.line * int(not self.plated and rng.random() < 0.8)
        self.smooth = rng.random() < 0.6

    def text(self, x: float, y: float, words: str, anchor: str, dim: bool = False) -> None:
        if self.plated:
            left, top, right, bottom = self.pen.textbbox((x, y), words, self.font, anchor)
            rim = self.size * self.rng.uniform(0.15, 0.5)
            corner = self.rng.uniform(0, 3) * self.unit
            self.pen.rounded_rectangle((left - rim, top - rim, right + rim, bottom + rim), corner, self.plate)
        ink = (int(self.rng.integers(100, 170)),) * 3 if dim and self.plated else self.white
        self.pen.fontmode = "L" if self.smooth else "1"
        self.pen.text((x, y), words, ink, self.font, anchor, stroke_width=self.outline, stroke_fill="black")

    def scale_bar(self, table: np.ndarray, labels: tuple[str, str]) -> BarBox:
        rng, upright = self.rng, self.rng.random() < 0.9
        across, along = self.picture.size if upright else self.picture.size[::-1]
        width = max(5, min(round(self.unit * rng.uniform(4, 17)), max(across, along) // 10 - 3))
        left = self.line + 1 + round(self.unit * rng.uniform(1, 14))
        left = across - left - width if rng.random() < 0.65 else left
        top, bottom = round(along * rng.uniform(0.1, 0.28)), round(along * rng.uniform(0.72, 0.9))
        box = BarBox(left, top, left + width, bottom)
        ramp = np.repeat(resample(table, bottom - top).round().astype(np.uint8)[:, None], width, axis=1)
        box, ramp = (box, ramp[::-1]) if upright else (box.transposed(), ramp.transpose(1, 0, 2))
        for rim in range(rng.choice([0, 1, 2], p=[0.1, 0.55, 0.35]), 0, -1):
            reach, colour = rim * self.line, self.white if rim == 2 or rng.random() < 0.25 else (0, 0, 0)
            corners = (box.left - reach, box.top - reach, box.right + reach - 1, box.bottom + reach - 1)
            self.pen.rectangle(corners, colour)
        self.picture.paste(Image.fromarray(ramp), box[:2])
        gap, locked = 0.55 * self.size + 2 * self.line, rng.random() < 0.35
        if upright:
            x, side = (box.right, "r") if 2 * left > across else (box.left, "l")
            self.text(x, bottom + gap, labels[0], side + "t", locked)
            self.text(x, top - gap, labels[1], side + "s", locked)
            if rng.random() < 0.4:
                self.text(x, top - gap - 1.5 * self.size, "°C", side + "s")
        else:
            self.text(box.left - gap, left + width / 2, labels[0], "rm", locked)
            self.text(box.right + gap, left + width / 2, labels[1], "lm", locked)
        return box

    def logo(self) -> None:
        rng, (columns, rows) = self.rng, self.picture.size
        size = max(5, round(self.unit * rng.uniform(12, 28)))
        word = rng.choice(list("◆◈●▲")) + "".join(rng.choice(list(string.ascii_uppercase), 4))
        x, side = (rng.uniform(0.01, 0.1), "l") if rng.random() < 0.6 else (rng.uniform(0.85, 0.99), "r")
        place = x * columns, rng.choice([0.08, 0.93]) * rows
        ink = (*self.white, min(int(rng.integers(190, 400)), 255))
        self.pen.text(place, word, ink, typeface("DejaVuSans-Bold", size), side + "m")

    def readings(self, centre: float, hottest: float) -> None:
        rng, (columns, rows) = self.rng, self.picture.size
        x = rng.uniform(0.02, 0.12) * columns
        if rng.random() < 0.55:
            name, noise = rng.choice(["", "Spot ", "Max "]), rng.uniform(-0.1, 0.1)
            self.text(x, 0.03 * rows, f"{name}{(hottest if name == 'Max ' else centre) + noise:.1f} °C", "lt")
        if rng.random() < 0.5:
            stamp = "20{:02}-{:02}-{:02} {:02}:{:02}:{:02} e=0.{}".format(*rng.integers(0, 99, 7))
            self.text(x, rng.uniform(0.9, 0.98) * rows, stamp[: rng.integers(10, 36)], "ls")
        if rng.random() < 0.12:  # a panel of settings
            lines, size = rng.integers(2, 7), max(5, round(11 * self.unit))
            top = rng.uniform(0.5, 0.98) * rows - 1.3 * size * lines
            self.pen.rectangle((x - 3, top - 3, x + 8 * size, top + 1.3 * size * lines), self.plate)
            for line in range(lines):
                words = f"{rng.choice(['Refl.', 'Dist.', 'Atm.', 'Hum.'])}    {rng.uniform(0, 99):.1f}"
                self.pen.text((x, top + 1.3 * size * line), words, self.white, typeface("", size))

    def spot(self, x: float, y: float) -> None:
        rng = self.rng
        radius = self.unit * rng.uniform(3, 10)
        arm, ringed = radius + self.unit * rng.uniform(2, 14), rng.random() < 0.7
        colour = [self.white, (230, 20, 30), (30, 60, 230)][rng.choice(3, p=[0.6, 0.3, 0.1])]
        for ink, rim in [((0, 0, 0), 1), (colour, 0)][int(rng.random() < 0.3) :]:
            width = self.line + 2 * rim
            if ringed:
                self.pen.circle((x, y), radius + rim, outline=ink, width=width)
            for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                self.pen.line((x + dx * radius, y + dy * radius, x + dx * arm, y + dy * arm), ink, width)

    def area(self) -> None:
        rng = self.rng
        corner = rng.uniform(0.1, 0.6, 2) * self.picture.size
        (left, top), (right, bottom) = corner, corner + rng.uniform(0.08, 0.4, 2) * self.picture.size
        edge = self.white if rng.random() < 0.4 else (*(int(rng.integers(0, 110)),) * 3, 200)
        self.pen.rectangle((left, top, right, bottom), outline=edge, width=self.line)
        reach = self.unit * rng.uniform(6, 18)
        for x, dx in ((left, reach), (right, -reach)):
            for y, dy in ((top, reach), (bottom, -reach)):
                self.pen.line((x + dx, y, x, y, x, y + dy), self.white, self.line)


def draw_overlays(
    rng: Generator, picture: Image.Image, table: np.ndarray, labels: Printed, hottest: tuple[int, int]
) -> BarBox:
    """Draw on `picture`, and return the bar's box. `hottest` is the (x, y) that a marker may follow."""
    display = OverlayStyle(rng, picture)
    if rng.random() < 0.8:
        display.logo()
    display.readings(labels.centre, labels.hottest)
    if rng.random() < 0.4:
        display.spot(picture.width // 2, picture.height // 2)
    if rng.random() < 0.25:
        display.spot(*hottest)
    if rng.random() < 0.25:
        display.area()
    return display.scale_bar(table, (labels.low, labels.high))


def simulate_pair(
    seed: int, size: Size | None = None, *, exact: bool = False, misalignment: float = 0.5
) -> Pair:
    """A camera's picture of a random scene, with its ground truth on the same pixels.

    Args:
        seed: The scene's random seed.
        size: (rows, columns) in pixels. By default one that cameras use.
        exact: Whether to leave out two errors of real files that no picture shows: the rounding of the
            printed limits, and the misalignment.
        misalignment: The standard deviation of the shift between picture and sensor, in pixels.
    """
    rng = np.random.default_rng(seed)
    size = size or list(SIZES)[rng.choice(len(SIZES), p=list(SIZES.values()))]
    if min(size) < MIN_SIDE:
        raise InputError(f"size must be at least {MIN_SIDE} x {MIN_SIDE} pixels, not {size[0]} x {size[1]}")
    sensor = _sense(rng, size)
    limits = _limits(rng, sensor)
    digits = int(limits[1] - limits[0] < 12 or rng.random() < 0.7)
    printed = round(limits[0], digits), round(limits[1], digits)
    centre = resized(sensor.astype(np.float32), size)[size[0] // 2, size[1] // 2]
    labels = Printed(f"{printed[0]:.{digits}f}", f"{printed[1]:.{digits}f}", float(centre), sensor.max())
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
    """°C on the sensor's coarser grid, with optical blur, pixel noise and column fixed-pattern noise."""
    enlargement = max(1, min(size) / rng.choice([60, 96, 120, 120, 120, 180, 240, 240, 480]))
    rows, columns = (round(side / enlargement) for side in size)
    fine = 2 if min(rows, columns) <= 120 else 1
    sharp = surface(rng, (fine * rows, fine * columns))
    scene = Camera(blur=fine * rng.uniform(0.4, 1.2)).blurred(sharp)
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
    """Each pixel's fraction of the scale, after the camera's filters and enlargement."""
    if (choice := rng.random()) < 0.35:
        amount = rng.uniform(0, 0.6) if choice < 0.25 else -rng.uniform(0, 0.5)
        level = level + amount * (level - ndimage.gaussian_filter(level, 1))
    method = rng.choice([Image.Resampling.BILINEAR, Image.Resampling.BICUBIC], p=[0.7, 0.3])
    return resized(level.astype(np.float32), size, int(method)).clip(0, 1)


def _visible_edges(rng: Generator, level: np.ndarray) -> np.ndarray:
    """The edges and text that a camera blends in from its visible-light photograph, as in FLIR's MSX."""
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


def _photograph(rng: Generator, level: np.ndarray, labels: Printed) -> tuple[np.ndarray, BarBox]:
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
        fraction = rng.uniform(0.5, 0.9)
        smaller = picture.resize((round(fraction * picture.width), round(fraction * picture.height)))
        picture = _compressed(rng, smaller.resize(picture.size))
    return np.asarray(picture), bar


def _compressed(rng: Generator, picture: Image.Image) -> Image.Image:
    quality = rng.integers(70, 97) if rng.random() < 0.85 else rng.integers(35, 70)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=int(quality), subsampling=int(rng.choice(3, p=[0.12, 0.13, 0.75])))
    return Image.open(file).convert("RGB")
