"""A body's shadow on itself, against skylines and view factors in closed form."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pvlib
import pytest

import thermojax as tj
from tests.conduction.bodies.shapes import DAY, box
from thermojax.conduction.geometry.shadows import Views, revolved, sky_directions, views_from

TMY3 = Path(pvlib.__file__).parent / "data" / "723170TYA.CSV"
RUN = {"start": datetime(2023, 3, 20), "duration": 3 * DAY, "absorptance": 0.7, "emissivity": 0.9}
TIMES = 2 * DAY + 3600 * np.arange(6, 24, 2)
UP = np.array([[0.0, 0, 1]])
BEARINGS = np.arange(360.0)
# Of a channel twice as wide as deep, across which the bearing is 120°.
SKYLINE = np.c_[BEARINGS, np.degrees(np.arctan(abs(np.cos(np.radians(BEARINGS - 120)))))]


@pytest.fixture(scope="module")
def weather():
    return tj.read_weather(TMY3)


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
        found = getattr(floor, name).values[floor.pairs[0, floor.view.item()]]
        np.testing.assert_allclose(found.mean(), getattr(level, name).values.mean(), atol=atol)


@pytest.mark.parametrize(("built", "factor"), [(0.0, 0.5541), (2.0, 0.0)])
def test_a_square_roof_hides_its_view_factor_once_it_is_built(built, factor):
    # Four squares of unit side, each with a corner 1 m above the point.
    corners = np.array([(-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)], float)
    roof = corners[[[0, 1, 2], [0, 2, 3]]]
    views = views_from(0 * UP, UP, np.ones(1), roof, np.full(2, built))
    weights = views.directions[:, 2].clip(min=0)
    assert (views.hidden @ weights).sum() / weights.sum() == pytest.approx(factor, abs=0.01)


@pytest.mark.parametrize("tilt", [90, 40, 130])
def test_a_revolved_face_has_the_mean_of_pvlibs_sun_over_all_azimuths(weather, tilt):
    normal = np.array([[np.sin(np.radians(tilt)), np.cos(np.radians(tilt))]])
    views = views_from(0 * normal, normal, np.ones(1), np.array([[(-2, -2), (-3, -2)]], float), np.zeros(1))
    face = tj.weather_face(weather, azimuth=77, **RUN).on(normal, views, revolved=True)
    found = [face.irradiances(3600 * (hour + 0.5))[0].item() for hour in range(24)]

    rows = pvlib.iotools.read_tmy3(TMY3, coerce_year=2023)[0]["2023-03-20 01:00":"2023-03-21 00:00"]
    rows = rows.shift(-30, freq="min")
    sun = pvlib.solarposition.get_solarposition(rows.index, 36.1, -79.95)
    sky = {"dni_extra": pvlib.irradiance.get_extra_radiation(rows.index), "albedo": 0.2, "model": "perez"}
    light = sun.apparent_zenith, sun.azimuth, rows.dni, rows.ghi, rows.dhi
    each = [pvlib.irradiance.get_total_irradiance(tilt, to, *light, **sky) for to in range(0, 360, 9)]
    truth = np.mean([one["poa_global"].fillna(0) for one in each], axis=0)
    assert sum(found) == pytest.approx(truth.sum(), rel=0.02)
    np.testing.assert_allclose(found[8:17], truth[8:17], rtol=0.02)


def test_a_ring_on_a_wells_floor_has_the_mean_of_the_skylines_around_it(weather):
    wall, _ = revolved(np.array([[(10, 0), (10, 4)], [(10, 4), (10, 8)]], float), np.zeros(2))
    views = views_from(np.array([[6.0, 0, 0]]), UP, np.ones(1), wall, np.zeros(len(wall)))
    floor = tj.weather_face(weather, azimuth=0, **RUN).on(UP[:, 1:], views, revolved=True)
    away = np.radians(BEARINGS)
    skyline = np.degrees(np.arctan(8 / (np.sqrt(100 - (6 * np.sin(away)) ** 2) - 6 * np.cos(away))))
    faces = [
        tj.weather_face(weather, tilt=0, azimuth=0, horizon=np.c_[BEARINGS, np.roll(skyline, turn)], **RUN)
        for turn in range(7, 360, 30)
    ]
    for name, rtol in (("sun", 0.04), ("longwave", 0.003)):
        found = getattr(floor, name).values[floor.pairs[0, floor.view.item()]]
        assert found.mean() == pytest.approx(np.mean([getattr(one, name).values for one in faces]), rel=rtol)


@pytest.mark.slow
def test_a_wide_tower_is_a_wall_under_the_mean_sun_of_all_bearings(weather):
    outside = tj.Boundary([(100, 0), (100, 1)], tj.weather_face(weather, azimuth=180, **RUN))
    shell = tj.Region("shell", box(99.7, 0, 100, 1), tj.CONCRETE)
    tower = tj.Body([shell], [outside], 10, 3 * DAY, axisymmetric=True)
    faces = [tj.weather_face(weather, tilt=90, azimuth=to, **RUN) for to in range(0, 360, 8)]
    sun = tj.Sampled(faces[0].sun.times, np.mean([face.sun.values for face in faces], axis=0))
    wall = tj.Slab([tj.Layer(0.3, tj.CONCRETE)], replace(faces[0], sun=sun), tj.Flux(0), 10, 3 * DAY)
    found = tj.solve(tower, times=TIMES, points=[(100, 0.5)]).temperature()
    np.testing.assert_allclose(found, tj.solve(wall, times=TIMES, depths=0).temperature(), atol=0.1)


def test_a_facet_that_shares_a_dark_view_with_a_sunnier_one_is_never_below_zero(weather):
    normals = np.array([[0.0, 1], [1, 0], [-1, 0]])
    directions = sky_directions(2)
    views = Views(directions, np.full((1, len(directions)), 0.9), normals[:1], np.zeros(3, int))
    face = tj.weather_face(weather, azimuth=0, **RUN).on(normals, views)
    assert face.irradiances(12.5 * 3600)[0].min() > 0
