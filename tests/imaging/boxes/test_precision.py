import numpy as np
import pytest

from thermojax.errors import InputError
from thermojax.imaging.boxes import Labels, average_precision


def at(places, names=None, **more):
    return Labels([[x, 0, 12, 4, 0] for x in places], tuple(names or "a" * len(places)), **more)


def test_a_curve_worked_by_hand():
    # Right, a repeat, a miss, right, right: precisions 1, 2/4 and 3/5, of which 2/4 is lifted to 3/5.
    truths = [at([0, 100]), at([0, 100, 200], "aab")]
    found = [at([1, 0, 100], scores=[0.8, 0.9, 0.5]), at([200, 0], scores=[0.7, 0.6])]
    result = average_precision(truths, found)
    assert result["classes"]["a"] == pytest.approx({"ap": 2.2 / 4, "recall": 0.75, "count": 4})
    assert result["classes"]["b"] == {"ap": 0, "recall": 0, "count": 1}
    assert result["map"] == pytest.approx(2.2 / 8)


def test_difficult_boxes_neither_help_nor_harm():
    truth = at([0, 100, 200], difficult=[False, True, True])
    result = average_precision([truth], [at([100, 101, 0], scores=[0.9, 0.8, 0.1])])
    assert result["classes"] == {"a": {"ap": 1, "recall": 1, "count": 1}}


@pytest.mark.parametrize(("threshold", "expected"), [(0.5, 1), (0.51, 0)])
def test_an_overlap_of_exactly_the_threshold_counts(threshold, expected):
    assert average_precision([at([0])], [at([4])], threshold)["map"] == expected


def test_equal_scores_do_not_favour_the_first_image():
    truths, found = [at([0]), at([])], [at([0]), at([0])]
    assert average_precision(truths, found)["map"] == average_precision(truths[::-1], found)["map"] == 0.5


def test_no_truth_has_no_score_and_unequal_lists_are_refused():
    assert np.isnan(average_precision([at([])], [at([0])])["map"])
    with pytest.raises(InputError, match="1 images"):
        average_precision([at([0])], [])
