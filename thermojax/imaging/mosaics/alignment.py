"""Bundle adjustment: every frame's homography to the face at once, with the lens's distortion.

Shared points fix the homographies only up to one that is common to all. That one is chosen so that each is a
pinhole camera's view of a plane (Zhang's two constraints), which shows the face as from straight ahead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm
from scipy.sparse import csgraph
from scipy.spatial.transform import Rotation

from thermojax.imaging.mosaics.least_squares import NormalEquations
from thermojax.imaging.mosaics.matching import POINTS, Link, Pair, graph
from thermojax.imaging.mosaics.views import View, project, undistorted

_FOCAL_LENGTH = 1.2  # of the longer side, where none is stated: a field of view of 45°
_SKEW = 0.002  # how far a real frame is from a pinhole's, by its rolling shutter and the face's relief
_GENERATORS = np.eye(9)[:8].reshape(8, 3, 3) - np.eye(9)[:8, ::4].sum(1)[:, None, None] * np.eye(3) / 3
_BLOCK = 256  # links at a time, which bounds memory
_FEW = 32  # frames, with which the face's direction is still open
_LONGEST_CHAIN = 100  # frames added between adjustments


@dataclass
class Alignment:
    """Where frames lie on the face, in the coordinates of `views`.

    Attributes:
        to_face: Each frame's homography from its undistorted points.
        focal_lengths: Each frame's, as stated or assumed.
        stated: Whether the files state them.
        normals: The face's normal expected in each camera's axes, [frame, (x, y, uncertainty)].
        zoom: The logarithm of the factor by which the true focal lengths are longer.
        distortion: See `undistorted`.
    """

    to_face: np.ndarray
    focal_lengths: np.ndarray
    stated: bool
    normals: np.ndarray
    zoom: float = 0.0
    distortion: float = 0.0

    def between(self, first: int | np.ndarray, second: int | np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.to_face[second], self.to_face[first])

    def cameras(
        self, to_face: np.ndarray, zoom: float | np.ndarray, frames: np.ndarray | slice
    ) -> np.ndarray:
        """The face's two axes and its origin in each camera's axes, as [3, ..., frame, 3]."""
        columns = np.linalg.inv(to_face)
        columns[..., :2, :] /= (self.focal_lengths[frames] * np.exp(zoom))[..., None, None]
        return np.moveaxis(columns / np.sqrt((columns[..., :2] ** 2).sum((-2, -1), keepdims=True) / 2), -1, 0)

    def misfit(self, to_face: np.ndarray, zoom: float | np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The skew of the face's axes, and its normal less that expected, in standard deviations."""
        across, down, _ = self.cameras(to_face, zoom, frames)
        skew = np.stack([(across**2 - down**2).sum(-1) / 2, (across * down).sum(-1)], -1)
        expected = self.normals[frames]
        tilt = (np.cross(across, down)[..., :2] - expected[:, :2]) / expected[:, 2:]
        return np.concatenate([skew / _SKEW, tilt], -1)


def connected(count: int, links: Mapping[Pair, Link]) -> list[int]:
    """The most frames that are linked to each other."""
    groups = csgraph.connected_components(graph(count, links), directed=False)[1]
    return np.flatnonzero(groups == np.bincount(groups).argmax()).tolist()


def align(views: Sequence[View], links: Mapping[Pair, Link], normals: np.ndarray) -> Alignment:
    """Chain the frames along their strongest links, and adjust the chain whenever it has doubled."""
    poses = [view.header.pose for view in views]
    known = [
        pose and pose.focal_length and pose.focal_length / max(v.shape)
        for pose, v in zip(poses, views, strict=True)
    ]
    focal_lengths = np.array([length or _FOCAL_LENGTH for length in known])
    alignment = Alignment(np.tile(np.eye(3), (len(views), 1, 1)), focal_lengths, all(known), normals)
    tree = csgraph.minimum_spanning_tree(graph(len(views), links))
    root = max(links, key=lambda pair: links[pair].strength)[0]
    order, parents = csgraph.breadth_first_order(tree, root, directed=False)
    due = 8
    for count, frame in enumerate(order[1:].tolist(), 2):
        parent = int(parents[frame])
        step = (
            links[frame, parent].homography
            if frame < parent
            else np.linalg.inv(links[parent, frame].homography)
        )
        alignment.to_face[frame] = alignment.to_face[parent] @ step / np.cbrt(np.linalg.det(step))
        if count in (due, len(order)):
            placed = set(order[:count].tolist())
            within = {pair: link for pair, link in links.items() if placed.issuperset(pair)}
            if count <= _FEW:
                _turn(alignment, order[:count])
            adjust(alignment, within, views, steps=4 if count < len(order) else 8, stride=3)
            due += min(due, _LONGEST_CHAIN)
    return alignment


