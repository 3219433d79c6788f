"""Finding voids with no case: on drawn frames whose truth is known, and on real ones."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import thermojax as tj
from thermojax import dam, imaging
from thermojax.dam.scenes import FIELD
from thermojax.imaging.masks import as_region, region_mask

Y, X = np.indices((160, 200))
DISC, CORNER = (
    np.hypot(X - 60, Y - 90) < 22,
    (abs(X - 140) < 25) & (abs(Y - 70) < 45) & ((X > 140) | (Y > 90)),
)


def wall(*voids, seed=0, texture=0.1):
    contrast = sum((k * ndimage.gaussian_filter(mask * 1.0, 2.5) for mask, k in voids), np.zeros(X.shape))
    return FIELD.replace(texture=texture).observe(25 + contrast, seed, 0.01)


@settings(max_examples=6, deadline=None, derandomize=True)
@example(40, 0.68359375, 4, -1, 75)  # an outline that strays from the edge fits as well
@given(st.floats(12, 40), st.floats(0.6, 1), st.floats(0.8, 8), st.sampled_from([-1, 1]), st.integers(0, 99))
def test_an_ellipse_of_either_sign_is_outlined(radius, aspect, contrast, sign, seed):
    truth = np.hypot((X - 95) * aspect, Y - 80) < radius
    found = dam.detect(wall((truth, sign * contrast), seed=seed))
    assert found.verdict == "local" and dam.iou(found.mask, truth) > 0.8
    assert found.regions[0].contrast_k == pytest.approx(sign * contrast, rel=0.25)
    assert (found.area_m2, found.regions[0].depth_m) == (None, None)


def test_a_void_need_not_be_convex():
    assert dam.iou(dam.detect(wall((CORNER, 2))).mask, CORNER) > 0.8


@pytest.mark.parametrize(
    ("options", "signs"),
    [({}, {1, -1}), ({"expect": "cool"}, {-1}), ({"time": "14:00"}, {1}), ({"time": "23:00"}, {-1})],
)
def test_the_sign_is_given_or_comes_from_the_time(options, signs):
    found = dam.detect(wall((DISC, 1), (np.fliplr(DISC), -1)), **options)
    assert {np.sign(region.contrast_k) for region in found.regions} == signs


@pytest.mark.parametrize(
    ("other", "contrast", "blur"),
    [
        (Y < 12, -30, 0.7),
        (Y > 110, -9, 1),
        (X + Y / 3 > 150, -5, 3),
        ((X > 120) & (X < 170) & (abs(Y - 60) < 30), 5, 0.5),
    ],
    ids=["sky", "water", "shadow", "window"],
)
def test_what_is_not_wall_is_left_out_and_hides_no_void(other, contrast, blur):
    added = contrast * ndimage.gaussian_filter(other * 1.0, blur)
    found = dam.detect(wall(texture=0.25) + added)
    assert (found.verdict, found.mask.any()) == ("inconclusive", False)
    assert found.wall[other].mean() < 0.05 < 0.8 < found.wall[~other].mean()
    void = np.hypot(X - 55, Y - 60) < 22
    assert dam.iou(dam.detect(wall((void, 1)) + added).mask, void) > 0.8


def test_a_slab_in_warm_surroundings_is_not_its_own_void():
    slab = ndimage.gaussian_filter(((abs(X - 90) < 75) & (abs(Y - 80) < 62)) * 1.0, 1.2)
    assert dam.iou(dam.detect(wall((DISC, 0.8)) + 6 * (1 - slab)).mask, DISC) > 0.8


def test_a_faint_void_is_found_on_a_slab_in_rougher_surroundings():
    slab = ndimage.gaussian_filter(np.pad(np.ones(X.shape), 70), 2)
    ground = 31 + 4 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=slab.shape), 2)
    image = slab * np.pad(wall((DISC, 0.6), (np.fliplr(DISC), 1.4)), 70, "edge") + (1 - slab) * ground
    assert dam.iou(dam.detect(image).mask, np.pad(DISC | np.fliplr(DISC), 70)) > 0.8


def test_a_joint_is_not_wall_and_cuts_no_void():
    joint = abs(Y - 85 - X / 20) < 1.5
    found = dam.detect(wall((DISC, 1.5)) - 2.5 * ndimage.gaussian_filter(joint * 1.0, 0.7))
    assert dam.iou(found.mask, DISC) > 0.85 and found.wall[joint & ~DISC].mean() < 0.2


@pytest.mark.parametrize(
    "cooled",
    [X + Y / 3 < 92, 90 + 8 * np.sin(X / 12) < Y, (abs(X - 62) < 5) & (Y > 20)],
    ids=["shadow", "ragged shadow", "wet streak"],
)
def test_a_void_that_a_shadow_or_a_streak_crosses_is_found_whole(cooled):
    void = np.hypot(X - 60, Y - 90) < 28
    found = dam.detect(wall((void, 2), (cooled, -5)))
    assert len(found.regions) == 1 and dam.iou(found.mask, void) > 0.8
    assert not dam.detect(wall((cooled, -5))).regions


def test_a_warm_pane_without_the_walls_texture_is_no_void():
    pane = ndimage.gaussian_filter(DISC * 1.0, 2)
    image = wall(texture=0.25)
    assert not dam.detect(image + pane * (image.mean() + 2 - image)).regions


@pytest.mark.parametrize(
    "drawn", ["abc", {"shapes": [3]}, {"shapes": 3}, {"type": "LineString", "coordinates": [[0, 0], [9, 9]]}]
)
def test_a_region_without_polygons_is_refused(drawn, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(drawn))
    with pytest.raises(tj.InputError, match=r"bad\.json: cannot be read as polygons"):
        dam.Detector(region=tmp_path / "bad.json")


def test_labelme_circles_and_rectangles_are_regions():
    shapes = {"circle": [[60, 90], [82, 90]], "rectangle": [[170.5, 20.5], [150.5, 10.5]]}
    region = as_region({"shapes": [{"shape_type": kind, "points": at} for kind, at in shapes.items()]})
    box = (abs(X - 160.5) < 10) & (abs(Y - 15.5) < 5)
    assert dam.iou(region_mask(region, X.shape, None), DISC | box) > 0.98


def test_a_long_strip_is_reported_and_one_pixel_shows_nothing(tmp_path):
    np.save(tmp_path / "strip.npy", np.tile(wall()[:16], 130))
    np.save(tmp_path / "pixel.npy", np.where(X + Y, np.nan, 20))
    pixel, strip = dam.detect_files(tmp_path, tmp_path / "out", flight=False)["images"]
    assert pixel["reason"].startswith("Too little") and strip["wall_fraction"] > 0.9


def test_a_wet_streak_is_seepage():
    streak = (abs(X - 100) < 6 + Y / 30) & (Y > 20)
    found = dam.detect(wall((streak, -4)), pixel_size=0.01)
    (wet,) = found.seepage
    assert not found.regions
    assert (wet.area_m2, wet.contrast_k) == pytest.approx((streak.sum() * 1e-4, -4), rel=0.15)


@pytest.mark.parametrize("name", ["left.png", "left.json"])
def test_a_region_is_a_picture_or_polygons(name, tmp_path):
    Image.fromarray(X < 100).save(tmp_path / "left.png")
    (tmp_path / "left.json").write_text(json.dumps([[[0, 0], [100, 0], [100, 160], [0, 160]]]))
    image = wall((DISC, 1), (np.fliplr(DISC), 1))
    assert dam.iou(dam.detect(image, region=tmp_path / name).mask, DISC) > 0.85
    with pytest.raises(tj.InputError, match="200 x 100 pixels, but the region's mask has 200 x 160"):
        dam.detect(image[:100], region=tmp_path / "left.png")


def test_a_mosaic_by_windows_lists_each_void_once_on_the_map(tmp_path, monkeypatch):
    monkeypatch.setattr("thermojax.dam.model.detector.LARGEST_FRAME", 100)
    monkeypatch.setattr("thermojax.dam.model.detector._WINDOW", 192)
    across = np.hypot(X - 120, Y - 90) < 15
    place = imaging.Georeference("EPSG:32633", (0.02, 0, 500_000 - 2.41, 0, -0.02, 1.81))
    imaging.write(imaging.Thermogram(wall((DISC, 1), (across, 1)), georeference=place), tmp_path / "map.tiff")
    result = dam.detect_files(tmp_path / "map.tiff", tmp_path / "out")
    areas = [finding["area_m2"] for finding in result["findings"]]
    assert areas == pytest.approx([np.pi * 0.44**2, np.pi * 0.3**2], rel=0.15)
    feature = json.loads((tmp_path / "out/findings.geojson").read_text())["features"][1]
    # The zone's meridian crosses the equator there.
    assert np.mean(feature["geometry"]["coordinates"][0], 0) == pytest.approx([15, 0], abs=1e-6)


def test_a_real_sound_facade_is_hardly_marked_and_a_flight_counts_a_void_once(real_data, tmp_path):
    result = dam.detect_files(sorted((real_data / "facade").iterdir())[3:6], tmp_path)
    for image in result["images"]:
        assert sum(region["pixels"] for region in image["regions"]) < 0.02 * 640 * 512
    # The door's letter plate looks like one, in all three.
    assert max(finding["views"] for finding in result["findings"]) == 3
    assert "Map of 3 frames" in (tmp_path / "report.html").read_text("utf-8")


def test_both_patches_of_the_real_specimen_are_found(real_data):
    for file in sorted((real_data / "lab-wall").iterdir())[-3:]:
        mask = dam.detect(imaging.read(file, range=(20, 30), bar_palette="grey")).mask
        assert mask[269, 337] and mask[190, 365] and mask[130:310, 270:440].mean() < 0.25
