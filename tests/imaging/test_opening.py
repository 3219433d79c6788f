import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import morphology

from thermojax.imaging.opening import diameter_opening


@given(st.integers(0, 999), st.integers(3, 20), st.integers(3, 20), st.sampled_from([2, 5, 1000]), st.data())
def test_it_equals_scikit_images(seed, rows, columns, levels, data):
    image = np.random.default_rng(seed).integers(-levels, levels, (rows, columns)).astype(np.float32) / 3
    diameter = data.draw(st.integers(1, max(rows, columns)))
    expected = morphology.diameter_opening(image, diameter, connectivity=2)
    np.testing.assert_array_equal(diameter_opening(image, diameter), expected, strict=True)


def test_an_image_smaller_than_the_diameter_is_levelled():
    assert diameter_opening(np.array([[21.0, 25.0], [20.0, 22.0]]), 3).tolist() == [[20, 20], [20, 20]]
