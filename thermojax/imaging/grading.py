"""The severity of the hot spots in a frame or a camera file, and what each was measured against."""

import dataclasses
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import ndimage

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.imaging.hot_spots import HotSpot, hot_spots, long_patches, without_dead_pixels
from thermojax.imaging.measuring import difference, measure, out_of_range
from thermojax.imaging.presentation import describe, describe_raster, rounded
from thermojax.imaging.rasters import Raster
from thermojax.imaging.reading import Reading
from thermojax.imaging.regions import Box, Region
from thermojax.imaging.setting import COOL, LEAST_BROAD_RISE, Scene, Setting, cell_size
from thermojax.imaging.severity import NETA_AMBIENT, NETA_SIMILAR, Band, grade, relative_difference
from thermojax.imaging.sky import WARMEST_AIR
from thermojax.imaging.thermogram import Thermogram
from thermojax.workflow.result import Result

NORMAL, UNDECIDED = "normal", "undecided"
_SUN = "None: sun alone can do this"
_EITHER = "sky or wall"
_DOUBT = "The image cannot tell whether its background is sky or a wall."
LEAST_MOSAIC, _WINDOW = 1280 * 1024, 512  # pixels: in a TIFF that is searched by windows, and along one
_FEW = 3  # patches that are too few to be taken for clouds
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
    every band, and higher is worse. If `clipped`, the true rise may be greater. The severity is
    "undecided", with rank 0, where the grade would rest on what may be sky, or is out of range.
    `wall_rank` is the higher rank that it has if what may be sky is a wall.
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
    wall_rank: int | None = None

    @property
    def urgency(self) -> tuple[float, bool, float]:
        """A doubt sorts just below the grade that it may turn out to be."""
        possible = self.wall_rank or self.severity == UNDECIDED
        return max(self.rank, possible - 0.5), self.clipped, self.rise_k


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


class _Inspection(NamedTuple):
    findings: list[GradedSpot]
    hottest: GradedSpot
    notes: list[str]
    undecided: bool  # only the air's temperature can tell whether there is more to find


def _inspect(thermogram: Thermogram, criteria: Criteria) -> _Inspection:
    spots = hot_spots(thermogram, criteria.min_rise, criteria.most)
    setting = Setting.of(thermogram) if "surroundings" in criteria.tables() else None

    def graded(spot: HotSpot) -> GradedSpot:
        one = (partial(_graded_both_ways, setting) if setting else _graded)(thermogram, spot, criteria)
        if one.severity == NORMAL and not thermogram.valid[spot.y, spot.x] and spot.clipped:
            return one._replace(severity=UNDECIDED, action="The peak is out of range; take it again")
        return one

    def least(scene: Scene) -> float:
        return max(scene.ordinary, min(scene.cool + criteria.min_rise, scene.sunlit))

    found = [one for one in map(graded, spots) if one.severity != NORMAL or one.surroundings_c is not None]
    celsius = without_dead_pixels(thermogram)
    sure = celsius if thermogram.ripple is None else celsius - thermogram.ripple
    top = _place(
        thermogram, int(np.where(ndimage.maximum_filter(sure == sure.max(), 5), celsius, -np.inf).argmax())
    )
    listed = [one for one in found if one.peak_c >= top.peak]
    hottest = listed[0] if listed else graded(top)
    lowest = dataclasses.replace(top, peak=float(sure.max()))
    warm = graded(lowest).severity != NORMAL and (not setting or lowest.peak > least(setting.severe))
    if not listed and (found or warm):
        found.append(hottest)
    if criteria.reference is None:
        level = least(setting.likelier) if setting else (criteria.ambient or 0) + LEAST_BROAD_RISE
        places = _warm_parts(thermogram, sure, level, found)[: max(criteria.most - len(found), 0)]
        found += [one for place in places if (one := graded(place)).severity != NORMAL]
    elif isinstance(criteria.reference, Thermogram):
        one = graded(_most_warmed(thermogram, criteria.reference))
        covered = any(f.box.mask(thermogram.shape)[one.y, one.x] for f in found)
        if one.rank > max((f.rank for f in found), default=0) and not covered:
            found += [one] if found or one.peak_c >= top.peak else [one, hottest]
    notes = setting.notes if setting else []
    undecided = [one for one in found if one.basis == _EITHER]
    if setting and undecided:
        worst = max(undecided, key=lambda one: one.rise_k)
        notes.append(
            f"{_DOUBT} The place at {worst.x}, {worst.y} is {worst.rise_k:.0f} K over it. {worst.action}."
        )
        kept = [one for one in undecided if one.area_px]
        if len(kept) > _FEW and sum(map(_round, kept)) <= len(kept) / 2:
            kept = []  # a field of ragged patches is how clouds look
        found = [one for one in found if one.basis != _EITHER or one in (worst, hottest, *kept)]
        if setting.quiet and not kept and not any(one.rank for one in found):
            found = [one for one in found if one.severity == UNDECIDED and one.basis != _EITHER]
    if thermogram.ripple is not None and (floor := np.median(thermogram.ripple)) > criteria.min_rise:
        notes.append(f"On so wide a scale, the picture cannot show a spot of less than {floor:.0f} K.")
    if len(spots) == criteria.most and found:
        notes.append(f"The search stops at {criteria.most} hot spots; there may be lesser ones.")
    found.sort(key=lambda one: one.urgency, reverse=True)
    too_warm = setting is not None and setting.likelier.cool > WARMEST_AIR
    return _Inspection(found, hottest, notes, bool(undecided) or too_warm)


