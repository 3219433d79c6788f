"""Patches that stand out from their own surroundings, found with no model of the wall.

Seeds are the blobs of the frame with its gradients saturated, so that a strong edge cannot hide a faint patch
beside it. Around each, dynamic programming finds the closed outline along which the temperature falls. The
profiles across that outline then tell a void, whose step is soft and alike all round and which keeps the
wall's texture, from an object.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from scipy import ndimage, special
from skimage.measure import find_contours, regionprops
from skimage.segmentation import clear_border

from thermojax.dam.model.frame import APART, SMALLEST, Frame, plane, sampled

CLEAR = 0.75  # the misfit up to which a patch is beyond doubt
_RAYS = np.exp(2j * np.pi * np.arange(48) / 48)
_REACH = np.geomspace(0.35, 2.8, 44)  # of a seed's radius
_TURNS = np.arange(-4, 5)  # steps of `_REACH` from one ray to the next
# As matrices along a ray: the derivative, and from that the fall over nine of its points.
_DERIVATIVE = np.gradient(np.eye(len(_REACH), dtype=np.float32), _REACH, axis=1)
_STEP = 9 * ndimage.uniform_filter1d(np.diag(np.gradient(_REACH)).astype(np.float32), 9)
_INSIDE = np.sqrt(np.linspace(0.03, 1, 8))  # of the way to an outline: rings of equal area
_ACROSS = np.linspace(-1, 1, 33)  # of a profile's half length
_WIDTHS, _SHIFTS = (
    one.ravel() for one in np.meshgrid(np.geomspace(0.03, 0.55, 20), np.linspace(-0.6, 0.3, 19))
)
_STEPS = special.ndtr((_SHIFTS[:, None] - _ACROSS) / _WIDTHS[:, None])
_STEPS -= _STEPS.mean(1, keepdims=True)
_STEPS /= np.linalg.norm(_STEPS, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Patch:
    """A closed outline, and the step of temperature across it.

    Attributes:
        outline: Points x + iy, in pixels.
        contrast: In K; negative if it is cool.
        edge: The standard deviation of the blur that would make its step as wide, in pixels.
        misfit: How far it is from a void's look. Up to 1, it is taken for one.
    """

    outline: np.ndarray
    contrast: float
    edge: float
    misfit: float

    @cached_property
    def polygon(self) -> shapely.Geometry:
        return shapely.Polygon(np.c_[self.outline.real, self.outline.imag]).buffer(0)

    @property
    def radius(self) -> float:
        """Of the disc with its area, in pixels."""
        return float(_radius(self.outline))

    def overlap(self, other: "Patch") -> float:
        """The fraction of the smaller one that lies in both."""
        return float((self.polygon & other.polygon).area / min(self.polygon.area, other.polygon.area))

    def pixels(self, shape: tuple[int, ...], margin: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of those within a margin of it."""
        if (grown := self.polygon.buffer(margin, quad_segs=2)).is_empty:
            return np.zeros(0, int), np.zeros(0, int)
        left, top, right, bottom = np.clip(grown.bounds, 0, np.tile(shape[::-1], 2) - 1).astype(int)
        rows, columns = np.mgrid[top : bottom + 1, left : right + 1]
        inside = shapely.contains_xy(grown, columns, rows)
        return rows[inside], columns[inside]


def find(frame: Frame, near: np.ndarray | None = None) -> list[Patch]:
    """The warm and cool patches that look like voids. Of those that overlap, the best is kept.

    With a mask `near`, the search starts only from blobs that reach it.
    """
    away = None if near is None else cv2.distanceTransform((~near).view(np.uint8), cv2.DIST_L2, 3)
    voids = [one for sign in (1, -1) for one in candidates(frame, sign, away)]
    for slab, corner in _slabs(frame) if near is None else ():
        own = (one for sign in (1, -1) for one in candidates(slab, sign))
        voids += [replace(one, outline=one.outline + corner) for one in own]

    def holds(one: Patch) -> bool:
        """Whether it is a slab or a panel with a void in it."""
        inner = (other for other in voids if other.radius < one.radius / 2.5 and other.misfit < 0.6)
        return any(
            (one.edge < 1.2 * other.edge or one.contrast * other.contrast < 0) and one.overlap(other) > 0.9
            for other in inner
        )

    kept: list[Patch] = []
    # An outline that strays from the edge finds it wider.
    for one in sorted(voids, key=lambda one: one.misfit * (one.edge + 1) ** 0.3 / one.radius**0.85):
        if all(one.overlap(other) < 0.3 for other in kept) and not holds(one):
            kept.append(one)
    return kept


