"""What overlapping frames show, with each finding counted once and placed on the map.

Frames are given as their entries of `images` in results.json, which `presentation.describe` makes.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
import shapely

from thermojax.imaging.maps import Georeference, geojson
from thermojax.imaging.rasters import LARGEST_FRAME
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Pose
from thermojax.progress import Progress

if TYPE_CHECKING:
    from thermojax.imaging.mosaics.placing import Group

Image: TypeAlias = Mapping[str, Any]
Located: TypeAlias = Literal["map", "pose", "camera"]

GEOJSON = "findings.geojson"
_LONGEST_PAUSE = 1800.0  # s between the frames of one flight
_PARALLAX = 0.025  # of a frame's longer side: how far from its place a thing off the face may appear
_OVERLAP = 0.3  # of the smaller outline
_DOWNWARD = -60.0  # degrees of pitch, below which a camera is taken to see level ground
_UNNAMED = ("TIFF", "NPY", "CSV", "16-bit PNG")  # formats that do not tell how the camera was carried
_DRONE_CAMERAS = ("dji", "workswell", "micasense", "autel")
_MISFIT = 0.005  # of a frame's longer side
_LONLAT = Georeference("EPSG:4326", (1, 0, -0.5, 0, 1, -0.5))


class Observation(NamedTuple):
    """Something found in one frame.

    Attributes:
        image: The frame's index.
        outline: In that frame's pixels: a polygon's corners `[corner, (x, y)]`, or a Shapely geometry.
        kind: Only observations of the same kind can be one finding.
        priority: The view with the highest stands for the finding. Of equals, it is one that the frame's edge
            does not cut, and the nearest to the middle of its frame.
    """

    image: int
    outline: Any
    kind: Hashable = None
    priority: Any = 0


class Finding(NamedTuple):
    """One thing, however many frames show it.

    Attributes:
        observations: The indices of its observations, the best view first.
        group: The index of its frames' group, or None for a frame that overlaps no other.
        outline: A Shapely geometry in the pixels of the group's picture, or else of the frame. It is the best
            view's, with the others' added if that shows only a part.
        area: That outline's in m², if the scale is known.
        lonlat: The outline or a point in degrees of longitude and latitude, if the files tell.
        located: What `lonlat` is from: the "map" of a mosaic or flight, one frame's "pose", or the position
            of the "camera" alone.
    """

    observations: list[int]
    group: int | None
    outline: Any
    area: float | None
    lonlat: Any
    located: Located | None

    def place(self) -> dict[str, Any]:
        """The `latitude` and `longitude` of its middle, and `located`."""
        middle = self.lonlat and self.lonlat.centroid
        return {
            "latitude": middle and round(middle.y, 8),
            "longitude": middle and round(middle.x, 8),
            "located": self.located,
        }


def find_groups(
    images: Sequence[Image],
    reading: Reading | None = None,
    flight: bool | None = None,
    progress: Progress | None = None,
) -> "list[Group]":
    """The groups of frames that overlap, with their homographies keyed by the index in `images`.

    Mosaics on one map are placed by their coordinates. Other files are read again, and matched by content.

    Args:
        images: The frames. Those of sequences are in no group.
        reading: How their files are read.
        flight: Whether they are one flight. By default a flight is frames of one camera and size with no
            pause of half an hour. Files of handheld cameras are left out: they often show look-alike parts.
        progress: Is told what is being done, and the finished fraction.
    """
    if flight is False:
        return []
    maps, cameras = defaultdict(list), defaultdict(list)
    for number, image in enumerate(images):
        if image["georeference"]:
            maps[image["georeference"]["crs"]].append(number)
        elif image["frames"] == 1 and (flight or _may_be_flown(image)):
            cameras[flight or (image["camera"], image["width"], image["height"])].append(number)
    groups = [_on_one_map(images, numbers) for crs, numbers in maps.items() if crs and len(numbers) > 1]
    for numbers in cameras.values():
        for run in [numbers] if flight else _runs(images, numbers):
            if len(run) > 1:
                from thermojax.imaging.mosaics.placing import MAX_FRAMES, place_files

                for part in (leg.tolist() for leg in np.array_split(run, math.ceil(len(run) / MAX_FRAMES))):
                    found = place_files([images[n]["file"] for n in part], reading, progress)
                    if not (flight or _flown(images[part[0]])):
                        found = _convincing(found, images[part[0]], len(part))
                    groups += [group.renumbered(part) for group in found]
    return groups


def _flown(image: Image) -> bool:
    aimed = (image["pose"] or {}).get("pitch") is not None
    return aimed or (image["camera"] or "").lower().startswith(_DRONE_CAMERAS)


def _may_be_flown(image: Image) -> bool:
    frame = image["width"] * image["height"] <= LARGEST_FRAME
    return frame and (_flown(image) or image["format"] in _UNNAMED)


def _convincing(groups: "list[Group]", image: Image, count: int) -> "list[Group]":
    """Look-alike equipment matches too, but only loosely, and in few of a folder's `count` frames."""
    close = [group for group in groups if group.misfit <= _MISFIT * max(image["width"], image["height"])]
    return close if 2 * sum(len(group.homographies) for group in close) > count else []


