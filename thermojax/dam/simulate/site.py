"""What a real frame holds besides sound wall and voids, and the oblique, drifting view that it is seen in.

Features are painted on a canvas that lies in the wall's plane, with typical temperatures and no solve. Each
frame is a homography of that canvas.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special
from scipy.spatial.transform import Rotation
from skimage.transform import ProjectiveTransform, SimilarityTransform, warp

from thermojax.errors import InputError
from thermojax.imaging.camera import Camera, mottling

_STEEPEST = 45.0  # degrees
_FOCAL_LENGTH = 1.2  # of the frame's longer side: a field of view of 45°
_ROLL, _ZOOM = 0.15, 0.1  # rad and relative, for each m of drift
_ATTEMPTS = 20  # to draw a feature that hides no void


@dataclass(frozen=True)
class Site(Camera):
    """A `Camera` on a real site. Each feature has its probability of being in a scene.

    Attributes:
        sky: Above the crest, with clouds.
        water: Below a waterline.
        vegetation: Bushes and creepers.
        windows: A row of them, with their frames.
        joints: A grid of lift and contraction joints.
        shadows: With a straight or a ragged edge, while the sun shines.
        objects: Pipes, railings and boxes.
        seepage: Wet streaks, which run down from a point.
        tilt: The largest angle between the camera's axis and the wall's normal, in degrees, up to 45.
        drift: How far the later frames of a series may be from the first, along each axis, in m. They also
            turn and change scale a little.
    """

    sky: float = 0.0
    water: float = 0.0
    vegetation: float = 0.0
    windows: float = 0.0
    joints: float = 0.0
    shadows: float = 0.0
    objects: float = 0.0
    seepage: float = 0.0
    tilt: float = 0.0
    drift: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, most in (dict.fromkeys(FEATURES, 1.0) | {"tilt": _STEEPEST}).items():
            if (value := getattr(self, name)) > most:
                raise InputError(f"the site's {name} must be between 0 and {most:g}, not {value}")


class Canvas(NamedTuple):
    """Pixel centres `x` and `y` in m, from the top left of the `width` by `height` seen square on."""

    x: np.ndarray
    y: np.ndarray
    width: float
    height: float
    pixel: float

    def noise(self, size: float, rng: np.random.Generator) -> np.ndarray:
        """A random field of unit variance, smooth over `size` m."""
        return mottling((len(self.y), len(self.x)), size / self.pixel, rng)

    def inside(self, distance: np.ndarray, softness: float = 0.0) -> np.ndarray:
        """The covered fraction of pixels that lie `distance` m inside an outline."""
        return special.expit(distance / max(softness, self.pixel / 4))

    def box(self, x: float, y: float, width: float, height: float) -> np.ndarray:
        """How far inside a rectangle with this centre each pixel lies, in m."""
        return np.minimum(width / 2 - abs(self.x - x), height / 2 - abs(self.y[:, None] - y))

    def below(self, y: float, slope: float) -> np.ndarray:
        """How far below a line through the middle column each pixel lies, in m."""
        return self.y[:, None] - y - slope * (self.x - self.width / 2)


# The fraction of each pixel that a feature covers, and its pattern, as a multiple of its mean contrast.
_Drawing = tuple[np.ndarray, np.ndarray | float]


def _sky(on: Canvas, rng: np.random.Generator) -> _Drawing:
    above = -on.below(on.height * rng.uniform(0.02, 0.3), rng.uniform(-0.1, 0.1))
    return on.inside(above), 1 + 0.4 * above / on.height + rng.uniform(0, 0.15) * on.noise(on.width / 15, rng)


def _water(on: Canvas, rng: np.random.Generator) -> _Drawing:
    under = on.below(on.height * rng.uniform(0.55, 0.95), rng.uniform(-0.03, 0.03))
    under = under + 0.01 * on.noise(0.1, rng)
    # Waves keep a band of the wall wet, and it dries upwards.
    band = rng.uniform(0.02, 0.15)
    wet = np.where(under > 0, 1, 0.7 + 0.4 * under / band)
    return on.inside(under + band), wet + 0.03 * on.noise(0.04, rng)


def _vegetation(on: Canvas, rng: np.random.Generator) -> _Drawing:
    x, y = on.width * rng.random(), on.height * rng.uniform(0.3, 1.1)
    radius = min(on.width, on.height) * rng.uniform(0.1, 0.3)
    leaves = on.noise(0.02, rng)
    ragged = 0.2 * on.noise(radius / 4, rng) + 0.12 * leaves
    within = radius * (1 + ragged) - np.hypot(on.x - x, on.y[:, None] - y)
    return on.inside(within), 1 + 0.15 * leaves + 0.15 * on.noise(0.08, rng)


def _windows(on: Canvas, rng: np.random.Generator) -> _Drawing:
    width, height = np.minimum(rng.uniform([0.5, 0.6], [1.4, 1.6]), [on.width / 4, on.height / 3])
    x, y, pitch = on.width * rng.random(), on.height * rng.uniform(0.15, 0.85), width * rng.uniform(1.5, 3)
    centres = x + pitch * (np.arange(count := rng.integers(1, 4)) - count // 2)
    within = np.max([on.box(centre, y, width, height) for centre in centres], axis=0)
    mullion = np.min(abs(on.x - centres[:, None]), axis=0)
    glass = on.inside(np.minimum(within, 2 * mullion) - 0.06 * width)
    return on.inside(within), 0.4 + glass * (0.6 + 0.1 * on.noise(width / 3, rng))


def _joints(on: Canvas, rng: np.random.Generator) -> _Drawing:
    def lines(at: np.ndarray, pitch: float) -> np.ndarray:
        return abs((at - pitch * rng.random()) % pitch - pitch / 2)

    across, down = np.minimum(rng.uniform([2.5, 1], [8, 3]), [on.width, on.height])
    away = np.minimum(lines(on.x, across), lines(on.y, down)[:, None])
    return on.inside(max(rng.uniform(0.008, 0.025), 0.6 * on.pixel) - away), 1 + 0.25 * on.noise(0.3, rng)


def _shadows(on: Canvas, rng: np.random.Generator) -> _Drawing:
    angle = rng.uniform(0, 2 * math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    along = (on.x - on.width / 2) * cos + (on.y[:, None] - on.height / 2) * sin
    within = along - rng.uniform(-0.15, 0.35) * (on.width * abs(cos) + on.height * abs(sin))
    if rng.random() < 0.3:  # a tree's
        within = within + 0.15 * on.noise(0.15, rng)
    return on.inside(within, rng.uniform(0.01, 0.05)), 1.0


def _objects(on: Canvas, rng: np.random.Generator) -> _Drawing:
    x, y, side = on.width * rng.random(), on.height * rng.random(), min(on.width, on.height)
    thick, long = max(rng.uniform(0.04, 0.2), 2 * on.pixel), 4 * max(on.width, on.height)
    pipe = on.box(x, y, thick, long) if rng.random() < 0.5 else on.box(x, y, long, thick)
    box = on.box(on.width * rng.random(), on.height * rng.random(), *(side * rng.uniform(0.05, 0.18, 2)))
    within = (pipe, box, np.maximum(pipe, box))[rng.integers(3)]
    return on.inside(within), 1 + 0.08 * on.noise(0.1, rng)


def _seepage(on: Canvas, rng: np.random.Generator) -> _Drawing:
    cover = np.zeros((len(on.y), len(on.x)))
    for _ in range(rng.integers(1, 3)):
        length = on.height * rng.uniform(0.35, 0.9)
        down = (on.y[:, None] - on.height * rng.uniform(0, 0.5)) / length
        half = max(min(rng.uniform(0.04, 0.15), length / 12), 1.5 * on.pixel)
        wander, swell = mottling((len(on.y), 2), length / 12 / on.pixel, rng).T[..., None]
        middle = on.width * rng.uniform(0.05, 0.95) + 0.4 * half * wander
        sides = half * (0.7 + 0.5 * down.clip(0, 1) + 0.1 * swell) - abs(on.x - middle)
        streak = on.inside(np.minimum(sides, down * length), half / 6) * special.expit(12 * (1 - down))
        cover = np.maximum(cover, streak)
    return cover, 1 + 0.1 * on.noise(0.05, rng)


class _Feature(NamedTuple):
    """`sunny` and `dark` are the ranges of its contrast with sound wall, in K, in full sun and with none."""

    draw: Callable[[Canvas, np.random.Generator], _Drawing]
    sunny: tuple[float, float]
    dark: tuple[float, float]
    opaque: bool


# From back to front.
FEATURES = {
    "shadows": _Feature(_shadows, (-9, -2), (0, 0), opaque=False),
    "seepage": _Feature(_seepage, (-6, -1.5), (-2.5, -0.7), opaque=False),
    "joints": _Feature(_joints, (-3, -0.8), (0.5, 2.5), opaque=False),
    "windows": _Feature(_windows, (-10, 4), (-6, 4), opaque=True),
    "objects": _Feature(_objects, (-8, 15), (-6, 10), opaque=True),
    "sky": _Feature(_sky, (-50, -15), (-35, -8), opaque=True),
    "water": _Feature(_water, (-18, -4), (-3, 6), opaque=True),
    "vegetation": _Feature(_vegetation, (-14, -4), (-3, 2), opaque=True),
}


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A site's features on their canvas, and each frame's view of it.

    Attributes:
        canvas: Where its pixels lie on the wall.
        shape: A frame's rows and columns.
        views: Homographies [t, 3, 3] from a frame's pixel (x, y) to the wall, in m.
        covers: For each feature that was drawn, True on the canvas where it is in front.
        bare: The fraction of each pixel in which the wall itself is seen.
        sunny: What the features add in full sun, in K.
        dark: What they add with no sun.
    """

    canvas: Canvas
    shape: tuple[int, int]
    views: np.ndarray
    covers: dict[str, np.ndarray]
    bare: np.ndarray
    sunny: np.ndarray
    dark: np.ndarray

    def painted(self, contrast: np.ndarray, sunshine: float) -> np.ndarray:
        """The canvas in K above sound wall, from the wall's own `contrast`."""
        return self.bare * contrast + self.dark + sunshine * (self.sunny - self.dark)

    def seen(self, values: np.ndarray, index: int = 0) -> np.ndarray:
        """A field or a mask on the canvas, as a frame shows it."""
        on = self.canvas
        to_canvas = np.array([[1, 0, -on.x[0]], [0, 1, -on.y[0]], [0, 0, on.pixel]]) @ self.views[index]
        order = 0 if values.dtype == bool else 1
        return warp(values, to_canvas, output_shape=self.shape, order=order, mode="edge", preserve_range=True)

    def pixel_areas(self) -> np.ndarray:
        """The m² of wall in each pixel of the first frame."""
        view, (y, x) = self.views[0], np.indices(self.shape)
        return abs(np.linalg.det(view) / (view[2, 0] * x + view[2, 1] * y + view[2, 2]) ** 3)


