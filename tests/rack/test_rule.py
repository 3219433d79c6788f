import numpy as np
import pytest

from thermojax.errors import InputError
from thermojax.rack.observations import CROP, Observation
from thermojax.rack.rule import tune_rule


def rising(rises):
    return [Observation(np.full((2, *CROP), [[[20.0 + rise]], [[23]]]), 20.0, None) for rise in rises]


def test_tuning_finds_the_thresholds_that_made_the_labels():
    rises = np.arange(0.5, 20)
    rule = tune_rule(rising(rises), np.digitize(rises, (5, 12)))
    assert rule.thresholds[:, 0].tolist() == [5, 12]
    assert rule.predict(rising([4.9, 5.1, 40])).tolist() == [0, 1, 2]


def test_labels_must_match_the_observations():
    with pytest.raises(InputError, match="for each observation"):
        tune_rule(rising([1, 2]), [0])
