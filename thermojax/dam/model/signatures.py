"""The thermal signatures of voids at one time: peak contrast, edge width and radial profile."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from thermojax.conduction.materials import STILL_AIR, Material
from thermojax.conduction.slab import Layer, Slab
from thermojax.conduction.volume.disc import sound_face
from thermojax.conduction.weather.face import WeatherFace
from thermojax.dam.voids import THIN_GAP, WATER, tabulate, tabulate_cavities
from thermojax.errors import InputError

# The kinds of void, by their gap in m: five of air, one of still air or foam, and two of water.
GAPS = np.array([0.0003, THIN_GAP, 0.008, 0.035, 0.1, 0.05, 0.01, 0.05])
THIN, OPEN, INSULATING, FILM, FLOODED = 1, 3, 5, 6, 7
RADII = np.geomspace(0.04, 2.0, 33)
OFFSETS = 0.03 * np.sinh(np.linspace(-4.9, 4.9, 121))  # m outwards from a void's edge
SHALLOWEST, DEEPEST = 0.015, 0.45  # m of cover
MODEL_ERROR = 0.1  # of each of the wall's constants
_STILL_AIR = 2.5  # times a real cavity's contrast: more than a void of still air gives
_DEPTHS, _RINGS = 49, 32
_SOLVED_DEPTHS, _SOLVED_RADII = slice(None, None, 6), slice(None, None, 4)  # the rest are interpolated


@dataclass(frozen=True, eq=False)
class Signatures:
    """The signatures of round voids on one wall at one time, by kind, `depths` and `RADII`.

    Attributes:
        depths: The cover over the voids, in m.
        peak: The contrast [kind, depth, radius] over a void's middle, in K.
        edge: That peak over the steepest slope around it [kind, depth, radius], in m.
        width: The width [depth, radius] of an open cavity's edge, in m.
        profile: An open cavity's contrast [depth, radius, offset] at `OFFSETS`, as a fraction of its peak.
        sound: The sound wall's surface temperature, in °C.
        model_error: How far 10% in each of the wall's constants could move that, in K.
    """

    depths: np.ndarray
    peak: np.ndarray
    edge: np.ndarray
    width: np.ndarray
    profile: np.ndarray
    sound: float
    model_error: float

    @property
    def sign(self) -> int:
        """1 if voids are warmer than the wall, as they are by day, and -1 if they are cooler."""
        peaks = at_radius(self.peak[OPEN], 0.25)[self.depths > 0.025]
        return 1 if peaks.max() >= -peaks.min() else -1

    @property
    def strongest(self) -> float:
        """The most contrast that any void could have, in K."""
        return _STILL_AIR * float(np.max(self.sign * self.peak[OPEN, :, -1]))

    @property
    def strongest_opposite(self) -> float:
        """The same for the opposite sign, which occurs since deep voids lag shallow ones."""
        return _STILL_AIR * float(np.max(-self.sign * self.peak[OPEN], initial=0))

    def weakest(self, width: float, depths: np.ndarray, kind: int = OPEN) -> np.ndarray:
        """The least contrast in K of voids at least `width` m wide, at each depth. It is negative if it has
        the opposite sign.
        """
        peaks = self.sign * self.peak[kind]
        wider = peaks[:, RADII.searchsorted(width / 2) :].min(axis=1, initial=np.inf)
        return np.interp(depths, self.depths, np.minimum(at_radius(peaks, width / 2), wider))

    def edge_width(self, depth: float) -> float:
        """The edge width in m of a wide open cavity. It is extrapolated to 0 at the surface."""
        return float(np.interp(depth, [0, *self.depths], [0, *self.width[:, -1]]))

    def shape(self, depth: float, radius: float, offsets: np.ndarray) -> np.ndarray:
        """An open cavity's contrast at `offsets` from its edge, as a fraction of that over its middle."""
        stretch = max(self.depths[0] / depth, 1.0)
        profile = _interpolated(_interpolated(self.profile, self.depths, depth), RADII, radius * stretch)
        return np.interp(offsets * stretch, OFFSETS, profile)

    def visible_to(self, width: float, threshold: float, kind: int = OPEN) -> float | None:
        """The depth to which voids so wide or wider pass `threshold` K, or None if shallow ones fail."""
        depths = np.arange(0.03 if kind == OPEN else 0.02, self.depths[-1], 0.01)
        seen = self.weakest(width, depths, kind) >= threshold
        count = int(np.cumprod(seen).sum())
        return round(float(depths[count - 1]), 3) if count else None


