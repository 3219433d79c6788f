"""The ten descriptors of how heat spreads from a hot spot (Eq. 12 of the circuit-board paper).

A spot is measured in a window around it, resampled so that the spot has the same size in it whatever the
camera. Lengths are given back in the frame's pixels.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from skimage import measure

from thermojax.imaging.resampling import from_nearest
from thermojax.pcb.isotherms import Isotherm, outline_of
from thermojax.pcb.regions import Region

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
LEVELS = (0.3, 0.5, 0.65, 0.8)  # of the isotherms, as shares of the rise
_SPAN = 20  # samples along the spot's longer side
_MARGIN = 0.75  # of that side, on every side of the spot


class _Window(NamedTuple):
    values: np.ndarray
    own: np.ndarray  # where the spot is
    foreign: np.ndarray  # where other spots are
    points: np.ndarray  # each sample's column + i row in the frame
    pitch: complex  # pixels from one sample to the next, across + i down


def describe(
    temperature: np.ndarray, region: Region, background: float, mask: np.ndarray | None = None
) -> dict[str, float]:
    """The descriptors of one region of a frame without NaNs. `mask` holds its neighbours too.

    The rise is over `background`, or over the coolest tenth of the surroundings if that is warmer.
    """
    window = _window(temperature, region, mask)
    values, centre = window.values, region.centroid
    around = float(np.partition(values, values.size // 10, axis=None)[values.size // 10])
    base = max(background, around) if region.peak > background else around
    top = float(values[window.own].max())
    # A plateau has no isotherm, so its outline stands in.
    shares = (values - base) / (top - base) if top - base > 1e-3 else window.own * 1.0
    territory = _territory(window)
    field = np.zeros(np.add(values.shape, 2))
    field[1:-1, 1:-1] = np.where(territory, shares, 0)
    lowest = measure.label(field > LEVELS[0], connectivity=2)
    summit = np.where(window.own, shares, -np.inf).argmax()
    joined = lowest == lowest[1:-1, 1:-1].flat[summit]
    field[(lowest > 0) & ~joined] = 0

    def isotherm(level: float) -> Isotherm:
        corners = outline_of(field, level) - (1 + 1j)
        scaled = corners.real * window.pitch.real + 1j * corners.imag * window.pitch.imag
        return Isotherm.through(window.points[0, 0] + scaled)

    isotherms = [isotherm(level) for level in LEVELS]
    outer, half = isotherms[:2]
    rim = territory.copy()
    rim[1:-1, 1:-1] &= ~(
        territory[2:, 1:-1] & territory[:-2, 1:-1] & territory[1:-1, 2:] & territory[1:-1, :-2]
    )
    spilt = field[1:-1, 1:-1][rim].max()
    return {
        "t_max": region.peak,
        "delta_t": max(region.peak - base, 0.0),
        "radial_gradient": _radial_gradient(window, territory, centre, np.sqrt(outer.area / np.pi)),
        "area": half.area,
        "circularity": half.circularity,
        "eccentricity": half.eccentricity,
        "hsi": float(abs(outer.centroid - centre) / np.abs(outer.corners - centre).max()),
        "idi": sum(each.dispersion(centre) for each in isotherms) / len(LEVELS),
        "isotherms": float(sum(level > spilt for level in LEVELS)),
        "isotherm_eccentricity": sum(each.eccentricity for each in isotherms) / len(LEVELS),
    }


def _window(temperature: np.ndarray, region: Region, mask: np.ndarray | None) -> _Window:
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
    own[np.abs(y - region.row).argmin(), np.abs(x - region.column).argmin()] = (
        True  # if thinner than a sample
    )
    foreign = np.zeros_like(own) if mask is None else mask[rows][:, columns] & ~own
    return _Window(np.asarray(values), own, foreign, x + 1j * y[:, None], complex(pitch[1], pitch[0]))


def _territory(window: _Window) -> np.ndarray:
    """The samples that are nearer to this spot than to any other."""
    if not window.foreign.any():
        return np.ones_like(window.own)
    return from_nearest(window.own, window.own | window.foreign)


def _radial_gradient(window: _Window, territory: np.ndarray, centre: complex, reach: float) -> float:
    """The mean of dT/dr in K a pixel, over rings out to `reach` (Eqs. 5 and 6)."""
    radii, width = np.abs(window.points[territory] - centre), window.pitch.real
    rings = (radii / width).astype(int)
    counts = np.bincount(rings)
    filled = np.flatnonzero(counts)
    if len(filled) < 2:
        return 0.0
    r, t = (np.bincount(rings, what)[filled] / counts[filled] for what in (radii, window.values[territory]))
    end = min(max(reach, r[1]), r[-1])
    return float((np.interp(end, r, t) - t[0]) / (end - r[0]))