def surroundings(
    site: Site,
    shape: tuple[int, int],
    pixel_size: float,
    sunshine: np.ndarray,
    voids: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Surroundings:
    """Draw a site for frames with this `sunshine`, from 0 to 1. No feature hides `voids(x, y)`."""
    view_rng, *streams = rng.spawn(1 + len(FEATURES))
    height, width = np.multiply(shape, pixel_size).tolist()
    drift = min(site.drift, min(width, height) / 5)
    views = _views(site.tilt, drift, shape, pixel_size, len(sunshine), view_rng)
    corners = ProjectiveTransform(views[0])(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * shape[::-1])
    margin = drift * (1 + (_ROLL + _ZOOM) * math.hypot(width, height)) + 2 * pixel_size
    x, y = (
        (np.arange((at.min() - margin) // pixel_size, (at.max() + margin) // pixel_size) + 0.5) * pixel_size
        for at in corners.T
    )
    canvas = Canvas(x, y, width, height, pixel_size)
    clear = ndimage.maximum_filter(voids(x, y), 7)
    bare, added = np.ones(clear.shape, np.float32), np.zeros((2, *clear.shape), np.float32)
    covers: dict[str, np.ndarray] = {}
    for (name, feature), own in zip(FEATURES.items(), streams, strict=True):
        if own.random() >= getattr(site, name):
            continue
        contrasts = np.array([own.uniform(*feature.sunny), own.uniform(*feature.dark)])
        drawings = (feature.draw(canvas, own) for _ in range(_ATTEMPTS))
        fitting = (one for one in drawings if not (feature.opaque and (one[0][clear] > 0.5).any()))
        if (drawing := next(fitting, None)) is None:
            continue
        cover, pattern = drawing
        if feature.opaque:
            bare *= 1 - cover
            added *= 1 - cover
            covers = {other: mask & (cover <= 0.5) for other, mask in covers.items()}
        added += contrasts[:, None, None] * cover * pattern
        if contrasts[1] or sunshine[0] > 0:
            covers[name] = cover > 0.5
    return Surroundings(canvas, shape, views, covers, bare, *added)


def _views(
    tilt: float, drift: float, shape: tuple[int, int], pixel_size: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """A pinhole camera aimed at the canvas's middle, from the distance that gives `pixel_size` square on."""
    angle, about = math.radians(tilt) * math.sqrt(rng.random()), rng.uniform(0, 2 * math.pi)
    turn = Rotation.from_rotvec([angle * math.cos(about), angle * math.sin(about), 0]).as_matrix()
    focal, middle = _FOCAL_LENGTH * max(shape), np.array(shape[::-1]) / 2
    to_frame = np.diag([focal, focal, 1]) @ np.c_[turn[:, :2], [0, 0, focal * pixel_size]]
    first = np.linalg.inv(to_frame) @ SimilarityTransform(translation=0.5 - middle).params
    moves = drift * np.r_[np.zeros((1, 4)), rng.uniform(-1, 1, (count - 1, 4))]
    views = np.array(
        [
            SimilarityTransform(
                scale=1 + _ZOOM * zoom, rotation=_ROLL * roll, translation=middle * pixel_size + shift
            ).params
            @ first
            for *shift, roll, zoom in moves
        ]
    )
    return views / views[:, 2:, 2:]
