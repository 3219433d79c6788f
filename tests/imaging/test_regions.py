import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from thermojax.errors import InputError
from thermojax.imaging import Box, Line, Polygon, Spot

SHAPE = (30, 40)


def pixels(region):
    return [(x, y) for y, x in np.argwhere(region.mask(SHAPE)).tolist()]


def test_x_is_the_column():
    assert pixels(Spot(38.6, 2.2)) == [(39, 2)]
    assert pixels(Box(38, 2, 2, 1)) == [(38, 2), (39, 2)]
    assert pixels(Line(5, 1, 3, 3)) == [(5, 1), (4, 2), (3, 3)]
    assert Box(0, 0, 40, 30).mask(SHAPE).all()


def test_a_disc_holds_the_lattice_points_of_gauss_circle_problem():
    assert [len(pixels(Spot(20, 15, radius))) for radius in (0, 1, 2, 5, 10)] == [1, 5, 13, 81, 317]


def test_a_polygon_includes_its_edges():
    assert pixels(Polygon([(2, 3), (9, 3), (9, 7), (2, 7)])) == pixels(Box(2, 3, 8, 5))


@given(st.integers(0, 10**6), st.integers(4, 12))
def test_polygons_agree_with_matplotlib(seed, corners):
    random = np.random.default_rng(seed)
    angle = (np.arange(corners) + random.random(corners)) * 2 * np.pi / corners
    points = (20, 15) + random.uniform(4, 14, (corners, 1)) * np.c_[np.cos(angle), np.sin(angle)]
    y, x = np.indices(SHAPE)
    expected = Path(points).contains_points(np.c_[x.ravel(), y.ravel()]).reshape(SHAPE)
    np.testing.assert_array_equal(Polygon(points).mask(SHAPE), expected)


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        (Spot, (40, 0), "outside the frame"),
        (Spot, (1, 10, 3), "outside the frame"),
        (Box, (-1, 0, 5, 5), "outside the frame"),
        (Box, (36, 0, 5, 5), "outside the frame"),
        (Line, (0, 0, 1e12, 3), "outside the frame"),
        (Polygon, ([(0, 0), (5, 30), (9, 2)],), "outside the frame"),
        (Box, (1.2, 1.2, 0.3, 0.3), "no pixel"),
        (Box, (0, 0, 0, 5), "positive"),
        (Spot, (5, 5, -1), "negative"),
        (Spot, (np.nan, 5), "finite numbers"),
        (Spot, ("5", 5), "finite numbers"),
        (Polygon, ([(0, 0), (5, 5)],), "three points"),
        (Polygon, ([1, 2, 3],), "pairs"),
    ],
)
def test_bad_regions_are_refused(kind, arguments, cause):
    with pytest.raises(InputError, match=cause):
        kind(*arguments).mask(SHAPE)
