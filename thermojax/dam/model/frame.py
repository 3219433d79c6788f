"""A frame at many scales, and the texture, slopes and blotches that its plain wall has."""

import math
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from scipy import ndimage
from skimage.transform import downscale_local_mean

from thermojax.constants import NORMAL_MAD

SMALLEST = 7.0  # pixels of radius
APART = 3.0  # K by which another surface differs from the wall


class Frame:
    """Temperatures with the gaps filled, and their Gaussian pyramid. Points are x + iy, in pixels.

    `source` is the frame from which this one was painted.
    """

    def __init__(self, temperature: np.ndarray, valid: np.ndarray, source: "Frame | None" = None) -> None:
        self._source = source
        if not valid.all():
            temperature = temperature[tuple(ndimage.distance_transform_edt(~valid, None, False, True))]
        self.temperature, self.valid = (
            np.ascontiguousarray(temperature, np.float32),
            np.ascontiguousarray(valid),
        )
        self._levels: dict[int, tuple[np.ndarray, int]] = {}
        self._slopes: dict[int, tuple[np.ndarray, float]] = {}

    def smoothed(self, sigma: float) -> tuple[np.ndarray, int]:
        """Over about so many pixels, and the stride at which that is kept."""
        if (level := max(round(2 * math.log2(sigma)), 0)) not in self._levels:
            stride = max(int(2 ** (level / 2) / 1.9), 1)
            self._levels[level] = (
                _blurred(self.temperature, 2 ** (level / 2))[::stride, ::stride].copy(),
                stride,
            )
        return self._levels[level]

    def painted_over(self, lines: np.ndarray) -> "Frame":
        weights = (~lines).astype(np.float32)
        beside = _blurred(weights * self.temperature, 3) / _blurred(weights, 3).clip(1e-12)
        return Frame(np.where(lines & (beside != 0), beside, self.temperature), self.valid, self)

    def at(self, points: np.ndarray, sigma: Any) -> np.ndarray:
        """As `smoothed` over so many pixels: one number, or one for each row of the points."""
        if np.ndim(sigma):
            found, levels = np.empty(points.shape, np.float32), np.round(2 * np.log2(sigma))
            for level in np.unique(levels):
                found[levels == level] = self.at(points[levels == level], 2 ** (level / 2))
            return found
        values, stride = self.smoothed(sigma)
        return sampled(values, points * (1 / stride), cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)

    def sees(self, points: np.ndarray) -> np.ndarray:
        return sampled(self.valid.view(np.uint8), points, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT).view(bool)

    def sharp(self, points: np.ndarray, step: float) -> np.ndarray:
        """Whether there is more detail than plain wall has, and than a soft step of so many K adds."""
        return (
            sampled(self.detail, points, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
            > 2.5 * self.texture + 0.02 * step
        )

    def obstructed(self, points: np.ndarray, rise: Any) -> np.ndarray:
        """Whether there is an edge, other than the foot of one that rises by so many K a pixel."""
        return (
            sampled(self.steepness, points, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
            > self.steep + 0.35 * rise
        )

    @cached_property
    def steepness(self) -> np.ndarray:
        return abs(self.slope()[0])

    def typical(self, values: np.ndarray) -> float:
        """What plain wall has of a field that objects only add to. Sky and water, if ample, have less."""
        values, temperature = values[self.valid][::7], self.temperature[self.valid][::7]
        low, high = np.quantile(temperature, [0.25, 0.75])
        warm = temperature > (low + high) / 2
        parts = (
            [values[warm], values[~warm]][: 1 + (high - low < 4 * APART)] if high - low > APART else [values]
        )
        return max(float(np.quantile(part, 0.3)) for part in parts)

    @cached_property
    def detail(self) -> np.ndarray:
        """The local size in K of what is finer than any void's edge."""
        return np.sqrt(_blurred((self.smoothed(1)[0] - self.smoothed(2)[0]) ** 2, 1.5))

    @cached_property
    def texture(self) -> float:
        """The `detail` of plain wall."""
        return max(self.typical(self.detail), 2e-3)

    @property
    def glassy(self) -> float:
        """The `detail` under which a surface lacks the wall's texture, as a window does."""
        return 0.6 * self.texture - 0.003

    def is_pane(self, rows: np.ndarray, columns: np.ndarray) -> bool:
        """Whether these pixels, but for glazing bars, were `glassy` and smoother than those around them."""
        if self._source or not len(rows):
            return bool(self._source and self._source.is_pane(rows, columns))
        box = tuple(slice(max(at.min() - np.ptp(at), 0), at.max() + np.ptp(at) + 1) for at in (rows, columns))
        around = 0.6 * np.quantile(self.detail[box][::2, ::2], 0.4)
        return bool(np.quantile(self.detail[rows, columns], 0.2) < min(self.glassy, around))

    def slope(self, sigma: float = 2) -> tuple[np.ndarray, float]:
        """The gradient over about so many pixels, in K a pixel, and its `typical` size."""
        if (level := round(2 * math.log2(sigma))) not in self._slopes:
            down, across = np.gradient(_blurred(self.temperature, 2 ** (level / 2)))
            self._slopes[level] = across + 1j * down, self.typical(np.hypot(down, across))
        return self._slopes[level]

    @property
    def steep(self) -> float:
        """A gradient that plain wall seldom has."""
        return max(4 * self.slope()[1], 0.02)

    @cached_property
    def relief(self) -> np.ndarray:
        """The frame, `smoothed` over 4 pixels, less the plane that most of it lies on."""
        values, stride = self.smoothed(4)
        rows, columns = np.indices(values.shape)
        points, seen, relief = columns + 1j * rows, self.valid[::stride, ::stride], values - np.median(values)
        for _ in range(4):
            near = (
                np.flatnonzero(seen & (abs(relief) <= np.quantile(abs(relief[seen]), 0.55)))[::11]
                if seen.any()
                else [0]
            )
            relief = values - plane(points.ravel()[near], values.ravel()[near], np.asarray(points))
        return relief * seen

    @cached_property
    def blobs(self) -> list[tuple[float, int, np.ndarray, float]]:
        """For each radius: a stride, the contrast of a disc at each place, and its standard deviation."""
        slope = self.slope()[0] * self.valid / np.maximum(self.steepness / self.steep, 1)
        flux = downscale_local_mean(-np.gradient(slope.imag, axis=0) - np.gradient(slope.real, axis=1), 2)
        scales: list[tuple[float, int, np.ndarray, float]] = []
        stride, blur, radius = 2, 0.0, 1.2 * SMALLEST
        while radius < 0.4 * min(self.valid.shape) or not scales:
            sigma = radius / 1.6
            flux = ndimage.gaussian_filter(flux, math.sqrt(sigma**2 - blur**2) / stride, mode="constant")
            contrast = flux * sigma**2 / 0.7 * (seen := self.valid[::stride, ::stride])
            clutter = NORMAL_MAD / 0.47 * np.quantile(abs(contrast[seen]), 0.25) if seen.any() else math.inf
            scales.append((radius, stride, contrast, float(clutter)))
            if sigma > 4 * stride:
                flux, stride = flux[::2, ::2], 2 * stride
            blur, radius = sigma, radius * math.sqrt(2)
        return scales

    def clutter(self, radius: Any) -> Any:
        """The standard deviation in K of the contrast that the frame's own blotches of this size have."""
        return np.interp(radius, [one[0] for one in self.blobs], [one[3] for one in self.blobs])

    def threshold(self, radius: Any) -> Any:
        """The least contrast in K that stands out. Small blotches have more places to be strong."""
        sizes = [8, 14, 25, 50]
        least = np.interp(radius, sizes, [0.4, 0.2, 0.14, 0.14])
        return np.maximum(self.clutter(radius) * np.interp(radius, sizes, [4.6, 2.3, 1.1, 0.6]), least)


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (2 * round(3 * sigma) + 1,) * 2, sigma, borderType=cv2.BORDER_REPLICATE)


def sampled(values: np.ndarray, points: np.ndarray, interpolation: int, border: int) -> np.ndarray:
    if not points.size:
        return np.zeros(points.shape, values.dtype)
    places = np.ascontiguousarray(points, np.complex64).reshape(len(points), -1, 1).view(np.float32)
    return cv2.remap(values, places, None, interpolation, borderMode=border).reshape(points.shape)


def plane(points: np.ndarray, values: np.ndarray, at: np.ndarray, weights: Any = 1.0) -> np.ndarray:
    """The plane that best fits the values along their last axis, at other points."""
    at, points = at - points[..., :1], points - points[..., :1]
    terms = np.stack([np.ones(points.shape), points.real, points.imag], -2)
    weighted = terms * np.expand_dims(weights + 0 * values, -2)
    fitted = np.linalg.pinv(weighted @ terms.mT, hermitian=True) @ weighted @ values[..., None]
    return fitted[..., 0, :] + fitted[..., 1, :] * at.real + fitted[..., 2, :] * at.imag
