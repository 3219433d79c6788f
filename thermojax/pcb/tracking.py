"""Follow hot spots from frame to frame, and measure how fast each heats."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from thermojax.errors import InputError
from thermojax.pcb.hot_spots import HotSpot

_SHAKE, _WANDER = 0.06, 0.025  # of the frame's longer side: all spots between two frames, and one spot alone
_VOTERS = 12  # spots that are asked how the camera moved
_FLICKER, _FORGET = 3, 100  # a track seen in fewer frames than this is not looked for after so many more
_ENDS = 0.25  # the share of a track's sightings that its first and its latest rate are fitted to


class Sighting(NamedTuple):
    frame: int
    row: float
    column: float
    peak_c: float
    kind: str
    clipped: bool


class Rates(NamedTuple):
    """Slopes of the peak temperature, in K for each unit of time. None with under two measured peaks."""

    overall: float | None
    first: float | None
    latest: float | None


@dataclass
class Track:
    """One hot spot through a sequence. Tracks are numbered from 1, as they appear."""

    number: int
    sightings: list[Sighting] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return Counter(seen.kind for seen in self.sightings).most_common(1)[0][0]

    def rates(self, times: ArrayLike) -> Rates:
        """Least-squares slopes against `times[frame]`, leaving out peaks beyond the camera's range."""
        clock = np.asarray(times, float)
        points = np.array(sorted((clock[s.frame], s.peak_c) for s in self.sightings if not s.clipped))
        end = max(2, round(_ENDS * len(points)))
        return Rates(_slope(points), _slope(points[:end]), _slope(points[-end:]))


def _slope(points: np.ndarray) -> float | None:
    if len(points) < 2 or points[0, 0] == points[-1, 0]:
        return None
    time, peak = (points - points.mean(axis=0)).T
    return float(time @ peak / (time @ time))


class Tracker:
    """Follows hot spots through a sequence.

    Parts do not move on a board, so a spot that fades keeps its place, and its number if it returns.
    """

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.frames = 0
        self._sought: list[Track] = []
        self._boxes = np.zeros((0, 4))  # where each of those is expected: top, left, bottom, right
        self._shape: tuple[int, ...] | None = None

    def add(self, hotspots: Sequence[HotSpot], valid: np.ndarray) -> list[int]:
        """The track number of each hot spot of the next frame. `valid` is that frame's `Thermogram.valid`."""
        self._shape = self._shape or valid.shape
        if valid.shape != self._shape:
            sizes = " after ".join(f"{columns} x {rows}" for rows, columns in (valid.shape, self._shape))
            raise InputError(f"the frames of a sequence must have one size, but there is {sizes}")
        boxes = np.array([spot.box for spot in hotspots], float).reshape(-1, 4)
        places = self._matches(boxes, max(valid.shape))
        for index in sorted(set(range(len(boxes))) - set(places)):
            places[index] = len(self._sought)
            self.tracks.append(Track(len(self.tracks) + 1))
            self._sought.append(self.tracks[-1])
        self._boxes = np.vstack([self._boxes, np.zeros((len(self._sought) - len(self._boxes), 4))])
        numbers = []
        for index, spot in enumerate(hotspots):
            track, self._boxes[places[index]] = self._sought[places[index]], boxes[index]
            clipped = not valid[round(spot.row), round(spot.column)]
            track.sightings.append(
                Sighting(self.frames, spot.row, spot.column, spot.peak_c, spot.kind, clipped)
            )
            numbers.append(track.number)
        self.frames += 1
        self._forget_flickers()
        return numbers

    def _matches(self, boxes: np.ndarray, side: int) -> dict[int, int]:
        """For each box that continues a track, that track's place in `_sought`."""
        if not len(boxes) or not self._sought:
            return {}
        # A spot's middle, since the hottest pixel of a flat top jumps about with the noise.
        offsets = _middles(boxes)[:, None] - _middles(self._boxes)
        reach = np.maximum(np.maximum(_radii(boxes)[:, None], _radii(self._boxes)), max(_WANDER * side, 2))
        shake = _shake(offsets[:_VOTERS], reach[:_VOTERS], _SHAKE * side)
        self._boxes += np.tile(shake, 2)
        distance = np.linalg.norm(offsets - shake, axis=-1)
        pairs = zip(*linear_sum_assignment(np.where(distance <= reach, distance, side)), strict=True)
        return {int(box): int(place) for box, place in pairs if distance[box, place] <= reach[box, place]}

    def _forget_flickers(self) -> None:
        kept = [
            len(track.sightings) >= _FLICKER or self.frames - track.sightings[-1].frame <= _FORGET
            for track in self._sought
        ]
        self._sought = [track for track, keep in zip(self._sought, kept, strict=True) if keep]
        self._boxes = self._boxes[np.array(kept, bool)]


def _middles(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _radii(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / 2


def _shake(offsets: np.ndarray, reach: np.ndarray, most: float) -> np.ndarray:
    """The one movement that brings the most spots onto tracks, and of such movements the smallest."""
    moves = np.vstack([np.zeros(2), offsets[np.linalg.norm(offsets, axis=-1) <= most]])
    misses = (np.linalg.norm(offsets - moves[:, None, None], axis=-1) / reach).min(axis=-1)
    return moves[(np.minimum(misses, 1).sum(axis=1) + 0.5 * np.linalg.norm(moves, axis=1) / most).argmin()]
