"""What a camera draws over its picture: scale bar, labels, logo, readings and markers."""

import functools
import string
from pathlib import Path

import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from thermojax.imaging.pictures.palettes import resample
from thermojax.imaging.pictures.scale_bar import Rectangle

_FACES = ("", "", "DejaVuSans", "DejaVuSansMono", "DejaVuSans-Bold")


@functools.cache
def typeface(face: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if not face:
        return ImageFont.load_default(size)
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{face}.ttf"), size)


class Display:
    """One camera's style of drawing, on one picture."""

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

    def scale_bar(self, table: np.ndarray, labels: tuple[str, str]) -> Rectangle:
        rng, upright = self.rng, self.rng.random() < 0.9
        across, along = self.picture.size if upright else self.picture.size[::-1]
        width = max(5, min(round(self.unit * rng.uniform(4, 17)), max(across, along) // 10 - 3))
        left = self.line + 1 + round(self.unit * rng.uniform(1, 14))
        left = across - left - width if rng.random() < 0.65 else left
        top, bottom = round(along * rng.uniform(0.1, 0.28)), round(along * rng.uniform(0.72, 0.9))
        box = Rectangle(left, top, left + width, bottom)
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

    def readings(self) -> None:
        rng, (columns, rows) = self.rng, self.picture.size
        x = rng.uniform(0.02, 0.12) * columns
        if rng.random() < 0.55:
            self.text(x, 0.03 * rows, f"{rng.choice(['', 'Spot ', 'Max '])}{rng.uniform(0, 99):.1f} °C", "lt")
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
    rng: Generator, picture: Image.Image, table: np.ndarray, labels: tuple[str, str], hottest: tuple[int, int]
) -> Rectangle:
    """Draw on `picture`, and return the bar's box. `hottest` is the (x, y) that a marker may follow."""
    display = Display(rng, picture)
    if rng.random() < 0.8:
        display.logo()
    display.readings()
    if rng.random() < 0.4:
        display.spot(picture.width // 2, picture.height // 2)
    if rng.random() < 0.25:
        display.spot(*hottest)
    if rng.random() < 0.25:
        display.area()
    return display.scale_bar(table, labels)
