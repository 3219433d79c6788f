"""The rack as a thermal camera sees it.

The scene is a sum of patches, each a profile down times a profile across, so that any window of a frame is
one small matrix product and blur and shake are exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from thermojax.rack.layout import SHAPE, Box, Layout
from thermojax.rack.simulation.thermal import DESIGNS, Course

NOISE = 0.05  # K
_SHAKE = 0.7  # pixels of a frame of the usual size


@dataclass(frozen=True, eq=False)
class Picture:
    """A frame that is computed only where it is looked at. Each window has noise of its own."""

    down: np.ndarray  # [row, patch], in K
    across: np.ndarray  # [patch, column]
    level: float  # °C
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.down), self.across.shape[1]

    def __getitem__(self, window: tuple[slice, slice], /) -> np.ndarray:
        rows, columns = window
        values = self.down[rows] @ self.across[:, columns] + np.float32(self.level)
        rng = np.random.default_rng([self.seed, rows.start or 0, columns.start or 0])
        return np.asarray(values + np.float32(NOISE) * rng.standard_normal(values.shape, np.float32))


@dataclass(frozen=True, eq=False)
class Camera:
    shape: tuple[int, int]
    boxes: np.ndarray  # [patch, edge], in pixels of a frame of the usual size
    softness: np.ndarray  # [patch], the width of its edges: the spread of heat and the lens's blur
    rises: np.ndarray  # [step, patch], K above what lies behind it
    levels: np.ndarray  # [step], the room as the camera reads it
    seed: int

    def picture(self, step: int) -> Picture:
        rng = np.random.default_rng([self.seed, step])
        down, across = (self._profiles(axis, rng.normal(0, _SHAKE)) for axis in (0, 1))
        rises = self.rises[step].astype(np.float32)
        return Picture(down * rises, across.T.copy(), self.levels[step], int(rng.integers(2**62)))

    def _profiles(self, axis: int, shake: float) -> np.ndarray:
        pitch = SHAPE[axis] / self.shape[axis]
        centres = (np.arange(self.shape[axis])[:, None] + 0.5) * pitch + shake
        widths = np.hypot(self.softness, 0.3 * pitch)
        start, end = ((centres - self.boxes[:, edge - axis]) / widths for edge in (1, 3))
        values = ndtr(start.clip(-6, 6)) - ndtr(end.clip(-6, 6))
        return np.asarray(values, np.float32)


def draw_camera(
    rng: np.random.Generator, layout: Layout, shape: tuple[int, int], room: np.ndarray, course: Course
) -> Camera:
    """`layout` is for frames of the usual size."""
    patches = [((96.0, 8.0, 544.0, 504.0), 1.0, np.full(len(room), rng.uniform(0.2, 1.2)))]  # the cabinet
    for index, device in enumerate(layout.devices):
        inlet, sink, supply, exhaust = (
            node[:, index] for node in (course.inlet, course.sink, course.supply, course.exhaust)
        )
        case = inlet + rng.uniform(0.25, 0.45) * (exhaust - inlet)
        cpu_box, supply_box = layout.region_boxes(device)
        own = [(device.box, 0.5, case - room)]
        own.append((_part(rng, cpu_box, 0.5, 0.85, 0.75), rng.uniform(5, 9), 0.2 * (sink - case)))
        chips = DESIGNS[device.kind].chips
        for chip in range(chips):
            box = _part(rng, cpu_box, (chip + 0.5) / chips, 0.55 / chips, 0.55)
            own.append((box, rng.uniform(1, 3), rng.normal(0.83, 0.02) * (sink - case)))
        own.append((_part(rng, supply_box, 0.5, 0.62, 0.6), rng.uniform(1.5, 4), supply - case))
        vent = _part(rng, device.box, rng.uniform(0.05, 0.95), 0.06, 0.6)
        own.append((vent, 2.0, rng.uniform(0.1, 0.5) * (exhaust - case)))
        emissivity = rng.uniform(0.92, 0.98)  # the rest is the room, reflected
        patches += [(box, soft, emissivity * rise) for box, soft, rise in own]
    boxes, softness, rises = map(np.array, zip(*patches, strict=True))
    gain, offset, blur = rng.normal(1, 0.015), rng.uniform(-2, 2), rng.uniform(0.5, 1.5)
    return Camera(
        shape, boxes, np.hypot(softness, blur), gain * rises.T, room + offset, rng.integers(2**62).item()
    )


def _part(rng: np.random.Generator, box: Box, middle: float, width: float, height: float) -> Box:
    """A part of a box, roughly at `middle` across it and roughly of that size, all in shares."""
    left, top, right, bottom = box
    x = left + (right - left) * (middle + 0.12 * width * rng.uniform(-1, 1))
    y = top + (bottom - top) * rng.uniform(0.44, 0.56)
    dx, dy = (right - left) * width * rng.uniform(0.4, 0.6), (bottom - top) * height * rng.uniform(0.42, 0.58)
    return x - dx, y - dy, x + dx, y + dy
