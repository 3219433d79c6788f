"""A body's shadow on itself, against skylines and view factors in closed form."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pvlib
import pytest

import thermojax as tj
from tests.conduction.bodies.shapes import DAY, box
from thermojax.conduction.geometry.shadows import views_from

RUN = {"start": datetime(2023, 3, 20), "duration": 3 * DAY, "absorptance": 0.7, "emissivity": 0.9}
TIMES = 2 * DAY + 3600 * np.arange(6, 24, 2)
UP = np.array([[0.0, 0, 1]])
BEARINGS = np.arange(360.0)
# Of a channel twice as wide as deep, across which the bearing is 120°.
SKYLINE = np.c_[BEARINGS, np.degrees(np.arctan(abs(np.cos(np.radians(BEARINGS - 120)))))]


@pytest.fixture(scope="module")
def weather():
    return tj.read_weather(Path(pvlib.__file__).parent / "data" / "723170TYA.CSV")


@pytest.mark.slow
def test_a_channels_floor_has_the_skyline_of_its_walls_and_a_gallery_has_no_sky(weather):
    outline = [(0, 0), (40, 0), (40, 20), (30, 20), (30, 10), (10, 10), (10, 20), (0, 20)]
    block = tj.Region("block", outline, tj.CONCRETE, holes=[box(15, 2, 25, 6)])
    body = tj.Body([block], [], 10, 3 * DAY, exposed=tj.weather_face(weather, azimuth=120, **RUN))
    found = tj.solve(body, times=TIMES, points=[(20, 10), (20, 2), (20, 6), (5, 20)]).temperature()

    def level(horizon):
        face = tj.weather_face(weather, tilt=0, azimuth=0, horizon=horizon, **RUN)
        wall = tj.Slab([tj.Layer(4, tj.CONCRETE)], face, tj.Flux(0), 10, 3 * DAY)
        return tj.solve(wall, times=TIMES, depths=0).temperature()[:, 0]

    assert abs(level(SKYLINE) - level(0)).max() > 3
    np.testing.assert_allclose(found[:, 0], level(SKYLINE), atol=0.2)
    np.testing.assert_allclose(found[:, 1:].T, [level(90), level(90), level(0)], atol=0.05)


def test_the_irradiance_on_a_channels_floor_is_that_under_the_skyline_of_its_walls(weather):
    walls = np.array([[(-10, 0), (-10, 10)], [(10, 0), (10, 10)]], float)
    views = views_from(0 * UP[:, 1:], UP[:, 1:], np.ones(1), walls, np.zeros(2))
    floor = tj.weather_face(weather, azimuth=120, **RUN).on(UP[:, 1:], views)
    level = tj.weather_face(weather, tilt=0, azimuth=0, horizon=SKYLINE, **RUN)
    for name, atol in (("sun", 1), ("longwave", 0.5)):
        found = getattr(floor, name).values[[floor.rows.item(), floor.shaded.item()]].sum(0)
        np.testing.assert_allclose(found.mean(), getattr(level, name).values.mean(), atol=atol)


@pytest.mark.parametrize(("built", "factor"), [(0.0, 0.5541), (2.0, 0.0)])
def test_a_square_roof_hides_its_view_factor_once_it_is_built(built, factor):
    # Four squares of unit side, each with a corner 1 m above the point.
    corners = np.array([(-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)], float)
    roof = corners[[[0, 1, 2], [0, 2, 3]]]
    views = views_from(0 * UP, UP, np.ones(1), roof, np.full(2, built))
    weights = views.directions[:, 2].clip(min=0)
    assert (views.hidden @ weights).sum() / weights.sum() == pytest.approx(factor, abs=0.01)
