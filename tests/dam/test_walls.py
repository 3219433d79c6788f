import tomllib
from datetime import UTC, datetime, time, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermojax.cases import Case
from thermojax.dam.walls import SOUND_WALL, at_time, at_times, clock, scenario, sound_wall
from thermojax.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
HOUR = 3600
WALL = sound_wall()


def changed(**keys):
    document = tomllib.loads(SOUND_WALL.read_text()) | keys
    return Case.from_dict({key: value for key, value in document.items() if value is not None})


@pytest.fixture(scope="module")
def outdoors():
    return sound_wall(EXAMPLES / "sound_wall_weather.toml")


def test_the_example_is_the_built_in_wall():
    assert sound_wall(EXAMPLES / "sound_wall.toml").numbers() == WALL.numbers() == scenario("b").numbers()
    assert scenario("A").slab.front.ambient.bounds()[1] == 80
    with pytest.raises(InputError, match="A or B"):
        scenario("C")


@pytest.mark.parametrize(
    "void",
    [
        {"thickness": 0.05, "material": "air_gap"},
        {"thickness": 0.05, "material": "water"},
        {"thickness": 0.05, "conductivity": 0.03, "density": 1.3, "specific_heat": 1000},
        {"resistance": 0.17},
    ],
)
def test_a_wall_with_a_void_is_refused(void):
    solid = {"thickness": 0.3, "material": "concrete"}
    with pytest.raises(InputError, match=r"layers\.1 is .* a void"):
        sound_wall(changed(layers=[solid, void, solid]))


def test_insulation_and_a_joint_are_no_voids():
    solid = {"thickness": 0.3, "material": "concrete"}
    case = changed(
        layers=[solid, {"resistance": 0.002}, solid, {"thickness": 0.1, "material": "polystyrene"}]
    )
    assert sound_wall(case) is case


@pytest.mark.parametrize(
    ("when", "hours"),
    [
        ("15:00", 8),
        (" 3 PM", 8),
        ("15.30", 8.5),
        ("7:00", 0),
        ("12:00 am", 17),
        (time(3), 20),
        (30 * HOUR, 30),
        ("2023-07-15 15:00", 8),
        (datetime(2023, 7, 15, 6), 23),
        (datetime(2019, 1, 2, 15, tzinfo=timezone(timedelta(hours=8))), 8),
    ],
)
def test_times_are_counted_from_seven(when, hours):
    slab, seconds = at_time(WALL, when)
    assert seconds == hours * HOUR
    assert slab.duration == max(seconds, 12 * HOUR)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)))
def test_under_daily_forcing_only_the_time_of_day_counts(stamp):
    assert at_time(WALL, stamp)[1] == pytest.approx(at_time(WALL, stamp.time())[1], abs=1e-3)
    assert clock(WALL, stamp.time()).time() == stamp.time()


def test_a_series_runs_on_through_the_next_start():
    stamps = [datetime(2024, 3, 1, 22) + timedelta(hours=6 * step) for step in range(4)]
    assert list(at_times(WALL, stamps)[1] / HOUR) == [15, 21, 27, 33]


@pytest.mark.parametrize("when", ["noon", "25:00", "15", "13 pm", "2023-07-15", -1, float("nan"), None])
def test_what_is_no_time_is_refused(when):
    with pytest.raises(InputError, match="time must be"):
        at_time(WALL, when)


def test_a_clock_needs_a_start():
    case = changed(start=None)
    assert at_time(case, 50000)[1] == 50000
    with pytest.raises(InputError, match="needs start"):
        at_time(case, "15:00")


def test_seasons_are_not_folded_into_a_day():
    case = changed(back={"temperature": {"mean": 12, "amplitude": 8, "period": 365 * 86400}})
    assert at_time(case, "2023-07-25T07:00")[1] == 240 * HOUR
    with pytest.raises(InputError, match="before start"):
        at_time(case, "2023-07-01T15:00")


@pytest.mark.parametrize(
    ("stamp", "row"),
    [
        (datetime(2023, 7, 15, 15), "07-15 15:00"),
        (datetime(2023, 7, 15, 20, tzinfo=UTC), "07-15 15:00"),
        (datetime(2023, 11, 3, 14), "11-03 14:00"),
        (datetime(2021, 2, 10, 19, tzinfo=UTC), "02-10 14:00"),
    ],
)
def test_any_date_gets_its_own_weather_after_a_short_march(outdoors, stamp, row):
    import pvlib

    year, _ = pvlib.iotools.read_tmy3(
        Path(pvlib.__file__).parent / "data" / "723170TYA.CSV", coerce_year=2001
    )
    slab, seconds = at_time(outdoors, stamp)
    air = slab.front.temp_air
    assert np.interp(seconds, air.times, air.values) == pytest.approx(year.temp_air[f"2001-{row}"], abs=0.4)
    assert (slab.spin_up, slab.duration) == (48 * HOUR, 24 * HOUR)
