"""Frames, less their drift and vignetting, feathered into one thermogram."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from thermojax.errors import InputError
from thermojax.imaging.mosaics.drift import Drift, solve_drift
from thermojax.imaging.mosaics.placing import Group, Placement, placements, views_of
from thermojax.imaging.mosaics.views import View, distorted, project, to_pixels
from thermojax.imaging.thermogram import Position, Thermogram
from thermojax.progress import Progress, silent
from thermojax.threads import in_threads

_STEP = 8  # pixels between the points at which the smooth warp is computed
_FEATURELESS = 20  # keypoints


@dataclass(frozen=True, eq=False)
class Mosaic:
    """Overlapping frames as one. Lists follow the frames given, with None for each that is left out.

    Attributes:
        thermogram: The face from straight ahead in °C, and NaN where no frame shows it. It has a
            `pixel_size` and a `georeference` where the frames tell them.
        homographies: The 3x3 matrix from each frame's pixel (x, y, 1) to the mosaic's. Pixel centres are
            whole numbers.
        offsets: By how many K the middle of each frame read warmer than the mosaic.
        left_out: Why, by the index of each frame that is not in the mosaic.
        vignetting: By how many K the corners of a frame read warmer than its middle.
        distortion: By what fraction the lens moves a frame's corners outwards; barrel distortion is negative.
        group: Where the frames lie, with the exact mapping between each and the mosaic.
        difference_before: The median difference between overlapping frames as they were read, in K.
        difference_after: The same once drift and vignetting are removed.
    """

    thermogram: Thermogram
    homographies: list[np.ndarray | None] = field(repr=False)
    offsets: list[float | None] = field(repr=False)
    left_out: dict[int, str]
    vignetting: float
    distortion: float
    group: Group = field(repr=False)
    difference_before: float
    difference_after: float
    _drift: Drift = field(repr=False)

    def correction(self, index: int, shape: tuple[int, int]) -> np.ndarray:
        """The K that were subtracted from each pixel of a frame: its drift, and the vignetting.

        Args:
            index: The frame's, among those given.
            shape: Its rows and columns.
        """
        if self.offsets[index] is None:
            raise InputError(f"frame {index} {self.left_out[index]}")
        return self._drift.error(sum(offset is not None for offset in self.offsets[:index]), shape)


def mosaic(thermograms: Iterable[Thermogram], progress: Progress | None = None) -> Mosaic:
    """Join the largest group of overlapping frames of a roughly flat face.

    Args:
        thermograms: Up to 3,000 frames in any order, with or without pose. A sequence that loads each on
            demand, such as `frames` gives, is read twice and never held whole.
        progress: Is told what is being done, and the finished fraction.

    Raises:
        InputError: If no two frames overlap.
    """
    frames = thermograms if isinstance(thermograms, Sequence) else list(thermograms)
    return join(views_of(frames), frames.__getitem__, progress)


def join(views: Mapping[int, View], load: Callable[[int], Thermogram], progress: Progress | None) -> Mosaic:
    """`views` are numbered from 0, and `load` reads the frame with a number again."""
    progress = progress or silent
    if not (groups := placements(views, progress)):
        raise InputError(_nothing_joined(list(views.values())))
    placement, *others = groups
    group, alignment = placement.group, placement.alignment
    apart = {
        number: f"is one of {len(other.group.homographies):,} that overlap only each other"
        for other in others
        for number in other.group.homographies
    }
    progress("Solving for drift", None)
    with threadpool_limits(1, "blas"):
        drift, before, after = solve_drift(placement.views, alignment, placement.pairs)
    offsets = dict(zip(group.homographies, drift.own[:, 0].tolist(), strict=True))
    corners = placement.views[0].grid(2)
    return Mosaic(
        _described(placement, *_blended(placement, drift, load, progress)),
        [group.homographies.get(number) for number in views],
        [offsets.get(number) for number in views],
        {number: apart.get(number, _alone(view)) for number, view in views.items() if number not in offsets},
        float(drift.vignetting(corners).mean()),
        float(alignment.distortion * (corners[0] ** 2).sum()),
        group,
        before,
        after,
        drift,
    )


def _alone(view: View) -> str:
    return (
        "has too little detail to be placed" if len(view.points) < _FEATURELESS else "overlaps no other frame"
    )


def _nothing_joined(views: Sequence[View]) -> str:
    if len(views) < 2:
        return "".join(f"{view.header.name}: " for view in views) + "a mosaic needs two frames or more"
    return (
        f"no two of the {len(views):,} frames, from {views[0].header.name} on, could be joined. They must "
        "show one face from different places, overlap by about a third, and have some detail there"
    )


def _blended(
    placement: Placement, drift: Drift, load: Callable[[int], Thermogram], progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of the frames, and where it is a measurement."""
    numbers, shape = list(placement.group.homographies), placement.group.shape
    total, weights, clipped = (np.zeros(shape, np.float32) for _ in range(3))

    def warped(n: int) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray, np.ndarray | None]:
        frame = load(numbers[n])
        window, places, weight = _warp(placement, n)
        values = cv2.remap(
            frame.temperature - drift.error(n, frame.shape),
            *places,
            cv2.INTER_LINEAR,
            None,
            cv2.BORDER_REPLICATE,
        )
        if frame.valid.all():
            return window, values * weight, weight, None
        weight *= (known := np.isfinite(values))
        invalid = cv2.remap((~frame.valid).view(np.uint8), *places, cv2.INTER_NEAREST)
        return window, np.where(known, values, 0) * weight, weight, invalid * weight

    for n, (window, weighted, weight, invalid) in enumerate(in_threads(warped, range(len(numbers)))):
        progress("Blending", n / len(numbers))
        total[window] += weighted
        weights[window] += weight
        if invalid is not None:
            clipped[window] += 2 * invalid
    with np.errstate(invalid="ignore"):
        return np.divide(total, weights, out=total), clipped < weights


