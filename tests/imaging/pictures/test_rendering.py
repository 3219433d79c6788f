import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thermojax.errors import InputError
from thermojax.imaging import PALETTES, Thermogram, colourise, full_range, invert, render
from thermojax.imaging.pictures.palettes import INVALID, colours, from_level, to_level


def test_grey_is_linear_and_clipped():
    assert colourise([-5, 0, 20, 100, 300], "Gray", (0, 100))[:, 0].tolist() == [0, 0, 51, 255, 255]


def test_radiance_follows_planck():
    radiance = 1 / (np.exp(1430 / np.array([293.15, 333.15, 373.15])) - 1)
    level = (radiance[1] - radiance[0]) / (radiance[2] - radiance[0])
    assert to_level(np.array(60.0), (20, 100), "radiance") == pytest.approx(level)
    assert from_level(level, (20, 100), "radiance") == pytest.approx(60)


@pytest.mark.parametrize("palette", PALETTES)
def test_unknown_pixels_are_in_no_palette_and_come_back_invalid(palette):
    temperature = np.linspace(20, 30, 48).reshape(6, 8)
    valid = temperature < 22
    picture = render(Thermogram(np.where(valid, temperature, np.nan)), palette, (19, 31))
    assert (picture[:6, :8][~valid] == INVALID).all()
    assert np.linalg.norm(colours(palette) - np.array(INVALID), axis=1).min() > 100
    assert np.array_equal(np.isnan(invert(picture, (19, 31)).temperature), ~valid)


@given(
    st.sampled_from(PALETTES),
    st.tuples(st.integers(1, 130), st.integers(1, 130)),
    st.floats(-50, 500),
    st.floats(0, 1000),
    st.booleans(),
)
def test_any_frame_comes_back_pixel_for_pixel(palette, shape, low, span, bar):
    frame = Thermogram(low + span * np.random.default_rng(0).random(shape))
    limits = full_range(frame.temperature)
    back = invert(render(frame, palette, bar=bar), limits, palette=None if bar else palette)
    assert back.shape == shape
    assert back.valid.all()
    assert np.abs(back.temperature - frame.temperature).max() < (limits[1] - limits[0]) / 250


def test_the_bar_hides_nothing_and_is_labelled():
    frame = Thermogram(np.full((120, 160), 25.0))
    one, other = render(frame, range=(20, 30)), render(frame, range=(10, 40))
    assert np.array_equal(one[:, :160], render(frame, range=(20, 30), bar=False))
    assert (one[:22] != other[:22]).any() and (one[-22:] != other[-22:]).any()


def test_an_unknown_palette_is_refused():
    with pytest.raises(InputError, match="iron, rainbow, grey"):
        colourise([1, 2], "lava")


def test_pixels_out_of_the_cameras_range_have_the_end_colours():
    frame = Thermogram(np.array([[19.99, 20, 300, 300.01, 400, np.nan]]), np.array([[0, 1, 1, 0, 0, 0]]))
    picture, table = render(frame, bar=False)[0], colours("iron")
    assert np.array_equal(picture[[0, 3, 4, 5]], [table[0], table[-1], table[-1], INVALID])
    assert not np.array_equal(picture[2], table[-1])
