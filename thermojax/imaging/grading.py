"""The severity of the hot spots in a frame or a camera file, and what each was measured against."""

import dataclasses
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.hot_spots import WARMEST_SKY, HotSpot, hot_spots
from thermojax.imaging.measuring import difference, out_of_range
from thermojax.imaging.presentation import describe, describe_raster, rounded
from thermojax.imaging.rasters import Raster
from thermojax.imaging.reading import Reading
from thermojax.imaging.regions import Box, Region
from thermojax.imaging.severity import NETA_AMBIENT, NETA_SIMILAR, Band, grade, relative_difference
from thermojax.imaging.thermogram import Thermogram
from thermojax.workflow.result import Result

NORMAL, COOL = "normal", "cool level"
LEAST_BROAD_RISE = 10.0  # K over the cool level; ordinary scenes vary by less
LEAST_MOSAIC, _WINDOW = 1280 * 1024, 512  # pixels: in a TIFF that is searched by windows, and along one
_REACH = 3  # pixels around the warmest place, which tolerate slight misalignment with a reference frame


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """What hot spots are compared with, and the bands that grade them.

    With neither `ambient` nor `reference`, a spot is compared with its surroundings and with the frame's cool
    level, its 10th percentile.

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

    Args:
        thermogram: The frame.
        criteria: What they are compared with. By default, their surroundings.

    References:
        The default bands are those of NETA's Table 100.18.
    """
    criteria = criteria or Criteria()
    spots = hot_spots(thermogram, criteria.min_rise, criteria.most)
    provisional = "surroundings" in criteria.tables()
    cool = cool_level(thermogram) if provisional else None
    found = [_graded(thermogram, spot, criteria, cool) for spot in spots]
    # A part that is too hot all over has no spot.
    for place in _warmest(thermogram, criteria):
        if provisional and (cool is None or place.peak - cool <= max(LEAST_BROAD_RISE, criteria.min_rise)):
            continue
        broad = _graded(thermogram, place, criteria, cool)
        covered = any(f.box.mask(thermogram.shape)[place.y, place.x] for f in found)
        if broad.rank > max((f.rank for f in found), default=0) and not covered:
            found.append(broad)
    return sorted(found, key=lambda finding: finding.urgency, reverse=True)


def cool_level(thermogram: Thermogram) -> float | None:
    """A stand-in for the air temperature: the level that a tenth of the frame is below.

    If that is cold enough to be sky, it is the median of what is too warm to be sky, or None.
    """
    values = thermogram.temperature[np.isfinite(thermogram.temperature)]
    if (level := float(np.percentile(values, 10))) > WARMEST_SKY:
        return level
    solid = values[values > WARMEST_SKY]
    return float(np.median(solid)) if solid.size else None


def _graded(thermogram: Thermogram, spot: HotSpot, criteria: Criteria, cool: float | None) -> GradedSpot:
    reference = None
    if criteria.reference is not None:
        reference = difference(thermogram, spot.box, criteria.reference).reference
    surroundings = spot.background if math.isfinite(spot.background) else None
    levels = {"reference": reference, "ambient": criteria.ambient, "surroundings": surroundings, COOL: cool}
    tables = criteria.tables()
    if cool is not None:
        tables[COOL] = tables["surroundings"]
    grades = []
    for basis, bands in tables.items():
        if (level := levels[basis]) is None:
            continue
        # Rounded, so that single precision cannot carry a rise across a band's edge.
        rise = round(spot.peak - level, 3)
        grades.append((grade(rise, bands) or Band(0, 0, NORMAL), rise, basis))
    band, rise, basis = max(grades, key=lambda graded: graded[0].rank)
    if cool is not None and grades[-1][1] >= rise + 1:  # so that comparable rises are ranked within a grade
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
        cool_level_c=cool,
        ambient_c=criteria.ambient,
        reference_c=reference,
        relative_difference=ratio,
        clipped=spot.clipped,
        x=spot.x,
        y=spot.y,
        box=spot.box,
        area_px=spot.area or None,
    )


def _warmest(thermogram: Thermogram, criteria: Criteria) -> Iterator[HotSpot]:
    """The warmest place, and the one that has warmed most since a reference frame."""
    fields = [thermogram.temperature]
    if isinstance(criteria.reference, Thermogram):
        difference(thermogram, None, criteria.reference)  # refuses another shape
        fields.append(thermogram.temperature - criteria.reference.temperature)
    rows, columns = thermogram.shape
    for field in fields:
        # The coolest of four neighbours, so that one faulty pixel is no finding.
        level = np.minimum.reduce([field[:-1, :-1], field[1:, :-1], field[:-1, 1:], field[1:, 1:]])
        if np.isfinite(level).any():
            row, column = divmod(int(np.nanargmax(level)), columns - 1)
            down, right = divmod(int(field[row : row + 2, column : column + 2].argmin()), 2)
            x, y = column + right, row + down
            left, top = max(x - _REACH, 0), max(y - _REACH, 0)
            box = Box(left, top, min(x + _REACH + 1, columns) - left, min(y + _REACH + 1, rows) - top)
            peak, clipped = float(thermogram.temperature[y, x]), bool(out_of_range(thermogram)[1][y, x])
            yield HotSpot(x, y, peak, math.nan, math.nan, 0, box, clipped)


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
    found = findings(thermogram, criteria)
    if len(found) >= criteria.most:
        image["notes"].append(f"The search stops at {criteria.most} hot spots; there may be lesser ones.")
    return GradedImage(image, found), thermogram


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
    full = 0
    for window in raster.windows(_WINDOW, _WINDOW // 4):
        frame, left, top, _ = window
        like = (
            Raster.of(reference).part(left, top, *frame.shape[::-1])
            if isinstance(reference, Thermogram)
            else reference
        )
        # The overlap has spots too, which are the neighbours' to list.
        found = findings(frame, dataclasses.replace(criteria, reference=like, most=3 * criteria.most))
        own = [one for one in found if window.owns(one.x, one.y)]
        full += len(own) > criteria.most or len(found) >= 3 * criteria.most
        for one in own[: criteria.most]:
            box = dataclasses.replace(one.box, x=one.box.x + left, y=one.box.y + top)
            (spots if one.area_px else broad).append(one._replace(x=one.x + left, y=one.y + top, box=box))
    # Every window has a warmest place. As in a frame, one is a finding if it is worse than every spot.
    broad = [one for one in broad if one.rank > max((spot.rank for spot in spots), default=0)]
    spots += [max(broad, key=lambda one: one.urgency)] if broad else []
    if full:
        image["notes"].append(
            f"The search stops at {criteria.most} hot spots in each part of up to {_WINDOW} pixels square. "
            f"That limit was reached in {full:,} parts, so there may be lesser ones."
        )
    return GradedImage(image, sorted(spots, key=lambda one: one.urgency, reverse=True))


def highest(thermogram: Thermogram) -> float:
    """The highest temperature in °C, which chooses the frame that stands for a sequence."""
    return float(np.fmax.reduce(thermogram.temperature, axis=None, initial=-np.inf))