def _runs(images: Sequence[Image], numbers: list[int]) -> Iterator[list[int]]:
    """The frames with no time, and those between long pauses."""
    yield [n for n in numbers if not images[n]["time"]]
    timed = [n for n in numbers if images[n]["time"]]
    clocks = np.array(
        [datetime.fromisoformat(images[n]["time"]).replace(tzinfo=None) for n in timed], "M8[ms]"
    )
    order = np.argsort(clocks, kind="stable")
    pauses = np.diff(clocks[order]) / np.timedelta64(1, "s")
    for run in np.split(order, np.flatnonzero(pauses > _LONGEST_PAUSE) + 1):
        yield [timed[n] for n in run]


def _on_one_map(images: Sequence[Image], numbers: list[int]) -> "Group":
    """Tiles or mosaics in the pixels of the first."""
    from thermojax.imaging.mosaics.placing import Group

    places = [Georeference(**images[n]["georeference"]) for n in numbers]
    to_map = [np.reshape([*place.window(0.5, 0.5).transform, 0, 0, 1], (3, 3)) for place in places]
    matrices = {n: np.linalg.solve(to_map[0], own) for n, own in zip(numbers, to_map, strict=True)}
    first = images[numbers[0]]
    return Group(matrices, (first["height"], first["width"]), first["pixel_size_m"], places[0], 0.0)


def merge(
    images: Sequence[Image],
    observations: Sequence[Observation],
    groups: "Sequence[Group]",
    spots: bool = False,
) -> list[Finding]:
    """Sort observations into findings, which come in the order of their best views.

    Observations from different frames are one finding if they overlap on the face. So are those that nearly
    meet, the nearest first, as long as no frame shows both apart.

    Args:
        images: The frames.
        observations: What was found in them.
        groups: From `find_groups`.
        spots: Whether two observations in one frame are always two findings, as peaks are. Otherwise they are
            parts of one if another frame shows it whole.
    """
    group_of = {image: number for number, group in enumerate(groups) for image in group.homographies}
    own = [shapely.make_valid(_geometry(one.outline)) for one in observations]
    on_face, together = list(own), defaultdict(list)
    for n, one in enumerate(observations):
        if (number := group_of.get(one.image)) is not None:
            placed = shapely.transform(own[n], partial(groups[number].to_picture, one.image))
            on_face[n] = shapely.make_valid(placed)
            together[number, one.kind].append(n)
    sets = {n: [n] for n in range(len(observations))}
    for (number, _), members in together.items():
        group = groups[number]
        frames = (images[n] for n in group.homographies if not images[n]["georeference"])
        side = max((max(image["width"], image["height"]) for image in frames), default=0)
        reach = max(_PARALLAX * side, 3 * group.misfit, 2)
        for first, second, overlapping in _pairs([on_face[n] for n in members], reach):
            a, b = members[first], members[second]
            if sets[a] is sets[b] or observations[a].image == observations[b].image:
                continue
            apart = {observations[n].image for n in sets[a]} & {observations[n].image for n in sets[b]}
            if not apart or (overlapping and not spots):
                sets[a].extend(joining := sets[b])
                sets |= dict.fromkeys(joining, sets[a])

    found = []
    for members in {id(members): members for members in sets.values()}.values():
        views = {n: _view(images[observations[n].image], own[n]) for n in members}
        members.sort(key=lambda n: (observations[n].priority, views[n], -n), reverse=True)
        best = observations[members[0]].image
        whole = spots or views[members[0]][0]
        outline = shapely.union_all(
            [on_face[n] for n in members if not whole or observations[n].image == best]
        )
        number = group_of.get(best)
        if number is None:
            size, place = images[best]["pixel_size_m"], images[best]["georeference"]
            place = place and Georeference(**place)
        else:
            size, place = groups[number].pixel_size, groups[number].georeference
        lonlat, located = _located(outline, place, own[members[0]], images[best])
        found.append(Finding(members, number, outline, size and outline.area * size**2, lonlat, located))
    return sorted(found, key=lambda finding: finding.observations[0])


