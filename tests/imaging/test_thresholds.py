import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy
from skimage import filters

from thermojax.errors import ComputationError, InputError
from thermojax.imaging import thresholds

METHODS = [thresholds.mean, thresholds.bimodal, thresholds.maximum_entropy, thresholds.otsu]


def two_classes(seed=0):
    rng = np.random.default_rng(seed)
    return np.r_[rng.normal(80, 12, 4000), rng.normal(170, 15, 2000)].reshape(60, 100)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (thresholds.mean, filters.threshold_mean),
        (thresholds.bimodal, filters.threshold_minimum),
        (thresholds.otsu, filters.threshold_otsu),
    ],
)
def test_against_scikit_image(ours, theirs):
    image = two_classes()
    assert ours(image.astype(np.uint8)) == pytest.approx(theirs(image.astype(np.uint8)))
    assert ours(image) == pytest.approx(theirs(image), abs=0.51 * np.ptp(image) / 256)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=2, max_size=200).filter(lambda values: len(set(values)) > 1))
def test_kapur_against_brute_force(values):
    image = np.array(values, np.uint8)

    def total(level):
        classes = image[image <= level], image[image > level]
        return sum(entropy(np.unique(part, return_counts=True)[1]) for part in classes)

    best = max(total(level) for level in np.unique(image)[:-1])
    assert total(thresholds.maximum_entropy(image)) == pytest.approx(best)


@pytest.mark.parametrize("method", METHODS)
def test_units_and_missing_pixels(method):
    image = two_classes(1)
    holed = np.vstack([image / 10 - 30, np.full(100, np.nan)])
    assert method(holed) == pytest.approx(method(image) / 10 - 30)
    assert method(np.full((3, 5), 0.1)) == 0.1
    with pytest.raises(InputError, match="no finite value"):
        method([[np.nan]])


def test_a_bin_is_not_cut_in_two():
    image = np.array([0, 0.003, 1, 1])
    assert (image > thresholds.otsu(image)).tolist() == [False, False, True, True]


def test_one_peak_has_no_valley():
    with pytest.raises(ComputationError, match="two peaks"):
        thresholds.bimodal(np.repeat(np.arange(7), [1, 3, 6, 9, 6, 3, 1]))
