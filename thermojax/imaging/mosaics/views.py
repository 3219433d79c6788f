"""What is kept of a frame while a flight is placed, and its coordinates.

Points are (x, y) from the frame's middle, in units of its longer side, so that frames of any size compare.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.thermogram import Position, Thermogram

# Pixels, at most. Coarse features take a quarter of the time, and place most frames.
_TEXTURE_SIDE, _FINE_SIDE, _COARSE_SIDE, _THUMBNAIL_SIDE = 640, 400, 200, 160
_SMALLEST_SIDE = 32
_FEATURES, _CORNERS = 1000, 400
_FARTHEST = 2.5  # times the distance of a frame's middle: what lies beyond is too oblique to use


@dataclass(frozen=True, eq=False)
class View:
    """About 0.5 MB, whatever the frame's size.

    Attributes:
        shape: The frame's rows and columns.
        header: Its metadata, with a thumbnail for `temperature` that is NaN where a pixel is not valid.
        texture: Its local contrast as bytes, which neither drift nor vignetting alters.
        points: SIFT keypoints, the strongest first.
        descriptors: Their descriptors.
        corners: Points that can be tracked, spread over the frame.
    """

    shape: tuple[int, int]
    header: Thermogram
    texture: np.ndarray
    points: np.ndarray
    descriptors: np.ndarray
    corners: np.ndarray

    @classmethod
    def of(cls, frame: Thermogram) -> Self:
        if min(frame.shape) < max(_SMALLEST_SIDE, max(frame.shape) / 4):
            raise InputError(
                f"{frame.name}: is {frame.shape[1]} x {frame.shape[0]} pixels; a frame of a mosaic needs "
                f"{_SMALLEST_SIDE} a side, and neither side over four times the other"
            )
        texture = _texture(_shrunk(frame.temperature, _TEXTURE_SIDE))
        small = _shrunk(texture, _TEXTURE_SIDE // 2)
        corners = cv2.goodFeaturesToTrack(small, _CORNERS, 0.02, max(small.shape) / 40, blockSize=5)
        thumbnail = _shrunk(np.where(frame.valid, frame.temperature, np.float32(np.nan)), _THUMBNAIL_SIDE)
        settings = frame.settings if all(np.ndim(value) == 0 for value in frame.settings or ()) else None
        centred = np.linalg.inv(to_pixels(small.shape))
        return cls(
            frame.shape,
            frame.replace(temperature=thumbnail, valid=None, counts=None, settings=settings),
            texture,
            *_features(texture, _COARSE_SIDE),
            project(centred, np.reshape([] if corners is None else corners, (-1, 2))),
        )

    def refined(self) -> Self:
        """With the features of finer detail."""
        points, descriptors = _features(self.texture, _FINE_SIDE)
        return replace(self, points=points, descriptors=descriptors)

    @property
    def half(self) -> np.ndarray:
        """Half the frame's width and height."""
        return np.array(self.shape[::-1]) / (2 * max(self.shape))

    @property
    def position(self) -> Position | None:
        """A camera without a fix writes zeros."""
        place = self.header.position
        return place if place and any(place[:2]) else None

    def grid(self, count: int) -> np.ndarray:
        """`count` by `count` points from edge to edge."""
        steps = np.linspace(-1, 1, count)
        return np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * self.half

    def holds(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        return (abs(points) < self.half - margin).all(-1)

    def resolution(self, to_face: np.ndarray) -> float:
        """The frame's pixels in a unit of the face's length, at its middle."""
        return max(self.shape) * np.sqrt(abs(to_face[2, 2] ** 3 / np.linalg.det(to_face)))

    @staticmethod
    def nearness(to_face: np.ndarray, points: np.ndarray) -> np.ndarray:
        """1 at the frame's middle, and 0 where the face is too far to use. `points` are undistorted."""
        ratio = 1 + points @ to_face[2, :2] / to_face[2, 2]
        return np.clip((ratio * _FARTHEST - 1) / (_FARTHEST - 1), 0, None)

    def footprint(self, to_face: np.ndarray, distortion: float) -> np.ndarray:
        """Points all over the part of the face that the frame shows well."""
        points = undistorted(self.grid(17), distortion)
        return project(to_face, points[self.nearness(to_face, points) > 0])

    def homography(self, to_face: np.ndarray, distortion: float) -> np.ndarray:
        """The one that comes nearest to undistorting the frame and then applying `to_face`."""
        points = self.grid(9)
        return to_face @ cv2.findHomography(points, undistorted(points, distortion))[0]


def to_pixels(shape: tuple[int, ...]) -> np.ndarray:
    """The homography from a frame's coordinates to the pixels of a picture of it with this shape."""
    side = max(shape)
    return np.array([[side, 0, (shape[1] - 1) / 2], [0, side, (shape[0] - 1) / 2], [0, 0, 1]])


def project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points[..., n, 2]` through `homography[..., 3, 3]`. Those beyond the horizon are NaN."""
    mapped = points @ homography[..., :2].mT + homography[..., None, :, 2]
    return mapped[..., :2] / np.where(mapped[..., 2:] > 0, mapped[..., 2:], np.nan)


def undistorted(points: np.ndarray, distortion: float) -> np.ndarray:
    """Where a pinhole camera would show these points, by the division model of radial distortion."""
    return points / (1 + distortion * (points**2).sum(-1, keepdims=True))


def distorted(points: np.ndarray, distortion: float) -> np.ndarray:
    """The inverse of `undistorted`."""
    root = np.sqrt(np.maximum(1 - 4 * distortion * (points**2).sum(-1, keepdims=True), 0))
    return 2 * points / (1 + root)


def _shrunk(picture: np.ndarray, side: int) -> np.ndarray:
    if (factor := side / max(picture.shape)) >= 1:
        return picture
    size = (round(picture.shape[1] * factor), round(picture.shape[0] * factor))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _features(texture: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    small = _shrunk(texture, side)
    sift = cv2.SIFT.create(_FEATURES, 3, 0.02, 10, 1.6, cv2.CV_8U, True)
    keypoints, descriptors = sift.detectAndCompute(small, None)
    # Large features are the likeliest to be seen again.
    order = np.argsort([-point.response * point.size for point in keypoints], kind="stable")
    points = project(
        np.linalg.inv(to_pixels(small.shape)), np.reshape([keypoints[n].pt for n in order], (-1, 2))
    )
    return points, descriptors[order] if keypoints else np.zeros((0, 128), np.uint8)


def _texture(temperature: np.ndarray) -> np.ndarray:
    """Detail over its local mean size, so that a hot pipe counts no more than the joints of a wall."""
    if not (known := abs(temperature) < 1e6).all():
        temperature = np.where(known, temperature, np.median(temperature[known]) if known.any() else 0)
    detail = cv2.GaussianBlur(temperature, (0, 0), 0.8) - _local_mean(temperature)
    size = _local_mean(abs(detail))
    return np.clip(128.5 + 36 * detail / (size + 0.2 * np.median(size[::8, ::8]) + 1e-3), 0, 255).astype(
        np.uint8
    )


def _local_mean(picture: np.ndarray) -> np.ndarray:
    width = max(picture.shape) // 80 * 2 + 5
    return cv2.blur(cv2.blur(picture, (width, width)), (width, width))
