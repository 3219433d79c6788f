import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import distance

from thermojax.dam.scores import area_error, iou, mean_iou, pixel_accuracy
from thermojax.errors import InputError

SCORES = (pixel_accuracy, iou, mean_iou, area_error)


def scores(mask, truth):
    return [score(mask, truth) for score in SCORES]


def test_by_hand():
    truth = [[1, 1, 1, 1, 0], [0, 0, 0, 0, 0]]
    mask = [[0, 0, 255, 255, 255], [0, 0, 0, 0, 0]]
    assert scores(mask, truth) == pytest.approx([7 / 10, 2 / 5, (2 / 5 + 5 / 8) / 2, 1 / 4])


def test_empty_and_full_masks():
    empty, full = np.zeros((2, 2), bool), np.ones((2, 2), bool)
    assert scores(empty, empty) == scores(full, full) == [1, 1, 1, 0]
    assert scores(empty, full) == [0, 0, 0, 1]
    assert scores(np.eye(2), empty) == [0.5, 0, 0.25, math.inf]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(bool, (2, 12), elements=st.booleans()))
def test_against_scipy(pair):
    mask, truth = pair
    assert pixel_accuracy(mask, truth) == pytest.approx(1 - distance.hamming(mask, truth))
    assert iou(mask, truth) == pytest.approx(1 - distance.jaccard(mask, truth))
    both = distance.jaccard(mask, truth) + distance.jaccard(~mask, ~truth)
    assert mean_iou(mask, truth) == pytest.approx(1 - both / 2)


@pytest.mark.parametrize("score", SCORES)
def test_shapes_must_match(score):
    with pytest.raises(InputError, match="one shape"):
        score(np.ones((1, 3)), np.ones((3, 3)))
