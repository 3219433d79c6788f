"""Sort frames into groups that overlap, and find where each lies in its group's plane."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.maps import Georeference
from thermojax.imaging.mosaics.alignment import Alignment, adjust, align, connected
from thermojax.imaging.mosaics.matching import Link, Pair, link_frames, match, track
from thermojax.imaging.mosaics.orientation import expected_normals, orient
from thermojax.imaging.mosaics.views import View, distorted, project, to_pixels, undistorted
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import MAX_PIXELS, Thermogram
from thermojax.progress import Progress, silent
from thermojax.threads import in_threads
from thermojax.workflow.batch import each_file

MAX_FRAMES = 3000
_MISFIT = 0.025  # of a frame's longer side: a link that stays further out is false
_TRAVEL = 0.12  # of that side: frames that lie closer together are not of a flight
_CONVINCING = 5  # a link's strength
_SECTORS = 6
_PROBES, _RUN = 8, 3  # a large folder is first tried on this many runs of this many files


@dataclass(frozen=True, eq=False)
class Group:
    """Frames that overlap each other, and the picture of their face as seen from straight ahead.

    Attributes:
        homographies: By each frame's index among those given, the 3x3 matrix from its pixel (x, y, 1) to the
            picture's. Pixel centres are whole numbers.
        shape: The picture's rows and columns.
        pixel_size: The width of its pixels on the face in m, if the files tell.
        georeference: Its place on the map, if the files tell and the face is about level.
        misfit: The median distance in pixels between two frames' views of one point.
        notes: Warnings for the user.
    """

    homographies: dict[int, np.ndarray] = field(repr=False)
    shape: tuple[int, int]
    pixel_size: float | None
    georeference: Georeference | None
    misfit: float
    notes: tuple[str, ...] = ()
    _distortion: float = field(default=0.0, repr=False)
    # The homographies before and after the lens.
    _steps: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not self._steps:
            self._steps.update({n: (np.eye(3), matrix) for n, matrix in self.homographies.items()})

    def renumbered(self, numbers: Sequence[int]) -> "Group":
        """A copy whose frames have their indices in a longer list.

        Args:
            numbers: The new index of each frame given.
        """
        homographies = {numbers[n]: matrix for n, matrix in self.homographies.items()}
        return replace(
            self, homographies=homographies, _steps={numbers[n]: s for n, s in self._steps.items()}
        )

    def to_picture(self, index: int, points: ArrayLike) -> np.ndarray:
        """Where a frame's pixels lie in the picture. Unlike its homography, this follows the lens exactly.

        Args:
            index: The frame's, among those given.
            points: `[..., n, (x, y)]` in the frame.
        """
        before, after = self._steps[index]
        return project(after, undistorted(project(before, np.asarray(points, float)), self._distortion))

    def to_frame(self, index: int, points: ArrayLike) -> np.ndarray:
        """The inverse of `to_picture`.

        Args:
            index: The frame's, among those given.
            points: `[..., n, (x, y)]` in the picture.
        """
        before, after = np.linalg.inv(self._steps[index])
        return project(before, distorted(project(after, np.asarray(points, float)), self._distortion))


class Placement(NamedTuple):
    """A group, with what blending needs. `alignment` and `pairs` number its own `views`."""

    group: Group
    views: list[View]
    alignment: Alignment
    pairs: list[Pair]
    to_picture: np.ndarray


def place(thermograms: Iterable[Thermogram]) -> list[Group]:
    """The groups of overlapping frames that make a flight, the largest first. Nothing is blended.

    Frames that all have nearly one viewpoint, or that match only weakly, are in no group.

    Args:
        thermograms: Frames of roughly flat faces, in any order.
    """
    return [placement.group for placement in placements(views_of(thermograms), cautious=True)]


def place_files(
    files: Sequence[PathLike], reading: Reading | None = None, progress: Progress | None = None
) -> list[Group]:
    """As `place`, for files. Bad files and sequences are in no group.

    The result is empty for over 3,000 files, and for over 48 if no two of a sample of 24 overlap.

    Args:
        files: Camera files. `Group.homographies` is keyed by the index in this list.
        reading: How they are read.
        progress: Is told what is being done, and the finished fraction.
    """
    chosen = reading or Reading()
    views: dict[int, object] = {}

    def view(file: Path) -> View | None:
        count, frames = chosen.frames(file)
        return View.of(next(frames)[1]) if count == 1 or chosen.frame is not None else None

    def load(numbers: Iterable[int]) -> dict[int, View]:
        wanted = [number for number in numbers if number not in views]
        made = each_file(view, [Path(files[number]) for number in wanted], progress, "Placing")
        views.update(zip(wanted, made, strict=True))
        return {number: one for number, one in sorted(views.items()) if isinstance(one, View)}

    if not 1 < len(files) <= MAX_FRAMES:
        return []
    if len(files) > 2 * _PROBES * _RUN:
        starts = np.linspace(0, len(files) - _RUN, _PROBES, dtype=int).tolist()
        if not link_frames(
            list(load(start + n for start in starts for n in range(_RUN)).values()), persist=False
        ):
            return []
    return [placement.group for placement in placements(load(range(len(files))), progress, True)]


def views_of(thermograms: Iterable[Thermogram]) -> dict[int, View]:
    frames = thermograms if isinstance(thermograms, Sequence) else list(thermograms)
    check_frames(len(frames))
    return dict(enumerate(in_threads(lambda n: View.of(frames[n]), range(len(frames)))))


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{count:,} frames are too many for one mosaic; the limit is {MAX_FRAMES:,}")


def placements(
    numbered: Mapping[int, View], progress: Progress | None = None, cautious: bool = False
) -> list[Placement]:
    """Each group, the largest first.

    Where nobody has said that the frames are of a flight, `cautious` passes over groups that may be a series
    from one viewpoint, or pictures of equipment that looks alike.
    """
    progress = progress or silent
    numbers, views = list(numbered), list(numbered.values())
    links = link_frames(views, progress, persist=not cautious)
    done = []
    with threadpool_limits(1, "blas"):  # on such small matrices its threads would only spin
        while links:
            members = connected(len(views), links)
            index = {frame: n for n, frame in enumerate(members)}
            own = {(index[a], index[b]): links.pop((a, b)) for a, b in list(links) if a in index}
            progress(f"Aligning {len(members):,} frames", None)
            if cautious and max(link.strength for link in own.values()) < _CONVINCING:
                continue
            group = [views[n] for n in members]
            alignment = align(group, own, expected_normals(group))
            middles = project(alignment.between(np.arange(len(group)), 0), np.zeros((1, 2)))
            if cautious and np.ptp(middles, axis=0).max() < _TRAVEL:
                continue
            if placement := _placed([numbers[n] for n in members], group, alignment, own):
                done.append(placement)
            else:  # `own` has lost its false links, and may now be several groups
                links |= {(members[a], members[b]): link for (a, b), link in own.items()}
    return sorted(done, key=lambda placement: -len(placement.views))


def _placed(
    numbers: list[int], views: list[View], alignment: Alignment, links: dict[Pair, Link]
) -> Placement | None:
    """None if the worst links prove false, and are taken out of `links`."""
    found, tried = dict(links), set(links)
    for _ in range(2):
        pairs = [pair for pair in _neighbours(views, alignment) if pair not in tried]
        more = in_threads(lambda pair: _closed(views, alignment, *pair), pairs)
        found |= {pair: link for pair, link in zip(pairs, more, strict=True) if link}
        tried |= set(found)
        errors = adjust(alignment, found, views, steps=7, stride=2)
        sides = np.array([max(views[second].texture.shape) for _, second in found])
        false = [pair for pair, error in zip(found, errors / sides, strict=True) if error > _MISFIT]
        for pair in false:
            del found[pair]
        if len(connected(len(views), found)) < len(views):
            for pair in false:
                links.pop(pair, None)
            return None
        if set(pairs) <= tried:
            break
    return _framed(numbers, views, alignment, list(found), float(np.median(errors)))


def _neighbours(views: Sequence[View], alignment: Alignment) -> list[Pair]:
    """For each frame and direction, the frame whose middle is nearest to lying on its edge."""
    middles, pairs = project(alignment.to_face, np.zeros((1, 2)))[:, 0], set()
    for n, (view, to_frame) in enumerate(zip(views, np.linalg.inv(alignment.to_face), strict=True)):
        seen = project(to_frame, middles) / view.half
        near = np.flatnonzero((reach := abs(seen).max(1)) < 1.75)
        near = near[np.argsort(abs(reach[near] - 0.9))]
        near = near[near != n]
        sectors = np.rint(np.arctan2(*seen[near].T) * _SECTORS / (2 * np.pi)) % _SECTORS
        pairs |= {(min(n, m), max(n, m)) for m in near[np.unique(sectors, return_index=True)[1]].tolist()}
    return sorted(pairs)


def _closed(views: Sequence[View], alignment: Alignment, first: int, second: int) -> Link | None:
    """The link between frames that should overlap. Tracking fails where a long loop has not closed yet."""
    guess = alignment.between(first, second)
    if link := track(views[first], views[second], guess):
        return link
    if link := match(views[first], views[second]):
        gap = abs(project(guess, link.points[0]) - link.points[1])
        return link if np.median(gap.max(1)) < 0.1 else None
    return None


def _framed(
    numbers: list[int], views: list[View], alignment: Alignment, pairs: list[Pair], misfit: float
) -> Placement:
    """The picture that holds all frames upright, at the resolution of the median one."""
    site = orient(views, alignment)
    upright = site.upright @ alignment.to_face
    outlines = np.concatenate(
        [view.footprint(to_face, alignment.distortion) for view, to_face in zip(views, upright, strict=True)]
    )
    low, extent = outlines.min(0), np.ptp(outlines, axis=0)
    wanted = np.median([view.resolution(to_face) for view, to_face in zip(views, upright, strict=True)])
    scale = min(wanted, np.sqrt(0.99 * MAX_PIXELS / extent.prod()))
    columns, rows = np.ceil(extent * scale).astype(int).tolist()
    framing = np.array([[scale, 0, -scale * low[0] - 0.5], [0, scale, -scale * low[1] - 0.5], [0, 0, 1]])
    steps, homographies = {}, {}
    for number, view, to_picture in zip(numbers, views, framing @ upright, strict=True):
        steps[number] = (centred := np.linalg.inv(to_pixels(view.shape))), to_picture
        homographies[number] = view.homography(to_picture, alignment.distortion) @ centred
    shrunk = f"The mosaic has {scale / wanted:.0%} of the frames' resolution, to fit {MAX_PIXELS:,} pixels."
    group = Group(
        {number: matrix / abs(matrix[2, 2]) for number, matrix in homographies.items()},
        (rows, columns),
        site.metres and float(site.metres / scale),
        site.georeference(framing),
        misfit,
        (shrunk,) * bool(scale < wanted),
        alignment.distortion,
        steps,
    )
    return Placement(group, views, alignment, pairs, framing @ upright)
