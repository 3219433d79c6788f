"""Lay one frame of a board over another: a shift, a modest turn and a modest change of scale.

Frames are matched on their fine detail, scaled to one contrast everywhere. A fault then weighs no more than
any other part of its size, however hot it is.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, optimize

from thermojax.imaging.resampling import from_nearest, resized

LEAST_MATCH = 0.38
_SIDE = 160  # pixels: larger frames are matched at this size
_TURNS = np.radians(np.arange(-15, 16, 5))
_LOG_SCALES = 0.07 * np.arange(-5, 6)
_LEAST_OVERLAP = 0.4
_CANDIDATES = 4
_LEAST_CONTRAST = 0.02  # K; finer detail is not told from noise
_RELUCTANCE = 0.15  # match given up for each unit of pose, so that of equal fits the least movement wins


class Registration(NamedTuple):
    """How the good board's frame, once as wide as the inspected one, is moved to lie over it.

    It is enlarged by `scale`, turned anticlockwise by `rotation` degrees about its middle, and moved by
    `shift`, in rows and columns. `match` is the correlation of their detail, or None if the good frame has
    none and is taken to be the same view.
    """

    shift: tuple[float, float]
    rotation: float
    scale: float
    match: float | None

    @property
    def matched(self) -> bool:
        return self.match is None or self.match >= LEAST_MATCH

    def apply(self, good: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """`good` on the inspected frame's pixels, and NaN where it does not reach."""
        pose = [*np.divide(self.shift, max(shape)), np.radians(self.rotation), np.log(self.scale)]
        return _moved(good, np.array(pose), shape, np.nan)


def register(temperature: np.ndarray, good: np.ndarray) -> Registration:
    """Lay a good board's frame over another.

    Searches turns up to 15° and scales from 0.7 to 1.4, with 40% or more of the frame in common.
    """
    side = min(_SIDE, max(temperature.shape))
    fixed, moving = (_shrunk(frame, side) for frame in (temperature, good))
    if _is_plain(moving):
        return Registration((0.0, 0.0), 0.0, 1.0, None)
    rough = [_detail(_shrunk(frame, max(side // 2, 1))) for frame in (fixed, moving)]
    starts = [np.zeros(4), *_search(*rough)]
    pose = min((_refined(rough[0], rough[1], start) for start in starts), key=lambda found: found[1])[0]
    fine = _detail(fixed), _detail(moving)
    pose = _refined(*fine, pose)[0]
    row, column = pose[:2] * max(temperature.shape)
    turn, scale = np.degrees(pose[2]), np.exp(pose[3])
    return Registration((float(row), float(column)), float(turn), float(scale), _match(*fine, pose))


def _shrunk(frame: np.ndarray, side: int) -> np.ndarray:
    size = tuple(max(2, round(length * side / max(frame.shape))) for length in frame.shape)
    return resized(from_nearest(frame, np.isfinite(frame)).astype(np.float32, copy=False), size)


def _band(frame: np.ndarray) -> tuple[np.ndarray, float]:
    """The detail a few pixels wide, in K, and the level below which it could be noise."""
    noise = 1.05 * np.median(np.abs(np.diff(np.diff(frame, axis=0), axis=1))) / np.sqrt(2)
    band = ndimage.gaussian_filter(frame, 1.0) - ndimage.gaussian_filter(frame, 2.5)
    return band, max(float(noise), _LEAST_CONTRAST)


def _is_plain(frame: np.ndarray) -> bool:
    band, floor = _band(frame)
    return bool(np.abs(band[5:-5, 5:-5]).max(initial=0) < 2 * floor)


def _detail(frame: np.ndarray) -> np.ndarray:
    band, floor = _band(frame)
    floor = max(floor, float(np.percentile(np.abs(band), 85)))  # faint detail changes most with the view
    return band / np.sqrt(ndimage.gaussian_filter(band**2, 5.0) + floor**2)


def _moved(frame: np.ndarray, pose: np.ndarray, shape: tuple[int, ...], outside: float) -> np.ndarray:
    """`pose` is the shift in rows and columns over the longer side, the turn, and the log of the scale."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    back = np.array([[cos, sin], [-sin, cos]]) * np.exp(-pose[3]) * max(frame.shape) / max(shape)
    middle, own = (np.array(shape) - 1) / 2, (np.array(frame.shape) - 1) / 2
    offset = own - back @ (middle + pose[:2] * max(shape))
    return ndimage.affine_transform(frame, back, offset, shape, order=1, cval=outside, prefilter=False)


def _match(fixed: np.ndarray, moving: np.ndarray, pose: np.ndarray) -> float:
    moved = _moved(moving, pose, fixed.shape, np.nan)
    both = np.isfinite(moved)
    a, b = fixed[both], moved[both]
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-9) * min(1, both.mean() / _LEAST_OVERLAP))


def _search(fixed: np.ndarray, moving: np.ndarray) -> list[np.ndarray]:
    """The likeliest poses, from the best shift at each turn and scale."""
    size = [fft.next_fast_len(3 * length // 2, real=True) for length in fixed.shape]
    spectrum = fft.rfft2(fixed, size)
    shifts = np.stack(np.meshgrid(*(fft.fftfreq(n, max(fixed.shape) / n) for n in size), indexing="ij"), -1)
    distance, found = np.linalg.norm(shifts, axis=-1), []
    for turn, scale in itertools.product(_TURNS, _LOG_SCALES):
        moved = _moved(moving, np.array([0, 0, turn, scale]), fixed.shape, 0.0)
        match = fft.irfft2(spectrum * fft.rfft2(moved, size).conj(), size)
        match /= np.linalg.norm(fixed) * np.linalg.norm(moved) + 1e-9
        worth = match - _RELUCTANCE * np.sqrt(distance**2 + turn**2 + scale**2)
        best = np.unravel_index(worth.argmax(), worth.shape)
        found.append((worth[best], np.array([*shifts[best], turn, scale])))
    return [pose for _, pose in sorted(found, key=lambda one: -one[0])[:_CANDIDATES]]


def _refined(fixed: np.ndarray, moving: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
    def cost(pose: np.ndarray) -> float:
        return _RELUCTANCE * float(np.linalg.norm(pose)) - _match(fixed, moving, pose)

    pixel = 1 / max(fixed.shape)
    simplex = start + np.vstack([np.zeros(4), np.diag([1, 1, 3, 3]) * pixel])
    options = {"initial_simplex": simplex, "xatol": pixel / 10, "fatol": 1e-3, "maxfev": 150}
    best = optimize.minimize(cost, start, method="Nelder-Mead", options=options)
    return best.x, float(best.fun)
