import numpy as np
import pytest

from tests.pcb.neighbours import crowded_board, listed_rises
from thermojax import imaging, pcb
from thermojax.pcb.grading import inspection_notes, inspection_record

NOISE = np.random.default_rng(0).normal(0, 0.05, (120, 160))


def test_each_part_beside_a_hotter_one_is_listed_with_its_own_rise():
    for frame, parts in map(crowded_board, range(1000, 1012)):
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


def test_a_weak_part_on_a_steep_flank_is_listed_though_it_makes_no_maximum():
    y, x = np.indices(NOISE.shape)
    flank = 120 * np.exp(-(np.hypot(y - 60, x - 70) - 8).clip(0) / 7)
    package, bump = (abs(y - 60) < 9) & (abs(x - 108) < 9), 0.5 ** (np.hypot(y - 60, x - 94) / 4) ** 2
    assert (np.diff((flank + 7 * bump)[60, 78:]) < 0).all()
    for part in 7.0 * package, 7 * bump:
        spots = pcb.inspect(30 + NOISE + flank + part).hotspots
        assert [spot.rise_k for spot in spots] == pytest.approx([120, 7], rel=0.1)
        assert part[spots[1].row, spots[1].column] > 2


def test_a_transposed_frame_has_the_same_parts():
    frame, parts = crowded_board(1001)
    rises = sorted(spot.rise_k for spot in pcb.inspect(frame.T).hotspots)
    assert rises == pytest.approx(sorted(part.rise for part in parts), rel=0.15)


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
        (25, 0, "no components"),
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


def severity(frame):
    return inspection_record(pcb.inspect(frame))["severity"]


def with_pads(frame, top, left, rise=-3):
    for row, column in np.mgrid[0:30:14, 0:40:24].reshape(2, -1).T:
        frame[top + row : top + row + 3, left + column : left + column + 3] += rise
    return frame


def test_normal_needs_components_on_an_even_board():
    y, x = np.indices(NOISE.shape)
    keyboard = 40 + NOISE - 3 * ((y % 20 > 4) & (x % 20 > 4))
    dead_pixels = 35 + NOISE - 5 * ((y % 30 == 9) & (x % 30 == 9))
    railings = with_pads(35 + NOISE - 1.5 * ((x % 12 < 3) & (y > 80)) * (x > 10), 10, 60, rise=-1)
    assert severity(keyboard) == severity(dead_pixels) == severity(railings) == "not graded"
    assert severity(with_pads(35 + NOISE, 40, 60)) == "normal"


def test_real_keyboards_are_not_normal_and_a_real_sound_board_is(real_data):
    for number in (39, 41, 47, 55):
        assert severity(imaging.read(real_data / f"pairs/e5xt/FLIR00{number}.jpg")) == "not graded"
    assert severity(imaging.read(real_data / "cameras/infiray_p2pro.jpg")) == "normal"


def test_a_small_board_is_told_from_a_package_by_where_the_components_are():
    plateau = 25 + NOISE
    plateau[30:80, 20:66] += 20
    board = with_pads(plateau.copy(), 39, 29, rise=1.5)
    assert severity(board) == "normal" and "taken for the board" in inspection_notes(pcb.inspect(board))[0]
    package = pcb.inspect(with_pads(board.copy(), 40, 100))
    board[46:51, 40:45] += 8
    for found, rise in (pcb.inspect(plateau), 20), (package, 21.5), (pcb.inspect(board), 8):
        assert [spot.rise_k for spot in found.hotspots] == pytest.approx([rise], rel=0.05)


@pytest.mark.parametrize(("rise", "pads"), [(15, -4), (45, -4), (85, -4), (45, 1.5)])
def test_a_hot_module_or_one_with_cool_screws_is_no_small_board(rise, pads):
    frame = 25 + NOISE
    frame[30:80, 20:66] += rise
    assert pcb.inspect(with_pads(frame, 39, 29, pads)).hotspots[0].rise_k == pytest.approx(rise, abs=2)


def test_a_part_off_a_small_board_is_listed_though_it_is_cooler():
    frame = with_pads(25 + NOISE, 39, 29, rise=1.5)
    frame[30:80, 20:66] += 15
    frame[20:26, 120:126] += 14
    assert [spot.rise_k for spot in pcb.inspect(frame).hotspots if spot.column > 100] == pytest.approx(
        [14], abs=1
    )
