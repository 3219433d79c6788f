import numpy as np
import pytest

from tests.substation.rectangles import SHAPE, X, Y, frame_of, rectangles
from thermojax.errors import InputError
from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.model import gather
from thermojax.substation.phases import PHASES, PROFILES, SECTIONS
from thermojax.substation.profiles import POSITIONS
from thermojax.substation.strips import points_of

UP = np.pi / 2
BOX = [120, 100, 128, 16, UP]  # from y = 36 to 164


def painted(*parts):
    """Each part is a box, a class, and its °C or a function of the fraction of its length."""
    temperature = np.zeros(SHAPE)
    for box, _, celsius in parts:
        along, within = frame_of(box)
        temperature = np.where(within, celsius(along) if callable(celsius) else celsius, temperature)
    return temperature, Labels(np.array([part[0] for part in parts]), tuple(part[1] for part in parts))


@pytest.mark.parametrize("angle", [0.0, 0.6, UP, 2.9])
def test_a_profile_is_the_temperature_along_the_centreline(angle):
    (profile,) = gather(*painted(([*BOX[:4], angle], "bushing", lambda s: 20 + 2 * s))).profiles
    known = np.isfinite(profile.celsius)
    assert known.mean() > 0.9
    assert profile.incomplete_cause is None
    assert profile.celsius[known] == pytest.approx(20 + 2 * POSITIONS[known], abs=0.05)


def test_another_part_stays_out():
    evidence = gather(*painted((BOX, "bushing", 20), ([120, 68, 50, 16, 0], "grading_ring", 30)))
    celsius = evidence.profiles[0].celsius
    assert np.isnan(celsius[np.abs(POSITIONS - 0.25) < 0.06]).all()
    assert np.nanmax(np.abs(celsius - 20)) < 1e-4


@pytest.mark.parametrize(("slope", "celsius"), [(0, 24), (0.8, 23), (-0.4, 15)])
def test_a_conductor_stays_out_but_a_band_as_thin_stays_in(slope, celsius):
    temperature, labels = painted((BOX, "bushing", lambda s: 20 + 2 * (np.abs(s - 0.8) < 0.015)))
    temperature[np.abs(Y - 80 - slope * (X - 120)) < 1.5] = celsius
    profile = gather(temperature, labels).profiles[0].celsius
    assert np.nanmax(np.abs(profile[POSITIONS < 0.7] - 20)) < 0.05
    assert np.nanmax(profile) > 21.2


@pytest.mark.parametrize("box", [[120, 45, 90, 16, UP], [120, 26, 128, 16, UP]], ids=["clipped", "whole"])
def test_a_cut_part_is_incomplete_and_compared_place_for_place(box):
    _, labels = painted((box, "bushing", 0), ([60, 100, 128, 16, UP], "bushing", 0))
    temperature, _ = painted(
        *(([x, y, 128, 16, UP], "bushing", lambda s: 20 + 4 * s) for x, y in ((120, 26), (60, 100)))
    )
    evidence = gather(temperature, labels)
    assert [profile.incomplete_cause for profile in evidence.profiles] == [None, "cut by the frame"]
    assert np.nanmax(np.abs(evidence.curves[PHASES][0].values)) < 0.1


def test_sections_and_phases_are_matched_by_geometry():
    places = [(60, 60), (60, 130), (110, 65), (110, 135), (160, 140)]
    parts = [([x, y, 60, 12, UP], "bushing", 20 + n) for n, (x, y) in enumerate(places)]
    evidence = gather(*painted(*parts, ([210, 100, 170, 28, UP], "bushing", 40)))
    assert evidence.stacks == [[0, 1], [2, 3], [4], [5]]
    assert {curve.parts for curve in evidence.curves[PHASES]} == {(2, 0), (3, 1), (4, 1), (4, 3)}
    assert {curve.parts for curve in evidence.curves[SECTIONS]} == {(1, 0), (3, 2)}


def test_a_part_boxed_twice_is_one_part():
    evidence = gather(*painted((BOX, "bushing", 20), ([121, 101, 124, 15, UP], "bushing", 20)))
    assert [profile.incomplete_cause for profile in evidence.profiles] == [None]


@pytest.mark.parametrize(
    ("box", "name", "cause"),
    [(BOX, "pylon", "unknown class 'pylon'"), ([400, *BOX[1:]], "bushing", "outside")],
)
def test_bad_boxes_are_refused(box, name, cause):
    with pytest.raises(InputError, match=cause):
        gather(rectangles(0)[0], Labels(np.array([box]), (name,)))


def test_a_box_that_runs_onto_a_cold_fitting_is_cut_short():
    temperature, labels = painted((BOX, "bushing", lambda s: np.where(s < 0.09, 16, 20)))
    assert np.nanmin(gather(temperature, labels).profiles[0].celsius) > 19.8


def test_a_fitting_that_its_box_does_not_cover_is_cut_off_too():
    temperature, _ = painted((BOX, "bushing", lambda s: np.where(s < 0.22, 16, 20)))
    end = np.array(
        [*points_of(np.array(BOX), np.array([-0.42 * BOX[2]]), np.zeros(1))[0, 0], 0.16 * BOX[2], 30, BOX[4]]
    )
    (profile,) = gather(temperature, Labels(np.array([BOX, end]), ("bushing", "flange"))).profiles
    assert np.nanmin(profile.celsius) > 19.8


def test_a_part_of_low_confidence_is_incomplete_and_masks_no_other():
    boxes = np.array([[x, 60, 80, 14, np.pi / 2] for x in (30, 32, 80)])
    evidence = gather(np.full((120, 120), 20.0), Labels(boxes, ("bushing",) * 3, np.array([0.99, 0.6, 0.7])))
    assert [(one.box[0], one.incomplete_cause) for one in evidence.profiles] == [
        (30, None),
        (80, "found with too little certainty"),
    ]
    assert len(evidence.curves[PROFILES]) == 1