def _graded_both_ways(
    setting: Setting, thermogram: Thermogram, spot: HotSpot, criteria: Criteria
) -> GradedSpot:
    """The grade that holds either way, and what more the spot may deserve."""
    y, x = (place // cell_size(thermogram) for place in (spot.y, spot.x))
    severe = _graded_in(setting, setting.severe, thermogram, spot, criteria)
    if setting.mild is setting.severe or (setting.solid is not None and setting.solid[y, x]):
        return severe
    mild = _graded_in(setting, setting.mild, thermogram, spot, criteria)
    if severe.rank <= mild.rank:
        return severe if severe.rank == mild.rank > 0 and setting.likelier is setting.severe else mild
    others = math.inf if setting.mild.cool == WARMEST_AIR else setting.mild.cool  # if any solid is seen
    if setting.sunless and not mild.rank and spot.peak > others + LEAST_BROAD_RISE:
        # The rise over the other solid bodies rests on no sky, and an overcast has no sun to explain it.
        mild = _graded_in(setting, setting.mild._replace(outdoors=False), thermogram, spot, criteria)
        if severe.rank <= mild.rank:
            return mild
    doubt = f"{severe.severity} if the background is a wall and not sky; give --ambient"
    if mild.rank:
        action = f"{mild.action or 'See the bands'}, at least: {doubt}"
        return mild._replace(action=action, wall_rank=severe.rank)
    return severe._replace(
        severity=UNDECIDED, rank=0, action=doubt.capitalize(), basis=_EITHER, wall_rank=severe.rank
    )


def _graded_in(
    setting: Setting, scene: Scene, thermogram: Thermogram, spot: HotSpot, criteria: Criteria
) -> GradedSpot:
    """Where its background is sky, or a wire that reads partly sky, a spot is compared with the solid."""
    level = scene.level(spot.peak)[1]
    if scene.sky is not None and spot.background <= (scene.sky if scene is setting.likelier else level):
        stands_out = spot.peak >= level + criteria.min_rise
        spot = dataclasses.replace(spot, background=level if stands_out else math.nan)
    return _graded(thermogram, spot, criteria, scene)


def _round(spot: GradedSpot) -> bool:
    """Whether it covers most of the circle across its box, as heat that spreads from a point does."""
    return (spot.area_px or 0) > 0.85 * math.pi / 4 * max(spot.box.width, spot.box.height) ** 2


def _graded(
    thermogram: Thermogram, spot: HotSpot, criteria: Criteria, scene: Scene | None = None
) -> GradedSpot:
    reference = None
    if criteria.reference is not None:
        reference = _reference(thermogram, spot.box, criteria.reference)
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
    if criteria.reference is not None and reference is None and not any(one[0].rank for one in grades):
        rise = difference(thermogram, spot.box, criteria.reference).rise
        grades = [(Band(0, 0, UNDECIDED, "The reference is out of range here; give another"), rise, "limit")]
    band, rise, basis = max(grades, key=lambda graded: graded[0].rank)
    if scene and grades[-1][1] >= rise + 1:  # so that comparable rises are ranked within a grade
        band, rise, basis = grades[-1]
    floor = thermogram.temperature[out_of_range(thermogram)[0]].max(initial=-math.inf)
    if basis in ("surroundings", COOL) and spot.peak - rise <= floor + 1e-3:
        basis = "lower limit"  # the background lies beyond it, so the rise is a lower bound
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
        surroundings_c=surroundings if spot.background > floor else None,
        cool_level_c=scene.cool if scene and scene.cool > floor else None,
        ambient_c=criteria.ambient,
        reference_c=reference,
        relative_difference=ratio,
        clipped=spot.clipped or basis == "lower limit",
        x=spot.x,
        y=spot.y,
        box=spot.box,
        area_px=spot.area or None,
    )


