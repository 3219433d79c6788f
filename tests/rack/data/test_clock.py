import numpy as np
import pytest

from thermojax import rack
from thermojax.rack.data.clock import find_clock
from thermojax.rack.data.folder import open_folder
from thermojax.rack.data.telemetry import PowerSeries


def recorded(seed, frames=40):
    episode = rack.simulate_episode(seed, frames)
    rises = np.reshape([one.crops.mean() - one.reference for one in episode.observations()], (frames, -1))
    return {
        name: (episode.times, own) for name, own in zip(episode.power, rises.T, strict=True)
    }, episode.power


def clock(heat, power, moved=lambda times: times):
    return find_clock(
        heat, {name: PowerSeries(moved(times), watts) for name, (times, watts) in power.items()}
    )


@pytest.fixture(scope="module")
def recording():
    return recorded(1)


@pytest.mark.parametrize("shift", [0, 3600, -1800, 137, -20700, 3e8])
def test_any_shift_is_found(recording, shift):
    found = clock(*recording, lambda times: times - shift)
    assert found.status == ("corrected" if shift else "agrees") and found.shift == pytest.approx(
        shift, abs=15
    )


def test_another_racks_power_or_a_clock_that_jumps_conflicts(recording):
    assert clock(recording[0], recorded(2)[1]).status == "conflict"
    assert clock(*recording, lambda times: times + 3600 * (times > 7500)).status == "conflict"


def test_sparse_readings_are_no_shift(recording):
    sparse = {name: (times[::60], watts[::60]) for name, (times, watts) in recording[1].items()}
    assert clock(recording[0], sparse) == ("agrees", 0)
    assert clock(recording[0], sparse, lambda times: times + 3600) == ("corrected", -3600)


def test_four_frames_find_a_time_zone(recording):
    found = [
        clock(
            {n: (t[at : at + 4], rises[at : at + 4]) for n, (t, rises) in recording[0].items()},
            recording[1],
            lambda times: times - 3600,
        )
        for at in range(12, 28, 4)
    ]
    assert found.count(("corrected", 3600)) >= 3 and set(found) <= {("corrected", 3600), ("unknown", 0)}


def test_steady_power_cannot_tell(recording):
    steady = {name: (times, np.full(len(times), 300.0)) for name, (times, _) in recording[1].items()}
    assert "too little to check" in clock(recording[0], steady).notes[0]


def test_a_folders_power_is_put_on_the_cameras_clock(tmp_path):
    rack.simulate_folder(tmp_path, 135, frames=15)
    true = open_folder(tmp_path, rack.Sources(clock_shift=0))
    table = tmp_path / "telemetry.csv"
    table.write_text(table.read_text().replace("Z,", "+01:00,"))
    folder = open_folder(tmp_path)
    assert "1 h 0 min 0 s behind" in folder.notes[0]
    assert all(np.array_equal(own.times, true.power[name].times) for name, own in folder.power.items())


def test_a_state_that_rests_on_an_unchecked_clock_is_withheld(tmp_path):
    rack.simulate_folder(tmp_path, 180, frames=20)
    for number, file in enumerate(sorted((tmp_path / "frames").iterdir())):
        if number != 3:
            file.unlink()
    listing, table = tmp_path / "frames.csv", tmp_path / "telemetry.csv"
    heading, *rows = listing.read_text().splitlines()
    listing.write_text(f"{heading}\n{rows[3]}\n")
    table.write_text(table.read_text().replace("Z,", "+01:00,"))
    checked, trusted = (
        rack.classify_folder(tmp_path, sources=rack.Sources(clock_shift=shift)).predictions
        for shift in (None, 0)
    )
    table.unlink()
    alone = rack.classify_folder(tmp_path).predictions
    assert "Unknown" in checked["state"]
    for row, (stated, pictured) in enumerate(zip(trusted["state"], alone["state"], strict=True)):
        withheld = stated != pictured
        assert checked["state"][row] == ("Unknown" if withheld else pictured)
        assert np.isnan(checked["p_normal"][row]) == withheld
        assert (f"{stated} if it is right, {pictured} by" in checked["note"][row]) == withheld
