import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from thermojax.errors import InputError
from thermojax.imaging import Camera
from thermojax.imaging.camera import pixel_size_at

FLAT = np.full((200, 240), 30.0)


def test_by_default_nothing_is_added():
    np.testing.assert_array_equal(Camera().observe(FLAT, 0), FLAT)


def test_a_step_blurs_into_an_error_function():
    x = np.arange(240) - 119.5
    seen = Camera(blur=3).observe(FLAT + (x > 0), 0)
    np.testing.assert_allclose(seen[7] - 30, special.ndtr(x / 3), atol=2e-3)


def test_noise_is_white_and_has_its_size():
    noise = Camera(noise=0.05, blur=2).observe(FLAT, 1) - 30
    assert noise.std() == pytest.approx(0.05, rel=0.02)
    assert abs(np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("pixel_size", [0.005, 0.015])
def test_texture_has_its_size_on_the_wall(pixel_size):
    marks = np.array([Camera(texture=0.25).observe(FLAT, seed, pixel_size) - 30 for seed in range(20)])
    lag = round(0.06 / pixel_size)
    assert marks.std() == pytest.approx(0.25, rel=0.05)
    assert np.mean(marks[:, lag:] * marks[:, :-lag]) / marks.var() == pytest.approx(np.exp(-1), abs=0.05)


def test_bias_is_one_offset_of_either_sign():
    frames = np.array([Camera(bias=2).observe(FLAT[:2, :2], seed) - 30 for seed in range(200)])
    assert not np.ptp(frames, axis=(1, 2)).any()
    assert -2 <= frames.min() < -1.9 and 1.9 < frames.max() <= 2


@given(st.integers(0, 2**32), st.sampled_from(["gradient", "uneven_sun"]))
def test_broad_effects_span_their_size_and_keep_the_mean(seed, effect):
    seen = Camera(**{effect: 1.5}).observe(FLAT, seed)
    assert (np.ptp(seen), seen.mean()) == pytest.approx((1.5, 30), abs=1e-3)
    assert abs(np.diff(seen)).max() < 0.05


def test_a_stain_is_small_and_sharp():
    stain = Camera(stains=2, stain_count=1).observe(FLAT, 3) - 30
    assert 0.6 < abs(stain).max() <= 2
    assert (abs(stain) > 0.1).mean() < 0.05
    assert abs(np.diff(stain)).max() > abs(stain).max() / 2


def test_the_surface_keeps_its_marks_while_the_noise_changes():
    camera = Camera(noise=0.05, texture=1, stains=1, uneven_sun=1)
    first, second = (camera.observe(FLAT, seed, surface_seed=9) for seed in (1, 2))
    assert (first - second).std() == pytest.approx(0.05 * np.sqrt(2), rel=0.03)
    np.testing.assert_array_equal(first, camera.observe(FLAT, 1, surface_seed=9))


def test_a_right_angle_of_view_is_twice_as_wide_as_far():
    assert pixel_size_at(5, 90, 1000) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Camera(noise=-1), "noise"),
        (lambda: Camera(blur=np.nan), "blur"),
        (lambda: Camera().observe(FLAT[0], 0), "matrix"),
        (lambda: Camera().observe(FLAT, 0, 0.0), "pixel_size"),
        (lambda: pixel_size_at(5, 180, 640), "field of view"),
    ],
)
def test_bad_values_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
