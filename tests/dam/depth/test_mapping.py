import json
from datetime import datetime, timedelta

import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal

from thermojax import imaging
from thermojax.conduction.volume import Void, solve_volume
from thermojax.conduction.volume.disc import sound_face
from thermojax.dam import map_depth, sound_wall
from thermojax.dam.depth.mapping import clearance
from thermojax.dam.depth.matched_filters import VoidOutline
from thermojax.dam.voids import WATER
from thermojax.errors import InputError
from thermojax.imaging.camera import Camera

TIMES = 3600 * np.arange(1.0, 12)
PIXEL = 0.04
CAMERA = Camera(noise=0.05, bias=2, gradient=1, texture=0.25, stains=2)
SHALLOW, DEEP = np.s_[6:13, 5:12], np.s_[18:34, 18:36]


def filmed(surfaces):
    return [CAMERA.observe(surface, seed, PIXEL, surface_seed=7) for seed, surface in enumerate(surfaces)]


@pytest.fixture(scope="module")
def surfaces():
    footprints = np.zeros((2, 40, 44))
    footprints[0][SHALLOW] = footprints[1][DEEP] = 1
    voids = [Void(footprints[0], 0.04, 0.005), Void(footprints[1], 0.1, 0.05)]
    return np.asarray(solve_volume(sound_wall().slab, voids, PIXEL, TIMES).surface)


@pytest.fixture(scope="module")
def frames(surfaces):
    return filmed(surfaces)


def test_stamped_files_in_any_order_give_each_void_its_depth(frames, tmp_path):
    for name, frame, seconds in zip("kcafjbeihdg", frames, TIMES, strict=True):
        stamp = datetime(2023, 7, 15, 7) + timedelta(seconds=seconds)
        imaging.write(imaging.Thermogram(frame, time=stamp), tmp_path / f"{name}.tiff")
    map_depth(tmp_path, pixel_size=PIXEL, out=tmp_path / "out")
    depth, spread = (tifffile.imread(tmp_path / "out" / f"{name}.tiff") for name in ("depth", "uncertainty"))
    assert np.nanmedian(depth[SHALLOW]) == pytest.approx(0.04, rel=0.1)
    assert np.nanmedian(depth[DEEP]) == pytest.approx(0.1, rel=0.1)
    assert (np.isnan(spread) == np.isnan(depth)).all()
    deep, shallow = json.loads((tmp_path / "out" / "results.json").read_text())["regions"]
    assert deep["area_m2"] == pytest.approx(16 * 18 * PIXEL**2, rel=0.15)
    assert deep["depth_interval_m"][0] < 0.1 < deep["depth_interval_m"][1]
    assert 0.11 / 1.5 < shallow["resistance_m2k_w"] < 0.11 * 1.5


def test_a_void_full_of_water_is_not_taken_for_a_deeper_gap():
    footprints = np.zeros((2, 40, 44))
    footprints[0][DEEP] = 1
    voids = [Void(footprint, 0.05, 0.06, WATER) for footprint in footprints]  # two, to share a compilation
    frames = filmed(np.asarray(solve_volume(sound_wall().slab, voids, PIXEL, TIMES).surface))
    (region,) = map_depth(frames, pixel_size=PIXEL, times=TIMES, aligned=True).regions
    assert region.interval[0] < 0.05 < region.interval[1] and region.wet > 0.9
    assert region.depth == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("cause", ["box", "panel", "dark patch"])
def test_what_lies_on_the_surface_gets_no_depth(surfaces, cause):
    seconds = np.arange(0.0, TIMES[-1] + 1, 60)
    ambient = 20 + 40 * np.sin(2 * np.pi * seconds / 86400)
    wall = sound_face(sound_wall().slab, TIMES)
    if cause == "dark patch":  # it absorbs a third more
        contrast, blur = (wall - 20) / 3, 0.05
    else:  # a lumped heat capacity, which follows the ambient temperature
        lag = np.exp(-60 / {"box": 300, "panel": 6000}[cause])
        contrast, blur = 20 + signal.lfilter([1 - lag], [1, -lag], ambient - 20)[60::60] - wall, 0.02
    place = np.zeros((40, 20))
    place[12:28, 4:16] = 1
    beside = wall[:, None, None] + contrast[:, None, None] * ndimage.gaussian_filter(place, blur / PIXEL)
    series = filmed(np.concatenate([surfaces, beside], 2))
    mapped = map_depth(series, pixel_size=PIXEL, times=TIMES, aligned=True)
    assert [region.depth for region in mapped.regions] == pytest.approx([0.1, 0.04], rel=0.15)
    assert "an object, a stain or shade" in mapped.notes[0] and "column 5" in mapped.notes[0]


