import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from thermojax.errors import InputError
from thermojax.learning.calibration import calibration_error, coverage, spread_scale, temperature_scale


@given(st.floats(0.01, 100), st.floats(0.5, 0.99))
def test_heavy_tails_get_their_own_quantile_and_fresh_errors_are_covered(size, level):
    rng = np.random.default_rng(0)
    std = rng.uniform(0.1, 3, (2, 50_000))
    errors = size * std * rng.laplace(size=std.shape)
    factor = spread_scale(errors[0], std[0], level)
    assert factor == pytest.approx(-size * np.log(1 - level) / stats.norm.ppf(0.5 + level / 2), rel=0.03)
    assert coverage(errors[1], factor * std[1], level) == pytest.approx(level, abs=0.01)


def test_a_small_sample_takes_the_conformal_rank_and_skips_nan():
    errors = [*range(1, 20), np.nan]
    assert spread_scale(errors, 1.0) == pytest.approx(18 / stats.norm.ppf(0.95))
    assert coverage([0, 1, -2, np.nan], [0, 1, 1, 1]) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("errors", "std", "level", "cause"),
    [
        ([1] * 8, 1, 0.9, "too few"),
        ([1] * 20, 0, 0.9, "zero"),
        ([1] * 20, -1, 0.9, "negative"),
        ([1] * 20, [1] * 3, 0.9, "shape"),
        ([1] * 20, 1, 90, "between 0 and 1"),
        ([np.nan], 1, 0.9, "no value"),
    ],
)
def test_refusals(errors, std, level, cause):
    with pytest.raises(InputError, match=cause):
        spread_scale(errors, std, level)


@given(st.floats(0.05, 1000))
def test_the_temperature_undoes_a_known_exaggeration(factor):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    found = temperature_scale(factor * logits, labels)
    assert found == pytest.approx(factor, rel=0.06)
    assert calibration_error(special.softmax(factor * logits / found, 1), labels) < 0.03


def test_eight_right_answers_earn_laplaces_confidence():
    assert special.expit(5 / temperature_scale([[5, 0]] * 8, [0] * 8)) == pytest.approx(0.9, abs=1e-4)


def test_calibration_error_by_hand():
    assert calibration_error([[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0, 1]], [0, 1, 1, 1]) == pytest.approx(0.3)
    with pytest.raises(InputError, match="from 0 to 1"):
        calibration_error([[0.9, 0.1]], [2])