def adjust(
    alignment: Alignment, links: Mapping[Pair, Link], views: Sequence[View], steps: int, stride: int = 1
) -> np.ndarray:
    """Gauss-Newton steps under a Cauchy loss, which lets go of what stands off the face, and of false links.

    Returns each link's median error in pixels. Only every `stride`th point is used.
    """
    pairs = np.array(list(links))
    frames, ends = np.unique(pairs, return_inverse=True)
    points, used = (
        np.zeros((2, len(pairs), POINTS // stride, 2)),
        np.zeros((len(pairs), POINTS // stride), bool),
    )
    for n, link in enumerate(links.values()):
        kept = link.points[:, :: -(-link.points.shape[1] // used.shape[1])]
        points[:, n, : kept.shape[1]], used[n, : kept.shape[1]] = kept, True
    pixels = np.array([max(views[second].texture.shape) for second in pairs[:, 1]])[:, None]
    own = np.arange(8 * len(frames)).reshape(-1, 8)
    unknowns = np.column_stack([*own[ends.T], np.full(len(pairs), own.size)])
    precision = np.r_[np.full(own.size, 1e-2), 0.1**-2, (0.02 if alignment.stated else 0.4) ** -2]

    def errors() -> np.ndarray:
        source, target = undistorted(points, alignment.distortion)
        gaps = np.linalg.norm(project(alignment.between(*pairs.T), source) - target, axis=-1) * pixels
        return np.where(used, np.nan_to_num(gaps, nan=1e6), np.nan)

    for step in range(steps):
        gaps = errors()
        # The loss narrows step by step, so that loops close before outliers are let go.
        width = max(2 * np.median(gaps[used]), 0.1, 8 / 2**step)
        weights = (
            np.nan_to_num(pixels / np.hypot(min(width, 1.0), gaps * min(1, 1 / width))) * (gaps < 100) / 2
        )
        equations = NormalEquations(len(precision))
        for block in (slice(start, start + _BLOCK) for start in range(0, len(pairs), _BLOCK)):
            between = alignment.between(*pairs[block].T)
            equations.add(
                *_transfer(between, points[:, block], weights[block], alignment.distortion), unknowns[block]
            )
        equations.add(*_pinhole(alignment, frames), np.column_stack([own, np.full(len(own), own.size + 1)]))
        change = equations.solve(precision, np.r_[np.zeros(own.size), -alignment.distortion, -alignment.zoom])
        change *= min(1, 0.5 / (largest := abs(change).max() + 1e-12))
        alignment.to_face[frames] @= expm(np.tensordot(change[own], _GENERATORS, 1))
        alignment.distortion = float(np.clip(alignment.distortion + change[-2], -0.6, 0.4))
        alignment.zoom += change[-1]
        if largest < 1e-4 and step > 4:
            break
    return np.nanmedian(errors(), 1)


def _turn(alignment: Alignment, frames: np.ndarray) -> None:
    """Try the face at all angles to the first frame, since Gauss-Newton finds only the nearest minimum."""
    steps = np.linspace(-1.2, 1.2, 17)
    tilts = np.array([[x, y, 0] for x in steps for y in steps if np.hypot(x, y) < 1.3])
    cameras = Rotation.from_rotvec(tilts).as_matrix()
    cameras[:, :, 2] = 0, 0, (focal_length := alignment.focal_lengths[frames[0]] * np.exp(alignment.zoom))
    cameras[:, :2] *= focal_length
    changes = np.array([np.eye(3), *np.linalg.inv(alignment.to_face[frames[0]] @ cameras)])
    trials = changes[:, None] @ alignment.to_face[frames]
    misfit = alignment.misfit(trials, alignment.zoom, frames)
    # The chain is rough as yet, so skew counts less than in the adjustment.
    costs = (np.hypot(1, misfit[..., :2] / 3) + misfit[..., 2:] ** 2 / 2).sum((1, 2))
    costs[(trials[..., 2, 2] <= 0).any(1)] = np.inf  # a frame would look above the horizon
    alignment.to_face[frames] = trials[costs.argmin()]


def _transfer(
    between: np.ndarray, points: np.ndarray, weights: np.ndarray, distortion: float
) -> tuple[np.ndarray, np.ndarray]:
    """The linearised error of points carried from one frame to the other: in both frames, and the lens."""
    source, target = undistorted(points, distortion)
    start = np.concatenate([source, np.ones_like(source[..., :1])], -1)
    end = start @ between.mT
    depth = np.maximum(end[..., 2:], 1e-3)
    carried = end[..., :2] / depth
    by_end = np.concatenate([np.broadcast_to(np.eye(2), (*carried.shape, 2)), -carried[..., None]], -1)
    by_end *= (weights[..., None] / depth)[..., None]
    by_start = (by_end.reshape(len(end), -1, 3) @ between).reshape(by_end.shape)
    # A change of scale moves no point, so the generators' traces drop out.
    first = (by_start[..., None] * start[:, :, None, None]).reshape(*carried.shape, 9)[..., :8]
    second = (by_end[..., None] * -end[:, :, None, None]).reshape(*carried.shape, 9)[..., :8]
    bend = (undistorted(points, distortion + 1e-6) - (source, target)) / 1e-6
    lens = by_start[..., :2] @ bend[0, ..., None] - (weights[..., None] * bend[1])[..., None]
    jacobian = np.concatenate([first, second, lens], -1)
    return jacobian.reshape(len(end), -1, 17), (weights[..., None] * (target - carried)).reshape(len(end), -1)


def _pinhole(alignment: Alignment, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Alignment.misfit`, linearised."""
    changes = 1e-7 * np.eye(10, 9, -1)  # none, and then each unknown in turn
    trials = alignment.to_face[frames] @ (np.eye(3) + np.tensordot(changes[:, None, :8], _GENERATORS, 1))
    now, *changed = alignment.misfit(trials, alignment.zoom + changes[:, 8:], frames)
    jacobian = (np.stack(changed, -1) - now[..., None]) / 1e-7
    weights = np.ones_like(now)
    weights[:, :2] = (1 + (now[:, :2] ** 2).sum(1, keepdims=True) / 4) ** -0.25  # about Huber's loss
    return jacobian * weights[..., None], -now * weights