def _slabs(frame: Frame) -> Iterator[tuple[Frame, complex]]:
    """Large surfaces that another surrounds, with their corners. Its texture may hide their faint voids."""
    smooth = frame.smoothed(2)[0]
    low, high = np.quantile(smooth[::4, ::4], [0.05, 0.95])
    for side in (smooth < (low + high) / 2, smooth > (low + high) / 2) if high - low > APART else ():
        for part in regionprops(clear_border(ndimage.label(side)[0])):
            if part.area > 0.08 * smooth.size and part.solidity > 0.85:
                inside = ndimage.minimum_filter(part.image_filled, 11, mode="constant")
                if (valid := inside & frame.valid[part.slice]).any():
                    yield Frame(frame.temperature[part.slice], valid), complex(part.bbox[1], part.bbox[0])


def candidates(frame: Frame, sign: int, away: np.ndarray | None = None) -> list[Patch]:
    """The outlines that the seeds settle on. Those that leak are dropped on the way."""
    centres, radii = _seeds(frame, sign)
    if away is not None:
        close = sampled(away, centres, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE) < 1.5 * radii
        centres, radii = centres[close], radii[close]
    patches = _measured(frame, np.reshape(_level_lines(frame, sign), (-1, 96)), sign)
    for lap, least in enumerate((0.0, 0.25, 0.25)):
        if not len(centres := centres[kept := _distinct(centres, radii)]):
            break
        paths, steps = _outlines(frame, centres, radii := radii[kept], sign)
        step, weakest = np.median(steps, 1), ndimage.uniform_filter1d(steps, 4, axis=1, mode="wrap").min(1)
        closed = (weakest > least * step) & (step > 0.5 * frame.threshold(radii))
        leaks = (
            (weakest < 0.3 * step)
            & (np.quantile(steps, 0.25, axis=1) > 0.6 * step)
            & (step > 1.5 * frame.threshold(radii))
            & (radii > 20)
        )
        wider = (
            paths[leaks].mean(1) + 0.7 * _radius(paths[leaks]) * _RAYS[steps[leaks].argmin(1)],
            1.5 * _radius(paths[leaks]),
        )
        paths, before = paths[closed], centres[closed]
        centres, radii = 1.5 * paths.mean(1) - 0.5 * before, _radius(paths).clip(SMALLEST)
        patches += _measured(frame, paths[(weakest > 0.25 * step)[closed]], sign)
        if lap:
            moving = abs(centres - before) > 0.1 * radii
            centres, radii = centres[moving], radii[moving]
        centres, radii = np.r_[centres, wider[0]], np.r_[radii, wider[1]]
    return patches


