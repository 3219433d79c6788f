"""What the wall's physics makes of a frame's patches: the verdict, and each void's depth."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator, make_interp_spline
from skimage.measure import approximate_polygon, find_contours

from thermojax.dam.model.segmentation import (
    FAINTEST,
    MOST_PATCHES,
    CellGrid,
    Footprint,
    FrameSegments,
    area,
    covered,
)
from thermojax.dam.model.signatures import (
    FILM,
    FLOODED,
    INSULATING,
    MODEL_ERROR,
    OPEN,
    RADII,
    THIN,
    Signatures,
    at_radius,
)

Verdict = Literal["global", "local", "inconclusive", "sound"]


class SoundLevel(NamedTuple):
    """The expected temperature of sound wall in °C, its tolerance in K, and its name in messages."""

    level: float
    tolerance: float
    name: str


@dataclass(frozen=True)
class DetectedVoid:
    """One void or wet streak found in a frame. Its area needs a pixel size, and its depth a case.

    Attributes:
        area_m2: Its area.
        contrast_k: Its peak contrast; negative if it is cool.
        depth_m: The cover over it, if it is an open cavity.
        depth_interval_m: A 90% confidence interval, which allows for thin delaminations.
        box: Its left, top, width and height, in pixels.
        pixels: How many it covers.
        outline: Points (x, y) around it, in pixels.
    """

    area_m2: Any
    contrast_k: float
    depth_m: Any
    depth_interval_m: Any
    box: tuple[int, int, int, int]
    pixels: int = 0
    outline: list[list[float]] = field(default_factory=list, repr=False)


@dataclass(frozen=True, eq=False)
class Detection:
    """The classification of one frame, with its voids. What needs a case or a pixel size is None without.

    Attributes:
        verdict: "local", "global", "sound" or "inconclusive".
        mask: True [row, column] over voids.
        regions: The voids, the largest first.
        area_m2: The mask's area, in m².
        reason: Why the frame has this verdict.
        sound_to_depth_m: The detection limit in m for a void 0.2 m wide, even a thin or wet one, or None.
        global_to_depth_m: That for a cavity under the whole frame, with the worst systematic error.
        threshold_k: The least contrast that stands out from this frame's clutter, in K.
        excess_k: The background less the sound wall's predicted temperature, or the reference's, in K.
        tolerance_k: How much of that excess systematic error could explain, in K.
        notes: Warnings about the frame.
        seepage: The wet streaks, which are not in the mask.
        wall: True [row, column] where the frame was taken for wall.
    """

    verdict: Verdict
    mask: np.ndarray = field(repr=False)
    regions: tuple[DetectedVoid, ...]
    area_m2: Any
    reason: str
    sound_to_depth_m: float | None
    global_to_depth_m: float | None
    threshold_k: float
    excess_k: Any
    tolerance_k: Any
    notes: tuple[str, ...] = ()
    seepage: tuple[DetectedVoid, ...] = ()
    wall: Any = field(default=None, repr=False)

    def results(self) -> dict[str, Any]:
        """An entry of `images` in results.json."""
        figures = {name: value for name, value in vars(self).items() if name not in ("mask", "wall")}
        lists = {name: list(map(vars, figures[name])) for name in ("regions", "seepage")}
        fraction = 1.0 if self.wall is None else round(float(self.wall.mean()), 3)
        return figures | lists | {"wall_fraction": fraction, "notes": list(self.notes)}


SOUND_WIDTH = 0.2  # m: the smallest void that a sound verdict rules out
_CAVITY_WIDTH = 0.5  # m: an hour that cannot show so plain a void is of no use
_LEAST_REACH = 0.05  # m: a survey that sees less deep has shown nothing
_USUAL_DEPTHS = np.linspace(0.03, 0.1, 8)  # m: the voids that an hour must be able to show
_MARGIN = 1.25  # on the threshold, for clutter that offsets a void, and errors in the wall's constants
_SHARPER = 0.85  # than any void's edge, from where a patch is a mark on the surface
_LIKELY = 1 / 3  # of the worst systematic error: about its standard deviation
_EDGE = 0.06  # m: a typical edge's width, which larger pixels cannot tell from the camera's blur


def classify(found: FrameSegments, pixels: CellGrid, table: Signatures, expected: SoundLevel) -> Detection:
    """The verdict on a segmented frame. `pixels` are its temperatures, signed so that voids are positive."""
    excess, tolerance = found.level - table.sign * expected.level, expected.tolerance
    strong = [patch for patch in found.patches if patch.contrast >= found.threshold]
    stains = [patch for patch in strong if pixels.cell <= _EDGE and is_stain(patch, table)]
    mask, regions = regions_of([patch for patch in strong if patch not in stains], pixels, table)
    least = _MARGIN * found.threshold
    reach = min(table.visible_to(SOUND_WIDTH, least, kind) or 0 for kind in (THIN, FLOODED, OPEN))
    cavity_reach = table.visible_to(_CAVITY_WIDTH, least) or 0
    # Error may hide as much of a void as the tolerance, and what is left must still exceed the tolerance.
    global_reach = table.visible_to(2 * RADII[-1], 2 * tolerance / (1 - MODEL_ERROR))
    blind = cavity_reach < _LEAST_REACH
    bad_hour = table.weakest(_CAVITY_WIDTH, _USUAL_DEPTHS).min() < FAINTEST
    warmer, cooler = ("warmer", "cooler")[:: table.sign]
    level = f"{abs(excess):.1f} K {warmer if excess > 0 else cooler} than {expected.name}"
    shows = np.max(table.sign * table.peak[OPEN]) >= found.threshold
    inverted = bool(regions) and _is_inverted(mask, pixels.valid, abs(regions[0].contrast_k), excess)
    # Sound wall stands out from a void of the other sign, but reaches the frame's side as it does so.
    ambiguous = (
        (bad_hour or blind) and _border(mask).any() and abs(regions[0].contrast_k) < table.strongest_opposite
    )
    unexplained = (
        f"is {level}, which neither error nor a void explains. Check the case, the time and the emissivity."
    )
    stained = sum(area(patch.rings, pixels) for patch in stains) / pixels.size.prod()

    obstacles = {
        "At this hour some voids 3 to 10 cm deep have no contrast, or the opposite of others'. "
        "`thermojax dam plan` finds a better hour.": bad_hour,
        f"At this hour a void {_CAVITY_WIDTH:g} m wide and {_LEAST_REACH * 100:g} cm deep would not stand "
        f"out from this frame's clutter, which takes {found.threshold:.1f} K.": blind,
        f"Part of the frame is {cooler} than sound wall, as shade, damp or a wet void can be.": inverted,
        "At this hour what stands out may be a void, or the sound wall beside a deeper one.": ambiguous,
        f"The frame {unexplained}": abs(excess) > tolerance,
        "Most of the frame's pixels are not measurements of the wall.": pixels.valid.mean() < 0.5,
        "Sharp-edged marks or shadows cover much of the frame, and could hide a void.": stained > 0.25,
        f"The frame is too small or too coarse to show a void {SOUND_WIDTH:g} m wide.": (
            pixels.size.max() < _CAVITY_WIDTH or pixels.cell > SOUND_WIDTH / 2
        ),
        f"{_no_cavity(cavity_reach)} But the whole frame is {level}, and cannot tell hollowing under all of "
        "it from an error in the case or the camera. A --reference frame of sound wall can.": (
            excess > _LIKELY * tolerance and (global_reach or 0) < _USUAL_DEPTHS[-1]
        ),
        f"{_no_cavity(cavity_reach)} But the frame cannot tell whether there are delaminations or water-"
        f"filled voids {SOUND_WIDTH:g} m wide: at this hour they have under the {least:.1f} K that its "
        "clutter takes.": not reach,
    }
    hollow = tolerance < excess <= tolerance + table.strongest
    verdict: Verdict
    if shows and regions and not (inverted or ambiguous):
        verdict, reason = "local", f"{len(regions)} patches stand out as voids do at this hour."
        if len(regions) == 1:
            reason = "A patch stands out as a void does at this hour."
    elif shows and inverted and not ambiguous and excess >= -tolerance and _border(mask).mean() <= 0.9:
        verdict = "inconclusive"
        reason = (
            f"What is listed may be a void, or sound wall beside shade or damp: the rest is {level}, which "
            "error can also explain. A --reference frame of sound wall can tell."
        )
    elif shows and hollow:
        verdict, mask = "global", pixels.valid.copy()
        reason = f"The whole frame is {level}; error explains {tolerance:.1f} K."
        estimate = estimate_depth(table, RADII[-1], excess, tolerance / excess / 2)
        regions = [region_of(mask, pixels.cell, table.sign * excess, *estimate)]
    elif reason := next((text for text, holds in obstacles.items() if holds), ""):
        verdict, mask, regions = "inconclusive", np.zeros_like(mask), []
    else:
        excluded = table.visible_to(2 * RADII[-1], (max(excess, 0) + tolerance) / (1 - MODEL_ERROR))
        verdict, reason = "sound", _sound_reason(reach, cavity_reach, excluded)

    notes = {
        f"Patches too sharp for a void, taken for marks on the surface: {len(stains)}.": bool(stains),
        f"A patch is {cooler} than its surroundings, as shade, damp or a wet void can be.": (
            verdict == "sound" and found.lowest < -1.5 * found.threshold
        ),
        f"The search stops at {MOST_PATCHES} patches; there may be fainter ones.": len(found.patches)
        >= MOST_PATCHES,
        "The whole frame is taken for hollow only since it differs from the case. Check that the case has "
        "this wall's weather, or give a --reference.": verdict == "global" and expected.name == "predicted",
        f"The background too is {level}, and may be hollow.": verdict == "local" and hollow,
        f"The background {unexplained}": verdict == "local" and abs(excess) > tolerance and not hollow,
        "At this hour other voids 3 to 10 cm deep may not show.": verdict == "local" and bad_hour,
        "The wall is below 0 °C, and a void full of ice does not show.": table.sound < 0,
    }
    return Detection(
        verdict=verdict,
        mask=mask,
        regions=tuple(regions),
        area_m2=round(int(mask.sum()) * pixels.cell**2, 6),
        reason=reason,
        sound_to_depth_m=reach if reach and verdict in ("sound", "local") else None,
        global_to_depth_m=None if verdict == "inconclusive" else global_reach,
        threshold_k=round(found.threshold, 3),
        excess_k=round(table.sign * excess, 3),
        tolerance_k=round(tolerance, 3),
        notes=tuple(note for note, holds in notes.items() if holds),
    )


def _no_cavity(reach: float) -> str:
    return f"No open cavity {_CAVITY_WIDTH:g} m wide shows, down to {reach * 100:.0f} cm."


def _sound_reason(reach: float, cavity_reach: float, global_reach: float | None) -> str:
    whole = f"Nor is there one under the whole frame, down to {100 * (global_reach or 0):.0f} cm. "
    return (
        f"No void {SOUND_WIDTH:g} m wide or more shows down to {reach * 100:.0f} cm, be it a gap of 1 mm or "
        f"5 cm of water. {_no_cavity(cavity_reach)} {whole if global_reach else ''}The frame cannot tell "
        f"{'fainter ' if global_reach else ''}hollowing under all of it from the camera's bias."
    )


def _border(mask: np.ndarray) -> np.ndarray:
    return np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])


def _is_inverted(mask: np.ndarray, valid: np.ndarray, contrast: float, excess: float) -> bool:
    """Whether an apparent void is sound wall beside water or shade: wide, open, and nearer the prediction."""
    return bool(mask[valid].mean() > 0.25 and _border(mask).any() and excess < -contrast / 2)


def is_stain(patch: Footprint, table: Signatures) -> bool:
    """Whether its edge is sharper than that of any void so strong, however thin or wet."""
    deepest = patch.depth * math.exp(min(patch.depth_error, 0.5))
    if deepest < table.depths[0] and patch.radius < 1.5 * RADII[0]:
        return True
    _, peak, apparent = _candidates(table, patch.radius)
    return bool(deepest < _SHARPER * apparent[peak >= min(patch.contrast / 1.2, peak.max())].min())


def regions_of(
    voids: list[Footprint], pixels: CellGrid, table: Signatures
) -> tuple[np.ndarray, list[DetectedVoid]]:
    """The mask of some footprints, and their regions, the largest first."""
    labels = np.zeros(pixels.values.shape, np.uint8)
    areas: dict[int, int] = {}
    for label, void in enumerate(voids, 1):
        inside = (covered(void.rings, pixels) >= 0.5) & pixels.valid
        own = inside & (labels == 0)
        if (pixel_count := int(own.sum())) < 4:  # a faulty pixel or a glint
            continue
        # A scrap that overlaps a much larger void is a corner that the larger one's outline has cut.
        if (other := labels[inside].max()) and pixel_count < areas[other] / 10:
            labels[own] = other
        else:
            labels[own], areas[label] = label, pixel_count
    regions = []
    for label in areas:
        void = voids[label - 1]
        edge_error = math.hypot(void.depth_error, 0.25 * (pixels.cell / _EDGE) ** 2)
        found = estimate_depth(table, void.radius, void.contrast, void.contrast_error, void.depth, edge_error)
        regions.append(region_of(labels == label, pixels.cell, table.sign * void.contrast, *found))
    return labels > 0, sorted(regions, key=lambda region: -region.area_m2)


def region_of(
    mask: np.ndarray,
    pixel_size: float | None,
    contrast: float,
    depth: float | None = None,
    interval: tuple[float, float] | None = None,
    corner: tuple[int, int] = (0, 0),
) -> DetectedVoid:
    """`corner` is the mask's first row and column in the frame."""
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    own, (top, left) = (
        mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1],
        np.add((rows[0], columns[0]), corner).tolist(),
    )
    ring = approximate_polygon(max(find_contours(np.pad(own, 1), 0.5), key=len), 0.6)
    return DetectedVoid(
        area_m2=pixel_size and round(int(own.sum()) * pixel_size**2, 6),
        contrast_k=round(contrast, 3),
        depth_m=depth and round(depth, 4),
        depth_interval_m=interval and (round(interval[0], 4), round(interval[1], 4)),
        box=(left, top, own.shape[1], own.shape[0]),
        pixels=int(own.sum()),
        outline=(ring[:, ::-1] + [left - 1, top - 1]).tolist(),
    )


