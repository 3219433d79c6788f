"""Image registration for a series: each frame's homography to the first, from the wall's own pattern.

Between visits a void grows, fades and changes sign, and it may be all that there is to see. So frames are
compared by band-passed, locally normalised detail, whose zero crossings stay on a void's edge. Cross-
correlation proposes poses, and robust Gauss-Newton steps on the correlation coefficient refine them.
"""

import math
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from skimage.transform import SimilarityTransform, warp

from thermojax.constants import NORMAL_MAD

_SIDE = 160  # working pixels along a frame, at most
_BAND = 1.0, 4.0  # working pixels: the two Gaussians whose difference is the detail
_FLOOR = 0.03  # K: fainter detail is not normalised
_BLANK, _FAINT = 0.03, 0.12  # K of detail: too little to try, and too little for a wrong pose to matter
_STRONG = 0.5  # K of detail, which a later frame of the same wall does not lose altogether
_STRIPES = 0.05  # K at most
_ANGLES, _SCALES = np.radians(np.arange(-30, 31, 3)), 1.06 ** np.arange(-5, 6)
_LEAST_OVERLAP = 0.3
_MODEL_MISFIT = 0.03  # what a void's change of shape leaves, however well it is placed
_WORTHWHILE = 0.75  # of the cost: what more parameters must reduce it to
# A homography's generators: two shifts, then rotation and scale, then stretch, shear and perspective.
_GENERATORS = np.eye(9)[[2, 5, 3, 0, 0, 1, 6, 7]].reshape(8, 3, 3)
_GENERATORS[2:6] += np.array([-1, 1, -1, 1])[:, None, None] * np.eye(9)[[1, 4, 4, 3]].reshape(4, 3, 3)


class _Detail(NamedTuple):
    """`images[3, row, column]`, NaN where unknown, and their `peak` above the noise, in K.

    The images are the detail normalised, the detail in K, and the first where the second is strong: a void
    changes sign while the texture around it does not.
    """

    images: np.ndarray
    peak: float


class _Fit(NamedTuple):
    """A pose, and the fractions of the normalised and the plain detail that it leaves unexplained."""

    pose: np.ndarray
    misfit: float
    plain_misfit: float

    @property
    def cost(self) -> float:
        """A sensor's fixed pattern can win the first factor, and a moving shadow the second, but not both."""
        return (self.misfit + _MODEL_MISFIT) * math.sqrt(self.plain_misfit + _MODEL_MISFIT)

    @property
    def matches(self) -> bool:
        return self.misfit < 0.65 or self.plain_misfit < 0.25


