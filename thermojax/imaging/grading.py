"""The severity of the hot spots in a frame or a camera file, and what each was measured against."""

import dataclasses
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import ndimage

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.hot_spots import TOUCHING, HotSpot, hot_spots, long_patches, without_dead_pixels
from thermojax.imaging.measuring import difference, out_of_range
from thermojax.imaging.pictures.pixels import from_nearest
from thermojax.imaging.presentation import describe, describe_raster, rounded
from thermojax.imaging.rasters import Raster
from thermojax.imaging.reading import Reading
from thermojax.imaging.regions import Box, Region
from thermojax.imaging.severity import NETA_AMBIENT, NETA_SIMILAR, Band, grade, relative_difference
from thermojax.imaging.sky import (
    CLEAR_SKY,
    HOTTEST_ROOF,
    HOTTEST_WALL,
    WARMEST_AIR,
    looks_down,
    sky_limit,
    small_bodies,
)
from thermojax.imaging.thermogram import Thermogram
from thermojax.workflow.result import Result

NORMAL, COOL, AIR = "normal", "cool level", "warmest air"
LEAST_BROAD_RISE = 10.0  # K over the cool level; ordinary scenes vary by less
SUN_RISE = 30.0  # K by which sun can warm a surface over one in shade
_SKY_CONTRAST, _CELLS = 5.0, 160  # K, and the cells along a frame in which sky is looked for
_SUN = "None: sun alone can do this"
LEAST_MOSAIC, _WINDOW = 1280 * 1024, 512  # pixels: in a TIFF that is searched by windows, and along one
_REACH = 3  # pixels around the warmest place, which tolerate slight misalignment with a reference frame


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """What hot spots are compared with, and the bands that grade them.

    With neither `ambient` nor `reference`, a spot is compared with its surroundings and with the frame's cool
    level: its 10th percentile, or outdoors the median of what is not sky.

    Attributes:
        ambient: The measured air temperature, in °C.
        reference: A similar component under similar load: a region of each frame, an aligned frame, or a
            temperature in °C.
        bands: Replace NETA's. They grade the rise over the reference, or else over the ambient air, or else
            over the surroundings.
        min_rise: The smallest rise of a hot spot, in K.
        most: The largest number of hot spots in a frame.
    """

    ambient: float | None = None
    reference: Region | Thermogram | float | None = None
    bands: Sequence[Band] | None = None
    min_rise: float = 3.0
    most: int = 10

    def __post_init__(self) -> None:
        for name, value in (("ambient", self.ambient), ("reference", self.reference)):
            if isinstance(value, int | float) and not ABSOLUTE_ZERO < value < math.inf:
                raise InputError(f"{name} must be a temperature in °C, not {value}")
        if not 0 <= self.min_rise < math.inf or self.most < 1:
            raise InputError(f"min_rise must be 0 K or more and most 1 or more: {self.min_rise}, {self.most}")

    def tables(self) -> dict[str, Sequence[Band]]:
        """The bands for each comparison that is graded."""
        given = {"reference": (self.reference, NETA_SIMILAR), "ambient": (self.ambient, NETA_AMBIENT)}
        tables: dict[str, Sequence[Band]] = {
            basis: bands for basis, (value, bands) in given.items() if value is not None
        }
        # The surroundings are not known to be a similar component, so the milder table serves.
        tables = tables or {"surroundings": NETA_AMBIENT}
        return tables if self.bands is None else {next(iter(tables)): self.bands}


def parse_reference(text: str, reading: Reading) -> Region | Thermogram | float:
    """A file's first frame, a box as X,Y,WIDTH,HEIGHT, or a temperature in °C."""
    words = re.split(r"[\s,;]+", text.strip())
    if os.path.exists(text) or not all(re.fullmatch(r"[+-]?\d*\.?\d+", word) for word in words):  # noqa: PTH110
        return reading.one(text, 0)
    if len(words) not in (1, 4):
        raise InputError(f"--reference {text}: give a file, a box as X,Y,WIDTH,HEIGHT, or °C such as 35.5")
    return Box(*map(float, words)) if len(words) == 4 else float(words[0])


class GradedSpot(NamedTuple):
    """A graded hot spot.

    `rise_k` is `peak_c` less the temperature that `basis` names, and decides `severity`. `rank` is 0 below
    every band, and higher is worse. If `clipped`, the true peak is higher than `peak_c`.
    """

    severity: str
    rank: int
    action: str
    peak_c: float
    rise_k: float
    basis: str
    surroundings_c: float | None
    cool_level_c: float | None
    ambient_c: float | None
    reference_c: float | None
    relative_difference: float | None
    clipped: bool
    x: int
    y: int
    box: Box
    area_px: int | None

    @property
    def urgency(self) -> tuple[int, bool, float]:
        return self.rank, self.clipped, self.rise_k


