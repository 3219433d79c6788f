import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import thermojax as tj
from thermojax.conduction.weather import read_weather
from thermojax.dam import Sensor, plan_survey, sound_wall
from thermojax.dam.planning import _wet, best_windows, depth_limit
from thermojax.errors import InputError


def test_the_deepest_wide_void_is_that_of_the_exact_solution(tmp_path):
    plan = plan_survey(sensor=Sensor(pixel_size=0.04), widths=[0.1, 0.2, 10], out=tmp_path)
    at, slab = list(plan.clock).index("2023-07-15 15:00"), sound_wall().slab
    depth = plan.deepest[at, -1]
    layers = [
        tj.Layer(depth, tj.CONCRETE),
        tj.air_gap(0.05, mean_temperature=23),
        tj.Layer(0.95 - depth, tj.CONCRETE),
    ]
    hollow, whole = (tj.solve(wall).temperature(0, 8 * 3600) for wall in (slab.replace(layers=layers), slab))
    assert hollow - whole == pytest.approx(3 * np.hypot(0.05, 0.25), rel=0.08)
    assert plan.deepest[at, 0] == 0 < plan.deepest[at, 1] < depth
    assert 0 < plan.delamination[at, 1] < plan.deepest[at, 1]

    best = json.loads((tmp_path / "results.json").read_text())["windows"][0]
    assert best["start"] < "2023-07-15 16:00" < best["end"]
    assert best["voids_look"] == "warm"
    assert len(pd.read_csv(tmp_path / "plan.csv")) == len(plan.times)
    assert "rain is not allowed for" in (tmp_path / "report.html").read_text()


def test_a_depth_counts_only_if_all_shallower_voids_show():
    contrast = np.array([[3, 2, 0.5], [-3, -2, -1.5], [0.1, 2, 2], [2, -2, -2]])
    assert depth_limit(np.array([1.0, 2, 3]), contrast, 1).tolist() == [2, 3, 0, 1]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_windows_are_ranked_apart_and_never_idle(values):
    score, sign = np.abs(values), np.sign(values)
    windows = best_windows(score, sign)
    hours = [at for window in windows for at in range(window.first, window.last + 1)]
    peaks = [score[window.best] for window in windows]
    assert len(hours) == len(set(hours))
    assert score[hours].all()
    assert peaks == sorted(peaks, reverse=True)
    assert max(peaks, default=0) == score.max()


def test_rain_wets_its_hour_and_the_drying_time(tmp_path):
    stamps = pd.date_range("2023-07-14", periods=72, freq="h", tz="UTC", name="time")
    rows = pd.DataFrame({"temp_air": 20, "wind_speed": 1, "ghi": 0, "rain": 0.0}, stamps)

    def wet(frame):
        frame.to_csv(tmp_path / "w.csv")
        weather = read_weather(tmp_path / "w.csv", latitude=50, longitude=0, stamps="end")
        return _wet(weather, stamps[0].timestamp() + 3600 * np.arange(24.5, 60), 6 * 3600)

    rows.loc[stamps[[20, 40]], "rain"] = 2.0
    hours, notes = wet(rows)
    assert (24 + np.flatnonzero(hours)).tolist() == [24, 25, *range(39, 46)]
    assert not notes
    assert "gives no rain" in wet(rows.drop(columns="rain"))[1][0]


@pytest.mark.parametrize(("options", "cause"), [({"widths": [40]}, "widths"), ({"drying": -1}, "drying")])
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        plan_survey(**options)
