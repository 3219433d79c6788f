"""The result of `thermojax dam detect`: each finding once and numbered, on a map and in its frames."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.imaging import surveys
from thermojax.imaging.maps import write_geojson
from thermojax.imaging.presentation import FrameView, Layout, small_photograph, view
from thermojax.imaging.rasters import Raster
from thermojax.imaging.thermogram import Thermogram
from thermojax.report.page import Badge, Link, Mark, Number, Page, Tone
from thermojax.workflow.result import Record, Result

if TYPE_CHECKING:
    from thermojax.imaging.mosaics.placing import Group

# The most urgent verdict first.
_TONES: dict[str, Tone] = {"global": "bad", "local": "serious", "inconclusive": "warning", "sound": "good"}
_KINDS = {"regions": "void", "seepage": "seepage"}
_COLOURS = {"void": "#00e5ff", "seepage": "#7dff6b"}
_MOST_MAPS, _MAP_SIDE, _THUMBNAIL = 4, 1400, 160  # the last two in pixels
_LEAST_SPAN = 2.0  # K of a colour scale, so that a plain wall looks plain
_LEGEND = (
    "Voids are outlined in blue, and wet streaks in green. Hatched parts were not taken for wall; white ones "
    "have no temperature. The colours span the wall's. Confirm a void by sounding."
)
_DEPTHS = (
    " Depth is the cover over a void; its interval allows for thin gaps and for water. “Seen to” is how deep "
    "a void 0.2 m wide would have shown, even a gap of 1 mm."
)


def thumbnail(wall: np.ndarray) -> np.ndarray:
    """As much of a mask as the report draws."""
    step = -(-max(wall.shape) // (_THUMBNAIL if max(wall.shape) <= _MAP_SIDE else _MAP_SIDE // 2))
    top, left = (min(step, side) // 2 for side in wall.shape)
    return wall[top::step, left::step].copy()


class _Shape(NamedTuple):
    number: int
    kind: str
    outline: np.ndarray


@dataclass(frozen=True)
class _Frames(Sequence[Thermogram]):
    images: Sequence[Record]
    read: Callable[[Record], Raster]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Any) -> Any:
        return self.read(self.images[index]).overview()


def survey_result(
    frames: Sequence[tuple[Record, np.ndarray]],
    groups: "Sequence[Group]",
    wall: str | None,
    read: Callable[[Record], Raster],
    pictures: int,
) -> Result:
    """The result of `thermojax dam detect`.

    Args:
        frames: Each frame's entry of results.json, and the `thumbnail` of its wall.
        groups: The frames that overlap.
        wall: The title of the sound wall's case, if there is one.
        read: From an entry to its frame.
        pictures: How many of the most urgent frames the report draws.
    """
    images = [image for image, _ in frames]
    merged, findings = _findings(images, groups)
    order = sorted(range(len(images)), key=lambda n: _urgency(images[n]), reverse=True)
    counts = dict(Counter(images[n]["verdict"] for n in order))
    figures = {verdict.capitalize(): f"{count:,}" for verdict, count in counts.items()}
    figures = {"Verdict": images[0]["verdict"]} if len(images) == 1 else figures
    voids = [one for one in findings if one["kind"] == "void"]
    figures["Voids"] = f"{len(voids):,}"
    if voids and all(one["area_m2"] is not None for one in voids):
        figures["Hollow area"] = f"{sum(one['area_m2'] for one in voids):,.2f} m²"
    if depths := [one["depth_m"] for one in voids if one["depth_m"]]:
        figures["Shallowest"] = f"{100 * min(depths):.1f} cm"
    if len(findings) > len(voids):
        figures["Wet streaks"] = f"{len(findings) - len(voids):,}"
    if sound := [image for image in images if image["verdict"] == "sound"]:
        figures["Sound to"] = f"{100 * min(image['sound_to_depth_m'] for image in sound):.0f} cm"
        reach = min(image["global_to_depth_m"] or 0 for image in sound)
        figures["Global hollowing seen to"] = f"{100 * reach:.0f} cm" if reach else "no depth"
    compared = wall or "each frame's own background, with no case"

    def sections(page: Page) -> None:
        for group in sorted(groups, key=lambda one: -len(one.homographies))[: min(_MOST_MAPS, pictures)]:
            _add_map(page, [frames[n] for n in group.homographies], findings, read)
        anchors = {_name(images[n]): f"frame-{n}" for n in order[:pictures]}
        if len(images) > 1:
            _add_findings(page, findings, anchors)
            _add_verdicts(page, [images[n] for n in order], anchors)
        for n in order[:pictures]:
            _add_frame(page, *frames[n], read(images[n]), f"frame-{n}")
        if len(images) == 1:
            _add_findings(page, findings, {})
        page.paragraph(_LEGEND + _DEPTHS * bool(wall))

    return Result(
        "Hollowing survey",
        figures,
        {"images": images, "findings": findings, "counts": counts, "wall": wall},
        subtitle=f"Compared with: {compared}",
        file_notes=[(images[n]["file"], note) for n in order for note in images[n]["notes"]],
        remarks=({"Why": images[0]["reason"]} if len(images) == 1 else {}) | {"Compared with": compared},
        sections=sections,
        files={surveys.GEOJSON: lambda path: write_geojson(surveys.as_geojson(merged, findings), path)},
    )


def _findings(
    images: Sequence[Record], groups: "Sequence[Group]"
) -> tuple[list[surveys.Finding], list[Record]]:
    """Voids and then streaks, the largest first. Each region of `images` gets its finding's number."""
    seen = [
        (n, kind, one) for n, image in enumerate(images) for key, kind in _KINDS.items() for one in image[key]
    ]
    merged = surveys.merge(
        images, [surveys.Observation(n, one["outline"], kind) for n, kind, one in seen], groups
    )

    def area(finding: surveys.Finding) -> float | None:
        own = seen[finding.observations[0]][2]["area_m2"]
        return (
            round(finding.area, 6) if finding.area and (own is None or len(finding.observations) > 1) else own
        )

    merged.sort(
        key=lambda one: (seen[one.observations[0]][1] != "void", -(area(one) or 0), -one.outline.area)
    )
    findings = []
    for number, finding in enumerate(merged, 1):
        for index in finding.observations:
            seen[index][2]["finding"] = number
        n, kind, best = seen[finding.observations[0]]
        findings.append(
            {"number": number, "kind": kind, "area_m2": area(finding)}
            | {key: best[key] for key in ("pixels", "contrast_k", "depth_m", "depth_interval_m", "box")}
            | {key: images[n][key] for key in ("file", "frame", "frames")}
            | {"views": len({seen[index][0] for index in finding.observations})}
            | finding.place()
        )
    return merged, findings


