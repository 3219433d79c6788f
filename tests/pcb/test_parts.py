import numpy as np
import pytest

from tests.pcb.neighbours import crowded_board, listed_rises
from thermojax import imaging, pcb
from thermojax.pcb.grading import inspection_notes, inspection_record

NOISE = np.random.default_rng(0).normal(0, 0.05, (120, 160))


def test_each_part_beside_a_hotter_one_is_listed_with_its_own_rise():
    for frame, parts in map(crowded_board, range(1000, 1020)):
        found = pcb.inspect(frame)
        assert len(found.hotspots) == len(parts)
        assert listed_rises(parts, found.hotspots) == pytest.approx([part.rise for part in parts], rel=0.15)
        assert all(found.mask[spot.row, spot.column] != spot.faint for spot in found.hotspots)


@pytest.mark.parametrize(("gap", "rise"), [(0, 25), (2, 90)])
def test_neighbouring_packages_are_two_parts(gap, rise):
    frame = 30 + NOISE
    frame[50:70, 50:70] += 100
    frame[50:70, 70 : 70 + gap] += 60
    frame[50:70, 70 + gap : 90] += rise
    assert [spot.rise_k for spot in pcb.inspect(frame).hotspots] == pytest.approx([100, rise], rel=0.05)


def test_a_long_trace_beside_a_hotter_part_is_listed():
    frame = 30 + NOISE
    frame[20:30, 20:30] += 150
    frame[80:83, 50:140] += 12
    assert [spot.rise_k for spot in pcb.inspect(frame).hotspots] == pytest.approx([150, 12], rel=0.05)


def test_the_three_transistors_of_a_real_fault(real_data):
    spots = pcb.inspect(imaging.read(real_data / "pcb" / "IR_6357.jpg")).hotspots
    assert [spot.peak_c for spot in spots if spot.area_px > 300] == pytest.approx([99, 90, 60], abs=3)


@pytest.mark.parametrize(
    ("level", "step", "cause"),
    [
        (25, 0, "blank"),
        (120, 0, "too hot"),
        (20, 60, "spans"),
        (7, 43, "out of doors"),
        (16, 3, "a room"),
        (25, 35, "no components"),
    ],
)
def test_a_frame_unlike_a_board_is_not_normal(level, step, cause):
    found = pcb.inspect(level + NOISE + step * (np.arange(160) > 80))
    assert inspection_record(found)["severity"] == "not graded" and cause in inspection_notes(found)[0]
