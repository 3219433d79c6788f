from pathlib import Path

import numpy as np
import pandas as pd
import pvlib
import pytest

from thermojax.conduction.weather import read_weather, weather_face

TMY3 = Path(pvlib.__file__).parent / "data" / "723170TYA.CSV"


@pytest.fixture(scope="session")
def greensboro():
    return read_weather(TMY3)


@pytest.fixture(scope="session")
def greensboro_by_pvlib():
    return pvlib.iotools.read_tmy3(TMY3, coerce_year=2023)[0]


@pytest.fixture
def july(greensboro_by_pvlib):
    """Five days of hour-ending rows, from 01:00 on 14 July."""
    rows = greensboro_by_pvlib["2023-07-14 01:00":"2023-07-19 00:00"]
    return rows[["temp_air", "wind_speed", "ghi", "temp_dew"]].astype(float).rename_axis("time")


@pytest.fixture
def as_csv(tmp_path):
    def read(frame, **options):
        frame.to_csv(tmp_path / "weather.csv")
        return read_weather(tmp_path / "weather.csv", **({"latitude": 36.1, "longitude": -79.95} | options))

    return read


@pytest.fixture(scope="session")
def expose():
    def face(weather, start=pd.Timestamp("2023-07-15"), days=3, **options):  # noqa: B008
        surface = {"tilt": 0, "azimuth": 180, "absorptance": 0.65, "emissivity": 0.9}
        return weather_face(weather, start=start, duration=np.multiply(days, 86400), **(surface | options))

    return face
