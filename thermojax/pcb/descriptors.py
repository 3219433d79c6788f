"""The hot spots of a mask, and ten descriptors of how heat spreads from each.

Equation numbers are those of the circuit-board paper (docs/papers.md), whose Eq. 12 lists the descriptors.
A spot is measured in a window around it, resampled so that the spot spans the same number of samples at any
camera resolution. Lengths are converted back to the frame's pixels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage
from skimage import measure

from thermojax.errors import InputError
from thermojax.imaging.pictures.pixels import from_nearest

LOCALIZED, DIFFUSED, ASYMMETRIC, UNIFORM = CLASSES = (
    "localized_hotspot",
    "diffused_anomaly",
    "asymmetric_propagation",
    "uniform_heating",
)
"""The classes of heat propagation, in the order of their probabilities."""


@dataclass(frozen=True)
class HotSpot:
    """A connected region of a mask, measured and classified.

    Attributes:
        row: Of its peak, in pixels from the top.
        column: Of its peak, in pixels from the left.
        peak_c: The peak temperature, °C.
        rise_k: The peak's rise above the surrounding board, K.
        area_px: The number of its pixels.
        box: The bounding box (top, left, bottom, right) in pixels; the last two are exclusive.
        descriptors: The value of each of `DESCRIPTORS`, whose units are in docs/pcb.md.
        kind: Its class, one of `CLASSES`.
        confidence: The probability of that class, 0 to 1.
        faint: Whether it is a part that a much hotter one dwarfs, which is listed but not in the mask.
    """

    row: int
    column: int
    peak_c: float
    rise_k: float
    area_px: int
    box: tuple[int, int, int, int]
    descriptors: dict[str, float]
    kind: str
    confidence: float
    faint: bool = False


@dataclass(frozen=True)
class MaskRegion:
    """A connected region of a mask, with its peak temperature in °C."""

    box: tuple[int, int, int, int]  # top, left, and one past the bottom and the right
    pixels: np.ndarray  # bool, within the box
    row: int  # of the peak
    column: int
    peak: float

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.box[0], self.box[2]), slice(self.box[1], self.box[3])

    @cached_property
    def centroid(self) -> complex:
        """Column + i row (Eqs. 3 and 4)."""
        top, left, bottom, right = self.box
        across, down = self.pixels.sum(0), self.pixels.sum(1)
        return complex(across @ np.arange(left, right), down @ np.arange(top, bottom)) / int(down.sum())


def find_regions(temperature: np.ndarray, mask: np.ndarray) -> list[MaskRegion]:
    """The 8-connected regions of a mask, hottest first. A region of only NaNs is left out."""
    if not mask.any():
        return []
    # Labelling takes time for each pixel, so each run of empty rows or columns is collapsed to one.
    rows, columns = (np.flatnonzero(used | np.roll(used, 1)) for used in (mask.any(1), mask.any(0)))
    labels = ndimage.label(mask[rows][:, columns], np.ones((3, 3)))[0]
    regions = []
    for label, (down, across) in enumerate(ndimage.find_objects(labels), 1):
        pixels, top, left = labels[down, across] == label, int(rows[down.start]), int(columns[across.start])
        bottom, right = top + pixels.shape[0], left + pixels.shape[1]
        part = temperature[top:bottom, left:right]
        values = np.where(pixels & np.isfinite(part), part, -np.inf)
        row, column = divmod(int(values.argmax()), pixels.shape[1])
        if (peak := float(values[row, column])) > -np.inf:
            regions.append(MaskRegion((top, left, bottom, right), pixels, top + row, left + column, peak))
    return sorted(regions, key=lambda region: -region.peak)


@dataclass(frozen=True)
class IsothermPolygon:
    """A closed isotherm, with corners at column + i row."""

    corners: np.ndarray  # the last repeats the first
    area: float
    centroid: complex
    eccentricity: float  # of the ellipse with the same second moments

    @classmethod
    def through(cls, corners: np.ndarray) -> "IsothermPolygon":
        # Green's theorem, as a sum over the triangles from the first corner to each side.
        a, b = corners[:-1] - corners[0], corners[1:] - corners[0]
        weights = (a.conj() * b).imag / 2
        area = weights.sum()
        if abs(area) < 1e-12:
            return cls(corners, 0.0, complex(corners[0]), 0.0)
        weights, both = weights / area, a + b
        centre = weights @ both / 3
        trace = (weights @ (both * both.conj() - a * b.conj())).real / 6 - abs(centre) ** 2
        stretch = abs(weights @ (both * both - a * b) / 6 - centre**2)
        eccentricity = min(2 * stretch / (trace + stretch), 1) ** 0.5
        return cls(corners, float(abs(area)), complex(corners[0] + centre), float(eccentricity))

    @property
    def circularity(self) -> float:
        """4πA/P² (Eq. 8)."""
        return float(4 * np.pi * self.area / np.abs(np.diff(self.corners)).sum() ** 2) if self.area else 1.0

    def dispersion(self, centre: complex) -> float:
        """The isotherm dispersion index: the standard deviation of the radius about `centre` (Eq. 9)."""
        rays = self.corners - centre
        weights = np.abs(np.angle(rays[1:] * rays[:-1].conj())) + 1e-12
        weights, radii = weights / weights.sum(), np.abs(rays[1:] + rays[:-1]) / 2
        return float(np.sqrt(weights @ (radii - weights @ radii) ** 2))


def longest_contour(field: np.ndarray, level: float) -> np.ndarray:
    """The longest contour at `level`, in a field whose border is below it and whose peak is above."""
    # Noise makes hundreds of islands and holes, which are slow to trace between samples, so they go first.
    above = field > level
    outline = max(
        cv2.findContours(above.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len
    )
    inside = cv2.drawContours(np.zeros(field.shape, np.uint8), [outline], 0, (1,), cv2.FILLED)
    alone = np.where(inside == above, field, level + inside - 0.5)
    longest = max(measure.find_contours(alone, level, fully_connected="high"), key=len)
    return longest[:, 1] + 1j * longest[:, 0]


DESCRIPTORS = (
    "t_max",
    "delta_t",
    "radial_gradient",
    "area",
    "circularity",
    "eccentricity",
    "hsi",
    "idi",
    "isotherms",
    "isotherm_eccentricity",
)
"""The names of a hot spot's ten descriptors, in order."""
LEVELS = (0.3, 0.5, 0.65, 0.8)  # the isotherms, as fractions of the temperature rise
_SPAN = 20  # samples along the spot's longer side
_MARGIN = 0.75  # of that side, on every side of the spot


