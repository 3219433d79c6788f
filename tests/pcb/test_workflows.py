import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thermojax import pcb
from thermojax.errors import InputError
from thermojax.pcb.labelled import read_classes

PARTS = [(-30, -45, 20), (25, 40, 15), (-20, 35, 12), (30, -30, 10), (0, 0, 14), (-38, 5, 8)]


def scene(parts, ambient=25, shift=(0, 0), turn=0, scale=1):
    """Gaussian parts at (row, column, K) from the middle, seen turned anticlockwise by `turn` degrees."""
    y, x = np.mgrid[:120, :160]
    z = (x - 79.5 - shift[1] + 1j * (y - 59.5 - shift[0])) * np.exp(1j * np.radians(turn)) / scale
    heat = sum(k * np.exp(-(np.abs(z - column - 1j * row) ** 2) / 40) for row, column, k in parts)
    return ambient + heat + np.random.default_rng(ambient).normal(0, 0.05, z.shape)


def test_a_moved_board_is_compared_despite_its_faults_and_ambient():
    faulty = scene([*PARTS[:1], *PARTS[2:], (10, -55, 60)], 31, (4, -7), 6, 1.1)
    comparison = pcb.inspect(faulty, reference=scene(PARTS)).comparison
    shift, turn, scale, _ = comparison.registration
    assert [*shift, turn, 10 * scale] == pytest.approx([4, -7, 6, 11], abs=0.6)
    assert comparison.ambient_offset_k == pytest.approx(6, abs=0.1)
    departures = [one for one in comparison.hotspots + comparison.parts if one.status != "expected"]
    assert [one.status for one in departures] == ["hotter", "colder"]
    assert [one.excess_k for one in departures] == pytest.approx([60, -15], abs=1)


def test_a_stream_reads_little_ahead_and_gives_the_frames_before_a_bad_one():
    frame, read = scene(PARTS), itertools.count()
    next(pcb.inspect_stream(frame for _ in read))
    assert next(read) <= 6
    stream = pcb.inspect_stream([frame, np.full((120, 160), np.nan)])
    assert np.array_equal(next(stream).mask, pcb.inspect(frame).mask)
    with pytest.raises(InputError, match="no pixel"):
        next(stream)


@given(st.integers(0, 1000))
def test_tracks_survive_shake_and_gaps(seed):
    rng, tracker = np.random.default_rng(seed), pcb.Tracker()
    for frame in range(12):
        dy, dx = rng.integers(-3, 4, 2)
        places = [(30 + dy, 40 + dx, 2.0), (30 + dy, 60 + dx, 0.5), (80 + dy, 90 + dx, -1.0)]
        spots = [
            pcb.HotSpot(y, x, 50 + rate * frame, 20, 16, (y - 2, x - 2, y + 2, x + 2), {}, pcb.CLASSES[0], 1)
            for y, x, rate in places[: 2 if 4 < frame < 8 else 3]
        ]
        tracker.add(spots, np.ones((120, 160), bool))
    rates = [track.rates(np.arange(12) / 2).overall for track in tracker.tracks]
    assert rates == pytest.approx([4, 1, -2])


def test_a_stack_and_a_folder_give_the_heating_rate(tmp_path):
    frames = np.float32([scene([(0, 0, 20 + n)], shift=(n % 2, 0)) for n in range(12)])
    np.save(tmp_path / "stack.npy", frames)
    (tmp_path / "frames").mkdir()
    for n, frame in enumerate(frames):
        np.save(tmp_path / f"frames/f{n}.npy", frame)
    stack = pcb.inspect_files(tmp_path / "stack.npy", tmp_path / "out", rate=2, pictures=1).images[0]
    folder = pcb.inspect_files(tmp_path / "frames", sequence=True, rate=2).results
    for found in (stack, folder):
        assert [track["heating_rate_k_per_s"] for track in found["tracks"]] == pytest.approx([2], abs=0.05)


def test_a_bad_file_is_named_and_the_rest_finished(tmp_path):
    np.save(tmp_path / "even.npy", scene([]).astype(np.float32))
    (tmp_path / "bad.jpg").write_bytes(b"\0\1")
    done = pcb.inspect_files(tmp_path, tmp_path / "out", pictures=0)
    assert [failure.file.name for failure in done.failures] == ["bad.jpg"]
    assert (done.images[0]["class"], done.images[0]["hotspots"]) == ("uniform_heating", [])
    assert (tmp_path / "out/even.mask.png").exists()


def test_a_simulated_folder_reads_back_as_its_boards(tmp_path):
    images = pcb.simulate_folder(tmp_path, 2, size=(48, 64))["images"]
    frames, failures = pcb.read_labelled(tmp_path)
    assert not failures
    for frame, image in zip(frames, images, strict=True):
        board = pcb.simulate_board(image["seed"], kind=frame.kind, size=(48, 64))
        assert np.array_equal(frame.mask, board.mask)
        assert np.array_equal(frame.temperature, board.temperature)


def test_an_unknown_class_is_named_with_its_line(tmp_path):
    (tmp_path / "c.csv").write_text("File;Class\na;Localised Hotspot\nb;warm\n")
    with pytest.raises(InputError, match=r"line 3.*'warm'"):
        read_classes(tmp_path / "c.csv")


def test_a_class_table_that_is_not_filled_in_yet_is_read(tmp_path):
    (tmp_path / "c.csv").write_text("file,class\na,\nb,\n")
    assert [label.kind for label in read_classes(tmp_path / "c.csv").values()] == [None, None]


def test_the_real_fault_outranks_its_repair_and_other_views_are_not_compared(real_data):
    good, fault, other = (real_data / f"pcb/IR_{n}.jpg" for n in (6361, 6357, 6352))
    assert pcb.inspect_files([good, fault]).images[0]["file"] == str(fault)
    images = pcb.inspect_files([fault, other], reference=good).results["images"]
    assert [image["reference"]["matched"] for image in images] == [True, False]
    assert images[0]["hotspots"][0]["reference"]["excess_k"] > 40