def _geometry(outline: Any) -> Any:
    return outline if isinstance(outline, shapely.Geometry) else shapely.Polygon(outline)


def _projected(shape: Any, homography: np.ndarray) -> Any:
    def moved(points: np.ndarray) -> np.ndarray:
        rays = points @ homography[:, :2].T + homography[:, 2]
        return rays[:, :2] / rays[:, 2:]

    return shapely.make_valid(shapely.transform(shape, moved))


def _pairs(outlines: Sequence[Any], reach: float) -> list[tuple[int, int, bool]]:
    """The outlines within `reach` of each other, the nearest first, and whether they overlap."""
    shapes = np.array(outlines, object)
    first, second = shapely.STRtree(shapes).query(shapes, "dwithin", reach)
    first, second = first[first < second], second[first < second]
    areas, middles = shapely.area(shapes), shapely.centroid(shapes)
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    overlapping = shared > _OVERLAP * np.minimum(areas[first], areas[second])
    apart = shapely.distance(middles[first], middles[second])
    order = [n for n in np.argsort(apart, kind="stable") if overlapping[n] or apart[n] <= reach]
    return list(zip(first[order].tolist(), second[order].tolist(), overlapping[order].tolist(), strict=True))


def _view(image: Image, outline: Any) -> tuple[bool, float]:
    """Whether the outline is clear of the frame's edge, and how central it is."""
    last = np.array([image["width"], image["height"]]) - 1
    low, high = np.reshape(outline.bounds, (2, 2))
    return bool((low >= 1).all() and (high <= last - 1).all()), -float(np.linalg.norm(low + high - last))


def _located(outline: Any, place: Georeference | None, seen: Any, image: Image) -> tuple[Any, Located | None]:
    """In degrees, `outline` on the map `place`, or else what is `seen` in `image`."""
    if place and place.on_earth:
        return _degrees(outline, place), "map"
    if not image["position"]:
        return None, None
    lat, lon = image["position"]["latitude"], image["position"]["longitude"]
    pose = Pose(**image["pose"] or {})
    rotation, down = pose.rotation, pose.pitch is not None and pose.pitch < _DOWNWARD
    if rotation is None or not pose.focal_length or not (pose.distance or (down and (pose.height or 0) > 0)):
        return shapely.Point(lon, lat), "camera"
    middle = np.array([image["width"] - 1, image["height"] - 1]) / 2
    to_camera = np.vstack([np.column_stack([np.eye(2), -middle]) / pose.focal_length, [0, 0, 1]])
    east, north, up = rotation @ to_camera
    if down:
        drop = pose.distance * -rotation[2, 2] if pose.distance else pose.height
        metres = _projected(seen, np.array([east, north, -up / drop]))
    else:  # a face at the rangefinder's distance, whose outline seen from above is no area
        metres = _projected(seen.centroid, np.array([east, north, to_camera[2] / pose.distance]))
    around = Georeference(f"+proj=aeqd +lat_0={lat} +lon_0={lon} +datum=WGS84", _LONLAT.transform)
    return _degrees(metres, around), "pose"


def _degrees(shape: Any, place: Georeference) -> Any:
    return shapely.transform(shape, lambda points: np.column_stack(place.lonlat(*points.T)))


def as_geojson(findings: Sequence[Finding], properties: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """A feature for each finding: in degrees, or if none is on the Earth, in the pixels of its `outline`.

    Args:
        findings: From `merge`.
        properties: Those of each.
    """
    on_earth = any(finding.located for finding in findings)
    shapes = (finding.lonlat if on_earth else finding.outline for finding in findings)
    return geojson(zip(shapes, properties, strict=True), _LONLAT if on_earth else None)
