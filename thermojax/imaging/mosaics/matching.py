"""Which frames overlap, and the points that they share: SIFT proposes, and Lucas-Kanade tracking confirms."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from thermojax.imaging.mosaics.views import View, project, to_pixels
from thermojax.imaging.thermogram import Pose
from thermojax.progress import Progress, silent
from thermojax.threads import in_threads

Pair = tuple[int, int]

POINTS = 96  # the most that a link keeps
_LEAST_MATCHES, _LEAST_TRACKED = 6, 12
_TWINS, _LEAST_AMONG_TWINS = 0.1 * 512**2, 40  # a squared distance between descriptors, whose norm is 512
_RATIO = 0.85  # Lowe's test
_TOLERANCE = 0.005  # of RANSAC, between features
_STILL = 0.004  # what moves less may be the sensor's own pattern, or a logo
_VOTERS, _PARTNERS = 200, 4  # the features of a frame that vote, and the frames that it is tried with
_PARALLAX = 0.06  # how far true links may disagree, where the face has relief
_EARTH, _REACH = 6.371e6, 50.0  # m: its radius, and the allowance for GPS error and an unknown range
_WINDOW = 15  # pixels
_UNLIKE = 20  # the mean difference of two textures beyond which they show different things


class Link(NamedTuple):
    """`points[2, n, 2]` are the same places in two frames. `homography` leads from the first to the second.

    `strength` is the number of features that match, times the squared fraction of tracked points that agree.
    """

    points: np.ndarray
    homography: np.ndarray
    strength: float


def link_frames(views: Sequence[View], progress: Progress = silent, persist: bool = True) -> dict[Pair, Link]:
    """The links that the frames' detail bears out, each under its pair of frames, the lower first.

    Groups that coarse features leave apart are tried with fine ones; if few frames link, only to `persist`.
    """
    if len(views) < 2:
        return {}

    def matched(
        own: Sequence[View] | Mapping[int, View], pairs: Sequence[Pair]
    ) -> Iterator[tuple[Pair, Link]]:
        for n, link in enumerate(in_threads(lambda pair: match(own[pair[0]], own[pair[1]]), pairs)):
            progress("Matching frames", n / len(pairs))
            if link:
                yield pairs[n], link

    pairs = _by_position(views, _candidates(views))
    links = _consistent(dict(matched(views, pairs)))
    groups = csgraph.connected_components(graph(len(views), links), directed=False)[1]
    promising = len(set(groups)) <= 0.85 * len(views)
    if (promising or persist) and (apart := [(n, m) for n, m in pairs if groups[n] != groups[m]]):
        ends = np.unique(apart).tolist()
        fine = dict(zip(ends, in_threads(lambda n: views[n].refined(), ends), strict=True))
        links = _consistent(links | dict(matched(fine, apart)))
    # A hovering camera's frames join a flight, but do not make one: a sensor's own pattern is as still.
    joined = {frame for pair in links for frame in pair}
    steps = [(n, n + 1) for n in range(len(views) - 1)]
    for known, new in steps + [step[::-1] for step in steps[::-1]]:
        pair = min(known, new), max(known, new)
        if known in joined and pair not in links and (link := _unmoved(views[pair[0]], views[pair[1]])):
            links[pair] = link
            joined.add(new)
    return links


def graph(count: int, links: Mapping[Pair, Link]) -> sparse.csr_array:
    """Strong links are short edges."""
    ends = np.array(list(links), np.int32).reshape(-1, 2).T
    return sparse.csr_array(([1 / link.strength for link in links.values()], tuple(ends)), (count, count))


def _consistent(links: Mapping[Pair, Link]) -> dict[Pair, Link]:
    """Without the links that most triangles of links contradict, as where a pattern repeats."""
    steps: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for (first, second), link in links.items():
        steps[first][second], steps[second][first] = link.homography, np.linalg.inv(link.homography)
    triangles: dict[Pair, list[Pair | None]] = defaultdict(list)
    for (first, second), link in links.items():
        middle = link.points[0].mean(0, keepdims=True)
        for third in steps[first].keys() & steps[second].keys():
            gap = project(steps[third][second] @ steps[first][third], middle) - project(
                link.homography, middle
            )
            sides = [(first, second), *((min(end, third), max(end, third)) for end in (first, second))]
            weakest = min(sides, key=lambda side: links[side].strength)
            triangles[first, second].append(None if abs(gap).max() < _PARALLAX else weakest)
    return {
        pair: link
        for pair, link in links.items()
        if triangles[pair].count(pair) <= triangles[pair].count(None)
    }


def _unmoved(first: View, second: View) -> Link | None:
    if first.shape != second.shape or cv2.absdiff(first.texture, second.texture).mean() > _UNLIKE:
        return None
    return track(first, second, np.eye(3), still=-1)


def _by_position(views: Sequence[View], pairs: Sequence[Pair]) -> list[Pair]:
    """With the frames that were taken nearest each other, and without those too far apart to overlap."""
    located = [n for n, view in enumerate(views) if view.position]
    if len(located) < 2:
        return list(pairs)
    places = np.full((len(views), 3), np.nan)
    lat, lon = np.radians([views[n].position[:2] for n in located]).T  # type: ignore[index]
    places[located] = _EARTH * np.column_stack(
        [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    )
    nearest = KDTree(places[located]).query(places[located], min(_PARTNERS + 1, len(located)))[1]
    near = {
        (min(n, m), max(n, m))
        for n, row in zip(located, np.take(located, nearest).tolist(), strict=True)
        for m in row
        if m != n
    }
    poses = [view.header.pose or Pose() for view in views]
    reach = [_REACH + 2 * (pose.distance or max(pose.height or 0, _REACH)) for pose in poses]
    return sorted(
        (n, m) for n, m in near.union(pairs) if not math.dist(places[n], places[m]) > max(reach[n], reach[m])
    )


def _candidates(views: Sequence[View]) -> list[Pair]:
    """Pairs that may overlap: those in sequence, and those whose features are nearest in one k-d forest."""
    pairs = {(n, n + 1) for n in range(len(views) - 1)}
    owners = np.concatenate([np.full(len(view.points[:_VOTERS]), n) for n, view in enumerate(views)])
    if len(owners) < _VOTERS / 4:
        return sorted(pairs)
    points = np.concatenate([view.points[:_VOTERS] for view in views])
    descriptors = np.concatenate([view.descriptors[:_VOTERS] for view in views], dtype=np.float32)
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(descriptors, {"algorithm": 1, "trees": 2})
    found, squares = index.knnSearch(descriptors, 10, params={"checks": 32})
    nearest = found.astype(int)
    moved = abs(points[nearest] - points[:, None]).max(-1) > _STILL
    weights = np.maximum(0.7 - squares / (squares[:, -1:] + 1), 0.01) * moved
    votes: list[Counter[int]] = [Counter() for _ in views]
    for n, tally in enumerate(votes):
        own = slice(*np.searchsorted(owners, [n, n + 1]))
        others, which = np.unique(owners[nearest[own]], return_inverse=True)
        tally.update(
            dict(zip(others.tolist(), np.bincount(which.ravel(), weights[own].ravel()), strict=True))
        )
        del tally[n]
        pairs |= {(min(n, m), max(n, m)) for m, count in tally.most_common(_PARTNERS) if count}
    return sorted(pairs)


def match(first: View, second: View) -> Link | None:
    """The link between two frames of which nothing is known, if they overlap."""
    if min(len(first.points), len(second.points)) < _LEAST_MATCHES:
        return None
    ours, theirs = first.descriptors.astype(np.float32), second.descriptors.astype(np.float32)
    squares = (ours**2).sum(1)[:, None] + (theirs**2).sum(1) - 2 * ours @ theirs.T
    rows, best, back = np.arange(len(ours)), squares.argmin(1), squares.argmin(0)
    least = squares[rows, best]
    squares[rows, best] = np.inf
    source, target = first.points, second.points[best]
    mutual = (back[best] == rows) & (abs(source - target).max(1) > _STILL)
    if (good := mutual & (least < _RATIO**2 * squares.min(1))).sum() < _LEAST_MATCHES:
        return None
    guess, agreeing = _fit(source[good], target[good], _TOLERANCE)
    # Where a pattern repeats, such as rows of panels, most features have twins and a few match by chance.
    enough = _LEAST_AMONG_TWINS if np.median(squares.min(1)) < _TWINS else _LEAST_MATCHES
    if agreeing < enough or not (link := track(first, second, guess)):
        return None
    return link._replace(strength=link.strength * agreeing)


def track(first: View, second: View, guess: np.ndarray, still: float = _STILL) -> Link | None:
    """The link between two frames whose homography is known to a few pixels, if their textures agree."""
    ours, theirs = to_pixels(first.texture.shape), to_pixels(second.texture.shape)
    margin = (_WINDOW / 2 + 2) / ours[0, 0]
    shared = first.holds(first.corners, margin) & second.holds(project(guess, first.corners), margin)
    if len(corners := first.corners[shared]) < _LEAST_TRACKED:
        return None
    corners = corners[:: max(len(corners) // POINTS, 1)][:POINTS]
    warp = theirs @ guess @ np.linalg.inv(ours)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(
        second.texture, warp, first.texture.shape[::-1], flags=flags, borderValue=128
    )
    start = project(ours, corners).astype(np.float32)
    end, found, unlike = cv2.calcOpticalFlowPyrLK(
        first.texture, warped, start, start.copy(), winSize=(_WINDOW, _WINDOW), maxLevel=2
    )
    target = project(guess @ np.linalg.inv(ours), end.astype(float))
    good = (found.ravel() > 0) & (unlike.ravel() < _UNLIKE) & second.holds(target, margin)
    good &= abs(corners - target).max(1) > still
    if good.sum() < _LEAST_TRACKED:
        return None
    homography, agreeing = _fit(corners[good], target[good], 2 / ours[0, 0])
    if agreeing < max(_LEAST_TRACKED, 0.2 * len(corners)):
        return None
    return Link(np.stack([corners[good], target[good]]), homography, (agreeing / len(corners)) ** 2)


def _fit(source: np.ndarray, target: np.ndarray, tolerance: float) -> tuple[np.ndarray, int]:
    """RANSAC's homography and its count of inliers; a similarity where the points do not bear out more."""
    source, target = source / tolerance, target / tolerance
    scaling = np.diag([tolerance, tolerance, 1])
    best, most = np.eye(3), 0
    similarity, near = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=1, maxIters=500)
    full, inliers = cv2.findHomography(source, target, cv2.USAC_FAST, 1, maxIters=500)
    if similarity is not None:
        similarity = np.vstack([similarity, [0, 0, 1]])
    for model, agree, freedom in (similarity, near, 0), (full, inliers, 3):
        if model is not None and agree.sum() > most + freedom:
            model = scaling @ (model / model[2, 2]) @ np.linalg.inv(scaling)
            if _plausible(model):
                best, most = model, int(agree.sum())
    return best, most


def _plausible(homography: np.ndarray) -> bool:
    """Not mirrored, squashed or folded, as no second view of one face is."""
    if not np.isfinite(homography).all() or np.linalg.det(homography) <= 0:
        return False
    slope = homography[:2, :2] - np.outer(homography[:2, 2], homography[2, :2])
    most, least = np.linalg.svd(slope, compute_uv=False)
    return bool(least > max(0.25, most / 2.5) and most < 4 and abs(homography[2, :2]).sum() < 1.8)
