"""A simulated flight along a flat face, with its truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from thermojax.errors import check_count
from thermojax.imaging.mosaics.views import project, to_pixels
from thermojax.imaging.thermogram import Thermogram

_FOCAL_LENGTH = 1.1  # of the frame's width


@dataclass(frozen=True, eq=False)
class Flight(Sequence[Thermogram]):
    """Frames, each rendered when it is asked for, and the truth about them.

    Attributes:
        face: The true temperatures in °C.
        homographies: From each frame's pixels to the face's, for a lens without distortion.
        offsets: Each frame's drift in K.
        rotations: From each camera's axes (right, down, ahead) to the face's (right, down, inwards).
        centres: Each camera's place in the face's axes and pixels.
    """

    face: np.ndarray = field(repr=False)
    homographies: np.ndarray = field(repr=False)
    offsets: np.ndarray = field(repr=False)
    rotations: np.ndarray = field(repr=False)
    centres: np.ndarray = field(repr=False)
    shape: tuple[int, int]
    vignetting: float
    distortion: float
    noise: float
    seed: int

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, index: Any) -> Any:
        pixels = np.moveaxis(np.indices(self.shape, float)[::-1], 0, -1)
        middle = (np.array(self.shape[::-1]) - 1) / 2
        radius2 = ((pixels - middle) ** 2).sum(-1) / (middle**2).sum()
        pixels -= self.distortion * radius2[..., None] * (pixels - middle)
        places = np.nan_to_num(project(self.homographies[index], pixels))
        seen = ndimage.map_coordinates(self.face, [places[..., 1], places[..., 0]], order=1, mode="mirror")
        noise = np.random.default_rng([self.seed, index % len(self)]).normal(0, self.noise, self.shape)
        shading = self.vignetting * (0.6 * radius2 + 0.4 * radius2**2)
        return Thermogram(seen + self.offsets[index] + shading + noise, source=f"frame {index}")


def simulate_flight(
    count: int = 24,
    seed: int = 0,
    *,
    shape: tuple[int, int] = (512, 640),
    tilt: float = 15.0,
    overlap: float = 0.7,
    texture: float = 0.4,
    vignetting: float = -1.0,
    distortion: float = 0.0,
    noise: float = 0.05,
) -> Flight:
    """Fly to and fro along a face of blocks with joints, weathering and patches.

    The camera wanders by 3° and by 3% of its distance. It drifts by 0.4 K a frame, and at every twelfth
    frame its shutter moves it back by 3 K.

    Args:
        count: The number of frames.
        seed: The random seed.
        shape: A frame's rows and columns.
        tilt: The angle between the camera's axis and the face's normal, in degrees.
        overlap: The fraction of a frame that the next one shows, and the next row too.
        texture: The standard deviation of the face's weathering, in K.
        vignetting: By how many K a frame's corners read warmer than its middle.
        distortion: By what fraction the lens moves a frame's corners outwards.
        noise: The standard deviation of each pixel's noise, in K.
    """
    check_count("count", count, 1)
    rng, size = np.random.default_rng(seed), np.array(shape[::-1])
    row, column = np.divmod(np.arange(count), across := int(np.ceil(np.sqrt(count))))
    aims = np.column_stack([np.where(row % 2, across - 1 - column, column), row]) * size * (1 - overlap)
    aims += size * (1.2 + rng.normal(0, 0.02, (count, 2)))
    angles = rng.normal([tilt, 0, 0], 3, (count, 3))
    rotations = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    focal_length = _FOCAL_LENGTH * max(shape)
    distances = focal_length * rng.normal(1, 0.03, (count, 1))
    centres = np.column_stack([aims, np.zeros(count)]) - distances * rotations[..., 2]
    # A ray d from the centre c meets the face at c - d c_z / d_z.
    to_face = np.eye(3) * -centres[:, 2, None, None]
    to_face[:, :2, 2], to_face[:, 2, 2] = centres[:, :2], 1
    rays = np.diag([1, 1, _FOCAL_LENGTH]) @ np.linalg.inv(to_pixels(shape))
    offsets = np.zeros(count)
    for n in range(1, count):
        offsets[n] = offsets[n - 1] + rng.normal(0, 0.4) - (n % 12 == 7) * np.copysign(3, offsets[n - 1])
    face = _face(rng, np.ceil(aims.max(0) + 1.2 * size).astype(int), texture)
    truth = face, to_face @ rotations @ rays, offsets - np.median(offsets), rotations, centres
    return Flight(*truth, shape, vignetting, distortion, noise, seed)


def _face(rng: np.random.Generator, size: np.ndarray, texture: float) -> np.ndarray:
    width, height = size.tolist()
    face = np.full((height, width), 20, np.float32)
    for grain, weight in (3, 0.3), (8, 0.4), (24, 0.5), (150, 0.8):
        coarse = rng.standard_normal((height // grain + 2, width // grain + 2), np.float32)
        face += texture * weight * cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    face[::90] -= 2
    face[:, ::170] -= 2
    for x, y, wide, high in rng.integers([0, 0, 10, 10], [width, height, 70, 70], (face.size // 60_000, 4)):
        face[y : y + high, x : x + wide] += rng.uniform(-1.5, 1.5)
    return cv2.GaussianBlur(face, (0, 0), 1)
