"""From the patches of a frame to its verdict."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from thermojax.dam.detection import depth, outlines
from thermojax.dam.detection.footprint import Footprint
from thermojax.dam.detection.grid import Grid
from thermojax.dam.detection.search import FAINTEST, MOST_PATCHES, Found
from thermojax.dam.detection.signatures import MODEL_ERROR, OPEN, RADII, Signatures, at_radius

Verdict = Literal["sound", "local", "global", "inconclusive"]

SOUND_WIDTH = 0.5  # m: the void that a sound verdict speaks of
_LEAST_REACH = 0.05  # m: a survey that sees less deep has shown nothing
_USUAL_DEPTHS = np.linspace(0.03, 0.1, 8)  # m: the voids that an hour must be able to show
_MARGIN = 1.25  # on the threshold, for clutter that happens to lie against a void, and the wall's constants
_EDGE = 0.06  # m: a typical edge's width, which larger pixels cannot tell from the camera's blur


class Expected(NamedTuple):
    """The sound wall's temperature in °C, how far a frame may err from it in K, and what to call it."""

    level: float
    tolerance: float
    name: str


@dataclass(frozen=True)
class Region:
    """One void. `depth_m` assumes an open cavity, and the 90% interval covers gaps down to 2 mm.

    `box` is the left, top, width and height in pixels.
    """

    area_m2: float
    contrast_k: float
    depth_m: float
    depth_interval_m: tuple[float, float]
    box: tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Detection:
    """The verdict on one frame, with its voids.

    `mask[row, column]` is true over voids, and `regions` come largest first. `sound_to_depth_m` is how deep
    an open cavity 0.5 m wide would have shown, and `global_to_depth_m` one under the whole frame with all
    error against it; None means not at all. `excess_k` is the background less the sound wall's predicted
    temperature, or less the reference's, and `tolerance_k` is how much of that error explains.
    """

    verdict: Verdict
    mask: np.ndarray = field(repr=False)
    regions: tuple[Region, ...]
    area_m2: float
    reason: str
    sound_to_depth_m: float | None
    global_to_depth_m: float | None
    threshold_k: float
    excess_k: float
    tolerance_k: float
    notes: tuple[str, ...] = ()

    def results(self) -> dict[str, Any]:
        """An entry of `images` in results.json."""
        figures = {name: value for name, value in vars(self).items() if name != "mask"}
        return figures | {"regions": [vars(region) for region in self.regions], "notes": list(self.notes)}


def judge(found: Found, pixels: Grid, table: Signatures, expected: Expected) -> Detection:
    """`pixels` are the frame's own, with the sign that makes voids positive."""
    excess, tolerance = found.level - table.sign * expected.level, expected.tolerance
    strong = [patch for patch in found.patches if patch.contrast >= found.threshold]
    stains = [patch for patch in strong if pixels.cell <= _EDGE and _is_stain(patch, table)]
    mask, regions = _regions([patch for patch in strong if patch not in stains], pixels, table)
    reach = table.visible_to(SOUND_WIDTH, _MARGIN * found.threshold)
    # Error may hide as much of a void as the tolerance, and what is left must still exceed the tolerance.
    global_reach = table.visible_to(2 * RADII[-1], 2 * tolerance / (1 - MODEL_ERROR))
    blind = (reach or 0) < _LEAST_REACH
    bad_hour = table.weakest(SOUND_WIDTH, _USUAL_DEPTHS).min() < FAINTEST
    warmer, cooler = ("warmer", "cooler")[:: table.sign]
    level = f"{abs(excess):.1f} K {warmer if excess > 0 else cooler} than {expected.name}"
    shows = np.max(table.sign * table.peak[OPEN]) >= found.threshold
    inverted = bool(regions) and _is_inverted(mask, abs(regions[0].contrast_k), excess, tolerance)
    # Sound wall stands out from a void of the other sign, but reaches the frame's side as it does so.
    ambiguous = (bad_hour or blind) and _border(mask).any() and abs(regions[0].contrast_k) < table.contrary
    unexplained = (
        f"is {level}, which neither error nor a void explains. Check the case, the time and the emissivity."
    )
    stained = sum(outlines.area(patch.rings, pixels) for patch in stains) / pixels.size.prod()

    doubts = {
        "At this hour some voids 3 to 10 cm deep have no contrast, or the opposite of others'. "
        "`thermojax dam plan` finds a better hour.": bad_hour,
        f"At this hour a void {SOUND_WIDTH:g} m wide and {_LEAST_REACH * 100:g} cm deep would not stand out "
        f"from this frame's clutter, which takes {found.threshold:.1f} K.": blind,
        f"Part of the frame is {cooler} than sound wall, as shade, damp or a wet void can be.": inverted,
        "At this hour what stands out may be a void, or the sound wall beside a deeper one.": ambiguous,
        f"The frame {unexplained}": abs(excess) > tolerance,
        "Most of the frame's pixels are not measurements of the wall.": pixels.valid.mean() < 0.5,
        "Sharp-edged marks or shadows cover much of the frame, and could hide a void.": stained > 0.25,
        f"The frame is too small or too coarse to show a void {SOUND_WIDTH:g} m wide.": (
            pixels.size.max() < SOUND_WIDTH or pixels.cell > SOUND_WIDTH / 2
        ),
    }
    hollow = tolerance < excess <= tolerance + table.strongest
    verdict: Verdict
    if shows and regions and not (inverted or ambiguous):
        verdict, reason = "local", f"{len(regions)} patches stand out as voids do at this hour."
        if len(regions) == 1:
            reason = "A patch stands out as a void does at this hour."
    elif shows and hollow:
        verdict, mask = "global", pixels.valid.copy()
        reason = f"The whole frame is {level}; error explains {tolerance:.1f} K."
        estimate = depth.estimate(table, RADII[-1], excess, tolerance / excess / 2)
        regions = [_region(mask, pixels.cell, table.sign * excess, *estimate)]
    elif reason := next((doubt for doubt, holds in doubts.items() if holds), ""):
        verdict, mask, regions = "inconclusive", np.zeros_like(mask), []
    else:
        verdict, reason = "sound", _sound_reason(reach or 0, global_reach)

    notes = {
        f"Patches too sharp for a void, taken for marks on the surface: {len(stains)}.": bool(stains),
        f"A patch is {cooler} than its surroundings, as shade, damp or a wet void can be.": (
            verdict == "sound" and found.lowest < -1.5 * found.threshold
        ),
        f"The search stops at {MOST_PATCHES} patches; there may be fainter ones.": len(found.patches)
        >= MOST_PATCHES,
        f"The background too is {level}, and may be hollow.": verdict == "local" and hollow,
        f"The background {unexplained}": verdict == "local" and abs(excess) > tolerance and not hollow,
        "At this hour other voids 3 to 10 cm deep may not show.": verdict == "local" and bad_hour,
    }
    return Detection(
        verdict=verdict,
        mask=mask,
        regions=tuple(regions),
        area_m2=round(int(mask.sum()) * pixels.cell**2, 6),
        reason=reason,
        sound_to_depth_m=reach if verdict in ("sound", "local") else None,
        global_to_depth_m=None if verdict == "inconclusive" else global_reach,
        threshold_k=round(found.threshold, 3),
        excess_k=round(table.sign * excess, 3),
        tolerance_k=round(tolerance, 3),
        notes=tuple(note for note, holds in notes.items() if holds),
    )


