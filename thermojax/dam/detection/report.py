"""The report of a survey: verdicts, and each frame with its voids outlined."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw
from skimage.measure import find_contours

from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.workflows.plates import Layout, view
from thermojax.report.page import Badge, Link, Mark, Number, Page, Tone
from thermojax.report.sections import add_failures

if TYPE_CHECKING:
    from thermojax.dam.detection.survey import Survey

_TONES: dict[str, Tone] = {"global": "bad", "local": "serious", "inconclusive": "warning", "sound": "good"}


def survey_page(survey: "Survey", pictures: Iterable[tuple[Thermogram, np.ndarray]]) -> Page:
    """`pictures` are the frames and masks of the first of `survey.ranked()`."""
    page, images = Page("Hollowing survey", f"Compared with: {survey.wall}"), survey.ranked()
    page.key_figures(survey.headlines())
    add_failures(page, [failure.error for failure in survey.failures])
    plates = [(view(frame, Layout()), _outline(mask)) for frame, mask in pictures]
    if len(images) > 1:
        rows = (
            [
                Link(_name(image), f"frame-{n}") if n < len(plates) else _name(image),
                Badge(image["verdict"], _TONES[image["verdict"]]),
                len(image["regions"]),
                Number(f"{image['area_m2']:.2f}"),
                Number(_centimetres(image["sound_to_depth_m"])),
            ]
            for n, image in enumerate(images)
        )
        page.table(["Frame", "Verdict", "Voids", "Area (m²)", "Seen to (cm)"], rows)
    for n, (image, (shown, outline)) in enumerate(zip(images, plates, strict=False)):
        with page.together():
            jpeg, marks = _drawn(shown.jpeg, outline), _marks(image)
            page.plate(_name(image), jpeg, shown.aspect, shown.scale, marks, _facts(image), f"frame-{n}")
            page.note(" ".join([image["reason"], *image["notes"]]), _TONES[image["verdict"]])
            if image["regions"]:
                header = ["Void", "Area (m²)", "Contrast (K)", "Depth (cm)", "90% interval (cm)"]
                page.table(header, (_row(*numbered) for numbered in enumerate(image["regions"], 1)))
    page.paragraph(
        "Outlines are corrected for lateral diffusion. Depth is the cover over an open cavity; its interval "
        "also allows for gaps down to 2 mm. “Seen to” is how deep an open cavity 0.5 m wide would have "
        "shown. The method has been checked on simulated scenes only: confirm a void by sounding."
    )
    return page


def _name(image: dict[str, Any]) -> str:
    return Path(image["file"]).name + (f", frame {image['frame']}" if image["frames"] > 1 else "")


def _centimetres(metres: float | None) -> str:
    return "–" if metres is None else f"{100 * metres:.0f}"


def _facts(image: dict[str, Any]) -> dict[str, str]:
    seen = {"Seen to": image["sound_to_depth_m"], "Global hollowing seen to": image["global_to_depth_m"]}
    return {
        "Verdict": image["verdict"],
        "Hollow area": f"{image['area_m2']:.2f} m²",
        **{label: f"{_centimetres(depth)} cm" for label, depth in seen.items() if depth},
        "Least contrast": f"{image['threshold_k']:.1f} K",
        "Background less sound wall": f"{image['excess_k']:+z.1f} K (error {image['tolerance_k']:.1f} K)",
    }


def _row(number: int, region: dict[str, Any]) -> list[Any]:
    low, high = (100 * end for end in region["depth_interval_m"])
    figures = f"{region['area_m2']:.3f}", f"{region['contrast_k']:+.1f}", f"{100 * region['depth_m']:.1f}"
    return [number, *map(Number, (*figures, f"{low:.1f} to {high:.1f}"))]


def _marks(image: dict[str, Any]) -> list[Mark]:
    size = np.tile([image["width"], image["height"]], 2)
    boxes = ((region["box"] / size).tolist() for region in image["regions"])
    return [Mark(str(n), *box)._replace(tone="serious") for n, box in enumerate(boxes, 1)]


def _outline(mask: np.ndarray) -> list[np.ndarray]:
    """Lines around the voids, as shares of the width and the height."""
    return [((line + 0.5) / mask.shape)[:, ::-1] for line in find_contours(mask, 0.5)]


def _drawn(jpeg: bytes, outline: list[np.ndarray]) -> bytes:
    if not outline:
        return jpeg
    with Image.open(io.BytesIO(jpeg)) as picture:
        for line in outline:
            ImageDraw.Draw(picture).line((line * picture.size - 0.5).ravel().tolist(), "#00e5ff", width=2)
        picture.save(drawn := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return drawn.getvalue()