def _reference(thermogram: Thermogram, box: Box, like: Region | Thermogram | float) -> float | None:
    """The °C of the similar component, or None where a reference frame is out of range."""
    if isinstance(like, Region | Thermogram):
        found = measure(thermogram, like) if isinstance(like, Region) else measure(like, box)
        if found.clipped or not found.pixels:
            if isinstance(like, Thermogram):
                return None
            raise InputError(
                f"{thermogram.name}: the reference is beyond the camera's range or the picture's scale, so "
                "its temperature is not known; choose another, or give it in °C"
            )
    return difference(thermogram, box, like).reference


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
    """One file: `image` is what `describe` gives, and its `findings` come worst first.

    It is `undecided` if only the air's temperature can tell whether it has more.
    """

    image: dict[str, Any]
    findings: list[GradedSpot]
    undecided: bool = False

    @property
    def file(self) -> Path:
        return Path(self.image["file"])

    @property
    def severity(self) -> str:
        """Its worst grade, but never normal while it is undecided."""
        worst = max(self.findings, key=lambda one: one.rank).severity if self.findings else NORMAL
        return UNDECIDED if worst == NORMAL and self.undecided else worst

    @property
    def urgency(self) -> tuple[float, bool, float]:
        return (
            self.findings[0].urgency if self.findings else (0.5 * (self.severity != NORMAL), False, -np.inf)
        )

    def record(self) -> list[Any]:
        """In values that JSON can hold, with every digit."""
        found = [one._asdict() | {"box": dataclasses.asdict(one.box)} for one in self.findings]
        return [self.image, found, self.undecided]

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> Self:
        image, found, undecided = record
        return cls(image, [GradedSpot(**one | {"box": Box(**one["box"])}) for one in found], undecided)

    def results(self) -> dict[str, Any]:
        """Its entry in results.json."""
        return self.image | {
            "severity": self.severity,
            "rank": max((one.rank for one in self.findings), default=0),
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
    found, hottest, notes, undecided = _inspect(thermogram, criteria)
    image["notes"] += notes
    return GradedImage(image | _hottest(hottest), found, undecided), thermogram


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
        reference = _reference(part, whole := Box(0, 0, *part.shape[::-1]), whole)
    spots: list[GradedSpot] = []
    broad: list[GradedSpot] = []
    tops: list[GradedSpot] = []
    full, most, doubted = 0, criteria.most, False
    for window in raster.windows(_WINDOW, _WINDOW // 4):
        frame, left, top, _ = window
        like = (
            Raster.of(reference).part(left, top, *frame.shape[::-1])
            if isinstance(reference, Thermogram)
            else reference
        )
        # The overlap has spots too, which are the neighbours' to list.
        found, top_place, _, undecided = _inspect(
            frame, dataclasses.replace(criteria, reference=like, most=3 * most)
        )
        doubted |= undecided
        tops.append(_shifted(top_place, left, top))
        owned = [_shifted(one, left, top) for one in found if window.owns(one.x, one.y)]
        own = [one for one in owned if one.area_px]
        full += len(own) > most or len(found) >= 3 * most
        spots += own[:most]
        broad += [one for one in owned if not one.area_px]
    # A warm part is in many windows, so only the worst is kept, if it is worse than every spot.
    broad = [one for one in broad if one.urgency[0] > max((spot.urgency[0] for spot in spots), default=0)]
    spots += [max(broad, key=lambda one: one.urgency)] if broad else []
    hottest = max(tops, key=lambda one: one.peak_c)
    if spots and hottest.peak_c > max(one.peak_c for one in spots):
        spots.append(hottest)
    if doubted:
        image["notes"].append("Part of it cannot be graded without the air's temperature. Give --ambient.")
    if full:
        image["notes"].append(
            f"The search stops at {criteria.most} hot spots in each part of up to {_WINDOW} pixels square. "
            f"That limit was reached in {full:,} parts, so there may be lesser ones."
        )
    spots.sort(key=lambda one: one.urgency, reverse=True)
    return GradedImage(image | _hottest(hottest), spots, doubted)


def _shifted(spot: GradedSpot, left: int, top: int) -> GradedSpot:
    box = dataclasses.replace(spot.box, x=spot.box.x + left, y=spot.box.y + top)
    return spot._replace(x=spot.x + left, y=spot.y + top, box=box)


def highest(thermogram: Thermogram) -> float:
    """The highest temperature in °C, which chooses the frame that stands for a sequence."""
    return float(np.fmax.reduce(thermogram.temperature, axis=None, initial=-np.inf))