def _seeds(frame: Frame, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres and radii of the blobs that are plain inside, the strongest first."""
    found = []
    for radius, stride, contrast, _ in frame.blobs:
        peaks = sign * contrast == ndimage.maximum_filter(sign * contrast, 2 * int(radius / 1.6 / stride) + 1)
        rows, columns = np.nonzero(peaks & (sign * contrast > 0.5 * frame.threshold(radius)))
        centres = stride * (columns + 1j * rows) + 0.5 + 0.5j
        middles = centres[:, None] + 0.5 * radius * np.outer(_RAYS[::4], _INSIDE[::2]).ravel()
        plain = frame.sharp(middles, 2.0).mean(1) < 0.15
        found.append(np.c_[centres, np.full(len(rows), radius), sign * contrast[rows, columns]][plain])
    centres, radii, strengths = np.concatenate(found).T
    order = np.argsort(-strengths.real / np.sqrt(radii.real))
    return centres[order], radii.real[order]


def _distinct(centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Whether each disc is unlike all before it."""
    alike = (abs(centres - centres[:, None]) < 0.15 * radii) & (abs(np.log(radii / radii[:, None])) < 0.4)
    return ~np.tril(alike, -1).any(1)


def _outlines(
    frame: Frame, centres: np.ndarray, radii: np.ndarray, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    """[seed, ray]: the closed paths of steepest fall, and the step in K across them.

    Steeper than is usual for a path counts no more, or it would follow an object's edge.
    """
    disc = (_RAYS[:, None] * _REACH).astype(np.complex64)
    points = centres.astype(np.complex64)[:, None, None] + radii.astype(np.float32)[:, None, None] * disc
    values = frame.at(points, np.maximum(radii / 12, 2))
    fall, seen = -sign * (values - values[..., :1]) @ _DERIVATIVE, frame.sees(points)
    # The wall's own slope is the part of the fall that is opposite on opposite rays, at most distances.
    opposed, middle = np.sort(np.subtract(*np.split(fall, 2, axis=1))), len(_REACH) // 2
    tilt = (opposed[..., middle - 1 : middle + 1].mean(2) * np.split(_RAYS.conj(), 2)[0]).mean(1)
    fall = (fall - (tilt[:, None] * _RAYS).real[..., None].astype(np.float32)) * seen
    usual = np.quantile(fall[..., (_REACH > 0.5) & (_REACH < 2)].max(2), 0.4, axis=1).clip(1e-6)
    relative = np.divide(fall.transpose(1, 2, 0), usual, order="C")  # [ray, reach, seed]
    reward = relative.clip(-1, 1.3) - 0.3 * np.log(relative.clip(1.3) / 1.3)
    # Twice round, of which the middle lap is as good as closed.
    count, bend = len(_RAYS), (-0.035 * _TURNS**2).astype(np.float32)
    totals, options = (
        [np.zeros_like(reward[0])],
        (np.arange(len(_REACH)) + _TURNS[:, None]).clip(0, len(_REACH) - 1),
    )
    for ray in range(2 * count):
        totals.append((totals[-1][options] + bend[:, None, None]).max(0) + reward[ray % count])
    path, each = [totals[-1].argmax(0)], np.arange(len(centres))
    for total in totals[-2 : count // 2 : -1]:
        path.append(options[(total[options[:, path[-1]], each] + bend[:, None]).argmax(0), path[-1]])
    lap = np.roll(np.array(path[::-1])[:count], count // 2, 0).T
    steps = (fall @ _STEP)[each[:, None], np.arange(count), lap]
    reach = ndimage.gaussian_filter1d(_REACH[lap], 0.7, axis=1, mode="wrap")
    paths, usual = (
        centres[:, None] + radii[:, None] * reach * _RAYS,
        np.quantile(steps, 0.6, axis=1, keepdims=True),
    )
    beside = frame.obstructed(paths + _RAYS * (5 + radii[:, None] / 8), usual / 4) | ~frame.sees(paths)
    return paths, np.where(beside & (beside.mean(1, keepdims=True) < 0.55), usual, steps)


def _level_lines(frame: Frame, sign: int) -> list[np.ndarray]:
    """Outlines at half their peak around what rises well above the frame's plane, whatever their shape."""
    rise, stride = sign * frame.relief, frame.smoothed(4)[1]
    least, lines = max(2 * frame.threshold(14), 0.4), []
    for part in regionprops(ndimage.label(rise > least / 2)[0], rise):
        if part.area * stride**2 > 4 * np.pi * SMALLEST**2 and part.intensity_max > least:
            padded = np.pad(np.where(part.image, rise[part.slice], 0), 1)
            for line in find_contours(padded, max(np.quantile(padded[padded > 0], 0.95), least) / 2):
                ring = (
                    shapely.Polygon(stride * (line + np.array(part.bbox[:2]) - 1)[:, ::-1])
                    if len(line) > 20
                    else None
                )
                if ring and (np.ptp(line, axis=0) < rise.shape).all():
                    points = shapely.line_interpolate_point(
                        shapely.orient_polygons(ring).exterior, np.arange(96) / 96, normalized=True
                    )
                    lines.append(
                        ndimage.gaussian_filter1d(shapely.get_coordinates(points) @ [1, 1j], 0.7, mode="wrap")
                    )
    return [line for line in lines if frame.sees(line).mean() > 0.55]


class _Arc(NamedTuple):
    """The points of closed outlines that count, moved to the front of their rows. The rest are padding."""

    points: np.ndarray  # [outline, place]: indices
    length: np.ndarray  # [outline, 1]

    @classmethod
    def of(cls, chosen: np.ndarray) -> "_Arc":
        return cls(np.argsort(~chosen, axis=1, kind="stable"), chosen.sum(1, keepdims=True).clip(1))

    @property
    def real(self) -> np.ndarray:
        return np.arange(self.points.shape[1]) < self.length

    def taken(self, values: np.ndarray) -> np.ndarray:
        return values[np.arange(len(values))[:, None], self.points]

    def windows(self, values: np.ndarray, size: int) -> np.ndarray:
        """[outline, place, size]: each of the values that were `taken`, and its neighbours around the arc."""
        places = np.arange(values.shape[1])[:, None] + np.arange(size) - size // 2
        return values[np.arange(len(values))[:, None, None], places % self.length[..., None]]


def _measured(frame: Frame, outlines: np.ndarray, sign: int) -> list[Patch]:
    """Those of `outlines` [outline, point] that look like voids. Most fail here, by their step."""
    radius, visible = _radius(outlines), frame.sees(outlines)
    if not (kept := (visible.mean(1) >= 0.45) & (radius >= SMALLEST)).any():
        return []
    outlines, radius, seen = outlines[kept], radius[kept], _Arc.of(visible[kept])
    chords = np.roll(outlines, -2, 1) - np.roll(outlines, 2, 1)
    outwards = -1j * chords / abs(chords)
    ring, normals = seen.taken(outlines)[..., None], seen.taken(outwards)[..., None]
    half = np.maximum(0.7 * 2 * np.pi * radius**2 / (abs(chords).sum(1) / 4), 7)
    # The edge's width is that of the error function which best fits the trimmed mean of the profiles.
    falls = np.diff(sign * frame.at(ring + normals * half[:, None, None] * _ACROSS, 1.4))
    falls, rank = np.sort(np.where(seen.real[..., None], falls, np.inf), axis=1), np.arange(ring.shape[1])
    trimmed = (rank >= seen.length // 5) & (rank < seen.length + -seen.length // 5)
    profile = np.pad(falls.mean(1, where=trimmed[..., None]).cumsum(1), ((0, 0), (1, 0)))
    width = half * _WIDTHS[best := (profile @ _STEPS.T).argmax(1)]
    gap, blur = np.maximum(2 * width, 4.0)[:, None, None], np.maximum(width / 2, 2)
    # Where an object adjoins it, its step cannot be measured.
    rise = np.ptp(profile, axis=1) / (2.5 * np.hypot(width, 1.4))
    beyond = ring + normals * (gap + blur[:, None, None] * [0, 0.5, 1] + [0, 2, 5])
    beside: Any = frame.obstructed(beyond, rise[:, None, None]).any(2)
    clear = _Arc.of(seen.real & ~seen.windows(beside, 3).any(2))
    points = clear.taken(ring + normals * (gap * [-1.1, -0.8, 0.8, 1.1, 1] + [0, 0, 0, 0, 4]))
    levels = sign * frame.at(points, blur)
    levels -= plane(points[..., -1], levels[..., -1], points.reshape(len(points), -1), clear.real).reshape(
        levels.shape
    )
    steps, threshold = levels @ [0.5, 0.5, -0.5, -0.5, 0] / 0.92, frame.threshold(radius)
    step = np.nanmedian(np.where(clear.real, steps, np.nan), axis=1).clip(1e-9)
    # The wall's texture excuses a faint patch for being irregular, but not a strong one.
    slack = step * np.minimum(np.hypot(0.5, 5 * frame.clutter(12) / step), 1)
    irregular = [
        (0.92 * step - clear.windows(steps, 4).mean(2).min(1)) / (0.62 * slack),  # a leak
        steps.std(1, where=clear.real) / (slack * np.interp(radius, [8, 22], [0.24, 0.58])),
        levels[..., -1].std(1, where=clear.real) / (0.38 * slack),  # more than one surface around it
    ]
    # The more regular it is, the less it need stand out from the wall's own blotches.
    chance = np.clip(np.linalg.norm(irregular, 4, axis=0) / 0.6, 0.55, 1.15)
    hidden = 1 - (clear.length / seen.length)[:, 0]
    faults = np.c_[
        np.transpose(irregular[:2] * (1 + 3 * hidden)),  # what can be seen must be the more regular
        irregular[2],
        width / radius / 0.42,  # a bump, with no edge
        0.022 * radius / width,  # a pane or a panel
        1.1 * chance * threshold / step,
        hidden / 0.6,
    ]
    on_edge = abs(_SHIFTS[best]) * half <= 0.15 * radius + 0.5
    likely = on_edge & (hidden <= 0.5) & (step >= threshold) & (faults.max(1) <= 1)
    found = (
        _examined(frame, outlines[i], outwards[i], sign * step[i], width[i], half[i], chance[i], faults[i])
        for i in np.flatnonzero(likely)
    )
    return [patch for patch in found if patch]


def _examined(
    frame: Frame,
    outline: np.ndarray,
    outwards: np.ndarray,
    contrast: float,
    width: float,
    half: float,
    chance: float,
    of_step: np.ndarray,
) -> Patch | None:
    """None unless its inside and its edge look like a void's too. `of_step` are its faults so far."""
    radius, seen, step = _radius(outline), frame.sees(outline), abs(contrast)
    ring, gap, blur = outline[seen], max(2 * width, 4.0), max(width / 2, 2)
    patch = Patch(outline, float(contrast), math.sqrt(max(width**2 - 1.4**2, 0)), 0)
    rows, columns = patch.pixels(frame.valid.shape, -min(gap + 1, half))
    inner = (columns + 1j * rows)[frame.valid[rows, columns]][:: len(rows) // 400 + 1]
    if len(inner) < 4 or frame.is_pane(inner.imag.astype(int), inner.real.astype(int)):
        return None
    inside, (slope, usual) = frame.at(inner, blur), frame.slope(blur)
    steepness = np.median(abs(slope[ring.imag.round().astype(int), ring.real.round().astype(int)]))
    places = np.arange(0, len(outline), 1.5 * len(outline) / (2 * np.pi * radius))
    along = frame.at(np.interp(places, np.arange(len(outline)), outline, period=len(outline)), 1)
    faults = [
        *of_step,
        5.3 * chance * usual / max(steepness, 1e-9) * math.sqrt(width / radius),
        np.std(inside - plane(inner, inside, inner)) / step / 0.35,
        frame.sharp(inner, step).mean() / 0.25,
        frame.sharp(ring, 3 * step).mean() / 0.04,
        np.median(abs(along - ndimage.gaussian_filter1d(along, 2.5, mode="wrap")))
        / math.hypot(1.9 * frame.texture, 0.02 * step),  # leaves
    ]
    # A large patch has more of an outline to be judged by, and one at the frame's side less.
    misfit = float(np.linalg.norm(faults, 4) * (1 + min(radius, 60) / 1000) / np.sqrt(seen.mean())) - 0.02
    # Heat flows around a void, so its edge lies a little outside the steepest fall.
    return (
        replace(patch, outline=outline + 0.22 * patch.edge * outwards, misfit=misfit) if misfit < 1 else None
    )


def _radius(outline: np.ndarray) -> Any:
    return np.sqrt(abs((outline.conj() * np.roll(outline, 1, -1)).imag.sum(-1)) / 2 / np.pi)
