"""The report of `image mosaic`: the picture, where each frame lies, and each frame's drift."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from thermojax.imaging.mosaics.blending import Mosaic
from thermojax.imaging.mosaics.views import project
from thermojax.imaging.pictures.rendering import add_margin, colourise, full_range
from thermojax.report.page import Number, Page
from thermojax.report.sections import add_rows, shortener
from thermojax.workflow.result import Record

_SIDE = 1400  # pixels
_MOST_NUMBERED = 150


def sections(page: Page, mosaic: Mosaic, images: Sequence[Record], palette: str) -> None:
    thermogram = mosaic.thermogram
    factor = min(_SIDE / max(thermogram.shape), 2)
    size = [max(round(factor * count), 1) for count in thermogram.shape[::-1]]
    small = cv2.resize(thermogram.temperature, size, interpolation=cv2.INTER_AREA)
    known = np.isfinite(small)
    # Sky and small hot parts would leave the face few colours.
    limits = full_range(np.percentile(small[known], [2, 99]) if known.any() else small)
    coloured, grey = (np.where(known[..., None], colourise(small, p, limits), 255) for p in (palette, "grey"))
    page.picture(_jpeg(add_margin(coloured, palette, limits)), _caption(mosaic), "image/jpeg")
    page.heading("Frames")
    page.picture(_jpeg(_outlined(grey, images, factor)), "Where each frame lies.", "image/jpeg")
    page.paragraph(
        f"Two frames' views of one point lie a median of {mosaic.group.misfit:.1f} pixels apart. The "
        f"corners read {abs(mosaic.vignetting):.2f} K {'warmer' if mosaic.vignetting > 0 else 'cooler'} than "
        "its middle. That and each frame's drift are removed. The level of the whole is that of the middle "
        "of the median frame, so it is no more accurate than the camera."
    )
    short = shortener([image["file"] for image in images])
    rows = [
        [
            n,
            short(image["file"]),
            Number(f"{image['offset_k']:+z.2f}") if image["placed"] else image["reason"],
        ]
        for n, image in enumerate(images, 1)
    ]
    add_rows(page, ["Frame", "File", "Drift (K)"], rows)


def _caption(mosaic: Mosaic) -> str:
    (rows, columns), size = mosaic.thermogram.shape, mosaic.thermogram.pixel_size
    extent = f"{columns * size:.1f} x {rows * size:.1f} m" if size else "The files give no scale"
    north = ", with north up" if mosaic.thermogram.georeference else ""
    return f"The face as seen from straight ahead. {extent}{north}."


def _outlined(grey: np.ndarray, images: Sequence[Record], factor: float) -> np.ndarray:
    picture = Image.fromarray(grey // 2 + 128)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(20)
    for n, image in enumerate(images, 1):
        if image["placed"]:
            places = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0.5, 0.5]]) * [
                image["width"],
                image["height"],
            ]
            *corners, middle = (factor * project(image["homography"], places)).tolist()
            if np.isfinite(corners).all():
                draw.polygon(list(map(tuple, corners)), outline="steelblue")
            if len(images) <= _MOST_NUMBERED:
                draw.text(middle, str(n), "navy", font, anchor="mm", stroke_width=2, stroke_fill="white")
    return np.asarray(picture)


def _jpeg(rgb: np.ndarray) -> bytes:
    Image.fromarray(rgb).save(content := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return content.getvalue()