class _SpotWindow(NamedTuple):
    values: np.ndarray
    own: np.ndarray  # where the spot is
    others: np.ndarray  # where other spots are
    points: np.ndarray  # each sample's column + i row in the frame
    pitch: complex  # pixels from one sample to the next, across + i down


def describe(
    temperature: np.ndarray, region: MaskRegion, background: float, mask: np.ndarray | None = None
) -> dict[str, float]:
    """The descriptors of one region of a frame in °C without NaNs. `mask` marks all the frame's regions.

    The rise is measured from `background`, or from the 10th percentile of the surroundings if that is warmer.
    """
    window = _window(temperature, region, mask)
    values, centre = window.values, region.centroid
    around = float(np.partition(values, values.size // 10, axis=None)[values.size // 10])
    base = max(background, around) if region.peak > background else around
    top = float(values[window.own].max())
    # A plateau has no isotherms, so the region's outline is used for them.
    fractions = (values - base) / (top - base) if top - base > 1e-3 else window.own * 1.0
    cell = _voronoi_cell(window)
    field = np.zeros(np.add(values.shape, 2))
    field[1:-1, 1:-1] = np.where(cell, fractions, 0)
    lowest = measure.label(field > LEVELS[0], connectivity=2)
    peak_index = np.where(window.own, fractions, -np.inf).argmax()
    joined = lowest == lowest[1:-1, 1:-1].flat[peak_index]
    field[(lowest > 0) & ~joined] = 0

    def isotherm(level: float) -> IsothermPolygon:
        corners = longest_contour(field, level) - (1 + 1j)
        scaled = corners.real * window.pitch.real + 1j * corners.imag * window.pitch.imag
        return IsothermPolygon.through(window.points[0, 0] + scaled)

    isotherms = [isotherm(level) for level in LEVELS]
    outer, half = isotherms[:2]
    rim = cell.copy()
    rim[1:-1, 1:-1] &= ~(cell[2:, 1:-1] & cell[:-2, 1:-1] & cell[1:-1, 2:] & cell[1:-1, :-2])
    edge_level = field[1:-1, 1:-1][rim].max()
    return {
        "t_max": region.peak,
        "delta_t": max(region.peak - base, 0.0),
        "radial_gradient": _radial_gradient(window, cell, centre, np.sqrt(outer.area / np.pi)),
        "area": half.area,
        "circularity": half.circularity,
        "eccentricity": half.eccentricity,
        "hsi": float(abs(outer.centroid - centre) / np.abs(outer.corners - centre).max()),
        "idi": sum(each.dispersion(centre) for each in isotherms) / len(LEVELS),
        "isotherms": float(sum(level > edge_level for level in LEVELS)),
        "isotherm_eccentricity": sum(each.eccentricity for each in isotherms) / len(LEVELS),
    }


def _window(temperature: np.ndarray, region: MaskRegion, mask: np.ndarray | None) -> _SpotWindow:
    side = max(*region.pixels.shape, 3)
    margin, stride = int(np.ceil(_MARGIN * side)), max(side // (2 * _SPAN), 1)
    top, left, bottom, right = region.box
    first = max(top - margin, 0), max(left - margin, 0)
    part = temperature[first[0] : bottom + margin : stride, first[1] : right + margin : stride]
    shape = [max(round(count * stride * _SPAN / side), 1) for count in part.shape]
    values = Image.fromarray(part.astype(np.float32)).resize((shape[1], shape[0]), Image.Resampling.BICUBIC)
    pitch = [stride * count / wanted for count, wanted in zip(part.shape, shape, strict=True)]
    y, x = (first[axis] + (np.arange(shape[axis]) + 0.5) * pitch[axis] - stride / 2 for axis in (0, 1))
    rows, columns = (
        np.minimum(np.maximum(at + 0.5, 0).astype(int), count - 1)
        for at, count in zip((y, x), temperature.shape, strict=True)
    )
    own = np.zeros(shape, bool)
    (i, j), (k, m) = np.searchsorted(rows, (top, bottom)), np.searchsorted(columns, (left, right))
    own[i:j, k:m] = region.pixels[rows[i:j] - top][:, columns[k:m] - left]
    # The region may be thinner than a sample, so its peak is always marked.
    own[np.abs(y - region.row).argmin(), np.abs(x - region.column).argmin()] = True
    others = np.zeros_like(own) if mask is None else mask[rows][:, columns] & ~own
    return _SpotWindow(np.asarray(values), own, others, x + 1j * y[:, None], complex(pitch[1], pitch[0]))


def _voronoi_cell(window: _SpotWindow) -> np.ndarray:
    """The samples that are nearer to this spot than to any other."""
    if not window.others.any():
        return np.ones_like(window.own)
    return from_nearest(window.own, window.own | window.others)


def _radial_gradient(window: _SpotWindow, cell: np.ndarray, centre: complex, reach: float) -> float:
    """The mean of dT/dr in K per pixel, over rings out to the radius `reach` (Eqs. 5 and 6)."""
    radii, width = np.abs(window.points[cell] - centre), window.pitch.real
    rings = (radii / width).astype(int)
    counts = np.bincount(rings)
    filled = np.flatnonzero(counts)
    if len(filled) < 2:
        return 0.0
    r, t = (np.bincount(rings, what)[filled] / counts[filled] for what in (radii, window.values[cell]))
    end = min(max(reach, r[1]), r[-1])
    return float((np.interp(end, r, t) - t[0]) / (end - r[0]))


_FILL_RADIUS = 2  # px


def measure_spots(temperature: ArrayLike, mask: ArrayLike) -> tuple[list[MaskRegion], list[dict[str, float]]]:
    """The mask's regions, hottest first, and the descriptors of each.

    With no region, the one set of descriptors is that of the frame's warmest area.
    """
    frame, marked = np.asarray(temperature), np.asarray(mask).astype(bool, copy=False)
    if frame.ndim != 2 or frame.dtype.kind not in "iuf":
        raise InputError(
            f"temperature must be numbers [row, column], not {frame.dtype} of shape {frame.shape}"
        )
    if marked.shape != frame.shape:
        raise InputError(f"the mask has shape {marked.shape}, and the temperature {frame.shape}")
    regions = find_regions(frame, marked)
    known = np.isfinite(frame)
    if not known.any():
        raise InputError("temperature holds no finite value")
    stride = max(round(frame.size**0.5 / 64), 1)
    sample = frame[::stride, ::stride][known[::stride, ::stride]]
    background = float(np.median(sample if sample.size else frame[known]))
    if not known.all():
        frame = _filled(frame, known, background)
    if regions:
        return regions, [describe(frame, region, background, marked) for region in regions]
    return [], [describe(frame, _warmest_area(frame, background, stride), background)]


def _filled(frame: np.ndarray, known: np.ndarray, background: float) -> np.ndarray:
    """Inpaint NaNs: dead pixels with the mean of their neighbours, and wider gaps with the background."""
    rise = np.where(known, frame - background, 0).astype(np.float32)
    total, fraction = (
        ndimage.uniform_filter(v, 2 * _FILL_RADIUS + 1) for v in (rise, known.astype(np.float32))
    )
    return np.where(known, frame, background + total / np.maximum(fraction, 0.01))


def _warmest_area(frame: np.ndarray, background: float, stride: int) -> MaskRegion:
    """The region above half of the frame's highest rise."""
    coarse = frame[::stride, ::stride]
    peak = float(coarse.max())
    small = find_regions(coarse, coarse >= min((peak + background) / 2, peak))[0]
    top, left = small.box[0] * stride, small.box[1] * stride
    pixels = small.pixels.repeat(stride, 0).repeat(stride, 1)[: frame.shape[0] - top, : frame.shape[1] - left]
    box = top, left, top + pixels.shape[0], left + pixels.shape[1]
    return MaskRegion(box, pixels, small.row * stride, small.column * stride, peak)