def at_radius(table: np.ndarray, radius: float) -> np.ndarray:
    """A table whose last axis is `RADII`, at one radius."""
    return _interpolated(np.moveaxis(table, -1, 0), RADII, radius)


class SignatureSeries:
    """The signatures of voids in a sound `slab` at several `times` in s, from one table of each kind."""

    def __init__(self, slab: Slab, times: np.ndarray) -> None:
        room = 0.9 * float(slab.thickness)
        if (deepest := min(DEEPEST, room - GAPS[OPEN])) < 0.05:
            raise InputError(f"the wall is {float(slab.thickness):g} m thick; detection needs at least 0.1 m")
        self._depths = np.geomspace(SHALLOWEST, deepest, _DEPTHS)
        depths = self._depths[_SOLVED_DEPTHS]
        gaps = np.minimum(GAPS[:, None], room - depths)
        radii, fillings = RADII[_SOLVED_RADII], (STILL_AIR, WATER, WATER)
        tables = [tabulate_cavities(slab, times, gap, depths, radii, _RINGS) for gap in gaps[:INSULATING]]
        for gap, filling in zip(gaps[INSULATING:], fillings, strict=True):
            tables.append(tabulate(slab, times, gap[None], depths, radii, filling, _RINGS))
        self._contrast = np.concatenate([table.contrast for table in tables])
        self._offsets = np.concatenate([table.r for table in tables]) - radii[:, None]
        self._sound = tables[0].sound
        self._model_error = _model_error(slab, times, self._sound)

    def signatures(self, index: int) -> Signatures:
        """The signatures at `times[index]`."""
        across = np.vectorize(np.interp, signature="(o),(n),(n)->(o)")
        solved = across(OFFSETS, self._offsets, self._contrast[..., index, :])
        peak = solved[..., 0]
        # Near the hours when the contrast changes sign, a profile can be anything; none is then of use.
        relative = solved / np.where(peak, peak, 1)[..., None]
        edge = 1 / (-np.diff(relative) / np.diff(OFFSETS)).max(-1).clip(1, 200)
        profile = np.minimum.accumulate(relative[OPEN, None].clip(-0.2, 1), -1)
        fraction = profile.clip(0)
        width = np.maximum.accumulate(np.trapezoid(fraction * (1 - fraction), OFFSETS), axis=1).clip(0.01)
        tables = self._refined(peak), self._refined(edge), self._refined(width)[0], self._refined(profile)[0]
        return Signatures(self._depths, *tables, float(self._sound[index]), float(self._model_error[index]))

    def _refined(self, table: np.ndarray) -> np.ndarray:
        depths, radii = np.log(self._depths), np.log(RADII)
        table = PchipInterpolator(depths[_SOLVED_DEPTHS], table, axis=1)(depths)
        return PchipInterpolator(radii[_SOLVED_RADII], table, axis=2)(radii)


def _model_error(slab: Slab, times: np.ndarray, sound: np.ndarray) -> np.ndarray:
    # The surface temperature depends on kρc / h², so one change of density covers all three.
    worst = (1 - MODEL_ERROR) / (1 + MODEL_ERROR)
    layers = [
        layer.replace(material=layer.material.replace(density=layer.material.density * worst**2))
        if isinstance(layer, Layer) and isinstance(layer.material, Material)
        else layer
        for layer in slab.layers
    ]
    error = abs(sound_face(slab.replace(layers=layers), times) - sound)
    if isinstance(front := slab.front, WeatherFace):
        paler = front.replace(absorptance=front.absorptance * (1 - MODEL_ERROR))
        error += abs(sound_face(slab.replace(front=paler), times) - sound)
    return error


def _interpolated(table: np.ndarray, knots: np.ndarray, value: float) -> np.ndarray:
    """Along the first axis, linear in the logarithm of `value`, and level beyond the ends."""
    place = float(np.interp(np.log(value), np.log(knots), np.arange(len(knots))))
    low = min(int(place), len(knots) - 2)
    return table[low] + (place - low) * (table[low + 1] - table[low])