def _urgency(image: Record) -> tuple[int, float, int]:
    """A key that is highest for the frame that most needs attention."""
    pixels = sum(one["pixels"] for key in _KINDS for one in image[key])
    return -list(_TONES).index(image["verdict"]), image["area_m2"] or 0, pixels


def _name(image: Record) -> str:
    return Path(image["file"]).name + (f", frame {image['frame']}" if image["frames"] > 1 else "")


def _link(image: Record, anchors: dict[str, str]) -> Link | str:
    return Link(name, anchors[name]) if (name := _name(image)) in anchors else name


def _shapes(image: Record) -> list[_Shape]:
    return [
        _Shape(one["finding"], kind, np.array(one["outline"]))
        for key, kind in _KINDS.items()
        for one in image[key]
    ]


def _number(value: float | None, style: str, factor: float = 1) -> Number | None:
    return None if value is None else Number(format(factor * value, style))


def _add_table(page: Page, rows: list[dict[str, Any]]) -> None:
    """Without the columns that no row has."""
    if header := [key for key in (rows[0] if rows else ()) if any(row[key] is not None for row in rows)]:
        page.table(header, ([row[key] for key in header] for row in rows))


def _add_findings(page: Page, findings: list[Record], anchors: dict[str, str]) -> None:
    rows = [
        {
            "No.": one["number"],
            "Finding": one["kind"],
            "Area (m²)": _number(one["area_m2"], ".3f"),
            "Pixels": None if one["area_m2"] else one["pixels"],
            "Contrast (K)": _number(one["contrast_k"], "+.1f"),
            "Depth (cm)": _number(one["depth_m"], ".1f", 100),
            "90% confidence interval (cm)": one["depth_interval_m"]
            and Number("{:.1f} to {:.1f}".format(*np.multiply(100, one["depth_interval_m"]))),
            "Place": one["located"] and f"{one['latitude']:.6f}, {one['longitude']:.6f}",
            "Views": one["views"] if anchors else None,
            "Best view": _link(one, anchors) if anchors else None,
        }
        for one in findings
    ]
    _add_table(page, rows)


def _add_verdicts(page: Page, images: list[Record], anchors: dict[str, str]) -> None:
    page.heading("The frames")
    rows = [
        {
            "Frame": _link(image, anchors),
            "Verdict": Badge(image["verdict"], _TONES[image["verdict"]]),
            "Voids": len(image["regions"]),
            "Area (m²)": _number(image["area_m2"], ".2f"),
            "Wall": _number(image["wall_fraction"], ".0%"),
            "Seen to (cm)": _number(image["sound_to_depth_m"], ".0f", 100),
        }
        for image in images
    ]
    _add_table(page, rows)


