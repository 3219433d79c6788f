"""Which way is up on a face, its scale and its place on the map, from GPS, gimbal, rangefinder and lens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from thermojax.imaging.maps import Georeference, utm
from thermojax.imaging.mosaics.alignment import Alignment
from thermojax.imaging.mosaics.views import View
from thermojax.imaging.thermogram import Pose

_LEVEL = np.cos(np.radians(15))  # a steeper face is drawn upright, and not as a map
_DOWNWARD = -60  # degrees of pitch, below which a camera is expected to see level ground
# Standard uncertainties.
_GPS = 0.5  # m, of one position against the others
_GIMBAL = 0.05  # radians
# Of the scale. Height is above the take-off point, which need not be level with the face.
_STATED, _RANGEFINDER, _HEIGHT, _WORST = 0.005, 0.02, 0.1, 0.25


class Site(NamedTuple):
    """`upright` turns the face's coordinates, of which a unit is `metres`, so that north or the sky is up.

    `to_map` is the affine map from the turned coordinates to those of `crs`.
    """

    upright: np.ndarray
    metres: float | None
    crs: str = ""
    to_map: np.ndarray | None = None

    def georeference(self, to_picture: np.ndarray) -> Georeference | None:
        if self.to_map is None:
            return None
        from_corner = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
        return Georeference(self.crs, tuple((self.to_map @ np.linalg.solve(to_picture, from_corner)).flat))


class Track(NamedTuple):
    """The `frames` with a position, and their (east, north, up) in m from `origin`, on the grid of `crs`."""

    frames: list[int]
    points: np.ndarray
    crs: str
    origin: np.ndarray
    grid_scale: float
    convergence: float  # radians from the grid's north to true north, anticlockwise


def expected_normals(views: Sequence[View]) -> np.ndarray:
    """The x and y of the face's normal in each camera's axes, and their uncertainty."""
    normals = np.tile([0, 0, 0.5], (len(views), 1))
    for normal, pose in zip(normals, (view.header.pose for view in views), strict=True):
        if pose and pose.pitch is not None and pose.pitch < _DOWNWARD and pose.rotation is not None:
            normal[:] = *-pose.rotation[2, :2], _GIMBAL
    return normals


def orient(views: Sequence[View], alignment: Alignment) -> Site:
    poses, track = [view.header.pose or Pose() for view in views], _track(views)
    rotations, centres, to_world = _cameras(alignment, poses)
    scales = _scales(views, alignment, rotations, centres)
    if track and to_world is not None:
        to_world = Rotation.from_euler("z", track.convergence).as_matrix() @ to_world
    if track and track.points.any():
        flown = centres[track.frames] - centres[track.frames].mean(0)
        turned = flown @ _rotation(flown, track.points).T
        scale = (turned * track.points).sum() / max((flown**2).sum(), 1e-12)
        error = max(np.sqrt(((scale * turned - track.points) ** 2).sum(1).mean()), _GPS)
        spread = np.linalg.svd(track.points, compute_uv=False) / np.sqrt(len(flown))
        scales.append((error / np.linalg.norm(spread), scale))
        if to_world is not None:  # the track corrects the compass, the more so the longer it is
            weight = error * np.sqrt(len(flown) / 2) / _GIMBAL
            face, world = (
                np.vstack([scale * flown, weight * np.eye(3)]),
                np.vstack([track.points, weight * to_world.T]),
            )
            to_world = _rotation(face, world)
        elif spread[1] > 5 * error:  # a straight track leaves the face free to turn about it
            to_world = _rotation(flown, track.points)
    level = to_world is not None and -to_world[2, 2] > _LEVEL
    heights = [
        pose.height / -centres[n, 2] for n, pose in enumerate(poses) if pose.height and pose.height > 0
    ]
    if level and alignment.stated and heights:
        scales.append((_HEIGHT, np.median(heights)))
    metres = next((float(scale) for error, scale in sorted(scales) if error < _WORST), None)

    if to_world is None:  # as the frames are, of which those on the way back may be upside down
        rights = rotations[:, 0, 0] + 1j * rotations[:, 1, 0]
        rightwards = np.sum(rights * np.sign((rights / rights[0]).real))
    else:
        rightwards = 1j * complex(*to_world[1 if level else 2, :2])
    upright = Rotation.from_euler("z", -np.angle(rightwards)).as_matrix()
    if not (level and track and metres):
        return Site(upright, metres)
    # The cameras stand over their mean position, and a slight slope tilts the plumb line from there.
    middle, plumb = centres[track.frames].mean(0), to_world[2]  # type: ignore[index]
    foot = (upright @ (middle - plumb * middle[2] / plumb[2]))[:2]
    step = metres * track.grid_scale * np.array([1, -1])
    return Site(upright, metres, track.crs, np.column_stack([np.diag(step), track.origin - step * foot]))


def _cameras(alignment: Alignment, poses: Sequence[Pose]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each camera's rotation and place in the face's axes, and the face's rotation by the gimbal."""
    across, down, origins = alignment.cameras(alignment.to_face, alignment.zoom, slice(None))
    left, _, right = np.linalg.svd(np.stack([across, down, np.cross(across, down)], 1))
    rotations = left @ right
    centres = -(rotations @ origins[..., None])[..., 0]
    if not (aimed := [n for n, pose in enumerate(poses) if pose.rotation is not None]):
        return rotations, centres, None
    gimbals = np.array([poses[n].rotation for n in aimed])
    to_world = _rotation(rotations[aimed].mT.reshape(-1, 3), gimbals.mT.reshape(-1, 3))
    # One frame hardly tells a step from a turn, so where the gimbal agrees its axis is the better.
    changes = gimbals[..., 2] @ to_world - rotations[aimed, :, 2]
    changes *= np.linalg.norm(changes, axis=1, keepdims=True) < 3 * _GIMBAL
    centres[aimed, :2] += (changes * centres[aimed, 2:] / rotations[aimed, 2:, 2])[:, :2]
    return rotations, centres, to_world


