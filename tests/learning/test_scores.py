import numpy as np
import pytest

from thermojax.learning import classification_scores, regression_scores, segmentation_scores


def test_regression_skips_unknown_truth():
    scores = regression_scores([0, 2, 4, np.nan], [0, 2, 1, 50])
    assert scores == pytest.approx({"rmse": 3**0.5, "mae": 1, "r2": 1 - 9 / 8})


def test_segmentation():
    scores = segmentation_scores([[1, 1, 1, 0, 0]], [[1, 0, 0, 1, 0]])
    assert scores == pytest.approx(
        {"precision": 0.5, "recall": 1 / 3, "f1": 0.4, "iou": 0.25, "accuracy": 0.4}
    )
    assert segmentation_scores([0, 0], [0, 0])["f1"] == 1
    assert segmentation_scores([0, 1], [0, 0])["precision"] == 0


def test_classification():
    scores = classification_scores([0, 0, 1, 1], [0, 1, 1, 1], ["a", "b", "absent"])
    assert scores["accuracy"] == scores["recall"] == 0.75
    assert scores["classes"]["b"] == pytest.approx({"precision": 2 / 3, "recall": 1, "f1": 0.8, "count": 2})
    assert scores["confusion"] == [[1, 1, 0], [0, 2, 0], [0, 0, 0]]
