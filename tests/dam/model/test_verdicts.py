"""Frames on which a verdict could mislead: at the hours of reversal, wholly hollow, or mostly void."""

import numpy as np
import pytest

import thermojax as tj
from thermojax import dam
from thermojax.conduction.volume import solve_disc
from thermojax.dam.scenes import FIELD

PIXEL = 0.02
RADIUS = np.hypot(*(np.mgrid[:64, :80] - np.array([31.5, 39.5])[:, None, None])) * PIXEL


@pytest.fixture(scope="module")
def detector():
    return dam.Detector(dam.sound_wall())


def disc_frame(time, radius, depth, fill=None, gap=0.05):
    slab, seconds = dam.at_time(dam.sound_wall(), time)
    air = tj.AirGap(float(tj.solve(slab).temperature(depth, seconds)))
    disc = solve_disc(slab, radius, depth, gap, fill or air, np.array([seconds]))
    sound = float(tj.solve(slab).temperature(0, seconds))
    return np.asarray(FIELD.observe(sound + np.interp(RADIUS, disc.r, disc.contrast[0]), 0, PIXEL))


@pytest.mark.parametrize(
    ("time", "radius", "depth"), [("20:00", 0.4, 0.06), ("21:00", 0.4, 0.07), ("21:00", 3.0, 0.05)]
)
@pytest.mark.slow(after=1)
def test_hidden_voids_are_inconclusive_while_the_contrast_reverses(detector, time, radius, depth):
    found = detector(disc_frame(time, radius, depth), time, PIXEL)
    assert (found.verdict, found.area_m2) == ("inconclusive", 0)


@pytest.mark.slow
def test_a_shallow_void_is_still_found_while_the_contrast_reverses(detector):
    found = detector(disc_frame("21:00", 0.4, 0.03), "21:00", PIXEL)
    assert dam.iou(found.mask, RADIUS < 0.4) > 0.8
    assert "may not show" in found.notes[-1]


@pytest.mark.slow
def test_the_depth_stated_for_global_hollowing_holds_with_all_error_against_it(detector, tmp_path):
    np.save(tmp_path / "a.npy", np.full(RADIUS.shape, detector.signatures("15:00").sound))
    survey = dam.detect_files(tmp_path / "a.npy", case=dam.sound_wall(), time="15:00", pixel_size=PIXEL)
    depth, error = (survey["images"][0][key] for key in ("global_to_depth_m", "tolerance_k"))
    assert survey.headlines["Global hollowing seen to"] == f"{100 * depth:.0f} cm"
    slab, seconds = dam.at_time(dam.sound_wall(), "15:00")
    layers = [
        tj.Layer(depth, tj.CONCRETE),
        tj.air_gap(0.035, mean_temperature=30),
        tj.Layer(0.965 - depth, tj.CONCRETE),
    ]
    hollow = float(tj.solve(slab.replace(layers=layers)).temperature(0, seconds))
    assert detector(np.full(RADIUS.shape, hollow - error), "15:00", PIXEL).verdict == "global"


@pytest.mark.slow
def test_a_large_strong_void_grows_no_second_region(detector):
    still_air = tj.CONCRETE.replace(conductivity=0.026, density=1.2, specific_heat=1000.0)
    found = detector(disc_frame("15:00", 0.75, 0.03, still_air), "15:00", PIXEL)
    assert len(found.regions) == 1
    assert dam.iou(found.mask, RADIUS < 0.75) > 0.93
    assert abs(found.excess_k) < found.tolerance_k


@pytest.mark.parametrize(
    ("fill", "gap", "depth"),
    [
        (tj.Material(0.6, 1000, 4190), 0.04, 0.035),
        (tj.STILL_AIR, 0.05, 0.08),
        (tj.STILL_AIR.replace(conductivity=0.03), 0.0007, 0.025),
    ],
    ids=["water", "still air", "delamination"],
)
def test_voids_that_are_no_open_cavity_are_found_with_their_depth(detector, fill, gap, depth):
    found = detector(disc_frame("15:00", 0.33, depth, fill, gap), "15:00", PIXEL)
    low, high = found.regions[0].depth_interval_m
    assert dam.iou(found.mask, RADIUS < 0.33) > 0.8
    assert low < depth < high < 2 * low


def test_a_delamination_at_the_depth_called_sound_is_found(detector):
    depth = detector(disc_frame("15:00", 0.1, 0.6), "15:00", PIXEL).sound_to_depth_m
    assert detector(disc_frame("15:00", 0.1, depth, gap=0.001), "15:00", PIXEL).verdict == "local"


@pytest.mark.parametrize("offset", [-14, 0, 273.15])
def test_a_background_far_from_the_prediction_is_noted(detector, offset):
    found = detector(disc_frame("15:00", 0.4, 0.08) + offset, "15:00", PIXEL)
    assert found.verdict == "local"
    assert any("Check the case" in note for note in found.notes) == bool(offset)