def _scales(
    views: Sequence[View], alignment: Alignment, rotations: np.ndarray, centres: np.ndarray
) -> list[tuple[float, float]]:
    """The uncertainty and the metres in a unit of the face, by rangefinder and by stated pixel sizes."""
    ranges = -centres[:, 2] / rotations[:, 2, 2]
    ranged, stated = [], []
    for view, distance, to_face in zip(views, ranges, alignment.to_face, strict=True):
        if alignment.stated and view.header.pose and view.header.pose.distance:
            ranged.append(view.header.pose.distance / distance)
        if view.header.pixel_size:
            stated.append(view.header.pixel_size * view.resolution(to_face))
    return [
        (error, float(np.median(own))) for error, own in ((_RANGEFINDER, ranged), (_STATED, stated)) if own
    ]


def _track(views: Sequence[View]) -> Track | None:
    known = {n: view.position for n, view in enumerate(views) if view.position}
    if not known:
        return None
    lat, lon, altitude = np.array(list(known.values()), float).T
    grid = Georeference(utm(lon[0], lat[0]), (1, 0, -0.5, 0, 1, -0.5))
    plan = np.column_stack(grid.pixels(lon, lat))
    north = np.subtract(grid.pixels(lon[0], lat[0] + 1e-4), plan[0])
    origin = plan.mean(0)
    grid_scale = 1 / grid.ground_size(*origin)[0]  # type: ignore[index]
    up = np.nan_to_num(altitude - altitude.mean())
    points = np.column_stack([(plan - origin) / grid_scale, up])
    return Track(list(known), points, grid.crs, origin, grid_scale, -np.arctan2(*north))


def _rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The one that best turns each row of `source` into that of `target`, by Kabsch's method."""
    left, _, right = np.linalg.svd(target.T @ source)
    return (left * [1, 1, np.linalg.det(left @ right)]) @ right