def _add_frame(page: Page, image: Record, wall: np.ndarray, raster: Raster, anchor: str) -> None:
    seen = {"Seen to": image["sound_to_depth_m"], "Global hollowing seen to": image["global_to_depth_m"]}
    facts = {
        "Verdict": image["verdict"],
        "Hollow area": image["area_m2"] is not None and f"{image['area_m2']:.2f} m²",
        "Taken for wall": f"{image['wall_fraction']:.0%}",
        **{label: depth and f"{100 * depth:.0f} cm" for label, depth in seen.items()},
        "Least contrast": f"{image['threshold_k']:.1f} K",
        "Background less sound wall": image["excess_k"] is not None
        and f"{image['excess_k']:+z.1f} K (error {image['tolerance_k']:.1f} K)",
    }
    side = _MAP_SIDE if max(raster.shape) > _MAP_SIDE else 640
    shown, marks = _drawn(raster.overview(), raster.shape, wall, _shapes(image), side)
    with page.together():
        facts = {label: text for label, text in facts.items() if text}
        page.plate(_name(image), *shown, marks, facts, anchor, small_photograph(image["file"]))
        page.note(" ".join([image["reason"], *image["notes"]]), _TONES[image["verdict"]])


def _add_map(
    page: Page,
    frames: list[tuple[Record, np.ndarray]],
    findings: list[Record],
    read: Callable[[Record], Raster],
) -> None:
    from thermojax.imaging.mosaics.blending import mosaic

    if frames[0][0]["georeference"]:  # tiles of a map, which are drawn one by one
        return
    try:
        joined = mosaic(_Frames([image for image, _ in frames], read))
    except InputError as error:
        page.note(f"No map was drawn: {error}.")
        return
    shape = np.array(joined.thermogram.shape)
    scale = min(_MAP_SIDE / 2 / shape.max(), 1)
    votes, shapes = np.zeros((scale * shape).astype(int) + 1, np.float32), []
    for n, homography in joined.group.homographies.items():
        image, wall = frames[n]
        to_map = np.diag([scale, scale, 1]) @ homography @ np.diag([*[image["width"] / wall.shape[1]] * 2, 1])
        votes += cv2.warpPerspective(wall.astype(np.float32) - 0.5, to_map, votes.shape[::-1])
        best = [one for one in _shapes(image) if _name(findings[one.number - 1]) == _name(image)]
        shapes += [one._replace(outline=joined.group.to_picture(n, one.outline)) for one in best]
    overview = Raster.of(joined.thermogram).overview()
    shown, marks = _drawn(overview, joined.thermogram.shape, votes >= 0, shapes, _MAP_SIDE)
    page.plate(f"Map of {len(joined.group.homographies):,} frames", *shown, marks)


def _drawn(
    frame: Thermogram, shape: Sequence[int], wall: np.ndarray, shapes: Iterable[_Shape], side: int
) -> tuple[FrameView, list[Mark]]:
    """`shapes` are in the pixels of a raster of this `shape`, of which `frame` and `wall` are copies."""

    def resized(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return cv2.resize(mask.astype(np.float32), size) > 0.5

    values = frame.temperature[resized(wall, frame.shape[::-1]) & frame.valid]
    low, high = np.quantile(values if values.size else frame.temperature[frame.valid], [0.002, 0.998])
    spare = max(_LEAST_SPAN - (high - low), 0.1 * (high - low)) / 2
    shown, marks = view(frame, Layout(), side, (low - spare, high + spare)), []
    with Image.open(io.BytesIO(shown.jpeg)) as original:
        pixels, size = np.array(original), original.size
    left_out = ~resized(wall, size)
    hatch = np.add.outer(np.arange(size[1]), np.arange(size[0])) % 9 == 0
    pixels[left_out] = (0.5 * pixels.mean(2) + 60 + 50 * hatch)[left_out, None]
    pixels[ndimage.maximum_filter(resized(np.isnan(frame.temperature), size), 5)] = 255
    picture = Image.fromarray(pixels)
    for number, kind, outline in shapes:
        places = ((outline + 0.5) / shape[::-1]).clip(0, 1)
        ImageDraw.Draw(picture).line((places * size - 0.5).ravel().tolist(), _COLOURS[kind], width=2)
        marks.append(
            Mark(str(number), *places.min(0), *np.ptp(places, axis=0))._replace(
                tone="serious" if kind == "void" else "info"
            )
        )
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return shown._replace(jpeg=jpeg.getvalue(), scale=shown.scale._replace(unknown=None)), marks
