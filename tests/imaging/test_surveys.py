import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage

from thermojax import imaging
from thermojax.imaging import Georeference, Pose, Position, Thermogram
from thermojax.imaging.mosaics.placing import Group
from thermojax.imaging.presentation import describe
from thermojax.imaging.surveys import Observation, merge

PLACE = Georeference("EPSG:32633", (0.05, 0, 500_000, 0, -0.05, 5_000_000))
# The second frame starts 100 pixels right of the first.
PAIR = Group({0: np.eye(3), 1: np.array([[1, 0, 100], [0, 1, 0], [0, 0, 1]])}, (200, 300), 0.1, None, 0.5)


def image(**facts):
    return describe(Path("a"), Thermogram(np.zeros((201, 201)), **facts))


def merged(*boxes, **options):
    seen = [
        Observation(frame, shapely.box(left, 90, right, 110), *kind) for frame, left, right, *kind in boxes
    ]
    return merge([image()] * 3, seen, [PAIR], **options)


def test_the_whole_view_stands_for_a_finding():
    one, other = merged((0, 180, 200), (1, 80, 130), (2, 80, 130))
    assert (one.observations, one.group, one.area) == ([1, 0], 0, pytest.approx(10))
    assert (other.observations, other.group, other.area) == ([2], None, None)


def test_views_that_are_all_cut_are_added_up():
    (one,) = merged((0, 50, 200), (1, 0, 150))
    assert one.outline.bounds == (50, 90, 250, 110)


def test_what_one_frame_shows_apart_stays_apart():
    found = merged((0, 150, 152), (0, 154, 156), (1, 51, 53), (1, 55, 57))
    assert sorted(sorted(one.observations) for one in found) == [[0, 2], [1, 3]]
    assert len(merged((0, 150, 160, "warm"), (1, 50, 60, "cool"))) == 2
    pieces = (0, 120, 130), (0, 150, 160), (1, 20, 60)
    assert (len(merged(*pieces)), len(merged(*pieces, spots=True))) == (1, 2)


@pytest.mark.parametrize(
    "pose, east, north",
    [
        (Pose(90, -90, 0, height=50, focal_length=100), 0, -25),  # the frame's right is south
        (Pose(-90, -90, 180, height=80, distance=50, focal_length=100), 0, -25),
        (Pose(0, 0, 0, distance=20, focal_length=100), 10, 20),
        (Pose(0, 0, 0, height=50, focal_length=100), 0, 0),  # the distance is unknown
    ],
)
def test_one_frame_is_located_by_its_pose(pose, east, north):
    frame = image(pose=pose, position=Position(60, 10))
    place = merge([frame], [Observation(0, shapely.box(149, 99, 151, 101))], [])[0].place()
    metres = (place["longitude"] - 10) * 55_800, (place["latitude"] - 60) * 111_412
    assert metres == pytest.approx((east, north), abs=0.01)
    assert place["located"] == ("pose" if north else "camera")


def face(shape, spots, texture=0.0):
    values = 20 + texture * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    y, x = np.ogrid[: shape[0], : shape[1]]
    return sum(
        (rise * np.exp(-((x - a) ** 2) / 18) * np.exp(-((y - b) ** 2) / 18) for a, b, rise in spots), values
    )


def test_a_flight_counts_each_spot_once(tmp_path):
    values = face((200, 400), [(150, 60, 30), (220, 140, 20), (380, 100, 12)], texture=3)
    for n, left in enumerate(range(0, 161, 80)):
        time = datetime(2024, 5, 1, 12) + timedelta(seconds=2 * n)
        imaging.write(Thermogram(values[:, left : left + 240] + n / 2, time=time), tmp_path / f"{n}.tif")
    imaging.write(Thermogram(values[:, 40:280], time=datetime(2024, 6, 1)), tmp_path / "later.tif")
    criteria = imaging.Criteria(ambient=20)
    done = imaging.inspect_files(tmp_path, tmp_path / "out", criteria=criteria)
    rows = [(Path(row["file"]).stem, row["views"]) for row in done["findings"]]
    assert rows == [("1", 2), ("later", 1), ("2", 3), ("later", 1), ("2", 1)]
    assert [spot["finding"] for spot in done["images"][0]["findings"]] == [1, 3]
    assert (
        sum(done["counts"].values()) == 5 == len((tmp_path / "out/findings.csv").read_text().splitlines()) - 1
    )
    assert len(imaging.inspect_files(tmp_path / "?.tif", criteria=criteria, flight=False)["findings"]) == 6


def test_look_alike_switches_are_no_flight(real_data, tmp_path):
    for number in 8, 10, 378, 382, 386, 391:
        counts = np.array(Image.open(real_data / f"substation-counts/raw/sub_{number:03}.png"), np.float32)
        np.save(tmp_path / f"{number:03}.npy", 20 + 50 * (counts - np.median(counts)) / np.ptp(counts))
    assert {row["views"] for row in imaging.inspect_files(tmp_path)["findings"]} == {1}


def test_a_mosaic_and_its_tile_give_each_spot_once_on_the_map(tmp_path):
    # More than a frame's allowance, some on the seams between windows.
    spots = [(x, y, 30 + x / 100 + y / 10_000) for x in range(128, 1300, 192) for y in (255, 512, 1000)]
    mosaic = Thermogram(face((1100, 1300), spots), georeference=PLACE)
    imaging.write(mosaic, tmp_path / "a.tif")
    imaging.write(imaging.Raster.of(mosaic).part(60, 200, 160, 120), tmp_path / "b.tif")
    imaging.inspect_files(
        tmp_path, tmp_path / "out", criteria=imaging.Criteria(reference=imaging.Box(0, 0, 9, 9))
    )
    features = json.loads((tmp_path / "out/findings.geojson").read_text())["features"]
    assert (
        len(features) == len(spots) and sum(one["properties"]["views"] for one in features) == len(spots) + 1
    )
    for feature, (x, y, rise) in zip(features, sorted(spots, reverse=True), strict=True):
        middle = shapely.geometry.shape(feature["geometry"]).centroid
        assert PLACE.pixels(middle.x, middle.y) == pytest.approx((x, y), abs=0.01)
        assert feature["properties"]["rise_k"] == pytest.approx(rise, abs=0.01)
        assert feature["properties"]["area_m2"] == pytest.approx(np.pi * 18 * np.log(2) * 0.05**2, rel=0.1)
