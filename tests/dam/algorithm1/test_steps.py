import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.filters import threshold_otsu
from skimage.morphology import closing, opening

from thermojax.dam.algorithm1 import Prior, from_grey, segment
from thermojax.dam.algorithm1.steps import open_and_close
from thermojax.errors import InputError
from thermojax.imaging import Thermogram

SQUARE = np.ones((3, 3), bool)
PRIOR = Prior(threshold=31, bias=0.5)
quick = settings(max_examples=60, derandomize=True, deadline=None)


def as_published(temperature, prior):
    share = np.mean(temperature > prior.threshold + prior.bias)
    if share > 0.99:
        return np.ones(temperature.shape, bool), "global"
    if share < 0.01:
        return np.zeros(temperature.shape, bool), "sound"
    low, high, floor = temperature.min(), temperature.max(), prior.threshold - 2 * prior.bias
    if floor > low:
        temperature = np.where(temperature < floor, floor, temperature)
    grey = np.round((temperature - low) / (high - low) * 255).astype(np.uint8)
    return closing(opening(grey > threshold_otsu(grey), SQUARE), SQUARE), "local"


def wall_with_void():
    truth = np.zeros((40, 50), bool)
    truth[10:25, 20:40] = True
    return 30.0 + 4 * truth, truth


@quick
@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.floats(0.3, 1))
def test_morphology_equals_scikit_image(seed, rows, columns, density):
    mask = np.random.default_rng(seed).random((rows, columns)) < density
    np.testing.assert_array_equal(open_and_close(mask), closing(opening(mask, SQUARE), SQUARE))


@quick
@given(st.integers(0, 10**6), st.floats(26, 34), st.floats(0, 2))
def test_follows_the_published_steps(seed, threshold, bias):
    frame = Thermogram(30 + 10 * gaussian_filter(np.random.default_rng(seed).normal(size=(30, 40)), 2))
    mask, verdict = segment(frame, Prior(threshold, bias))
    expected, kind = as_published(frame.temperature.astype(float), Prior(threshold, bias))
    assert verdict == kind
    np.testing.assert_array_equal(mask, expected)


@pytest.mark.parametrize(("warm", "verdict"), [(9, "sound"), (10, "local"), (990, "local"), (991, "global")])
def test_the_limits_are_one_and_ninety_nine_percent(warm, verdict):
    frame = Thermogram(np.where(np.arange(1000) < warm, 34, 30).reshape(20, 50))
    assert segment(frame, PRIOR).verdict == verdict


def test_the_floor_keeps_cold_water_from_taking_the_threshold():
    temperature, truth = wall_with_void()
    temperature[32:] = 10
    frame = Thermogram(temperature)
    np.testing.assert_array_equal(segment(frame, PRIOR).mask, truth)
    np.testing.assert_array_equal(frame.temperature, temperature)


def test_invalid_pixels_count_nowhere():
    temperature, truth = wall_with_void()
    temperature[:5], temperature[15, 30], temperature[35:] = np.nan, np.nan, 500
    frame = Thermogram(temperature, valid=temperature < 100)
    np.testing.assert_array_equal(segment(frame, PRIOR).mask, truth & frame.valid)
    mask, verdict = segment(frame, Prior(20, 1))
    assert verdict == "global"
    np.testing.assert_array_equal(mask, frame.valid)
    assert segment(Thermogram(np.full((4, 4), np.nan)), PRIOR).verdict == "inconclusive"


def test_a_grey_picture_keeps_its_lower_limit():
    frame = from_grey(np.array([[10, 60], [110, 210]], np.uint8), -5, 15)
    np.testing.assert_allclose(frame.temperature, [[-5, 0], [5, 15]])
    np.testing.assert_allclose(from_grey([[7, 7]], 21, 21).temperature, 21)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_grey(np.zeros((4, 4, 3)), 0, 1), "grey levels"),
        (lambda: from_grey([[0, 1]], 30, 20), "in that order"),
        (lambda: from_grey([[1, 1]], 20, 30), "one grey level"),
        (lambda: Prior(np.nan, 1), "threshold"),
        (lambda: Prior(30, -1), "bias"),
        (lambda: segment(np.zeros((4, 4)), PRIOR), "Thermogram"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