def _sound_reason(reach: float, global_reach: float | None) -> str:
    wider = (
        f"would show down to {global_reach * 100:.0f} cm" if global_reach else "would need a reference frame"
    )
    return (
        f"No open cavity {SOUND_WIDTH:g} m wide or more shows, down to {reach * 100:.0f} cm. "
        f"One under the whole frame {wider}."
    )


def _border(mask: np.ndarray) -> np.ndarray:
    return np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])


def _is_inverted(mask: np.ndarray, contrast: float, excess: float, tolerance: float) -> bool:
    """Whether what seems a void over most of the frame is sound wall, and the rest of it the oddity."""
    surrounds = _border(mask).mean() > 0.9
    return bool(mask.mean() > 0.5 and excess < -contrast / 2 and (surrounds or excess < -tolerance))


def _is_stain(patch: Footprint, table: Signatures) -> bool:
    """Whether its edge is sharper than that of any void so faint, however thin the gap."""
    deepest = patch.depth * math.exp(min(patch.depth_error, 0.5))
    if deepest < table.depths[0] and patch.radius < 1.5 * RADII[0]:
        return True
    peaks = np.abs(at_radius(table.peak[OPEN if deepest < 0.6 * table.depths[0] else 0], patch.radius))
    return bool(deepest < 0.03 and patch.contrast < 0.6 * np.interp(deepest, table.depths, peaks))


def _regions(voids: list[Footprint], pixels: Grid, table: Signatures) -> tuple[np.ndarray, list[Region]]:
    labels = np.zeros(pixels.values.shape, np.uint8)
    areas: dict[int, int] = {}
    for label, void in enumerate(voids, 1):
        inside = (outlines.covered(void.rings, pixels) >= 0.5) & pixels.valid
        own = inside & (labels == 0)
        if (area := int(own.sum())) < 4:  # a faulty pixel or a glint
            continue
        # A scrap that overlaps a much larger void is a corner that the larger one's outline has cut.
        if (other := labels[inside].max()) and area < areas[other] / 10:
            labels[own] = other
        else:
            labels[own], areas[label] = label, area
    regions = []
    for label in areas:
        void = voids[label - 1]
        edge_error = math.hypot(void.depth_error, 0.25 * (pixels.cell / _EDGE) ** 2)
        found = depth.estimate(table, void.radius, void.contrast, void.contrast_error, void.depth, edge_error)
        regions.append(_region(labels == label, pixels.cell, table.sign * void.contrast, *found))
    return labels > 0, sorted(regions, key=lambda region: -region.area_m2)


def _region(
    mask: np.ndarray, pixel_size: float, contrast: float, at: float, interval: tuple[float, float]
) -> Region:
    rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
    return Region(
        area_m2=round(int(mask.sum()) * pixel_size**2, 6),
        contrast_k=round(contrast, 3),
        depth_m=round(at, 4),
        depth_interval_m=(round(interval[0], 4), round(interval[1], 4)),
        box=(columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1),
    )
