import numpy as np
import pytest

from thermojax import pcb
from thermojax.pcb.screening import screened


def test_flat_regions_and_specks_on_a_flank_are_dropped():
    y, x = np.mgrid[:120, :160]
    frame = 30 + 40 * np.exp(-((y - 60) ** 2 + (x - 80) ** 2) / 200)
    frame[10:12, 10:12] += 5
    frame[100:110, 10:20] += 0.4
    frame[0, 0] = np.nan
    true = frame > 50
    true[10:12, 10:12] = True
    mask = true.copy()
    mask[100:110, 10:20] = mask[60, 95] = True
    assert np.array_equal(screened(frame, mask), true)


@pytest.mark.parametrize(("side", "area"), [(1, 0), (2, 4), (3, 9)])
def test_a_tiny_part_is_found_but_not_a_defective_pixel(side, area):
    frame = np.full((241, 317), 30.0)
    frame[100 : 100 + side, 140 : 140 + side] = 60
    frame[0, 0] = np.nan
    assert screened(frame, np.zeros(frame.shape, bool)).sum() == area
    assert not area or [spot.area_px for spot in pcb.inspect(frame).hotspots] == [area]