_CONTRAST_ERROR = 0.05  # relative: set on simulated walls whose constants are up to 10% off
_WIDTH_ERROR = 0.1  # relative, in the depth that an edge suggests
_DEPTH_ERROR = 0.04  # relative: for an unknown diffusivity, which scales every length
_SHARPENING = 1.12  # how much shallower than the table's slope a fitted edge suggests, on simulated voids
# Kinds between those of the table, and the prior weight of each: open cavities have gaps from 2 cm.
_DRY, _WET = np.linspace(0, INSULATING, 10 * INSULATING + 1), np.linspace(FILM, FLOODED + 0.3, 10)
_OPEN = np.r_[(_DRY > OPEN - 0.45) & (_DRY < OPEN + 1.05), np.zeros(len(_WET), bool)]
_PRIOR = np.r_[np.where(_DRY > INSULATING - 0.15, 15.0, 1.0), np.ones(len(_WET))] + _OPEN
_PLAUSIBLE = 0.15  # the probability of an open cavity from which a void is given the depth of one


def _candidates(table: Signatures, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Depths and, by kind and depth, each void's peak and the depth of the open cavity with its edge."""
    depths = np.geomspace(table.depths[0], table.depths[-1], 200)

    def refined(values: np.ndarray) -> np.ndarray:
        values = make_interp_spline(np.log(table.depths), at_radius(values, radius), 1, axis=1)(
            np.log(depths)
        )
        dry = PchipInterpolator(range(FILM), values[:FILM])(_DRY)
        return np.vstack([dry, make_interp_spline([FILM, FLOODED], values[FILM:], 1)(_WET)])

    edge = refined(table.edge).clip(1e-3)
    apparent = np.interp(edge, np.maximum.accumulate([0, *edge[10 * OPEN]]), [0, *depths / _SHARPENING])
    return depths, np.maximum(table.sign * refined(table.peak), 1e-3), apparent


def estimate_depth(
    table: Signatures,
    radius: float,
    contrast: float,
    contrast_error: float,
    edge_depth: float = 0.1,
    edge_error: float = np.inf,
) -> tuple[float, tuple[float, float]]:
    """A void's depth in m, and a 90% confidence interval for any gap from 0.3 mm and any filling.

    The depth is that of an open cavity, if the edge is known and fits one. Otherwise it is the median.

    Args:
        table: The signatures at the frame's time.
        radius: That of the disc with the same peak, in m.
        contrast: The peak contrast in K, positive for the sign that voids have.
        contrast_error: Its relative standard deviation.
        edge_depth: The depth of the open cavity whose edge is as wide, in m.
        edge_error: Its relative standard deviation.
    """
    depths, peak, apparent = _candidates(table, radius)
    misfit = np.log(peak / contrast) ** 2 / (_CONTRAST_ERROR**2 + contrast_error**2)
    misfit += np.log(apparent / edge_depth) ** 2 / (_WIDTH_ERROR**2 + edge_error**2)
    posterior = _PRIOR[:, None] * np.exp(-0.5 * (misfit - misfit.min()))
    is_open = math.isfinite(edge_error) and posterior[_OPEN].sum() > _PLAUSIBLE * posterior.sum()
    (depth,) = _quantiles(depths, posterior[_OPEN] if is_open else posterior, [0.5])
    low, high = _quantiles(depths, posterior, [0.05, 0.95])
    return depth, (min(low, depth), max(high, depth))


def _quantiles(depths: np.ndarray, posterior: np.ndarray, levels: list[float]) -> list[float]:
    density = ndimage.gaussian_filter1d(posterior.sum(0), _DEPTH_ERROR / np.log(depths[1] / depths[0]))
    return np.interp(levels, (density.cumsum() - density / 2) / density.sum(), depths).tolist()
