import numpy as np
import pytest

from tests.substation.rectangles import SHAPE, X, frame_of
from thermojax.imaging.boxes.geometry import paired_iou
from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.model import gather
from thermojax.substation.sheds import fit_to_sheds, fit_to_symmetry


def insulator(box, ripple=0.3, pitch=5):
    """It stands on a pipe of its own width and temperature."""
    along, within = frame_of(box)
    sheds = within * ripple * np.cos(2 * np.pi * along * box[2] / pitch)
    return 4.0 * frame_of(box * [1, 1, 2, 1, 1])[1] + sheds + np.random.default_rng(0).normal(0, 0.05, SHAPE)


@pytest.mark.parametrize(("angle", "pitch"), [(0.0, 4), (0.7, 5), (np.pi / 2, 6.5)])
def test_a_loose_box_is_fitted_to_the_sheds(angle, pitch):
    box = np.array([120, 100, 100, 20, angle])
    loose = box + np.array([5, -5, 15, 3, 0.05])
    assert paired_iou(loose, box) < 0.7
    assert paired_iou(fit_to_sheds(insulator(box, pitch=pitch), loose), box) > 0.8
    assert fit_to_sheds(insulator(box, ripple=0), loose) is None


@pytest.mark.parametrize(("score", "judged"), [(0.3, [True]), (0.7, [True, False]), (0.97, [True, False])])
def test_an_unsure_box_is_judged_only_on_sheds(score, judged):
    boxes = np.array([[x, 100, 90, 20, np.pi / 2] for x in (60, 170)])
    frame = insulator(boxes[0]) + insulator(boxes[1], ripple=0)
    profiles = gather(frame, Labels(boxes, ("bushing",) * 2, np.array([score, score]))).profiles
    assert [one.usable for one in profiles] == judged


@pytest.mark.parametrize(("width", "ripple", "used"), [(26, 0, False), (26, 0.3, True), (12, 0, True)])
def test_a_sure_box_on_a_bare_pole_is_not_judged_if_sheds_would_show(width, ripple, used):
    boxes = np.array([[120, 100, 110, width, np.pi / 2]])
    (profile,) = gather(insulator(boxes[0], ripple), Labels(boxes, ("bushing",), np.array([0.97]))).profiles
    assert profile.usable == used


@pytest.mark.parametrize("angle", [0.0, 0.7])
def test_a_box_is_moved_onto_the_axis_of_symmetry(angle):
    box = np.array([120, 100, 100, 20, angle])
    loose = box + np.array([-5 * np.sin(angle), 5 * np.cos(angle), 0, 0, 0.04])
    centred, correlation, _ = fit_to_symmetry(insulator(box), loose)
    assert paired_iou(centred, box) > 0.88 and correlation > 0.6
    assert fit_to_symmetry(insulator(box, ripple=0), loose)[1] < 0.25


def test_a_warm_band_that_is_taken_for_a_flange_is_not_masked():
    boxes = np.array([[120, 100, 100, 20, np.pi / 2], [120, 110, 24, 10, 0]])
    frame = insulator(boxes[0]) + 2 * frame_of(boxes[1])[1]
    (profile,) = gather(frame, Labels(boxes, ("bushing", "flange"), np.array([0.98, 0.7]))).profiles
    assert np.nanmax(profile.celsius) > 5.5


@pytest.mark.parametrize(("joint", "peer", "used"), [(-1.5, 70, False), (1.5, 70, True), (-1.5, 150, True)])
def test_a_box_is_not_used_if_twice_its_peers_length_with_a_cold_joint(joint, peer, used):
    boxes = np.array([[60, 100, 150, 16, np.pi / 2], [170, 100, peer, 16, np.pi / 2]])
    frame = sum(map(insulator, boxes)) + joint * frame_of(np.array([60, 105, 16, 16, 0]))[1]
    profiles = gather(frame, Labels(boxes, ("bushing",) * 2, np.full(2, 0.995))).profiles
    assert [one.usable for one in profiles] == [used, True]


def test_a_tilted_box_on_a_sunlit_part_gives_no_slope():
    box = np.array([120, 100, 150, 20, np.pi / 2])
    frame = frame_of(box)[1] * (5 + 0.2 * (X - 120))
    evidence = gather(frame, Labels(box[None] + [0, 0, 0, 0, 0.02], ("bushing",)))
    (curve,) = evidence.curves["profiles"]
    assert np.nanstd(evidence.levelled(curve)) < 0.01 < 0.1 < np.nanstd(curve.values)
