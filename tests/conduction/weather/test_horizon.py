import numpy as np
import pandas as pd
import pvlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermojax.cases import Case
from thermojax.conduction.weather.sun import as_horizon, sun_track
from thermojax.errors import InputError

VALLEY = [[0, 5], [90, 40], [180, 10], [270, 25]]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0, 150), st.floats(0, 360))
def test_sky_fraction_is_that_of_rays(tilt, azimuth):
    height, bearing = np.meshgrid((np.arange(1500) + 0.5) / 1500, np.arange(1.0, 360, 2))
    lean = np.radians(tilt)
    cosine = np.cos(lean) * height + np.sin(lean) * np.sqrt(1 - height**2) * np.cos(
        np.radians(bearing - azimuth)
    )
    free = np.degrees(np.arcsin(height)) > np.interp(bearing, *np.transpose(VALLEY), period=360)
    fraction = (cosine.clip(0) * free).sum() / cosine.clip(0).sum()
    assert as_horizon(VALLEY).sky_fraction(tilt, azimuth) == pytest.approx(fraction, abs=2e-3)


@pytest.mark.parametrize("tilt", [0, 90, 120])
def test_a_level_horizon_changes_nothing(greensboro, expose, tilt):
    plain, level = (expose(greensboro, tilt=tilt, horizon=horizon) for horizon in (None, 0))
    np.testing.assert_allclose(level.sun.values, plain.sun.values, atol=1e-3)
    np.testing.assert_allclose(level.longwave.values, plain.longwave.values, atol=1e-3)


def test_a_shaft_sees_only_its_walls(greensboro, expose):
    face = expose(greensboro, tilt=90, horizon=90)
    np.testing.assert_allclose(face.sun.values, 0, atol=1e-6)
    np.testing.assert_allclose(face.longwave.values, 5.670374e-8 * (face.temp_air.values + 273.15) ** 4, 1e-5)


def test_the_sun_clears_the_hills_when_pvlib_says():
    minutes = pd.date_range("2023-07-15 05:00", periods=1440, freq="min", tz="UTC")
    sun = pvlib.solarposition.get_solarposition(minutes, 36.1, -79.95)
    clear = sun["apparent_elevation"] > np.interp(sun["azimuth"], *np.transpose(VALLEY), period=360)
    knots = minutes[0].timestamp() + 1800 + 3600 * np.arange(24)
    fraction = (
        as_horizon(VALLEY).sunlit(sun_track(knots[0], knots[1] - knots[0], len(knots), 36.1, -79.95)).sum(0)
    )
    np.testing.assert_allclose(fraction, clear.to_numpy().reshape(24, 60).mean(1), atol=0.06)


def test_a_case_takes_a_list_or_a_table(tmp_path):
    def case(**horizon):
        front = {"weather": "pvlib:723170TYA.CSV", "tilt": 90, "azimuth": 90, "absorptance": 0.6}
        wall = {"layers": [{"thickness": 1, "material": "concrete"}], "back": {"flux": 0}}
        run = {"start": "2023-07-15T00:00", "duration": 86400, "initial_temperature": 20}
        return Case.from_dict(wall | run | {"front": front | {"emissivity": 0.9} | horizon}, tmp_path)

    (tmp_path / "hills.csv").write_text("Skyline\n\nElevation (°);Azimuth\n25,0;270\n5;0\n40;90\n10;180\n")
    listed, table, plain = case(horizon=VALLEY), case(horizon="hills.csv"), case()
    np.testing.assert_array_equal(listed.slab.front.sun.values, table.slab.front.sun.values)
    assert listed.slab.front.sun.values.sum() < 0.7 * plain.slab.front.sun.values.sum()
    assert listed.with_numbers({"front.tilt": 80}).table.front.horizon == VALLEY


@pytest.mark.parametrize(
    ("horizon", "cause"),
    [(120, "elevation"), ([[-90, 5]], "from north"), ([1, 2], "list of"), ([[9, 1], [9, 2]], "two elev")],
)
def test_bad_horizons_are_named(horizon, cause):
    with pytest.raises(InputError, match=cause):
        as_horizon(horizon)


def test_a_typed_table_with_degree_signs_and_notes(tmp_path):
    rows = [f"{azimuth}°,{elevation}°,a ridge" for azimuth, elevation in VALLEY]
    (tmp_path / "hills.csv").write_text("\n".join(["bearing,height,note", *rows]), "utf-8")
    np.testing.assert_array_equal(np.transpose(as_horizon(tmp_path / "hills.csv")), VALLEY)