class Aligner:
    """Brings frames of one `shape`, in order of time, into the view of the first.

    Attributes:
        moved: The furthest that any part of a frame had to be moved, in pixels.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.moved = 0.0
        self._factor = max(math.ceil(max(shape) / _SIDE), 2 if min(shape) >= 96 else 1)
        self._shape = np.array(shape) // self._factor
        # A pose leads from the first frame to another, in half sides from the middle.
        self._unit = self._shape.max() / 2
        self._to_pixels = SimilarityTransform(
            scale=self._unit, translation=(self._shape[::-1] - 1) / 2
        ).params
        self._pose = np.eye(3)
        self._latest: _Detail | None = None
        self._clearest: _Detail | None = None
        self._stride = math.ceil(2 * self._shape.max() / _SIDE)
        rows, columns = np.indices(self._shape)[:, :: self._stride, :: self._stride]
        self._points = np.linalg.solve(self._to_pixels, [columns.ravel(), rows.ravel(), np.ones(rows.size)])
        self._grid = rows.shape

    def __call__(self, frame: np.ndarray) -> np.ndarray | None:
        """The frame as the first would have seen it, with NaN outside its own view; None if it has no place.

        A featureless frame needs none before any detail has appeared, or if the camera stands still.
        """
        detail, latest, clearest = _detail(frame, self._factor), self._latest, self._clearest
        if latest is None or clearest is None:
            self._latest = self._clearest = detail if detail.peak >= _BLANK else None
            return frame
        if not (detail.peak >= _BLANK and self._placed(detail, latest, clearest)):
            if clearest.peak < min(_FAINT, detail.peak):
                self._remember(detail)
            elif self.moved or detail.peak >= _FAINT or clearest.peak >= _STRONG:
                return None
        to_frame = SimilarityTransform(scale=self._factor, translation=[(self._factor - 1) / 2] * 2).params
        to_frame = to_frame @ self._to_pixels
        return _warped(frame, to_frame @ self._pose @ np.linalg.inv(to_frame))

    def _placed(self, detail: _Detail, latest: _Detail, clearest: _Detail) -> bool:
        known = np.array([latest.images, clearest.images])[..., :: self._stride, :: self._stride]
        known[1] = np.where(np.isnan(known[1]), known[0], known[1])
        if (best := self._best(detail.images, known)).matches:
            self._pose = best.pose
            shifts = (_projected(best.pose, self._points) - self._points[:2]) * self._unit * self._factor
            self.moved = max(self.moved, round(float(np.hypot(*shifts).max()), 3))
            self._remember(detail)
        return best.matches

    def _remember(self, detail: _Detail) -> None:
        in_pixels = self._to_pixels @ self._pose @ np.linalg.inv(self._to_pixels)
        self._latest = detail._replace(images=np.array([_warped(one, in_pixels) for one in detail.images]))
        self._clearest = max(self._clearest or self._latest, self._latest, key=lambda one: one.peak)

    def _best(self, images: np.ndarray, known: np.ndarray) -> _Fit:
        """The camera is taken to have stayed, unless a move explains the frame clearly better."""
        layers = np.array([images[0], *np.gradient(images[0])[::-1], images[1]])
        basis = known.reshape(6, -1)
        still = self._fitted(layers, basis, self._pose, 0)
        # A void alone spans too little for perspective, and its own growth looks like a change of scale.
        textured = np.mean(abs(basis[0]) > 0.3) > 0.4
        counts, worthwhile = ((4, 8), _WORTHWHILE) if textured else ((4,), _WORTHWHILE**2)

        def from_starts(starts: Iterable[np.ndarray], fewest: int) -> _Fit:
            fits = []
            for start in starts:
                fit = last = self._fitted(layers, basis, start, fewest)
                for count in counts[fewest // 4 :]:
                    last = self._fitted(layers, basis, last.pose, count)
                    fit = _simpler(fit, last, worthwhile)
                fits.append(fit)
            return min(fits, key=lambda one: one.cost, default=still)

        if still.misfit < _MODEL_MISFIT / 3:
            return still
        parts = np.array([known[0, 0] - known[0, 2], known[0, 2]]), known[0, 1:2]
        shifted = (self._proposals(images[n], parts[n], [self._pose], 1)[0] for n in (0, 1))
        best = _simpler(still, from_starts({pose.tobytes(): pose for pose in shifted}.values(), 2))
        if best.misfit < (0.5 if best is still else 0.1):
            return best
        turned = [SimilarityTransform(scale=s, rotation=a).params for a, s in product(_ANGLES, _SCALES)]
        return _simpler(best, from_starts(self._proposals(images[0], parts[0], turned, 4), 4), worthwhile)

    def _sampled(self, layers: np.ndarray, pose: np.ndarray) -> np.ndarray:
        at = _projected(self._to_pixels @ pose, self._points)[::-1]
        return np.array([ndimage.map_coordinates(one, at, order=1, cval=np.nan) for one in layers])

    def _proposals(
        self, image: np.ndarray, known: np.ndarray, poses: list[np.ndarray], count: int
    ) -> list[np.ndarray]:
        """The `count` best of the poses, shifted to where the `known` parts, of either sign, correlate."""
        size = np.array([fft.next_fast_len(3 * side // 2) for side in self._grid])
        spectrum, found = fft.rfft2(np.nan_to_num(known), size).conj(), []
        image = np.nan_to_num(image)[None]
        for pose in poses:
            view = np.nan_to_num(self._sampled(image, pose)).reshape(self._grid)
            score = abs(fft.irfft2(fft.rfft2(view, size) * spectrum, size)).sum(0)
            score /= np.linalg.norm(view) + 1e-9
            shift = (np.unravel_index(score.argmax(), score.shape) + size // 2) % size - size // 2
            move = SimilarityTransform(translation=shift[::-1] * self._stride / self._unit).params
            found.append((score.max(), pose @ move))
        return [pose for _, pose in sorted(found, key=lambda pair: -pair[0])[:count]]

    def _fitted(self, layers: np.ndarray, basis: np.ndarray, pose: np.ndarray, count: int) -> _Fit:
        """Refine the first `count` parameters, against the best blend of the frames in `basis`."""
        for left in reversed(range(13 if count else 1)):
            seen = self._sampled(layers, pose)
            shared = np.isfinite(seen.sum(0) + basis.sum(0))
            if shared.sum() < max(_LEAST_OVERLAP * np.isfinite(basis[0]).sum(), 32):
                return _Fit(pose, 1.0, 1.0)
            (image, across, down, plain), points = seen[:, shared], self._points[:, shared]
            template = _blend(basis[:, shared], image)
            if not left:
                break
            to = pose @ points
            change = pose @ _GENERATORS[:count] @ points
            change = (change[:, :2] - change[:, 2:] * to[:2] / to[2]) / to[2]
            terms = np.vstack([image, self._unit * (across * change[:, 0] + down * change[:, 1])])
            squares = np.zeros(len(shared))
            squares[shared] = (image - template) ** 2
            squares = ndimage.uniform_filter(squares.reshape(self._grid), 5).ravel()[shared]
            weighted = terms / (squares + 0.05)
            normal = weighted @ terms.T
            damping = 1e-3 * normal.diagonal() + 1e-9
            gain, *step = np.linalg.solve(normal + np.diag(damping), weighted @ template)
            step = np.array(step) * self._unit / max(gain, 1e-3)
            longest = abs(step).max()
            pose = pose @ (
                np.eye(3) + np.tensordot(step / max(longest / 2, 1), _GENERATORS[:count], 1) / self._unit
            )
            if longest < 0.03:
                break
        if not _plausible(pose):
            return _Fit(pose, 1.0, 1.0)
        return _Fit(pose, _misfit(template, image), _misfit(_blend(basis[:, shared], plain), plain))


def _detail(frame: np.ndarray, factor: int) -> _Detail:
    rows, columns = np.array(frame.shape) // factor
    blocks = frame[: rows * factor, : columns * factor].reshape(rows, factor, columns, factor)
    counts = np.isfinite(blocks).sum((1, 3))
    values, valid = np.nansum(blocks, (1, 3), float) / counts.clip(1), counts > 0
    if min(rows, columns) < 16 or valid.sum() < 64:
        return _Detail(values, 0.0)
    plane = np.array([np.ones(valid.shape), *np.indices(valid.shape)])
    values -= np.tensordot(np.linalg.lstsq(plane[:, valid].T, values[valid])[0], plane, 1)

    def smoothed(image: np.ndarray, sigma: float) -> np.ndarray:
        total, weight = ndimage.gaussian_filter([image * valid, valid], (0, sigma, sigma), mode="constant")
        return np.where(weight > 0.3, total, 0) / weight.clip(0.3)

    # A sensor's column and row stripes stay where they are when the camera moves.
    for axis in (0, 1):
        fine = values - ndimage.gaussian_filter1d(values * valid, _BAND[1], 1 - axis)
        # Only what runs the whole length is a stripe: the three parts of a line must agree.
        parts = np.array(
            [np.median(part, axis, keepdims=True) for part in np.array_split(fine * valid, 3, axis)]
        )
        values -= np.clip(0, parts.min(0), parts.max(0)).clip(-_STRIPES, _STRIPES)
    band = smoothed(values, _BAND[0]) - smoothed(values, _BAND[1])
    # White noise of 1 K gives 6 K in this second difference, and 0.26 K in the band.
    noise = 0.26 * NORMAL_MAD * np.median(abs(np.diff(np.diff(values, 2, 0), 2, 1))[valid[1:-1, 1:-1]]) / 6
    power = smoothed(band**2, _BAND[1]) + max(_FLOOR, 3 * noise) ** 2
    normalised, strong = band / np.sqrt(power), (1 - np.median(power[valid]) / power).clip(0)
    # The filters lean inwards at the rim of what is known. They bridge dead pixels.
    inner = ndimage.minimum_filter(ndimage.maximum_filter(valid, 3), 3, mode="constant")
    peak = abs(band[inner]).max(initial=0) - 5 * noise
    return _Detail(np.where(inner, [normalised, band, normalised * strong], np.nan), float(peak))


def _simpler(simple: _Fit, other: _Fit, worthwhile: float = _WORTHWHILE) -> _Fit:
    return other if other.cost < worthwhile * simple.cost else simple


def _blend(basis: np.ndarray, image: np.ndarray) -> np.ndarray:
    normal = basis @ basis.T
    return np.linalg.solve(normal + np.diag(1e-3 * normal.diagonal() + 1e-9), basis @ image) @ basis


def _misfit(template: np.ndarray, image: np.ndarray) -> float:
    return float(1 - template @ image / (image @ image + 1e-12))


def _plausible(pose: np.ndarray) -> bool:
    most, least = np.linalg.svd(pose[:2, :2] / pose[2, 2], compute_uv=False)
    return bool(least > max(0.65, most / 1.4) and most < 1.5 and abs(pose[2, :2] / pose[2, 2]).max() < 0.3)


def _projected(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    to = homography @ points
    return to[:2] / to[2]


def _warped(image: np.ndarray, homography: np.ndarray) -> np.ndarray:
    if np.allclose(homography, np.eye(3), atol=1e-9):
        return image
    return warp(image, homography, order=1, cval=np.nan, clip=False, preserve_range=True)