def findings(thermogram: Thermogram, criteria: Criteria | None = None) -> list[GradedSpot]:
    """Find a frame's hot spots and grade their severity, the worst first.

    Parts that are too warm all over are findings too. If there is any finding, the hottest place is one.

    Args:
        thermogram: The frame.
        criteria: What they are compared with. By default, their surroundings.

    References:
        The default bands are those of NETA's Table 100.18.
    """
    return _inspect(thermogram, criteria or Criteria()).findings


class _Scene(NamedTuple):
    """What a frame itself shows of the air's temperature. All is in °C."""

    cool: float
    sky: float | None  # what is colder is sky
    outdoors: bool
    sunlit: float  # what is hotter is not so by sun alone

    @classmethod
    def of(cls, thermogram: Thermogram) -> Self:
        step = math.ceil(max(thermogram.shape) / _CELLS)
        known = np.isfinite(thermogram.temperature)
        cool = float(np.percentile(thermogram.temperature[known], 10))
        if looks_down(thermogram):
            return cls(cool, None, True, HOTTEST_ROOF)
        cells = from_nearest(thermogram.temperature, known)[::step, ::step]
        sky = sky_limit(cells, _SKY_CONTRAST)
        # Other patches alone are spots on a cold wall.
        if sky is not None and (
            long_patches(cells > sky, min(cells.shape) / 3)[1] or np.isfinite(small_bodies(cells, sky)).any()
        ):
            solid = cells[ndimage.binary_erosion(cells > sky, TOUCHING, 2)]  # edges and wires read partly sky
            cool = float(np.median(solid)) if solid.size > cells.size / 500 else WARMEST_AIR
            return cls(cool, sky, True, HOTTEST_WALL)
        if cool < CLEAR_SKY:
            return cls(WARMEST_AIR, CLEAR_SKY, True, HOTTEST_WALL)
        flying = thermogram.pose is not None and thermogram.pose.pitch is not None
        return cls(cool, None, flying, HOTTEST_WALL)

    def level(self, peak: float) -> tuple[str, float]:
        """What stands in for the air beside a peak, and its name."""
        cool = min(self.cool, WARMEST_AIR) if peak > self.sunlit else self.cool
        return AIR if cool == WARMEST_AIR else COOL, cool

    @property
    def ordinary(self) -> float:
        """The highest temperature that needs no fault to explain it."""
        return min(self.cool + (SUN_RISE if self.outdoors else LEAST_BROAD_RISE), self.sunlit)

    @property
    def notes(self) -> list[str]:
        unseen = f"An evenly warm part is a finding only above {self.ordinary:.0f} °C; give --ambient."
        if self.sky is not None:
            return [
                f"What is below {self.sky:z.0f} °C is taken for sky, and is no basis for a grade. {unseen}"
            ]
        return [f"Nothing in the image is as cool as air. {unseen}"] if self.cool > WARMEST_AIR else []


class _Inspection(NamedTuple):
    findings: list[GradedSpot]
    hottest: GradedSpot
    notes: list[str]


def _inspect(thermogram: Thermogram, criteria: Criteria) -> _Inspection:
    spots = hot_spots(thermogram, criteria.min_rise, criteria.most)
    scene = _Scene.of(thermogram) if "surroundings" in criteria.tables() else None
    found = [_graded(thermogram, spot, criteria, scene) for spot in spots]
    celsius = without_dead_pixels(thermogram)
    top = _place(thermogram, int(celsius.argmax()))
    listed = [one for one in found if one.peak_c >= top.peak]
    hottest = listed[0] if listed else _graded(thermogram, top, criteria, scene)
    least = max(scene.ordinary, min(scene.cool + criteria.min_rise, scene.sunlit)) if scene else -math.inf
    if not listed and (found or (hottest.rank and top.peak > least)):
        found.append(hottest)
    if criteria.reference is None:
        least = least if criteria.ambient is None else criteria.ambient + LEAST_BROAD_RISE
        places = _warm_parts(thermogram, celsius, least, found)[: max(criteria.most - len(found), 0)]
        found += [one for place in places if (one := _graded(thermogram, place, criteria, scene)).rank]
    elif isinstance(criteria.reference, Thermogram):
        one = _graded(thermogram, _most_warmed(thermogram, criteria.reference), criteria, scene)
        covered = any(f.box.mask(thermogram.shape)[one.y, one.x] for f in found)
        if one.rank > max((f.rank for f in found), default=0) and not covered:
            found += [one] if found or one.peak_c >= top.peak else [one, hottest]
    notes = scene.notes if scene else []
    if len(spots) == criteria.most:
        notes.append(f"The search stops at {criteria.most} hot spots; there may be lesser ones.")
    return _Inspection(sorted(found, key=lambda one: one.urgency, reverse=True), hottest, notes)


