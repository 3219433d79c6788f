import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from thermojax.errors import InputError
from thermojax.imaging import Georeference, Pose, geojson

MERCATOR = Georeference("EPSG:3857", (2, 1, 1e6, 1, -2, 8e6))
SQUARE = [(0, 0), (4, 0), (4, 4), (0, 4)]


def test_web_mercator_by_its_formula():
    x, y = np.array([0, 700.25]), np.array([0, -30])
    east, north = 1e6 + 2 * (x + 0.5) + (y + 0.5), 8e6 + (x + 0.5) - 2 * (y + 0.5)
    expected = np.degrees([east / 6378137, np.arctan(np.sinh(north / 6378137))])
    np.testing.assert_allclose(MERCATOR.lonlat(x, y), expected, rtol=1e-12)
    np.testing.assert_allclose(MERCATOR.pixels(*expected), [x, y], atol=1e-6)
    assert MERCATOR.window(700, -30).lonlat(0.25, 0) == pytest.approx(expected[:, 1], rel=1e-12)


def test_geojson_is_in_degrees_and_anticlockwise():
    feature, nowhere = geojson([(SQUARE, {"name": "a"}), (None, {})], MERCATOR)["features"]
    polygon = shapely.geometry.shape(feature["geometry"])
    assert polygon.exterior.is_ccw and feature["properties"] == {"name": "a"} and nowhere["geometry"] is None
    assert polygon.centroid.coords[0] == pytest.approx(MERCATOR.lonlat(2, 2), abs=1e-8)


def test_a_local_grid_has_no_longitude():
    site = Georeference('LOCAL_CS["Site",UNIT["metre",1]]', MERCATOR.transform)
    assert geojson([(SQUARE, {})], site)["units"] == "pixels"
    with pytest.raises(InputError, match="no longitude"):
        site.lonlat(0, 0)


@given(*[st.floats(-180, 180)] * 3)
def test_gimbal_angles_are_those_of_an_aircraft(yaw, pitch, roll):
    north_east_down = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_matrix()
    expected = north_east_down[[1, 0, 2]][:, [1, 2, 0]] * [[1], [1], [-1]]
    np.testing.assert_allclose(Pose(yaw, pitch, roll).rotation, expected, atol=1e-12)
