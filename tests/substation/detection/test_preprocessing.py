from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermojax.errors import InputError
from thermojax.imaging.boxes import Labels, corners
from thermojax.substation.detection.preprocessing import (
    Augmentation,
    augmented,
    prepare_example,
    stacked,
    to_square,
)

BOX = [40, 28, 36, 10, 0.5]


def painted(box, shape):
    y, x = np.mgrid[: shape[0], : shape[1]] + 0.5
    turned = (x - box[0] + 1j * (y - box[1])) * np.exp(-1j * box[4])
    return (abs(turned.real) < box[2] / 2) & (abs(turned.imag) < box[3] / 2)


def agreement(square, box):
    lit, inside = abs(square) > abs(square).max() / 2, painted(box, square.shape)
    return (lit & inside).sum() / (lit | inside).sum()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(60, 300), st.integers(60, 300))
def test_a_box_stays_on_its_part_at_any_image_size(rows, columns):
    box = [columns / 2, rows / 2, 55, 25, 0.7]
    one = prepare_example(20.0 + painted(box, (rows, columns)), Labels([box], ("a",)), ["a"], 256, "image")
    assert agreement(one.square, one.boxes[0]) > 0.9


def test_levels_ignore_season_span_and_missing_pixels():
    frame = np.random.default_rng(0).normal(size=(48, 64))
    other = 7 * frame - 30
    np.testing.assert_allclose(to_square(other, 64)[0], to_square(frame, 64)[0], atol=1e-5)
    other[3, 4], other[5, 6] = np.nan, 1e30
    assert np.median(abs(to_square(other, 64)[0] - to_square(frame, 64)[0])) < 0.01
    assert not to_square(np.full((9, 9), np.nan), 64)[0].any()


def test_augmented_boxes_stay_on_their_parts():
    how = Augmentation(rotation=180, scale=1.3, stretch=2, shift=0.35, contrast=2, polarity=0.5, noise=0.01)
    one = prepare_example(20.0 + painted(BOX, (60, 96)), Labels([BOX], ("a",)), ["a"], 192, "image")
    keys = jax.random.split(jax.random.key(0), 40)
    squares, boxes, classes = jax.device_get(
        jax.jit(jax.vmap(partial(augmented, how)))(keys, stacked([one] * 40))
    )
    whole = (abs(corners(boxes[:, 0]) - 96) < 96).all((1, 2))
    assert 20 < whole.sum() < 40
    assert (classes[whole] == [0, -1]).all()
    scores = np.array([agreement(square, own[0]) for square, own in zip(squares, boxes, strict=True)])
    assert scores[whole].min() > 0.9
    assert np.median(scores[~whole & (classes[:, 0] == 0)]) > 0.8
    assert {*np.sign(squares[whole].sum((1, 2)))} == {-1, 1}


@pytest.mark.parametrize(
    ("image", "box", "name", "cause"),
    [
        (np.zeros((60, 96)), BOX, "b", "class 'b' of box 1"),
        (np.zeros((60, 96)), [200, 28, 36, 10, 0], "a", "outside the 96×60"),
        (np.zeros((60, 96)), [40, 28, 36, 0, 0], "a", "no area"),
        (np.zeros((60, 96, 2)), BOX, "a", "neither a 2-D frame nor an RGB"),
    ],
)
def test_bad_examples_are_named(image, box, name, cause):
    with pytest.raises(InputError, match=f"image 3: .*{cause}"):
        prepare_example(image, Labels([box], (name,)), ["a"], 64, "image 3")