def _graded(thermogram: Thermogram, spot: HotSpot, criteria: Criteria, scene: _Scene | None) -> GradedSpot:
    reference = None
    if criteria.reference is not None:
        reference = difference(thermogram, spot.box, criteria.reference).reference
    surroundings = spot.background if math.isfinite(spot.background) else None
    levels = {"reference": reference, "ambient": criteria.ambient, "surroundings": surroundings}
    tables = criteria.tables()
    sunlit = bool(scene and scene.outdoors and spot.peak <= scene.ordinary)
    if scene and not (sunlit and surroundings is not None):
        name, levels[name] = scene.level(spot.peak)
        tables[name] = () if sunlit else tables["surroundings"]
    grades = []
    for basis, bands in tables.items():
        if (level := levels[basis]) is None:
            continue
        # Rounded, so that single precision cannot carry a rise across a band's edge.
        rise = round(spot.peak - level, 3)
        grades.append((grade(rise, bands) or Band(0, 0, NORMAL, "" if bands else _SUN), rise, basis))
    band, rise, basis = max(grades, key=lambda graded: graded[0].rank)
    if scene and grades[-1][1] >= rise + 1:  # so that comparable rises are ranked within a grade
        band, rise, basis = grades[-1]
    ratio = None
    if reference is not None and criteria.ambient is not None and spot.peak > criteria.ambient:
        ratio = relative_difference(spot.peak, reference, criteria.ambient)
    return GradedSpot(
        severity=band.name,
        rank=band.rank,
        action=band.action,
        peak_c=spot.peak,
        rise_k=rise,
        basis=basis,
        surroundings_c=surroundings,
        cool_level_c=scene.cool if scene else None,
        ambient_c=criteria.ambient,
        reference_c=reference,
        relative_difference=ratio,
        clipped=spot.clipped,
        x=spot.x,
        y=spot.y,
        box=spot.box,
        area_px=spot.area or None,
    )


def _place(thermogram: Thermogram, index: int) -> HotSpot:
    """A pixel of a warm part, which unlike a spot has no background or area."""
    rows, columns = thermogram.shape
    y, x = divmod(index, columns)
    left, top = max(x - _REACH, 0), max(y - _REACH, 0)
    box = Box(left, top, min(x + _REACH + 1, columns) - left, min(y + _REACH + 1, rows) - top)
    peak, clipped = float(thermogram.temperature[y, x]), bool(out_of_range(thermogram)[1][y, x])
    return HotSpot(x, y, peak, math.nan, math.nan, 0, box, clipped)


def _warm_parts(
    thermogram: Thermogram, celsius: np.ndarray, least: float, found: Sequence[GradedSpot]
) -> list[HotSpot]:
    """The peaks of the large patches above `least` °C that hold no finding, the hottest first."""
    labels, large = long_patches(celsius > least, max(min(celsius.shape) / 6, 2 * _REACH))
    others = set(large) - {labels[one.y, one.x] for one in found}
    places = (_place(thermogram, int(np.where(labels == n, celsius, -np.inf).argmax())) for n in others)
    return sorted(places, key=lambda place: place.peak, reverse=True)


def _most_warmed(thermogram: Thermogram, reference: Thermogram) -> HotSpot:
    change = np.nan_to_num(thermogram.temperature - reference.temperature, nan=-np.inf)
    # The least of four neighbours, so that one faulty pixel is no finding.
    return _place(thermogram, int(ndimage.minimum_filter(change, 2).argmax()))


def _hottest(spot: GradedSpot) -> dict[str, Any]:
    return {"hottest": {"x": spot.x, "y": spot.y, "peak_c": rounded(spot.peak_c)}}