@pytest.mark.parametrize("cooling", [30, 6], ids=["sky", "shade"])
def test_what_is_not_wall_is_left_out(frames, cooling):
    series = [
        np.c_[frame, frame[:, :-5:-1].repeat(5, 1) - cooling * np.sin(seconds / 15_000)]
        for frame, seconds in zip(frames, TIMES, strict=True)
    ]
    mapped = map_depth(series, pixel_size=PIXEL, times=TIMES, aligned=True)
    assert [region.depth for region in mapped.regions] == pytest.approx([0.1, 0.04], rel=0.15)
    assert np.isnan(mapped.depth[:, 44:]).all() and "left out as sky" in mapped.notes[-1]


def test_numbered_files_follow_their_numbers_and_dead_pixels_stay_unknown(frames, tmp_path):
    for number, frame in enumerate(frames, 1):
        damaged = frame.copy()
        damaged[25, 20 + number] = np.nan
        np.save(tmp_path / f"frame{number}.npy", damaged)
    found = map_depth(tmp_path, pixel_size=PIXEL, times=",".join(f"{hour}:00" for hour in range(8, 19)))
    assert np.isnan(found.depth[25, 21:32]).all()
    assert [region.depth for region in found.regions] == pytest.approx([0.1, 0.04], rel=0.1)


@pytest.mark.slow
def test_a_camera_that_moves_is_followed_and_frames_of_another_wall_are_named(frames):
    moved = [
        ndimage.shift(frame, (n % 3, -(n % 4)), order=1, mode="nearest") for n, frame in enumerate(frames)
    ]
    moved[6] = CAMERA.observe(np.full((40, 44), 36.0), 0, PIXEL, surface_seed=8)
    found = map_depth(moved, pixel_size=PIXEL, times=TIMES)
    assert [region.depth for region in found.regions] == pytest.approx([0.1, 0.04], rel=0.1)
    assert "Left out, as they cannot be aligned: frame 7." in found.notes
    with pytest.raises(InputError, match="frame 3: cannot be aligned"):
        map_depth(moved[4:9], pixel_size=PIXEL, times=TIMES[4:9])


def test_vignetting_that_drifts_is_no_void(frames):
    down, across = np.mgrid[-1:1:40j, -1:1:44j]
    drift = np.random.default_rng(0).normal(0, 0.3, (11, 1, 1)) * (down**2 + across**2)
    found = map_depth(frames + drift, pixel_size=PIXEL, times=TIMES)
    assert [region.depth for region in found.regions] == pytest.approx([0.1, 0.04], rel=0.1)


@pytest.mark.parametrize(
    ("first", "second", "depths"),
    [(np.s_[:, :15], np.s_[:, 15:30], (0.08, 0.08)), (np.s_[10:30, 5:22], np.s_[10:30, 22:39], (0.04, 0.1))],
    ids=["along one side", "stepped"],
)
def test_awkward_voids(first, second, depths):
    footprints = np.zeros((2, 40, 44))
    footprints[0][first] = footprints[1][second] = 1
    voids = [Void(footprint, depth, 0.05) for footprint, depth in zip(footprints, depths, strict=True)]
    surfaces = np.asarray(solve_volume(sound_wall().slab, voids, PIXEL, TIMES).surface)
    found = map_depth(filmed(surfaces), pixel_size=PIXEL, times=TIMES).depth
    assert [np.nanmedian(found[part]) for part in (first, second)] == pytest.approx(depths, rel=0.1)
    assert (np.isfinite(found) == footprints.any(0)).mean() > 0.93


def test_stains_and_bias_are_no_void():
    found = map_depth(filmed(np.full((11, 40, 44), 20.0)), pixel_size=PIXEL, times=TIMES)
    assert np.isnan(found.depth).all()
    assert found.reach > 0.15


@pytest.mark.parametrize(
    ("count", "times", "cause"),
    [
        (3, TIMES[::4], "too short"),
        (11, TIMES / 12, "too short"),
        (11, TIMES[1:], "11 frames"),
        (11, None, "stamp"),
    ],
)
def test_unusable_series_are_refused(count, times, cause):
    with pytest.raises(InputError, match=cause):
        map_depth(np.zeros((count, 16, 16)), pixel_size=PIXEL, times=times)


def test_clearance_of_a_disc_and_of_a_strip_that_leaves_the_frame():
    rows, columns = np.ogrid[-60:61, -60:61]
    disc, strip = np.hypot(rows, columns) < 30, abs(rows + 0 * columns) < 10
    for mask, left, radius in ((disc, 1, 30), (strip, 0, 9.5 * np.pi / 2)):
        outline = VoidOutline(np.s_[1:122, left : left + 121], mask, mask, None)
        assert clearance(outline, (123, 121 + 2 * left))[60, 60] == pytest.approx(radius, rel=0.02)
