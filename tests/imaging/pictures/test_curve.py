import numpy as np
import pytest

from thermojax.imaging.pictures.curve import LEVELS, Evidence, infer_curve, known_curve, rounding_step
from thermojax.imaging.pictures.readings import Spot

EVEN = np.full(256, 100)


def test_the_spread_from_rounded_limits_matches_a_simulation():
    assert [rounding_step(limits) for limits in [(25, 43), (14.7, 300), (1.234, 5)]] == [1, 0.1, 0]
    low, high = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 100_000))
    found = np.interp(0.25, LEVELS, known_curve((20, 40), "linear", 12**-0.5).std)
    assert found == pytest.approx(np.std(0.75 * low + 0.25 * high), rel=0.01)


@pytest.mark.parametrize(
    "true", [20 + 100 * LEVELS, known_curve((20, 120), "radiance").temperatures, 32 + 45 * LEVELS]
)
def test_two_readings_fix_the_curve_and_without_them_the_interval_is_wide(true):
    spots = [Spot(true[at], LEVELS[at], 0.005) for at in (70, 170)]
    read, unread = (infer_curve(Evidence((20, 120), 0.1, EVEN, "unknown", given)) for given in (spots, []))
    error = np.abs(read.temperatures - true)[30:220]
    assert error.max() < 2.5
    assert (error < 1.645 * read.std[30:220]).all()
    assert unread.std[128] > 2 * read.std[128]


def test_a_reading_of_another_place_moves_nothing():
    wrong = infer_curve(Evidence((20, 40), 0.1, EVEN, "FLIR", [Spot(21, 0.9, 0.01)]))
    none = infer_curve(Evidence((20, 40), 0.1, EVEN, "FLIR"))
    np.testing.assert_allclose(wrong.temperatures, none.temperatures, atol=0.05)


@pytest.mark.parametrize("cap", [1, 3, 8])
@pytest.mark.parametrize(("hot", "share"), [(45, 0.1), (140, 0.15), (70, 0.4)])
def test_the_interval_holds_a_plateau_equalised_scene(hot, share, cap):
    random = np.random.default_rng(0)
    background = 15 + (hot - 15) * random.gamma(3, 0.025, round(50_000 * (1 - share)))
    scene = np.r_[background, random.uniform(15, hot, round(50_000 * share))]
    limits = tuple(np.percentile(scene, [0.1, 99.9]).round(1))
    signal, ends = (1 / np.expm1(1430 / (np.array(t) + 273.15)) for t in (scene.clip(*limits), limits))
    histogram, edges = np.histogram(signal, 256, ends, density=True)
    given = np.r_[0, (1 + np.minimum(histogram * np.ptp(ends), cap)).cumsum()]  # mixed with a linear scale
    level = np.interp(signal, edges, given / given[-1])
    curve = infer_curve(Evidence(limits, 0.1, np.histogram(level, 256, (0, 1))[0], "FLIR camera"))
    error = np.interp(level, LEVELS, curve.temperatures) - scene
    assert np.mean(np.abs(error) < 1.645 * np.interp(level, LEVELS, curve.std)) > 0.8


LINE = known_curve((20, 60), "radiance").temperatures


@pytest.mark.parametrize("counts", [EVEN * (LEVELS < 0.85), np.r_[8000, EVEN[1:]]])
def test_a_scale_that_the_scene_does_not_fit_was_set_by_hand_and_is_linear(counts):
    curve = infer_curve(Evidence((20, 60), 0.1, counts, "FLIR camera"))
    np.testing.assert_allclose(curve.temperatures, LINE)


def test_only_a_reading_lowers_the_hot_colours():
    counts = np.where(LEVELS < 0.5, 300, 30)
    unchecked, checked = (
        infer_curve(Evidence((20, 60), 0.1, counts, "FLIR camera", spots))
        for spots in ([], [Spot(LINE[128] - 5, 0.5, 0.01)])
    )
    assert unchecked.form == checked.form == "histogram-equalised"
    assert (unchecked.temperatures[205:] > LINE[205:] - 0.01).all()
    assert checked.temperatures[205] < LINE[205] - 1


@pytest.mark.parametrize("maker", ["unknown", "unread"])
def test_a_maximum_at_the_upper_limit_is_no_sign_of_a_stretch(maker):
    curve = infer_curve(Evidence((20, 60), 0.1, EVEN, maker, maximum=60))
    np.testing.assert_allclose(curve.temperatures, LINE)