@dataclass(frozen=True)
class GradedImage:
    """One file: `image` is what `describe` gives, and its `findings` come worst first."""

    image: dict[str, Any]
    findings: list[GradedSpot]

    @property
    def file(self) -> Path:
        return Path(self.image["file"])

    @property
    def urgency(self) -> tuple[int, bool, float]:
        return self.findings[0].urgency if self.findings else (0, False, -np.inf)

    def record(self) -> list[Any]:
        """In values that JSON can hold, with every digit."""
        return [self.image, [one._asdict() | {"box": dataclasses.asdict(one.box)} for one in self.findings]]

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> Self:
        image, found = record
        return cls(image, [GradedSpot(**one | {"box": Box(**one["box"])}) for one in found])

    def results(self) -> dict[str, Any]:
        """Its entry in results.json."""
        worst = self.findings[0] if self.findings else None
        return self.image | {
            "severity": worst.severity if worst else NORMAL,
            "rank": worst.rank if worst else 0,
            "findings": [
                {name: rounded(value) if isinstance(value, float) else value for name, value in one.items()}
                for one in self.record()[1]
            ],
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SurveyResult(Result):
    """What `inspect_files` found. `images` are the files that were read, the worst first."""

    images: list[GradedImage]
    criteria: Criteria


def grade_file(file: Path, criteria: Criteria, reading: Reading) -> tuple[GradedImage, Thermogram]:
    """The findings of a file's hottest frame, and that frame."""
    count, frames = reading.frames(file)
    number, thermogram = max(frames, key=lambda numbered: highest(numbered[1]))
    image = describe(file, thermogram, number, count)
    if count > 1 and reading.frame is None:
        image["notes"].append(f"This is the hottest of the file's {count:,} frames; only it was graded.")
    found, hottest, notes = _inspect(thermogram, criteria)
    image["notes"] += notes
    return GradedImage(image | _hottest(hottest), found), thermogram


def grade_mosaic(file: Path, criteria: Criteria, raster: Raster) -> GradedImage:
    """The findings of a mosaic. Each window of about a frame's size is searched as a frame is."""
    image, reference = describe_raster(file, raster), criteria.reference
    if image["max_c"] is None:
        raise InputError(f"{file}: no pixel has a temperature")
    if isinstance(reference, Thermogram) and reference.shape != raster.shape:
        raise InputError(
            f"{reference.name}: the reference has the shape {reference.shape}, but {file} has {raster.shape}"
        )
    if isinstance(reference, Region):
        mask = reference.mask(raster.shape)
        rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
        part = raster.part(columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1)
        inside = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        part = part.replace(temperature=np.where(inside, part.temperature, np.nan))
        reference = difference(part, None, 0.0).temperature
    spots: list[GradedSpot] = []
    broad: list[GradedSpot] = []
    tops: list[GradedSpot] = []
    full, most = 0, criteria.most
    for window in raster.windows(_WINDOW, _WINDOW // 4):
        frame, left, top, _ = window
        like = (
            Raster.of(reference).part(left, top, *frame.shape[::-1])
            if isinstance(reference, Thermogram)
            else reference
        )
        # The overlap has spots too, which are the neighbours' to list.
        found, top_place, _ = _inspect(frame, dataclasses.replace(criteria, reference=like, most=3 * most))
        tops.append(_shifted(top_place, left, top))
        owned = [_shifted(one, left, top) for one in found if window.owns(one.x, one.y)]
        own = [one for one in owned if one.area_px]
        full += len(own) > most or len(found) >= 3 * most
        spots += own[:most]
        broad += [one for one in owned if not one.area_px]
    # A warm part is in many windows, so only the worst is kept, if it is worse than every spot.
    broad = [one for one in broad if one.rank > max((spot.rank for spot in spots), default=0)]
    spots += [max(broad, key=lambda one: one.urgency)] if broad else []
    hottest = max(tops, key=lambda one: one.peak_c)
    if spots and hottest.peak_c > max(one.peak_c for one in spots):
        spots.append(hottest)
    if full:
        image["notes"].append(
            f"The search stops at {criteria.most} hot spots in each part of up to {_WINDOW} pixels square. "
            f"That limit was reached in {full:,} parts, so there may be lesser ones."
        )
    return GradedImage(image | _hottest(hottest), sorted(spots, key=lambda one: one.urgency, reverse=True))


def _shifted(spot: GradedSpot, left: int, top: int) -> GradedSpot:
    box = dataclasses.replace(spot.box, x=spot.box.x + left, y=spot.box.y + top)
    return spot._replace(x=spot.x + left, y=spot.y + top, box=box)


def highest(thermogram: Thermogram) -> float:
    """The highest temperature in °C, which chooses the frame that stands for a sequence."""
    return float(np.fmax.reduce(thermogram.temperature, axis=None, initial=-np.inf))
