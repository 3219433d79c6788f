import numpy as np
import pytest

from thermojax.imaging.pictures.curve import LEVELS, infer_curve, known_curve, rounding_step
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
    read, unread = (infer_curve((20, 120), 0.1, EVEN, "other", given, False) for given in (spots, []))
    error = np.abs(read.temperatures - true)[30:220]
    assert error.max() < 2.5
    assert (error < 1.645 * read.std[30:220]).all()
    assert unread.std[128] > 2 * read.std[128]


def test_a_reading_of_another_place_moves_nothing():
    wrong = infer_curve((20, 40), 0.1, EVEN, "FLIR", [Spot(21, 0.9, 0.01)], False)
    none = infer_curve((20, 40), 0.1, EVEN, "FLIR", [], False)
    np.testing.assert_allclose(wrong.temperatures, none.temperatures, atol=0.05)