def _warp(
    placement: Placement, n: int
) -> tuple[tuple[slice, ...], tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The part of the mosaic that a frame covers, each pixel's x and y in the frame, and its weight."""
    view, to_picture, distortion = placement.views[n], placement.to_picture[n], placement.alignment.distortion
    outline = view.footprint(to_picture, distortion)
    start = np.maximum(np.floor(outline.min(0)), 0).astype(int)
    size = np.minimum(np.ceil(outline.max(0)) + 1, placement.group.shape[::-1]).astype(int) - start
    # One point more on every side, since `resize` does not extrapolate.
    nodes = (
        first + (np.arange(-1, count // _STEP + 2) + 0.5) * _STEP - 0.5
        for first, count in zip(start, size, strict=True)
    )
    grid = np.stack(np.meshgrid(*nodes), -1)
    pinhole = project(np.linalg.inv(to_picture), grid)
    points = np.nan_to_num(distorted(pinhole, distortion), nan=9).clip(-9, 9)
    # Frames count less where they are far from the face or oblique to it, and so coarse.
    nearness = np.nan_to_num(view.nearness(to_picture, pinhole))
    coarse = *np.moveaxis(project(to_pixels(view.shape), points), -1, 0), nearness
    x, y, weight = (
        cv2.resize(one.astype(np.float32), None, fx=_STEP, fy=_STEP)[_STEP:, _STEP:][: size[1], : size[0]]
        for one in coarse
    )
    for place, count in zip((y, x), view.shape, strict=True):
        weight *= np.maximum(1 - abs(place - (count - 1) / 2) * (2 / count), 0)
    # A high power keeps seams narrow, so that what stands off the face is not seen double.
    weight *= weight
    window = tuple(slice(first, first + count) for first, count in zip(start[::-1], size[::-1], strict=True))
    return window, (x, y), weight * weight


def _described(placement: Placement, temperature: np.ndarray, valid: np.ndarray) -> Thermogram:
    """With what its frames have in common, the time of the middle one, and their median position."""
    headers, group = [view.header for view in placement.views], placement.group
    times = sorted(
        (header.time for header in headers if header.time), key=lambda time: time.replace(tzinfo=None)
    )
    places = [view.position[:2] for view in placement.views if view.position]
    return Thermogram(
        temperature,
        valid,
        format="mosaic",
        camera=headers[0].camera if len({header.camera for header in headers}) == 1 else "",
        time=times[len(times) // 2] if times else None,
        position=Position(*np.median(places, 0).tolist()) if places else None,
        settings=headers[0].settings
        if all(header.settings == headers[0].settings for header in headers)
        else None,
        notes=group.notes,
        pixel_size=group.pixel_size,
        georeference=group.georeference,
    )
