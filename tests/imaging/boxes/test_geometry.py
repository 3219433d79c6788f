import itertools

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from thermojax.imaging import boxes as bx

SIDE, PLACE = st.floats(0.5, 500), st.floats(-1000, 1000)
ANGLE = st.floats(-7, 7) | st.sampled_from([k * np.pi / 4 for k in range(-4, 5)])
BOX = st.tuples(PLACE, PLACE, SIDE, SIDE, ANGLE).map(np.array)
encode_midpoint, decode_midpoint = jax.jit(bx.encode_midpoint), jax.jit(bx.decode_midpoint)
encode_rotated, decode_rotated = jax.jit(bx.encode_rotated), jax.jit(bx.decode_rotated)


def assert_same(found, box):
    found = np.asarray(found)
    assert found[2] >= found[3] and -np.pi / 2 <= found[4] < np.pi / 2
    assert np.linalg.norm(bx.corners(found)[:, None] - bx.corners(box), axis=-1).min(0).max() < 1e-8


def test_corners_run_clockwise_with_w_along_the_angle():
    np.testing.assert_allclose(bx.corners([10, 20, 4, 2, np.pi / 2]), [[11, 18], [11, 22], [9, 22], [9, 18]])


@given(BOX)
def test_corners_in_any_order_give_the_box(box):
    assert_same(bx.canonical(box), box)
    for found in bx.from_corners(bx.corners(box)[list(itertools.permutations(range(4)))]):
        assert_same(found, box)


def test_jax_arrays_give_the_same_as_numpy():
    box = np.array([3.0, 4, 2, 9, 2.5])
    assert_same(jax.jit(lambda box: bx.from_corners(bx.corners(box)))(box), box)


@given(BOX, BOX)
def test_codings_round_trip(reference, box):
    assert_same(decode_midpoint(reference[:4], encode_midpoint(reference[:4], box)), box)
    deltas = np.asarray(encode_rotated(reference, box))
    assert abs(deltas[4]) <= np.pi / 4 + 1e-12
    assert_same(decode_rotated(reference, deltas), box)


def test_midpoint_offsets_worked_by_hand():
    box = bx.from_corners([[3, 0], [11, 6], [8, 10], [0, 4]])
    expected = [0.1, 0, np.log(11 / 5), 0, -2.5 / 11, 0.1]
    np.testing.assert_allclose(encode_midpoint(np.array([5.0, 5, 5, 10]), box), expected, atol=1e-12)


def test_a_parallelogram_has_its_shorter_diagonal_stretched():
    found = decode_midpoint(np.array([0.0, 0, 10, 4]), np.zeros(6))  # a rhombus with diagonals of 10 and 4
    assert_same(found, np.array([0, 0, 50**0.5, 50**0.5, np.pi / 4]))


def test_padding_and_wild_offsets_stay_finite():
    assert np.isfinite(encode_midpoint(np.zeros(4), np.zeros(5))).all()
    assert np.isfinite(encode_rotated(np.zeros(5), np.zeros(5))).all()
    assert np.isfinite(decode_midpoint(np.ones(4), np.full(6, 1e4))).all()
