"""The text on a picture, by optical character recognition (OCR) with RapidOCR, the extra `ocr`."""

import functools
import importlib.util
import re
import threading
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from thermojax.errors import InputError
from thermojax.imaging.pictures.scale_bar import BarBox

INSTALL = 'pip install "thermojax[ocr]"'
ROUGH = "Its temperatures are a rough guide"  # how the note on an unread scale begins
_SIDES = (480, 1280)  # a whole picture is enlarged until its shorter side has the first, up to the second
SURE = 0.9  # the least confidence of a reading that counts
_ENGINE = threading.Lock()  # it keeps state between its steps


class Line(NamedTuple):
    """A line of text, the recogniser's confidence in its digits from 0 to 1, and its box in pixels."""

    text: str
    confidence: float
    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def box(self) -> BarBox:
        return BarBox(round(self.left), round(self.top), round(self.right), round(self.bottom))

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def distance(self, x: float, y: float) -> float:
        """From a point to the nearest of the box."""
        return float(np.hypot(max(self.left - x, 0, x - self.right), max(self.top - y, 0, y - self.bottom)))


def installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("rapidocr", "onnxruntime"))


@functools.cache
def _engine() -> Any:
    try:
        from rapidocr import RapidOCR
    except ImportError as error:
        raise InputError(f"the OCR library cannot be loaded ({error}); reinstall it: {INSTALL}") from error
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_cls": False,  # it would turn 6 into 9
            "Global.return_word_box": True,
            "Global.return_single_char_box": True,
            "Det.limit_type": "max",
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )


def find_text(rgb: np.ndarray) -> list[Line]:
    """The level lines of text in a whole uint8 RGB picture."""
    rows, columns = rgb.shape[:2]
    zoom = min(max(_SIDES[0] / min(rows, columns), 1), _SIDES[1] / max(rows, columns))
    return find_text_in(rgb, (0, 0, columns, rows), zoom)


def find_text_in(
    rgb: np.ndarray,
    box: tuple[float, float, float, float],
    zoom: float,
    widening: float = 1,
    stretch: bool = False,
) -> list[Line]:
    """The lines within (left, top, right, bottom), read at `zoom` times their size and `widening` as wide.

    `stretch` reads them in grey at full contrast, for faint text on a coloured plate.
    """
    rows, columns = rgb.shape[:2]
    left, top, right, bottom = np.clip(np.round(box), 0, [columns, rows] * 2).astype(int)
    size = round((right - left) * zoom * widening), round((bottom - top) * zoom)
    if min(size) < 8:
        return []
    part = Image.fromarray(rgb[top:bottom, left:right]).resize(size, Image.Resampling.BICUBIC)
    if stretch:
        part = ImageOps.autocontrast(part.convert("L"), 1).convert("RGB")
    with _ENGINE:
        found = _engine()(part)
    if not getattr(found, "txts", None):
        return []
    corners = found.boxes * [(right - left) / size[0], (bottom - top) / size[1]] + [left, top]
    return [
        Line(*_cleaned(text, characters), *box.min(axis=0).tolist(), *box.max(axis=0).tolist())
        for text, characters, box in zip(found.txts, found.word_results, corners, strict=False)
    ]


def _cleaned(text: str, characters: Sequence[tuple[str, float, Any]]) -> tuple[str, float]:
    """The text in plain characters without a leading icon, and the confidence in its least certain digit."""
    text = unicodedata.normalize("NFKC", text).translate(dict.fromkeys(map(ord, "−–—‐"), "-")).strip()
    spaces = text.count(" ")  # the recogniser gives its doubt about a space to the character after it
    digits = [(sure, np.mean(box, axis=0)[0]) for letter, sure, box in characters if letter.isdecimal()]
    # The padlock of a locked scale is often read as an 8. It is less like one, and stands further off.
    if (match := re.match(r"\d ?(-?\d[\d.,]*\d)", text)) and len(digits) >= (
        count := len(re.findall(r"\d", match[0]))
    ):
        pitch = (digits[count - 1][1] - digits[1][1]) / (count - 2 + 0.5 * len(re.findall("[.,]", match[1])))
        if digits[1][1] - digits[0][1] > pitch * (2 if digits[0][0] > SURE else 1.2):
            text, digits = text[1:].strip(), digits[1:]
    return text, float(sorted(sure for sure, _ in digits)[min(spaces, len(digits) - 1)]) if digits else 0.0
